"""What a classifier's probabilities say beyond its first choice."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lamella.evaluation.curves import Calibration, Scores, Sweep, calibration, mean_areas
from lamella.evaluation.weights import Weights, mean
from lamella.labels import Codes

TOP_K, BINS = 5, 10

_BLOCK = 1 << 18  # scores that are worked on together
_TURNED = 1 << 21


def likeliest(scores: Scores) -> Codes:
    """Each row's highest column. By blocks, since NumPy copies what is not contiguous."""
    return np.concatenate([scores[rows].argmax(axis=1) for rows in _blocks(scores)])


def _blocks(scores: Scores) -> Iterator[slice]:
    step = max(_BLOCK // scores.shape[1], 1)
    return (slice(start, start + step) for start in range(0, len(scores), step))


@dataclass(frozen=True, eq=False)
class Ranking:
    """Scores (rows, classes), each row's actual column (past the last for a new class), the positive one."""

    scores: Scores
    actual: Codes
    positive: int | None
    weights: Weights

    @cached_property
    def are_probabilities(self) -> bool:
        """Whether each row is a distribution, give or take rounding to two decimals."""
        sums = np.einsum("ij->i", self.scores)
        return bool(self.scores.min() >= 0 and max(sums.max() - 1, 1 - sums.min()) < 0.021)

    @cached_property
    def log_loss(self) -> float:
        """The mean negative log of the actual class's probability, clipped at the dtype's resolution."""
        least = float(np.finfo(self.scores.dtype).eps)
        own = self._of_actual(slice(None)).astype(np.float64)
        return -mean(np.log(own.clip(least, 1 - least, out=own), out=own), self.weights)

    @cached_property
    def areas(self) -> tuple[float, float]:
        """The ROC area and average precision: the positive class's, or else the mean of each class's."""
        if self.positive is not None:
            return mean_areas([(self.actual == self.positive, self.scores[:, self.positive])], self.weights)
        return mean_areas(self._occurring(), self.weights)

    @cached_property
    def top_5_accuracy(self) -> float:
        """Kept, since every summary shows it."""
        return self.top_k_accuracy(TOP_K)

    @cached_property
    def calibration_error(self) -> float:
        """Of the positive class's probability, or else of the highest."""
        return self.calibration(self.positive, BINS).error

    def sweep(self, column: int) -> Sweep:
        """One class against the rest."""
        return Sweep.of(self.actual == column, self.scores[:, column], self.weights)

    def top_k_accuracy(self, k: int) -> float:
        """The share of rows whose class is among the `k` highest. Ties go to the earlier class."""
        width, hits = self.scores.shape[1], np.empty(len(self.actual), bool)
        for rows in _blocks(self.scores):
            scores, actual, own = self.scores[rows], self.actual[rows], self._of_actual(rows)[:, None]
            earlier = np.arange(width) < actual[:, None]
            ahead = np.count_nonzero((scores > own) | ((scores == own) & earlier), axis=1)
            hits[rows] = (ahead < k) & (actual < width)
        return mean(hits, self.weights)

    def calibration(self, column: int | None, bins: int) -> Calibration:
        """Of one class's probability or, without a `column`, of each row's highest."""
        if column is not None:
            return calibration(self.actual == column, self.scores[:, column], bins, self.weights)
        best = likeliest(self.scores)
        return calibration(best == self.actual, self.scores[np.arange(len(best)), best], bins, self.weights)

    def _occurring(self) -> Iterator[tuple[NDArray[np.bool_], Scores]]:
        """The truth and the scores (rows,) of each class that has examples."""
        columns = np.flatnonzero(np.bincount(self.actual)[: self.scores.shape[1]])
        # Neighbours share their cache lines, so they are taken out together.
        count = min(max(_TURNED // len(self.actual), 1), 16)
        for start in range(0, len(columns), count):
            some = columns[start : start + count]
            for column, scores in zip(
                some, np.ascontiguousarray(self.scores.take(some, axis=1).T), strict=True
            ):
                yield self.actual == column, scores

    def _of_actual(self, rows: slice) -> Scores:
        scores, actual = self.scores[rows], self.actual[rows]
        known = actual < scores.shape[1]
        return np.where(known, scores[np.arange(len(known)), np.where(known, actual, 0)], -np.inf)
