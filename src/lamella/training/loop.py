"""The epoch loop."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Annotated, NoReturn

import msgspec

from lamella.engines.protocol import Engine
from lamella.errors import DivergenceError, SpecError
from lamella.nn.record import Progress
from lamella.nn.settings import checked
from lamella.training.courses import Course
from lamella.training.listeners import HOOKS, hook
from lamella.training.run import Run
from lamella.training.safety import Interruptions, Snapshots

Every = Annotated[int, msgspec.Meta(ge=1)]


def check_listeners(listeners: object) -> list[object]:
    """The listeners as a list, each having something to listen with."""
    found = (
        list(listeners) if isinstance(listeners, list | tuple) else [] if listeners is None else [listeners]
    )
    for listener in found:
        if isinstance(listener, type) or not any(hook(listener, name) for name in HOOKS):
            raise SpecError(
                f"{listener!r} is no listener: it must be an object with some of {', '.join(HOOKS)}."
            )
        checked(getattr(listener, "every", 1), Every, "A listener's every")
    return found


class Loop:
    """Drives a course to the run's last epoch. `moved` is told of all progress; `validate` measures the model."""

    def __init__(
        self,
        run: Run,
        course: Course,
        engine: Engine,
        listeners: Sequence[object],
        moved: Callable[[Progress], None],
        validate: Callable[[], dict[str, float]] | None,
    ) -> None:
        self.run, self.course, self.engine, self.listeners = run, course, engine, listeners
        self.moved, self.validate = moved, validate
        self.hooks = {name: [method for x in listeners if (method := hook(x, name))] for name in HOOKS}
        self.stepping = [
            (getattr(x, "every", 1), method) for x in listeners if (method := hook(x, "on_step"))
        ]

    def train(self, started: Callable[[], None]) -> None:
        """Run to the end. `started` is called once the listeners have been told that training starts."""
        with contextlib.ExitStack() as endings:
            for listener in self.listeners:
                if on_start := hook(listener, "on_start"):
                    on_start(self.run)
                if on_end := hook(listener, "on_end"):
                    endings.callback(on_end, self.run)
            try:
                started()
                self._take_steps()
            except BaseException:
                self.run.failed = True
                raise
            finally:
                self.run.history.seconds = self.run.seconds

    def _take_steps(self) -> None:
        run, interruptions = self.run, Interruptions()
        snapshots = Snapshots(self.engine, run.progress)
        epoch_by_epoch = bool(self.validate or self.hooks["on_epoch"])
        with interruptions.watched():
            self._tell("on_pause")
            while run.epoch < run.last_epoch and not run.history.stopped:
                before = run.progress
                steps = min((every - before.step % every for every, _ in self.stepping), default=1 << 62)
                interruptions.holding = True
                scores, after = self.course.advance(
                    before, steps, before.epoch + 1 if epoch_by_epoch else run.last_epoch
                )
                if len(scores) and not math.isfinite(scores[-1]):
                    self._diverged(snapshots, f"the score of step {after.step} is {scores[-1]}")
                self._move(after)
                run.history.add(scores)
                run.history.epochs += after.epoch - before.epoch
                run.resumable = not (epoch_by_epoch and after.epoch > before.epoch)
                if len(scores):
                    snapshots.confirm()
                try:
                    interruptions.release()
                    self._between_steps(before)
                except KeyboardInterrupt:
                    self._check_finite(snapshots)
                    raise
                snapshots.take_if_due(after)
            self._check_finite(snapshots)

    def _between_steps(self, before: Progress) -> None:
        run = self.run
        for every, on_step in self.stepping:
            if run.step // every > before.step // every:
                on_step(run)
        if run.epoch > before.epoch:
            if self.validate:
                run.history.validation.append({"epoch": run.epoch, **self.validate()})
            self._tell("on_epoch")
        run.resumable = True
        self._tell("on_pause")

    def _tell(self, name: str) -> None:
        for method in self.hooks[name]:
            method(self.run)

    def _move(self, progress: Progress) -> None:
        self.run.progress = progress
        self.moved(progress)

    def _check_finite(self, snapshots: Snapshots) -> None:
        if not self.engine.is_finite():
            self._diverged(snapshots, f"step {self.run.step} left numbers that are not finite in the network")

    def _diverged(self, snapshots: Snapshots, what: str) -> NoReturn:
        self.run.resumable = False
        self._move(snapshots.go_back())
        raise DivergenceError(
            f"Training diverged: {what}. The network is back as it was after step {self.run.step}. Try a learning "
            "rate ten times lower, scaled inputs (preprocess=Standardize()), or clip=ClipNorm(1)."
        )
