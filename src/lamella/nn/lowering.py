"""From a blueprint to a graph of ops: the one road that every engine and exporter takes."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import msgspec
import numpy as np

from lamella.errors import ShapeError, SpecError, unknown
from lamella.graph import compose, ops
from lamella.graph.value import MAX_VALUES, Shape, Value, ancestry
from lamella.nn.encoding import Scaling
from lamella.nn.initializers import Initializer
from lamella.nn.layers import Layer, Output
from lamella.nn.mixing import mixes_steps
from lamella.nn.objective import Objective, Rule
from lamella.nn.record import Blueprint, InputPort, OutputPort, Trend
from lamella.nn.scope import Ledger, Scope
from lamella.nn.spec import NetworkSpec

T = TypeVar("T")

# Over all ops. Planning alone takes memory in proportion.
MAX_EXAMPLE_VALUES = 1 << 31


def nominal_steps(port: InputPort) -> int:
    """Enough for any stack of windows to fit, when a graph is only wanted for its parameters. Frames are large."""
    return 64 if len(port.shape) > 3 else 1024


def lengths_name(port: str) -> str:
    """The feed that holds a sequence input's lengths."""
    return f"{port}:lengths"


def target_name(port: str) -> str:
    """The feed that holds an output's targets: scaled values, rows of probabilities, or class numbers."""
    return f"{port}:target"


def weights_name(port: str) -> str:
    """The feed that says how much each example, or each step, counts in an output's loss."""
    return f"{port}:weights"


class Graph(msgspec.Struct, frozen=True, dict=True):
    """A lowered network. `values` has each layer's result by key; an input's is its preprocessed form."""

    blueprint: Blueprint
    values: dict[str, Value]
    ledger: Ledger

    @functools.cached_property
    def example_values(self) -> int:
        """How many numbers one example gives rise to, over all ops."""
        return sum(value.size for value in ancestry(self.values.values()) if value.batched)

    def results(self, keys: tuple[str, ...] | None = None) -> list[Value]:
        """The outputs, or the given layers' values, with zeros past a sequence's end."""
        return [compose.masked(self.values[key]) for key in keys or self.blueprint.wiring.outputs]

    def check_params(self, params: Mapping[str, np.ndarray]) -> None:
        """Refuse arrays that this network has no place for."""
        for name, array in params.items():
            if name not in self.ledger.declarations:
                raise SpecError(unknown("parameter", name, self.ledger.declarations))
            if array.shape != (shape := self.ledger.declarations[name].value.shape):
                raise ShapeError(f"Parameter {name!r} has shape {shape}, but the array has {array.shape}.")

    def objective(self, feeds: Mapping[str, Shape]) -> Objective:
        """The training step for feeds of these shapes."""
        terms = [ops.batch_sum(values) * factor for values, factor in self._loss_terms(feeds)]
        rules = {name: declared.rule for name, declared in self.ledger.declarations.items() if declared.rule}
        carried = tuple(self.ledger.carried.values()) if self.ledger.stateful else ()
        loss = functools.reduce(operator.add, terms) / ops.batch_rows()
        return Objective(loss, rules, self.ledger.updates, carried)

    def example_losses(self, feeds: Mapping[str, Shape]) -> Value:
        """Each example's loss without the penalties, of shape (1,)."""
        terms = [ops.sum_(ops.reshape(x, (x.size,)), 0) * factor for x, factor in self._loss_terms(feeds)]
        return functools.reduce(operator.add, terms)

    def _loss_terms(self, feeds: Mapping[str, Shape]) -> list[tuple[Value, float]]:
        terms = []
        for port in self.blueprint.outputs:
            output = self.values[port.name]
            losses, factor = self.blueprint.wiring.heads[port.name].losses(output, self._target(port, feeds))
            if (name := weights_name(port.name)) in feeds:
                losses = losses * ops.input_(name, feeds[name])
            terms.append((compose.masked(losses), factor))
        return terms + [(compose.masked(losses), 1.0) for losses in self.ledger.losses]

    def _target(self, port: OutputPort, feeds: Mapping[str, Shape]) -> Value:
        output = self.values[port.name]
        if port.task == "input":
            source = self.values[self.blueprint.inputs[0].name]
            if source.size != output.size:
                raise ShapeError(
                    f"{self.blueprint.wiring.describe(port.name)} gives shape {output.shape}, but an "
                    f"autoencoder must give back its input, of shape {source.shape}."
                )
            return ops.reshape(source, output.shape, output.lengths)
        target = ops.input_(target_name(port.name), feeds[target_name(port.name)])
        if port.task == "classes" and target.width == 1 < output.width:
            return compose.one_hot(target, output.width)
        return target


def lower(
    blueprint: Blueprint,
    steps: Mapping[str, int] | None = None,
    *,
    training: bool = False,
    stateful: bool = False,
) -> Graph:
    """Build the graph for sequence inputs padded to `steps`, by input name.

    With `stateful`, recurrent layers are fed their starting state, under the names in `ledger.carried`.
    """
    spec, wiring = blueprint.spec, blueprint.wiring
    graph = Graph(blueprint, {}, Ledger(spec.seed, stateful))
    ports = {port.name: port for port in blueprint.inputs}
    raw = {key: _fed(port, (steps or {}).get(key, nominal_steps(port))) for key, port in ports.items()}
    trends = {port.name: port.trend for port in blueprint.outputs if port.trend}
    for key, layer in wiring.layers.items():
        sources, states = [graph.values[source] for source in wiring.sources[key]], len(graph.ledger.carried)
        try:
            if key in ports:
                value = encoding.lower(raw[key]) if (encoding := ports[key].encoding) else raw[key]
            else:
                scope = _scope(spec, layer, key, graph.ledger, training)
                value = layer.connect(sources, scope)
            if key in trends:
                value = value + _line(trends[key], raw[blueprint.inputs[0].name])
            if not isinstance(value, Value) or not value.batched or not value.shape:
                raise SpecError(f"lower must return a Value computed from its input, not {value!r}.")
            if stateful and (
                layer.needs_whole_sequences
                or graph.ledger.fixed_steps
                or (len(graph.ledger.carried) == states and mixes_steps(sources, value))
            ):
                raise SpecError("it needs whole sequences, so the network cannot take them in pieces.")
        except (ShapeError, SpecError) as error:
            raise type(error)(f"{wiring.describe(key)}: {error}") from None
        graph.values[key] = value
    if (count := sum(declared.value.size for declared in graph.ledger.declarations.values())) > MAX_VALUES:
        raise SpecError(f"The network has {count:,} parameters, and the limit is {MAX_VALUES:,}.")
    if (count := graph.example_values) > MAX_EXAMPLE_VALUES:
        raise SpecError(
            f"One example would make {count:,} values on its way through the network, and the limit is "
            f"{MAX_EXAMPLE_VALUES:,}. Use a smaller input, or fewer or narrower layers."
        )
    return graph


def sketch(blueprint: Blueprint) -> Blueprint:
    """The blueprint with a stand-in size for each Output that awaits its own, so that it can be lowered."""
    heads = blueprint.wiring.heads
    waiting = [key for key, head in heads.items() if isinstance(head, Output) and not head.units]
    if not waiting:
        return blueprint
    return replace(
        blueprint, spec=blueprint.spec.with_layers({key: heads[key].replace(units=2) for key in waiting})
    )


def _fed(port: InputPort, steps: int) -> Value:
    lengths = ops.input_(lengths_name(port.name), (1,)) if port.sequence else None
    x = ops.input_(port.name, tuple(size or steps for size in port.shape), lengths)
    return msgspec.structs.replace(x, attrs={**x.attrs, "sparse": True}) if port.sparse and not lengths else x


def _line(trend: Trend, raw: Value) -> Value:
    days = ops.binary("fill", ops.take(raw, [trend.column] * len(trend.slopes)), trend.centre)
    return Scaling.of(trend.centre, trend.slopes, 0).lower(days)


def _scope(spec: NetworkSpec, layer: Layer, key: str, ledger: Ledger, training: bool) -> Scope:
    rule = Rule(
        key,
        layer.updater or spec.updater,
        _either(layer.l1, spec.l1),
        _either(layer.l2, spec.l2),
        _either(layer.weight_decay, spec.weight_decay),
        layer.clip or spec.clip,
    )
    init = layer.init or spec.init
    return Scope(ledger, key, training, rule, init if isinstance(init, Initializer) else None, layer.frozen)


def _either(own: T | None, inherited: T) -> T:
    return inherited if own is None else own
