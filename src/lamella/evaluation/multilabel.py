"""The evaluation of a classifier that gives each example any number of classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import DataError, ShapeError
from lamella.evaluation.counts import ClassCounts, never_predicted_note
from lamella.evaluation.curves import mean_areas
from lamella.evaluation.inputs import check_probabilities, in_order_of
from lamella.evaluation.summary import Table, finite
from lamella.evaluation.thresholds import check_threshold
from lamella.labels import Label, as_classes, counted

_TITLES = {
    "accuracy": "Accuracy (every label right)",
    "label_accuracy": "Accuracy by label",
    "precision": "Precision (macro)",
    "recall": "Recall (macro)",
    "f1": "F1 (macro)",
    "micro_f1": "F1 (micro)",
    "roc_auc": "ROC area",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultiLabelEvaluation(ClassCounts):
    """How well sets of classes were predicted. Build one with `from_probabilities`.

    accuracy: the share of examples with every label right.
    roc_auc, average_precision: means over the classes that are both present and absent somewhere.
    log_loss: the binary cross-entropy, averaged over examples and classes.
    baseline: what giving each class its commoner answer scores.
    """

    accuracy: float
    roc_auc: float
    average_precision: float
    log_loss: float
    baseline: dict[str, Any]

    @classmethod
    def from_probabilities(
        cls, actual: ArrayLike, probabilities: ArrayLike, classes: Iterable[Label], *, threshold: float = 0.5
    ) -> "MultiLabelEvaluation":
        """Compare zeros and ones (rows, classes) with probabilities (rows, classes), cut at `threshold`."""
        known = as_classes(classes)
        check_threshold(threshold)
        truth, scores = _checked(actual, probabilities, known)
        guesses = scores >= np.float64(threshold)
        roc, precision = mean_areas(zip(truth.T, scores.T, strict=True))
        least = np.finfo(scores.dtype).eps
        likelihood = np.where(truth, scores, 1 - scores).clip(least, 1 - least)
        trivial = truth == (truth.mean(axis=0) > 0.5)
        evaluation = cls(
            examples=len(truth),
            classes=known,
            class_examples=truth.sum(axis=0),
            class_predictions=guesses.sum(axis=0),
            class_correct=(truth & guesses).sum(axis=0),
            accuracy=float((truth == guesses).all(axis=1).mean()),
            roc_auc=roc,
            average_precision=precision,
            log_loss=float(-np.log(likelihood).mean(dtype=np.float64)),
            baseline={
                "strategy": "giving each label its commoner answer",
                "accuracy": float(trivial.all(axis=1).mean()),
                "label_accuracy": float(trivial.mean()),
                "roc_auc": 0.5,
            },
        )
        return evaluation.with_notes(*never_predicted_note(list(evaluation.never_predicted)))

    @property
    def label_accuracy(self) -> float:
        """The share of all yes-or-no answers that are right: one minus the Hamming loss."""
        wrong = self.class_examples + self.class_predictions - 2 * self.class_correct
        return 1 - float(wrong.mean()) / self.examples

    @property
    def micro_f1(self) -> float:
        """F1 with the counts of all classes pooled."""
        return (
            2
            * int(self.class_correct.sum())
            / max(int((self.class_examples + self.class_predictions).sum()), 1)
        )

    @property
    def metrics(self) -> dict[str, Any]:
        figures = {name: finite(getattr(self, name)) for name in _TITLES}
        return {"examples": self.examples, **figures, "baseline": dict(self.baseline)}

    def headline(self) -> str:
        return (
            f"Every label is right for {self.accuracy:.4f} of {counted(self.examples, 'example')}, "
            f"against {self.baseline['accuracy']:.4f} for {self.baseline['strategy']}."
        )

    def tables(self) -> list[Table]:
        rows = [[title, getattr(self, name), self.baseline.get(name, "")] for name, title in _TITLES.items()]
        return [Table("Overall", [["", "Model", "Baseline"], *rows]), self._class_table()]


def _checked(
    actual: ArrayLike, probabilities: ArrayLike, classes: tuple[Label, ...]
) -> tuple[NDArray[Any], NDArray[Any]]:
    truth, scores = (
        in_order_of(classes, actual, "labels"),
        in_order_of(classes, probabilities, "probabilities"),
    )
    if truth.shape != scores.shape or truth.shape[1:] != (len(classes),):
        raise ShapeError(
            f"The labels have shape {truth.shape} and the probabilities {scores.shape}, "
            f"but both must be (rows, {len(classes)}): a column for each class."
        )
    if not np.isin(truth, (0, 1)).all():
        raise DataError("Multi-label targets must be 0 or 1, with a column for each class.")
    check_probabilities(scores)
    return truth == 1, scores if scores.dtype == np.float32 else scores.astype(np.float64)
