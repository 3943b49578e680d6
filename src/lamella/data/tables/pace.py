"""The calendar that a series keeps: how far apart its rows are, and when it has none."""

from collections.abc import Callable, Iterator

import numpy as np

from lamella.data.dates import DAY
from lamella.data.encoders.steps import Pace
from lamella.data.store import Array

_WEEK, _MONTH = 7 * DAY, 30.436875 * DAY
_WEEKEND = [2, 3]  # 1970 began on a Thursday.


class Calendar:
    """Counts in the steps of a `Pace`. Times are (rows,) datetime64 on the clock."""

    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self._open = np.ones(round(_WEEK / pace.seconds) if pace.closed else 1, bool)
        for start, stop in pace.closed:
            self._open[start:stop] = False
        self._slots, self._upto = np.flatnonzero(self._open), np.cumsum(self._open)

    def steps(self, times: Array, elapsed: Array) -> Array:
        """(rows - 1,) steps from each time to the next, which is `elapsed` seconds later: 1 where none is absent."""
        if self.pace.months:
            return np.asarray(np.diff(times.astype("M8[M]")).view(np.int64) / self.pace.months)
        slots, moves = self._slot(times[:-1]), elapsed / self.pace.seconds
        whole = np.round(moves).astype(np.int64)
        return np.asarray(
            np.where(whole, self._rank(slots + whole - 1) - self._rank(slots) + 1, 0) + moves - whole
        )

    def after(self, times: Array, steps: Array, history: Array) -> Array:
        """Each time so many steps later. The times of the `history` show on which day of a month."""
        if self.pace.months:
            return _in_months(times, steps * self.pace.months, history)
        slots = self._slot(times)
        weeks, place = np.divmod(self._rank(slots) + steps - 1, len(self._slots))
        moves = (weeks * len(self._open) + self._slots[place] - slots) * self.pace.seconds
        return np.asarray((times + np.round(moves * 1e6).astype("m8[us]")).astype(times.dtype))

    def is_closed(self, times: Array) -> Array:
        """Which of these times the calendar leaves out."""
        return np.asarray(~self._open[self._slot(times) % len(self._open)])

    def _slot(self, times: Array) -> Array:
        return _slots(times, self.pace.seconds) if self.pace.closed else np.zeros(len(times), np.int64)

    def _rank(self, slots: Array) -> Array:
        """How many open slots there are up to and with each."""
        weeks, place = np.divmod(slots, len(self._open))
        return np.asarray(weeks * len(self._slots) + self._upto[place])


def seconds_of(times: Array) -> Array:
    """Since 1970, as float64."""
    return np.asarray((times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def elapsed_between(times: Array, instants: Array) -> Array:
    """(rows - 1,) seconds. Where the clock changes, the less of what it shows and what has passed."""
    shown, passed = (np.diff(own) / np.timedelta64(1, "s") for own in (times, instants))
    return np.where(shown > 0, np.minimum(shown, passed), passed)


def learn_pace(times: Array, elapsed: Array, within: Array, sparse: bool = False) -> Pace | None:
    """The pace that explains the most intervals, if rows keep to one.

    within: (rows - 1,) those inside a series. sparse: most rows may be absent.
    """
    best, most = None, 0.02 if sparse else 1 / 3
    for pace in _candidates(times, elapsed[within], within, sparse) if within.any() else ():
        steps = Calendar(pace).steps(times, elapsed)[within]
        even = np.abs(steps - np.maximum(np.round(steps), 1)) < 0.2
        if even.mean() >= 0.9 and (share := float(np.mean(even & (steps < 1.5)))) > most:
            best, most = pace, share + 0.02
    return best


def _candidates(times: Array, intervals: Array, within: Array, sparse: bool) -> Iterator[Pace]:
    """The likeliest first."""
    sizes, counts = np.unique(intervals, return_counts=True)
    usual = float(sizes[counts.argmax()] if counts.max() > 0.2 * len(intervals) else np.median(intervals))
    if sparse:
        usual = float(sizes[counts >= 0.25 * counts.max()][0])
    if usual >= 27 * DAY and ((sizes % usual).any() or _day_of_month(times)):
        yield Pace(months=round(usual / _MONTH))
    if usual > 0.5 * DAY and abs(usual / DAY - round(usual / DAY)) < 0.1:  # Whatever the time of day.
        usual = float(round(usual / DAY) * DAY)
    for seconds in (usual, DAY) if DAY < usual < _WEEK else (usual,):
        yield Pace(seconds=seconds, closed=_closed(times, seconds, within, 1e-4 if sparse else 0.05))


def _slots(times: Array, seconds: float) -> Array:
    early = 0.1 if seconds < DAY else 0  # A reading may come just before its hour.
    return np.floor(seconds_of(times) / seconds + early).astype(np.int64)


def _closed(times: Array, seconds: float, within: Array, doubt: float) -> tuple[tuple[int, int], ...]:
    """The steps of the week that the series pass again and again, and seldom or never have a row at.

    doubt: how likely chance alone may be to explain one.
    """
    if seconds < 1 or DAY % seconds:
        return ()
    slots, day = _slots(times, seconds), int(DAY // seconds)
    starts, stops = slots[np.append(True, ~within)], slots[np.append(~within, True)] + 1

    closed = np.zeros(7 * day, bool)
    for size in (day, 7 * day):
        seen = np.bincount(slots % size, minlength=size)
        beyond = np.bincount(stops % size, minlength=size) - np.bincount(starts % size, minlength=size)
        passed = (stops // size - starts // size).sum() - np.cumsum(beyond)
        rate = seen / np.maximum(passed, 1)
        rare = rate < 0.2 * rate.max()
        chance = (1 - seen[~rare].sum() / passed[~rare].sum()).clip(
            0
        ) ** passed  # Of being absent every time.
        closed |= np.resize(rare & (passed >= 2) & (chance * size < doubt), 7 * day)
    if not seen.reshape(7, day)[_WEEKEND].any() and passed.reshape(7, day)[_WEEKEND].all():  # Once is enough.
        closed.reshape(7, day)[_WEEKEND] = True
    edges = np.flatnonzero(np.diff(closed, prepend=False, append=False)).tolist()
    return () if closed.all() else tuple(zip(edges[::2], edges[1::2], strict=True))


def _last_days(months: Array) -> Array:
    return np.asarray((months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D"))


def _day_of_month(times: Array) -> Callable[[Array], Array] | None:
    """The rule that gives these days from their months: one day, the last, or the first or last weekday."""
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    nth = (days - months).max()

    rules: list[Callable[[Array], Array]] = [
        _last_days,
        lambda months: np.minimum(months + nth, _last_days(months)),
        lambda months: np.busday_offset(_last_days(months), 0, "backward"),
        lambda months: np.busday_offset(months.astype("M8[D]"), 0, "forward"),
    ]
    shares = [np.mean(rule(months) == days) for rule in rules]
    return rules[np.argmax(shares)] if max(shares) >= 0.8 else None


def _in_months(times: Array, ahead: Array, history: Array) -> Array:
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    later = months + np.asarray(ahead).astype("m8[M]")
    rule = _day_of_month(history)
    day = rule(later) if rule else np.minimum(later + (days - months), _last_days(later))
    return np.asarray(day + (times - days))
