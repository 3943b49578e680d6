"""Cutting series into sliding windows, each with the values and the times that follow it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lamella.data.chunks import as_read
from lamella.data.dataset import Dataset
from lamella.data.encoders.table import TableEncoder, Windows
from lamella.data.notices import quoted, setting
from lamella.data.store import Array, Picked
from lamella.data.tables.runs import Runs, find_runs
from lamella.data.tables.scan import Scan
from lamella.data.tables.table import Table
from lamella.errors import DataError
from lamella.labels import counted

_MOST_COPIED = 1 << 28


def cut_windows(scan: Scan, forecast: bool, latest: bool) -> Dataset:
    """Every window that has its targets; to `forecast`, every window, or only each series' `latest`."""
    table, schema, steps = scan.table, scan.schema, scan.schema.steps
    assert isinstance(steps, Windows) and scan.targets is not None
    runs = find_runs(scan, steps.id)
    known = ~np.isnan(scan.targets.y)
    runs = _up_to_last_target(table, runs, known)
    times = runs.steps if scan.times is None else scan.times[runs.order]
    _check_spacing(table, runs, times)
    starts = _starts(table, runs, steps.window + (0 if forecast else steps.horizon), latest)
    first = starts + steps.window
    y = groups = None
    if forecast:
        spans = _forecast_times(runs, times, first, steps.horizon)
        groups = runs.names[runs.owners[starts]] if steps.id else None
    else:
        values = scan.targets.y[runs.order]
        gaps = np.concatenate([[0], np.cumsum(np.isnan(values))])
        first = first[gaps[first + steps.horizon] == gaps[first]]
        if not len(first):
            raise DataError(f"{table.name}: every window has a gap among the values that it would forecast.")
        if len(first) < len(starts):
            table.notices.say(
                "no target",
                f"Skipped {counted(len(starts) - len(first), 'window')} with a gap in the target.",
            )
        y = _cut(values, first, steps.horizon) if steps.horizon > 1 else values[first]
        spans = np.stack([times[first], times[first + steps.horizon - 1]], axis=1)
    rows = table.scratch.take(scan.matrix(), runs.order)
    _carry_forward(rows, schema, runs, known)
    # Windows that would be too many to copy are cut a buffer at a time, as a stream's are.
    reading = table.reading
    if len(first) * steps.window * rows.shape[1] > _MOST_COPIED:
        reading = replace(reading, stream=True)
    x = _cut(rows, first - steps.window, steps.window, bool(reading.stream))
    data = Dataset(x, y, None, schema, groups=groups, times=spans, notices=table.notices.worded())
    return as_read(data, reading)


def _up_to_last_target(table: Table, runs: Runs, known: Array) -> Runs:
    """Without the rows that wait at the end of a series, with a time but no target yet."""
    lengths = np.maximum.reduceat((runs.steps + 1) * known[runs.order], runs.starts)
    if not lengths.any():
        raise DataError(
            f"{table.name}: the target is empty in every row, and a forecast starts from its past."
        )
    if waiting := int((runs.lengths - lengths).sum()):
        table.notices.say("waiting", f"Left out {counted(waiting, 'row')} after the last target of a series.")
    kept = runs.order[runs.steps < lengths[runs.owners]]
    return Runs(runs.names[lengths > 0], lengths[lengths > 0], kept)


def _carry_forward(rows: Array, schema: TableEncoder, runs: Runs, known: Array) -> None:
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
        table.notices.say(
            "short", f"Skipped {len(short):,} series of fewer than {size:,} rows: {quoted(short)}."
        )
    room = np.repeat(runs.lengths, runs.lengths) - runs.steps
    return np.flatnonzero(room == size if latest else room >= size)


def _cut(values: Array, starts: Array, size: int, streamed: bool = False) -> Array | Picked:
    """(len(starts), size, ...) windows: a view of `values` if the starts are adjacent, or else a copy."""
    windows = np.moveaxis(sliding_window_view(values, size, axis=0), -1, 1)
    if starts[-1] - starts[0] + 1 == len(starts):
        return windows[starts[0] : starts[-1] + 1]
    return Picked(windows, starts) if streamed else windows[starts]


def _check_spacing(table: Table, runs: Runs, times: Array) -> None:
    within = runs.steps[1:] > 0
    intervals = np.diff(times)[within]
    if (repeated := np.flatnonzero(within & (times[1:] == times[:-1]))).size:
        raise DataError(
            f"{table.name}: the time {times[repeated[0]]} occurs twice in one series. If the table holds "
            f"several, name the column that tells them apart with {setting('id', 'NAME')}."
        )
    if intervals.size and (jumps := int((intervals > 1.5 * _usual(intervals)).sum())):
        table.notices.say(
            "skips",
            f"Time skips ahead in {counted(jumps, 'place')}. Windows count rows, and run across those.",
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
