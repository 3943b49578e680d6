"""Data of any kind as a Dataset: learned anew, or read as a model's training data was."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella.data import datasets
from lamella.data.arrays import read_array_splits, read_arrays
from lamella.data.dataset import Dataset, changed, labels_of, noted
from lamella.data.encoders import KINDS, Schema
from lamella.data.encoders.base import Encoded
from lamella.data.idx import read_idx, read_idx_folder
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.sources import SUFFIXES
from lamella.data.sources.origin import Data, Origin, locate
from lamella.data.sources.shards import are_shards
from lamella.data.targets import MAX_CLASSES, task_of
from lamella.errors import DataError
from lamella.labels import Label

Splits = tuple[Dataset, Dataset | None]

_ARRAYS = {
    "dataset": "a Dataset, which has been read already",
    "built-in": "a built-in set of pictures",
    "idx": "IDX data",
    "arrays": "NumPy arrays",
}


def kind_of(origin: Origin) -> type[Schema] | None:
    """The first kind of input that claims the data. Arrays are of none."""
    return None if origin.form in _ARRAYS else next(kind for kind in KINDS if kind.claims(origin))


def located(data: Data, schema: Schema | None) -> Origin:
    """As `locate`, for a model's answers. To a model of one text, a list or a column of strings is texts."""
    texts = _as_texts(data) if schema and schema.lone_text else None
    return locate(data) if texts is None else Origin("the texts", "texts", value=texts)


def _as_texts(data: Any) -> list[str] | None:
    is_column = hasattr(data, "to_pylist") and hasattr(data, "type")
    if not (is_column or isinstance(data, list | tuple) or len(getattr(data, "shape", ())) == 1):
        return None
    items = data.to_pylist() if is_column else list(data)
    missing = [item is None or str(item) in ("nan", "<NA>") for item in items if not isinstance(item, str)]
    return [item if isinstance(item, str) else "" for item in items] if items and all(missing) else None


def is_sharded(origin: Origin) -> bool:
    """Whether data is streamed without being asked: a glob, a URL, or a folder that Spark or Hadoop has written."""
    return (
        origin.form == "glob"
        or "://" in origin.name
        or (origin.form == "folder" and are_shards(origin.files))
    )


def learn(origin: Origin, reading: Reading) -> Splits:
    """The examples, with targets that suit the task, and the data's own test set if it has one."""
    if kind := kind_of(origin):
        train, test = kind.learn(origin, reading)
    elif reading.stream:
        raise DataError(f"{origin.name} is read as {_ARRAYS[origin.form]}, which cannot be streamed.")
    else:
        train, test = _arrays(origin, replace(reading, task=None))
    task = reading.task or task_of(train, reading.prefers_numbers)
    return for_task(train, task, origin), test and for_task(test, task, origin)


def read_as(
    schema: Schema | None, origin: Origin, reading: Reading, classes: Sequence[Label] = ()
) -> Encoded:
    """New data in the terms of a schema, or as arrays if there is none. Of data that has a test set, that set."""
    if (kind := kind_of(origin)) is not None:
        return _of_kind(schema, kind, origin).read(origin, reading, classes)
    first, test = _arrays(origin, reading)
    data = first if test is None else noted(test, f"Took the test set of {origin.name}.")
    if schema is None or data.schema == schema:
        return Encoded(data, {})
    if data.schema is not None:
        _of_kind(schema, type(data.schema), origin)
    elif origin.form == "dataset":
        return Encoded(data, {})
    if data.schema is None and schema.tokeniser:
        raise DataError(f"The model takes text, and {origin.name} holds only numbers.")
    for feature in schema.features if data.schema is None and schema.form == "table" else ():
        if feature.offset != 0:
            raise DataError(
                f"The model takes a table, since an array cannot stand for its column {feature.column!r}."
            )
    return Encoded(schema.conform(data), {})


def encode(schema: Schema | None, origin: Origin, reading: Reading, notices: Notices) -> Iterator[Encoded]:
    """As `read_as` without targets, a batch at a time where the kind allows. The notices are whole at the end."""
    reading = replace(reading, targets=False)
    if (kind := kind_of(origin)) is not None:
        yield from _of_kind(schema, kind, origin).encode(origin, reading, notices)
        return
    whole = read_as(schema, origin, reading)
    notices.extend(whole.data.notices)
    yield whole


def _of_kind(schema: Schema | None, kind: type[Schema], origin: Origin) -> Schema:
    """The schema, if it can read the data. Files that no kind knows by their names are left to it to refuse."""
    akin = isinstance(schema, kind) or issubclass(kind, type(schema))
    if schema is None or not (akin or _is_unclaimed(origin, kind)):
        raise DataError(
            f"The model takes {schema.noun if schema else 'arrays'}, and {origin.name} is read as {kind.noun}."
        )
    return schema


def _is_unclaimed(origin: Origin, kind: type[Schema]) -> bool:
    return (
        kind is KINDS[-1] and bool(origin.files) and not any(file.suffix in SUFFIXES for file in origin.files)
    )


def _arrays(origin: Origin, reading: Reading) -> Splits:
    path = origin.value if isinstance(origin.value, Path) else None
    reading.only(["labels"] if path and path.is_file() else [], origin.name, _ARRAYS[origin.form])
    labels = reading.labels
    if not isinstance(labels, str | Path | None):
        raise DataError(f"The labels of {origin.name} must be a file of the same format.")
    if path and origin.form == "arrays":
        return read_array_splits(path) if labels is None else (read_arrays(path, labels), None)
    if path:
        return (
            (read_idx(path, labels or _labels_beside(path)), None)
            if path.is_file()
            else read_idx_folder(path)
        )
    if isinstance(origin.value, str):
        splits: Splits = getattr(datasets, origin.value)()
        return splits
    return origin.value if isinstance(origin.value, Dataset) else Dataset(np.asarray(origin.value)), None


def _labels_beside(images: Path) -> Path | None:
    """The file that MNIST's naming gives for these images' labels, if it is there."""
    labels = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    return labels if labels != images and labels.is_file() else None


def for_task(data: Dataset, task: str, origin: Origin) -> Dataset:
    """Take the targets as the task says, where the reader judged otherwise or not at all."""
    if "y" not in data.held:
        return data
    if task == "regress" and data.classes is not None:
        try:
            return changed(data, y=np.asarray(data.y).astype(float), classes=None)
        except ValueError as error:
            raise DataError(f"The labels of {origin.name} are no numbers, so use --task classify.") from error
    if data.classes is not None or data.held["y"].shape[1:] or not (task == "classify" or labels_of(data)):
        return data
    y = np.asarray(data.y)
    y = y.astype(np.int64) if y.dtype.kind == "f" and not (y % 1).any() else y
    if len(classes := np.unique(y)) > MAX_CLASSES:
        raise DataError(f"{origin.name} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
    return changed(data, y=y, classes=tuple(classes.tolist()))
