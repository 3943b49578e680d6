"""How large a model's errors tend to be, as a product of one factor for each thing that drives them."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.model.blas import one_blas_thread

Floats = NDArray[np.float64]

_BINS, _MOST_LEVELS, _MOST_EFFECTS = 8, 24, 10
_PENALTY = 10.0  # As if a factor were expected to change by about a third from one knot to the next.
_FOLDS, _ROUNDS = 5, 12


class Effect(msgspec.Struct, frozen=True):
    """The logarithm of one driver's factor: `values` at the `knots`, straight between them, and `gap` for NaN."""

    driver: Annotated[int, msgspec.Meta(ge=0)]
    knots: Annotated[tuple[float, ...], msgspec.Meta(min_length=1)]
    values: tuple[float, ...]
    gap: float

    def __post_init__(self) -> None:
        if len(self.knots) != len(self.values):
            raise ValueError("an effect needs one value for each knot")

    def at(self, x: NDArray[Any]) -> Floats:
        """For these values of the driver."""
        return np.where(np.isnan(x), self.gap, np.interp(x, self.knots, self.values))


class Spread(msgspec.Struct, frozen=True):
    """The expected size of an error is exp(`base` + the effects), with the exponent held within `bounds`."""

    base: float
    effects: tuple[Effect, ...]
    bounds: tuple[float, float]

    def at(self, drivers: Sequence[NDArray[Any]]) -> Floats:
        """Drivers broadcast to the shape of the first, as the result does."""
        logs = np.full(drivers[0].shape, self.base)
        for effect in self.effects:
            logs += effect.at(drivers[effect.driver])
        return np.asarray(np.exp(np.clip(logs, *self.bounds)))

    @classmethod
    @one_blas_thread()
    def fit(
        cls, drivers: Sequence[NDArray[Any]], sizes: Floats, repeats: float = 1.0
    ) -> "tuple[Spread, Floats]":
        """The spread of (rows,) `sizes`, and for each row what a spread that was fitted without it expects.

        repeats: how many rows tell of one event, as the forecasts of one day from several windows do.
        """
        knots = [_knots(driver) for driver in drivers]
        bins = [
            np.where(np.isnan(x), len(own), np.searchsorted((own[1:] + own[:-1]) / 2, x))
            for x, own in zip(drivers, knots, strict=True)
        ]
        sizes = np.minimum(sizes, np.quantile(sizes, 0.995) or np.inf)  # One wild error is no pattern.
        sizes = np.maximum(sizes, 1e-3 * sizes.mean() or 1e-30)

        def fitted(rows: NDArray[np.bool_]) -> "Spread":
            chosen = _telling([own[rows] for own in bins], sizes[rows], repeats)
            return cls._regressed({at: (drivers[at][rows], knots[at]) for at in chosen}, sizes[rows], repeats)

        # Folds are stretches, since neighbouring rows of a series have like errors.
        fold, expected = np.arange(len(sizes)) * _FOLDS // len(sizes), np.empty(len(sizes))
        for held in (fold == number for number in range(_FOLDS)):
            expected[held] = fitted(~held).at([driver[held] for driver in drivers])
        return fitted(fold >= 0), expected

    @classmethod
    def _regressed(
        cls, chosen: dict[int, tuple[NDArray[Any], Floats]], sizes: Floats, repeats: float
    ) -> Self:
        """A gamma regression with a log link. Its weights are constant, so one inverse serves every round."""
        blocks = [_ramps(x, knots) for x, knots in chosen.values()]
        design = np.column_stack([np.ones(len(sizes)), *blocks])
        penalty = np.append(0.0, np.full(design.shape[1] - 1, _PENALTY * repeats))
        inverse = np.linalg.inv(design.T @ design + np.diag(penalty))
        weights = inverse @ (design.T @ np.log(sizes))
        weights[0] += np.log(np.mean(sizes * np.exp(design @ -weights)))
        for _ in range(_ROUNDS):
            excess = np.minimum(sizes * np.exp(design @ -weights), 10) - 1
            weights += 0.7 * inverse @ (design.T @ excess - penalty * weights)
        parts = np.split(weights, np.cumsum([1, *(block.shape[1] for block in blocks)]))[1:-1]
        effects = (
            Effect(at, tuple(knots.tolist()), (0.0, *np.cumsum(part[:-1]).tolist()), float(part[-1]))
            if np.isnan(x).any()
            else _without_gaps(at, knots, part)
            for (at, (x, knots)), part in zip(chosen.items(), parts, strict=True)
        )
        logs = design @ weights
        return cls(float(weights[0]), tuple(effects), (float(logs.min()), float(logs.max())))


def _without_gaps(driver: int, knots: Floats, rises: Floats) -> Effect:
    """A gap, of which training had none, is taken for a value with the most noise."""
    values = (0.0, *np.cumsum(rises[:-1]).tolist())
    return Effect(driver, tuple(knots.tolist()), values, max(values))


def _knots(x: NDArray[Any]) -> Floats:
    values = np.sort(x[np.isfinite(x)]).astype(np.float64)
    if len(distinct := np.unique(values)) <= _MOST_LEVELS:
        return distinct if len(distinct) else np.zeros(1)
    shares = [0.005, 0.04, *np.arange(1, _BINS) / _BINS, 0.96, 0.995]
    return np.unique(values[(np.array(shares) * len(values)).astype(int)])


def _ramps(x: NDArray[Any], knots: Floats) -> Floats:
    """(rows, knots): a rise from 0 to 1 between each two knots, and then 1 for a gap."""
    rises = np.clip((x[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    return np.column_stack([np.nan_to_num(rises), np.isnan(x)])


def _telling(bins: list[NDArray[Any]], sizes: Floats, repeats: float) -> list[int]:
    """The drivers between whose bins the sizes' ranks differ by more than chance, by Kruskal and Wallis's test."""
    order = np.sort(sizes)
    ranks = (np.searchsorted(order, sizes) + np.searchsorted(order, sizes, "right")) / len(sizes) - 1
    scores = np.zeros(len(bins))
    for at, own in enumerate(bins):
        counts, sums = np.bincount(own), np.bincount(own, ranks)
        if freedom := np.count_nonzero(counts) - 1:
            scores[at] = (3 / repeats * (sums**2 / np.maximum(counts, 1)).sum() - freedom) / (
                2 * freedom
            ) ** 0.5
    return [int(at) for at in np.argsort(-scores, kind="stable")[:_MOST_EFFECTS] if scores[at] > 3]
