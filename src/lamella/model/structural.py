"""A structural model of series: noise, a level, trends and seasons that wander, and the effects of regressors.

Each part has a known covariance, and the data say only how large it is. So a few dozen values are enough to fit the
model, and its best forecast is a weighted sum of the past. All is computed on first differences, which have no level.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lamella.model.spread import Floats

_ROUNDS, _LONGEST = 9, 360
_DOUBT = 0.5  # How firmly each size is held near its prior: about as by one observation.
_TINY = 1e-18


class Regressors(NamedTuple):
    """values: (stretches, times, regressors). Those of one of the `groups` have effects of like size.

    priors: (groups,) the square of that size, beside the noise's, before the data are seen.
    """

    values: Floats
    groups: NDArray[np.intp]
    priors: Floats


class Structure(NamedTuple):
    """covariances: of two differences, by how far apart they are. effects: (regressors,)."""

    covariances: Floats
    effects: Floats

    @classmethod
    def fit(cls, series: Floats, regressors: Regressors, seasons: Sequence[int], weight: float) -> Self:
        """By the greatest posterior likelihood of (stretches, times) values, each with noise of its own size.

        weight: how much a stretch counts; less than 1 where they overlap.
        """
        parts, priors, margins = map(np.array, zip(*_parts(seasons, series.shape[1] - 1), strict=True))
        y, x = (np.diff(own[:, -_LONGEST:], axis=1) for own in (series, regressors.values))
        count, length = y.shape
        seen, lags = parts[:, :length], _toeplitz(np.arange(length), length).ravel()
        sizes, spreads, rest = priors, regressors.priors, y
        for number in range(_ROUNDS):
            precision = np.linalg.inv(_toeplitz(sizes @ seen, length))
            if number % 3 == 0:
                noise = _noise(rest, rest @ precision)
                effects, spreads = _regressed(y, x, precision, weight / noise, regressors, spreads)
                rest = y - x @ effects
            # Each part grows by the ratio of what the data show of it to what the model expects.
            whitened = rest @ precision
            whitened /= np.sqrt(_noise(rest, whitened))[:, None]
            found = weight * seen @ np.bincount(lags, (whitened.T @ whitened).ravel())
            expected = weight * count * seen @ np.bincount(lags, precision.ravel())
            pull = np.sqrt(priors / sizes)
            sizes = sizes * (sizes * found + _DOUBT * pull) / (sizes * expected + _DOUBT / pull)
        return cls((sizes * margins) @ parts, effects)

    def quickened(self, seasons: Sequence[int]) -> Self:
        """With a level and seasons that wander much more, beside the noise."""
        lags, length = np.arange(len(self.covariances) + 1), min(len(self.covariances), _LONGEST)
        noise = 1 / np.linalg.inv(_toeplitz(self.covariances[:length], length))[-1, -1]
        added = 0.3 * (lags[:-1] == 0)
        for season in seasons:
            added += 5 * _differenced((lags % season == 0) * 0.95 ** (lags / season))
        return self._replace(covariances=self.covariances + noise * added)

    def weights(self, span: int) -> tuple[Floats, Floats, Floats]:
        """What a window of `span` values is multiplied by, to give its forecast and each value's surprise.

        A surprise is how far a value lies from what all the others suggest, in units of the third result.
        """
        covariance = _toeplitz(self.covariances, span - 1)
        solved = -np.diff(np.linalg.inv(covariance[:, : span - 1]), axis=0, prepend=0, append=0)
        forecast = (solved @ covariance[:, span - 1 :]).cumsum(axis=1)
        forecast[-1] += 1
        precision = -np.diff(solved, axis=1, prepend=0, append=0)
        units = (np.diag(precision) + _TINY) ** -0.5
        return forecast, precision * units, units


def _parts(seasons: Sequence[int], length: int) -> Iterator[tuple[Floats, float, float]]:
    """For each part: the covariances of its differences, its size before the data are seen, and a factor after."""
    lags = np.arange(length + 1.0)
    for memory, prior in (0, 0.3), (0.5, 0.15), (0.85, 0.15):  # Noise, and spells that pass.
        yield _differenced(memory**lags), prior, 1
    for memory, prior in (0, 0.02), (0.6, 0.01), (0.9, 1e-3), (0.99, 3e-4):  # The level, and damped trends.
        yield memory ** lags[:-1], prior, 1
    for season in seasons:
        wave = np.cos(2 * np.pi * lags / season) - 1
        shapes = [1.0 * (lags % season == 0), np.exp(2 * wave)]  # Each step for itself, and a smooth wave.
        if season > 12:
            shapes.append(np.exp(0.02 * season**2 * wave))  # Neighbouring steps alike.
        for shape in shapes:
            # Seasons tend to wander more in the future than they did in the past.
            for memory, prior, margin in (1, 1, 1), (0.95, 0.2, 1.5), (0.5, 0.03, 1):
                yield _differenced(shape * memory ** (lags / season)), prior, margin


def _differenced(covariances: Floats) -> Floats:
    return -np.diff(np.append(covariances[1], covariances), 2)


def _toeplitz(row: NDArray[Any], rows: int) -> NDArray[Any]:
    return np.array(sliding_window_view(np.append(row[:0:-1], row), len(row))[::-1][:rows])


def _noise(values: Floats, whitened: Floats) -> Floats:
    """(stretches,) the variance of each. One that never changes must not outweigh the others."""
    noise = (values * whitened).mean(axis=1)
    return np.asarray(np.maximum(noise, 1e-3 * np.median(noise) + _TINY))


def _regressed(
    y: Floats, x: Floats, precision: Floats, weights: Floats, regressors: Regressors, spreads: Floats
) -> tuple[Floats, Floats]:
    """The effects, by generalised ridge regression, and each group's spread, by MacKay's rule."""
    groups, unit = regressors.groups, 1 / np.median(weights)
    whitened = (precision @ x * (unit * weights)[:, None, None]).reshape(-1, x.shape[2])
    gram, moments = whitened.T @ x.reshape(whitened.shape), whitened.T @ y.ravel()
    for _ in range(4):
        inverse = np.linalg.inv(gram + np.diag(1 / spreads[groups]))
        effects, used = inverse @ moments, 1 - np.diag(inverse) / spreads[groups]
        squares = np.bincount(groups, effects**2) / unit + 0.1 * _DOUBT * regressors.priors
        spreads = squares / (np.bincount(groups, used) + _DOUBT)
    return effects, spreads
