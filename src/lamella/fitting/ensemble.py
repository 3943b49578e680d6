"""Training an ensemble's members abreast, so that listeners see one run."""

import contextlib
import dataclasses
import math
import re
import threading
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from lamella.data.dataset import Dataset, changed
from lamella.engines import is_native, team_of
from lamella.errors import DivergenceError, SpecError
from lamella.fitting.checkpoints import packed, unpacked
from lamella.fitting.member import Member
from lamella.fitting.merging import merged
from lamella.fitting.plan import Plan
from lamella.fitting.session import Show
from lamella.graph.random import stream_key
from lamella.model.collecting import is_iterable_of_batches
from lamella.model.preparing import Request, prepare
from lamella.model.resuming import PLAN, under, within, without_unfinished
from lamella.model.state import Model
from lamella.nn.record import Progress, SavedModel
from lamella.resources import thread_count
from lamella.training.loop import Audience
from lamella.training.run import UNFINISHED, History, Run
from lamella.training.safety import Interruptions

_SHARED_ROWS = 0.2


class Latest:
    """Stands in for the merged network, which is built only if a listener looks at it."""

    def __init__(self, build: Callable[[], object]) -> None:
        self._build = build
        self._network: object = None

    def __getattr__(self, name: str) -> object:
        self._network = self._network or self._build()
        return getattr(self._network, name)


class Ensemble:
    """Gives all members a turn, tells the listeners how far all have come, and so on to the end.

    A step's score is the mean over the members that took that step. An epoch's validation is the mean over all
    members, where one that has stopped counts with the epoch that it kept. Listeners hear of steps a moment
    after they were taken; one that has to be there as they happen defines `for_member()`, which is called
    for each member in turn, and returns a listener for that member's own `fit`.
    """

    def __init__(
        self, model: Model, plan: Plan, request: Request, listeners: list[object], show: Show
    ) -> None:
        if team_of(model.placement.engine):  # Each would give its members their turns in another order.
            raise SpecError(
                "Several processes train one network, not an ensemble. Take ensemble out of the spec."
            )
        self._model, self._plan, self._audience, self._show = model, plan, Audience(listeners), show
        self._states = within(model.notes, UNFINISHED) if request.resume else {}
        self._interruptions = Interruptions()
        request = _for_members(request)
        settled = model if request.resume else prepare(model, replace(request, validation=None), None).model
        self._notes = without_unfinished(settled.notes)
        starts = unpacked(model) if request.resume else _untrained(settled, plan.members)
        if not starts:
            raise SpecError("There is nothing to resume: load the file that a Checkpoint listener wrote.")
        cores = thread_count(model.placement.threads) if is_native(model.placement.engine) else 1
        free = threading.Semaphore(cores)
        placement = model.placement.replace(threads=max(cores // len(starts), 1))
        gatherers = [listener for listener in listeners if hasattr(listener, "on_unseen")]
        self.members: list[Member] = []
        for start, turn in zip(starts, _turns(starts, plan), strict=True):
            inside = [listener.for_member() for listener in listeners if hasattr(listener, "for_member")]
            own = replace(request, turn=turn, listeners=[*plan.stopping(), *inside, *gatherers])
            self.members.append(Member(Model.from_saved(start, placement), own, show, free))

    def train(self, adopt: Show) -> History:
        """Train to the end, and have the merged model adopted; after Ctrl-C, one that can be resumed."""
        with self._interruptions.watched(), contextlib.ExitStack() as endings:
            endings.callback(self._turn, "training was cut short")
            self._turn()
            run = self._start()
            endings.enter_context(self._audience.attending(run, self._states))
            try:
                self._audience.tell("on_pause", run)
                while self._active:
                    self._turn(run.history.stopped)
                    run.network = self._latest()
                    self._report(run)
            except BaseException as error:
                run.resumable = isinstance(error, KeyboardInterrupt) and self._paused
                if run.resumable and (saved := self._snapshot()):
                    adopt(Model.from_saved(saved, self._model.placement))
                raise
            run.network = adopt(self._merged())
            run.history.members = tuple(member.run.history for member in self.members)
            run.history.best_epoch = max(history.best_epoch or 0 for history in run.history.members) or None
            if run.epoch < run.last_epoch:
                run.stop("no member's validation loss was still improving")
        return run.history

    def _merged(self) -> Model:
        models = [member.model for member in self.members]
        joined = merged([SavedModel(model.blueprint, model.params(), {}, model.progress) for model in models])
        return Model(joined.blueprint, self._model.placement, joined.params, joined.progress, self._notes)

    def _latest(self) -> Latest:
        return Latest(lambda: self._show(self._merged()))

    def _snapshot(self) -> SavedModel | None:
        snapshots = [saved for member in self.members if (saved := member.snapshot())]
        if len(snapshots) < len(self.members):
            return None
        # The checkpoint's own layers are the members merged, which are not to be copied again.
        notes = self._notes | dataclasses.replace(self._plan, members=1).notes()
        return packed(snapshots, notes | under(UNFINISHED, self._audience.states()))

    @property
    def _active(self) -> list[Member]:
        return [member for member in self.members if not member.finished]

    def _turn(self, stop: str | None = None) -> None:
        active, self._paused, self._interruptions.holding = self._active, False, True
        for member in active:
            member.go(stop)
        errors = [error for member in active if (error := member.wait())]
        if errors:
            del errors[1:]
            if isinstance(
                errors[0], DivergenceError
            ):  # It is the member that goes back, and not the ensemble.
                errors[0].args = (re.sub(r" The network is back .*?\.", "", str(errors[0])),)
            raise errors.pop()  # An error that this frame still held would be in a cycle with its traceback.
        self._paused = True
        if not stop:
            self._interruptions.release()

    def _start(self) -> Run:
        runs = [member.run for member in self.members]
        last_epoch, last_step = max(run.last_epoch for run in runs), max(run.last_step or 0 for run in runs)
        self._batches = max(math.ceil(last_step / max(last_epoch, 1)), 1)
        step = max(run.step for run in runs)
        epoch = min((member.run.epoch for member in self._active), default=0)
        run = Run(
            self._latest(), Progress(step, epoch), last_epoch, last_step, runs[0].validates, self._snapshot
        )
        run.history.first_step, run.metrics, run.sample = step, runs[0].metrics, runs[0].sample
        run.batch_size = runs[0].batch_size
        run.history.validation = [self._validation(past + 1) for past in range(epoch) if run.validates]
        return run

    def _report(self, run: Run) -> None:
        """Tell the listeners, in order, of the steps and epochs that every member has now behind it."""
        furthest, members = (min, self._active) if self._active else (max, self.members)
        step = max(furthest(member.run.step for member in members), run.step)
        epoch = furthest(member.run.epoch for member in members)
        while run.epoch < epoch and not run.history.stopped:
            self._report_steps(run, min((run.epoch + 1) * self._batches, step))
            run.progress, run.history.epochs = Progress(run.step, run.epoch + 1), run.history.epochs + 1
            if run.validates:
                run.history.validation.append(self._validation(run.epoch))
            self._audience.tell("on_epoch", run)
        if not run.history.stopped:
            self._report_steps(run, step)
        self._audience.tell("on_pause", run)

    def _report_steps(self, run: Run, last: int) -> None:
        first = run.step
        total, count = np.zeros((2, max(last - first, 0)))
        for member in self.members:
            scores = member.run.history.since(first)[: len(total)]
            total[: len(scores)] += scores
            count[: len(scores)] += 1
        while run.step < last and not run.history.stopped:
            stepping = self._audience.stepping()
            step = min([last, *(run.step + every - run.step % every for every, _ in stepping)])
            taken = slice(run.step - first, step - first)
            run.history.add(total[taken] / count[taken])
            run.progress = Progress(step, run.epoch, max(step - run.epoch * self._batches, 0))
            for every, on_step in stepping:
                if step % every == 0:
                    on_step(run)

    def _validation(self, epoch: int) -> dict[str, float]:
        rows = []
        for history in (member.run.history for member in self.members):
            reached = epoch <= len(history.validation)
            rows += history.validation[(epoch if reached else history.best_epoch or 0) - 1 :][:1]
        return {name: sum(row[name] for row in rows) / len(rows) for name in rows[0]} | {"epoch": epoch}


def _for_members(request: Request) -> Request:
    data = request.x
    if is_iterable_of_batches(data, request.y):
        raise SpecError("Batches from an iterable train one network. Take ensemble out of the spec.")
    if isinstance(data, Dataset) and "times" in data.held and len(data.shape) == 2:
        # Or all would validate on a table's latest rows, and none learn from them.
        timeless = changed(data, times=None)
        return replace(request, x=timeless, y=timeless if request.y is data else request.y)
    return request


def _turns(starts: list[SavedModel], plan: Plan) -> list[tuple[int, float] | None]:
    """Where in one order of the rows each member's validation begins.

    Neighbours share some rows, which show how much smaller the errors of a mean are than a member's.
    """
    if not (plan.staggered and plan.validation):
        return [None] * len(starts)
    step = min(1 / len(starts), (1 - _SHARED_ROWS) * plan.validation)
    return [(starts[0].blueprint.spec.seed, number * step) for number in range(len(starts))]


def _untrained(model: Model, count: int) -> list[SavedModel]:
    """Members that share the preprocessing and classes of all the rows, and any parameters that were given.

    Those that go on from an earlier ensemble each have their own, in the plan's notes.
    """
    blueprint, given = model.blueprint, model.given_params()
    seeds = [stream_key(blueprint.spec.seed, f"member {number}") % (1 << 31) for number in range(count)]
    specs = [blueprint.spec.replace(seed=seed) for seed in seeds]
    own = [note.arrays for note in within(model.notes, PLAN).values()] or [given] * count
    return [
        SavedModel(dataclasses.replace(blueprint, spec=spec), x) for spec, x in zip(specs, own, strict=True)
    ]
