"""What a command says before it trains, and its signs of life while it does."""

import sys

from lamella.cli.console import notify, say
from lamella.training.listeners import Listener, ProgressBar
from lamella.training.run import Run
from lamella.workflows.setup import Setup

_SECONDS_BETWEEN_LINES = 15


class ProgressLines(Listener):
    """A line now and then, for a log."""

    def on_start(self, run: Run) -> None:
        self._said_at = 0.0

    def on_pause(self, run: Run) -> None:
        if run.seconds - self._said_at >= _SECONDS_BETWEEN_LINES:
            self._said_at, epoch = run.seconds, min(run.epoch + 1, run.last_epoch)
            say(f"epoch {epoch}/{run.last_epoch}  score {run.score:.4g}  {run.seconds:.0f} s")


def progress() -> list[Listener]:
    """A bar on a terminal, and otherwise lines."""
    return [ProgressBar() if sys.stderr.isatty() else ProgressLines()]


def introduce(setup: Setup) -> None:
    """Say what was understood of the data, and the notices that add to that."""
    say(setup)
    notify(notice for notice in setup.notices if getattr(notice, "code", "") != "left out")
