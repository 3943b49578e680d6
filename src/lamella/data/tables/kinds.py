"""Judging what a column holds: numbers, dates, categories or free text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from lamella.data.tables.cells import is_number, quoted, split_unit, texts, words
from lamella.data.tables.dates import is_date, parse_serial
from lamella.data.tables.ids import MIN_IDS, named_as_id
from lamella.data.tables.schema import Kind
from lamella.data.tables.table import Table, kind_setting, setting
from lamella.errors import DataError

_MOST_RANKS = 20
_POSTCODE_NAME = re.compile(r"(?:.* )?(?:zip|zip ?code|post(?:al)? ?code|plz)")
_DATE_NAME = re.compile(r"(?<! to )\b(?:date|datetime|timestamp|fecha)\b|datum\b")  # Not "sales to date".
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
_BOUND = re.compile(r"\s*(?:[<>≤≥]=?\s*\d[\d.,]*|\d+\s*\+)\s*")
_NOTE_NAME = re.compile(r"\b(?:comment|note|description|remark)s?\b")
_PADDED = re.compile(r"\s*0\d+\s*")


def survey(table: Table, indices: Sequence[int]) -> dict[int, Counter[str]]:
    """How often each text occurs in each column: in the sample, or in the file where that shows little."""
    tallies = {index: _present(table, Counter(texts(table.sample.column(index)))) for index in indices}
    thin = [
        index
        for index, tally in tallies.items()
        if (tally.total() < 20 and tally.total() < table.sample.rows)
        or (len(tally) < MIN_IDS and named_as_id(table.names[index]))
    ]
    return tallies | {index: _present(table, tally) for index, tally in table.tally(thin).items()}


def _present(table: Table, tally: Counter[str]) -> Counter[str]:
    return Counter({text: n for text, n in tally.items() if text.strip().lower() not in table.gaps})


def value_kind(table: Table, index: int, tally: Counter[str]) -> Kind:
    """`number`, `date`, `category` or `empty`. A few stray words leave a column of numbers what it is."""
    values = {text: n for text, n in tally.items() if text.strip().lower() not in table.value_gaps}
    if not values:
        return "category" if any(map(str.isalpha, tally)) else "empty"
    strays = [text for text in values if not is_number(text)]
    if (
        index in table.categorical
        or _padded(list(values))
        or _POSTCODE_NAME.fullmatch(words(table.names[index]))
    ):
        return "category"
    if not strays and all(len(text.strip()) == 8 and is_date(text) for text in values):
        return "date"
    if _DATE_NAME.search(words(table.names[index])) and _serial_dates(values):
        return "date"
    ranks = strays and len(values) <= _MOST_RANKS and all(map(_BOUND.fullmatch, strays))  # As 0, 1, 2 and 3+.
    if _mostly(values, strays) and not ranks:
        return "number"
    if _mostly(values, (text for text in values if is_number(text) or not is_date(text))):
        return "date"
    if _measures(values):
        table.measured.add(index)
        return "number"
    if 2 * sum(values[text] for text in strays) < sum(values.values()):
        table.notice(
            f"{table.locate(index, set(strays).__contains__)}. The column mixes numbers with many words, "
            f"so it is not read as numbers. To insist, use {kind_setting(table.names[index], 'number')}."
        )
    return "category"


def _serial_dates(values: Iterable[str]) -> bool:
    """Whether these are a spreadsheet's numbers for dates, perhaps among dates that it could not read."""
    return all(parse_serial(text) is not None if is_number(text) else is_date(text) for text in values)


def _measures(values: dict[str, int]) -> bool:
    """Whether these are many different numbers in one unit, such as `72 kg`."""
    units: Counter[str] = Counter()
    for text, count in values.items() if len(values) > _MOST_RANKS else ():
        number, unit = split_unit(text)
        units[unit if unit and is_number(number) else ""] += count
    return any(unit and count >= 0.9 * units.total() for unit, count in units.items())


def _padded(values: list[str]) -> bool:
    """Whether leading zeros mark these as codes, such as postcodes, and are not a slip in one number."""
    padded = [text.strip() for text in values if _PADDED.fullmatch(text)]
    if not padded:
        return False
    as_long = sum(len(text.strip()) == len(padded[0]) for text in values)
    return len(padded) >= 0.2 * len(values) or as_long >= 0.8 * len(values)


def _mostly(values: dict[str, int], strays: Iterable[str]) -> bool:
    """Whether the strays are few enough to be slips. No more of them are looked at than it takes to tell."""
    wrong, total = 0, sum(values.values())
    for count, text in enumerate(strays, 1):
        wrong += values[text]
        one_word_for_gaps = count <= 2 and len(values) > 20
        if not (wrong <= 0.1 * total or (wrong == 1 and total > 2) or one_word_for_gaps):
            return False
    return True


def time_column(table: Table) -> int | None:
    """The column that plainly puts rows in order: the only one of dates, or one named as a time."""
    tallies = survey(table, range(len(table.names)))
    found = {index: value_kind(table, index, tally) for index, tally in tallies.items()}
    names = {"date", "time", "timestamp", "time step", "timestep", "step", "t"} | (
        {"year"} if len(found) == 2 else set()
    )
    dates = [i for i, kind in found.items() if kind == "date"]
    days = [i for i in dates if not all(map(_TIME_OF_DAY.match, tallies[i]))]
    candidates = (days if len(dates) == 2 and days else dates) or [
        i for i, kind in found.items() if kind == "number" and words(table.names[i]) in names
    ]
    if len(candidates) > 1:
        raise DataError(
            f"{table.name} has several columns of times ({quoted([table.names[i] for i in candidates])}). "
            f"Name the one that puts the rows in order with {setting('time', 'NAME')}."
        )
    return candidates[0] if candidates else None


def run_column(table: Table) -> int | None:
    """The one column that is named as an id of sequences or series and repeats, however few its values."""
    named = [
        i for i, name in enumerate(table.names) if named_as_id(name) or words(name) in ("series", "sequence")
    ]
    found = [index for index, tally in survey(table, named).items() if 2 * len(tally) <= tally.total() > 0]
    if len(found) > 1:
        raise DataError(
            f"{table.name} has several ids that repeat ({quoted([table.names[i] for i in found])}). "
            f"Name the one whose rows belong together with {setting('id', 'NAME')}."
        )
    if found:
        table.notice(f"Rows that share {table.names[found[0]]!r} belong together.")
    return found[0] if found else None


def text_reason(name: str, categories: Sequence[str], rows: int) -> str:
    """Why a column of words is free text, or nothing if it holds categories."""
    if len(categories) == rows >= 10 or (len(categories) > 20 and 2 * len(categories) > rows):
        return f"it is free text or names, with {len(categories):,} distinct values in {rows:,} rows"
    wordy = sum(len(category.split()) for category in categories) >= 3 * len(categories)
    return "it is free text" if wordy and _NOTE_NAME.search(words(name)) else ""
