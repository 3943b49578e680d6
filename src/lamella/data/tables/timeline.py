"""The times of series: with a place for each row that is absent, and going on past the end."""

from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from lamella.data.dates import DAY
from lamella.data.encoders.steps import Pace, Windows
from lamella.data.encoders.table import TableEncoder
from lamella.data.notices import quoted, setting
from lamella.data.store import Array
from lamella.data.tables.encode import match_columns
from lamella.data.tables.pace import Calendar, elapsed_between, learn_pace
from lamella.data.tables.runs import Runs
from lamella.data.tables.table import Table
from lamella.data.tables.zeros import pace_with_zeros, steps_to_the_end
from lamella.errors import DataError
from lamella.labels import counted

_MOST_ZEROS = 1000  # In a row. Unlike missing values, they are learned from.
_AS_ZEROS = (
    "a count of 0, since no row of training had 0 in {!r}. For a count that is unknown, add a row that leaves it "
    "empty."
)
_LACKS_ZEROS = (
    "{!r} is never 0, and some times have no row. If those are its zeros, the forecasts are too high: add their "
    "rows, with what is known of them."
)


class Timeline(NamedTuple):
    """instants, clocks, absent: for each entry of `runs.order`, where an absent row repeats the row before it.

    paced: (runs,) those that keep to the `pace`.
    """

    runs: Runs
    instants: Array
    clocks: Array
    absent: Array
    pace: Pace | None
    paced: Array

    def for_splits(self) -> Array:
        """The clocks, unless they would put the rows in another order than the instants do."""
        if self.clocks is self.instants:
            return self.clocks
        clocks = self.clocks[np.lexsort([self.clocks, self.instants])]
        return self.instants if (clocks[1:] < clocks[:-1]).any() else self.clocks

    def forecast(self, first: Array, steps: Array) -> Array:
        """(windows, steps) the clocks of these steps of each forecast, which count from 0 and rise."""
        runs, horizon = self.runs, int(steps[-1]) + 1
        spans = np.empty((len(first), len(steps)), self.clocks.dtype)
        bounds = np.searchsorted(first - 1, [*runs.starts, len(self.clocks)])
        calendar = self.pace and Calendar(self.pace)
        for run, (start, length) in enumerate(zip(runs.starts, runs.lengths, strict=True)):
            if (mine := slice(bounds[run], bounds[run + 1])).stop > mine.start:
                known = self.clocks[start : start + length]
                if calendar and self.paced[run]:
                    later = calendar.after(known[-1:].repeat(horizon), np.arange(1, horizon + 1), known)
                else:
                    later = _continued(known, horizon)
                spans[mine] = np.concatenate([known, later])[first[mine, None] - start + steps]
        return spans


def timeline(
    table: Table, runs: Runs, steps: Windows, schema: TableEncoder, targets: Array, forecast: bool
) -> Timeline:
    """Of rows that are sorted. In training, the pace is learned from them and their `targets`."""
    instants = clocks = runs.steps if runs.times is None else runs.times[runs.order]
    if runs.clocks is not None and runs.clocks is not runs.times:
        clocks = runs.clocks[runs.order]
    within = runs.steps[1:] > 0
    if (repeated := runs.ties).size:
        advice = (
            f"If the table holds several, name the column that tells them apart with {setting('id', 'NAME')}."
        )
        raise DataError(
            f"{_places(table, schema, runs.order[repeated[0] :][:2])}: the time occurs twice in one series. "
            + (advice if table.learning else "Give one row for each time.")
        )
    pace, absent, paced = steps.pace, np.zeros(len(clocks), bool), np.zeros(len(runs.names), bool)
    elapsed = elapsed_between(clocks, instants) if clocks.dtype.kind == "M" else np.diff(clocks)
    if table.learning and clocks.dtype.kind == "M":
        pace = pace_with_zeros(targets, clocks, elapsed, within)
        if pace and steps.ahead:  # What is known ahead would be missing just where the target is 0.
            table.notices.say("zeros", _LACKS_ZEROS.format(schema.target))
            pace = None
        pace = pace or learn_pace(clocks, elapsed, within)
    if pace is None:
        _notice_skips(
            table, int((elapsed[within] > 1.5 * _usual(elapsed[within])).sum()) if within.any() else 0
        )
        return Timeline(runs, instants, clocks, absent, None, paced)
    moves = np.where(within, np.round(Calendar(pace).steps(clocks, elapsed)), 0).astype(np.int64)
    # A series with a pace of its own, such as a weekly one among daily ones, is left as it is.
    paced = (np.bincount(runs.owners[1:], moves == 1, len(paced)) > 0) | (runs.lengths < 4)
    if pace.zeros:  # Rare counts need never fall on adjacent days.
        paced |= (np.gcd.reduceat(np.append(moves, 0), runs.starts) == 1) | (runs.lengths < 8)
    pace = _checked(table, pace, runs, clocks, moves, paced)
    lacking = np.append(np.maximum(moves - 1, 0), 0) * paced[runs.owners]
    if pace.zeros:
        lasts = runs.starts + runs.lengths - 1
        pauses = None if forecast else np.maximum.reduceat(lacking, runs.starts)
        lacking[lasts] = steps_to_the_end(pace, clocks[lasts], pauses) * paced
    elif table.learning and _windows_without(lacking, steps.horizon) < 0.1 * (len(clocks) - steps.horizon):
        pace = replace(pace, fills=False)
    line = Timeline(runs, instants, clocks, absent, pace, paced)
    if not (pace.fills and lacking.any()):
        _notice_skips(table, int(np.count_nonzero(lacking)))
        return line
    meaning = _AS_ZEROS.format(schema.target) if pace.zeros else "rows of missing values."
    table.notices.say("absent", f"Took {counted(int(lacking.sum()), 'absent time')} for {meaning}")
    return _filled(line, Calendar(pace), lacking, steps)


def _checked(table: Table, pace: Pace, runs: Runs, clocks: Array, moves: Array, paced: Array) -> Pace:
    """A model counts its seasons in rows, so rows at another pace than its own would get wrong forecasts."""
    sooner = np.bincount(runs.owners[1:], (moves == 0) & (runs.steps[1:] > 0), len(paced))
    closed = np.bincount(runs.owners, Calendar(pace).is_closed(clocks), len(paced))
    # Of a week that has gained one day, a seventh of the rows are new.
    faults = {
        "lie closer together": 3 * sooner > runs.lengths,
        "lie further apart": ~paced,
        "include days or hours that those left out": (10 * closed > runs.lengths) & (closed > 2),
    }
    astray = np.any(list(faults.values()), axis=0)
    if table.learning:
        return replace(pace, strict=not astray.any())
    if astray.any():
        which = f" of {quoted(runs.names[astray].tolist())}" if len(runs.names) > 1 else ""
        fault = next(words for words, found in faults.items() if found.any())
        text = f"The rows of training were {_interval(pace)} apart, and the rows{which} here {fault}."
        if pace.strict and 2 * runs.lengths[astray].sum() > len(clocks):
            raise DataError(f"{table.name}: {text} Give rows at that pace, or train a new model on these.")
        table.notices.say("pace", f"{text} Their forecasts may be far off.")
    return pace


def _interval(pace: Pace) -> str:
    if pace.months:
        return counted(pace.months, "month")
    for unit, seconds in (("day", DAY), ("hour", 3600), ("minute", 60)):
        if pace.seconds % seconds == 0:
            return counted(int(pace.seconds // seconds), unit)
    return f"{pace.seconds:g} s"


def _places(table: Table, schema: TableEncoder, rows: Array) -> str:
    """`sales.csv, line 7, column 'day' holds '16/04/2025', as does sales.csv, line 9`, for two rows' numbers."""
    assert schema.time
    (batch, row), (later, other) = table.found_at(rows.tolist())
    index = match_columns(table.heading, schema)[schema.time.name]
    return f"{table.cell(batch, row, index)}, as does {later.place(other)}"


def _notice_skips(table: Table, count: int) -> None:
    if count:
        notice = f"Time skips ahead in {counted(count, 'place')}. Windows count rows, and run across those."
        table.notices.say("skips", notice)


def _windows_without(lacking: Array, horizon: int) -> int:
    """How many stretches of `horizon` rows have none absent among them."""
    lengths = np.diff(np.flatnonzero(lacking), prepend=-1, append=len(lacking) - 1)
    return int(np.maximum(lengths - horizon + 1, 0).sum())


def _filled(line: Timeline, calendar: Calendar, lacking: Array, steps: Windows) -> Timeline:
    """lacking: (rows,) how many are absent after each. Of a long break, only those that a window reaches are added."""
    runs, reach = line.runs, steps.horizon + steps.window
    added = np.minimum(lacking, max(reach, _MOST_ZEROS) if calendar.pace.zeros else reach)
    before = np.repeat(np.arange(len(added)), added + 1)
    ahead = np.arange(len(before)) - np.repeat(np.cumsum(added + 1) - added - 1, added + 1)
    ahead += np.where(ahead > steps.horizon, (lacking - added)[before], 0)
    absent, clocks = ahead > 0, line.clocks[before]
    clocks[absent] = calendar.after(clocks[absent], ahead[absent], line.clocks)
    instants = clocks if line.instants is line.clocks else clocks + (line.instants - line.clocks)[before]
    runs = runs._replace(lengths=np.add.reduceat(added + 1, runs.starts), order=runs.order[before])
    return line._replace(runs=runs, instants=instants, clocks=clocks, absent=absent)


def _usual(intervals: Array) -> Any:
    return np.sort(intervals)[(len(intervals) - 1) // 2]


def _continued(times: Array, count: int) -> Array:
    """Without a pace: by the usual interval."""
    ahead = np.arange(1, count + 1)
    if len(times) < 2:
        return np.repeat(times, count)
    for shift in (np.timedelta64(0, "D"), np.timedelta64(1, "D")) if times.dtype.kind == "M" else ():
        months = (times + shift).astype("datetime64[M]")  # The first days of months, then the last.
        if (months == times + shift).all():
            return np.asarray((months[-1] + ahead * _usual(np.diff(months))).astype(times.dtype) - shift)
    return np.asarray(times[-1] + ahead * _usual(np.diff(times)))
