"""Turning probabilities into decisions, and choosing where to cut between two classes."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from lamella.errors import DataError, SpecError, unknown
from lamella.evaluation.curves import Scores, Sweep
from lamella.evaluation.inputs import check_probabilities, class_columns, same_length
from lamella.evaluation.ranking import likeliest
from lamella.evaluation.weights import checked_weights
from lamella.labels import Codes, Label, as_classes, encode_actual, position_of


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
    """Each row's position in `classes` (rows,), from `probabilities` (rows, classes).

    That is the likeliest class or, with a `threshold`, the positive one where its probability reaches it.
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
    """The threshold that scores best on validation labels (rows,) and probabilities (rows, 2).

    `metric` is the positive class's "f1", "balanced_accuracy" or "accuracy". The threshold lies midway
    between two neighbouring probabilities, and of equally good ones it is the nearest to 0.5.
    `weights` (rows,) say how much each example counts.
    """
    known = as_classes(classes)
    index = positive_position(known, positive)
    scores = class_columns(probabilities, known, index)[:, index]
    check_probabilities(scores)
    _, codes = encode_actual(actual, known)
    same_length(codes, scores)
    sweep = Sweep.of(codes == index, scores, checked_weights(weights, len(codes)))
    true, false = np.append(0, sweep.true), np.append(0, sweep.false)
    if not (true[-1] and false[-1]):
        counting = "" if weights is None else ", with weights above 0"
        raise DataError(
            f"Choosing a threshold needs examples of both {known[0]!r} and {known[1]!r}{counting}."
        )
    merits = {
        "f1": true / (true + false + true[-1]),
        "balanced_accuracy": true * false[-1] - false * true[-1],
        "accuracy": true - false,
    }
    if str(metric) not in merits:
        raise SpecError(unknown("metric", metric, merits))
    edges = np.concatenate([[1], sweep.thresholds, [0]])
    first = int(edges[1] >= 1)  # No threshold can turn down a probability of 1.
    cuts, merit = ((edges[:-1] + edges[1:]) / 2)[first:], merits[metric][first:]
    best = cuts[merit == merit.max()]
    return float(best[np.abs(best - 0.5).argmin()])
