"""Several trained copies of one network, joined into one whose outputs are their means."""

from collections.abc import Sequence

import msgspec

from lamella.nn.layers import Activation, Average, Dense, Head, Input, Layer, Loss, Output
from lamella.nn.record import Arrays, Blueprint, SavedModel
from lamella.nn.spec import Wiring


def merged(members: Sequence[SavedModel]) -> SavedModel:
    """The members side by side behind their common inputs. Layer `key` of the first becomes `member1_key`."""
    longest = max(members, key=lambda member: member.progress.step)
    blueprint, wiring = longest.blueprint, longest.blueprint.wiring
    prefixes = [f"member{number + 1}_" for number in range(len(members))]
    layers: list[Layer] = [layer for layer in blueprint.spec.layers if isinstance(layer, Input)]
    params: Arrays = {}
    for prefix, member in zip(prefixes, members, strict=True):
        layers += [_branch(wiring, key, prefix) for key in wiring.layers if key not in wiring.inputs]
        params |= {prefix + name: array for name, array in member.params.items()}
    outputs = []
    for port in blueprint.outputs:
        name = "output" if port.name.isdecimal() and len(blueprint.outputs) == 1 else port.name
        name = f"output{name}" if name.isdecimal() else name
        mean = Average(name=f"{name}_mean", inputs=tuple(prefix + port.name for prefix in prefixes))
        layers += [mean, _loss(wiring.heads[port.name], name)]
        outputs.append(msgspec.structs.replace(port, name=name))
    joined = Blueprint(blueprint.spec.replace(layers=layers), blueprint.inputs, tuple(outputs))
    return SavedModel(joined, params, progress=longest.progress)


def _branch(wiring: Wiring, key: str, prefix: str) -> Layer:
    layer = wiring.layers[key]
    sources = tuple(source if source in wiring.inputs else prefix + source for source in wiring.sources[key])
    if isinstance(layer, Head):
        shared = {name: getattr(layer, name) for name in Layer.__struct_fields__}
        if isinstance(layer, Output) and layer.units:
            layer = Dense(layer.units, layer.final_activation, layer.bias, **shared)
        else:
            layer = Activation(layer.final_activation)
    return layer.replace(name=prefix + key, inputs=sources[0] if len(sources) == 1 else sources)


def _loss(head: Head, name: str) -> Loss:
    own = {key: getattr(head, key) for key in Head.__struct_fields__ if key not in Layer.__struct_fields__}
    return Loss(head.loss, "identity", name=name, **own)
