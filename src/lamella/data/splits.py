"""Which rows are held out, chosen so that a score on them is not too optimistic.

A stream is split by the same code, so what grows with the rows is kept narrow, or in its scratch files.
"""

from collections.abc import Iterator
from numbers import Integral, Real

import numpy as np

from lamella.data.dataset import Dataset, labels_of, scratch_for, taken
from lamella.data.keys import factorised, few_values, shuffled
from lamella.data.store import Array, Coded, row_numbers, spans
from lamella.data.targets import MAX_NUMBERED_CLASSES
from lamella.errors import DataError
from lamella.forking import ProcessLock
from lamella.labels import counted

_one_at_a_time = ProcessLock()  # Or an ensemble's members would each take the memory at once.


class Splitter:
    """Cuts `data` between its units: the `groups`, or else its distinct times, or else its rows."""

    def __init__(self, data: Dataset, groups: Array | None) -> None:
        self._data, self._groups, self._scratch = data, groups, scratch_for(data)
        times = data.times
        self._first: Array | None
        self._last: Array | None
        self._first, self._last = (times, times) if times is None or times.ndim == 1 else times.T
        keys, self._noun = (groups, "group") if groups is not None else (self._first, "distinct time")
        if keys is None:
            self._units, self._noun = self._scratch.keep(row_numbers(len(data))), "row"
            self._sizes: Array = np.broadcast_to(np.int8(1), len(data))
        else:
            with _one_at_a_time():
                self._units, self._sizes = factorised(keys, self._scratch)

    @classmethod
    def of(cls, data: Dataset) -> "Splitter":
        """By the rules of `Dataset.split`."""
        return cls(data, data.kept_together())

    def split(self, test: float, seed: int, start: float = 0.0) -> tuple[Dataset, Dataset]:
        """See `Dataset.split`. Without times, the held-out rows `start` at this share of the seed's order."""
        wanted, generator = _held_out_count(len(self._data), test), _generator(seed)
        self._require(2)
        with _one_at_a_time():
            order = self._interleaved(generator) if self._first is None else self._by_time()[::-1]
            if start and self._first is None:
                order = np.roll(order, -int(start * len(order)))
            chosen = np.zeros(len(order), bool)
            chosen[order[: _nearest(self._sizes[order], wanted)]] = True
            held = chosen[self._units]
            return self._parts(~held, held)

    def folds(self, k: int, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
        """See `Dataset.folds`."""
        if not isinstance(k, Integral) or k < 2:
            raise DataError(f"The number of folds must be a whole number, 2 or more, not {k!r}.")
        generator, count, dated = _generator(seed), len(self._sizes), self._first is not None
        self._require(k + 1 if dated else k)
        order = (
            self._by_time()
            if dated
            else np.lexsort((shuffled(count, generator), -self._sizes, self._strata()))
        )
        of_unit = np.empty(count, np.min_scalar_type(k))
        for some in spans(count):
            turn = np.arange(some.start, some.stop)
            of_unit[order[some]] = turn * (k + 1) // count if dated else turn % k
        fold = of_unit[self._units]
        if dated:
            return (self._parts(fold < i, fold == i) for i in range(1, k + 1))
        return (self._parts(fold != i, fold == i) for i in range(k))

    def _require(self, parts: int) -> None:
        if len(self._sizes) < parts:
            raise DataError(
                f"Cannot cut {counted(len(self._sizes), self._noun)} into {parts} parts. "
                f"Each part needs at least one {self._noun}."
            )

    def _strata(self) -> Array:
        """The class of each unit: for a group of mixed classes, its rarest, which most needs spreading."""
        labels = _stratified_by(self._data)
        if labels is None:
            return np.zeros(len(self._sizes), np.uint8)
        count = len(labels.labels)
        rarity = np.argsort(np.lexsort((np.argsort(np.argsort(labels.labels)), labels.counts())))
        strata = np.full(len(self._sizes), count, np.min_scalar_type(count))
        np.minimum.at(strata, self._units, rarity.astype(strata.dtype)[labels.codes])
        return strata

    def _interleaved(self, generator: "np.random.Generator") -> Array:
        """The units in a random order of which every beginning holds each class in proportion."""
        strata, scratch, count = self._strata(), self._scratch, len(self._sizes)
        order = scratch.keep(np.lexsort((shuffled(count, generator), strata)))
        totals = np.zeros(int(strata.max()) + 1)
        for some in spans(count):
            totals += np.bincount(strata[some], self._sizes[some], len(totals))
        places, before, passed = scratch.empty((count,), np.float64), np.cumsum(totals) - totals, 0
        for some in spans(count):
            stratum, sizes = strata[order[some]], self._sizes[order[some]]
            reached = passed + np.cumsum(sizes)
            passed, reached = reached[-1], reached - before[stratum]
            # A class's last unit comes last of all, so training keeps an example of every class.
            places[some] = (reached - sizes / 2) / totals[stratum] + (reached == totals[stratum])
        return scratch.take(order, np.lexsort((shuffled(count, generator), places)))

    def _by_time(self) -> Array:
        """The units in order of their last row's time."""
        if self._groups is None or self._first is None:
            return row_numbers(len(self._sizes))
        latest = np.zeros(len(self._sizes), self._units.dtype)
        units = self._scratch.take(self._units, np.argsort(self._first, kind="stable"))
        np.maximum.at(latest, units, row_numbers(len(units)))
        return np.argsort(latest)

    def _parts(self, train: Array, held: Array) -> tuple[Dataset, Dataset]:
        """From two masks, less the training rows whose targets reach into the held-out time."""
        if self._first is not None and self._last is not None and self._groups is None:
            train = train & (self._last < self._first[held].min())
            if not train.any():
                raise DataError(
                    "Every training window's target reaches into the held-out time. "
                    "Hold out less, shorten the horizon or give a longer series."
                )
        return self._part(np.flatnonzero(train)), self._part(np.flatnonzero(held))

    def _part(self, rows: Array) -> Dataset:
        """A view where the rows are adjacent, so that overlapping windows are not copied."""
        adjacent = rows[-1] - rows[0] + 1 == len(rows)
        return taken(self._data, slice(rows[0], rows[-1] + 1) if adjacent else rows, self._scratch)


def _stratified_by(data: Dataset) -> Coded | None:
    """What a split keeps in proportion, if anything: labels, one-hot rows, or numbers with few values."""
    if (labels := labels_of(data)) is not None or (y := data.y) is None:
        return labels
    if y.size != len(data):
        one_hot = data.classes is not None and y.ndim == 2
        return Coded(y.argmax(axis=1), np.arange(y.shape[1])) if one_hot else None
    values = few_values(y.ravel(), min(MAX_NUMBERED_CLASSES, len(data) // 2))
    return None if values is None else Coded(np.searchsorted(values, y.ravel()).astype(np.uint8), values)


def _nearest(sizes: Array, wanted: float) -> int:
    """How many of the first units, and not none or all, come nearest to so many rows."""
    reached = np.cumsum(sizes[:-1], dtype=np.float64)
    before = max(int(np.searchsorted(reached, wanted)) - 1, 0)
    return 1 + before + int(np.abs(reached[before : before + 2] - wanted).argmin())


def _held_out_count(count: int, test: float) -> float:
    if isinstance(test, Real) and not isinstance(test, bool):
        if 0 < test < 1:
            return float(test) * count
        if isinstance(test, Integral) and 1 <= test < count:
            return float(test)
    raise DataError(
        f"test must be a share between 0 and 1, such as 0.2, or a number of rows below {count}, not {test!r}."
    )


def _generator(seed: int) -> "np.random.Generator":
    if not isinstance(seed, Integral) or seed < 0:
        raise DataError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    return np.random.default_rng(seed)
