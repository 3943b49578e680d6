"""Rows as dicts, from JSON or from Python."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from lamella.data import arrow
from lamella.data.cells import name_key


def columns_of(records: Sequence[Mapping[Any, Any]], prefix: str = "") -> dict[str, arrow.Cells]:
    """The columns by name. A key that a record lacks is a gap, and one within another gives `address.city`."""
    columns: dict[str, arrow.Cells] = {}
    for key, *others in _spellings(records):
        cells = [record.get(key) for record in records]
        for other in others:
            cells = [record.get(other, cell) for record, cell in zip(records, cells, strict=True)]
        if dict in (kinds := set(map(type, cells))) and kinds <= {dict, type(None)}:
            columns |= columns_of([cell or {} for cell in cells], f"{prefix}{key}.")
        else:
            columns[f"{prefix}{key}"] = arrow.from_objects(cells)
    return columns


def _spellings(records: Sequence[Mapping[Any, Any]]) -> list[list[object]]:
    """Each column's keys. `Age` and `age` are one column, unless some record has both."""
    columns: dict[object, list[object]] = {}
    for key in dict.fromkeys(chain.from_iterable(records)):
        alike = columns.get(loose := name_key(str(key)), ())
        apart = any(key in record and other in record for other in alike for record in records)
        columns.setdefault((key,) if apart else loose, []).append(key)
    return list(columns.values())
