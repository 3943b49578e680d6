"""The layer that forecasts a series from a window of its past."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.initializers import Constant
from lamella.nn.layers.base import SequenceLayer
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Share, Whole

_LATEST, _SEASONS_BACK, _FEWEST_FOR_A_LEVEL = 4, 8, 14
_LEAST_SCALE = 1e-7


class Forecast(SequenceLayer):
    """Windows of one length, (time, features), to the next values of one of its features, (horizon,).

    The window is scaled by its own level and spread, so the layer serves series of any size, and levels that it has
    never seen. One small network answers for every step. It reads the latest row, a summary of the window, and what
    belongs to that step: its values in earlier seasons, its place in the calendar, and what is known of it.

    Args:
        horizon: How many steps to forecast.
        target: The position of the feature to forecast, among the preprocessed ones, where numbers come first.
        seasons: After how many steps the series repeats itself, the shortest first.
        calendar: The positions of the features that tell the time.
        ahead: The positions of those whose values are of `horizon` steps later.
        ignored: The positions of those that it does not read.
        units: The width of its two hidden layers.
        dropout: The share of their values that is dropped in training.

    Its answer is a mixture of that network's, the last value and last season's, by the three shares of `blend`.
    Those start as 1, 0, 0, and are not trained.
    """

    horizon: Count = 1
    target: Whole = 0
    seasons: Annotated[tuple[Count, ...], msgspec.Meta(max_length=4)] = ()
    calendar: tuple[Whole, ...] = ()
    ahead: tuple[Whole, ...] = ()
    ignored: tuple[Whole, ...] = ()
    units: Count = 64
    dropout: Share = 0.25

    def lower(self, x: Value, scope: Scope) -> Value:
        if len(x.shape) != 2 or max(self.target, *self.calendar, *self.ahead, 0) >= x.width:
            raise ShapeError(f"it needs (time, features) with all the features that it names, not {x.shape}.")
        ops.check_listed(self.horizon * (len(self.ahead) + len(self.calendar) + _SEASONS_BACK))
        scope.ledger.fixed_steps = True
        (window, width), x = x.shape, ops.reshape(compose.masked(x), x.shape)
        season = max((own for own in self.seasons if own <= window), default=1)
        past = _cells(x, np.arange(window), [self.target], (window,))
        level = _mean_of_last(past, -(-_FEWEST_FOR_A_LEVEL // season) * season)
        scale = compose.mean(abs(past - compose.mean(past, -1)), -1) + _LEAST_SCALE
        past = (past - level) / scale
        usual, of_steps = self._of_steps(past, season)
        summary, of_steps = _summary(past, season), ops.concat([of_steps, *self._foreseen(x, season)])

        read = sorted({*range(width)} - {*self.ignored} | {self.target})
        latest = ops.unary("tanh", _cells(x, [window - 1], read, (-1,)) * 0.5)
        context = _linear(summary, scope, "summary", self.units) + _linear(
            latest, scope, "latest", self.units
        )
        hidden = _linear(of_steps, scope, "steps", self.units)
        hidden += ops.reshape(context, (1, self.units)) + scope.parameter("places", hidden.shape, 0.0)
        hidden = self._activated(hidden, scope, "first")
        hidden = self._activated(
            _linear(hidden, scope, "hidden", self.units) + scope.parameter("bias", (self.units,), 0.0),
            scope,
            "second",
        )
        # What is added to the usual shape of a season starts as nothing.
        zeroed = msgspec.structs.replace(scope, init=Constant(0))
        correction = _linear(ops.concat([hidden, of_steps]), zeroed, "correction", 1)
        answer = ops.reshape(usual + correction, (self.horizon,))
        answer += _linear(summary, zeroed, "direct", self.horizon)

        blend = scope.statistic("blend", (3,), [1, 0, 0])
        if not scope.training:
            naive = (ops.take(past, _lags(window, self.horizon, own, 1).tolist()) for own in (1, season))
            choices = ops.concat([ops.reshape(own, (self.horizon, 1)) for own in (answer, *naive)])
            answer = ops.reshape(ops.sum_(choices * blend, -1), (self.horizon,))
        return level + scale * answer

    def _activated(self, x: Value, scope: Scope, name: str) -> Value:
        x = compose.activate("gelu", x)
        return ops.dropout(x, self.dropout, scope.random_key(name)) if scope.training and self.dropout else x

    def _of_steps(self, past: Value, season: int) -> tuple[Value, Value]:
        """For each step: its mean over the last seasons, moved to the latest level; and that beside its lags."""
        window, parts = past.size, []
        for own in [*(own for own in self.seasons if own < season), season]:
            backs = range(1, min(window // own, _SEASONS_BACK) + 1)
            places = np.stack([_lags(window, self.horizon, own, back) for back in backs], axis=1)
            lags = ops.reshape(ops.take(past, places.ravel().tolist()), places.shape)
            usual = compose.mean(lags, -1) - ops.reshape(_mean_of_last(past, len(backs) * own), (1, 1))
            parts += [lags, usual]
        return usual, ops.concat(parts)

    def _foreseen(self, x: Value, season: int) -> list[Value]:
        """For each step: the calendar of a season before; and what is known of it, the step before and its lags."""
        window, horizon = x.shape[0], self.horizon
        before, parts = _lags(window, horizon, season, 1), []
        if self.calendar:
            parts.append(_cells(x, before, self.calendar, (horizon, -1)))
        if self.ahead:
            own = window + np.arange(horizon)
            times = [own, own - 1, np.full(horizon, window - 1), before, before - season]
            rows = np.maximum(np.stack(times, axis=1) - horizon, 0)
            parts.append(compose.clip(_cells(x, rows.ravel(), self.ahead, (horizon, -1)) * 0.5, -4, 4))
        return parts


def _lags(window: int, horizon: int, season: int, back: int) -> np.typing.NDArray[np.intp]:
    """(horizon,) where each step's like lies in the window, `back` seasons before its end."""
    return window - back * season + np.arange(horizon) % season


def _cells(x: Value, rows: ArrayLike, columns: Sequence[int], shape: tuple[int, ...]) -> Value:
    """These columns of these rows, in a shape whose last size may be -1."""
    places = np.add.outer(np.asarray(rows) * x.width, np.array(columns)).reshape(shape)
    return ops.reshape(ops.take(ops.reshape(x, (x.size,)), places.ravel().tolist()), places.shape)


def _mean_of_last(past: Value, count: int) -> Value:
    return compose.mean(compose.columns(past, max(past.size - count, 0), past.size), -1)


def _summary(past: Value, season: int) -> Value:
    """The latest values, how they differ from a season before, and the means of ever longer stretches."""
    window = past.size
    parts = [compose.columns(past, max(window - _LATEST, 0), window)]
    if season > 1 and (count := min(window - season, _LATEST)):
        earlier = compose.columns(past, window - season - count, window - season)
        parts.append(compose.columns(past, window - count, window) - earlier)
    stretches = [1 << power for power in range(3, 12) if 1 << power < window]
    return ops.concat([*parts, *(_mean_of_last(past, count) for count in (*stretches, window))])


def _linear(x: Value, scope: Scope, name: str, units: int) -> Value:
    return ops.matmul(x, scope.weight(name, (x.width, units)))
