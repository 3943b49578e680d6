"""Going through a Dataset a chunk at a time: a stream by its buffer, and sequences by their length."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from lamella.data.dataset import Dataset, changed, taken
from lamella.data.options import Reading
from lamella.data.store import (
    Array,
    Picked,
    Ragged,
    Recoding,
    Rows,
    Scratch,
    Stored,
    recode,
    row_numbers,
    spans,
)

CHUNK_BYTES = 30_000_000
_MOST_ROWS = 1 << 17
_RUNS_IN_A_CHUNK = 1024
_TURNS_OF_A_BAND = 32
# Sequences are padded to one length unless that makes this many times their steps, and more steps than this.
_MOST_PADDING = 4
_FEW_STEPS = 1 << 18
_FEW_VALUES = 1 << 25


class Band(NamedTuple):
    """Examples that are loaded to one shape: all `size` of them, or the `rows` of sequences up to so many `steps`."""

    size: int
    per_chunk: int
    rows: Array | None = None
    steps: int | None = None


class Chunk(NamedTuple):
    """The places from `start` to `stop` in a band. With `runs`, its places are shuffled in runs of `run` rows."""

    band: Band
    start: int
    stop: int
    runs: Array | None = None
    run: int = 1
    turn: int = 0

    @property
    def rows(self) -> Rows:
        """Which rows of the data those are."""
        rows: Rows = slice(self.start, self.stop)
        if self.runs is not None:
            runs, within = np.divmod(np.arange(self.start, self.stop), self.run)
            rows = (self.runs[runs] * self.run + within + self.turn) % self.band.size
        return rows if self.band.rows is None else self.band.rows[rows]

    def load(self, data: Dataset) -> Dataset:
        """The examples, in memory."""
        return loaded(data, self.rows, self.band.steps)


def rows_in_a_chunk(shape: tuple[int, ...], itemsize: int) -> int:
    """How many examples of this shape a chunk holds by default."""
    return min(max(CHUNK_BYTES // max(math.prod(shape) * itemsize, 1), 1), _MOST_ROWS)


def as_read(data: Dataset, reading: Reading) -> Dataset:
    """A reader's result, with a buffer if it was to be streamed."""
    if not reading.stream:
        return data
    return changed(
        data, buffer=reading.buffer or rows_in_a_chunk(data.shape[1:], data.held["x"].dtype.itemsize)
    )


def is_chunked(data: Dataset) -> bool:
    """Whether the data is never loaded whole."""
    return len(data) > (data.buffer or len(data)) or _is_mostly_padding(data)


def _is_mostly_padding(data: Dataset) -> bool:
    if data.lengths is None or (padded := len(data) * data.shape[1]) <= _FEW_STEPS:
        return False
    stepwise = "y" in data.held and data.held["y"].shape[1:2] == data.shape[1:2]
    return not stepwise and padded > _MOST_PADDING * int(data.lengths.sum())


def bands(data: Dataset) -> list[Band]:
    """All the rows; or, where padding would outweigh the steps, the sequences by their length in powers of two."""
    if data.lengths is None or not _is_mostly_padding(data):
        return [Band(len(data), data.buffer or max(len(data), 1))]
    found, sizes = [], np.frexp(data.lengths - 1)[1]
    for size in np.flatnonzero(np.bincount(sizes)):
        rows = np.flatnonzero(sizes == size)
        steps = int(data.lengths[rows].max())
        fitting = rows_in_a_chunk((steps, *data.shape[2:]), data.held["x"].dtype.itemsize)
        found.append(Band(len(rows), fitting, rows, steps))
    return found


def in_turn(data: Dataset) -> list[Chunk]:
    """The fewest chunks that hold every example once."""
    return [
        Chunk(band, some.start, some.stop)
        for band in bands(data)
        for some in spans(band.size, band.per_chunk)
    ]


def chunks(data: Dataset) -> Iterator[tuple[Rows, Dataset]]:
    """Every example once, in memory, with the rows that each chunk holds."""
    return ((chunk.rows, chunk.load(data)) for chunk in in_turn(data))


def epoch(parts: list[Band], batch: int, order: "np.random.Generator | None") -> list[Chunk]:
    """The chunks that an epoch trains on. Each but a band's last holds whole batches.

    Shuffled, a chunk takes a thousand short runs from all over, which mixes sorted rows and spares the disk.
    """
    found = []
    for band in parts:
        # Bands take many short turns, since a sequence's length may go with its class.
        size = band.per_chunk if len(parts) == 1 else min(band.per_chunk, band.size // _TURNS_OF_A_BAND)
        size = max(size // batch, 1) * batch
        whole = Chunk(band, 0, band.size)
        if order is not None:
            run = max(size // _RUNS_IN_A_CHUNK, 1)
            runs = np.append(order.permutation(band.size // run), band.size // run)
            whole = whole._replace(runs=runs, run=run, turn=int(order.integers(band.size)))
        found += [whole._replace(start=some.start, stop=some.stop) for some in spans(band.size, size)]
    if order is None or len(parts) == 1:
        return found
    return [found[at] for at in order.permutation(len(found))]


def loaded(data: Dataset, rows: Rows, steps: int | None = None) -> Dataset:
    """Some rows as arrays in memory, and sequences padded to so many `steps` at most."""
    if steps is not None:
        x = data.held["x"]
        data = changed(
            data, x=msgspec.structs.replace(x, steps=steps) if isinstance(x, Ragged) else data.x[:, :steps]
        )
    some = taken(data, rows, Scratch())
    return changed(some, x=some.x, buffer=None)


def sample(data: Dataset) -> Dataset:
    """The `sample_rows`, in memory."""
    rows = sample_rows(data)
    return loaded(data, rows, int(np.asarray(data.lengths)[rows].max()) if _is_mostly_padding(data) else None)


def sample_rows(data: Dataset) -> Array:
    """Evenly spread rows that fill one chunk at most. Sequences far longer than the rest are not among them."""
    shape, rows = data.shape[1:], None
    if data.lengths is not None and _is_mostly_padding(data):
        rows = np.flatnonzero(data.lengths <= _MOST_PADDING * data.lengths.mean())
        shape = (int(data.lengths[rows].max()), *shape[1:])
    count = len(data if rows is None else rows)
    stride = -(-count // rows_in_a_chunk(shape, data.held["x"].dtype.itemsize))
    starts = np.arange(0, count, stride)
    # Any row of each stretch, since its first may always be the same hour of the day.
    spread = np.random.default_rng(0).integers(starts, np.minimum(starts + stride, count))
    return spread if rows is None else rows[spread]


def covering(data: Dataset) -> tuple[Dataset, Array | None]:
    """Of many windows that overlap, just enough to hold every step. Any other data as it is.

    With them come weights for their `steps_in`, by which each step counts as often as it occurs in all windows.
    """
    x = data.held["x"]
    windows = x.values if isinstance(x, Picked) else x
    if not isinstance(windows, np.ndarray) or windows.ndim != 3 or math.prod(data.shape) < _FEW_VALUES:
        return data, None
    size = windows.shape[1]
    if windows.strides[0] != windows.strides[1] or size <= 2 or data.input_names or data.lengths is not None:
        return data, None
    starts = x.rows if isinstance(x, Picked) else row_numbers(len(x))
    order = np.argsort(starts)
    # Of those that start within one window's length, the first and the last hold all.
    ends = np.flatnonzero(np.diff(starts[order] // size))
    kept = np.sort(order[np.unique([0, *ends, *ends + 1, len(order) - 1])])
    steps = np.add.outer(starts[kept], np.arange(size)).ravel()
    ended, begun = (np.searchsorted(starts[order], own, "right") for own in (steps - size, steps))
    return data[kept], (begun - ended) / np.bincount(steps)[steps]


def steps_in(data: Dataset) -> Iterator[Array]:
    """The values along the last axis as (some, width) arrays, without any padding."""
    width = data.shape[-1] if data.shape[1:] else 1
    for _, chunk in chunks(data):
        for some in spans(len(chunk), max((1 << 16) // math.prod(chunk.shape[1:]), 1)):
            x = np.asarray(chunk.x[some])
            if chunk.lengths is not None:
                x = x[np.arange(x.shape[1]) < chunk.lengths[some, None]]
            yield x.reshape(-1, width)


def codes_in(pieces: Iterable[Array], features: list[int]) -> dict[int, tuple[Array, bool]]:
    """For these features of (some, width) pieces: the categories' codes that occur, and whether any are missing."""
    seen = np.zeros((len(features), 2), bool)  # Gaps, then new categories, then each code.
    for values in pieces if features else ():
        places = (np.fmin(np.fmax(values[:, features], -2), _MOST_ROWS) + 2).astype(np.intp)
        if (needed := places.max(initial=0) + 1) > seen.shape[1]:
            seen = np.pad(seen, [(0, 0), (0, needed - seen.shape[1])])
        seen[np.arange(len(features)), places] = True
    return {at: (np.flatnonzero(row[2:]), bool(row[0])) for at, row in zip(features, seen, strict=True)}


def recoded(data: Dataset, recoding: Recoding) -> Dataset:
    """With other codes for some categories. A stream's file is left as it is."""
    if not recoding:
        return data
    x: Array | Stored = data.held["x"]
    if isinstance(x, np.ndarray) and data.buffer:
        x = Picked(x, row_numbers(len(x)))
    if isinstance(x, Picked):
        return changed(data, x=msgspec.structs.replace(x, recodings=(*x.recodings, recoding)))
    values = np.array(x.values if isinstance(x, Ragged) else x)
    recode(values, recoding)
    if isinstance(x, Ragged):
        return changed(data, x=msgspec.structs.replace(x, values=values))
    if data.lengths is not None:
        values[np.arange(values.shape[1]) >= data.lengths[:, None]] = 0
    return changed(data, x=values)
