"""What one pass over a stream learns: exact statistics of its columns, and a bounded sample of its rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema

_SAMPLED_NUMBERS = 1 << 23
_PIECE = 1 << 16


class Totals:
    """For each place on the last axis, leaving out NaN: the count, mean, sum of squared deviations and range."""

    def __init__(self, width: int) -> None:
        self.seen = 0
        self.count, self.mean, self.squares = np.zeros((3, width))
        self.low, self.high = np.full((2, width), np.nan)

    def add(self, x: NDArray[Any]) -> None:
        """Take in (rows, ..., width) values."""
        flat, rows = x.reshape(-1, x.shape[-1]), max(_PIECE // x.shape[-1], 1)
        for start in range(0, len(flat), rows):
            values = flat[start : start + rows].astype(np.float64)
            self.low = np.fmin(self.low, np.fmin.reduce(values))
            self.high = np.fmax(self.high, np.fmax.reduce(values))
            present = ~np.isnan(values)
            count = present.sum(axis=0)
            mean = np.where(present, values, 0).sum(axis=0) / np.maximum(count, 1)
            deviations = np.where(present, values - mean, 0)
            share, shift = count / np.maximum(self.count + count, 1), mean - self.mean
            self.squares += np.einsum("ij,ij->j", deviations, deviations) + shift**2 * self.count * share
            self.mean += shift * share
            self.count += count
        self.seen += len(flat)


@dataclass(frozen=True, eq=False, repr=False)
class Sampled(Dataset):
    """Some rows of a stream, with the `totals` of all."""

    totals: Totals | None = None


class Survey:
    """The sample has random rows, and the first row with each label, each category and each column's gap.

    rows: how many were added. labels: how many of them have each label.
    """

    def __init__(self, like: Dataset, expected_rows: int) -> None:
        self.rows, self.labels, self.totals = 0, Counter[Any](), Totals(like.x.shape[-1])
        self._share = _SAMPLED_NUMBERS / (expected_rows * like.x[0].size)
        self._random = np.random.default_rng(0)
        self._kept: list[Dataset] = []
        features = like.schema.features if isinstance(like.schema, TableSchema) else ()
        self._codes: dict[int, set[float]] = {
            index: set() for index, feature in enumerate(features) if feature.categories
        }

    def add(self, piece: Dataset) -> None:
        """Take in some rows."""
        kept = self._random.random(len(piece)) < self._share
        kept[0] |= not self.rows
        had_gaps = self.totals.count < self.totals.seen
        self.totals.add(piece.x)
        for column in np.flatnonzero((self.totals.count < self.totals.seen) & ~had_gaps).tolist():
            kept[np.isnan(piece.x[:, column]).argmax()] = True
        for column, seen in self._codes.items():
            codes, firsts = np.unique(np.nan_to_num(piece.x[:, column], nan=-1), return_index=True)
            kept[firsts[~np.isin(codes, list(seen))]] = True
            seen.update(codes.tolist())
        if piece.y is not None and piece.classes:
            labels, firsts, counts = np.unique(piece.y, return_index=True, return_counts=True)
            kept[firsts[[label not in self.labels for label in labels.tolist()]]] = True
            self.labels.update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
        self.rows += len(piece)
        self._kept.append(piece[kept])

    def sample(self) -> Sampled:
        """Hand over the rows that were kept."""
        rows, self._kept = joined(self._kept), []
        return Sampled(rows.x, rows.y, rows.classes, rows.schema, totals=self.totals)


def joined(pieces: Sequence[Dataset]) -> Dataset:
    """The rows of pieces of one stream."""
    first, ys = pieces[0], [piece.y for piece in pieces if piece.y is not None]
    x = np.concatenate([piece.x for piece in pieces])
    return Dataset(x, np.concatenate(ys) if ys else None, first.classes, first.schema)
