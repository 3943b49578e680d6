"""What a command says before it trains, and its signs of life while it does."""

import sys
import time

from lamella.cli.console import notify, say
from lamella.training.listeners import Listener, ProgressBar
from lamella.training.run import Run
from lamella.workflows.setup import Setup

_SECONDS_BETWEEN_LINES = 15
_SECONDS_ON_A_TERMINAL = 3


class ProgressLines(Listener):
    """A line now and then, for a log."""

    def on_start(self, run: Run) -> None:
        self._said_at = 0.0

    def on_pause(self, run: Run) -> None:
        if run.seconds - self._said_at >= _SECONDS_BETWEEN_LINES:
            self._said_at, epoch = run.seconds, min(run.epoch + 1, run.last_epoch)
            say(f"epoch {epoch}/{run.last_epoch}  score {run.score:.4g}  {run.seconds:.0f} s")


class FeatureLines:
    """Says now and then how many of a run's examples a backbone has seen."""

    def __init__(self, setup: Setup) -> None:
        self._total = sum(setup.description["split"].values())
        self._done, self._said_at = 0, time.monotonic()

    def __call__(self, count: int) -> None:
        self._done += count
        pause = _SECONDS_ON_A_TERMINAL if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES
        if time.monotonic() - self._said_at >= pause and self._done < self._total:
            self._said_at = time.monotonic()
            say(f"features of {self._done:,}/{self._total:,} examples")


def progress() -> list[Listener]:
    """A bar on a terminal, and otherwise lines."""
    return [ProgressBar() if sys.stderr.isatty() else ProgressLines()]


def introduce(setup: Setup) -> None:
    """Say what was understood of the data, and the notices that add to that."""
    say(setup)
    notify(notice for notice in setup.notices if getattr(notice, "code", "") != "left out")
