"""The summary of its training data that a model keeps, to explain its answers and to notice drift."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.errors import ModelFileError
from lamella.graph.random import draw
from lamella.model.histograms import POINTS, Histograms
from lamella.model.measures import (
    Floats,
    Measure,
    Vocabulary,
    common_words,
    feature_measures,
    measured,
    measures_of,
    some_of,
)
from lamella.nn.record import InputPort, Notes

PORTRAIT = "training data"
TYPICAL = 64

_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 << 18, 256, 10_000
_ROWS_MIXED = 512
_DAMAGED = "The model's summary of its training data is damaged. Train it again."


class _Facts(msgspec.Struct):
    examples: Annotated[float, msgspec.Meta(gt=0)]
    alike: Annotated[float, msgspec.Meta(gt=0)]
    words: list[Annotated[list[str], msgspec.Meta(max_length=100)]] = []


class Portrait(NamedTuple):
    """It holds no example: only how each measure is spread, and roughly how the columns go together.

    alike: how many examples are worth one independent one, as the rows of one patient or a series' windows are.
    quantiles: (TYPICAL, features) each column's values at even steps of its order, missing values last.
    ranks: (TYPICAL, features) which of its quantiles each column has in each of the `typical` rows.
    words: the commonest of each column of text.
    """

    histograms: Histograms
    alike: float
    quantiles: Floats
    ranks: Floats
    words: Vocabulary

    @classmethod
    def of(cls, port: InputPort, data: Dataset) -> "Portrait | None":
        """From a sample, so that its cost is bounded. None for a kind of input that has no measures."""
        if not (measures_of(port, ()) or (port.schema and port.schema.tokeniser and data.texts)):
            return None
        some, words = some_of(data, _VALUES, _FEWEST_ROWS, _MOST_ROWS), list[Sequence[str]]()
        if data.texts and port.schema and port.schema.tokeniser:
            # Words are commoner in the texts that chose them than in any others, so others are measured.
            chooses = np.arange(len(some)) % 4 == 3
            words, some = [*common_words(some[chooses])], some[~chooses]
        measures, values = measures_of(port, words), measured(port, some, words)
        alike, features = _alike(port, data), feature_measures(port)
        count = min(len(values), len(data) / alike)
        histograms = Histograms.of(values, [own.categorical for own in measures], count)
        return cls(histograms, alike, *_typical(values[:, : len(features)], features), words)

    @classmethod
    def read(cls, port: InputPort, notes: Mapping[str, Notes]) -> "Portrait | None":
        """The one among a model's notes, if it has one."""
        if (note := notes.get(PORTRAIT)) is None:
            return None
        try:
            facts = msgspec.convert(note.data, _Facts)
        except msgspec.ValidationError as error:
            raise ModelFileError(_DAMAGED) from error
        measures, rows = len(measures_of(port, facts.words)), (TYPICAL, len(feature_measures(port)))
        shapes = {"points": (measures, POINTS), "shares": (measures, POINTS + 2), "kinds": (measures,)}
        shapes |= {"quantiles": rows, "ranks": rows}
        if not (
            {name: array.shape for name, array in note.arrays.items()} == shapes
            and ((note.arrays["shares"] >= 0) & (note.arrays["shares"] <= 1)).all()
            and ((note.arrays["ranks"] >= 0) & (note.arrays["ranks"] < TYPICAL)).all()
        ):
            raise ModelFileError(_DAMAGED)
        points, shares, kinds, quantiles, ranks = (note.arrays[name] for name in shapes)
        return cls(
            Histograms(points, shares, kinds, facts.examples), facts.alike, quantiles, ranks, facts.words
        )

    def notes(self) -> dict[str, Notes]:
        """As a model keeps it."""
        arrays = self.histograms._asdict() | {"quantiles": self.quantiles, "ranks": self.ranks}
        facts = {
            "examples": arrays.pop("examples"),
            "alike": self.alike,
            "words": list(map(list, self.words)),
        }
        return {PORTRAIT: Notes(facts, arrays)}

    def typical(self, count: int = TYPICAL) -> Floats:
        """(count, features) made-up rows that are spread as the training rows were. For a sequence, its levels."""
        ranks = self.ranks[:count].argsort(axis=0).argsort(axis=0)
        return np.take_along_axis(self.quantiles, (2 * ranks + 1) * TYPICAL // (2 * count), 0)


def _alike(port: InputPort, data: Dataset) -> float:
    if port.schema and port.schema.form == "series":
        return float(data.shape[1])
    if data.groups is None:
        return 1.0
    sizes = np.unique(data.groups, return_counts=True)[1]
    return float((sizes.astype(float) ** 2).sum() / len(data))


def _typical(values: Floats, features: Sequence[Measure]) -> tuple[Floats, Floats]:
    """The ranks are those of random sums of many rows, which go together as the columns do (Iman and Conover)."""
    places = ((np.arange(TYPICAL) + 0.5) / TYPICAL * len(values)).astype(np.intp)
    quantiles = np.sort(values.T, axis=1)[:, places].T.copy()
    low, high = np.fmin.reduce(quantiles[2:]), np.fmax.reduce(quantiles[:-2])
    some = values[:: -(-len(values) // _ROWS_MIXED)].astype(np.float64)
    scores = np.nan_to_num(np.fmax(np.fmin(some, high), low))  # A gap counts as high.
    scores -= scores.mean(axis=0)
    # Each column has noise of its own, worth a few rows, so that a tiny table's rows are not made again.
    sums = np.einsum("ij,jk->ik", _noise(0, len(scores)), scores)
    sums += _noise(1, len(features)) * (2 * scores.std(axis=0) + 1e-30)
    ranks = sums.argsort(axis=0, kind="stable").argsort(axis=0).astype(np.float32)
    for _, own in itertools.groupby(range(len(features)), lambda at: features[at].column):
        first, *others = own
        if others:  # The features of one date must be of one date.
            together = values[np.argsort(values[:, first], kind="stable")[places]]
            quantiles[:, others], ranks[:, others] = together[:, others], ranks[:, [first]]
    return quantiles, ranks


def _noise(key: int, width: int) -> NDArray[np.float64]:
    index = np.arange(TYPICAL * width, dtype=np.uint32).reshape(TYPICAL, width)
    return np.asarray(draw(key, np.zeros(1, np.uint32), index) / (1 << 24) - 0.5)
