"""A data set's texts, as they were written and as words."""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.keys import mixed
from lamella.data.store import Array, Rows, Scratch, Stored, row_numbers
from lamella.data.text.words import ranges, split
from lamella.resources import in_order

_BYTES_AT_ONCE = 1 << 17
_WORDS_AT_ONCE = 1 << 15


class Runs(NamedTuple):
    """Row `r` has the `values` from `offsets[r]` up to `offsets[r + 1]`."""

    values: Array
    offsets: Array

    @classmethod
    def of(cls, values: Array, counts: Array) -> "Runs":
        """From how many values each row has."""
        return cls(values, np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]))

    def counts(self, rows: Array) -> Array:
        """How many values each of these rows has."""
        return np.asarray(self.offsets[rows + 1] - self.offsets[rows])

    def gathered(self, rows: Array) -> tuple[Array, Array]:
        """The values of one row after another's, and their `counts`."""
        counts = self.counts(rows)
        return self.values[ranges(self.offsets[rows], counts)], counts


class Prose(msgspec.Struct, frozen=True, eq=False):
    """One column: each row's bytes, and its words as positions among the column's distinct `words`."""

    written: Runs
    codes: Runs
    words: list[str]

    @classmethod
    def of(cls, batches: Sequence[arrow.Cells], scratch: Scratch, workers: int) -> "Prose":
        """From the column's text, with none missing."""
        parts = [arrow.text_bytes(cells) for cells in batches]
        sizes = [np.diff(offsets) for _, offsets in parts]
        tasks = [
            partial(_coded, cells[some])
            for cells, size in zip(batches, sizes, strict=True)
            for some in portions(size, _BYTES_AT_ONCE)
        ]
        known: dict[str, int] = {}
        codes, counts = [], []
        for words, own, count in in_order(tasks, workers if len(tasks) > 1 else 0):
            positions = np.array([known.setdefault(word, len(known)) for word in words], np.int32)
            codes.append(scratch.keep(positions[own]))
            counts.append(count)
        written = Runs.of(scratch.joined([data for data, _ in parts]), np.concatenate(sizes))
        return cls(written, Runs.of(scratch.joined(codes), np.concatenate(counts)), list(known))

    def texts(self, rows: Array) -> list[str]:
        """As they were written."""
        data, offsets = self.written
        return [data[offsets[row] : offsets[row + 1]].tobytes().decode() for row in rows.tolist()]

    def used(self, rows: Array) -> Array:
        """The positions of the words that these rows have."""
        seen = np.zeros(len(self.words), bool)
        for some in self.portions(rows):
            seen[self.codes.gathered(rows[some])[0]] = True
        return np.flatnonzero(seen)

    def portions(self, rows: Array) -> Iterator[slice]:
        """Stretches of `rows` with few enough words for the cache."""
        return portions(self.codes.counts(rows), _WORDS_AT_ONCE)

    def hashes(self, rows: Array) -> Array:
        """(rows,) equal for texts of the same words, in any data set, and 0 for none. Models' fingerprints use them."""
        of_word = np.array([zlib.crc32(word.encode()) for word in self.words], np.uint64) << np.uint64(32)
        hashes = np.empty(len(rows), np.uint64)
        for some in self.portions(rows):
            codes, counts = self.codes.gathered(rows[some])
            places = ranges(np.zeros_like(counts), counts).astype(np.uint64)
            sums = np.cumsum(np.append(np.uint64(0), mixed(of_word[codes] + places)))
            hashes[some] = np.diff(sums[np.cumsum(counts)], prepend=np.uint64(0))
        return hashes


class Texts(Stored, frozen=True):
    """The `rows` of some columns of prose, and how many `workers` may encode them. They load as strings."""

    columns: tuple[Prose, ...]
    rows: Array
    workers: int = 0

    @classmethod
    def of(cls, columns: Sequence[Sequence[arrow.Cells]], scratch: Scratch, workers: int = 0) -> Self:
        """From each column's batches."""
        prose = tuple(Prose.of(batches, scratch, workers) for batches in columns)
        return cls(prose, row_numbers(len(prose[0].written.offsets) - 1), workers)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), len(self.columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object)

    def take(self, rows: Rows, scratch: Scratch) -> Self:
        return msgspec.structs.replace(self, rows=scratch.take(self.rows, rows))

    def load(self) -> Array:
        return np.array([column.texts(self.rows) for column in self.columns], object).T

    def hashes(self) -> Array:
        """(rows,) equal where every column has the same words, whatever their letter case and spacing."""
        hashes = np.zeros(len(self), np.uint64)
        for column in self.columns:
            hashes = mixed(hashes + column.hashes(self.rows) + np.uint64(1))
        return hashes

    @property
    def main(self) -> Prose:
        """The column with the most words."""
        return max(self.columns, key=lambda column: len(column.codes.values))


def portions(sizes: Array, total: int) -> Iterator[slice]:
    """Stretches whose sizes come to about `total`. Each row counts for 8 more, which bounds their number."""
    reached = np.cumsum(sizes + 8, dtype=np.int64) // total
    cuts = [0, *(np.flatnonzero(np.diff(reached)) + 1).tolist(), len(sizes)]
    return map(slice, cuts, cuts[1:])


def kept(cells: arrow.Cells, scratch: Scratch) -> arrow.Cells:
    """Cells as text, in the scratch space. A missing one is an empty text."""
    data, offsets = arrow.text_bytes(pc.coalesce(arrow.as_text(cells), arrow.literal("")))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(scratch.keep(data))]
    return pa.Array.from_buffers(arrow.TEXT, len(cells), buffers)


def _coded(cells: arrow.Cells) -> tuple[list[str], Array, Array]:
    words, counts = split(cells)
    coded = pc.dictionary_encode(words)
    return coded.dictionary.to_pylist(), arrow.view(coded.indices, np.int32), counts
