"""What deserves attention in a run or a result, in plain words, with what to try."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.audit import leaks_in
from lamella.data.dataset import Dataset
from lamella.evaluation import Evaluation, RegressionEvaluation, Summary
from lamella.evaluation.counts import ClassCounts
from lamella.evaluation.forecasts import ForecastEvaluation
from lamella.labels import Label, counted, listed
from lamella.report.events import LayerState
from lamella.report.page import Finding
from lamella.report.recording import Recording
from lamella.report.wording import number, percent

_STRETCHES = 10
_FEWEST_STEPS = 20
# A change counts if it is this share of the loss, and also this share of the loss that training began with.
_CHANGE, _CHANGE_OF_FIRST = 0.1, 0.03
_HUGE_UPDATE = 0.3
_SPIKE, _SETBACK = 1.5, 1.2
_NEARLY_ALL = 0.9
_MOSTLY_DEAD = 0.75
_WIDE_GAP = {"accuracy": 0.2, "r2": 0.4}
_FEWEST_EXAMPLES = 30
_RANKS_WELL = 0.8
_LOWER_RATE = "Try a learning rate ten times lower, scaled inputs, or a limit on the gradient (clip)."
_REGULARISE = "add dropout or weight decay, make the network smaller, or get more data."


def in_curves(run: Recording) -> list[Finding]:
    """Diverging, overfitting or still improving: at most one, since each explains the next away."""
    found = _diverging(run) or _overfitting(run) or _still_improving(run)
    return [found] if found else []


def _diverging(run: Recording) -> Finding | None:
    if run.end and run.end.outcome == "diverged":
        seen = f"The numbers overflowed after step {run.step:,}, and training stopped."
        return Finding("diverging", "Training diverged", seen, _LOWER_RATE)
    run = run.latest_fit()  # An earlier one may have had easier data.
    name, values = (
        ("score", np.array(run.scores)) if run.score_is_loss else ("validation loss", run.metric("loss")[1])
    )
    if run.step - run.first_step < _FEWEST_STEPS or len(values) < 3:
        return None
    if not (_blew_up(values, run) or (run.score_is_loss and _gave_back(run))):
        return _set_back(run) if run.score_is_loss else None
    first, peak, last = map(number, (values[0], values.max(), values[-1]))
    seen = f"The {name} began at {first}, went as high as {peak} and is now {last}."
    return Finding("diverging", "Training is diverging", seen, _LOWER_RATE)


def _blew_up(values: NDArray[Any], run: Recording) -> bool:
    """Far above the start, and in the end no lower.

    One easy example at the start looks the same, so an update must have been huge, or no step much better.
    """
    first, end = values[0], values[-max(len(values) // 5, 2) :].mean()
    huge = any((state.ratio or 0) > _HUGE_UPDATE for look in run.looks for state in look.layers.values())
    steady = np.median(np.abs(np.diff(np.log(values[:100].clip(1e-30))))) < 1
    never_better = steady and values.min() > 0.6 * first
    return bool(values.max() > 10 * first and end > 0.8 * first and (huge or never_better))


def _gave_back(run: Recording) -> bool:
    """Most of the progress is lost again. The median keeps a few hard batches from looking like that."""
    ends, means = run.smoothed(_STRETCHES)
    last, lowest = np.median(run.scores[np.searchsorted(run.steps, ends[-2:][0]) :]), means.min()
    return bool(last > 3 * lowest and last - lowest > (max(run.scores[0], means[0]) - lowest) / 2)


def _set_back(run: Recording) -> Finding | None:
    """A spike, after which the score never comes back down. Both must stand out from the curve's own noise."""
    ends, means = run.smoothed(2 * _STRETCHES)
    if run.step - run.first_step < 4 * _FEWEST_STEPS or means.min() <= 0:
        return None
    held = np.maximum(
        means[:-1], means[1:]
    )  # Two stretches in a row, so that no lucky one sets the standard.
    best = int(held[:-2].argmin()) + 1
    peak = best + int(means[best:].argmax())
    low, high, since = held[best - 1], means[peak], means[peak:].min()
    # The usual factor between two stretches. Second differences leave out the trend, and are √3 times as large.
    noise = np.exp(np.median(np.abs(np.diff(np.log(means), 2))) / 3**0.5)
    stands_out = high > max(_SPIKE, noise**5) * low and since > max(_SETBACK, noise**2) * low
    if not (stands_out and _matters(since - low, low, run)):
        return None
    seen = (
        f"The score was down to {number(low)} by step {ends[best]:,}, rose to {number(high)} by step "
        f"{ends[peak]:,}, and has not been below {number(since)} since."
    )
    return Finding("diverging", "Training suffered a setback", seen, _LOWER_RATE)


def _overfitting(run: Recording) -> Finding | None:
    steps, losses = run.metric("loss")
    if len(losses) < 4 or not run.steps or (run.end and run.end.best_epoch is not None):
        return None
    best, recent = int(losses.argmin()), losses[-max(len(losses) // 10, 2) :].min()
    ends, scores = run.smoothed(_STRETCHES * 2)
    training_fell = not run.score_is_loss or scores[-1] < np.interp(steps[best], ends, scores)
    if not (training_fell and _matters(recent - losses[best], losses[best], run)):
        return None
    epoch = next(measured.epoch for measured in run.validation if measured.step == steps[best])
    seen = (
        f"The validation loss was lowest at epoch {epoch:,} ({number(losses[best])}) and has risen to "
        f"{number(losses[-1])}, although training went on."
    )
    return Finding("overfitting", "The network is overfitting", seen, f"Stop early, {_REGULARISE}")


def _still_improving(run: Recording) -> Finding | None:
    if not run.end or run.end.outcome not in ("finished", "stopped") or len(run.steps) < 5:
        return None
    if run.end.best_epoch not in (None, run.end.epoch):
        return None
    name, curve = "validation loss", run.metric("loss")[1]
    if len(curve) < 3:
        if run.first_step or not run.score_is_loss:  # Then nothing tells how large a change matters.
            return None
        name, curve = "training score", run.smoothed(5)[1]
    before, last = curve[: -max(len(curve) // 5, 1)].min(), curve[-1]
    if not _matters(before - last, before / 2, run):
        return None
    seen = f"Over the last part of the run, the {name} fell from {number(before)} to {number(last)}."
    return Finding("still_improving", "It was still improving", seen, "Train for more epochs.")


def _matters(change: float, loss: float, run: Recording) -> bool:
    first = run.scores[0] if run.score_is_loss else 2 * run.metric("loss")[1][0]
    return bool(change > max(_CHANGE * loss, _CHANGE_OF_FIRST * first))


def in_layers(layers: Mapping[str, LayerState]) -> list[Finding]:
    """Dead units that the data has to pass. Where there is a way around, training switches off what it can spare."""
    needed = {key: state.dead or 0 for key, state in layers.items() if not state.bypassed}
    dead = {key: share for key, share in needed.items() if share >= _MOSTLY_DEAD}
    if not dead:
        return []
    worst = max(dead, key=dead.__getitem__)
    others = f" It is much the same in {counted(len(dead) - 1, 'other layer')}." * (len(dead) > 1)
    seen = f"In layer {worst}, {dead[worst]:.0%} of the units gave 0 for every example tried, so they cannot learn."
    advice = "Try a lower learning rate, scaled inputs, or the leaky_relu activation."
    return [Finding("dead_units", "Most units of a layer are dead", seen + others, advice)]


def in_result(
    result: Summary, on_training: Summary | None, known: Collection[Label], autoencodes: bool
) -> Iterator[Finding]:
    """No better than the baseline, one of the `known` classes never predicted, or far better on the training data."""
    name = "r2" if isinstance(result, RegressionEvaluation) else "accuracy"
    say, words = (number, "R²") if name == "r2" else (percent, "accuracy")
    metrics = result.metrics
    if metrics[name] is None or result.examples < _FEWEST_EXAMPLES // 3:
        return
    if measured := _shortfall(result, autoencodes):
        seen = f"Its {measured}, and {metrics['baseline']['strategy']} does at least as well."
        advice = "Check that the inputs can tell the target at all; then train longer, or change the learning rate."
        if (metrics.get("roc_auc") or 0) >= _RANKS_WELL:
            advice = (
                f"Its probabilities do tell the classes apart, with a ROC area of {metrics['roc_auc']:.2f}. "
            )
            advice += _to_find_more(result)
        yield Finding("no_better", "The model is no better than a trivial answer", seen, advice)
    if isinstance(result, ClassCounts) and (
        missed := [own for own in result.never_predicted if own in known]
    ):
        sizes = dict(zip(result.classes, result.class_examples.tolist(), strict=True))
        count = sum(sizes[label] for label in missed)
        title = "A class is never predicted" if len(missed) == 1 else "Some classes are never predicted"
        seen = (
            f"The model never answers {listed(missed)}, which would be right for {counted(count, 'example')}."
        )
        yield Finding("never_predicted", title, seen, _to_find_more(result))
    if on_training is None or result.examples < _FEWEST_EXAMPLES:
        return
    trained = getattr(on_training, name)  # Its other metrics would take far longer.
    if trained - max(metrics[name], 0) > _WIDE_GAP[name]:
        seen = f"Its {words} is {say(trained)} on the training data, but {say(metrics[name])} on the rest."
        yield Finding("overfitting", "The network is overfitting", seen, _REGULARISE.capitalize())


def has_several_targets(result: Summary, autoencodes: bool) -> bool:
    """Unlike the columns of an array, those that have names may be in different units."""
    if not isinstance(result, RegressionEvaluation) or isinstance(result, ForecastEvaluation):
        return False
    return len(result.columns) > 1 and result.columns[0] != "0" and not autoencodes


def _shortfall(result: Summary, autoencodes: bool) -> str | None:
    """The figure that does not beat the baseline's, in words. None if it does, or if nothing could."""
    metrics = result.metrics
    baseline = metrics["baseline"]
    if metrics.get("mase") is not None and baseline.get(
        "mase"
    ):  # A forecast is trained for the absolute error.
        return f"MASE is {number(metrics['mase'])}" if metrics["mase"] >= baseline["mase"] else None
    if has_several_targets(result, autoencodes):  # The RMSE would be that of the one in the smallest unit.
        return f"mean R² is {number(metrics['r2'])}" if metrics["r2"] <= baseline["r2"] < 1 else None
    if "rmse" in metrics:
        return f"RMSE is {number(metrics['rmse'])}" if metrics["rmse"] >= baseline["rmse"] > 0 else None
    # A classifier of rare cases can be useful without a better accuracy, and of many labels all are seldom right.
    names = ["balanced_accuracy"] if "balanced_accuracy" in metrics else ["accuracy", "label_accuracy"]
    if any(metrics[name] > baseline[name] or baseline[name] == 1 for name in names):
        return None
    return f"{names[0].replace('_', ' ')} is {percent(metrics[names[0]])}"


def _to_find_more(result: Summary) -> str:
    """What helps a model that passes over a class. Class weights are for one label each, and yield to a threshold."""
    if not isinstance(result, Evaluation):
        return "Go by the probabilities of rare labels, or collect more examples of them."
    if result.threshold is not None:
        return "Choose another threshold, or collect more examples of the rare class."
    return "Give rare classes more weight (balanced class weights), or collect more examples of them."


def in_overlap(share: float) -> list[Finding]:
    """A score on the training data. `share` is how much of the test data was trained on."""
    if share < _NEARLY_ALL:
        return []
    seen = "All, or nearly all, of these examples have the same inputs as one that the model was trained on."
    advice = "Expect lower scores on new data, and test on examples that were held out."
    return [Finding("trained_on", "These scores are of the training data", seen, advice)]


def in_data(data: Dataset) -> list[Finding]:
    """Columns that leak the target."""
    (alone, together), seen = leaks_in(data), []
    if alone:
        which = f"{listed(alone)} alone" if len(alone) == 1 else f"Each of {listed(alone)}"
        seen.append(f"{which} predicts the target almost perfectly.")
    if together:
        seen.append(f"The target is a weighted sum of {listed(together)}.")
    advice = (
        "If that is not known when a prediction is needed, the score is too good: drop it and train again."
    )
    return [Finding("giveaway", "A column leaks the target", " ".join(seen), advice)] if seen else []
