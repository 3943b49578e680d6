"""A network's answers on test data, which the report's charts share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import loaded, sample_rows
from lamella.data.dataset import Dataset, with_inputs
from lamella.data.places import Places
from lamella.evaluation import Evaluation, Summary
from lamella.evaluation.counts import ClassCounts
from lamella.evaluation.forecasts import ForecastEvaluation
from lamella.labels import Label
from lamella.model.examples import Examples
from lamella.network import Network
from lamella.nn.record import InputPort, OutputPort

_VALUES_AT_ONCE = 1 << 24


@dataclass(frozen=True, eq=False)
class Answers:
    """`result` is the evaluation of the network's first output on the test data, which `examples` stand for."""

    network: Network
    examples: Examples
    result: Summary

    @property
    def data(self) -> Dataset:
        """The first input."""
        return self.examples.first

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        """Which rows of the test data the examples are: all, or the sample of a stream."""
        return (
            np.arange(len(self.examples)) if self.examples.whole is None else sample_rows(self.examples.whole)
        )

    def example(self, row: int) -> Dataset:
        """One, with all its inputs."""
        some = self.examples[row : row + 1]
        inputs = {name: own.held["x"] for name, own in some.inputs.items()}
        return with_inputs(some.first, inputs) if len(inputs) > 1 else some.first

    @property
    def source(self) -> InputPort:
        """What the network knows of its first input."""
        return self.network.blueprint.inputs[0]

    @property
    def port(self) -> OutputPort | None:
        """What the first output means, if a `fit` has decided that."""
        return next(iter(self.network.blueprint.outputs), None)

    @property
    def autoencodes(self) -> bool:
        """Whether the network gives back its input."""
        return self.port is not None and self.port.task == "input"

    @cached_property
    def output(self) -> NDArray[np.float32]:
        """(rows, ...) the first output's values."""
        return self.output_for(self.examples.inputs)

    @cached_property
    def output_shape(self) -> tuple[int, ...]:
        """That of one example's output. With many classes, all rows' outputs would fill the memory."""
        return self.output_for(self.examples[:1].inputs).shape[1:]

    @property
    def known(self) -> frozenset[Label]:
        """The classes that the network can answer. The result's further ones occur only in the test data."""
        classes = self.result.classes if isinstance(self.result, ClassCounts) else ()
        return frozenset(classes[: max(self.output_shape[-1], 2)])

    @cached_property
    def counting(self) -> NDArray[np.bool_]:
        """(rows,) whether each example has a weight above 0. The others have no part in the scores."""
        weights = self.result.weights
        return np.ones(len(self.rows), bool) if weights is None else weights[self.rows] > 0

    @property
    def gives_a_bound(self) -> bool:
        """Whether it was trained to lie above, or below, most of the targets."""
        head = self.network.blueprint.wiring.heads[self.port.name] if self.port else None
        return head is not None and head.loss == "quantile" and head.quantile != 0.5

    @property
    def rows_at_once(self) -> int:
        """How many examples' outputs take little memory."""
        return max(_VALUES_AT_ONCE // math.prod(self.output_shape), 1)

    def output_for(self, inputs: dict[str, Dataset]) -> NDArray[np.float32]:
        """The first output's values on other inputs."""
        return self.network.activations(inputs, self.network.blueprint.wiring.outputs[0])

    @cached_property
    def truth(self) -> NDArray[Any] | None:
        """(rows,) positions of the classes or (rows, columns) real targets; None unless a row has one answer."""
        if len(self.output_shape) != 1 or self.autoencodes:
            return None
        if isinstance(self.result, Evaluation):
            return np.asarray(self.result.actual[self.rows])
        return next(iter(self.examples.targets.values())).reshape(-1, *self.output_shape).astype(float)

    @cached_property
    def units(self) -> NDArray[np.float64]:
        """(columns,) what makes the errors of several targets comparable: their spreads. Otherwise 1."""
        several = self.truth is not None and self.truth.shape[1:] > (1,)
        if self.truth is None or not several or isinstance(self.result, ForecastEvaluation):
            return np.ones(1)
        return np.where((spreads := self.truth.std(axis=0)) > 0, spreads, 1)

    def decoded(self, output: NDArray[Any]) -> NDArray[Any]:
        """(rows, classes) probabilities, or (rows, columns) numbers in their own units."""
        if isinstance(self.result, Evaluation) and output.shape[1] == 1:
            return np.hstack([1 - output, output])
        return self.port.in_own_units(output) if self.port else output

    @property
    def picture_shape(self) -> tuple[int, ...] | None:
        """(height, width, channels) if the examples are pictures, also when they come flattened."""
        shape, schema = tuple(size or 0 for size in self.source.shape), self.source.schema
        if schema:
            return schema.picture
        if self.source.sequence:
            return None
        side = math.isqrt(shape[0])
        return (
            shape if len(shape) == 3 else (side, side, 1) if shape == (side * side,) and side > 15 else None
        )

    @property
    def has_pictures(self) -> bool:
        """Whether the examples are pictures or clips."""
        return bool(self.picture_shape or (self.source.schema and self.source.schema.form == "clips"))

    @property
    def has_files(self) -> bool:
        """Whether each example is a file, and not a row of one."""
        return not isinstance(self.data.held.get("places"), Places)

    def pictures(self, rows: list[int]) -> list[NDArray[Any]]:
        """These examples as (height, width, channels) from 0 to 255: of a clip, its middle frame."""
        if self.picture_shape:
            return list(self.as_pixels(self.data.x[rows]))
        clips = (loaded(self.data, np.array([row])) for row in rows)
        return [own.x[0, (own.shape[1] if own.lengths is None else own.lengths[0]) // 2] for own in clips]

    def as_pixels(self, x: NDArray[Any]) -> NDArray[Any]:
        """Examples in the input's units as (rows, height, width, channels) from 0 to 255."""
        assert self.picture_shape
        x, sample = x.reshape(len(x), *self.picture_shape), self.data.x[:256]
        if self.source.schema or sample.dtype == np.uint8:
            return x
        return np.asarray((x - sample.min()) * 255.0 / (np.ptp(sample.astype(float)) or 1))

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        """The positions on the last axis of x that each column fills. Pictures have none."""
        features, x = self.source.features, self.data.x
        if len(features) == x.shape[-1]:
            names = [feature.column for feature in features]
        elif self.picture_shape or self.data.texts is not None or x.ndim != 2 + self.source.sequence:
            return {}
        else:
            names = list(self.source.columns or (f"column {position}" for position in range(x.shape[-1])))
        found: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            found.setdefault(name, []).append(position)
        return found

    def with_x(self, inputs: dict[str, Dataset], x: NDArray[Any]) -> dict[str, Dataset]:
        """The inputs with other values for the first."""
        return inputs | {self.source.name: inputs[self.source.name].replace(x=x, y=None)}
