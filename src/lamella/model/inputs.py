"""What a network learns about its inputs: their shapes from the first data, and their preprocessing from a `fit`."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import covering, steps_in
from lamella.data.dataset import Dataset, changed
from lamella.data.sparse import Entries, Sparse
from lamella.errors import ShapeError, SpecError, warn
from lamella.model.examples import Examples
from lamella.model.feeds import checked_input, each_chunk, embedding_of
from lamella.nn.encoding import Encoding
from lamella.nn.layers import EmbedCategories
from lamella.nn.lowering import lower, sketch
from lamella.nn.preprocessing import Preprocess, Rescale, Standardize, fit_table
from lamella.nn.record import Blueprint, InputPort
from lamella.nn.statistics import Columns

OpenShape = tuple[int | None, ...]


def with_inputs(blueprint: Blueprint, examples: Examples | None, *, fit: bool = False) -> Blueprint:
    """The blueprint with its inputs' shapes settled and, if `fit`, their preprocessing too.

    Without examples, only declared shapes can be used; if one is lacking, the blueprint is returned as it is.
    """
    if not blueprint.inputs:
        given = examples.inputs if examples else {}
        # A sample may lack the longest sequence.
        whole = {name: data for name in given if examples and (data := examples.whole_of(name)) is not None}
        blueprint = _with_shapes(blueprint, given | whole)
    if examples is None:
        return blueprint
    ports = tuple(_learned(blueprint, port, examples, fit) for port in blueprint.inputs)
    same = all(new is old for new, old in zip(ports, blueprint.inputs, strict=True))
    return blueprint if same else _with_sizes(replace(blueprint, inputs=ports))


def _embedders(blueprint: Blueprint, port: InputPort) -> dict[str, EmbedCategories]:
    layers, sources = blueprint.wiring.layers, blueprint.wiring.sources
    first = (key for key in sources if tuple(sources[key]) == (port.name,))
    return {key: layer for key in first if isinstance(layer := layers[key], EmbedCategories)}


def _with_sizes(blueprint: Blueprint) -> Blueprint:
    """With each `EmbedCategories` on a table told how many categories its columns have."""
    changes = {
        key: layer.replace(
            sizes=tuple(len(port.features[at].categories or ()) for at in port.encoding.embedded)
        )
        for port in blueprint.inputs
        if port.features and port.encoding
        for key, layer in _embedders(blueprint, port).items()
    }
    return replace(blueprint, spec=blueprint.spec.with_layers(changes)) if changes else blueprint


def needs_statistics(blueprint: Blueprint) -> bool:
    """Whether some input's preprocessing has yet to be fitted to data."""
    fitted = {port.name for port in blueprint.inputs if port.encoding is not None}
    declared = (_declared_preprocess(blueprint, name) for name in blueprint.wiring.inputs.keys() - fitted)
    return any(not isinstance(preprocess, Rescale | None) for preprocess in declared)


def _declared_preprocess(blueprint: Blueprint, name: str) -> Preprocess | None:
    return blueprint.wiring.inputs[name].preprocess or blueprint.spec.preprocess


def _with_shapes(blueprint: Blueprint, data: dict[str, Dataset]) -> Blueprint:
    shapes: dict[str, OpenShape] = {}
    for name, layer in blueprint.wiring.inputs.items():
        if declared := layer.shape or blueprint.spec.input_shape:
            shapes[name] = declared
        elif name in data:
            shapes[name] = data[name].shape[1:] or (1,)
            _check_channels_last(blueprint, name, shapes[name])
        else:
            return blueprint
    ports = tuple(_described(blueprint, name, shape, data.get(name)) for name, shape in shapes.items())
    settled = replace(blueprint, inputs=ports)
    steps = {port.name: shapes[port.name][0] for port in ports if port.sequence}
    steps |= {
        name: data[name].shape[1]
        for name in data.keys() & steps.keys()
        if steps[name] is None and data[name].shape[1:]
    }
    if not lower(sketch(settled), {name: count for name, count in steps.items() if count}).ledger.fixed_steps:
        return settled
    if not all(steps.values()):
        raise SpecError("The network flattens its sequences, so input_shape must give their number of steps.")
    fixed = [_with(port, shape=(steps.get(port.name, port.shape[0]), *port.shape[1:])) for port in ports]
    return replace(blueprint, inputs=tuple(fixed))


def _made_for(blueprint: Blueprint, name: str) -> str:
    """The kind of data that the first particular layer after an input reads."""
    kinds = (layer.reads for layer in blueprint.wiring.downstream(name))
    return next((kind for kind in kinds if kind != "anything"), "anything")


def _check_channels_last(blueprint: Blueprint, name: str, shape: OpenShape) -> None:
    if (
        len(shape) == 3
        and shape[0] in (1, 3)
        and shape[1] == shape[2] not in range(5)
        and _made_for(blueprint, name) == "image"
    ):
        raise ShapeError(
            f"Images are (height, width, channels), but those of shape {shape} seem to have their channels "
            "first. Pass x.transpose(0, 2, 3, 1), or confirm the shape with input_shape."
        )


def _described(blueprint: Blueprint, name: str, shape: OpenShape, data: Dataset | None) -> InputPort:
    """Decide whether examples of this shape are features, sequences or images."""
    if not 1 <= len(shape) <= 4 or None in shape[1:] or 0 in shape:
        raise ShapeError(
            f"An example of shape {shape} is none of (features,), (time, features), (height, width, channels) "
            "and (time, height, width, channels)."
        )
    ragged = shape[0] is None or (data is not None and data.lengths is not None)
    table = bool(data is not None and data.schema and data.schema.features)
    made_for = _made_for(blueprint, name)
    if embedding := embedding_of(blueprint, name):
        sequence = ragged or embedding.sequences
    elif ragged and (made_for == "image" or (made_for == "anything" and len(shape) == 1 and shape[0])):
        raise ShapeError("The rows of x differ in length, which only a network for sequences can take.")
    elif len(shape) == 4 or (len(shape) == 3 and made_for == "clip"):
        sequence, shape = True, (*shape, 1)[:4]
    elif len(shape) == 1:  # Given straight to a layer for sequences, it is one feature over time.
        sequence = ragged or (blueprint.wiring.downstream(name)[0].reads == "sequence" and not table)
        shape = (*shape, 1) if sequence else shape
    elif len(shape) == 2:  # What is no sequence is an image without its one channel.
        sequence = ragged or table or made_for == "sequence"
        shape = shape if sequence else (*shape, 1)
    else:
        sequence = ragged
    return InputPort(name=name, shape=(None, *shape[1:]) if sequence else shape, sequence=sequence)


def _learned(blueprint: Blueprint, port: InputPort, examples: Examples, fit: bool) -> InputPort:
    """The port with what these examples settle. Outside a `fit`, that is only a fixed scale."""
    data, preprocess = examples.inputs[port.name], _declared_preprocess(blueprint, port.name)
    first_fit = fit and not blueprint.outputs and port.magnitudes is None
    if (
        fit
        and not (first_fit or port.columns or port.schema or port.magnitudes)
        and port.name in examples.columns
    ):
        port = _with(port, columns=examples.columns[port.name])  # An imported model has its outputs already.
    if port.encoding is not None and not first_fit:
        return _with_varied(blueprint, port, examples) if fit else port
    if first_fit:
        port = _with(port, columns=port.columns or examples.columns.get(port.name))
        port = _with(port, sparse=isinstance(data.held["x"], Sparse))
    if embedding_of(blueprint, port.name):
        return _with(port, schema=port.schema or data.schema, encoding=Encoding())
    features = data.schema.features if data.schema else ()
    if preprocess is None and data.schema and data.schema.scale is not None:
        preprocess = Rescale(data.schema.scale)
    if not fit and preprocess is None and data.schema is None:
        return port
    if not fit and (not isinstance(preprocess, Rescale) or features):
        raise SpecError("The network's preprocessing is fitted by its first fit, which has not happened yet.")
    port = _with(port, schema=port.schema or data.schema)
    values = _Values(blueprint, port, data, examples.whole_of(port.name) if fit else None)
    magnitudes = (_small_example(values.x), max(most for _, most in values.parts())) if fit else None
    over = min((layer.over for layer in _embedders(blueprint, port).values()), default=math.inf)
    embedded = tuple(at for at, feature in enumerate(features) if len(feature.categories or ()) > over)
    encoding = port.encoding or _encoding(preprocess, values.columns(), data, embedded)
    return _with(port, encoding=encoding, magnitudes=magnitudes)


class _Values:
    """One input's checked values: those of `data`, or of the `whole` if that is only its sample."""

    def __init__(self, blueprint: Blueprint, port: InputPort, data: Dataset, whole: Dataset | None) -> None:
        self._check, self._data = functools.partial(checked_input, blueprint, port), data
        self._whole: Dataset | None = None
        self._weights: NDArray[Any] | None = None
        if whole is not None:
            self._whole, self._weights = covering(whole)
        self.x, self._largest = self._check(data)

    def parts(self) -> Iterator[tuple[Dataset, float]]:
        """Each chunk, in the port's shape, and its largest absolute value."""
        if self._whole is None:
            yield changed(self._data, x=self.x, buffer=None), self._largest
            return
        for _, (chunk, (own, most)) in each_chunk(self._whole, lambda one: (one, self._check(one))):
            yield changed(chunk, x=own), most

    def columns(self) -> Columns:
        """The statistics of the last axis."""
        x, whole = self.x, self._whole
        rows = x.size // x.shape[-1]
        if whole is not None:
            rows = rows // len(x) * len(whole) if whole.lengths is None else int(whole.lengths.sum())
        return Columns(
            lambda: (piece for part, _ in self.parts() for piece in steps_in(part)),
            rows,
            tuple(range(x.shape[-1])),
            x if isinstance(x, Sparse) and whole is None and x.ndim == 2 else None,
            self._weights,
        )


def _with_varied(blueprint: Blueprint, port: InputPort, examples: Examples) -> InputPort:
    """A column that has been constant counts from the first `fit` in which it is not.

    Not a date's parts, which may have been switched off, nor a series', whose scale its forecasts share.
    """
    encoding, features = port.encoding, port.features
    if (
        not (encoding and encoding.scaling)
        or all(encoding.scaling.scale)
        or (port.schema and port.schema.windows)
    ):
        return port
    scaling = encoding.scaling
    places = encoding.numbers or range(len(scaling.scale))
    constant = {
        number: at
        for number, at in enumerate(places)
        if not scaling.scale[number] and not (features and features[at].name != features[at].column)
    }
    # A frozen layer could not learn what the column means.
    if not constant or any(layer.frozen for layer in blueprint.wiring.downstream(port.name)):
        return port
    every = _Values(blueprint, port, examples.inputs[port.name], examples.whole_of(port.name)).columns()
    columns = msgspec.structs.replace(every, positions=tuple(constant.values()))
    usual, sizes = np.array(scaling.shift)[list(constant)], np.zeros(len(places))
    furthest = np.abs(columns.extremes - usual).max(axis=0)
    sizes[list(constant)] = np.where(
        furthest > 1e-6 * np.maximum(np.abs(usual), 1), furthest, 0
    )  # Not rounding.
    if not sizes.any():
        return port
    return _with(port, encoding=msgspec.structs.replace(encoding, scaling=scaling.freed(sizes)))


def _encoding(
    preprocess: Preprocess | None, columns: Columns, data: Dataset, embedded: tuple[int, ...]
) -> Encoding:
    if data.schema and data.schema.features:
        return fit_table(preprocess or Standardize(), columns, data.schema.features, embedded)
    if not isinstance(preprocess, Rescale | None) and data.x.ndim == 2 and data.x.dtype.itemsize > 4:
        _check_resolution(data.x)
    return (preprocess or Rescale()).fit(columns)


def _check_resolution(x: NDArray[Any]) -> None:
    """Scaling comes after rounding to float32. A spread below 1e-12 is float64's own noise."""
    low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
    for column in np.flatnonzero((high - low > 1e-12 * abs(high)) & (high - low < 1e-5 * abs(high)))[:1]:
        warn(
            f"Column {column} varies by only {high[column] - low[column]:g} around {high[column]:g}, which float32 "
            "can barely tell apart. Subtract an offset from it, or read the data with read_table."
        )


def _small_example(x: NDArray[Any]) -> float:
    """The largest absolute value of an example that is smaller than 99 in 100, going by a sample."""
    sample = x[:: max(len(x) // 512, 1)]
    if isinstance(sample, Entries):
        sizes = sample.magnitudes.astype(float)
    else:
        sizes = np.array([np.fmax.reduce(np.abs(row), None, initial=0) for row in sample], float)
    return float(np.quantile(sizes[sizes > 0], 0.01, method="lower")) if sizes.any() else 0.0


def _with(port: InputPort, **changes: Any) -> InputPort:
    return msgspec.structs.replace(port, **changes)
