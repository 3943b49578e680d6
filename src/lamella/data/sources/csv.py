"""Text files, plain or gzipped, whose cells are set apart by a delimiter or aligned with spaces.

Arrow splits a block of rows, by a dialect that is settled here. A block that it cannot split evenly is gone
through line by line, which sets aside footnotes or names the line at fault.
"""

import re
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lamella.data import arrow
from lamella.data.cells import VALUE_GAPS, fold
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.places import Numbers
from lamella.data.source import Batch, Expected, Piece, Source
from lamella.data.sources.blocks import Block, blocks, count_lines, open_quote
from lamella.data.sources.body import Body, Record, is_value
from lamella.data.sources.dialect import WIDE_SPACES, head_lines, records, sniff
from lamella.data.sources.files import File
from lamella.data.sources.layout import head_of, lay_out
from lamella.data.sources.text import decoded, not_text, utf8_chunks
from lamella.data.store import Array
from lamella.errors import DataError

BLOCK_BYTES = 1 << 21
_HEAD_BYTES = 1 << 17
_BYTES_FOR_A_COLUMN = 4096  # A wide table's blocks need rows enough to outweigh a call for each column.
_MARKUP = re.compile(r"(?P<XML><\?xml)|(?P<HTML><(?:!doctype|html|table)\b)", re.IGNORECASE)


def open_file(file: File, reading: Reading, expected: Expected) -> Source:
    """Find the delimiter, the header and the width from the first rows."""
    head = head_lines(utf8_chunks(file, reading.encoding, _HEAD_BYTES, Notices()))
    if markup := _MARKUP.match("".join(head[:5]).lstrip()):
        raise DataError(
            f"{file.name} holds {markup.lastgroup}, which is not read. Export it as CSV or Parquet."
        )
    _refuse_nul(file.name, "".join(head).encode(), 1)
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    delimiter = reading.delimiter or (declared[1] if declared else sniff(file.name, head, expected))

    def cut(size: int, notices: Notices) -> Iterator[Block]:
        return blocks(utf8_chunks(file, reading.encoding, size, notices), delimiter[0], file.name)

    lines = chain.from_iterable(
        _records(file.name, block, delimiter) for block in cut(_HEAD_BYTES, Notices())
    )
    first = head_of(record for record in lines if not (declared and record[0] == 1))
    heading, body, notices = lay_out(file.name, first, reading, expected, delimiter[0])
    if body.width == 1 and body.first_line == first[0][0]:  # With no header, the first cells may be empty.
        body = body._replace(first_line=1 + bool(declared))
    last = "".join(head[-20:])
    padded = delimiter[0] != " " and 2 * last.count(f"{delimiter} ") > last.count(delimiter)
    splitter = _Splitter(body, delimiter, padded, [cells for line, cells in first if line >= body.first_line])

    made: dict[int, Piece] = {}

    def parts() -> Iterator[list[Piece]]:
        found = Notices()
        for block in cut(max(BLOCK_BYTES, _BYTES_FOR_A_COLUMN * body.width), found):
            piece: Piece = partial(splitter.batch, block, found.worded())
            if block.line <= body.first_line and not block.last:
                piece = made[block.line] = made.get(block.line) or _made(piece)
            yield [piece]

    return Source(heading, parts, notices)


def split(data: bytes, width: int, delimiter: str, broken: bool = False) -> list[arrow.Cells]:
    """Rows of this many cells as columns of text. `broken`: a cell may hold a line break."""
    names, as_text = _as_text(width, data.isascii())
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=broken),
        as_text,
    )
    return list(map(arrow.as_cells, table.itercolumns()))


@lru_cache(2)
def _as_text(width: int, is_ascii: bool) -> tuple[list[str], pyarrow.csv.ConvertOptions]:
    """Whether a block is ASCII is ten times quicker to tell than whether each cell is UTF-8."""
    names = list(map(str, range(width)))
    return names, pyarrow.csv.ConvertOptions(
        check_utf8=not is_ascii,
        strings_can_be_null=True,
        column_types=dict.fromkeys(names, arrow.TEXT),
        null_values=[""],
    )


def _made(piece: Piece) -> Piece:
    """The same piece, with its work done now."""
    batch = piece(own := Notices())

    def again(notices: Notices) -> Batch:
        notices.merge(own)
        return batch

    return again


def _records(name: str, block: Block, delimiter: str) -> Iterator[Record]:
    return records(decoded(block.data, name), delimiter, block.line)


def _refuse_nul(name: str, data: bytes, line: int) -> None:
    if (at := data.find(b"\0")) >= 0:
        line += count_lines(data[:at])
        raise not_text(name, f" Line {line} holds a NUL character, as utf-16-le and binary files do.")


def _note_blank_lines(block: Block, notices: Notices) -> None:
    """Excel and Polars write a lone column's missing value as a blank line, and people write those for nothing."""
    within = block._replace(data=block.data.rstrip(b"\r\n")) if block.last else block
    if len(blank := within.row_lines(empty=True)):
        notices.count("blank lines", "", len(blank), [f"line {blank[0]}"])


class _Splitter:
    """Makes batches of one file's blocks. `padded`: a space follows each delimiter. `rows`: the first of its data."""

    def __init__(self, body: Body, delimiter: str, padded: bool, rows: list[list[str]]) -> None:
        self._body, self._delimiter, self._padded, self._rows = body, delimiter, padded, rows
        trailing = rows and all(len(cells) == body.padded_width for cells in rows[:3])
        self._width = body.padded_width if trailing else body.width

    def batch(self, block: Block, assumed: tuple[str, ...], notices: Notices) -> Batch:
        """The block's rows of data. What was `assumed` in decoding it is noted too."""
        body = self._body
        notices.extend(assumed)
        _refuse_nul(body.name, block.data, block.line)
        first = block.line <= body.first_line
        if block.line < body.first_line:
            block = block.from_line(body.first_line)
        broken = self._check_line_breaks(block)
        every = partial(_records, body.name, block, self._delimiter)
        columns = self._split(block, broken)
        count = 0 if columns is None else len(columns[0])
        every_line = range(block.line, block.next_line + (not block.data.endswith((b"\n", b"\r"))))
        if body.width == 1 and len(every_line) != count:
            _note_blank_lines(block, notices)
        if columns is None:
            return body.from_records(every(), first, block.last, notices)

        @cache
        def lines() -> Numbers:
            if len(every_line) == count:
                return every_line
            return [line for line, cells in every() if cells] if self._delimiter == " " else block.row_lines()

        return body.from_columns(columns, lines, first, block.last, notices)

    def _split(self, block: Block, broken: bool) -> list[arrow.Cells] | None:
        data, delimiter, width = block.data, self._delimiter, self._body.width
        if delimiter == WIDE_SPACES or not delimiter.isascii() or block.quotes.spaced:
            return None
        if delimiter == " ":
            if len(block.quotes.opens):
                return None
            data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
        try:
            columns = split(data, self._width, delimiter, broken)
        except pa.ArrowInvalid:
            return None
        if any(cells.null_count < len(cells) for cells in columns[width:]):
            return None
        return [pc.utf8_ltrim(cells, " ") if self._padded else cells for cells in columns[:width]]

    def _check_line_breaks(self, block: Block) -> bool:
        """Whether any cell holds a line break. Refuses one that is really rows, taken in by a stray quote."""
        data, (opens, closes, _) = block.data, block.quotes
        if not len(opens):
            return False
        text = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero((text == 10) | (text == 13))
        latest = np.searchsorted(opens, ends[ends > opens[0]]) - 1
        broken = np.flatnonzero(np.bincount(latest[closes[latest] > ends[ends > opens[0]]]))
        before, after = np.searchsorted(ends, opens[broken]), np.searchsorted(ends, closes[broken])
        closed = re.compile(rb"[ \t]*?(?:[\r\n]|%b|\Z)" % re.escape(self._delimiter[0].encode()))
        for cell in broken:
            if not closed.match(data, closes[cell] + 1):  # It has run into the next cell's opening quote.
                raise open_quote(self._body.name, block.line_at(opens[cell]))
        # Where any cell is plainly several lines of text, so are those that happen to look like rows.
        bounds: Array = np.concatenate([[0], ends, [len(data)]])
        wholes = (data[start:end] for start, end in zip(bounds[before], bounds[after + 1], strict=True))
        if len(broken) and all(self._are_rows(decoded(whole, self._body.name)) for whole in wholes):
            raise open_quote(self._body.name, block.line_at(opens[broken[0]]))
        return bool(len(broken))

    def _are_rows(self, text: str) -> bool:
        """Whether these lines, with their quotes left out, have the table's width and cells that suit their columns."""
        rows = [line.split(self._delimiter) for line in text.splitlines() if line.strip('"')]
        if len(rows) < 2 or any(len(cells) != self._width for cells in rows):
            return False
        fits = []
        for cells in rows:
            for cell, known in zip(cells, self._usual, strict=False):
                bare = cell.replace('"', "")
                if known is None:
                    continue
                if not known:
                    fits.append(is_value(bare) or fold(bare) in VALUE_GAPS)
                elif fold(bare) in known:
                    fits.append(True)
                elif cell.count('"') % 2 == 0:  # What has a stray quote is seldom one of the usual values.
                    fits.append(False)
        return bool(fits) and all(fits)

    @cached_property
    def _usual(self) -> list[frozenset[str] | None]:
        """For each column its few values; or none if it holds numbers or dates; or None if it holds anything."""
        found: list[frozenset[str] | None] = []
        for position in range(self._body.width):
            cells = [row[position] for row in self._rows if position < len(row) and "\n" not in row[position]]
            values = frozenset(map(fold, cells))
            numeric = 2 * sum(map(is_value, cells)) > len(cells)
            if 10 * len(values) <= len(cells) or (not numeric and 2 * len(values) <= len(cells)):
                found.append(values)
            else:
                found.append(frozenset() if numeric else None)
        return found
