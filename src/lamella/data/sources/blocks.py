"""Cutting delimited text between rows, which means knowing which line breaks lie inside quotes."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lamella.data.store import Array
from lamella.errors import DataError

MAX_CELL = 1 << 24
MAX_ROW = 4 * MAX_CELL
_QUOTED = re.compile(rb'"(?:[^"]++|"")*+(")?')
_LINE_END = re.compile(rb"\r\n?|\n")


class Quotes(NamedTuple):
    """Where each quoted cell opens and closes. One that stays open closes at the end of the text.

    spaced: some open after a space, which Arrow would not take for a quote.
    """

    opens: Array
    closes: Array
    spaced: bool = False


class Block(NamedTuple):
    """Whole rows, of which the first is on the file's `line`. `next_line` follows the last line end."""

    data: bytes
    line: int
    last: bool
    quotes: Quotes
    next_line: int = 0

    def line_at(self, offset: int) -> int:
        """The line that holds a byte."""
        return self.line + count_lines(self.data[:offset])

    def row_lines(self, empty: bool = False) -> Array:
        """The lines on which rows start, which are not inside quotes; or else the `empty` ones between those."""
        sizes = np.fromiter(map(len, self.data.splitlines(keepends=True)), np.intp)
        starts = np.cumsum(sizes) - sizes
        filled = ~np.isin(np.frombuffer(self.data, np.uint8)[starts], (10, 13))
        outside = np.searchsorted(self.quotes.opens, starts) == np.searchsorted(self.quotes.closes, starts)
        return self.line + np.flatnonzero((filled != empty) & outside)

    def from_line(self, line: int) -> "Block":
        """Without the lines before that one."""
        start = 0
        for _ in range(line - self.line):
            start = found.end() if (found := _LINE_END.search(self.data, start)) else len(self.data)
        opens, closes, spaced = self.quotes
        later = opens >= start
        quotes = Quotes(opens[later] - start, closes[later] - start, spaced)
        return Block(self.data[start:], max(line, self.line), self.last, quotes, self.next_line)


def blocks(chunks: Iterable[tuple[bytes, bool]], delimiter: str, name: str) -> Iterator[Block]:
    """The chunks, cut anew so that each ends with a row."""
    rest, line = b"", 1
    for chunk, last in chunks:
        data = rest + chunk
        opens, closes, spaced = quotes = _quotes(data, delimiter.encode())
        whole = Block(data, line, last, quotes)
        for at in np.flatnonzero((closes - opens > MAX_CELL + 1) | ((closes == len(data)) & last))[:1]:
            raise open_quote(name, whole.line_at(opens[at]), long=closes[at] - opens[at] > MAX_CELL)
        if last:
            yield whole._replace(next_line=line + count_lines(data))
            return
        end = _end_of_rows(data, quotes)
        rows, rest = data[:end], data[end:]
        block = whole._replace(data=rows, next_line=(line := line + count_lines(rows)))
        if end:
            yield block._replace(quotes=Quotes(opens[opens < end], closes[opens < end], spaced))
        if len(rest) > MAX_ROW:
            raise DataError(f"{name}, line {line} passes the limit of {MAX_ROW >> 20} MiB for a row.")


def open_quote(name: str, line: int, long: bool = False) -> DataError:
    """The error for a quote that takes in the rows after it."""
    size = f", or a cell past the limit of {MAX_CELL >> 20} MiB" if long else ""
    return DataError(
        f"{name}, line {line} opens a quote that is not closed{size}. Close the quote; inside a quoted cell, "
        'write " as "".'
    )


def count_lines(data: bytes) -> int:
    """How many line ends there are, of any of the three kinds."""
    text = np.frombuffer(data, np.uint8)
    feeds = text == 10
    count = np.count_nonzero(feeds)
    if b"\r" in data:
        returns = text == 13
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)


def _end_of_rows(data: bytes, quotes: Quotes) -> int:
    """Just past the last line end that is outside quotes, or 0. A final return may be half of a line end."""
    before = len(data)
    while True:
        feed = data.rfind(b"\n", 0, before)
        end = max(feed, data.rfind(b"\r", max(feed, 0), before - 1))
        cell = int(np.searchsorted(quotes.opens, end)) - 1
        if end < 0 or cell < 0 or quotes.closes[cell] < end:
            return end + 1
        before = int(quotes.opens[cell]) + 1


def _quotes(data: bytes, delimiter: bytes) -> Quotes:
    """Quotes that all stand at the edges of cells simply alternate. Any others are followed one by one."""
    if b'"' not in data:
        return Quotes(np.zeros(0, np.intp), np.zeros(0, np.intp))
    text = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    found = np.flatnonzero(text[1:] == 34)
    opens, closes = found[::2], found[1::2]
    before, after, edge = text[opens], text[closes + 2], np.zeros(256, bool)
    edge[list(b'\r\n"' + delimiter)] = True
    if len(delimiter) == 1 and edge[before].all() and edge[after].all():
        closes = closes[after != 34]  # A doubled quote neither closes nor opens.
        return Quotes(opens[before != 34], np.append(closes, len(data)) if len(found) % 2 else closes)
    edges, at, spaced, cells = (b"\r", b"\n", delimiter), 0, False, []
    while (at := data.find(b'"', at)) >= 0:
        start = at
        while start and data[start - 1] in b" \t" and not data.endswith(edges, 0, start):
            if data[start - 1] == 9 and not delimiter.isspace():
                break
            start -= 1
        if start and not (data.endswith(edges, 0, start) or (start < at and delimiter == b" ")):
            at += 1
            continue
        quoted = _QUOTED.match(data, at)
        assert quoted
        cells.append((at, quoted.end() - 1 if quoted[1] else len(data)))
        at, spaced = quoted.end(), spaced or start < at
    opens, closes = np.array(cells, np.intp).reshape(-1, 2).T
    return Quotes(opens, closes, spaced)
