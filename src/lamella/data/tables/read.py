"""A table as a Dataset, with one example for each row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from lamella.data import arrow
from lamella.data.chunks import steps_in
from lamella.data.dataset import Dataset, changed, first_input
from lamella.data.encoders.table import TableEncoder
from lamella.data.notices import Notice, quoted, setting
from lamella.data.options import ColumnKey, Reading, Task
from lamella.data.sources.origin import Data, Origin, locate
from lamella.data.tables.beside import files_listed
from lamella.data.tables.encode import Matched, kept_columns
from lamella.data.tables.learn import learn_table, require_inputs
from lamella.data.tables.roles import assign_roles
from lamella.data.tables.scan import Scan
from lamella.data.tables.table import open_table
from lamella.data.tables.target import default_target
from lamella.data.text.inputs import learned
from lamella.errors import DataError

_READERS = {"table": "read_table", "sequences": "read_sequences", "series": "read_series"}


def read_table(
    source: Data,
    target: ColumnKey | Sequence[ColumnKey] | None = None,
    *,
    task: Task | None = None,
    schema: TableEncoder | None = None,
    targets: bool | None = None,
    drop: ColumnKey | Iterable[ColumnKey] = (),
    kinds: Mapping[Any, str] | None = None,
    group: ColumnKey | None = None,
    time: ColumnKey | None = None,
    tags: str | None = None,
    weights: ColumnKey | None = None,
    **options: object,
) -> Dataset:
    """Read a table as a `Dataset`: CSV, Excel, Parquet, JSON or a data frame. A column is a name or a position from 0.

    Args:
        source: CSV or other text, Parquet, a workbook or JSON; a list, a glob, a folder or an archive of
            those; a pandas, Polars or Arrow frame; a dict of columns, or a list of dicts.
        target: The column to predict. By default the one called target, label or class, or without a header
            the last. Several, in a list or between commas, are all numbers or all yes and no, and `y` has a
            column for each.
        task: "classify", "regress" or "autoencode". By default it follows from the target.
        schema: Read as a model's training table was read, instead of learning the columns anew.
        targets: With a schema, True skips rows without a target, False ignores the target, and None keeps
            every row and gives `y` if each has one.
        drop: Columns to leave out.
        kinds: Columns mapped to "number", "category", "boolean", "date", "id" or "text". By default their
            values tell.
        group: Rows that share this column's value, such as a patient's id, stay on one side of every split.
            By default an id that repeats. False takes none.
        time: Splits hold out the latest rows by this column. By default the dates that the rows are sorted
            by. False takes none.
        tags: The separator, such as ";", if a cell of the target may have several labels. `y` is then 0 or 1
            for each class.
        weights: The column of sample weights, which say how much each row counts in training and in scores.
        options: Those below, for a file that leaves doubt. The message that stops the reading names the one
            to give.
        sheet: A workbook's sheet: a name, or a position from 0. By default the first visible one that has the
            columns.
        header: Whether the first row holds the columns' names. Without it they are `column 0`, `column 1` and
            so on.
        delimiter: What separates the columns: one character, "tab" or "space".
        encoding: The text's encoding, such as cp1251. By default UTF-8, UTF-16 or else Windows-1252.
        decimal: The decimal separator: "." or ",".
        date_order: The order of day, month and year in dates: "dmy", "mdy" or "ymd".
        missing: More words that mean a missing value, such as `["unknown", "-999"]`.

    `x` is (rows, features) float32: raw numbers, category codes and features of dates, with NaN for a missing
    value. `y` is (rows,): labels, with `classes` set, or float64 numbers. `notices` says what was assumed.

    >>> import lamella as lm
    >>> data = lm.read_table({"size": [1.5, 2.0], "colour": ["red", "blue"], "label": ["a", "b"]})
    >>> data.x.tolist(), data.classes
    ([[1.5, 1.0], [2.0, 0.0]], ('a', 'b'))
    """
    reading = Reading.of(
        options,
        target=target,
        task=task,
        targets=targets,
        drop=drop,
        kinds=kinds,
        group=group,
        time=time,
        tags=tags,
        weights=weights,
    )
    if schema is None:
        return learn_rows(locate(source), reading)
    check_schema(schema, "table", reading)
    return Matched(open_table(locate(source), reading, schema), schema).whole(targets).dataset(targets)


def learn_rows(origin: Origin, reading: Reading) -> Dataset:
    """As `read_table` without a schema."""
    table = open_table(origin, reading)
    listed = None if reading.targets is False else files_listed(table, origin)
    if reading.target is None and reading.task != "autoencode" and reading.targets is not False:
        try:
            reading = replace(reading, target=default_target(table))
        except DataError as error:
            raise DataError(f"{error} {listed.advice}") if listed else error from None
    scan = learn_table(table, assign_roles(table, reading), "rows")
    if listed and listed.column not in scan.schema.targets:
        used = {column.name for column in (*scan.schema.inputs, *scan.schema.prose)}
        if not used or (listed.found and used == {listed.column}):
            raise DataError(f"{table.name}: {listed.advice}")
        if not listed.numbers:
            table.notices.say("names files", listed.advice, listed.column)
    require_inputs(scan)
    if reading.group is None and scan.schema.group:
        _explain_group(scan, scan.schema.group)
    if reading.time is None and (time := scan.schema.time):
        table.notices.say(
            "time",
            f"The rows are in order of {time.name!r}, so splits hold out the latest, and no score "
            "comes from seeing the future. To split at random, use --no-time (time=False).",
            time.name,
        )
    data = learned(scan.dataset(reading.targets is not False), reading)
    if len(data) < sum(scan.sizes):
        data = changed(data, notices=(*data.notices, *_empty_beside_targets(data)))
    return changed(data, vetted=True)


def _empty_beside_targets(data: Dataset) -> list[Notice]:
    """Studies often write age and sex on a row of their own, which has no outcome and so is skipped."""
    features = data.schema.features if data.schema else ()
    empty = np.ones(len(features), bool)
    for x in steps_in(first_input(data)) if features else ():
        if not (empty := empty & np.isnan(x).all(axis=0)).any():
            return []
    if not (names := list(dict.fromkeys(features[at].column for at in np.flatnonzero(empty)))):
        return []
    said = f"Nothing can be learned from {quoted(names)}: only rows without a target have values there."
    return [Notice(f"{said} Copy them to the rows that they describe.", "no values")]


def _explain_group(scan: Scan, name: str) -> None:
    what = f"The id {name!r} repeats"
    if scan.schema.subject and scan.times is None:
        outcome = (
            f"If new rows will have new values of it, leave it out with {setting('group', name)}; if they will "
            "have these again, use --no-group (group=False)"
        )
        found = f"{name!r} may identify groups, such as patients, or categories, such as products"
        scan.table.notices.say("groups", f"{found}, so splits score new values apart. {outcome}.", name)
        return
    if scan.schema.subject:
        what = f"The values of {name!r} repeat"
    if scan.times is None:
        outcome = "so rows that share it stay on one side of every split"
        remedy = "To split by rows, use --no-group (group=False)"
    else:
        scan.groups, scan.schema = None, msgspec.structs.replace(scan.schema, group=None)
        outcome = "but splits go by time, so one id can be on both sides"
        remedy = f"To keep each on one side, add {setting('group', name)}"
    scan.table.notices.say("groups", f"{what}, {outcome}. {remedy}.", name)


def check_schema(schema: object, form: str, reading: Reading) -> None:
    """Refuse a schema that another reader made, and settings that a schema has already settled."""
    if not isinstance(schema, TableEncoder):
        raise DataError(f"schema must come from a model that was trained on a table; it is {schema!r}.")
    if schema.form != form:
        raise DataError(f"This schema was made by {_READERS[schema.form]}. Use that to read the new data.")
    for name in (
        "target",
        "task",
        "drop",
        "kinds",
        "group",
        "time",
        "id",
        "window",
        "horizon",
        "known",
        "tags",
        "weights",
    ):
        saved = schema.time and schema.time.name if name == "time" else getattr(schema, name, None)
        if getattr(reading, name) not in (None, (), {}, saved, getattr(schema.steps, name, None)):
            raise DataError(f"{name} cannot be set together with schema, which decides it. Leave it out.")


def read_text(
    source: Data, columns: Iterable[ColumnKey], *, schema: TableEncoder | None = None, **options: object
) -> dict[str, list[str]]:
    """The cells of some columns as they are spelled, by name, with one for each row of
    `read_table(..., targets=False)`.

    Args:
        source, schema, options: As for `read_table`.
        columns: Their names or positions.
    """
    return spelled(locate(source), Reading.of(options, keep=columns), schema)


def spelled(origin: Origin, reading: Reading, schema: TableEncoder | None) -> dict[str, list[str]]:
    """As `read_text`, for the columns to `keep`."""
    table = open_table(origin, reading, schema)
    readers = kept_columns(table, schema)
    table.read(readers.values())
    return {name: arrow.texts(reader.take()) for name, reader in readers.items()}
