"""The linear part of a forecast. Its weights are statistics, which `model/linear_fit.py` solves for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.scope import Scope

DIAL = 96
"""The effect of the time of year is interpolated between so many points."""

BEND, OUTLIER = 0.7, 3.0
"""A known number's effect may bend this many deviations from its mean. An outlier is so many mean surprises off."""

LEADS, MOST_LEAD = 3, 6.0
"""How many of the other columns' latest rows are read, and up to how many deviations from their means."""

LEAST, MOST_LOG = 1e-8, 10.0
_MOST_READ, _MOST_CHECKED = 720, 56


class Shape(NamedTuple):
    """Which values the path reads. `known` counts the features that are known ahead."""

    window: int
    horizon: int
    known: int

    @property
    def span(self) -> int:
        """How many of the latest values. Nothing is known of a window's first rows, so they go if it can spare them."""
        spared = self.horizon if self.known and self.window >= 3 * self.horizon else 0
        return min(self.window - spared, _MOST_READ)

    @property
    def checked(self) -> int:
        """How many of those are checked for outliers."""
        return min(self.span, _MOST_CHECKED)

    def rows(self, shift: int) -> NDArray[np.intp]:
        """(span + horizon,) the rows that hold what is known of each time, `shift` steps later."""
        rows = np.arange(-self.span, self.horizon) + self.window - self.horizon
        return np.asarray(np.clip(rows + shift, 0, self.window - 1))


class Linear(NamedTuple):
    """forecast: (horizon,). surprises: how far each of the latest values is off, in mean surprises.

    quick: a forecast that follows changes much sooner. alarm: (1,) rises from 0 to 1 as the two part further than they
    did in training, as after a jump in the level.
    """

    forecast: Value
    surprises: Value
    quick: Value
    alarm: Value


class _Filtered(NamedTuple):
    forecast: Value
    surprises: Value
    typical: Value


def linear_path(
    x: Value,
    scope: Scope,
    horizon: int,
    target: int,
    *,
    ahead: Sequence[int],
    year: Sequence[int],
    others: Sequence[int],
) -> Linear:
    """For a (window, features) sequence: a mixture of a forecast of the values and one of their logarithms."""
    shape = Shape(x.shape[0], horizon, len(ahead))
    past = cells(x, np.arange(shape.window - shape.span, shape.window), [target], (shape.span,))
    known = dial = None
    if ahead:
        known = _known(x, ahead, shape)
    if year:
        angle = cells(x, [shape.window - 1], year, (2,))
        hands, bias = scope.statistic("dial", (2, DIAL), 0), scope.statistic("dial_bias", (DIAL,), 0)
        dial = ops.softmax(ops.matmul(angle, hands, bias))

    zero, shift, share, by_size, fixed = (
        scope.statistic(name, (1,), start)
        for name, start in {"zero": 0, "shift": 1, "log_share": 0, "by_size": 0, "fixed_size": 0}.items()
    )
    size = compose.mean(abs(past - zero), -1) + LEAST
    unit = size * by_size + fixed
    plain, quick = (
        _filtered(past, unit, known, dial, shape, scope.within(own)) for own in ("plain", "quick")
    )
    logs = ops.unary("log", ops.unary("relu", (past - zero) / size) + shift)
    logged = _filtered(logs, ops.constant(1.0), known, dial, shape, scope.within("log"))
    restored = (ops.unary("exp", ops.binary("minimum", logged.forecast, MOST_LOG)) - shift) * size + zero
    forecast = plain.forecast + (restored - plain.forecast) * share
    surprises = plain.surprises + (logged.surprises - plain.surprises) * share

    # A mean of roots hardly feels the few large surprises at the jump itself.
    noise = compose.mean(ops.unary("sqrt", abs(quick.surprises)), -1) ** 2 * quick.typical + LEAST
    apart = compose.mean(abs(forecast - quick.forecast), -1) / noise
    alarm = compose.clip((apart * scope.statistic("alert", (1,), 0) - 1) * 2, 0, 1)
    if others:
        rows = cells(x, np.maximum(shape.window - 1 - np.arange(LEADS), 0), others, (-1, len(others)))
        means = compose.mean(ops.take(x, others), 0)
        leads = ops.reshape(compose.clip(rows - means, -MOST_LEAD, MOST_LEAD), (rows.size,))
        forecast += ops.matmul(leads, scope.statistic("leads", (leads.size, horizon), 0)) * unit
    return Linear(forecast, surprises, quick.forecast, alarm)


def cells(x: Value, rows: ArrayLike, columns: Sequence[int], shape: tuple[int, ...]) -> Value:
    """These columns of these rows, in a shape of which one size may be -1."""
    places = np.add.outer(np.asarray(rows) * x.width, np.array(columns)).reshape(shape)
    return ops.reshape(ops.take(ops.reshape(x, (x.size,)), places.ravel().tolist()), places.shape)


def _known(x: Value, ahead: Sequence[int], shape: Shape) -> Value:
    """(regressors, span + horizon) each known value, those a step before and after, and its two bends."""
    times = shape.span + shape.horizon
    ops.check_listed(times * len(ahead))
    flat = ops.reshape(x, (x.size,))
    now, before, after = (
        ops.take(flat, np.add.outer(ahead, shape.rows(by) * x.width).ravel().tolist()) for by in (0, -1, 1)
    )
    known = ops.concat([now, before, after, *(ops.unary("relu", own - BEND) for own in (now, -now))])
    return ops.reshape(known, (5 * len(ahead), times))


def _filtered(
    past: Value, unit: Value, known: Value | None, dial: Value | None, shape: Shape, scope: Scope
) -> _Filtered:
    """Take the effects of what is known out of the past, carry the rest forward, and put those of the future in."""
    span, horizon, width = shape.span, shape.horizon, shape.horizon + shape.checked
    later: Value | float = 0.0
    if known is not None:
        effects = ops.sum_(known * scope.statistic("known", (known.shape[0], 1), 0), 0)
        effects = ops.reshape(effects, (span + horizon,)) * unit
        past, later = past - compose.columns(effects, 0, span), compose.columns(effects, span, span + horizon)
    last, regular = compose.columns(past, span - 1, span), scope.statistic("drift", (width,), 0)
    if dial is not None:
        regular = ops.matmul(dial, scope.statistic("year", (DIAL, width), 0), regular)
    found = ops.matmul(past - last, scope.statistic("lags", (span, width), 0)) + regular * unit
    surprises = compose.columns(found, horizon, width)
    typical = compose.mean(abs(surprises), -1) + LEAST
    surprises /= typical
    excess = (surprises - compose.clip(surprises, -OUTLIER, OUTLIER)) * typical
    undone = ops.matmul(excess, scope.statistic("outliers", (shape.checked, horizon), 0))
    return _Filtered(last + compose.columns(found, 0, horizon) + later - undone, surprises, typical)
