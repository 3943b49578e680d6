"""Sequences with one target each, from a table or from a file each."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from lamella.data.dataset import Dataset
from lamella.data.tables.applying import apply_schema, match_columns
from lamella.data.tables.cells import texts
from lamella.data.tables.folders import FILE, FOLDER, open_files
from lamella.data.tables.kinds import run_column, survey, time_column, value_kind
from lamella.data.tables.learning import learn_table, require_inputs
from lamella.data.tables.loaded import Loaded, settle_targets
from lamella.data.tables.read import check_schema
from lamella.data.tables.roles import assign_roles
from lamella.data.tables.runs import Runs, check_size, find_runs, owner_of_runs, read_keys
from lamella.data.tables.schema import Column, Sequences, TableSchema, Task
from lamella.data.tables.sources import Source, open_table
from lamella.data.tables.table import ColumnKey, Options, Table, setting
from lamella.data.tables.targets import Targets, named_target
from lamella.errors import DataError
from lamella.files import expanded
from lamella.labels import counted


def read_sequences(
    source: Source,
    target: ColumnKey | None = None,
    *,
    id: ColumnKey | None = None,
    time: ColumnKey | None = None,
    labels: ArrayLike | None = None,
    task: Task | None = None,
    schema: TableSchema | None = None,
    targets: bool | None = None,
    drop: ColumnKey | Iterable[ColumnKey] = (),
    kinds: Mapping[Any, str] | None = None,
    group: ColumnKey | None = None,
    **options: Unpack[Options],
) -> Dataset:
    """Read sequences: the rows that share an `id`, each file of a folder, or else each row of numbers.

    `x` is (sequences, longest, features) float32, padded with zeros, and `lengths` is (sequences,).
    `groups` holds each sequence's id or file name, or its value of the column `group`.

    target: by default the class folders, a column called target, label or class, or a last column of words
        in a file with no header. Failing those there is no `y`.
    time: puts the steps in order, and is no feature; by default a column that plainly holds times. With False
        the file's order stands.
    labels: (sequences,) targets that the source does not hold.
    The other settings are those of `read_table`.
    """
    path = expanded(source) if isinstance(source, str | os.PathLike) else None
    if schema is not None:
        settled = {"target": target, "id": id, "time": time, "task": task, "group": group}
        check_schema(schema, Sequences, drop=drop, kinds=kinds, **settled)
    files = path and (schema.steps == Sequences("files", FILE) if schema else path.is_dir())
    if path and files:
        table = open_files(path, options, schema)
    else:
        table = open_table(source, options, schema, (target, id, time, group))
    if schema is not None:
        loaded = apply_schema(table, schema, targets if labels is None else False)
    else:
        if files and id is not None:
            raise DataError("In a folder each file is one sequence, so there is no id column to name.")
        if target is None and labels is None and targets is not False and task != "autoencode":
            target = _default_target(table, bool(files))
        loaded = _learn(table, target, FILE if files else id, time, task, drop, kinds, group)
        targets = True
    data = _examples(loaded, targets)
    if schema is None and id is not None and data.x.shape[1] == 1:
        raise DataError(
            f"{table.name}: no two rows share {table.names[table.index(id)]!r}, so there are no sequences. "
            "Leave out --id (id=), which is only for those."
        )
    return data if labels is None else _with_labels(data, labels, task, loaded.schema, learn=schema is None)


def _default_target(table: Table, files: bool) -> int | None:
    last = len(table.names) - 1
    if files and texts(table.sample.column(last))[0]:
        return last
    if table.header or files:
        return named_target(table)
    return last if value_kind(table, last, survey(table, [last])[last]) == "category" else None


def _learn(
    table: Table,
    target: ColumnKey | None,
    id: ColumnKey | None,
    time: ColumnKey | None,
    task: Task | None,
    drop: ColumnKey | Iterable[ColumnKey],
    kinds: Mapping[Any, str] | None,
    group: ColumnKey | None,
) -> Loaded:
    if time is None and (time := time_column(table)) is not None:
        table.notice(f"Put the steps of each sequence in order of {table.names[time]!r}.")
    time = None if time is False else time
    find_group, group = group is None, None if group is False else group
    if id is None and group is None:
        id = run_column(table)
    roles = assign_roles(table, task, target, id, time, drop, kinds)
    aside = {roles.time: "it puts the steps in order", table.find(FOLDER): "it names the folders"}
    if group is not None:
        aside[table.index(group)] = "it names the groups"
    for index, reason in aside.items():
        if index is not None and index != roles.target:
            roles.fixed.setdefault(index, Column(table.names[index], "dropped", reason))
    loaded = learn_table(table, roles, runs=True)
    require_inputs(
        loaded, " To forecast the target from its own past, add --window N (in Python, read_series)."
    )
    schema, name = loaded.schema, loaded.schema.group
    steps = Sequences("rows" if name is None else "files" if id == FILE else "id", name)
    columns = [replace(c, reason="it names the sequences") if c.name == name else c for c in schema.columns]
    grouped = None if group is None else table.names[table.index(group)]
    loaded.schema = replace(schema, columns=tuple(columns), steps=steps, group=grouped)
    if name is None:
        _share_offset(loaded)
        return loaded
    if id is None:
        table.notice(f"Rows that share {name!r} belong together.")
    if find_group and (owner := owner_of_runs(loaded)):
        loaded.schema = replace(loaded.schema, group=owner)
        table.notice(
            f"Sequences that share {owner!r} stay on one side of every split. To split them freely, use "
            "--no-group (group=False)."
        )
    return loaded


def _share_offset(loaded: Loaded) -> None:
    """Make the columns of a row steps of one feature."""
    schema = loaded.schema
    if len(schema.inputs) < 2 or schema.time or any(column.kind != "number" for column in schema.inputs):
        raise DataError(
            f"{loaded.table.name} has no id that repeats, and its rows are not sequences of numbers. "
            f"Name the column that says which sequence a row belongs to with {setting('id', 'NAME')}."
        )
    offset = schema.inputs[0].offset
    for feature, column in zip(loaded.features, schema.inputs, strict=True):
        feature += column.offset - offset
    columns = [replace(c, offset=offset) if c.name != schema.target else c for c in schema.columns]
    loaded.schema = replace(schema, columns=tuple(columns))
    loaded.table.notice(
        f"Read each row as one sequence of {len(schema.inputs)} steps. "
        f"If each row is one step, name the column of sequences with {setting('id', 'NAME')}."
    )


def _examples(loaded: Loaded, targets: bool | None) -> Dataset:
    table, schema = loaded.table, loaded.schema
    assert isinstance(schema.steps, Sequences)
    groups = None
    if schema.group in match_columns(table, schema) and targets is not False:
        names, codes = read_keys(loaded, str(schema.group))
        groups = names[codes]
    if schema.steps.layout == "rows":
        x, found = loaded.matrix()[..., None], loaded.targets
        lengths = x.shape[1] - np.argmax(~np.isnan(x[:, ::-1, 0]), axis=1)  # Trailing gaps end a sequence.
        x[np.arange(x.shape[1]) >= lengths[:, None]] = 0
    else:
        runs = find_runs(loaded, schema.steps.id)
        shape = (len(runs.names), int(runs.lengths.max()), len(loaded.features))
        check_size(shape, f"{shape[0]:,} sequences padded to {shape[1]:,} steps", "Cut up the longest ones.")
        x, lengths = np.zeros(shape, np.float32), runs.lengths
        x[runs.owners, runs.steps] = loaded.matrix(runs.order)
        found = loaded.targets and _one_each(
            loaded.targets, runs, f"{table.name}: the target {schema.target!r}"
        )
        if groups is None:
            groups = runs.names
        else:
            every = Targets(groups, np.ones(len(groups), bool))
            groups = _one_each(every, runs, f"{table.name}: the group {schema.group!r}").y
    rows, y, classes = settle_targets(table, schema, found, targets, "sequence")
    groups = None if groups is None else groups[rows]
    return Dataset(x[rows], y, classes, schema, lengths[rows], groups=groups, notices=tuple(table.notices))


def _one_each(found: Targets, runs: Runs, subject: str) -> Targets:
    """One value for each sequence, which may stand in any or all of its rows."""
    present = found.present[runs.order]
    values, owners = found.y[runs.order][present], runs.owners[present]
    y, filled = np.zeros(len(runs.names), values.dtype), np.zeros(len(runs.names), bool)
    y[owners], filled[owners] = values, True
    if (differs := np.flatnonzero(y[owners] != values)).size:
        at = differs[0]
        raise DataError(
            f"{subject} is both {values[at].item()!r} and {y[owners[at]].item()!r} in the sequence "
            f"{runs.names[owners[at]].item()!r}. A sequence has one. To forecast it, add --window N (in Python, "
            f"read_series). To answer for each row, give the id as {setting('group', 'NAME')} instead."
        )
    return Targets(y, filled, found.classes)


def _with_labels(
    data: Dataset, labels: ArrayLike, task: Task | None, schema: TableSchema, learn: bool
) -> Dataset:
    y = np.asarray(labels)
    if y.shape != (len(data),) or (learn and schema.target is not None):
        raise DataError(
            f"labels takes the place of a target column, and needs one value for each of the "
            f"{counted(len(data), 'sequence')}; its shape is {y.shape}."
        )
    task = task or schema.task or ("regress" if y.dtype.kind == "f" else "classify")
    if task != "regress" and y.dtype.kind not in "iu":
        y = y.astype(str)
    classes = None if task == "regress" else tuple(np.unique(y).tolist())
    schema = replace(schema, task=task, classes=classes) if learn else schema
    return data.replace(y=y, classes=classes, schema=schema)
