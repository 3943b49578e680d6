"""The kernels of the instruction sets that this computer has."""

import functools
import os
import re
from typing import NamedTuple

import msgspec

from lamella.engines.native import _core
from lamella.errors import SpecError


class Parameter(NamedTuple):
    """One parameter of a kernel, as C++ declares it."""

    name: str
    type: str


class Kernel(NamedTuple):
    """A kernel's address, its parameters by name, and the names of those that it writes through."""

    address: int
    parameters: dict[str, Parameter]
    outputs: set[str]


class InstructionSet(msgspec.Struct, frozen=True):
    """One build of the kernels. `lanes` numbers make a vector.

    The matrix kernel takes at most `widest_tile` vectors of a row at once, and the one that skips zeros
    `widest_group`. The kernel for both of a layer's gradients takes `widest_of_both`.
    """

    name: str
    lanes: int
    widest_tile: int
    widest_group: int
    widest_of_both: int
    kernels: dict[str, Kernel]
    enumerations: dict[str, list[str]]

    @property
    def has_bfloat16(self) -> bool:
        """Whether the matrix kernel takes pairs. The portable build for tests imitates the instruction."""
        return self.name == "wide" or (self.name == "avx512" and _core.has_bfloat16)

    @property
    def has_free_adders(self) -> bool:
        """Whether products gain from the crossed form. The portable build for tests takes it too."""
        return self.name == "wide" or (self.name == "avx512" and _core.has_free_adders)

    @property
    def takes_lines_slowly(self) -> bool:
        """Whether cache lines are better evicted, or stored to, before they are written. See eviction.py."""
        return _core.takes_lines_slowly


def instruction_set() -> InstructionSet:
    """The best build that this processor runs, or the one that LAMELLA_ISA names."""
    name = os.environ.get("LAMELLA_ISA", "").lower() or list(_core.tables)[-1]
    if name not in _core.tables:
        raise SpecError(f"LAMELLA_ISA is {name!r}, but this processor runs: {', '.join(_core.tables)}.")
    return _read_table(name)


@functools.cache
def _read_table(name: str) -> InstructionSet:
    table = _core.tables[name]
    found = InstructionSet(
        name, table.lanes, table.widest_tile, table.widest_group, table.widest_of_both, {}, {}
    )
    for kernel, signature, address in table.kernels():
        if address:
            declared = re.findall(
                r"\s*([^,]*[\w*])\s+(\w+)", signature.replace(" *", "* ").replace("= {}", "")
            )
            outputs = {
                name for type_, name in declared if type_.endswith("*") and not type_.startswith("const")
            }
            found.kernels[kernel] = Kernel(
                address, {name: Parameter(name, type_) for type_, name in declared}, outputs
            )
        else:
            found.enumerations[kernel] = re.findall(r"\w+", signature)
    return found
