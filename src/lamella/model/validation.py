"""Measuring a model on held-out examples after each epoch."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data import chunks
from lamella.data.dataset import Dataset
from lamella.engines.protocol import Feeds
from lamella.model.chunks import chunk_feeds
from lamella.model.heads import Answer
from lamella.model.lengths import groups
from lamella.model.state import Model, feed_shapes
from lamella.nn.lowering import target_name, weights_name

_METRIC_OF_TASK = {"classes": ("accuracy",), "labels": ("accuracy",), "values": ("r2",), "input": ()}


class Validator:
    """Calling it gives `metrics`: the mean loss, and the first output's accuracy or R².

    It measures `feeds`, or every chunk of the `whole` data if they are only its sample.
    """

    def __init__(self, model: Model, feeds: Feeds, whole: Dataset | None) -> None:
        self._model, self._feeds, self._whole, self._port = model, feeds, whole, model.blueprint.outputs[0]
        self.metrics = ("loss", *_METRIC_OF_TASK[self._port.task])
        self._origin: NDArray[Any] | None = None

    def __call__(self) -> dict[str, float]:
        with np.errstate(all="ignore"):  # A diverging network is reported by its scores.
            examples, loss, places, *sums = map(sum, zip(*map(self._sums, self.pieces()), strict=True))
            measured = [loss / examples, *(total / places for total in sums[:1])]
            if self._port.task == "values":
                errors, mean, squares = (total / places for total in sums)
                variances = squares - mean**2
                measured[1] = np.where(variances > 0, 1 - errors / variances, errors == 0).mean()
        return dict(zip(self.metrics, map(float, measured), strict=True))

    def pieces(self) -> Iterator[Feeds]:
        """The held-out examples, a chunk at a time."""
        if self._whole is None:
            return (feeds for _, feeds in groups(self._model, self._feeds))
        every = chunks.in_turn(self._whole)
        return map(functools.partial(chunk_feeds, self._model, self._whole), every)

    def _sums(self, feeds: Feeds) -> list[Any]:
        """The examples and their loss; the answers' weight, and that of the right ones or the sums for R²."""
        model, port, shapes = self._model, self._port, feed_shapes(feeds)
        graph = model.lowered(model.steps_of(feeds))
        wanted = [] if port.task == "input" else [graph.values[port.name]]
        predictor = model.remember(
            ("validator", *shapes.items()),
            lambda: model.engine.predictor([graph.example_losses(shapes), *wanted]),
        )
        losses, *outputs = predictor(feeds)
        sums = [losses.size, losses.sum(dtype=np.float64)]
        if not outputs:
            return [*sums, 0]
        answer = Answer.of(model, port.name, feeds)
        weights = np.broadcast_to(feeds.get(weights_name(port.name), 1.0), (*outputs[0].shape[:-1], 1))
        output, target, weights = map(answer.present, (outputs[0], feeds[target_name(port.name)], weights))
        sums.append(weights.sum(dtype=np.float64))
        if port.task == "values":
            # Both sides are scaled, which R² does not mind. A constant column is answered with that constant.
            values = output if port.scaling is None else output * np.sign(port.scaling.scale)
            self._origin = target[0].astype(np.float64) if self._origin is None else self._origin
            terms = ((values - target) ** 2, target - self._origin, (target - self._origin) ** 2)
            return [*sums, *((term * weights).sum(axis=0, dtype=np.float64) for term in terms)]
        if port.task == "labels" or output.shape[1] == 1:
            right = ((output >= 0.5) == (target >= 0.5)).all(axis=1)
        else:
            right = output.argmax(axis=1) == (target[:, 0] if target.shape[1] == 1 else target.argmax(axis=1))
        return [*sums, weights[right].sum(dtype=np.float64)]
