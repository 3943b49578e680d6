"""From probabilities to decisions: thresholds, and what the classes weigh."""

import copy
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from lamella.data.dataset import Dataset, labels_of
from lamella.errors import SpecError
from lamella.evaluation.thresholds import check_threshold, positive_position
from lamella.labels import Label, position_of
from lamella.model.targets import ClassWeights, weights_by_class
from lamella.network import Network


def with_threshold(network: Network, threshold: object) -> Network:
    """The network or, if there is a threshold, a copy that has it."""
    if threshold is None:
        return network
    check_threshold(threshold)  # type: ignore[arg-type]
    (changed := copy.copy(network)).set_threshold(threshold)  # type: ignore[arg-type]
    return changed


def class_weights_for(given: ClassWeights, train: Dataset) -> dict[Label, float] | None:
    """Each class's weight, if the examples have one label each. Otherwise the weights are left to `fit`."""
    if given is None or not train.classes or (y := labels_of(train)) is None:
        return None
    counts, sizes = np.zeros(len(train.classes)), y.counts()
    if (
        train.weights is not None
    ):  # The probabilities follow the weighted shares, so those are to be balanced.
        totals = np.bincount(np.asarray(y.codes).ravel(), train.weights, len(sizes))
        sizes = np.where(totals > 0, totals / (train.weights.mean() or 1), sizes)
    for label, count in zip(y.labels.tolist(), sizes.tolist(), strict=True):
        if count:
            counts[position_of(label, train.classes)] = count
    weights = weights_by_class(train.classes, counts, given)
    if not weights.any():
        raise SpecError("Every class has the weight 0, so none could be predicted.")
    return dict(zip(train.classes, weights.tolist(), strict=True))


def weigh_decisions(network: Network, weights: dict[Label, float]) -> None:
    """Have it predict the class whose probability times its weight is the greatest. For two, that is a threshold.

    A loss with these weights leads to the same decisions, but gives probabilities that do not come true.
    """
    (port,) = network.blueprint.outputs
    own = [weights.get(label, 1.0) for label in port.classes or ()]
    if len(own) == 2:
        positive = positive_position(port.classes or (), port.positive)
        network.set_threshold(own[1 - positive] / sum(own))
        return
    outputs = (with_fields(port, class_weights=tuple(own)),)
    network._change(network._model.derive(replace(network.blueprint, outputs=outputs)))
