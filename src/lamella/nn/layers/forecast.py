"""The layer that forecasts a series from a window of its past."""

from typing import Annotated

import msgspec
import numpy as np

from lamella.errors import ShapeError, SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.initializers import Constant
from lamella.nn.layers.base import SequenceLayer
from lamella.nn.linear_path import cells, linear_path
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Share, Whole

_LATEST, _SEASONS_BACK, _FEWEST_FOR_A_LEVEL = 4, 8, 14
_LEAST_SCALE, _SURPRISES, _FURTHEST = 1e-7, 3, 8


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
        linear: Start from a linear forecast, which the network then corrects. The first `fit` solves for it before
            its steps, if the layer stands between a scaled input and a `Loss`. Until then it is the last value.
        year: The positions of the sine and the cosine of the time of year, for the linear forecast.
        others: The positions of further numbers whose latest values the linear forecast reads.

    With `linear`, it takes the share `trust` of the correction. Without, its answer is a mixture of the network's, the
    last value and last season's, by the three shares of `blend`. Those start as 1 and as 1, 0, 0, and are not trained.
    """

    horizon: Count = 1
    target: Whole = 0
    seasons: Annotated[tuple[Count, ...], msgspec.Meta(max_length=4)] = ()
    calendar: tuple[Whole, ...] = ()
    ahead: tuple[Whole, ...] = ()
    ignored: tuple[Whole, ...] = ()
    units: Count = 64
    dropout: Share = 0.25
    linear: bool = False
    year: tuple[Whole, ...] = ()
    others: tuple[Whole, ...] = ()

    def check(self) -> None:
        if self.year and (len(self.year) != 2 or not self.linear):
            raise SpecError(
                "Forecast's year is two positions, a sine's and a cosine's, and needs linear=True."
            )

    def lower(self, x: Value, scope: Scope) -> Value:
        if (
            len(x.shape) != 2
            or max(self.target, *self.calendar, *self.ahead, *self.year, *self.others, 0) >= x.width
        ):
            raise ShapeError(f"it needs (time, features) with all the features that it names, not {x.shape}.")
        ops.check_listed(self.horizon * (len(self.ahead) + len(self.calendar) + _SEASONS_BACK))
        scope.ledger.fixed_steps = True
        window, x = x.shape[0], ops.reshape(compose.masked(x), x.shape)
        season = max((own for own in self.seasons if own <= window), default=1)
        values = cells(x, np.arange(window), [self.target], (window,))
        level = _mean_of_last(values, -(-_FEWEST_FOR_A_LEVEL // season) * season)
        scale = compose.mean(abs(values - compose.mean(values, -1)), -1) + _LEAST_SCALE
        past = (values - level) / scale
        usual, of_steps = self._of_steps(past, season)
        summary = _summary(past, season)
        if not self.linear:
            answer = ops.reshape(
                usual + self._correction(x, summary, of_steps, season, scope), (self.horizon,)
            )
            answer += _linear(summary, _zeroed(scope), "direct", self.horizon)
            return level + scale * self._blended(answer, past, season, scope)

        base, surprises, quick, alarm = linear_path(
            x, scope, self.horizon, self.target, ahead=self.ahead, year=self.year, others=self.others
        )
        # The network works in units of the linear forecast's usual error, which may be tiny beside the spread.
        reach, trust = scope.statistic("reach", (self.horizon, 1), 1), scope.statistic("trust", (1,), 1)
        usual = ops.reshape(compose.clip((base - level) / scale, -_FURTHEST, _FURTHEST), usual.shape)
        of_steps = ops.concat([_squashed((of_steps - usual) / reach), usual])
        latest = compose.columns(surprises, max(surprises.size - _SURPRISES, 0), surprises.size)
        correction = self._correction(x, ops.concat([summary, _squashed(latest)]), of_steps, season, scope)
        correction = ops.reshape(correction * reach, base.shape) * scale
        if scope.training:
            return base + correction
        return (base + correction * trust) * (1 - alarm) + quick * alarm

    def _correction(self, x: Value, summary: Value, of_steps: Value, season: int, scope: Scope) -> Value:
        """(horizon, 1) the network's answers, which start as 0."""
        of_steps = ops.concat([of_steps, *self._foreseen(x, season)])
        read = sorted({*range(x.width)} - {*self.ignored} | {self.target})
        latest = _squashed(cells(x, [x.shape[0] - 1], read, (-1,)))
        context = _linear(summary, scope, "summary", self.units)
        context += _linear(latest, scope, "latest", self.units)
        hidden = _linear(of_steps, scope, "steps", self.units)
        hidden += ops.reshape(context, (1, self.units)) + scope.parameter("places", hidden.shape, 0.0)
        hidden = _linear(self._activated(hidden, scope, "first"), scope, "hidden", self.units)
        hidden = self._activated(hidden + scope.parameter("bias", (self.units,), 0.0), scope, "second")
        return _linear(ops.concat([hidden, of_steps]), _zeroed(scope), "correction", 1)

    def _blended(self, answer: Value, past: Value, season: int, scope: Scope) -> Value:
        blend = scope.statistic("blend", (3,), [1, 0, 0])
        if scope.training:
            return answer
        naive = (ops.take(past, _lags(past.size, self.horizon, own, 1).tolist()) for own in (1, season))
        choices = ops.concat([ops.reshape(own, (self.horizon, 1)) for own in (answer, *naive)])
        return ops.reshape(ops.sum_(choices * blend, -1), (self.horizon,))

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
            parts.append(cells(x, before, self.calendar, (horizon, -1)))
        if self.ahead:
            own = window + np.arange(horizon)
            times = [own, own - 1, np.full(horizon, window - 1), before, before - season]
            rows = np.maximum(np.stack(times, axis=1) - horizon, 0)
            parts.append(compose.clip(cells(x, rows.ravel(), self.ahead, (horizon, -1)) * 0.5, -4, 4))
        return parts


def _lags(window: int, horizon: int, season: int, back: int) -> np.typing.NDArray[np.intp]:
    """(horizon,) where each step's like lies in the window, `back` seasons before its end."""
    return window - back * season + np.arange(horizon) % season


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


def _squashed(x: Value) -> Value:
    return ops.unary("tanh", x * 0.5)


def _zeroed(scope: Scope) -> Scope:
    return msgspec.structs.replace(scope, init=Constant(0))


def _linear(x: Value, scope: Scope, name: str, units: int) -> Value:
    return ops.matmul(x, scope.weight(name, (x.width, units)))
