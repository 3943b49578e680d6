"""The evaluation of a classifier that gives each example one class."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import DataError, SpecError
from lamella.evaluation.counts import ClassCounts, Tally, never_predicted_note
from lamella.evaluation.curves import Calibration, PrecisionRecallCurve, RocCurve
from lamella.evaluation.inputs import class_columns, same_length
from lamella.evaluation.ranking import BINS, TOP_K, Ranking
from lamella.evaluation.summary import SHOWN_ROWS, Table, finite
from lamella.evaluation.thresholds import Rule, best_cut, decisions, positive_position
from lamella.evaluation.weights import Weights, checked_weights, weights_at, weights_note
from lamella.labels import (
    Codes,
    Label,
    as_classes,
    counted,
    distinct,
    encode,
    encode_actual,
    in_order,
    listed,
    position_of,
)

MAX_CONFUSION_CLASSES = 16_384
_RARE = 0.25
_MOST_COPIED_BYTES = 16 << 20
_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision (macro)",
    "recall": "Recall (macro)",
    "f1": "F1 (macro)",
    "top_5_accuracy": "Top-5 accuracy",
    "roc_auc": "ROC area",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(ClassCounts):
    """Classification metrics. `Network.evaluate`, `Evaluation.from_labels` and
    `Evaluation.from_probabilities` give one.

    Attributes:
        classes: The model's classes, then any labels in the data that it does not know, which count as wrong.
        actual, predicted: Each example's position in `classes`.
        positive, threshold: For two classes with probabilities, the positive class, and the decision
            threshold if one was set.
        class_examples, class_predictions, class_correct: For each class, how many rows have it, are predicted
            to have it, and both. They leave out any weights.

    It prints as tables, beside a baseline. Past 20 classes the confusion matrix gives way to the commonest
    mistakes, and past 40 only the weakest classes are listed.

    >>> import lamella as lm
    >>> result = lm.Evaluation.from_labels(["cat", "dog", "dog", "dog"], ["cat", "dog", "cat", "dog"])
    >>> result.accuracy, result.confusion.tolist()
    (0.75, [[1, 0], [1, 2]])
    """

    actual: Codes
    predicted: Codes
    positive: Label | None = None
    threshold: float | None = None
    _ranking: Ranking | None = None

    @classmethod
    def from_labels(
        cls,
        actual: ArrayLike,
        predicted: ArrayLike,
        classes: Iterable[Label] | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> "Evaluation":
        """Compare predicted labels with the true ones.

        Args:
            actual: The true labels, (rows,).
            predicted: The predicted ones, (rows,).
            classes: Those that the model knows, in the order to show. By default all that occur, sorted.
            weights: Sample weights (rows,), as scikit-learn's `sample_weight`: an example of weight 3 counts
                as three.
        """
        if classes is None:
            found, _ = encode(predicted, _classes_in(actual), "predictions")
            known = tuple(in_order(found))
            labels, codes = encode(actual, known, "labels")
        else:
            known = as_classes(classes)
            labels, codes = encode_actual(actual, known)
        labels, guesses = encode(predicted, labels, "predictions")
        _check_alike(_occurring(labels, codes), _occurring(labels, guesses))
        return cls._count(codes, guesses, labels, weights)._explained(len(known))

    @classmethod
    def from_probabilities(
        cls,
        actual: ArrayLike,
        probabilities: ArrayLike,
        classes: Iterable[Label],
        *,
        positive: Label | None = None,
        threshold: float | None = None,
        weights: ArrayLike | None = None,
        class_weights: ArrayLike | None = None,
    ) -> "Evaluation":
        """Compare probabilities with the true labels, which also gives the log loss, the curves and their areas.

        Args:
            actual: The true labels (rows,), or one-hot rows.
            probabilities: Of shape (rows, classes). For two classes one column will do: that of the second.
                Scores that do not sum to 1 still rank, but have no log loss. More than 16 MiB are kept
                without a copy, so do not overwrite them.
            classes: The class of each column.
            positive: Of two classes, the positive one. By default the second.
            threshold: The probability from which it is predicted. By default the likeliest class is.
            weights: Sample weights (rows,), as scikit-learn's `sample_weight`: an example of weight 3 counts
                as three.
            class_weights: A factor for each class: the one is predicted whose probability times its factor is
                the greatest.
        """
        known = as_classes(classes)
        index = positive_position(known, positive) if len(known) == 2 or positive is not None else None
        scores = class_columns(probabilities, known, index)
        labels, codes = encode_actual(actual, known)
        if threshold is not None:
            positive_position(known, positive)  # It refuses more than two classes.
        if scores.nbytes <= _MOST_COPIED_BYTES:
            scores = scores.copy()
        guesses = decisions(
            scores if class_weights is None else scores * np.asarray(class_weights), index, threshold
        )
        counts = cls._count(codes, guesses, labels, weights)
        return replace(
            counts,
            positive=None if index is None else known[index],
            threshold=None if threshold is None else float(threshold),
            _ranking=Ranking(scores, codes, index, counts.weights),
        )._explained(len(known))

    @classmethod
    def _count(
        cls, actual: Codes, predicted: Codes, classes: tuple[Label, ...], weights: ArrayLike | None
    ) -> "Evaluation":
        same_length(actual, predicted)
        weights, rows = checked_weights(weights, len(actual)), _tallied(actual, predicted, len(classes), None)
        return cls(
            examples=len(actual),
            classes=classes,
            actual=actual,
            predicted=predicted,
            class_examples=rows.actual,
            class_predictions=rows.predicted,
            class_correct=rows.correct,
            weights=weights,
            notes=weights_note(weights),
            _tally=rows if weights is None else _tallied(actual, predicted, len(classes), weights),
        )

    @property
    def accuracy(self) -> float:
        """The share of examples predicted correctly."""
        return float(self._tally.correct.sum() / self._tally.actual.sum())

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have examples."""
        return float(self.class_recall[self._tally.actual > 0].mean())

    @cached_property
    def confusion(self) -> NDArray[Any]:
        """The confusion matrix, of counts or weights: rows are actual, columns predicted. For up to 16,384 classes."""
        size = len(self.classes)
        if size > MAX_CONFUSION_CLASSES:
            raise DataError(
                f"A confusion matrix holds at most {MAX_CONFUSION_CLASSES:,} classes, and there are "
                f"{size:,}. Use commonest_mistakes() instead."
            )
        return np.bincount(self.actual * size + self.predicted, self.weights, size * size).reshape(size, size)

    def confusion_among(self, positions: Codes) -> NDArray[Any]:
        """A part of the confusion matrix, however many classes there are.

        Args:
            positions: The classes to keep, as positions in `classes`.
        """
        size = len(positions) + 1
        places = np.full(len(self.classes), size - 1)
        places[positions] = np.arange(size - 1)
        cells = np.bincount(places[self.actual] * size + places[self.predicted], self.weights, size * size)
        return cells.reshape(size, size)[:-1, :-1]

    def commonest_mistakes(self, limit: int = 10) -> list[tuple[Label, Label, float]]:
        """The most frequent wrong answers, as (actual, predicted, count or weight).

        Args:
            limit: The most to give.
        """
        size = len(self.classes)
        rows = self.actual != self.predicted
        wrong = (self.actual * size + self.predicted)[rows]
        pairs, counts = np.unique(wrong, return_counts=True)
        if self.weights is not None:
            counts = np.bincount(pairs.searchsorted(wrong), self.weights[rows])
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)][:limit]
        return [
            (self.classes[pairs[i] // size], self.classes[pairs[i] % size], counts[i].item()) for i in order
        ]

    @property
    def log_loss(self) -> float:
        """The mean negative natural log of the probability given to the actual class."""
        return self._probabilities().log_loss

    @property
    def roc_auc(self) -> float:
        """The area under the ROC curve (AUC): the positive class's, or else the mean of each against the rest."""
        return self._scores().areas[0]

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, averaged as `roc_auc` is."""
        return self._scores().areas[1]

    def top_k_accuracy(self, k: int = TOP_K) -> float:
        """The share of examples whose class is among the likeliest.

        Args:
            k: How many of the likeliest count.
        """
        return self._scores().top_k_accuracy(_at_least_one(k, "k"))

    def roc_curve(self, label: Label | None = None) -> RocCurve:
        """The ROC curve of one class.

        Args:
            label: The class to set against the rest. By default the positive one of two.
        """
        return self._scores().sweep(self._column(label)).roc()

    def precision_recall_curve(self, label: Label | None = None) -> PrecisionRecallCurve:
        """The precision-recall curve of one class.

        Args:
            label: The class to set against the rest. By default the positive one of two.
        """
        return self._scores().sweep(self._column(label)).precision_recall()

    def calibration(self, label: Label | None = None, bins: int = BINS) -> Calibration:
        """The calibration curve: how often a probability comes true.

        Args:
            label: The class whose probability is judged. By default the positive one of two, or else each
                example's likeliest.
            bins: How many equal steps there are from 0 to 1.
        """
        column = None if label is None and self.positive is None else self._column(label)
        return self._probabilities().calibration(column, _at_least_one(bins, "bins"))

    @property
    def baseline(self) -> dict[str, Any]:
        """What always answering the commonest class scores; for log loss, answering the classes' shares."""
        sizes = self._tally.actual
        chosen = np.arange(len(sizes)) == sizes.argmax()
        tally = Tally(sizes, np.where(chosen, sizes.sum(), 0), np.where(chosen, sizes, 0))
        trivial = replace(self, _tally=tally, _ranking=None)
        shares = np.sort(sizes[sizes > 0]) / sizes.sum()
        figures = trivial._figures() | {
            "top_5_accuracy": float(shares[-TOP_K:].sum()),
            "roc_auc": 0.5,
            "log_loss": float(shares @ np.log(1 / shares)),
        }
        shared = {name: figures[name] for name in self._figures() if name in figures}
        return {"strategy": self._trivial_strategy, **shared}

    @property
    def _trivial_strategy(self) -> str:
        return f"always answering {self.classes[self._tally.actual.argmax()]!r}"

    @property
    def metrics(self) -> dict[str, Any]:
        figures = {name: finite(value) for name, value in self._figures().items()}
        cut = {} if self.positive is None else {"positive": self.positive, "threshold": self.threshold}
        return {"examples": self.examples, **figures, **cut, "baseline": self.baseline}

    def headline(self) -> str:
        share = self._tally.actual.max() / self._tally.actual.sum()
        return (
            f"Accuracy {self.accuracy:.4f} on {counted(self.examples, 'example')}, "
            f"against {share:.4f} for {self._trivial_strategy}."
        )

    def tables(self) -> list[Table]:
        baseline = self.baseline
        rows = [[_TITLES[name], value, baseline.get(name, "")] for name, value in self._figures().items()]
        tables = [Table("Overall", [["", "Model", "Baseline"], *rows]), self._class_table()]
        if len(self._present) <= SHOWN_ROWS:
            return [*tables, self._confusion_table()]
        mistakes = [[str(actual), str(guess), count] for actual, guess, count in self.commonest_mistakes()]
        header = ["Actual", "Predicted", "Examples" if self.weights is None else "Weight"]
        return [*tables, Table("Commonest mistakes", [header, *mistakes])] if mistakes else tables

    def _confusion_table(self) -> Table:
        present = self._present
        counts = self.confusion_among(present).tolist()
        names = header = [str(self.classes[index]) for index in present]
        if sum(len(name) + 2 for name in names) + max(map(len, names)) > 100:
            header = [f"({number})" for number in range(1, len(names) + 1)]
            names = [f"{number} {name}" for number, name in zip(header, names, strict=True)]
        rows = [[name, *row] for name, row in zip(names, counts, strict=True)]
        return Table("Confusion (rows are actual, columns predicted)", [["", *header], *rows], shaded=True)

    def _figures(self) -> dict[str, float]:
        names = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
        figures = {name: getattr(self, name) for name in names}
        if self._ranking is None:
            return figures
        if self._ranking.scores.shape[1] > TOP_K:
            figures["top_5_accuracy"] = self._ranking.top_5_accuracy
        figures |= {"roc_auc": self.roc_auc, "average_precision": self.average_precision}
        if self._ranking.are_probabilities:
            figures |= {"log_loss": self.log_loss, "calibration_error": self._ranking.calibration_error}
        return figures

    def _explained(self, known: int) -> "Evaluation":
        """With the notes that the counts call for. Classes from position `known` on are new to the model."""
        notes, (sizes, predictions, _) = [], self._tally
        new = [self.classes[known + index] for index in np.flatnonzero(self.class_examples[known:])]
        unknown = set(new)
        missed = [label for label in self.never_predicted if label not in unknown]
        if missed and np.count_nonzero(predictions) == 1:
            notes.append(
                f"The model predicts one class, {self.classes[predictions.argmax()]!r}, for everything."
            )
        notes += never_predicted_note(missed)
        if new:
            wrong = counted(int(self.class_examples[known:].sum()), "example")
            notes.append(f"The model does not know {listed(new)}: {wrong} counted as wrong.")
        if self.positive is not None and sizes.sum() > sizes[self._column(None)] >= 0.8 * sizes.sum():
            rare = next(label for label in self.classes if label != self.positive)
            notes.append(
                f"Average precision is that of {self.positive!r}, the common class, so it is high for any "
                f"model. To make {rare!r} the positive class, train with --positive."
            )
        notes += self._better_threshold(missed)
        if self.threshold is not None:
            notes.append(f"{self.positive!r} is predicted at a probability of {self.threshold:.4g} or more.")
        return self.with_notes(*notes)

    def _better_threshold(self, missed: list[Label]) -> list[str]:
        """For a class that is mostly missed, what a lower bar would give."""
        ranking, sizes = self._ranking, self._tally.actual
        if ranking is None or self.threshold is not None or not ranking.are_probabilities:
            return []
        rare = [self.classes[int(sizes[:2].argmin())]] if self.positive is not None else missed[:1]
        if (
            not rare
            or not 0 < sizes[at := self._column(rare[0])] < sizes.sum() * _RARE
            or self.class_recall[at] >= 0.5
        ):
            return []
        cut = best_cut(ranking.sweep(at), Rule("f1"))
        if cut.recall <= self.class_recall[at]:
            return []
        remedy = "To find more, train with " + (
            "--threshold f1" if rare[0] == self.positive else "--class-weights balanced"
        )
        return [
            f"{self.class_recall[at]:.0%} of {rare[0]!r} is found. From a probability of {cut.threshold:.3g}, "
            f"{cut.recall:.0%} would be, and {cut.precision:.0%} of those so named would be right. "
            f"{remedy}."
        ]

    def _scores(self) -> Ranking:
        if self._ranking is None:
            raise DataError("This needs probabilities. Build the evaluation with from_probabilities.")
        return self._ranking

    def _probabilities(self) -> Ranking:
        if not self._scores().are_probabilities:
            raise DataError("This needs probabilities, but these rows do not sum to 1. Use a softmax output.")
        return self._scores()

    def _column(self, label: Label | None) -> int:
        known = self.classes[: self._scores().scores.shape[1]]
        label = self.positive if label is None else label
        if label is None:
            raise SpecError(f"Name the class to set against the rest: one of {listed(known)}.")
        return position_of(label, known)


def _tallied(actual: Codes, predicted: Codes, size: int, weights: Weights) -> Tally:
    right = actual == predicted
    return Tally(
        np.bincount(actual, weights, size),
        np.bincount(predicted, weights, size),
        np.bincount(actual[right], weights_at(weights, right), size),
    )


def _occurring(classes: tuple[Label, ...], codes: Codes) -> list[Label]:
    return [classes[code] for code in np.flatnonzero(np.bincount(codes))]


def _classes_in(labels: ArrayLike) -> tuple[Label, ...]:
    found, _ = distinct(labels, "labels")
    return tuple(range(np.shape(labels)[1])) if np.shape(labels)[1:] > (1,) else found


def _check_alike(actual: list[Label], predicted: list[Label]) -> None:
    """Probabilities, measurements or positions in place of labels would all count as wrong."""
    fractions = [label for label in predicted if isinstance(label, float) and label % 1]
    if fractions and set(fractions).isdisjoint(actual):
        raise DataError(
            f"The predictions hold {listed(fractions)}, which are no labels. For probabilities use "
            "from_probabilities, and for measurements RegressionEvaluation."
        )
    words = [{isinstance(label, str) for label in labels} for labels in (actual, predicted)]
    if not words[0] & words[1]:
        raise DataError(
            f"The labels are {listed(actual)}, but the predictions {listed(predicted)}. Give both as the "
            "classes' names, as predict does."
        )


def _at_least_one(value: int, name: str) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise SpecError(f"{name} must be a whole number from 1 up, but it is {value!r}.")
    return value
