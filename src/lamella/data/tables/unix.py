"""Unix times: numbers that count seconds since 1970, or their thousandths and so on. 0 stands for never."""

import math
import re
import time

import numpy as np
import pyarrow as pa

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import parse_number
from lamella.data.dates import PERIODS, unix_unit
from lamella.data.store import Array
from lamella.data.tables.number import plain_numbers

_TO_THE_HOUR = r"\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])(?:[01]\d|2[0-4])"
_SPELLED = re.compile(rf"\s*(?:(?:19|20){_TO_THE_HOUR}|{_TO_THE_HOUR}[0-5]\d)\s*")
_YEARS_AHEAD = 10


def seconds_of(cells: Cells, gaps: frozenset[str]) -> Array | None:
    """(rows,) to the microsecond, if all cells are Unix times of one unit, or missing."""
    is_numeric = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    numbers = cells if is_numeric else plain_numbers(cells, ".", gaps) if cells.type == arrow.TEXT else None
    if numbers is None:
        return None
    values = arrow.floats(numbers)
    known = values[np.abs(values) > 0]
    if (unit := unix_unit(known.min(), known.max()) if len(known) else 1) is None:
        return None
    return np.round(np.where(values == 0, np.nan, values) / unit * 1e6) / 1e6


def parse(text: str) -> float | None:
    """The same for one cell."""
    if not (number := parse_number(text, ".")):
        return None if number is None else math.nan
    return number / unit if (unit := unix_unit(number, number)) else None


def spell_hours(cells: Cells) -> bool:
    """Whether the numbers are all like 2024030512 or 2403051230, and so only look like Unix times."""
    return all(map(_SPELLED.fullmatch, arrow.texts(cells.drop_null().slice(0, 1000))))


def are_times(cells: Cells, gaps: frozenset[str]) -> bool:
    """Whether to take these for Unix times unasked. Durations in nanoseconds would reach far into the future."""
    if (seconds := seconds_of(cells, gaps)) is None or spell_hours(cells):
        return False
    return bool(np.fmax.reduce(seconds) < time.time() + _YEARS_AHEAD * PERIODS["year"])
