"""Which of a stream's rows are held out, decided for each row by itself: by chance, by its group or by its time."""

import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.errors import DataError

MOST_HELD_OUT = 100_000

_FEWEST_GROUPS = 20


class Holdout:
    """A `share` of so many `rows`, of which about `most` are kept. `sample` shows their groups or times, if any.

    how: the rule in words.
    """

    def __init__(self, share: float, rows: int, most: int, sample: Dataset) -> None:
        self._share, self._last, self._kept = min(share, most / rows), None, 1.0
        self.how = "drawn at random"
        if not share or (keys := _keys(sample)) is None:
            return
        self._last, distinct = np.quantile(keys, self._share, method="lower"), np.unique(keys)
        if sample.groups is not None:  # However large they are, the score must not hang on a few.
            self._last = max(self._last, distinct[min(math.ceil(share * len(distinct)), _FEWEST_GROUPS) - 1])
        if self._last == distinct[-1] and len(distinct) > 1:
            self._last = distinct[-2]
        self._kept = min(most / (rows * (keys <= self._last).mean()), 1)
        self.how = "the latest" if sample.groups is None else "whole groups, drawn at random"

    def marks(
        self, piece: Dataset, random: np.random.Generator
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """(rows,) which are not trained on, and which of those are kept."""
        lots = random.random(len(piece))
        if self._last is None:
            return lots < self._share, lots < self._share
        aside = np.asarray(_keys(piece) <= self._last)
        return aside, aside & (lots < self._kept)


def group_lots(ids: list[str | None], seed: int) -> NDArray[np.float64]:
    """(rows,) a number from 0 to 1 that is the same wherever an id occurs. A row without one gets 1."""

    def lot(text: str) -> float:
        digest = hashlib.blake2b(f"{seed}/{text}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / (1 << 48)

    lots = {text: 1.0 if text is None else lot(text) for text in set(ids)}
    return np.fromiter(map(lots.__getitem__, ids), np.float64, len(ids))


def check_settings(holdout: float, buffer: int | None) -> None:
    """Refuse these before any file is read."""
    if not isinstance(holdout, int | float) or not 0 <= holdout < 1:
        raise DataError(f"--holdout (holdout=) is a share from 0 to below 1, such as 0.2, not {holdout!r}.")
    if buffer is not None and (not isinstance(buffer, int) or buffer < 1):
        raise DataError(f"--buffer (buffer=) is a number of rows, from 1 up, not {buffer!r}.")


def _keys(rows: Dataset) -> Any:
    """Those with the lowest are held out. A stream's groups are their `group_lots`."""
    if rows.groups is not None or rows.times is None:
        return rows.groups
    times = rows.times.astype("datetime64[us]") if rows.times.dtype.kind == "M" else rows.times
    return -times.astype(np.float64)
