"""Where the header and the data lie among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from lamella.data.cells import VALUE_GAPS, fold, is_number, name_key
from lamella.data.notices import Notices, quoted
from lamella.data.options import Reading
from lamella.data.source import TARGET_NAMES, Expected, Heading, check_width
from lamella.data.sources.body import Body, Record, filled, holds_units, is_value
from lamella.errors import DataError
from lamella.labels import counted

HEAD_ROWS = 200
_HEAD_CELLS = 200_000
_MAX_TITLE_ROWS = 30
_JUDGED_COLUMNS = 100
_LINE_END = re.compile(r"\r\n?|\n")


def head_of(records: Iterable[Record]) -> list[Record]:
    """The first rows that are not blank: fewer of a wide table."""
    head, cells = [], 0
    for record in records:
        if any(map(str.strip, record[1])):
            head.append(record)
            cells += len(record[1])
            if len(head) == HEAD_ROWS or (cells > _HEAD_CELLS and len(head) > _MAX_TITLE_ROWS // 2):
                break
    return head


def lay_out(
    name: str, head: list[Record], reading: Reading, expected: Expected, delimiter: str | None = None
) -> tuple[Heading, Body, Notices]:
    """Find the title, the header and the width."""
    if not head:
        raise DataError(f"{name} is empty.")
    rows = [cells for _, cells in head]
    usual = usual_width(rows)
    check_width(name, usual)
    unit = "line" if delimiter else "row"
    start = _title_rows(rows, usual, expected, spaced=delimiter == " ")
    start += _spans_columns(rows[start : start + 7], expected)
    header = reading.header
    if header is None:
        header = _is_header(rows[start], rows[start + 1 :], expected)
    if header is None:
        raise DataError(
            f"{name}, {unit} {head[start][0]} ({quoted(rows[start])}) may be a header or a row of data. "
            "Say which with --header (header=True) or --no-header (header=False)."
        )
    width = len(rows[start]) if header else usual
    while width not in (1, *expected.widths) and not any(
        filled(row[width - 1 : width]) for row in rows[start:]
    ):
        width -= 1  # Every line ends in a delimiter.
    names = rows[start][:width] if header else [""] * width
    known = expected.values | set(map(fold, reading.missing))
    units = _further_headings(rows[start + 1 :], known) if header else 0
    if units == 2 and filled(rows[start + 2]) == rows[start + 2][:1]:  # There pandas names its index.
        names = [rows[start + 2][0], *names[1:]]
    first_line, cells = head[start + units]
    if header:
        first_line += 1 + (len(_LINE_END.findall("".join(cells))) if delimiter else 0)
    repeated = names if header and width > 1 and not all(map(is_value, names)) else None
    notices = Notices()
    if width < usual and not header:
        notices.say("trailing", f"Every {unit} ends in an empty cell, which is not counted as a column.")
    if start:
        title = quoted([" ".join(filled(rows[0]))])
        notices.say("title", f"Skipped {counted(start, unit)} above the table, starting with {title}.")
    for (line, cells), which in zip(head[start + 1 :], ("second", "third")[:units], strict=False):
        notices.say("units", f"Skipped {unit} {line} ({quoted(filled(cells), 3)}), a {which} heading.")
    body = Body(
        name, delimiter, first_line, width, max(width, usual), repeated, known, expected.use.edition > 1, []
    )
    return Heading(name, names, header, delimiter), body, notices


def _further_headings(rows: list[list[str]], known: frozenset[str]) -> int:
    """How many of the rows below a header belong to it. Qualtrics writes each question, and then its id."""
    if len(rows) > 2 and all(cell.startswith('{"ImportId"') for cell in rows[1]):
        return 2
    count = 0
    while count < min(2, len(rows)) and holds_units(rows[count], rows[count + 1 :], known):
        count += 1
    return count


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells in a row, and of equally common numbers the greatest."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]


def _title_rows(rows: list[list[str]], width: int, expected: Expected, spaced: bool) -> int:
    """How many rows come before the header or, if there is none, before the data."""
    used = [i for i in range(width) if any(i < len(cells) and cells[i].strip() for cells in rows)]
    for start, cells in enumerate(rows[:_MAX_TITLE_ROWS]):
        present = filled(cells)
        if len(present) >= len(used) - 1 and len(cells) >= used[-1] + 1 and cells[used[-1]].strip():
            if cells[0].startswith("#") and spaced and len(cells) != width:
                continue
            if len(cells) <= width + 1 and _is_header(cells, rows[start + 1 :], expected):
                if not spaced or len(cells) == width:
                    return start
            elif len(cells) == width:
                break
        if len(present) > 2 and 2 * sum(map(is_value, present)) > len(present):
            break
    for start, cells in enumerate(rows[: min(_MAX_TITLE_ROWS, len(rows) - 1)]):
        present = filled(cells)
        prose = not is_value(present[0]) and (
            len(present) == 1 < len(used) - 1
            or (len(cells) != width and (spaced or 2 * len(present) <= width))
        )
        if not prose and not (cells[0].startswith("#") and len(cells) != width):
            return start
    return len(rows) - 1 if 1 < len(rows) <= _MAX_TITLE_ROWS and len(rows[-1]) == width > 1 else 0


def _spans_columns(rows: list[list[str]], expected: Expected) -> bool:
    """Whether the first row only names groups of the columns that the second row names, as merged cells do."""
    if len(rows) < 3 or len(rows[0]) != len(rows[1]):
        return False
    first, second, *below = rows
    asked = [not expected.names.isdisjoint(map(name_key, row)) for row in (first, second)]
    if all(map(str.strip, first[1:])) and asked != [False, True]:
        return False
    named = len(set(filled(second))) == len(second) and not any(map(is_value, [*first, *second]))
    return named and bool(_is_header(second, below, expected))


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
        if 2 * sum(map(is_value, column[-15:])) > len(column[-15:]):
            over_values.append(cell)
        elif fold(cell) in column or 2 * len(set(column)) <= len(column):
            recurs.append(fold(cell) in column)
    words = sum(not is_value(cell) for cell in over_values)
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
        return not any(map(is_value, first))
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
