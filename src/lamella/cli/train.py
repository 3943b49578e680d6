"""`lamella train`."""

import atexit
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter, validators

from lamella.cli.console import as_json, notify, say, show
from lamella.cli.options import (
    Count,
    DataFlags,
    EngineFlags,
    FileFlags,
    Flag,
    Whole,
    Word,
    Words,
    flags,
    pairs,
)
from lamella.cli.progress import progress
from lamella.errors import SpecError, require
from lamella.report.companions import Companions
from lamella.workflows import folds as validation
from lamella.workflows import training
from lamella.workflows.outputs import check_output, default_output
from lamella.workflows.preparing import prepare
from lamella.workflows.streaming import streaming_shards


@flags("The network and its training", 2)
@dataclass(kw_only=True)
class TrainingFlags:
    """How to train.

    Parameters
    ----------
    spec
        A network in TOML or JSON. By default one is chosen for the data.
    model
        A ready network: mlp, lenet, vgg, resnet, lstm or autoencoder.
    epochs
        How many times to go through the data.
    batch_size
        The examples in each step.
    lr
        The learning rate, or the peak of its schedule.
    seed
        It decides the split, the first weights and the shuffling.
    time_budget
        End training after so many seconds.
    class_weights
        balanced, or CLASS=WEIGHT,...
    positive
        Of two classes, the one sought.
    threshold
        The probability from which it is predicted; or f1, balanced_accuracy or accuracy, to choose the best on
        validation rows.
    false_alarms
        The share of ordinary rows that an autoencoder may flag. By default 0.01.
    """

    spec: Path | None = None
    model: str | None = None
    epochs: Whole | None = None
    batch_size: Count | None = None
    lr: float | None = None
    seed: int | None = None
    time_budget: float | None = None
    class_weights: Words = field(default_factory=list)
    positive: Word | None = None
    threshold: str | None = None
    false_alarms: float | None = None

    def settings(self) -> dict[str, Any]:
        """As the workflows take them."""
        weights: object = "balanced"
        if self.class_weights != ["balanced"]:
            named = pairs(self.class_weights, "--class-weights", "yes=5, or the word balanced")
            weights = {label: _number_or_word(weight) for label, weight in named.items()}
        threshold = self.threshold and _number_or_word(self.threshold)
        return asdict(self) | {"class_weights": weights, "threshold": threshold}


@flags("Scoring", 3)
@dataclass(kw_only=True)
class ScoringFlags:
    """What to score on.

    Parameters
    ----------
    test
        Data to score on. By default a part of DATA is held out.
    test_labels
        Its labels, as for --labels.
    holdout
        The share to hold out. By default 0.2.
    """

    test: str | None = None
    test_labels: Path | None = None
    holdout: float | None = None


@flags("Several processes", 6)
@dataclass(kw_only=True)
class ProcessFlags:
    """Training one network together, on the JAX engine.

    Parameters
    ----------
    coordinator
        HOST:PORT, at which rank 0 listens for the others.
    processes
        How many there are.
    rank
        This one's number, from 0. Only rank 0 writes files.
    cluster
        Take those three from Slurm or Open MPI.
    """

    coordinator: str | None = None
    processes: Count | None = None
    rank: Whole | None = None
    cluster: Flag = False

    def join(self) -> int | None:
        """This process's rank once all have met, or None if it trains alone."""
        if self == ProcessFlags():
            return None
        require("jax", "jax", "Training in several processes")
        from lamella.engines.jax.processes import join_processes

        rank = join_processes(self.coordinator, self.processes, self.rank)
        atexit.register(_abandon)
        return rank


def _abandon() -> None:
    """At exit JAX waits for the other processes, which after a failure here are waiting for this one."""
    sys.stderr.flush()
    os._exit(2)


def train(
    data: str,
    /,
    *,
    out: Path | None = None,
    runs: Path | None = None,
    no_report: Flag = False,
    resume: Flag = False,
    folds: Annotated[int, Parameter(validator=validators.Number(gte=2))] | None = None,
    stream: Flag = False,
    buffer: Count | None = None,
    print_spec: Flag = False,
    json: Flag = False,
    columns: DataFlags | None = None,
    network: TrainingFlags | None = None,
    scoring: ScoringFlags | None = None,
    file: FileFlags | None = None,
    engine: EngineFlags | None = None,
    together: ProcessFlags | None = None,
) -> None:
    """Train a model on a table or on pictures, score it and save it.

    Parameters
    ----------
    data
        A table; a folder with a subfolder for each class; IDX, .npy or .npz files; or iris, digits, mnist or
        fashion_mnist.
    out
        Where to save the model. By default it is named after DATA, in the current folder.
    runs
        Where to record the run, for the board. By default in the folder runs, beside the model.
    no_report
        Leave only the model: no record of the run, and no report.
    resume
        Go on with a run that was stopped. Give the same data and flags again.
    folds
        Also cross-validate, with so many folds.
    stream
        Leave the data in its files, since it does not fit in memory. A glob, a URL or Spark's parts always are.
    buffer
        How many rows of a stream are shuffled together. By default 30 MB of them.
    print_spec
        Print the network as a spec to edit, and do not train.
    json
        Print the results as JSON.
    """
    out = out or default_output(data)
    together = together or ProcessFlags()
    if together != ProcessFlags() and (folds or print_spec or (network and network.time_budget)):
        raise SpecError("--folds, --print-spec and --time-budget are for one process.")
    settings = asdict(scoring or ScoringFlags()) | (engine or EngineFlags()).settings(
        together != ProcessFlags()
    )
    for group in (columns, network, file):
        settings |= {} if group is None else group.settings()
    rank = together.join()
    if not (print_spec or rank):
        check_output(out, [data])
    setup = prepare(data, **streaming_shards(data, settings | {"stream": stream or None, "buffer": buffer}))
    if rank is not None:
        from lamella.workflows.together import agreed, follow

        checkpoint = training.checkpoint_of(out) if resume else None
        setup = agreed(setup, checkpoint)
        if rank:
            follow(setup, checkpoint)
            atexit.unregister(_abandon)
            return
    say(setup)
    shown = {f"Left out {c['name']!r}: {c['reason']}." for c in setup.description.get("left_out", ())}
    notify(notice for notice in setup.notices if notice not in shown)
    if print_spec:
        print(as_json(setup.spec) if json else msgspec.toml.encode(setup.spec).decode().rstrip())
        return
    check_output(out, setup.sources)
    _announce(training.checkpoint_of(out), resume)
    checked = None if folds is None else validation.cross_validate(setup, folds, listeners=progress())
    companions = None if no_report else Companions(out, runs)
    listeners = [*filter(None, [companions]), *progress()]
    try:
        result = training.train(setup, out=out, resume=resume, listeners=listeners)
    except KeyboardInterrupt:
        if training.checkpoint_of(out).exists():
            say("Stopped. To go on from here, run the same command with --resume.")
        raise
    atexit.unregister(_abandon)
    ended = f" It ended early: {result.history.stopped}." * bool(result.history.stopped)
    say(f"Trained for {result.seconds:.1f} seconds, and saved as {out}.{ended}")
    if companions:
        told = companions.leave_report(
            result.network, result.test, train=result.train, evaluation=result.evaluation
        )
        say(told)
    say("")
    if json:
        print(as_json(result.to_mapping() | ({"cross_validation": checked.to_mapping()} if checked else {})))
        return
    show(result, json=False)
    if checked:
        print(f"\n{checked}")


def _announce(checkpoint: Path, resume: bool) -> None:
    if resume and checkpoint.exists():
        say(f"Resuming from {checkpoint}.")
    elif resume:
        notify([f"There is no {checkpoint} to resume from, so training starts from the beginning."])
    elif checkpoint.exists():
        notify(
            [
                f"Starting afresh, in place of the unfinished run in {checkpoint}, since --resume was not given."
            ]
        )


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
