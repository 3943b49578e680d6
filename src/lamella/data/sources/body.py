"""The rows below a header, less the blank rows, totals and notes that people write around them."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import VALUE_GAPS, fold, is_number
from lamella.data.dates import is_date
from lamella.data.notices import Notices, quoted
from lamella.data.places import Lines, Numbers
from lamella.data.source import Batch
from lamella.data.sources.totals import TOTAL, Mark, subtotals
from lamella.data.store import Array
from lamella.errors import DataError
from lamella.labels import counted

Record = tuple[int, list[str]]
"""A line number and that line's cells."""

_DASHES = re.compile(r"[-–—=:\s]*")


class Body(NamedTuple):
    """How a file's rows become batches. Whatever is skipped and not blank gets a notice.

    delimiter: None for a sheet. padded_width: the width with the empty cells that end every row.
    header: its cells, if a repetition of them can be told from data. known: a model's folded categories.
    summed: subtotals are looked for. marks: theirs, if the first batch has any. So that one is made before the others.
    """

    name: str
    delimiter: str | None
    first_line: int
    width: int
    padded_width: int
    header: list[str] | None
    known: frozenset[str]
    summed: bool
    marks: list[Mark]

    @property
    def unit(self) -> str:
        """What the user counts in."""
        return "line" if self.delimiter else "row"

    def from_records(self, records: Iterable[Record], first: bool, last: bool, notices: Notices) -> Batch:
        """From rows of any widths. Only in the `last` batch may some be footnotes."""
        rows, lines, lone = [], [], []
        for line, cells in records:
            if line < self.first_line:
                continue
            if len(cells) != self.width:
                if not any(map(str.strip, cells)) and not (cells and self.width == 1):
                    notices.count("empty rows", "", len(cells) > 1)
                    continue
                if len(cells) == 1 < self.width:
                    lone.append((line, cells))
                    cells = cells + [""] * (self.width - 1)
                cells = self._trimmed(line, cells)
            rows.append(cells)
            lines.append(line)
        columns = [arrow.strings(cells) for cells in (zip(*rows, strict=True) if rows else [()] * self.width)]
        return self.from_columns(columns, lambda: lines, first, last, notices, lone)

    def from_columns(
        self,
        columns: list[Cells],
        lines: Callable[[], Numbers],
        first: bool,
        last: bool,
        notices: Notices,
        lone: Sequence[Record] = (),
    ) -> Batch:
        """From rows of the table's width, which lie on these `lines`. `lone` ones had a single cell."""
        # In a table of one column, an empty cell is how a row with a missing value looks.
        empty = _rows_like(columns, [""] * self.width if self.width > 1 else [])
        again = _rows_like(columns, self.header or [])
        notices.count("empty rows", "", len(empty))
        notices.count("header again", "", len(again))
        kept: Sequence[int] | Array = range(len(columns[0]))
        if len(empty) or len(again):
            kept = np.delete(np.arange(len(kept)), np.concatenate([empty, again]))
            columns = [cells.take(arrow.from_numpy(kept)) for cells in columns]

        def line(row: int) -> int:
            return int(lines()[kept[row]])

        end = self._before_notes(columns, line, notices) if last else len(kept)
        if lone and end and lone[0][0] <= line(end - 1):
            self._trimmed(*lone[0])
        while last and self._is_total(columns, end - 1):
            notices.say("totals", f"Skipped {self.unit} {line(end := end - 1)}, which holds totals.")
        batch = Batch(columns, Lines(f"{self.name}, {self.unit} ", lines).of(kept), self.delimiter).sliced(
            0, end
        )
        if not len(found := self._subtotals(batch, first, last)):
            return batch
        notices.count("totals", "", len(found), [f"{self.unit} {line(found[0])}"])
        return batch.taken(np.delete(np.arange(end), found))

    def _subtotals(self, batch: Batch, first: bool, last: bool) -> Sequence[int] | Array:
        """Those of the first batch are found by their figures, and show how the later ones are marked."""
        found: list[int] = []
        if first and self.summed:
            found, mark = subtotals(batch.columns, self.known, last)
            self.marks[:] = [mark] if mark else []
        if not self.marks or (first and last):
            return found
        if len(wrong := self.marks[0].misfits(batch.columns)):
            raise DataError(
                f"{batch.place(wrong[0])} is marked as the file's subtotals are, but does not sum up its rows. "
                "Remove the subtotals."
            )
        return np.union1d(np.flatnonzero(self.marks[0].rows(batch.columns)), np.array(found, np.intp))

    def _before_notes(self, columns: list[Cells], line: Callable[[int], int], notices: Notices) -> int:
        """How many rows come before the lone phrases that stand apart at the end, as "Source: the census" does."""
        start = rows = len(columns[0])
        while start > 1 and self.width > 2 and _is_note(columns, start - 1):
            start -= 1
        while start < rows and line(start) == line(start - 1) + 1 and _cell(columns[0], start)[0] != "#":
            start += 1
        if start < rows:
            count, first = counted(rows - start, self.unit), quoted([_cell(columns[0], start)])
            notices.say("notes", f"Skipped {count} below the table, starting with {first}.")
        return start

    def _is_total(self, columns: list[Cells], row: int) -> bool:
        """Whether a row is a word such as Total, which is none of its column's values, and figures."""
        if row < 2 or self.width < 2:
            return False
        cells = (fold(_cell(cells, row)) for cells in columns)
        at, word = next(((at, cell) for at, cell in enumerate(cells) if cell), (0, ""))
        if not TOTAL.fullmatch(word) or not all(cell in VALUE_GAPS or is_number(cell) for cell in cells):
            return False
        return word not in self.known and word not in map(fold, arrow.distinct(columns[at].slice(0, row))[0])

    def _trimmed(self, line: int, cells: list[str]) -> list[str]:
        if self.width <= len(cells) <= self.padded_width and not filled(cells[self.width :]):
            return cells[: self.width]
        if len(cells) < self.width:
            fault = f"it ends before column {len(cells)} (from 0). Add the missing cells, even if empty"
        else:
            fault = f"column {self.width} (from 0) is one too many. Quote any cell that holds the delimiter"
        if self.delimiter and any("\n" in cell for cell in cells):
            fault = "it opens a quote that takes in the next line. Close the quote"
        raise DataError(
            f"{self.name}, {self.unit} {line} has {counted(len(cells), 'cell')} ({quoted(cells, 3)}) where "
            f"the table has {self.width} columns: {fault}, or remove the {self.unit}."
        )


def _rows_like(columns: list[Cells], wanted: list[str]) -> Array:
    """The rows that hold these cells, but for stray spaces. Their first bytes rule out nearly all at once."""
    if not wanted:
        return np.zeros(0, np.intp)
    data, offsets = arrow.text_bytes(columns[0])
    first = data.take(offsets[:-1], mode="clip") if len(data) else np.zeros(len(offsets) - 1, np.uint8)
    begins = (wanted[0].strip() or " ").encode()[0]
    rows = np.flatnonzero((first == begins) | (first <= 32) | (first == 0xC2) | (offsets[1:] == offsets[:-1]))
    for cells, text in zip(columns, wanted, strict=True):
        if not len(rows):
            break
        trimmed = pc.utf8_trim_whitespace(cells.take(arrow.from_numpy(rows)))
        rows = rows[
            arrow.mask(pc.equal(pc.coalesce(trimmed, arrow.literal("")), arrow.literal(text.strip())))
        ]
    return rows


def _cell(cells: Cells, row: int) -> str:
    return str(cells[row].as_py() or "")


def filled(cells: list[str]) -> list[str]:
    """The cells that are not blank."""
    return [cell for cell in cells if cell.strip()]


def is_value(text: str) -> bool:
    """Whether the text is a number or a date."""
    return is_number(text) or is_date(text)


def holds_units(row: list[str], below: list[list[str]], known: frozenset[str]) -> bool:
    """Whether the row under a header is dashes alone, or words of its own over several columns of values."""
    if not below or any(map(is_value, row)) or row == ["-"]:  # A lone column's gap.
        return False
    words = {i: fold(cell) for i, cell in enumerate(row) if not _DASHES.fullmatch(cell)}
    columns = {i: [fold(cells[i]) for cells in below if i < len(cells)] for i in words}
    if any(word in VALUE_GAPS or word in known or word in columns[i] for i, word in words.items()):
        return False
    over_values = sum(any(map(is_value, column[:5])) for column in columns.values())
    return not words or over_values > 1 or (over_values == len(words) and len(row) > 1)


def _is_note(columns: list[Cells], row: int) -> bool:
    first = _cell(columns[0], row)
    return (
        " " in first.strip()
        and not is_value(first)
        and not any(_cell(cells, row).strip() for cells in columns[1:])
    )
