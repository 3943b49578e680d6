"""Tables that are in memory already: frames of pandas, Polars and Arrow, dicts of columns, and lists of dicts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lamella.data import arrow
from lamella.data.source import Heading, Source
from lamella.data.sources.records import columns_of
from lamella.errors import DataError

_FRAME, _DICTS = "The data frame", "The data"


def open_frame(frame: Any) -> Source:
    """Neither pandas nor Polars is imported. A dict of single values is one row."""
    if isinstance(frame, Mapping) and any(map(_is_column, frame.values())):
        _check_lengths(frame)
        return _source(_DICTS, list(map(str, frame)), list(frame.values()))
    rows = [frame] if isinstance(frame, Mapping) else frame
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        columns = columns_of(rows)
        return Source.of(Heading(_DICTS, list(columns)), list(columns.values()))
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):
        frame = frame.collect()
    if hasattr(frame, "to_frame") and not hasattr(frame, "columns"):
        frame = frame.to_frame(str(frame.name or "value"))
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        header = list(frame.columns) != list(range(frame.shape[1]))
        if header and (any(frame.index.names) or frame.index.dtype.kind == "M"):
            frame = frame.reset_index(allow_duplicates=True)
        names = [str(name) if header else "" for name in frame.columns]
        return _source(_FRAME, names, [column for _, column in frame.items()], header)
    if hasattr(frame, "to_arrow"):
        frame = frame.to_arrow()
    elif hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, pa.Table | pa.RecordBatch):
        frame = pa.RecordBatchReader.from_stream(frame).read_all()
    if not isinstance(frame, pa.Table | pa.RecordBatch):
        raise DataError(
            f"A table is a file's path, a pandas, Polars or Arrow frame, or dicts, not {type(frame).__name__}. "
            "For arrays, use Dataset(x, y)."
        )
    return _source(_FRAME, frame.column_names, frame.columns)


def _is_column(value: object) -> bool:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


def _check_lengths(columns: Mapping[object, Any]) -> None:
    (first, size), *others = (
        (key, len(cells) if _is_column(cells) else None) for key, cells in columns.items()
    )
    for other in (key for key, own in others if own != size):
        raise DataError(
            f"{_DICTS}: {first!r} and {other!r} differ in length. Give one value for each column, or lists that are "
            "all as long."
        )


def _source(name: str, names: list[str], columns: Sequence[object], header: bool = True) -> Source:
    arrays = list(map(_as_arrow, columns))
    coded = frozenset(at for at, array in enumerate(arrays) if pa.types.is_dictionary(array.type))
    return Source.of(Heading(name, names, header, categorical=coded), list(map(arrow.as_cells, arrays)))


def _as_arrow(values: Any) -> pa.Array | pa.ChunkedArray:
    """One column, from a list, a NumPy or Arrow array, or a series of pandas or Polars."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if (
        isinstance(getattr(values, "dtype", None), np.dtype)
        and values.ndim == 1
        and values.dtype.kind in "biufmM"
    ):
        array = np.asarray(values)
        plain = array.dtype.kind in "biuf" and array.dtype.isnative and not np.ma.isMaskedArray(values)
        return arrow.from_numpy(array) if plain else pa.array(values)
    if hasattr(values, "isna"):
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Objects of several types.
            values = values.to_numpy(object, na_value=None)
    return arrow.from_objects(list(values))
