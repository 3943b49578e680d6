"""Where the header and the data lie among the rows of a text file or a sheet."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from lamella.data.tables.cells import VALUE_GAPS, counted, fold, is_number, quoted
from lamella.data.tables.dates import is_date
from lamella.data.tables.table import TARGET_NAMES, Block, Options, Table, block_rows, check_width, name_key
from lamella.errors import DataError

Record = tuple[int, list[str]]
"""A line number and that line's cells."""

HEAD_ROWS = 200
_MAX_TITLE_ROWS = 30
_JUDGED_COLUMNS = 100
_TOTALS = {"total", "totals", "grand total", "sum", "average"}


class Expected(NamedTuple):
    """What the caller knows of the file: names as `name_key` gives them, folded categories, likely widths."""

    names: frozenset[str] = frozenset()
    values: frozenset[str] = frozenset()
    widths: tuple[int, ...] = ()


def lay_out(
    name: str,
    records: Callable[[], Iterator[Record]],
    options: Options,
    expected: Expected,
    delimiter: str | None = None,
) -> Table:
    """Find the title, the header and the width, and account for every line below them."""
    head = list(islice((record for record in records() if _filled(record[1])), HEAD_ROWS))
    if not head:
        raise DataError(f"{name} is empty.")
    rows = [cells for _, cells in head]
    usual = usual_width(rows)
    check_width(name, usual)
    unit = "line" if delimiter else "row"
    start = _title_rows(rows, usual, expected, spaced=delimiter == " ")
    header = options.get("header")
    if header is None:
        header = _is_header(rows[start], rows[start + 1 :], expected)
    if header is None:
        raise DataError(
            f"{name}, {unit} {head[start][0]} ({quoted(rows[start])}) may be a header or a row of data. "
            "Say which with --header (header=True) or --no-header (header=False)."
        )
    width = len(rows[start]) if header else usual
    while width not in (1, *expected.widths) and not any(
        _filled(row[width - 1 : width]) for row in rows[start:]
    ):
        width -= 1  # Every line ends in a delimiter.
    names = rows[start][:width] if header else [""] * width
    body = _Body(name, unit, records, head[start][0] + header, width, max(width, usual))
    table = Table(name, names, header, lambda: body.blocks(table), delimiter, options)
    if width < usual and not header:
        table.notice(f"Every {unit} ends in an empty cell, which is not counted as a column.")
    if start:
        title = quoted([" ".join(_filled(rows[0]))])
        table.notice(f"Skipped {counted(start, unit)} above the table, starting with {title}.")
    return table


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells in a row, and of equally common numbers the greatest."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]


class _Body(NamedTuple):
    name: str
    unit: str
    records: Callable[[], Iterator[Record]]
    first_line: int
    width: int
    padded_width: int

    def blocks(self, table: Table) -> Iterator[Block]:
        width, first_line, size = self.width, self.first_line, block_rows(self.width)
        lines: list[int] = []
        flat: list[str] = []
        empty = 0
        for line, cells in self.records():
            if line < first_line:
                continue
            if not (cells and cells[0].strip()) and not _filled(cells):
                empty += len(cells) > 1
                continue
            if len(lines) == size:
                yield self._block(lines, flat)
                lines, flat, size = [], [], block_rows(4 * width)  # Past the sample, fit the cache.
            flat += cells if len(cells) == width else self._trimmed(line, cells)
            lines.append(line)
        if empty:
            table.notice(f"Skipped {counted(empty, 'empty row')}.")
        if _ends_in_total(flat, width):
            table.notice(f"Skipped {self.unit} {lines.pop()}, which holds totals.")
            del flat[-width:]
        if lines:
            yield self._block(lines, flat)

    def _block(self, lines: list[int], flat: list[str]) -> Block:
        return Block(
            len(lines), lambda i: flat[i :: self.width], lambda row: f"{self.name}, {self.unit} {lines[row]}"
        )

    def _trimmed(self, line: int, cells: list[str]) -> list[str]:
        if self.width < len(cells) <= self.padded_width and not _filled(cells[self.width :]):
            return cells[: self.width]
        if len(cells) < self.width:
            fault = f"it ends before column {len(cells)} (from 0). Add the missing cells, even if empty"
        else:
            fault = f"column {self.width} (from 0) is one too many. Quote any cell that holds the delimiter"
        raise DataError(
            f"{self.name}, {self.unit} {line} has {counted(len(cells), 'cell')} ({quoted(cells, 3)}) where "
            f"the table has {self.width} columns: {fault}, or remove the {self.unit}."
        )


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _ends_in_total(flat: list[str], width: int) -> bool:
    word = fold(flat[-width]) if len(flat) > 2 * width > 2 else ""
    return word.rstrip(":") in _TOTALS and word not in map(fold, flat[:-width:width])


def _is_value(text: str) -> bool:
    return is_number(text) or is_date(text)


def _title_rows(rows: list[list[str]], width: int, expected: Expected, spaced: bool) -> int:
    """How many rows come before the header or, if there is none, before the data."""
    used = [i for i in range(width) if any(_filled(cells[i : i + 1]) for cells in rows)]
    for start, cells in enumerate(rows[:_MAX_TITLE_ROWS]):
        filled = _filled(cells)
        if len(filled) >= len(used) - 1 and len(cells) >= used[-1] + 1 and cells[used[-1]].strip():
            if cells[0].startswith("#") and spaced and len(cells) != width:
                continue
            if len(cells) <= width + 1 and _is_header(cells, rows[start + 1 :], expected):
                if not spaced or len(cells) == width:
                    return start
            elif len(cells) == width:
                break
        if len(filled) > 2 and 2 * sum(map(_is_value, filled)) > len(filled):
            break
    for start, cells in enumerate(rows[: min(_MAX_TITLE_ROWS, len(rows) - 1)]):
        filled = _filled(cells)
        prose = not _is_value(filled[0]) and (
            len(filled) == 1 < len(used) - 1 or (len(cells) != width and (spaced or 2 * len(filled) <= width))
        )
        if not prose and not (cells[0].startswith("#") and len(cells) != width):
            return start
    return len(rows) - 1 if 1 < len(rows) <= _MAX_TITLE_ROWS and len(rows[-1]) == width > 1 else 0


def _is_header(first: list[str], below: list[list[str]], expected: Expected) -> bool | None:
    """Whether a row names the columns below it; None when there is no telling."""
    known = sum(name_key(cell) in expected.names for cell in first)
    if 2 * known > len(first):
        return True
    over_values: list[str] = []
    recurs: list[bool] = []
    for i, cell in enumerate(first[:_JUDGED_COLUMNS]):
        column = [text for cells in below if i < len(cells) and (text := fold(cells[i])) not in VALUE_GAPS]
        if fold(cell) in VALUE_GAPS or not column:
            continue
        if 2 * sum(map(_is_value, column[-15:])) > len(column[-15:]):
            over_values.append(cell)
        elif fold(cell) in column or 2 * len(set(column)) <= len(column):
            recurs.append(fold(cell) in column)
    words = sum(not _is_value(cell) for cell in over_values)
    if words:
        if 2 * words > len(over_values) or (known and not any(recurs)):
            return True
        return False if any(recurs) else None
    if known and not any(recurs):
        return True
    if over_values:
        return False if any(recurs) else _numbered(over_values, below)
    if any(fold(cell) in expected.values for cell in first) or (recurs and 2 * sum(recurs) > len(recurs)):
        return False
    if not below or any(name_key(cell) in TARGET_NAMES for cell in first):
        return not any(map(_is_value, first))
    return True if recurs and not any(recurs) else None


def _numbered(cells: list[str], below: list[list[str]]) -> bool | None:
    """Whether numbers are names, as pandas' 0, 1, 2 are and as 2019, 2020, 2021 may be."""
    if len(cells) < 3 or not all(cell.strip().isdecimal() and len(cell) < 9 for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    if {b - a for a, b in pairwise(numbers)} != {1}:
        return False
    whole = all(cell.strip().isdecimal() or not is_number(cell) for row in below for cell in row[1:])
    if numbers[0] == 0 and not whole:
        return True
    return None if numbers[0] >= 1900 or len(cells) > 4 or not whole else False
