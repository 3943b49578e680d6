"""A table as series to forecast."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import msgspec

from lamella.data.dataset import Dataset, changed
from lamella.data.dates import are_names, is_date
from lamella.data.encoders.steps import Windows
from lamella.data.encoders.table import MAX_ONE_HOT, Column, TableEncoder
from lamella.data.notices import quoted, setting
from lamella.data.offsets import offset_for
from lamella.data.options import OF_FILES, ColumnKey, Reading
from lamella.data.seasons import LONGEST
from lamella.data.sources.origin import Data, Origin, locate
from lamella.data.tables import category
from lamella.data.tables.ahead import choose_ahead
from lamella.data.tables.clock import find_clock
from lamella.data.tables.date import Dates
from lamella.data.tables.detect import judge, run_column
from lamella.data.tables.encode import Matched
from lamella.data.tables.learn import learn_table
from lamella.data.tables.read import check_schema
from lamella.data.tables.roles import assign_roles
from lamella.data.tables.scan import Scan
from lamella.data.tables.table import Table, open_table
from lamella.data.tables.target import default_target
from lamella.data.tables.windows import cut_windows
from lamella.errors import DataError

_YEAR = re.compile(r"(?:19|20)\d\d")
_FEWEST_PERIODS, _MOST_JUDGED = 6, 50


def read_series(
    source: Data,
    target: ColumnKey | None = None,
    *,
    window: int | None = None,
    horizon: int | None = None,
    known: ColumnKey | Iterable[ColumnKey] = (),
    id: ColumnKey | None = None,
    time: ColumnKey | None = None,
    schema: TableEncoder | None = None,
    targets: bool | None = None,
    latest: bool = False,
    drop: ColumnKey | Iterable[ColumnKey] = (),
    kinds: Mapping[Any, str] | None = None,
    **options: object,
) -> Dataset:
    """Read time series as a `Dataset` of sliding windows, each with the values that it is to forecast.

    Args:
        source: A table, as for `read_table`.
        target: The column to forecast. By default the only column of numbers, or else as for `read_table`.
        window: How many rows a forecast is made from. By default a few of the seasons that the series shows.
        horizon: How many rows ahead to forecast. By default 1.
        known: Columns that are known ahead, such as holidays. Each row then also holds their values `horizon`
            rows later.
        id: The column that tells series apart. By default an id that repeats. If `kinds` makes it a category,
            it is a feature too.
        time: The column that puts the rows in order. By default one that plainly holds times, or else the
            file's order, as with False.
        targets: False gives every window, up to the one that forecasts past the end, with no `y` and with
            each window's series in `groups`.
        latest: As `targets=False`, but only the last window of each series.
        schema, drop, kinds, options: As for `read_table`.

    `x` is (windows, window, features) float32, and the target's own past is among the features. `y` is
    (windows,), or (windows, horizon) past a horizon of 1. `times` is (windows, 2): when each forecast starts
    and ends, by which `Dataset.split` keeps every held-out value out of training.

    >>> import lamella as lm
    >>> data = lm.read_series({"sales": [3.5, 1.5, 4.5, 2.5, 5.5, 9.5]}, window=3, horizon=2)
    >>> data.x[0, :, 0].tolist(), data.y[0].tolist()
    ([3.5, 1.5, 4.5], [2.5, 5.5])
    """
    named = {"target": target, "window": window, "horizon": horizon, "known": known, "id": id, "time": time}
    reading = Reading.of(
        options, OF_FILES, targets=targets, latest=latest or None, drop=drop, kinds=kinds, **named
    )
    if schema is not None:
        check_schema(schema, "series", reading)
    return windows_of(locate(source), reading, schema)


def windows_of(origin: Origin, reading: Reading, schema: TableEncoder | None) -> Dataset:
    """As `read_series`."""
    scan = (
        Matched(open_table(origin, reading, schema), schema).whole(True)
        if schema
        else _learn(origin, reading)
    )
    latest = bool(reading.latest)
    return changed(cut_windows(scan, latest or reading.targets is False, latest), vetted=schema is None)


def _learn(origin: Origin, reading: Reading) -> Scan:
    horizon = _count("horizon", 1 if reading.horizon is None else reading.horizon)
    # Until the seasons are known, the default is as long as it may become.
    window = _count("window", 2 * LONGEST + horizon if reading.window is None else reading.window)
    if reading.known and window < horizon:
        raise DataError(
            f"With columns known ahead, the window must be as long as the horizon: {horizon:,} rows or more."
        )
    steps = Windows(window, horizon)
    table = open_table(origin, reading)
    id = run_column(table) if reading.id is None else reading.id
    time, parts = find_clock(table, reading.time, id, reading.target, series=True)
    if time is None and reading.time is None:
        _refuse_wide(table)
        advice = f"To sort them, use {setting('time', 'NAME')}."
        table.notices.say("time", f"Took the rows to be in order of time. {advice}")
    target = (
        _default_target(table, id, time, *dict(parts), *reading.known)
        if reading.target is None
        else reading.target
    )
    roles = assign_roles(table, replace(reading, task="regress", target=target, group=id, time=time))
    if roles.target == roles.time:
        raise DataError(f"{table.names[table.index(target)]!r} cannot be both the time and the target.")
    scan = learn_table(table, roles, "windows")
    if id is None and scan.schema.group:
        table.notices.say("runs", f"Rows that share {scan.schema.group!r} belong together.")
    scan.schema = msgspec.structs.replace(_as_series(scan, steps), time_parts=parts)
    if scan.schema.steps and scan.schema.steps.id:
        _add_id(scan, scan.schema.steps.id)
    steps = msgspec.structs.replace(
        steps, id=scan.schema.steps and scan.schema.steps.id, ahead=choose_ahead(scan)
    )
    scan.schema = msgspec.structs.replace(scan.schema, steps=steps)
    return scan


def _refuse_wide(table: Table) -> None:
    """With a column for each month, the rows are series, and must not be taken for steps of time."""
    dated = [name for name in table.names[:_MOST_JUDGED] if _YEAR.fullmatch(name) or is_date(name, wide=True)]
    if (
        len(dated) >= _FEWEST_PERIODS
        and 2 * len(dated) > len(table.names[:_MOST_JUDGED])
        and not are_names(dated)
    ):
        raise DataError(
            f"{table.name} has a column for each time ({quoted(dated, 3)}), and a series needs a row for each. "
            "Unpivot it into columns for the series, the time and the value, as pandas' melt does."
        )


def _add_id(scan: Scan, name: str) -> None:
    """Make an input of the id, if that is wanted and there are not too many series."""
    table, index = scan.table, scan.table.index(name)
    kinds = {table.index(key): kind for key, kind in table.reading.kinds.items()}
    wanted = kinds[index] == "category" if index in kinds else table.reading.prefers_ids
    if not wanted or index in map(table.index, table.reading.drop):
        return
    table.read([reader := category.Spellings(table, index)])
    names, codes = category.learn(reader, ids=True)
    if 1 < len(names) <= MAX_ONE_HOT:
        reader.values, scan.readers[name] = category.as_feature(codes), reader
        columns = list(scan.schema.columns)
        columns[index] = Column(name, "category", categories=names)
        scan.schema = msgspec.structs.replace(scan.schema, columns=tuple(columns))


def _count(name: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise DataError(f"--{name} ({name}=) must be a whole number of rows, 1 or more, not {value!r}.")
    return int(value)


def _default_target(table: Table, *taken: ColumnKey | None) -> int:
    aside = {table.index(key) for key in taken if key is not None}
    columns = judge(table, [index for index in range(len(table.names)) if index not in aside], runs=True)
    numbers = [index for index, column in columns.items() if column.kind == "number"]
    return numbers[0] if len(numbers) == 1 else default_target(table)


def _as_series(scan: Scan, steps: Windows) -> TableEncoder:
    """With the target's past among the inputs, and only the calendar of the time: its trend never recurs."""
    schema, change, columns = scan.schema, msgspec.structs.replace, []
    assert scan.targets is not None
    for column in schema.columns:
        if column.name == schema.target:
            column = change(column, offset=offset_for(scan.targets.y) or 0.0)
        elif column.name == schema.group:
            column = change(column, reason="it names the series")
        elif schema.time and column.name == schema.time.name and column in schema.inputs:
            if isinstance(reader := scan.readers[column.name], Dates):
                column = reader.recurring(column)
            if not column.parts:
                column = Column(column.name, "dropped", "it puts the rows in order")
        columns.append(column)
    return change(schema, columns=tuple(columns), steps=change(steps, id=schema.group), group=None)
