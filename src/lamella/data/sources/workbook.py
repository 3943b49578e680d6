"""Excel and OpenDocument workbooks."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import python_calamine

from lamella.data import arrow
from lamella.data.binary import check_unpacking
from lamella.data.cells import cell_text, cell_texts, decimal_shown, fold, is_number, name_key
from lamella.data.notices import Notices, quoted
from lamella.data.options import Reading
from lamella.data.source import TARGET_NAMES, Batch, Expected, Source
from lamella.data.sources import markup
from lamella.data.sources.body import filled
from lamella.data.sources.files import File
from lamella.data.sources.layout import head_of, lay_out
from lamella.data.sources.totals import TOTAL
from lamella.errors import DataError, unknown

Sheet = python_calamine.CalamineSheet
_Range = tuple[int, int, int, int]  # Top and left, and just past the bottom and the right.

_UNSAVED = (
    "holds formulas that have no saved values, from row {}. Open it in a spreadsheet program and save it"
)


def open_file(file: File, reading: Reading, expected: Expected) -> Source:
    """Open one sheet of a workbook: the chosen one, or else the likeliest."""
    try:
        with file.opened() as stream:
            _check_packing(stream, file)
            book = python_calamine.CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        visible = python_calamine.SheetVisibleEnum.Visible
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible] or names
        wanted = shown if reading.sheet is None else [_sheet_name(file.name, names, reading.sheet)]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        sheet = _likeliest(sheets, expected.names or frozenset(TARGET_NAMES))
        rows = sheet.to_python()
        marks = (
            _marks(file, book, sheet.name) if expected.use.edition > 1 else markup.Marks([], Counter(), [])
        )
    except (python_calamine.CalamineError, ParseError, LookupError, StopIteration) as error:
        raise DataError(f"{file.name} cannot be read as a workbook ({error}). Save it again.") from error

    top, left = sheet.start or (0, 0)
    merged = [(a - top, b - left, c - top + 1, d - left + 1) for (a, b), (c, d) in marks.merged]
    merged = [(a, b, c, d) for a, b, c, d in merged if 0 <= a < len(rows) and 0 <= b < sheet.width]
    _fill_down(rows, merged)
    for column, count in marks.percents.items():
        _show_percent(rows, column - left, count)

    records = enumerate((list(map(cell_text, row)) for row in rows), top + 1)
    heading, body, notices = lay_out(
        f"{file.name}, sheet {sheet.name!r}", head_of(records), reading, expected
    )
    first = body.first_line - top - 1
    named = [bool(cell_text(cell)) or not heading.header for cell in rows[max(first - 1, 0)]]
    _fill_across(rows, [block for block in merged if block[0] >= first], named)
    unsaved: dict[int, int] = {}
    for row, column in marks.unsaved:
        if (
            first <= row - top < len(rows)
            and 0 <= column - left < body.width
            and not _is_total(rows[row - top])
        ):
            unsaved.setdefault(column - left, row + 1)
    for column, row in unsaved.items():
        expected.use.refuse(heading, column, _UNSAVED.format(row))
    if reading.sheet is None and len(shown) > 1:
        others = "For another use --sheet NAME (sheet=NAME)."
        notices.say("sheet", f"Read the sheet {sheet.name!r} of {quoted(shown)}. {others}")

    def as_text(columns: list[tuple[object, ...]], notices: Notices) -> Batch:
        if body.width < sheet.width or first >= len(rows):
            spelled = map(list, zip(*map(cell_texts, columns), strict=True))
            return body.from_records(enumerate(spelled, body.first_line), True, True, notices)
        lines = range(body.first_line, top + len(rows) + 1)
        return body.from_columns(list(map(_as_text, columns)), lambda: lines, True, True, notices)

    def batch(notices: Notices) -> Batch:
        found = as_text(columns := list(zip(*rows[first:], strict=True)), notices)
        typed = list(map(_as_reals, found.columns, columns))
        return found._replace(columns=typed + found.columns[len(typed) :])

    return Source(heading, lambda: [[batch]], notices)


def _as_text(cells: Sequence[object]) -> arrow.Cells:
    """Arrow spells numbers the faster, but long ones with an exponent."""
    if set(map(type, cells)) == {float} and np.abs(numbers := np.array(cells)).max() < 1e10:
        return arrow.from_numpy(numbers).cast(arrow.TEXT)
    return arrow.strings(cell_texts(cells))


def _as_reals(texts: arrow.Cells, cells: Sequence[object]) -> arrow.Cells:
    """Real numbers are given back their type where, as text, 1.234 might be read as 1234."""
    if not arrow.holds(texts, b".") or decimal_shown(arrow.texts(texts.slice(0, 100))):
        return texts
    reals = arrow.cast_if_all(texts, arrow.REAL)
    return texts if reals is None or any(type(cell) is str and is_number(cell) for cell in cells) else reals


def _marks(file: File, book: python_calamine.CalamineWorkbook, name: str) -> markup.Marks:
    with file.opened() as stream:
        if zipfile.is_zipfile(stream):
            with zipfile.ZipFile(stream) as archive:
                if "xl/workbook.xml" in archive.namelist():
                    return markup.of_excel(archive, book.sheet_names.index(name))
                if "content.xml" in archive.namelist():
                    return markup.of_open_document(archive, name)
        stream.seek(0)
        if (content := stream.read()).startswith(b"\xd0\xcf\x11\xe0"):
            return markup.of_old_excel(content, name)
    return markup.Marks(
        book.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges, Counter(), []
    )


def _fill_down(rows: list[list[Any]], merged: list[_Range]) -> None:
    """A merged cell's value is that of every row that it spans, but for those that hold nothing else."""
    for top, left, bottom, _ in merged:
        for row in rows[top + 1 : bottom]:
            if row.count("") < len(row):
                row[left] = rows[top][left]


def _fill_across(rows: list[list[Any]], merged: list[_Range], named: list[bool]) -> None:
    """And of every `named` column, unless it is a note or the label of a total."""
    for top, left, bottom, right in merged:
        for row in rows[top:bottom] if right > left + 1 else ():
            if row.count("") < len(row) - 1 and not _is_total(row):
                row[left + 1 : right] = [row[left] if own else "" for own in named[left + 1 : right]]


def _is_total(row: list[Any]) -> bool:
    words = fold(next((cell for cell in row if isinstance(cell, str) and cell), "")).split()
    return any(map(TOTAL.fullmatch, words[:1] + words[-1:]))


def _show_percent(rows: list[list[Any]], column: int, count: int) -> None:
    """0.07 as the 7% that people see and a CSV file holds, where most of a column's numbers are shown so."""
    numbered = [row for row in rows if 0 <= column < len(row) and type(row[column]) in (int, float)]
    for row in numbered if 2 * count > len(numbered) else ():
        row[column] = f"{100 * row[column]:.13g}%"


def _check_packing(stream: IO[bytes], file: File) -> None:
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            check_unpacking(file.size or 0, sum(member.file_size for member in archive.infolist()), file.name)
    stream.seek(0)


def _likeliest(sheets: Iterator[Sheet], names: frozenset[str]) -> Sheet:
    """The first sheet whose heading has one of `names`; or else the first table, or else the first sheet."""
    best = None
    for sheet in sheets:
        is_table = sheet.width > 1 and sheet.height > 1
        top = (filled(list(map(cell_text, row))) for row in sheet.to_python(nrows=30) if is_table)
        if names & set(map(name_key, max(top, key=len, default=()))):
            return sheet
        if best is None or (is_table and min(best.width, best.height) < 2):
            best = sheet
    assert best is not None, "a workbook has a sheet"
    return best


def _sheet_name(file: str, names: list[str], sheet: str | int) -> str:
    for name in names:
        if name.strip().casefold() == str(sheet).strip().casefold():
            return name
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise DataError(f"{file}: {unknown('sheet', sheet, names)}")
