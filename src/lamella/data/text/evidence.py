"""Whether the words of texts have anything to do with their targets."""

import numpy as np

from lamella.data.dataset import Dataset, labels_of
from lamella.data.keys import midranks
from lamella.data.store import Array
from lamella.data.text.texts import Prose

_MOST_ROWS, _MOST_WORDS, _MOST_CLASSES = 4000, 100_000, 16
_SHUFFLES = 15
_DEVIATIONS = 3.0
_FEWEST_ROWS = 300


def words_tell(data: Dataset) -> bool:
    """Whether texts that share words have targets more alike than shuffled ones. Too few rows cannot deny it."""
    if data.texts is None or "y" not in data.held or len(data) < _FEWEST_ROWS:
        return data.texts is not None
    random = np.random.default_rng(0)
    some = data[np.sort(random.permutation(len(data))[:_MOST_ROWS])]
    if (labels := labels_of(some)) is not None:
        levels = labels.codes % _MOST_CLASSES
    else:
        levels = (midranks(np.asarray(some.y).reshape(len(some), -1)[:, 0]) * 3 // (len(some) + 1)).astype(
            np.intp
        )
    assert some.texts is not None
    return any(_tells(prose, some.texts.rows, levels, random) for prose in some.texts.columns)


def _tells(prose: Prose, rows: Array, levels: Array, random: np.random.Generator) -> bool:
    codes, sizes = prose.codes.gathered(rows)
    pairs = np.unique(codes.astype(np.int64) * len(rows) + np.repeat(np.arange(len(rows)), sizes))
    words, owners = np.divmod(pairs, len(rows))
    counts = np.bincount(words)
    kept = np.flatnonzero(counts[words] > 1)[:_MOST_WORDS]
    words, owners = np.unique(words[kept], return_inverse=True)[1], owners[kept]
    counts, shares = np.bincount(words), np.bincount(levels, minlength=_MOST_CLASSES) / len(levels)

    def disagreement(levels: Array) -> float:
        """Each word's squared distance from the usual shares, in units of what chance gives."""
        seen = np.bincount(words * _MOST_CLASSES + levels[owners], minlength=len(counts) * _MOST_CLASSES)
        off = seen.reshape(-1, _MOST_CLASSES) - counts[:, None] * shares
        # Common words can show more than rare ones, whose noise would otherwise drown them.
        return float((np.square(off).sum(axis=1) / np.sqrt(counts)).sum())

    chance = [disagreement(random.permutation(levels)) for _ in range(_SHUFFLES)]
    return bool(disagreement(levels) > np.mean(chance) + _DEVIATIONS * np.std(chance))
