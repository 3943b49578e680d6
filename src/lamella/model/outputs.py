"""What a network's outputs mean, which the first `fit` decides from its targets."""

import math
from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ShapeError, SpecError
from lamella.labels import affirmed, distinct, listed
from lamella.model.agreement import has_given_weights, in_order_of_outputs
from lamella.model.examples import Examples
from lamella.model.heads import Answer
from lamella.model.numbers import as_numbers
from lamella.model.state import Model
from lamella.nn.encoding import Scaling, reciprocal
from lamella.nn.record import Blueprint, OutputPort
from lamella.nn.spec import Label

Classes = tuple[Label, ...]

# Up to this many different numbers can always be labels.
_FEW_LABELS = 20
# An updater's steps are of about its rate, so it takes too many to reach targets beyond this.
_FAR_FROM_ONE = 30
_RANGES = {
    **dict.fromkeys(("sigmoid", "hard_sigmoid", "hard_sigmoid6", "softmax"), (0, 1)),
    **dict.fromkeys(("tanh", "hard_tanh", "softsign", "erf"), (-1, 1)),
    **dict.fromkeys(("relu", "softplus", "exp"), (0, math.inf)),
    "relu6": (0, 6),
}


def with_outputs(model: Model, examples: Examples, feeds: Feeds, *, fit: bool = False) -> Blueprint:
    """The blueprint with each head's task, classes and size settled from the targets."""
    blueprint, ports, sized = model.blueprint, [], {}
    if not blueprint.wiring.heads:
        raise SpecError("The network has no loss. End it with an Output layer.")
    for key, head in blueprint.wiring.heads.items():
        answer, declared = Answer.of(model, key, feeds), blueprint.declared_classes(key)
        if not head.picks_one and not declared and examples.reproduces_input(key):
            port, width = _reconstruction(model.sketched, answer, examples, feeds)
        else:
            port, width = _port(model, answer, examples, feeds, declared, fit)
        ports.append(port)
        if answer.width is None:
            sized[key] = head.replace(units=width)
    return replace(blueprint, spec=blueprint.spec.with_layers(sized), outputs=tuple(ports))


def unpinned(blueprint: Blueprint, examples: Examples) -> Blueprint:
    """A floor holds until some `fit` is given a target below it, and a constant target until one varies."""

    def freed(port: OutputPort) -> OutputPort:
        constant = port.scaling if port.scaling and not all(port.scaling.scale) else None
        if port.floor is None and constant is None:
            return port
        y = examples.targets.get(port.name) if examples.whole is None else examples.whole.y
        if (real := None if y is None else as_numbers(np.asarray(y))) is None:
            return port
        if port.floor is not None and (real < port.floor).any():
            port = msgspec.structs.replace(port, floor=None)
        if constant and port.name not in examples.target_lengths:
            port = msgspec.structs.replace(port, scaling=_varied(constant, real))
        return port

    ports = tuple(map(freed, blueprint.outputs))
    return blueprint if ports == blueprint.outputs else replace(blueprint, outputs=ports)


def _varied(scaling: Scaling, y: NDArray[Any]) -> Scaling:
    """With a scale for each constant column that these targets depart from. Faulty ones are refused later."""
    if y.size % len(scaling.scale) or not np.isfinite(y).all():
        return scaling
    distances = np.abs(y.reshape(-1, len(scaling.scale)) - np.array(scaling.shift))
    sizes = np.where(distances.max(axis=0) > 1e-6 * np.abs(scaling.shift), distances.mean(axis=0), 0)
    return scaling.freed(sizes)


def _reconstruction(model: Model, answer: Answer, examples: Examples, feeds: Feeds) -> tuple[OutputPort, int]:
    source = model.lowered(model.steps_of(feeds)).values[model.blueprint.inputs[0].name]
    width = source.size // math.prod(answer.places)
    if (answer.width or width) * math.prod(answer.places) != source.size:
        if answer.key not in examples.targets:
            raise DataError("There are no targets. Pass y, or a Dataset that has them.")
        raise ShapeError(
            f"{answer.title} gives shape {(*answer.places, answer.width or width)}, but an autoencoder "
            f"must give back its input, of shape {source.shape}."
        )
    return OutputPort(name=answer.key, task="input"), width


def _port(
    model: Model, answer: Answer, examples: Examples, feeds: Feeds, declared: Classes | None, fit: bool
) -> tuple[OutputPort, int]:
    """The port for a head with targets of its own, and how many values the head has to give."""
    y, data = answer.targets(examples), examples.first
    width, flat = y.shape[-1], examples.targets[answer.key].ndim == 1 + len(answer.places)
    known = data.classes if data.y is not None and np.may_share_memory(data.y, y) else None
    if (
        known is None
        and examples.whole is not None
        and width == 1
        and (answer.head.takes_probabilities or not answer.places)
    ):
        y = np.asarray(examples.whole.y).reshape(-1, *y.shape[1:])  # A sample may lack a rare label or value.
    names = examples.target_names.get(answer.key)
    task = _task(answer, answer.present(y), bool(declared), bool(known))
    if task == "values":
        real = answer.present(answer.real(y))
        if (weights := examples.weights) is not None and len(weights) == len(real) and not answer.places:
            real = real[weights > 0] if weights.any() else real  # The others may hold placeholders.
        scaling = _standardising(real) if _scales(model, answer, data, real) else None
        if answer.head.is_for_amounts and answer.head.scale_target is not False:  # Their zero must stay.
            scaling = Scaling.of(0, reciprocal(np.abs(real).mean(axis=0, dtype=np.float64)), 0)
        _check_reachable(answer, real if scaling is None else scaling.apply(real))
        floor = 0.0 if answer.head.keep_sign else None
        columns = tuple(name for name in names or () if isinstance(name, str)) or None
        return OutputPort(
            name=answer.key, task=task, scaling=scaling, flat=flat, columns=columns, floor=floor
        ), width
    if task == "classes" and width == 1:
        classes = declared or _classes(answer, known or _found_labels(answer, y))
        one_will_do = answer.head.loss == "binary_cross_entropy" and len(classes) == 2
        width = answer.width or (1 if one_will_do else len(classes))
        _check_class_count(answer, classes, width)
        classes = declared or in_order_of_outputs(model, answer, examples, feeds, classes, fit)
    else:
        classes = declared or known or names or tuple(range(width))
        if len(classes) != width:
            raise ShapeError(f"There are {len(classes)} classes, but the rows of y have {width} values.")
    positive = affirmed(classes) if task == "classes" else None
    return OutputPort(name=answer.key, task=task, classes=classes, flat=flat, positive=positive), width


def _scales(model: Model, answer: Answer, data: Dataset, y: NDArray[Any]) -> bool:
    """Whether to train on (rows, columns) targets in a standard form. Bare arrays are taken as DL4J takes them."""
    head, blueprint = answer.head, model.blueprint
    if head.takes_probabilities or head.scale_target is not None or head.final_activation != "identity":
        return bool(head.scale_target) and not head.takes_probabilities
    if data.schema and data.schema.features:
        return True
    # Weights that were given already answer in the targets' own units.
    given = has_given_weights(model, answer)
    prepared = any(port.columns or (port.encoding and port.encoding.scaling) for port in blueprint.inputs)
    return (
        prepared and not given and bool(np.sqrt(np.square(y, dtype=float).mean(axis=0)).max() > _FAR_FROM_ONE)
    )


def _check_reachable(answer: Answer, y: NDArray[Any]) -> None:
    activation = answer.head.final_activation
    low, high = _RANGES.get(activation, (-math.inf, math.inf))
    if (
        not (answer.head.takes_probabilities or answer.head.is_for_amounts)
        and ((y < low - 1) | (y > high + 1)).mean() > 0.5
    ):
        raise DataError(
            f"{answer.title}: {activation} gives values from {low:g} to {high:g}, but the targets run from "
            f"{y.min():g} to {y.max():g}. Leave out the activation."
        )


def _standardising(y: NDArray[Any]) -> Scaling:
    """For (rows, columns) targets. A constant column scales to 0."""
    deviation = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0, dtype=np.float64), 0)
    return Scaling.of(y.mean(axis=0, dtype=np.float64), reciprocal(deviation), 0)


def _task(
    answer: Answer, y: NDArray[Any], declared: bool, labelled: bool
) -> Literal["classes", "labels", "values"]:
    """`declared`: the network was given classes. `labelled`: the Dataset says that y holds labels."""
    numbers = as_numbers(y)
    if answer.head.loss == "binary_cross_entropy":
        soft = numbers is not None and numbers.min() >= 0 and numbers.max() <= 1 and (numbers % 1).any()
        if soft and not declared:
            return "values"
        return "labels" if y.shape[-1] > 1 or soft else "classes"
    one_hot_wanted = labelled and (numbers is None or (answer.width or 1) > 1)
    return "classes" if answer.head.picks_one or declared or one_hot_wanted else "values"


def _classes(answer: Answer, found: Classes) -> Classes:
    """Whole numbers that all fit among the outputs are taken to be their positions, some perhaps absent."""
    if all(isinstance(label, float) for label in found):
        if not np.isfinite(found).all():
            raise DataError("y holds infinity, which is no label. Leave those rows out.")
        if all(float(label).is_integer() for label in found):
            found = tuple(map(int, found))
    room = max(answer.width, 2) if answer.width and answer.head.takes_probabilities else 0
    fewer = len(found) < room and all(type(label) is int and 0 <= label < room for label in found)
    return tuple(range(room)) if fewer else found


def _found_labels(answer: Answer, y: NDArray[Any]) -> Classes:
    """The labels in `y`, unless they are fractions that are many or never repeat, or scattered numbers."""
    found = distinct(answer.present(y), "labels")[0]
    for label in (label for label in found if not isinstance(label, str) and str(label) in found):
        raise DataError(f"y has both the number {label!r} and the text {str(label)!r}. Give it one type.")
    many, rows = len(found) > _FEW_LABELS, len(answer.present(y))
    if (many or len(found) == rows > 3) and not any(isinstance(label, str) for label in found):
        numbers = np.array(found, float)
        scattered = many and answer.width is None and np.ptp(numbers) >= len(found) > rows / 2
        if scattered or (numbers != np.floor(numbers)).any():
            raise DataError(
                f"y has {len(found):,} different numbers, which look like measurements rather than labels. "
                'To predict a number, use Output(loss="mse"); if they are labels, list them in classes=.'
            )
    return found


def _check_class_count(answer: Answer, classes: Classes, width: int) -> None:
    if len(classes) < 2:
        raise DataError(
            f"y has just one class, {classes[0]!r}. Train on examples of two or more, or give classes=."
        )
    if len(classes) != max(width, 2):
        remedy = "Leave out its size"
        if len(classes) < width:
            remedy += ", or name every class in classes="
        if not answer.head.takes_probabilities:
            remedy += ". For an autoencoder, pass the input as y too"
        raise ShapeError(
            f"{answer.title} has {width} outputs, but there are {len(classes)} classes: {listed(classes)}. {remedy}."
        )
