"""What reads one column, a batch at a time, and turns it into features: in training and for a model alike."""

import math
from collections.abc import Callable

import numpy as np

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.encoders.table import Column
from lamella.data.notices import kind_setting, setting
from lamella.data.source import Batch
from lamella.data.store import Array
from lamella.data.tables.table import Table
from lamella.errors import DataError


class Reader:
    """Collects the column at `index`. `kept` has each batch's values."""

    def __init__(self, table: Table, index: int) -> None:
        self.table, self.index, self.name = table, index, table.names[index]
        self.kept: list[Array] = []
        self._whole: Array | None = None

    def prepare(self, cells: Cells, delimiter: str | None) -> Cells:
        """On any thread, the part of `convert` that needs no decision. Cells in doubt come back as they are."""
        return cells

    def convert(self, batch: Batch) -> Array:
        """(batch.rows,) values."""
        raise NotImplementedError

    def features(self, column: Column, values: Array) -> list[Array]:
        """One array for each of `column.features`, from some values."""
        raise NotImplementedError

    def add(self, batch: Batch) -> None:
        """Keep a batch's values."""
        self.kept.append(self.table.scratch.keep(self.convert(batch)))

    def whole(self) -> Array:
        """The values as one array, once all batches have been added."""
        if self._whole is None:
            self._whole = self.table.scratch.joined(self.kept)
            self.kept = np.split(
                self._whole, np.cumsum([len(values) for values in self.kept[:-1]], dtype=int)
            )
        return self._whole

    def forget(self) -> None:
        """Let go of the values, and keep what has been settled."""
        self.kept, self._whole = [], None

    def _parsed(
        self, batch: Batch, parse: Callable[[str], float | None], fault: str
    ) -> tuple[list[str], Array, Array]:
        """The distinct texts, their values, and each row's place among them. A gap is NaN."""
        spellings, rows = arrow.distinct(batch.columns[self.index])
        gaps = self.table.gaps.values
        values = [math.nan if text.strip().lower() in gaps else parse(text) for text in spellings]
        if None in values:
            code = values.index(None)
            place = self.table.cell(batch, int((rows == code).argmax()), self.index)
            raise DataError(f"{place}, {fault}. {self._remedy(spellings[code])}")
        return spellings, np.array(values, np.float64), rows

    def _remedy(self, text: str) -> str:
        return (
            f"Correct the cell, or if it stands for a gap use {setting('missing', text.strip()[:60])}. If the "
            f"column holds categories, train with {kind_setting(self.name, 'category')}."
        )


class Verbatim(Reader):
    """Text as it is spelled."""

    def __init__(self, table: Table, index: int) -> None:
        super().__init__(table, index)
        self._cells: list[Cells] = []

    def add(self, batch: Batch) -> None:
        self._cells.append(arrow.as_text(batch.columns[self.index]))

    def take(self) -> Cells:
        """Hand over the cells so far."""
        cells, self._cells = arrow.joined(self._cells), []
        return cells
