"""Answers as named columns, one row for each example."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.write import write_csv
from lamella.files import StrPath

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, repr=False, kw_only=True)
class Columns:
    """Arrays (rows,) by name, which `pandas.DataFrame(result.columns)` takes, and the readers' `notices`."""

    columns: dict[str, NDArray[Any]]
    notices: tuple[str, ...]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def __repr__(self) -> str:
        names = list(self.columns)
        return (
            f"{type(self).__name__}({len(self):,} rows: {', '.join(names[:12])}{', …' * (len(names) > 12)})"
        )

    def write_csv(self, destination: StrPath | TextIO) -> None:
        """Write to a path or an open text file. Text stays text when a spreadsheet opens it."""
        write_csv(destination, list(self.columns), self.rows())

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Each row's cells, as they are written."""
        for start in range(0, len(self), _ROWS_AT_ONCE):
            cells = (_cells(column[start : start + _ROWS_AT_ONCE]) for column in self.columns.values())
            yield from zip(*cells, strict=True)


def beside(answers: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """The answers, then the columns that say which example is which, renamed where a name is taken."""
    columns = dict(answers)
    for name, values in names.items():
        while name in columns:
            name += " (kept)"
        # As objects, one long cell does not make every cell as long.
        columns[name] = np.array(values, object) if isinstance(values, list) else values
    return columns


def _cells(values: NDArray[Any]) -> list[Any]:
    if (
        values.dtype == np.float32
    ):  # It holds seven digits, and a large number reads better without an exponent.
        return [f"{value:.0f}" if 1e7 <= abs(value) < 1e16 else f"{value:.7g}" for value in values.tolist()]
    return list(values.astype(str).tolist() if values.dtype.kind == "M" else values.tolist())
