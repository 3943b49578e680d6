"""Cutting series into sliding windows, each with the values and the times that follow it."""

from dataclasses import replace

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lamella.data.chunks import as_read
from lamella.data.dataset import Dataset
from lamella.data.dates import DAY, date_features
from lamella.data.encoders.table import TableEncoder, Windows
from lamella.data.notices import quoted
from lamella.data.store import Array, Picked
from lamella.data.tables.pace import seconds_of
from lamella.data.tables.runs import Runs, find_runs, times_of_day
from lamella.data.tables.scan import Scan
from lamella.data.tables.table import Table
from lamella.data.tables.timeline import Timeline, timeline
from lamella.errors import DataError
from lamella.labels import counted

_MOST_COPIED = 1 << 28


def cut_windows(scan: Scan, forecast: bool, latest: bool) -> Dataset:
    """Every window that has its targets; to `forecast`, every window, or only each series' `latest`."""
    table, schema, steps = scan.table, scan.schema, scan.schema.steps
    assert isinstance(steps, Windows) and scan.targets is not None
    runs = _up_to_last_target(table, find_runs(scan, steps.id), ~np.isnan(scan.targets.y))
    line = timeline(table, runs, steps)
    runs, values = line.runs, np.where(line.absent, np.nan, scan.targets.y[line.runs.order])
    schema = msgspec.structs.replace(schema, steps=msgspec.structs.replace(steps, pace=line.pace))
    starts = _starts(table, runs, steps.window + (0 if forecast else steps.horizon), latest)
    first = starts + steps.window
    y = groups = None
    if forecast:
        spans = line.forecast(first, steps.horizon)
        groups = runs.names[runs.owners[starts]] if steps.id else None
    else:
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
        spans = line.for_splits()[first[:, None] + [0, steps.horizon - 1]]
    rows = table.scratch.take(scan.matrix(), runs.order)
    _blank(rows, schema, line)
    _carry_forward(rows, schema, runs, ~np.isnan(values))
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
    return runs._replace(names=runs.names[lengths > 0], lengths=lengths[lengths > 0], order=kept)


def _blank(rows: Array, schema: TableEncoder, line: Timeline) -> None:
    """An absent row has its place in the calendar, and gaps for all else."""
    if not (schema.time and line.absent.any()):
        return
    seconds, features = seconds_of(line.clocks[line.absent]), []
    for column in schema.inputs:
        if column.name == schema.time.name:
            whole_days = times_of_day(schema) or schema.time_parts
            features += date_features(
                seconds // DAY * DAY if whole_days else seconds, column.parts, column.offset
            )
        elif [column] == times_of_day(schema) and (seconds % DAY).any():
            features += date_features(seconds % DAY, column.parts, 0.0)
        else:
            features += [np.full(len(seconds), np.nan)] * len(column.features)
    rows[line.absent] = np.stack(features, axis=1)


def _carry_forward(rows: Array, schema: TableEncoder, runs: Runs, known: Array) -> None:
    """Fill the target's past with its latest value. The mean of training may be far from today's level."""
    past = rows[:, [feature.name for feature in schema.features].index(str(schema.target))]
    stays = known | (runs.steps == 0)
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
