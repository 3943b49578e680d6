"""The many ways to pass data, brought to one form."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.schema import Schema
from lamella.data.tables.schema import TableSchema
from lamella.errors import DataError, unknown
from lamella.nn.record import Blueprint


@dataclass(frozen=True)
class Examples:
    """A Dataset for each input and an array for each output that has targets, by name."""

    inputs: dict[str, Dataset]
    targets: dict[str, NDArray[Any]]
    weights: NDArray[Any] | None = None

    @property
    def first(self) -> Dataset:
        """The first input, which also speaks for the rows' groups, times and classes."""
        return next(iter(self.inputs.values()))

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Any) -> "Examples":
        inputs = {name: data[rows] for name, data in self.inputs.items()}
        first = next(iter(inputs.values()))
        # Targets that are the first input's own x or y stay so, which is how they are recognised.
        same = {id(self.first.x): first.x, id(self.first.y): first.y}
        targets = {
            name: own if (own := same.get(id(y))) is not None else y[rows] for name, y in self.targets.items()
        }
        return Examples(inputs, targets, None if self.weights is None else self.weights[rows])

    def numbered(self) -> Dataset:
        """A Dataset whose x is the row numbers, and which splits as these examples should."""
        y = next(iter(self.targets.values()), None)
        labels = y if y is not None and y.size == len(y) and y is not self.first.x else None
        classes = self.first.classes if labels is not None and labels is self.first.y else None
        return Dataset(
            np.arange(len(self)), labels, classes, groups=self.first.groups, times=self.first.times
        )


def collect(
    blueprint: Blueprint, x: Any, y: Any = None, weights: Any = None, *, targets: bool = False
) -> Examples:
    """Match the caller's data with a network's inputs and outputs. `targets` says whether they are wanted."""
    schemas = {port.name: port.schema for port in blueprint.inputs}
    inputs = {
        name: _as_dataset(part, schemas.get(name), targets and y is None)
        for name, part in _by_name(x, list(blueprint.wiring.inputs), "input").items()
    }
    examples = Examples(inputs, {})
    if targets:
        first = examples.first
        autoencodes = isinstance(first.schema, TableSchema) and first.schema.task == "autoencode"
        y = first.x if y is x or (y is None and autoencodes) else first.y if y is None else y
        given = {} if y is None else _by_name(y, list(blueprint.wiring.outputs), "output")
        weights = first.weights if weights is None else Dataset(first.x, weights=weights).weights
        examples = Examples(inputs, {name: _as_targets(part) for name, part in given.items()}, weights)
    _check_rows(examples)
    return examples


def _by_name(given: Any, names: list[str], kind: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        for name in given:
            if str(name) not in names:
                raise DataError(unknown(kind, name, names))
        named = {str(name): part for name, part in given.items()}
    elif len(names) == 1:
        named = {names[0]: given}
    else:
        named = (
            dict(zip(names, given, strict=True))
            if isinstance(given, list | tuple) and len(given) == len(names)
            else {}
        )
    if len(named) != len(names):
        raise DataError(
            f"The network has the {kind}s {names}. Give a dict with those keys, or a list in that order."
        )
    return {name: named[name] for name in names}


def _as_dataset(x: Any, schema: Schema | None, targets: bool) -> Dataset:
    is_frame = hasattr(x, "columns") or hasattr(x, "column_names")
    if isinstance(x, str | os.PathLike) or (schema and (is_frame or isinstance(x, Dataset))):
        from lamella.data.reading import read_for

        return read_for(schema, x, targets=targets)
    if isinstance(x, Dataset):
        return x
    if hasattr(x, "toarray"):
        raise DataError("x is a sparse matrix. Pass x.toarray(): zeros are skipped where that is faster.")
    if _is_ragged(x):
        padded, lengths = pad_sequences(x)
        return Dataset(padded, lengths=lengths)
    return Dataset(np.ma.filled(x.astype(float), np.nan) if isinstance(x, np.ma.MaskedArray) else x)


def _as_targets(y: Any) -> NDArray[Any]:
    if isinstance(y, Dataset):
        return y.x
    if _is_ragged(y):
        return pad_sequences(y)[0]
    try:
        array = np.asarray(y)
    except ValueError as error:
        raise DataError("The rows of y differ in shape.") from error
    if array.ndim == 0:
        raise DataError(f"y must have an entry for each row, not be {y!r}. For a table, see read_table.")
    # NumPy would spell a NaN among words as "nan".
    return np.asarray(y, object) if array.dtype.kind == "U" and not isinstance(y, np.ndarray) else array


def _is_ragged(rows: Any) -> bool:
    listed = isinstance(rows, list | tuple) or (
        isinstance(rows, np.ndarray) and rows.dtype == object and rows.ndim == 1
    )
    if not listed or not all(isinstance(row, list | tuple) or getattr(row, "ndim", 0) for row in rows):
        return False
    return len({len(row) for row in rows}) > 1


def pad_sequences(sequences: Sequence[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Sequences of shape (time, ...) as one array (rows, longest, ...) padded with zeros, and their lengths."""
    lengths = np.array([len(sequence) for sequence in sequences])
    if not lengths.all():
        raise DataError(f"The sequence in row {lengths.argmin()} is empty.")
    try:
        steps = np.concatenate([np.asarray(sequence) for sequence in sequences])
    except (ValueError, TypeError) as error:
        raise DataError(
            "The rows differ in shape. Only their first size, a sequence's length, may."
        ) from error
    padded = np.zeros((len(lengths), lengths.max(), *steps.shape[1:]), steps.dtype)
    padded[np.arange(lengths.max()) < lengths[:, None]] = steps
    return padded, lengths


def _check_rows(examples: Examples) -> None:
    single = len(examples.inputs) == 1 and len(examples.targets) <= 1
    counts = {"x" if single else f"input {name!r}": len(data) for name, data in examples.inputs.items()}
    counts |= {"y" if single else f"output {name!r}": len(y) for name, y in examples.targets.items()}
    if len(set(counts.values())) > 1:
        described = " and ".join(f"{name} has {count:,}" for name, count in counts.items())
        raise DataError(f"The numbers of rows differ: {described}. Each example needs one row in each.")
    if not len(examples):
        raise DataError("The data has no rows.")
