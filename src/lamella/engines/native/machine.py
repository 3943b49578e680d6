"""What this computer offers: an instruction set's kernels, threads and memory."""

import functools
import math
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import msgspec

from lamella.engines.native import _core
from lamella.errors import SpecError

# A plan has at most this many tasks in a job, so more threads would only wait.
MOST_USEFUL_THREADS = 32

_OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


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
    `widest_group`.
    """

    name: str
    lanes: int
    widest_tile: int
    widest_group: int
    kernels: dict[str, Kernel]
    enumerations: dict[str, list[str]]


def instruction_set() -> InstructionSet:
    """The best build that this processor runs, or the one that LAMELLA_ISA names."""
    name = os.environ.get("LAMELLA_ISA", "").lower() or list(_core.tables)[-1]
    if name not in _core.tables:
        raise SpecError(f"LAMELLA_ISA is {name!r}, but this processor runs: {', '.join(_core.tables)}.")
    return _read_table(name)


@functools.cache
def _read_table(name: str) -> InstructionSet:
    table = _core.tables[name]
    found = InstructionSet(name, table.lanes, table.widest_tile, table.widest_group, {}, {})
    for kernel, signature, address in table.kernels():
        if address:
            declared = re.findall(r"\s*([^,]*[\w*])\s+(\w+)", signature)
            outputs = {
                name for type_, name in declared if type_.endswith("*") and not type_.startswith("const")
            }
            found.kernels[kernel] = Kernel(
                address, {name: Parameter(name, type_) for type_, name in declared}, outputs
            )
        else:
            found.enumerations[kernel] = re.findall(r"\w+", signature)
    return found


def thread_count(asked: int | None) -> int:
    """What was asked for, else LAMELLA_THREADS, else the cores that this process may use."""
    setting = os.environ.get("LAMELLA_THREADS", "").strip()
    if asked is None and setting:
        if not setting.isdecimal() or int(setting) < 1:
            raise SpecError(f"LAMELLA_THREADS must be a whole number from 1 up, not {setting!r}.")
        asked = int(setting)
    if asked is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        asked = min(cores, _own_quota())
    return min(asked, MOST_USEFUL_THREADS)


@functools.cache
def _own_quota() -> int:
    return cpu_quota(*_OWN_GROUPS)


@functools.cache
def memory_size() -> int:
    """The bytes that this process may use: the machine's, or its container's."""
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), memory_quota(*_OWN_GROUPS))


def cpu_quota(mount: Path, membership: Path) -> int:
    """The tightest limit, in whole cores, that this process's control groups set."""
    limits = _of_each_group(mount, membership, "cpu.max")
    limits.append(f"{_text(mount / 'cpu/cpu.cfs_quota_us')} {_text(mount / 'cpu/cpu.cfs_period_us')}")
    shares = [match for limit in limits if (match := re.fullmatch(r"(\d+)\s+(\d+)", limit))]
    return min((math.ceil(int(share[1]) / int(share[2])) for share in shares), default=MOST_USEFUL_THREADS)


def memory_quota(mount: Path, membership: Path) -> int:
    """The same for memory, in bytes."""
    limits = [*_of_each_group(mount, membership, "memory.max"), _text(mount / "memory/memory.limit_in_bytes")]
    return min((int(limit) for limit in limits if limit.isdecimal()), default=sys.maxsize)


def _of_each_group(mount: Path, membership: Path, setting: str) -> list[str]:
    group = re.search(r"^0::/(.*)$", _text(membership), re.MULTILINE)
    own = Path(group[1] if group else "")
    return [_text(mount / folder / setting) for folder in (own, *own.parents)]


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
