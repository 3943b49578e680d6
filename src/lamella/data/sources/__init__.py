"""The formats of tables. Each is one module, whose `open_file` gives a Source, and one line in FORMATS."""

import importlib
import re
from typing import TYPE_CHECKING, NamedTuple

from lamella.data.options import Reading
from lamella.data.sources.files import File
from lamella.errors import DataError

if TYPE_CHECKING:
    from lamella.data.source import Expected, Source


class Format(NamedTuple):
    """A file's `start`, once any gzip is undone, tells its format. `suffixes` pick tables out of a folder."""

    module: str
    suffixes: str
    start: bytes


_JSON = Format("jsonl", ".jsonl .ndjson .json", rb'[\xef\xbb\xbf\xff\xfe\0\s]*(?:\[[\0\s]*)?\{[\0\s]*["}]')
FORMATS = (
    Format("parquet", ".parquet .parq .pq", rb"PAR1(?![\w,;|\t])"),
    Format("workbook", ".xlsx .xlsm .xlsb .xls .ods", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    _JSON,
    Format("csv", ".csv .tsv .tab .txt .dat .data .gz", rb""),
)
SUFFIXES = frozenset(suffix for form in FORMATS for suffix in form.suffixes.split())


def open_file(file: File, reading: Reading, expected: "Expected") -> "Source":
    """Open a table by what it holds, whatever its suffix."""
    file = file.at_hand()
    start = file.start()
    form = next(form for form in FORMATS if re.match(form.start, start))
    # What is named as JSON and is no table gets JSON's errors.
    if file.suffix in _JSON.suffixes.split() and re.match(rb"\s*(?:[\[{]|//|```)", start):
        form = _JSON
    if reading.sheet is not None and form.module != "workbook":
        raise DataError(f"{file.name} is not a workbook, so it has no sheets. Leave out --sheet (sheet=).")
    source: Source = importlib.import_module(f"{__name__}.{form.module}").open_file(file, reading, expected)
    return source
