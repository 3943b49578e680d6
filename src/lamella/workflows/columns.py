"""Answers as named columns, one row for each example."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from lamella.data.notices import few
from lamella.data.store import Array, Coded, spans
from lamella.errors import DataError
from lamella.files import StrPath
from lamella.resources import in_order, workers_for

# Arrow is imported on first use, since training on pictures and inspecting a model need none of it.
if TYPE_CHECKING:
    import pyarrow as pa

    from lamella.data.tables.write import Values

CELLS_AT_ONCE = 1 << 19


@dataclass(frozen=True, repr=False, kw_only=True)
class Columns:
    """A table of results. `result[name]` is one column, and `len(result)` the number of rows.

    Attributes:
        notices: Warnings on what the readers left out, filled in or assumed.
        held: Internal: the columns as they are stored. Use `columns`.
    """

    held: "dict[str, Values]"
    notices: tuple[str, ...] = ()

    @cached_property
    def columns(self) -> dict[str, Array]:
        """Each column as a (rows,) array, by name."""
        return {name: as_array(values) for name, values in self.held.items()}

    def __len__(self) -> int:
        return len(next(iter(self.held.values())))

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows: {few(self.held, 12)})"

    def to_arrow(self) -> "pa.Table":
        """As a `pyarrow.Table`."""
        import pyarrow as pa

        from lamella.data.tables.write import as_arrow

        return pa.table({name: as_arrow(values) for name, values in self.held.items()})

    def to_pandas(self) -> Any:
        """As a pandas DataFrame, if pandas is installed."""
        return self.to_arrow().to_pandas(date_as_object=False)

    def to_polars(self) -> Any:
        """As a Polars DataFrame, if Polars is installed."""
        import polars

        return polars.from_arrow(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def write_csv(self, destination: StrPath | TextIO) -> None:
        """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.

        Args:
            destination: A path, or an open text file.
        """
        write_pieces([self], destination)


def write_pieces(
    pieces: Iterable[Columns], destination: StrPath | TextIO, threads: int | None = None
) -> tuple[str, ...]:
    """Write one CSV, while other threads spell the next rows, and give the pieces' notices.

    If a piece fails, a path is left as it was, and the error says what an open file has.
    """
    from lamella.data.tables.write import column_lines, row_lines, writing

    notices, rows = list[str](), 0

    def tasks() -> Iterator[partial[memoryview]]:
        nonlocal rows
        for piece in pieces:
            if not rows:
                write(row_lines([piece.held]).encode())
            for some in spans(len(piece), max(CELLS_AT_ONCE // len(piece.held), 1)):
                yield partial(column_lines, [values[some] for values in piece.held.values()])
            notices.extend(piece.notices)
            rows += len(piece)

    try:
        with writing(destination) as write:
            for lines in in_order(tasks(), workers_for(threads)):
                write(lines)
    except DataError as error:
        if not rows:
            raise
        outcome = f"The answers are incomplete: only those for the first {rows:,} rows were written."
        if isinstance(destination, str | os.PathLike):
            outcome = f"Nothing was written to {destination}."
        raise DataError(f"{error} {outcome}") from error
    return tuple(notices)


def beside(answers: "Mapping[str, Values]", names: "Mapping[str, Values]") -> "dict[str, Values]":
    """The answers, then the columns that say which example is which, renamed where a name is taken."""
    columns = dict(answers)
    for name, values in names.items():
        while name in columns:
            name += " (kept)"
        columns[name] = values
    return columns


def joined(parts: "list[Values]") -> "Values":
    """One column, from its pieces."""
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, Coded) for part in parts):
        return Coded(np.concatenate([part.codes for part in parts]), parts[0].labels)  # type: ignore[union-attr]
    return np.concatenate(list(map(as_array, parts)))


def as_array(values: "Values") -> Array:
    """Kept text is held as objects, so that one long cell does not make every cell as long."""
    if isinstance(values, Coded):
        return values.load()
    return (
        values if isinstance(values, np.ndarray) else np.array([t or "" for t in values.to_pylist()], object)
    )
