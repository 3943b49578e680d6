"""Measuring a model on held-out examples after each epoch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.model.state import Model, feed_shapes
from lamella.model.targets import Answer
from lamella.nn.lowering import target_name
from lamella.nn.record import OutputPort


def validator(model: Model, feeds: Feeds) -> Callable[[], dict[str, float]]:
    """A function that gives the mean loss on `feeds`, and the first output's accuracy or R² if it has one."""
    graph, port = model.lowered(model.steps_of(feeds)), model.blueprint.outputs[0]
    answer = Answer.of(model, port.name, feeds)
    target = None if port.task == "input" else answer.present(feeds[target_name(port.name)])
    wanted = [
        graph.example_losses(feed_shapes(feeds)),
        *([] if target is None else [graph.values[port.name]]),
    ]
    predictor = model.engine.predictor(wanted)

    def validate() -> dict[str, float]:
        losses, *outputs = predictor(feeds)
        with np.errstate(all="ignore"):  # A diverging network is reported by its scores.
            measured = {} if target is None else _metric(port, answer.present(outputs[0]), target)
            return {"loss": float(losses.mean(dtype=np.float64)), **measured}

    return validate


def _metric(port: OutputPort, output: NDArray[Any], target: NDArray[Any]) -> dict[str, float]:
    if port.task == "values":
        values = output if port.scaling is None else port.scaling.inverse().apply(output)
        errors, variances = (
            ((values - target) ** 2).mean(axis=0, dtype=np.float64),
            target.var(axis=0, dtype=np.float64),
        )
        return {"r2": float(np.where(variances > 0, 1 - errors / variances, errors == 0).mean())}
    if port.task == "labels" or output.shape[1] == 1:
        return {"accuracy": float(((output >= 0.5) == (target >= 0.5)).all(axis=1).mean())}
    actual = target[:, 0] if target.shape[1] == 1 else target.argmax(axis=1)
    return {"accuracy": float((output.argmax(axis=1) == actual).mean())}
