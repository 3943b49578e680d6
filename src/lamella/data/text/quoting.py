"""Finding texts that hold the whole of another, as a forwarded message does, or one with a signature."""

import numpy as np

from lamella.data.keys import mixed
from lamella.data.store import Array
from lamella.data.text.texts import Prose

_FEWEST_WORDS = 10
_MOST_LONGER = 3
_BASE = 0x9E3779B97F4A7C15


def originals(prose: Prose, rows: Array) -> Array:
    """(rows,) the position of the shortest text that each one quotes, perhaps through others; or else its own.

    Each text is sought by the words in its middle, which are the least likely to be a formula.
    """
    counts, found = prose.codes.counts(rows), np.arange(len(rows))
    long = np.flatnonzero(counts >= _FEWEST_WORDS)
    if len(long) < 2:
        return found
    counts, middles = counts[long], (counts[long] - _FEWEST_WORDS) // 2
    portions, (wholes, anchors) = list(prose.portions(rows[long])), np.empty((2, len(long)), np.uint64)
    hasher = _Hasher(prose, max(int(counts[some].sum()) for some in portions))
    for some in portions:
        starts = hasher.load(rows[long[some]])
        wholes[some] = hasher.of(starts, counts[some])
        anchors[some] = hasher.of(starts + middles[some], _FEWEST_WORDS)
    by_anchor = np.lexsort([counts, anchors])
    anchors, shift = anchors[by_anchor], np.uint64(64 - min(len(long).bit_length() + 5, 28))
    may_be_anchor = np.zeros(1 << 64 - int(shift), bool)  # Nearly all stretches are ruled out at one look.
    may_be_anchor[anchors >> shift] = True
    for some in portions:
        starts = hasher.load(rows[long[some]])
        stretches = hasher.of_all(_FEWEST_WORDS)
        places = np.flatnonzero(may_be_anchor[(stretches >> shift).view(np.int64)])
        quoted = by_anchor.take(np.searchsorted(anchors, stretches[places]), mode="clip")
        within = np.searchsorted(starts, places, "right") - 1
        first, size, own = places - middles[quoted], counts[quoted], counts[some][within]
        fits = (starts[within] <= first) & (first + size <= starts[within] + own)
        fits &= (size < own) & (own <= _MOST_LONGER * size)
        fits[fits] = hasher.of(first[fits], size[fits]) == wholes[quoted[fits]]
        found[long[some][within[fits]]] = long[quoted[fits]]
    while (found != (further := found[found])).any():
        found = further
    return found


class _Hasher:
    """Hashes of any stretch of the words that are loaded, each from two running sums. `most`: of those words."""

    def __init__(self, prose: Prose, most: int) -> None:
        self._prose, self._sums = prose, np.zeros(1, np.uint64)
        self._of_word = mixed(np.arange(1, len(prose.words) + 1, dtype=np.uint64))
        self._powers, self._inverses = (
            np.cumprod(np.full(most, pow(_BASE, sign, 1 << 64), np.uint64)) for sign in (1, -1)
        )

    def load(self, rows: Array) -> Array:
        """Gives where each of the rows starts."""
        codes, counts = self._prose.codes.gathered(rows)
        self._sums = np.append(np.uint64(0), np.cumsum(self._of_word[codes] * self._powers[: len(codes)]))
        return np.asarray(np.cumsum(counts) - counts)

    def of(self, starts: Array, sizes: Array | int) -> Array:
        ends: Array = starts + sizes
        return np.asarray((self._sums[ends] - self._sums[starts]) * self._inverses[starts])

    def of_all(self, size: int) -> Array:
        differences = self._sums[size:] - self._sums[:-size]
        return np.asarray(differences * self._inverses[: len(differences)])
