"""What the text of one cell means: a missing value, a number or a spelling of a category."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import lru_cache
from itertools import islice
from typing import get_args

import numpy as np

from lamella.data.options import DecimalMark

GAPS = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n"})
# Among words these may be categories, but among numbers and dates they can only stand for a gap.
VALUE_GAPS = GAPS | {"-", "--", "–", "—", ".", "..", "none", "#div/0!", "#value!", "#num!", "#ref!", "#null!"}

EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
"""A number whose separator may be for decimals or for thousands."""

TRUTH = {"true": 1, "yes": 1, "t": 1, "y": 1, "1": 1, "false": 0, "no": 0, "f": 0, "n": 0, "0": 0}

_REAL, _DURATION = (float, np.floating), (timedelta, np.timedelta64)
_WIDE_SIGNS = str.maketrans("−－．，", "--.,")
_CURRENCY = r"(?:(?:US|R|A|C)?[$€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_DRESSED = re.compile(
    rf"([-+]?)\s*{_CURRENCY}?\s*([-+]?)([.,]?\d(?:[\d.,'’\s]*[\d.,])?)([eE][-+]?\d+)?\s*(?:%|{_CURRENCY})?(-?)"
)
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:[{mark}](\d*))?"
    )
    for mark, other in (".,", ",.")
}
_NIL = re.compile(rf"{_CURRENCY}\s*-|-\s*{_CURRENCY}")  # How accounts write 0.
_NO_CENTS = re.compile(r"(?<=\d[.,])[-–—]{1,2}(?!\d)")  # As in 500,- and 500.–
_OUTER_CURRENCY = re.compile(rf"^({_CURRENCY})\s*\(")
_MEASURE = re.compile(
    r"\s*([-+−]?\d[\d.,\s]*)((?:°|[^\W\d_])(?:[^\W\d_]|[/°²³.]){0,11}(?:(?:(?<=m)|(?<=ft))\^?[23])?)\s*"
)
_POWERS = str.maketrans("23", "²³", "^")
_SIGN = re.compile(rf"%|{_CURRENCY}")
_CODES = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£"}
_BOUNDED = re.compile(r"\s*(?:[<>≤≥]=?\s*(\S.*)|(.*\d)\s*\+\s*)")
# A small m is metres or minutes, except in a sum of money.
_SHORTENED = re.compile(rf"((?:-?({_CURRENCY}))?.*\d)\s*(k|K|M|mn|B|bn|T|tn|(?(2)[mb]|(?!)))\s*")
_FACTORS = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
_PADDED = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+\.\d{3})0")


class Gaps:
    """What stands for a missing value, given the user's own words for one. All are folded.

    own: the user's. words: in any column. values: among numbers or dates. numbers: such as -999.
    """

    def __init__(self, missing: Iterable[str]) -> None:
        self.own = frozenset(spell(word) for word in missing for spell in (fold, str.lower))
        self.words, self.values = GAPS | self.own, VALUE_GAPS | self.own
        self.numbers = [gap for word in self.own if (gap := parse_number(word, ".")) is not None]


def cell_text(value: object) -> str:
    """A typed cell as a person would write it."""
    if isinstance(value, str):
        return value
    if isinstance(value, _REAL):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, _DURATION):
        return cell_text(
            value.total_seconds() if isinstance(value, timedelta) else value / np.timedelta64(1, "s")
        )
    return "" if value is None else str(value)


def cell_texts(cells: Sequence[object]) -> list[str]:
    """A column's. Among numbers and gaps that were typed as text, a real 1.234 must not pass for 1234."""
    texts = [cell if type(cell) is str else cell_text(cell) for cell in cells]
    if not any(issubclass(kind, _REAL) for kind in set(map(type, cells))):
        return texts
    typed = [split_unit(text)[0] for text in islice((x for x in cells if isinstance(x, str) and x), 100)]
    if not typed or not all(is_number(text) or fold(text) in VALUE_GAPS for text in typed):
        return texts
    reals = [at for at, cell in enumerate(cells) if isinstance(cell, _REAL) and "." in texts[at]]
    if decimal_shown(typed) == ",":
        for at in reals:
            texts[at] = texts[at].replace(".", ",")
    elif all(re.fullmatch(EITHER_MARK, texts[at]) for at in reals):
        for at in reals:
            texts[at] += "0"
    return texts


def tidy(text: str) -> str:
    """Text without stray spaces, and with accents in one Unicode form."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def fold(text: str) -> str:
    """What spellings of one category have in common: not spaces, letter case or width, nor a number's padding."""
    text = unicodedata.normalize("NFKC", " ".join(text.split())).casefold()
    return (bare[1] or bare[2]) if (bare := _PADDED.fullmatch(text)) else text


@lru_cache(maxsize=1024)
def words(name: str) -> str:
    """`PassengerId` as `passenger id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def name_key(name: str) -> str:
    """What spellings of one column name have in common."""
    return tidy(name).casefold().replace(" ", "").replace("_", "")


def parse_number(text: str, decimal: str) -> float | None:
    """The number in `1,234.5`, `$12`, `(3)` or `7%` (which is 7), or None."""
    text = text.strip().translate(_WIDE_SIGNS).removeprefix("'")
    if _NIL.fullmatch(text):
        return 0.0
    text = _NO_CENTS.sub("00", _OUTER_CURRENCY.sub(r"(\1", text))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if not (dressed := _DRESSED.fullmatch(text)) or not (digits := _DIGITS[decimal].fullmatch(dressed[3])):
        return None
    sign = dressed[1] + dressed[2] + dressed[5]
    whole = re.sub(r"\D", "", digits[1])
    return float(f"{sign}{whole}.{digits[2] or 0}{dressed[4] or ''}") if len(sign) < 2 else None


def split_unit(text: str) -> tuple[str, str]:
    """What `parse_number` can read, and its unit or currency: `72 kg` as ("72", "kg"), `$5` as ("$5", "$")."""
    if sign := _SIGN.search(text):
        return text, _CODES.get(sign[0], sign[0])
    if measure := _MEASURE.fullmatch(text):
        unit = measure[2].lower().removesuffix(".").translate(_POWERS)
        return measure[1], unit.removesuffix("s") if len(unit) > 2 else unit
    return text, ""


def without_bound(text: str) -> str:
    """`<0.5` as `0.5`, and `65+` as `65`."""
    return bound[1] or bound[2] if (bound := _BOUNDED.fullmatch(text)) else text


def split_factor(text: str) -> tuple[str, float]:
    """`235.5K` as ("235.5", 1000), and `$2bn` as ("$2", 1e9)."""
    return (short[1], _FACTORS[short[3][0].lower()]) if (short := _SHORTENED.fullmatch(text)) else (text, 1)


def are_truths(spellings: Iterable[str]) -> bool:
    """Whether these folded words all say yes or no, and both occur. F, N and T alone may be any three codes."""
    found = set(spellings)
    if {TRUTH.get(word) for word in found} != {0, 1}:
        return False
    paired = all(len(found & pair) != 1 for pair in ({"t", "f"}, {"y", "n"}))
    return len(found) == 2 or paired or any(len(word) > 1 for word in found)


def truths_among(spellings: Iterable[str]) -> set[str]:
    """Those of these folded words that say yes or no, if they are all but a few other answers, such as maybe."""
    found = set(spellings)
    others = found - TRUTH.keys()
    answers = len(others) <= 3 and not any(re.search(r"\d|^\w$", word) for word in others)
    return found - others if answers and are_truths(found - others) else set()


def is_currency(unit: str) -> bool:
    """Whether a unit of `split_unit` is a currency's sign."""
    return unit != "%" and bool(_SIGN.fullmatch(unit))


def is_number(text: str) -> bool:
    """Whether the text is a number under either decimal separator."""
    try:
        return not math.isnan(float(text)) and "_" not in text
    except ValueError:
        return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def decimal_shown(values: Iterable[str]) -> DecimalMark | None:
    """The decimal separator that most of these numbers insist on, if any does."""
    votes: Counter[DecimalMark] = Counter()
    for text in values:
        if "." in text or "," in text:
            marks = [mark for mark in get_args(DecimalMark) if parse_number(text, mark) is not None]
            if len(marks) == 2 and "," in text and re.match(r"[-(\s]*[$£]", text):
                marks = ["."]  # Nobody writes $1,200 for a dollar and a fifth.
            votes.update(marks if len(marks) == 1 else ())
            if votes.total() == 9:
                break
    return votes.most_common(1)[0][0] if votes else None
