"""Reading a table as an earlier one was read."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from lamella.data.tables import categories
from lamella.data.tables.cells import TRUTH, fold, quoted, tidy
from lamella.data.tables.dates import date_features
from lamella.data.tables.loaded import Loaded, notice_counts, notice_gaps
from lamella.data.tables.numbers import Numbers
from lamella.data.tables.readers import Codes, Ids, Reader, read_all
from lamella.data.tables.schema import Column, TableSchema
from lamella.data.tables.table import Table
from lamella.data.tables.targets import Targets, match_labels
from lamella.data.tables.times import Dates, read_times, value_reader
from lamella.errors import DataError
from lamella.labels import counted


def match_columns(table: Table, schema: TableSchema) -> dict[str, int]:
    """Where each of the schema's columns lies in the table, for those that it has."""
    if not (table.header and schema.header):
        return _by_position(table, schema)
    exact = set(table.names) & {column.name for column in schema.columns}
    found = {
        column.name: index
        for column in schema.columns
        if (index := table.find(column.name)) is not None
        and (column.name in exact or table.names[index] not in exact)
    }
    if absent := [name for name in _needed(schema) if name not in found]:
        spare = [name for index, name in enumerate(table.names) if index not in set(found.values())]
        raise DataError(
            f"{table.name} lacks the column{'s' * (len(absent) > 1)} {quoted(absent, 10)}, which the model "
            f"needs. Add {'them' if len(absent) > 1 else 'it'}, with empty cells where the value is unknown"
            + (f", or rename one of {quoted(spare, 10)}." if spare else ".")
        )
    return found


def _needed(schema: TableSchema) -> list[str]:
    names = {column.name for column in schema.inputs}
    if schema.steps:
        names |= {schema.steps.id or "", schema.time.name if schema.time else ""}
    return [column.name for column in schema.columns if column.name in names]


def _by_position(table: Table, schema: TableSchema) -> dict[str, int]:
    every = [column.name for column in schema.columns]
    needed = _needed(schema)
    for names in (every, [name for name in every if name != schema.target or name in needed]):
        if len(names) == len(table.names):
            return {name: index for index, name in enumerate(names)}
    raise DataError(
        f"{table.name} has {counted(len(table.names), 'column')} and the training table had {len(every)} "
        f"({quoted(every, 20)}). Without a header in both, columns match by position: give the same "
        "columns in the same order. Only the target may be left out."
    )


def apply_schema(table: Table, schema: TableSchema, targets: bool | None) -> Loaded:
    """Read the schema's columns. `targets`: True needs the target column and False ignores it."""
    at = match_columns(table, schema)
    # A decimal mark is a habit of the program that wrote the file, and so is the delimiter.
    columns = {
        c.name: c if table.delimiter == schema.delimiter else replace(c, decimal=None) for c in schema.columns
    }
    readers = {c.name: _reader(table, at[c.name], columns[c.name]) for c in schema.inputs}
    target = group = clock = None
    if schema.target in at and targets is not False:
        target = _reader(table, at[schema.target], columns[schema.target], exact=True)
    elif targets and schema.task != "autoencode":
        raise DataError(f"{table.name} lacks the target column {schema.target!r}, so there are no answers.")
    if schema.group in at and targets is not False:
        group = Ids(table, at[schema.group])
    if schema.time and schema.time.name in at and (targets is not False or schema.steps):
        clock = value_reader(table, at[schema.time.name], schema.time, exact=True)
    read_all(table, filter(None, [*readers.values(), target, group, clock]))

    features: dict[str, list[NDArray[Any]]] = {}
    new: list[tuple[str, int]] = []
    examples: list[str] = []
    for name, reader in readers.items():
        if isinstance(reader, Codes):
            values, unseen, count = recode(table, columns[name], list(reader.spellings), reader.take())
            features[name] = [values]
            new.append((name, count))
            examples += unseen[:2]
        elif isinstance(reader, Dates):
            features[name] = [f.astype(np.float32) for f in date_features(reader.take(), columns[name])]
        else:
            features[name] = [reader.take()]
    # A series fills the gaps in its target's past by itself.
    filled = {name: arrays[0] for name, arrays in features.items() if arrays and name != schema.target}
    notice_gaps(table, filled.items())
    notice_counts(table, "New categories", new, f"The model knows nothing of them ({quoted(examples)}).")
    return Loaded(
        table,
        schema,
        [array for arrays in features.values() for array in arrays],
        _targets(target, schema, targets) if target else None,
        group.take() if group else None,
        # Rows that stand by themselves can be scored without their times.
        read_times(clock) if clock and (schema.steps or not np.isnan(clock.peek()).any()) else None,
    )


def _reader(table: Table, index: int, column: Column, exact: bool = False) -> Reader:
    if column.kind in ("category", "boolean"):
        return Codes(table, index)
    return value_reader(table, index, column, exact)


def recode(
    table: Table, column: Column, spellings: list[str], rows: NDArray[Any]
) -> tuple[NDArray[Any], list[str], int]:
    """From positions in `spellings`: the feature, the new spellings and how many rows hold them."""
    if column.kind == "boolean":
        folded = map(fold, spellings)
        codes = np.array([categories.GAP if key in table.gaps else TRUTH.get(key, -1) for key in folded])
        feature = np.where(codes < 0, np.nan, codes).astype(np.float32)
    else:
        codes = categories.match(table, column.name, spellings, column.categories)
        feature = categories.as_feature(codes)
    new = codes == categories.NEW
    return feature[rows], [tidy(spellings[i]) for i in np.flatnonzero(new)], int(new[rows].sum())


def _targets(reader: Reader, schema: TableSchema, wanted: bool | None) -> Targets | None:
    if isinstance(reader, Numbers):
        y = reader.take()
        return Targets(y, ~np.isnan(y))
    assert isinstance(reader, Codes)
    table = reader.table
    try:
        return match_labels(
            table, str(schema.target), list(reader.spellings), reader.take(), schema.classes or ()
        )
    except DataError as error:
        if wanted and schema.task != "autoencode":
            raise
        table.notice(str(error))
        return None
