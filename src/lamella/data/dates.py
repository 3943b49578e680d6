"""Dates and times as people spell them, and the numbers that a network learns from them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple, get_args
from zoneinfo import ZoneInfo

import numpy as np

from lamella.data.encoders.table import Column
from lamella.data.months import ENGLISH, language_of, month_of
from lamella.data.options import DateOrder
from lamella.data.store import Array, Scratch, spans

DAY = 86_400
FIRST_YEAR = 1940
ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
# An abbreviation that several places use has its commonest meaning. It decides only the order of rows.
_HOURS_AHEAD = {
    -11: "sst", -10: "hst", -9: "akst hdt", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt cot pet",
    -4: "ast edt clt", -3.5: "nst", -3: "adt art brt clst", -2.5: "ndt", -2: "brst", 0: "wet wez",
    1: "cet met mez bst west wesz wat", 2: "cest cedt mest mesz eet oez cat sast", 3: "eest oesz msk eat idt trt",
    4: "gst", 5: "pkt", 5.5: "ist", 5.75: "npt", 7: "ict wib", 8: "awst hkt sgt myt pht wita", 9: "jst kst wit",
    9.5: "acst", 10: "aest", 10.5: "acdt", 11: "aedt", 12: "nzst", 13: "nzdt",
}  # fmt: skip
_ZONES = {name: round(hours * 3600) for hours, names in _HOURS_AHEAD.items() for name in names.split()}
_SERIAL = re.compile(r"\s*\d{5}(?:[.,]\d+)?\s*")
_SERIAL_OF_1970 = 25_569
_ENOUGH_VOTES = 99
_ISO = re.compile(r"\d{4}-\d\d-\d\d|(?:19|20)\d{6}(?:$|T)")
_SPAN = re.compile(r"[-\d]{10}/\d{4}-\d\d-\d\d")
_PLAIN = re.compile(r"(\d+[-/.]\d+[-/.]\d+) (\d\d?):([0-5]\d)(?::([0-5]\d))?")
_CLOCK = re.compile(
    r"(?:^|,? (?:at )?|(?<=\d)t|(?<=[/a-z]\d{4}):)(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?$"
)
_ZONE = re.compile(  # An offset, or else an abbreviation, and whatever names the place after it.
    rf"(?<=[\dm.])(?: ?(?:utc|gmt)? ?([-+])(\d\d?):?(\d\d)?(?: ?[(\[].*[)\]]| [a-z/_]+)?"
    rf"| ?\(?({'|'.join(_ZONES)}|[a-z]{{1,4}}t|uhr)\)?)$"
)
_SHORT_FIRST = re.compile(r"^\D*\d\d?[-/. ]+\d\d?[-/. ]")
_ALL_SHORT = re.compile(r"\s*(\d\d)[-/.]\d\d?[-/.](\d\d?)(?!\d)")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_LAST = re.compile(r"(\d\d:\d\d:\d\d(?: [a-z]{3,4}| [-+]\d{4})?) (\d{4})$")
_WORD = r"[^\W\d_]+"
_FIELDS = re.compile(rf"(\d+|{_WORD})(?:st|nd|rd|th)?[-/., ]+(\d+|{_WORD})(?:(?:st|nd|rd|th)?[-/., ]+(\d+))?")
_UNSPACED = re.compile(r"^(\d\d)([a-z]{3})(\d{4}|\d\d)$")  # As Stata and SAS write them.
_FISCAL = re.compile(r"fy ?'?(?=\d\d)|(?<=^\d{4}) \[yr\d{4}\]$")
_NOT_A_DATE = re.compile(r"\d+[., ]+\d+|\d\.\d+\.\d\d|\d+\.\d\.\d\d|\d+[, ]+\d+[, ]+\d+")
_FILLER = re.compile(  # A weekday, an ordinal's ending, and small words between the fields or after them.
    rf"^{_WORD}(?:-feira)?\.?,? (?:den |le )?(?=\d\d?\S* \D+\d{{4}})|(?<=\d)(?:er|º|°)(?= )| (?:del?|of)(?= )|d['’]"
    r"|(?<=\d)(?: ?[гrр]\.?| года| um| à| a las|\.|[日일月월])$"
)
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_QUARTER, _WEEK = r"(?:q|t|k|qtr ?|quarter )(?P<quarter>[1-4])", r"(?:w|kw|cw|wk|week) ?(?P<week>\d\d?)"
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}[-/ ]?(?:{_QUARTER}|{_WEEK}(?:-?(?P<day>[1-7]))?|m(?P<month>\d\d?)|h(?P<half>[12]))",
        rf"(?:{_QUARTER}|{_WEEK}|h(?P<half>[12]))[-/, ]+{_YEAR}",
        r"q(?P<quarter>[1-4])[-/ ]?'?(?P<year>\d\d|\d{4})",
        r"(?P<quarter>[1-4])\.? ?(?:q|t|quartal)[-/ ]?(?P<year>\d\d|\d{4})",
    )
]
_FISCAL_PERIOD = re.compile(rf"(?P<year>(?:19|20)?\d\d)(?:[-/]\d\d|[-/ ]?{_QUARTER})?")
_PAIRS = [  # What the second number counts, only the column can show.
    re.compile(rf"{_YEAR}[-/._]?(?P<n>\d\d?)"),
    re.compile(rf"(?P<n>\d\d?)[-/.]{_YEAR}"),
    re.compile(r"(?P<n>\d\d)/(?P<year>\d\d)"),
]
_PLACE = re.compile(r"(.*:\d\d) ([A-Z]\w+(?:/[\w-]+)+)")


class Style(NamedTuple):
    """How a column spells its dates.

    order: matters only for the likes of 02/01/24. first_year: of the hundred that two digits stand for.
    period: what the likes of 202312 and 2010/11 count: a year, a quarter, a month or a week.
    wide: also periods, other languages and zones by name, none of which the first edition of the rules knew.
    """

    order: str = "dmy"
    first_year: int = FIRST_YEAR
    language: str = ""
    period: str = ""
    wide: bool = True


def style_of(column: Column, edition: int) -> Style:
    """How a model reads the column. Whether the day or the month comes first, each file has yet to show."""
    order = "ymd" if column.date_order == "ymd" and edition > 1 else "dmy"
    return Style(order, column.first_year, column.language, column.unit, edition > 1)


def parse_moment(text: str, style: Style) -> tuple[float, float] | None:
    """Seconds since 1970 on the clock as it is written, and the seconds by which its zone is ahead of UTC."""
    return (_remembered if len(text) <= len("31/12/2024") else _moment)(text, style)


def _moment(text: str, style: Style) -> tuple[float, float] | None:
    text, zone = text.strip(), 0
    if style.wide and len(text) == 21 and _SPAN.fullmatch(text):  # As pandas writes a week.
        text = text[:10]
    try:
        if _ISO.match(text):
            moment = datetime.fromisoformat(text)
            ahead = moment.utcoffset()
            return moment.replace(tzinfo=UTC).timestamp(), ahead.total_seconds() if ahead else 0
    except ValueError:
        pass
    if plain := _PLAIN.fullmatch(text):  # The commonest spelling, which needs none of the searching below.
        day = _midnight(plain[1], style)
        return (
            None if day is None else (day + int(plain[2]) * 3600 + int(plain[3]) * 60 + int(plain[4] or 0), 0)
        )
    if style.wide and "/" in text and (place := _PLACE.fullmatch(text)):
        return _in_place(parse_moment(place[1], style), place[2])
    text = _YEAR_LAST.sub(r"\2 \1", _WEEKDAY.sub("", " ".join(text.lower().split())))
    clock = _CLOCK.search(text)
    if not clock and style.wide and (named := _ZONE.search(text, max(text.find(":"), 0) or len(text))):
        text, zone = text[: named.start()], _ZONES.get(named[4]) or _offset(*named.groups()[:3])
        clock = _CLOCK.search(text)
    if not clock:
        day = _midnight(text, style)
        return None if day is None else (day, 0)
    day = _midnight(text[: clock.start()], style) if clock.start() else 0.0
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else int(clock[1])
    if day is None or (style.wide and hour > 24 and not clock[3]):  # 59:00 is more likely minutes.
        return None
    zone = _offset(*clock.groups()[4:]) if clock[5] else zone
    return day + hour * 3600 + int(clock[2]) * 60 + float(clock[3] or 0), zone


_remembered = lru_cache(maxsize=1 << 15)(_moment)  # Days recur in every series and file, and times seldom do.


def _in_place(moment: tuple[float, float] | None, name: str) -> tuple[float, float] | None:
    """With the offset that a zone such as Europe/Oslo had then. A mere time of day does not say when."""
    if moment is None or 0 <= moment[0] < DAY:
        return None
    try:
        ahead = ZoneInfo(name).utcoffset(datetime(1970, 1, 1) + timedelta(seconds=moment[0]))
    except (KeyError, ValueError, OSError):
        return None
    return moment[0], moment[1] or (ahead or timedelta()).total_seconds()


def _offset(sign: str | None, hours: str | None, minutes: str | None) -> int:
    return (int(hours or 0) * 3600 + int(minutes or 0) * 60) * (-1 if sign == "-" else 1)


def parse_date(text: str, order: str, wide: bool = True) -> float | None:
    """The instant in seconds since 1970, or None."""
    moment = parse_moment(text, Style(order, wide=wide))
    return None if moment is None else moment[0] - moment[1]


@lru_cache(maxsize=1 << 15)
def _midnight(text: str, style: Style) -> float | None:
    try:
        day = (style.wide and _period(text, style)) or _day(_unfilled(text) if style.wide else text, style)
    except (LookupError, ValueError, OverflowError):
        return None
    return float((day - date(1970, 1, 1)).days * DAY) if day and day.year >= 1000 else None


def _unfilled(text: str) -> str:
    text = _UNSPACED.sub(r"\1-\2-\3", _FILLER.sub("", text))
    return re.sub(r"[年月년월] ?", "-", text).replace("i\u0307", "i")  # From a Turkish İ.


def _day(text: str, style: Style) -> date | None:
    if not (match := _FIELDS.fullmatch(text)) or _NOT_A_DATE.fullmatch(text):
        return None
    fields, order = [field for field in match.groups() if field], style.order
    if len(fields[0]) == 4 and fields[0].isdigit():
        order = "ymd"
    elif len(fields) == 2:
        if fields[0].isdigit() and len(fields[1]) != 4:
            return None
        order = "my"
    elif fields[0].isalpha():
        order = "mdy"
    elif (fields[1].isalpha() and order == "mdy") or (len(fields[2]) == 4 and order == "ymd"):
        order = "dmy" if fields[1].isalpha() else ""
    named = dict(zip(order, fields, strict=False))
    year, day, month = _year(named["y"], style), int(named.get("d", 1)), named["m"]
    if month.isdigit() or year < 1000:
        return date(year, int(month), day)
    return date(year, (month_of(month, style.language) if style.wide else ENGLISH[month]) or 0, day)


def _year(digits: str, style: Style) -> int:
    return style.first_year + (int(digits) - style.first_year) % 100 if len(digits) == 2 else int(digits)


def _period(text: str, style: Style) -> date | None:
    """The first day of a year, a half year, a quarter, a month or an ISO week."""
    patterns = _PERIODS + _PAIRS if style.period else _PERIODS
    # Nothing says when a fiscal year begins, so it goes by its name.
    if (plain := _FISCAL.sub("", text)) != text:
        text, patterns = plain, [*_PERIODS, _FISCAL_PERIOD]
    if not (match := next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)):
        return None
    year, n = _year(match["year"], style), {k: int(v) for k, v in match.groupdict().items() if v}
    if "n" in n:
        if style.period == "year":
            return date(year, 1, 1) if n["n"] == (year + 1) % 100 else None
        # As a number, 2023.10 has lost its 0.
        n[style.period] = n["n"] * (10 if style.period != "quarter" and text[-2:-1] == "." else 1)
    if "week" in n:
        return date.fromisocalendar(year, 1, n.get("day", 1)) + timedelta(weeks=range(-1, 53)[n["week"]])
    return date(year, n.get("month", 3 * n.get("quarter", 1) + 6 * n.get("half", 1) - 8), 1)


def parse_serial(text: str) -> float | None:
    """Seconds since 1970, if the text is a spreadsheet's number for a date from then to 2099."""
    days = float(text.replace(",", ".")) - _SERIAL_OF_1970 if _SERIAL.fullmatch(text) else -1
    return round(days * DAY) if 0 <= days < 130 * 365 else None


def unix_unit(least: float, most: float) -> float | None:
    """How many of these numbers make a second, if they may all count from 1970 to a time from 1990 to 2099."""
    fitting = (unit for unit in (1, 1e3, 1e6, 1e9) if 20 * PERIODS["year"] <= least / unit <= most / unit)
    return next((unit for unit in fitting if most / unit < 130 * PERIODS["year"]), None)


def is_date(text: str, wide: bool = False) -> bool:
    """Whether the text is a date or a time in any order. See `Style` for `wide`: a header may name periods."""
    return any(parse_date(text, order, wide) is not None for order in ORDERS)


def needs_order(text: str, wide: bool = True) -> bool:
    """Whether day first and month first read the text differently."""
    return bool(_SHORT_FIRST.search(text)) and parse_date(text, "dmy", wide) != parse_date(text, "mdy", wide)


def order_shown(values: Iterable[str], wide: bool = True) -> DateOrder | None:
    """The order that most of these dates insist on, if any does. Dots, as in 02.01.2024, mean day first."""
    votes: Counter[DateOrder] = Counter()
    dotted = False
    for text in values:
        valid = [order for order in ORDERS if parse_date(text, order, wide) is not None]
        valid = [order for order in valid if order != "ymd"] or valid
        votes.update(valid if len(valid) == 1 else ())
        dotted = dotted or bool(valid and re.match(r"\s*\d\d?\.", text))
        if votes.total() == _ENOUGH_VOTES:
            break
    return votes.most_common(1)[0][0] if votes else "dmy" if dotted else None


def year_comes_first(values: Iterable[str]) -> bool:
    """Whether, as in 23-01-15, the last field runs through a month's days and the first through a few years."""
    found = [(int(match[1]), int(match[2])) for match in map(_ALL_SHORT.match, values) if match]
    first, last = ({fields[at] for fields in found} for at in (0, 1))
    if len(last) < 20 or min(last) < 1 or not 28 <= max(last) <= 31:
        return False
    return max(first) - min(first) + 1 == len(first) < 20 and first != {1} and max(first) not in (30, 31)


def style_shown(values: Collection[str]) -> Style:
    """The language of these dates, and the period that they count."""
    words = {word for text in values for word in re.findall(_WORD, _unfilled(text.lower().split(":")[0]))}
    named = [word for word in words if len(word) > 2 and not _WEEKDAY.match(f"{word} ")]
    return Style(language=language_of(named), period=period_shown(values))


def period_shown(values: Collection[str]) -> str:
    """The period under which pairs of numbers, such as 202312 or 12.2023, are several and mostly follow each other."""
    texts = [text.strip() for text in values]
    if len(texts) < 3 or not all(map(is_pair, texts)):
        return ""
    if any(len(text) == 5 and text[2] == "/" for text in texts):  # Only these say that 01/21 is no day.
        years = {int(text[-2:]) for text in texts}
        if len(texts) < 12 or (years >= {1, 28} and max(years) < 32):
            return ""
    short = all(len(re.sub(r"\D", "", text)) == 5 for text in texts)
    quarters = short or (
        all(map(str.isdecimal, texts)) and len(texts) > 8
    )  # Or four months a year, for years.
    for period, step in {"year": 366, "quarter": 92, "month": 92, "week": 28}.items():
        days = {_midnight(text, Style(period=period)) for text in texts}
        if None in days or len(days) < 0.98 * len(texts) or (not quarters if period == "quarter" else short):
            continue
        steps = np.diff(sorted(day / DAY for day in days if day is not None))
        if np.median(steps) <= step and (not short or steps.sum() > 366):
            return period
    return ""


def is_pair(text: str) -> bool:
    """Whether the text may be a year and the number of a period."""
    return any(pattern.fullmatch(text) for pattern in _PAIRS)


def are_names(values: Collection[str]) -> bool:
    """Whether these only happen to read as periods, as `Q123` and `Q245` do, or `Pro 13` and `Pro 14` in Czech."""
    if any(re.search(r"(?i)fy|\d{4}|:|\d\D+\d+\D+\d|\d\W+[^\W\d]", text) or is_date(text) for text in values):
        return False
    days = np.unique([seconds // DAY for text in values if (seconds := parse_date(text, "dmy")) is not None])
    return len(days) < 3 or bool(np.median(np.diff(days)) > 184)


def first_year_shown(years: Collection[int]) -> int:
    """Where the hundred years begin that these, of which only two digits are known, lie closest together in."""
    ring = sorted({FIRST_YEAR + (year - FIRST_YEAR) % 100 for year in years})
    gaps = {year: (year - ring[at - 1]) % 100 or 100 for at, year in enumerate(ring)}
    if max(gaps.values()) < 10:  # So many years end near the present.
        now = date.today().year
        return max(
            range(now - 99, now - 110, -1), key=lambda year: gaps.get(_year(str(year)[2:], Style()), 0)
        )
    start = max(gaps, key=gaps.__getitem__)
    if gaps[start] < 2 * gaps[ring[0]]:
        return FIRST_YEAR
    return start if start + (100 - gaps[start]) / 2 < FIRST_YEAR + 100 else start - 100


def date_features(seconds: Any, parts: Sequence[str], offset: float) -> list[Any]:
    """For seconds, as a number or an array: the days since `offset`, and a sine and a cosine for each cycle."""
    features = [(seconds - offset) / DAY] if "trend" in parts else []
    for period in (PERIODS[part] for part in parts if part != "trend"):
        angle = (seconds - np.floor(seconds / period) * period) * (2 * np.pi / period)  # % is far slower.
        features += [np.sin(angle), np.cos(angle)]  # In float64, on whose bits stored fingerprints depend.
    return features


def as_datetimes(seconds: Array, scratch: Scratch) -> Array:
    """Seconds since 1970 as datetime64: to the second, or to the microsecond where they have fractions."""
    fine = any((seconds[some] != np.floor(seconds[some])).any() for some in spans(len(seconds)))
    times = scratch.empty(seconds.shape, np.int64)
    for some in spans(len(seconds)):
        times[some] = np.round(seconds[some] * 1e6) if fine else seconds[some]
    return times.view("datetime64[us]" if fine else "datetime64[s]")
