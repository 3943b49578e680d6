"""Reading a table for the first time, and learning its schema."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables import categories, fairness, ids, kinds
from lamella.data.tables.cells import TRUTH, fold, is_number, quoted
from lamella.data.tables.dates import as_datetimes, date_features
from lamella.data.tables.loaded import Loaded, notice_gaps
from lamella.data.tables.numbers import Numbers
from lamella.data.tables.readers import Codes, Ids, Reader, read_all
from lamella.data.tables.roles import Roles
from lamella.data.tables.schema import MAX_CATEGORIES, Column, TableSchema
from lamella.data.tables.subjects import find_subject
from lamella.data.tables.table import Table, kind_setting, setting
from lamella.data.tables.targets import SPELLINGS, learn_targets, target_reader
from lamella.data.tables.times import Dates, date_column, is_log, read_times, recurring, value_reader
from lamella.errors import DataError
from lamella.labels import counted

_CROWDED = f"it has more than {MAX_CATEGORIES:,} distinct values, the limit for categories"
_CLASS_BY_CLASS = "the classes were recorded one after another, so it would put every later row in the last"
_GROUPS_ARE_CLASSES = (
    "Most classes have a single {!r}, so splits cannot keep its rows together, and the scores say nothing of "
    "new ones."
)

Features = list[NDArray[Any]]


def learn_table(
    table: Table, roles: Roles, find_subjects: bool = False, find_time: bool = False, runs: bool = False
) -> Loaded:
    """Judge each column from a sample, read the table in one pass, and settle the schema.

    find_subjects: failing a group, also split by a dropped id, or by a column whose values stand for subjects.
    find_time: failing all those, take the dates that the rows are sorted by for their time.
    runs: the rows are steps of sequences, so that even a shop's or a product's id may say whose they are.
    """
    tallies = kinds.survey(table, range(len(table.names)))
    inputs = [index for index in tallies if index != roles.target]
    columns = {i: roles.fixed.get(i) or _judge(table, i, tallies[i], runs) for i in inputs}
    keys = [i for i in inputs if columns[i].kind == "id" and roles.group in (None, i) and not roles.by_rows]
    if find_subjects and roles.group is None and not roles.by_rows:
        keys += _unnamed_groups(table, tallies, columns, roles)
    keyed = {index: Ids(table, index) for index in keys}
    readers = {i: reader for i in inputs if (reader := _reader(table, i, columns[i], roles))}
    target = (
        None
        if roles.target is None
        else target_reader(table, roles.target, roles.task, tallies[roles.target])
    )
    clock = None if roles.time is None else _clock(table, roles.time, tallies[roles.time])
    read_all(table, filter(None, [*readers.values(), *keyed.values(), target, clock]))

    codes = {index: reader.take() for index, reader in keyed.items()}
    group = roles.group if roles.group is not None else ids.group_among(table, codes)
    times = read_times(clock) if clock else None
    if find_time and (group is None or codes[group].max() > 0.99 * len(codes[group])) and roles.group is None:
        clock = next((r for r in readers.values() if isinstance(r, Dates) and is_log(r)), None)
        times = as_datetimes(clock.peek()) if clock else None
    features: dict[int, Features] = {}
    for index, reader in readers.items():
        columns[index], features[index] = _finish(reader, columns[index], index in roles.fixed)
        if roles.task == "autoencode" and columns[index].kind == "date":  # Or every later row would be odd.
            columns[index], features[index] = recurring(columns[index], features[index])
    notice_gaps(table, ((table.names[i], arrays[0]) for i, arrays in features.items() if arrays))
    task, targets = roles.task, None
    if target is not None:
        columns[target.index], targets = learn_targets(target, task, tallies[target.index])
        task = task or ("regress" if targets.classes is None else "classify")
    if find_subjects and task == "classify" and targets is not None and targets.present.any():
        known, labels = targets.present, np.unique(targets.y[targets.present], return_inverse=True)[1]
        if (
            group is not None
            and group != roles.group
            and fairness.groups_are_classes(codes[group][known], labels)
        ):
            table.notice(_GROUPS_ARE_CLASSES.format(table.names[group]))
            group = None
        if roles.time is None and clock and times is not None:
            labels = labels[np.argsort(times[known], kind="stable")]
            if fairness.latest_are_unlike(labels):
                if fairness.class_by_class(labels) and clock.index not in roles.fixed:
                    columns[clock.index] = Column(table.names[clock.index], "dropped", _CLASS_BY_CLASS)
                    del features[clock.index]
                clock = times = None

    def name(index: int | None) -> str | None:
        return None if index is None else table.names[index]

    schema = TableSchema(
        columns=tuple(columns[index] for index in tallies),
        header=table.header,
        delimiter=table.delimiter,
        missing=tuple(table.options.get("missing") or ()),
        task=task,
        target=name(roles.target),
        classes=targets.classes if targets else None,
        group=name(group),
        time=_clock_column(clock) if clock else None,
    )
    _notice_left_out(table, [columns[i] for i in inputs if i not in roles.fixed and columns[i].reason])
    arrays = [array for arrays in features.values() for array in arrays]
    groups = None if group is None else codes[group]
    return Loaded(table, schema, arrays, targets, groups, times)


def require_inputs(loaded: Loaded, advice: str = "") -> None:
    """Refuse a table that leaves nothing to learn from."""
    if not loaded.features:
        reasons = [f" {c.name!r} is left out because {c.reason}." for c in loaded.schema.columns if c.reason]
        hint = f" If it has several columns, name the {setting('delimiter', ';')}."
        raise DataError(
            f"{loaded.table.name} has no column to learn from.{''.join(reasons[:5])}"
            + (hint if len(loaded.schema.columns) == 1 else advice)
        )


def _judge(table: Table, index: int, tally: Counter[str], runs: bool) -> Column:
    name, kind = table.names[index], kinds.value_kind(table, index, tally)
    if kind in ("number", "category") and (
        ids.is_lookup(name, tally) or (ids.is_trade(name, tally) and not runs)
    ):
        return Column(name, "category")
    if reason := ids.id_reason(table, index, kind, tally):
        return Column(name, "id", reason)
    return Column(name, kind, "it is empty" if kind == "empty" else "")


def _unnamed_groups(
    table: Table, tallies: dict[int, Counter[str]], columns: dict[int, Column], roles: Roles
) -> list[int]:
    """Further columns to split by: ids that were dropped, whose rows are no less alike for that, and subjects."""
    notices = list(table.notices)
    dropped = {
        i: _judge(table, i, tallies[i], False) for i, column in columns.items() if column.kind == "dropped"
    }
    table.notices = notices  # What is wrong with a dropped column does not matter.
    found = [index for index, column in dropped.items() if column.kind == "id"]
    judged = {
        i: column for i, column in columns.items() if i not in roles.fixed or column.kind == "id"
    } | dropped
    repeats = any(tallies[i].total() > 1.1 * len(tallies[i]) for i, c in judged.items() if c.kind == "id")
    if repeats or roles.target is None or roles.task == "autoencode":
        return found
    if (subject := find_subject(table, judged, roles.target)) is None:
        return found
    if not subject.measures and subject.position not in dropped:
        reason = "the rows that share its value share their target, as those of one subject do"
        columns[subject.position] = Column(table.names[subject.position], "id", reason)
    return [*found, subject.position]


def _reader(table: Table, index: int, column: Column, roles: Roles) -> Reader | None:
    if column.kind == "number":
        return Numbers(table, index)
    if column.kind == "date":
        return Dates(table, index)
    if column.kind in ("category", "boolean"):
        return Codes(table, index, SPELLINGS * MAX_CATEGORIES, _refusal(column) * (index in roles.fixed))
    return None


def _refusal(column: Column) -> str:
    return f"{column.name!r} cannot be a {column.kind}: {_CROWDED}. Merge the rare values, or drop it."


def _clock_column(reader: Numbers | Dates) -> Column:
    name = reader.table.names[reader.index]
    if isinstance(reader, Dates):
        return Column(name, "date", date_order=reader.order)
    return reader.column()


def _clock(table: Table, index: int, tally: Counter[str]) -> Numbers | Dates:
    kind = kinds.value_kind(table, index, tally)
    if kind == "category" and not all(map(is_number, tally)):
        kind = "date"  # Its reader then names the first cell at fault.
    return value_reader(table, index, Column(table.names[index], kind), exact=True)


def _finish(reader: Reader, column: Column, fixed: bool) -> tuple[Column, Features]:
    if isinstance(reader, Numbers):
        if reader.index in reader.table.measured:
            reader.table.notice(f"Read {column.name!r} as numbers with the unit {reader.unit!r}.")
        if reader.offset:
            reader.table.notice(
                f"{column.name!r} is held as its difference from {reader.offset:.15g}, "
                "because float32 would blur its values."
            )
        return reader.column(), [reader.take()]
    if isinstance(reader, Dates):
        column = date_column(reader, seconds := reader.take())
        return column, [feature.astype(np.float32) for feature in date_features(seconds, column)]
    assert isinstance(reader, Codes)
    return _finish_words(reader, column, fixed)


def _finish_words(reader: Codes, column: Column, fixed: bool) -> tuple[Column, Features]:
    table, name = reader.table, column.name
    if reader.overflowed:
        return Column(name, "text", _CROWDED), []
    names, codes = categories.learn(table, name, list(reader.spellings), reader.take())
    if len(names) > MAX_CATEGORIES:
        if fixed:
            raise DataError(_refusal(column))
        return Column(name, "text", _CROWDED), []
    truths = [TRUTH.get(fold(category)) for category in names]
    if column.kind == "boolean" and None in truths:
        place = table.locate(reader.index, lambda text: fold(text) not in TRUTH.keys() | table.gaps)
        raise DataError(f"{place}, which is neither true nor false. Use {kind_setting(name, 'category')}.")
    if column.kind == "boolean" or (not fixed and set(truths) == {0, 1}):
        spelled = dict(zip(truths, names, strict=True))
        values = np.array([*truths, np.nan, np.nan], np.float32)[codes]  # GAP counts from the end.
        return Column(name, "boolean", categories=(spelled.get(0, "false"), spelled.get(1, "true"))), [values]
    if not fixed and (reason := kinds.text_reason(name, names, int((codes >= 0).sum()))):
        return Column(name, "text", reason), []
    if not names:
        return Column(name, "empty", "it is empty"), []
    return Column(name, "category", categories=names), [categories.as_feature(codes)]


def _notice_left_out(table: Table, columns: list[Column]) -> None:
    for column in columns[:10]:
        kind = "date" if column.reason == _CLASS_BY_CLASS else "number or category"
        keep = f" To use it, set a kind such as {kind}: {kind_setting(column.name, 'KIND')}."
        advised = column is columns[0] and column.reason != _CROWDED
        advised &= column.kind in ("id", "text") or column.reason == _CLASS_BY_CLASS
        table.notice(f"Left out {column.name!r}: {column.reason}.{keep * advised}")
    if rest := [column.name for column in columns[10:]]:
        table.notice(f"Left out {counted(len(rest), 'more column')}: {quoted(rest)}.")
