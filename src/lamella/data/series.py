"""A table as series to forecast."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Unpack

import numpy as np
from msgspec.structs import replace

from lamella.data.dataset import Dataset
from lamella.data.tables.applying import apply_schema
from lamella.data.tables.ids import id_reason
from lamella.data.tables.kinds import run_column, survey, time_column, value_kind
from lamella.data.tables.learning import learn_table
from lamella.data.tables.loaded import Loaded
from lamella.data.tables.numbers import offset_for
from lamella.data.tables.read import check_schema
from lamella.data.tables.roles import assign_roles
from lamella.data.tables.schema import Column, TableSchema, Windows
from lamella.data.tables.sources import Source, open_table
from lamella.data.tables.table import ColumnKey, Options, Table, setting
from lamella.data.tables.targets import default_target
from lamella.data.tables.times import recurring
from lamella.data.tables.windows import cut_windows
from lamella.errors import DataError


def read_series(
    source: Source,
    target: ColumnKey | None = None,
    *,
    window: int | None = None,
    horizon: int | None = None,
    id: ColumnKey | None = None,
    time: ColumnKey | None = None,
    schema: TableSchema | None = None,
    targets: bool | None = None,
    latest: bool = False,
    drop: ColumnKey | Iterable[ColumnKey] = (),
    kinds: Mapping[Any, str] | None = None,
    **options: Unpack[Options],
) -> Dataset:
    """Cut series into windows of `window` rows, each with the next `horizon` (by default 1) target values.

    `x` is (windows, window, features) float32, and the target's own past is among the features. `y` is
    (windows,), or (windows, horizon) past a horizon of 1. `times` is (windows, 2): when each forecast starts
    and ends, by which `split` keeps every held-out value out of training.

    target: by default the only column of numbers, or else as for `read_table`.
    id: the column that tells series apart; by default an id that repeats.
    time: puts the rows in order; by default a column that plainly holds times, or else the file's order,
        as with False.
    targets: False gives every window, up to the one that forecasts past the end, with no `y` and with each
        window's series in `groups`.
    latest: as `targets=False`, but only the last window of each series.
    The other settings are those of `read_table`.
    """
    if schema is not None:
        settled = {"target": target, "window": window, "horizon": horizon, "id": id, "time": time}
        check_schema(schema, Windows, drop=drop, kinds=kinds, **settled)
        loaded = apply_schema(open_table(source, options, schema), schema, True)
    else:
        steps = Windows(_count("window", window), _count("horizon", 1 if horizon is None else horizon))
        table = open_table(source, options, names=(target, id, time))
        if time is None and (time := time_column(table)) is None:
            table.notice(
                f"Took the rows to be in order of time. To sort them, use {setting('time', 'NAME')}."
            )
        time = None if time is False else time
        id = run_column(table) if id is None else id
        target = _default_target(table, id, time) if target is None else target
        roles = assign_roles(table, "regress", target, id, time, drop, kinds)
        if roles.target == roles.time:
            raise DataError(f"{table.names[table.index(target)]!r} cannot be both the time and the target.")
        loaded = learn_table(table, roles)
        if id is None and loaded.schema.group:
            table.notice(f"Rows that share {loaded.schema.group!r} belong together.")
        _as_series(loaded, steps)
    return cut_windows(loaded, forecast=latest or targets is False, latest=latest)


def _count(name: str, value: object) -> int:
    if value is None:
        raise DataError("A forecast needs --window (window=), the number of rows that it is made from.")
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise DataError(f"--{name} ({name}=) must be a whole number of rows, 1 or more, not {value!r}.")
    return int(value)


def _default_target(table: Table, *taken: ColumnKey | None) -> int:
    aside = {table.index(key) for key in taken if key is not None}
    tallies = survey(table, [index for index in range(len(table.names)) if index not in aside])
    numbers = [
        index
        for index, tally in tallies.items()
        if value_kind(table, index, tally) == "number" and not id_reason(table, index, "number", tally)
    ]
    return numbers[0] if len(numbers) == 1 else default_target(table)


def _as_series(loaded: Loaded, steps: Windows) -> None:
    """Add the target's past to the inputs, and keep only the calendar of the time: its trend never recurs."""
    schema = loaded.schema
    assert loaded.targets is not None
    arrays = iter(loaded.features)
    held = {column.name: [next(arrays) for _ in column.features] for column in schema.inputs}
    columns = []
    for column in schema.columns:
        if column.name == schema.target:
            column = replace(column, offset=offset_for(loaded.targets.y) or 0.0)
            held[column.name] = [(loaded.targets.y - column.offset).astype(np.float32)]
        elif column.name == schema.group:
            column = replace(column, reason="it names the series")
        elif schema.time and column.name == schema.time.name and column.name in held:
            if column.kind == "date":
                column, held[column.name] = recurring(column, held[column.name])
            if not column.parts:
                column = Column(column.name, "dropped", "it puts the rows in order")
        columns.append(column)
    loaded.schema = replace(schema, columns=tuple(columns), steps=replace(steps, id=schema.group), group=None)
    loaded.features = [array for column in loaded.schema.inputs for array in held[column.name]]
