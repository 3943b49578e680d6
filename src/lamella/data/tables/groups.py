"""Reading ids, and choosing the groups and the times that a split goes by when nobody named them."""

import hashlib
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import fold
from lamella.data.keys import determines, factorised, first_rows, mixed, repeats
from lamella.data.notices import setting
from lamella.data.source import Batch
from lamella.data.store import Array, row_numbers, spans
from lamella.data.tables.ids import MIN_IDS, names_people
from lamella.data.tables.reader import Reader
from lamella.data.tables.table import Table

_LATEST = 0.2
_MOST_UNSEEN = 0.25
_LONGEST_ID = 64
_HASHED = pa.binary(8)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class Ids(Reader):
    """Hashes of the folded text, since a million distinct ids would outweigh the table. A missing value is 0."""

    is_filled_down = False

    def prepare(self, cells: Cells, delimiter: str | None) -> Cells:
        if cells.type == _HASHED:
            return cells
        hashes = _hashes(_folded(arrow.as_text(cells)))
        hashes[np.isin(hashes, _hashes_of(self.table.gaps.words))] = 0
        return arrow.from_numpy(hashes).view(_HASHED)

    def convert(self, batch: Batch) -> Array:
        return arrow.view(self.prepare(batch.columns[self.index], None), np.uint64).copy()

    def codes(self) -> Array:
        """Numbers from 0, in order of first occurrence, that are equal where the ids are. Missing values all differ."""
        hashes, scratch = self.whole(), self.table.scratch
        self.forget()
        self._fill_down(hashes)
        for some in spans(len(hashes)):
            gaps = some.start + np.flatnonzero(hashes[some] == 0)
            hashes[gaps] = mixed(~gaps.astype(np.uint64))
        if not repeats(hashes):
            return scratch.keep(row_numbers(len(hashes)))
        codes, sizes = factorised(hashes, scratch)
        firsts, is_first = first_rows(codes, len(sizes)), np.zeros(len(codes), bool)
        is_first[firsts] = True
        return scratch.take(np.cumsum(is_first, dtype=codes.dtype)[firsts] - 1, codes)

    def _fill_down(self, hashes: Array) -> None:
        """Reports and pivot tables write each id once, on the first of its rows."""
        if not len(hashes) or not hashes[0] or 2 * np.count_nonzero(hashes) > len(hashes):
            return
        starts = np.flatnonzero(hashes)
        sizes = np.diff(starts, append=len(hashes))
        if len(starts) < MIN_IDS or repeats(hashes[starts]):
            return
        # Ids that are missing at random leave stretches of far less even lengths.
        is_even = sizes.var() < 0.4 * sizes.mean() * (sizes.mean() - 1)
        if is_even or self.table.reading.group is not None or not self.table.learning:
            hashes[:], self.is_filled_down = np.repeat(hashes[starts], sizes), True
            said = f"Each {self.name!r} is written once, so the blanks below it are taken to belong to it."
            self.table.notices.say("filled down", said, self.name)


def _folded(cells: Cells) -> Cells:
    """Short words of ASCII need only lower case. A long id is cut down to a digest."""
    data, offsets = arrow.text_bytes(cells)
    if (
        data.min(initial=255) > 32
        and data.max(initial=0) < 127
        and np.diff(offsets).max(initial=0) <= _LONGEST_ID
    ):
        whole = arrow.holds(cells, b".,") and pc.any(pc.match_substring_regex(cells, r"[.,]00?$")).as_py()
        if not whole:
            return pc.ascii_lower(cells)
    spellings, rows = arrow.distinct(cells)
    keys = [
        key if len(key) <= _LONGEST_ID else hashlib.blake2b(key.encode(), digest_size=16).hexdigest()
        for key in map(fold, spellings)
    ]
    return arrow.strings(keys).take(arrow.from_numpy(rows))


def _hashes(cells: Cells) -> Array:
    """(rows,) of short text, taken eight bytes at a time."""
    data, offsets = arrow.text_bytes(cells)
    words = np.ndarray(len(data) + 1, "<u8", np.concatenate([data, np.zeros(8, np.uint8)]), strides=(1,))
    lengths, hashes = np.diff(offsets), np.zeros(len(cells), np.uint64)
    lengths[~arrow.mask(cells.is_valid())] = 0
    for start in range(0, int(lengths.max(initial=0)), 8):
        word = words[np.minimum(offsets[:-1] + start, len(data))] & _LOW_BYTES.take(
            lengths - start, mode="clip"
        )
        hashes += mixed(word) * np.uint64(0x9E3779B97F4A7C15 * (start + 1) % (1 << 64))
    return hashes


@lru_cache(maxsize=8)
def _hashes_of(words: frozenset[str]) -> Array:
    return _hashes(_folded(arrow.strings(list(words))))


def group_among(table: Table, ids: dict[int, Array]) -> int | None:
    """The id to keep whole: a person's, or else the finest; or a coarser one that contains it."""
    counts = {index: int(codes.max()) + 1 for index, codes in ids.items()}
    repeating = [index for index in ids if 1 < counts[index] < len(ids[index])]
    if not repeating:
        return None

    def seldom(index: int) -> bool:
        return counts[index] > 0.9 * len(ids[index])

    repeating.sort(key=lambda i: (seldom(i), not names_people(table.names[i]), -counts[i]))
    chosen = repeating[0]
    for index in repeating[1:]:
        chosen = index if determines(ids[chosen], ids[index]) else chosen
    for name in [table.names[i] for i in repeating if not seldom(i) and not determines(ids[i], ids[chosen])][
        :1
    ]:
        table.notices.say(
            "crossed ids",
            f"The id {name!r} repeats across {table.names[chosen]!r}, and a split can keep only one of them "
            f"whole. To choose it, use {setting('group', name)}.",
            name,
        )
    return chosen


def groups_are_classes(groups: Array, labels: Array) -> bool:
    """Whether most rows are of a class that has a single group, which no split can put on both sides.

    groups, labels: (rows,) whole numbers from 0.
    """
    classes = int(labels.max()) + 1
    several = np.zeros(classes, bool)
    several[labels[groups != groups[first_rows(labels, classes) % len(labels)][labels]]] = True
    return bool(np.mean(several[labels]) < 0.5)


def latest_are_unlike(labels: Array) -> bool:
    """Of (rows,) labels from 0 in order of time, whether the latest are of one class, or many of new ones."""
    earlier, latest = np.split(labels, [int((1 - _LATEST) * len(labels))])
    seen = np.zeros(int(labels.max()) + 1, bool)
    seen[earlier] = True
    return bool((latest == latest[0]).all() or np.mean(~seen[latest]) > _MOST_UNSEEN)


def class_by_class(labels: Array) -> bool:
    """Of (rows,) labels from 0 in order of time, whether each class ends before the next begins."""
    return bool(0 < np.count_nonzero(labels[1:] != labels[:-1]) == labels.max())
