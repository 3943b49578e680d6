"""Text files, plain or gzipped, whose cells are set apart by a delimiter or aligned with spaces."""

import _csv
import csv
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import charset_normalizer

from lamella.data.binary import check_unpacking, opened
from lamella.data.tables.body import Record
from lamella.data.tables.cells import is_number
from lamella.data.tables.dates import is_date
from lamella.data.tables.layout import HEAD_ROWS, Expected, lay_out, usual_width
from lamella.data.tables.table import Options, Table, setting
from lamella.errors import DataError

_WIDE_SPACES = "  "  # Columns aligned with spaces, whose cells hold single spaces.
_DELIMITERS = ("\x01", "\t", ";", "|", ",", " ", _WIDE_SPACES)  # Hive writes the first.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_CHUNK = 1 << 18
_MARKUP = re.compile(
    r'(?P<JSON>[\[\s]*\{\s*")|(?P<XML><\?xml)|(?P<HTML><(?:!doctype|html|table)\b)', re.IGNORECASE
)


def open_delimited(path: Path, options: Options, expected: Expected) -> Table:
    """Open a text file as a table."""
    encoding = options.get("encoding") or _encoding(path)
    with _lines(path, encoding) as lines:
        head = list(islice(lines, 2 * HEAD_ROWS))
    if line := next((number for number, text in enumerate(head, 1) if "\0" in text), None):
        raise DataError(
            f"{_not_text(path)} Line {line} holds a NUL character, as utf-16-le and binary files do."
        )
    if markup := _MARKUP.match("".join(head[:5]).lstrip()):
        raise DataError(f"{path} holds {markup.lastgroup}, which is not read. Export it as CSV or Parquet.")
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    delimiter = options.get("delimiter") or (declared[1] if declared else _delimiter(path, head))

    def records() -> Iterator[Record]:
        with _lines(path, encoding) as lines:
            yield from islice(_records(str(path), lines, delimiter), bool(declared), None)

    table = lay_out(str(path), records, options, expected, delimiter[0])
    if encoding == "cp1252" and not options.get("encoding"):
        table.notice(f"Read as Windows-1252 text. If letters look wrong, use {setting('encoding', 'NAME')}.")
    return table


@contextmanager
def _bytes(path: Path) -> Iterator[BinaryIO]:
    with opened(path) as file:
        yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file


def _encoding(path: Path) -> str:
    """Ask charset-normalizer about the first stretch that is not plain ASCII.

    Of the encodings that fit, the first is taken: its own favourite for UTF-8 with symbols is often Windows-1252.
    """
    with _bytes(path) as file:
        while (chunk := file.read(_CHUNK)) and chunk.isascii():
            check_unpacking(path.stat().st_size, file.tell(), path)
        chunk += b"" if b"\0" in chunk else file.readline(_CHUNK)
    match = charset_normalizer.from_bytes(
        chunk, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
    )
    fitting = {name for candidate in match for name in candidate.could_be_from_charset}
    for name in _ENCODINGS:
        if name in fitting:
            return name
    raise DataError(_not_text(path))


def _not_text(path: Path) -> str:
    return (
        f"{path} is not a table that Lamella can read: UTF-8, UTF-16 or Windows-1252 text, Parquet or a "
        f"workbook. If it is text in another encoding, name that with {setting('encoding', 'NAME')}."
    )


@contextmanager
def _lines(path: Path, encoding: str) -> Iterator[Iterable[str]]:
    try:
        with _bytes(path) as file, io.TextIOWrapper(file, encoding) as text:
            lines = _unpacked(text, path) if isinstance(file, gzip.GzipFile) else text
            yield chain([next(lines, "").lstrip("\ufeff")], lines)
    except UnicodeError as error:
        raise DataError(_not_text(path)) from error
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise DataError(f"Unknown encoding {encoding!r}. Use a name such as utf-8 or cp1250.") from error


def _unpacked(text: TextIO, path: Path) -> Iterator[str]:
    """The lines of a gzip file, as long as it grows no more than real data does."""
    packed, unpacked, line = path.stat().st_size, 0, ""
    while piece := text.readline(_CHUNK):
        check_unpacking(packed, unpacked := unpacked + len(piece), path)
        line += piece
        if piece[-1] == "\n":
            yield line
            line = ""
    yield line


def _split(lines: Iterable[str], delimiter: str) -> "_csv.Reader":
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    elif delimiter == _WIDE_SPACES:
        lines, delimiter = (re.sub(r"\s{2,}", "\t", line.strip()) + "\n" for line in lines), "\t"
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _records(name: str, lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    reader = _split(chain(lines, ["\n"]), delimiter)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_rows(cells, delimiter[0]):
                raise csv.Error
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{name}, line {line} opens a quote that is not closed, or has a cell of more than "
            f'{csv.field_size_limit():,} characters. Close the quote; inside a quoted cell, write " as "".'
        ) from error


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a cell of several lines is really a stray quote that has taken in the rows after it."""
    for position, cell in enumerate(cells):
        start, *rest = cell.split("\n")
        later = [line.count(delimiter) for line in rest if line]
        in_a_row = position + start.count(delimiter)  # If the cell's first line is the rest of one.
        if later == [position] and in_a_row == len(cells) - 1 > 2:
            return True
        whole = later if cell.endswith("\n") else later[:-1]
        if in_a_row >= max(len(cells) - 1, 1) and 2 * whole.count(in_a_row) > len(whole):
            return True
    return False


def _delimiter(path: Path, head: list[str]) -> str:
    """The delimiter that cuts the most lines alike; of equals, the one that leaves the cleanest cells."""
    if re.fullmatch(r"\s*[^\s,][^\n,]*\n(?:\s*-?\d+,\d+[ ]*(?:\n|$))+\s*", "".join(head)):
        raise DataError(
            f"{path} may be one column with decimal commas, or two columns under a title. "
            f"For one column use {setting('delimiter', ';')}, and for two {setting('delimiter', ',')}."
        )
    scores = {}
    for delimiter in _DELIMITERS:
        try:
            rows = [cells for cells in _split(head, delimiter) if "".join(cells).strip()]
        except csv.Error:
            continue
        if rows and (width := usual_width(rows)) > 1:
            alike = [cells for cells in rows if len(cells) == width]
            sample = [cell for cells in alike[-10:] for cell in cells[:50]]
            muddled = sum(_is_muddled(cell) for cell in sample) / len(sample)
            share = len(alike) / len(rows)
            if share >= 0.5:
                scores[delimiter] = share - muddled - 0.2 * (delimiter[0] == " ")
    return max(scores, key=scores.__getitem__, default=",")


def _is_muddled(cell: str) -> bool:
    """Whether a cell looks like several, as it does when the line was cut at the wrong character."""
    pieces = cell.split()
    several = re.search(r"[,;|\t]", cell) or (len(pieces) > 1 and all(map(is_number, pieces)))
    return bool(several) and not is_number(cell) and not is_date(cell)
