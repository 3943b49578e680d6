"""Judging what a column holds: numbers, dates, categories, ids or free text."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from lamella.data.tables.cells import fold, is_number, quoted, split_unit, texts
from lamella.data.tables.dates import DAY, PERIODS, is_date
from lamella.data.tables.readers import Dates
from lamella.data.tables.schema import Column, DatePart, Kind
from lamella.data.tables.table import Table, kind_setting, setting
from lamella.errors import DataError

_MOST_RANKS = 20
_MIN_PEOPLE = 20

MIN_IDS = 5
"""An id with fewer values than this is a category: too few groups to split by."""

_PERSON = "client|customer|individual|participant|patient|person|speaker|student|subject|user"
_ENTITY = (
    f"(?:{_PERSON}|account|case|cust|device|emp|employee|household|invoice|member|order|passenger|record|"
    "respondent|row|sample|serial|session)"
)
_NUMBERED = "(?:acct|booking|claim|contract|kunden|loan|phone|policy|ticket|transaction)"
_ID_NAME = re.compile(
    rf"(?:.* )?(?:id|identifier|pid|uid|uuid|guid|mrn|ssn|iban)|id .*|unnamed 0|rownames?|"
    rf"(?:{_ENTITY}|{_NUMBERED}) ?(?:id|no|nr|nbr|num|number|nummer|ref)|{_ENTITY} ?(?:code|key)"
)
_PERSON_NAME = re.compile(_PERSON)
_PERSON_IN_WORDS = re.compile(rf"(?:{_PERSON}|employee|member)(?: ?name)?|(?:.* )?e ?mail(?: address)?")
_OF_PERSON = re.compile(rf"\b(?:{_PERSON}|cust|emp|employee|member|kunden|mrn|ssn|e ?mail)(?:\b|id|n[aoru])")
_LOOKUP_NAME = re.compile(
    r"(?:.* )?(?:type|category|class|status|source|channel|method|reason|level|grade|disposition|brand|currency|"
    r"language|gender|race|department|dept|position|role|country|region|state|city) ?id"
)
_POSTCODE_NAME = re.compile(r"(?:.* )?(?:zip|zip ?code|post(?:al)? ?code|plz)")
_COUNTER_NAME = re.compile("|index|idx|no|nr|s no|sr no|sl no")
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
_BOUND = re.compile(r"\s*(?:[<>≤≥]=?\s*\d[\d.,]*|\d+\s*\+)\s*")
_NOTE_NAME = re.compile(r"\b(?:comment|note|description|remark)s?\b")
_PADDED = re.compile(r"\s*0\d+\s*")


def words(name: str) -> str:
    """`PassengerId` as `passenger id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def survey(table: Table, indices: Sequence[int]) -> dict[int, Counter[str]]:
    """How often each text occurs in each column: in the sample, or in the file where that shows little."""
    tallies = {index: _present(table, Counter(texts(table.sample.column(index)))) for index in indices}
    thin = [
        index
        for index, tally in tallies.items()
        if (tally.total() < 20 and tally.total() < table.sample.rows)
        or (len(tally) < MIN_IDS and _named_as_id(table.names[index]))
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
    ranks = strays and len(values) <= _MOST_RANKS and all(map(_BOUND.fullmatch, strays))  # As 0, 1, 2 and 3+.
    if _mostly(values, strays) and not ranks:
        return "number"
    if _mostly(values, [text for text in values if is_number(text) or not is_date(text)]):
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


def _mostly(values: dict[str, int], strays: list[str]) -> bool:
    wrong, total = sum(values[text] for text in strays), sum(values.values())
    one_word_for_gaps = len(strays) <= 2 and len(values) > 20
    return wrong <= 0.1 * total or (wrong == 1 and total > 2) or one_word_for_gaps


def _named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(words(name)) or _PERSON_NAME.fullmatch(words(name)))


def names_people(name: str) -> bool:
    """Whether an id with this name stands for people, whose rows are the most alike."""
    return bool(_OF_PERSON.search(words(name)))


def is_lookup(name: str, tally: Counter[str]) -> bool:
    """Whether a column named as an id holds the codes of categories, as `payment_type_id` does."""
    if _LOOKUP_NAME.fullmatch(words(name)) and 2 * len(tally) <= tally.total():
        return True
    return words(name).endswith(" id") and len(tally) < min(MIN_IDS, tally.total())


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
        i for i, name in enumerate(table.names) if _named_as_id(name) or words(name) in ("series", "sequence")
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


def id_reason(table: Table, index: int, kind: Kind, tally: Counter[str]) -> str:
    """Why a column is taken for an id, or nothing if it is not."""
    whole = all(value.isdecimal() and len(value) < 40 for value in map(fold, tally))
    measured = index in table.measured
    if kind == "empty" or index in table.categorical or (kind == "number" and not whole and not measured):
        return ""
    values, total, name = [fold(text) for text in tally], tally.total(), table.names[index]
    coded = all(re.search(r"\d", value) and " " not in value for value in values)
    people = kind == "category" and len(values) >= _MIN_PEOPLE and _PERSON_IN_WORDS.fullmatch(words(name))
    named = people or _ID_NAME.fullmatch(words(name)) or (_PERSON_NAME.fullmatch(words(name)) and coded)
    if named and (len(values) >= MIN_IDS or len(values) == total > 1):
        return "its name marks it as an id"
    if total < 20 or kind == "date" or measured:
        return ""
    if kind == "category":
        return "its codes are mostly distinct, like ids" if coded and 2 * len(values) > total else ""
    numbers = [int(value) for value in values]
    unnamed = _COUNTER_NAME.fullmatch(words(name)) or (table.header and index == 0 and name == "column 0")
    counter = unnamed or (
        _counts_up(numbers) and (numbers[0] <= 1 or numbers[-1] > 2200)
    )  # Not years or ages.
    if len(table.names) > 2 and len(numbers) == total and counter:
        return "it counts the rows"
    unrounded = sum(number % 10 == 0 for number in numbers) < 0.3 * len(numbers)
    if index == 0 and not table.header and len(values) > 0.8 * total and min(numbers) >= 10_000 and unrounded:
        return "it comes first and holds long, mostly distinct whole numbers, like ids"
    return ""


def _counts_up(numbers: list[int]) -> bool:
    return all(b - a == 1 for a, b in pairwise(numbers))


def text_reason(name: str, categories: Sequence[str], rows: int) -> str:
    """Why a column of words is free text, or nothing if it holds categories."""
    if len(categories) == rows >= 10 or (len(categories) > 20 and 2 * len(categories) > rows):
        return f"it is free text or names, with {len(categories):,} distinct values in {rows:,} rows"
    wordy = sum(len(category.split()) for category in categories) >= 3 * len(categories)
    return "it is free text" if wordy and _NOTE_NAME.search(words(name)) else ""


def recurring(column: Column, features: list[Any]) -> tuple[Column, list[Any]]:
    """A date without what no later row can share with these: its trend, and the cycles that they do not span."""
    days, waves = features[0], iter(features[1:])
    span = float(np.nanmax(days) - np.nanmin(days)) * DAY if not np.isnan(days).all() else 0
    pairs = {part: [next(waves), next(waves)] for part in column.parts[1:]}
    if parts := tuple(part for part in pairs if span >= 0.85 * PERIODS[part]):
        return replace(column, parts=parts), [wave for part in parts for wave in pairs[part]]
    return Column(column.name, "dropped", "its dates span no whole day, week or year to learn from"), []


def date_column(reader: Dates, seconds: np.typing.NDArray[np.float64]) -> Column:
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
