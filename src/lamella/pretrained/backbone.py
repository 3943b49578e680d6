"""A pretrained network without its head, and the network that it makes with a new one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec

from lamella.data.encoders import Schema
from lamella.data.encoders.text import INPUT_NAMES
from lamella.data.encoders.tokenisers import Tokens
from lamella.errors import SpecError
from lamella.fitting import merging
from lamella.fitting.plan import Plan
from lamella.model import editing
from lamella.model.state import Model, Placement
from lamella.model.trunk import BACKBONE, features_layer
from lamella.nn.encoding import Encoding
from lamella.nn.layers import Activation, Augment, BatchNorm, Concat, Dropout, GlobalAvgPool, Layer
from lamella.nn.names import unused
from lamella.nn.record import Arrays, InputPort, Notes, SavedModel
from lamella.nn.spec import NetworkSpec, Wiring, wire
from lamella.pretrained.assumptions import read_as_backbone
from lamella.pretrained.clips import on_frames

# No mirror, as in the other recipes: it can turn one class into another.
_AUGMENT = Augment(shift=0.08, rotation=10, zoom=0.15, name="augment")
_RESERVED = ("input", "augment", *INPUT_NAMES)
_OF_TRAINING = dict.fromkeys(("updater", "l1", "l2", "weight_decay", "clip"))
_SHARE_FINE_TUNED = 1 / 3


@dataclass(frozen=True, eq=False, repr=False)
class Backbone:
    """`layers` read "input", which `port` describes, and the last of them gives `width` features.

    name: what it was opened by. title: what it is called on the Hub, or its file's name.
    notices: what was assumed of it.
    """

    name: str
    title: str
    layers: tuple[Layer, ...]
    params: Arrays
    port: InputPort
    width: int
    notices: tuple[str, ...] = ()

    @classmethod
    def open(cls, source: Any, size: tuple[int, int] | None = None) -> Self:
        """From what `lamella.zoo.pretrained` takes, or from a Network. `size` is for a file that leaves it free."""
        if isinstance(source, cls):
            return source
        saved, notices = read_as_backbone(source, size)
        name = "network" if hasattr(source, "saved") else str(source)
        model, wiring = Model.from_saved(saved, Placement()), saved.blueprint.wiring
        if saved.blueprint.tokeniser and not saved.blueprint.tokeniser.sequence:
            raise SpecError(f"{name} counts words, so it has no features to build on. Try minilm.")
        if len(wiring.inputs) > 1 or len(wiring.outputs) > 1:
            raise SpecError(
                f"A backbone has one input and one output, and {name} has several. Use with_head."
            )
        noted = features_layer(saved.notes, wiring.positions)
        ends = [noted] if noted else merging.features(model) if wiring.heads else list(wiring.outputs)
        needed = {key for end in ends for key in wiring.upstream(end)} - wiring.inputs.keys()
        names = _names([key for key in wiring.positions if key in needed], "layer", set(_RESERVED))
        params = {
            f"{names[key]}.{own}": array
            for full, array in saved.params.items()
            for key, _, own in [full.partition(".")]
            if key in names
        }
        if not params:
            raise SpecError(
                f"{name} has no layers with weights before its output, so it cannot be a backbone."
            )
        layers = list(map(_at_rest, _renamed(wiring, names, dict.fromkeys(wiring.inputs, "input"))))
        if len(ends) > 1:
            layers.append(
                Concat(name=unused("members", names.values()), inputs=tuple(map(names.__getitem__, ends)))
            )
        if len(model.graph.values[ends[0]].shape) > 1:
            layers.append(GlobalAvgPool(name=unused("pooled", names.values())))
        port = saved.blueprint.inputs[0]
        own = {"encoding": port.encoding or Encoding(), "magnitudes": None, "unstated": None}
        port = msgspec.structs.replace(port, name="input", **own)
        title = saved.notes[BACKBONE].data.get("name", name) if BACKBONE in saved.notes else name
        width = sum(model.graph.values[end].width for end in ends)
        return cls(name, str(title), tuple(layers), params, port, width, tuple(notices))

    @property
    def tokeniser(self) -> Tokens | None:
        """How it takes text, if it does."""
        return self.port.schema.tokeniser if self.port.schema else None

    def under(self, plan: Plan, schema: Schema | None = None) -> SavedModel:
        """The untrained network in which the plan's layers read the features. `schema` is that of its data."""
        tuned, shape = self._last_blocks() if plan.fine_tune else set(), plan.network.input_shape
        if len(self.port.shape) == 3 and shape and len(shape) == 4:
            of_a_frame = replace(self, port=self._port(plan.network.replace(input_shape=shape[1:]), None))
            return on_frames(of_a_frame, tuned)._under(plan, schema, {"frames"} if tuned else set())
        return self._under(plan, schema, tuned)

    def _under(self, plan: Plan, schema: Schema | None, tuned: set[str | None]) -> SavedModel:
        head, port = wire(plan.network), self._port(plan.network, schema)
        beside = self.tokeniser is not None and tuple(head.inputs) == INPUT_NAMES
        if plan.network.preprocess is not None or not (beside or list(head.inputs) == ["input"]):
            raise SpecError(
                "A backbone brings its own input and scaling. Take preprocess and Input out of the spec; beside "
                f"text, other columns need two Inputs, called {' and '.join(INPUT_NAMES)}."
            )
        source, ports = INPUT_NAMES[1] if beside else "input", [port]
        layers: list[Layer] = list(head.inputs.values()) if beside else []
        if beside:  # The first input holds the tokeniser, and the first fit gives it its columns.
            of_text = msgspec.structs.replace(port, name=source, schema=None)
            ports = [InputPort(name=INPUT_NAMES[0], shape=(1,), schema=port.schema), of_text]
        if plan.fine_tune and len(port.shape) == 3:
            layers.append(_AUGMENT)
        first = _AUGMENT.name if _AUGMENT in layers else source
        layers += [_reading(own, str(first)).replace(frozen=own.name not in tuned) for own in self.layers]
        features, taken = str(layers[-1].name), {*_RESERVED, *(str(layer.name) for layer in layers)}
        names = _names([key for key in head.positions if key not in head.inputs], "head", taken)
        layers += _renamed(head, names, {name: name for name in head.inputs} | {source: features})
        blueprint = editing.declared(plan.network.replace(layers=layers), Placement(), tuple(ports)).blueprint
        notes = {BACKBONE: Notes({"name": self.title, "features": features})}
        return SavedModel(blueprint, dict(self.params), notes=notes | plan.notes())

    def resized(self, size: tuple[int, int]) -> Self:
        """For pictures of another (height, width). Layers that need one size refuse when they are built."""
        port, (height, width) = self.port, size
        schema = port.schema and msgspec.structs.replace(port.schema, height=height, width=width)
        return replace(self, port=msgspec.structs.replace(port, shape=(*size, port.shape[2]), schema=schema))

    def _port(self, spec: NetworkSpec, schema: Schema | None) -> InputPort:
        port, shape = self.port, spec.input_shape
        if shape and shape != port.shape:
            if len(shape) != 3 or shape[2:] != port.shape[2:] or not (shape[0] and shape[1]):
                raise SpecError(
                    f"{self.name} takes examples of shape {port.shape}, so input_shape cannot be {shape}."
                )
            port = self.resized((shape[0], shape[1])).port
        if schema and (schema.form == "clips" or (port.schema and schema.picture == port.shape)):
            return msgspec.structs.replace(port, schema=schema)
        return port

    def _last_blocks(self) -> set[str | None]:
        """The names of about the last third of the layers with weights, from the start of a block."""
        weighted = {name.partition(".")[0] for name, array in self.params.items() if array.ndim > 1}
        place = {layer.name: at for at, layer in enumerate(self.layers)}
        starts, earliest, count = {}, len(self.layers), 0
        for at, layer in reversed(list(enumerate(self.layers))):
            earliest = min(earliest, at - 1, *(place.get(source, -1) for source in _sources(layer) or ()))
            count += layer.name in weighted
            if earliest == at - 1 and count:  # No connection skips the layer before this one.
                starts[at] = abs(count - _SHARE_FINE_TUNED * len(weighted))
        first = min(starts, key=starts.__getitem__, default=0)
        return {layer.name for layer in self.layers[first:] if not isinstance(layer, BatchNorm)}


def _at_rest(layer: Layer) -> Layer:
    """Without what belonged to its own training."""
    if isinstance(layer, Dropout | Augment):
        return Activation("identity", name=layer.name, inputs=layer.inputs)
    return layer.replace(**_OF_TRAINING)


def _names(keys: Iterable[str], stem: str, taken: set[str]) -> dict[str, str]:
    """A name for each layer, since positions change when layers are put together."""
    names: dict[str, str] = {}
    taken = set(taken)
    for key in keys:
        names[key] = unused(f"{stem}{key}" if key.isdecimal() else key, taken)
        taken.add(names[key])
    return names


def _renamed(wiring: Wiring, names: Mapping[str, str], inputs: Mapping[str, str]) -> list[Layer]:
    every = {**names, **inputs}
    return [
        wiring.layers[key].replace(name=name, inputs=tuple(every[source] for source in wiring.sources[key]))
        for key, name in names.items()
    ]


def _sources(layer: Layer) -> tuple[Any, ...] | None:
    return layer.inputs if isinstance(layer.inputs, tuple | None) else (layer.inputs,)


def _reading(layer: Layer, source: str) -> Layer:
    """With `source` in place of "input"."""
    sources = _sources(layer) or ()
    return (
        layer.replace(inputs=tuple(source if own == "input" else own for own in sources))
        if "input" in sources
        else layer
    )
