"""The hour that a clock without a zone shows twice when summer time ends."""

import zoneinfo
from datetime import datetime, timedelta

import numpy as np

from lamella.data import zones
from lamella.data.store import Array

_HOUR, _NO_TIME = np.timedelta64(1, "h"), np.timedelta64(0, "s")


def unfolded(times: Array, within: Array) -> Array | None:
    """Instants for sorted times, if in some zone the clock went back at each one that repeats.

    within: (rows - 1,) the steps that stay in one series. The first time keeps its value.
    """
    steps = np.diff(times)
    again = np.append(False, within & (steps == _NO_TIME))
    moves = steps[within & ~again[1:]]
    if not (again.any() and moves.size) or np.median(moves) > _HOUR:
        return None
    if ((times[again] + 2 * _HOUR).astype("M8[h]").view(np.int64) % 24 > 6).any():  # It happens at night.
        return None
    # A row may be named for the end of its hour.
    for early in (np.timedelta64(0, "s"), np.timedelta64(1, "s")):
        clocks = times - early
        repeats = np.unique(clocks[again].astype("M8[m]")).tolist()
        for name in sorted(zoneinfo.available_timezones()):
            if "/" in name and all(_goes_back(zoneinfo.ZoneInfo(name), at) for at in repeats):
                instants = zones.instants(clocks, zoneinfo.ZoneInfo(name), again)
                order = np.lexsort([instants, np.append(0, np.cumsum(~within))])
                if (np.diff(instants[order])[within] > _NO_TIME).all():
                    return np.asarray(instants + (times[0] - instants[0]))
    return None


def _goes_back(zone: zoneinfo.ZoneInfo, at: datetime) -> bool:
    before, after = (at.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    return before > after
