"""One call of `fit`, as listeners see it while it goes on and as the caller gets it afterwards."""

import time
from array import array
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.errors import SpecError
from lamella.files import StrPath
from lamella.formats import native
from lamella.labels import counted
from lamella.nn.record import Notes, Progress, SavedModel

UNFINISHED = "unfinished"
"""The name of a checkpoint's note on its run."""
ENDED = f"{UNFINISHED}/ended"
"""An empty note: the run came to its end, though it can be given more epochs."""

METRICS = ("loss", "accuracy", "r2")
SCORES = ("balanced_accuracy", "precision", "recall", "f1", "roc_auc", "average_precision", "top_5_accuracy")
ERRORS = ("log_loss", "calibration_error", "mse", "rmse", "mae")
"""The other figures of an evaluation: those of which more is better, and those of which less is."""


if TYPE_CHECKING:
    _Scores = array[float]
else:  # Python 3.11 cannot subscript it, and `help` evaluates the fields' types.
    _Scores = array


class History(msgspec.Struct):
    """What one call of `Network.fit` did.

    Attributes:
        first_step: The network's step count when it began.
        epochs: How many epochs were completed.
        seconds: How long it took.
        validation: For each epoch, a dict of the "epoch", the "loss" without penalties, and "accuracy" or
            "r2".
        stopped: Why it ended before its last epoch, if it did.
        best_epoch: The epoch whose weights early stopping kept.
        members: Each member's own history, if an ensemble was trained.
    """

    first_step: int = 0
    epochs: int = 0
    seconds: float = 0.0
    validation: list[dict[str, float]] = []
    stopped: str | None = None
    best_epoch: int | None = None
    members: tuple["History", ...] = ()
    _scores: _Scores = msgspec.field(default_factory=lambda: array("f"))

    @property
    def scores(self) -> NDArray[np.float32]:
        """(steps,) each step's mean loss plus penalties, from before that step's update."""
        return self.since(self.first_step)

    def since(self, step: int) -> NDArray[np.float32]:
        """The latest of the `scores`.

        Args:
            step: Give those that came after this many steps of the model's life.
        """
        return np.frombuffer(self._scores[max(step - self.first_step, 0) :], np.float32)

    def add(self, scores: NDArray[np.floating]) -> None:
        """Append to the `scores`, as training does.

        Args:
            scores: Those of further steps.
        """
        self._scores.frombytes(scores.astype(np.float32).tobytes())

    def __repr__(self) -> str:
        score = f", last score {self._scores[-1]:.4g}" if self._scores else ""
        stopped = f", stopped: {self.stopped}" if self.stopped else ""
        done = f"{counted(self.epochs, 'epoch')}, {counted(len(self._scores), 'step')}"
        return f"History({done}, {self.seconds:.3g} s{score}{stopped})"


class Run(msgspec.Struct, eq=False):
    """Training in progress, as a `Listener` sees it. Steps and epochs are counted over the model's life.

    Attributes:
        network: The `Network`, which a listener may evaluate, save or read.
        history: The `History` so far.
        progress: The place in training: its `step`, `epoch` and `batch`.
        last_epoch, last_step: Where this `fit` will end. The step is None if it is not known.
        batch_size: How many examples a step takes.
        validates: Whether there is validation data.
        metrics: What validation measures, such as ("loss", "accuracy").
        evaluate: A function that gives the first output's whole evaluation on the validation data. An
            ensemble's run has none.
        sample: Up to 256 training examples, evenly spread, as `Network.activations` takes them.
        failed: Whether an error or Ctrl-C is what ended it.
        resumable: Whether `save_checkpoint` may be called: not after divergence, nor after a Ctrl-C within a
            step.
        snapshot: A function that gives what a checkpoint would hold now, or None while some weight is not
            finite.
        began: The `time.monotonic()` of its start.
    """

    network: Any
    progress: Progress
    last_epoch: int
    last_step: int | None
    validates: bool
    snapshot: Callable[[], SavedModel | None]
    history: History = msgspec.field(default_factory=History)
    failed: bool = False
    resumable: bool = True
    metrics: tuple[str, ...] = METRICS
    sample: Any = None
    batch_size: int | None = None
    evaluate: Callable[[], Any] | None = None
    began: float = msgspec.field(default_factory=time.monotonic)

    @property
    def step(self) -> int:
        """Steps completed."""
        return self.progress.step

    @property
    def epoch(self) -> int:
        """Epochs completed."""
        return self.progress.epoch

    @property
    def score(self) -> float:
        """The latest step's score, or NaN before the first."""
        latest = self.history.since(self.step - 1)
        return float(latest[0]) if len(latest) else float("nan")

    @property
    def seconds(self) -> float:
        """Time since this `fit` began."""
        return time.monotonic() - self.began

    @property
    def over(self) -> bool:
        """Whether no further step will be taken."""
        return bool(self.history.stopped) or self.epoch >= self.last_epoch

    def stop(self, reason: str = "a listener asked for it") -> None:
        """End training before the next step.

        Args:
            reason: What the history's `stopped` will say.
        """
        self.history.stopped = self.history.stopped or reason

    def save_checkpoint(self, path: StrPath) -> None:
        """Write a model file from which `fit(..., resume=True)` continues.

        Args:
            path: The file.
        """
        if saved := self.snapshot():  # Otherwise the next step reports it, and the last good file stays.
            native.write(replace(saved, notes=saved.notes | ({ENDED: Notes({})} if self.over else {})), path)

    def close(self) -> None:
        """Let go of the data and the listeners. One of those may keep the run, which would make a cycle."""
        self.snapshot = _ended


def _ended() -> None:
    raise SpecError("This fit has ended, so it has no checkpoint to give. Save the network instead.")
