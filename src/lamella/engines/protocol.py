"""What every engine offers. Engines know ops and updaters, and never layers."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.graph.value import Value
from lamella.nn.objective import Objective
from lamella.nn.record import Arrays, Progress
from lamella.nn.updaters import Updater

# By input name, arrays of (rows, *shape) in uint8, float32 or float64, each row contiguous.
# `Entries` may stand in for one: they have its shape, and pick rows as it does.
Feeds = Mapping[str, NDArray[Any]]


class Batching(msgspec.Struct, frozen=True):
    """An epoch takes `size` rows at a time, the last batch fewer: in order, or shuffled by `shuffle_key`."""

    size: int
    shuffle_key: int | None = None

    def per_epoch(self, rows: int) -> int:
        """How many batches an epoch has."""
        return -(-rows // self.size)


class Predictor(Protocol):
    """A forward pass. Several threads may call it at once."""

    def __call__(self, feeds: Feeds) -> list[NDArray[np.float32]]:
        """One (rows, *shape) array for each value that was asked for."""


class Trainer(Protocol):
    """A training step, ready to run."""

    def __call__(self, feeds: Feeds, start: Progress, steps: int) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        """Take from 1 to `steps` steps, returning after about a tenth of a second or a non-finite score.

        Gives each step's score, and the objective's outputs for the rows of `feeds`.
        """


class Engine(Protocol):
    """Holds a model's arrays (parameters, statistics and moments), and runs graphs over them."""

    def write(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Set arrays by name, from the public layouts."""

    def read(self, names: Iterable[str]) -> Arrays:
        """Copies of arrays, in the public layouts."""

    def snapshot(self) -> object | None:
        """A private copy of all arrays, or None if any number in them is not finite."""

    def restore(self, snapshot: object) -> None:
        """Go back to a snapshot."""

    def is_finite(self) -> bool:
        """Whether every number in every array is finite."""

    def predictor(self, outputs: Sequence[Value]) -> Predictor:
        """Prepare a forward pass."""

    def trainer(self, objective: Objective, batching: Batching, sample: Feeds) -> Trainer:
        """Prepare a training step for data like `sample`. The moments must have been written."""


def coefficient_table(
    updaters: Sequence[Updater], start: Progress, steps: int, per_epoch: int
) -> NDArray[np.float64]:
    """(steps, updaters, 3): each updater's coefficients for the coming steps."""
    ahead = np.arange(steps)
    step, epoch = start.step + ahead, start.epoch + (start.batch + ahead) // per_epoch
    table = np.empty((steps, len(updaters), 3))
    with np.errstate(over="ignore"):  # A rate that overflows shows up as divergence.
        for column, updater in enumerate(updaters):
            table[:, column] = updater.coefficients(step, epoch)
    return table


def checksum_of(arrays: Iterable[NDArray[Any]], total: int = 0) -> int:
    """The CRC-32 of the arrays' rows, going on from `total`. Checkpoints store it."""
    for array in arrays:
        for start in range(0, len(array), 1024):  # in pieces, since overlapping windows would be copied
            total = zlib.crc32(array[start : start + 1024].tobytes(), total)
    return total
