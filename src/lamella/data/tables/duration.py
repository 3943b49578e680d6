"""Reading a column of durations as seconds."""

import numpy as np

from lamella.data import arrow
from lamella.data.cells import parse_number
from lamella.data.durations import parse_duration, unit_shown
from lamella.data.source import Batch
from lamella.data.store import Array
from lamella.data.tables.reader import Reader
from lamella.data.tables.table import Table


def duration_unit(table: Table, index: int) -> str:
    """The column's unit, if its cells can be durations."""
    cells = table.sample.columns[index]
    if not arrow.is_text(cells) or not arrow.holds(arrow.as_text(cells), b":dhmDHMS"):
        return ""
    return unit_shown(
        [text for text in arrow.distinct(cells)[0] if text.strip().lower() not in table.gaps.values]
    )


def read_durations(reader: Reader, batch: Batch, unit: str) -> Array:
    """(rows,) seconds. A plain number is seconds already, as a frame's and a workbook's durations are."""

    def parse(text: str) -> float | None:
        return parse_number(text, ".") if (seconds := parse_duration(text, unit)) is None else seconds

    notice = f"Read {reader.name!r} as durations in seconds, with 1:30 as {parse('1:30'):,.0f}."
    if reader.table.learning:
        reader.table.notices.say("unit", notice, reader.name)
    _, values, rows = reader._parsed(batch, parse, "which is not a duration")
    return np.asarray(values[rows])
