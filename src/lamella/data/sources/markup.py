"""What a sheet says beyond its values, and calamine does not tell: merges, percentages and unsaved formulas."""

import io
import re
import zipfile
from collections import Counter
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

Cell = tuple[int, int]
"""A row and a column, from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_FORMULA = re.compile(
    rb"<(?:\w+:)?c (?=[^>]*?\br=.([A-Z]+\d+))([^>/]*)><(?:\w+:)?f\b[^<]*(?:</[\w:]+>\s*)?(?:<(?:\w+:)?v>([^<]*))?"
)


class Marks(NamedTuple):
    """merged: the first and last cell of each range. percents: how many cells of each column show as one."""

    merged: list[tuple[Cell, Cell]]
    percents: Counter[int]
    unsaved: list[Cell]


def of_excel(archive: zipfile.ZipFile, position: int) -> Marks:
    """Of a sheet in an .xlsx file. Its XML is only searched, since parsing takes ten times as long as reading."""
    book = archive.read("xl/workbook.xml")
    sheet = ElementTree.fromstring(book).findall("{*}sheets/*")[position]
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(own.attrib["Target"] for own in links if own.get("Id") == link)
    parts = {f"/{part}".lower(): part for part in archive.namelist()}
    xml = archive.read(parts[str(PurePosixPath("/xl", target.removeprefix("xl/"))).lower()])
    ranges = re.findall(rb"mergeCell ref=.([A-Z]+\d+):([A-Z]+\d+)", xml[xml.rfind(b"sheetData>") :])
    marks = Marks([(_cell(first), _cell(last)) for first, last in ranges], Counter(), [])
    if styles := b"|".join(_percent_styles(archive)):
        cells = rb"c (?=[^>]*?\bs=.(?:%b)\D)[^>]*?\br=.([A-Z]+)[^>/]*>" % styles
        marks.percents.update({_cell(key + b"1")[1]: n for key, n in Counter(re.findall(cells, xml)).items()})
    formulas = _FORMULA.findall(xml) if b"f>" in xml else []
    # XlsxWriter saves 0 for every formula, and leaves it to Excel to work them out.
    zeros = b"fullCalcOnLoad" in book and all(value in (b"", b"0") for _, _, value in formulas)
    marks.unsaved.extend(
        _cell(at) for at, how, value in formulas if (zeros or not value) and b"str" not in how
    )
    return marks


def _percent_styles(archive: zipfile.ZipFile) -> list[bytes]:
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {"9": "%", "10": "%"} | {
        own.get("numFmtId"): own.get("formatCode", "") for own in styles.iterfind("{*}numFmts/*")
    }
    used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/*"))
    return [b"%d" % at for at, code in enumerate(used) if "%" in _LITERAL.sub("", code)]


def of_old_excel(content: bytes, name: str) -> Marks:
    """Of a sheet in an .xls file, in which a formula always has a value."""
    import xlrd  # type: ignore[import-untyped]

    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, on_demand=True, logfile=io.StringIO()
        )
        sheet = book.sheet_by_name(name)
    except Exception as error:  # Damage shows as anything from an assertion to an error of struct.
        raise LookupError(error) from error
    codes = (
        getattr(book.format_map.get(style.format_key), "format_str", None) or "" for style in book.xf_list
    )
    styles = {at for at, code in enumerate(codes) if "%" in _LITERAL.sub("", code)}
    cells = ((at, cell) for at in range(sheet.ncols if styles else 0) for cell in sheet.col(at))
    percents = Counter(
        at for at, cell in cells if cell.ctype == xlrd.XL_CELL_NUMBER and cell.xf_index in styles
    )
    merged = [((top, left), (bottom - 1, right - 1)) for top, bottom, left, right in sheet.merged_cells]
    return Marks(merged, percents, [])


def _cell(reference: bytes) -> Cell:
    letters, column = reference.rstrip(b"0123456789"), 0
    for letter in letters:
        column = 26 * column + letter - 64
    return int(reference[len(letters) :]) - 1, column - 1


def of_open_document(archive: zipfile.ZipFile, name: str) -> Marks:
    """Of a sheet in an .ods file."""
    xml, marks, row = archive.read("content.xml"), Marks([], Counter(), []), 0
    if not any(sign in xml for sign in (b"-spanned=", b'value-type="percentage"', b":formula=")):
        return marks
    table = next(
        t for t in ElementTree.fromstring(xml).iter(f"{_TABLE}table") if t.get(f"{_TABLE}name") == name
    )

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    for line in table.iter(f"{_TABLE}table-row"):
        column, rows = 0, count(line, "rows-repeated")
        for cell in line:
            columns = range(column, column + count(cell, "columns-repeated"))
            last = row + count(cell, "rows-spanned") - 1, column + count(cell, "columns-spanned") - 1
            if last != (row, column):
                marks.merged.append(((row, column), last))
            if cell.get(_VALUE_TYPE) == "percentage":
                marks.percents.update(dict.fromkeys(columns[: 1 << 14], rows))
            elif cell.get(_VALUE_TYPE) is None and cell.get(f"{_TABLE}formula") and not len(cell):
                marks.unsaved.append((row, column))
            column = columns.stop
        row += rows
    return marks
