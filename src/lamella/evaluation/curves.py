"""Curves that judge a score over every threshold at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.evaluation.weights import Weights

Floats = NDArray[np.float64]
Scores = NDArray[np.floating[Any]]

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class RocCurve:
    """A ROC curve, with a point for each threshold.

    Attributes:
        false_positive_rate, true_positive_rate: The rates when a score at or above the threshold counts as
            positive.
        thresholds: The thresholds, falling from infinity.
        area: The area under the curve (AUC).
    """

    false_positive_rate: Floats
    true_positive_rate: Floats
    thresholds: Floats
    area: float


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """A precision-recall curve, with a point for each threshold.

    Attributes:
        precision, recall: Those when a score at or above the threshold counts as positive.
        thresholds: The thresholds, falling.
        area: The average precision.
    """

    precision: Floats
    recall: Floats
    thresholds: Floats
    area: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """A calibration curve, or reliability diagram, with a point for each bin that has examples.

    Attributes:
        predicted: The bin's mean probability.
        observed: The share of its examples for which that came true.
        counts: Its number of rows.
        error: The expected calibration error: the mean distance between the first two, over the examples.
    """

    predicted: Floats
    observed: Floats
    counts: NDArray[np.intp]
    error: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """The count or weight of the true and false positives at or above each distinct score, highest first."""

    thresholds: Floats
    true: NDArray[Any]
    false: NDArray[Any]

    @classmethod
    def of(cls, truth: NDArray[np.bool_], scores: NDArray[Any], weights: Weights) -> "Sweep":
        """Sweep `scores` (rows,) against `truth` (rows,)."""
        order = np.argsort(scores)[::-1]
        if weights is not None:
            order = order[weights[order] > 0]  # A row without weight must not add a threshold.
        falling = scores[order]
        last = np.append(np.flatnonzero(np.diff(falling)), len(falling) - 1)
        if weights is None:
            true = np.cumsum(truth[order])[last]
            false = last + 1 - true
        else:
            true, false = (np.cumsum(np.where(own, weights, 0)[order])[last] for own in (truth, ~truth))
        return cls(falling[last].astype(np.float64), true, false)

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


def mean_areas(columns: Iterable[tuple[NDArray[np.bool_], Scores]], weights: Weights) -> tuple[float, float]:
    """The mean ROC area and average precision of those (truth, scores) that have positives and negatives."""
    if weights is None:
        areas = [_areas(truth, scores) for truth, scores in columns if truth.any() and not truth.all()]
    else:
        sweeps = (Sweep.of(truth, scores, weights) for truth, scores in columns)
        areas = [(s.roc().area, s.precision_recall().area) for s in sweeps if s.true[-1] and s.false[-1]]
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


def calibration(truth: NDArray[Any], probabilities: NDArray[Any], bins: int, weights: Weights) -> Calibration:
    """Compare `probabilities` (rows,) with `truth` (rows,) in `bins` equal steps from 0 to 1."""
    index = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probabilities)
    counts = np.bincount(index)
    sizes: NDArray[Any] = counts
    if weights is not None:
        sizes, probabilities, truth = np.bincount(index, weights), probabilities * weights, truth * weights
    used = sizes > 0
    predicted, observed = (np.bincount(index, sums)[used] / sizes[used] for sums in (probabilities, truth))
    error = float(np.average(np.abs(predicted - observed), weights=sizes[used]))
    return Calibration(predicted, observed, counts[used], error)
