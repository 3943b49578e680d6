"""Rows as dicts, from JSON or from Python."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from lamella.data import arrow
from lamella.data.cells import cell_text, name_key

NO_VALUES = pa.list_(pa.null())
"""The type that stands for a column whose cells are not single values."""


def columns_of(records: Sequence[Mapping[Any, Any]], dropped: Collection[object]) -> dict[str, pa.Array]:
    """The columns by name. A key that a record lacks is a missing value, and a nested one gives `address.city`."""
    return {name: column_of(cells, set(map(type, cells))) for name, cells in _flat(records, dropped).items()}


def _flat(
    records: Sequence[Mapping[Any, Any]], dropped: Collection[object], prefix: str = ""
) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}

    def add(name: str, cells: list[Any]) -> None:
        """Some records may nest a value that others have under its dotted name."""
        earlier = columns.get(name)
        columns[name] = (
            [a if b is None else b for a, b in zip(earlier, cells, strict=True)] if earlier else cells
        )

    for key, *others in _spellings(records):
        name, cells = f"{prefix}{key}", [record.get(key) for record in records]
        for other in others:
            cells = [record.get(other, cell) for record, cell in zip(records, cells, strict=True)]
        if dict in map(type, cells) and name_key(name) not in dropped:
            nested = _flat([cell if type(cell) is dict else {} for cell in cells], dropped, f"{name}.")
            for inner in nested.items():
                add(*inner)
            cells = [None if type(cell) is dict or cell != cell else cell for cell in cells]
            if all(cell is None for cell in cells):
                continue
        add(name, cells)
    return columns


def column_of(cells: Sequence[Any], kinds: set[type]) -> pa.Array:
    """Python's own values, which are of these types."""
    if bytes in kinds:
        cells = [_decoded(cell) if type(cell) is bytes else cell for cell in cells]
        kinds = set(map(type, cells))
    if any(issubclass(kind, bytes | complex | list | tuple | set | Mapping | np.ndarray) for kind in kinds):
        return pa.nulls(len(cells), NO_VALUES)
    if np.timedelta64 not in kinds:  # NumPy counts it as a whole number, whatever its unit.
        found = arrow.from_objects(cells)
        mixed = found.type == arrow.REAL and any(issubclass(kind, int | np.integer) for kind in kinds)
        if not (mixed and (np.abs(arrow.floats(found)) >= 2**53).any()):  # Long ids would run together.
            return found
    return arrow.strings(list(map(cell_text, cells)))


def _decoded(cell: bytes) -> object:
    """Hive and Impala store text as bytes, and most tools a UUID."""
    try:
        return cell.decode()
    except UnicodeError:
        return UUID(bytes=cell) if len(cell) == 16 else cell


def _spellings(records: Sequence[Mapping[Any, Any]]) -> list[list[object]]:
    """Each column's keys. `Age` and `age` are one column, unless some record has both."""
    columns: dict[object, list[object]] = {}
    for key in dict.fromkeys(chain.from_iterable(records)):
        alike = columns.get(loose := name_key(str(key)), ())
        apart = any(key in record and other in record for other in alike for record in records)
        columns.setdefault((key,) if apart else loose, []).append(key)
    return list(columns.values())
