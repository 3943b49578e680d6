"""Noticing that a table which was given as the data only lists the pictures or clips that lie beside it."""

import os
import shlex
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lamella.data import arrow
from lamella.data.images.formats import SUFFIXES as OF_PICTURES
from lamella.data.sources.names import Name, names_files
from lamella.data.sources.origin import Origin
from lamella.data.tables.ids import named_as_id
from lamella.data.tables.table import Table
from lamella.data.video.formats import SUFFIXES as OF_CLIPS

_SUFFIXES = OF_PICTURES | OF_CLIPS
_COLUMNS_JUDGED = _FILES_JUDGED = 10
_ENTRIES_JUDGED = _ROWS_JUDGED = 100


class Listed(NamedTuple):
    """The column that names files, and what to tell the user.

    found: the files lie beside the table.
    numbers: the names are bare numbers, which may match by chance.
    """

    column: str
    advice: str
    found: bool
    numbers: bool


def files_listed(table: Table, origin: Origin) -> Listed | None:
    """By the first rows: they end as pictures or clips do, or name those in a folder beside the table."""
    if origin.form != "file" or table.reading.kinds:
        return None
    columns = {}
    for column, cells in zip(table.names[:_COLUMNS_JUDGED], table.sample.columns, strict=False):
        texts = arrow.texts(cells.slice(0, _ROWS_JUDGED))
        names = [Name.of(cell, _SUFFIXES) for cell in texts if "://" not in cell]
        if len(set(names)) == len(texts) > 1 and (
            names_files(column) or named_as_id(column) or not _are_numbers(names)
        ):
            columns[column] = names
    found = [(column, "FOLDER") for column, names in columns.items() if all(name.suffix for name in names)]
    for folder in _folders(Path(origin.files[0].name).parent) if columns else ():
        keys = _keys_in(folder)
        named = [column for column, names in columns.items() if all(name.key in keys for name in names)]
        if named:
            found = [(named[0], shlex.quote(str(folder)))]
            break
    for column, place in found[:1]:
        advice = (
            f"{column!r} names files. To learn from those, give their folder as the data: "
            f"lamella train {place} --labels {shlex.quote(origin.name)} (labels=)."
        )
        return Listed(column, advice, place != "FOLDER", _are_numbers(columns[column]))
    return None


def _are_numbers(names: list[Name]) -> bool:
    return all(name.key.isdecimal() and not name.suffix for name in names)


def _folders(parent: Path) -> list[Path]:
    """Those for training come first, since a test folder may use the same names."""
    with suppress(OSError, ValueError), os.scandir(parent) as scan:
        found = [Path(entry) for entry in islice(scan, _ENTRIES_JUDGED) if entry.is_dir()]
        return [*sorted(found, key=lambda folder: ("train" not in folder.name.lower(), folder)), parent]
    return []


def _keys_in(folder: Path) -> set[str]:
    """Of its pictures and clips, if its first entries are mostly such."""
    with suppress(OSError), os.scandir(folder) as scan:
        names = (Name.of(entry.name, _SUFFIXES) for entry in scan)
        first = list(islice(names, _FILES_JUDGED))
        if 2 * sum(bool(name.suffix) for name in first) > len(first):
            return {name.key for name in (*first, *names) if name.suffix}
    return set()
