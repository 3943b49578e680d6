"""Small text files that are laid out just as the first of a folder is, so that hundreds are split at once.

A column with a number in every row leaves no room for a title, units or notes, and looking for those takes a
hundred times as long as splitting such a file. If each other column holds numbers, or times, or one text
throughout, there is no room for totals either.
"""

import codecs
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from lamella.data.cells import is_number
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.places import Lines, Stretches
from lamella.data.source import Batch, Expected, Heading
from lamella.data.sources.body import Body
from lamella.data.sources.csv import split
from lamella.data.sources.dialect import records
from lamella.data.sources.files import File
from lamella.data.sources.layout import lay_out

_SMALL_BYTES = 1 << 16
_MOST_COLUMNS = 1000
_GAPS = (b"NaN", b"nan", b"NA", b"")
_TIME = rb"\d[-+./:TZ\d ]*"
_QUOTED = rb'"(?! )(?:[^"\0-\x1f]++|"")*+"'


class Pattern:
    """The header's line, if there is one, and the form of the rows below it.

    body: what finds totals among rows of any text. Without one, a file's texts must not vary.
    """

    def __init__(self, header: bytes, cells: list[bytes], delimiter: str, body: Body | None) -> None:
        self._header, self._delimiter, self._width, self._body = header, delimiter, len(cells), body
        mark = re.escape(delimiter.encode())
        number = rb"[-+]?+\.?+\d[-+.%b\deE]*+" % (b"" if delimiter == "," else b",")
        time = _TIME.replace(b" ", b"") if delimiter == " " else _TIME
        first, later = list[bytes](), list[bytes]()
        figures = [at for at, cell in enumerate(cells) if is_number(cell.decode(errors="replace"))]
        for at, cell in enumerate(cells):
            if at in figures or cell in _GAPS:
                # A blank in the first column of numbers may mark a subtotal.
                may_lack = number in first and delimiter != " "
                form = again = rb"(?:%b)" % b"|".join([number, *_GAPS]) if may_lack else number
            elif re.fullmatch(time, cell):
                form = again = time + b"+"
            else:
                form, again = rb'(?P<c%d>(?![ #])[^"\0-\x1f\x7f-\xff%b]++)' % (at, mark), b"(?P=c%d)" % at
            first.append(form)
            later.append(again)
        self._plain = re.compile(rb"%b(?:\r?\n%b)++" % (mark.join(first), mark.join(later)))
        anything = rb'(?:%b|(?! )[^"\0-\x1f%b]*+)' % (_QUOTED, mark)
        row = mark.join(number if [at] == figures[:1] else anything for at in range(len(cells)))
        self._varied = re.compile(rb"%b(?:\r?\n%b)++" % (row, row))
        self._is_usable = bool(figures)
        self._clean = set[File]()  # A table is read more than once.

    @classmethod
    def of(cls, file: File, heading: Heading, reading: Reading, expected: Expected) -> "Pattern | None":
        """From the first file, if it starts with its header or its data."""
        if heading.delimiter not in (",", ";", "\t", "|", " ") or len(heading.names) > _MOST_COLUMNS:
            return None
        lines, mark, body = _start(file).splitlines()[:2], heading.delimiter, None
        if len(lines) < 2 or not all(map(bytes.strip, lines)):
            return None
        apart = re.escape(mark.encode())
        cells = re.findall(rb"(%b|[^%b]*)%b" % (_QUOTED, apart, apart), lines[heading.header] + mark.encode())
        if len(cells) != len(heading.names):
            return None
        if heading.header:
            head = list(records(b"\n".join(lines).decode(errors="replace"), mark, 1))
            own, body, _ = lay_out(file.name, head, replace(reading, header=True), expected, mark)
            if own.names != heading.names or body.first_line != 2:
                return None
        may_vary = mark != " " and reading.encoding is None
        found = cls(lines[0] if heading.header else b"", cells, mark, body if may_vary else None)
        return found if found._is_usable else None

    def rows_of(self, file: File) -> bytes | None:
        """Without the header and the last line's end, if the file is small and keeps to the pattern."""
        if not is_small(file):
            return None
        rows = _start(file).rstrip(b"\r\n")
        if self._header:
            header, _, rows = rows.partition(b"\n")
            if header.removesuffix(b"\r") != self._header:
                return None
        elif rows.startswith(self._delimiter.join("012").encode()):  # pandas numbers the columns so.
            return None
        if self._body is None:
            return rows if self._plain.fullmatch(rows) else None
        is_utf8 = rows.isascii() or rows.decode(errors="replace").encode() == rows
        return rows if is_utf8 and self._varied.fullmatch(rows) else None

    def batch(self, files: Sequence[File], rows: Sequence[bytes], notices: Notices) -> Batch:
        """From what `rows_of` gave for each file."""
        counts, first = [own.count(b"\n") + 1 for own in rows], 1 + bool(self._header)
        lines = [
            Lines(f"{file.name}, line ", partial(range, first, first + count))
            for file, count in zip(files, counts, strict=True)
        ]
        columns = split(b"\n".join(rows), self._width, self._delimiter)
        if self._body is None or self._clean.issuperset(files) or all(map(self._plain.fullmatch, rows)):
            return Batch(columns, Stretches(lines, counts), self._delimiter)
        batches, start = [], 0
        for file, count, place in zip(files, counts, lines, strict=True):
            body, own = self._body._replace(name=file.name, marks=[]), Notices()
            some = [cells.slice(start, count) for cells in columns]
            batches.append(body.from_columns(some, place.numbers, True, True, own))
            notices.merge(own, file.name)
            start += count
        if (joined := Batch.joined(batches)).rows == start:
            self._clean.update(files)
        return joined


def is_small(file: File) -> bool:
    """Whether a pattern saves time on it."""
    return 0 < (file.size or 0) < _SMALL_BYTES and not file.slow


def _start(file: File) -> bytes:
    with file.opened() as stream:
        return stream.read(_SMALL_BYTES).removeprefix(codecs.BOM_UTF8)
