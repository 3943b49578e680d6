"""Columns whose cells have types, as a data frame's do."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lamella.data.tables.cells import Cells, cell_text
from lamella.data.tables.table import Block, Table, block_rows
from lamella.errors import DataError

_TYPED_BLOCK_ROWS = 1 << 17


def columnar(
    name: str, names: list[str], count: int, load: Callable[[int, int, int], Any], header: bool = True
) -> Table:
    """A table of `count` rows whose cells come from `load(column, start, stop)`."""

    def block(start: int, stop: int) -> Block:
        return Block(
            stop - start,
            lambda i: as_cells(load(i, start, stop)),
            lambda row: f"{name}, row {start + row} (from 0)",
        )

    def blocks() -> Iterator[Block]:
        starts = [0, *range(block_rows(len(names)), count, _TYPED_BLOCK_ROWS)] if count and names else []
        return map(block, starts, [*starts[1:], count])

    return Table(name, names if header else [""] * len(names), header, blocks)


def as_cells(values: Any) -> Cells:
    """A run of a typed column: an array if it holds numbers, and otherwise text."""
    if hasattr(values, "isna") and np.asarray(values).dtype == object:
        values = values.to_numpy(object, na_value=None)  # Else pandas' own NA and NaT would become words.
    array = np.asarray(values)
    if np.ma.is_masked(values):
        if array.dtype.kind in "mM":
            array = np.where(values.mask, np.array("NaT", array.dtype), array)
        elif array.dtype.kind == "f" or (array.dtype.kind in "iu" and np.abs(values).max() < 2**53):
            array = np.where(values.mask, np.nan, array)
        else:
            array = np.where(values.mask, np.array(None), array)
    if array.ndim == 1 and array.dtype.kind in "iuf":
        return array
    if array.dtype.kind == "m":
        return np.asarray(array / np.timedelta64(1, "s"))
    if array.dtype.kind == "M":
        array = np.where(np.isnat(array), "", np.datetime_as_string(array, "auto"))
    cells = array.tolist()
    return cells if set(map(type, cells)) == {str} else list(map(cell_text, cells))


def open_frame(frame: Any) -> Table:
    """Open a pandas, Polars or Arrow frame, importing none of them."""
    name = "The data frame"
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):
        frame = frame.collect()
    if hasattr(frame, "to_frame") and not hasattr(frame, "columns"):
        frame = frame.to_frame(str(frame.name or "value"))
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        header = list(frame.columns) != list(range(frame.shape[1]))
        if header and (any(frame.index.names) or frame.index.dtype.kind == "M"):
            frame = frame.reset_index(allow_duplicates=True)
        names, types = frame.columns, frame.dtypes
        table = columnar(name, list(map(str, names)), len(frame), lambda i, a, b: frame.iloc[a:b, i], header)
    elif hasattr(frame, "to_series") and hasattr(frame, "columns"):
        types = frame.dtypes
        table = columnar(name, frame.columns, len(frame), lambda i, a, b: frame.to_series(i)[a:b].to_numpy())
    elif hasattr(frame, "column_names") and hasattr(frame, "schema"):
        types = frame.schema.types
        table = columnar(name, frame.column_names, len(frame), lambda i, a, b: frame.column(i)[a:b])
    else:
        raise DataError(
            f"A table is a file's path or a pandas, Polars or Arrow frame, not {type(frame).__name__}. "
            "For arrays, use Dataset(x, y)."
        )
    coded = ("categor", "enum", "dictionary")
    table.categorical = frozenset(i for i, kind in enumerate(types) if str(kind).lower().startswith(coded))
    return table
