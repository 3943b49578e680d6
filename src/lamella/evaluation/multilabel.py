"""The evaluation of a classifier that gives each example any number of classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import DataError, ShapeError
from lamella.evaluation.counts import ClassCounts, Tally, never_predicted_note, share
from lamella.evaluation.curves import mean_areas
from lamella.evaluation.inputs import check_probabilities, in_order_of
from lamella.evaluation.summary import Table, finite
from lamella.evaluation.thresholds import check_threshold
from lamella.evaluation.weights import checked_weights, mean, total, weights_note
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
    """Metrics for multi-label classification. `MultiLabelEvaluation.from_probabilities` and
    `Network.evaluate` give one.

    Attributes:
        classes: The labels.
        accuracy: The share of examples with every label right.
        roc_auc, average_precision: Means over the labels that are both present and absent somewhere.
        log_loss: The binary cross-entropy, averaged over examples and labels.
        baseline: What giving each label its commoner answer scores.
        class_examples, class_predictions, class_correct: For each label, how many rows have it, are predicted
            to have it, and both. They leave out any weights.
    """

    accuracy: float
    roc_auc: float
    average_precision: float
    log_loss: float
    baseline: dict[str, Any]

    @classmethod
    def from_probabilities(
        cls,
        actual: ArrayLike,
        probabilities: ArrayLike,
        classes: Iterable[Label],
        *,
        threshold: float = 0.5,
        weights: ArrayLike | None = None,
    ) -> "MultiLabelEvaluation":
        """Compare each label's probability with the truth.

        Args:
            actual: Zeros and ones, (rows, classes).
            probabilities: Of the same shape.
            classes: The label of each column.
            threshold: The probability from which a label is predicted.
            weights: Sample weights (rows,), as scikit-learn's `sample_weight`: an example of weight 3 counts
                as three.
        """
        known = as_classes(classes)
        check_threshold(threshold)
        truth, scores = _checked(actual, probabilities, known)
        guesses = scores >= np.float64(threshold)
        weights, marks = checked_weights(weights, len(truth)), (truth, guesses, truth & guesses)
        rows = Tally(*(total(each, None) for each in marks))
        tally = rows if weights is None else Tally(*(total(each, weights) for each in marks))
        roc, precision = mean_areas(zip(truth.T, scores.T, strict=True), weights)
        least = np.finfo(scores.dtype).eps
        likelihood = np.where(truth, scores, 1 - scores).clip(least, 1 - least)
        trivial = truth == (np.average(truth, 0, weights) > 0.5)
        evaluation = cls(
            examples=len(truth),
            classes=known,
            class_examples=rows.actual,
            class_predictions=rows.predicted,
            class_correct=rows.correct,
            weights=weights,
            notes=weights_note(weights),
            _tally=tally,
            accuracy=mean((truth == guesses).all(axis=1), weights),
            roc_auc=roc,
            average_precision=precision,
            log_loss=-mean(np.log(likelihood), weights),
            baseline={
                "strategy": "giving each label its commoner answer",
                "accuracy": mean(trivial.all(axis=1), weights),
                "label_accuracy": mean(trivial, weights),
                "roc_auc": 0.5,
            },
        )
        return evaluation.with_notes(*never_predicted_note(list(evaluation.never_predicted)))

    @property
    def label_accuracy(self) -> float:
        """The share of all yes-or-no answers that are right: one minus the Hamming loss."""
        actual, predicted, correct = self._tally
        wrong = float((actual + predicted - 2 * correct).mean())
        return 1 - wrong / (self.examples if self.weights is None else float(self.weights.sum()))

    @property
    def micro_f1(self) -> float:
        """F1 with the counts of all classes pooled."""
        actual, predicted, correct = self._tally
        return float(share(2 * correct.sum(), (actual + predicted).sum()))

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
