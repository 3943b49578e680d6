"""Finding the columns whose values say whom or what a row is about, by the rows and not by names.

The sign is that rows which share a value have like targets, and rows of neighbouring values have not. A network
can only remember such values. That helps if new rows bring them again, as with products, and not if they bring
new ones, as with patients. The data cannot tell which, so the column is used and both scores are given.
"""

import math
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from lamella.data import arrow
from lamella.data.cells import decimal_shown, fold, parse_number, split_factor, split_unit, without_bound
from lamella.data.encoders.table import Column
from lamella.data.keys import determines, midranks, mixed
from lamella.data.store import Array
from lamella.data.tables.ids import named_as_quantity
from lamella.data.tables.table import Table

_FEWEST_SUBJECTS = 20
_FEWEST_CLASHES = 15
_LEAST_LIKENESS = 0.2
_CHANCE = 4  # Standard errors.
_MOST_CLASSES = 16
_HOURS = list(range(24))


class Subject(NamedTuple):
    """A column with `codes` for the rows judged. `likeness` is about the share of the target that a value settles.

    measures: its numbers also say something as numbers, as incomes do.
    """

    codes: Array
    likeness: float
    measures: bool

    def settles(self, other: "Subject") -> bool:
        """Whether the other column has one value for each of this one's, as a patient has one age."""
        return determines(self.codes, other.codes)


class Evidence:
    """The sample's different rows that have a target. Copies of a row agree in every column, which says nothing."""

    def __init__(self, table: Table, columns: Mapping[int, Column], target: int) -> None:
        self._table, hashes = table, np.zeros(table.sample.rows, np.uint64)
        self._columns = columns
        self._codes = {index: arrow.codes(table.sample.columns[index]) for index in columns}
        for codes in self._codes.values():
            hashes = mixed(hashes + codes.astype(np.uint64) + np.uint64(1))
        labels, codes = arrow.distinct(table.sample.columns[target])
        rows = np.sort(np.unique(hashes, return_index=True)[1])
        keys = list(map(fold, labels))
        values = _quantities(labels, np.array([key not in table.gaps.values for key in keys]))
        present = (
            np.array([key not in table.gaps.words for key in keys]) if values is None else values == values
        )
        self._rows = rows[present[codes[rows]]]
        self._discord = 1 - float(np.square(np.bincount(codes[self._rows]) / max(len(self._rows), 1)).sum())
        self._y = _comparable(values, len(labels), codes[self._rows])

    def subjects(self) -> dict[int, Subject]:
        """Those among the columns, from the one with the most values down."""
        kinds = {i: c.kind for i, c in self._columns.items() if c.kind in ("number", "category", "id")}
        found = {i: one for i, kind in kinds.items() if (one := self._subject(i, kind == "number"))}
        return dict(sorted(found.items(), key=lambda item: (item[1].measures, -item[1].codes.max())))

    def follows(self, index: int) -> bool:
        """Whether the target goes with the size of a column's whole numbers, as it does with no account number."""
        if (found := self._levels(index, numeric=True)) is None:
            return False
        return self._neighbours(found[1]) > _CHANCE / math.sqrt(len(found[0]))

    def _subject(self, index: int, numeric: bool) -> Subject | None:
        counts = np.bincount(codes := self._codes[index][self._rows])
        repeats = int(counts.sum() - np.count_nonzero(counts))
        if np.count_nonzero(counts) < _FEWEST_SUBJECTS or repeats * self._discord < _FEWEST_CLASHES:
            return None
        # Nearly every column fails here, before any of its cells is spelled out.
        likeness = 1 - float(np.square(self._y - self._means(codes)[codes]).sum()) / repeats
        if likeness < max(_LEAST_LIKENESS, _CHANCE / np.sqrt(repeats)) or not (
            found := self._levels(index, numeric)
        ):
            return None
        levels, codes = found
        # New rows bring no new hour of the day, nor any new age within the range.
        dense = numeric and levels[-1] - levels[0] < 1.5 * len(levels)
        if dense and (levels.tolist() == _HOURS or named_as_quantity(self._table.names[index])):
            return None
        numbered = dense and self._numbered(index, levels, codes)
        near = self._neighbours(codes) if numeric and not numbered else 0.0
        return Subject(codes, likeness, near > 0.3 * likeness) if near < likeness / 2 else None

    def _levels(self, index: int, numeric: bool) -> tuple[Array, Array] | None:
        """A column's values in order, a missing one as -1, and each row's place among them. Numbers must be whole."""
        spellings, codes = arrow.distinct(self._table.sample.columns[index])
        keys = ["-1" if key in self._table.gaps.values else key for key in map(fold, spellings)]
        if numeric and not all(key == "-1" or (key.isdecimal() and len(key) < 19) for key in keys):
            return None
        levels, places = np.unique(
            np.array(keys, np.int64 if numeric else str)[codes[self._rows]], return_inverse=True
        )
        return (levels, places) if len(levels) >= _FEWEST_SUBJECTS else None

    def _means(self, codes: Array) -> Array:
        sums = np.stack([np.bincount(codes, column) for column in self._y.T], axis=1)
        return np.asarray(sums / np.maximum(np.bincount(codes), 1)[:, None])

    def _neighbours(self, codes: Array) -> float:
        """The likeness of rows whose values are next to each other."""
        means = self._means(codes)
        return float((means[1:] * means[:-1]).sum(axis=1).mean())

    def _numbered(self, index: int, levels: Array, codes: Array) -> bool:
        """Subjects are often numbered class by class, which makes the target a smooth function of the number."""
        in_turn = np.count_nonzero(np.diff(codes)) < len(levels)
        few_targets = 2 * len(np.unique(self._y, axis=0)) <= len(levels)
        settled = np.allclose(self._y, self._means(codes)[codes])
        return bool(in_turn and few_targets and settled and (index == 0 or levels[0] == 1))


def _quantities(labels: list[str], present: Array) -> Array | None:
    """Each spelling of a target as a number, with NaN for a missing value, unless they are few or not all numbers."""
    texts, values = list(compress(labels, present)), np.full(len(labels), np.nan)
    if len(texts) <= _MOST_CLASSES:
        return None
    try:
        values[present] = np.array(texts).astype(float)
    except ValueError:
        mark = decimal_shown(texts) or "."
        for at, text in zip(np.flatnonzero(present), texts, strict=True):
            digits, factor = split_factor(without_bound(text))
            if (number := parse_number(split_unit(digits)[0], mark)) is None:
                return None
            values[at] = number * factor
    return values


def _comparable(values: Array | None, labels: int, codes: Array) -> Array:
    """(rows, some) a quantity's ranks, or marks for classes, with a mean of 0 and a variance of 1 in all."""
    if values is not None:
        y = midranks(values[codes])[:, None]
    else:
        y = np.eye(min(labels, _MOST_CLASSES))[codes % _MOST_CLASSES]
    y = y - y.sum(axis=0) / max(len(y), 1)
    return np.asarray(y / (np.sqrt(np.square(y).sum() / max(len(y), 1)) or 1))
