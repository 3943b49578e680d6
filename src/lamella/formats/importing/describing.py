"""What an imported file leaves unsaid and its user can state: the scaling, the classes, the columns, the channels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from lamella.data.encoders.image import MAX_SIDE, ImageEncoder
from lamella.data.encoders.steps import Sequences
from lamella.data.encoders.table import FILE, FOLDER, Column, TableEncoder
from lamella.errors import ModelFileError, SpecError, unknown
from lamella.formats.importing.builder import FREE_SIZE
from lamella.graph.value import Value
from lamella.nn.encoding import Encoding, Scaling
from lamella.nn.layers import Head
from lamella.nn.layers.scores import Scores
from lamella.nn.lowering import lower
from lamella.nn.record import Blueprint, InputPort, OutputPort
from lamella.nn.settings import Positive, Settings
from lamella.nn.spec import Label

CHANNEL_ORDERS = {"rgb": (0, 1, 2), "bgr": (2, 1, 0)}
UNSCALED = (
    "The model does not say how its input was scaled, and a guess could be confidently wrong. Open it "
    "with scale= (--scale): 1/255 for pixels from 0 to 1, or 1 for values as they are. Or give its "
    "normalizer= (--normalizer)."
)


@dataclass(frozen=True)
class Normalizer:
    """A scaling for each input and, if it scales targets, for each output. One of length 1 is for all columns."""

    inputs: Sequence[Scaling]
    outputs: Sequence[Scaling] = ()


class Description(Settings, kw_only=True):
    """The options of `load` that a model keeps. docs/dl4j-files.md explains them."""

    scale: Positive | None = None
    classes: tuple[Label, ...] | dict[str, tuple[Label, ...]] | None = None
    columns: tuple[str, ...] | None = None
    channel_order: Literal["rgb", "bgr"] | None = None


def scaling_is_unstated(port: InputPort) -> bool:
    """Whether nothing is known of the scale that an input's training data had."""
    return (
        port.magnitudes is None
        and port.encoding is not None
        and port.encoding.scaling is None
        and not port.encoding.fills
    )


def channels_are_unstated(port: InputPort) -> bool:
    """Whether an input is a colour image whose channels could be in either order."""
    colour = len(port.shape) == 3 and port.shape[2] == 3
    return colour and port.magnitudes is None and port.encoding is not None and port.encoding.numbers is None


def in_rgb(port: InputPort) -> InputPort:
    """The input of a format whose models take colours in the usual order, unless the user says otherwise."""
    return _ordered(port, "rgb") if port.shape[2:] == (3,) else port


def taking_pixels(port: InputPort) -> InputPort:
    """The input of a model that scales pixels from 0 to 255 by itself."""
    return _scaled(port, Scaling.of([0], 1, 0))


def with_outputs(blueprint: Blueprint, picking_one: Collection[str] = ()) -> Blueprint:
    """Settle what each output means, with classes numbered from 0. An autoencoder's is left to `fit`.

    picking_one: the outputs that were trained to pick one class, even if they end in a sigmoid.
    """
    values, heads = lower(blueprint).values, blueprint.wiring.heads
    ports = tuple(_output(key, head, values[key], key in picking_one) for key, head in heads.items())
    only = values[ports[0].name] if len(ports) == 1 else None
    picks_one = picking_one or (only and only.op == "softmax")
    autoencodes = only and not picks_one and only.size == values[blueprint.inputs[0].name].size > 1
    return blueprint if autoencodes else replace(blueprint, outputs=ports)


def _output(key: str, head: Head, value: Value, picks_one: bool = False) -> OutputPort:
    if head.loss == "binary_cross_entropy" and value.width > 1 and not picks_one:
        return OutputPort(name=key, task="labels", classes=tuple(range(value.width)))
    if head.loss == "binary_cross_entropy" or (
        value.width > 1 and (head.loss == "cross_entropy" or value.op == "softmax")
    ):
        return OutputPort(name=key, task="classes", classes=tuple(range(max(value.width, 2))))
    return OutputPort(name=key, task="values", flat=value.width == 1)


def described(blueprint: Blueprint, description: Description, normalizer: Normalizer | None) -> Blueprint:
    """The blueprint with all that is stated."""
    if normalizer is None and description.scale is not None:
        normalizer = Normalizer([Scaling.of([0], description.scale, 0)] * len(blueprint.inputs))
    elif description.scale not in (None, 1):
        raise SpecError("The model has a normaliser, which says how its input is scaled. Leave out scale.")
    if normalizer:
        blueprint = _with_normalizer(blueprint, normalizer)
    if description.channel_order:
        blueprint = _with_channel_order(blueprint, description.channel_order)
    if description.classes is not None:
        blueprint = _with_classes(blueprint, description.classes)
    if description.columns is not None:
        blueprint = _with_columns(blueprint, description.columns)
    return replace(blueprint, inputs=tuple(_readable(port, blueprint.outputs) for port in blueprint.inputs))


def _with_normalizer(blueprint: Blueprint, normalizer: Normalizer) -> Blueprint:
    if len(normalizer.inputs) != len(blueprint.inputs):
        raise ModelFileError(
            f"The normaliser is for {len(normalizer.inputs)} inputs, and the model has {len(blueprint.inputs)}."
        )
    inputs = tuple(map(_scaled, blueprint.inputs, normalizer.inputs))
    if not normalizer.outputs:
        return replace(blueprint, inputs=inputs)
    heads, values = blueprint.wiring.heads, lower(blueprint).values
    if len(normalizer.outputs) != len(heads):
        raise ModelFileError(
            f"The normaliser is for {len(normalizer.outputs)} outputs, and the model has {len(heads)}."
        )
    outputs = []
    for (key, head), scaling in zip(heads.items(), normalizer.outputs, strict=True):
        port = _output(key, head, values[key])
        # Probabilities have no units to go back to.
        scaled = msgspec.structs.replace(port, scaling=_fitted(scaling, values[key].width))
        outputs.append(port if port.classes else scaled)
    return replace(blueprint, inputs=inputs, outputs=tuple(outputs))


def _scaled(port: InputPort, scaling: Scaling) -> InputPort:
    if not scaling_is_unstated(port):
        if scaling == Scaling.of([0], 1, 0):
            return port
        raise SpecError("The model says already how its input is scaled. Leave out scale and normalizer.")
    assert port.encoding
    # A sequence of codes has no last axis but time.
    width = port.shape[-1] if len(port.shape) > port.sequence else 1
    return msgspec.structs.replace(
        port, encoding=msgspec.structs.replace(port.encoding, scaling=_fitted(scaling, width or 1))
    )


def _fitted(scaling: Scaling, width: int) -> Scaling:
    if len(scaling.shift) not in (1, width) or width > FREE_SIZE:
        raise ModelFileError(
            f"The normaliser is for {len(scaling.shift):,} columns or channels, and the model has {width:,}."
        )
    return Scaling.of(np.broadcast_to(scaling.shift, width), scaling.scale, scaling.offset)


def _with_channel_order(blueprint: Blueprint, order: str) -> Blueprint:
    def is_open(port: InputPort) -> bool:
        is_assumed = (
            port.magnitudes is None
            and port.encoding is not None
            and port.encoding.numbers == CHANNEL_ORDERS["rgb"]
        )
        return channels_are_unstated(port) or (is_assumed and len(port.shape) == 3)

    if not any(map(is_open, blueprint.inputs)):
        raise SpecError(
            "channel_order is for a model of colour images that does not state its own. Leave it out."
        )
    return replace(
        blueprint, inputs=tuple(_ordered(port, order) if is_open(port) else port for port in blueprint.inputs)
    )


def _ordered(port: InputPort, order: str) -> InputPort:
    encoding = msgspec.structs.replace(port.encoding or Encoding(), numbers=CHANNEL_ORDERS[order])
    return msgspec.structs.replace(port, encoding=encoding)


def _with_classes(
    blueprint: Blueprint, classes: Sequence[Label] | Mapping[str, Sequence[Label]]
) -> Blueprint:
    blueprint = _classifying(blueprint, classes if isinstance(classes, Mapping) else blueprint.wiring.heads)
    heads, values = blueprint.wiring.heads, lower(blueprint).values
    ports = {port.name: port for port in blueprint.outputs} or {
        key: _output(key, head, values[key]) for key, head in heads.items()
    }
    if not isinstance(classes, Mapping):
        candidates = [key for key, port in ports.items() if port.classes] or list(ports)
        if len(candidates) != 1:
            raise SpecError(
                f"classes needs one output with a loss, or else a dict with keys among {list(ports)}."
            )
        classes = {candidates[0]: classes}
    for key, names in classes.items():
        if key not in ports:
            raise SpecError(unknown("output", key, ports))
        count = max(values[key].width, 2)
        if not len(names) == len(set(names)) == count:
            raise SpecError(
                f"classes must be {count} different names, in the order of the outputs, not {list(names)}."
            )
        if ports[key].classes not in (None, tuple(range(count)), tuple(names)) or ports[key].scaling:
            raise SpecError("The model has classes already, or predicts numbers. Leave out classes.")
        ports[key] = OutputPort(
            name=key, task="labels" if ports[key].task == "labels" else "classes", classes=tuple(names)
        )
    return replace(blueprint, outputs=tuple(ports.values()))


def _classifying(blueprint: Blueprint, keys: Collection[str]) -> Blueprint:
    """Raw scores that are given classes are logits, unless they have been trained on quantities."""
    values = lower(blueprint).values
    changed = {
        key: head.classifier(several=values[key].width == 1)
        for key, head in blueprint.wiring.heads.items()
        if isinstance(head, Scores) and key in keys and not blueprint.outputs
    }
    return replace(blueprint, spec=blueprint.spec.with_layers(changed))


def _with_columns(blueprint: Blueprint, names: tuple[str, ...]) -> Blueprint:
    port = blueprint.inputs[0]
    if len(blueprint.inputs) > 1 or len(port.shape) != 1 + port.sequence or port.schema is not None:
        raise SpecError("columns is for a model with one input of features, which has no names for them yet.")
    count = port.shape[-1] or 0
    if len(set(names)) != len(names) or len(names) - count not in (0, 1):
        raise SpecError(
            f"columns must be {count} different names in the model's order, and perhaps then the "
            f"target's, not {list(names)}."
        )
    target = (
        names[count]
        if len(names) > count
        else "target" + "_" * sum(name.startswith("target") for name in names)
    )
    schema = TableEncoder(
        columns=tuple(Column(name, "number") for name in (*names[:count], target)), target=target
    )
    if port.sequence:  # One file for each, as CSVSequenceRecordReader has them.
        added = (
            Column(FILE, "id", "it names the sequences"),
            Column(FOLDER, "dropped", "it names the folders"),
        )
        schema = msgspec.structs.replace(
            schema, columns=(*schema.columns, *added), steps=Sequences("files", FILE)
        )
    return replace(blueprint, inputs=(msgspec.structs.replace(port, schema=schema),))


def _are_renamed(read: Sequence[Label] | None, given: Sequence[Label] | None) -> bool:
    """Whether a table's numbered classes have been given names since."""
    return (
        read is not None and read == tuple(range(len(read))) and any(isinstance(x, str) for x in given or ())
    )


def _readable(port: InputPort, outputs: tuple[OutputPort, ...]) -> InputPort:
    """The port with the schema that its statements allow, or else with what remains to be stated."""
    if port.magnitudes is not None and not isinstance(port.schema, TableEncoder):
        return port
    schema: Any = port.schema
    if (
        isinstance(schema, TableEncoder)
        and len(outputs) == 1
        and outputs[0].task == "classes"
        and (port.magnitudes is None or _are_renamed(schema.classes, outputs[0].classes))
    ):
        classes = tuple(label if type(label) is int else str(label) for label in outputs[0].classes or ())
        target = Column(str(schema.target), "category", categories=tuple(map(str, classes)))
        columns = tuple(target if column.name == target.name else column for column in schema.columns)
        schema = msgspec.structs.replace(schema, columns=columns, classes=classes, task="classify")
    unstated = None
    if scaling_is_unstated(port):
        # Where none was asked for, rows are taken as they are.
        unstated = port.unstated
    elif channels_are_unstated(port):
        unstated = (
            'The model does not say in which order it takes colours. Open it with channel_order="bgr" if DL4J\'s '
            'image loader read its pictures, and else with "rgb".'
        )
    elif schema is None and len(port.shape) == 3:
        height, width, channels = (size or 0 for size in port.shape)
        if channels in (1, 3, 4) and max(height, width) <= MAX_SIDE:
            schema = ImageEncoder(height=height, width=width, channels=channels)
    return msgspec.structs.replace(port, schema=schema, unstated=unstated)
