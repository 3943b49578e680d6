"""Curves that judge a score over every threshold at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Scores = NDArray[np.floating[Any]]

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class RocCurve:
    """Rates (points,) when a score at or above each falling threshold counts as positive, and the area."""

    false_positive_rate: Floats
    true_positive_rate: Floats
    thresholds: Floats
    area: float


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """Precision and recall (points,) at each falling threshold. The area is the average precision."""

    precision: Floats
    recall: Floats
    thresholds: Floats
    area: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each bin that has examples (bins,): the mean probability, the share that came true, their count.

    error: the mean gap between the two, weighted by count (the expected calibration error).
    """

    predicted: Floats
    observed: Floats
    counts: NDArray[np.intp]
    error: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """How many true and false positives score at or above each distinct score, from the highest down."""

    thresholds: Floats
    true: NDArray[np.intp]
    false: NDArray[np.intp]

    @classmethod
    def of(cls, truth: NDArray[np.bool_], scores: NDArray[Any]) -> "Sweep":
        """Sweep `scores` (rows,) against `truth` (rows,)."""
        order = np.argsort(scores)[::-1]
        falling = scores[order]
        last = np.append(np.flatnonzero(np.diff(falling)), len(falling) - 1)
        true = np.cumsum(truth[order])[last]
        return cls(falling[last].astype(np.float64), true, last + 1 - true)

    def roc(self) -> RocCurve:
        """The curve from (0, 0) to (1, 1); NaN unless there are both positives and negatives."""
        with np.errstate(invalid="ignore"):
            false, true = (np.append(0, count) / count[-1] for count in (self.false, self.true))
        return RocCurve(false, true, np.append(np.inf, self.thresholds), float(np.trapezoid(true, false)))

    def precision_recall(self) -> PrecisionRecallCurve:
        """The curve up to a recall of 1; NaN unless there are positives."""
        with np.errstate(invalid="ignore"):
            precision, recall = self.true / (self.true + self.false), self.true / self.true[-1]
        area = float(np.sum(np.diff(recall, prepend=0) * precision))
        return PrecisionRecallCurve(precision, recall, self.thresholds, area)


def mean_areas(columns: Iterable[tuple[NDArray[np.bool_], Scores]]) -> tuple[float, float]:
    """The mean ROC area and average precision of those (truth, scores) that have positives and negatives."""
    areas = [_areas(truth, scores) for truth, scores in columns if truth.any() and not truth.all()]
    roc, precision = np.mean(areas, axis=0).tolist() if areas else (np.nan, np.nan)
    return roc, precision


def _areas(truth: NDArray[np.bool_], scores: Scores) -> tuple[float, float]:
    """From where the positives rank, which takes a fraction of the time and memory that the curves do."""
    every, positives = np.sort(scores), np.sort(scores[truth])
    rows, count = len(every), len(positives)
    twice_ranks, precision = 0, 0.0
    for start in range(0, count, _BLOCK):
        some = positives[start : start + _BLOCK]
        below = every.searchsorted(some)
        twice_ranks += int(below.sum()) + int(every.searchsorted(some, "right").sum())  # A tie counts half.
        precision += float(((count - positives.searchsorted(some)) / (rows - below)).sum())
    return (twice_ranks - count**2) / (2 * count * (rows - count)), precision / count


def calibration(truth: NDArray[np.bool_], probabilities: NDArray[Any], bins: int) -> Calibration:
    """Compare `probabilities` (rows,) with `truth` (rows,) in `bins` equal steps from 0 to 1."""
    index = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probabilities)
    counts = np.bincount(index)
    used = counts > 0
    predicted, observed = (np.bincount(index, sums)[used] / counts[used] for sums in (probabilities, truth))
    error = float(np.average(np.abs(predicted - observed), weights=counts[used]))
    return Calibration(predicted, observed, counts[used], error)
