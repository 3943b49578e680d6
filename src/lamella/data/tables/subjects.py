"""Finding the column that says whom a row is about, where its name does not.

Its sign is that the rows which share a value share their target too, for no reason that would carry over to
another value. A network could only remember such targets, and a split by rows would reward it for that.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.cells import fold, texts
from lamella.data.tables.ids import named_as_category, named_as_quantity
from lamella.data.tables.schema import Column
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
    cells = {index: texts(table.sample.column(index)) for index in (*columns, target)}
    inputs = [cells[index] for index, column in columns.items() if column.kind != "id"]
    if len(inputs) < 2:
        return None
    # Copies of a row agree in every column, which says nothing.
    firsts = {row: at for at, row in enumerate(zip(*inputs, strict=True))}
    rows = sorted(at for at in firsts.values() if fold(cells[target][at]) not in table.gaps)
    y = np.unique([cells[target][at] for at in rows], return_inverse=True)[1]
    found: dict[Subject, int] = {}
    for index, column in columns.items():
        if column.kind not in ("number", "category") or named_as_category(column.name):
            continue
        keys = [cells[index][at].strip() for at in rows]
        distinct = set(keys)
        if not _FEWEST_SUBJECTS <= len(distinct) <= len(keys) - _FEWEST_CLASHES:
            continue
        if column.kind == "number" and not all(key.isdecimal() and len(key) < 19 for key in distinct):
            continue
        values = np.array(keys, np.int64 if column.kind == "number" else str)
        levels, first, codes = np.unique(values, return_index=True, return_inverse=True)
        if not _settles(y, y[first][codes], len(keys) - len(levels)):
            continue
        if column.kind == "category":
            found[Subject(index, False)] = len(levels)
            continue
        dense, quantity = levels[-1] - levels[0] < 1.5 * len(levels), named_as_quantity(column.name)
        if dense and quantity:  # As ages and hours, of which new rows bring no new ones.
            continue
        serial = dense and np.count_nonzero(np.diff(values)) < len(levels)
        # Subjects are often numbered class by class, which makes the target a smooth function of the number.
        numbered = serial and (index == 0 or levels[0] == 1) and 2 * len(np.unique(y)) <= len(levels)
        if numbered or _erratic([cells[target][rows[at]] for at in first]):
            found[Subject(index, measures=quantity or not (index == 0 or serial))] = len(levels)
    return max(found, key=lambda subject: (not subject.measures, found[subject]), default=None)


def _settles(y: NDArray[Any], of_first_row: NDArray[Any], repeats: int) -> bool:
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


def _discord(codes: NDArray[Any]) -> float:
    """The chance that two rows differ."""
    return float(1 - np.square(np.bincount(codes) / len(codes)).sum())
