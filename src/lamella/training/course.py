"""Where steps come from: arrays that the engine goes through by itself, or batches handed to it one by one."""

from collections.abc import Callable, Iterator
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds, Trainer
from lamella.errors import DataError
from lamella.nn.record import Progress


class Course(Protocol):
    """A way through the training data."""

    def fetch(self, start: Progress) -> None:
        """Get the data for `advance`. This may take long or fail, and changes no weight."""

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[np.floating], Progress]:
        """Train a while, if possible for no more than `steps`, and not past the end of `last_epoch`.

        Gives the scores, and the new progress.
        """


class ArrayCourse(msgspec.Struct, eq=False):
    """All rows are in memory. `trainer()` gives the present step, which a change of rate replaces."""

    trainer: Callable[[], Trainer]
    feeds: Feeds
    batches: int

    def fetch(self, start: Progress) -> None:
        pass

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[np.floating], Progress]:
        left = (last_epoch - start.epoch) * self.batches - start.batch
        scores, _ = self.trainer()(self.feeds, start, min(steps, left))
        return scores, start.after(len(scores), self.batches)


class BatchCourse(msgspec.Struct, eq=False):
    """`batches(progress)` gives the rest of an epoch's batches, and `train(batch, progress)` takes one's steps."""

    batches: Callable[[Progress], Iterator[Feeds]]
    train: Callable[[Feeds, Progress], NDArray[np.floating]]
    _coming: Iterator[Feeds] | None = None
    _next: Feeds | None = None

    def fetch(self, start: Progress) -> None:
        self._coming = self._coming or self.batches(start)
        self._next = next(self._coming, None)
        if self._next is None and not start.batch:
            raise DataError(
                f"The data gave no batches for epoch {start.epoch + 1}. "
                "A function must make a new iterator each time that it is called."
            )

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[np.floating], Progress]:
        if self._next is None:
            self._coming = None
            return np.zeros(0, np.float32), Progress(start.step, start.epoch + 1, 0)
        scores = self.train(self._next, start)
        return scores, Progress(start.step + len(scores), start.epoch, start.batch + 1)
