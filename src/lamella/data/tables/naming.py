"""A model that takes columns by position learns from a table with targets what they are called."""

from msgspec.structs import replace

from lamella.data.encoders import Schema
from lamella.data.encoders.table import Column, TableEncoder
from lamella.data.options import ColumnKey, Reading
from lamella.data.sources.origin import Origin
from lamella.data.tables.detect import survey, value_kind
from lamella.data.tables.encode import columns_in
from lamella.data.tables.table import Table, open_table
from lamella.data.tables.target import Target


def named(
    schema: Schema, origin: Origin, reading: Reading, target: ColumnKey | None, learns_labels: bool
) -> tuple[Schema, tuple[str, ...]]:
    """The schema with this table's names and order of columns, and notices of what that assumes.

    target: the target's column, if the user says. learns_labels: the target may hold any words.
    """
    if not isinstance(schema, TableEncoder) or schema.steps or schema.prose or len(schema.targets) != 1:
        return schema, ()
    splits = origin.splits(classes=False)
    table = open_table(splits[0] if splits else origin, reading, schema)
    at = columns_in(table, schema, None if target is None else table.index(target))
    if learns_labels and schema.target in at:
        schema = _with_labels(schema, table, at[schema.targets[0]])
    names = {name: table.names[index] if table.heading.header else name for name, index in at.items()}
    for column in (column for column in schema.columns if column.name not in at):
        names[column.name] = f"({column.name})" if column.name in names.values() else column.name
    columns = list(schema.columns)
    if not schema.header:  # Inputs keep their order, and only the target can have moved.
        columns.sort(key=lambda column: at.get(column.name, len(table.names)))
    renamed = replace(
        schema,
        columns=tuple(replace(column, name=names[column.name]) for column in columns),
        header=schema.header or table.heading.header,
        time=schema.time and replace(schema.time, name=names[schema.time.name]),
        time_parts=tuple((names[name], unit) for name, unit in schema.time_parts),
        **{role: names.get(getattr(schema, role)) for role in ("target", "group", "weights")},
    )
    return renamed, tuple(notice for notice in table.notices.worded() if notice.code == "by position")


def _with_labels(schema: TableEncoder, table: Table, index: int) -> TableEncoder:
    if value_kind(table, index, survey(table, [index])[index]) != "category":
        return schema
    table.read((target := Target(table, index, "classify")).readers)
    columns = tuple(Column(c.name, "category") if c.name == schema.target else c for c in schema.columns)
    return replace(schema, columns=columns, classes=target.finish()[1].classes)
