"""A model's arrays, at addresses that stay fixed so that plans can hold them."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native import _core
from lamella.engines.native.journal import Bookmark, Journal
from lamella.engines.native.layout import Panels, allocate
from lamella.engines.native.machine import InstructionSet
from lamella.engines.native.recycling import recycled
from lamella.engines.native.transposed import is_transposed, turned, turned_shape
from lamella.errors import SpecError
from lamella.forking import ProcessLock
from lamella.graph.value import Shape, Value, ancestry
from lamella.nn.objective import last_use_name
from lamella.nn.record import Arrays

T = TypeVar("T")
Snapshot = tuple[Arrays, dict[Journal, Bookmark]]

_MULTIPLIERS = ("matmul", "conv2d", "recurrent")


class Prepared:
    """Another form of a weight, which forward passes share. `make` fills it, and has done so at `changes`."""

    def __init__(self, size: int) -> None:
        self.array, self.changes = allocate(size), -1
        self.make: Callable[[], object] | None = None


class Store:
    """Weights that get multiplied lie in panels, and so do their moments. Everything else is flat."""

    def __init__(self, outputs: Sequence[Value], isa: InstructionSet, bfloat16: bool = False) -> None:
        self.isa, self.bfloat16 = isa, bfloat16
        self.prepared: dict[Hashable, Prepared] = {}
        self._preparing = ProcessLock()
        self.arrays: dict[str, NDArray[np.float32]] = {}
        self.shapes: dict[str, Shape] = {}
        self.panels: dict[str, Panels] = {}
        self._turned: set[str] = set()
        self.journals: dict[str, Journal] = {}
        self._lock, self._changes = ProcessLock(), 0  # The count is odd while a change is under way.
        self._finite_at = -1  # that count, when every number was last found finite
        other_uses = set()
        for node in ancestry(outputs):
            for position, source in enumerate(node.inputs):
                if source.op == "variable" and position == 1 and node.op in _MULTIPLIERS:
                    name, shape = source.attrs["name"], source.shape
                    if is_transposed(node):
                        self._turned.add(name)
                        shape = turned_shape(shape)
                    self.panels[name] = Panels.of(shape, isa, few_rows=node.op == "recurrent")
                elif source.op == "variable" and node.op != "bag":  # A bag reads either layout.
                    other_uses.add(source.attrs["name"])
        for name in other_uses & self.panels.keys():
            raise SpecError(f"{name} is the weight of a matmul or a convolution, so no other op can read it.")

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold this while the arrays are changed in place."""
        with self._lock():
            self._changes |= 1
            try:
                yield
            finally:
                self._changes += 1

    def steadily(self, read: Callable[..., T], *arguments: Any) -> T:
        """`read(*arguments)` on arrays that no other thread changes meanwhile. Readers wait only for a change."""
        if (before := self._changes) % 2 == 0:
            result = read(*arguments)
            if self._changes == before:
                return result
        with self._lock():
            return read(*arguments)

    def refresh(self, prepared: Iterable[Prepared]) -> None:
        """Make these anew if the arrays have changed. It is for a reader, which repeats if they change meanwhile."""
        for form in prepared:
            if form.changes != self._changes and form.make:
                with self._preparing():
                    if form.changes != (changes := self._changes):
                        form.make()
                        form.changes = changes

    def write(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Set arrays from their public layouts."""
        self._will_overwrite(arrays)
        for name, array in arrays.items():
            panels = self._panels(name)
            if name not in self.arrays:
                self.arrays[name], self.shapes[name] = (
                    allocate(panels.size if panels else array.size),
                    array.shape,
                )
                if not any(array.strides) and not array.flat[0]:  # Memory that is left alone costs nothing.
                    continue
            if panels:
                panels.pack(turned(array) if self._is_turned(name) else array, self.arrays[name])
            else:
                self.arrays[name].reshape(array.shape)[...] = array

    def read(self, names: Iterable[str]) -> Arrays:
        """Copies of arrays in their public layouts."""
        copies = {}
        for name in names:
            array, panels = self.arrays[name], self._panels(name)
            copy, shape = panels.unpack(array) if panels else array.copy(), self.shapes[name]
            is_turned = panels and self._is_turned(name)
            copies[name] = (
                turned(copy.reshape(turned_shape(shape))).copy() if is_turned else copy.reshape(shape)
            )
        return copies

    def snapshot(self) -> Snapshot:
        """What `restore` takes. Every number has just been found finite."""
        arrays, copies = self._without_journals(), {}
        room = recycled((sum(array.size for array in arrays.values()),), np.float32)
        for name, array in arrays.items():
            copies[name], room = room[: array.size], room[array.size :]
            copies[name][:] = array
        return copies, {journal: journal.bookmark() for journal in self.journals.values()}

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to how the arrays were."""
        copies, bookmarks = snapshot
        self._will_overwrite(copies)
        for name, array in copies.items():
            self.arrays[name][:] = array
        for journal, bookmark in bookmarks.items():
            journal.go_back(bookmark)

    def is_finite(self, threads: int) -> bool:
        """Whether every stored number is. One `fit` ends by asking, so the next begins with the answer."""

        def magnitude(array: NDArray[np.float32]) -> float:
            return _core.tables[self.isa.name].magnitude(array, threads)

        with self._lock():
            if self._finite_at != self._changes:
                plain = all(math.isfinite(magnitude(array)) for array in self._without_journals().values())
                if plain and all(journal.is_finite(magnitude) for journal in self.journals.values()):
                    self._finite_at = self._changes
            return self._finite_at == self._changes

    def _without_journals(self) -> Arrays:
        followed = {name for journal in self.journals.values() for name in journal.arrays}
        return {name: array for name, array in self.arrays.items() if name not in followed}

    def _will_overwrite(self, arrays: Mapping[str, object]) -> None:
        for journal in self.journals.values():
            if not journal.arrays.keys().isdisjoint(arrays):
                journal.will_overwrite()

    def _is_turned(self, name: str) -> bool:
        return name.partition(":")[0] in self._turned

    def _panels(self, name: str) -> Panels | None:
        parameter = name.partition(":")[0]
        return None if name == last_use_name(parameter) else self.panels.get(parameter)
