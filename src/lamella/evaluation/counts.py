"""Precision, recall and F1, which single-label and multi-label evaluations count alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.evaluation.curves import Floats
from lamella.evaluation.summary import SHOWN_ROWS, Summary, Table
from lamella.labels import Label, listed


class Tally(NamedTuple):
    """(classes,) the count, or the weight, of each class's examples, predictions, and correct predictions."""

    actual: NDArray[Any]
    predicted: NDArray[Any]
    correct: NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassCounts(Summary):
    """An evaluation that counts each class's examples and predictions.

    Attributes:
        classes: The model's classes, then any labels in the data that it does not know.
        class_examples, class_predictions, class_correct: For each class, how many rows have it, are predicted
            to have it, and both. They leave out any weights.
    """

    classes: tuple[Label, ...]
    class_examples: NDArray[np.intp]
    class_predictions: NDArray[np.intp]
    class_correct: NDArray[np.intp]
    _tally: Tally

    @property
    def class_precision(self) -> Floats:
        """(classes,) the share of each class's predictions that are right; 0 if it is never predicted."""
        return share(self._tally.correct, self._tally.predicted)

    @property
    def class_recall(self) -> Floats:
        """(classes,) the share of each class's examples that are found; 0 if it has none."""
        return share(self._tally.correct, self._tally.actual)

    @property
    def class_f1(self) -> Floats:
        """(classes,) the harmonic mean of each class's precision and recall."""
        return share(2 * self._tally.correct, self._tally.actual + self._tally.predicted)

    @property
    def precision(self) -> float:
        """The macro average of `class_precision`, over the classes that occur or are predicted."""
        return self._macro(self.class_precision)

    @property
    def recall(self) -> float:
        """The macro average of `class_recall`, over the classes that occur or are predicted."""
        return self._macro(self.class_recall)

    @property
    def f1(self) -> float:
        """The macro average of `class_f1`, over the classes that occur or are predicted."""
        return self._macro(self.class_f1)

    @property
    def per_class(self) -> list[dict[str, Any]]:
        """Each class's name, precision, recall, F1 and number of examples, as valid JSON."""
        columns = (self.class_precision, self.class_recall, self.class_f1, self.class_examples)
        rows = zip(self.classes, *(column.tolist() for column in columns), strict=True)
        return [
            dict(zip(("class", "precision", "recall", "f1", "examples"), row, strict=True)) for row in rows
        ]

    @property
    def never_predicted(self) -> tuple[Label, ...]:
        """The classes that have examples, but no predictions."""
        missed = (self._tally.actual > 0) & (self._tally.predicted == 0)
        return tuple(self.classes[index] for index in np.flatnonzero(missed))

    @property
    def _present(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._tally.actual + self._tally.predicted)

    def _macro(self, values: Floats) -> float:
        return float(values[self._present].mean()) if len(self._present) else 0.0

    def _class_table(self) -> Table:
        title, shown = "By class", self._present
        if len(shown) > 2 * SHOWN_ROWS:
            title = f"The {SHOWN_ROWS} weakest of {len(shown):,} classes"
            shown = shown[np.argsort(self.class_f1[shown], kind="stable")[:SHOWN_ROWS]]
        columns = (self.class_precision, self.class_recall, self.class_f1, self.class_examples)
        body = [[str(self.classes[index]), *(column[index].item() for column in columns)] for index in shown]
        return Table(title, [["", "Precision", "Recall", "F1", "Examples"], *body])


def pooled_averages(parts: Sequence[ClassCounts]) -> tuple[dict[str, float], dict[str, float]]:
    """The averages over classes, and the baseline's, from the counts of all parts together.

    Empty if every part has every class, since each part's own averages are then sound.
    """
    occurring = [{part.classes[at] for at in np.flatnonzero(part._tally.actual)} for part in parts]
    if all(own == occurring[0] for own in occurring):
        return {}, {}
    classes = tuple(dict.fromkeys(label for part in parts for label in part.classes))
    places, sums = {label: at for at, label in enumerate(classes)}, np.zeros((3, len(classes)))
    for part in parts:
        sums[:, [places[label] for label in part.classes]] += part._tally
    metrics = replace(parts[0], classes=classes, _tally=Tally(*sums)).metrics
    own, trivial = (
        {
            name: figures[name]
            for name in ("balanced_accuracy", "precision", "recall", "f1")
            if name in figures
        }
        for figures in (metrics, metrics["baseline"])
    )
    return own, trivial


def share(part: NDArray[Any], whole: NDArray[Any]) -> Floats:
    """0 where the whole is."""
    return np.asarray(part / np.where(whole > 0, whole, 1))


def never_predicted_note(labels: list[Label]) -> list[str]:
    """A sentence that names the classes, if there are any."""
    if not labels:
        return []
    subject = f"Class {listed(labels)} is" if len(labels) == 1 else f"Classes {listed(labels)} are"
    return [f"{subject} never predicted, which counts as 0 in precision, recall and F1."]
