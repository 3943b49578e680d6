"""Finding the column that says whom a row is about, where its name does not.

Its sign is that the rows which share a value share their target too, for no reason that would carry over to
another value. A network could only remember such targets, and a split by rows would reward it for that.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lamella.data import arrow
from lamella.data.cells import fold
from lamella.data.copies import mixed
from lamella.data.encoders.table import Column
from lamella.data.store import Array
from lamella.data.tables.ids import named_as_category, named_as_quantity
from lamella.data.tables.table import Table

_FEWEST_SUBJECTS = 20
_FEWEST_CLASHES = 15
_SLIPS = 0.02


class Subject(NamedTuple):
    """The column at `position`. If it `measures` something, as an income does, it stays a feature."""

    position: int
    measures: bool


def find_subject(table: Table, columns: Mapping[int, Column], target: int) -> Subject | None:
    """Of the `columns` whose values stand for subjects in the table's sample, the one that has the most."""
    sample = table.sample.columns
    inputs = {index: arrow.codes(sample[index]) for index, column in columns.items() if column.kind != "id"}
    if len(inputs) < 2:
        return None
    # Copies of a row agree in every column, which says nothing.
    hashes = np.zeros(table.sample.rows, np.uint64)
    for codes in inputs.values():
        hashes = mixed(hashes + codes.astype(np.uint64) + np.uint64(1))
    targets, of_target = arrow.distinct(sample[target])
    rows = np.sort(len(hashes) - 1 - np.unique(hashes[::-1], return_index=True)[1])
    rows = rows[np.array([fold(text) not in table.gaps.words for text in targets])[of_target[rows]]]
    y, found = of_target[rows], dict[Subject, int]()
    for index, column in columns.items():
        if column.kind not in ("number", "category") or inputs[index].max() + 1 < _FEWEST_SUBJECTS:
            continue
        # Nearly every column fails here, before any of its cells is spelled out.
        codes, some_target = inputs[index][rows], np.empty(len(hashes), y.dtype)
        some_target[codes[::-1]] = y[::-1]
        if not _settles(y, some_target[codes], len(rows) - int(np.count_nonzero(np.bincount(codes)))):
            continue
        spellings = arrow.distinct(sample[index])[0]
        keys = [spellings[code].strip() for code in codes.tolist()]
        if named_as_category(column.name) or len(set(keys)) < _FEWEST_SUBJECTS:
            continue
        if column.kind == "number" and not all(key.isdecimal() and len(key) < 19 for key in keys):
            continue
        values = np.array(keys, np.int64 if column.kind == "number" else str)
        levels, first = np.unique(values, return_index=True, return_counts=True)[:2]
        if column.kind == "category":
            found[Subject(index, False)] = len(levels)
            continue
        dense, quantity = levels[-1] - levels[0] < 1.5 * len(levels), named_as_quantity(column.name)
        if dense and quantity:  # As ages and hours, of which new rows bring no new ones.
            continue
        serial = dense and np.count_nonzero(np.diff(values)) < len(levels)
        # Subjects are often numbered class by class, which makes the target a smooth function of the number.
        numbered = serial and (index == 0 or levels[0] == 1) and 2 * len(np.unique(y)) <= len(levels)
        if numbered or _erratic([targets[code] for code in y[first]]):
            found[Subject(index, measures=quantity or not (index == 0 or serial))] = len(levels)
    return max(found, key=lambda subject: (not subject.measures, found[subject]), default=None)


def _settles(y: Array, of_first_row: Array, repeats: int) -> bool:
    """Whether later rows have their subject's first target, where by chance many would not."""
    clashes = repeats * _discord(y)
    return bool(clashes >= _FEWEST_CLASHES and np.count_nonzero(y != of_first_row) <= _SLIPS * clashes)


def _erratic(targets: list[str]) -> bool:
    """Whether the targets of neighbouring numbers differ about as much as any two, unlike a function's."""
    try:
        ranks = np.unique(np.array(targets, float), return_inverse=True)[1]
    except ValueError:
        labels = np.unique(targets, return_inverse=True)[1]
        return bool(np.mean(np.diff(labels) != 0) > 0.5 * _discord(labels))
    return bool(np.mean(np.diff(ranks) ** 2) > ranks.var())


def _discord(codes: Array) -> float:
    """The chance that two rows differ."""
    return float(1 - np.square(np.bincount(codes) / max(len(codes), 1)).sum())
