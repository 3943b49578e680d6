"""Deciding what to record of a run, and when. Intervals widen with the run, so its record grows like a logarithm."""

import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from lamella.charts.chart import rounded
from lamella.errors import DivergenceError, warn
from lamella.network import Network
from lamella.report.events import End, Event, Job, Outcome, Scores, Start, Validation
from lamella.report.probes import Prober, Relay, checksum, describe_layers
from lamella.training.listeners import Listener
from lamella.training.run import Run

_SECONDS_BETWEEN_WRITES = 0.25
# A window of scores, or the interval between recorded epochs, is this share of all that came before it.
_WINDOW = 0.01


class Watcher(Listener, ABC):
    """Turns a run into events. If anything goes wrong after the start it warns, and training goes on."""

    keeps_files = True

    every = sys.maxsize
    _lent: Relay | None = None
    _opened = _watching = False

    @abstractmethod
    def open(self, start: Start) -> None:
        """Get ready for a `fit`.

        Args:
            start: Its first event.
        """

    @abstractmethod
    def write(self, events: list[Event]) -> None:
        """Keep these events. While training goes on it is called a few times a second, even with none.

        Args:
            events: Those since the last call.
        """

    @abstractmethod
    def close(self, run: Run) -> None:
        """The `fit` has ended.

        Args:
            run: As it ended.
        """

    def job(self, run: Run) -> Job:
        """What to record of the settings and the data.

        Args:
            run: As it starts.
        """
        return Job()

    def for_member(self) -> Listener:
        """The part that looks at the layers, for an ensemble to put inside each member's `fit`."""
        self._lent = self._lent or Relay()
        return self._lent.for_member()

    def on_start(self, run: Run) -> None:
        spec = run.network.blueprint.spec
        decays = any(settings.weight_decay for settings in (spec, *spec.layers))
        layers = describe_layers(run.network)
        weights, host = checksum(run.network), socket.gethostname()
        start = Start(time.time(), run.step, run.last_step, layers, decays, weights, host, self.job(run))
        self._probes = isinstance(run.network, Network)  # An ensemble tells of its steps only afterwards.
        self._prober, lent, self._lent = Prober(), self._lent, None
        self._looks = lent if lent and not self._probes else self._prober
        self.open(start)
        self._updater = spec.updater
        self._scored, self._written = run.step, (run.step, run.seconds)
        self._first_epoch, self._next_epoch, self._validations_kept = run.epoch, 0.0, 0
        if self._probes:
            self._prober.on_start(run)
            self.every = self._prober.every
        self._opened = self._watching = True
        self._guarded(lambda run: self.write([start]), run)

    def on_step(self, run: Run) -> None:
        self._prober.on_step(run)
        self.every = self._prober.every

    def on_pause(self, run: Run) -> None:
        if not self._watching:
            return
        updater = run.network.blueprint.spec.updater if self._probes else self._updater
        if updater is not self._updater:  # A listener has set a new rate, which the steps so far did not use.
            self._guarded(lambda run: self._flush(run, last=True), run)
            self._updater = updater
        elif run.seconds - self._written[1] >= _SECONDS_BETWEEN_WRITES:
            self._guarded(self._flush, run)

    def on_end(self, run: Run) -> None:
        error = sys.exception() if run.failed else None
        if self._watching:
            self._guarded(lambda run: self._finish(run, error), run)
        if self._opened:
            self._guarded(self.close, run)
        self._opened, self._watching, self.every = False, False, sys.maxsize

    def _guarded(self, action: Callable[[Run], None], run: Run) -> None:
        try:
            action(run)
        except Exception as error:
            self._watching, self.every = False, sys.maxsize
            warn(f"The recording has stopped, but training is not affected: {error}")

    def _flush(self, run: Run, *, last: bool = False) -> None:
        events: list[Event] = [*self._scores(run, last), *self._validations(run, last), *self._looks.take()]
        self._written = (run.step, run.seconds)
        self.write(events)

    def _scores(self, run: Run, last: bool) -> list[Scores]:
        first, scores = run.history.first_step, run.history.since(self._scored)
        edges, reached = [self._scored], self._scored + len(scores)
        while (edge := edges[-1] + max(int((edges[-1] - first) * _WINDOW), 1)) <= reached:
            edges.append(edge)
        edges += [reached] * (last and edges[-1] < reached)
        if len(edges) == 1:
            return []
        sums = np.add.reduceat(scores[: edges[-1] - edges[0]], np.subtract(edges[:-1], edges[0]), dtype=float)
        self._scored, steps = edges[-1], np.array(edges[1:])
        # Epochs are taken to be of one length, which only those of a stream may not be.
        epochs = self._first_epoch + (steps - 1 - first) // self._steps_per_epoch(run)
        with np.errstate(over="ignore"):
            rates = self._updater.coefficients(steps - 1, epochs.astype(int))[:, 0]
        speed = max(reached - self._written[0], 0) / max(run.seconds - self._written[1], 1e-9)
        means, seconds = [float(f"{mean:.5g}") for mean in sums / np.diff(edges)], round(run.seconds, 3)
        return [Scores(edges[1:], means, rounded(rates, 4), run.epoch, seconds, rounded([speed])[0])]

    def _steps_per_epoch(self, run: Run) -> float:
        done, epochs = run.step - run.progress.batch - run.history.first_step, run.epoch - self._first_epoch
        return max(done / epochs, 1) if epochs > 0 else np.inf

    def _validations(self, run: Run, last: bool) -> list[Validation]:
        measured, found = run.history.validation, []
        for index in range(self._validations_kept, len(measured)):
            metrics = dict(measured[index])
            epoch = int(metrics.pop("epoch"))
            done = epoch - self._first_epoch
            kept = self._first_epoch < epoch <= run.epoch  # Divergence takes a run back.
            if kept and (done >= self._next_epoch or (last and epoch == run.epoch)):
                self._next_epoch, self._validations_kept = done * (1 + _WINDOW), index + 1
                step = run.history.first_step + round(done * self._steps_per_epoch(run))
                found.append(Validation(step, epoch, {**metrics}))
        return found

    def _finish(self, run: Run, error: BaseException | None) -> None:
        history = run.history
        if self._probes:
            self._prober.on_end(run)
        self._flush(run, last=True)
        reason = str(error or history.stopped or "") or None
        outcome, weights = _outcome(run, error), None if run.failed else checksum(run.network)
        self.write(
            [End(run.step, run.epoch, round(run.seconds, 3), outcome, reason, history.best_epoch, weights)]
        )


def _outcome(run: Run, error: BaseException | None) -> Outcome:
    if run.failed:
        return outcome_of(error)
    return "stopped" if run.history.stopped else "finished"


def outcome_of(error: BaseException | None) -> Outcome:
    """That of a run which did not come to its end."""
    if isinstance(error, DivergenceError):
        return "diverged"
    return "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
