"""Measuring a model on held-out examples after each epoch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.model.heads import Answer
from lamella.model.state import Model, feed_shapes
from lamella.nn.lowering import target_name

_METRIC_OF_TASK = {"classes": ("accuracy",), "labels": ("accuracy",), "values": ("r2",), "input": ()}


class Validator:
    """Calling it gives `metrics`: the mean loss on `feeds`, and the first output's accuracy or R²."""

    def __init__(self, model: Model, feeds: Feeds) -> None:
        graph, port = model.lowered(model.steps_of(feeds)), model.blueprint.outputs[0]
        self.metrics = ("loss", *_METRIC_OF_TASK[port.task])
        self._port, self._feeds, self._answer = port, feeds, Answer.of(model, port.name, feeds)
        outputs = [] if port.task == "input" else [graph.values[port.name]]
        shapes = feed_shapes(feeds)
        self._predictor = model.remember(
            ("validator", *shapes.items()),
            lambda: model.engine.predictor([graph.example_losses(shapes), *outputs]),
        )

    def __call__(self) -> dict[str, float]:
        losses, *outputs = self._predictor(self._feeds)
        with np.errstate(all="ignore"):  # A diverging network is reported by its scores.
            measured = [losses.mean(dtype=np.float64), *map(self._measure, outputs)]
        return dict(zip(self.metrics, map(float, measured), strict=True))

    def _measure(self, output: NDArray[Any]) -> Any:
        port, output = self._port, self._answer.present(output)
        target = self._answer.present(self._feeds[target_name(port.name)])
        if port.task == "values":
            # Both sides are scaled, which R² does not mind. A constant column is answered with that constant.
            values = output if port.scaling is None else output * np.sign(port.scaling.scale)
            errors = ((values - target) ** 2).mean(axis=0, dtype=np.float64)
            variances = target.var(axis=0, dtype=np.float64)
            return np.where(variances > 0, 1 - errors / variances, errors == 0).mean()
        if port.task == "labels" or output.shape[1] == 1:
            return ((output >= 0.5) == (target >= 0.5)).all(axis=1).mean()
        actual = target[:, 0] if target.shape[1] == 1 else target.argmax(axis=1)
        return (output.argmax(axis=1) == actual).mean()
