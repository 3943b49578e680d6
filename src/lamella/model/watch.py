"""Comparing new examples with the summary of the training data, a batch at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.notices import Notice
from lamella.labels import listed
from lamella.model.histograms import GAP, NEW, POINTS, Difference, Histograms, Tally
from lamella.model.measures import Floats, Measure, measured, measures_of, some_of
from lamella.model.portrait import Portrait
from lamella.model.ranges import RangeCheck
from lamella.model.state import Model

FALSE_ALARMS = 0.02
"""At most this share of samples from the training data's own source has any column called drifted."""

FEWEST_FOR_A_NOTICE = 30

_STRONG_EFFECT, _STRONG_FALSE_ALARMS = 0.4, 0.001


class WideTally(Tally):
    """It also notices the rise of a category that was too rare for the histograms to list.

    None of those had more than the share in the last place, so the commonest is tested there once it passes that.
    """

    def __init__(self, histograms: Histograms) -> None:
        super().__init__(histograms._replace(points=histograms.points.copy()))
        self._last = histograms.points[:, -1]
        coded = np.flatnonzero(histograms.kinds).tolist()
        self._rare: dict[int, NDArray[Any]] = {at: np.zeros(1) for at in coded}

    def add(self, values: Floats, examples: int) -> None:
        super().add(values, examples)
        points, before = self.histograms.points, self.histograms.shares[:, POINTS - 1]
        for at, earlier in self._rare.items():
            codes = values[:, at]
            codes = codes[(codes >= 0) & (codes[:, None] != points[at, :-1]).all(axis=1)].astype(np.intp)
            counts = np.bincount(codes, minlength=len(earlier)) * (examples / len(values))
            counts[: len(earlier)] += earlier
            self._rare[at] = counts
            rose = counts.max() > before[at] * (self.examples - self._counts[at, GAP])
            points[at, -1] = counts.argmax() if rose else self._last[at]
            self._counts[at, POINTS - 1] = counts[np.arange(len(counts)) == points[at, -1]].sum()


class Watch:
    """Takes a sample of at most `most` examples from each batch. Every interface's notice of drift is this one's."""

    def __init__(self, model: Model, most: int = 512) -> None:
        self._port, self._notes, self._most = model.blueprint.inputs[0], model.notes, most
        self._portrait: Portrait | None = None
        self._first: Dataset | None = None
        self.tally: Tally | None = None

    def add(self, data: Dataset) -> Dataset | None:
        """Take in a batch, and give the sample of it that was measured, if the model has a summary."""
        if self.tally is None or self._portrait is None:
            if (portrait := Portrait.read(self._port, self._notes)) is None:
                return None
            self._portrait, self.tally = portrait, WideTally(portrait.histograms)
        some = some_of(data, self._most << 7, self._most // 8, self._most)
        self.tally.add(measured(self._port, some, self._portrait.words), len(data))
        self._first = self._first or some
        return some

    def glance(self, data: Dataset) -> "Watch":
        """As `add`, for `notices`. A few rows cannot show drift, and a series is expected to move."""
        is_series = self._port.schema and self._port.schema.form == "series"
        if len(data) >= (1 if self.tally else FEWEST_FOR_A_NOTICE) and not is_series:
            self.add(data)
        return self

    def differences(self) -> tuple[list[tuple[int, Measure, Difference]], int]:
        """Those of the measures that are compared, with their positions; and how many tests share the false alarms."""
        if self.tally is None or self._portrait is None:
            return [], 1
        measures = measures_of(self._port, self._portrait.words)
        tests = sum(measure.compared for measure in measures) + 1  # The predictions are one more.
        found = self.tally.differences(self._portrait.alike, FALSE_ALARMS / tests)
        return [(at, own, found[at]) for at, own in enumerate(measures) if own.compared], tests

    def notices(self) -> list[Notice]:
        """Of a strong drift. New categories, and values far from all of training's, have notices of their own."""
        found, tests = self.differences()
        strong = [own.column for _, own, change in found if is_strong(change, tests) and change.event != NEW]
        if strong and self._first:
            (check := RangeCheck(self._port)).add(self._first)
            far = {notice.column for notice in check.notices()}
            strong = [column for column in dict.fromkeys(strong) if column not in far]
        if not strong:
            return []
        text = (
            f"These examples differ strongly from the training data in {listed(strong)}, so the answers may be "
            "less accurate. lamella drift shows how."
        )
        return [Notice(text, "drift")]


def is_strong(difference: Difference, tests: int) -> bool:
    """Whether it is large, and far beyond chance."""
    return difference.effect >= _STRONG_EFFECT and difference.p_value * tests < _STRONG_FALSE_ALARMS
