"""Charts of a recorded run."""

from collections.abc import Mapping, Sequence

import numpy as np

from lamella.charts import Chart, Line, Ridge, lines, ridges
from lamella.report.events import Histogram, Layers
from lamella.report.recording import Recording

METRICS = {"loss": "Validation loss", "accuracy": "Validation accuracy", "r2": "Validation R²"}
QUANTITIES = ("weights", "updates", "activations")

_POINTS = 120
_MOST_LINES = 12


def learning_charts(run: Recording) -> dict[str, Chart]:
    """The score, the validation metric, the learning rate and the speed, as far as they are on record."""
    if not run.steps:
        return {}
    series = [Line("Training", *run.smoothed(_POINTS))]
    remark = "The loss, plus any penalties. Lower is better."
    validation = Line("Validation", *run.metric("loss"))
    if not run.score_is_loss:
        remark = "The loss plus the weight decay's penalty, which can rise in a healthy run."
    elif run.validation:
        series.append(validation)
        remark = "Only training bears penalties and dropout. Validation that turns up alone is overfitting."
    charts = {"score": lines(series, title="Score", subtitle=remark, x="Step", y="Score", log=None)}
    if run.validation and not run.score_is_loss:
        charts = {"validation_loss": _metric_chart("loss", [validation]), **charts}
    for name in ("accuracy", "r2"):
        if len((measured := run.metric(name))[0]):
            charts["validation"] = _metric_chart(name, [Line(name, *measured)])
    rates = [Line("Rate", run.steps, np.array(run.rates, float))]
    charts["learning_rate"] = lines(
        rates, title="Learning rate", subtitle="How far each step goes.", x="Step", y="Rate"
    )
    if len(run.speeds) > 2:
        speeds = [Line("Speed", *np.array(run.speeds).T)]
        remark = "Steps a second, with validation and listeners included."
        charts["speed"] = lines(
            speeds, title="Speed", subtitle=remark, x="Step", y="Steps a second", zero=True
        )
    return charts


def overlaid(runs: Mapping[str, Recording]) -> list[Chart]:
    """Several runs' scores and validation metrics, by name. A run has one colour in all of them."""
    scores = [Line(name, *run.smoothed(_POINTS)) for name, run in runs.items()]
    charts = [
        lines(scores, title="Training score", subtitle="Lower is better.", x="Step", y="Score", log=None)
    ]
    for metric in METRICS:
        series = [Line(name, *run.metric(metric)) for name, run in runs.items()]
        charts += [_metric_chart(metric, series)] if any(np.size(line.x) for line in series) else []
    return charts


def _metric_chart(name: str, series: Sequence[Line]) -> Chart:
    return lines(
        series,
        title=METRICS[name],
        subtitle="After each epoch, on examples that are not trained on.",
        x="Step",
        y=METRICS[name].removeprefix("Validation ").capitalize(),
        log=None if name == "loss" else False,
        percent=name == "accuracy",
    )


def health_charts(looks: Sequence[Layers]) -> dict[str, Chart]:
    """The ratio of update to weight, and the share of dead units, of each layer over time."""
    charts = {}
    if ratios := _by_layer(looks, "ratio"):
        charts["update_ratio"] = lines(
            ratios,
            title="Size of an update, relative to the weights",
            subtitle="Near the dashed line is usual. Far above it the rate is too high; far below, little is learned.",
            x="Step",
            y="Update / weight",
            log=True,
            guide=((looks[0].step, 1e-3), (looks[-1].step, 1e-3)),
        )
    if len(looks) > 1 and (dead := _by_layer(looks, "dead")):
        remark = "ReLU units that gave 0 for every example tried. A few are normal."
        charts["dead_units"] = lines(
            dead,
            title="Dead units",
            subtitle=remark,
            x="Step",
            y="Share of the units",
            percent=True,
            zero=True,
        )
    return charts


def _by_layer(looks: Sequence[Layers], name: str) -> list[Line]:
    """A line for each layer, even an empty one, so that a layer keeps its colour; none if all are empty."""
    series = []
    for key in list(looks[-1].layers if looks else ())[:_MOST_LINES]:
        states = ((look.step, look.layers[key]) for look in looks if key in look.layers)
        found = {step: value for step, state in states if (value := getattr(state, name)) is not None}
        series.append(Line(f"Layer {key}", list(found), list(found.values())))
    return series if any(np.size(line.x) for line in series) else []


def histogram_chart(looks: Sequence[Layers], key: str, quantity: str) -> Chart | None:
    """One layer's "weights", "updates" or "activations" over time, if they are on record."""
    found: dict[int, Histogram] = {}
    for look in looks:
        if (histogram := getattr(look.layers.get(key), quantity, None)) and histogram.counts:
            found[look.step] = histogram
    if not found:
        return None
    zeros = found[max(found)].zeros
    return ridges(
        [Ridge(step, each.low, each.high, each.counts) for step, each in found.items()],
        title=f"Layer {key}: {quantity}",
        subtitle=f"Without the {zeros:.0%} that are exactly 0." if zeros >= 0.005 else "",
    )
