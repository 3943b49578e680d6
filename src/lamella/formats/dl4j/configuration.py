"""A DL4J configuration, from toJson() or toYaml(), as a spec: its layers and settings, without weights."""

from collections.abc import Mapping
from typing import Any

from lamella.errors import warn
from lamella.formats.dl4j import training, translation
from lamella.formats.dl4j.builder import Builder
from lamella.formats.dl4j.shapes import Inlet, inlets
from lamella.formats.dl4j.topology import Topology, innermost
from lamella.nn import layers
from lamella.nn.spec import NetworkSpec

# With no file of weights to bound its sizes, each may reach this.
_LARGEST_SIZE = 1 << 24
# Stand-ins for the side of an image whose size no layer states. One is odd, to show any layer that minds.
_SIDES = (256, 299)


def spec_of(configuration: Mapping[str, Any], name: str, input_shape: Any = None) -> dict[str, Any]:
    """The spec as plain data. One warning names all that was assumed or will train differently."""
    topology = Topology.of(dict(configuration))
    translation.check_known(topology)
    shapes, others = (inlets(topology, input_shape, side) for side in _SIDES)
    spec, net = _translated(topology, shapes, others)
    if shapes != others and spec != _translated(topology, others, shapes)[0]:
        inlets(topology, input_shape)  # The layers depend on the size after all, so it is asked for.
    for vertex in topology.vertices:
        layer = innermost(vertex.steps[-1])
        if (
            layer.get("nOut", int, 0)
            and (init := layer.child("weightInitFn"))
            and not training.initializer(init)
        ):
            net.notices.add(f"the default initialiser takes the place of {init.kind}")
    notices = [inlet.notice for inlet in shapes.values() if inlet.notice]
    if net.notices:
        notices.append(f"It trains differently from DL4J: {'; '.join(net.notices)}.")
    if notices:
        warn(f"{name}: {' '.join(notices)}")
    return spec.to_mapping()


def _translated(
    topology: Topology, shapes: Mapping[str, Inlet], others: Mapping[str, Inlet]
) -> tuple[NetworkSpec, Builder]:
    """An input's shape is left to the data where `others` has another."""
    net = Builder(_LARGEST_SIZE, from_m1_on=True)
    blueprint = translation.assemble(
        topology, shapes, net, translation.build(topology, shapes, net)
    ).blueprint
    known = {
        port.name: port.shape if shapes[name] == others[name] else None
        for name, port in zip(topology.inputs, blueprint.inputs, strict=True)
    }
    # No weights are tied to the targets' units yet, so they are scaled as for any spec.
    changed: dict[str, layers.Layer] = {
        key: head.replace(scale_target=None) for key, head in blueprint.wiring.heads.items()
    }
    if len(known) == 1:
        return blueprint.spec.with_layers(changed).replace(input_shape=known["input"]), net
    changed |= {key: layer.replace(shape=known[key]) for key, layer in blueprint.wiring.inputs.items()}
    return blueprint.spec.with_layers(changed), net
