"""An ensemble's members, taken out of the one network that holds them."""

from dataclasses import replace

import msgspec

from lamella.nn.layers import Activation, Average, Dense, Head, Input, Layer, Loss, MemberAnswer, Output
from lamella.nn.record import Blueprint, SavedModel


def members_of(model: SavedModel) -> list[SavedModel]:
    """The reverse of `merging.merged`, for a network of one output. Any other network is its own only member."""
    wiring = model.blueprint.wiring
    head = wiring.heads.get(wiring.outputs[0])
    mean = wiring.sources[wiring.outputs[0]][0]
    if head is None or len(wiring.outputs) > 1 or not isinstance(wiring.layers[mean], Average):
        return [model]
    # A file says in no other way that it holds an ensemble.
    ends = wiring.sources[mean]
    prefixes = [f"member{number}_" for number in range(1, len(ends) + 1)]
    shared = [key for key in wiring.layers if not key.startswith(tuple(prefixes))]
    if shared != [*wiring.inputs, mean, wiring.outputs[0]] or not all(
        end.startswith(prefix) and isinstance(wiring.layers[end], Dense | Activation | MemberAnswer)
        for prefix, end in zip(prefixes, ends, strict=True)
    ):
        return [model]
    members = [_member(model, head, prefix, end) for prefix, end in zip(prefixes, ends, strict=True)]
    return members if all(own.blueprint == members[0].blueprint for own in members) else [model]


def _member(model: SavedModel, head: Head, prefix: str, end: str) -> SavedModel:
    """Layers that were known by their positions get names, since the Input layers have moved to the front."""
    blueprint, wiring = model.blueprint, model.blueprint.wiring
    own = {key: key.removeprefix(prefix) for key in wiring.layers if key.startswith(prefix)}
    names = {key: f"layer{name}" if name.isdecimal() else name for key, name in own.items()}
    layers: list[Layer] = [layer for layer in blueprint.spec.layers if isinstance(layer, Input)]
    for key, name in names.items():
        inputs = tuple(names.get(source, source) for source in wiring.sources[key])
        layer = _head(wiring.layers[key], head) if key == end else wiring.layers[key]
        layers.append(layer.replace(name=name, inputs=inputs[0] if len(inputs) == 1 else inputs))
    parts = ((*name.partition(".")[::2], array) for name, array in model.params.items())
    params = {f"{names[key]}.{name}": array for key, name, array in parts if key in names}
    port = msgspec.structs.replace(blueprint.outputs[0], name=names[end])
    member = Blueprint(blueprint.spec.replace(layers=layers), blueprint.inputs, (port,))
    return replace(model, blueprint=member, params=params, moments={})


def _head(layer: Layer, loss: Head) -> Head:
    settings = {name: getattr(loss, name) for name in Head.__struct_fields__}
    settings |= {name: getattr(layer, name) for name in Layer.__struct_fields__}
    if isinstance(layer, MemberAnswer):
        return layer.head.replace(**settings)
    if isinstance(layer, Dense):
        return Output(layer.units, loss.loss, layer.activation, layer.bias, **settings)
    assert isinstance(layer, Activation)
    return Loss(loss.loss, layer.activation, **settings)
