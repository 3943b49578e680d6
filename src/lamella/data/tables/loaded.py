"""A table's rows as arrays, before they become examples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import Table
from lamella.data.tables.targets import Targets
from lamella.errors import DataError
from lamella.labels import counted

_ROWS_IN_CACHE = 4096


@dataclass
class Loaded:
    """Every row of a table: `features` holds a (rows,) float32 array for each column of `x`."""

    table: Table
    schema: TableSchema
    features: list[NDArray[Any]]
    targets: Targets | None = None
    groups: NDArray[Any] | None = None
    times: NDArray[Any] | None = None

    def matrix(self, rows: Any = slice(None)) -> NDArray[np.float32]:
        """(rows, features)."""
        chosen = np.arange(len(self.features[0]))[rows]
        x = np.empty((len(chosen), len(self.features)), np.float32)
        for start in range(0, len(x), _ROWS_IN_CACHE):
            some: Any = slice(start, start + _ROWS_IN_CACHE)
            some = some if isinstance(rows, slice) and rows == slice(None) else chosen[some]
            x[start : start + _ROWS_IN_CACHE] = np.array([feature[some] for feature in self.features]).T
        return x

    def dataset(self, targets: bool | None) -> Dataset:
        """One example for each row. See `settle_targets` for `targets`."""
        rows, y, classes = settle_targets(self.table, self.schema, self.targets, targets, "row")
        if targets and y is not None and classes is None and _sums_the_rest(y):
            self.table.notice(
                f"Skipped the last row, whose {self.schema.target!r} is the sum of all the others."
            )
            rows, y = np.arange(len(self.features[0]))[rows][:-1], y[:-1]
        groups, times = (None if array is None else array[rows] for array in (self.groups, self.times))
        x = self.matrix(rows)
        return Dataset(x, y, classes, self.schema, groups=groups, times=times, notices=(*self.table.notices,))


def _sums_the_rest(y: NDArray[Any]) -> bool:
    """Whether the last value is a total without a label, which as an example would outweigh all the rest."""
    return len(y) > 10 and abs(y[-1]) > 2 * np.abs(y[:-1]).max() and abs(y[:-1].sum() / y[-1] - 1) < 1e-3


def settle_targets(
    table: Table, schema: TableSchema, found: Targets | None, wanted: bool | None, noun: str
) -> tuple[Any, NDArray[Any] | None, tuple[int | str, ...] | None]:
    """The examples to keep, their targets and the classes.

    If targets are `wanted`, examples without one are skipped. Otherwise all are kept, and they have targets
    only if every one does. An autoencoder needs none, so it keeps all and marks a missing label with "".
    """
    every = slice(None)
    if found is None:
        return every, None, None
    y, present, classes = found
    absent = int((~present).sum())
    if not absent:
        return every, y, classes
    lacking = f"{counted(absent, noun)} without a value in the target {schema.target!r}"
    if schema.task == "autoencode":
        if classes is None:
            return every, y, None
        return every, np.where(present, y.astype(str), ""), (*map(str, classes), "")
    if not wanted:
        table.notice(f"Kept {lacking}, so there is no y. To skip those and evaluate, use targets=True.")
        return every, None, None
    if not present.any():
        raise DataError(f"{table.name}: the target {schema.target!r} is empty in every {noun}.")
    table.notice(f"Skipped {lacking}.")
    return present, y[present], classes


def notice_counts(table: Table, what: str, counts: Iterable[tuple[str, int]], outcome: str) -> None:
    """One notice for all the columns in which something was counted."""
    found: Sequence[str] = [f"{count:,} in {name!r}" for name, count in counts if count]
    if found:
        more = f" and more in {counted(len(found) - 8, 'other column')}" * (len(found) > 8)
        table.notice(f"{what}: {', '.join(found[:8])}{more}. {outcome}")


def notice_gaps(table: Table, columns: Iterable[tuple[str, NDArray[Any]]]) -> None:
    """Count the gaps in named columns."""
    notice_gap_counts(table, ((name, int(np.isnan(values).sum())) for name, values in columns))


def notice_gap_counts(table: Table, counts: Iterable[tuple[str, int]]) -> None:
    """Tell how many gaps each named column has."""
    notice_counts(table, "Gaps", counts, "The model fills them from its training data.")
