"""Running trials: each trains a spec of the space, and is scored on the validation rows."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

import optuna

from lamella.errors import DivergenceError, ShapeError, SpecError
from lamella.fitting.plan import Spec
from lamella.network import Network
from lamella.training.listeners import Listener
from lamella.training.run import Run
from lamella.tuning.result import Trial
from lamella.tuning.space import Choices, Dimension, resolve
from lamella.tuning.study import Study

_LOOKS = 8
_SECONDS_BETWEEN_PULSES = 5


class _Pruned(Exception):
    """The trial is behind the others, with this score."""


class _CutShort(Exception):
    """The search is over."""


@dataclass
class Search:
    """`train(spec, listener)` gives a network, and `measure(network)` its validation score.

    planned: the values, by name, that the first trials take.
    """

    study: Study
    space: Spec
    planned: list[dict[str, Any]]
    train: Callable[[Spec, Listener], Network]
    measure: Callable[[Network], float]
    budget: int | None
    deadline: float
    prune: bool
    on_trial: Callable[[Trial], object] | None
    _ending: threading.Event = field(default_factory=threading.Event)

    def run(self, jobs: int) -> None:
        """Take trials, `jobs` at a time, until the budget or the time is spent."""
        with ThreadPoolExecutor(jobs) as pool:
            try:
                workers = [pool.submit(self._work) for _ in range(jobs)]
                for worker in wait(workers, return_when=FIRST_EXCEPTION).done:
                    worker.result()
            finally:
                self._ending.set()

    def is_over(self, starting: bool = False) -> bool:
        """Whether to stop. The clock never ends a search before some trial has had its full run."""
        if self._ending.is_set() or time.monotonic() < self.deadline:
            return self._ending.is_set()
        finished = self.study.trials()
        return bool(finished) and (starting or finished[0].state == "complete")

    def _work(self) -> None:
        while not self.is_over(starting=True):
            if trial := self.study.begin(self.budget, self.planned):
                try:
                    ended = self._try(trial)
                    if self.on_trial:
                        self.on_trial(ended)
                except (_CutShort, optuna.exceptions.UpdateFinishedTrialError):
                    pass  # The latter: others took this trial for dead, and have given its place away.
                finally:
                    self.study.abandon(trial.number)
            elif len(self.study.trials()) >= (self.budget or 0):
                return
            else:
                self._ending.wait(0.2)  # A running trial may yet be abandoned, and leave its place.

    def _try(self, trial: optuna.Trial) -> Trial:
        spec = self.study.sample(trial, lambda trial: resolve(self.space, _suggestions(trial)))
        try:
            score = self.measure(self.train(spec, _Watch(self, trial)))
        except _Pruned as pruned:
            return self.study.end(trial, "pruned", pruned.args[0])
        except DivergenceError as error:
            return self.study.end(trial, "diverged", note=str(error))
        except (ShapeError, SpecError) as error:
            return self.study.end(trial, "invalid", note=str(error))
        if not math.isfinite(score):
            return self.study.end(trial, "diverged", note=f"Its validation score is {score}.")
        return self.study.end(trial, "complete", score)


class _Watch(Listener):
    """Scores a trial at each eighth of its steps, and ends it if it is behind most others at that point."""

    def __init__(self, search: Search, trial: optuna.Trial) -> None:
        self._search, self._trial, self._pulse = search, trial, time.monotonic()

    def on_start(self, run: Run) -> None:
        self.every = max((run.last_step or 0) // _LOOKS, 1) if self._search.prune else 1 << 62

    def on_step(self, run: Run) -> None:
        look = run.step // self.every
        if look < _LOOKS and math.isfinite(score := self._search.measure(run.network)):
            self._trial.report(score, look)
            if self._trial.should_prune():
                raise _Pruned(score)

    def on_pause(self, run: Run) -> None:
        if self._search.is_over():
            raise _CutShort
        if time.monotonic() - self._pulse > _SECONDS_BETWEEN_PULSES:
            self._pulse = time.monotonic()
            self._trial.set_user_attr("pulse", self._pulse)


def _suggestions(trial: optuna.Trial) -> Callable[[str, Dimension], Any]:
    def pick(name: str, dimension: Dimension) -> Any:
        if isinstance(dimension, Choices):
            return trial.suggest_categorical(name, dimension.labels)
        (low, high), step, log = dimension.range, dimension.step, dimension.log
        if dimension.whole:
            return trial.suggest_int(name, int(low), int(high), step=int(step or 1), log=log)
        return trial.suggest_float(name, low, high, step=step, log=log)

    return pick
