"""Dates and times as people spell them, and the numbers that a network learns from them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, get_args

import numpy as np

from lamella.data.options import DateOrder
from lamella.data.store import Array, Scratch, spans

DAY = 86_400
ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: i for i, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
_SERIAL = re.compile(r"\s*\d{5}(?:[.,]\d+)?\s*")
_SERIAL_OF_1970 = 25_569
_ENOUGH_VOTES = 99
_ISO = re.compile(r"\d{4}-\d\d-\d\d|(?:19|20)\d{6}(?:$|T)")
_PLAIN = re.compile(r"(\d+[-/.]\d+[-/.]\d+) (\d\d?):([0-5]\d)(?::([0-5]\d))?")
_CLOCK = re.compile(
    r"(?:^|,? (?:at )?|(?<=\d)t|(?<=/\d{4}):)(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?$"
)
_SHORT_FIRST = re.compile(r"^\D*\d\d?[-/. ]+\d\d?[-/. ]")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_LAST = re.compile(r"(\d\d:\d\d:\d\d(?: utc| gmt)?) (\d{4})$")
_FIELDS = re.compile(r"(\d+|[a-z]+)(?:st|nd|rd|th)?[-/., ]+(\d+|[a-z]+)(?:(?:st|nd|rd|th)?[-/., ]+(\d+))?")
_NOT_A_DATE = re.compile(r"\d+[., ]+\d+|\d\.\d+\.\d\d|\d+\.\d\.\d\d|\d+[, ]+\d+[, ]+\d+")


def parse_date(text: str, order: str) -> float | None:
    """Seconds since 1970, or None. `order` matters only for the likes of 02/01/24. A zone converts to UTC."""
    text = text.strip()
    try:
        if _ISO.match(text):
            moment = datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        pass
    if plain := _PLAIN.fullmatch(text):  # The commonest spelling, which needs none of the searching below.
        day = _midnight(plain[1], order)
        return None if day is None else day + int(plain[2]) * 3600 + int(plain[3]) * 60 + int(plain[4] or 0)
    text = _YEAR_LAST.sub(r"\2 \1", _WEEKDAY.sub("", " ".join(text.lower().split())))
    if not (clock := _CLOCK.search(text)):
        return _midnight(text, order)
    day = _midnight(text[: clock.start()], order) if clock.start() else 0.0
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else int(clock[1])
    zone = (int(clock[6] or 0) * 3600 + int(clock[7] or 0) * 60) * (-1 if clock[5] == "-" else 1)
    return None if day is None else day + hour * 3600 + int(clock[2]) * 60 + float(clock[3] or 0) - zone


@lru_cache(maxsize=1 << 15)
def _midnight(text: str, order: str) -> float | None:
    if not (match := _FIELDS.fullmatch(text)) or _NOT_A_DATE.fullmatch(text):
        return None
    fields = [field for field in match.groups() if field]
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
    try:
        year = int(named["y"])
        if len(named["y"]) == 2:
            year += 1900 if year >= 40 else 2000
        month = _MONTHS.get(named["m"]) or int(named["m"])
        moment = datetime(year, month, int(named.get("d", 1)), tzinfo=UTC)
    except (KeyError, ValueError, OverflowError):
        return None
    return moment.timestamp() if year >= 1000 else None


def parse_serial(text: str) -> float | None:
    """Seconds since 1970, if the text is a spreadsheet's number for a date from then to 2099."""
    days = float(text.replace(",", ".")) - _SERIAL_OF_1970 if _SERIAL.fullmatch(text) else -1
    return round(days * DAY) if 0 <= days < 130 * 365 else None


def is_date(text: str) -> bool:
    """Whether the text is a date or a time in any order."""
    return any(parse_date(text, order) is not None for order in ORDERS)


def needs_order(text: str) -> bool:
    """Whether day first and month first read the text differently."""
    return bool(_SHORT_FIRST.search(text)) and parse_date(text, "dmy") != parse_date(text, "mdy")


def order_shown(values: Iterable[str]) -> DateOrder | None:
    """The order that most of these dates insist on, if any does. Dots, as in 02.01.2024, mean day first."""
    votes: Counter[DateOrder] = Counter()
    dotted = False
    for text in values:
        valid = [order for order in ORDERS if parse_date(text, order) is not None]
        valid = [order for order in valid if order != "ymd"] or valid
        votes.update(valid if len(valid) == 1 else ())
        dotted = dotted or bool(valid and re.match(r"\s*\d\d?\.", text))
        if votes.total() == _ENOUGH_VOTES:
            break
    return votes.most_common(1)[0][0] if votes else "dmy" if dotted else None


def date_features(seconds: Any, parts: Sequence[str], offset: float) -> list[Any]:
    """For seconds, as a number or an array: the days since `offset`, and a sine and a cosine for each cycle."""
    features = [(seconds - offset) / DAY] if "trend" in parts else []
    for period in (PERIODS[part] for part in parts if part != "trend"):
        angle = (seconds - np.floor(seconds / period) * period) * (2 * np.pi / period)  # % is far slower.
        features += [np.sin(angle), np.cos(angle)]
    return features


def as_datetimes(seconds: Array, scratch: Scratch) -> Array:
    """Seconds since 1970 as datetime64: to the second, or to the microsecond where they have fractions."""
    fine = any((seconds[some] != np.floor(seconds[some])).any() for some in spans(len(seconds)))
    times = scratch.empty(seconds.shape, np.int64)
    for some in spans(len(seconds)):
        times[some] = np.round(seconds[some] * 1e6) if fine else seconds[some]
    return times.view("datetime64[us]" if fine else "datetime64[s]")
