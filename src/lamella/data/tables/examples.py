"""Which examples a table's rows make, by the settings or by a model's schema: rows, sequences or windows."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from lamella.data.cells import fold
from lamella.data.dataset import Dataset, changed, noted
from lamella.data.encoders.base import Encoded
from lamella.data.encoders.steps import Sequences, Windows
from lamella.data.encoders.table import FOLDER, TableEncoder
from lamella.data.keys import among
from lamella.data.notices import Notices, shared_groups
from lamella.data.options import OF_FILES, Reading
from lamella.data.sequences import folders_are_classes, sequences_of
from lamella.data.series import windows_of
from lamella.data.sources.origin import IRIS, Origin
from lamella.data.sources.shards import are_shards, tables_among
from lamella.data.store import Array
from lamella.data.tables.detect import kinds_of, survey
from lamella.data.tables.encode import Matched, match_columns
from lamella.data.tables.groups import Ids
from lamella.data.tables.read import learn_rows
from lamella.data.tables.table import open_table
from lamella.data.tables.target import named_target
from lamella.data.text.prose import wordiness
from lamella.errors import DataError, FileError, ModelFileError

_OF_TABLES = (*OF_FILES, "target", "drop", "kinds", "time")
_FILES_JUDGED = 10


def learn(origin: Origin, reading: Reading) -> tuple[Dataset, Dataset | None]:
    """See `Encoder.learn`."""
    if origin.files == (IRIS,) and reading.target is None:
        reading = replace(reading, target="species")
    train, test = origin.splits(folders_are_classes(reading, None)) or (origin, None)
    if reading.window is not None or reading.horizon is not None or reading.known:
        reading = replace(reading, task=None) if reading.task == "regress" else reading
        reading.only(
            (*_OF_TABLES, "id", "window", "horizon", "known", "sequences"),
            origin.name,
            "a series to forecast",
        )
        data = windows_of(train, reading, None)
    elif reading.id is not None or _holds_sequences(train, reading):
        reading.only((*_OF_TABLES, "task", "group", "id", "labels", "sequences"), origin.name, "sequences")
        data = sequences_of(train, reading, None).data
        if train.form == "folder" and not (reading.sequences or reading.prefers_sequences):
            _refuse_lone_classes(train, data)
    else:
        reading.only(
            (*_OF_TABLES, "task", "group", "sequences", "more_targets", "tags", "weights"),
            origin.name,
            "a table, not as --sequences",
        )
        data = learn_rows(train, reading)
    assert isinstance(data.schema, TableEncoder)
    if test is None or ("y" not in data.held and reading.task != "autoencode"):  # Nothing could score it.
        return data, None
    return data, read_as(data.schema, test, reading.for_test(test)).data


def _holds_sequences(origin: Origin, reading: Reading) -> bool:
    """Unless it is said, only a folder does, with a file for each; and not if the target varies within a file."""
    if reading.sequences is not None or (reading.prefers_sequences and not _has_prose(origin, reading)):
        return reading.sequences is not False
    if origin.form != "folder" or reading.stream or are_shards(origin.files):
        return False
    for file in tables_among(origin.files)[:_FILES_JUDGED]:
        if reading.target is None and (len(file.below) > 1 or reading.labels is not None):
            break
        table = open_table(Origin(file.name, "file", (file,)), reading)
        target = named_target(table) if reading.target is None else table.index(reading.target)
        if target is not None and len(set(map(fold, survey(table, [target])[target]))) > 1:
            return False
    return True


def _has_prose(origin: Origin, reading: Reading) -> bool:
    """A network for sequences then reads each text's words."""
    if origin.form not in ("file", "frame"):
        return False
    table = open_table(origin, reading)
    worded = [at for at, kind in kinds_of(table).items() if kind == "category"]
    return "text" in reading.kinds.values() or "prose" in map(wordiness, survey(table, worded).values())


def _refuse_lone_classes(origin: Origin, data: Dataset) -> None:
    """high.csv and low.csv are a table in parts. But walk.csv and run.csv may be recordings, whose rows are alike."""
    target = data.schema.target if isinstance(data.schema, TableEncoder) else None
    if target not in (None, FOLDER) and len(data.classes or ()) == len(data) > 1:
        pattern = "*/" * (len((file := tables_among(origin.files)[0]).below) - 1) + f"*{file.suffix}"
        files = (
            f'the files as "{Path(origin.name, pattern)}"'
            if Path(origin.name).is_dir()
            else "the unpacked files"
        )
        raise DataError(
            f"Each file in {origin.name} has one {target!r}, so it is read as {len(data)} sequences, one of each "
            f"class, which is too few to learn from. If each row is an example, give {files}."
        )


def read_as(schema: TableEncoder, origin: Origin, reading: Reading) -> Encoded:
    """See `Encoder.read`."""
    _check(schema)
    origin, notices = _test_set(schema, origin, reading)
    data, names = _read(schema, origin, reading)
    return Encoded(noted(data, *notices), names)


def _test_set(schema: TableEncoder, origin: Origin, reading: Reading) -> tuple[Origin, list[str]]:
    """Or else the training set, or all the data."""
    train, test = origin.splits(folders_are_classes(reading, schema)) or (origin, None)
    return (test, [f"Took the test set of {origin.name}."]) if test else (train, [])


def _read(schema: TableEncoder, origin: Origin, reading: Reading) -> Encoded:
    if isinstance(schema.steps, Windows):
        reading.only((*OF_FILES, "latest", "long"), origin.name, "a series")
        return _named_by_time(windows_of(origin, reading, schema), schema, schema.steps, bool(reading.long))
    if schema.steps is not None:
        return _sequences(schema, schema.steps, origin, reading)
    reading.only((*OF_FILES, "keep"), origin.name, "a table")
    matched = Matched(open_table(origin, reading, schema), schema)
    return Encoded(matched.whole(reading.targets).dataset(reading.targets), {**matched.kept()})


def encode(schema: TableEncoder, origin: Origin, reading: Reading, notices: Notices) -> Iterator[Encoded]:
    """See `Encoder.encode`."""
    _check(schema)
    reading.only((*OF_FILES, "keep"), origin.name, "a table")
    origin, taken = _test_set(schema, origin, reading)
    notices.extend(taken)
    table = open_table(origin, replace(reading, stream=None), schema)
    yield from Matched(table, schema).pieces()
    notices.merge(table.notices)


def overlap(schema: TableEncoder, group: str, train: Origin, test: Origin, reading: Reading) -> list[str]:
    """See `Encoder.overlap`."""
    ids = []
    for origin in (train, test):
        try:
            table = open_table(origin, reading.for_test(origin), schema)
            table.read([reader := Ids(table, match_columns(table.heading, schema)[group])])
        except (DataError, FileError, KeyError):  # It need not be one table, nor have the column.
            return []
        ids.append(reader.whole())
    shared = np.unique(ids[1][among(ids[1], ids[0])])
    said = shared_groups(group, int(np.count_nonzero(shared)))
    return [f"{leak} Without --test, groups stay on one side." for leak in said]


def _check(schema: TableEncoder) -> None:
    names = {column.name: column.kind for column in schema.columns}
    named = {*schema.targets, schema.group, schema.steps and schema.steps.id, *dict(schema.time_parts)} - {
        None
    }
    ahead = schema.windows.ahead if schema.windows else ()
    if (
        not {own.column for own in ahead} <= {column.name for column in schema.inputs}
        or not (schema.inputs or schema.prose)
        or not named <= names.keys()
        or names.get(schema.target or "") in ("date", "text")
        or bool(schema.prose) != bool(schema.tokeniser)
    ):
        raise ModelFileError("The model's record of its columns does not fit its input. Give it arrays.")


def _sequences(schema: TableEncoder, steps: Sequences, origin: Origin, reading: Reading) -> Encoded:
    by_row = steps.layout == "rows"
    reading.only((*OF_FILES, "labels", *(["keep"] if by_row else [])), origin.name, "sequences")
    if reading.targets and schema.target is None and reading.labels is None and schema.task != "autoencode":
        raise DataError(
            "The model's labels came from a file of their own. Give these theirs with --labels FILE."
        )
    # Without the group column, `groups` names each sequence.
    data, names = sequences_of(origin, reading, msgspec.structs.replace(schema, group=None))
    if data.groups is not None and not by_row:
        names["file" if steps.layout == "files" else str(steps.id)] = data.groups
    return Encoded(changed(data, schema=schema), names)


def _named_by_time(data: Dataset, schema: TableEncoder, steps: Windows, long: bool) -> Encoded:
    assert data.times is not None
    names = {steps.id: data.groups} if steps.id and data.groups is not None else {}
    time, times = schema.time.name if schema.time else "row", _as_days(data.times)
    if schema.time and schema.time.kind == "number" and schema.time_parts:  # No one column held these.
        time = "date"
    if long:
        return Encoded(changed(data, times=data.times[:, [0, -1]]), {**names, time: times})
    if steps.horizon == 1:
        return Encoded(data, {**names, time: times[:, 0]})
    return Encoded(data, {**names, f"first {time}": times[:, 0], f"last {time}": times[:, 1]})


def _as_days(times: Array) -> Array:
    """Dates that have no time of day are shown without one."""
    days = times.astype("datetime64[D]") if times.dtype.kind == "M" else times
    return days if (days == times).all() else times
