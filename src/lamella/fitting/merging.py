"""Several trained copies of one network, joined into one whose outputs are their means."""

from collections.abc import Sequence

import msgspec

from lamella.errors import SpecError
from lamella.model.state import Model
from lamella.model.trunk import features_layer
from lamella.nn.layers import (
    Activation,
    Average,
    Dense,
    Head,
    Input,
    Layer,
    Loss,
    MemberAnswer,
    MemberLoss,
    Output,
)
from lamella.nn.names import unused
from lamella.nn.record import Arrays, Blueprint, SavedModel
from lamella.nn.spec import Wiring


def merged(members: Sequence[SavedModel]) -> SavedModel:
    """The members side by side behind their common inputs. Layer `key` of the first becomes `member1_key`."""
    longest = max(members, key=lambda member: member.progress.step)
    blueprint, wiring = longest.blueprint, longest.blueprint.wiring
    prefixes = [_prefix(number) for number in range(len(members))]
    layers: list[Layer] = [layer for layer in blueprint.spec.layers if isinstance(layer, Input)]
    params: Arrays = {}
    for prefix, member in zip(prefixes, members, strict=True):
        layers += [_branch(wiring, key, prefix) for key in wiring.layers if key not in wiring.inputs]
        params |= {prefix + name: array for name, array in member.params.items()}
    outputs, taken = [], {*wiring.inputs, *wiring.outputs}
    for port in blueprint.outputs:
        name = "output" if port.name.isdecimal() and len(blueprint.outputs) == 1 else port.name
        name = f"output{name}" if name.isdecimal() else name
        name = name if name == port.name else unused(name, taken)
        mean = Average(
            name=unused(f"{name}_mean", taken), inputs=tuple(prefix + port.name for prefix in prefixes)
        )
        layers += [mean, _loss(wiring.heads[port.name], name)]
        outputs.append(msgspec.structs.replace(port, name=name))
    joined = Blueprint(blueprint.spec.replace(layers=layers), blueprint.inputs, tuple(outputs))
    return SavedModel(joined, params, progress=longest.progress)


def features(model: Model) -> list[str]:
    """The keys of the layers that a new head reads: the one before the output, or one in each member."""
    wiring = model.blueprint.wiring
    if len(wiring.outputs) > 1:
        raise SpecError("The network has several outputs, so say with after= where the new head goes.")
    if not wiring.heads and (embedding := features_layer(model.notes, wiring.outputs)):
        return [embedding]
    source = wiring.sources[wiring.outputs[0]][0]
    ends = wiring.sources[source]
    # A file says in no other way that it holds an ensemble.
    of_members = all(end.startswith(_prefix(number)) for number, end in enumerate(ends))
    if not (isinstance(wiring.layers[source], Average) and of_members):
        return [source]
    weighted = {name.partition(".")[0] for name in model.sketched.graph.ledger.declarations}
    return list(dict.fromkeys(_last_hidden(wiring, end, weighted) for end in ends))


def _last_hidden(wiring: Wiring, end: str, weighted: set[str]) -> str:
    """What a member's answering Dense reads. Layers without weights may follow that one, as for a series."""
    reached = {end}
    for key in reversed(wiring.sources):
        if key in reached and key not in weighted:
            reached.update(wiring.sources[key])
    last = list(reached & weighted)
    if len(last) == 1 and isinstance(wiring.layers[last[0]], Dense):
        end = last[0]
    return wiring.sources[end][0]


def _prefix(number: int) -> str:
    return f"member{number + 1}_"


def _branch(wiring: Wiring, key: str, prefix: str) -> Layer:
    layer = wiring.layers[key]
    sources = tuple(source if source in wiring.inputs else prefix + source for source in wiring.sources[key])
    if isinstance(layer, Head):
        shared = {name: getattr(layer, name) for name in Layer.__struct_fields__}
        if type(layer) not in (Output, Loss):
            layer = MemberAnswer(layer.replace(inputs=None), **shared)
        elif isinstance(layer, Output) and layer.units:
            layer = Dense(layer.units, layer.final_activation, layer.bias, **shared)
        else:
            layer = Activation(layer.final_activation)
    return layer.replace(name=prefix + key, inputs=sources[0] if len(sources) == 1 else sources)


def _loss(head: Head, name: str) -> Loss:
    own = {key: getattr(head, key) for key in Head.__struct_fields__ if key not in Layer.__struct_fields__}
    if head.has_own_loss:
        return MemberLoss(head.loss, "identity", head=head.replace(inputs=None), name=name, **own)
    return Loss(head.loss, "identity", name=name, **own)
