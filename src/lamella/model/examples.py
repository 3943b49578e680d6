"""The many ways to pass data, brought to one form."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.tables.schema import TableSchema
from lamella.errors import DataError, unknown
from lamella.labels import listed
from lamella.nn.record import Blueprint, InputPort

if TYPE_CHECKING:
    from lamella.data.streams.survey import Totals


class Examples(msgspec.Struct, frozen=True, eq=False):
    """A Dataset for each input and an array for each output that has targets, by name.

    target_lengths: (rows,) for targets that came as sequences of different lengths, and have been padded.
    columns: the names of the columns of inputs that came as data frames.
    totals: those of a whole stream, if these are its sample.
    """

    inputs: dict[str, Dataset]
    targets: dict[str, NDArray[Any]]
    weights: NDArray[Any] | None = None
    target_lengths: dict[str, NDArray[np.intp]] = {}
    columns: dict[str, tuple[str, ...]] = {}
    totals: "Totals | None" = None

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
        weights = None if self.weights is None else self.weights[rows]
        lengths = {name: lengths[rows] for name, lengths in self.target_lengths.items()}
        return Examples(inputs, targets, weights, lengths, self.columns)

    def replace(self, **changes: Any) -> "Examples":
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)

    def copy(self) -> "Examples":
        """The same examples in arrays of their own."""
        return self[np.arange(len(self))]

    def reproduces_input(self, output: str) -> bool:
        """Whether an output has the only input as its target, or has none."""
        x, y = self.first.x, self.targets.get(output)
        if len(self.inputs) > 1 or y is None or y is x:
            return len(self.inputs) == 1
        if y.size != x.size or y.dtype.kind not in "biuf":
            return False
        # Comparing the first row alone spares most other targets the full comparison.
        return all(np.array_equal(x[:n].ravel(), y[:n].ravel(), equal_nan=True) for n in (1, len(x)))

    def numbered(self) -> Dataset:
        """A Dataset whose x is the row numbers, and which splits as these examples should."""
        y = next(iter(self.targets.values()), None)
        labels = y if y is not None and y.size == len(y) and y is not self.first.x else None
        classes = self.first.classes if labels is not None and labels is self.first.y else None
        return Dataset(
            np.arange(len(self)), labels, classes, groups=self.first.groups, times=self.first.times
        )


def is_data_stream(x: Any) -> bool:
    """Whether `x` is a DataStream. Naming the class would import the streams."""
    return type(x).__name__ == "DataStream"


def is_iterable_of_batches(x: Any, y: Any) -> bool:
    """Whether `x` is a source of batches rather than the rows themselves."""
    if y is not None or isinstance(x, type | Dataset | Mapping | str | bytes | range | set):
        return False
    if isinstance(x, list | tuple):  # A tuple of Datasets is a training set and a test set.
        return isinstance(x, list) and bool(x) and _is_batch_with_targets(x[0])
    is_array = any(hasattr(x, name) for name in ("__array__", "columns", "shape"))
    return not is_array and (callable(x) or isinstance(x, Iterable))


def _is_batch_with_targets(item: Any) -> bool:
    if isinstance(item, tuple) and len(item) in (2, 3):
        return isinstance(item[0], Mapping | list) or np.ndim(item[0]) > 0
    return isinstance(item, Dataset) and item.y is not None


def collect(
    blueprint: Blueprint, x: Any, y: Any = None, weights: Any = None, *, targets: bool = False
) -> Examples:
    """Match the caller's data with a network's inputs and outputs. `targets` says whether they are wanted."""
    is_pair = (
        isinstance(x, tuple)
        and len(x) == 2
        and all(isinstance(part, Dataset) or hasattr(part, "shape") for part in x)
    )
    if is_pair and targets and y is None and len(blueprint.wiring.inputs) == 1:
        raise DataError(
            "x is a pair. Pass x and y as two arguments, or just one of a training and a test set."
        )
    ports = {port.name: port for port in blueprint.inputs}
    parts = _by_name(x, list(blueprint.wiring.inputs), "input")
    inputs = {name: _as_dataset(part, ports.get(name), targets and y is None) for name, part in parts.items()}
    columns = {name: names for name, part in parts.items() if (names := _column_names(part))}
    examples, first = Examples(inputs, {}, columns=columns), next(iter(inputs.values()))
    if targets:
        if y is x or (
            y is None and isinstance(first.schema, TableSchema) and first.schema.task == "autoencode"
        ):
            y = first.x
        y = first.y if y is None else y
        for name, part in (
            {} if y is None else _by_name(y, list(blueprint.wiring.outputs), "output")
        ).items():
            if _is_ragged(part):
                examples.targets[name], examples.target_lengths[name] = pad_sequences(part)
            else:
                examples.targets[name] = _as_targets(part)
        weighted = first if weights is None else Dataset(first.x, weights=weights)
        examples = examples.replace(weights=weighted.weights)
    _check_rows(examples)
    return examples


def _by_name(given: Any, names: list[str], kind: str) -> dict[str, Any]:
    named = {}
    if isinstance(given, Mapping):
        named = {str(name): part for name, part in given.items()}
    elif len(names) == 1:
        named = {names[0]: given}
    elif isinstance(given, list | tuple) and len(given) == len(names):
        named = dict(zip(names, given, strict=True))
    for name in named.keys() - names:
        hint = " For named columns, pass a data frame." * (len(names) == 1)
        raise DataError(unknown(kind, name, names) + hint)
    if len(named) != len(names):
        raise DataError(
            f"The network has the {kind}s {names}. Give a dict with those keys, or a list in that order."
        )
    return {name: named[name] for name in names}


def _as_dataset(x: Any, port: InputPort | None, targets: bool) -> Dataset:
    schema, is_frame = port.schema if port else None, hasattr(x, "columns") or hasattr(x, "column_names")
    has_pictures = isinstance(x, Dataset) and isinstance(x.schema, ImageSchema)
    if port and port.unstated and (has_pictures or isinstance(x, str | os.PathLike)):
        raise DataError(port.unstated)
    if isinstance(x, str | os.PathLike) or (schema and (is_frame or isinstance(x, Dataset))):
        from lamella.data.reading import read_for

        return read_for(schema, x, targets=targets)
    if isinstance(x, Dataset):
        return x
    if is_data_stream(x):
        raise DataError(
            "A stream is only trained on. Score its held_out rows, or give its files to "
            "workflows.evaluate_pieces or workflows.predict_pieces."
        )
    if hasattr(x, "toarray"):
        raise DataError("x is a sparse matrix. Pass x.toarray(): zeros are skipped where that is faster.")
    if _is_ragged(x):
        padded, lengths = pad_sequences(x)
        return Dataset(padded, lengths=lengths)
    if port and port.columns and (names := _column_names(x)):
        if missing := [name for name in port.columns if name not in names]:
            raise DataError(f"x lacks columns that the network was trained on: {listed(missing)}.")
        x = x.select(port.columns) if hasattr(x, "column_names") else x[list(port.columns)]
    return Dataset(_unmasked(x))


def _column_names(x: Any) -> tuple[str, ...] | None:
    """A data frame's, if they are words that each name one column."""
    names = tuple(x.column_names if hasattr(x, "column_names") else getattr(x, "columns", ()))
    return (
        names if all(isinstance(name, str) for name in names) and 0 < len(set(names)) == len(names) else None
    )


def _unmasked(x: Any) -> Any:
    """NumPy would otherwise hand over whatever lies under a mask."""
    if type(x).__name__ != "MaskedArray":  # Naming the class would import numpy.ma.
        return x
    return x.astype(float if x.dtype.kind in "biuf" else object).filled(np.nan)


def _as_targets(y: Any) -> NDArray[Any]:
    if isinstance(y, Dataset):
        return y.x
    try:
        array = np.asarray(_unmasked(y))
    except ValueError as error:
        raise DataError("The rows of y differ in shape.") from error
    if array.ndim == 0:
        raise DataError(f"y must have an entry for each row, not be {y!r}. For a table, see read_table.")
    # NumPy would spell a NaN among words as "nan".
    return np.asarray(y, object) if array.dtype.kind == "U" and not isinstance(y, np.ndarray) else array


def _is_ragged(rows: Any) -> bool:
    of_objects = getattr(rows, "dtype", None) == np.dtype(object) and rows.ndim == 1
    if not (of_objects or isinstance(rows, list | tuple)) or not all(
        isinstance(row, list | tuple) or getattr(row, "ndim", 0) for row in rows
    ):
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
