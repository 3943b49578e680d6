"""Lengths of time as people spell them, in seconds."""

import math
import re
from collections.abc import Collection
from statistics import median

from lamella.data.dates import DAY

UNITS = ("m:ss", "h:mm")
"""The `unit` of a column of durations says what two fields, as in 59:00, stand for."""

_N = r"(\d+(?:[.,]\d+)?)"
_COLONS = re.compile(r"(?:([-+]?\d+) ?d(?:ays?)?,? )?([-+]?)(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?")
_LETTERS = re.compile(
    rf"(-?)(?:p(?=.*[dt]))?(?:{_N} ?d(?:ays?)?)?[t, ]*(?:{_N} ?h(?:ours?|rs?)?)?[, ]*"
    rf"(?:{_N} ?m(?:in(?:ute)?s?)?)?[, ]*(?:{_N} ?s(?:ec(?:ond)?s?)?)?"
)


def parse_duration(text: str, unit: str) -> float | None:
    """The seconds in `1:01:00`, `59:00`, `2 days 03:00:00`, `1h 30m` or `PT90M`, or None."""
    text = text.strip().lower()
    if match := _COLONS.fullmatch(text):
        days, sign, first, second, third, fraction = match.groups()
        seconds = int(first) * 60 + int(second)
        if third or days or (unit == "h:mm" and not fraction):
            seconds = seconds * 60 + int(third or 0)
        return int(days or 0) * DAY + float(f"{sign}{seconds}.{(fraction or '.0')[1:]}")
    if (match := _LETTERS.fullmatch(text)) and any(counts := match.groups()[1:]):
        total = sum(
            float(n.replace(",", ".")) * size for n, size in zip(counts, (DAY, 3600, 60, 1), strict=True) if n
        )
        return -total if match[1] else total
    return None


def unit_shown(values: Collection[str]) -> str:
    """One of `UNITS` if nearly all of these can be durations, or else nothing."""
    found, strays = {}, 0
    for text in values:
        if (seconds := parse_duration(text, "m:ss")) is not None:
            found[text.strip().lower()] = abs(seconds)
        elif (strays := strays + 1) > 0.1 * len(values):
            return ""
    # 5m alone may be metres.
    if not any(":" in text or text[0] == "p" or len(re.findall(_N, text)) > 1 for text in found):
        return ""
    short = [seconds for text, seconds in found.items() if text.count(":") == 1 and seconds]
    full = [seconds for text, seconds in found.items() if text.count(":") == 2 and seconds]
    # Two fields are what brings them nearer to the cells that have three.
    return "h:mm" if short and full and median(full) / median(short) > math.sqrt(60) else "m:ss"


def are_durations(values: Collection[str]) -> bool:
    """Whether these are durations, and cannot be times of day."""
    if not (unit := unit_shown(values)):
        return False
    cells = [text.strip() for text in values if parse_duration(text, unit) is not None]
    if unit == "m:ss" and {1, 2} <= {text.count(":") for text in cells}:
        return True
    # A day has hours past 9, though a log may not have come to them yet.
    if len(cells) >= 10 and all(re.match(r"\d:\d\d:", text) for text in cells) and cells != sorted(cells):
        return True
    return not all(re.fullmatch(r"(?:[01]?\d|2[0-4]):\d\d(?::\d\d(?:\.\d+)?)?", text) for text in cells)
