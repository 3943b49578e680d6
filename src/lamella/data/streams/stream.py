"""A data set that stays in its files, and is read through a buffer in each epoch."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.streams.survey import Survey, joined
from lamella.errors import DataError

T = TypeVar("T")

Part = Callable[[], Iterator[Dataset]]
"""Reads one shard, or one bundle of pictures, from its start."""

_BUFFER_BYTES = 30_000_000
_MOST_BUFFERED_ROWS = 1 << 20
_MOST_HELD_OUT = 100_000
_OPEN_PARTS = 8
_TURNS_IN_A_BUFFER = 64


class DataStream:
    """What `stream_table` and `stream_images` give, and `Network.fit` takes. Its length is its training rows.

    Making one reads every part once, which checks the data and gathers what preprocessing needs.

    sample: a bounded Dataset of training rows, which stands for all of them.
    held_out: a Dataset of rows that are never trained on, or None.
    labels: how many training rows each class has.
    buffer: how many rows are shuffled together.
    """

    def __init__(
        self,
        name: str,
        parts: Sequence[Part],
        like: Dataset,
        expected_rows: int,
        holdout: float,
        seed: int,
        buffer: int | None,
    ) -> None:
        self.name, self._parts, self._seed = name, parts, seed % (1 << 64)
        self.schema, self.classes, self.notices = like.schema, like.classes, like.notices
        fitting = max(_BUFFER_BYTES // like.x[0].nbytes, 1)
        self.buffer = buffer or min(fitting, _MOST_BUFFERED_ROWS)
        self._holdout = min(holdout, min(fitting, _MOST_HELD_OUT) / expected_rows)
        survey, held = Survey(like, expected_rows), []
        for piece, holds in read_ahead(pair for part in range(len(parts)) for pair in self._marked(part)):
            held += [piece[holds]] if holds.any() else []
            if not holds.all():
                survey.add(piece[~holds] if holds.any() else piece)
        if not survey.rows or (holdout and not held):
            raise DataError(f"{name} has too few rows to {'hold some out' if holdout else 'train on'}.")
        self._rows, self.labels = survey.rows, dict(survey.labels)
        self.sample, self.held_out = survey.sample(), joined(held) if held else None

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"DataStream({self.name}: {len(self):,} rows, x {self.sample.x.shape[1:]})"

    def buffers(self, size: int, order: np.random.Generator | None) -> Iterator[Dataset]:
        """Every training row once, `size` at a time. With an `order`, several random parts take turns."""
        numbers = (
            list(range(len(self._parts))) if order is None else order.permutation(len(self._parts)).tolist()
        )
        turn = math.ceil(size / _TURNS_IN_A_BUFFER)
        pieces = _in_turns((self._training(part, turn) for part in numbers), _OPEN_PARTS if order else 1)
        pending: list[Dataset] = []
        rows = 0
        for piece in pieces:
            room = size - rows % size
            rows += len(piece)
            if rows > len(self):
                break
            pending.append(piece[:room])
            if len(piece) >= room:
                full, pending = [joined(pending)], [piece[room:]]
                yield full.pop()
        if rows != len(self):
            raise DataError(
                f"{self.name} had {len(self):,} rows to train on, and has changed since. Start again."
            )
        if rows % size:
            yield joined(pending)

    def _marked(self, part: int) -> Iterator[tuple[Dataset, NDArray[np.bool_]]]:
        """A part's pieces, each with which of its rows are held out."""
        random = np.random.default_rng([self._seed, part])
        return ((piece, random.random(len(piece)) < self._holdout) for piece in self._parts[part]())

    def _training(self, part: int, rows: int) -> Iterator[Dataset]:
        for piece, holds in self._marked(part):
            for start in range(0, len(piece), rows):
                some, kept = piece[start : start + rows], ~holds[start : start + rows]
                yield some if kept.all() else some[kept]


def _in_turns(sources: Iterator[Iterator[T]], at_once: int) -> Iterator[T]:
    """An item from each of `at_once` sources in turn. One that ends gives its place to the next."""
    taking = deque(islice(sources, at_once))
    while taking:
        if (item := next(taking[0], None)) is None:
            taking.popleft()
            taking.extend(islice(sources, 1))
        else:
            taking.rotate(-1)
            yield item


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """The items, none of them None, each made on another thread while the one before it is in use."""
    source, pool = iter(items), ThreadPoolExecutor(1, "lamella-reader")
    try:
        coming: Any = pool.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield item
    finally:
        pool.shutdown(wait=False)


def check_settings(holdout: float, buffer: int | None) -> None:
    """Refuse these before any file is read."""
    if not isinstance(holdout, int | float) or not 0 <= holdout < 1:
        raise DataError(f"--holdout (holdout=) is a share from 0 to below 1, such as 0.2, not {holdout!r}.")
    if buffer is not None and (not isinstance(buffer, int) or buffer < 1):
        raise DataError(f"--buffer (buffer=) is a number of rows, from 1 up, not {buffer!r}.")
