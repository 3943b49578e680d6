"""From data and a space to the best model."""

import hashlib
import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from lamella.data.dataset import Dataset
from lamella.data.sources.origin import Data
from lamella.data.splits import Splitter
from lamella.errors import DataError, SpecError, require, unknown
from lamella.evaluation import Summary
from lamella.files import StrPath
from lamella.fitting.checkpoints import checksum
from lamella.fitting.plan import Plan, Spec, SpecSource
from lamella.formats import check_destination
from lamella.formats.specs import read_spec
from lamella.model.memo import remembering
from lamella.model.validation import Validator
from lamella.network import Network
from lamella.nn.layers import Head, Layer
from lamella.nn.settings import Count, Positive, Share, checked, checked_path, to_plain
from lamella.resources import thread_count
from lamella.training.listeners import Listener
from lamella.training.run import ERRORS, SCORES
from lamella.tuning import space as spaces
from lamella.tuning.identity import behaviour, starting_weights
from lamella.tuning.result import Trial, TuningResult
from lamella.workflows.evaluate import score
from lamella.workflows.outputs import check_output
from lamella.workflows.setup import Setup, prepare
from lamella.workflows.train import train as train_finally

TRIALS = 30
STUDY = "lamella-study.db"

_METRICS = {
    "classify": ("log_loss", "accuracy", "calibration_error", *SCORES),
    "regress": ("rmse", "mse", "mae", "r2"),
    "autoencode": ("mse", "rmse", "mae"),
}


@remembering()
def tune(
    source: Data,
    spec: SpecSource | None = None,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    jobs: int = 1,
    metric: str | Callable[[Summary], float] | None = None,
    validation: float = 0.2,
    prune: bool = True,
    study: StrPath = STUDY,
    out: StrPath | None = None,
    on_start: Callable[[Setup], object] | None = None,
    on_trial: Callable[[Trial], object] | None = None,
    listeners: Sequence[object] = (),
    command: str = "",
    **settings: Any,
) -> TuningResult:
    """Hyperparameter search: find the best spec, train it on all the training rows, and score it once on the test rows.

    Args:
        source: Any source of `workflows.open_data`.
        spec: A spec with ranges and choices. Without any, the search is around it, or around the default
            network.
        trials: The study's size, counting earlier runs and other machines. Without this or `seconds`, 30.
        seconds: How long this call searches. The first trial may finish, and the final training comes on top.
        jobs: How many trials run at a time, sharing the cores. A search is reproducible with one job and no
            ensemble.
        metric: What trials are scored by: a metric's name, or a function of the evaluation of which more is
            better. By default "log_loss" for classes, "balanced_accuracy" with class weights, and "rmse" for
            numbers; but "loss", the network's own, if that is a quantile or a class of yours.
        validation: The share of the training rows that trials are scored on.
        prune: End a trial early that is behind the median of the others.
        study: A SQLite file or a database's URL. The same data, space and settings continue the same search.
        out: Where to save the best model.
        on_start: A function that is given the `workflows.Setup` once the data is read.
        on_trial: A function that is given each `tuning.Trial` when it ends.
        listeners: Those of the final training.
        command: What starts this search, for the board to show when it is stopped or killed.
        settings: How to read and split the data, as for `workflows.train`.

    Returns:
        A `tuning.TuningResult`.
    """
    require("optuna", "tune", "Searching")
    from lamella.tuning.study import open_study
    from lamella.tuning.trials import Search

    seconds, jobs = checked(seconds, Positive | None, "seconds"), checked(jobs, Count, "jobs")
    trials = checked(trials, Count | None, "trials") or (None if seconds else TRIALS)
    if not checked(validation, Share, "validation"):
        raise SpecError("validation must be above 0: trials are scored on that share of the training rows.")
    study = checked_path(study)
    setup, space, last_changes = _prepared(source, spec, settings)
    if out is not None:
        check_output(out, [*setup.sources, spec, study])
        check_destination(out)
    if "://" not in str(study):
        check_output(study, [*setup.sources, spec])
    own = metric if callable(metric) else None
    metric = f"{getattr(own, '__name__', 'score')}()" if callable(metric) else _metric(metric, setup, space)
    # A data set's own split learns its vocabulary anew, which a model to start from must keep.
    whole = Splitter.of(setup.train) if setup.method.start_from else setup.train
    rows, held_out = whole.split(validation, setup.method.seed)
    method = replace(setup.method, threads=max(thread_count(setup.method.threads) // jobs, 1))

    def train(spec: Spec, watch: Listener) -> Network:
        thresholds = None if setup.task == "autoencode" else setup.validation
        return method.fit(spec, setup.task, rows, thresholds, [watch]).network

    def measure(network: Network) -> float:
        return float(own(score(network, held_out))) if own else _measured(network, held_out, metric)

    name = _study_name(space, metric, own, setup, rows, held_out)
    planned = [spaces.first_values(space)]
    if points := spaces.every_point(space, TRIALS):  # Among so few, a sampler would repeat itself.
        random.Random(method.seed).shuffle(points)
        planned = sorted(points, key=lambda point: not planned[0].items() <= point.items())
        trials = min(trials or len(points), len(points))
    with open_study(study, name, metric, metric in (*ERRORS, "loss"), method.seed, command) as record:
        if on_start:
            on_start(setup)
        deadline = time.monotonic() + (seconds or math.inf)
        Search(record, space, planned, train, measure, trials, deadline, prune, on_trial).run(jobs)
        found = record.trials()
    if found[0].state != "complete":
        raise SpecError(f"None of the {len(found)} trials came to an end. Of the first: {found[0].note}")
    best = spaces.resolve(space, lambda name, _: found[0].params[name]) | last_changes
    final = train_finally(replace(setup, spec=Plan.of(best).spec()), out=out, listeners=listeners)
    return TuningResult(tuple(found), metric, final)


def _prepared(source: Data, spec: SpecSource | None, settings: dict[str, Any]) -> tuple[Setup, Spec, Spec]:
    """The data, the space, and what the final training changes in the best spec."""
    if spec is None:
        setup = prepare(source, **settings)
        single = dict(setup.spec)  # One member ranks the settings as well as many do, in a part of the time.
        members = {"ensemble": single.pop("ensemble")} if "ensemble" in single else {}
        return setup, spaces.around(single, trained=bool(setup.method.start_from)), members
    space = {name: to_plain(value) for name, value in read_spec(spec).items()}
    spaces.check(space)
    some, dimensions = spaces.corner(space, 0)
    setup = prepare(source, spec=some, **settings)
    if not dimensions:
        return setup, spaces.around(setup.spec), {}
    for name in ("epochs", "batch_size", "lr", "loss"):
        if settings.get(name) is not None:
            raise SpecError(f"{name} belongs in the spec, since that says what is searched.")
    return setup, space | ({} if settings.get("seed") is None else {"seed": settings["seed"]}), {}


def _metric(asked: str | None, setup: Setup, space: Spec) -> str:
    known, plan = _METRICS[setup.task], _with_one_loss(space)
    if plan and isinstance(head := plan.network.layers[-1], Head):
        known += ("loss",)
        # RMSE would pick the trial that has learned its quantile least.
        if asked is None and (head.loss == "quantile" or head.has_own_loss):
            return "loss"
    if asked is None:  # Weights are there to make rare classes count, which the plain loss would punish.
        return "balanced_accuracy" if setup.method.class_weights is not None else known[0]
    if asked not in known:
        raise SpecError(unknown("metric", asked, known))
    return asked


def _with_one_loss(space: Spec) -> Plan | None:
    """Some plan of the space, if all have the same loss, so that its values can be compared."""
    plans = [Plan.of(spec) for spec in spaces.corners(space)]
    apart = {*Layer.__struct_fields__, "bias", "activation"}
    losses = [
        (
            plan.members > 1,
            {key: own for key, own in to_plain(plan.network.layers[-1]).items() if key not in apart},
        )
        for plan in plans
    ]
    return plans[0] if all(loss == losses[0] for loss in losses) else None


def _measured(network: Network, data: Dataset, metric: str) -> float:
    if metric == "loss":
        return Validator(network._model, {}, data)()["loss"]
    metrics = score(network, data).metrics
    if metric not in metrics:
        raise DataError(f"The validation rows give no {metric}. Choose another metric.")
    return math.nan if metrics[metric] is None else float(metrics[metric])


def _study_name(space: Spec, metric: str, function: object, setup: Setup, *parts: Dataset) -> str:
    """Searches share a study only where their scores can be compared."""
    method = setup.method
    facts: list[Any] = [space, metric, repr((method.class_weights, method.positive, method.threshold))]
    facts += [*starting_weights(method), *([behaviour(function)] if function else [])]
    digest = hashlib.sha256(msgspec.json.encode([*facts, *map(checksum, parts)], order="sorted"))
    return f"lamella-{digest.hexdigest()[:16]}"
