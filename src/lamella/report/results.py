"""Charts of a network's answers on test data. Each function gives None where its chart does not apply."""

import math

import numpy as np

from lamella import charts
from lamella.charts import Chart, Line
from lamella.evaluation import Evaluation, RegressionEvaluation
from lamella.evaluation.forecasts import ForecastEvaluation
from lamella.report.answers import Answers

_MOST_CLASSES = 30
_MOST_CURVES = 6
_CURVE_POINTS = 150
_FILTERS = 40
_RECONSTRUCTIONS = 8
_ENCODED_ROWS = 2000
_MOST_TARGETS = 6


def confusion(answers: Answers) -> Chart | None:
    """Of all classes, or of those with the most mistakes."""
    result = answers.result
    if not isinstance(result, Evaluation):
        return None
    involved = result.class_examples + result.class_predictions
    mistakes = involved - 2 * result.class_correct
    present = np.flatnonzero(involved)
    shown = np.sort(present[np.argsort(-mistakes[present], kind="stable")[:_MOST_CLASSES]])
    some = f" These are the {len(shown)} worst of {len(present):,} classes." * (len(shown) < len(present))
    remark = f"Blue is right. Red shows which class is taken for which.{some}"
    names, weighted = [result.classes[index] for index in shown], result.weights is not None
    return charts.confusion(result.confusion_among(shown), names, subtitle=remark, weighted=weighted)


def roc(answers: Answers) -> Chart | None:
    """The positive class's curve, or those of the weakest classes against the rest."""
    result = answers.result
    if not isinstance(result, Evaluation):
        return None
    known, counts = (
        max(answers.output_shape[-1], 2),
        np.bincount(result.actual, result.weights, len(result.classes)),
    )
    weakest = np.argsort(result.class_f1[:known], kind="stable")
    usable = weakest[(counts[weakest] > 0) & (counts[weakest] < counts.sum())]
    labels = [result.classes[index] for index in sorted(usable[:_MOST_CURVES])]
    series = []
    for label in [result.positive] if labels and result.positive is not None else labels:
        curve = result.roc_curve(label)
        x, y = curve.false_positive_rate, curve.true_positive_rate
        kept = np.unique(np.searchsorted(x + y, np.linspace(0, 2, _CURVE_POINTS)))
        series.append(
            Line(f"{label} ({curve.area:.4f})", x[kept.clip(0, len(x) - 1)], y[kept.clip(0, len(x) - 1)])
        )
    if not series:
        return None
    which = f"The {_MOST_CURVES} weakest classes" if len(usable) > _MOST_CURVES else "Each class"
    remark = f"{which} against the rest, with the area. The dashed line is chance."
    if result.positive is not None:
        remark = f"Finding {result.positive!r} at every threshold. The dashed line is chance."
    return charts.lines(
        series,
        title="ROC curve",
        subtitle=remark,
        x="False positive rate",
        y="True positive rate",
        dots=False,
        guide=((0, 0), (1, 1)),
    )


def predicted(answers: Answers) -> dict[str, Chart]:
    """Predicted against actual, by name, for each of the first few targets, or for a forecast's first step."""
    result, found = answers.result, {}
    if not isinstance(result, RegressionEvaluation) or answers.truth is None or not answers.counting.any():
        return {}
    truth, values = answers.truth[answers.counting], answers.decoded(answers.output)[answers.counting]
    for at, column in enumerate(
        result.columns[: 1 if isinstance(result, ForecastEvaluation) else _MOST_TARGETS]
    ):
        title = "Predicted against actual" + ("" if result.columns == ("0",) else f": {column}")
        name = f"predicted.{column}" if at else "predicted"
        found[name] = charts.agreement(truth[:, at], values[:, at], title=title)
    return found


def filters(answers: Answers) -> Chart | None:
    """The first layer's weights as pictures, if it reads pictures."""
    shape, network = answers.picture_shape, answers.network
    weights = next((array for array in network.params.values() if array.ndim > 1), None) if shape else None
    if weights is None or shape is None:
        return None
    if weights.ndim == 2 and len(weights) == math.prod(shape):
        weights = weights.reshape(*shape, -1)
    if weights.ndim != 4 or weights.shape[0] * weights.shape[1] == 1:
        return None
    shown = np.moveaxis(weights[..., :_FILTERS], -1, 0)
    peaks = np.abs(shown).max(axis=(1, 2, 3), keepdims=True)
    some = f" These are the first {_FILTERS} of {weights.shape[-1]:,}." * (weights.shape[-1] > _FILTERS)
    return charts.pictures(
        list(127.5 + 127.5 * shown / np.maximum(peaks, 1e-30)),
        title="First-layer filters",
        subtitle=f"What each unit looks for: light counts for, and dark against.{some}",
    )


def encoding(answers: Answers) -> Chart | None:
    """An autoencoder's narrowest layer, coloured by the data's labels if it has any."""
    layers = answers.network.summary().layers
    hidden = [row for row in layers if row.parameters and None not in row.shape][:-1]
    if not answers.autoencodes or not hidden:
        return None
    key = min(hidden, key=lambda row: math.prod(size or 1 for size in row.shape)).key
    examples = answers.examples[:: -(-len(answers.data) // _ENCODED_ROWS)]
    y, schema = examples.first.y, answers.source.schema
    codes = answers.network.activations(examples.inputs, key)
    return charts.scatter(
        codes,
        y if y is not None and y.size == len(y) else None,
        title=f"The examples at the narrowest layer ({key})",
        columns=[f"Unit {unit}" for unit in range(codes[0].size)],
        legend=schema.target if schema else None,
    )


def reconstructions(answers: Answers) -> Chart | None:
    """An autoencoder's inputs beside its outputs: as pictures, or else as a scatter plot of scaled values."""
    if not answers.autoencodes or answers.data.lengths is not None:
        return None
    if answers.picture_shape is None:
        wanted = answers.network.activations(answers.examples.inputs, answers.source.name)
        return charts.agreement(wanted, answers.output, title="Reconstructed against given values, scaled")
    x = answers.data.x[np.unique(np.linspace(0, len(answers.data) - 1, _RECONSTRUCTIONS).astype(int))]
    given, back = answers.as_pixels(x), answers.as_pixels(answers.network.predict(x))
    return charts.pictures(
        list(np.concatenate([given, back], axis=1)),
        title="Reconstructions",
        subtitle="Each example, and under it what the network makes of it.",
    )
