"""From a network's raw outputs to answers and scores in the user's own terms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.schema import TableSchema, Windows
from lamella.engines.protocol import Feeds
from lamella.evaluation import Evaluation, MultiLabelEvaluation, RegressionEvaluation, Summary, decide
from lamella.model.examples import Examples
from lamella.model.forward import forward
from lamella.model.heads import Answer
from lamella.model.outputs import with_outputs
from lamella.model.state import Model
from lamella.model.targets import check_autoencodes
from lamella.nn.record import OutputPort


def predictions(model: Model, examples: Examples, feeds: Feeds) -> dict[str, Any]:
    """For each output: classes, 0 or 1 for each label, or numbers in their own units.

    An answer for each step of sequences that differ in length comes as a list of arrays.
    """
    found: dict[str, Any] = {}
    for key, output in forward(model, feeds).items():
        port = model.blueprint.meaning(key, output.shape[-1])
        if port.task == "input":
            answers, given = reconstruction(model, output), examples.first.x
            padded = feeds[model.blueprint.inputs[0].name]
            found[key] = answers.reshape(given.shape if given.size == answers.size else padded.shape)
        else:
            found[key] = _decoded(port, output)
        lengths = model.lengths(feeds, key)
        if lengths is not None and (lengths != output.shape[1]).any():
            found[key] = [row[:length] for row, length in zip(found[key], lengths, strict=True)]
    return found


def _decoded(port: OutputPort, output: NDArray[Any]) -> NDArray[Any]:
    if port.task == "values":
        values = output if port.scaling is None else port.scaling.inverse().apply(output)
        return values[..., 0] if port.flat else values
    if port.task == "labels":
        return (output >= _threshold(port)).astype(np.intp)
    assert port.classes
    scores = output.reshape(-1, output.shape[-1])
    codes = decide(scores, port.classes, positive=port.positive, threshold=port.threshold)
    alike = len({type(label) for label in port.classes}) == 1
    return np.array(port.classes, None if alike else object)[codes].reshape(output.shape[:-1])


def _threshold(port: OutputPort) -> float:
    return 0.5 if port.threshold is None else port.threshold


def reconstruction(model: Model, output: NDArray[Any]) -> NDArray[np.float32]:
    """An autoencoder's output in its input's own units, (..., raw columns)."""
    port = model.blueprint.inputs[0]
    width = port.shape[-1] or 1
    return output.reshape(-1, width) if port.encoding is None else port.encoding.decode(output, width)


def evaluations(model: Model, examples: Examples, feeds: Feeds) -> dict[str, Summary]:
    """Each head's scores."""
    blueprint, found = model.blueprint, {}
    ports = blueprint.outputs or with_outputs(model, examples, feeds).outputs
    for port, output in zip(ports, forward(model, feeds).values(), strict=True):
        answer = Answer.of(model, port.name, feeds)
        if port.task == "input":
            check_autoencodes(examples, port.name)
            found[port.name] = _reconstruction_errors(model, answer, output, feeds)
            continue
        # Only a fit fixes what the outputs stand for; the labels that happen to be here cannot.
        meant = blueprint.meaning(port.name, output.shape[-1])
        y, predicted = answer.targets(examples), answer.present(output)
        if meant.classes is None:
            values = predicted if meant.scaling is None else meant.scaling.inverse().apply(predicted)
            source = blueprint.inputs[0]
            found[port.name] = _regression(
                source.schema, meant.columns, answer.present(answer.real(y)), values, feeds[source.name]
            )
        else:
            found[port.name] = _classification(meant, answer, y, predicted)
    return found


def _reconstruction_errors(model: Model, answer: Answer, output: NDArray[Any], feeds: Feeds) -> Summary:
    source = model.blueprint.inputs[0]
    wanted = forward(model, feeds, (source.name,))[source.name].reshape(output.shape)
    scores = RegressionEvaluation.from_values(answer.present(wanted), answer.present(output))
    if source.encoding is None or source.encoding.scaling is None:
        return scores
    return scores.with_notes("These are errors in the preprocessed input, not in its own units.")


def _classification(port: OutputPort, answer: Answer, y: NDArray[Any], predicted: NDArray[Any]) -> Summary:
    classes, actual = port.classes or (), answer.present(y)
    if port.task == "labels":
        return MultiLabelEvaluation.from_probabilities(actual, predicted, classes, threshold=_threshold(port))
    if actual.shape[-1] == len(classes):
        actual = np.array(classes, object)[answer.present(answer.real(y, len(classes))).argmax(axis=-1)]
    return Evaluation.from_probabilities(
        actual, predicted, classes, positive=port.positive, threshold=port.threshold
    )


def _regression(
    schema: object,
    columns: tuple[str, ...] | None,
    actual: NDArray[Any],
    predicted: NDArray[Any],
    x: NDArray[Any],
) -> Summary:
    if not isinstance(schema, TableSchema) or schema.target is None:
        return RegressionEvaluation.from_values(actual, predicted, columns)
    if not isinstance(schema.steps, Windows):
        names = [schema.target] if actual.shape[1] == 1 else None
        return RegressionEvaluation.from_values(actual, predicted, names)
    # A forecast is held against repeating the latest value that is known.
    past = x[:, :, [feature.name for feature in schema.features].index(schema.target)]
    latest = past[np.arange(len(past)), -1 - np.isfinite(past[:, ::-1]).argmax(axis=1)].astype(np.float64)
    latest += next(column.offset for column in schema.columns if column.name == schema.target)
    repeated = np.broadcast_to(np.where(np.isnan(latest), actual.mean(), latest)[:, None], actual.shape)
    ahead = [f"{schema.target} +{step + 1}" for step in range(actual.shape[1])]
    return RegressionEvaluation.from_values(actual, predicted, ahead, baseline=repeated)
