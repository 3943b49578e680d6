"""Series of counts that have no row where the count was 0, as an export of sales has none for a day without any."""

import numpy as np
from msgspec.structs import replace

from lamella.data.encoders.steps import Pace
from lamella.data.store import Array
from lamella.data.tables.pace import Calendar, learn_pace

_FEWEST_ONES = 10
_SHORTEST_PACE = 3600  # Rows that are dated more finely are events, and not totals.


def pace_with_zeros(counts: Array, times: Array, elapsed: Array, within: Array) -> Pace | None:
    """As `learn_pace`, if the counts go down to 1 but never to 0, and the absent rows may well be those zeros."""
    counts = counts[~np.isnan(counts)]
    if counts.min() != 1 or (counts % 1).any():
        return None
    ones, twos, highest = (np.count_nonzero(counts == n) for n in (1, 2, counts.max()))
    if ones < max(_FEWEST_ONES, 0.01 * len(counts)):
        return None
    if highest > max(0.02 * len(counts), 3):  # Ratings and ranks end at a wall, where counts tail off.
        return None
    if (pace := learn_pace(times, elapsed, within, sparse=True)) is None:
        return None
    if not pace.months and pace.seconds < _SHORTEST_PACE:
        return None
    absent = (np.round(Calendar(pace).steps(times, elapsed)[within]) - 1).clip(0).sum()
    is_due = absent >= 0.05 * len(counts) and (ones >= twos or absent <= 1.5 * ones)
    return replace(pace, zeros=True) if is_due else None


def steps_to_the_end(pace: Pace, lasts: Array, pauses: Array | None) -> Array:
    """(series,) how many steps lie between each one's last time and the latest of all.

    With each one's longest of `pauses`, 0 for those that have plainly ended. Their zeros would swamp the scores.
    """
    pairs = np.column_stack([lasts, np.full_like(lasts, lasts.max())]).ravel()
    elapsed = np.diff(pairs) / np.timedelta64(1, "s")
    steps = np.round(Calendar(pace).steps(pairs, elapsed)[::2]).astype(np.int64)
    return steps if pauses is None else np.where(steps > 3 * (pauses + 1), 0, steps)
