"""Reading a table for the first time, and learning its schema."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables import categories, kinds
from lamella.data.tables.cells import TRUTH, fold, is_number, quoted
from lamella.data.tables.dates import date_features
from lamella.data.tables.loaded import Loaded, notice_gaps, read_times
from lamella.data.tables.readers import Codes, Dates, Ids, Numbers, Reader, read_all, value_reader
from lamella.data.tables.schema import INPUT_KINDS, MAX_CATEGORIES, Column, Kind, TableSchema, Task
from lamella.data.tables.table import ColumnKey, Table, kind_setting, setting
from lamella.data.tables.targets import SPELLINGS, learn_targets, target_reader
from lamella.errors import DataError, unknown
from lamella.labels import counted

_SETTABLE: dict[str, Kind] = {kind: kind for kind in get_args(Kind) if kind not in ("empty", "dropped")}
_CROWDED = f"it has more than {MAX_CATEGORIES:,} distinct values, the limit for categories"

Features = list[NDArray[Any]]


class Roles(NamedTuple):
    """What the user asked of the columns, by position. `fixed` holds the columns whose kind is given."""

    task: Task | None
    target: int | None
    group: int | None
    time: int | None
    fixed: dict[int, Column]


def assign_roles(
    table: Table,
    task: Task | None,
    target: ColumnKey | None,
    group: ColumnKey | None,
    time: ColumnKey | None,
    drop: ColumnKey | Iterable[ColumnKey],
    given: Mapping[Any, str] | None,
) -> Roles:
    """Check the user's choices against the table and against each other."""
    if task is not None and task not in get_args(Task):
        raise DataError(unknown("task", task, get_args(Task)))
    if not isinstance(given, Mapping | None):
        raise DataError(f'kinds maps columns to kinds, as in {{"zip": "category"}}; it is not {given!r}.')
    at = [None if key is None else table.index(key) for key in (target, group, time)]
    fixed = {}
    for key, kind in (given or {}).items():
        if kind not in _SETTABLE:
            raise DataError(unknown("kind", kind, _SETTABLE))
        reason = "" if kind in INPUT_KINDS else f"its kind was set to {kind}"
        fixed[table.index(key)] = Column(table.names[table.index(key)], _SETTABLE[kind], reason)
    for index in map(table.index, [drop] if isinstance(drop, str | int) else drop or ()):
        fixed[index] = Column(table.names[index], "dropped", "it was dropped")
    if at[1] is not None:
        fixed[at[1]] = Column(table.names[at[1]], "id", "it names the groups")
    if at[0] is not None and at[0] in fixed:
        column = fixed.pop(at[0])
        if column.kind not in ("number", "category", "boolean"):
            raise DataError(
                f"{column.name!r} is the target, but {column.reason or 'it is set to be a date'}."
            )
        task = task or ("regress" if column.kind == "number" else "classify")
    return Roles(task, at[0], at[1], at[2], fixed)


def learn_table(table: Table, roles: Roles) -> Loaded:
    """Judge each column from a sample, read the table in one pass, and settle the schema."""
    tallies = kinds.survey(table, range(len(table.names)))
    inputs = [index for index in tallies if index != roles.target]
    columns = {i: roles.fixed.get(i) or _judge(table, i, tallies[i]) for i in inputs}
    readers = {i: reader for i in inputs if (reader := _reader(table, i, columns[i], roles))}
    target = (
        None
        if roles.target is None
        else target_reader(table, roles.target, roles.task, tallies[roles.target])
    )
    clock = None if roles.time is None else _clock(table, roles.time, tallies[roles.time])
    read_all(table, filter(None, [*readers.values(), target, clock]))

    ids = {i: readers.pop(i).take() for i in inputs if isinstance(readers.get(i), Ids)}
    features: dict[int, Features] = {}
    for index, reader in readers.items():
        columns[index], features[index] = _finish(reader, columns[index], index in roles.fixed)
        if roles.task == "autoencode" and columns[index].kind == "date":  # Or every later row would be odd.
            columns[index], features[index] = kinds.recurring(columns[index], features[index])
    notice_gaps(table, ((table.names[i], arrays[0]) for i, arrays in features.items() if arrays))
    group = roles.group if roles.group is not None else _repeating(table, ids)
    task, targets = roles.task, None
    if target is not None:
        columns[target.index], targets = learn_targets(target, task, tallies[target.index])
        task = task or ("regress" if targets.classes is None else "classify")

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
    groups = None if group is None else ids[group]
    return Loaded(table, schema, arrays, targets, groups, read_times(clock) if clock else None)


def require_inputs(loaded: Loaded, advice: str = "") -> None:
    """Refuse a table that leaves nothing to learn from."""
    if not loaded.features:
        reasons = [f" {c.name!r} is left out because {c.reason}." for c in loaded.schema.columns if c.reason]
        hint = f" If it has several columns, name the {setting('delimiter', ';')}."
        raise DataError(
            f"{loaded.table.name} has no column to learn from.{''.join(reasons[:5])}"
            + (hint if len(loaded.schema.columns) == 1 else advice)
        )


def _judge(table: Table, index: int, tally: Counter[str]) -> Column:
    name, kind = table.names[index], kinds.value_kind(table, index, tally)
    if kind in ("number", "category") and kinds.is_lookup(name, tally):
        return Column(name, "category")
    if reason := kinds.id_reason(table, index, kind, tally):
        return Column(name, "id", reason)
    return Column(name, kind, "it is empty" if kind == "empty" else "")


def _reader(table: Table, index: int, column: Column, roles: Roles) -> Reader | None:
    if column.kind == "number":
        return Numbers(table, index)
    if column.kind == "date":
        return Dates(table, index)
    if column.kind in ("category", "boolean"):
        return Codes(table, index, SPELLINGS * MAX_CATEGORIES, _refusal(column) * (index in roles.fixed))
    return Ids(table, index) if column.kind == "id" and roles.group in (None, index) else None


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
        column = kinds.date_column(reader, seconds := reader.take())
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


def _repeating(table: Table, ids: dict[int, NDArray[Any]]) -> int | None:
    """The id to keep whole: a person's, or else the finest; or a coarser one that contains it."""
    counts = {index: int(codes.max()) + 1 for index, codes in ids.items()}
    repeating = [index for index in ids if 1 < counts[index] < len(ids[index])]
    if not repeating:
        return None

    def seldom(index: int) -> bool:
        return counts[index] > 0.9 * len(ids[index])

    def within(inner: int, outer: int) -> bool:
        return len(np.unique(ids[inner] * counts[outer] + ids[outer])) == counts[inner]

    repeating.sort(key=lambda i: (seldom(i), not kinds.names_people(table.names[i]), -counts[i]))
    chosen = repeating[0]
    for index in repeating[1:]:
        chosen = index if within(chosen, index) else chosen
    for name in [table.names[i] for i in repeating if not seldom(i) and not within(i, chosen)][:1]:
        table.notice(
            f"The id {name!r} repeats across {table.names[chosen]!r}, and a split can keep only one of them "
            f"whole. To choose it, use {setting('group', name)}."
        )
    return chosen


def _notice_left_out(table: Table, columns: list[Column]) -> None:
    for column in columns[:10]:
        keep = f" To use it, set a kind such as number or category: {kind_setting(column.name, 'KIND')}."
        advised = column is columns[0] and column.kind in ("id", "text") and column.reason != _CROWDED
        table.notice(f"Left out {column.name!r}: {column.reason}.{keep * advised}")
    if rest := [column.name for column in columns[10:]]:
        table.notice(f"Left out {counted(len(rest), 'more column')}: {quoted(rest)}.")
