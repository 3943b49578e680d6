"""Time zones for whole columns, by Python's own rules. Arrow would need a database that Windows may lack."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from lamella.data.store import Array

_DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The instants that `datetime` can hold in any zone. Beyond them, the offset stays as it is there.
_FIRST, _LAST = (datetime(*day, tzinfo=UTC).timestamp() for day in ((1, 1, 3), (9999, 12, 29)))


def offsets(seconds: Array, zone: ZoneInfo) -> Array:
    """(rows,) int32 seconds by which a zone's clock is ahead of UTC, at instants given in seconds since 1970.

    The zone is asked about each day that occurs, not each row: no clock has changed twice in a day.
    """
    seconds = np.clip(seconds, _FIRST, _LAST)
    days, day_of = _days(seconds)
    before, after, changes = np.array([_on_day(day * _DAY, zone) for day in days], np.int64).reshape(-1, 3).T
    return np.where(seconds < changes[day_of], before[day_of], after[day_of]).astype(np.int32)


def instants(clocks: Array, zone: ZoneInfo, second_time: Array) -> Array:
    """When a zone's clock showed these datetime64 times. One that it skipped gives the moment of the skip.

    second_time: (rows,) for a time that it showed twice, whether the later is meant.
    """
    shown = clocks.astype("M8[s]").view(np.int64)
    before, after = offsets(shown - _DAY, zone), offsets(shown + _DAY, zone)
    fits_before, fits_after = (offsets(shown - ahead, zone) == ahead for ahead in (before, after))
    found = clocks - np.where(fits_after & (second_time | ~fits_before), after, before).astype("m8[s]")
    for row in np.flatnonzero(~fits_before & ~fits_after):
        found[row] = np.datetime64(_on_day(int(shown[row] - after[row]), zone)[2], "s")
    return np.asarray(found)


def _days(seconds: Array) -> tuple[list[int], Array]:
    """Days since 1970 that cover the instants, and each one's place among them. Dense ones need no sorting."""
    days = np.floor(seconds / _DAY).astype(np.int64)
    if len(days) and np.ptp(days) < len(days):
        return list(range(days.min(), days.max() + 1)), days - days.min()
    distinct, places = np.unique(days, return_inverse=True)
    return distinct.tolist(), places


def _on_day(start: int, zone: ZoneInfo) -> tuple[int, int, int]:
    """The offset at an instant and 24 hours later, and the first second that has the later one."""
    before, after = _offset(start, zone), _offset(start + _DAY, zone)
    if before == after:
        return before, after, start
    return (
        before,
        after,
        start + bisect_left(range(_DAY), True, key=lambda at: _offset(start + at, zone) == after),
    )


def _offset(second: int, zone: ZoneInfo) -> int:
    ahead = (_EPOCH + timedelta(seconds=second)).astimezone(zone).utcoffset()
    return int(ahead.total_seconds()) if ahead else 0
