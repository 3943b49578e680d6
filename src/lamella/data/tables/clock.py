"""Finding what puts a table's rows in order of time: one column, or a year and its parts in several."""

import re
from functools import cache, partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from lamella.data import arrow
from lamella.data.cells import words
from lamella.data.dates import DAY, parse_date
from lamella.data.encoders.table import TimeUnit
from lamella.data.keys import repeats
from lamella.data.months import language_of, month_of
from lamella.data.notices import quoted, setting
from lamella.data.options import ColumnKey
from lamella.data.store import Array
from lamella.data.tables.category import Spellings
from lamella.data.tables.detect import kinds_of
from lamella.data.tables.table import Table
from lamella.errors import DataError

_NAMES = {"date", "time", "timestamp", "time step", "timestep", "step", "t"}
_WITH_UNIT = re.compile(
    r"(?:(?:elapsed )?time(?: ?stamp)?|elapsed|t)(?: in)?(?: (?:[mnuµμ]?s|m?secs?|seconds|min|minutes|h|hours))?"
)
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
_FEWEST_STEPS = 10
_MOST_WAYS = 200
# The least value, what the greatest has to reach for a column to be taken for it, and the greatest.
_RANGES = {
    "quarter": (1, 4, 4),
    "month": (1, 12, 12),
    "week": (1, 52, 53),
    "day": (1, 28, 31),
    "hour": (0, 23, 24),
    "minute": (0, 30, 59),
}
_FINER: dict[str, tuple[TimeUnit, ...]] = {
    "year": ("quarter", "month", "week"),
    "month": ("day",),
    "day": ("hour",),
    "hour": ("minute",),
}
_PART = re.compile(r"(?:[qtkmw]|kw|wk|week|qtr|quarter)? ?(\d\d?)(?:\.0|\.? ?(?:q|quartal))?")


class Clock(NamedTuple):
    """The column of the time, and the columns by name that make it finer, as the month does a year."""

    column: int | None = None
    parts: tuple[tuple[str, TimeUnit], ...] = ()


def _time_column(table: Table, owners: Array) -> int | None:
    """The column that plainly puts rows in order: the only one of dates, or one of numbers named as a time."""
    kinds = kinds_of(table)
    dates = [i for i, kind in kinds.items() if kind == "date"]
    # A fiscal period mostly stands beside a finer time.
    fiscal = [i for i in dates if any("fy" in text.lower() for text in _spellings(table, i))]
    dates = [i for i in dates if i not in fiscal] or [
        i
        for i in fiscal
        if not repeats(arrow.codes(table.sample.columns[i]) * np.int64(len(owners)) + owners)
    ]
    days = [i for i in dates if not all(map(_TIME_OF_DAY.match, filter(None, _spellings(table, i))))]
    candidates = (days if len(dates) == 2 and days else dates) or [
        i for i, kind in kinds.items() if kind == "number" and words(table.names[i]) in _NAMES
    ]
    return _only(table, candidates)


def find_clock(
    table: Table, time: ColumnKey | None, id: ColumnKey | None, target: ColumnKey | None, series: bool
) -> Clock:
    """The time that the user named, or else the one that the values show. In a series no time occurs twice."""
    if time is False:
        return Clock()
    owner = None if id is None else table.index(id)
    free = [
        i
        for i in range(len(table.names))
        if i not in (owner, None if target is None else table.index(target))
    ]
    owners = np.zeros(table.sample.rows, int) if owner is None else arrow.codes(table.sample.columns[owner])
    column = _time_column(table, owners) if time is None else table.index(time)
    # The one column is what there is to learn from; and without an id, the steps of a sequence lie side by side.
    if len(table.names) - (owner is not None) < 2 or (owner is None and not series):
        return Clock(column)
    if column is None and not series:
        column = _stopwatch(table, free, owners)
    found = _calendar(table, free, owners, column, series)
    if way := _fiscal_order(table, found, owners):
        cause = (
            f"{table.names[found.column or 0]!r} is no calendar year, since it does not change with January"
        )
        if way < 0 or time is not None:
            raise DataError(
                f"{table.name}: {cause}. Add a column of dates, or put the oldest rows first and name no time."
            )
        table.notices.say("fiscal", f"{cause}, so it does not put the rows in order.")
        return Clock(column)
    if found.column is None:
        found = Clock(_countdown(table, free, owners) if column is None and series else column)
    if series and found.column is not None and (found.parts or column is None):
        names = quoted([table.names[found.column], *dict(found.parts)])
        table.notices.say(
            "time", f"Put the rows in order of {names}. For the file's order, use --no-time (time=False)."
        )
    return found


def is_stopwatch(name: str) -> bool:
    """Whether a column is called `Time (s)` or the like. Such times may be what was measured, as in a race."""
    return words(name) not in _NAMES and bool(_WITH_UNIT.fullmatch(words(name)))


def _stopwatch(table: Table, free: list[int], owners: Array) -> int | None:
    """One that runs one way in each sequence, and so is not each step's duration."""
    order = np.argsort(owners, kind="stable")
    within = np.diff(owners[order]) == 0
    for index in free if within.sum() >= _FEWEST_STEPS else ():
        if is_stopwatch(table.names[index]) and (values := _numbers(table, index)) is not None:
            steps = np.diff(values[order])[within]
            if (steps > 0).all() or (steps < 0).all():
                return index
    return None


def _fiscal_order(table: Table, clock: Clock, owners: Array) -> int:
    """1 or -1 if the rows go month by month, up or down, and their year changes within the calendar's. Else 0."""
    if clock.column is None or not clock.parts or clock.parts[0][1] not in ("month", "quarter"):
        return 0
    (name, unit), order = clock.parts[0], np.argsort(owners, kind="stable")
    year, part = _numbers(table, clock.column), _sampled_parts(table, table.index(name))
    assert year is not None and part is not None
    count, within = _RANGES[unit][2], np.diff(owners[order]) == 0
    years_on, parts_on = np.diff(year[order])[within], np.diff(part[order])[within]
    for way in (1, -1):
        steady = np.isin(parts_on * way % count, (0, 1)).mean() >= 0.9 and years_on.any()
        if steady and (parts_on[years_on != 0] == way).all() and np.isin(years_on, (0, way)).all():
            return way
    return 0


def _only(table: Table, candidates: list[int]) -> int | None:
    if len(candidates) > 1:
        raise DataError(
            f"{table.name} has several columns of times ({quoted([table.names[i] for i in candidates])}). "
            f"Name the one that puts the rows in order with {setting('time', 'NAME')}."
        )
    return candidates[0] if candidates else None


def _spellings(table: Table, index: int) -> list[str]:
    return arrow.distinct(table.sample.columns[index].slice(0, 100))[0]


def _numbers(table: Table, index: int) -> Array | None:
    cells = table.sample.columns[index]
    numbers = arrow.cast_if_all(arrow.as_text(cells), arrow.REAL) if arrow.is_text(cells) else cells
    return None if numbers is None or hasattr(numbers.type, "unit") else arrow.floats(numbers)


def _calendar(table: Table, free: list[int], owners: Array, named: int | None, series: bool) -> Clock:
    """Of the ways to read columns as a year or a day and its parts, the one that best tells the rows apart."""
    ways = [(Clock(i), *start, True) for i in free if (start := _start(table, i, i == named)) is not None]
    parts, best, score = cache(partial(_sampled_parts, table)), Clock(), (0.0, 0.0)
    for clock, unit, times, whole in islice(ways, _MOST_WAYS):  # It grows as it is gone through.
        used = [clock.column, *(table.index(name) for name, _ in clock.parts)]
        apart, dense = _fit(times, owners)
        # A time that rows share is refused later. But years in no order may be any whole numbers.
        telling = apart > 0.99 or (series and (clock.parts or (times[1:] <= times[:-1]).all()))
        if whole and telling and dense >= 0.6 and named in (None, *used) and (apart, dense) > score:
            best, score = clock, (apart, dense)
        for finer, index in product(_FINER.get(unit, ()) if apart < 1 else (), free):
            if index in used or (values := parts(index)) is None:
                continue
            # A few months will do, if days follow.
            if (whole := _runs_through(values, finer)) or finer == "month":
                more = Clock(clock.column, (*clock.parts, (table.names[index], finer)))
                if not np.isnat(refined := refine(times, values, finer)).any():
                    ways.append((more, finer, refined, whole))
    return best


def _start(table: Table, index: int, named: bool) -> tuple[str, Array] | None:
    """The sample's years, or for the column of the time, its days if they recur."""
    if (values := _numbers(table, index)) is not None and (
        (values >= 1600) & (values <= 2200) & (values % 1 == 0)
    ).all():
        return "year", years(values)
    if not named or not (spellings := _spellings(table, index)) or any(":" in text for text in spellings):
        return None
    spellings, rows = arrow.distinct(table.sample.columns[index])
    for order in ("dmy", "mdy") if 2 * len(spellings) <= len(rows) else ():
        if None not in (days := [parse_date(text, order) for text in spellings]):
            return "day", (np.array(days) // DAY).astype("M8[D]")[rows]
    return None


def _fit(times: Array, owners: Array) -> tuple[float, float]:
    """The share of rows that have a time to themselves, and the share of the steps between those that are the least."""
    order = np.lexsort([times, owners])
    steps = np.diff(times.view(np.int64)[order])[np.diff(owners[order]) == 0]
    if not (moves := steps[steps > 0]).size:
        return 0.0, 0.0
    least = 1 if times.dtype == "M8[Y]" else moves.min()
    return len(moves) / len(steps), float(np.mean(moves == least))


def _runs_through(values: Array, unit: TimeUnit) -> bool:
    """Whether the values go to the end of the unit, unlike the numbers of a few shops, or are its opening hours."""
    low, high = values.min(), values.max()
    if unit == "minute":
        return bool(low == 0 and high >= _RANGES[unit][1])
    return bool(low < high and (high >= _RANGES[unit][1] or (unit == "hour" and low >= 5)))


def _sampled_parts(table: Table, index: int) -> Array | None:
    cells = table.sample.columns[index]
    if len(_spellings(table, index)) > 60:
        return None
    spellings, rows = arrow.distinct(cells)
    values = _parts(spellings) if len(spellings) <= 120 else None
    return None if values is None or (values < 0).any() else values[rows]


def _parts(spellings: list[str]) -> Array:
    """The numbers in `7`, `Q3` and `Juli`, or -1."""
    texts = [text.strip().lower().removesuffix(".") for text in spellings]
    language = language_of(filter(str.isalpha, texts))
    return np.array(
        [
            int(match[1])
            if (match := _PART.fullmatch(text))
            else (text.isalpha() and month_of(text, language)) or -1
            for text in texts
        ]
    )


def years(values: Array) -> Array:
    """Whole numbers as datetime64."""
    return (values - 1970).astype(np.int64).astype("M8[Y]")


def refine(times: Array, values: Array, unit: TimeUnit) -> Array:
    """Years, months, days or hours, each with the next part. NaT where there is no such time."""
    low, _, high = _RANGES[unit]
    valid = (values >= (0 if unit == "week" else low)) & (values <= high)
    if unit == "week":  # Which begins on Monday. The first holds 4 January.
        first = np.busday_offset(times.astype("M8[D]") + np.timedelta64(3, "D"), 0, "backward", "Mon")
        refined = first + (7 * (values - 1)).astype("m8[D]")
    else:
        code = {"day": "D", "hour": "h", "minute": "m"}.get(unit, "M")
        passed = (values - low) * (3 if unit == "quarter" else 1)
        refined = times.astype(f"M8[{code}]") + passed.astype(f"m8[{code}]")
        valid &= unit != "day" or refined.astype("M8[M]") == times
    return np.where(valid, refined, np.array("NaT", refined.dtype))


def read_parts(table: Table, times: Array, parts: list[tuple[int, TimeUnit]]) -> Array:
    """(rows,) datetime64 in seconds, from each row's year or day and the columns that hold its parts."""
    readers = [Spellings(table, index) for index, _ in parts]
    table.read(readers)
    times = times if times.dtype.kind == "M" else years(times)
    for reader, (index, unit) in zip(readers, parts, strict=True):
        spellings, rows = list(reader.spellings), reader.whole()
        times = refine(times, _parts(spellings)[rows], unit)
        for row in np.flatnonzero(np.isnat(times))[:1]:
            raise DataError(
                f"{table.locate(index, spellings[rows[row]].__eq__)}, which is no {unit} of the time in every "
                "row that has it. Correct it or remove the row."
            )
    return times.astype("M8[s]")


def _countdown(table: Table, free: list[int], owners: Array) -> int | None:
    """A column that falls by even steps, as the number of the period does with the newest first."""
    order = np.argsort(owners, kind="stable")
    within, falling, rising = np.diff(owners[order]) == 0, list[int](), list[int]()
    numbers = {index: values for index in free if (values := _numbers(table, index)) is not None}
    # Unless the target was named, the only numbers are the target.
    alone = len(numbers) == 1 and len(free) + bool(owners.any()) == len(table.names)
    dated = [index for index, values in numbers.items() if values.min() >= 1600]  # Years, days or seconds.
    for index, values in numbers.items() if within.sum() >= _FEWEST_STEPS and not alone else ():
        usual = np.median(steps := np.diff(values[order])[within])
        even = (steps * usual > 0).all() and np.mean(np.abs(steps / usual - 1) < 0.2) >= 0.7
        if even and (index in dated or abs(usual) == 1):
            (falling if usual < 0 else rising).append(index)
    if any(index in dated for index in falling + rising):  # Beside those, a mere count says nothing.
        falling, rising = ([index for index in found if index in dated] for found in (falling, rising))
    return _only(table, sorted(falling[:1] + rising[:1])) if falling else None
