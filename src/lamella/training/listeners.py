"""Watching training."""

import sys
from collections.abc import Callable
from typing import Any, TextIO

from lamella.nn.names import refuse_unknown
from lamella.nn.record import Notes
from lamella.nn.settings import Count, checked
from lamella.training.run import Run

HOOKS = ("on_start", "on_step", "on_epoch", "on_pause", "on_end")


class Listener:
    """Subclass this, or write any class with some of these methods, and pass it in `listeners`.

    The engine runs many steps in one call, and comes back only as often as some listener needs.
    `every` may be changed while training goes on. One that `keeps_files` of a run is left out when
    `workflows.train` trains a second time.
    """

    every: int = 1
    keeps_files: bool = False

    def on_start(self, run: Run) -> None:
        """Before the first step."""

    def on_step(self, run: Run) -> None:
        """Whenever `run.step` reaches a multiple of `every`."""

    def on_epoch(self, run: Run) -> None:
        """After each epoch and its validation."""

    def on_pause(self, run: Run) -> None:
        """Whenever the engine is back, so about ten times a second or more, after the other hooks."""

    def on_end(self, run: Run) -> None:
        """When training ends, for whatever reason."""

    def state(self) -> Notes | None:
        """What a checkpoint has to keep for this listener to go on."""
        return None

    def resume(self, state: Notes) -> None:
        """Take that state back, after `on_start`."""


def hook(listener: object, name: str) -> Callable[..., Any] | None:
    """A listener's method of this name, or None if it has none of its own."""
    method = getattr(listener, name, None)
    inherited = getattr(method, "__func__", None) is getattr(Listener, name)
    return method if callable(method) and not inherited else None


class ScoreListener(Listener):
    """Prints the score every so many steps, to standard output or to `file`."""

    def __init__(self, every: int = 100, file: TextIO | None = None, **unexpected: object) -> None:
        refuse_unknown("ScoreListener setting", unexpected, ("every", "file"))
        self.every, self.file = checked(every, Count, "ScoreListener's every"), file

    def on_step(self, run: Run) -> None:
        print(f"step {run.step}: score {run.score:.6g}", file=self.file, flush=True)


class ProgressBar(Listener):
    """Shows the epoch, the score, the rate and the time left on standard error, if that is a terminal."""

    def __init__(self) -> None:
        self._bar: Any = None

    def on_start(self, run: Run) -> None:
        if not sys.stderr.isatty():
            return
        from rich import console, progress

        columns = (
            progress.BarColumn(),
            "{task.fields[status]}",
            progress.TimeRemainingColumn(elapsed_when_finished=True),
        )
        self._bar = progress.Progress(
            "{task.description}",
            *columns,
            console=console.Console(stderr=True),
            redirect_stdout=sys.stdout.isatty(),
        )
        self._shown = -1.0
        total = None if run.last_step is None else run.last_step - run.step
        self._task = self._bar.add_task("", total=total, status="")
        self._bar.start()

    def on_pause(self, run: Run) -> None:
        if self._bar and run.seconds - self._shown >= 0.1:
            self._show(run)

    def on_end(self, run: Run) -> None:
        if self._bar:
            self._show(run)
            self._bar.stop()
            self._bar = None

    def _show(self, run: Run) -> None:
        self._shown, steps = run.seconds, run.step - run.history.first_step
        epoch = run.epoch + (not run.over or run.progress.batch > 0)
        status = f"score {run.score:.4g}  {steps / max(self._shown, 1e-9):,.0f} steps/s" if steps else ""
        self._bar.update(
            self._task, completed=steps, description=f"epoch {epoch}/{run.last_epoch}", status=status
        )
