"""Cutting series into sliding windows, each with the values and the times that follow it."""

from dataclasses import replace

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lamella.data.chunks import as_read
from lamella.data.dataset import Dataset, changed
from lamella.data.dates import DAY, date_features
from lamella.data.encoders.steps import Windows
from lamella.data.encoders.table import TableEncoder
from lamella.data.notices import quoted, setting
from lamella.data.seasons import default_window, find_seasons
from lamella.data.store import Array, Coded, Picked
from lamella.data.tables.ahead import MOST_CATEGORIES, foreseen, with_ahead
from lamella.data.tables.pace import seconds_of
from lamella.data.tables.runs import Runs, find_runs, times_of_day
from lamella.data.tables.scan import Scan
from lamella.data.tables.table import Table
from lamella.data.tables.timeline import Timeline, timeline
from lamella.errors import DataError
from lamella.labels import counted

_MOST_COPIED, _MOST_VIEWED, _FEWEST = 1 << 24, 1 << 28, 4


def cut_windows(scan: Scan, forecast: bool, latest: bool) -> Dataset:
    """Every window that has its targets; to `forecast`, every window, or only each series' `latest`."""
    table, schema, steps = scan.table, scan.schema, scan.schema.steps
    assert isinstance(steps, Windows) and scan.targets is not None
    matrix = scan.matrix()
    runs = _without_copies(table, find_runs(scan, steps.id), matrix)
    runs = _up_to_last_target(scan, runs, matrix, bool(steps.ahead))
    line = timeline(table, runs, steps, schema, scan.targets.y, forecast)
    unwritten = 0.0 if line.pace and line.pace.zeros else np.nan
    runs, values = line.runs, np.where(line.absent, unwritten, scan.targets.y[line.runs.order])
    ends = np.maximum.reduceat((runs.steps + 1) * ~np.isnan(values), runs.starts)
    steps = msgspec.structs.replace(steps, pace=line.pace)
    steps = _learned(table, steps, values, runs, ends) if table.learning else steps
    schema = msgspec.structs.replace(schema, steps=steps)
    if forecast and steps.ahead:
        ends = foreseen(table, steps.ahead, runs, ends, steps.horizon)
    size = steps.window + (0 if forecast else steps.horizon)
    least = min(steps.least or size, size) if forecast else size
    first = _starts(table, runs, ends, size, least, latest) + steps.window
    y = groups = None
    if forecast:
        spans = line.forecast(
            first, np.arange(steps.horizon) if table.reading.long else np.array([0, steps.horizon - 1])
        )
        groups = runs.names[runs.owners[first - 1]] if steps.id else None
    else:
        gaps = np.concatenate([[0], np.cumsum(np.isnan(values))])
        starts, first = first, first[gaps[first + steps.horizon] == gaps[first]]
        if not len(first):
            raise DataError(
                f"{table.name}: every window has a missing value among those that it would forecast."
            )
        if len(first) < len(starts):
            _notice_skipped(table, runs, starts, first)
        y = _cut(values, first, steps.horizon) if steps.horizon > 1 else values[first]
        spans = line.for_splits()[first[:, None] + [0, steps.horizon - 1]]
    rows = table.scratch.take(matrix, runs.order)
    _blank(rows, schema, line)
    _carry_forward(rows, schema, runs, values)
    if steps.ahead:
        rows = with_ahead(rows, schema, steps.ahead, runs, steps.horizon)
    # Windows that would be too many to copy are cut a buffer at a time, as a stream's are.
    reading = table.reading
    most = _MOST_VIEWED if (np.diff(first) == 1).all() else _MOST_COPIED
    if len(first) * steps.window * rows.shape[1] > most:
        reading = replace(reading, stream=True)
    rows, first_rows = _padded(rows, first, runs, steps)
    x = _cut(rows, first_rows, steps.window, bool(reading.stream))
    series = Coded(runs.owners[first - 1].astype(np.int32), runs.names) if steps.id and not forecast else None
    data = Dataset(x, y, None, schema, groups=groups, notices=table.notices.worded(), series=series)
    return as_read(changed(data, times=spans), reading)


def _notice_skipped(table: Table, runs: Runs, every: Array, kept: Array) -> None:
    """From where the forecast of `every` window begins, and of those that are `kept`."""
    skipped, owners = counted(len(every) - len(kept), "window"), runs.owners
    table.notices.say("no target", f"Skipped {skipped} with a missing value in the target.")
    if lost := runs.names[np.setdiff1d(owners[every - 1], owners[kept - 1])].tolist():
        table.notices.say(
            "lost series",
            f"Nothing is learned from {quoted(lost)}, or scored there: every forecast would reach an absent row "
            "or a missing target. Where there was nothing to count, as on a closed day, add a row with 0.",
        )


def _learned(table: Table, steps: Windows, values: Array, runs: Runs, ends: Array) -> Windows:
    """With the seasons, and the window unless it was given."""
    seasons = find_seasons(values, runs.lengths, steps.pace)
    window = default_window(seasons, steps.horizon, ends, bool(steps.ahead))
    # Whoever names a window gets just that many rows.
    least = None if table.reading.window else max(*seasons[:1], steps.horizon if steps.ahead else 1, _FEWEST)
    return msgspec.structs.replace(steps, seasons=seasons, window=table.reading.window or window, least=least)


def _without_copies(table: Table, runs: Runs, matrix: Array) -> Runs:
    """Without the rows that repeat both the time and the values of the one before."""
    at = 1 + runs.ties
    one, other = matrix[runs.order[at]], matrix[runs.order[at - 1]]
    if not len(copies := at[((one == other) | (np.isnan(one) & np.isnan(other))).all(axis=1)]):
        return runs
    table.notices.say("copies", f"Left out {counted(len(copies), 'duplicate row')}.")
    lengths = runs.lengths - np.bincount(runs.owners[copies], minlength=len(runs.lengths))
    return runs._replace(lengths=lengths, order=np.delete(runs.order, copies))


def _up_to_last_target(scan: Scan, runs: Runs, matrix: Array, keeps_later: bool) -> Runs:
    """Without the rows that wait at the end of a series, with a time but no target yet, unless it `keeps_later`."""
    assert scan.targets is not None
    table, known = scan.table, ~np.isnan(scan.targets.y)
    lengths = np.maximum.reduceat((runs.steps + 1) * known[runs.order], runs.starts)
    if not lengths.any():
        raise DataError(
            f"{table.name}: the target is empty in every row, and a forecast starts from its past."
        )
    if keeps_later:
        lengths = runs.lengths * (lengths > 0)
    if waiting := int((runs.lengths - lengths).sum()):
        said = f"Left out {counted(waiting, 'row')} after the last target of a series."
        if table.learning and (
            filled := _filled_in(scan.schema, matrix[runs.order[runs.steps >= lengths[runs.owners]]])
        ):
            said += f" If they hold what is known ahead, use {setting('known', *filled)}."
        table.notices.say("waiting", said)
    kept = runs.order[runs.steps < lengths[runs.owners]]
    return runs._replace(names=runs.names[lengths > 0], lengths=lengths[lengths > 0], order=kept)


def _filled_in(schema: TableEncoder, rows: Array) -> list[str]:
    """The columns that could be known ahead, and have a value in each of these rows."""
    assert schema.windows
    given = {
        own.column for own, full in zip(schema.features, np.isfinite(rows.sum(axis=0)), strict=False) if full
    }
    given -= {schema.windows.id, schema.time and schema.time.name, *dict(schema.time_parts)}
    given -= {own.column for own in schema.windows.ahead}
    plain = (own for own in schema.inputs if own.kind != "date" and len(own.categories) <= MOST_CATEGORIES)
    return [own.name for own in plain if own.name in given]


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
        elif schema.steps and column.name == schema.steps.id:
            features.append(rows[line.absent, len(features)])
        elif [column] == times_of_day(schema) and (seconds % DAY).any():
            features += date_features(seconds % DAY, column.parts, 0.0)
        else:
            features += [np.full(len(seconds), np.nan)] * len(column.features)
    rows[line.absent] = np.stack(features, axis=1)


def _carry_forward(rows: Array, schema: TableEncoder, runs: Runs, values: Array) -> None:
    """Fill the target's past with its latest value. The mean of training may be far from today's level."""
    past = rows[:, [feature.name for feature in schema.features].index(str(schema.target))]
    past[np.isnan(past) & (values == 0)] = 0  # Those of absent rows.
    stays = ~np.isnan(values) | (runs.steps == 0)
    past[:] = past[np.maximum.accumulate(np.arange(len(past)) * stays)]


def _starts(table: Table, runs: Runs, ends: Array, size: int, least: int, latest: bool) -> Array:
    """Where each stretch of `size` rows that lies within one series, before its end, begins.

    A shorter series of `least` rows or more has one stretch, which begins before the series does.
    """
    if least > (longest := int(ends.max())):
        raise DataError(
            f"{table.name}: an example needs {least:,} rows of one series, and the longest has {longest:,}. "
            "Give more rows, such as those that came before, or train with a shorter window or horizon."
        )
    if short := runs.names[ends < least].tolist():
        table.notices.say(
            "short", f"Skipped {len(short):,} series of fewer than {least:,} rows: {quoted(short)}."
        )
    if count := np.count_nonzero((least <= ends) & (ends < size)):
        table.notices.say(
            "padded",
            f"The model reads {size:,} rows of history. Forecasts are less sure for the {count:,} series with fewer.",
        )
    last = runs.steps + 1 == ends[runs.owners]
    whole = (runs.steps + 1 >= size) & (runs.steps < ends[runs.owners])
    return np.flatnonzero((last & (runs.steps + 1 >= least)) | (whole & (not latest))) + 1 - size


def _padded(rows: Array, first: Array, runs: Runs, steps: Windows) -> tuple[Array, Array]:
    """The rows, and where each window begins. One that lacks rows is added, with its first season repeated."""
    starts, lengths = first - steps.window, runs.steps[first - 1] + 1
    added = []
    for number, at in enumerate(np.flatnonzero(lengths < steps.window)):
        season = max((own for own in steps.seasons if own <= lengths[at]), default=1)
        places = np.arange(lengths[at] - steps.window, lengths[at])
        added.append(rows[first[at] - lengths[at] + np.where(places < 0, places % season, places)])
        starts[at] = len(rows) + number * steps.window
    return np.concatenate([rows, *added]) if added else rows, starts


def _cut(values: Array, starts: Array, size: int, streamed: bool = False) -> Array | Picked:
    """(len(starts), size, ...) windows: a view of `values` if the starts are adjacent, or else a copy."""
    windows = np.moveaxis(sliding_window_view(values, size, axis=0), -1, 1)
    if (np.diff(starts) == 1).all():
        return windows[starts[0] : starts[-1] + 1]
    return Picked(windows, starts) if streamed else windows[starts]
