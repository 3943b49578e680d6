"""Reading a column of words: which spellings are one category, and which known category a new spelling means."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import TRUTH, Gaps, fold, parse_number, tidy, truths_among
from lamella.data.encoders.table import Column
from lamella.data.notices import Notices, few, quoted, setting
from lamella.data.source import Batch
from lamella.data.store import Array
from lamella.data.tables.reader import Reader
from lamella.data.tables.table import Table
from lamella.errors import DataError

NEW, GAP = -1, -2

_CODES = {"NA": re.compile(r"[A-Z]{2,5}"), "Na": re.compile(r"[A-Z][a-z]?")}
_TELLING = re.compile(r"[A-Z][A-Za-z]|EMEA|APAC|LATAM")  # LOW and HIGH are words, and no such sign.


class Spellings(Reader):
    """Positions in `spellings`, the distinct texts as they first occur, of which `counts` has the rows.

    Past `limit` of them it gives up, or raises the `refusal` if there is one.
    values: each spelling's feature, which learning or matching sets.
    """

    def __init__(self, table: Table, index: int, limit: float = math.inf, refusal: str = "") -> None:
        super().__init__(table, index)
        self._limit, self._refusal = limit, refusal
        self.forget()

    def forget(self) -> None:
        super().forget()
        self.spellings: dict[str, int] = {}
        self.counts: Array = np.zeros(0, np.int64)
        self.values: Array = np.zeros(0, np.float32)

    @property
    def overflowed(self) -> bool:
        """Whether it gave up."""
        return len(self.spellings) > self._limit

    def prepare(self, cells: Cells, delimiter: str | None) -> Cells:
        return cells if self.overflowed else arrow.coded(cells)

    def add(self, batch: Batch) -> None:
        if not self.overflowed:
            super().add(batch)
        if self.overflowed and self._refusal:
            raise DataError(self._refusal)

    def convert(self, batch: Batch) -> Array:
        texts, rows = arrow.distinct(batch.columns[self.index])
        known = self.spellings
        positions = np.array([known.setdefault(text, len(known)) for text in texts], np.int32).take(rows)
        counts = np.bincount(positions, minlength=len(known))
        counts[: len(self.counts)] += self.counts
        self.counts = counts
        return positions

    def features(self, column: Column, values: Array) -> list[Array]:
        return [self.values.take(values)]

    def mapped(self, lookup: Array) -> Array:
        """(rows,) the entry of `lookup` for each row's spelling."""
        return self.table.scratch.take(lookup, self.whole())


def learn(reader: Spellings, blank: Iterable[str] = (), ids: bool = False) -> tuple[tuple[str, ...], Array]:
    """The sorted categories, each in its commonest form, and for each spelling its position among them, or GAP.

    blank: further spellings of a missing value. ids: the words are ids, which may differ in case alone.
    """
    table, name, skipped = reader.table, reader.name, set(blank)
    spellings = ["" if text in skipped else text for text in reader.spellings]
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    real = _codes_like_gaps(table, name, spellings)
    for text, count in zip(spellings, reader.counts.tolist(), strict=True):
        if fold(text) not in table.gaps.words or tidy(text) in real:
            variants[fold(text).removesuffix(".")][tidy(text)] += count
    if not ids and len(truths := truths_among(variants)) > 2:
        answers: dict[str, Counter[str]] = defaultdict(Counter)
        for key, forms in variants.items():
            answers[("no", "yes")[TRUTH[key]] if key in truths else key].update(forms)
        variants = answers
    chosen: dict[str, str] = {}
    apart: list[str] = []
    for key, forms in variants.items():
        (commonest, most), *others = forms.most_common()
        # Letters and short codes, such as the genotypes AA and Aa, may differ in case alone, and so may ids.
        short = len(key) <= 2 and key.isalpha() and key not in ("no", "ok")
        coded = ids or (short and not variants.keys() <= {*TRUTH, "m"})
        distinct = coded and any(4 * n >= most for _, n in others)
        apart += forms if distinct else ()
        chosen |= {form: form if distinct else commonest for form in forms}
    if merged := [f"{form!r} as {kept!r}" for form, kept in chosen.items() if form != kept]:
        table.notices.say("merged", f"In {name!r}, read {few(merged)}.", name)
    if apart:
        table.notices.say(
            "apart", f"In {name!r}, kept {quoted(apart)} apart: they are codes, and each is common.", name
        )
    names = tuple(sorted(set(chosen.values()), key=_order))
    position = {category: code for code, category in enumerate(names)}
    codes = [position[chosen[form]] if form in chosen else GAP for form in map(tidy, spellings)]
    return names, np.array(codes, np.int32)


def _codes_like_gaps(table: Table, name: str, spellings: Iterable[str]) -> set[str]:
    """`NA` among EU and APAC, or `Na` among Cl and K, unless other columns of the file write a missing value so."""
    forms = set(map(tidy, spellings))
    if not (doubtful := forms & _CODES.keys()) or "na" in table.gaps.own:
        return set()
    others = [form for form in forms if fold(form) not in table.gaps.words]
    if not any(map(_TELLING.fullmatch, others)) or ({*map(fold, others)} & {"no", "ok"} and len(others) < 4):
        return set()
    real = {code for code in doubtful if all(map(_CODES[code].fullmatch, others))}
    for cells in filter(arrow.is_text, table.sample.columns if real else ()):
        texts = map(tidy, arrow.distinct(cells)[0])
        values = {text for text in texts if text in real or fold(text) not in table.gaps.words}
        real = {code for code in real if code not in values or all(map(_CODES[code].fullmatch, values))}
    for code in real:
        remedy = f"If it means a missing value, use {setting('missing', code)}."
        table.notices.say(
            "code", f"In {name!r}, read {code!r} as a code like {min(others)!r}. {remedy}", name
        )
    return real


def _order(name: str) -> tuple[bool, float, str, str]:
    number = parse_number(name, ".")
    return number is None, number or 0.0, name.casefold(), name


def match(
    name: str,
    spellings: Sequence[str],
    known: tuple[str, ...],
    gaps: Gaps,
    notices: Notices,
    truths: bool = False,
) -> Array:
    """(len(spellings),) positions in `known`, or NEW, or GAP. truths: any yes or no matches another."""
    exact, near = _positions(known, gaps.own, truths)
    forms = list(map(tidy, spellings))
    codes = [
        exact[form] if form in exact else GAP if fold(form) in gaps.words else near.get(_gist(form), NEW)
        for form in forms
    ]
    pairs = ((form, known[code]) for form, code in zip(forms, codes, strict=True) if code >= 0)
    respelled = [f"{form!r} as {kept!r}" for form, kept in pairs if form != kept]
    notices.count("respelled", name, len(respelled), respelled)
    return np.array(codes, np.int32)


@lru_cache(maxsize=256)
def _positions(
    known: tuple[str, ...], own_gaps: frozenset[str], truths: bool
) -> tuple[dict[str, int], dict[str, int]]:
    """The categories' codes by their spelling, and by their gist where that is one's alone."""
    exact = {name: code for code, name in enumerate(known) if not own_gaps or fold(name) not in own_gaps}
    near: dict[str, int] = {}
    for category, code in exact.items():
        gist = _gist(category)
        near[gist] = NEW if gist in near else code
    if truths and len(pair := truths_among(near)) == 2:
        near |= {word: near[own] for word in TRUTH for own in pair if TRUTH[own] == TRUTH[word]}
    return exact, near


def recode(column: Column, spellings: Sequence[str], counts: Array, gaps: Gaps, notices: Notices) -> Array:
    """Each spelling's feature, for a model's column. Those that are new to it are counted, by their rows."""
    if column.kind == "boolean":
        codes = np.array([GAP if key in gaps.words else TRUTH.get(key, NEW) for key in map(fold, spellings)])
    else:
        codes = match(column.name, spellings, column.categories, gaps, notices, column.typed == "truths")
    new = np.flatnonzero(codes == NEW)
    notices.count(
        "new categories", column.name, int(counts[new].sum()), (tidy(spellings[at]) for at in new[:2])
    )
    return as_feature(np.where(codes == NEW, GAP, codes) if column.kind == "boolean" else codes)


def _gist(text: str) -> str:
    """A spelling without a final full stop, or the leading zeros that spreadsheets strip."""
    return re.sub(r"^0+(?=\d+$)", "", fold(text).removesuffix("."))


def as_feature(codes: Array) -> Array:
    """Codes as `Dataset.x` holds them."""
    return np.where(codes == GAP, np.nan, codes).astype(np.float32)
