"""Sorting a table's rows into runs: one for each sequence or series, in order of time."""

from typing import NamedTuple

import numpy as np

from lamella.data.encoders.table import FILE
from lamella.data.keys import first_rows
from lamella.data.store import Array
from lamella.data.tables.category import GAP, Spellings, learn
from lamella.data.tables.encode import match_columns
from lamella.data.tables.groups import Ids, group_among
from lamella.data.tables.ids import MIN_IDS, named_as_id
from lamella.data.tables.scan import Scan
from lamella.errors import DataError


class Runs(NamedTuple):
    """names, lengths: (runs,), as the ids first occur. order: (rows,) row numbers, run after run."""

    names: Array
    lengths: Array
    order: Array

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
    _add_time_of_day(scan)
    order = np.lexsort([codes] if scan.times is None else [scan.times, codes])
    return Runs(names, np.bincount(codes), order)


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


def _add_time_of_day(scan: Scan) -> None:
    """Logs often keep the day and the time of day in two columns."""
    days, inputs = scan.times, scan.schema.inputs
    clocks = [c for c in inputs if c.parts == ("trend", "day") and not c.offset]
    if days is None or days.dtype.kind != "M" or len(clocks) != 1 or (days != days.astype("M8[D]")).any():
        return
    seconds = scan.readers[clocks[0].name].whole()
    if not np.isnan(seconds).any():
        scan.times = days + np.round(seconds).astype("m8[s]")
