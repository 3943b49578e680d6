"""The many ways to pass data, brought to one form."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import is_chunked, sample
from lamella.data.dataset import Dataset
from lamella.data.sparse import Sparse, is_matrix
from lamella.data.store import Ragged, Stored
from lamella.errors import DataError, unknown, warn
from lamella.labels import column_names, target_names
from lamella.model.entries import as_bags, listed_bags, takes_bags
from lamella.model.examples import Examples
from lamella.model.frames import (
    as_frame,
    as_steps,
    check_numbers,
    in_trained_order,
    reordered,
    selected,
    without_offsets,
)
from lamella.nn.record import Blueprint, InputPort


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
    return isinstance(item, Dataset) and "y" in item.held


def collect(
    blueprint: Blueprint,
    x: Any,
    y: Any = None,
    weights: Any = None,
    *,
    targets: bool = False,
    chunked: bool = False,
) -> Examples:
    """Match the caller's data with a network's inputs and outputs.

    targets: whether they are wanted.
    chunked: the caller goes through `whole` by its chunks, if the data is a stream or mostly padding.
    """
    is_pair = (
        isinstance(x, tuple)
        and len(x) == 2
        and all(isinstance(part, Dataset) or hasattr(part, "shape") for part in x)
    )
    if targets and x is not y and all(isinstance(part, Dataset) and "y" in part.held for part in (x, y)):
        raise DataError("x and y are both Datasets with targets. Pass one; a test set can go in validation=.")
    if is_pair and targets and y is None and len(blueprint.wiring.inputs) == 1:
        raise DataError(
            "x is a pair. Pass x and y as two arguments, or just one of a training and a test set."
        )
    ports, names = {port.name: port for port in blueprint.inputs}, list(blueprint.wiring.inputs)
    given = {names[0]: x} if _is_one_source(x, ports, names) else _by_name(x, names, "input")
    bags = [name for name in names if takes_bags(blueprint, name)]
    if blueprint.tokeniser is None:
        given |= {name: listed_bags(given[name]) for name in bags if name in given}
    inputs = {
        name: _as_dataset(as_frame(part, ports.get(name)), blueprint, ports.get(name), targets and y is None)
        for name, part in given.items()
    }
    inputs |= {name: as_bags(inputs[name]) for name in bags if name in inputs}
    if len(inputs) == 1:
        data = _for_one_input(inputs[names[0]]) if len(names) == 1 else inputs[names[0]]
        if chunked and (whole := _as_whole(data, x, y, weights)) is not None:
            return collect(blueprint, sample(whole), targets=targets).replace(whole=whole)
        inputs = _by_name(data.inputs or data, names, "input")
        if data.texts is not None and tuple(names) != (data.input_names or tuple(names)):
            raise DataError(f"List the network's inputs in the order {list(data.input_names)}.")
    inputs = {name: without_offsets(data, ports.get(name)) for name, data in inputs.items()}
    columns = {name: data.feature_names for name, data in inputs.items() if data.feature_names}
    examples, first = Examples(inputs, {}, columns=columns), next(iter(inputs.values()))
    if targets:
        if (y := first.x if y is x else _targets_of(first, y, blueprint)) is not None:
            _add_targets(examples, blueprint, y)
        weighted = first if weights is None else Dataset(first.x, weights=weights)
        examples = examples.replace(weights=weighted.weights)
    _check_rows(examples)
    return examples


def _targets_of(data: Dataset, y: Any, blueprint: Blueprint) -> Any:
    """A Dataset's labels are nothing to an autoencoder, but a y that the caller has given is used or refused."""
    if y is None and data.schema and data.schema.task == "autoencode":
        from lamella.data.targets import has_added_targets  # It would slow `import lamella`.

        if not has_added_targets(data):
            return data.x
        y = data.y
    if y is None:
        return data.y
    # As a view, it no longer passes for the Dataset's own labels.
    return (
        np.asarray(y)[...] if y is data.y and any(port.task == "input" for port in blueprint.outputs) else y
    )


def _is_one_source(x: object, ports: Mapping[str, InputPort], names: list[str]) -> bool:
    """Whether `x` holds all the inputs, as a Dataset or a table does. A dict with the inputs' own names does not."""
    port = ports.get(names[0])
    if isinstance(x, Dataset) or port is None:
        return isinstance(x, Dataset)
    reads_text = bool(port.schema and port.schema.tokeniser)
    if not isinstance(x, Mapping):
        return reads_text and not (isinstance(x, list | tuple) and all(hasattr(part, "shape") for part in x))
    if not (reads_text or (len(names) == 1 and (port.features or port.columns))):
        return False
    return x.keys() != set(names) or np.isscalar(x[port.name])


def _for_one_input(data: Dataset) -> Dataset:
    """A network of one input learns from a table's other columns, and not from its text."""
    if data.texts is None or not data.input_names:
        return data
    from lamella.data.text.inputs import without_text  # It would slow `import lamella`.

    data = without_text(data)
    warn(f"{data.notices[-1]} To use it, train with lamella.defaults.train.")
    return data


def _as_whole(data: Dataset, x: object, y: object, weights: Any) -> Dataset | None:
    """The data with its targets and weights, if it is to be taken by chunks."""
    if not is_chunked(data) or isinstance(y, Mapping) or target_names(y) or _is_ragged(y):
        return None
    if y is not None:
        data = data.replace(y=None if y is x else _as_targets(y), classes=None)
    data = data if weights is None else data.replace(weights=weights)
    return data if is_chunked(data) else None


def _add_targets(examples: Examples, blueprint: Blueprint, y: Any) -> None:
    for name, given in _by_name(y, list(blueprint.wiring.outputs), "output").items():
        part = as_frame(given, None)
        names = examples.first.target_names if part is examples.first.held.get("y") else target_names(part)
        part, names = in_trained_order(part, names, blueprint, name)
        if names and len(names) > 1:
            examples.target_names[name] = names
        if _is_ragged(part):
            examples.targets[name], examples.target_lengths[name] = (
                (steps := _ragged(part)).load(),
                steps.lengths,
            )
        else:
            examples.targets[name] = _as_targets(part)


def _by_name(given: Any, names: list[str], kind: str) -> dict[str, Any]:
    named = {}
    if isinstance(given, Mapping) and not is_matrix(given):  # One of SciPy's formats is a dict.
        named = {str(name): part for name, part in given.items()}
    elif len(names) == 1:
        named = {names[0]: given}
    elif isinstance(given, list | tuple) and len(given) == len(names):
        named = dict(zip(names, given, strict=True))
    for name in named.keys() - names:
        hint = " For named columns, train on a table or a data frame." if len(names) == 1 else ""
        raise DataError(unknown(kind, name, names) + hint)
    if len(named) != len(names):
        raise DataError(
            f"The network has the {kind}s {names}. Give a dict with those keys, or a list in that order."
        )
    return {name: named[name] for name in names}


def _as_dataset(x: Any, blueprint: Blueprint, port: InputPort | None, targets: bool) -> Dataset:
    if is_matrix(x):
        return Dataset(x)
    schema, items = port.schema if port else None, x[:1] if isinstance(x, list | tuple) else [x]
    is_path = any(isinstance(item, str | os.PathLike) for item in items)
    has_pictures = isinstance(x, Dataset) and x.schema is not None and x.schema.picture
    if port and port.unstated and (has_pictures or is_path):
        raise DataError(port.unstated)
    is_table = any(isinstance(item, Mapping) for item in items) or (schema and hasattr(x, "columns"))
    is_text = schema and schema.tokeniser and not isinstance(x, Dataset | Stored)
    if (
        is_path
        or is_table
        or is_text
        or (schema and isinstance(x, Dataset) and x.schema not in (None, schema))
    ):
        from lamella.model.reading import read_and_warn

        return read_and_warn(blueprint, port, x, targets)
    if isinstance(x, Dataset):
        return x if schema else reordered(x, port)
    x, of_steps = as_steps(x, port)
    if _is_ragged(x):
        steps = _ragged(x)
        return Dataset(steps, lengths=steps.lengths, feature_names=of_steps)
    if names := column_names(x):
        if port and port.columns:
            x, names = selected(x, port.columns, "x"), port.columns
        check_numbers(x, names)
    return Dataset(_unmasked(x), feature_names=of_steps)


def _unmasked(x: Any) -> Any:
    """NumPy would otherwise hand over whatever lies under a mask."""
    if type(x).__name__ != "MaskedArray":  # Naming the class would import numpy.ma.
        return x
    return x.astype(float if x.dtype.kind in "biuf" else object).filled(np.nan)


def _as_targets(y: Any) -> NDArray[Any]:
    if isinstance(y, Dataset):
        return y.x
    if isinstance(y, Sparse):
        return y.load()
    if is_matrix(y):
        return np.asarray(y.toarray())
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


def _ragged(sequences: Sequence[Any]) -> Ragged:
    """From sequences of shape (time, ...)."""
    lengths = np.array([len(sequence) for sequence in sequences])
    if not lengths.all():
        raise DataError(f"The sequence in row {lengths.argmin()} is empty.")
    try:
        steps = np.concatenate([np.asarray(sequence) for sequence in sequences])
    except (ValueError, TypeError) as error:
        raise DataError(
            "The rows differ in shape. Only their first size, a sequence's length, may."
        ) from error
    return Ragged.of(np.array(steps.tolist()) if steps.dtype == object else steps, lengths)


def _check_rows(examples: Examples) -> None:
    single = len(examples.inputs) == 1 and len(examples.targets) <= 1
    counts = {"x" if single else f"input {name!r}": len(data) for name, data in examples.inputs.items()}
    counts |= {"y" if single else f"output {name!r}": len(y) for name, y in examples.targets.items()}
    if len(set(counts.values())) > 1:
        described = " and ".join(f"{name} has {count:,}" for name, count in counts.items())
        raise DataError(f"The numbers of rows differ: {described}. Each example needs one row in each.")
    if not len(examples):
        raise DataError("The data has no rows.")
