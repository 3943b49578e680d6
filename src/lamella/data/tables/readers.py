"""Turning one column into an array, block by block, so that a large file is never held as text."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lamella.data.tables.cells import (
    fold,
    texts,
)
from lamella.data.tables.table import Block, Table, kind_setting, setting
from lamella.errors import DataError


class Reader:
    """Collects the values of the column at `index`."""

    dtype: DTypeLike = np.float64

    def __init__(self, table: Table, index: int) -> None:
        self.table, self.index = table, index
        self._stored = bytearray()

    def convert(self, block: Block) -> NDArray[Any]:
        """(block.rows,) values."""
        raise NotImplementedError

    def add(self, block: Block) -> None:
        """Keep a block's values."""
        self._stored += self.convert(block).astype(self.dtype, copy=False).tobytes()

    def peek(self) -> NDArray[Any]:
        """The values, once all blocks have been added."""
        return np.frombuffer(self._stored, self.dtype)

    def take(self) -> NDArray[Any]:
        """Hand over all the values and forget them."""
        stored, self._stored = self._stored, bytearray()
        return np.frombuffer(stored, self.dtype)

    def _each(self, block: Block, parse: Callable[[str], float | None], fault: str) -> NDArray[Any]:
        """Parse each distinct text once. A gap is NaN."""
        cells = texts(block.column(self.index))
        values: dict[str, float] = {}
        for text in dict.fromkeys(cells):
            value = math.nan if text.strip().lower() in self.table.value_gaps else parse(text)
            if value is None:
                place = self.table.cell(block, cells.index(text), self.index)
                raise DataError(f"{place}, {fault}. {self._remedy(text)}")
            values[text] = value
        return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))

    def _remedy(self, text: str) -> str:
        word = text.strip()[:60]
        return (
            f"Correct the cell, or if it stands for a gap use {setting('missing', word)}. If the column "
            f"holds categories, train with {kind_setting(self.table.names[self.index], 'category')}."
        )


def read_all(table: Table, readers: Iterable[Reader]) -> int:
    """Feed the whole table to the readers in one pass, and count its rows."""
    ordered = sorted(readers, key=lambda reader: reader.index)
    rows = 0
    for block in table.blocks():
        rows += block.rows
        for reader in ordered:
            reader.add(block)
    if not rows:
        raise DataError(f"{table.name} has no rows of data.")
    return rows


class Codes(Reader):
    """Positions in `spellings`, the distinct texts as they first occur. Past `limit` of them it gives up."""

    dtype = np.int32

    def __init__(self, table: Table, index: int, limit: float = math.inf, refusal: str = "") -> None:
        super().__init__(table, index)
        self.spellings: dict[str, int] = defaultdict(count().__next__)
        self._limit, self._refusal = limit, refusal

    @property
    def overflowed(self) -> bool:
        """Whether it gave up. With a `refusal` it raises that instead."""
        return len(self.spellings) > self._limit

    def add(self, block: Block) -> None:
        if not self.overflowed:
            super().add(block)
        if self.overflowed and self._refusal:
            raise DataError(self._refusal)

    def convert(self, block: Block) -> NDArray[Any]:
        cells = block.column(self.index)
        if not isinstance(cells, list) and cells.dtype.kind in "iu":  # Spelling out every row is slow.
            values, firsts, rows = np.unique(cells, return_index=True, return_inverse=True)
            codes, order = np.empty(len(values), np.int32), firsts.argsort()
            codes[order] = [self.spellings[text] for text in texts(values[order])]
            return codes[rows]
        cells = texts(cells)
        return np.fromiter(map(self.spellings.__getitem__, cells), np.int32, len(cells))


class Ids(Reader):
    """Numbers from 0, in order of first occurrence, that are equal where the ids are. Gaps all differ."""

    dtype = np.int64

    def convert(self, block: Block) -> NDArray[Any]:
        cells, gaps = texts(block.column(self.index)), self.table.gaps
        # Hashes, because a million distinct ids would outweigh the rest of the table as text.
        hashes = {text: 0 if (key := fold(text)) in gaps else hash(key) for text in set(cells)}
        return np.fromiter(map(hashes.__getitem__, cells), np.int64, len(cells))

    def take(self) -> NDArray[Any]:
        hashes = super().take()
        _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        starts = np.where(hashes == 0, np.arange(len(hashes)), first[inverse])
        return np.unique(starts, return_inverse=True)[1]
