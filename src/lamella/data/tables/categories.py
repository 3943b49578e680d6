"""Which spellings are one category, and which known category a new spelling means."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.cells import TRUTH, fold, parse_number, quoted, tidy
from lamella.data.tables.table import Table, setting

NEW, GAP = -1, -2

_CODES = {"NA": re.compile(r"[A-Z]{2,5}"), "Na": re.compile(r"[A-Z][a-z]?")}
_TELLING = re.compile(r"[A-Z][A-Za-z]|EMEA|APAC|LATAM")  # LOW and HIGH are words, and no such sign.


class Coded(NamedTuple):
    """Sorted names, and for each row a position among them, or NEW, or GAP."""

    names: tuple[str, ...]
    codes: NDArray[Any]


def learn(table: Table, name: str, spellings: Sequence[str], rows: NDArray[Any], ids: bool = False) -> Coded:
    """The categories of a column whose `rows` are positions in `spellings`, each in its commonest form."""
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    real = _codes_like_gaps(table, name, spellings)
    for text, count in zip(spellings, np.bincount(rows, minlength=len(spellings)).tolist(), strict=True):
        if count and (fold(text) not in table.gaps or tidy(text) in real):
            variants[fold(text).removesuffix(".")][tidy(text)] += count
    chosen: dict[str, str] = {}
    apart: list[str] = []
    for key, forms in variants.items():
        (commonest, most), *others = forms.most_common()
        # Letters and short codes, such as the genotypes AA and Aa, may differ in case alone, and so may ids.
        short = len(key) <= 2 and key.isalpha() and key not in ("no", "ok")
        coded = ids or (short and not variants.keys() <= {*TRUTH, "m"})
        distinct = coded and any(4 * n >= most for _, n in others)
        apart += list(forms) * distinct
        chosen |= {form: form if distinct else commonest for form in forms}
    if merged := [f"{form!r} as {kept!r}" for form, kept in chosen.items() if form != kept]:
        table.notice(f"In {name!r}, read {', '.join(merged[:3])}{', and so on' * (len(merged) > 3)}.")
    if apart:
        table.notice(f"In {name!r}, kept {quoted(apart)} apart: they are codes, and each is common.")
    names = tuple(sorted(set(chosen.values()), key=_order))
    position = {category: code for code, category in enumerate(names)}
    codes = [position[chosen[form]] if form in chosen else GAP for form in map(tidy, spellings)]
    return Coded(names, np.array(codes, np.int32)[rows])


def _codes_like_gaps(table: Table, name: str, spellings: Iterable[str]) -> set[str]:
    """`NA` among EU and APAC, or `Na` among Cl and K, unless other columns of the file write a gap so."""
    forms = set(map(tidy, spellings))
    if not (doubtful := forms & _CODES.keys()) or "na" in table.own_gaps:
        return set()
    others = [form for form in forms if fold(form) not in table.gaps]
    if not any(map(_TELLING.fullmatch, others)) or ({*map(fold, others)} & {"no", "ok"} and len(others) < 4):
        return set()
    real = {code for code in doubtful if all(map(_CODES[code].fullmatch, others))}
    for index in range(len(table.names)) if real else ():
        if isinstance(cells := table.sample.column(index), list):
            values = {text for text in map(tidy, set(cells)) if text in real or fold(text) not in table.gaps}
            real = {code for code in real if code not in values or all(map(_CODES[code].fullmatch, values))}
    for code in real:
        table.notice(
            f"In {name!r}, read {code!r} as a code like {min(others)!r}. For a gap, use {setting('missing', code)}."
        )
    return real


def _order(name: str) -> tuple[bool, float, str, str]:
    number = parse_number(name, ".")
    return number is None, number or 0.0, name.casefold(), name


def match(table: Table, name: str, spellings: Sequence[str], known: Sequence[str]) -> NDArray[Any]:
    """(len(spellings),) positions in `known`, or NEW, or GAP."""
    exact = {name: code for code, name in enumerate(known) if fold(name) not in table.own_gaps}
    near: dict[str, int] = {}
    for category, code in exact.items():
        near[_gist(category)] = NEW if _gist(category) in near else code
    codes = [
        exact.get(tidy(text), GAP if fold(text) in table.gaps else near.get(_gist(text), NEW))
        for text in spellings
    ]
    pairs = {tidy(text): known[code] for text, code in zip(spellings, codes, strict=True) if code >= 0}
    if respelled := [f"{form!r} as {kept!r}" for form, kept in pairs.items() if form != kept]:
        table.notice(
            f"{name!r} is spelled otherwise than in training: "
            f"read {', '.join(respelled[:3])}{', and so on' * (len(respelled) > 3)}."
        )
    return np.array(codes, np.int32)


def _gist(text: str) -> str:
    """A spelling without a final full stop, or the leading zeros that spreadsheets strip."""
    return re.sub(r"^0+(?=\d+$)", "", fold(text).removesuffix("."))


def as_feature(codes: NDArray[Any]) -> NDArray[np.float32]:
    """Codes as `Dataset.x` holds them."""
    return np.where(codes == GAP, np.nan, codes).astype(np.float32)
