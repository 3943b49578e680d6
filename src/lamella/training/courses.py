"""Where steps come from: arrays that the engine goes through by itself, or batches handed to it one by one."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds, Trainer
from lamella.errors import DataError
from lamella.nn.record import Progress


class Course(Protocol):
    """A way through the training data."""

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[Any], Progress]:
        """Train a while, if possible for no more than `steps`, and not past the end of `last_epoch`.

        Gives the scores, and the new progress.
        """


@dataclass
class ArrayCourse:
    """All rows are in memory."""

    trainer: Trainer
    feeds: Feeds
    batches: int

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[Any], Progress]:
        left = (last_epoch - start.epoch) * self.batches - start.batch
        scores, _ = self.trainer(self.feeds, start, min(steps, left))
        return scores, start.after(len(scores), self.batches)


@dataclass
class BatchCourse:
    """`batches(epoch)` gives an epoch's batches, and `train(batch, progress)` takes one's steps."""

    batches: Callable[[int], Iterator[Any]]
    train: Callable[[Any, Progress], NDArray[Any]]
    _coming: Iterator[Any] | None = None

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[Any], Progress]:
        if self._coming is None:
            self._coming = itertools.islice(self.batches(start.epoch), start.batch, None)
        for batch in self._coming:
            scores = self.train(batch, start)
            return scores, Progress(start.step + len(scores), start.epoch, start.batch + 1)
        if not start.batch:
            raise DataError(f"The data gave no batches for epoch {start.epoch + 1}.")
        self._coming = None
        return np.zeros(0, np.float32), Progress(start.step, start.epoch + 1, 0)
