"""Rows of subtotals among the others, known in any language by their figures: they add up the rows beside them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
_AVERAGE = re.compile(r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde")
_COLUMNS, _LABELS, _CELLS = 24, 4, 30_000
_FEWEST_ROWS, _MOST_JUDGED = 8, 50
_DIGIT = re.compile(r"\d")
_ROUNDING = 1e-3


class Mark(NamedTuple):
    """Subtotals have a `word`, or a blank, in the column `label`, and in the column `figure` a sum or a `mean`.

    step: 1 if each follows its rows, and -1 if it stands above them, as a pivot table's may.
    """

    label: int
    word: str
    figure: int
    step: int
    mean: bool

    def rows(self, columns: Sequence[Cells]) -> Array:
        """A mask of the rows that bear it."""
        if self.word:
            return arrow.mask(pc.match_substring(columns[self.label], self.word))
        return ~arrow.mask(pc.not_equal(pc.utf8_trim_whitespace(columns[self.label]), arrow.literal("")))

    def misfits(self, columns: Sequence[Cells]) -> Array:
        """The rows that bear it, after a whole run of rows whose figures they do not hold."""
        values, rows = (
            _figures(columns[self.figure])[:: self.step],
            np.flatnonzero(self.rows(columns)[:: self.step]),
        )
        sizes = np.diff(rows) - 1
        sums = np.diff(np.cumsum(values)[rows]) - values[rows[1:]]
        expected = sums / np.maximum(sizes, 1) if self.mean else sums
        fits = (
            (sizes == 0) | (values[rows[1:]] == expected) | _are_close(values[rows[1:]], expected, self.mean)
        )
        return np.sort(np.arange(len(values))[:: self.step][rows[1:][~fits]])


def subtotals(columns: Sequence[Cells], known: frozenset[str], whole: bool) -> tuple[list[int], Mark | None]:
    """The rows that share a word or a blank in one column, and in another sum up the runs between them.

    known: a model's folded categories, none of which marks a total. whole: no more rows follow.
    """
    labels, figures, half, width = [], [], _COLUMNS // 2, len(columns)
    for at in range(width) if width <= _COLUMNS else [*range(half), *range(width - half, width)]:
        first = [
            text for text in arrow.texts(columns[at].slice(0, 5)) if text.strip().lower() not in VALUE_GAPS
        ]
        if first and all(map(is_number, first)):
            figures.append(at)
        elif first:
            labels.append(at)
    # A column of years may hold the labels. Of a long table, only the last figures are worth the time.
    worded, labels = labels, (labels + figures[:1])[:_LABELS]
    for figure in figures[: -1 - max(_CELLS // max(len(columns[0]), 1), 2) : -1]:
        values = _figures(columns[figure])
        # Flags add up by chance all the time, and too few sums differ for that to show anything.
        is_flag = ((values == 0) | (values == values.max(initial=0))).all()
        for mark in dict.fromkeys(_suspects(columns, values, labels, figure, known)):
            named = bool(TOTAL.fullmatch(fold(mark.word)))
            if is_flag and not (named or mark.mean):
                continue
            own, marked = values[:: mark.step], mark.rows(columns)[:: mark.step]
            if mark.mean:
                runs = np.count_nonzero(np.diff(np.flatnonzero(marked), prepend=-1) > 2)
                found = np.flatnonzero(marked).tolist() if runs > 1 and not len(mark.misfits(columns)) else []
            else:
                cut = 0 if whole or mark.step == 1 else int(marked.argmax()) + 1  # The last run may go on.
                found = [row + cut for row in _verified(own[cut:], marked[cut:], named)]
            if not found:
                continue
            rows = np.sort(np.arange(len(values))[:: mark.step][found])
            others = (columns[at] for at in worded if at != mark.label and mark.word and not named)
            if not any(_are_own(cells, rows, mark.step) for cells in others):
                return rows.tolist(), mark
    return [], None


def _are_own(cells: Cells, rows: Array, step: int) -> bool:
    """Whether these rows have ids, dates or labels of their own, as the payments of a ledger do.

    A subtotal has a blank, a word such as All, its group's name or shorter code, or what its rows have.
    """
    texts = [fold(text) for text in arrow.texts(cells.slice(0, int(rows[:_MOST_JUDGED].max()) + 2))]
    judged = set(rows[:_MOST_JUDGED].tolist())
    usual, new = {text for row, text in enumerate(texts) if row not in judged}, []
    for row in judged:
        own, beside = texts[row], texts[min(max(row - step, 0), len(texts) - 1)]
        is_like = own in usual or _DIGIT.sub("0", own) == _DIGIT.sub("0", beside)
        if is_like and own != beside and own not in VALUE_GAPS:
            new.append(own)
    return 3 * len(new) > len(judged) and len(set(new)) > 1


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
    columns: Sequence[Cells], values: Array, labels: list[int], figure: int, known: frozenset[str]
) -> Iterator[Mark]:
    """The marks of the rows that add up all before them, or after them. Only its word tells an average."""
    for step, mean in ((1, False), (-1, False), (1, True)):
        own = values[::step]
        before = np.cumsum(own[:-1]) / np.arange(1, len(own)) if mean else np.cumsum(own[:-1])
        rows = np.flatnonzero(_are_close(own[1:], before, mean))[:4] + 1
        places = (rows if step == 1 else len(values) - 1 - rows).tolist()
        if step == -1:  # The first total may lie under a grand one.
            places += [
                at
                for at in (0, 1)[: len(values)]
                if _are_close(values[at], np.cumsum(values[at + 1 :])).any()
            ]
        for at in places:
            for label in labels:
                text, last = ((columns[label][place].as_py() or "").strip() for place in (at, at - step))
                if last and not text and not mean:
                    yield Mark(label, "", figure, step, mean)
                words = re.findall(r"[^\W\d_]+|[*=]", text)
                for word in dict.fromkeys(words[:1] + words[-1:]):
                    if (
                        word not in last
                        and fold(text) not in known
                        and bool(_AVERAGE.fullmatch(fold(word))) == mean
                    ):
                        yield Mark(label, word, figure, step, mean)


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


def _are_close(values: Array | float, sums: Array | float, rounded: bool = False) -> Array:
    """A mean is `rounded` to a tenth, or to a whole number if it is large."""
    slack = np.where(np.abs(values) < 100, 0.051, 0.51) if rounded else 0
    return np.asarray(np.abs(values - sums) < np.maximum(_ROUNDING * np.abs(values), slack))
