"""Judging what a column holds: numbers, dates, categories or free text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from lamella.data import arrow
from lamella.data.cells import are_truths, fold, is_number, split_factor, split_unit, without_bound, words
from lamella.data.dates import are_names, is_date, is_pair, parse_serial, period_shown
from lamella.data.durations import are_durations
from lamella.data.encoders.table import Column, Kind
from lamella.data.notices import quoted, setting
from lamella.data.tables import ids, unix
from lamella.data.tables.date import iso_dates
from lamella.data.tables.number import plain_numbers
from lamella.data.tables.reader import gap_advice
from lamella.data.tables.table import Table, tallied
from lamella.errors import DataError

_FEWEST_VALUES = 20
_MOST_JUDGED = 500
_ONE_WORD = re.compile(r"[\W\d]*([^\W\d]+)[\W\d]*")
_MOST_WORDS_IN_DATES = 60
_MOST_RANKS = 20
_POSTCODE_NAME = re.compile(r"(?:.* )?(?:zip|zip ?code|post(?:al)? ?code|plz)")
_DATE_NAME = re.compile(
    r"(?<! to )\b(?:date|datetime|timestamp|fecha)\b|datum\b"  # Not "sales to date", nor "sales per day".
    r"|^(?:day|week|month|when|tag|jour|d[ií]a|giorno|(?:created|updated)(?: at| on)?)$"
)
_MOMENT_NAME = re.compile(r"(?:unix ?|epoch )?(?:time|ts|epoch)(?: m?s)?|\w+ed at")
_NOTE_NAME = re.compile(r"\b(?:comment|note|description|remark)s?\b")
_PADDED = re.compile(r"\s*0\d+\s*")


def judge(table: Table, indices: Sequence[int], runs: bool = False) -> dict[int, Column]:
    """Each column's kind, and why it is left out if it is.

    runs: the rows are steps of sequences, so that even a shop's or a product's id may say whose they are.
    """
    evident: dict[int, Kind | None] = {
        index: "date" if _is_unix_time(table, index) else _evident_kind(table, index) for index in indices
    }
    tallies = survey(table, [index for index, kind in evident.items() if kind is None])
    return {
        index: Column(table.names[index], kind) if kind else _judged(table, index, tallies[index], runs)
        for index, kind in evident.items()
    }


def _evident_kind(table: Table, index: int) -> Kind | None:
    """Dates and numbers that no rule below would take for anything else, told without looking at each cell."""
    cells, name = table.sample.columns[index], table.names[index]
    if index in table.heading.categorical or table.gaps.own or ids.is_telling(name):
        return None
    typed: arrow.Cells | None = cells
    if arrow.is_text(cells):
        gaps = table.gaps.values
        attempts = (
            plain_numbers(cells, mark, gaps) if mark else iso_dates(cells, gaps) for mark in (".", ",", "")
        )
        typed = next((found for found in attempts if found is not None), None)
    if typed is None or _POSTCODE_NAME.fullmatch(words(name)):
        return None
    values = arrow.floats(typed)
    if len(values := values[values == values]) < _FEWEST_VALUES:
        return None
    if pa.types.is_timestamp(typed.type):
        return "date"
    if _DATE_NAME.search(words(name)) or all(map(is_pair, arrow.texts(cells.slice(0, 4).drop_null()))):
        return None
    if (values != np.floor(values)).any():
        return "number"
    may_be_dates, counts_up = (
        values.min() > 1.9e7 and values.max() < 2.1e7,
        (values[1:] - values[:-1] == 1).all(),
    )
    if index == 0 or may_be_dates or counts_up or (arrow.is_text(cells) and _has_leading_zeros(cells)):
        return None
    return "number"


def _has_leading_zeros(cells: arrow.Cells) -> bool:
    data, offsets = arrow.text_bytes(cells)
    starts = offsets[:-1][offsets[1:] - offsets[:-1] > 1]
    return bool((data[starts] == 32).any() or ((data[starts] == 48) & (data[starts + 1] >= 48)).any())


def _judged(table: Table, index: int, tally: Counter[str], runs: bool) -> Column:
    name, kind = table.names[index], value_kind(table, index, tally)
    if kind in ("number", "category") and (
        ids.is_lookup(name, tally) or (ids.is_trade(name, tally) and not runs)
    ):
        return Column(name, "category")
    if reason := ids.id_reason(table, index, kind, tally, runs):
        return Column(name, "id", reason)
    return Column(name, kind, "it is empty" if kind == "empty" else "")


def survey(table: Table, indices: Sequence[int]) -> dict[int, Counter[str]]:
    """How often each text occurs in each column: in the sample, or in the file where that shows little."""
    tallies = {index: _present(table, tallied(table.sample.columns[index])) for index in indices}
    thin = [
        index
        for index, tally in tallies.items()
        if (tally.total() < _FEWEST_VALUES and tally.total() < table.sample.rows)
        or (len(tally) < ids.MIN_IDS and ids.named_as_id(table.names[index]))
    ]
    return tallies | {index: _present(table, tally) for index, tally in table.tally(thin).items()}


def _present(table: Table, tally: Counter[str]) -> Counter[str]:
    return Counter({text: n for text, n in tally.items() if text.strip().lower() not in table.gaps.words})


def value_kind(table: Table, index: int, tally: Counter[str]) -> Kind:
    """`number`, `date`, `category` or `empty`. A few stray words leave a column of numbers what it is."""
    values = {text: n for text, n in tally.items() if text.strip().lower() not in table.gaps.values}
    if not values:
        return "category" if any(map(str.isalpha, tally)) else "empty"
    values, name = _thinned(values), table.names[index]
    strays = [text for text in values if not is_number(text)]
    if index in table.heading.categorical or _padded(list(values)) or _POSTCODE_NAME.fullmatch(words(name)):
        return "category"
    if period_shown(values) or (not strays and all(len(t.strip()) == 8 and is_date(t) for t in values)):
        return "date"
    if strays and are_durations(values):
        return "number"
    if _DATE_NAME.search(words(name)) and _serial_dates(values):
        return "date"
    if strays and len(values) <= _MOST_RANKS and are_truths(map(fold, values)):
        return "category"
    unbounded = [text for text in strays if not is_number(without_bound(text))]
    ranks = strays and not unbounded and len(values) <= _MOST_RANKS  # As 0, 1, 2 and 3+.
    if _shortened(values):
        table.shortened.add(index)
        return "number"
    if _mostly(values, unbounded) and not ranks:
        return "number"
    undated = (text for text in values if is_number(text) or not is_date(text, wide=True))
    if _mostly(values, _with_rare_words(values)) and _mostly(values, undated):
        return "category" if are_names(values) else "date"
    if _measures(values):
        table.measured.add(index)
        return "number"
    if 2 * sum(values[text] for text in strays) < sum(values.values()):
        place = table.locate(index, lambda text: text in tally and not is_number(text))
        found = f"{place}. The column mixes numbers with many words, so it is not read as numbers."
        table.notices.say("mixed", found + gap_advice(table, index, unbounded), name)
    return "category"


def find_units(table: Table, indices: Sequence[int]) -> None:
    """Of columns that are said to hold numbers, note those that end in K, M or B, or in a unit."""
    for index, tally in survey(table, [i for i in indices if _evident_kind(table, i) is None]).items():
        if _shortened(values := _thinned(tally), fewest=0):
            table.shortened.add(index)
        elif _measures(values, fewest=0) and not are_durations(values):
            table.measured.add(index)


def _thinned(values: dict[str, int]) -> dict[str, int]:
    """Of very many values, the common ones, and an even share of the others that stands for them all."""
    stride, common = len(values) // _MOST_JUDGED + 1, sum(values.values()) / _MOST_JUDGED
    return {
        text: count if count > common else count * stride
        for at, (text, count) in enumerate(values.items())
        if count > common or at % stride == 0
    }


def _is_unix_time(table: Table, index: int) -> bool:
    name = words(table.names[index])
    is_named = _DATE_NAME.search(name) or _MOMENT_NAME.fullmatch(name)
    return bool(is_named) and unix.are_times(table.sample.columns[index], table.gaps.values)


def _serial_dates(values: Iterable[str]) -> bool:
    """Whether these are a spreadsheet's numbers for dates, perhaps among dates that it could not read."""
    return all(parse_serial(text) is not None if is_number(text) else is_date(text) for text in values)


def _shortened(values: dict[str, int], fewest: int = _MOST_RANKS) -> bool:
    """Whether these are many numbers of which some end in K, M or B. If all end alike, that is a unit."""
    parts = {text: split_factor(without_bound(text)) for text in values}
    factors = {factor for number, factor in parts.values() if is_number(number)}
    if len(values) <= fewest or len(factors) < 2 or (1e12 in factors and 1e9 not in factors):
        return False
    # Seats and flats run 12, 12B, 14 or 12A, 12B, 12C.
    if 1e9 in factors and 1e6 not in factors and all(n.isdecimal() for n, f in parts.values() if f == 1e9):
        return False
    others = [text for text, (number, _) in parts.items() if not is_number(number)]
    return _mostly(values, others) and not any(split_unit(text)[1] for text in others)


def _measures(values: dict[str, int], fewest: int = _MOST_RANKS) -> bool:
    """Whether these are many different numbers in one unit, such as `72 kg`."""
    units: Counter[str] = Counter()
    for text, count in values.items() if len(values) > fewest else ():
        number, unit = split_unit(without_bound(text))
        units[unit if unit and is_number(number) else ""] += count
    return any(unit and count >= 0.9 * units.total() for unit, count in units.items())


def _padded(values: list[str]) -> bool:
    """Whether leading zeros mark these as codes, such as postcodes, and are not a slip in one number."""
    padded = [text.strip() for text in values if _PADDED.fullmatch(text)]
    if not padded:
        return False
    as_long = sum(len(text.strip()) == len(padded[0]) for text in values)
    return len(padded) >= 0.2 * len(values) or as_long >= 0.8 * len(values)


def _with_rare_words(values: dict[str, int]) -> list[str]:
    """Codes such as 7590-VHVEG, past as many words as dates could have. Seeking a word as a month is slow."""
    found = {text: coded[1].lower() for text in values if (coded := _ONE_WORD.fullmatch(text))}
    counts: Counter[str] = Counter()
    for text, word in found.items():
        counts[word] += values[text]
    common = dict(counts.most_common(_MOST_WORDS_IN_DATES))
    return [text for text, word in found.items() if word not in common]


def _mostly(values: dict[str, int], strays: Iterable[str]) -> bool:
    """Whether the strays are few enough to be slips. No more of them are looked at than it takes to tell."""
    wrong, total = 0, sum(values.values())
    for count, text in enumerate(strays, 1):
        wrong += values[text]
        one_word_for_gaps = count <= 2 and len(values) > 20
        if not (wrong <= 0.1 * total or (wrong == 1 and total > 2) or one_word_for_gaps):
            return False
    return True


def kinds_of(table: Table) -> dict[int, Kind]:
    """What each column's values are, whatever its name says of ids."""
    evident = {index: _evident_kind(table, index) for index in range(len(table.names))}
    tallies = survey(table, [index for index, kind in evident.items() if kind is None])
    return {index: kind or value_kind(table, index, tallies[index]) for index, kind in evident.items()}


def run_column(table: Table) -> int | None:
    """The one column that is named as an id of sequences or series and repeats, however few its values."""
    named = [
        i
        for i, name in enumerate(table.names)
        if ids.named_as_id(name) or words(name) in ("series", "sequence")
    ]
    found = [index for index, tally in survey(table, named).items() if 2 * len(tally) <= tally.total() > 0]
    if len(found) > 1:
        raise DataError(
            f"{table.name} has several ids that repeat ({quoted([table.names[i] for i in found])}). "
            f"Name the one whose rows belong together with {setting('id', 'NAME')}."
        )
    if found:
        table.notices.say("runs", f"Rows that share {table.names[found[0]]!r} belong together.")
    return found[0] if found else None


def hardly_repeat(values: int, rows: int) -> bool:
    """Whether so many different words in so many rows are too many for categories."""
    return values == rows >= 10 or (values > 20 and 2 * values > rows)


def text_reason(name: str, categories: Sequence[str], rows: int) -> str:
    """Why a column of words is free text, or nothing if it holds categories."""
    if hardly_repeat(len(categories), rows):
        return f"it is free text or names, with {len(categories):,} distinct values in {rows:,} rows"
    wordy = sum(len(category.split()) for category in categories) >= 3 * len(categories)
    return "it is free text" if wordy and _NOTE_NAME.search(words(name)) else ""
