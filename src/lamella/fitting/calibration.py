"""Making probabilities come true as often as they say, by one temperature for each output."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.errors import warn
from lamella.graph.value import Value
from lamella.model.heads import Answer
from lamella.model.state import Model
from lamella.nn.lowering import target_name, weights_name
from lamella.training.listeners import Listener
from lamella.training.run import Run

Unseen = Callable[[], Iterator[tuple[Model, Feeds]]]
"""Gives rows, each time with a model that has not been trained on them."""

_MOST_LOGITS = 1 << 21
_FURTHEST = 100.0  # The temperature lies between this and its reciprocal.


class Calibrating(Listener):
    """When training ends, divides each Output's parameters by the temperature that suits the validation rows."""

    def __init__(self, model: Model, held_out: Unseen) -> None:
        self._model, self._held_out = model, held_out

    def on_end(self, run: Run) -> None:
        if run.failed or not run.step:
            return
        model = self._model
        for key in (key for key, head in model.blueprint.wiring.heads.items() if head.has_temperature):
            if not (own := _behind_logits(model.graph.values[key], key)):
                warn(
                    f"{model.blueprint.wiring.describe(key)} is not calibrated, since it does not end in a "
                    "dense layer and its softmax or sigmoid."
                )
                continue
            measured = self._measured(key)
            found = np.float32(temperature(*measured) if measured else 1)
            model.write({name: array / found for name, array in model.engine.read(own).items()})

    def _measured(self, key: str) -> list[NDArray[Any]]:
        """The arguments of `temperature`."""
        pieces, size = [], 0
        for model, feeds in self._held_out():
            answer, output = Answer.of(model, key, feeds), model.lowered(model.steps_of(feeds)).values[key]
            (logits,) = model.engine.predictor([output.inputs[0]])(feeds)
            weights = np.broadcast_to(feeds.get(weights_name(key), 1.0), (*logits.shape[:-1], 1))
            logits, target, weights = map(answer.present, (logits, feeds[target_name(key)], weights))
            if target.shape[1] < logits.shape[1]:
                target = target == np.arange(logits.shape[1])
            if answer.head.loss == "binary_cross_entropy":  # Each value is a choice between two classes.
                weights = np.repeat(weights, logits.shape[1])
                logits = np.stack([np.zeros(logits.size), logits.ravel()], axis=1)
                target = np.stack([1.0 - target.ravel(), target.ravel()], axis=1)
            pieces.append((logits, target, weights.ravel()))
            if (size := size + logits.size) >= _MOST_LOGITS:
                break
        return [np.concatenate(parts)[:: -(-size // _MOST_LOGITS)] for parts in zip(*pieces, strict=True)]


def _behind_logits(output: Value, key: str) -> list[str]:
    """The parameters that scale a head's logits. A user's own head may have others, or none such."""
    if (
        output.attrs.get("function", output.op) not in ("softmax", "sigmoid")
        or output.inputs[0].op != "matmul"
    ):
        return []
    names = [own.attrs.get("name", "") for own in output.inputs[0].inputs[1:]]
    return names if all(name.startswith(f"{key}.") for name in names) else []


def temperature(logits: NDArray[Any], target: NDArray[Any], weights: NDArray[Any]) -> float:
    """What to divide (rows, classes) logits by for the least log loss on the target's probabilities.

    As in Platt's scaling, half a row of no particular class is imagined. Otherwise a few rows that all happen
    to be right would ask for certainty.
    """
    if not (np.isfinite(logits).all() and weights.any()):
        return 1.0
    logits, doubt = logits - logits.max(axis=1, keepdims=True), 0.5 / (np.count_nonzero(weights) + 1)
    wanted = (1 - doubt) * (target * logits).sum(axis=1) + doubt * logits.mean(axis=1)
    low, high = 1 / _FURTHEST, _FURTHEST
    while high > 1.001 * low:  # The loss is convex in 1 / temperature, so the sign of its slope bisects.
        middle = (low * high) ** 0.5
        odds = np.exp(logits / middle)
        expected = (odds * logits).sum(axis=1) / odds.sum(axis=1)
        low, high = (middle, high) if ((expected - wanted) * weights).sum() > 0 else (low, middle)
    return float((low * high) ** 0.5)
