"""What every format is opened as: named columns, which arrive as batches of Arrow arrays."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import name_key, tidy
from lamella.data.notices import Notices, setting
from lamella.data.places import Lines, Numbers, Stretches
from lamella.data.store import Array
from lamella.errors import DataError

MAX_COLUMNS = 100_000
TARGET_NAMES = ("target", "label", "class")
EDITION = 2
"""Of the rules of reading. A model keeps that of its training, so that it goes on reading as it did."""

_CELLS_IN_A_BATCH = 1_000_000


class Batch(NamedTuple):
    """Adjacent rows. `place(row)` says where one lies in the user's file, and `delimiter` is that file's."""

    columns: list[Cells]
    place: Callable[[int], str]
    delimiter: str | None = None

    @property
    def rows(self) -> int:
        """How many there are."""
        return len(self.columns[0])

    @property
    def stretches(self) -> Stretches:
        """Its rows by the files that they are from."""
        return self.place if isinstance(self.place, Stretches) else Stretches([self.place], [self.rows])

    def sliced(self, start: int, stop: int) -> "Batch":
        """The rows from one number to before another."""
        if start == 0 and stop >= self.rows:
            return self
        columns = [cells.slice(start, stop - start) for cells in self.columns]
        return self._with(columns, range(start, min(stop, self.rows)))

    def taken(self, rows: Array) -> "Batch":
        """The rows with these numbers."""
        return self._with([cells.take(arrow.from_numpy(rows)) for cells in self.columns], rows)

    def _with(self, columns: list[Cells], rows: Numbers) -> "Batch":
        place = self.place
        within = place.of(rows) if isinstance(place, Lines) else lambda row: place(int(rows[row]))
        return Batch(columns, within, self.delimiter)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """The rows of several."""
        place = Stretches([batch.place for batch in batches], [batch.rows for batch in batches])
        columns = [arrow.joined(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
        return cls(columns, place, batches[0].delimiter)


Piece = Callable[[Notices], Batch]
"""The work of making one batch, which any thread may do. It notes what it skips."""


class Use(NamedTuple):
    """What will be read, and by which rules: all but the `dropped` columns, or those `needed` by a model.

    Names are as `name_key` gives them, and so are positions.
    """

    dropped: frozenset[str] = frozenset()
    needed: frozenset[str] | None = None
    edition: int = EDITION
    learning: bool = True
    target: str | None = None

    def refuse(self, heading: "Heading", at: int, fault: str) -> None:
        """Stop at a column that cannot be read, unless it will not be."""
        key = name_key(heading.names[at])
        if self.dropped & {key, str(at), str(at - len(heading.names))}:
            return
        if self.needed is None or key in self.needed or not heading.header:
            spare = self.learning and key != self.target and (self.target or key not in TARGET_NAMES)
            remedy = f", or leave it out with {setting('drop', heading.names[at])}" if spare else ""
            raise DataError(f"{heading.name}, column {heading.names[at]!r} {fault}{remedy}.")


class Expected(NamedTuple):
    """What the caller knows of a file: names as `name_key` gives them, folded categories, and likely widths."""

    names: frozenset[str] = frozenset()
    values: frozenset[str] = frozenset()
    widths: tuple[int, ...] = ()
    use: Use = Use()

    @classmethod
    def named(cls, keys: Iterable[object]) -> "Expected":
        """From columns that the user gave by name or by position."""
        names = (key for key in keys if isinstance(key, str) and not key.lstrip("-").isdigit())
        return cls(frozenset(map(name_key, names)))


@dataclass
class Heading:
    """A table's columns. A name that is empty or taken gets another.

    categorical: the positions of those that the source itself declares to be categories.
    indexed: the first is the index of a pandas frame.
    keyed: they are the keys of records, whose order means nothing.
    """

    name: str
    names: list[str]
    header: bool = True
    delimiter: str | None = None
    categorical: frozenset[int] = frozenset()
    indexed: bool = False
    keyed: bool = False

    def __post_init__(self) -> None:
        check_width(self.name, len(self.names))
        names, taken = [], Counter[str]()
        for position, given in enumerate(self.names):
            name = tidy(given) or f"column {position}"
            while taken[name]:
                taken[name] += 1
                name = f"{name} ({taken[name]})"
            taken[name] += 1
            names.append(name)
        self.names = names

    def find(self, name: str) -> int | None:
        """The position of a column by name; letter case, spaces and underscores count only to break a tie."""
        return self._exact[name] if name in self._exact else self._loose.get(name_key(name))

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        keys = list(map(name_key, self.names))
        counts = Counter(keys)
        return {key: position for position, key in enumerate(keys) if counts[key] == 1}


@dataclass
class Source:
    """An opened file or frame.

    parts: reads it from the start. Processes share out the parts, and threads the pieces.
    notices: what opening it has skipped or assumed.
    sparse: a column that has no value in it goes unmentioned, as in JSON.
    brief: see `in_order`.
    """

    heading: Heading
    parts: Callable[[], Iterable[Iterable[Piece]]]
    notices: Notices = field(default_factory=Notices)
    sparse: bool = False
    brief: float = 0

    @classmethod
    def of(cls, heading: Heading, columns: list[Cells]) -> "Source":
        """From whole columns in memory."""
        count, size = len(columns[0]) if columns else 0, rows_in_a_batch(len(columns))
        whole, starts = Batch(columns, numbered_rows(heading.name, 0, count)), range(0, count, size)

        def piece(start: int, _: Notices) -> Batch:
            return whole.sliced(start, start + size)

        return cls(heading, lambda: ([partial(piece, start)] for start in starts))


def numbered_rows(name: str, first: int, count: int) -> Lines:
    """The places of a batch in a source that has no lines."""
    return Lines(f"{name}, row ", lambda: range(first, first + count), " (from 0)")


def rows_in_a_batch(width: int) -> int:
    """Few enough to stay near the cache, and enough to outweigh the cost of a call for each column."""
    return min(max(_CELLS_IN_A_BATCH // max(width, 1), 512), 1 << 16)


def check_width(name: str, width: int) -> None:
    """Refuse a table past the limit on columns."""
    if width > MAX_COLUMNS:
        raise DataError(
            f"{name} has {width:,} columns and the limit is {MAX_COLUMNS:,}. Pass wider data as arrays."
        )
