"""Matching the columns of data frames, and of arrays taken from them, with those of training."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

from lamella.data.dataset import Dataset, changed
from lamella.errors import DataError
from lamella.labels import Label, column_names, listed, target_names
from lamella.nn.record import Blueprint, InputPort


def as_frame(x: Any, port: InputPort | None) -> Any:
    """A lazy frame's rows, and a frame with words for names. Rows that name their values go by those names."""
    if hasattr(x, "collect_schema") and hasattr(x, "collect"):
        return x.collect()
    if hasattr(x, "iloc") and x.ndim == 2 and _has_odd_names(x):
        return x.set_axis(list(map(str, x.columns)), axis=1)
    rows = x if isinstance(x, list | tuple) and not _names_of_row(x) else [x]
    if port is None or not rows or not _names_of_row(rows[0]):
        return x
    names = [feature.column for feature in port.features] or port.columns
    if not (names and all({*names} <= {*_names_of_row(row)} for row in rows)):
        return x
    if hasattr(x, "iloc"):
        return x.to_frame().T.infer_objects()
    named = [dict(zip(_names_of_row(row), row, strict=True)) for row in rows]
    return named if port.features else [[row[name] for name in names] for row in named]


def _names_of_row(x: Any) -> Sequence[Any]:
    """Those of a pandas Series or a named tuple."""
    return x.index.tolist() if hasattr(x, "iloc") and x.ndim == 1 else getattr(x, "_fields", ())


def _has_odd_names(frame: Any) -> bool:
    """Words beside numbers, or a MultiIndex's tuples. Numbers alone are mostly positions."""
    kinds = set(map(type, frame.columns))
    return tuple in kinds or (str in kinds and len(kinds) > 1)


def selected(frame: Any, wanted: Sequence[Any], called: str) -> Any:
    """The `wanted` columns, in that order, of the frame that messages know as `called`."""
    _require(target_names(frame) or (), wanted, called)
    return frame.select(list(wanted)) if hasattr(frame, "column_names") else frame[list(wanted)]


def check_numbers(frame: Any, names: Sequence[str]) -> None:
    """Refuse a column of text or dates by its name."""
    for name in names:
        values = np.asarray(frame[name])
        if values.dtype.kind in "USmM" or (
            values.dtype == object and any(isinstance(x, str | date) for x in values)
        ):
            raise DataError(
                f"The column {name!r} of x holds text or dates, and a network takes numbers. "
                "Train on read_table(frame, target=...), which encodes them."
            )


def as_steps(x: Any, port: InputPort | None) -> tuple[Any, tuple[str, ...] | None]:
    """A list of frames, one for each sequence, as arrays with the same columns; and the names of those."""
    every = (
        [column_names(own) or () for own in x]
        if isinstance(x, list | tuple) and x and column_names(x[0])
        else []
    )
    if not (every and all(every)):
        return x, None
    names = (port and port.columns) or every[0]
    if port and {*(read := tuple(feature.column for feature in port.features))} <= {*names}:
        names = read or names
    if not (port and port.columns) and any({*own}.isdisjoint(names) for own in every):
        return x, None  # Each has names of its own, which say nothing.
    frames = [
        frame if own == names else selected(frame, names, f"The frame in row {row} of x")
        for row, (frame, own) in enumerate(zip(x, every, strict=True))
    ]
    check_numbers(frames[0], names)
    return list(map(np.asarray, frames)), names


def in_trained_order(
    y: Any, names: tuple[Label, ...] | None, blueprint: Blueprint, head: str
) -> tuple[Any, tuple[Label, ...] | None]:
    """Targets and the `names` of their columns, by those that the network knows or has as classes."""
    port = next((port for port in blueprint.outputs if port.name == head), None)
    classes, wanted = port.classes if port else blueprint.declared_classes(head), port and port.columns
    if names and not wanted and classes and len(names) > 1:
        # A model that took such columns by position has 0, 1, 2 for the labels 1, 2, 3.
        known = {*classes} <= {*names} if type(names[0]) is int else {*names} & {*classes}
        return _with_columns(y, names, classes) if known else (y, names)
    return _with_columns(y, names, wanted) if names and wanted else (y, names)


def _with_columns(
    y: Any, names: tuple[Label, ...], wanted: tuple[Label, ...]
) -> tuple[Any, tuple[Label, ...]]:
    _require(names, wanted, "y")
    if names == wanted:
        return y, names
    if isinstance(y, np.ndarray):
        return y[:, list(map(names.index, wanted))], wanted
    return selected(y, wanted, "y"), wanted


def reordered(data: Dataset, port: InputPort | None) -> Dataset:
    """A Dataset that was made from a frame, with the columns of training."""
    names, wanted = data.feature_names, port and port.columns
    if not names or not wanted or names == wanted:
        return data
    _require(names, wanted, "x")
    return data.replace(x=data.x[..., [names.index(name) for name in wanted]], feature_names=wanted)


def offsets_of(port: InputPort | None) -> list[float]:
    """For each feature of a table, what its reader takes from a number that float32 would blur."""
    return [feature.offset or 0.0 for feature in port.features] if port else []


def without_offsets(data: Dataset, port: InputPort | None) -> Dataset:
    """A bare array may hold a table's own numbers, or those of a Dataset. An offset dwarfs a column's spread."""
    offsets = [] if data.schema else offsets_of(port)
    if not any(offsets) or len(data.shape) < 2 or data.shape[-1] != len(offsets):
        return data
    data, taken = changed(data, x=np.asarray(data.x)), np.zeros(len(offsets))
    for column in np.flatnonzero(offsets):
        shares = data.x[..., column] / offsets[column]
        if 2 * (shares > 0.5).sum() > (np.abs(shares) > 0).sum():
            taken[column] = offsets[column]
    return data.replace(x=data.x - taken) if taken.any() else data


def _require(names: Sequence[Any], wanted: Sequence[Any], called: str) -> None:
    if missing := [name for name in wanted if name not in names]:
        raise DataError(f"{called} lacks columns that the network was trained on: {listed(missing)}.")
