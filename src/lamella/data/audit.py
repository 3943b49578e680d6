"""Checks for what makes a score too optimistic: duplicates, training data, a leaked target."""

import itertools
import math
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import loaded
from lamella.data.copies import hashes_of
from lamella.data.dataset import Dataset
from lamella.data.keys import among, midranks, shuffled
from lamella.data.sparse import Entries
from lamella.data.store import Array, spans
from lamella.data.sums import terms_of

__all__ = ["duplicates_across", "fingerprint", "giveaways", "training_share"]

Mask = NDArray[np.bool_]

_MAX_BITS = 1 << 17
_BITS_PER_ROW = 4
_CHANCE = 1e-5
_GAP = 1e300  # A gap counts as one more value, far from the others.
_FEWEST_ROWS = 20
_SUMMED = 500  # rows in which a sum is looked for
_SAMPLE_VALUES = 2_000_000
_BLOCK = 1 << 16  # values that are examined together


class Fingerprint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A Bloom filter, of at most 16 KiB, over one in `stride` of the distinct training rows.

    About a fifth of all possible rows match it by chance. That is enough to recognise a set of rows, and
    too little to recover a row or to confirm that any single one was there.
    """

    stride: int
    bits: bytes


def duplicates_across(train: Dataset, test: Dataset) -> int:
    """How many test rows have the same inputs as a training row.

    Args:
        train, test: The two data sets.
    """
    return int(among(hashes_of(test), hashes_of(train)).sum())


def fingerprint(train: Dataset) -> Fingerprint:
    """What a model keeps to recognise its training data: a Bloom filter of at most 16 KiB.

    Args:
        train: The training data.

    A fifth of all possible rows match it, so no row can be read from it.
    """
    hashes = _distinct(train)
    size = 8 * math.ceil(min(_MAX_BITS, _BITS_PER_ROW * max(len(hashes), 1)) / 8)
    stride = max(1, math.ceil(_BITS_PER_ROW * len(hashes) / size))
    bits = np.zeros(size, bool)
    bits[_slots(hashes, stride, size)] = True
    return Fingerprint(stride, np.packbits(bits).tobytes())


def _distinct(data: Dataset) -> Array:
    (hashes := hashes_of(data)).sort()
    return np.asarray(hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]])


def _slots(hashes: Array, stride: int, size: int) -> Array:
    pieces = (hashes[some] for some in spans(len(hashes) or 1))
    sampled = np.concatenate([own[(own >> np.uint64(32)) % np.uint64(stride) == 0] for own in pieces])
    return np.asarray(sampled.astype(np.uint32) % size)


def training_share(saved: Fingerprint, data: Dataset) -> float:
    """An estimate of the share of distinct rows that were trained on; 0 where chance can explain it.

    Args:
        saved: What `audit.fingerprint` gave.
        data: The rows to check. About 10 must be training rows for it to notice, or 1 in 3,000 of a large
            training set.
    """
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


class Leaks(NamedTuple):
    """Columns of which each `alone` predicts the target almost perfectly, and a few that `together` add up to it."""

    alone: tuple[str, ...] = ()
    together: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of both kinds."""
        return tuple(dict.fromkeys(self.alone + self.together))


def giveaways(data: Dataset) -> list[str]:
    """The columns that leak the target: they predict it almost perfectly, each alone or as a weighted sum of a few.

    Args:
        data: A table with its targets.
    """
    return list(leaks_in(data).columns)


def leaks_in(data: Dataset) -> Leaks:
    """What leaks the target, on rows that it has not seen.

    Only dense (rows, features) data with one target, two or more columns and 20 or more rows is examined.
    """
    if (
        "y" not in data.held
        or math.prod(data.held["y"].shape[1:]) != 1
        or len(data.shape) != 2
        or isinstance(data.held["x"], Entries)
        or (data.texts is not None and not (data.schema and data.schema.features))
        or len(data) < _FEWEST_ROWS
    ):
        return Leaks()
    names, coded = _columns(data)
    count = min(len(data), 20_000, max(500, _SAMPLE_VALUES // max(len(names), 1)))
    data = loaded(data, shuffled(len(data), np.random.default_rng(0))[:count])
    x, given = data.x, np.ravel(np.asarray(data.y))
    labels = data.classes is not None or given.dtype.kind != "f"
    y = np.unique(given, return_inverse=True)[1] if labels else midranks(given)
    if len(set(names)) < 2 or (y == y[0]).all():
        return Leaks()
    found, values = _each_reveals(x, y, coded, labels)
    distinct = np.sort(np.unique(hashes_of(data), return_index=True)[1])
    if len(distinct) < count:
        # A row's copy has its target. That says nothing for a column whose values few other rows share.
        found &= 3 * values <= len(distinct)
        x, y, given = x[distinct], y[distinct], given[distinct]
        if len(x) >= _FEWEST_ROWS and (y != y[0]).any():
            found |= _each_reveals(x, y, coded, labels)[0]
    alone = dict.fromkeys(itertools.compress(names, found))
    terms = terms_of(given[:_SUMMED].astype(float), x[:_SUMMED, ~coded]) if given.dtype.kind in "iuf" else []
    together = dict.fromkeys(names[at] for at in np.flatnonzero(~coded)[terms])
    # Columns that give it away alone make any number of sums, so a sum is named only if it accounts for them.
    return Leaks(
        tuple(alone), tuple(together) if len(together) > 1 and alone.keys() <= together.keys() else ()
    )


def _each_reveals(x: Array, y: Array, coded: Mask, labels: bool) -> tuple[Mask, Array]:
    """For each column, whether it alone leaks y, and how many values it has."""
    reveals, step = _reveals_class if labels else _reveals_number, max(_BLOCK // len(x), 1)
    found, counts = [], []
    for start in range(0, x.shape[1], step):
        values, targets = _in_order(x[:, start : start + step], y)
        found.append(reveals(values, targets, coded[start : start + step]))
        counts.append(1 + np.count_nonzero(np.diff(values), axis=1))
    return np.concatenate(found), np.concatenate(counts)


def _columns(data: Dataset) -> tuple[list[str], Mask]:
    """For each feature, its column's name and whether it holds category codes."""
    width, features = data.shape[1], data.schema.features if data.schema else ()
    if len(features) == width:
        return [f.column for f in features], np.array([f.categories is not None for f in features], bool)
    return [f"column {i}" for i in range(width)], np.zeros(width, bool)


def _in_order(x: Array, y: Array) -> tuple[Array, Array]:
    """Each column of x (rows, columns) in rising order, and y in that order; both (columns, rows)."""
    values = np.nan_to_num(x.T.astype(np.float64, order="C"), nan=_GAP, posinf=1e299, neginf=-1e299)
    order = np.argsort(values, kind="stable")
    return np.take_along_axis(values, order, 1), y[order]


def _guesses(values: Array, targets: Array, coded: Mask, default: float) -> Array:
    """For each row, the target of another with the nearest value; `default` for a category that occurs once."""
    steps = np.diff(values, prepend=-np.inf, append=np.inf)
    before, after = steps[:, :-1], steps[:, 1:]
    nearest = np.where(before <= after, np.roll(targets, 1, axis=1), np.roll(targets, -1, axis=1))
    return np.where(coded[:, None] & (before > 0) & (after > 0), default, nearest)


def _reveals_class(values: Array, targets: Array, coded: Mask) -> Mask:
    counts, rows = np.bincount(targets[0]), targets.shape[1]
    errors = np.count_nonzero(_guesses(values, targets, coded, int(counts.argmax())) != targets, axis=1)
    guessing = rows - (counts**2).sum() / rows
    # Even a perfect threshold leaves a row at each border whose nearest neighbour is across it.
    borders = np.where(coded, 0, min(2 * (len(counts) - 1), guessing / 12))
    return np.asarray((guessing >= 8) & (errors <= np.maximum(0.02 * guessing, borders)))


def _reveals_number(values: Array, ranks: Array, coded: Mask) -> Mask:
    errors = np.mean((_guesses(values, ranks, coded, ranks[0].mean()) - ranks) ** 2, axis=1)
    known = values != _GAP
    monotone = np.abs(_correlations(_sorted_ranks(values), ranks, known)) >= 0.997
    return np.asarray((errors <= 0.01 * ranks[0].var()) | (monotone & ~coded & (known.mean(axis=1) >= 0.9)))


def _sorted_ranks(values: Array) -> Array:
    """As `midranks`, for each row of `values`, which rises."""
    first = np.diff(values, prepend=-np.inf) > 0
    starts = np.flatnonzero(first)
    counts = np.diff(starts, append=values.size)
    return np.repeat(starts % values.shape[1] + counts / 2, counts).reshape(values.shape)


def _correlations(a: Array, b: Array, known: Mask) -> Array:
    """Of each row of `a` with that of `b`, over the `known` places. NaN where either is constant."""
    with np.errstate(invalid="ignore"):
        count = known.sum(axis=1, keepdims=True)
        a, b = ((each - (each * known).sum(axis=1, keepdims=True) / count) * known for each in (a, b))
        return np.asarray((a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1)))
