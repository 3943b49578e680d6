"""A bounded sample of a sharded table's cells, from which its columns are learned as a whole file's would be."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.streams.shards import Shard
from lamella.data.tables.cells import Cells, is_number, quoted, texts
from lamella.data.tables.kinds import words
from lamella.data.tables.schema import MAX_CATEGORIES
from lamella.data.tables.table import Block, ColumnKey, Options, Table
from lamella.data.tables.targets import SPELLINGS, named_target
from lamella.errors import DataError

_MOST_CELLS = 1_000_000
_FEWEST_ROWS = 2000
_FIRST_VALUES = 3


class _Rows(NamedTuple):
    """A row stays while its lot is below the sample's share. One that must stay has the lot -1."""

    lots: NDArray[Any]
    columns: list[Cells]
    places: list[str]

    def below(self, share: float) -> "_Rows":
        rows = np.flatnonzero(self.lots < share)
        return _Rows(
            self.lots[rows], [_taken(cells, rows) for cells in self.columns], [self.places[i] for i in rows]
        )


class CellSample:
    """Random rows, and the first row with each category or label, so that even the rarest is known.

    `watched` are columns whose numbers may be labels or categories too. `rows` counts all that were read.
    """

    def __init__(self, shards: list[Shard], options: Options, watched: Iterable[ColumnKey]) -> None:
        self.rows, self.options, self._watched = 0, options, tuple(watched)
        self._kept: list[_Rows] = []
        self._share, self._random = 1.0, np.random.default_rng(0)
        self._first: Table | None = None
        for shard in shards:
            with shard.opened(self.options, None, self._watched) as table:
                for block in table.blocks():
                    self._add(block, self._order(table))

    def table(self, name: str) -> Table:
        """The rows that were kept."""
        if self._first is None:
            raise DataError(f"{name} has no rows of data.")
        columns = [_joined(runs) for runs in zip(*(rows.columns for rows in self._kept), strict=True)]
        places = [place for rows in self._kept for place in rows.places]
        block = Block(len(places), columns.__getitem__, places.__getitem__)
        return replace(self._first, name=name, blocks=lambda: iter([block]))

    def _begin(self, table: Table) -> Table:
        """The first shard that has rows settles the header and the delimiter for all."""
        self._first = replace(table, blocks=lambda: iter(()))
        if table.delimiter:
            self.options = self.options | {"header": table.header}
        labels = named_target(table) if table.header else len(table.names) - 1
        self._coded = {labels, *map(table.index, self._watched)}
        self._coded |= {index for index, name in enumerate(table.names) if words(name).endswith(" id")}
        self._seen: dict[int, set[str]] = {index: set() for index in range(len(table.names))}
        return self._first

    def _order(self, table: Table) -> list[int]:
        """Where the first shard's columns lie in another."""
        first = self._first or self._begin(table)
        order = [index for name in first.names if (index := table.find(name)) is not None]
        if not len(order) == len(table.names) == len(first.names):
            raise DataError(
                f"{table.name} has the columns {quoted(table.names, 10)}, but {first.name} has "
                f"{quoted(first.names, 10)}. Every shard needs the same columns."
            )
        return order

    def _add(self, block: Block, order: list[int]) -> None:
        self.rows += block.rows
        columns, lots = [block.column(index) for index in order], self._random.random(block.rows)
        for index in list(self._seen):
            lots[self._rows_with_news(index, columns[index])] = -1
        most = max(_MOST_CELLS // len(order), _FEWEST_ROWS)
        while self._share * self.rows > most:
            self._share /= 2
            self._kept = [rows.below(self._share) for rows in self._kept]
        rows = np.flatnonzero(lots < self._share)
        if len(rows):
            places = list(map(block.place, rows.tolist()))
            self._kept.append(_Rows(lots[rows], [_taken(cells, rows) for cells in columns], places))

    def _rows_with_news(self, index: int, cells: Cells) -> list[int]:
        seen, coded = self._seen[index], index in self._coded
        if isinstance(cells, list):
            firsts = dict(zip(reversed(cells), range(len(cells) - 1, -1, -1), strict=True))
        elif coded:
            values, places = np.unique(cells, return_index=True)
            firsts = dict(zip(texts(values), places.tolist(), strict=True))
        else:  # One value shows that the column is not empty.
            rows = [] if seen else np.flatnonzero(cells == cells)[:1].tolist()
            firsts = dict(zip(texts(cells[rows]), rows, strict=True))
        rows = []
        for text, row in firsts.items():
            if text not in seen:
                rows += [row] * (coded or len(seen) < _FIRST_VALUES or not is_number(text))
                seen.add(text)
            if len(seen) > SPELLINGS * MAX_CATEGORIES:
                del self._seen[index]
                break
        return rows


def _taken(cells: Cells, rows: NDArray[Any]) -> Cells:
    return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else cells[rows]


def _joined(runs: tuple[Cells, ...]) -> Cells:
    if any(isinstance(cells, list) for cells in runs):
        return list(chain.from_iterable(map(texts, runs)))
    return np.concatenate(runs)
