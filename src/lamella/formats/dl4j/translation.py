"""From DL4J's vertices to a Lamella network, with the place of each of its parameters in the flat vector."""

from collections.abc import Mapping
from dataclasses import replace

from lamella.errors import LamellaError, ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow, channels_last
from lamella.formats.dl4j.readers import read_step, refusal
from lamella.formats.dl4j.shapes import Inlet
from lamella.formats.dl4j.topology import Topology, innermost
from lamella.formats.dl4j.training import network_notices
from lamella.formats.importing import builder
from lamella.formats.importing.builder import Assembly
from lamella.formats.importing.describing import UNSCALED
from lamella.graph import ops
from lamella.nn import layers
from lamella.nn.lowering import lower, nominal_steps
from lamella.nn.record import Blueprint, InputPort
from lamella.nn.spec import Fit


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
        net.origin, net.is_output, net.frozen_by = vertex.name, vertex.name in topology.outputs, None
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
    shape = tuple(size or nominal_steps(InputPort(name=name, shape=inlet.shape)) for size in inlet.shape)
    flow = Flow(name, net.enter(name, shape, inlet.sequence).value)
    net.origin = f"{name}_image"
    return net.add(layers.Reshape(flow.value.shape), flow) if as_rows else flow


def _leaving(net: Builder, flow: Flow, outputs: int) -> Flow:
    """Lamella's outputs are its layers with a loss or, if there are none, its last layer."""
    flow = net.as_steps(flow)
    own = isinstance(flow.source, int) and net.built[flow.source].origin == net.origin
    if own and (outputs == 1 or isinstance(net.built[int(flow.source)].layer, layers.Head)):
        return flow
    return net.add(layers.Loss("mse", "identity", scale_target=False), flow)


def assemble(
    topology: Topology,
    inlets: Mapping[str, Inlet],
    net: Builder,
    outputs: list[int],
    as_rows: frozenset[str] = frozenset(),
) -> Assembly:
    """The built layers as a network, with DL4J's seed and its truncation of sequences."""
    seed = next(
        (vertex.settings.get("seed", int) for vertex in topology.vertices if vertex.settings.has("seed")), 0
    )
    ports = [_port(name, inlet, name in as_rows, net.ledger.fixed_steps) for name, inlet in inlets.items()]
    whole = builder.assemble(net, ports, outputs, named=not topology.chain, seed=seed % (1 << 62))
    return replace(whole, blueprint=_with_truncation(whole.blueprint, topology, net))


def _port(name: str, inlet: Inlet, as_rows: bool, fixed_steps: bool) -> InputPort:
    shape = inlet.shape if fixed_steps or not inlet.sequence else (None, *inlet.shape[1:])
    if as_rows:
        shape = (ops.input_(name, tuple(size or 1 for size in shape)).size,)
    return builder.port(name, shape, inlet.sequence, UNSCALED)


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
