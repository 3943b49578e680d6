"""Training an ensemble's members abreast, so that listeners see one run."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamella.defaults.members import Member
from lamella.network import Network
from lamella.nn.record import Progress
from lamella.training.control import Checkpoint
from lamella.training.listeners import hook
from lamella.training.run import Run
from lamella.training.safety import Interruptions


class Latest:
    """Stands in for the merged network, which is built only if a listener looks at it."""

    def __init__(self, build: Callable[[], Network]) -> None:
        self._build = build
        self._network: Network | None = None

    def __getattr__(self, name: str) -> Any:
        self._network = self._network or self._build()
        return getattr(self._network, name)


class Ensemble:
    """Gives all members a turn, tells the listeners how far all have come, and so on to the end.

    A step's score is the mean over the members that took that step. An epoch's validation is the mean over all
    members, where one that has stopped counts with the epoch that it kept. Listeners hear of steps a moment
    after they were taken; one that has to be there as they happen defines `for_member()`, and the listener
    that this returns joins the first member's own `fit`.
    """

    def __init__(self, members: Sequence[Member], listeners: Sequence[object]) -> None:
        self.members = members
        self.listeners = sorted(listeners, key=lambda listener: isinstance(listener, Checkpoint))
        self._interruptions = Interruptions()

    def train(self, merge: Callable[[], Network], save: Callable[[Any], None]) -> Run:
        """Train to the end. `merge` joins the members as they are, and `save` writes a checkpoint."""
        with self._interruptions.watched(), contextlib.ExitStack() as endings:
            endings.callback(self._turn, "training was cut short")
            self._turn()
            run = self._start(Latest(merge), save)
            for listener in self.listeners:
                if on_start := hook(listener, "on_start"):
                    on_start(run)
                if on_end := hook(listener, "on_end"):
                    endings.callback(on_end, run)
            try:
                self._tell("on_pause", run)
                while self._active:
                    self._turn(run.history.stopped)
                    run.network = Latest(merge)
                    self._report(run)
            except BaseException as error:
                run.failed, run.resumable = True, isinstance(error, KeyboardInterrupt) and self._paused
                raise
            finally:
                run.history.seconds = run.seconds
            run.network = merge()
            run.history.best_epoch = (
                max(member.run.history.best_epoch or 0 for member in self.members) or None
            )
            if run.epoch < run.last_epoch:
                run.stop("no member's validation loss was still improving")
        return run

    @property
    def _active(self) -> list[Member]:
        return [member for member in self.members if not member.finished]

    def _turn(self, stop: str | None = None) -> None:
        active, self._paused, self._interruptions.holding = self._active, False, True
        for member in active:
            member.go(stop)
        errors = [member.wait() for member in active]
        for error in filter(None, errors):
            raise error
        self._paused = True
        if not stop:
            self._interruptions.release()

    def _start(self, network: Latest, save: Callable[[Any], None]) -> Run:
        runs = [member.run for member in self.members]
        last_epoch, last_step = max(run.last_epoch for run in runs), max(run.last_step or 0 for run in runs)
        self._batches = max(math.ceil(last_step / max(last_epoch, 1)), 1)
        step = max(run.step for run in runs)
        epoch = min((member.run.epoch for member in self._active), default=0)
        run = Run(network, Progress(step, epoch), last_epoch, last_step, runs[0].validates, save)
        run.history.first_step, run.metrics, run.sample = step, runs[0].metrics, runs[0].sample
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
            self._tell("on_epoch", run)
        if not run.history.stopped:
            self._report_steps(run, step)
        self._tell("on_pause", run)

    def _report_steps(self, run: Run, last: int) -> None:
        hooks = [(listener, method) for listener in self.listeners if (method := hook(listener, "on_step"))]
        first = run.step
        total, count = np.zeros((2, max(last - first, 0)))
        for member in self.members:
            scores = member.run.history.since(first)[: len(total)]
            total[: len(scores)] += scores
            count[: len(scores)] += 1
        while run.step < last and not run.history.stopped:
            stepping = [(getattr(listener, "every", 1), method) for listener, method in hooks]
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

    def _tell(self, name: str, run: Run) -> None:
        for listener in self.listeners:
            if method := hook(listener, name):
                method(run)
