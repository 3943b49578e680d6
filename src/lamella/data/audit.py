"""Checks for the ways in which a score can flatter: repeated rows, training data, a leaked target."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.copies import row_hashes
from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema

Array = NDArray[Any]

_MAX_BITS = 1 << 17
_BITS_PER_ROW = 4
_CHANCE = 1e-5
_SAMPLE_VALUES = 2_000_000


class Fingerprint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A Bloom filter, of at most 16 KiB, over one in `stride` of the distinct training rows.

    About a fifth of all possible rows match it by chance. That is enough to recognise a set of rows, and
    too little to recover a row or to confirm that any single one was there.
    """

    stride: int
    bits: bytes


def duplicates_across(train: Dataset, test: Dataset) -> int:
    """How many rows of `test` have the same inputs as a row of `train`."""
    return int(np.isin(row_hashes(test.x, test.lengths), row_hashes(train.x, train.lengths)).sum())


def fingerprint(train: Dataset) -> Fingerprint:
    """What a model keeps, so as to recognise its training data later."""
    hashes = _distinct(train)
    size = 8 * math.ceil(min(_MAX_BITS, _BITS_PER_ROW * max(len(hashes), 1)) / 8)
    stride = max(1, math.ceil(_BITS_PER_ROW * len(hashes) / size))
    bits = np.zeros(size, bool)
    bits[_slots(hashes, stride, size)] = True
    return Fingerprint(stride, np.packbits(bits).tobytes())


def _distinct(data: Dataset) -> Array:
    hashes = np.sort(row_hashes(data.x, data.lengths))
    return np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])


def _slots(hashes: Array, stride: int, size: int) -> Array:
    sampled = hashes[(hashes >> np.uint64(32)) % np.uint64(stride) == 0]
    return np.asarray(sampled.astype(np.uint32) % size)


def training_share(saved: Fingerprint, data: Dataset) -> float:
    """An estimate of the share of distinct rows that were trained on; 0 where chance can explain it."""
    bits = np.unpackbits(np.frombuffer(saved.bits, np.uint8))
    if not bits.any() or saved.stride < 1:
        return 0.0
    hits = bits[_slots(_distinct(data), saved.stride, len(bits))]
    chance, rate = float(bits.mean()), float(hits.mean()) if hits.size else 0.0
    if rate <= chance:
        return 0.0
    # Chernoff's bound on the probability of so many hits from rows that were never seen.
    surprise = sum(p * math.log(p / q) for p, q in ((rate, chance), (1 - rate, 1 - chance)) if p)
    return (rate - chance) / (1 - chance) if len(hits) * surprise > -math.log(_CHANCE) else 0.0


def giveaways(data: Dataset) -> list[str]:
    """The columns of which each alone predicts the target almost perfectly, on rows it has not seen.

    Only (rows, features) data with one target, two or more columns and 20 or more rows is examined.
    """
    if data.y is None or data.y.size != len(data) or data.x.ndim != 2 or len(data) < 20:
        return []
    columns = _columns(data)
    count = min(len(data), 20_000, max(500, _SAMPLE_VALUES // max(len(columns), 1)))
    rows = np.random.default_rng(0).permutation(len(data))[:count]
    x, y = data.x[rows].astype(np.float64), data.y.reshape(-1)[rows]
    labels = data.classes is not None or y.dtype.kind != "f"
    y = np.unique(y, return_inverse=True)[1] if labels else _ranks(y)
    if len({name for name, _ in columns}) < 2 or (y == y[0]).all():
        return []
    reveals = _reveals_class if labels else _reveals_number
    return list(dict.fromkeys(name for i, (name, coded) in enumerate(columns) if reveals(x[:, i], y, coded)))


def _columns(data: Dataset) -> list[tuple[str, bool]]:
    """For each feature, its column's name and whether it holds category codes."""
    if isinstance(data.schema, TableSchema) and len(data.schema.features) == data.x.shape[1]:
        return [(c.name, c.kind == "category") for c in data.schema.inputs for _ in c.features]
    return [(f"column {i}", False) for i in range(data.x.shape[1])]


def _ranks(values: Array) -> Array:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[inverse])


def _neighbours(values: Array, coded: bool) -> Array:
    """For each row, another row with the nearest value; -1 for a category that occurs once."""
    values = np.nan_to_num(values, nan=1e300, posinf=1e299, neginf=-1e299)
    order = np.argsort(values, kind="stable")
    steps = np.diff(values[order], prepend=-np.inf, append=np.inf)
    nearest = np.empty(len(values), np.intp)
    nearest[order] = np.where(steps[:-1] <= steps[1:], np.roll(order, 1), np.roll(order, -1))
    return np.where(values[nearest] == values, nearest, -1) if coded else nearest


def _reveals_class(values: Array, y: Array, coded: bool) -> bool:
    nearest, counts = _neighbours(values, coded), np.bincount(y)
    errors = (np.where(nearest < 0, counts.argmax(), y[nearest]) != y).sum()
    guessing = len(y) - (counts**2).sum() / len(y)
    # Even a perfect threshold leaves a row at each border whose nearest neighbour is across it.
    borders = min(2 * (len(counts) - 1), guessing / 12) * (not coded)
    return bool(guessing >= 8 and errors <= max(0.02 * guessing, borders))


def _reveals_number(values: Array, ranks: Array, coded: bool) -> bool:
    nearest = _neighbours(values, coded)
    guesses = np.where(nearest < 0, ranks.mean(), ranks[nearest])
    if np.mean((guesses - ranks) ** 2) <= 0.01 * ranks.var():
        return True
    known = ~np.isnan(values)
    if coded or known.mean() < 0.9 or np.ptp(values[known]) == 0 or np.ptp(ranks[known]) == 0:
        return False
    return bool(abs(np.corrcoef(_ranks(values[known]), ranks[known])[0, 1]) >= 0.997)
