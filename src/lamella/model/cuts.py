"""The sharp thresholds in a table's numbers, each of which gets a narrow bin of its own.

Quantile bins blur a rule such as "above 6.0". A few small regression trees are grown on each half of the rows, and a
threshold counts only if both halves find it: noise does not repeat, and along a smooth slope the two cut elsewhere.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.nn.lowering import target_name, weights_name
from lamella.nn.preprocessing import Quantiles
from lamella.nn.record import Blueprint

Matrix = NDArray[np.float32]

_MOST_ROWS, _MOST_VALUES, _MOST_TARGETS, _MOST_CATEGORIES = 8000, 1 << 18, 8, 32
_TREES, _DEPTH, _SHRINKAGE, _FEWEST_IN_A_NODE = 3, 4, 0.7, 10
_SIGNIFICANT = 12  # A split's gain, in variances of one row's error. Noise gives about 1 at each place.
_WIDEST = 0.01  # the share of the rows that may lie between the two halves' thresholds


class Cut(NamedTuple):
    """A threshold between `low` and `high` in a column, and the squared error that it saves."""

    gain: float
    column: int
    low: float
    high: float


def asks_for_cuts(blueprint: Blueprint) -> int:
    """How many thresholds the first input's preprocessing may be given."""
    preprocess = blueprint.wiring.inputs[blueprint.inputs[0].name].preprocess or blueprint.spec.preprocess
    return preprocess.cuts if isinstance(preprocess, Quantiles) else 0


def with_cuts(blueprint: Blueprint, feeds: Feeds) -> Blueprint:
    """The blueprint with a bin for each of the strongest thresholds in its first input's numbers."""
    source, port = blueprint.inputs[0], blueprint.outputs[0]
    encoding, x, y = source.encoding, feeds[source.name], feeds.get(target_name(port.name))
    if encoding is None or encoding.scaling is None:
        return blueprint
    if not (encoding.bins and isinstance(x, np.ndarray) and y is not None and x.ndim == y.ndim == 2):
        return blueprint
    numbers = list(range(x.shape[1]) if encoding.numbers is None else encoding.numbers)
    rows = np.flatnonzero(feeds.get(weights_name(port.name), np.ones(len(x))))
    rows = np.random.default_rng(0).permutation(rows)[: min(_MOST_ROWS, max(_MOST_VALUES // x.shape[1], 200))]
    x, y = x[rows], y[rows]
    if port.task == "classes" and y.shape[1] == 1:
        commonest = np.argsort(-np.bincount(y.ravel().astype(np.intp)), kind="stable")
        y = y == commonest[: 1 if len(commonest) == 2 else None]
    filled = np.where(np.isnan(x[:, numbers]), encoding.fills or 0, x[:, numbers])
    # A threshold may hold within one category only, so the trees see those too.
    columns = np.column_stack([filled, *_indicators(x, encoding.categories)]).astype(np.float32)
    binned, medians = {number for number, _, _ in encoding.bins}, encoding.scaling.shift
    found = [
        cut for cut in shared_cuts(columns, y[:, :_MOST_TARGETS].astype(np.float32)) if cut.column in binned
    ]
    added = [
        (number, high, low) if high <= medians[number] else (number, low, high)
        for _, number, low, high in found[: asks_for_cuts(blueprint)]
    ]
    encoding = msgspec.structs.replace(encoding, bins=(*encoding.bins, *added))
    return replace(
        blueprint, inputs=(msgspec.structs.replace(source, encoding=encoding), *blueprint.inputs[1:])
    )


def shared_cuts(x: Matrix, y: Matrix) -> list[Cut]:
    """The thresholds that both the even and the odd rows have, the strongest first. Both arrays are (rows, some)."""
    if len(x) < 2 * _FEWEST_IN_A_NODE:
        return []
    even, odd = (list(_boosted(x[half::2], y[half::2])) for half in (0, 1))
    pairs = [_between(one, other, x) for one in even for other in odd if one.column == other.column]
    kept: list[Cut] = []
    for cut in sorted(pairs, reverse=True):
        values = x[:, cut.column]
        is_sharp = np.mean((cut.low < values) & (values < cut.high)) <= _WIDEST
        if is_sharp and not any(
            own.column == cut.column and own.low <= cut.high and cut.low <= own.high for own in kept
        ):
            kept.append(cut)
    return kept


def _between(one: Cut, other: Cut, x: Matrix) -> Cut:
    """What the two ranges have in common, or else what lies between them."""
    low, high = sorted([max(one.low, other.low), min(one.high, other.high)])
    if low == high:
        values = x[:, one.column]
        high = float(values[values > low].min())
    return Cut(min(one.gain, other.gain), one.column, low, high)


def _indicators(x: Matrix, categories: tuple[tuple[int, int], ...]) -> list[NDArray[np.bool_]]:
    """The one-hot columns that divide the rows most evenly."""
    columns = (x[:, column] == code for column, code in categories)
    return sorted(columns, key=lambda own: abs(2 * np.count_nonzero(own) - len(x)))[:_MOST_CATEGORIES]


def _boosted(x: Matrix, y: Matrix) -> Iterator[Cut]:
    """The splits of a few trees, each fitted to what those before it left."""
    columns, errors = np.ascontiguousarray(x.T), y - y.mean(axis=0)
    order = np.argsort(columns, axis=1, kind="stable")
    for _ in range(_TREES):
        least = _SIGNIFICANT * float(np.square(errors).sum()) / len(y) / y.shape[1] ** 0.5
        nodes = [(order, _DEPTH)]  # A node has its rows once for each column, in that column's order.
        while nodes:
            rows, depth = nodes.pop()
            cut = _best(columns, errors, rows) if depth and rows.shape[1] >= _FEWEST_IN_A_NODE else None
            if cut and cut.gain > least:
                yield cut
                below = (columns[cut.column] <= cut.low)[rows]
                nodes += [(rows[side].reshape(len(rows), -1), depth - 1) for side in (below, ~below)]
            else:
                errors[rows[0]] -= _SHRINKAGE * errors[rows[0]].mean(axis=0)


def _best(columns: Matrix, errors: Matrix, rows: NDArray[np.intp]) -> Cut:
    values, count = np.take_along_axis(columns, rows, axis=1), rows.shape[1]
    below = np.arange(1, count, dtype=np.float32)
    centred = (errors - errors[rows[0]].mean(axis=0)).T
    squares = sum(np.square(own[rows[:, :-1]].cumsum(axis=1)) for own in centred)
    gains = squares * (count / (below * (count - below))) * (values[:, 1:] > values[:, :-1])
    column, at = divmod(int(gains.argmax()), count - 1)
    return Cut(float(gains[column, at]), column, float(values[column, at]), float(values[column, at + 1]))
