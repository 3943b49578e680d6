"""What a table's dates can say about later rows, as backtests of a linear model show it.

A network can tell from the date alone how each stretch of the past went, and rows drawn at random reward that.
Only later rows show whether the level lasts, the slope goes on, or the seasons come back.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.engines import open_engine
from lamella.engines.protocol import Feeds
from lamella.graph import ops
from lamella.nn.encoding import Encoding, Scaling
from lamella.nn.lowering import target_name, weights_name
from lamella.nn.record import Blueprint, InputPort, Trend
from lamella.nn.statistics import Floats

_FEWEST_DATES, _MOST_ROWS, _MOST_VALUES, _MOST_COLUMNS = 20, 10_000, 1 << 22, 200
_MOST_CLASSES, _MOST_RAMPS = 20, 20
_PERIODS, _FIRST_TESTED, _AHEAD = 10, 4, 2
_TWINS = 0.95  # Dates that correlate so well, as an order's and its delivery's do, stand in for each other.
_HARMLESS = 0.005  # of the squared error

Parts = frozenset[str]


class Backtest:
    """Ridge regressions of `y` on `base` and any of the named parts, for rows in the order of time."""

    def __init__(self, base: Floats, parts: dict[str, Floats], y: Floats, weights: Floats) -> None:
        blocks = {"constant": np.ones((len(y), 1)), "base": base, **parts, "y": y}
        self._names = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
        rows = np.hstack(list(blocks.values())) * np.sqrt(weights / weights.mean())[:, None]
        self._rows, self._products = len(rows), np.array([x.T @ x for x in np.array_split(rows, _PERIODS)])

    def errors(self, parts: Parts) -> Floats:
        """The squared errors on the rows that follow each of several dates, given those before it."""
        starts = range(_FIRST_TESTED, _PERIODS)
        return np.array([self._error(parts, slice(at), slice(at, at + _AHEAD)) for at in starts])

    def explain(self, parts: Parts) -> bool:
        """Whether the parts fit the past better than noise would."""
        given, without = (self._error(some, slice(None), slice(None)) for some in (parts, Parts()))
        columns = int(np.isin(self._names, list(parts)).sum())
        # Noise explains a share of about columns / rows, and seldom as much as this.
        return given < without * (1 - (2 * columns + 8) / self._rows)

    def slopes(self, parts: Parts) -> Floats:
        """The weights of the part "slope", for each column of y."""
        return np.asarray(self._weights(parts, slice(None))[self._names == "slope"][0])

    def _weights(self, parts: Parts, periods: slice) -> Floats:
        """(columns, y's columns), such that the rows times these are the errors."""
        used, y = np.isin(self._names, ["constant", "base", *parts]), self._names == "y"
        products, weights = self._products[periods].sum(axis=0), np.zeros((len(y), y.sum()))
        penalty = np.diag(np.where(np.isin(self._names[used], ["constant", "slope"]), 1e-6, 1))
        weights[used] = np.linalg.solve(products[used][:, used] + penalty, products[used][:, y])
        weights[y] = -np.eye(y.sum())
        return weights

    def _error(self, parts: Parts, fitted: slice, tested: slice) -> float:
        weights = self._weights(parts, fitted)
        return float((weights * (self._products[tested].sum(axis=0) @ weights)).sum())


class _Dates(NamedTuple):
    """Places among the features: the days of the leading date, of it and its twins, and their yearly cycles."""

    lead: int
    days: list[int]
    seasons: list[int]
    orders_rows: bool


def with_trend(blueprint: Blueprint, feeds: Feeds) -> Blueprint:
    """The blueprint with the dates that mislead switched off, and any slope that lasts added to the answers."""
    source, port = blueprint.inputs[0], blueprint.outputs[0]
    encoding, x, y = source.encoding, feeds[source.name], feeds[target_name(port.name)]
    if not (encoding and encoding.scaling and encoding.numbers and (dates := _dates(source, x, y))):
        return blueprint
    weights = feeds.get(weights_name(port.name), np.ones(len(x))).ravel()
    rows = np.flatnonzero(~np.isnan(x[:, dates.days]).any(axis=1) & (weights > 0))
    if len(np.unique(x[rows, dates.lead])) < _FEWEST_DATES:
        return blueprint
    sources = np.array(encoding.sources(x.shape[1]))
    rows = rows[np.argsort(x[rows, dates.lead], kind="stable")]
    rows = rows[:: -(-len(rows) // min(_MOST_ROWS, max(_MOST_VALUES // len(sources), 200)))]
    x, y, days = x[rows], y[rows], x[rows, dates.lead].astype(float)
    if port.task == "classes" and y.shape[1] == 1:
        y = y == np.argsort(-np.bincount(y.ravel().astype(np.intp)), kind="stable")[:_MOST_CLASSES]
    graph = encoding.lower(ops.input_("x", x.shape[1:]))
    encoded = open_engine("native", [], 1).predictor([graph])({"x": x})[0].astype(float)
    count = min(_MOST_RAMPS, len(days) // 10)  # Given too few, a step would be taken for a season.
    ramps = (np.searchsorted(days, days)[:, None] * count / len(days) - np.arange(count)).clip(0, 1)
    lags = x[:, [at for at in dates.days if at != dates.lead]] - days[:, None]
    parts = {
        "slope": _standard(days[:, None]),
        "level": np.hstack([ramps, _standard(lags)]),
        "seasons": encoded[:, np.isin(sources, dates.seasons)],
    }
    base = _likeliest(encoded[:, ~np.isin(sources, dates.days + dates.seasons)], y)
    backtest = Backtest(base, parts, y, weights[rows])
    if not (backtest.explain(Parts(parts)) or backtest.explain(Parts({"slope"}))):
        return blueprint  # There is little to mislead, and the date may matter together with other columns.
    kept = _chosen(backtest, may_slope=port.scaling is not None)
    if port.scaling and "slope" in kept:
        # Rounded, so that the order in which products were summed cannot show.
        slopes = np.array([float(f"{slope:.6g}") for slope in backtest.slopes(kept) / days.std()])
        spread = (y - np.outer(days - days.mean(), slopes)).std(axis=0).clip(1e-3, 1)  # what is left to learn
        trend = Trend(dates.lead, float(days.mean()), tuple((slopes / spread).tolist()))
        scaling = Scaling.of(port.scaling.shift, port.scaling.scale / spread, 0)
        port = msgspec.structs.replace(port, scaling=scaling, trend=trend)
    unused = {"level": dates.days, "seasons": dates.seasons} if dates.orders_rows else {}
    off = [at for part, places in unused.items() if part not in kept for at in places]
    # Its ramps alone hold the latest level. The lag between twins is to be had only from their numbers.
    held = (
        dates.days
        if len(dates.days) == 1 and any(encoding.numbers[own[0]] == dates.lead for own in encoding.bins)
        else []
    )
    source = msgspec.structs.replace(source, encoding=_without(encoding, off + held, off))
    return replace(blueprint, inputs=(source, *blueprint.inputs[1:]), outputs=(port, *blueprint.outputs[1:]))


def _dates(port: InputPort, x: Floats, y: Floats) -> _Dates | None:
    """Led by the date that orders the rows, or else by the one that the target follows most."""
    places = {(own.column, own.name.removeprefix(own.column)): at for at, own in enumerate(port.features)}
    days = {column: at for (column, part), at in places.items() if part == " (days)"}
    if not days or not port.schema or port.schema.form != "table" or y.ndim != 2:
        return None
    scores, time = _standard(x[:, list(days.values())]), port.schema.describe()["time"]
    lead = list(days).index(time) if time in days else int(np.abs(scores.T @ y).sum(axis=1).argmax())
    twins = list(itertools.compress(days, scores.T @ scores[:, lead] >= _TWINS * len(x)))
    seasons = [at for (column, part), at in places.items() if column in twins and part.startswith(" (year ")]
    return _Dates(list(days.values())[lead], [days[name] for name in twins], seasons, time in days)


def _chosen(backtest: Backtest, may_slope: bool) -> Parts:
    """The parts that predict later rows best, with any that do them no harm."""
    choices = [Parts({"level", "seasons"}), Parts({"level"}), Parts({"seasons"}), Parts()]

    def best(more: Parts) -> tuple[Parts, Floats]:
        errors = {parts | more: backtest.errors(parts | more) for parts in choices}
        return min(errors.items(), key=lambda each: each[1].sum() * (1 - _HARMLESS * len(each[0])))

    flat, errors = best(Parts())
    sloped, own = best(Parts({"slope"}))
    # A random walk, too, seems to have a slope at times.
    return sloped if may_slope and own.sum() < errors.sum() and (own >= errors).sum() <= 1 else flat


def _standard(x: NDArray[np.floating]) -> Floats:
    """Each column with mean 0 and deviation 1. Gaps and constants give 0."""
    known = ~np.isnan(x)
    centred = np.where(known, x - np.nansum(x, axis=0, dtype=float) / np.maximum(known.sum(axis=0), 1), 0)
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-9))


def _likeliest(x: Floats, y: Floats) -> Floats:
    """As many of the columns as can be fitted quickly and soundly: those that correlate most with y."""
    strengths = np.square(_standard(x).T @ y).sum(axis=1)
    return x[:, np.argsort(-strengths, kind="stable")[: min(_MOST_COLUMNS, len(x) // 10)]]


def _without(encoding: Encoding, scaled: list[int], binned: list[int]) -> Encoding:
    """With some columns scaled to 0, and without the ramps of some."""
    scaling = encoding.scaling
    assert scaling and encoding.numbers
    scale = np.where(np.isin(encoding.numbers, scaled), 0, scaling.scale)
    bins = tuple(own for own in encoding.bins if encoding.numbers[own[0]] not in binned)
    return msgspec.structs.replace(
        encoding, scaling=Scaling.of(scaling.shift, scale, scaling.offset), bins=bins
    )
