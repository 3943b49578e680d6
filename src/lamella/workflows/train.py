"""From a file to a trained, scored and saved model."""

import html
import textwrap
import time
import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella import defaults, formats
from lamella.data.audit import Leaks, fingerprint, leaks_in
from lamella.data.dataset import Dataset
from lamella.data.processes import Team
from lamella.data.sources.origin import Data
from lamella.errors import DataError, DivergenceError, FileError, ModelFileError, SpecError, warn
from lamella.evaluation import Summary
from lamella.files import StrPath, expanded
from lamella.model.memo import remembering
from lamella.network import Network
from lamella.training.file_names import checkpoint_of, spare_name
from lamella.training.run import History
from lamella.workflows.anomalies import find_anomalies
from lamella.workflows.destination import Destination
from lamella.workflows.division import Division
from lamella.workflows.drift import remember_answers
from lamella.workflows.evaluate import Scored, duplicates_note, leak_note, score
from lamella.workflows.folds import CrossValidation, cross_validate
from lamella.workflows.notes import Choices, Origin, remember
from lamella.workflows.outputs import check_output
from lamella.workflows.setup import Setup, as_setup
from lamella.workflows.texts import suggestion

_FEW_TO_TEST = 30
_BEFORE_THE_LATEST = "That is on the latest rows, before the network was trained again with them."
_NONE_HELD_OUT = (
    "Nothing was held out: these scores are of the training data, so expect lower ones on new data."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class TrainingResult(Scored):
    """A trained network and its scores. It has all that a `workflows.Scored` has, and prints as its evaluation.

    Attributes:
        setup: The `workflows.Setup`, with the spec and the splits.
        scored: The network that the scores are of. It is `network`, unless that was trained again on all
            rows.
        history: The `History` of the run as a whole.
        histories: Each member's of an ensemble. A single network has one.
        duplicates: How many test examples have the inputs of a training example.
        seconds: How long training took.
        path: Where the network was saved, if it was.
        cross_validation: Each fold's scores, if `folds` were asked for.
        unseen: If a column may identify groups, such as patients, the scores for new values of it. The others
            are then for known ones.
        earlier: The scores, on the same rows, of the model that training started from, if there was one.
    """

    setup: Setup
    scored: Network
    history: History
    histories: tuple[History, ...]
    duplicates: int
    seconds: float
    path: Path | None
    cross_validation: CrossValidation | None = None
    unseen: Summary | None = None
    earlier: Summary | None = None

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
            **({"cross_validation": self.cross_validation.to_mapping()} if self.cross_validation else {}),
            **({"unseen": self.unseen.metrics} if self.unseen else {}),
            **({"earlier": self.earlier.metrics} if self.earlier else {}),
        }

    def __repr__(self) -> str:
        parts = map(repr, filter(None, [self.evaluation, self.cross_validation]))
        return "\n\n".join([textwrap.fill(self.lead, 100), *parts] if self.lead else parts)

    def _repr_html_(self) -> str:
        lead = (
            f'<p class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.lead)}</b></p>'
            if self.lead
            else ""
        )
        return lead + super()._repr_html_()

    @property
    def lead(self) -> str | None:
        """The scores that come first, as sentences: those of `unseen`, and those of `earlier`."""
        parts = [_lead(self.setup, self.unseen)] if self.unseen else []
        if self.earlier:
            parts.append(
                f"The earlier model: {self.earlier.headline()} The new one follows, on the same examples."
            )
        return " ".join(parts) or None


def train(
    source: Data | Setup,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    listeners: Sequence[object] = (),
    **settings: object,
) -> TrainingResult:
    """Read data, split it, train a network and score it on rows that it has never seen, as `lamella train` does.

    Args:
        source: Any source of `workflows.open_data`, or what `workflows.prepare` gave.
        out: Where to save the model. Until then, a checkpoint beside it keeps the progress. Of several
            processes, only rank 0 writes.
        resume: Continue from that checkpoint, to exactly the result of an unbroken run; or start, if there is
            neither that nor a model.
        listeners: As for `Network.fit`.
        settings: The flags of `lamella train`, with underscores for hyphens. Its help explains each of them.
            Those whose form differs in Python follow, and then the names of the others.
        target, drop, known, missing: A name, or a list of them.
        kinds: A dict by column, in place of `--kind`.
        group, time: A column; or False, in place of `--no-group` and `--no-time`.
        class_weights: "balanced", or a dict by class.
        size: A side, or (height, width).
        spec: A file, its text, or a dict.
        start_from: A model file or a `Network`, in place of `--from`.
        backbone, vectors: Also a `Network`, and also `WordVectors`.
        test, labels, test_labels: Also data in memory.
        engine: Also a `Jax`, in place of `--devices`.
        task, tags, weights, id, sequences, window, horizon, channels, start, frames, step: On columns and
            examples.
        model, fine_tune, epochs, batch_size, lr, seed, time_budget, loss, positive, threshold, false_alarms:
            On the network and its training.
        holdout, folds: On scoring.
        sheet, header, delimiter, encoding, decimal, date_order: On how a table is written.
        stream, buffer, threads, precision: On where it runs.

    Returns:
        A `workflows.TrainingResult`. Nothing is printed.

    >>> import lamella as lm
    >>> result = lm.workflows.train("iris", out="iris.lamella")
    >>> result.metrics["examples"], result.metrics["accuracy"] > 0.85
    (30, True)
    """
    if resume and out is None:
        raise SpecError("resume needs out, since the checkpoint lies beside the model.")
    if out is not None:
        formats.check_destination(out)
    setup = as_setup(source, settings)
    start, team = checkpoint_of(out) if resume and out is not None else False, setup.method.team or Team()
    if team.size > 1:
        saved = start.read_bytes() if isinstance(start, Path) and start.exists() else b""
        team.check_same("checkpoint", zlib.crc32(saved), "To resume, every one must see that of rank 0.")
    if out is None or team.rank:
        return _trained(setup, listeners, None, start)
    place = out if isinstance(out, Destination) else Destination(Path(out))
    with place.claimed(resume):
        for path in (place.path, checkpoint_of(place)):
            check_output(path, setup.sources)
        result = _trained(setup, listeners, place.path, start)
        _save(result.network, place)
    return replace(result, path=place.path)


@remembering()
def _trained(
    setup: Setup, listeners: Sequence[object], out: Path | None, start: Path | bool
) -> TrainingResult:
    checkpoint = out and checkpoint_of(out)
    others = [listener for listener in listeners if not getattr(listener, "keeps_files", False)]
    checked = cross_validate(setup, setup.folds, listeners=others) if setup.folds is not None else None
    if out and not start:
        _put_aside(expanded(out))
    began = time.monotonic()
    try:
        trained = setup.method.fit(
            setup.spec, setup.task, setup.train, setup.validation, listeners, checkpoint, start
        )
        unseen = _on_new_values(setup, setup.unseen, others) if setup.unseen else None
        result = replace(_scored(setup, trained, time.monotonic() - began, unseen), cross_validation=checked)
    except DivergenceError:
        if checkpoint:  # Resuming would only diverge again.
            checkpoint.unlink(missing_ok=True)
        raise
    if setup.whole:
        network = _trained_again(result, setup.whole, others)
        result = replace(result, network=network, seconds=time.monotonic() - began)
    return result


def _put_aside(out: Path) -> None:
    """Starting afresh must not cost the user a run that was stopped, and may have taken hours."""
    if checkpoint_of(out).is_file():
        with spare_name(out) as spare:
            checkpoint_of(out).rename(checkpoint_of(spare))
        warn(
            f"Starting afresh, since --resume (resume=True) was not given. The unfinished run is kept as "
            f"{checkpoint_of(spare)}: delete that, or go on with it by --resume --out {spare}."
        )


def _scored(
    setup: Setup, trained: defaults.Trained, seconds: float, unseen: Summary | None
) -> TrainingResult:
    network, held_out = trained.network, setup.test is not setup.train
    try:
        evaluation = score(network, setup.test)
    except DataError:
        # No score follows the last step, so weights that it has made enormous show only here.
        if np.isfinite(network.output(setup.train[:_FEW_TO_TEST])).all():
            raise
        raise DivergenceError(
            "Training diverged in its last step: the answers are not finite. Lower the learning rate."
        ) from None
    leaks = Leaks() if setup.task == "autoencode" else leaks_in(setup.train)
    duplicates, notes = duplicates_note(setup.train, setup.test) if held_out else (0, [_NONE_HELD_OUT])
    if held_out and len(setup.test) < _FEW_TO_TEST and setup.task != "autoencode" and not setup.folds:
        notes.append(
            "So few test examples make these scores rough. Cross-validation (train --folds 5) steadies them."
        )
    notes += suggestion(setup.train, setup.spec)
    if setup.task == "autoencode" and setup.validation is not None:
        found = find_anomalies(network, setup.test)
        flags = (
            ""
            if setup.validation is setup.test
            else f" It flags {found.flagged.sum():,} of the test examples."
        )
        notes.append(
            f"An example whose mean squared error passes {found.threshold:.4g} is an anomaly. That threshold "
            f"comes from {len(setup.validation):,} held-out examples.{flags}"
        )
    if setup.method.start_from and held_out:
        notes += setup.method.start_from.seen_note(setup.test)
    headline = evaluation.headline() if held_out else f"{evaluation.headline()} {_NONE_HELD_OUT}"
    headline = f"{_lead(setup, unseen)} {headline}" if unseen else headline
    remember(
        network,
        Origin(fingerprint(setup.train), len(setup.train), headline, evaluation.metrics, network.step),
    )
    remember_answers(network, setup.test, held_out)
    _remember_choices(network, setup)
    return TrainingResult(
        network=network,
        scored=network,
        test=setup.test,
        evaluation=evaluation.with_notes(*notes, *leak_note(leaks)),
        giveaways=leaks.columns,
        training_share=duplicates / len(setup.test) if held_out else 1.0,
        notices=setup.notices,
        setup=setup,
        history=trained.history,
        histories=trained.histories,
        duplicates=duplicates,
        seconds=seconds,
        path=None,
        unseen=unseen,
        earlier=setup.method.start_from and setup.method.start_from.score(setup.test),
    )


def _on_new_values(setup: Setup, parts: Division, listeners: Sequence[object]) -> Summary:
    """A second network is trained without some groups, so that the one that is kept can know them all."""
    network = setup.method.fit(setup.spec, setup.task, parts.train, parts.validation, listeners).network
    return score(network, parts.test)


def _lead(setup: Setup, unseen: Summary) -> str:
    name = setup.train.schema.subject if setup.train.schema else None
    folds = ", and those of cross-validation for new ones" if setup.folds else ""
    return (
        f"For new values of {name!r}: {unseen.headline()} The scores that follow are for known ones{folds}."
    )


def _trained_again(result: TrainingResult, whole: Division, listeners: Sequence[object]) -> Network:
    setup = result.setup
    network = setup.method.fit(setup.spec, setup.task, whole.train, whole.validation, listeners).network
    headline = f"{result.evaluation.headline()} {_BEFORE_THE_LATEST}"
    remember(
        network, Origin(fingerprint(whole.train), len(whole.train), headline, result.metrics, network.step)
    )
    remember_answers(network, whole.train, held_out=False)
    _remember_choices(network, setup)
    return network


def _remember_choices(network: Network, setup: Setup) -> None:
    method, weights = setup.method, setup.method.class_weights
    threshold = method.threshold if isinstance(method.threshold, str | None) else float(method.threshold)
    pairs = (
        weights
        if isinstance(weights, str | None)
        else tuple((np.asarray(k).item(), float(v)) for k, v in weights.items())
    )
    chosen = Choices(threshold, pairs, float(method.false_alarms) if setup.task == "autoencode" else None)
    if chosen != Choices():
        remember(network, chosen)


def _save(network: Network, place: Destination) -> None:
    """A disk that has filled must not cost the user the training."""
    out = place.path
    try:
        with place.saving():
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
        with spare_name(own) if own.exists() else nullcontext(own) as own:
            network.save(own)
        return f"{error} The trained model is in {own} instead."
    return None
