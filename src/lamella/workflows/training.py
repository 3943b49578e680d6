"""From a file to a trained, scored and saved model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from lamella import defaults, formats
from lamella.data.audit import fingerprint, giveaways
from lamella.data.dataset import Dataset
from lamella.data.streams.stream import DataStream
from lamella.errors import DivergenceError, FileError, ModelFileError, SpecError, warn
from lamella.files import StrPath, expanded
from lamella.fitting.plan import Spec
from lamella.network import Network
from lamella.training.run import History
from lamella.workflows.anomalies import find_anomalies, with_anomaly_threshold
from lamella.workflows.choices import Method
from lamella.workflows.dividing import Division
from lamella.workflows.memory import Origin, remembering
from lamella.workflows.outputs import check_output, checkpoint_of, spare_name
from lamella.workflows.preparing import Settings, Setup, prepare
from lamella.workflows.scoring import Scored, duplicates_note, giveaway_note, score
from lamella.workflows.sources import Source
from lamella.workflows.streaming import streaming_shards

_FEW_TO_TEST = 30
_BEFORE_THE_LATEST = "That is on the latest rows, before the network was trained again with them."
_NONE_HELD_OUT = (
    "Nothing was held out: these scores are of the training data, so expect lower ones on new data."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class TrainingResult(Scored):
    """A trained network and its scores, with the `setup` that holds its spec and splits.

    scored: the network that the scores are of. It is `network`, unless that was trained again on all rows.
    history: the run as a whole. histories: each member's, of which a single network has one.
    duplicates: how many test examples have the inputs of a training example.
    path: where the network was saved, if it was.
    """

    setup: Setup
    scored: Network
    history: History
    histories: tuple[History, ...]
    duplicates: int
    seconds: float
    path: Path | None

    @property
    def train(self) -> Dataset:
        """The examples that were trained on."""
        return self.setup.train

    @property
    def description(self) -> dict[str, Any]:
        """What was understood of the data."""
        return self.setup.description

    def to_mapping(self) -> dict[str, Any]:
        return super().to_mapping() | {
            "duplicates": self.duplicates,
            "data": self.description,
            "spec": self.setup.spec,
            "steps": self.network.step,
            "trained_again": self.network is not self.scored,
            "stopped": self.history.stopped,
            "seconds": self.seconds,
            "model": self.path and str(self.path),
        }


def train(
    source: Source | Setup,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    listeners: Sequence[object] = (),
    **settings: Unpack[Settings],
) -> TrainingResult:
    """Train on any source of `open_data`, or on a `Setup`, and score the network on rows it has never seen.

    out: where to save the network. Until then, `checkpoint_of(out)` keeps the progress.
    resume: go on from that checkpoint, to the same bits as an unbroken run; or start, if there is none.
    settings: how to read, split and train. See `Reading`, `Choices` and `Settings`.
    """
    if isinstance(source, Setup) and settings:
        raise SpecError(f"A Setup has all its settings already. Give {', '.join(settings)} to prepare.")
    if resume and out is None:
        raise SpecError("resume needs out, since the checkpoint lies beside the model.")
    checkpoint = None if out is None else checkpoint_of(out)
    if out is not None:
        formats.check_destination(out)
    setup = source if isinstance(source, Setup) else prepare(source, **streaming_shards(source, settings))
    for path in filter(None, (out, checkpoint)):
        check_output(path, setup.sources)
    if out is not None and not resume:
        _put_aside(expanded(out))
    began = time.monotonic()
    parts = (setup.stream or setup.train, setup.validation)
    try:
        trained = fit(setup.method, setup.spec, setup.task, *parts, listeners, checkpoint, resume)
    except DivergenceError:
        if checkpoint:  # Resuming would only diverge again.
            checkpoint.unlink(missing_ok=True)
        raise
    result = _scored(setup, trained, time.monotonic() - began)
    if setup.whole:
        network = _trained_again(result, setup.whole, listeners)
        result = replace(result, network=network, seconds=time.monotonic() - began)
    if out is None:
        return result
    _save(result.network, Path(out))
    return replace(result, path=Path(out))


def _put_aside(out: Path) -> None:
    """Starting afresh must not cost the user a run that was stopped, and may have taken hours."""
    if checkpoint_of(out).is_file():
        spare = spare_name(out)
        checkpoint_of(out).rename(checkpoint_of(spare))
        warn(
            f"Starting afresh, since --resume (resume=True) was not given. The unfinished run is kept as "
            f"{checkpoint_of(spare)}: delete that, or go on with it by --resume --out {spare}."
        )


def fit(
    method: Method,
    spec: Spec,
    task: str,
    rows: Dataset | DataStream,
    validation: Dataset | None,
    listeners: Sequence[object] = (),
    checkpoint: Path | None = None,
    resume: bool = False,
) -> defaults.Trained:
    """Train on `rows`, and set any threshold on `validation`."""
    trained = method.train(spec, task, rows, listeners=listeners, checkpoint=checkpoint, resume=bool(resume))
    network = trained.network
    if isinstance(method.threshold, str):
        network.choose_threshold(validation, positive=method.positive, metric=method.threshold)
    elif method.threshold is not None or method.positive is not None:
        network.set_threshold(method.threshold, method.positive)
    elif task == "autoencode" and validation is not None:
        network = with_anomaly_threshold(
            network,
            validation,
            method.false_alarms,
            trained_on=rows.sample if isinstance(rows, DataStream) else rows,
            engine=method.engine,
            threads=method.threads,
        )
    return replace(trained, network=network)


def _scored(setup: Setup, trained: defaults.Trained, seconds: float) -> TrainingResult:
    network, method, held_out = trained.network, setup.method, setup.test is not setup.train
    evaluation = score(network, setup.test)
    leaks = () if setup.task == "autoencode" else tuple(giveaways(setup.train))
    duplicates, notes = duplicates_note(setup.train, setup.test) if held_out else (0, [_NONE_HELD_OUT])
    if held_out and len(setup.test) < _FEW_TO_TEST and setup.task != "autoencode":
        notes.append(
            "So few test examples make these scores rough. Cross-validation (--folds) steadies them."
        )
    if setup.task == "autoencode" and setup.validation is not None:
        found = find_anomalies(network, setup.test)
        flags = f" It flags {found.flagged.sum():,} of the test examples." * (
            setup.validation is not setup.test
        )
        notes.append(
            f"An example whose mean squared error passes {found.threshold:.4g} is an anomaly. That threshold "
            f"comes from {len(setup.validation):,} held-out examples.{flags}"
        )
    headline = evaluation.headline() + f" {_NONE_HELD_OUT}" * (not held_out)
    origin = Origin(fingerprint(setup.train), setup.training_rows, headline, evaluation.metrics, network.step)
    network = remembering(network, origin, method.engine, method.threads)
    return TrainingResult(
        network=network,
        scored=network,
        test=setup.test,
        evaluation=evaluation.with_notes(*notes, *giveaway_note(leaks)),
        giveaways=leaks,
        training_share=duplicates / len(setup.test) if held_out else 1.0,
        notices=setup.notices,
        setup=setup,
        history=trained.history,
        histories=trained.histories,
        duplicates=duplicates,
        seconds=seconds,
        path=None,
    )


def _trained_again(result: TrainingResult, whole: Division, listeners: Sequence[object]) -> Network:
    setup, method = result.setup, result.setup.method
    others = [listener for listener in listeners if not getattr(listener, "keeps_files", False)]
    network = fit(method, setup.spec, setup.task, whole.train, whole.validation, others).network
    headline = f"{result.evaluation.headline()} {_BEFORE_THE_LATEST}"
    origin = Origin(fingerprint(whole.train), len(whole.train), headline, result.metrics, network.step)
    return remembering(network, origin, method.engine, method.threads)


def _save(network: Network, out: Path) -> None:
    """A disk that has filled must not cost the user the training."""
    try:
        refusal = _save_or_fall_back(network, out)
    except FileError as error:
        if rescued := formats.rescue(network.saved(), out.stem):
            raise FileError(f"{error} The trained model is in {rescued} instead. Move it soon.") from error
        raise FileError(f"{error} Make room, then run the same command with --resume.") from error
    checkpoint_of(out).unlink(missing_ok=True)
    if refusal:
        raise FileError(refusal)


def _save_or_fall_back(network: Network, out: Path) -> str | None:
    """If another format cannot hold the network, save it in Lamella's own and say why."""
    try:
        network.save(out)
    except (ModelFileError, ImportError) as error:
        own = expanded(f"{out}.lamella")
        network.save(own := spare_name(own) if own.exists() else own)
        return f"{error} The trained model is in {own} instead."
    return None
