"""The parts of a page."""

from collections.abc import Sequence

from lamella.evaluation import Evaluation, RegressionEvaluation, Summary
from lamella.evaluation.forecasts import ForecastEvaluation
from lamella.evaluation.summary import figure
from lamella.labels import counted, printable
from lamella.report import curves, findings
from lamella.report.events import Job, LayerInfo, Layers
from lamella.report.page import Box, Card, Figure, Page, Section
from lamella.report.recording import Recording
from lamella.report.wording import duration, number, percent

_MOST_LAYERS = 6
_ENDINGS = {
    "running": "Training",
    "silent": "Nothing has been recorded for a while",
    "dead": "Killed or crashed",
    "finished": "Finished",
    "stopped": "Stopped early",
    "diverged": "Diverged",
    "interrupted": "Interrupted",
    "failed": "Ended by an error",
}


def run_page(title: str, run: Recording) -> Page:
    """The page of a run by itself, without test data."""
    latest = run.looks[-1].layers if run.looks else {}
    sections = [learning(run), network(run.layers), inside(run.looks, run.is_ensemble)]
    sections.insert(1, settings(run.job))
    return Page(
        title=title,
        headline=progress(run),
        status=run.status,
        figures=[*latest_figures(run), *effort_figures(run, run.layers)],
        findings=findings.in_curves(run) + findings.in_layers(latest),
        sections=[section for section in sections if section.cards],
    )


def progress(run: Recording) -> str:
    """How far a run has come, in a sentence."""
    planned = f" of {run.start.last_step:,}" if run.start and run.start.last_step and not run.end else ""
    reason = f": {run.end.reason}" if run.end and run.end.outcome == "stopped" else ""
    return f"{_ENDINGS[run.status]}, at step {run.step:,}{planned}{reason}."


def latest_figures(run: Recording) -> list[Figure]:
    """The latest score and validation metrics."""
    figures = []
    if run.steps:
        figures.append(Figure("Score", number(run.smoothed(50)[1][-1]), f"began at {number(run.scores[0])}"))
    for name, label in curves.METRICS.items():
        if len(values := run.metric(name)[1]):
            say = percent if name == "accuracy" else number
            best = values.min() if name == "loss" else values.max()
            figures.append(Figure(label, say(values[-1]), f"best {say(best)}"))
    return figures


def effort_figures(run: Recording | None, layers: Sequence[LayerInfo]) -> list[Figure]:
    """The network's size and the time that training took."""
    weighted = counted(sum(layer.parameters > 0 for layer in layers), "layer")
    figures = [Figure("Parameters", f"{sum(layer.parameters for layer in layers):,}", f"in {weighted}")]
    if run:
        remark = f"{counted(run.epoch, 'epoch')}, {counted(run.step, 'step')}"
        figures.append(Figure("Training time", duration(run.seconds), remark))
    return figures


def headline(result: Summary, autoencodes: bool) -> str:
    """The result beside its baseline, in a sentence."""
    examples, baseline = counted(result.examples, "example"), result.metrics["baseline"]
    trivial = baseline["strategy"]
    if isinstance(result, ForecastEvaluation):
        name, words = (
            ("mae", "mean absolute error")
            if result.metrics["mase"] is None
            else ("mase", "scaled error (MASE)")
        )
        error = f"a {words} of {number(result.metrics[name])}"
        return f"Forecasts with {error} on {examples}, against {number(baseline[name])} for {trivial}."
    if isinstance(result, RegressionEvaluation) and findings.has_several_targets(result, autoencodes):
        each = f"a mean R² of {number(result.r2)} on {examples}, against {number(_trivial_r2(result))}"
        return f"Predicts {len(result.columns):,} targets with {each} for {trivial}."
    if isinstance(result, RegressionEvaluation):
        verb = "Rebuilds its input with" if autoencodes else "Predicts with"
        error = f"a typical error (RMSE) of {number(result.rmse)}"
        return f"{verb} {error} on {examples}, against {number(baseline['rmse'])} for {trivial}."
    right = "Right" if isinstance(result, Evaluation) else "Every label right"
    share = percent(result.metrics["accuracy"])
    return f"{right} on {share} of {examples}, against {percent(baseline['accuracy'])} for {trivial}."


def _trivial_r2(result: Summary) -> float | None:
    """The mean's own R² is 0, but for rounding and its sign."""
    r2: float | None = result.metrics["baseline"]["r2"]
    return None if r2 is None else round(r2, 9) + 0


def result_figures(result: Summary, autoencodes: bool) -> list[Figure]:
    """The chief metrics, each with the baseline's. An autoencoder's R² would be ruled by near-constant columns."""
    metrics, figures = result.metrics, []
    labels = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "micro_f1": "F1 (micro)"}
    labels |= {
        "roc_auc": "ROC area",
        "r2": "R²",
        "rmse": "RMSE",
        "mae": "Mean absolute error",
        "mase": "MASE",
    }
    if isinstance(result, ForecastEvaluation):
        labels = {name: labels[name] for name in ("mase", "mae", "rmse")}
    elif findings.has_several_targets(result, autoencodes):
        labels = {"r2": "R²"}
    for name, label in labels.items():
        if metrics.get(name) is not None and not (autoencodes and name == "r2"):
            say, trivial = percent if name.endswith("accuracy") else number, metrics["baseline"].get(name)
            value = figure(metrics[name]) if name == "roc_auc" else say(metrics[name])
            trivial = _trivial_r2(result) if name == "r2" else trivial
            figures.append(Figure(label, value, "" if trivial is None else f"baseline {say(trivial)}"))
    if isinstance(result, RegressionEvaluation) and (interval := result.interval):
        label = f"In the {100 * interval['level']:g}% interval"
        figures.append(Figure(label, percent(interval["coverage"]), "of the true values"))
    if isinstance(result, Evaluation) and result.threshold is not None:
        figures.append(Figure("Threshold", percent(result.threshold), f"for {printable(result.positive)}"))
    return figures


def table_cards(result: Summary, output: str = "") -> list[Card]:
    """An evaluation's tables, but for the confusion matrix, which is drawn. `output` names one of several."""
    repeats = isinstance(result, RegressionEvaluation) and not output  # The page opens with those figures.
    return [
        Card(
            f"{output}: {table.title.lower()}" if output else table.title,
            table=[
                [figure(cell) if isinstance(cell, float) else _text(cell) for cell in row]
                for row in table.rows
            ],
        )
        for table in result.tables()
        if not table.shaded and not (repeats and table.title == "Overall")
    ]


def _text(cell: object) -> str:
    return f"{cell:,}" if isinstance(cell, int) else printable(cell)


def learning(run: Recording) -> Section:
    """The learning curves."""
    charts = curves.learning_charts(run)
    remark = progress(run)
    if run.end and run.end.best_epoch:
        if run.end.outcome == "stopped" and "improv" in (run.end.reason or ""):
            remark = (
                f"Stopped early, at step {run.step:,}, once more training no longer helped. That is normal."
            )
        own = f" The model has the weights of its best epoch, {run.end.best_epoch:,}."
        remark += (
            " Each member of the ensemble has the weights of its best epoch." if run.is_ensemble else own
        )
    if len(set(run.rates)) == 1:
        remark += f" The learning rate is {number(run.rates[0])} throughout."
        del charts["learning_rate"]
    thirds = list(charts)[-3:] if len(charts) % 2 else []
    cards = [Card.of(chart, "third" if name in thirds else "half") for name, chart in charts.items()]
    return Section("Learning", remark, cards)


def settings(job: Job) -> Section:
    """What the run was given."""
    cards = [
        Card("Command", "", "full", code=job.command),
        Card(
            "Settings",
            "As a spec file or a flag names them. The others have their defaults.",
            pairs=job.settings,
        ),
        Card("Data", "What was understood of it.", pairs=job.data),
    ]
    return Section("Settings", "", [card for card in cards if card.code or card.pairs])


def network(layers: Sequence[LayerInfo]) -> Section:
    """The layers by their distance from the input. Those at one distance that are alike share a box."""
    depths: dict[str, int] = {}
    stages: dict[int, dict[object, list[LayerInfo]]] = {}
    for layer in layers:
        depths[layer.key] = 1 + max((depths.get(source, 0) for source in layer.inputs), default=-1)
        likeness = (layer.kind, layer.shape, layer.parameters, layer.frozen)
        stages.setdefault(depths[layer.key], {}).setdefault(likeness, []).append(layer)
    boxes = []
    total, before = sum(layer.parameters for layer in layers), set[str]()
    for _, stage in sorted(stages.items()):
        boxes.append([_box(alike, total, before) for alike in stage.values()])
        before = {layer.key for alike in stage.values() for layer in alike}
    remark = "A box gives the shape of what its layer makes of one example, and its share of the parameters."
    return Section("Network", "", [Card("Layers", remark, "full", layers=boxes)] if layers else [])


def _box(alike: Sequence[LayerInfo], total: int, before: set[str]) -> Box:
    """Its sources are named unless they are just the layers `before` it."""
    layer, count = alike[0], len(alike)
    sources = list(dict.fromkeys(source for each in alike for source in each.inputs))
    remarks = [f"reads {', '.join(layer.inputs)}"] if set(sources) != before else []
    remarks += [counted(layer.parameters, "parameter") + " each" * (count > 1)] * bool(layer.parameters)
    return Box(
        layer.key + f" and {count - 1} alike" * (count > 1),
        layer.kind + ", frozen" * layer.frozen,
        " × ".join(str(size or "time") for size in layer.shape),
        remarks,
        count * layer.parameters / max(total, 1),
        count,
    )


def inside(looks: Sequence[Layers], of_member: bool, filters: Card | None = None) -> Section:
    """The layers' health and histograms."""
    keys = list(looks[-1].layers) if looks else []
    shown = keys if len(keys) <= _MOST_LAYERS else keys[: _MOST_LAYERS - 2] + keys[-2:]
    health = curves.health_charts(looks).values()
    cards = [Card.of(chart, "half" if len(health) == 2 else "full") for chart in health]
    cards += [filters] if filters else []
    for key in shown:
        charts = [chart for name in curves.QUANTITIES if (chart := curves.histogram_chart(looks, key, name))]
        cards += [Card.of(chart, "third" if len(charts) == 3 else "half") for chart in charts]
    remark = (
        "Each ridge is a histogram, the latest in front. Healthy weights spread slowly, or narrow under a "
        "penalty such as l1. Weights that race outwards are a warning."
        if len(looks) > 1
        else "Histograms of the finished network."
    )
    if of_member:
        remark += (
            " These are one member's layers: at each step, the first of the ensemble that was still training."
        )
    remark += f" {len(shown)} of the {len(keys)} layers with weights are shown." * (len(shown) < len(keys))
    return Section("Inside", remark, cards)
