"""One call of `fit`, as listeners see it while it goes on and as the caller gets it afterwards."""

import time
from array import array
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.errors import SpecError
from lamella.files import StrPath
from lamella.formats import native
from lamella.labels import counted
from lamella.nn.record import Progress, SavedModel

METRICS = ("loss", "accuracy", "r2")
SCORES = ("balanced_accuracy", "precision", "recall", "f1", "roc_auc", "average_precision", "top_5_accuracy")
ERRORS = ("log_loss", "calibration_error", "mse", "rmse", "mae")
"""The other figures of an evaluation: those of which more is better, and those of which less is."""


class History(msgspec.Struct):
    """What one `fit` did.

    validation: for each epoch, "epoch", the "loss" without penalties, and "accuracy" or "r2".
    stopped: why it ended before its last epoch, if it did.
    best_epoch: the epoch whose weights early stopping keeps.
    members: each member's own history, if an ensemble was trained.
    """

    first_step: int = 0
    epochs: int = 0
    seconds: float = 0.0
    validation: list[dict[str, float]] = []
    stopped: str | None = None
    best_epoch: int | None = None
    members: tuple["History", ...] = ()
    _scores: "array[float]" = msgspec.field(default_factory=lambda: array("f"))

    @property
    def scores(self) -> NDArray[np.float32]:
        """(steps,) each step's mean loss plus penalties, from before that step's update."""
        return self.since(self.first_step)

    def since(self, step: int) -> NDArray[np.float32]:
        """The scores of the steps that came after `step` steps of the model's life."""
        return np.frombuffer(self._scores[max(step - self.first_step, 0) :], np.float32)

    def add(self, scores: NDArray[np.floating]) -> None:
        """Append the scores of further steps."""
        self._scores.frombytes(scores.astype(np.float32).tobytes())

    def __repr__(self) -> str:
        score = f", last score {self._scores[-1]:.4g}" if self._scores else ""
        stopped = f", stopped: {self.stopped}" if self.stopped else ""
        done = f"{counted(self.epochs, 'epoch')}, {counted(len(self._scores), 'step')}"
        return f"History({done}, {self.seconds:.3g} s{score}{stopped})"


class Run(msgspec.Struct, eq=False):
    """Training in progress. Steps and epochs are counted over the model's life, and are those completed.

    network: the Network, which a listener may evaluate, save or read.
    last_epoch, last_step: where this `fit` will end, the step if that is known.
    snapshot: gives what a checkpoint would hold now, or None while some weight is not finite.
    failed: whether an error or Ctrl-C is what ended it.
    resumable: whether `save_checkpoint` may be called: not after divergence, nor a Ctrl-C within a step.
    metrics: what validation measures, such as ("loss", "accuracy").
    sample: up to 256 training examples, evenly spread, as `network.activations` takes them.
    batch_size: how many examples a step takes.
    evaluate: gives the first output's whole evaluation on the validation data, unless this is an ensemble's run.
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
        """End training before the next step."""
        self.history.stopped = self.history.stopped or reason

    def save_checkpoint(self, path: StrPath) -> None:
        """Write a model file from which `fit(..., resume=True)` goes on."""
        if saved := self.snapshot():  # Otherwise the next step reports it, and the last good file stays.
            native.write(saved, path)

    def close(self) -> None:
        """Let go of the data and the listeners. One of those may keep the run, which would make a cycle."""
        self.snapshot = _ended


def _ended() -> None:
    raise SpecError("This fit has ended, so it has no checkpoint to give. Save the network instead.")
