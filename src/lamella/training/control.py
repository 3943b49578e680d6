"""Listeners that steer training: stopping it early, limiting its time, and keeping it safe from a crash."""

import math
from collections.abc import Callable
from typing import Any

import msgspec

from lamella.errors import FileError, ModelFileError, SpecError, warn
from lamella.files import StrPath, check_writable, expanded
from lamella.formats import native
from lamella.nn.names import refuse_unknown
from lamella.nn.record import Arrays, Notes
from lamella.nn.settings import Count, NonNegative, Positive, checked, checked_path
from lamella.training.file_names import keeping_earlier
from lamella.training.listeners import Listener
from lamella.training.run import ENDED, ERRORS, METRICS, SCORES, UNFINISHED, Run


class EarlyStopping(Listener):
    """Stops training once a validation metric no longer improves. It needs `validation=` in `Network.fit`.

    Args:
        patience: How many epochs may pass without an improvement.
        metric: "loss"; any of an evaluation's `metrics`, such as "roc_auc" or "mae"; or a function from the
            evaluation to a number, of which more is better.
        min_delta: An improvement must be larger than this to count.

    The network ends with the weights of its best epoch, also when the epoch limit or a time budget comes
    first.

    >>> import lamella as lm
    >>> net = lm.Network([lm.Dense(16), lm.Output()], updater=lm.Adam(0.05))
    >>> net.fit(lm.datasets.iris(), epochs=1000, validation=0.2, listeners=[lm.EarlyStopping(3)]).stopped
    'the validation loss has not improved for 3 epochs'
    """

    def __init__(
        self,
        patience: int = 5,
        metric: str | Callable[[Any], float] = "loss",
        min_delta: float = 0.0,
        **unexpected: object,
    ) -> None:
        refuse_unknown("EarlyStopping setting", unexpected, ("patience", "metric", "min_delta"))
        self.patience: int = checked(patience, Count, "EarlyStopping's patience")
        self.min_delta: float = checked(min_delta, NonNegative, "EarlyStopping's min_delta")
        if not callable(metric):
            refuse_unknown("metric", [metric], (*METRICS, *SCORES, *ERRORS))
        self.metric, self._name = metric, "score" if callable(metric) else metric

    def on_start(self, run: Run) -> None:
        if not run.validates:
            raise SpecError("EarlyStopping needs validation data. Pass validation=0.1, say, to fit.")
        if self.metric not in run.metrics and (
            run.evaluate is None or not (callable(self.metric) or self.metric in run.evaluate().metrics)
        ):
            raise SpecError(f"This network has no {self._name}. Stop by its {' or '.join(run.metrics)}.")
        self._best, self._best_epoch, self._waited = math.inf, 0, 0
        self._params: Arrays = {}

    def on_epoch(self, run: Run) -> None:
        measured = run.history.validation[-1]
        badness = self._measure(run) * (1 if self.metric in ("loss", *ERRORS) else -1)
        self._waited = 0 if badness < self._best - self.min_delta else self._waited + 1
        if badness < self._best and math.isfinite(measured["loss"]):
            self._best, self._best_epoch, self._params = badness, run.epoch, run.network.params
        run.history.best_epoch = self._best_epoch or None

    def _measure(self, run: Run) -> float:
        if self.metric in run.metrics or run.evaluate is None:
            return run.history.validation[-1][self._name]
        if not math.isfinite(run.history.validation[-1]["loss"]):
            return math.nan
        value = self.metric(run.evaluate()) if callable(self.metric) else run.evaluate().metrics[self.metric]
        return math.nan if value is None else float(value)

    def on_pause(self, run: Run) -> None:
        if self._waited >= self.patience and not run.over:
            run.stop(f"the validation {self._name} has not improved for {self.patience} epochs")

    def on_end(self, run: Run) -> None:
        restores = bool(self._params) and not run.failed
        run.history.best_epoch = self._best_epoch if restores else None
        if restores:
            run.network.set_params(self._params)

    def state(self) -> Notes | None:
        best = self._best if self._params else None  # JSON has no infinity.
        return Notes({"best": best, "epoch": self._best_epoch, "waited": self._waited}, self._params)

    def resume(self, state: Notes) -> None:
        try:
            kept = [state.data[name] for name in ("best", "epoch", "waited")]
            best, self._best_epoch, self._waited = msgspec.convert(kept, tuple[float | None, int, int])
        except (KeyError, msgspec.ValidationError) as error:
            raise ModelFileError(f"The checkpoint is damaged ({error!r}). Start afresh.") from error
        self._best, self._params = math.inf if best is None else best, state.arrays


class TimeBudget(Listener):
    """Stops training after a time limit.

    Args:
        seconds: About how long it may take.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds: float = checked(seconds, Positive, "TimeBudget's seconds")

    def on_pause(self, run: Run) -> None:
        if run.seconds >= self.seconds and not run.over:
            run.stop(f"its {self.seconds:g} seconds were used up")


class Checkpoint(Listener):
    """Saves all that `fit(..., resume=True)` needs: at the start, at the end, on Ctrl-C, and from time to time.

    Args:
        path: The model file to write. It holds the latest weights, not the best, and is replaced only by a
            complete one. An earlier run in it that was cut short is kept under a number, as run.1.lamella.
        seconds: The time between saves.
        every: Save each time that this many steps are done, and not by the clock.

    On the same engine and instruction set, a resumed run gives exactly the result of an unbroken one. A file
    that cannot be written is an error before the first step, and later a warning.

    >>> import lamella as lm
    >>> data, listeners = lm.datasets.iris(), [lm.Checkpoint("run.lamella")]
    >>> history = lm.Network([lm.Output()]).fit(data, epochs=2, listeners=listeners)
    >>> net = lm.load("run.lamella")
    >>> history = net.fit(data, epochs=3, listeners=listeners, resume=True)
    >>> net.step  # 3 epochs of 5 batches
    15
    """

    keeps_files = True

    def __init__(
        self, path: StrPath, seconds: float = 30.0, every: int | None = None, **unexpected: object
    ) -> None:
        refuse_unknown("Checkpoint setting", unexpected, ("path", "seconds", "every"))
        self.path = checked_path(path)
        self.seconds: float = checked(seconds, NonNegative, "Checkpoint's seconds")
        self.every = checked(every, Count | None, "Checkpoint's every") or 1 << 62
        self._by_clock = every is None

    def on_start(self, run: Run) -> None:
        check_writable(self.path)
        self._put_aside(run)
        self._due, self._saved_at, self._final = True, 0.0, False
        self._kept_step: int | None = None
        self._failing = False

    def on_step(self, run: Run) -> None:
        self._due = True

    def on_pause(self, run: Run) -> None:
        overdue = self._by_clock and run.seconds - self._saved_at >= self.seconds
        if (self._due or overdue or run.over) and not self._final:
            self._save(run)
            self._due, self._saved_at, self._final = False, run.seconds, run.over

    def on_end(self, run: Run) -> None:
        if run.failed and run.resumable:
            self._save(run)

    def _put_aside(self, run: Run) -> None:
        """A script that is simply run again after a crash must not cost the hours that it had trained."""
        if not (path := expanded(self.path)).is_file():
            return
        try:
            earlier = native.read(path)
        except ModelFileError:
            return
        cut_short = ENDED not in earlier.notes and any(key.startswith(UNFINISHED) for key in earlier.notes)
        if cut_short and earlier.progress.step > run.step:
            with keeping_earlier(path) as spare:
                run.save_checkpoint(path)
            warn(
                f"{self.path} held a run that was cut short at step {earlier.progress.step:,}. That is kept as "
                f"{spare}: delete it, or load it and pass resume=True to go on."
            )

    def _save(self, run: Run) -> None:
        """A failure before the first step is an error. Later, a full disk must not cost the training too."""
        try:
            run.save_checkpoint(self.path)
            self._kept_step, self._failing = run.step, False
        except FileError as error:
            if self._kept_step is None:
                raise
            if not self._failing:
                warn(f"{error} Training is not affected, but the file stays at step {self._kept_step:,}.")
            self._failing = True
