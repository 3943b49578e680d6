"""The caller's targets, and how much each counts, as an engine's feeds."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.unnamed import naming_advice
from lamella.engines.protocol import Feeds
from lamella.errors import DataError, SpecError
from lamella.labels import distinct, listed, position_of, positions_among
from lamella.model.examples import Examples
from lamella.model.heads import Answer
from lamella.model.numbers import as_feed
from lamella.model.state import Model, row_count
from lamella.nn.lowering import target_name, weights_name
from lamella.nn.record import OutputPort
from lamella.nn.spec import Label

ClassWeights = Mapping[Any, float] | str | None


def target_feeds(
    model: Model, examples: Examples, feeds: Feeds, class_weights: ClassWeights = None
) -> dict[str, NDArray[Any]]:
    """Each head's targets, and how much each counts if they differ."""
    found = {}
    if class_weights is not None and all(port.task != "classes" for port in model.blueprint.outputs):
        raise SpecError("class_weights needs a network that predicts one class for each example.")
    for port in model.blueprint.outputs:
        answer, factors = Answer.of(model, port.name, feeds), []
        if examples.weights is not None:
            factors.append(examples.weights.reshape(-1, 1, *(1 for _ in answer.places)))
        if port.task == "input":
            check_autoencodes(examples, port.name)
            if answer.head.takes_probabilities:
                _check_input_is_probabilities(model, feeds)
        else:
            target = found[target_name(port.name)] = _target(
                port, answer, answer.targets(examples), examples.labels
            )
            if class_weights is not None and port.task == "classes":
                factors.append(_class_weights(port.classes or (), answer, target, class_weights))
        if factors:
            found[weights_name(port.name)] = np.asarray(math.prod(factors), np.float32)
    return found


def check_autoencodes(examples: Examples, head: str) -> None:
    """Refuse targets that an autoencoder would ignore. A Dataset's own labels are no such claim."""
    if examples.targets.get(head) is not examples.first.y and not examples.reproduces_input(head):
        raise DataError("The network is an autoencoder, so y must be x, or be left out.")


def _check_input_is_probabilities(model: Model, feeds: Feeds) -> None:
    sample = {name: feed[:: max(row_count(feeds) // 256, 1)] for name, feed in feeds.items()}
    (x,) = model.predictor(model.steps_of(feeds), [model.blueprint.inputs[0].name])(sample)
    if x.min() < -1e-3 or x.max() > 1 + 1e-3:
        raise DataError(
            f"binary_cross_entropy needs targets from 0 to 1, but the preprocessed input runs from {x.min():g} "
            f'to {x.max():g}. Use preprocess=MinMax(), or loss="mse".'
        )


def _target(
    port: OutputPort, answer: Answer, y: NDArray[Any], labels: tuple[Label, ...] | None
) -> NDArray[Any]:
    if port.classes and port.task == "classes" and y.shape[-1] == 1:
        return class_numbers(port.classes, answer, y, labels)
    real = answer.real(y)
    if answer.head.takes_probabilities:
        _check_probabilities(answer, real, add_up=port.task == "classes")
    if answer.head.is_for_amounts:
        for row, *_ in np.argwhere(real < 0)[:1]:
            raise DataError(
                f"Row {row} of y is below 0, and the {answer.head.loss} loss is for counts and amounts. "
                "Correct the row, or train a new model with another loss."
            )
    # Scaling comes before the engine's float32, which would ruin a target that is large beside its spread.
    return real if port.scaling is None else as_feed(port.scaling.apply(real))


def class_numbers(
    classes: tuple[Label, ...], answer: Answer, y: NDArray[Any], labels: tuple[Label, ...] | None
) -> NDArray[Any]:
    """The position of each of the arranged labels among the classes."""
    found, codes = distinct(answer.present(y), "labels")
    found = found if labels is None else tuple(labels[int(code)] for code in found)
    extended, positions = positions_among(found, classes, "labels")
    if len(extended) > len(classes):
        advice = naming_advice(classes, found) or "The first fit fixes them, so name them all in classes=."
        raise DataError(
            f"y has the label {extended[len(classes)]!r}, which is not among the network's classes: "
            f"{listed(classes)}. {advice}"
        )
    codes = positions.astype(np.uint8 if len(classes) <= 256 else np.float32)[codes]
    if answer.lengths is None:
        return np.reshape(codes, y.shape)
    target = np.zeros(y.shape, codes.dtype)
    target[answer.mask()] = codes.reshape(-1, *y.shape[2:])
    return target


def _check_probabilities(answer: Answer, y: NDArray[Any], add_up: bool) -> None:
    wrong = np.asarray(((y < 0) | (y > 1)).any(axis=-1))
    if add_up:
        wrong |= np.abs(y.sum(axis=-1, dtype=float) - 1) > 1e-2
    if answer.lengths is not None:
        wrong[~answer.mask()] = False
    for row, *_ in np.argwhere(wrong)[:1]:
        rule = "one-hot, or probabilities that add up to 1" if add_up else "values from 0 to 1"
        raise DataError(
            f"Row {row} of y must be {rule}. For several labels at once use "
            'loss="binary_cross_entropy", and for real targets loss="mse".'
        )


def _class_weights(
    classes: tuple[Label, ...], answer: Answer, target: NDArray[Any], given: ClassWeights
) -> NDArray[Any]:
    codes = target.astype(np.intp) if target.shape[-1] == 1 else target.argmax(axis=-1, keepdims=True)
    counts = np.bincount(answer.present(codes).ravel(), minlength=len(classes))
    return np.asarray(weights_by_class(classes, counts, given)[codes])


def weights_by_class(classes: tuple[Label, ...], counts: NDArray[Any], given: ClassWeights) -> NDArray[Any]:
    """(classes,) weights, for classes of so many examples."""
    if isinstance(given, str) and given == "balanced":
        return np.asarray(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1))
    if not isinstance(given, Mapping):
        raise SpecError(f'class_weights is "balanced" or a dict from class to weight, not {given!r}.')
    weights = np.ones(len(classes))
    for label, weight in given.items():
        if not isinstance(weight, int | float | np.number) or not 0 <= weight < math.inf:
            raise SpecError(f"The weight of class {label!r} must be a number from 0 up, not {weight!r}.")
        weights[position_of(label, classes)] = weight
    return weights
