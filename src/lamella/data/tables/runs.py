"""Sorting a table's rows into runs: one for each sequence or series, in order of time."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lamella.data.dates import DAY, as_datetimes
from lamella.data.encoders.steps import Sequences, Windows
from lamella.data.encoders.table import FILE, Column, TableEncoder
from lamella.data.keys import first_rows
from lamella.data.options import Reading
from lamella.data.sources.origin import Origin
from lamella.data.store import Array
from lamella.data.tables.category import GAP, Spellings, learn
from lamella.data.tables.clock import read_parts
from lamella.data.tables.date import Dates
from lamella.data.tables.daylight import unfolded
from lamella.data.tables.encode import Matched, match_columns
from lamella.data.tables.groups import Ids, group_among
from lamella.data.tables.ids import MIN_IDS, named_as_id
from lamella.data.tables.scan import Scan
from lamella.data.tables.table import open_table
from lamella.errors import DataError

_OVERNIGHT = 0.75  # In days: a step back by this much is a short one forward.


class Runs(NamedTuple):
    """names, lengths: (runs,), as the ids first occur. order: (rows,) row numbers, run after run.

    times, clocks: (rows,) by row number, the instants and what the clock showed at them.
    """

    names: Array
    lengths: Array
    order: Array
    times: Array | None = None
    clocks: Array | None = None

    @property
    def starts(self) -> Array:
        """(runs,) where each run begins in `order`."""
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    @property
    def owners(self) -> Array:
        """(rows,) the run of each entry of `order`."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def steps(self) -> Array:
        """(rows,) the place of each entry of `order` within its run."""
        return np.asarray(np.arange(len(self.order)) - np.repeat(self.starts, self.lengths))

    @property
    def ties(self) -> Array:
        """The entries of `order` whose time the next entry of their run has too."""
        if self.times is None:
            return np.zeros(0, np.intp)
        times = self.times[self.order]
        return np.flatnonzero((self.steps[1:] > 0) & (times[1:] == times[:-1]))


def read_keys(scan: Scan, name: str) -> tuple[Array, Array]:
    """A column's distinct ids as they first occur, and each row's position among them."""
    table = scan.table
    reader = Spellings(table, match_columns(table.heading, scan.schema)[name])
    table.read([reader])
    spellings = list(reader.spellings)
    if name == FILE:  # Nobody typed these, and none is a slip for another.
        return np.array(spellings), reader.whole()
    names, codes = learn(reader, ids=True)
    if (codes == GAP).any():
        place = table.locate(reader.index, spellings[codes.argmin()].__eq__)
        raise DataError(f"{place}, but every row must say what it belongs to. Fill it in or remove the row.")
    order = np.argsort(first_rows(codes, len(names)))
    return np.array(names)[order], reader.mapped(np.argsort(order).astype(np.int32)[codes])


def find_runs(scan: Scan, id: str | None) -> Runs:
    """Group the rows by the column `id`, or all together, and sort each group by time if there is one."""
    names, codes = read_keys(scan, id) if id else (np.array([""]), np.zeros(sum(scan.sizes), np.int32))
    if scan.times is None:
        return Runs(names, np.bincount(codes), np.argsort(codes, kind="stable"))
    times, clocks = _times(scan, scan.times, codes)
    if scan.schema.edition == 1:
        return Runs(names, np.bincount(codes), np.lexsort([times, codes]), times, clocks)
    rows = np.argsort(codes, kind="stable")
    within = np.diff(codes[rows]) == 0
    if (days := _midnights_passed(clocks, rows, within)) is not None:
        times, clocks = times + days, clocks + days
    later, earlier = times[rows[1:]], times[rows[:-1]]
    if (within & (later < earlier)).sum() > 0.9 * (within & (later != earlier)).sum():
        rows = rows[::-1]  # The newest comes first, and so it does among equal times.
    order = rows[np.lexsort([times[rows], codes[rows]])]
    repeats = times.dtype.kind == "M" and (within & (times[order[1:]] == times[order[:-1]])).any()
    if repeats and (instants := unfolded(clocks[order], within)) is not None:
        times = instants[np.argsort(order)]
        order = np.lexsort([times, codes])
    return Runs(names, np.bincount(codes), order, times, clocks)


def _midnights_passed(clocks: Array, rows: Array, within: Array) -> Array | None:
    """(rows,) the days to add to mere times of day, in runs that go on past midnight, up or down the file."""
    day = np.timedelta64(1, "D")
    if clocks.dtype.kind != "M" or not 0 <= (clocks[rows[0]] - np.datetime64(0, "s")) / day < 1:
        return None
    steps = np.diff(clocks[rows]) / day * within
    passed = -np.sign(steps) * (np.abs(steps) >= _OVERNIGHT)
    if not passed.any() or np.ptp(clocks) >= day:
        return None
    starts, ways = np.flatnonzero(np.append(True, ~within)), np.append(0, np.sign(steps + passed))
    lengths = np.diff(starts, append=len(rows))
    onward, as_written, moves = (
        np.abs(np.add.reduceat(own, starts)) for own in (ways, np.append(0, np.sign(steps)), np.abs(ways))
    )
    in_order = (onward >= 0.8 * moves) & (onward > as_written)
    days, found = np.cumsum(np.append(0, passed) * in_order.repeat(lengths)), np.empty(len(rows), np.int64)
    found[rows] = days - np.minimum.reduceat(days, starts).repeat(lengths)
    return np.asarray(found * day)


def continued(schema: TableEncoder, origins: Sequence[Origin], reading: Reading) -> int:
    """See `Encoder.continued`."""
    steps = schema.steps
    in_one_file = isinstance(steps, Sequences) and steps.layout != "id"
    if steps is None or in_one_file or schema.time is None or schema.edition == 1:
        return 0
    stretches = defaultdict(list)
    for origin in origins:
        runs = find_runs(Matched(open_table(origin, reading, schema), schema).whole(False), steps.id)
        assert runs.times is not None
        times = runs.times[runs.order]
        for name, start, length in zip(runs.names.tolist(), runs.starts, runs.lengths, strict=True):
            stretches[name].append((times[start], times[start + length - 1]))
    shared = [sorted(own) for own in stretches.values() if len(own) > 1]
    overlaps = any(later[0] <= earlier[1] for own in shared for earlier, later in pairwise(own))
    return 0 if overlaps else len(shared)


def owner_of_runs(scan: Scan) -> str | None:
    """An id of which each value has whole runs and some have several, as people have recordings."""
    table, runs = scan.table, scan.groups
    assert runs is not None
    readers = [
        Ids(table, index)
        for index, column in enumerate(scan.schema.columns)
        if column.kind == "id" or (column.kind == "dropped" and named_as_id(column.name))
    ]
    if len(readers) < 2:  # One names the runs.
        return None
    table.read(readers)
    firsts, owners = np.unique(runs, return_index=True)[1], {}
    for reader in readers:
        codes = reader.codes()
        if (codes == codes[firsts][runs]).all() and MIN_IDS <= codes.max() + 1 < len(firsts):
            owners[reader.index] = codes[firsts]
    chosen = group_among(table, owners)
    return None if chosen is None else table.names[chosen]


def _times(scan: Scan, times: Array, codes: Array) -> tuple[Array, Array]:
    """Each row's instant and clock, with the parts that other columns hold. Without zones, they are one array."""
    table, schema, clocks = scan.table, scan.schema, times
    if isinstance(scan.clock, Dates) and scan.clock.zoned:
        clocks = as_datetimes(scan.clock.whole(), table.scratch)
    if schema.time_parts:
        at = match_columns(table.heading, schema)
        times = clocks = read_parts(table, clocks, [(at[name], unit) for name, unit in schema.time_parts])
    elif hours := _time_of_day(scan, clocks, codes):
        days, times = clocks, clocks + np.round(hours.instants()).astype("m8[s]")
        clocks = days + np.round(hours.whole()).astype("m8[s]") if hours.zoned else times
    return times, clocks


def times_of_day(schema: TableEncoder) -> list[Column]:
    """The inputs that hold a time of day and no date."""
    return [c for c in schema.inputs if c.is_time_of_day]


def _time_of_day(scan: Scan, days: Array, codes: Array) -> Dates | None:
    """Logs often keep the day and the time of day in two columns. Beside one row a day, it is just an input."""
    schema, clocks = scan.schema, times_of_day(scan.schema)
    if days.dtype.kind != "M" or len(clocks) != 1 or (days != days.astype("M8[D]")).any():
        return None
    if isinstance(schema.steps, Windows) and schema.edition > 1:
        order, pace = np.lexsort([days, codes]), schema.steps.pace
        repeats = ((np.diff(codes[order]) == 0) & (days[order[1:]] == days[order[:-1]])).any()
        if not (repeats or (pace and not pace.months and pace.seconds < DAY)):
            return None
    reader = scan.readers[clocks[0].name]
    return reader if isinstance(reader, Dates) and not np.isnan(reader.whole()).any() else None
