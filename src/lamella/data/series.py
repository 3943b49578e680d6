"""Sliding windows over series, for forecasting."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Unpack

import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.tables.applying import apply_schema
from lamella.data.tables.cells import quoted
from lamella.data.tables.ids import id_reason
from lamella.data.tables.kinds import run_column, survey, time_column, value_kind
from lamella.data.tables.learning import learn_table
from lamella.data.tables.loaded import Loaded
from lamella.data.tables.numbers import offset_for
from lamella.data.tables.read import check_schema
from lamella.data.tables.roles import assign_roles
from lamella.data.tables.runs import Runs, check_size, find_runs
from lamella.data.tables.schema import Column, TableSchema, Windows
from lamella.data.tables.sources import Source, open_table
from lamella.data.tables.table import ColumnKey, Options, Table, setting
from lamella.data.tables.targets import default_target
from lamella.data.tables.times import recurring
from lamella.errors import DataError
from lamella.labels import counted

Array = NDArray[Any]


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
    return _windows(loaded, forecast=latest or targets is False, latest=latest)


def _count(name: str, value: object) -> int:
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


def _windows(loaded: Loaded, forecast: bool, latest: bool) -> Dataset:
    table, schema, steps = loaded.table, loaded.schema, loaded.schema.steps
    assert isinstance(steps, Windows) and loaded.targets is not None
    runs = find_runs(loaded, steps.id)
    known = ~np.isnan(loaded.targets.y)
    runs = _up_to_last_target(table, runs, known)
    times = runs.steps if loaded.times is None else loaded.times[runs.order]
    _check_spacing(table, runs, times)
    starts = _starts(table, runs, steps.window + (0 if forecast else steps.horizon), latest)
    first = starts + steps.window
    y = groups = None
    if forecast:
        spans = _forecast_times(runs, times, first, steps.horizon)
        groups = runs.names[runs.owners[starts]] if steps.id else None
    else:
        values = loaded.targets.y[runs.order]
        gaps = np.concatenate([[0], np.cumsum(np.isnan(values))])
        first = first[gaps[first + steps.horizon] == gaps[first]]
        if not len(first):
            raise DataError(f"{table.name}: every window has a gap among the values that it would forecast.")
        if len(first) < len(starts):
            table.notice(f"Skipped {counted(len(starts) - len(first), 'window')} with a gap in the target.")
        y = _cut(values, first, steps.horizon) if steps.horizon > 1 else values[first]
        spans = np.stack([times[first], times[first + steps.horizon - 1]], axis=1)
    rows = loaded.matrix(runs.order)
    _carry_forward(rows, schema, runs, known)
    x = _cut(rows, first - steps.window, steps.window)
    return Dataset(x, y, None, schema, groups=groups, times=spans, notices=tuple(table.notices))


def _up_to_last_target(table: Table, runs: Runs, known: Array) -> Runs:
    """Without the rows that wait at the end of a series, with a time but no target yet."""
    lengths = np.maximum.reduceat((runs.steps + 1) * known[runs.order], runs.starts)
    if not lengths.any():
        raise DataError(
            f"{table.name}: the target is empty in every row, and a forecast starts from its past."
        )
    if waiting := int((runs.lengths - lengths).sum()):
        table.notice(f"Left out {counted(waiting, 'row')} after the last target of a series.")
    kept = runs.order[runs.steps < lengths[runs.owners]]
    return Runs(runs.names[lengths > 0], lengths[lengths > 0], kept)


def _carry_forward(rows: Array, schema: TableSchema, runs: Runs, known: Array) -> None:
    """Fill the target's past with its latest value. The mean of training may be far from today's level."""
    past = rows[:, [feature.name for feature in schema.features].index(str(schema.target))]
    stays = known[runs.order] | (runs.steps == 0)
    past[:] = past[np.maximum.accumulate(np.arange(len(past)) * stays)]


def _starts(table: Table, runs: Runs, size: int, latest: bool) -> Array:
    """Where each stretch of `size` rows that lies within one series begins."""
    if size > (longest := int(runs.lengths.max())):
        raise DataError(
            f"{table.name}: an example needs {size:,} rows of one series, and the longest has {longest:,}. "
            "Give more rows, or train with a shorter window or horizon."
        )
    if short := runs.names[runs.lengths < size].tolist():
        table.notice(f"Skipped {len(short):,} series of fewer than {size:,} rows: {quoted(short)}.")
    room = np.repeat(runs.lengths, runs.lengths) - runs.steps
    return np.flatnonzero(room == size if latest else room >= size)


def _cut(values: Array, starts: Array, size: int) -> Array:
    """(len(starts), size, ...) windows: a view of `values` if the starts are adjacent, or else a copy."""
    windows = np.moveaxis(sliding_window_view(values, size, axis=0), -1, 1)
    if starts[-1] - starts[0] + 1 == len(starts):
        return windows[starts[0] : starts[-1] + 1]
    check_size((len(starts), *windows.shape[1:]), "The windows", "Use a shorter window or fewer columns.")
    return windows[starts]


def _check_spacing(table: Table, runs: Runs, times: Array) -> None:
    within = runs.steps[1:] > 0
    intervals = np.diff(times)[within]
    if (repeated := np.flatnonzero(within & (times[1:] == times[:-1]))).size:
        raise DataError(
            f"{table.name}: the time {times[repeated[0]]} occurs twice in one series. If the table holds "
            f"several, name the column that tells them apart with {setting('id', 'NAME')}."
        )
    if intervals.size and (jumps := int((intervals > 1.5 * _usual(intervals)).sum())):
        table.notice(
            f"Time skips ahead in {counted(jumps, 'place')}. Windows count rows, and run across those."
        )


def _usual(intervals: Array) -> Any:
    return np.sort(intervals)[(len(intervals) - 1) // 2]


def _forecast_times(runs: Runs, times: Array, first: Array, horizon: int) -> Array:
    """(windows, 2) when each forecast starts and ends, going on past a series' end at its usual pace."""
    spans = np.empty((len(first), 2), times.dtype)
    bounds = np.searchsorted(first - 1, [*runs.starts, len(times)])
    for run, (start, length) in enumerate(zip(runs.starts, runs.lengths, strict=True)):
        if (mine := slice(bounds[run], bounds[run + 1])).stop > mine.start:
            known = times[start : start + length]
            extended = np.concatenate([known, _continued(known, horizon)])
            spans[mine] = extended[first[mine, None] - start + [0, horizon - 1]]
    return spans


def _continued(times: Array, count: int) -> Array:
    ahead = np.arange(1, count + 1)
    if len(times) < 2:
        return np.repeat(times, count)
    for shift in (np.timedelta64(0, "D"), np.timedelta64(1, "D")) if times.dtype.kind == "M" else ():
        months = (times + shift).astype("datetime64[M]")  # The first days of months, then the last.
        if (months == times + shift).all():
            return np.asarray((months[-1] + ahead * _usual(np.diff(months))).astype(times.dtype) - shift)
    return np.asarray(times[-1] + ahead * _usual(np.diff(times)))
