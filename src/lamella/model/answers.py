"""From a network's raw outputs to answers and scores in the user's own terms."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.evaluation import Evaluation, MultiLabelEvaluation, RegressionEvaluation, Summary
from lamella.evaluation.inputs import class_columns
from lamella.evaluation.thresholds import decisions, positive_position
from lamella.evaluation.weights import Weights, checked_weights
from lamella.labels import Label
from lamella.model import forecasts
from lamella.model.examples import Examples
from lamella.model.forward import forward, over_chunks
from lamella.model.heads import Answer
from lamella.model.intervals import Intervals
from lamella.model.outputs import with_outputs
from lamella.model.scores import with_classifiers
from lamella.model.state import Model
from lamella.model.targets import check_autoencodes
from lamella.nn.record import InputPort, OutputPort

Compared = dict[tuple[str, str], NDArray[Any]]
"""By head, (answers, ...) arrays: "actual", "predicted", any "weights", and for a forecast its `parts_of`."""

_WEIGHED = (
    "The model has class weights: it predicts the class whose probability times its weight is the greatest."
)


def predictions(model: Model, examples: Examples, feeds: Feeds) -> dict[str, Any]:
    """For each output: classes, 0 or 1 for each label, or numbers in their own units.

    An answer for each step of sequences that differ in length comes as a list of arrays.
    """
    return over_chunks(
        model, examples, feeds, functools.partial(_predictions, model, examples.whole is not None)
    )


def _predictions(model: Model, chunk: bool, examples: Examples, feeds: Feeds) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, output in forward(model, feeds).items():
        port = model.blueprint.meaning(key, output.shape[-1])
        if port.task == "input":
            answers, given = reconstruction(model, output), examples.first.x
            padded = feeds[model.blueprint.inputs[0].name]
            found[key] = answers.reshape(given.shape if given.size == answers.size else padded.shape)
        else:
            found[key] = decoded(port, output)
        lengths = model.lengths(feeds, key)
        if lengths is not None and (chunk or (lengths != output.shape[1]).any()):
            found[key] = [row[:length] for row, length in zip(found[key], lengths, strict=True)]
    return found


def decoded(port: OutputPort, output: NDArray[Any]) -> NDArray[Any]:
    """The answers that an output's values stand for, unless it is an autoencoder's."""
    if port.task == "values":
        values = port.in_own_units(output)
        return values[..., 0] if port.flat else values
    if port.task == "labels":
        return (output >= _threshold(port)).astype(np.intp)
    return np.asarray(label_array(port.classes)[class_codes(port, output)])


def class_codes(port: OutputPort, output: NDArray[Any]) -> NDArray[np.intp]:
    """The position of the class that is predicted at each place."""
    classes, scores = port.classes or (), output.reshape(-1, output.shape[-1])
    if port.threshold is None and scores.shape[1] > 1:
        weighed = output if port.class_weights is None else output * np.array(port.class_weights)
        return np.asarray(weighed.argmax(axis=-1))
    index = (
        None
        if port.positive is None and port.threshold is None
        else positive_position(classes, port.positive)
    )
    return decisions(class_columns(scores, classes, index), index, port.threshold).reshape(output.shape[:-1])


def label_array(classes: tuple[Label, ...] | None) -> NDArray[Any]:
    """Classes of several types stay objects, or NumPy would spell them all as text."""
    return np.array(classes, None if len(set(map(type, classes or ()))) == 1 else object)


def _threshold(port: OutputPort) -> float:
    return 0.5 if port.threshold is None else port.threshold


def reconstruction(model: Model, output: NDArray[Any]) -> NDArray[np.float32]:
    """An autoencoder's output in its input's own units, (..., raw columns)."""
    port = model.blueprint.inputs[0]
    width = port.shape[-1] or 1
    return output.reshape(-1, width) if port.encoding is None else port.encoding.decode(output, width)


def evaluations(model: Model, examples: Examples, feeds: Feeds) -> dict[str, Summary]:
    """Each head's scores. An autoencoder's are of a stream's sample, since each needs all of an example's values."""
    model = with_classifiers(model, examples, feeds)
    ports = model.blueprint.outputs or with_outputs(model, examples, feeds).outputs
    notes = []
    if (
        examples.whole
        and len(examples.whole) > len(examples)
        and examples.whole.buffer
        and any(port.task == "input" for port in ports)
    ):
        notes.append(
            f"The scores are of {len(examples):,} of the {len(examples.whole):,} examples, evenly spread."
        )
        examples = examples.replace(whole=None)
    found = compared(model, ports, examples, feeds)
    return {port.name: _summary(model, port, found).with_notes(*notes) for port in ports}


def compared(model: Model, ports: tuple[OutputPort, ...], examples: Examples, feeds: Feeds) -> Compared:
    """The heads' targets beside their outputs, for all the examples."""
    return over_chunks(model, examples, feeds, functools.partial(_compared, model, ports), targets=True)


def _compared(model: Model, ports: tuple[OutputPort, ...], examples: Examples, feeds: Feeds) -> Compared:
    found, source = Compared(), model.blueprint.inputs[0]
    for port, output in zip(ports, forward(model, feeds).values(), strict=True):
        answer, key = Answer.of(model, port.name, feeds), port.name
        # Only a fit fixes what the outputs stand for; the labels that happen to be here cannot.
        meant, predicted = model.blueprint.meaning(key, output.shape[-1]), answer.present(output)
        if port.task == "input":
            check_autoencodes(examples, key)
            actual = answer.present(forward(model, feeds, (source.name,))[source.name].reshape(output.shape))
        elif meant.classes is None:
            actual = answer.present(answer.real(answer.targets(examples)))
            predicted = meant.in_own_units(predicted)
            if (intervals := Intervals.of(model)) and intervals.level <= intervals.highest:
                found[key, "lower"], found[key, "upper"] = intervals.around(model, predicted, feeds)
            if source.schema and source.schema.form == "series":
                parts = forecasts.parts_of(source, examples.first, feeds, actual.shape[1])
                found |= {(key, part): x for part, x in parts.items()}
        else:
            actual = answer.present(y := answer.targets(examples))
            if meant.task == "classes" and actual.shape[-1] == len(meant.classes):
                actual = np.array(meant.classes, object)[
                    answer.present(answer.real(y, y.shape[-1])).argmax(axis=-1)
                ]
        found[key, "actual"], found[key, "predicted"] = actual, predicted
        if examples.weights is not None:
            each = examples.weights.repeat(output[0, ..., 0].size).reshape(*output.shape[:-1], 1)
            found[key, "weights"] = answer.present(each)[:, 0]
    return found


def _summary(model: Model, port: OutputPort, found: Compared) -> Summary:
    actual, predicted = found[port.name, "actual"], found[port.name, "predicted"]
    source, weights = (
        model.blueprint.inputs[0],
        checked_weights(found.get((port.name, "weights")), len(actual)),
    )
    if port.task == "input":
        scores = RegressionEvaluation.from_values(actual, predicted, weights=weights)
        if source.encoding is None or source.encoding.scaling is None:
            return scores
        return scores.with_notes("These are errors in the preprocessed input, not in its own units.")
    meant = model.blueprint.meaning(port.name, predicted.shape[-1])
    target = source.schema.target if source.schema else None
    if meant.classes is not None and meant.task == "labels":
        return MultiLabelEvaluation.from_probabilities(
            actual, predicted, meant.classes, threshold=_threshold(meant), weights=weights
        )
    if meant.classes is not None:
        weighed = () if meant.class_weights is None else (_WEIGHED,)
        return Evaluation.from_probabilities(
            actual,
            predicted,
            meant.classes,
            positive=meant.positive,
            threshold=meant.threshold,
            class_weights=meant.class_weights,
            weights=weights,
        ).with_notes(*weighed)
    scores = _of_numbers(source, meant, target, found, weights)
    if (port.name, "lower") in found and (intervals := Intervals.of(model)):
        ends = found[port.name, "lower"], found[port.name, "upper"]
        return scores.with_interval(intervals.level, actual, *ends)
    return scores


def _of_numbers(
    source: InputPort, meant: OutputPort, target: str | None, found: Compared, weights: Weights
) -> RegressionEvaluation:
    actual, predicted = found[meant.name, "actual"], found[meant.name, "predicted"]
    if (meant.name, "scale") in found:
        parts = {part: x for (key, part), x in found.items() if key == meant.name}
        return forecasts.summary_of(parts, str(target), weights)
    names = source.schema.targets if source.schema and target is not None else meant.columns
    names = names if names and len(names) == actual.shape[1] else None
    return RegressionEvaluation.from_values(actual, predicted, names, weights=weights)
