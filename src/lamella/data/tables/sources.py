"""Opening a source by what it holds, whatever its suffix."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lamella.data.binary import opened
from lamella.data.tables.cells import fold
from lamella.data.tables.dates import ORDERS
from lamella.data.tables.delimited import open_delimited
from lamella.data.tables.layout import Expected
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import Options, Table, name_key
from lamella.data.tables.typed import open_frame
from lamella.errors import DataError, FileError, unknown
from lamella.files import expanded

Source = Any
"""A path, or a pandas, Polars or Arrow frame."""

_CHOICES: dict[str, tuple[object, ...]] = {
    "decimal": (".", ","),
    "date_order": ORDERS,
    "header": (True, False),
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def open_table(
    source: Source, options: Options, schema: TableSchema | None = None, names: Iterable[object] = ()
) -> Table:
    """Open any source. A saved schema, or `names` that the user gave, help to recognise a header."""
    options = checked_options(options, schema)
    if isinstance(source, str | os.PathLike):
        table = _open_file(expanded(source), options, _expected(schema, names))
    else:
        table = open_frame(source)
    if not table.names:
        raise DataError(f"{table.name} has no rows or columns.")
    table.options = options
    return table


def checked_options(given: Options, schema: TableSchema | None) -> Options:
    """The settings on how a file is written, checked, and with the schema's words for a gap added."""
    for name, value in given.items():
        if name not in Options.__annotations__:
            raise DataError(unknown("setting", name, Options.__annotations__))
        if name in _CHOICES and value is not None and value not in _CHOICES[name]:
            raise DataError(f"{name} must be {' or '.join(map(repr, _CHOICES[name]))}, not {value!r}.")
    options = given.copy()
    if delimiter := given.get("delimiter"):
        options["delimiter"] = delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise DataError(f"delimiter must be one character, 'tab' or 'space', not {delimiter!r}.")
    missing = given.get("missing") or ()
    words = [missing] if isinstance(missing, str | int | float) else missing
    options["missing"] = (*(schema.missing if schema else ()), *map(str, words))
    return options


def _expected(schema: TableSchema | None, given: Iterable[object]) -> Expected:
    names = [name for name in given if isinstance(name, str) and not name.lstrip("-").isdigit()]
    if schema is None:
        return Expected(frozenset(map(name_key, names)))
    names += [column.name for column in schema.columns]
    values = frozenset(fold(category) for column in schema.columns for category in column.categories)
    width = len(schema.columns)
    return Expected(frozenset(map(name_key, names)), values, (width, width - (schema.target is not None)))


def _open_file(path: Path, options: Options, expected: Expected) -> Table:
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110 (Path.exists can raise)
        raise FileError(f"{path} is a folder or a stream, and a table must be a file.")
    with opened(path) as file:
        magic = file.read(4)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from lamella.data.tables.workbooks import open_workbook

        return open_workbook(path, options, expected)
    if options.get("sheet") is not None:
        raise DataError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet (sheet=).")
    if magic == b"PAR1":
        from lamella.data.tables.parquet import open_parquet

        return open_parquet(path)
    return open_delimited(path, options, expected)
