"""The epoch loop."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple, NoReturn

import msgspec

from lamella.engines.protocol import Engine
from lamella.errors import DivergenceError, LamellaError, SpecError
from lamella.nn.record import Notes, Progress
from lamella.nn.settings import checked
from lamella.training.control import Checkpoint, EarlyStopping
from lamella.training.course import Course
from lamella.training.listeners import HOOKS, hook
from lamella.training.run import Run
from lamella.training.safety import Interruptions, Snapshots

Every = Annotated[int, msgspec.Meta(ge=1)]


def check_listeners(listeners: object) -> list[object]:
    """The listeners as a list. Checkpoints come last, so that they save what the others have decided."""
    if not isinstance(listeners, list | tuple):
        return [] if listeners is None else check_listeners([listeners])
    for listener in listeners:
        if isinstance(listener, type) or not any(hook(listener, name) for name in HOOKS):
            raise SpecError(
                f"{listener!r} is no listener: it must be an object with some of {', '.join(HOOKS)}."
            )
        checked(getattr(listener, "every", 1), Every, "A listener's every")
    return sorted(listeners, key=lambda listener: isinstance(listener, Checkpoint))


class Audience:
    """The listeners of one run, be it of one network or of an ensemble.

    stateful: those that have a state to keep, by a key that finds them again in a resumed run.
    """

    def __init__(self, listeners: Sequence[object]) -> None:
        self._listeners = listeners
        self.hooks = {name: [(x, method) for x in listeners if (method := hook(x, name))] for name in HOOKS}
        found = [listener for listener in listeners if hook(listener, "state")]
        self.stateful = {
            f"{type(listener).__name__}/{number}": listener for number, listener in enumerate(found)
        }

    @contextlib.contextmanager
    def attending(self, run: Run, states: Mapping[str, Notes]) -> Iterator[None]:
        """Start the listeners, with these states if the run is resumed, and end them whatever happens."""
        with contextlib.closing(run), contextlib.ExitStack() as others, contextlib.ExitStack() as first:
            for listener in self._listeners:
                if on_start := hook(listener, "on_start"):
                    on_start(run)
                if on_end := hook(listener, "on_end"):
                    # A checkpoint keeps the latest weights; then the best come back, for the rest to see.
                    endings = first if isinstance(listener, Checkpoint | EarlyStopping) else others
                    endings.callback(on_end, run)
            try:
                for key, listener in self.stateful.items():
                    if key in states and (resume := hook(listener, "resume")):
                        resume(states[key])
                yield
            except BaseException:
                run.failed = True
                raise
            finally:
                run.history.seconds = run.seconds

    def tell(self, name: str, run: Run) -> None:
        """Call this hook of each listener that has it."""
        for _, method in self.hooks[name]:
            method(run)

    def stepping(self) -> list[tuple[int, Callable[[Run], None]]]:
        """Each `on_step`, and how often it is now wanted."""
        return [(getattr(listener, "every", 1), on_step) for listener, on_step in self.hooks["on_step"]]

    def states(self) -> dict[str, Notes]:
        """What a checkpoint has to keep for the listeners."""
        return {
            key: state for key, x in self.stateful.items() if (get := hook(x, "state")) and (state := get())
        }


class Bookmark(NamedTuple):
    """Where a loop is, beyond the model's own progress.

    epoch_open: an epoch's steps are done, but its validation and `on_epoch` are still to come.
    states: the listeners' own, keyed as by `Audience`.
    """

    validation: list[dict[str, float]]
    epoch_open: bool
    states: dict[str, Notes]


class Loop(msgspec.Struct, eq=False):
    """Drives a course to the run's last epoch. `moved` is told of all progress; `validate` measures the model."""

    run: Run
    course: Course
    engine: Engine
    audience: Audience
    moved: Callable[[Progress], None]
    validate: Callable[[], dict[str, float]] | None
    _epoch_open: bool = False
    _states_before_on_epoch: dict[str, Notes] | None = None

    def train(self, bookmark: Bookmark | None = None) -> None:
        """Run to the end, from a bookmark if there is one."""
        with self.audience.attending(self.run, bookmark.states if bookmark else {}):
            if bookmark:
                self.run.history.validation, self._epoch_open = list(bookmark.validation), bookmark.epoch_open
            self._take_steps()

    def bookmark(self) -> Bookmark:
        """Where the loop is now. An epoch's end that is half handled counts as not begun."""
        closed = self.run.epoch - self._epoch_open
        validation = [row for row in self.run.history.validation if row["epoch"] <= closed]
        kept = self._states_before_on_epoch
        return Bookmark(validation, self._epoch_open, self.audience.states() if kept is None else kept)

    def _take_steps(self) -> None:
        run, interruptions = self.run, Interruptions()
        self._move(run.progress)
        snapshots = Snapshots(self.engine, run.progress)
        with interruptions.watched():
            try:
                self._pause()
                while not run.over:
                    self._turn(interruptions, snapshots)
            except KeyboardInterrupt:
                self._check_finite(snapshots)
                raise
            self._check_finite(snapshots)

    def _turn(self, interruptions: Interruptions, snapshots: Snapshots) -> None:
        """Train until some listener is due or the engine comes back, and tell the listeners."""
        run, before = self.run, self.run.progress
        stepping, by_epoch = self.audience.stepping(), bool(self.validate or self.audience.hooks["on_epoch"])
        steps = min((every - before.step % every for every, _ in stepping), default=1 << 62)
        self.course.fetch(before)

        interruptions.holding, run.resumable = True, False
        try:
            scores, after = self.course.advance(
                before, steps, before.epoch + 1 if by_epoch else run.last_epoch
            )
        except LamellaError as error:
            if isinstance(error, MemoryError | ConnectionError):  # The step has taken the arrays with it.
                self._move(snapshots.go_back())
            raise
        if len(scores):
            if not math.isfinite(scores[-1]):
                self._diverged(snapshots, f"the score of step {after.step} is {scores[-1]}")
            snapshots.confirm()
        self._move(after)
        run.history.add(scores)
        run.history.epochs += after.epoch - before.epoch
        self._epoch_open, run.resumable = by_epoch and after.epoch > before.epoch, True
        interruptions.release()

        for every, on_step in stepping:
            if after.step // every > before.step // every:
                on_step(run)
        self._pause()
        snapshots.take_if_due(after)

    def _pause(self) -> None:
        if self._epoch_open:
            if self.validate:
                self.run.history.validation.append({"epoch": self.run.epoch, **self.validate()})
            self._states_before_on_epoch = self.audience.states()
            self.audience.tell("on_epoch", self.run)
            self._epoch_open, self._states_before_on_epoch = False, None
        self.audience.tell("on_pause", self.run)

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
