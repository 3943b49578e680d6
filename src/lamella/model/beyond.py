"""The layers beyond a trunk, as a model that is fed with the trunk's results."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar

import msgspec

from lamella.engines.protocol import Engine, Feeds
from lamella.graph import ops
from lamella.graph.rewrite import rewrite
from lamella.graph.value import Value
from lamella.model.padding import Steps
from lamella.model.state import Model
from lamella.model.trunk import Trunk, feed_name
from lamella.nn.lowering import Graph
from lamella.nn.record import Arrays

T = TypeVar("T")


class Beyond(Model):
    """It has parameters of its own, which start from the seed. Layers keep their keys."""

    def __init__(self, whole: Model, trunk: Trunk) -> None:
        super().__init__(whole.blueprint, whole.placement)
        self._whole, self._trunk = whole, trunk

    def steps_of(self, feeds: Feeds) -> Steps:
        return ()

    def lowered(self, steps: Steps, *, training: bool = False, stateful: bool = False) -> Graph:
        return self.remember(("graph", training), functools.partial(self._cut, training))

    def _cut(self, training: bool) -> Graph:
        graph, trunk = self._whole.lowered((), training=training), self._trunk
        fed: dict[Value, Value] = {}
        for end in trunk.ends:
            fed.setdefault(graph.values[end], ops.input_(feed_name(end), graph.values[end].shape))
        keys = [key for key in graph.values if key not in trunk.inside or key in trunk.ends]
        updates = {name: x for name, x in graph.ledger.updates.items() if self._is_own(graph, name)}
        values = rewrite(
            [*(graph.values[key] for key in keys), *updates.values()], lambda node, _: fed.get(node, node)
        )
        ledger = msgspec.structs.replace(
            graph.ledger,
            declarations={
                name: x for name, x in graph.ledger.declarations.items() if self._is_own(graph, name)
            },
            updates=dict(zip(updates, values[len(keys) :], strict=True)),
        )
        return Graph(graph.blueprint, dict(zip(keys, values, strict=False)), ledger)

    def _is_own(self, graph: Graph, name: str) -> bool:
        return graph.ledger.declarations[name].layer not in self._trunk.inside


class Attached(Beyond):
    """It has the parameters of the whole model, so training it trains that, as listeners see it."""

    @property
    def engine(self) -> Engine:
        return self._whole.engine

    def write(self, params: Arrays) -> None:
        self._whole.write(params)

    def start_moments(self) -> None:
        self._whole.start_moments()

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._whole.remember(("beyond", key), make)  # A change of rate then reaches these graphs too.
