"""What a network's outputs mean, decided by the first `fit`, and its targets as an engine's feeds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema
from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ShapeError, SpecError
from lamella.evaluation.labels import distinct, encode, position_of
from lamella.evaluation.summary import listed
from lamella.graph.value import Shape
from lamella.model.examples import Examples
from lamella.model.inputs import sketch
from lamella.model.numbers import as_feed, checked_magnitude
from lamella.model.state import Model
from lamella.nn.layers import Head, Output
from lamella.nn.lowering import target_name, weights_name
from lamella.nn.preprocessing import Standardize
from lamella.nn.record import Blueprint, OutputPort
from lamella.nn.spec import Label
from lamella.nn.statistics import Columns

ClassWeights = Mapping[Any, float] | str | None

# More distinct fractions than this are measurements, not labels.
_MOST_FRACTIONAL_LABELS = 20


@dataclass(frozen=True)
class Answer:
    """The shape of one head's answers: `width` values (None if still open) at each of the `places`.

    `lengths` (rows,) is given when the first of the places is time.
    """

    title: str
    head: Head
    places: Shape
    width: int | None
    lengths: NDArray[np.intp] | None

    @classmethod
    def of(cls, model: Model, key: str, feeds: Feeds) -> "Answer":
        """For a model's head, on these inputs."""
        wiring, sketched = model.blueprint.wiring, sketch(model.blueprint)
        sized = model if sketched is model.blueprint else Model(sketched, model.placement)
        head, shape = wiring.heads[key], sized.lowered(sized.steps_of(feeds)).values[key].shape
        width = head.units if isinstance(head, Output) else shape[-1]
        return cls(wiring.describe(key), head, shape[:-1], width, sized.lengths(feeds, key))

    def arranged(self, y: NDArray[Any]) -> NDArray[Any]:
        """y as (rows, *places, something)."""
        if self.lengths is not None and y.ndim > 1 and self.lengths.max() <= y.shape[1] < self.places[0]:
            y = np.pad(y, [(0, 0), (0, self.places[0] - y.shape[1])] + [(0, 0)] * (y.ndim - 2), "edge")
        if y.shape[1 : 1 + len(self.places)] != self.places or not y[0:1].size:
            hint = " That is one answer a step; for one a sequence, drop sequences=True." * (
                self.lengths is not None
            )
            raise ShapeError(self.mismatch(y) + hint)
        return y.reshape(len(y), *self.places, -1)

    def present(self, y: NDArray[Any]) -> NDArray[Any]:
        """(places in all rows, something): an arranged array without its padding."""
        inside = y if self.lengths is None else y[self.mask()]
        return inside.reshape(-1, y.shape[-1])

    def mask(self) -> NDArray[np.bool_]:
        """(rows, time): the steps that sequences have."""
        assert self.lengths is not None
        return np.arange(self.places[0]) < self.lengths[:, None]

    def mismatch(self, y: NDArray[Any]) -> str:
        """A sentence on targets that do not fit."""
        shape = str((*self.places, self.width or "units")).replace("'", "")
        return f"{self.title} gives shape {shape} for each example, but y has shape {y.shape}."


def with_outputs(model: Model, examples: Examples, feeds: Feeds) -> Blueprint:
    """The blueprint with each head's task, classes and size settled from the targets."""
    blueprint, ports, sized = model.blueprint, [], {}
    if not blueprint.wiring.heads:
        raise SpecError("The network has no loss. End it with an Output layer.")
    for key, head in blueprint.wiring.heads.items():
        answer, y = Answer.of(model, key, feeds), examples.targets.get(key)
        if head.loss != "cross_entropy" and _is_the_input(blueprint, examples, y):
            graph = Model(sketch(blueprint), model.placement).lowered(model.steps_of(feeds))
            port = OutputPort(name=key, task="input")
            width = graph.values[blueprint.inputs[0].name].size // math.prod(answer.places)
        elif y is None:
            raise DataError('There are no targets. Pass y, or for an autoencoder use Output(loss="mse").')
        else:
            alone = len(blueprint.wiring.heads) == 1
            port, width = _port(
                key, answer, answer.arranged(y), blueprint.spec.classes if alone else None, examples.first
            )
            port = msgspec.structs.replace(port, flat=y.ndim == 1 + len(answer.places))
        ports.append(port)
        if answer.width is None:
            sized[key] = head.replace(units=width)
    return replace(blueprint, spec=blueprint.spec.with_layers(sized), outputs=tuple(ports))


def _is_the_input(blueprint: Blueprint, examples: Examples, y: NDArray[Any] | None) -> bool:
    x = examples.first.x
    if y is None or y is x:
        return len(blueprint.inputs) == 1
    alike = len(blueprint.inputs) == 1 and y.size == x.size and y.dtype.kind in "biuf"
    return alike and all(
        np.array_equal(x[:rows].ravel(), y[:rows].ravel(), equal_nan=True) for rows in (1, len(x))
    )


def _task(
    answer: Answer, values: NDArray[Any], declared: bool, labelled: bool
) -> Literal["classes", "labels", "values"]:
    """`declared`: the network was given classes. `labelled`: the Dataset says that y holds labels."""
    numbers = _as_numbers(values)
    if answer.head.loss == "binary_cross_entropy":
        soft = numbers is not None and numbers.min() >= 0 and numbers.max() <= 1 and (numbers % 1).any()
        return "labels" if values.shape[-1] > 1 or soft else "classes"
    one_hot_wanted = labelled and (numbers is None or (answer.width or 1) > 1)
    return "classes" if answer.head.loss == "cross_entropy" or declared or one_hot_wanted else "values"


def _port(
    key: str, answer: Answer, y: NDArray[Any], declared: tuple[Label, ...] | None, data: Dataset
) -> tuple[OutputPort, int]:
    values = answer.present(y)
    known = data.classes if data.y is not None and np.may_share_memory(data.y, y) else None
    task = _task(answer, values, bool(declared), bool(known))
    if task == "classes" and y.shape[-1] == 1:
        classes = declared or _classes(answer, known or distinct(values, "labels")[0])
        width = answer.width or (
            1 if answer.head.loss == "binary_cross_entropy" and len(classes) == 2 else len(classes)
        )
        _check_class_count(answer, classes, width)
        return OutputPort(name=key, task=task, classes=classes), width
    if task != "values":
        classes = declared or known or tuple(range(y.shape[-1]))
        if len(classes) != y.shape[-1]:
            raise ShapeError(
                f"There are {len(classes)} classes, but the rows of y have {y.shape[-1]} values."
            )
        return OutputPort(name=key, task=task, classes=classes), len(classes)
    real = real_targets(answer, y)
    automatic = isinstance(data.schema, TableSchema) and answer.head.final_activation == "identity"
    scaling = None
    if automatic if answer.head.scale_target is None else answer.head.scale_target:
        scaling = Standardize().fit(Columns(real, answer.lengths, tuple(range(y.shape[-1])))).scaling
    return OutputPort(name=key, task="values", scaling=scaling), y.shape[-1]


def _classes(answer: Answer, found: tuple[Label, ...]) -> tuple[Label, ...]:
    if all(isinstance(label, float) for label in found):
        if all(float(label).is_integer() for label in found):
            found = tuple(map(int, found))
        elif len(found) > _MOST_FRACTIONAL_LABELS:
            raise DataError(
                f"y has {len(found):,} different real numbers, which look like measurements rather than labels. "
                'To predict a number, use Output(loss="mse"); if they are labels, list them in classes=.'
            )
    room = max(answer.width or 0, 2 if answer.width else 0)
    if len(found) < room and all(type(label) is int and 0 <= label < room for label in found):
        return tuple(range(room))
    return found


def _check_class_count(answer: Answer, classes: tuple[Label, ...], width: int) -> None:
    if len(classes) < 2:
        raise DataError(
            f"y has just one class, {classes[0]!r}. Train on examples of two or more, or give classes=."
        )
    if len(classes) != width and (len(classes), width) != (2, 1):
        remedy = "Leave out its size" + (", or name every class in classes=" if len(classes) < width else "")
        raise ShapeError(
            f"{answer.title} has {width} outputs, but there are {len(classes)} classes: {listed(classes)}. {remedy}."
        )


def _as_numbers(y: NDArray[Any]) -> NDArray[Any] | None:
    if y.dtype.kind in "biuf":
        return y
    plain = y.dtype == object and all(isinstance(value, int | float | np.number | None) for value in y.flat)
    return y.astype(float) if plain else None


def real_targets(answer: Answer, y: NDArray[Any], width: int | None = None) -> NDArray[Any]:
    """Arranged targets as finite numbers, `width` to a place: by default as many as the head gives."""
    if y.shape[-1] != (width or answer.width or y.shape[-1]):
        raise ShapeError(answer.mismatch(y[..., 0] if y.shape[-1] == 1 else y))
    numbers = _as_numbers(y)
    if numbers is None:
        raise DataError(
            f"{answer.title} has the loss {answer.head.loss}, which needs real numbers, but y holds {y.dtype}."
        )
    checked_magnitude(feed := as_feed(numbers), "y")
    return feed


def target_feeds(
    model: Model, examples: Examples, feeds: Feeds, class_weights: ClassWeights = None
) -> dict[str, NDArray[Any]]:
    """Each head's targets, and how much each counts if they differ."""
    found = {}
    if class_weights is not None and all(port.task != "classes" for port in model.blueprint.outputs):
        raise SpecError("class_weights needs a network that predicts one class for each example.")
    for port in model.blueprint.outputs:
        answer, y = Answer.of(model, port.name, feeds), examples.targets.get(port.name)
        weights = (
            None
            if examples.weights is None
            else examples.weights.reshape(-1, *(1,) * (len(answer.places) + 1))
        )
        if port.task == "input":
            if examples.first.y is not y and not _is_the_input(model.blueprint, examples, y):
                raise DataError("The network is an autoencoder, so y must be x, or be left out.")
        elif y is None:
            raise DataError("There are no targets. Pass y, or a Dataset that has them.")
        else:
            target = found[target_name(port.name)] = _target(port, answer, y)
            if class_weights is not None and port.task == "classes":
                weights = _class_weights(port, answer, target, class_weights) * (
                    1 if weights is None else weights
                )
        if weights is not None:
            found[weights_name(port.name)] = weights.astype(np.float32)
    return found


def _target(port: OutputPort, answer: Answer, given: NDArray[Any]) -> NDArray[Any]:
    y = answer.arranged(given)
    if port.classes and port.task == "classes" and y.shape[-1] == 1:
        extended, codes = encode(answer.present(y), port.classes, "labels")
        if len(extended) > len(port.classes):
            raise DataError(
                f"y has the label {extended[len(port.classes)]!r}, which is not among the network's classes: "
                f"{listed(port.classes)}. The first fit fixes them, so name them all in classes=."
            )
        if answer.lengths is None:
            return codes.reshape(y.shape).astype(np.float32)
        target = np.zeros(y.shape, np.float32)
        target[answer.mask()] = codes.reshape(-1, *y.shape[2:])
        return target
    real = real_targets(answer, y)
    if answer.head.loss.endswith("cross_entropy"):
        wrong = ((real < 0) | (real > 1)).any(axis=-1)
        if port.task == "classes":
            wrong |= np.abs(real.sum(axis=-1) - 1) > 1e-2
        for row, *_ in np.argwhere(wrong if answer.lengths is None else wrong & answer.mask())[:1]:
            rule = (
                "one-hot, or probabilities that add up to 1"
                if port.task == "classes"
                else "values from 0 to 1"
            )
            raise DataError(
                f"Row {row} of y must be {rule}. For several labels at once use "
                'loss="binary_cross_entropy", and for real targets loss="mse".'
            )
    return real


def _class_weights(
    port: OutputPort, answer: Answer, target: NDArray[Any], given: ClassWeights
) -> NDArray[Any]:
    assert port.classes
    codes = target.astype(np.intp) if target.shape[-1] == 1 else target.argmax(axis=-1, keepdims=True)
    if given == "balanced":
        counts = np.bincount(answer.present(codes).ravel(), minlength=len(port.classes))
        return np.asarray(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)[codes])
    if not isinstance(given, Mapping):
        raise SpecError(f'class_weights is "balanced" or a dict from class to weight, not {given!r}.')
    weights = np.ones(len(port.classes))
    for label, weight in given.items():
        if not isinstance(weight, int | float | np.number) or not 0 <= weight < math.inf:
            raise SpecError(f"The weight of class {label!r} must be a number from 0 up, not {weight!r}.")
        weights[position_of(label, port.classes)] = weight
    return weights[codes]
