"""How some measures were spread, and whether new examples are spread otherwise."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.model.measures import Floats

_LEVELS = np.array([0, 0, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 1])
POINTS = len(_LEVELS)
GAP, NEW = POINTS, POINTS + 1
"""After those of the points, the events of a missing value and of a category that training never saw."""

_COMPARISONS_AT_ONCE = 1 << 21
# Cohen's h, and the least difference in share. At a share of a half, this h is a difference of 6 points.
_LEAST_EFFECT, _LEAST_DIFFERENCE = 0.12, 0.01


class Histograms(NamedTuple):
    """For each measure, the share of the examples for which each of a few events holds.

    points: (measures, POINTS) a number's event is to be at most the point, and a category's to be it. NaN is none.
    shares: (measures, POINTS + 2) but for GAP, of the examples that have a value.
    kinds: (measures,) how many categories there were. 0 for a number.
    examples: how many independent examples they are worth.
    """

    points: Floats
    shares: Floats
    kinds: Floats
    examples: float

    @classmethod
    def of(cls, values: Floats, categorical: Sequence[bool], examples: float) -> "Histograms":
        """From (examples, measures)."""
        ordered = np.sort(values.T, axis=1)  # Gaps come last.
        present = np.count_nonzero(ordered == ordered, axis=1)
        points = np.take_along_axis(
            ordered, (_LEVELS * np.maximum(present - 1, 0)[:, None]).astype(np.intp), 1
        )
        points[:, 0] = np.nextafter(points[:, 0], -np.inf)
        points[:, 1:][points[:, 1:] == points[:, :-1]] = np.nan
        counts, kinds = np.zeros((len(points), POINTS + 2)), np.zeros(len(points), np.float32)
        for at, column in enumerate(ordered):
            if not categorical[at]:
                counts[at, :POINTS] = np.searchsorted(column, points[at], "right") * (
                    points[at] == points[at]
                )
                continue
            tally = np.bincount(column[: present[at]].astype(np.intp) + 1, minlength=1)
            common = np.argsort(-tally[1:], kind="stable")[: min(np.count_nonzero(tally[1:]), POINTS)]
            points[at], kinds[at] = np.nan, np.count_nonzero(tally) or 1
            points[at, : len(common)], counts[at, : len(common)] = common, tally[common + 1]
            # By Good and Turing, new categories are as frequent as those that have been seen just once.
            counts[at, NEW] = tally[0] + np.count_nonzero(tally[1:] == 1)
        counts[:, GAP] = len(values) - present
        return cls(points, _shares(counts, len(values)).astype(np.float32), kinds, examples)

    def counted(self, values: Floats) -> NDArray[np.float64]:
        """(measures, POINTS + 2) for how many of (examples, measures) each event holds."""
        counts, step = np.zeros(self.shares.shape), max(_COMPARISONS_AT_ONCE // (POINTS * len(values)), 1)
        columns, coded = np.ascontiguousarray(values.T), self.kinds > 0
        for chosen, holds in ((np.flatnonzero(coded), np.equal), (np.flatnonzero(~coded), np.less_equal)):
            for some in (chosen[start : start + step] for start in range(0, len(chosen), step)):
                found = holds(columns[some, None], self.points[some, :, None])
                counts[some, :POINTS] = np.bitwise_count(np.packbits(found, axis=2)).sum(axis=2)
        counts[:, GAP] = np.count_nonzero(columns != columns, axis=1)
        counts[coded, NEW] = np.count_nonzero(columns[coded] < 0, axis=1)
        return counts


class Difference(NamedTuple):
    """The `event` of one measure whose share has changed the most: from `before` to `now`.

    effect: Cohen's h of that change, from 0 to π. It is 0 unless the change is large enough to matter.
    p_value: how often chance alone would change any of the measure's events by as much.
    """

    event: int
    before: float
    now: float
    effect: float
    p_value: float


class Tally:
    """Counts the events of some histograms, over any number of batches."""

    def __init__(self, histograms: Histograms) -> None:
        self.histograms, self._counts = histograms, np.zeros(histograms.shares.shape)
        self.examples, self._squares = 0, 0.0

    def add(self, values: Floats, examples: int) -> None:
        """Take in a sample that stands for so many examples."""
        self._counts += self.histograms.counted(values) * (examples / len(values))
        self.examples, self._squares = self.examples + examples, self._squares + examples**2 / len(values)

    @property
    def shares(self) -> NDArray[np.float64]:
        """As those of the histograms."""
        return _shares(self._counts, self.examples)

    def differences(self, alike: float, level: float) -> list[Difference]:
        """For each measure, by a G-test of each event, with Bonferroni's correction for their number.

        Args:
            alike: How many examples are worth one independent one.
            level: Of the events whose p-value is below this, the one with the largest change is chosen.
        """
        old, now = self.histograms, self.shares
        before = old.shares.astype(np.float64)
        sizes = [
            np.where(np.arange(POINTS + 2) == GAP, 1, 1 - shares[:, [GAP]]) * count
            for shares, count in ((before, old.examples), (now, self.examples**2 / self._squares / alike))
        ]
        # An estimate from a sample overstates the new categories, so only more of them count.
        now[:, NEW] = np.maximum(now[:, NEW], before[:, NEW])
        change = np.abs(now - before) * (np.minimum(*sizes) > 0)
        effects = np.abs(2 * np.arcsin(np.sqrt(now)) - 2 * np.arcsin(np.sqrt(before)))
        matters = (effects >= _LEAST_EFFECT) & (change >= _LEAST_DIFFERENCE)
        events = np.where(old.kinds > 0, old.kinds + 1, (old.points == old.points).sum(axis=1)) + 1
        tails = np.vectorize(math.erfc)(np.sqrt(_surprise(before, sizes[0], now, sizes[1]) / 2))
        p_values = np.minimum(tails * events[:, None], 1)
        change[:, POINTS:] *= 2  # Gaps and new categories also cause changes in the other shares.
        chosen = (change + 2 * (matters & (p_values < level))).argmax(axis=1)
        picked = [
            part[np.arange(len(chosen)), chosen].tolist()
            for part in (before, now, effects * matters, p_values)
        ]
        return [Difference(*fields) for fields in zip(chosen.tolist(), *picked, strict=True)]


def _shares(counts: NDArray[np.float64], examples: int) -> NDArray[np.float64]:
    shares = counts / np.maximum(examples - counts[:, [GAP]], 0.5)
    shares[:, GAP] = counts[:, GAP] / examples
    return np.asarray(shares.clip(0, 1))


def _surprise(first: NDArray[Any], n: NDArray[Any], second: NDArray[Any], m: NDArray[Any]) -> NDArray[Any]:
    """G, for shares of `n` and of `m` examples. Each count moves half way to the next, as Yates has it."""
    with np.errstate(all="ignore"):
        pooled = (first * n + second * m) / (n + m)
        excess = np.sign(first - second) * np.maximum(np.abs(first - pooled) * n - 0.5, 0)
        cells = [
            (pooled * n, excess),
            ((1 - pooled) * n, -excess),
            (pooled * m, -excess),
            ((1 - pooled) * m, excess),
        ]
        terms = [np.nan_to_num((usual + more) * np.log1p(more / usual)) for usual, more in cells]
    return np.asarray(np.maximum(2 * sum(terms), 0))
