"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO

import python_calamine

from lamella.data.binary import check_unpacking
from lamella.data.cells import cell_text, name_key
from lamella.data.notices import quoted
from lamella.data.options import Reading
from lamella.data.source import TARGET_NAMES, Expected, Source
from lamella.data.sources.body import filled
from lamella.data.sources.files import File
from lamella.data.sources.layout import head_of, lay_out
from lamella.errors import DataError, unknown

Sheet = python_calamine.CalamineSheet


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
    except python_calamine.CalamineError as error:
        raise DataError(f"{file.name} cannot be read as a workbook ({error}). Save it again.") from error

    def records() -> Iterator[tuple[int, list[str]]]:
        return enumerate((list(map(cell_text, row)) for row in rows), (sheet.start or (0, 0))[0] + 1)

    heading, body, notices = lay_out(
        f"{file.name}, sheet {sheet.name!r}", head_of(records()), reading, expected
    )
    if reading.sheet is None and len(shown) > 1:
        others = "For another use --sheet NAME (sheet=NAME)."
        notices.say("sheet", f"Read the sheet {sheet.name!r} of {quoted(shown)}. {others}")
    return Source(heading, lambda: [[partial(body.from_records, records(), True)]], notices)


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
