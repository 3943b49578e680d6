"""The training of one network: checking everything, settling what the first `fit` settles, then the steps."""

import functools
from collections.abc import Callable
from dataclasses import replace

import msgspec

from lamella.engines import team_of
from lamella.engines.protocol import Feeds
from lamella.fitting.calibration import Calibrating, Unseen
from lamella.fitting.features import Features, passed, train_head
from lamella.model import rates
from lamella.model.batches import Rows, StreamSupply, Supply, check_batch, check_trainable
from lamella.model.beyond import Attached
from lamella.model.chunks import Chunks
from lamella.model.collecting import is_iterable_of_batches
from lamella.model.examples import Examples
from lamella.model.preparing import Request, prepare
from lamella.model.resuming import Unfinished, checksum, pending_plan, without_unfinished
from lamella.model.state import Model
from lamella.model.trunk import Trunk
from lamella.model.validation import Validator
from lamella.nn.record import Notes, Progress, SavedModel
from lamella.nn.spec import Fit
from lamella.training.loop import Audience, Loop
from lamella.training.run import History, Run

# Gives the Network that listeners see a model as. This floor cannot name that class.
Show = Callable[[Model], object]

_SAMPLED_EXAMPLES = 256


class Session:
    """Building one does all that can fail on bad input, and leaves the given model as it was.

    `model` is then the model to train: the same one, or one with more settled.
    fine_tune: before the first step, the layers after a backbone learn from its features as they are.
    """

    model: Model
    options: Fit
    feeds: Feeds
    held_out: Feeds | None
    audience: Audience

    def __init__(self, model: Model, request: Request, fine_tune: bool = False) -> None:
        self._fine_tune = fine_tune
        if (team := team_of(model.placement.engine)) is None:
            self._settle(model, request, request.listeners or [])
            return
        from lamella.fitting import lockstep

        with team.jointly("fit"):
            self._settle(model, request, lockstep.in_step(team, request.listeners or []))
        lockstep.check_same_fit(team, self.model, self.options, self.feeds, self.held_out)

    def _settle(self, model: Model, request: Request, listeners: list[object]) -> None:
        self.audience, self._plan = Audience(listeners), pending_plan(model, request.resume)
        earlier = Unfinished.read(model.notes) if request.resume else None
        defaults = Fit(**earlier.options) if earlier else model.blueprint.spec.fit
        self.options = defaults.replace(**request.options)
        batches = _batches_of(request, self.options)
        prepared = prepare(model, request, batches.sample if batches else None)
        model, examples, self.feeds, held_out, self.held_out = prepared
        self._held_examples = held_out
        check_trainable(model, self.feeds, self.options.truncate)
        check_batch(model, self.feeds, self.options)
        self.sample = examples[:: -(-len(examples) // _SAMPLED_EXAMPLES)].inputs
        seed = model.blueprint.spec.seed
        trunk, features = None if batches or self.options.truncate else Trunk.of(model), None
        if trunk:
            features = Features(trunk, examples, self.feeds, self.options, request.class_weights, seed)
        if features or examples.whole is None:
            self.supply: Supply = features or batches or Rows(self.feeds, self.options, seed)
        else:
            self.supply = Chunks(examples.whole, self.options, request.class_weights, seed)
        self.start, self.last_epoch = _span(model.progress, self.options.epochs, earlier)
        self.bookmark = earlier.bookmark(model.notes, self.audience) if earlier else None
        if earlier:
            earlier.check_same(self._unfinished)
        self.steps = self.supply.steps_between(model, self.start, self.last_epoch)
        self.model = rates.with_schedules_settled(
            model, self.start, self.last_epoch, self.steps, warns=not earlier
        )
        if self._fine_tune and not earlier:
            train_head(self.model, examples, self.feeds, request.class_weights)
        self.course = self.supply.course(self.model, self.last_epoch)
        measured, self.validator = Attached(self.model, trunk) if trunk else self.model, None
        if held_out and self.held_out and trunk:
            self.validator = Validator(measured, passed(trunk, self.model, held_out, self.held_out), None)
        elif held_out and self.held_out:
            self.validator = Validator(measured, self.held_out, held_out.whole)
        unseen: Unseen | None = None
        if validator := self.validator:
            unseen = lambda: ((measured, feeds) for feeds in validator.pieces())  # noqa: E731
        elif features:
            unseen = functools.partial(features.out_of_fold, self.model)
        self._unseen, self._gatherers = unseen, [x for x in listeners if hasattr(x, "on_unseen")]
        if request.calibrate and unseen:  # The last listener ends first, so the others see its work.
            self.audience = Audience([*listeners, Calibrating(self.model, unseen)])

    def train(self, network: object) -> History:
        """Train, with `network` as what listeners see."""
        model, validator = self.model, self.validator
        last_step = None if self.steps is None else self.start.step + self.steps
        run = Run(network, self.start, self.last_epoch, last_step, bool(validator), self._snapshot)
        run.history.first_step, run.sample = self.start.step, self.sample
        run.metrics, run.batch_size = validator.metrics if validator else (), self.options.batch_size
        if self._held_examples and self.held_out:
            run.evaluate = functools.partial(_evaluation, model, self._held_examples, self.held_out)
        self._loop = Loop(run, self.course, model.engine, self.audience, self._moved, validator)
        try:
            self._loop.train(self.bookmark)
        except KeyboardInterrupt:
            if run.failed and run.resumable:
                model.notes = self._notes()
            raise
        finally:
            run.evaluate = None  # A listener may keep the run, and must not keep the data with it.
            del self._loop  # It refers back to this session, and a cycle would keep the model and the data.
        for gatherer in self._gatherers if self._unseen and run.step else ():
            gatherer.on_unseen(model, self._unseen)
        return run.history

    def _moved(self, progress: Progress) -> None:
        self.model.progress = progress
        if self.model.notes:  # What they said of an unfinished run no longer holds.
            self.model.notes = without_unfinished(self.model.notes)
        if not progress.step:  # Divergence, too, may lead back to here.
            self.model.notes = self.model.notes | self._plan

    @functools.cached_property
    def _unfinished(self) -> Unfinished:
        options, training = msgspec.structs.asdict(self.options), self.supply.checksum(self.feeds)
        return Unfinished(options, training, checksum(self.held_out), self.last_epoch)

    def _notes(self) -> dict[str, Notes]:
        return (
            without_unfinished(self.model.notes) | self._plan | self._unfinished.notes(self._loop.bookmark())
        )

    def _snapshot(self) -> SavedModel | None:
        if not self.model.engine.is_finite():
            return None
        return replace(self.model.saved(), notes=self._notes())


def _evaluation(model: Model, examples: Examples, feeds: Feeds) -> object:
    from lamella.model.answers import evaluations  # Few fits need it.

    return next(iter(evaluations(model, examples, feeds).values()))


def _batches_of(request: Request, options: Fit) -> StreamSupply | None:
    """The supply, if batches come from an iterable. Other fits start sooner without its modules."""
    if is_iterable_of_batches(request.x, request.y):
        from lamella.model.iterables import Batches

        return Batches(request, options)
    return None


def _span(progress: Progress, epochs: int, earlier: Unfinished | None) -> tuple[Progress, int]:
    """Where training starts, and the epoch at which it ends. A new `fit` begins a new epoch."""
    if earlier:
        return progress, earlier.last_epoch + epochs - earlier.options["epochs"]
    start = Progress(progress.step, progress.epoch + (progress.batch > 0))
    return start, start.epoch + epochs
