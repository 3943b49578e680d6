"""Rows of subtotals among the others, known in any language by their figures: they add up the rows beside them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import VALUE_GAPS, decimal_shown, fold, is_number
from lamella.data.store import Array

TOTAL = re.compile(
    r"(?:(?:grand |overall |sub-?)?totals?|sum|average|avg|mean|total g[ée]n[ée]ral|totale|totaal|totalt|somme|"
    r"summa|(?:gesamt)?summe|gesamt(?:ergebnis)?|razem)\s*(?:\(.*\))?\s*:?"
)
_NO_SUMS = ("average", "avg", "mean")
_COLUMNS, _LABELS, _CELLS = 24, 4, 30_000
_FEWEST_ROWS = 8
_ROUNDING = 1e-3


def subtotals(columns: Sequence[Cells], known: frozenset[str]) -> list[int]:
    """The rows that share a word or a blank in one column, and in another hold the sums of the runs between them.

    known: a model's folded categories, none of which marks a total.
    """
    labels, figures, half = [], [], _COLUMNS // 2
    for cells in columns if len(columns) <= _COLUMNS else [*columns[:half], *columns[-half:]]:
        first = [text for text in arrow.texts(cells.slice(0, 5)) if text.strip().lower() not in VALUE_GAPS]
        if first and all(map(is_number, first)):
            figures.append(cells)
        elif first:
            labels.append(cells)
    # A column of years may hold the labels. Of a long table, only the last figures are worth the time.
    labels = (labels + figures[:1])[:_LABELS]
    for cells in figures[: -1 - max(_CELLS // max(len(columns[0]), 1), 2) : -1]:
        values = _figures(cells)
        for step in (1, -1):  # A pivot table may put each total above its rows.
            for marked, named in _suspects(values[::step], labels, step, known):
                if found := _verified(values[::step], marked[::step], named):
                    return sorted(np.arange(len(values))[::step][found].tolist())
    return []


def _figures(cells: Cells) -> Array:
    """The numbers without their dress, and 0 for anything else."""
    if (numbers := arrow.cast_if_all(cells, arrow.REAL)) is None:
        mark = decimal_shown(arrow.texts(cells.slice(0, 50))) or "."
        cells = pc.replace_substring_regex(cells, rf"[^-−(\d{mark}]+", "")
        for odd, plain in ((",", "."), ("(", "-"), ("−", "-")):
            cells = pc.replace_substring(cells, odd, plain)
        valid = pc.match_substring_regex(cells, r"^-?\d*\.?\d+$")
        numbers = pc.if_else(valid, cells, pa.nulls(len(cells), arrow.TEXT)).cast(arrow.REAL)
    values = arrow.floats(numbers)
    return np.where(np.abs(values) < 1e30, values, 0)


def _suspects(
    values: Array, labels: list[Cells], step: int, known: frozenset[str]
) -> Iterator[tuple[Array, bool]]:
    """For each mark of a row that adds up all before it: the rows that bear it, and whether it means total."""
    for row in np.flatnonzero(_are_close(values[1:], np.cumsum(values[:-1])))[:4].tolist():
        at = row + 1 if step == 1 else len(values) - row - 2
        for cells in labels:
            own, before = ((cells[place].as_py() or "").strip() for place in (at, at - step))
            if before and not own:
                yield ~arrow.mask(pc.not_equal(pc.utf8_trim_whitespace(cells), arrow.literal(""))), False
            words = re.findall(r"[^\W\d_]+|[*=]", own)
            for word in dict.fromkeys(words[:1] + words[-1:]):
                if word not in before and fold(own) not in known:
                    named = bool(TOTAL.fullmatch(fold(word))) and fold(word) not in _NO_SUMS
                    yield arrow.mask(pc.match_substring(cells, word)), named


def _verified(values: Array, marked: Array, named: bool) -> list[int]:
    """The marked rows that are sums, with the wider totals that follow them; or none, if chance can explain them."""
    running, counts = (np.concatenate([[0], np.cumsum(array)]) for array in (values, values != 0))
    found, sums, start, several, misses = list[int](), [0.0], 0, 0, 0
    for row in map(int, np.flatnonzero(marked)):
        if row < start:
            continue
        run = running[row] - running[start]
        if row == start or not (values[row] == run or _are_close(values[row], run)):
            if (misses := misses + 1) > len(found) + _FEWEST_ROWS:
                return []
            continue
        several += counts[row] - counts[start] > 1
        sums.append(sums[-1] + run)
        found.append(row)
        for start in range(row + 1, len(values) + 1):
            if start == len(values):
                break
            # Unmarked, only a total of several runs will do.
            wider = sums[-1] - np.array(sums[:1] + sums[-100 : -1 if marked[start] else -2])
            if not (len(sums) > 2 or marked[start]) or not _are_close(values[start], wider).any():
                break
            found.append(start)
    # Without a word for them, the doses 1, 2 and 3 of every trial must not pass for sums.
    plain = several > 1 and start - len(found) >= _FEWEST_ROWS and len(set(values[found].tolist())) > 2
    return found if (named or plain) and 2 * several > len(sums) - 1 > misses else []


def _are_close(values: Array | float, sums: Array | float) -> Array:
    return np.asarray(np.abs(values - sums) < _ROUNDING * np.abs(values))
