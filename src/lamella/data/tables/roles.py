"""What the user asks of a table's columns."""

from typing import NamedTuple, get_args

from lamella.data.encoders.table import INPUT_KINDS, Column, Kind
from lamella.data.options import ColumnKey, Reading, Task
from lamella.data.tables.table import Table
from lamella.errors import DataError, unknown

_SETTABLE: dict[str, Kind] = {kind: kind for kind in get_args(Kind) if kind not in ("empty", "dropped")}


class Roles(NamedTuple):
    """What the user asked of the columns, by position. `fixed` holds the columns whose kind is given.

    by_rows, undated: no column is to be taken for the groups, or for the time.
    """

    task: Task | None
    target: int | None
    group: int | None
    time: int | None
    fixed: dict[int, Column]
    by_rows: bool
    undated: bool
    more_targets: tuple[int, ...] = ()
    weights: int | None = None


def assign_roles(table: Table, reading: Reading) -> Roles:
    """Check the user's choices against the table and against each other."""
    target, *more = _targets(table, reading)
    task, keys = reading.task, (target, reading.group, reading.time)
    at = [None if key is None or key is False else table.index(key) for key in keys]
    fixed = {}
    for key, kind in reading.kinds.items():
        if kind not in _SETTABLE:
            raise DataError(unknown("kind", kind, _SETTABLE))
        reason = "" if kind in (*INPUT_KINDS, "text") else f"its kind was set to {kind}"
        fixed[table.index(key)] = Column(table.names[table.index(key)], _SETTABLE[kind], reason)
    for index in map(table.index, reading.drop):
        fixed[index] = Column(table.names[index], "dropped", "it was dropped")
    others = tuple(table.index(key) for key in more if key is not None)
    weights = None if reading.weights is None else table.index(reading.weights)
    apart = [*others] if weights is None else [*others, weights]
    for index in apart:
        if index in (*at, *fixed) or apart.count(index) > 1:
            raise DataError(
                f"{table.names[index]!r} is named twice. A target or the weights can be nothing else."
            )
    if reading.tags and (more or task not in (None, "classify")):
        raise DataError(
            "Several labels in a cell are classes of one target. Name one, and leave out the task."
        )
    if more and task == "autoencode":
        raise DataError("An autoencoder takes one column as its labels. Drop the others.")
    if weights is not None:
        fixed[weights] = Column(table.names[weights], "dropped", "it holds the weights")
    if at[1] is not None:
        fixed[at[1]] = Column(table.names[at[1]], "id", "it names the groups")
    if at[0] is not None and at[0] in fixed:
        column = fixed.pop(at[0])
        if column.kind not in ("number", "category", "boolean"):
            raise DataError(
                f"{column.name!r} is the target, but {column.reason or f'its kind is set to {column.kind}'}."
            )
        task = task or ("regress" if column.kind == "number" else "classify")
    return Roles(
        task, at[0], at[1], at[2], fixed, reading.group is False, reading.time is False, others, weights
    )


def _targets(table: Table, reading: Reading) -> list[ColumnKey | None]:
    """Names between commas are several, unless one column is called so."""
    first = reading.target
    if isinstance(first, str) and "," in first and table.heading.find(first) is None:
        return [*(name.strip() for name in first.split(",")), *reading.more_targets]
    return [first, *reading.more_targets]
