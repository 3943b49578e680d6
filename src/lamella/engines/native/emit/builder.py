"""The state that emitters share while a plan is being written."""

from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from lamella.engines.native.assembly import Slot, slot_variables
from lamella.engines.native.division import batch_cost
from lamella.engines.native.frames import divisions, note_frames
from lamella.engines.native.layout import LINE, address_of, allocate, round_up
from lamella.engines.native.plan import (
    COUNT,
    LATER_PASS,
    ROW_TASKS,
    TASK,
    Amount,
    Argument,
    Buffer,
    Call,
    Job,
    Number,
    Place,
    Pointer,
    Work,
    tiled,
)
from lamella.engines.native.store import Prepared, Store
from lamella.errors import SpecError
from lamella.graph.value import Value, ancestry

Emitter = Callable[["Builder", Value], None]
# Given a run of a gradient (where it starts in the whole, its size, and its numbers), the calls that use it.
Consumer = Callable[[Number, int, Pointer], list[Call]]

EMITTERS: dict[str, Emitter] = {}

# In numbers: a piece of a flat array that is worth a task of its own.
PIECE = 4096
# In multiply-adds: a part of an example that is.
_SMALLEST_BAND = 300_000


def emitter(*ops: str) -> Callable[[Emitter], Emitter]:
    """Register a function as the way to compute these ops."""

    def register(function: Emitter) -> Emitter:
        EMITTERS.update(dict.fromkeys(ops, function))
        return function

    return register


class Parts(msgspec.Struct, frozen=True):
    """A sum over the batch that is still in parts, one for each task over rows, `stride` apart."""

    buffer: Buffer
    stride: int

    @property
    def own(self) -> Place:
        """The part of the task that is running."""
        return self.buffer + TASK * self.stride

    # Each task writes its part on its first pass, and adds to it afterwards.
    add = LATER_PASS


class Builder:
    """Collects the work for a graph. Emitters ask it for buffers and hand it calls."""

    def __init__(
        self, outputs: Sequence[Value], capacity: int, store: Store, shuffle_key: int | None, threads: int
    ) -> None:
        self.nodes = ancestry(outputs)
        self.trains = any(node.op == "score" for node in self.nodes)
        self.division, self._folded = divisions(self.nodes, capacity, threads)
        self.store, self.isa, self.shuffle_key = store, store.isa, shuffle_key
        self.threads = threads  # Only a choice that changes no bit may go by this.
        self.works: list[Work] = []
        self.preparations: dict[Prepared, list[Job]] = {}
        self.slots: dict[tuple[str, Any], Slot] = {}
        self.constants: list[NDArray[Any]] = []
        self.buffers: dict[object, Buffer] = {}
        self.parts: dict[Value, Parts] = {}
        # For a node whose work has been begun with an earlier one's, what emits the rest, if any is left.
        self.remainders: dict[Value, Callable[[], None]] = {}
        self.readers: dict[Value, list[Value]] = {node: [] for node in self.nodes}
        self.learned: set[Value] = set()  # What depends on a parameter.
        for node in self.nodes:
            for source in node.inputs:
                self.readers[source].append(node)
            if node.op == "variable" or not self.learned.isdisjoint(node.inputs):
                self.learned.add(node)
        self._cost = 0.0

    def build(self, idle: Container[Value]) -> None:
        """Emit every node. Those that are `idle` give their first input back."""
        whole = self.division
        for node in self.nodes:
            self.division = self._folded.get(node, whole)
            self._cost = batch_cost(node, self.division.capacity)
            if node in idle:
                self.buffers[node] = self[node.inputs[0]]
            elif node in self.remainders:
                self.remainders[node]()
            else:
                EMITTERS[node.op](self, node)
        self.division = whole
        if self._folded:
            note_frames(self.works)

    def __getitem__(self, value: Value) -> Buffer:
        """Where a value is to be read."""
        if value not in self.buffers:
            self._add_up(value)
        return self.buffers[value]

    def optional(self, node: Value, position: int) -> Buffer | None:
        """An input that a node may lack."""
        return self[node.inputs[position]] if position < len(node.inputs) else None

    def result(self, node: Value) -> Buffer:
        """A new buffer for a node to write."""
        self.buffers[node] = Buffer(node.size, node.batched)
        return self.buffers[node]

    def by_product(self, node: Value, what: str, size: int) -> Buffer:
        """A new buffer that a `saved` op can read."""
        self.buffers[node, what] = Buffer(size, batched=True)
        return self.buffers[node, what]

    def is_saved(self, node: Value) -> bool:
        """Whether the backward pass reads a node's by-products."""
        return any(reader.op == "saved" for reader in self.readers[node])

    def new_parts(self, size: int) -> Parts:
        """Room for each task's part of a sum of `size` numbers."""
        stride = round_up(size, LINE) + LINE
        return Parts(Buffer(stride * self.division.tasks), stride)

    def array(self, name: str) -> Buffer:
        """A stored array."""
        return self._outside(self.store.arrays[name])

    def prepared(self, key: Hashable, size: int, jobs: Callable[[Buffer], list[Job]]) -> Buffer:
        """Another form of a weight, which `jobs` write: at each training step, or else whenever it has changed."""
        if key in self.buffers:
            return self.buffers[key]
        if self.trains:
            out = Buffer(size)
            self.add_work(Work("split", jobs=jobs(out), cost=8 * size))
        else:
            form = self.store.prepared.get(key) or self.store.prepared.setdefault(key, Prepared(size))
            out = self._outside(form.array)
            self.preparations[form] = [] if form.make else jobs(out)
        self.buffers[key] = out
        return out

    def constant(self, values: ArrayLike, dtype: type = np.float32) -> Buffer:
        """Numbers that are known now."""
        flat = np.ravel(values)
        self.constants.append(allocate(flat.size, dtype))
        with np.errstate(over="ignore"):
            self.constants[-1][:] = flat
        return self._outside(self.constants[-1])

    def table(self, offsets: NDArray[Any]) -> Buffer:
        """Offsets for a kernel to look up."""
        if offsets.max(initial=0) >= 1 << 31:
            raise SpecError(
                f"A batch of {self.division.capacity:,} rows is too large for this network. Lower it."
            )
        return self.constant(offsets, np.int32)

    def spaced(self, count: int, spacing: int = 1) -> Buffer:
        """The table 0, spacing, 2 * spacing, and so on."""
        if (count, spacing) not in self.buffers:
            self.buffers[count, spacing] = self.table(np.arange(count) * spacing)
        return self.buffers[count, spacing]

    def slot(self, key: tuple[str, Any], slot: Slot) -> tuple[Amount, Amount, Amount]:
        """The address, row stride and item size of an array that each run is given."""
        self.slots.setdefault(key, slot)
        return slot_variables(list(self.slots).index(key))

    def rows(self, node: Value) -> Number:
        """How many examples one call for this node handles."""
        return COUNT if node.batched else 1

    def add(self, node: Value, *calls: Call) -> None:
        """Make calls for each block of rows if the node reads or gives examples, or else once."""
        over_rows = node.batched or any(source.batched for source in node.inputs)
        waits = [self[source.inputs[1]] for source in node.inputs if source.op == "after"]
        self.add_work(Work("rows" if over_rows else "once", list(calls), waits=waits))

    @property
    def is_shared(self) -> bool:
        """Whether several threads will do the work."""
        return self.division.parallel and self.threads > 1

    def claim(self, place: Pointer) -> Pointer | None:
        """Memory that a product is to take from other threads' caches ahead of time, if there are any."""
        return place if self.is_shared else None

    def claim_weight(self, place: Pointer) -> dict[str, Argument]:
        """A product's arguments for a part of a weight that its task goes on to update."""
        return {"claim": self.claim(place), "by_storing": self.isa.takes_lines_slowly}

    def bands(self, most: int) -> int:
        """Into how many bands to cut each example, where there are too few examples for the threads."""
        capacity = self.division.capacity
        worthwhile = int(self._cost / capacity // _SMALLEST_BAND) if self.division.parallel else 1
        return max(min(self.threads // capacity, most, worthwhile), 1)

    def add_bands(self, node: Value, bands: list[list[Call]]) -> None:
        """Like `add`, with the calls for each band of an example."""
        if len(bands) == 1:
            return self.add(node, *bands[0])
        capacity = self.division.capacity
        each = replace(self.division.job_of(1), span=len(bands) * capacity)
        return self.split(
            [replace(each, calls=calls, offset=at * capacity) for at, calls in enumerate(bands)]
        )

    def split(self, jobs: list[Job], phase: int = 0) -> None:
        """Run jobs side by side, each seeing the whole batch."""
        self.add_work(Work("split", jobs=jobs, phase=phase))

    def add_work(self, work: Work) -> None:
        """Add work, which is charged with the present node's cost unless it states its own."""
        work.cost = work.cost or self._cost
        work.over_frames = self.division.job() if self.division.frames > 1 else None
        self.works.append(work)

    def _outside(self, array: NDArray[Any]) -> Buffer:
        return Buffer(array.size, address=address_of(array))

    def _add_up(self, value: Value) -> None:
        parts = self.parts[value]
        if self.division.tasks == 1:
            self.buffers[value] = parts.buffer
            return
        out = self.result(value)

        def calls(first: Number, size: int) -> list[Call]:
            x, step = parts.buffer + first, parts.stride
            return [
                Call(
                    "sum", term="plain", x=x, out=out + first, outer=1, count=ROW_TASKS, step=step, inner=size
                )
            ]

        if value.size <= PIECE:
            self.add_work(Work("once", calls(0, value.size), cost=2 * parts.buffer.size))
        else:
            self.add_work(Work("split", jobs=tiled(value.size, PIECE, calls), cost=8 * parts.buffer.size))
