"""The rows below a header, in blocks, less the units, totals and notes that people write around them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lamella.data.tables.cells import VALUE_GAPS, fold, is_number, quoted
from lamella.data.tables.dates import is_date
from lamella.data.tables.table import Block, Table, block_rows
from lamella.errors import DataError
from lamella.labels import counted

Record = tuple[int, list[str]]
"""A line number and that line's cells."""

_TAIL_ROWS = 30
_TOTALS = re.compile(
    r"(?:(?:grand |overall |sub-?)?totals?|sum|average|avg|mean|total g[ée]n[ée]ral|totale|totaal|totalt|somme|"
    r"summa|(?:gesamt)?summe|gesamt(?:ergebnis)?|razem)\s*(?:\(.*\))?\s*:?"
)
_DASHES = re.compile(r"[-–—=:\s]*")


class Body(NamedTuple):
    """unit: "line" or "row". header: its cells, if there is one. known: a model's folded categories."""

    name: str
    unit: str
    records: Callable[[], Iterator[Record]]
    first_line: int
    width: int
    padded_width: int
    header: list[str] | None
    known: frozenset[str]

    def blocks(self, table: Table) -> Iterator[Block]:
        """Every row of data. Whatever else is not blank gets a notice, or is refused."""
        width, first_line, header, size = self.width, self.first_line, self.header, block_rows(self.width)
        lines: list[int] = []
        flat: list[str] = []
        short: list[Record] = []
        empty = headers = 0
        for line, cells in self.records():
            if line < first_line:
                continue
            if not (cells and cells[0].strip()) and not filled(cells):
                empty += len(cells) > 1
                continue
            if cells == header:
                headers += 1
                continue
            if len(lines) == size + _TAIL_ROWS:  # The last rows wait, since they may be a footer.
                self._refuse_short(short, lines[size - 1])
                rest = lines[size:], flat[size * width :]
                del lines[size:], flat[size * width :]
                yield self._block(lines, flat)
                (lines, flat), size = rest, block_rows(4 * width)  # Past the sample, fit the cache.
            if len(cells) == 1 < width:
                short.append((line, cells))
                cells = cells + [""] * (width - 1)
            flat += cells if len(cells) == width else self._trimmed(line, cells)
            lines.append(line)
        if empty:
            table.notice(f"Skipped {counted(empty, 'empty row')}.")
        if headers:
            table.notice(f"Skipped {counted(headers, 'repetition')} of the header.")
        self._drop_notes(table, lines, flat)
        self._refuse_short(short, max(lines, default=0))
        while self._ends_in_total(flat):
            table.notice(f"Skipped {self.unit} {lines.pop()}, which holds totals.")
            del flat[-width:]
        if lines:
            yield self._block(lines, flat)

    def _block(self, lines: list[int], flat: list[str]) -> Block:
        return Block(
            len(lines), lambda i: flat[i :: self.width], lambda row: f"{self.name}, {self.unit} {lines[row]}"
        )

    def _drop_notes(self, table: Table, lines: list[int], flat: list[str]) -> None:
        """Take off the lone phrases that stand apart at the end, as "Source: the census" does."""
        width, start = self.width, len(lines)
        while start > 1 and width > 2 and _is_note(flat[(start - 1) * width : start * width]):
            start -= 1
        while start < len(lines) and lines[start] == lines[start - 1] + 1 and flat[start * width][0] != "#":
            start += 1
        if start < len(lines):
            count = counted(len(lines) - start, self.unit)
            table.notice(f"Skipped {count} below the table, starting with {quoted([flat[start * width]])}.")
            del lines[start:], flat[start * width :]

    def _ends_in_total(self, flat: list[str]) -> bool:
        """Whether the last row is a word such as Total, which is none of its column's values, and figures."""
        width = self.width
        last = [fold(cell) for cell in flat[-width:]] if len(flat) > 2 * width > 2 else []
        words = [i for i, cell in enumerate(last) if cell not in VALUE_GAPS and not is_number(cell)]
        if len(words) != 1 or filled(last[: words[0]]) or not _TOTALS.fullmatch(word := last[words[0]]):
            return False
        return word not in self.known and word not in map(fold, flat[words[0] : -width : width])

    def _refuse_short(self, short: list[Record], last_line: int) -> None:
        if short and short[0][0] <= last_line:
            self._trimmed(*short[0])

    def _trimmed(self, line: int, cells: list[str]) -> list[str]:
        if self.width < len(cells) <= self.padded_width and not filled(cells[self.width :]):
            return cells[: self.width]
        if len(cells) < self.width:
            fault = f"it ends before column {len(cells)} (from 0). Add the missing cells, even if empty"
        else:
            fault = f"column {self.width} (from 0) is one too many. Quote any cell that holds the delimiter"
        raise DataError(
            f"{self.name}, {self.unit} {line} has {counted(len(cells), 'cell')} ({quoted(cells, 3)}) where "
            f"the table has {self.width} columns: {fault}, or remove the {self.unit}."
        )


def filled(cells: list[str]) -> list[str]:
    """The cells that are not blank."""
    return [cell for cell in cells if cell.strip()]


def is_value(text: str) -> bool:
    """Whether the text is a number or a date."""
    return is_number(text) or is_date(text)


def holds_units(row: list[str], below: list[list[str]], known: frozenset[str]) -> bool:
    """Whether the row under a header is dashes alone, or words of its own over several columns of values."""
    if not below or any(map(is_value, row)):
        return False
    words = {i: fold(cell) for i, cell in enumerate(row) if not _DASHES.fullmatch(cell)}
    columns = {i: [fold(cells[i]) for cells in below if i < len(cells)] for i in words}
    if any(word in VALUE_GAPS or word in known or word in columns[i] for i, word in words.items()):
        return False
    over_values = sum(any(map(is_value, column[:5])) for column in columns.values())
    return not words or over_values > 1 or (over_values == len(words) and len(row) > 1)


def _is_note(cells: list[str]) -> bool:
    return " " in cells[0].strip() and not is_value(cells[0]) and not filled(cells[1:])
