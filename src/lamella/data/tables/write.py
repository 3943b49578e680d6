"""Writing CSV that a spreadsheet will not run."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TextIO

from lamella.data.tables.cells import cell_text
from lamella.files import StrPath, replacing

_SEPARATOR = re.compile(r"[;\t\r]")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NUMBER = re.compile(r"\s*[-+](?:[$€£]?[\d.,]+(?:[eE][-+]?\d+)?%?|inf)?\s*")


def write_csv(destination: StrPath | TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write to a path or an open text file. Text that would start a formula gets a leading apostrophe."""
    if isinstance(destination, str | os.PathLike):
        with replacing(destination) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            write_csv(text, header, rows)
            text.detach()
        return
    writer = csv.writer(destination, lineterminator="\n")
    guarded = csv.writer(destination, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in chain([header], rows):
        cells = [_inert(cell_text(value)) for value in row]
        # A spreadsheet set to another delimiter would start a new cell at an unquoted one of these.
        (guarded if _SEPARATOR.search("".join(cells)) else writer).writerow(cells)


def _inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
