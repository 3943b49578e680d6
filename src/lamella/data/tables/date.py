"""Reading a column of dates, and the column that puts rows in order."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import words
from lamella.data.dates import (
    DAY,
    PERIODS,
    as_datetimes,
    date_features,
    is_date,
    needs_order,
    order_shown,
    parse_date,
    parse_serial,
)
from lamella.data.encoders.table import Column, DatePart
from lamella.data.keys import few_values
from lamella.data.notices import setting
from lamella.data.options import DateOrder
from lamella.data.source import Batch
from lamella.data.store import Array, spans
from lamella.data.tables.number import without_gaps
from lamella.data.tables.reader import Reader
from lamella.data.tables.table import Table
from lamella.errors import DataError

_FEWEST_TIMES = 20
_BIRTH_NAME = re.compile(r"birth|geburt|nacimiento|\b(?:born|dob)\b")
_DAY_THEN_CLOCK = r"^\d+[-/.]\d+[-/.]\d+ \d\d?:\d\d"


def iso_dates(cells: Cells, gaps: frozenset[str]) -> Cells | None:
    """Text as timestamps, if each cell is a gap or in ISO 8601, and either all have a zone or none has."""
    if (times := arrow.cast_if_all(cells, pa.timestamp("us"))) is not None:
        return times
    cells = without_gaps(cells, gaps)
    casts = (arrow.cast_if_all(cells, pa.timestamp("us", zone)) for zone in (None, "UTC"))
    return next((times for times in casts if times is not None), None)


class Dates(Reader):
    """Seconds since 1970. `usual` is the order to assume where the file does not show its own."""

    def __init__(self, table: Table, index: int, usual: DateOrder | None = None) -> None:
        super().__init__(table, index)
        self.order, self._usual = table.reading.date_order, usual

    def features(self, column: Column, values: Array) -> list[Array]:
        return date_features(values, column.parts, column.offset)

    def prepare(self, cells: Cells, delimiter: str | None) -> Cells:
        if cells.type != arrow.TEXT:
            return cells
        text = without_gaps(cells, self.table.gaps.own) if self.table.gaps.own else cells
        times = iso_dates(text, self.table.gaps.values)
        return cells if times is None else times

    def convert(self, batch: Batch) -> Array:
        cells = self.prepare(batch.columns[self.index], batch.delimiter)
        if pa.types.is_timestamp(cells.type):
            return arrow.floats(cells)
        if self.order is None:
            spellings, rows = arrow.distinct(cells)
            for code in (code for code, text in enumerate(spellings) if needs_order(text)):
                self.order = self._settle(batch, int((rows == code).argmax()))
                break
        if cells.type == arrow.TEXT and (seconds := self._days_and_clocks(cells)) is not None:
            return seconds
        _, values, rows = self._parsed(batch, self._parse, "which is not a date")
        return np.asarray(values[rows])

    def _days_and_clocks(self, cells: Cells) -> Array | None:
        """Nearly every timestamp differs, but their days and their times of day each repeat."""
        cells = without_gaps(cells, self.table.gaps.values)
        if not pc.all(pc.match_substring_regex(cells, _DAY_THEN_CLOCK)).as_py():
            return None
        halves = pc.split_pattern(cells.drop_null(), " ", max_splits=1).flatten()
        seconds, present = np.full(len(cells), np.nan), arrow.mask(cells.is_valid())
        spellings, rows = arrow.distinct(halves)
        values = [_parse_half(text, self.order or "dmy") for text in spellings]
        if None in values:
            return None
        seconds[present] = np.array(values)[rows].reshape(-1, 2).sum(axis=1)
        return seconds

    def _parse(self, text: str) -> float | None:
        if (seconds := parse_date(text, self.order or "dmy")) is not None:
            return seconds
        if (seconds := parse_serial(text)) is not None:
            notice = f"Read the numbers in {self.name!r} as a spreadsheet's dates: 45292 is 2024-01-01."
            self.table.notices.say("serial dates", notice, self.name)
        return seconds

    def _settle(self, batch: Batch, row: int) -> DateOrder:
        table = self.table
        shown = order_shown(arrow.distinct(batch.columns[self.index])[0])
        shown = shown or order_shown(table.tally([self.index])[self.index])
        shown = shown or order_shown(
            text
            for cells in table.sample.columns
            if arrow.is_text(cells) and any(map(needs_order, arrow.texts(cells.slice(0, 20))))
            for text in arrow.distinct(cells)[0]
        )
        if shown and self._usual and shown != self._usual:
            notice = f"The dates in {self.name!r} are in {shown} order; in training they were {self._usual}."
            table.notices.say("date order", notice, self.name)
        if order := shown or self._usual:
            return order
        raise DataError(
            f"{table.cell(batch, row, self.index)}, and no date shows whether the day or the month comes "
            f"first. Say which with {setting('date_order', 'dmy')} or {setting('date_order', 'mdy')}."
        )

    def _remedy(self, text: str) -> str:
        if not is_date(text):
            return super()._remedy(text)
        return f"The order here is {self.order or 'dmy'}. Correct the cell or use {setting('date_order', 'ORDER')}."

    def column(self) -> Column:
        """A trend, and the cycles that the values can tell apart."""
        seconds, parts = self.whole(), list[DatePart](["trend"])
        low, high = float(np.fmin.reduce(seconds)), float(np.fmax.reduce(seconds))
        if max(high, -low) >= 5 * DAY:  # Else they are times of day.
            parts += ["year"] if _are_months(seconds) else ["year", "week"]
        clocks: set[float] = set()
        for some in spans(len(seconds), 4096):
            clocks.update((seconds[some][~np.isnan(seconds[some])] % DAY).tolist())
            if len(clocks) > 1:
                parts.append("day")
                break
        offset = low // DAY * DAY if low == low else 0.0
        return Column(self.name, "date", offset=offset, date_order=self.order, parts=tuple(parts))

    def recurring(self, column: Column) -> Column:
        """Without what no later row can share with these: the trend, and the cycles that they do not span."""
        span = np.fmax.reduce(self.whole()) - np.fmin.reduce(self.whole())
        if parts := tuple(part for part in column.parts[1:] if span >= 0.85 * PERIODS[part]):
            return replace(column, parts=parts)
        return Column(column.name, "dropped", "its dates span no whole day, week or year to learn from")

    def is_log(self) -> bool:
        """Whether rows are sorted by these dates, either way, as a log's are. Several logs may follow each other."""
        seconds = self.whole()
        later, earlier = (
            np.count_nonzero(order(seconds[1:], seconds[:-1])) for order in (np.greater, np.less)
        )
        if abs(later - earlier) < 0.8 * (later + earlier) or _BIRTH_NAME.search(words(self.name)):
            return False
        dated = (
            (seconds >= 5 * DAY) | (seconds <= -5 * DAY)
        ).all()  # With no gaps, and no mere times of day.
        return bool(dated) and few_values(seconds, _FEWEST_TIMES - 1) is None


@lru_cache(maxsize=1 << 17)
def _parse_half(text: str, order: str) -> float | None:
    return parse_date(text, order)


def _are_months(seconds: Array) -> bool:
    """Whether more than two days occur, and all are the first of their month, or all the last."""
    firsts, lasts, seen = True, True, set[int]()
    for some in spans(len(seconds), 4096):
        days = (seconds[some][~np.isnan(seconds[some])] // DAY).astype("datetime64[D]")
        firsts &= bool((days == days.astype("datetime64[M]")).all())
        lasts &= bool((days + 1 == (days + 1).astype("datetime64[M]")).all())
        if not (firsts or lasts):
            return False
        seen.update(days.view(np.int64).tolist() if len(seen) < 3 else ())
    return len(seen) > 2


def read_times(reader: Reader) -> Array:
    """The time of each row, as datetime64 or as numbers."""
    table, values = reader.table, reader.whole()
    if np.isnan(values).any():
        place = table.locate(reader.index, lambda text: text.strip().lower() in table.gaps.values)
        raise DataError(f"{place}, but every row needs a time to be put in order. Fill it in or remove it.")
    return as_datetimes(values, table.scratch) if isinstance(reader, Dates) else values
