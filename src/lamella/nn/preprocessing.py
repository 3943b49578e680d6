"""How a network scales its input. Each is fitted by the first `fit`, on the training rows alone.

Statistics are per position of the last axis: per column, or per channel of images and sequences.
A column that is constant in training scales to 0, whatever it holds in prediction.
"""

import itertools
from collections.abc import Sequence
from typing import ClassVar

import msgspec
import numpy as np

from lamella.data.chunks import codes_in
from lamella.data.encoders.base import Feature
from lamella.errors import SpecError
from lamella.nn.encoding import Encoding, Scaling, reciprocal
from lamella.nn.settings import Positive, Settings, Whole
from lamella.nn.statistics import Columns, Floats

_BLOCK = 1 << 18  # values that are sorted together
_NOISE, _CLEAR_OF_NOISE = 1e-12, 1e-6


class Preprocess(Settings):
    """A way to scale numbers."""

    family: ClassVar[str] = "preprocessing"
    abstract: ClassVar[bool] = True

    def fit(self, columns: Columns) -> Encoding:
        """Measure the training data, and give the encoding that the model keeps.

        Args:
            columns: The statistics of the columns, all of them numbers.
        """
        raise NotImplementedError


class Rescale(Preprocess):
    """Multiply the input by a fixed number. The default for a `Dataset` of pictures is 1/255, and for arrays 1.

    Args:
        factor: That number.
    """

    factor: float = 1.0

    def fit(self, columns: Columns) -> Encoding:
        return self.encoding(len(columns.positions))

    def encoding(self, width: int) -> Encoding:
        """The encoding that the model keeps, which needs no data.

        Args:
            width: The number of columns.
        """
        return Encoding(scaling=None if self.factor == 1 else Scaling.of(np.zeros(width), self.factor, 0))


class Standardize(Preprocess):
    """Subtract the mean and divide by the standard deviation.

    It is the default for a table's `Dataset`, whose missing values are also filled and flagged, and whose
    categories are one-hot encoded.
    """

    def fit(self, columns: Columns) -> Encoding:
        (low, high), (mean, deviation, _) = columns.range, columns.moments
        return Encoding(scaling=Scaling.of(mean, reciprocal(np.where(low < high, deviation, 0)), 0))


class MinMax(Preprocess):
    """Map each column's range in training onto another. Later values outside it are not clipped.

    Args:
        low: What the lowest training value becomes.
        high: What the highest becomes.
    """

    low: float = 0.0
    high: float = 1.0

    def check(self) -> None:
        if self.low >= self.high:
            raise SpecError(f"MinMax needs low below high, but got {self.low} and {self.high}.")

    def fit(self, columns: Columns) -> Encoding:
        low, high = columns.range
        scale = reciprocal(high - low) * (self.high - self.low)
        return Encoding(scaling=Scaling.of(low, scale, np.where(scale != 0, self.low, 0)))


class MaxAbs(Preprocess):
    """Divide each column by its largest absolute value. Zeros stay zeros, so sparse input stays sparse.

    Args:
        enlarge: If False, a column that already lies between -1 and 1 is left as it is.
    """

    enlarge: bool = True

    def fit(self, columns: Columns) -> Encoding:
        largest = np.abs(columns.range).max(axis=0)
        scale = reciprocal(largest if self.enlarge else np.maximum(largest, 1))
        return Encoding(scaling=None if (scale == 1).all() else Scaling.of(0, scale, 0))


class Quantiles(Preprocess):
    """For tables with skew and outliers: robust scaling, and a piecewise-linear encoding over quantile bins.

    Args:
        bins: The most bins for a column. One of two values gets none.
        limit: The scaled value is bent to stay within this distance of 0.
        cuts: The most further bins, in all, for sharp thresholds in the target. The first `fit` adds one where
            two halves of the rows both show the same threshold.
        balanced: The n bins of a column rise only to 3 / √n, if that is below 1. Otherwise a column's many bins
            outweigh its scaled value, and the categories.

    The scaling subtracts the median and divides by the interquartile range, or by half the range if that is
    0. Each bin adds an input that rises from 0 to 1 across it, away from the median, so that most are 0 for a
    typical row.
    """

    bins: Whole = 16
    limit: Positive = 3.0
    cuts: Whole = 0
    balanced: bool = False

    def fit(self, columns: Columns) -> Encoding:
        samples = [_without_noise(sample) if len(sample) else np.zeros(1) for sample in columns.samples()]
        lower, median, upper = _quartiles(samples)
        low, high = columns.range
        spread = np.where(upper > lower, upper - lower, (high - low) / 2)
        bins: list[tuple[int, float, float]] = []
        for number, sample in enumerate(samples if self.bins else ()):
            edges = _edges(sample, self.bins)
            for ends in itertools.pairwise(edges if len(edges) > 2 else ()):
                inner, outer = ends[::-1] if sum(ends) / 2 < median[number] else ends
                bins.append((number, inner, outer))
        scaling = Scaling.of(median, reciprocal(np.where(low < high, spread, 0)), 0)
        return Encoding(scaling=scaling, soft_limit=self.limit, bins=tuple(bins), balanced=self.balanced)


def _without_noise(sample: Floats) -> Floats:
    """With 0 for what rounding left of it, such as the sine of π.

    Tiny values are real if all are tiny, if they shade into the others, or beside a single large value,
    which may stand for a missing one.
    """
    sizes = np.abs(sample)
    unit = min(sizes.max(), 1.0)
    noise = sizes < _NOISE * unit
    if not sample[noise].any() or sizes[~noise].min() < _CLEAR_OF_NOISE * unit or not np.ptp(sample[~noise]):
        return sample
    return np.where(noise, 0.0, sample)


def _quartiles(samples: list[Floats]) -> Floats:
    """(3, columns). Samples of one length go together, since a call costs more than a short column does."""
    by_length: dict[int, list[int]] = {}
    for number, sample in enumerate(samples):
        by_length.setdefault(len(sample), []).append(number)
    quartiles = np.empty((3, len(samples)))
    for length, numbers in by_length.items():
        step = max(_BLOCK // length, 1)
        for start in range(0, len(numbers), step):
            some = numbers[start : start + step]
            block = np.array([samples[number] for number in some])
            quartiles[:, some] = np.quantile(block, [0.25, 0.5, 0.75], axis=1, overwrite_input=True)
    return quartiles


def _edges(sample: Floats, bins: int) -> list[float]:
    """Up to `bins` + 1 of the values, from the lowest to the highest, with about equal counts between them."""
    values, counts = np.unique(sample.astype(np.float32), return_counts=True)
    if len(values) <= bins + 1:
        return list(values.tolist())
    # A common value counts for one bin at most, so that a column of mostly zeros has bins left for the rest.
    falling = np.sort(counts)[::-1]
    shares = (len(sample) - np.cumsum(falling) + falling)[:bins] / np.arange(bins, 0, -1)
    reached = np.cumsum(np.minimum(counts, shares.min()))
    places = np.searchsorted(reached, np.linspace(0, reached[-1], bins + 1))
    return list(values[np.unique(places)].tolist())


def fit_table(
    preprocess: Preprocess, every: Columns, features: Sequence[Feature], embedded: tuple[int, ...] = ()
) -> Encoding:
    """Scale a table's numbers, fill and flag its missing values, and one-hot the categories that are not `embedded`."""
    numbers = tuple(index for index, feature in enumerate(features) if feature.categories is None)
    coded = [index for index in every.positions if features[index].categories is not None]
    encoding, flagged = Encoding(numbers=()), []
    if numbers:
        columns = msgspec.structs.replace(every, positions=numbers)
        mean, _, gaps = columns.moments
        encoding = msgspec.structs.replace(
            preprocess.fit(columns), numbers=numbers, fills=tuple(mean.tolist())
        )
        flagged = np.array(numbers)[gaps].tolist()
    found = codes_in(every.values(), coded)
    categories = tuple((at, code) for at in coded if at not in embedded for code in found[at][0].tolist())
    flagged += [column for column, (_, has_gaps) in found.items() if has_gaps]
    return msgspec.structs.replace(encoding, flagged=tuple(flagged), categories=categories, embedded=embedded)
