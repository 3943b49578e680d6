"""Sparing a network the padding of uneven sequences: rows go through it cut to a few lengths."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.sparse import Entries
from lamella.engines import is_native
from lamella.engines.native.division import cost
from lamella.engines.protocol import Feeds
from lamella.graph.value import ancestry
from lamella.model.pieces import in_pieces
from lamella.nn.lowering import lengths_name, target_name, weights_name

if TYPE_CHECKING:
    from lamella.model.state import Model

Whole = NDArray[np.intp]

# In multiply-adds for each op of a graph: about what it takes to plan it for one more length, or to compile it.
_PLANNING, _COMPILING = 1e6, 1e9
_MOST_SIZES = 12


class Lengths(NamedTuple):
    """The sequences of some feeds.

    ports: the inputs whose padding can be cut. They are padded to `steps` at most.
    of_rows: (rows,) the steps that each example needs.
    price: how many steps of one example cost as much as a plan for a further length.
    """

    ports: tuple[str, ...]
    steps: int
    of_rows: Whole
    price: float

    @classmethod
    def of(cls, model: "Model", feeds: Feeds) -> "Lengths | None":
        """None if there is no padding to cut."""
        padded = dict(model.steps_of(feeds))
        free = (port.name for port in model.blueprint.inputs if port.name in padded and port.shape[0] is None)
        if not (ports := tuple(name for name in free if not isinstance(feeds[name], Entries))):
            return None
        needed, steps = (
            np.max([feeds[lengths_name(name)][:, 0] for name in ports], axis=0),
            max(map(padded.__getitem__, ports)),
        )
        if needed.min() == steps:
            return None

        def price() -> float:
            nodes = [
                node
                for node in ancestry(model.lowered(model.steps_of(feeds)).values.values())
                if node.batched
            ]
            return _PLANNING * len(nodes) * steps / max(sum(map(cost, nodes)), 1)

        return cls(ports, steps, needed.astype(np.intp), model.remember(("price", *padded.items()), price))

    def sizes(self, model: "Model", needed: Whole, times: float = 1, compiles: bool = True) -> Whole:
        """The best lengths, ascending, for examples that need these steps and each stand for so many `times`."""
        price = (
            self.price
            / times
            * (_COMPILING / _PLANNING if compiles and not is_native(model.placement.engine) else 1)
        )
        if (self.steps - needed).sum() <= price:
            return np.array([self.steps])
        rungs, counts = np.unique(np.minimum(rung(needed), self.steps), return_counts=True)
        while len(sizes := _cheapest(rungs, counts, price)) > _MOST_SIZES:
            price *= 2
        return sizes

    def cut(self, model: "Model", feeds: Feeds, rows: Whole, size: int) -> Feeds:
        """These rows with at most `size` steps, and their targets and weights to match."""
        steps = self._cut_steps(model, feeds, size)
        ends = {name: count for name, count in steps if name in self.ports}
        before, after = model.lowered(model.steps_of(feeds)).values, model.lowered(steps).values
        for key in model.blueprint.wiring.heads:
            for name in (target_name(key), weights_name(key)):
                if after[key].lengths and name in feeds and feeds[name].shape[1] == before[key].shape[0]:
                    ends[name] = after[key].shape[0]
        return {name: x[:, : ends[name]][rows] if name in ends else x[rows] for name, x in feeds.items()}

    def _cut_steps(self, model: "Model", feeds: Feeds, size: int) -> tuple[tuple[str, int], ...]:
        return tuple(
            (name, min(count, size) if name in self.ports else count) for name, count in model.steps_of(feeds)
        )


def rung(lengths: Whole) -> Whole:
    """Each length rounded up to one of 1 to 8, 10, 12, 14, 16, 20, 24 and so on, so that plans are used again."""
    unit = 1 << np.maximum(np.frexp(lengths - 1)[1].astype(np.intp) - 3, 0)
    return np.asarray(np.maximum(-(-lengths // unit) * unit, 1))


def _cheapest(rungs: Whole, counts: Whole, price: float) -> Whole:
    """Those of the ascending `rungs` that make the padded steps, plus a price for each, the fewest."""
    below, best, previous = np.append(0, np.cumsum(counts)), np.zeros(len(rungs) + 1), []
    for end, size in enumerate(rungs, 1):
        totals = best[:end] + (below[end] - below[:end]) * size + price
        previous.append(int(totals.argmin()))
        best[end] = totals[previous[-1]]
    ends = [len(rungs)]
    while previous[ends[-1] - 1]:
        ends.append(previous[ends[-1] - 1])
    return rungs.take([end - 1 for end in reversed(ends)])


def groups(model: "Model", feeds: Feeds) -> Iterator[tuple[Whole | None, Feeds]]:
    """The rows of like length with their feeds, cut short; or None and the feeds, where that would not pay."""
    lengths = Lengths.of(model, feeds)
    if lengths is None or (sizes := lengths.sizes(model, lengths.of_rows))[0] == lengths.steps:
        yield None, feeds
        return
    places = np.searchsorted(sizes, lengths.of_rows)
    for place, size in enumerate(sizes.tolist()):
        rows = np.flatnonzero(places == place)
        yield rows, lengths.cut(model, feeds, rows, size)


def by_length(model: "Model", keys: tuple[str, ...], feeds: Feeds) -> list[NDArray[np.float32]]:
    """What `model.padded_predictor` gives, a group at a time."""
    if (whole := in_pieces(model, keys, feeds)) is not None:
        return whole
    results: list[NDArray[np.float32]] = []
    for rows, some in groups(model, feeds):
        parts = model.padded_predictor(model.steps_of(some), keys)(some)
        if rows is None:
            return parts
        if not results:
            count, wanted = (
                len(next(iter(feeds.values()))),
                model.lowered(model.steps_of(feeds)).results(keys),
            )
            results = [np.zeros((count, *value.shape), np.float32) for value in wanted]
        for result, part in zip(results, parts, strict=True):
            place: tuple[Any, ...] = (rows, *map(slice, part.shape[1:]))
            result[place] = part
    return results
