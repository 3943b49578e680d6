"""What a classifier's probabilities say beyond its first choice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.evaluation.curves import Calibration, Sweep, calibration, mean_areas
from lamella.labels import Codes


@dataclass(frozen=True, eq=False)
class Ranking:
    """Scores (rows, classes), each row's actual column (past the last for a new class), the positive one."""

    scores: NDArray[np.floating[Any]]
    actual: Codes
    positive: int | None

    @cached_property
    def are_probabilities(self) -> bool:
        """Whether each row is a distribution, give or take rounding to two decimals."""
        return bool(self.scores.min() >= 0 and np.abs(self.scores.sum(axis=1) - 1).max() < 0.021)

    @cached_property
    def log_loss(self) -> float:
        """The mean negative log of the actual class's probability, clipped at the dtype's resolution."""
        least = float(np.finfo(self.scores.dtype).eps)
        return float(-np.log(self._of_actual.astype(np.float64).clip(least, 1 - least)).mean())

    @cached_property
    def areas(self) -> tuple[float, float]:
        """The ROC area and average precision: the positive class's, or else the mean of each class's."""
        columns = range(self.scores.shape[1]) if self.positive is None else [self.positive]
        return mean_areas(map(self.sweep, columns))

    def sweep(self, column: int) -> Sweep:
        """One class against the rest."""
        return Sweep.of(self.actual == column, self.scores[:, column])

    def top_k_accuracy(self, k: int) -> float:
        """The share of rows whose class is among the `k` highest. Ties go to the earlier class."""
        own = self._of_actual[:, None]
        earlier = np.arange(self.scores.shape[1]) < self.actual[:, None]
        ahead = np.count_nonzero((self.scores > own) | ((self.scores == own) & earlier), axis=1)
        return float(np.mean((ahead < k) & (self.actual < self.scores.shape[1])))

    def calibration(self, column: int | None, bins: int) -> Calibration:
        """Of one class's probability or, without a `column`, of each row's highest."""
        if column is None:
            return calibration(self.scores.argmax(axis=1) == self.actual, self.scores.max(axis=1), bins)
        return calibration(self.actual == column, self.scores[:, column], bins)

    @property
    def _of_actual(self) -> NDArray[np.floating[Any]]:
        known = self.actual < self.scores.shape[1]
        return np.where(known, self.scores[np.arange(len(known)), self.actual * known], -np.inf)
