"""Sorting a table's rows into runs: one for each sequence or series, in order of time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.applying import match_columns
from lamella.data.tables.categories import GAP, learn
from lamella.data.tables.dates import DAY
from lamella.data.tables.folders import FILE
from lamella.data.tables.ids import MIN_IDS, group_among, named_as_id
from lamella.data.tables.loaded import Loaded
from lamella.data.tables.readers import Codes, Ids, read_all
from lamella.errors import DataError

MAX_VALUES = 1 << 30
"""The most numbers that padded sequences or copied windows may come to: 4 GiB."""


class Runs(NamedTuple):
    """names, lengths: (runs,), as the ids first occur. order: (rows,) row numbers, run after run."""

    names: NDArray[Any]
    lengths: NDArray[Any]
    order: NDArray[Any]

    @property
    def starts(self) -> NDArray[Any]:
        """(runs,) where each run begins in `order`."""
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    @property
    def owners(self) -> NDArray[Any]:
        """(rows,) the run of each entry of `order`."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def steps(self) -> NDArray[Any]:
        """(rows,) the place of each entry of `order` within its run."""
        return np.asarray(np.arange(len(self.order)) - np.repeat(self.starts, self.lengths))


def read_keys(loaded: Loaded, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """A column's distinct ids as they first occur, and each row's position among them."""
    table = loaded.table
    reader = Codes(table, match_columns(table, loaded.schema)[name])
    read_all(table, [reader])
    spellings, rows = list(reader.spellings), reader.take()
    if name == FILE:  # Nobody typed these, and none is a slip for another.
        return np.array(spellings), rows
    names, codes = learn(table, name, spellings, rows, ids=True)
    if (codes == GAP).any():
        place = table.locate(reader.index, spellings[rows[codes.argmin()]].__eq__)
        raise DataError(f"{place}, but every row must say what it belongs to. Fill it in or remove the row.")
    order = np.argsort(np.unique(codes, return_index=True)[1])
    return np.array(names)[order], np.argsort(order)[codes]


def find_runs(loaded: Loaded, id: str | None) -> Runs:
    """Group the rows by the column `id`, or all together, and sort each group by time if there is one."""
    names, codes = read_keys(loaded, id) if id else (np.array([""]), np.zeros(len(loaded.features[0]), int))
    _add_time_of_day(loaded)
    order = np.lexsort([codes] if loaded.times is None else [loaded.times, codes])
    return Runs(names, np.bincount(codes), order)


def owner_of_runs(loaded: Loaded) -> str | None:
    """An id of which each value has whole runs and some have several, as people have recordings."""
    table, runs = loaded.table, loaded.groups
    assert runs is not None
    readers = [
        Ids(table, index)
        for index, column in enumerate(loaded.schema.columns)
        if column.kind == "id" or (column.kind == "dropped" and named_as_id(column.name))
    ]
    if len(readers) < 2:  # One names the runs.
        return None
    read_all(table, readers)
    firsts, owners = np.unique(runs, return_index=True)[1], {}
    for reader in readers:
        codes = reader.take()
        if (codes == codes[firsts][runs]).all() and MIN_IDS <= codes.max() + 1 < len(firsts):
            owners[reader.index] = codes[firsts]
    chosen = group_among(table, owners)
    return None if chosen is None else table.names[chosen]


def _add_time_of_day(loaded: Loaded) -> None:
    """Logs often keep the day and the time of day in two columns."""
    days, inputs = loaded.times, loaded.schema.inputs
    clocks = [c for c in inputs if c.parts == ("trend", "day") and not c.offset]
    if days is None or days.dtype.kind != "M" or len(clocks) != 1 or (days != days.astype("M8[D]")).any():
        return
    share = loaded.features[loaded.schema.features.index(clocks[0].features[0])].astype(np.float64)
    if not np.isnan(share).any():
        loaded.times = days + np.round(share * DAY).astype("m8[s]")


def check_size(shape: tuple[int, ...], what: str, remedy: str) -> None:
    """Refuse an array past the limit before it is made."""
    if (values := math.prod(shape)) > MAX_VALUES:
        raise DataError(f"{what} would take {values * 4 / 2**30:,.1f} GiB, and the limit is 4 GiB. {remedy}")
