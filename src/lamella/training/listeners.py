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
    """The base of callbacks for `Network.fit`. Any object with some of these methods will do as well.

    Attributes:
        every: How many steps pass between calls of `on_step`. The engine runs faster the less it is called
            back. It may be changed during training.
        keeps_files: Whether it keeps files of the run. If so, `workflows.train` leaves it out of folds and of
            a second training.

    A listener may evaluate or save the network, and set its parameters or its learning rate.

    >>> import lamella as lm
    >>> class Count(lm.Listener):
    ...     def on_epoch(self, run):
    ...         print(run.epoch, run.step)
    >>> history = lm.Network([lm.Output()]).fit(lm.datasets.iris(), epochs=2, listeners=[Count()])
    1 5
    2 10
    """

    every: int = 1
    keeps_files: bool = False

    def on_start(self, run: Run) -> None:
        """Called before the first step.

        Args:
            run: The training in progress.
        """

    def on_step(self, run: Run) -> None:
        """Called whenever `run.step` reaches a multiple of `every`.

        Args:
            run: The training in progress.
        """

    def on_epoch(self, run: Run) -> None:
        """Called after each epoch and its validation.

        Args:
            run: The training in progress.
        """

    def on_pause(self, run: Run) -> None:
        """Called whenever the engine is back, so about ten times a second or more, after the other hooks.

        Args:
            run: The training in progress.
        """

    def on_end(self, run: Run) -> None:
        """Called when training ends, for whatever reason, once early stopping has restored the best weights.

        Args:
            run: The training that has ended.
        """

    def state(self) -> Notes | None:
        """What a checkpoint has to keep for this listener to go on."""
        return None

    def resume(self, state: Notes) -> None:
        """Take the listener's state back from a checkpoint. It is called after `on_start`.

        Args:
            state: What `Listener.state` gave.
        """


def hook(listener: object, name: str) -> Callable[..., Any] | None:
    """A listener's method of this name, or None if it has none of its own."""
    method = getattr(listener, name, None)
    inherited = getattr(method, "__func__", None) is getattr(Listener, name)
    return method if callable(method) and not inherited else None


class ScoreListener(Listener):
    """Prints the score, which is the batch's mean loss plus the penalties.

    Args:
        every: How many steps pass between lines.
        file: An open text file. By default standard output.
    """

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
