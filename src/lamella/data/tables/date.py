"""Reading a column of dates, and the column that puts rows in order."""

import re
from collections.abc import Callable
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
    FIRST_YEAR,
    ORDERS,
    PERIODS,
    Style,
    as_datetimes,
    date_features,
    first_year_shown,
    needs_order,
    order_shown,
    parse_moment,
    parse_serial,
    style_of,
    style_shown,
    year_comes_first,
)
from lamella.data.encoders.table import Column, DatePart
from lamella.data.keys import few_values
from lamella.data.notices import setting
from lamella.data.options import DateOrder
from lamella.data.source import Batch
from lamella.data.store import Array, spans
from lamella.data.tables import unix
from lamella.data.tables.number import without_gaps
from lamella.data.tables.reader import CORRECT, Reader
from lamella.data.tables.table import Table
from lamella.errors import DataError, Remedy

_FEWEST_TIMES = 20
_MOST_JUDGED = 2_000
_SHORT = re.compile(r"\s*\d\d[-/.]\d\d?[-/.]\d\d?(?!\d)")
_BIRTH_NAME = re.compile(r"birth|geburt|nacimiento|\b(?:born|dob)\b")
_DAY_THEN_CLOCK = r"^\d+[-/.]\d+[-/.]\d+ \d\d?:\d\d"
_WORDED_DAY_THEN_CLOCK = r"^(?P<day>[^:]+[ -]\d{4}),? (?P<clock>\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?)$"


def iso_dates(cells: Cells, gaps: frozenset[str]) -> Cells | None:
    """Text as timestamps, if each cell is a missing value or in ISO 8601, and either all have a zone or none has."""
    if (times := arrow.cast_if_all(cells, pa.timestamp("us"))) is not None:
        return times
    cells = without_gaps(cells, gaps)
    casts = (arrow.cast_if_all(cells, pa.timestamp("us", zone)) for zone in (None, "UTC"))
    return next((times for times in casts if times is not None), None)


class Dates(Reader):
    """Seconds since 1970 on the clock as it is written, or in the first edition of the rules, in UTC.

    saved: the column in training. Its order is assumed where the file does not show its own.
    """

    def __init__(self, table: Table, index: int, saved: Column | None = None) -> None:
        super().__init__(table, index)
        self._usual, self._learning = saved.date_order if saved else None, saved is None
        self._style = style_of(saved, table.edition) if saved else Style()
        self.order = table.reading.date_order or ("ymd" if self._style.order == "ymd" else None)
        self._zones: list[
            Array | None
        ] = []  # For each batch, the seconds by which its clocks are ahead of UTC.
        self._styled, self._short_years = not self._learning, False

    def features(self, column: Column, values: Array) -> list[Array]:
        return date_features(values, column.parts, column.offset)

    def prepare(self, cells: Cells, delimiter: str | None) -> Cells:
        """Timestamps; or with zones, a struct of the timestamps in UTC and the seconds that they are ahead by."""
        times, text = cells, None
        if cells.type == arrow.TEXT:
            text = without_gaps(cells, self.table.gaps.own) if self.table.gaps.own else cells
            if (times := iso_dates(text, self.table.gaps.values)) is None:
                return cells
        if not (getattr(times.type, "tz", None) and self._style.wide):
            return times
        ahead = arrow.ahead_of_utc(times) if text is None else _offsets(text)
        return pa.StructArray.from_arrays([times, arrow.from_numpy(ahead)], ["utc", "ahead"])

    def add(self, batch: Batch) -> None:
        seconds, ahead = self._moments(batch)
        if ahead is not None and not self._style.wide:
            seconds, ahead = seconds - ahead, None
        self.kept.append(self.table.scratch.keep(seconds))
        self._zones.append(self.table.scratch.keep(ahead) if ahead is not None and ahead.any() else None)

    def forget(self) -> None:
        super().forget()
        self._zones = []

    def whole(self) -> Array:
        seconds = super().whole()
        if self._short_years:  # Only all of them show their century.
            self._short_years = False
            years = {year for some in spans(len(seconds)) for year in _years(seconds[some])}
            if not (first := first_year_shown(years)) <= min(years) <= max(years) < first + 100:
                self._style = self._style._replace(first_year=first)
                self.forget()
                self.table.read([self])
        return super().whole()

    @property
    def zoned(self) -> bool:
        """Whether any clock so far differs from UTC."""
        return any(ahead is not None for ahead in self._zones)

    def instants(self) -> Array:
        """(rows,) seconds since 1970 in UTC. A time without a zone is taken as it stands."""
        seconds = self.whole()
        if not self.zoned:
            return seconds
        scratch, pairs = self.table.scratch, zip(self.kept, self._zones, strict=True)
        return scratch.joined([scratch.keep(own - (0 if ahead is None else ahead)) for own, ahead in pairs])

    def _moments(self, batch: Batch) -> tuple[Array, Array | None]:
        cells = self.prepare(batch.columns[self.index], batch.delimiter)
        if pa.types.is_timestamp(cells.type):
            return arrow.floats(cells), None
        if pa.types.is_struct(cells.type):
            ahead = arrow.view(cells.field("ahead"), np.int32)
            return arrow.floats(cells.field("utc")) + ahead, ahead
        if (seconds := self._unix_seconds(batch, cells)) is not None:
            return seconds, None
        if not self._styled:
            self._learn_style(cells)
        if self.order is None:
            spellings, rows = arrow.distinct(cells)
            for code in (code for code, text in enumerate(spellings) if needs_order(text, self._style.wide)):
                self.order = self._settle(batch, int((rows == code).argmax()))
                break
        self._style = self._style._replace(order=self.order or "dmy")
        if cells.type == arrow.TEXT and (moments := self._days_and_clocks(cells)) is not None:
            return moments.real.copy(), moments.imag.astype(np.int32)
        zones: dict[str, float] = {}

        def parse(text: str) -> float | None:
            seconds, zones[text] = parse_moment(text, self._style) or (self._serial(text), 0)
            return seconds

        spellings, values, rows = self._parsed(batch, parse, "which is not a date")
        return values[rows], np.array([zones.get(text, 0) for text in spellings], np.int32)[rows]

    def _unix_seconds(self, batch: Batch, cells: Cells) -> Array | None:
        gaps = self.table.gaps.values
        if not self._style.wide or unix.seconds_of(cells.drop_null().slice(0, 3), gaps) is None:
            return None
        if self._learning and unix.spell_hours(self.table.sample.columns[self.index]):
            return None
        if (seconds := unix.seconds_of(cells, gaps)) is not None:
            return seconds
        _, values, rows = self._parsed(batch, unix.parse, "which is not a date")
        return np.asarray(values[rows])

    def _learn_style(self, cells: Cells) -> None:
        spellings = arrow.distinct(self.table.sample.columns[self.index])[0]
        spellings = [*dict.fromkeys(spellings[:_MOST_JUDGED] + arrow.texts(cells.slice(0, 20)))]
        spellings = [text for text in spellings if text.strip().lower() not in self.table.gaps.values]
        if not spellings:
            return
        self._styled, self._style = True, style_shown(spellings)
        if not self._style.period and all(re.fullmatch(r"\s*\d{6}\s*", text) for text in spellings):
            self._style = self._style._replace(period="month")  # Too few to show it, but said to be dates.
        if self.order is None and year_comes_first(
            arrow.distinct(cells)[0] if _SHORT.match(spellings[0]) else ()
        ):
            self.order = "ymd"
        styles = [self._style._replace(order=self.order or order) for order in ("dmy", "mdy")]
        self._short_years = any(
            parse_moment(text, style) != parse_moment(text, style._replace(first_year=FIRST_YEAR + 400))
            for text in spellings[-20:]
            for style in styles
        )

    def _days_and_clocks(self, cells: Cells) -> Array | None:
        """Nearly every timestamp differs, but days and times of day each repeat."""
        cells = without_gaps(cells, self.table.gaps.values)
        if pc.all(pc.match_substring_regex(cells, _DAY_THEN_CLOCK)).as_py():
            halves = pc.split_pattern(cells.drop_null(), " ", max_splits=1).flatten()
            days, clocks = slice(0, None, 2), slice(1, None, 2)
        elif pc.all(pc.match_substring_regex(cells, _WORDED_DAY_THEN_CLOCK)).as_py():
            halves = arrow.joined(pc.extract_regex(cells.drop_null(), _WORDED_DAY_THEN_CLOCK).flatten())
            days, clocks = slice(len(halves) // 2), slice(len(halves) // 2, None)
        else:
            return None
        spellings, rows = arrow.distinct(halves)
        if None in (values := list(map(_half_parser(self._style), spellings))):
            return None
        moments, parsed = np.full(len(cells), np.nan, complex), np.array(values)
        moments[arrow.mask(cells.is_valid())] = parsed[rows[days]] + parsed[rows[clocks]]
        return moments

    def _serial(self, text: str) -> float | None:
        if (seconds := parse_serial(text)) is not None:
            notice = f"Read the numbers in {self.name!r} as a spreadsheet's dates: 45292 is 2024-01-01."
            self.table.notices.say("serial dates", notice, self.name)
        return seconds

    def _settle(self, batch: Batch, row: int) -> DateOrder:
        table, wide = self.table, self._style.wide
        shown = order_shown(arrow.distinct(batch.columns[self.index])[0], wide)
        shown = shown or order_shown(table.tally([self.index])[self.index], wide)
        shown = shown or order_shown(
            text
            for cells in table.sample.columns
            if arrow.is_text(cells) and any(map(needs_order, arrow.texts(cells.slice(0, 20))))
            for text in arrow.distinct(cells)[0]
        )
        if shown and self._usual and shown != self._usual:
            notice = f"The dates in {self.name!r} are in {shown} order; in training they were {self._usual}."
            table.notices.say("date order", notice, self.name)
        if not shown:  # Only beside other files does that matter.
            table.notices.count("order assumed", self.name, 0)
        if order := shown or self._usual:
            return order
        remedy = Remedy(
            "Write it with the year first, as 2024-01-31.",
            f"Say which with {setting('date_order', 'dmy')} or {setting('date_order', 'mdy')}.",
        )
        fault = "and no date shows whether the day or the month comes first"
        raise table.refusal(batch, row, self.index, fault, remedy)

    def _remedy(self, text: str) -> Remedy | None:
        if not any(parse_moment(text, self._style._replace(order=order)) for order in ORDERS):
            return super()._remedy(text)
        cells = arrow.distinct(self.table.sample.columns[self.index])[0]
        dates = [text, *(cell for cell in cells if parse_moment(cell, self._style))]
        fits = [o for o in ORDERS if all(parse_moment(date, self._style._replace(order=o)) for date in dates)]
        found = f"The order here is {self.order or 'dmy'}."
        option = f"{found} Correct the cell or use {setting('date_order', fits[0])}." if fits else None
        return Remedy(f"{found} {CORRECT}", option)

    def spelling(self) -> Column:
        """What it takes to read the column again. Two digits will stand for the year nearest to these."""
        seconds, style = self.whole(), self._style
        years = _years(np.array([np.fmin.reduce(seconds), np.fmax.reduce(seconds)])) or [FIRST_YEAR + 49]
        return Column(
            self.name,
            "date",
            date_order=self.order,
            unit=style.period,
            first_year=(min(years) + max(years)) // 2 - 49,
            language=style.language,
            zoned=self.zoned,
        )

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
        return replace(self.spelling(), offset=offset, parts=tuple(parts))

    def recurring(self, column: Column) -> Column:
        """Without what no later row can share with these: the trend, and the cycles that they do not span."""
        span = np.fmax.reduce(self.whole()) - np.fmin.reduce(self.whole())
        if parts := tuple(part for part in column.parts[1:] if span >= 0.85 * PERIODS[part]):
            return replace(column, parts=parts)
        return Column(column.name, "dropped", "its dates span no whole day, week or year to learn from")

    def is_log(self) -> bool:
        """Whether rows are sorted by these dates, either way, as a log's are. Several logs may follow each other."""
        seconds = self.instants()
        later, earlier = (
            np.count_nonzero(order(seconds[1:], seconds[:-1])) for order in (np.greater, np.less)
        )
        if abs(later - earlier) < 0.8 * (later + earlier) or _BIRTH_NAME.search(words(self.name)):
            return False
        dated = (
            (seconds >= 5 * DAY) | (seconds <= -5 * DAY)
        ).all()  # With no gaps, and no mere times of day.
        return bool(dated) and few_values(seconds, _FEWEST_TIMES - 1) is None


@lru_cache(maxsize=4)
def _half_parser(style: Style) -> Callable[[str], complex | None]:
    """The clock and the zone as one complex number, which NumPy takes in far faster than a pair."""

    def parse(text: str) -> complex | None:
        return complex(*moment) if (moment := parse_moment(text, style)) else None

    return lru_cache(maxsize=1 << 17)(parse)


def _offsets(cells: Cells) -> Array:
    """(rows,) int32 seconds, of text that Arrow has read as ending in Z, +01, +0100 or +01:00."""
    data, offsets = arrow.text_bytes(pc.ascii_rtrim_whitespace(cells))
    ends, ahead = offsets[1:], np.zeros(len(cells), np.int32)
    left = np.flatnonzero((np.diff(offsets) > 13) & (data.take(ends - 1, mode="clip") != ord("Z")))
    for size in (6, 5, 3):
        sign = 44 - data[ends[left] - size].astype(np.int32)  # The comma lies between + and -.
        rows, end = left[signed := np.abs(sign) == 1], ends[left[signed]]
        hours, minutes = (
            data[at].astype(np.int32) * 10 + data[at + 1] - 528 for at in (end - size + 1, end - 2)
        )
        ahead[rows], left = sign[signed] * (hours * 3600 + (minutes * 60 if size > 3 else 0)), left[~signed]
    return ahead


def _years(seconds: Array) -> list[int]:
    days = np.unique(seconds[~np.isnan(seconds)] // DAY).astype("datetime64[D]")
    return list((np.unique(days.astype("datetime64[Y]")).view(np.int64) + 1970).tolist())


def _are_months(seconds: Array) -> bool:
    """Whether more than two days occur, and all are the first of their month, or all the last."""
    firsts, lasts, seen = True, True, set[int]()
    for some in spans(len(seconds), 4096):
        days = (seconds[some][~np.isnan(seconds[some])] // DAY).astype("datetime64[D]")
        firsts &= bool((days == days.astype("datetime64[M]")).all())
        following = days + np.timedelta64(1, "D")
        lasts &= bool((following == following.astype("datetime64[M]")).all())
        if not (firsts or lasts):
            return False
        seen.update(days.view(np.int64).tolist() if len(seen) < 3 else ())
    return len(seen) > 2


def read_times(reader: Reader) -> Array:
    """The instant of each row, as datetime64 or as numbers."""
    table, values = reader.table, reader.whole()
    if np.isnan(values).any():
        place = table.locate(reader.index, lambda text: text.strip().lower() in table.gaps.values)
        raise DataError(f"{place}, but every row needs a time to be put in order. Fill it in or remove it.")
    return as_datetimes(reader.instants(), table.scratch) if isinstance(reader, Dates) else values
