"""Which rows are held out, chosen so that a score on them does not flatter."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.errors import DataError

Array = NDArray[Any]
Rows = NDArray[np.intp]


def split_rows(
    count: int, test: float, seed: int, labels: Array | None, groups: Array | None, times: Array | None
) -> tuple[Rows, Rows]:
    """Ascending row numbers of the training part and of the held-out part. See `Dataset.split`."""
    wanted = _held_out_count(count, test)
    generator = _generator(seed)
    units, sizes = _units(count, groups, times, 2)
    if times is not None:
        order = _by_time(units, times)[::-1]
    else:
        order = _interleaved(_strata(units, labels), sizes, generator)
    taken = 1 + np.abs(np.cumsum(sizes[order])[:-1] - wanted).argmin()
    held = np.isin(units, order[:taken])
    return _purged(~held, held, groups, times)


def fold_rows(
    count: int, k: int, seed: int, labels: Array | None, groups: Array | None, times: Array | None
) -> Iterator[tuple[Rows, Rows]]:
    """Training and held-out row numbers for each of `k` folds. See `Dataset.folds`."""
    if not isinstance(k, Integral) or k < 2:
        raise DataError(f"The number of folds must be a whole number, 2 or more, not {k!r}.")
    generator = _generator(seed)
    units, sizes = _units(count, groups, times, k + (times is not None))
    fold = np.empty(len(sizes), np.intp)
    turn = np.arange(len(sizes))
    if times is not None:
        fold[_by_time(units, times)] = turn * (k + 1) // len(sizes)
        return (_purged(fold[units] < i, fold[units] == i, groups, times) for i in range(1, k + 1))
    fold[np.lexsort((generator.permutation(len(sizes)), -sizes, _strata(units, labels)))] = turn % k
    return (_purged(fold[units] != i, fold[units] == i, groups, times) for i in range(k))


def _held_out_count(count: int, test: float) -> float:
    if isinstance(test, Real) and not isinstance(test, bool):
        if 0 < test < 1:
            return float(test) * count
        if isinstance(test, Integral) and 1 <= test < count:
            return float(test)
    raise DataError(
        f"test must be a share between 0 and 1, such as 0.2, or a number of rows below {count}, not {test!r}."
    )


def _generator(seed: int) -> np.random.Generator:
    if not isinstance(seed, Integral) or seed < 0:
        raise DataError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    return np.random.default_rng(seed)


def _units(count: int, groups: Array | None, times: Array | None, parts: int) -> tuple[Rows, Rows]:
    """Number the sets of rows that cannot be parted: each row's set, and each set's size."""
    if groups is not None:
        keys, noun = groups, "group"
    elif times is not None:
        keys, noun = _span(times)[0], "distinct time"
    else:
        keys, noun = np.arange(count), "row"
    _, units, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if len(sizes) < parts:
        raise DataError(
            f"Cannot cut {len(sizes)} {noun}{'s' * (len(sizes) != 1)} into {parts} parts. "
            f"Each part needs at least one {noun}."
        )
    return units, sizes


def _strata(units: Rows, labels: Array | None) -> Rows:
    """The class of each unit: for a group of mixed classes, its rarest, which most needs spreading."""
    if labels is None:
        return np.zeros(units.max() + 1, np.intp)
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    strata = np.full(units.max() + 1, len(counts), np.intp)
    np.minimum.at(strata, units, rarity[codes])
    return strata


def _interleaved(strata: Rows, sizes: Rows, generator: np.random.Generator) -> Rows:
    """The units in a random order of which every beginning holds each class in proportion."""
    order = np.lexsort((generator.permutation(len(sizes)), strata))
    strata, sizes = strata[order], sizes[order]
    totals = np.bincount(strata, sizes)
    reached = np.cumsum(sizes) - (np.cumsum(totals) - totals)[strata]
    place = (reached - sizes / 2) / totals[strata]
    place[reached == totals[strata]] += 1  # Training keeps an example of every class.
    return order[np.lexsort((generator.permutation(len(sizes)), place))]


def _span(times: Array) -> tuple[Array, Array]:
    return (times, times) if times.ndim == 1 else (times[:, 0], times[:, 1])


def _by_time(units: Rows, times: Array) -> Rows:
    """The units in order of their last row's time."""
    latest = np.zeros(units.max() + 1, np.intp)
    np.maximum.at(latest, units[np.argsort(_span(times)[0], kind="stable")], np.arange(len(units)))
    return np.argsort(latest)


def _purged(train: Array, held: Array, groups: Array | None, times: Array | None) -> tuple[Rows, Rows]:
    """Row numbers from two masks, less the training rows whose targets reach into the held-out time."""
    if times is not None and groups is None:
        first, last = _span(times)
        train = train & (last < np.sort(first[held])[0])
        if not train.any():
            raise DataError(
                "Every training window's target reaches into the held-out time. "
                "Hold out less, shorten the horizon or give a longer series."
            )
    return np.flatnonzero(train), np.flatnonzero(held)
