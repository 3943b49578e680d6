"""What the user asks of a table's columns."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, get_args

from lamella.data.tables.schema import INPUT_KINDS, Column, Kind, Task
from lamella.data.tables.table import ColumnKey, Table
from lamella.errors import DataError, unknown

_SETTABLE: dict[str, Kind] = {kind: kind for kind in get_args(Kind) if kind not in ("empty", "dropped")}


class Roles(NamedTuple):
    """What the user asked of the columns, by position. `fixed` holds the columns whose kind is given.

    by_rows: no column is to be taken for the groups.
    """

    task: Task | None
    target: int | None
    group: int | None
    time: int | None
    fixed: dict[int, Column]
    by_rows: bool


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
    at = [None if key is None or key is False else table.index(key) for key in (target, group, time)]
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
    return Roles(task, at[0], at[1], at[2], fixed, by_rows=group is False)
