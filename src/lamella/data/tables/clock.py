"""Finding what puts a table's rows in order of time: one column, or a year and its parts in several."""

import re
from typing import NamedTuple

import numpy as np

from lamella.data import arrow
from lamella.data.cells import words
from lamella.data.dates import DAY, Style, parse_moment
from lamella.data.encoders.table import TimeUnit
from lamella.data.months import language_of, month_of
from lamella.data.notices import quoted, setting
from lamella.data.options import ColumnKey
from lamella.data.store import Array
from lamella.data.tables.category import Spellings
from lamella.data.tables.detect import kinds_of
from lamella.data.tables.table import Table
from lamella.errors import DataError

_NAMES = {"date", "time", "timestamp", "time step", "timestep", "step", "t"}
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
_FEWEST_STEPS = 10
_RANGES = {
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "hour": (0, 24),
    "minute": (0, 59),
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


def _time_column(table: Table) -> int | None:
    """The column that plainly puts rows in order: the only one of dates, or one of numbers named as a time."""
    kinds = kinds_of(table)
    dates = [i for i, kind in kinds.items() if kind == "date"]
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
    column = _time_column(table) if time is None else table.index(time)
    owner = None if id is None else table.index(id)
    free = [
        i
        for i in range(len(table.names))
        if i not in (owner, None if target is None else table.index(target))
    ]
    owners = np.zeros(table.sample.rows, int) if owner is None else arrow.codes(table.sample.columns[owner])
    # The one column is what there is to learn from; and without an id, the steps of a sequence lie side by side.
    if len(table.names) - (owner is not None) < 2 or (owner is None and not series):
        return Clock(column)
    found = _calendar(table, free, owners, column, series)
    if found.column is None:
        found = Clock(_countdown(table, free, owners) if column is None and series else column)
    if series and found.column is not None and (found.parts or column is None):
        names = quoted([table.names[found.column], *dict(found.parts)])
        table.notices.say(
            "time", f"Put the rows in order of {names}. For the file's order, use --no-time (time=False)."
        )
    return found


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
    ways = [
        (Clock(index), *start)
        for index in free
        if (start := _start(table, index, index == named)) is not None
    ]
    if not ways:
        return Clock()
    parts = {index: found for index in free if (found := _sampled_parts(table, index)) is not None}
    best, score = Clock(), (0.0, 0.0)
    for clock, unit, times in ways:  # It grows as it is gone through.
        used = [clock.column, *(table.index(name) for name, _ in clock.parts)]
        apart, dense = _fit(times, owners)
        fits = dense >= 0.6 if clock.parts or clock.column != named else unit == "year"
        if fits and named in (None, *used) and (apart > 0.99 or series) and (apart, dense) > score:
            best, score = clock, (apart, dense)
        for finer in _FINER.get(unit, ()) if apart < 1 else ():
            for index, values in parts.items():
                if index not in used and _runs_through(values, finer):
                    more = Clock(clock.column, (*clock.parts, (table.names[index], finer)))
                    if not np.isnat(refined := refine(times, values, finer)).any():
                        ways.append((more, finer, refined))
    # A year that many rows share, with nothing to tell them apart, may be any other whole number.
    return best if best.parts or score[0] > 0.99 else Clock()


def _start(table: Table, index: int, named: bool) -> tuple[str, Array] | None:
    """The sample's years, or for the column of the time, its days if they recur."""
    if (values := _numbers(table, index)) is not None and (
        (values >= 1600) & (values <= 2200) & (values % 1 == 0)
    ).all():
        return "year", years(values)
    if not named or not (spellings := _spellings(table, index)) or any(":" in text for text in spellings):
        return None
    spellings, rows = arrow.distinct(table.sample.columns[index])
    for style in (Style("dmy"), Style("mdy")) if 2 * len(spellings) <= len(rows) else ():
        if len(days := [m[0] // DAY for text in spellings if (m := parse_moment(text, style))]) == len(
            spellings
        ):
            return "day", np.array(days).astype("M8[D]")[rows]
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
    """Whether the values keep to the unit's range, and go on far enough in it to be no other small number."""
    low, high = _RANGES[unit]
    return bool(values.min() >= low and 0.7 * high < values.max() <= high and values.min() < values.max())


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
    low, high = _RANGES[unit]
    valid = (values >= low) & (values <= high)
    if unit == "week":  # Which begins on Monday. The first holds 4 January.
        first = np.busday_offset(times.astype("M8[D]") + 3, 0, "backward", "Mon")
        refined = first + 7 * (values - 1)
        valid &= (refined + 3).astype("M8[Y]") == times
    else:
        code = {"day": "D", "hour": "h", "minute": "m"}.get(unit, "M")
        refined = times.astype(f"M8[{code}]") + (values - low) * (3 if unit == "quarter" else 1)
        valid &= unit != "day" or refined.astype("M8[M]") == times
    return np.where(valid, refined, np.datetime64("NaT"))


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
    for index, values in numbers.items() if within.sum() >= _FEWEST_STEPS and not alone else ():
        usual = np.median(steps := np.diff(values[order])[within])
        if (steps * usual > 0).all() and np.mean(np.abs(steps / usual - 1) < 0.2) >= 0.7:
            (falling if usual < 0 else rising).append(index)
    return _only(table, sorted(falling[:1] + rising[:1])) if falling else None
