"""Small text files that are laid out just as the first of a folder is, so that hundreds are split at once.

Each column holds numbers, or times, or one text throughout. That leaves no room for a title, units, totals or
notes, and looking for those takes a hundred times as long as splitting such a file.
"""

import codecs
import re
from collections.abc import Sequence
from functools import partial

from lamella.data.cells import is_number, tidy
from lamella.data.places import Lines, Stretches
from lamella.data.source import Batch, Heading
from lamella.data.sources.csv import split
from lamella.data.sources.files import File

_SMALL_BYTES = 1 << 16
_MOST_COLUMNS = 1000
_GAPS = (b"NaN", b"nan", b"NA", b"")
_TIME = rb"\d[-+./:TZ\d ]*"


class Pattern:
    """The header's line, if there is one, and the form of the rows below it."""

    def __init__(self, header: bytes, cells: list[bytes], delimiter: str) -> None:
        self._header, self._delimiter, self._width = header, delimiter, len(cells)
        mark = re.escape(delimiter.encode())
        number = rb"[-+]?+\.?+\d[-+.%b\deE]*+" % (b"" if delimiter == "," else b",")
        time = _TIME.replace(b" ", b"") if delimiter == " " else _TIME
        first, later = list[bytes](), list[bytes]()
        for at, cell in enumerate(cells):
            if is_number(cell.decode()) or cell in _GAPS:
                # A blank in the first column of numbers may mark a subtotal.
                may_lack = number in first and delimiter != " "
                form = again = rb"(?:%b)" % b"|".join([number, *_GAPS]) if may_lack else number
            elif re.fullmatch(time, cell):
                form = again = time + b"+"
            else:
                form, again = rb'(?P<c%d>(?![ #])[^"\0-\x1f\x7f-\xff%b]++)' % (at, mark), b"(?P=c%d)" % at
            first.append(form)
            later.append(again)
        self._rows = re.compile(rb"%b(?:\r?\n%b)++" % (mark.join(first), mark.join(later)))
        self._is_usable = number in first

    @classmethod
    def of(cls, file: File, heading: Heading) -> "Pattern | None":
        """From the first file, if it starts with its header or its data."""
        if heading.delimiter not in (",", ";", "\t", "|", " ") or len(heading.names) > _MOST_COLUMNS:
            return None
        lines, mark = _start(file).splitlines()[:2], heading.delimiter
        if len(lines) < 2 or not lines[heading.header].isascii():
            return None
        names = [
            tidy(name.strip('"')) or f"column {at}"
            for at, name in enumerate(lines[0].decode(errors="replace").split(mark))
        ]
        cells = lines[heading.header].split(mark.encode())
        if len(cells) != len(heading.names) or (heading.header and names != heading.names):
            return None
        found = cls(lines[0] if heading.header else b"", cells, mark)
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
        return rows if self._rows.fullmatch(rows) else None

    def batch(self, files: Sequence[File], rows: Sequence[bytes]) -> Batch:
        """From what `rows_of` gave for each file."""
        counts, first = [own.count(b"\n") + 1 for own in rows], 1 + bool(self._header)
        lines = (
            Lines(f"{file.name}, line ", partial(range, first, first + count))
            for file, count in zip(files, counts, strict=True)
        )
        columns = split(b"\n".join(rows), self._width, self._delimiter)
        return Batch(columns, Stretches(list(lines), counts), self._delimiter)


def is_small(file: File) -> bool:
    """Whether a pattern saves time on it."""
    return 0 < (file.size or 0) < _SMALL_BYTES and not file.slow


def _start(file: File) -> bytes:
    with file.opened() as stream:
        return stream.read(_SMALL_BYTES).removeprefix(codecs.BOM_UTF8)
