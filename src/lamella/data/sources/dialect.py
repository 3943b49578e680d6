"""Which delimiter a text file has, and its lines as cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from lamella.data.cells import is_number, name_key
from lamella.data.dates import is_date
from lamella.data.notices import setting
from lamella.data.source import Expected
from lamella.data.sources.blocks import MAX_ROW
from lamella.data.sources.body import Record
from lamella.data.sources.layout import HEAD_ROWS, usual_width
from lamella.errors import DataError

WIDE_SPACES = "  "
"""Stands for columns that are aligned with spaces, and whose cells hold single ones."""

_DELIMITERS = ("\x01", "\t", ";", "|", ",", " ", WIDE_SPACES)  # Hive writes the first.
_AGAINST_SPACES = 0.2
_FEWEST_LINES = 40
_ENOUGH_BYTES = 1 << 20


def head_lines(chunks: Iterable[tuple[bytes, bool]]) -> list[str]:
    """The first lines: a few hundred, or fewer if they are long."""
    data, lines = bytearray(), 0
    for chunk, last in chunks:
        data += chunk
        lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
        if not last and (
            lines > _FEWEST_LINES or (lines > 4 and len(data) > _ENOUGH_BYTES) or len(data) > MAX_ROW
        ):
            del data[max(data.rfind(b"\n"), data.rfind(b"\r"), 0) + 1 :]
            break
    return list(islice(io.StringIO(data.decode(errors="replace"), newline=None), 2 * HEAD_ROWS))


def records(text: str | list[str], delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """Each row's cells, with the line on which it begins."""
    lines: Iterable[str] = io.StringIO(text, newline="") if isinstance(text, str) else text
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    elif delimiter == WIDE_SPACES:
        lines, delimiter = (re.sub(r"\s{2,}", "\t", line.strip()) + "\n" for line in lines), "\t"
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), first_line
    for cells in reader:
        yield line, cells
        line = first_line + reader.line_num


def sniff(name: str, head: list[str], expected: Expected = Expected()) -> str:  # noqa: B008 (it is frozen)
    """The delimiter that cuts the most lines alike; of equals, the one that leaves the cleanest cells."""
    if 1 in expected.widths and head and name_key(head[0]) in expected.names:
        return ","  # A model's only column. Its sentences may well have equally many words.
    text = "".join(head)
    if re.fullmatch(r"\s*[^\s,][^\n,]*\n(?:\s*-?\d+,\d+[ ]*(?:\n|$))+\s*", text):
        raise DataError(
            f"{name} may be one column with decimal commas, or two columns under a title. "
            f"For one column use {setting('delimiter', ';')}, and for two {setting('delimiter', ',')}."
        )
    scores: dict[str, float] = {}
    for delimiter in _DELIMITERS:
        if delimiter[0] not in text and not (delimiter[0] == " " and "\t" in text):
            continue
        handicap = _AGAINST_SPACES if delimiter[0] == " " else 0
        if max(scores.values(), default=0) >= 1 - handicap:
            break
        rows = [cells for _, cells in records(head, delimiter) if any(map(str.strip, cells))]
        if rows and (width := usual_width(rows)) > 1:
            alike = [cells for cells in rows if len(cells) == width]
            sample = [cell[:200] for cells in alike[-10:] for cell in cells[:50]]
            if (share := len(alike) / len(rows)) >= 0.5:
                muddled = sum(map(_is_muddled, sample)) / len(sample)
                scores[delimiter] = share - muddled - handicap
    return max(scores, key=scores.__getitem__, default=",")


def _is_muddled(cell: str) -> bool:
    """Whether a cell looks like several, as it does when the line was cut at the wrong character."""
    pieces = cell.split()
    several = re.search(r"[,;|\t]", cell) or (len(pieces) > 1 and all(map(is_number, pieces)))
    return bool(several) and not is_number(cell) and not is_date(cell)
