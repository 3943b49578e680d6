"""What a network learns about its inputs, and how later data is checked against that."""

import math
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.tables.schema import TableSchema
from lamella.errors import DataError, ShapeError, SpecError, warn
from lamella.model.examples import Examples
from lamella.model.numbers import as_feed, checked_magnitude
from lamella.nn.encoding import Encoding
from lamella.nn.layers import Embedding, Input, Output
from lamella.nn.lowering import lengths_name, lower
from lamella.nn.preprocessing import Preprocess, Rescale, Standardize, fit_table
from lamella.nn.record import Blueprint, InputPort
from lamella.nn.statistics import Columns

# Input this many times larger or smaller than the training data is plainly on another scale.
_OTHER_SCALE = 30
_FEWEST_VALUES_TO_JUDGE = 32


def with_inputs(blueprint: Blueprint, examples: Examples | None, *, fit: bool = False) -> Blueprint:
    """The blueprint with its inputs' shapes settled and, if `fit`, their preprocessing too.

    Without examples, only declared shapes can be used; if one is lacking, the blueprint is returned as it is.
    """
    known = {port.name: port for port in blueprint.inputs}
    ports = []
    for name in blueprint.wiring.inputs:
        data = None if examples is None else examples.inputs[name]
        port = known.get(name) or _described(blueprint, name, data)
        if port is None:
            return blueprint
        ports.append(
            _fitted(blueprint, port, data, fit) if data is not None and port.encoding is None else port
        )
    if tuple(ports) == blueprint.inputs:
        return blueprint
    settled = replace(blueprint, inputs=tuple(ports))
    return _with_fixed_steps(settled, examples) if any(None in port.shape for port in ports) else settled


def needs_statistics(blueprint: Blueprint) -> bool:
    """Whether some input's preprocessing has yet to be fitted to data."""
    fitted = {port.name for port in blueprint.inputs if port.encoding is not None}
    declared = (_declared(blueprint, name)[1] for name in blueprint.wiring.inputs if name not in fitted)
    return any(not isinstance(preprocess, Rescale | None) for preprocess in declared)


def sketch(blueprint: Blueprint) -> Blueprint:
    """The blueprint with a stand-in size for each Output that awaits its own, so that it can be lowered."""
    heads = blueprint.wiring.heads
    sized = {
        key: head.replace(units=2)
        for key, head in heads.items()
        if isinstance(head, Output) and not head.units
    }
    return replace(blueprint, spec=blueprint.spec.with_layers(sized)) if sized else blueprint


def _declared(blueprint: Blueprint, name: str) -> tuple[tuple[int | None, ...] | None, Preprocess | None]:
    layer: Input = blueprint.wiring.inputs[name]
    return layer.shape or blueprint.spec.input_shape, layer.preprocess or blueprint.spec.preprocess


def _embedding(blueprint: Blueprint, name: str) -> Embedding | None:
    """The Embedding that reads an input directly, if one does."""
    readers = (
        blueprint.wiring.layers[key] for key, sources in blueprint.wiring.sources.items() if name in sources
    )
    return next((layer for layer in readers if isinstance(layer, Embedding)), None)


def _described(blueprint: Blueprint, name: str, data: Dataset | None) -> InputPort | None:
    shape, _ = _declared(blueprint, name)
    if shape is None and data is not None:
        shape = data.x.shape[1:] or (1,)
    if shape is None:
        return None
    if not 1 <= len(shape) <= 3 or None in shape[1:] or 0 in shape:
        raise ShapeError(
            f"An example of shape {shape} is none of (features,), (time, features) and (height, width, channels)."
        )
    readers = [layer.reads for layer in blueprint.wiring.downstream(name) if layer.reads != "anything"]
    embedding = _embedding(blueprint, name)
    ragged = shape[0] is None or (data is not None and data.lengths is not None)
    if embedding:
        sequence = embedding.sequences
    else:
        table = data is not None and isinstance(data.schema, TableSchema)
        sequence = len(shape) == 2 and (table or readers[:1] == ["sequence"])
        if ragged and (readers[:1] == ["image"] or (len(shape) == 1 and not readers and shape[0])):
            raise ShapeError("The rows of x differ in length, which only a network for sequences can take.")
        if len(shape) == 1 and (
            ragged or (readers[:1] == ["sequence"] and not table and _reads_first(blueprint, name))
        ):
            shape, sequence = (*shape, 1), True
        elif len(shape) == 2 and not (sequence or ragged):
            shape = (*shape, 1)
    if sequence or ragged:
        return InputPort(name=name, shape=(None, *shape[1:]), sequence=True)
    return InputPort(name=name, shape=shape)


def _reads_first(blueprint: Blueprint, name: str) -> bool:
    """Whether a layer for sequences reads the input directly, so that (rows, time) is one feature over time."""
    return blueprint.wiring.downstream(name)[0].reads == "sequence"


def _with_fixed_steps(blueprint: Blueprint, examples: Examples | None) -> Blueprint:
    """Tie sequence inputs to their present length, if the network flattens time."""
    steps = {}
    for port in blueprint.inputs:
        declared, _ = _declared(blueprint, port.name)
        given = (
            declared[0] if declared and declared[0] else examples and examples.inputs[port.name].x.shape[1]
        )
        if port.sequence and given:
            steps[port.name] = given
    if not lower(sketch(blueprint), steps).ledger.fixed_steps:
        return blueprint
    if any(port.sequence and port.name not in steps for port in blueprint.inputs):
        raise SpecError("The network flattens its sequences, so input_shape must give their number of steps.")
    fixed = (
        msgspec.structs.replace(port, shape=(steps[port.name], *port.shape[1:])) if port.sequence else port
        for port in blueprint.inputs
    )
    return replace(blueprint, inputs=tuple(fixed))


def _fitted(blueprint: Blueprint, port: InputPort, data: Dataset, fit: bool) -> InputPort:
    _, preprocess = _declared(blueprint, port.name)
    if _embedding(blueprint, port.name):
        return msgspec.structs.replace(port, schema=data.schema, encoding=Encoding())
    if preprocess is None and isinstance(data.schema, ImageSchema):
        preprocess = Rescale(data.schema.scale)
    if not fit and not isinstance(preprocess, Rescale):
        if preprocess or data.schema:
            raise SpecError(
                "The network's preprocessing is fitted by its first fit, which has not happened yet."
            )
        return port
    x = as_feed(_shaped(blueprint, port, data))
    largest = checked_magnitude(x, _called(blueprint, port), gaps=isinstance(data.schema, TableSchema))
    if isinstance(data.schema, TableSchema):
        encoding = fit_table(preprocess or Standardize(), x, data.lengths, data.schema)
    else:
        encoding = (preprocess or Rescale()).fit(Columns(x, data.lengths, tuple(range(x.shape[-1]))))
    sample = x[:: max(len(x) // 256, 1)]
    typical = np.median(np.nan_to_num(np.abs(sample.reshape(len(sample), -1))).max(axis=1))
    magnitudes = (float(typical), largest) if fit else None
    return msgspec.structs.replace(port, schema=data.schema, encoding=encoding, magnitudes=magnitudes)


def input_feeds(blueprint: Blueprint, examples: Examples) -> dict[str, NDArray[Any]]:
    """The inputs and their lengths, checked and in the shapes that the graph has."""
    feeds = {}
    for port in blueprint.inputs:
        data, name = examples.inputs[port.name], _called(blueprint, port)
        x = feeds[port.name] = as_feed(_shaped(blueprint, port, data))
        largest = checked_magnitude(x, name, gaps=isinstance(port.schema, TableSchema))
        low, high = usual_range(port)
        if largest > high or (0 < largest < low and x.size >= _FEWEST_VALUES_TO_JUDGE):
            warn(
                f"The values of {name} reach {largest:g}, but the training data's reached "
                f"{port.magnitudes and port.magnitudes[1]:g}. Pass them on the same scale: the model does its "
                "own preprocessing."
            )
        if port.sequence:
            lengths = np.full(len(x), data.x.shape[1]) if data.lengths is None else data.lengths
            feeds[lengths_name(port.name)] = lengths.astype(np.float32)[:, None]
    return feeds


def usual_range(port: InputPort) -> tuple[float, float]:
    """The bounds within which a batch's largest absolute value gives no cause for a warning."""
    if port.magnitudes is None or not port.magnitudes[1]:
        return 0.0, math.inf
    return port.magnitudes[0] / _OTHER_SCALE, port.magnitudes[1] * _OTHER_SCALE


def check_codes(blueprint: Blueprint, feeds: dict[str, NDArray[Any]]) -> None:
    """Refuse what an Embedding has no vector for."""
    for port in blueprint.inputs:
        if embedding := _embedding(blueprint, port.name):
            codes = feeds[port.name].reshape(len(feeds[port.name]), -1)
            wrong = (codes != np.floor(codes)) | (codes < 0) | (codes >= embedding.vocabulary)
            if port.sequence:
                steps = np.arange(codes.shape[1]) // math.prod(feeds[port.name].shape[2:])
                wrong &= steps < feeds[lengths_name(port.name)]
            for row, column in np.argwhere(wrong)[:1]:
                raise DataError(
                    f"{_called(blueprint, port)} has {codes[row, column]:g} in row {row}, but its Embedding "
                    f"takes whole numbers from 0 to {embedding.vocabulary - 1}."
                )


def _called(blueprint: Blueprint, port: InputPort) -> str:
    return "x" if len(blueprint.wiring.inputs) == 1 else f"input {port.name!r}"


def _shaped(blueprint: Blueprint, port: InputPort, data: Dataset) -> NDArray[Any]:
    """Add or drop axes of size 1, and flatten or unflatten, but never reorder."""
    x, given = data.x, data.x.shape[1:]
    wanted = tuple(given[0] if size is None and given else size or 1 for size in port.shape)
    if port.sequence and given and given[0] < wanted[0]:
        x = np.pad(x, [(0, 0), (0, wanted[0] - given[0])] + [(0, 0)] * (x.ndim - 2))
    essential = [[size for size in shape if size != 1] for shape in (x.shape[1:], wanted)]
    flattens = not port.sequence and min(map(len, essential)) == 1 and math.prod(given) == math.prod(wanted)
    fits = essential[0] == essential[1] and (x.shape[1:2] == wanted[:1] or not port.sequence)
    if (fits or flattens) and (port.sequence or data.lengths is None):
        return x.reshape(len(x), *wanted)
    reader = next(key for key, sources in blueprint.wiring.sources.items() if port.name in sources)
    expected = str(port.shape).replace("None", "time")
    advice = " For a single example, pass x[None]." if x.size == math.prod(wanted) else ""
    advice += " Its rows differ in length." if data.lengths is not None and not port.sequence else ""
    raise ShapeError(
        f"{blueprint.wiring.describe(reader)} expects examples of shape {expected}, but {_called(blueprint, port)} "
        f"has shape {data.x.shape}, so examples of shape {given}.{advice}"
    )
