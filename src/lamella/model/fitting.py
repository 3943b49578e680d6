"""One call of `fit`: checking everything, settling what the first call settles, and then training."""

import functools
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Batching, Feeds
from lamella.errors import DataError, SpecError, warn
from lamella.files import StrPath
from lamella.formats import native
from lamella.graph.random import stream_key
from lamella.model import batches, editing, resuming
from lamella.model.examples import Examples, collect
from lamella.model.forward import checked_feeds
from lamella.model.inputs import needs_statistics, with_inputs
from lamella.model.state import Model
from lamella.model.streams import Stream, is_stream
from lamella.model.targets import ClassWeights, target_feeds, with_outputs
from lamella.model.validation import validator
from lamella.nn.record import Progress
from lamella.nn.schedules import BoundedSchedule
from lamella.nn.spec import Fit
from lamella.training.courses import ArrayCourse, BatchCourse, Course
from lamella.training.loop import Loop, check_listeners
from lamella.training.run import History, Run


@dataclass
class Request:
    """The arguments of `fit`. `options` holds those of Fit's fields that the caller gave."""

    x: Any
    y: Any
    options: dict[str, Any]
    validation: Any = None
    weights: Any = None
    class_weights: ClassWeights = None
    listeners: Any = None
    resume: bool = False


class Fitting:
    """Building one does all that can fail on bad input, and leaves the given model as it was.

    `model` is then the model to train: the same one, or one with more settled.
    """

    def __init__(self, model: Model, request: Request) -> None:
        self.request, self.listeners = request, check_listeners(request.listeners)
        earlier = resuming.saved_settings(model.notes) if request.resume else {}
        defaults = {name: earlier[name] for name in Fit.__struct_fields__ if name in earlier}
        self.options: Fit = model.blueprint.spec.fit.replace(**defaults | request.options)
        self.stream = Stream(request.x) if is_stream(request.x, request.y) else None
        examples, held_out = self._examples(model)
        self.model, self.feeds = _settled(model, examples, request.class_weights)
        self.start, self.last_epoch = self._span(earlier)
        if self.options.truncate:
            batches.check_truncation(self.model, self.feeds)
        steps = self._steps_left()
        self.last_step = None if steps is None else self.start.step + steps
        self._settle_schedules(steps)
        held_out_feeds = held_out and self._feeds(held_out, None)
        self.validate = validator(self.model, held_out_feeds) if held_out_feeds else None
        self.signature = functools.cache(functools.partial(self._signature, held_out_feeds or None))
        if request.resume:
            resuming.check_same_run(model.notes, self.signature(), self.listeners)
        self.course = self._course()

    def train(self, network: object) -> History:
        """Train, with `network` as what listeners see."""
        model, saved = self.model, self.model.notes
        run = Run(
            network,
            self.start,
            self.last_epoch,
            self.last_step,
            self.validate is not None,
            lambda path: self._checkpoint(run, path),
        )
        run.history.first_step = self.start.step

        def started() -> None:
            model.notes, model.progress = resuming.without_unfinished(saved), self.start
            if self.request.resume:
                resuming.resume(run, saved, self.listeners)

        try:
            Loop(
                run,
                self.course,
                model.engine,
                self.listeners,
                functools.partial(setattr, model, "progress"),
                self.validate,
            ).train(started)
        except KeyboardInterrupt:
            if run.failed and run.resumable:
                model.notes |= resuming.unfinished(run, self.signature(), self.listeners)
            raise
        return run.history

    def _checkpoint(self, run: Run, path: StrPath) -> None:
        if self.model.engine.is_finite():  # Otherwise the next step reports it, and the last good file stays.
            saved = self.model.saved()
            native.write(
                replace(
                    saved, notes=saved.notes | resuming.unfinished(run, self.signature(), self.listeners)
                ),
                path,
            )

    def _examples(self, model: Model) -> tuple[Examples, Examples | None]:
        """The training rows, or a sample of them for a stream, and the validation rows."""
        request, blueprint = self.request, model.blueprint
        validation, is_share = request.validation, isinstance(request.validation, int | float | np.number)
        if self.stream:
            examples = self._stream_sample(model, self.stream, is_share)
        else:
            examples = collect(blueprint, request.x, request.y, request.weights, targets=True)
        if is_share:
            kept, held = examples.numbered().split(validation, blueprint.spec.seed)
            return examples[kept.x], examples[held.x]
        if validation is None:
            return examples, None
        # Validation data that was read on its own has to be read as the training data was.
        described = with_inputs(blueprint, examples, fit=True) if examples.first.schema else blueprint
        pair = isinstance(validation, tuple) and len(validation) in (2, 3)
        return examples, collect(described, *(validation if pair else (validation,)), targets=True)

    def _stream_sample(self, model: Model, stream: Stream, splits: bool) -> Examples:
        request, blueprint = self.request, model.blueprint
        if (
            splits
            or request.weights is not None
            or request.class_weights == "balanced"
            or request.options.keys() & {"batch_size", "shuffle"}
        ):
            raise SpecError(
                "Batches from an iterable are taken as they come, so batch_size, shuffle, weights, balanced "
                "class weights and a share for validation do not apply."
            )
        if self.options.epochs > 1 and not stream.repeatable:
            raise DataError(
                "An iterator can be read only once. For several epochs, pass a function that makes a new one."
            )
        finds_classes = not (blueprint.outputs or blueprint.spec.classes) and any(
            head.loss.endswith("entropy") for head in blueprint.wiring.heads.values()
        )
        examples, complete = stream.sample(blueprint, whole=finds_classes or needs_statistics(blueprint))
        if not complete and needs_statistics(blueprint):
            warn(
                f"The preprocessing is fitted on the iterator's first {len(examples):,} rows. "
                "To use all, pass a function that makes it."
            )
        return examples

    def _span(self, earlier: dict[str, Any]) -> tuple[Progress, int]:
        """Where training starts, and the epoch at which it ends. A new `fit` begins a new epoch."""
        progress = self.model.progress
        if earlier:
            return progress, self.model.notes[resuming.UNFINISHED].data[
                "last_epoch"
            ] + self.options.epochs - earlier["epochs"]
        start = Progress(progress.step, progress.epoch + (progress.batch > 0))
        return start, start.epoch + self.options.epochs

    def _batching(self) -> Batching:
        rows = len(next(iter(self.feeds.values())))
        shuffles = self.options.shuffle and self.options.batch_size < rows
        return Batching(
            min(self.options.batch_size, rows),
            stream_key(self.model.blueprint.spec.seed, "shuffle") if shuffles else None,
        )

    def _steps_left(self) -> int | None:
        """How many steps this `fit` will take; at most that many when sequences that differ are truncated."""
        if self.stream:
            source = self.stream.source
            per_epoch = len(source) if isinstance(source, Sized) and not self.options.truncate else None
        else:
            per_epoch = self._batching().per_epoch(len(next(iter(self.feeds.values()))))
        if per_epoch is None:
            return None
        pieces = (
            batches.piece_count(self.model, self.feeds, self.options.truncate) if self.options.truncate else 1
        )
        return max((self.last_epoch - self.start.epoch) * per_epoch - self.start.batch, 0) * pieces

    def _settle_schedules(self, steps: int | None) -> None:
        spec, epochs = self.model.blueprint.spec, self.last_epoch - self.start.epoch
        if epochs > 0 and editing.open_schedules(spec):
            self.model = editing.with_spec(
                self.model, editing.with_schedule_lengths(spec, self.start, epochs, steps)
            )
        elif (
            epochs > 0
            and isinstance(schedule := spec.updater.lr, BoundedSchedule)
            and not self.request.resume
        ):
            now = self.start.step if schedule.per == "step" else self.start.epoch
            if schedule.progress(np.array(now)) >= 1:
                warn(
                    f"{schedule} has ended, so training goes on at its final rate. "
                    "Call set_learning_rate for a new one."
                )

    def _feeds(self, examples: Examples, class_weights: ClassWeights) -> Feeds:
        feeds = checked_feeds(self.model, examples)
        return feeds | target_feeds(self.model, examples, feeds, class_weights)

    def _signature(self, held_out: Feeds | None) -> dict[str, Any]:
        options = {name: getattr(self.options, name) for name in Fit.__struct_fields__}
        data = None if self.stream else resuming.data_signature(self.feeds)
        return {**options, "data": data, "validation": held_out and resuming.data_signature(held_out)}

    def _course(self) -> Course:
        model, truncate, batching = self.model, self.options.truncate, self._batching()
        if not (self.stream or truncate):
            rows = len(next(iter(self.feeds.values())))
            return ArrayCourse(
                batches.trainer_for(model, self.feeds, batching), self.feeds, batching.per_epoch(rows)
            )
        model.start_moments()
        source: Callable[[int], Iterator[Any]] = functools.partial(
            batches.array_batches, self.feeds, batching
        )
        return BatchCourse(
            source if self.stream is None else lambda epoch: iter(self.stream or ()), self._train_on_batch
        )

    def _train_on_batch(self, batch: Any, start: Progress) -> NDArray[Any]:
        feeds = (
            self._feeds(Stream.examples(self.model.blueprint, batch), self.request.class_weights)
            if self.stream
            else batch
        )
        return batches.train_on_batch(self.model, feeds, start, self.options.truncate)


def _settled(model: Model, examples: Examples, class_weights: ClassWeights) -> tuple[Model, Feeds]:
    """The model with its preprocessing and classes fixed, and the training feeds."""
    if (blueprint := with_inputs(model.blueprint, examples, fit=True)) is not model.blueprint:
        model = model.derive(blueprint)
    feeds = checked_feeds(model, examples)
    if not blueprint.outputs:
        model = model.derive(with_outputs(model, examples, feeds))
    return model, feeds | target_feeds(model, examples, feeds, class_weights)
