"""A saved-model record as a zip for DL4J 1.0.0-beta6 and later."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import msgspec
import numpy as np

from lamella.data.encoders.image import ImageEncoder
from lamella.data.encoders.table import TableEncoder
from lamella.errors import LamellaError, ModelFileError, warn
from lamella.files import StrPath, replacing
from lamella.formats.dl4j import container, pieces, translation
from lamella.formats.dl4j.arrays import array_bytes
from lamella.formats.dl4j.builder import Builder
from lamella.formats.dl4j.listing import Listing, Signal, form_of
from lamella.formats.dl4j.normalizers import normalizer_bytes
from lamella.formats.dl4j.pieces import Placed
from lamella.formats.dl4j.shapes import Inlet
from lamella.formats.dl4j.topology import Topology
from lamella.formats.dl4j.writers import WRITERS
from lamella.formats.importing.describing import CHANNEL_ORDERS, Normalizer
from lamella.nn import layers
from lamella.nn.encoding import Encoding, Scaling
from lamella.nn.lowering import Graph, lower
from lamella.nn.objective import last_use_name
from lamella.nn.record import Arrays, Blueprint, InputPort, SavedModel


def write(model: SavedModel, path: StrPath) -> None:
    """Save a model, or refuse it by name. What DL4J would only train differently gets one notice."""
    try:
        members, notices = _members(model)
    except LamellaError as error:
        raise ModelFileError(
            f"Cannot write {path} for DL4J. {error} Save it as .lamella or .onnx instead."
        ) from None
    with replacing(path) as file, ZipFile(file, "w") as archive:
        for name, data in members.items():
            # Weights barely pack, unless most are 0. Then they would pack by more than a reader allows.
            archive.writestr(ZipInfo(name), data, ZIP_DEFLATED, 0 if name == container.PARAMETERS else None)
    if notices:
        warn(f"{path}: {' '.join(notices)}")


def _members(model: SavedModel) -> tuple[dict[str, bytes], list[str]]:
    blueprint = model.blueprint
    if not all(np.isfinite(array).all() for array in model.params.values()):
        raise ModelFileError("The network holds numbers that are not finite.")
    graph = lower(blueprint)
    normalizer = _normalizer(graph)
    out = Listing(graph, model.progress)
    text = msgspec.json.format(msgspec.json.encode(out.configuration(*_listed(out))))
    placed, prefix = _places(text, out)
    flat = pieces.join_params(placed, _reordered(model.params, out), prefix)
    members = {
        container.CONFIGURATION: text,
        container.PARAMETERS: array_bytes(flat[None]) if len(flat) else b"",
    }
    if not len(flat):
        members["noParams.marker"] = b""
    if model.moments and len(state := pieces.join_state(placed, _reordered(model.moments, out), prefix)):
        members[container.STATE] = array_bytes(state[None])
    if normalizer:
        several = len(blueprint.inputs) > 1 or len(blueprint.wiring.outputs) > 1
        members[container.NORMALIZER] = normalizer_bytes(
            normalizer, len(blueprint.inputs[0].shape) >= 3, several
        )
    description = _description(blueprint, normalizer is not None)
    members[container.DESCRIPTION] = msgspec.json.encode(description)
    return members, _notices(blueprint, description, out)


def _listed(out: Listing) -> tuple[list[str], list[str]]:
    """Add every layer, and give the names of the inputs and of the outputs."""
    wiring, signals = out.graph.blueprint.wiring, {}
    for key, layer in wiring.layers.items():
        out.key, value = key, out.graph.values[key]
        try:
            if key in wiring.inputs:
                signals[key] = Signal(key, form_of(value), value, value.shape)
            elif type(layer) in WRITERS:
                signals[key] = WRITERS[type(layer)](
                    out, layer, *(signals[source] for source in wiring.sources[key])
                )
            else:
                raise ModelFileError("it has no counterpart that Lamella can write.")
        except ModelFileError as error:
            raise ModelFileError(f"{wiring.describe(key)}: {error}") from None
    return list(wiring.inputs), [out.settled(signals[key]).name for key in wiring.outputs]


def _places(text: bytes, out: Listing) -> tuple[list[Placed], pieces.Prefix]:
    """Where each parameter goes is learned by reading the JSON back, so that layouts are stated only once."""
    topology, blueprint = Topology.of(msgspec.json.decode(text)), out.graph.blueprint
    inlets = {
        name: Inlet(port.shape, port.sequence)
        for name, port in zip(topology.inputs, blueprint.inputs, strict=True)
    }
    net = Builder(sum(one.value.size for one in out.graph.ledger.declarations.values()), from_m1_on=True)
    translation.build(topology, inlets, net)
    nodes = dict(zip((vertex.name for vertex in topology.vertices), out.nodes.values(), strict=True))
    for built in net.built:
        layer = built.layer.layers[0] if isinstance(built.layer, layers.TimeDistributed) else built.layer
        if isinstance(layer, layers.SelectColumns) and layer.columns not in out.selections:
            raise ModelFileError(
                "DL4J would Flatten in another order, which only a Dense layer after it can make up for."
            )
    return [_unwrapped(one, net) for one in net.placed], lambda one: nodes[one.vertex].prefix


def _unwrapped(one: Placed, net: Builder) -> Placed:
    """Reading gives each layer on frames a TimeDistributed of its own, which the network need not have."""
    if not isinstance(net.built[one.position].layer, layers.TimeDistributed):
        return one
    arrange = {name.removeprefix("0."): function for name, function in one.piece.arrange.items()}
    return replace(one, piece=replace(one.piece, arrange=arrange))


def _reordered(arrays: Arrays, out: Listing) -> Arrays:
    orders = {name: out.reordered.get(name.partition(".")[0]) for name in arrays}
    return {
        name: array if (order := orders[name]) is None else array[..., np.argsort(order)]
        for name, array in arrays.items()
        if name != last_use_name(name.partition(":")[0])
    }


def _normalizer(graph: Graph) -> Normalizer | None:
    blueprint = graph.blueprint
    inputs = [_input_scaling(port) for port in blueprint.inputs]
    outputs = [port.scaling for port in blueprint.outputs]
    widths = [graph.values[port.name].width for port in blueprint.outputs]
    if (
        [port.task for port in blueprint.outputs] == ["input"]
        and inputs[0]
        and widths == [len(inputs[0].scale)]
    ):
        outputs = inputs[:1]
    if not any(inputs) and not any(outputs):
        return None
    return Normalizer(
        [
            scaling or _identity(port.shape[-1] or 1)
            for scaling, port in zip(inputs, blueprint.inputs, strict=True)
        ],
        [scaling or _identity(width) for scaling, width in zip(outputs, widths, strict=True)]
        if any(outputs)
        else [],
    )


def _identity(width: int) -> Scaling:
    return Scaling.of(np.zeros(width), 1, 0)


def _is_uniform(scaling: Scaling | None) -> bool:
    return scaling is None or len({*zip(scaling.shift, scaling.scale, scaling.offset, strict=True)}) == 1


def _input_scaling(port: InputPort) -> Scaling | None:
    encoding = port.encoding or Encoding()
    columns = port.schema.inputs if isinstance(port.schema, TableEncoder) else ()
    lacking = {
        "one-hot encode categories": encoding.categories or encoding.embedded,
        "bend numbers or bin them, as Quantiles does": encoding.bins or encoding.soft_limit,
        "fill and flag missing values": encoding.flagged,
        "scale a clip's channels differently": len(port.shape) == 4 and not _is_uniform(encoding.scaling),
        "read dates": any(column.kind == "date" for column in columns),
        "keep the digits of numbers too large for float32": any(column.offset for column in columns),
        "leave columns out": len(encoding.sources(port.shape[-1] or 1)) != (port.shape[-1] or 1),
    }
    if causes := [cause for cause, needed in lacking.items() if needed]:
        raise ModelFileError(f"DL4J's normalisers cannot {causes[0]}, which this model's preprocessing does.")
    scaling = encoding.scaling
    return None if scaling is None or scaling == _identity(len(scaling.scale)) else scaling


def _description(blueprint: Blueprint, normalised: bool) -> dict[str, Any]:
    """The options that make `load` give this model back."""
    ports, first = blueprint.inputs, blueprint.inputs[0]
    stated = all(port.schema or port.columns or (port.encoding and port.encoding.scaling) for port in ports)
    description: dict[str, Any] = {
        "input_shape": [port.shape for port in ports],
        "release": "1.0.0-M1",
        "scale": 1 if stated and not normalised else None,
        "classes": [port.classes for port in blueprint.outputs]
        or [blueprint.spec.classes] * len(blueprint.wiring.heads),
    }
    for port in (port for port in ports if port.shape[2:] == (3,) and port.encoding):
        numbers = (port.encoding and port.encoding.numbers) or (
            isinstance(port.schema, ImageEncoder) and (0, 1, 2)
        )
        description["channel_order"] = next(
            (name for name, order in CHANNEL_ORDERS.items() if order == numbers), None
        )
    schema = first.schema
    if len(ports) == 1 and isinstance(schema, TableEncoder) and _names_plain_numbers(schema):
        description["columns"] = [column.name for column in schema.inputs] + [schema.target] * bool(
            schema.target
        )
    elif len(ports) == 1 and first.columns and not first.schema and len(first.shape) == 1:
        description["columns"] = list(first.columns)
    return description


def _names_plain_numbers(schema: TableEncoder) -> bool:
    return schema.header and not schema.steps and all(column.kind == "number" for column in schema.inputs)


def _notices(blueprint: Blueprint, description: Mapping[str, Any], out: Listing) -> list[str]:
    notices = [
        f"It gives the same outputs in DL4J, but trains on differently: {'; '.join(out.notices)}."
    ] * bool(out.notices) + list(out.cautions)
    if description.get("channel_order") == "rgb":
        notices.append("It takes colours as RGB, and DL4J's image loader gives BGR: convert them there.")
    if any(port.threshold is not None or port.class_weights for port in blueprint.outputs):
        notices.append("The decision threshold is left out.")
    if any(port.floor is not None for port in blueprint.outputs):
        notices.append("Its answers can be negative there: raise those to 0.")
    return notices
