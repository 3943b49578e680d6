"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import python_calamine

from lamella.data.binary import check_unpacking, opened
from lamella.data.tables.body import filled
from lamella.data.tables.cells import cell_text, quoted
from lamella.data.tables.layout import Expected, lay_out
from lamella.data.tables.table import TARGET_NAMES, Options, Table, name_key
from lamella.errors import DataError, unknown


def open_workbook(path: Path, options: Options, expected: Expected) -> Table:
    """Open one sheet of a workbook: the chosen one, or else the likeliest."""
    chosen = options.get("sheet")
    try:
        with opened(path) as file:
            _check_packing(file, path)
            book = python_calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        visible = python_calamine.SheetVisibleEnum.Visible
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible] or names
        wanted = shown if chosen is None else [_sheet_name(path, names, chosen)]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        sheet = _likeliest(sheets, expected.names or frozenset(TARGET_NAMES))
        rows = sheet.to_python()
    except python_calamine.CalamineError as error:
        raise DataError(
            f"{path} cannot be read as a workbook ({error}). If it is a zip archive, unpack it first."
        ) from error
    top = (sheet.start or (0, 0))[0] + 1
    table = lay_out(
        f"{path}, sheet {sheet.name!r}",
        lambda: enumerate((list(map(cell_text, row)) for row in rows), top),
        options,
        expected,
    )
    if chosen is None and len(shown) > 1:
        table.notice(
            f"Read the sheet {sheet.name!r} of {quoted(shown)}. For another use --sheet NAME (sheet=NAME)."
        )
    return table


def _check_packing(file: BinaryIO, path: Path) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            check_unpacking(path.stat().st_size, sum(member.file_size for member in archive.infolist()), path)
    file.seek(0)


def _likeliest(sheets: Iterator[Any], names: frozenset[str]) -> Any:
    """The first sheet whose heading has one of `names`; or else the first table, or else the first sheet."""
    best = None
    for sheet in sheets:
        is_table = sheet.width > 1 and sheet.height > 1
        top = (filled(list(map(cell_text, row))) for row in sheet.to_python(nrows=30) if is_table)
        if names & set(map(name_key, max(top, key=len, default=()))):
            return sheet
        if best is None or (is_table and min(best.width, best.height) < 2):
            best = sheet
    return best


def _sheet_name(path: Path, names: list[str], sheet: str | int) -> str:
    for name in names:
        if name.strip().casefold() == str(sheet).strip().casefold():
            return name
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise DataError(f"{path}: {unknown('sheet', sheet, names)}")
