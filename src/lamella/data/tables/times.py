"""Reading a column of dates, and the column that puts rows in order."""

import re
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from lamella.data.tables.cells import texts, words
from lamella.data.tables.dates import (
    DAY,
    PERIODS,
    as_datetimes,
    is_date,
    needs_order,
    order_shown,
    parse_date,
    parse_serial,
)
from lamella.data.tables.numbers import Numbers
from lamella.data.tables.readers import Reader
from lamella.data.tables.schema import Column, DateOrder, DatePart
from lamella.data.tables.table import Block, Table, setting
from lamella.errors import DataError

_FEWEST_TIMES = 20
_BIRTH_NAME = re.compile(r"birth|geburt|nacimiento|\b(?:born|dob)\b")


class Dates(Reader):
    """Seconds since 1970. `usual` is the order to assume where the file does not show its own."""

    def __init__(self, table: Table, index: int, usual: DateOrder | None = None) -> None:
        super().__init__(table, index)
        self.order, self._usual = table.options.get("date_order"), usual

    def convert(self, block: Block) -> NDArray[Any]:
        if self.order is None:
            cells = texts(block.column(self.index))
            if doubtful := next(filter(needs_order, dict.fromkeys(cells)), None):
                self.order = self._settle(block, cells.index(doubtful))
        return self._each(block, self._parse, "which is not a date")

    def _parse(self, text: str) -> float | None:
        if (seconds := parse_date(text, self.order or "dmy")) is not None:
            return seconds
        if (seconds := parse_serial(text)) is not None:
            name = self.table.names[self.index]
            self.table.notice(f"Read the numbers in {name!r} as a spreadsheet's dates: 45292 is 2024-01-01.")
        return seconds

    def _settle(self, block: Block, row: int) -> DateOrder:
        table = self.table
        shown = order_shown(set(texts(block.column(self.index))))
        shown = shown or order_shown(table.tally([self.index])[self.index])
        shown = shown or order_shown(
            text
            for index in range(len(table.names))
            if isinstance(cells := table.sample.column(index), list) and any(map(needs_order, cells[:20]))
            for text in set(cells)
        )
        if shown and self._usual and shown != self._usual:
            name = table.names[self.index]
            table.notice(f"The dates in {name!r} are in {shown} order; in training they were {self._usual}.")
        if order := shown or self._usual:
            return order
        raise DataError(
            f"{table.cell(block, row, self.index)}, and no date shows whether the day or the month comes "
            f"first. Say which with {setting('date_order', 'dmy')} or {setting('date_order', 'mdy')}."
        )

    def _remedy(self, text: str) -> str:
        if not is_date(text):
            return super()._remedy(text)
        order = self.order or "dmy"
        return f"The order here is {order}. Correct the cell or use {setting('date_order', 'ORDER')}."


def value_reader(table: Table, index: int, column: Column, exact: bool = False) -> Numbers | Dates:
    """The reader of a number or date column. `exact` keeps numbers in float64, without their offset."""
    if column.kind == "date":
        return Dates(table, index, column.date_order)
    return Numbers(table, index, column, exact)


def read_times(reader: Reader) -> NDArray[Any]:
    """The time of each row, as datetime64 or as numbers."""
    table, values = reader.table, reader.take()
    if np.isnan(values).any():
        place = table.locate(reader.index, lambda text: text.strip().lower() in table.value_gaps)
        raise DataError(f"{place}, but every row needs a time to be put in order. Fill it in or remove it.")
    return as_datetimes(values) if isinstance(reader, Dates) else values


def is_log(dates: Dates) -> bool:
    """Whether rows are sorted by these dates, either way, as a log's are. Several logs may follow each other."""
    if _BIRTH_NAME.search(words(dates.table.names[dates.index])):
        return False
    seconds = dates.peek()
    if not (np.abs(seconds) >= 5 * DAY).all() or np.unique(seconds).size < _FEWEST_TIMES:
        return False  # There are gaps, or these are times of day.
    steps = np.sign(np.diff(seconds))
    return bool(abs(steps.sum()) >= 0.8 * np.count_nonzero(steps))


def recurring(column: Column, features: list[Any]) -> tuple[Column, list[Any]]:
    """A date without what no later row can share with these: its trend, and the cycles that they do not span."""
    days, waves = features[0], iter(features[1:])
    span = float(np.nanmax(days) - np.nanmin(days)) * DAY if not np.isnan(days).all() else 0
    pairs = {part: [next(waves), next(waves)] for part in column.parts[1:]}
    if parts := tuple(part for part in pairs if span >= 0.85 * PERIODS[part]):
        return replace(column, parts=parts), [wave for part in parts for wave in pairs[part]]
    return Column(column.name, "dropped", "its dates span no whole day, week or year to learn from"), []


def date_column(reader: Dates, seconds: NDArray[np.float64]) -> Column:
    """A date column: a trend, and the cycles that its values can tell apart."""
    present = seconds[~np.isnan(seconds)]
    parts: list[DatePart] = ["trend"]
    if (np.abs(present) >= 5 * DAY).any():  # Else they are times of day.
        days = np.unique(present // DAY).astype("datetime64[D]")
        monthly = any((edge == edge.astype("datetime64[M]")).all() for edge in (days, days + 1))
        parts += ["year"] if monthly and len(days) > 2 else ["year", "week"]
    if np.unique(present % DAY).size > 1:
        parts.append("day")
    offset = float(present.min() // DAY * DAY) if present.size else 0.0
    name = reader.table.names[reader.index]
    return Column(name, "date", offset=offset, date_order=reader.order, parts=tuple(parts))
