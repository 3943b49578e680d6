"""Sequences with one target each, from a table or from a file each."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from lamella.data import arrow
from lamella.data.chunks import as_read
from lamella.data.dataset import Dataset, changed
from lamella.data.encoders.base import Encoded
from lamella.data.encoders.steps import Sequences
from lamella.data.encoders.table import FILE, FOLDER, Column, TableEncoder
from lamella.data.notices import quoted, setting
from lamella.data.options import OF_FILES, ColumnKey, Reading, Task
from lamella.data.sources.files import File
from lamella.data.sources.folder import by_folders
from lamella.data.sources.frame import open_frame
from lamella.data.sources.joined import open_joined, with_columns
from lamella.data.sources.origin import Data, Origin, locate
from lamella.data.sources.shards import TABLES, are_shards, tables_among
from lamella.data.store import Array, Ragged
from lamella.data.tables.clock import find_clock, is_stopwatch
from lamella.data.tables.detect import run_column, survey, value_kind
from lamella.data.tables.encode import Matched, match_columns
from lamella.data.tables.learn import learn_table, require_inputs
from lamella.data.tables.read import check_schema, spelled
from lamella.data.tables.roles import assign_roles
from lamella.data.tables.runs import Runs, find_runs, owner_of_runs, read_keys
from lamella.data.tables.scan import Scan, settle_targets, targets_at
from lamella.data.tables.table import Table, expected, open_table
from lamella.data.tables.target import Targets, named_target
from lamella.data.targets import infer_task
from lamella.errors import DataError
from lamella.labels import counted

_REUSED = 0.2
_VARYING_TARGET = (
    " To forecast it, add --window N (in Python, read_series). To answer for each row, give the id as "
    f"{setting('group', 'NAME')} instead."
)


def read_sequences(
    source: Data,
    target: ColumnKey | None = None,
    *,
    id: ColumnKey | None = None,
    time: ColumnKey | None = None,
    labels: ArrayLike | None = None,
    task: Task | None = None,
    schema: TableEncoder | None = None,
    targets: bool | None = None,
    drop: ColumnKey | Iterable[ColumnKey] = (),
    kinds: Mapping[Any, str] | None = None,
    group: ColumnKey | None = None,
    **options: object,
) -> Dataset:
    """Read sequences as a `Dataset`: the rows that share an `id`, each file of a folder, or else each row of numbers.

    Args:
        source: A table, as for `read_table`; or a folder with a table for each sequence.
        target: The column to predict. By default the class folders, a column called target, label or class,
            or a last column of words in a file with no header. Failing those there is no `y`.
        id: The column that says which sequence a row belongs to.
        time: The column that puts the steps in order, and is no feature. By default one that plainly holds
            times. With False the file's order stands.
        labels: Targets (sequences,) that the source does not hold.
        group: A column whose value, in place of the id, keeps sequences on one side of every split.
        task, schema, targets, drop, kinds, options: As for `read_table`.

    `x` is (sequences, longest, features) float32, padded with zeros, and `lengths` is (sequences,). `groups`
    holds each sequence's id or file name, or its value of `group`.

    >>> import lamella as lm
    >>> rows = {"trip": list("aaabb"), "speed": [1.5, 2.5, 2.0, 9.5, 8.0], "label": ["walk"] * 3 + ["ride"] * 2}
    >>> data = lm.read_sequences(rows, id="trip")
    >>> data.lengths.tolist(), data.y.tolist()
    ([3, 2], ['walk', 'ride'])
    """
    named = {"target": target, "id": id, "time": time, "task": task, "group": group}
    reading = Reading.of(options, OF_FILES, labels=labels, targets=targets, drop=drop, kinds=kinds, **named)
    if schema is not None:
        check_schema(schema, "sequences", reading)
    return sequences_of(locate(source), reading, schema).data


def table_of(origin: Origin, reading: Reading, schema: TableEncoder) -> Table:
    """The rows of new data for a model, which may take a file for each sequence."""
    if schema.steps != Sequences("files", FILE):
        return open_table(origin, reading, schema)
    if origin.form not in ("frame", "dataset"):
        return _open_files(origin, reading, schema)
    source = open_frame(origin.value, expected(reading, schema).use)  # It stands for one file.
    if not source.heading.names:
        raise DataError(f"{source.heading.name} has no rows or columns.")
    return Table(with_columns(source, {FILE: origin.name, FOLDER: ""}), reading, schema)


def sequences_of(origin: Origin, reading: Reading, schema: TableEncoder | None) -> Encoded:
    """As `read_sequences`, with any columns to keep."""
    if schema is None:
        files = origin.form == "folder" and not are_shards(origin.files)
        table = _open_files(origin, reading, None) if files else open_table(origin, reading)
        scan, kept = _learn(table, reading, files), {}
    else:
        matched = Matched(table := table_of(origin, reading, schema), schema)
        if reading.targets and folders_are_classes(reading, schema) and not _lies_in_folders(table):
            raise DataError(
                f"There are no labels in {origin.name}. Give a folder that has a subfolder of sequences for each "
                "class."
            )
        scan, kept = matched.whole(reading.targets if reading.labels is None else False), matched.kept()
    data = _examples(scan, reading.targets if schema else True)
    if schema is None and reading.id is not None and data.shape[1] == 1:
        raise DataError(
            f"{table.name}: no two rows share {table.names[table.index(reading.id)]!r}, so there are no sequences. "
            "Leave out --id (id=), which is only for those."
        )
    if reading.labels is not None:
        data = _with_labels(data, _label_values(reading.labels), reading, scan.schema, learn=schema is None)
    return Encoded(changed(as_read(data, reading), vetted=schema is None), {**kept})


def folders_are_classes(reading: Reading, schema: TableEncoder | None) -> bool:
    """Whether the labels are to come from the subfolders, where there are any."""
    if reading.labels is not None or reading.targets is False:
        return False
    return schema.target == FOLDER if schema else reading.target is None and reading.task != "autoencode"


def _open_files(origin: Origin, reading: Reading, schema: TableEncoder | None) -> Table:
    """One file, the files in a folder, or the files in its folders. Each row gets its file's name and folder."""
    files, skipped = list(origin.files), []
    if origin.form == "folder":
        tables = tables_among(files)
        files = [file for file in tables if len(file.below) > 1] or tables
        skipped = sorted({"/".join(file.below) for file in set(origin.files) - set(files) if file.below[-1]})
    if not files:
        raise DataError(f"{origin.name} holds no tables. Give a folder with one file for each sequence.")
    if origin.splits():
        raise DataError(
            f"{origin.name} holds train and test folders, which are not classes. Read each by itself."
        )
    classes, notices = {file: file.below[0] for file in files if len(file.below) > 1}, origin.notices
    if classes and origin.form == "folder" and folders_are_classes(reading, schema):
        listing = by_folders(replace(origin, files=tuple(files)), TABLES, (schema and schema.classes) or ())
        classes, notices = (
            dict(zip(listing.files, listing.labels or (), strict=False)),
            notices + listing.notices,
        )
        files = [file for file in files if file in classes] or files

    def place(file: File) -> dict[str, str]:
        # A model's answers name each file as it was given, since folders reuse names.
        return {FILE: file.name if schema else "/".join(file.below), FOLDER: classes.get(file, "")}

    source = open_joined(origin.name, files, place, reading, expected(reading, schema), each_has_rows=True)
    table = Table(source, reading, schema)
    table.notices.extend(notices)
    if skipped:
        table.notices.say(
            "stray files", f"Skipped {counted(len(skipped), 'hidden or stray file')}: {quoted(skipped, 3)}."
        )
    return table


def _lies_in_folders(table: Table) -> bool:
    at = table.heading.find(FOLDER)
    return at is not None and any(arrow.texts(table.sample.columns[at]))


def _default_target(table: Table, files: bool) -> int | None:
    last = len(table.names) - 1
    if files and _lies_in_folders(table):
        return last
    if table.heading.header or files:
        return named_target(table)
    return last if value_kind(table, last, survey(table, [last])[last]) == "category" else None


def _learn(table: Table, reading: Reading, files: bool) -> Scan:
    if files and reading.id is not None:
        raise DataError("In a folder each file is one sequence, so there is no id column to name.")
    target, id, time, say = reading.target, FILE if files else reading.id, reading.time, table.notices.say
    if (
        target is None
        and reading.labels is None
        and reading.targets is not False
        and reading.task != "autoencode"
    ):
        target = _default_target(table, files)
    group = None if reading.group is None or reading.group is False else table.index(reading.group)
    if id is None and group is None:
        id = run_column(table)
    named, (time, parts) = time, find_clock(table, time, id, target, series=False)
    if named is None and time is not None:
        say("time", f"Put the steps of each sequence in order of {table.names[time]!r}.")
    roles = assign_roles(table, replace(reading, target=target, group=id, time=time))
    aside = dict.fromkeys([time, *map(table.index, dict(parts))], "it puts the steps in order")
    if named is None and time is not None and is_stopwatch(table.names[time]):
        del aside[time]
    aside[table.heading.find(FOLDER)] = "it names the folders"
    for index, reason in (aside | {group: "it names the groups"}).items():
        if index is not None and index != roles.target:
            roles.fixed.setdefault(index, Column(table.names[index], "dropped", reason))
    scan = learn_table(table, roles, "sequences")
    require_inputs(
        scan, " To forecast the target from its own past, add --window N (in Python, read_series)."
    )
    schema, name, change = scan.schema, scan.schema.group, msgspec.structs.replace
    steps = Sequences("rows" if name is None else "files" if files else "id", name)
    columns = [change(c, reason="it names the sequences") if c.name == name else c for c in schema.columns]
    scan.schema = change(
        schema,
        columns=tuple(columns),
        steps=steps,
        time_parts=parts,
        group=None if group is None else table.names[group],
    )
    if name is None:
        _share_offset(scan)
        return scan
    if id is None:
        say("runs", f"Rows that share {name!r} belong together.")
    if reading.group is None and (owner := owner_of_runs(scan)):
        scan.schema = change(scan.schema, group=owner)
        advice = "To split them freely, use --no-group (group=False)."
        say("groups", f"Sequences that share {owner!r} stay on one side of every split. {advice}", owner)
    return scan


def _share_offset(scan: Scan) -> None:
    """Make the columns of a row steps of one feature."""
    schema, change = scan.schema, msgspec.structs.replace
    if len(schema.inputs) < 2 or schema.time or any(column.kind != "number" for column in schema.inputs):
        raise DataError(
            f"{scan.table.name} has no id that repeats, and its rows are not sequences of numbers. "
            f"Name the column that says which sequence a row belongs to with {setting('id', 'NAME')}."
        )
    columns = [
        change(c, offset=schema.inputs[0].offset) if c.name != schema.target else c for c in schema.columns
    ]
    scan.schema = change(schema, columns=tuple(columns))
    scan.table.notices.say(
        "runs",
        f"Read each row as one sequence of {len(schema.inputs)} steps. "
        f"If each row is one step, name the column of sequences with {setting('id', 'NAME')}.",
    )


def _examples(scan: Scan, wanted: bool | None) -> Dataset:
    table, schema, groups, keys = scan.table, scan.schema, None, None
    assert isinstance(schema.steps, Sequences)
    if schema.group in match_columns(table.heading, schema) and wanted is not False:
        names, codes = read_keys(scan, str(schema.group))
        groups = Targets(codes, np.ones(len(codes), bool), tuple(names.tolist()))
    if schema.steps.layout == "rows":
        values, found = scan.matrix(), scan.targets
        count, width = values.shape
        lengths = width - np.argmax(~np.isnan(values[:, ::-1]), axis=1)  # Trailing gaps end a sequence.
        x = Ragged(values.reshape(-1, 1), np.arange(count) * width, lengths, width)
    else:
        runs = find_runs(scan, schema.steps.id)
        _refuse_reused_ids(table, runs, schema)
        x = Ragged.of(table.scratch.take(scan.matrix(), runs.order), runs.lengths)
        advice = _VARYING_TARGET if table.learning and schema.steps.layout == "id" else ""
        subject = f"{table.name}: the target {schema.target!r}"
        found = scan.targets and _one_each(scan.targets, runs, subject, advice)
        groups = groups and _one_each(groups, runs, f"{table.name}: the group {schema.group!r}")
        keys = runs.names
    keys = np.array(groups.classes)[groups.y] if groups else keys
    kept, found = settle_targets(table, schema, found, wanted, "sequence")
    rows = slice(None) if kept is None else kept
    y, classes = (targets_at(found, rows, table), found.classes) if found else (None, None)
    x, keys = x.take(rows, table.scratch), None if keys is None else keys[rows]
    return Dataset(x, y, classes, schema, x.lengths, groups=keys, notices=table.notices.worded())


def _refuse_reused_ids(table: Table, runs: Runs, schema: TableEncoder) -> None:
    """Files that each number their sequences from 1 would otherwise have those merged."""
    if schema.edition == 1 or len(repeated := runs.ties) < _REUSED * len(runs.order):
        return
    stretches = [batch.stretches for batch in table.batches()]
    names = [place(0).rpartition(", ")[0] for own in stretches for place in own.places]
    files = np.unique(names, return_inverse=True)[1].repeat([n for own in stretches for n in own.counts])
    # Where a file repeats a time by itself, the rows are events, which may well coincide.
    if np.diff(files[runs.order])[repeated].all():
        pair = runs.order[repeated[0] :][:2].tolist()
        first, second = (batch.place(row) for batch, row in table.found_at(pair))
        raise DataError(
            f"{first} and {second} have the same id and time, as many rows do. Give each file's sequences "
            "ids of their own. If those rows do belong together, put them in one file."
        )


def _one_each(found: Targets, runs: Runs, subject: str, advice: str = "") -> Targets:
    """One value for each sequence, which may stand in any or all of its rows."""
    present = found.present[runs.order]
    values, owners = found.y[runs.order][present], runs.owners[present]
    y, filled = np.zeros(len(runs.names), values.dtype), np.zeros(len(runs.names), bool)
    y[owners], filled[owners] = values, True
    for at in np.flatnonzero(y[owners] != values)[:1]:
        both = [
            found.classes[value] if found.classes else value.item() for value in (values[at], y[owners[at]])
        ]
        raise DataError(
            f"{subject} is both {both[0]!r} and {both[1]!r} in the sequence "
            f"{runs.names[owners[at]].item()!r}. A sequence has one.{advice}"
        )
    return Targets(y, filled, found.classes)


def _label_values(labels: object) -> Array:
    """(rows,) labels: as they are given, or from a text file with one on each line."""
    if not isinstance(labels, str | os.PathLike):
        return np.asarray(labels)
    origin, reading = locate(labels), Reading(header=False, keep=(0,))
    if len(open_table(origin, reading).names) != 1:
        raise DataError(f"{labels} must hold one label on each line, with no header and no other column.")
    (cells,) = spelled(origin, reading, None).values()
    texts = np.array([cell.strip() for cell in cells if cell.strip()], str)
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in set(texts)):
        return texts.astype(np.int64)
    fractions = all(re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text) for text in set(texts))
    return texts.astype(float) if fractions and any("." in text for text in texts) else texts


def _with_labels(data: Dataset, y: Array, reading: Reading, schema: TableEncoder, learn: bool) -> Dataset:
    if y.shape != (len(data),) or (learn and schema.target is not None):
        raise DataError(
            f"labels takes the place of a target column, and needs one value for each of the "
            f"{counted(len(data), 'sequence')}; its shape is {y.shape}."
        )
    task = reading.task or schema.task or infer_task(y, labels=True, prefers_numbers=reading.prefers_numbers)
    if task != "regress" and y.dtype.kind not in "iu":
        y = y.astype(np.int64) if y.dtype.kind == "f" and not (y % 1).any() else y.astype(str)
    classes = None if task == "regress" else tuple(np.unique(y).tolist())
    schema = msgspec.structs.replace(schema, task=task, classes=classes) if learn else schema
    return data.replace(y=y, classes=classes, schema=schema)
