"""The parts of a plan: buffers, kernel calls, and jobs that divide into tasks."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, Literal

import msgspec

from lamella.resources import MOST_USEFUL_THREADS


class Amount:
    """A whole number that is known only at run time: a constant plus multiples of the runner's variables."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: dict[str, int], constant: int = 0) -> None:
        self.terms, self.constant = terms, constant

    def __mul__(self, factor: int) -> "Amount":
        return Amount({name: value * factor for name, value in self.terms.items()}, self.constant * factor)

    def __add__(self, other: "Amount | int") -> "Amount":
        if not isinstance(other, Amount):
            return Amount(self.terms, self.constant + other)
        sums = {name: self.terms.get(name, 0) + value for name, value in other.terms.items()}
        return Amount(self.terms | sums, self.constant + other.constant)

    __rmul__ = __mul__
    __radd__ = __add__


def _variable(name: str) -> Amount:
    return Amount({name: 1})


Number = Amount | int

# A task works through its job's range in passes: COUNT items from START, when it has PASSED so many.
START, COUNT, TASK, LATER_PASS, PASSED = map(_variable, ("start", "count", "task", "later_pass", "passed"))
# The batch has ROWS rows, in ROW_TASKS tasks, from POSITION of an epoch over DATA_ROWS rows.
ROWS, ROW_TASKS, POSITION, DATA_ROWS = map(_variable, ("rows", "row_tasks", "position", "data_rows"))
EPOCH, STEP, STEPS_DONE = map(_variable, ("epoch", "step", "steps_done"))
FAR_APART = _variable("far_apart")  # See eviction.py.


class Buffer(msgspec.Struct, eq=False):
    """Room for `size` four-byte items, or that many for each row if `batched`.

    A job over rows sees a batched buffer from its pass's first row. A `local` buffer lasts for one pass.
    A buffer with an `address` lies outside the arena.
    """

    size: int
    batched: bool = False
    local: bool = False
    address: Number | None = None
    frames: int = 1

    def size_for(self, rows: int) -> int:
        """How many numbers it holds when there are so many rows."""
        return self.size * (rows if self.batched else 1)

    def __add__(self, offset: Number) -> "Place":
        return Place(self, offset)


class Place(msgspec.Struct, frozen=True):
    """An item within a buffer."""

    buffer: Buffer
    offset: Number

    def __add__(self, offset: Number) -> "Place":
        return Place(self.buffer, self.offset + offset)


Pointer = Buffer | Place
# A Pointer, a Number, a float, the name of an enumeration's member, or None for 0.
Argument = Any


class Call:
    """A kernel and its arguments, by the names that they have in C++. Those left out are 0."""

    __slots__ = ("arguments", "kernel")

    def __init__(self, kernel: str, /, **arguments: Argument) -> None:
        self.kernel, self.arguments = kernel, arguments

    def buffers(self) -> Iterable[tuple[str, Buffer]]:
        """The buffers among the arguments, by parameter name."""
        for name, argument in self.arguments.items():
            if isinstance(argument, Buffer | Place):
                yield name, argument.buffer if isinstance(argument, Place) else argument

    @property
    def adds_up_rows(self) -> bool:
        """Whether it writes the running task's part of a sum over the batch."""
        offsets = (argument.offset for argument in self.arguments.values() if isinstance(argument, Place))
        return any(isinstance(offset, Amount) and "task" in offset.terms for offset in offsets)


class Job(msgspec.Struct, eq=False):
    """Calls that run for each item of `items`, `block` items to a task and `tile` to a pass.

    `span` is the length of the whole range that `items` is part of, and item 0 lies `offset` into that. They
    line up the tasks of different jobs, so that a thread gets the same part of a weight in each.
    With `shares`, there are so many nearly equal tasks, of which the largest have `block` items.
    """

    calls: list[Call]
    items: range = range(1)
    block: int = 1
    tile: int = 1
    span: int = 1
    over_rows: bool = False
    offset: int = 0
    frames: int = 1  # How many of its rows make an example; see frames.py.
    shares: int = 0

    @property
    def tasks(self) -> list[range]:
        """The items of each task."""
        if self.shares:
            return [self.items[first : first + size] for first, size in cut(len(self.items), self.shares)]
        return [self.items[first : first + self.block] for first in range(0, len(self.items), self.block)]


# The phases after the first.
UPDATING, SCORING = 1, 2


class Work(msgspec.Struct):
    """What one op comes to: calls over blocks of rows, calls made once, or jobs that run side by side.

    cost: about how many multiply-adds it is worth, for a full batch.
    phase: work of a later phase waits for all of the earlier ones.
    waits: buffers that it waits for without reading them.
    overwrites: stored arrays that it changes without a claim, and that other threads have read.
    """

    kind: Literal["rows", "once", "split"]
    calls: list[Call] = msgspec.field(default_factory=list)
    jobs: list[Job] = msgspec.field(default_factory=list)
    cost: float = 0
    phase: int = 0
    waits: list[Buffer] = msgspec.field(default_factory=list)
    overwrites: list[Buffer] = msgspec.field(default_factory=list)
    over_frames: Job | None = None  # For an op that works on frames, the empty job over those.

    @property
    def frames(self) -> int:
        """How many of its rows make an example."""
        return self.over_frames.frames if self.over_frames else 1


def tiled(
    total: int, tile: int, calls: Callable[[Amount, int], list[Call]], tasks: int = MOST_USEFUL_THREADS
) -> list[Job]:
    """Jobs that cover `total` items, `tile` at a time. `calls` is given a tile's first item and its size."""
    whole, rest = divmod(total, tile)
    span = whole + (rest > 0)
    parts = [(range(whole), tile), (range(whole, span), rest)]
    return [
        Job(calls(START * tile, size), items, -(-span // tasks), span=span) for items, size in parts if items
    ]


def cut(total: int, parts: int) -> list[tuple[int, int]]:
    """The first item and the size of so many nearly equal parts. native/runner.cpp counts on these edges."""
    edges = [total * part // parts for part in range(parts + 1)]
    return [(first, stop - first) for first, stop in itertools.pairwise(edges)]


def banded(total: int, height: int, jobs: Callable[[int, int], list[Job]]) -> list[Job]:
    """The jobs for `total` rows, `height` at a time. `jobs` is given a band's first row and its size."""
    return [job for top in range(0, total, height) for job in jobs(top, min(height, total - top))]
