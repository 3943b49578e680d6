"""From DL4J's vertices to a Lamella network, with the place of each of its parameters in the flat vector."""

import collections
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lamella.errors import LamellaError, ModelFileError
from lamella.formats.dl4j.builder import Builder, Built, Flow, channels_last
from lamella.formats.dl4j.readers import read_step, refusal
from lamella.formats.dl4j.shapes import Inlet
from lamella.formats.dl4j.topology import Topology, innermost
from lamella.formats.dl4j.training import network_notices
from lamella.graph import ops
from lamella.nn import layers
from lamella.nn.encoding import Encoding
from lamella.nn.lowering import lower
from lamella.nn.record import Blueprint, InputPort
from lamella.nn.spec import Fit, NetworkSpec

_NOMINAL_STEPS = 1024


@dataclass(frozen=True)
class Translation:
    """`keys` has each built layer's key in the blueprint, by position; one that leads nowhere has none."""

    blueprint: Blueprint
    keys: dict[int, str]


def check_known(topology: Topology) -> None:
    """Refuse a class that has no counterpart, before anything else about the model is asked for."""
    for vertex in topology.vertices:
        with vertex.blamed():
            for step in reversed(vertex.steps):
                if cause := refusal(innermost(step).kind) or refusal(step.kind):
                    raise ModelFileError(cause)


def build(
    topology: Topology, inlets: Mapping[str, Inlet], net: Builder, as_rows: frozenset[str] = frozenset()
) -> list[int]:
    """Read every vertex, and give the outputs' positions. The inputs in `as_rows` are images that come flat."""
    net.steps_known = all(inlet.shape[0] for inlet in inlets.values())
    net.layouts = _layouts(topology)
    flows = {name: _entering(net, name, inlet, name in as_rows) for name, inlet in inlets.items()}
    for vertex in topology.vertices:
        net.vertex, net.is_output, net.frozen_by = vertex.name, vertex.name in topology.outputs, None
        arriving = [flows[source] for source in vertex.sources]
        with vertex.blamed():
            network_notices(vertex.settings, net.notices)
            for step in vertex.steps:
                arriving = [read_step(net, step, arriving)]
            flows[vertex.name] = (
                _leaving(net, arriving[0], len(topology.outputs)) if net.is_output else arriving[0]
            )
    return [int(flows[name].source) for name in topology.outputs]


def _layouts(topology: Topology) -> dict[int, bool]:
    confs = [innermost(vertex.steps[-1]) for vertex in topology.vertices]
    stated = {rank: {channels_last(conf, rank) for conf in confs} - {None} for rank in (2, 3)}
    return {rank: any(found) for rank, found in stated.items() if found}


def _entering(net: Builder, name: str, inlet: Inlet, as_rows: bool) -> Flow:
    lengths = ops.input_("lengths", (1,)) if inlet.sequence else None
    flow = Flow(name, ops.input_(name, tuple(size or _NOMINAL_STEPS for size in inlet.shape), lengths))
    net.vertex = f"{name}_image"
    return net.add(layers.Reshape(flow.value.shape), flow) if as_rows else flow


def _leaving(net: Builder, flow: Flow, outputs: int) -> Flow:
    """Lamella's outputs are its layers with a loss or, if there are none, its last layer."""
    flow = net.plain(flow)
    own = isinstance(flow.source, int) and net.built[flow.source].vertex == net.vertex
    if own and (outputs == 1 or isinstance(net.built[int(flow.source)].layer, layers.Head)):
        return flow
    return net.add(layers.Loss("mse", "identity", scale_target=False), flow)


def assemble(
    topology: Topology,
    inlets: Mapping[str, Inlet],
    net: Builder,
    outputs: list[int],
    as_rows: frozenset[str] = frozenset(),
) -> Translation:
    """Name and order the built layers, and give the network the settings that most of them share."""
    order = _order(net.built, outputs)
    inputs = list(inlets) if len(inlets) > 1 else []
    taken = set() if inputs else {"input"}
    keys: dict[int | str, str] = {name: _unique(name, taken) for name in inputs} or dict.fromkeys(
        inlets, "input"
    )
    names = {} if topology.chain else _names(net.built, order, taken)
    keys |= {position: names.get(position, str(place)) for place, position in enumerate(order, len(inputs))}
    shared = _shared_settings([net.built[position] for position in order])
    listed: list[layers.Layer] = [layers.Input(name=keys[name]) for name in inputs]
    previous = keys[list(inlets)[-1]]
    for position in order:
        built = net.built[position]
        own = {
            name: value
            for name, value in built.settings.items()
            if value != shared[name] and value is not None
        }
        sources = tuple(keys[source] for source in built.sources)
        listed.append(
            built.layer.replace(
                name=names.get(position), inputs=None if sources == (previous,) else sources, **own
            )
        )
        previous = keys[position]
    seed = next(
        (vertex.settings.get("seed", int) for vertex in topology.vertices if vertex.settings.has("seed")), 0
    )
    spec = NetworkSpec(listed, seed=seed % (1 << 62), **shared)
    ports = tuple(
        _port(keys[name], inlet, name in as_rows, net.ledger.fixed_steps) for name, inlet in inlets.items()
    )
    blueprint = _with_truncation(Blueprint(spec, ports), topology, net)
    return Translation(blueprint, {position: keys[position] for position in order})


def _order(built: list[Built], outputs: list[int]) -> list[int]:
    """The layers that lead to an output. Outputs come last, in DL4J's order, unless something reads them."""
    needed, read = set(outputs), set()
    for position in reversed(range(len(built))):
        if position in needed:
            read |= set(built[position].sources)
            needed |= {source for source in built[position].sources if isinstance(source, int)}
    last = [position for position in outputs if position not in read]
    return [*sorted(needed - set(last)), *last]


def _names(built: list[Built], order: list[int], taken: set[str]) -> dict[int, str]:
    """A vertex's name goes to its layer with a loss, else its first with parameters, else its last."""
    groups = collections.defaultdict(list)
    for position in sorted(order):
        groups[built[position].vertex].append(position)
    names = {}
    for vertex, positions in groups.items():
        heads = [position for position in positions if isinstance(built[position].layer, layers.Head)]
        trained = [
            position for position in positions if built[position].settings or built[position].layer.frozen
        ]
        names[[*heads, *trained, positions[-1]][0]] = _unique(vertex, taken)
    others = (position for position in order if position not in names)
    return names | {at: _unique(f"{built[at].vertex}_{built[at].layer.type_name()}", taken) for at in others}


def _unique(name: str, taken: set[str]) -> str:
    """Lamella's names have no dot or colon, and are not all digits."""
    name = re.sub(r"[.:]", "_", name)
    name = f"layer{name}" if not name or name.isdecimal() else name
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _shared_settings(built: list[Built]) -> dict[str, Any]:
    trained = [one.settings for one in built if one.settings]
    shared = {}
    for name in trained[0] if trained else ():
        values = [settings[name] for settings in trained]
        counts = collections.Counter(map(repr, values))
        # A layer can override a setting but not unset it.
        shared[name] = None if None in values else max(values, key=lambda value: counts[repr(value)])
    return shared


def _port(name: str, inlet: Inlet, as_rows: bool, fixed_steps: bool) -> InputPort:
    shape = inlet.shape if fixed_steps or not inlet.sequence else (None, *inlet.shape[1:])
    if as_rows:
        shape = (ops.input_(name, tuple(size or 1 for size in shape)).size,)
    # With an encoding, however empty, no later fit chooses a preprocessing that the weights never saw.
    return InputPort(name=name, shape=shape, sequence=inlet.sequence, encoding=Encoding())


def _with_truncation(blueprint: Blueprint, topology: Topology, net: Builder) -> Blueprint:
    settings = topology.settings
    if settings.get("backpropType", str, "") != "TruncatedBPTT":
        return blueprint
    try:
        graph = lower(blueprint, stateful=True)
        by_step = all(graph.values[key].lengths for key in blueprint.wiring.outputs)
    except LamellaError:
        by_step = False
    if not by_step:
        net.notices.add("gradients run through whole sequences, not truncated ones")
        return blueprint
    length = settings.get("tbpttFwdLength", int, 20)
    if settings.get("tbpttBackLength", int, length) != length:
        net.notices.add(f"gradients run back through all {length} steps of a piece")
    return replace(blueprint, spec=blueprint.spec.replace(fit=Fit(truncate=length)))
