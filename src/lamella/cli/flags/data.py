"""What to learn from the data, and how its files are written."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from lamella.cli.flags.values import Flag, Word, Words, group, items, pairs
from lamella.data.options import DateOrder, Task
from lamella.errors import SpecError


@group("Columns and examples", 1)
@dataclass(frozen=True, kw_only=True)
class DataFlags:
    """What to learn from the data.

    Args:
        target: The column to predict: a name, or a position from 0. By default the one called target, label
            or class, or without a header the last. Several, as a,b, are all numbers or all yes and no.
        tags: The separator, such as ";", if a cell of the target may have several labels.
        weights: The column of sample weights, which say how much each row counts.
        task: Classification, regression, or an autoencoder, which finds anomalies. By default it follows from
            the target.
        drop: Columns to leave out, as a,b.
        kind: What a column holds, as COLUMN=KIND, where KIND is number, category, boolean, date, id or text.
            By default its values tell.
        group: Rows that share this column's value, such as a patient's id, stay on one side of every split.
            By default an id that repeats.
        no_group: Take no column for the groups.
        time: The column that orders the rows. The latest are held out. By default the dates that the file is
            sorted by.
        no_time: Take no column for the time: split at random, and keep steps in the file's order.
        id: The column that says which sequence or series a row belongs to.
        sequences: Read each row of numbers as one sequence.
        window: Forecast the target from this many rows before it. With --horizon, by default a few seasons.
        horizon: Forecast this many rows ahead. With --window, by default 1.
        known: Of a series, the columns that are known ahead, as holiday,price. Rows after the last target
            supply them.
        labels: A file with the labels: for a folder of pictures, clips or texts, a table of their names and
            labels; for sequences, text with one on each line; for arrays, a file of the same format. IDX labels
            that are named as MNIST's are found without it.
        size: The side, or HEIGHTxWIDTH, that pictures and frames are resized to.
        channels: 1 for grey pictures, 3 for colour.
        start: The first frame of each clip to take, from 0.
        frames: How many frames of each clip to take. Without --step they are evenly spread, by default 16.
        step: The distance between the frames of a clip that are taken. With a label for each frame, by
            default 1.
    """

    target: Word | None = None
    tags: str | None = None
    weights: Word | None = None
    task: Task | None = None
    drop: Words = ()
    kind: Words = ()
    group: str | None = None
    no_group: Flag = False
    time: str | None = None
    no_time: Flag = False
    id: str | None = None
    sequences: Flag = False
    window: int | None = None
    horizon: int | None = None
    known: Words = ()
    labels: Path | None = None
    size: str | None = None
    channels: int | None = None
    start: int | None = None
    frames: int | None = None
    step: int | None = None

    def settings(self) -> dict[str, Any]:
        """As the workflows take them."""
        settings = asdict(self) | {
            "drop": items(self.drop),
            "known": items(self.known),
            "kinds": pairs(self.kind, "--kind", "zip=category"),
            "sequences": self.sequences or None,
            "size": self.size and _sides(self.size),
        }
        del settings["kind"]
        for name in ("group", "time"):
            if settings.pop(f"no_{name}"):
                if settings[name] is not None:
                    raise SpecError(f"Give either --{name} or --no-{name}.")
                settings[name] = False
        return settings


def _sides(size: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d{1,9})(?:[x×](\d{1,9}))?", size)):
        raise SpecError(f"--size is a side such as 32, or HEIGHTxWIDTH such as 32x48, not {size}.")
    return int(sides[1]), int(sides[2] or sides[1])


@group("How a table is written (where the file leaves doubt)", 4)
@dataclass(frozen=True, kw_only=True)
class FileFlags:
    """How a table is written.

    Args:
        sheet: A workbook's sheet: a name, or a position from 0.
        header: Whether the first row holds the columns' names.
        delimiter: What separates the columns: one character, tab or space.
        encoding: The text's encoding, such as cp1251. By default UTF-8, UTF-16 or else Windows-1252.
        decimal: The decimal separator: a point or a comma.
        date_order: The order of day, month and year in dates.
        missing: More words that mean a missing value, as unknown,-999.
    """

    sheet: str | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: DateOrder | None = None
    missing: Words = ()

    def settings(self) -> dict[str, Any]:
        """As the workflows take them."""
        return asdict(self) | {"missing": items(self.missing)}
