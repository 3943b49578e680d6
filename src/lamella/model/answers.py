"""From a network's raw outputs to answers and scores in the user's own terms."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.schema import TableSchema, Windows
from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ShapeError, SpecError
from lamella.evaluation import (
    Evaluation,
    MultiLabelEvaluation,
    RegressionEvaluation,
    Summary,
    choose_threshold,
    decide,
)
from lamella.evaluation.thresholds import check_threshold, positive_position
from lamella.model.examples import Examples
from lamella.model.forward import forward
from lamella.model.state import Model
from lamella.model.targets import Answer, real_targets, with_outputs
from lamella.nn.record import Blueprint, OutputPort
from lamella.nn.spec import Label


def predictions(model: Model, feeds: Feeds) -> dict[str, Any]:
    """For each output: classes, 0 or 1 for each label, or numbers in their own units.

    An answer for each step of sequences that differ in length comes as a list of arrays.
    """
    found: dict[str, Any] = {}
    for key, output in forward(model, feeds).items():
        port = next((port for port in model.blueprint.outputs if port.name == key), None) or _assumed(
            model, key, output
        )
        answers, lengths = _decoded(model, port, output, feeds), model.lengths(feeds, key)
        found[key] = answers
        if lengths is not None and (lengths != output.shape[1]).any():
            found[key] = [row[:length] for row, length in zip(answers, lengths, strict=True)]
    return found


def _assumed(model: Model, key: str, output: NDArray[Any]) -> OutputPort:
    """What an output means before any `fit` has said."""
    head, declared = model.blueprint.wiring.heads.get(key), model.blueprint.spec.classes
    if head is None or not (declared or head.loss.endswith("cross_entropy")):
        return OutputPort(name=key, task="values")
    count = max(output.shape[-1], 2)
    if declared and len(declared) != count:
        raise ShapeError(f"The network has {output.shape[-1]} outputs, but {len(declared)} classes.")
    several = head.loss == "binary_cross_entropy" and output.shape[-1] > 1
    return OutputPort(
        name=key, task="labels" if several else "classes", classes=declared or tuple(range(count))
    )


def _decoded(model: Model, port: OutputPort, output: NDArray[Any], feeds: Feeds) -> NDArray[Any]:
    if port.task == "input":
        source = model.blueprint.inputs[0]
        return reconstruction(model, output).reshape(feeds[source.name].shape)
    if port.task == "values":
        values = output if port.scaling is None else port.scaling.inverse().apply(output)
        return values[..., 0] if port.flat else values
    if port.task == "labels":
        return (output >= (0.5 if port.threshold is None else port.threshold)).astype(np.intp)
    assert port.classes
    scores = output.reshape(-1, output.shape[-1])
    codes = decide(scores, port.classes, positive=port.positive, threshold=port.threshold)
    alike = len({type(label) for label in port.classes}) == 1
    return np.array(port.classes, None if alike else object)[codes].reshape(output.shape[:-1])


def reconstruction(model: Model, output: NDArray[Any]) -> NDArray[np.float32]:
    """An autoencoder's output in its input's own units, (..., raw columns)."""
    port = model.blueprint.inputs[0]
    width = port.shape[-1] or 1
    return output.reshape(-1, width) if port.encoding is None else port.encoding.decode(output, width)


def evaluations(model: Model, examples: Examples, feeds: Feeds) -> dict[str, Summary]:
    """Each head's scores."""
    ports = model.blueprint.outputs or with_outputs(model, examples, feeds).outputs
    outputs = forward(model, feeds)
    if not model.blueprint.outputs:
        # No fit has fixed the classes, so the outputs stand for the declared ones or for 0, 1, 2 and so on.
        ports = tuple(
            port if port.task == "input" else _assumed(model, port.name, outputs[port.name]) for port in ports
        )
    return {port.name: _evaluation(model, port, outputs[port.name], examples, feeds) for port in ports}


def _evaluation(
    model: Model, port: OutputPort, output: NDArray[Any], examples: Examples, feeds: Feeds
) -> Summary:
    answer, source = Answer.of(model, port.name, feeds), model.blueprint.inputs[0]
    if port.task == "input":
        wanted = forward(model, feeds, (source.name,))[source.name].reshape(output.shape)
        scores = RegressionEvaluation.from_values(answer.present(wanted), answer.present(output))
        scaled = source.encoding is not None and source.encoding.scaling is not None
        return scores.with_notes(
            *["These are errors in the preprocessed input, not in its own units."] * scaled
        )
    if port.name not in examples.targets:
        raise DataError("There are no targets to compare with. Pass y, or a Dataset that has them.")
    y, predicted = answer.arranged(examples.targets[port.name]), answer.present(output)
    if port.classes is None:
        values = predicted if port.scaling is None else port.scaling.inverse().apply(predicted)
        return _regression(source.schema, answer.present(real_targets(answer, y)), values, feeds[source.name])
    if port.task == "labels":
        threshold = 0.5 if port.threshold is None else port.threshold
        return MultiLabelEvaluation.from_probabilities(
            answer.present(y), predicted, port.classes, threshold=threshold
        )
    actual = answer.present(y)
    if actual.shape[-1] == len(port.classes):
        actual = np.array(port.classes, object)[
            answer.present(real_targets(answer, y, len(port.classes))).argmax(axis=-1)
        ]
    return Evaluation.from_probabilities(
        actual, predicted, port.classes, positive=port.positive, threshold=port.threshold
    )


def _regression(schema: object, actual: NDArray[Any], predicted: NDArray[Any], x: NDArray[Any]) -> Summary:
    if not isinstance(schema, TableSchema) or schema.target is None:
        return RegressionEvaluation.from_values(actual, predicted)
    if not isinstance(schema.steps, Windows):
        return RegressionEvaluation.from_values(
            actual, predicted, [schema.target] if actual.shape[1] == 1 else None
        )
    past = x[:, :, [feature.name for feature in schema.features].index(schema.target)]
    latest = past[np.arange(len(past)), -1 - np.isfinite(past[:, ::-1]).argmax(axis=1)].astype(np.float64)
    latest += next(column.offset for column in schema.columns if column.name == schema.target)
    repeated = np.broadcast_to(np.where(np.isnan(latest), actual.mean(), latest)[:, None], actual.shape)
    ahead = [f"{schema.target} +{step + 1}" for step in range(actual.shape[1])]
    return RegressionEvaluation.from_values(actual, predicted, ahead, baseline=repeated)


def best_threshold(
    model: Model, examples: Examples, feeds: Feeds, positive: Label | None, metric: str
) -> float:
    """The threshold that scores best on these examples."""
    port = _two_classes(model.blueprint)
    assert port.classes
    if port.name not in examples.targets:
        raise DataError("Choosing a threshold needs labels. Pass y, or a Dataset that has them.")
    answer = Answer.of(model, port.name, feeds)
    actual, scores = (
        answer.present(answer.arranged(examples.targets[port.name])),
        answer.present(forward(model, feeds)[port.name]),
    )
    return choose_threshold(
        actual, scores, port.classes, positive=port.positive if positive is None else positive, metric=metric
    )


def with_threshold(blueprint: Blueprint, threshold: float | None, positive: Label | None) -> Blueprint:
    """The blueprint with a rule for deciding between its two classes."""
    port = _two_classes(blueprint)
    assert port.classes
    if threshold is not None:
        check_threshold(threshold)
    named = port.classes[positive_position(port.classes, port.positive if positive is None else positive)]
    changed = msgspec.structs.replace(
        port, positive=named, threshold=None if threshold is None else float(threshold)
    )
    return replace(blueprint, outputs=(changed,))


def _two_classes(blueprint: Blueprint) -> OutputPort:
    if (
        len(blueprint.outputs) != 1
        or blueprint.outputs[0].task != "classes"
        or len(blueprint.outputs[0].classes or ()) != 2
    ):
        raise SpecError("A threshold needs a fitted network with one output that tells two classes apart.")
    return blueprint.outputs[0]
