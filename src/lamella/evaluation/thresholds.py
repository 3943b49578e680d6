"""Turning probabilities into decisions, and choosing where to cut between two classes."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lamella.errors import DataError, SpecError, unknown
from lamella.evaluation.curves import Scores, Sweep
from lamella.evaluation.inputs import check_probabilities, class_columns, same_length
from lamella.evaluation.ranking import likeliest
from lamella.evaluation.weights import checked_weights
from lamella.labels import Codes, Label, as_classes, encode_actual, position_of

METRICS = ("f1", "balanced_accuracy", "accuracy")
_AIMS = {"recall": "recall=0.8", "precision": "precision=0.9", "cost": "cost=5"}
_ROUNDING = 1e-12


def positive_position(classes: tuple[Label, ...], positive: Label | None) -> int:
    """Which of two classes is the positive one: the second, unless it is named."""
    if len(classes) != 2:
        raise SpecError(f"A positive class or a threshold needs two classes, but there are {len(classes):,}.")
    return 1 if positive is None else position_of(positive, classes)


def check_threshold(threshold: float) -> None:
    """Refuse a threshold that is no probability."""
    if not isinstance(threshold, int | float | np.floating) or not 0 <= threshold <= 1:
        raise SpecError(f"The threshold must be a number from 0 to 1, but it is {threshold!r}.")


def decide(
    probabilities: ArrayLike,
    classes: Iterable[Label],
    *,
    positive: Label | None = None,
    threshold: float | None = None,
) -> Codes:
    """Turn probabilities into decisions: each row's position in `classes`.

    Args:
        probabilities: Of shape (rows, classes).
        classes: The class of each column.
        positive: Of two classes, the positive one. By default the second.
        threshold: The probability from which it is predicted. By default the likeliest class is.
    """
    known = as_classes(classes)
    index = None if positive is None and threshold is None else positive_position(known, positive)
    return decisions(class_columns(probabilities, known, index), index, threshold)


def decisions(columns: Scores, index: int | None, threshold: float | None) -> Codes:
    """As `decide`, for checked `columns` (rows, classes) and the positive class's position."""
    if threshold is None or index is None:
        return likeliest(columns)
    check_threshold(threshold)
    check_probabilities(columns)
    return np.where(columns[:, index] >= np.float64(threshold), index, 1 - index)


def choose_threshold(
    actual: ArrayLike,
    probabilities: ArrayLike,
    classes: Iterable[Label],
    *,
    positive: Label | None = None,
    metric: str = "f1",
    weights: ArrayLike | None = None,
) -> float:
    """The decision threshold that scores best on validation data. It lies midway between two probabilities.

    Args:
        actual: The true labels, (rows,).
        probabilities: Of shape (rows, 2).
        classes: The class of each column.
        positive: The positive class. By default the second.
        metric: "f1", "balanced_accuracy" or "accuracy"; "recall=0.8" or "precision=0.9", for the best
            threshold that reaches that; or "cost=5", for the least cost where a miss costs as much as 5 false
            alarms.
        weights: Sample weights (rows,), as scikit-learn's `sample_weight`: an example of weight 3 counts as
            three.

    >>> import lamella as lm
    >>> lm.evaluation.choose_threshold(["no", "no", "yes"], [0.125, 0.25, 0.375], ["no", "yes"])
    0.3125
    """
    known = as_classes(classes)
    index = positive_position(known, positive)
    scores = class_columns(probabilities, known, index)[:, index]
    check_probabilities(scores)
    _, codes = encode_actual(actual, known)
    same_length(codes, scores)
    sweep = Sweep.of(codes == index, scores, checked_weights(weights, len(codes)))
    if not (sweep.true[-1] and sweep.false[-1]):
        counting = "" if weights is None else ", with weights above 0"
        raise DataError(
            f"Choosing a threshold needs examples of both {known[0]!r} and {known[1]!r}{counting}."
        )
    return best_cut(sweep, Rule.of(metric)).threshold


class Rule(NamedTuple):
    """How to choose a threshold: by one of `METRICS`, or for a "recall", a "precision" or a "cost" of `value`."""

    name: str
    value: float = 0.0

    @classmethod
    def of(cls, text: object) -> "Rule":
        """From the likes of "f1" and "recall=0.8"."""
        name, sign, written = (part.strip() for part in str(text).partition("="))
        if name in METRICS and not sign:
            return cls(name)
        if name not in _AIMS:
            raise SpecError(unknown("threshold", text, [*METRICS, *_AIMS.values()]))
        try:
            value = float(written)
        except ValueError:
            value = math.nan
        if not (0 < value < math.inf if name == "cost" else 0 < value <= 1):
            kind = "what a miss costs in false alarms" if name == "cost" else "a share above 0 and at most 1"
            raise SpecError(f"The threshold's {name} is {kind}, as in {_AIMS[name]}; not {text!r}.")
        return cls(name, value)


class Cut(NamedTuple):
    """A threshold, and what it gives on the examples that it was chosen on."""

    threshold: float
    recall: float
    precision: float


def best_cut(sweep: Sweep, rule: Rule) -> Cut:
    """For examples of both classes."""
    edges = np.concatenate([[1], sweep.thresholds, [0]])
    first = int(edges[1] >= 1)  # No threshold can turn down a probability of 1.
    cuts = ((edges[:-1] + edges[1:]) / 2)[first:]
    true, false = np.append(0, sweep.true)[first:], np.append(0, sweep.false)[first:]
    recall, precision = true / true[-1], true / np.where(true + false > 0, true + false, 1)
    if rule.name == "precision" and precision.max() < rule.value - _ROUNDING:
        raise DataError(
            f"No threshold gives a precision of {rule.value:g}: the highest on the validation examples is "
            f"{precision.max():.3f}. Ask for less."
        )
    merit = {
        "f1": true / (true + false + true[-1]),
        "balanced_accuracy": true * false[-1] - false * true[-1],
        "accuracy": true - false,
        "cost": rule.value * true - false,
        # The fewest false alarms, or the most finds; and then the best in the other.
        "recall": np.where(recall >= rule.value - _ROUNDING, recall * _ROUNDING - false / false[-1], -2),
        "precision": np.where(
            precision >= rule.value - _ROUNDING, recall - false / false[-1] * _ROUNDING, -2
        ),
    }[rule.name]
    best = np.flatnonzero(merit == merit.max())
    at = best[np.abs(cuts[best] - (1 / (1 + rule.value) if rule.name == "cost" else 0.5)).argmin()]
    return Cut(float(cuts[at]), float(recall[at]), float(precision[at]))
