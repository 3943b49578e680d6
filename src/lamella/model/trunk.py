"""The frozen first layers of a pretrained network, whose result for an example never changes."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.graph.value import Value, ancestry
from lamella.model import memo
from lamella.model.state import OF_THE_PARAMETERS, Model, row_count
from lamella.nn.lowering import lengths_name
from lamella.nn.record import Notes

BACKBONE = "backbone"
"""The note that marks a model as built on a pretrained network: its `name`, and the layer of its `features`."""

_WIDEST = 1 << 14  # Values for each example. More would take as much room as the pictures do.


def features_layer(notes: Mapping[str, Notes], keys: Sequence[str]) -> str | None:
    """The key of the layer that gives a pretrained network's features, if it is among these."""
    key = notes[BACKBONE].data.get("features") if BACKBONE in notes else None
    return key if key in keys else None


def feed_name(key: str) -> str:
    """The feed that holds what a trunk's layer gave."""
    return f"{key}:features"


class Trunk:
    """The layers with the keys `inside`, of which later layers read the `ends`."""

    def __init__(self, model: Model, ends: Sequence[str]) -> None:
        wiring, self.ends = model.blueprint.wiring, tuple(ends)
        self.inside = {key for end in ends for key in wiring.upstream(end)}
        later = {source for key in wiring.layers.keys() - self.inside for source in wiring.sources[key]}
        self._ports = [port for port in model.blueprint.inputs if port.name in self.inside]
        self._spent = {
            name for port in self._ports if port.name not in later for name in _feeds_of(port.name)
        }
        values = model.graph.values
        self.is_narrow = (
            sum(values[end].size for end in ends) <= _WIDEST
            and not any(values[key].lengths for key in later)
            and not later & self.inside - {*ends, *wiring.inputs}
            and not model.graph.ledger.losses
        )

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """The frozen layers of a pretrained network, if their results are few enough to keep."""
        if BACKBONE not in model.notes:
            return None
        return model.remember("trunk", functools.partial(cls._frozen, model))

    @classmethod
    def _frozen(cls, model: Model) -> Self | None:
        wiring, values = model.blueprint.wiring, model.lowered((), training=True).values
        random: set[Value] = set()
        for node in ancestry(values.values()):
            if node.op in ("dropout", "uniform") or not random.isdisjoint(node.inputs):
                random.add(node)
        fixed = set(wiring.inputs)
        for key, layer in wiring.layers.items():
            if layer.frozen and values[key] not in random and fixed.issuperset(wiring.sources[key]):
                fixed.add(key)
        fixed -= set(wiring.outputs)
        read = {source for key, sources in wiring.sources.items() if key not in fixed for source in sources}
        ends = [key for key in wiring.positions if key in fixed & read and key not in wiring.inputs]
        return trunk if ends and (trunk := cls(model, ends)).is_narrow else None

    def passed(self, model: Model, feeds: Feeds) -> dict[str, NDArray[Any]]:
        """The feeds with the trunk's results in place of its inputs."""
        names = [name for port in self._ports for name in _feeds_of(port.name) if name in feeds]

        def compute(rows: NDArray[np.intp]) -> list[NDArray[np.float32]]:
            some = feeds if len(rows) == row_count(feeds) else {name: x[rows] for name, x in feeds.items()}
            return model.predictor(model.steps_of(some), self.ends)(some)

        if kept := memo.current():
            identities = model.remember(OF_THE_PARAMETERS, dict[tuple[str, ...], bytes])
            identity = identities[self.ends] = identities.get(self.ends) or self._identity(model)
            results = kept.results(identity, memo.row_digests({name: feeds[name] for name in names}), compute)
        else:
            results = compute(np.arange(row_count(feeds)))
        rest = {name: x for name, x in feeds.items() if name not in self._spent}
        return rest | dict(zip(map(feed_name, self.ends), results, strict=True))

    def _identity(self, model: Model) -> bytes:
        wiring, declared = model.blueprint.wiring, model.graph.ledger.declarations
        layers = [
            (key, wiring.sources[key], wiring.layers[key]) for key in wiring.layers if key in self.inside
        ]
        form = (
            layers,
            self.ends,
            [(port.shape, port.encoding) for port in self._ports],
            model.placement.engine,
        )
        names = [name for name in declared if declared[name].layer in self.inside]
        return memo.digest(repr(form), (model.engine.read([name])[name] for name in names))


def _feeds_of(port: str) -> tuple[str, str]:
    return port, lengths_name(port)
