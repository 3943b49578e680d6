"""The columns of a series that are known ahead, such as holidays and prices."""

import numpy as np

from lamella.data.encoders.steps import Ahead
from lamella.data.encoders.table import TableEncoder
from lamella.data.notices import quoted
from lamella.data.store import Array
from lamella.data.tables.runs import Runs
from lamella.data.tables.scan import Scan
from lamella.data.tables.table import Table
from lamella.errors import DataError

MOST_CATEGORIES = 64
_OFTEN_BLANK = 0.1


def choose_ahead(scan: Scan) -> tuple[Ahead, ...]:
    """One for each number among the `known` columns, and one for each of their categories.

    A number that is often blank, as a discount is on most days, gets a second that says so.
    """
    table, schema, found = scan.table, scan.schema, list[Ahead]()
    for index in dict.fromkeys(map(table.index, table.reading.known)):
        column = schema.columns[index]
        if column.name == schema.target:
            raise DataError(f"{column.name!r} is the target, so it cannot be known ahead.")
        if column.name in (schema.time and schema.time.name, schema.steps and schema.steps.id):
            continue  # The network has these anyway.
        if column not in schema.inputs or column.kind == "date":
            raise DataError(
                f"Only numbers and categories can be known ahead, and {column.name!r} is neither: "
                f"{column.reason or 'it holds dates'}."
            )
        if column.kind == "category" and len(column.categories) > MOST_CATEGORIES:
            raise DataError(
                f"{column.name!r} has {len(column.categories):,} categories, and a column that is known ahead may "
                f"have {MOST_CATEGORIES}. Merge the rare ones."
            )
        found += [
            Ahead(column.name, own) for own in (column.categories if column.kind == "category" else [None])
        ]
        may_be_blank = column.kind == "number" and not column.blank_is_zero
        if may_be_blank and np.isnan(scan.readers[column.name].whole()).mean() >= _OFTEN_BLANK:
            found.append(Ahead(column.name, ""))
    return tuple(found)


def with_ahead(
    rows: Array, schema: TableEncoder, ahead: tuple[Ahead, ...], runs: Runs, horizon: int
) -> Array:
    """The (rows, features) of whole series, and then what each of `ahead` holds `horizon` rows later."""
    places = {feature.name: (at, feature.categories or ()) for at, feature in enumerate(schema.features)}
    later = np.full((len(rows), len(ahead)), np.nan, np.float32)
    inside = np.flatnonzero(runs.steps + horizon < runs.lengths[runs.owners])
    for number, own in enumerate(ahead):
        at, categories = places[own.column]
        values = rows[inside + horizon, at]
        if own.category == "":
            values = np.isnan(values)
        elif own.category:  # An empty cell is none of the categories, as on a day without a holiday.
            values = values == (categories.index(own.category) if own.category in categories else np.nan)
        later[inside, number] = values
    return np.hstack([rows, later])


def foreseen(table: Table, ahead: tuple[Ahead, ...], runs: Runs, ends: Array, horizon: int) -> Array:
    """(series,) up to which row windows may reach, since the `horizon` rows after them are there."""
    reach = np.minimum(ends, runs.lengths - horizon)
    if (lacking := (reach < ends) & (ends > 0)).any():
        names = quoted(list(dict.fromkeys(own.column for own in ahead)))
        which = f" of {quoted(runs.names[lacking].tolist())}" if len(runs.names) > 1 else ""
        remedy = (
            f"Add {horizon:,} rows after the last target{which}, with their times and {names} but no target."
        )
        if table.reading.latest:
            raise DataError(f"{table.name}: the forecast past the end needs what is known ahead. {remedy}")
        table.notices.say("not foreseen", f"There is no forecast past the end. {remedy}")
    return np.asarray(np.maximum(reach, 0))
