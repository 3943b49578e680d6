"""A table as a Dataset."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from msgspec.structs import replace

from lamella.data.dataset import Dataset
from lamella.data.tables.applying import apply_schema, match_columns
from lamella.data.tables.cells import texts
from lamella.data.tables.learning import learn_table, require_inputs
from lamella.data.tables.loaded import Loaded
from lamella.data.tables.roles import assign_roles
from lamella.data.tables.schema import TableSchema, Task
from lamella.data.tables.sources import Source, open_table
from lamella.data.tables.table import ColumnKey, Options, setting
from lamella.data.tables.targets import default_target
from lamella.errors import DataError


def read_table(
    source: Source,
    target: ColumnKey | None = None,
    *,
    task: Task | None = None,
    schema: TableSchema | None = None,
    targets: bool | None = None,
    drop: ColumnKey | Iterable[ColumnKey] = (),
    kinds: Mapping[Any, str] | None = None,
    group: ColumnKey | None = None,
    time: ColumnKey | None = None,
    **options: Unpack[Options],
) -> Dataset:
    """Read a text file, a Parquet file, a workbook or a data frame. A column is a name or a position from 0.

    `x` is (rows, features) float32: raw numbers, category codes and features of dates, with NaN for a gap.
    `y` is (rows,): labels, with `classes` set, or float64 numbers. `notices` says what was assumed.

    target: by default the last column, or with a header the one called target, label or class.
    task: classify, regress or autoencode; by default it follows from the target.
    schema: read as a model's training table was read, instead of learning the columns anew.
    targets: with a schema, True skips rows without a target, False ignores the target, and None keeps
        every row and gives `y` if each has one.
    drop, kinds: columns to leave out; columns mapped to number, category, boolean, date, id or text.
    group, time: the column whose rows stay together in a split; the column whose latest rows are held out.
        By default an id that repeats, or else the dates that the rows are sorted by. False takes none.
    options: sheet, header, delimiter, encoding, decimal, date_order and missing, where the file leaves doubt.
    """
    if schema is not None:
        check_schema(schema, None, target=target, task=task, drop=drop, kinds=kinds, group=group, time=time)
        return apply_schema(open_table(source, options, schema), schema, targets).dataset(targets)
    table = open_table(source, options, names=(target, group, time))
    if target is None and task != "autoencode" and targets is not False:
        target = default_target(table)
    roles = assign_roles(table, task, target, group, time, drop, kinds)
    loaded = learn_table(table, roles, find_subjects=True, find_time=time is None and task != "autoencode")
    require_inputs(loaded)
    if group is None:
        _explain_groups(loaded)
    if time is None and loaded.schema.time:
        table.notice(
            f"The rows are in order of {loaded.schema.time.name!r}, so splits hold out the latest, and no score "
            "comes from seeing the future. To split at random, use --no-time (time=False)."
        )
    return loaded.dataset(targets is not False)


def _explain_groups(loaded: Loaded) -> None:
    name = loaded.schema.group
    if name is None:
        return
    what = (
        f"{name!r} marks subjects"
        if name in (c.name for c in loaded.schema.inputs)
        else f"The id {name!r} repeats"
    )
    if loaded.times is None:
        loaded.table.notice(
            f"{what}, so rows that share it stay on one side of every split. "
            "To split by rows, use --no-group (group=False)."
        )
    else:
        loaded.groups, loaded.schema = None, replace(loaded.schema, group=None)
        loaded.table.notice(
            f"{what}, but splits go by time, so one id can be on both sides. "
            f"To keep each on one side, add {setting('group', name)}."
        )


def check_schema(schema: object, steps: type | None, **settled: object) -> None:
    """Refuse a schema that another reader made, and settings that a schema has already settled."""
    if not isinstance(schema, TableSchema):
        raise DataError(f"schema must come from a model that was trained on a table; it is {schema!r}.")
    if (schema.steps and type(schema.steps)) is not steps:
        reader = {"Sequences": "read_sequences", "Windows": "read_series"}.get(type(schema.steps).__name__)
        raise DataError(f"This schema was made by {reader or 'read_table'}. Use that to read the new data.")
    for name, value in settled.items():
        saved = schema.time and schema.time.name if name == "time" else getattr(schema, name, None)
        if value not in (None, (), [], {}, saved, getattr(schema.steps, name, None)):
            raise DataError(f"{name} cannot be set together with schema, which has settled it. Leave it out.")


def read_text(
    source: Source,
    columns: Iterable[ColumnKey],
    *,
    schema: TableSchema | None = None,
    **options: Unpack[Options],
) -> dict[str, list[str]]:
    """The cells of some columns as they are spelled, aligned with `read_table(..., targets=False)`."""
    keys = [columns] if isinstance(columns, str) else list(columns)
    table = open_table(source, options, schema, keys)
    positions = match_columns(table, schema) if schema and not table.header else {}
    for name, index in positions.items():  # Without a header, the training table lends its names.
        table.names[index] = name
    found: dict[int, list[str]] = {table.index(key): [] for key in keys}
    for block in table.blocks():
        for index, cells in found.items():
            cells += texts(block.column(index))
    return {table.names[index]: cells for index, cells in found.items()}
