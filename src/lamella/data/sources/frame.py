"""Tables that are in memory already: frames of pandas, Polars and Arrow, dicts of columns, and lists of dicts."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from lamella.data import arrow
from lamella.data.source import Source, Use
from lamella.data.sources import typed
from lamella.data.sources.records import column_of, columns_of
from lamella.errors import DataError

_FRAME, _DICTS = "The data frame", "The data"


def open_frame(frame: Any, use: Use) -> Source:
    """Neither pandas nor Polars is imported. A dict of single values is one row."""
    if isinstance(frame, Mapping) and any(map(_is_column, frame.values())):
        _check_lengths(frame)
        _check_order(frame)
        return _source(_DICTS, ((str(name), _as_arrow(cells)) for name, cells in frame.items()), use)
    if isinstance(frame, Mapping) and frame and all(isinstance(v, dict) and 0 in v for v in frame.values()):
        raise DataError(f"{_DICTS} holds a dict for each column. Give the frame, or its to_dict('records').")
    rows = [frame] if isinstance(frame, Mapping) else frame
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        source = _source(_DICTS, columns_of(rows, use.dropped).items(), use)
        source.heading.keyed = True
        return source
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):
        frame = frame.collect()
    if hasattr(frame, "to_frame") and not hasattr(frame, "columns"):
        frame = frame.to_frame(str(frame.name or "value"))
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return _of_pandas(frame, use)
    if hasattr(frame, "get_columns"):
        frame = pa.table([_as_arrow(cells) for cells in frame.get_columns()], frame.columns)
    elif hasattr(frame, "to_arrow"):
        frame = frame.to_arrow()
    elif hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, pa.Table | pa.RecordBatch):
        frame = pa.RecordBatchReader.from_stream(frame).read_all()
    if not isinstance(frame, pa.Table | pa.RecordBatch):
        raise DataError(
            f"A table is a file's path, a pandas, Polars or Arrow frame, or dicts, not {type(frame).__name__}. "
            "For arrays, use Dataset(x, y)."
        )
    index = typed.index_of(frame.schema)
    return _source(_FRAME, typed.of_table(frame, index, use), use, index)


def _of_pandas(frame: Any, use: Use) -> Source:
    """A level of the index is a column if it has a name or holds dates."""
    header, columns = list(frame.columns) != list(range(frame.shape[1])), []
    for at, name in enumerate(frame.index.names if header else ()):
        level, unnamed = (
            frame.index.get_level_values(at),
            f"level_{at}" if frame.index.nlevels > 1 else "index",
        )
        if (
            name
            or level.dtype.kind == "M"
            or (use.edition > 1 and "period" in str(level.dtype))
            or (use.edition == 1 and any(frame.index.names))
        ):
            columns.append((str(name or unnamed), _as_arrow(level.to_series())))
    index = [name for name, _ in columns]
    columns += [(str(name) if header else "", _as_arrow(cells)) for name, cells in frame.items()]
    return _source(_FRAME, columns, use, index, header)


def _is_column(value: object) -> bool:
    return (
        isinstance(value, Sized)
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


def _check_order(columns: Mapping[object, Any]) -> None:
    """Columns are paired by position, where pandas would go by their labels."""
    labelled = [(key, cells.index) for key, cells in columns.items() if hasattr(cells, "iloc")]
    for (first, index), (other, own) in pairwise(labelled):
        if not own.equals(index) and own.isin(index).all():
            raise DataError(
                f"{_DICTS}: {first!r} and {other!r} have their rows in different orders. Give a DataFrame."
            )


def _source(
    name: str, columns: Iterable[typed.Named], use: Use, index: Sequence[object] = (), header: bool = True
) -> Source:
    columns = list(typed.flat(columns, use))
    heading = typed.heading_of(name, columns, index, header)
    return Source.of(heading, typed.cells_of(heading, (array for _, array in columns), use))


def _as_arrow(values: Any) -> pa.Array | pa.ChunkedArray:
    """One column, from a list, a NumPy or Arrow array, or a series of pandas or Polars."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow"):
        return (values.cast(str) if str(values.dtype).endswith("Int128") else values).to_arrow()
    if (
        isinstance(getattr(values, "dtype", None), np.dtype)
        and values.ndim == 1
        and values.dtype.kind in "biufmM"
    ):
        kind, own = values.dtype.kind, values.dtype.newbyteorder("=")
        # Arrow has no units above a second, and no long double, even where that is just a double.
        own = np.promote_types(own, f"{kind}8[s]") if kind in "mM" else np.float64 if own.char == "g" else own
        if np.ma.isMaskedArray(values):
            return pa.array(values.astype(own))
        array = np.asarray(values, own)
        return pa.array(array) if kind in "mM" else arrow.from_numpy(array)
    if hasattr(values, "isna"):
        with contextlib.suppress(pa.ArrowException, OverflowError):  # Objects of several types.
            found = pa.array(values, from_pandas=True)
            # Arrow makes numbers of periods, and drops the times of day that follow a plain date.
            cut = (
                found.type == pa.date32()
                and values.dtype == object
                and len(set(map(type, values.dropna()))) > 1
            )
            # It also moves all times into the zone of the first.
            if pa.types.is_timestamp(found.type) and values.dtype == object:
                cut = any(getattr(cell, "tzinfo", None) for cell in values)
            if not cut and "extension<pandas." not in str(found.type):
                return found
        values = values.astype(object).to_numpy(na_value=None)
    return column_of(cells := list(values), set(map(type, cells)))
