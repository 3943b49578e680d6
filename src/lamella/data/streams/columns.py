"""A bounded sample of a sharded table's cells, from which its columns are learned as a whole file's would be."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.streams.cutting import Part
from lamella.data.streams.parts import Opener, differing
from lamella.data.streams.team import Team
from lamella.data.tables.cells import Cells, is_number, texts, words
from lamella.data.tables.schema import MAX_CATEGORIES
from lamella.data.tables.sources import checked_options
from lamella.data.tables.table import Block, ColumnKey, Table
from lamella.data.tables.targets import SPELLINGS, named_target
from lamella.errors import DataError

_MOST_CELLS = 1_000_000
_FEWEST_ROWS = 2000
_FIRST_VALUES = 3
_MOST_NOTICES = 5


class _Rows(NamedTuple):
    """A row stays if it `must`, or while its lot is below the sample's share. Arrays are (rows,)."""

    lots: Any
    must: Any
    columns: list[Any]
    places: list[str]

    def below(self, share: float) -> "_Rows":
        rows = np.flatnonzero(self.must | (self.lots < share))
        places = [self.places[row] for row in rows.tolist()]
        return _Rows(
            self.lots[rows], self.must[rows], [_taken(cells, rows) for cells in self.columns], places
        )


class _Summary(NamedTuple):
    """All that the sample can need of one part."""

    rows: int
    kept: list[_Rows]
    notices: list[str]


class CellSample:
    """Random rows, and the first row with each category or label, so that even the rarest is known.

    Each part is read by its owner in the team, and the sample is the same for a team of any size.
    `watched` are columns whose numbers may be labels or categories too. `rows` counts all that were read.
    """

    def __init__(
        self, name: str, parts: list[Part], opener: Opener, watched: Iterable[ColumnKey], team: Team
    ) -> None:
        if (heading := opener.heading) is None:
            raise DataError(f"{name} has no rows of data.")
        self._parts, self._opener, self._heading = parts, opener, heading
        self._kept: list[_Rows] = []
        self.rows, self._share = 0, 1.0
        names, options = [*heading.names, *heading.partitions], checked_options(opener.options, None)
        self.table = Table(name, names, heading.header, self._blocks, heading.delimiter, options)
        coded = {named_target(self.table), *map(self.table.index, watched)}
        coded |= set() if heading.header else {len(heading.names) - 1}
        coded |= {index for index, name in enumerate(names) if words(name).endswith(" id")}
        self._values = _Values({index: set() for index in range(len(names))}, coded)
        for part, summary in zip(
            parts, team.map("cells", self._summary, range(len(parts)), _Summary), strict=True
        ):
            self._add(summary)
            for notice in summary.notices[: max(_MOST_NOTICES - len(self.table.notices), 0)]:
                self.table.notice(f"{part.shard.name}: " * bool(part.shard.below) + notice)
        if not self.rows:
            raise DataError(f"{name} has no rows of data.")

    def _blocks(self) -> Iterator[Block]:
        if len(self._kept) > 1:
            self._kept = [_joined(self._kept)]
        return (
            Block(len(rows.lots), rows.columns.__getitem__, rows.places.__getitem__) for rows in self._kept
        )

    def _summary(self, number: int) -> _Summary:
        """What earlier parts have shown makes it smaller, and never changes what `_add` keeps of it."""
        random, values, share = np.random.default_rng(number), self._values.copy(), self._share
        count, kept = 0, list[_Rows]()
        with self._opener.opened(self._parts[number]) as table:
            for block in table.blocks() if table else ():
                assert table
                count += block.rows
                columns, lots = (
                    [block.column(index) for index in self._order(table)],
                    random.random(block.rows),
                )
                must = values.first_rows(columns, numbers_too=True)
                if (lower := self._share_of(count, share)) < share:
                    share, kept = lower, [rows.below(lower) for rows in kept]
                if len(at := np.flatnonzero(must | (lots < share))):
                    places = list(map(block.place, at.tolist()))
                    kept.append(_Rows(lots[at], must[at], [_taken(cells, at) for cells in columns], places))
            return _Summary(count, [_joined(kept)] if kept else [], table.notices if table else [])

    def _add(self, summary: _Summary) -> None:
        self.rows += summary.rows
        if (lower := self._share_of(self.rows, self._share)) < self._share:
            self._share, self._kept = lower, [rows.below(lower) for rows in self._kept]
        for rows in summary.kept:
            must = self._values.first_rows(rows.columns, numbers_too=False)
            self._kept.append(rows._replace(must=must).below(self._share))

    def _share_of(self, rows: int, share: float) -> float:
        while share * rows > max(_MOST_CELLS // len(self.table.names), _FEWEST_ROWS):
            share /= 2
        return share

    def _order(self, table: Table) -> list[int]:
        """Where the first shard's columns lie in another."""
        order = [index for name in self.table.names if (index := table.find(name)) is not None]
        if not len(order) == len(table.names) == len(self.table.names):
            raise differing(table, self._heading)
        return order


class _Values(NamedTuple):
    """The texts `seen` in each column that may yet hold categories. In `coded` ones, numbers may be such."""

    seen: dict[int, set[str]]
    coded: set[int | None]

    def copy(self) -> "_Values":
        return _Values({index: set(seen) for index, seen in self.seen.items()}, self.coded)

    def first_rows(self, columns: list[Cells], numbers_too: bool) -> NDArray[np.bool_]:
        """(rows,) which rows are the first to show some text. Of a column's numbers a few do, or `numbers_too`."""
        found = np.zeros(len(columns[0]), bool)
        for index, seen in list(self.seen.items()):
            every = numbers_too or index in self.coded
            for text, row in self._firsts(index, columns[index]):
                if text not in seen:
                    found[row] |= every or len(seen) < _FIRST_VALUES or not is_number(text)
                    seen.add(text)
                if len(seen) > SPELLINGS * MAX_CATEGORIES:
                    del self.seen[index]
                    break
        return found

    def _firsts(self, index: int, cells: Cells) -> Iterable[tuple[str, int]]:
        """Each text with the row in which it first occurs, in the order of the rows."""
        if isinstance(cells, list):
            firsts = dict(zip(reversed(cells), range(len(cells) - 1, -1, -1), strict=True))
            return ((cells[row], row) for row in sorted(firsts.values()))
        if index in self.coded:
            rows = np.sort(np.unique(cells, return_index=True)[1])[: SPELLINGS * MAX_CATEGORIES + 1]
        else:  # One value shows that the column is not empty.
            rows = np.flatnonzero(cells == cells)[:1] if not self.seen[index] else np.zeros(0, np.intp)
        return zip(texts(cells[rows]), rows.tolist(), strict=True)


def _taken(cells: Cells, rows: NDArray[Any]) -> Cells:
    return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else cells[rows]


def _joined(kept: list[_Rows]) -> _Rows:
    def column(runs: tuple[Cells, ...]) -> Cells:
        if any(isinstance(cells, list) for cells in runs):
            return list(chain.from_iterable(map(texts, runs)))
        return np.concatenate(runs)

    lots, must, columns, places = zip(*kept, strict=True)
    joined = list(map(column, zip(*columns, strict=True)))
    return _Rows(np.concatenate(lots), np.concatenate(must), joined, list(chain.from_iterable(places)))
