"""Opening any data for training."""

import re
from pathlib import Path
from typing import Any, Unpack, get_args

import numpy as np
from numpy.typing import NDArray

from lamella.data.arrays import read_array_splits, read_arrays
from lamella.data.dataset import Dataset
from lamella.data.idx import read_idx, read_idx_folder
from lamella.data.tables.schema import MAX_CLASSES, TableSchema, Task
from lamella.data.tables.table import Options
from lamella.errors import DataError, unknown
from lamella.workflows.sources import (
    BUILT_IN_PICTURES,
    Reading,
    Source,
    SourceKind,
    among,
    given,
    locate,
    name_of,
    only,
    own_settings,
)

Parts = tuple[Dataset, Dataset | None]

_OF_TABLES = (*Options.__annotations__, "target", "drop", "kinds", "time")


def open_data(source: Source, **reading: Unpack[Reading]) -> Parts:
    """The examples in `source`, and its test set if it has one of its own.

    source: a table or data frame; a folder of pictures, or of one table for each sequence; IDX, .npy or .npz
        files; "iris", "digits", "mnist" or "fashion_mnist"; or a Dataset.
    reading: the readers' settings. One that does not apply to the source is refused.
    """
    kind, found = locate(source)
    settings = own_settings(found) | given(reading, Reading.__annotations__)
    task = settings.get("task")
    if task not in (None, *get_args(Task)):
        raise DataError(unknown("task", task, get_args(Task)))
    if kind in ("table", "table folder"):
        return _open_table(source, kind, found, dict(settings))
    settings.pop("task", None)
    train, test = open_arrays(source, kind, found, dict(settings))
    return _for_task(train, task, source), test and _for_task(test, task, source)


def open_arrays(source: Source, kind: SourceKind, found: Any, settings: dict[str, Any]) -> Parts:
    """Any source but a table, read on its own terms."""
    if kind == "pictures":
        from lamella.data.images.read import read_image_splits

        only(settings, ("size", "channels"), source, kind)
        if not found.is_dir():
            raise DataError(
                f"{source} is one picture. Train on a folder that has a subfolder for each class."
            )
        return read_image_splits(found, **settings)
    takes_labels = kind in ("arrays", "idx") and found.is_file()
    only(settings, ["labels"] * takes_labels, source, kind)
    labels = settings.get("labels")
    if kind == "arrays":
        return read_array_splits(found) if labels is None else (read_arrays(found, labels), None)
    if kind == "idx":
        return (
            (read_idx(found, labels or _labels_beside(found)), None)
            if takes_labels
            else read_idx_folder(found)
        )
    return BUILT_IN_PICTURES[found]() if kind == "built-in" else (found, None)


def split_folders(folder: Path) -> tuple[Path, Path] | None:
    """A folder's train/ and test/, if it has both."""
    below = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    return (below["train"], below["test"]) if {"train", "test"} <= below.keys() else None


def label_values(labels: Any) -> Any:
    """(rows,) labels: as they are given, or from a text file with one on each line."""
    if not isinstance(labels, str | Path):
        return labels
    from lamella.data.tables.read import read_text
    from lamella.data.tables.sources import open_table

    if len(open_table(labels, {"header": False}).names) != 1:
        raise DataError(f"{labels} must hold one label on each line, with no header and no other column.")
    (cells,) = read_text(labels, [0], header=False).values()
    texts: NDArray[Any] = np.char.strip(cells)
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in set(texts)):
        return texts.astype(np.int64)
    fractions = all(re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text) for text in set(texts))
    return texts.astype(float) if fractions and any("." in text for text in texts) else texts


def _open_table(source: Source, kind: SourceKind, found: Any, settings: dict[str, Any]) -> Parts:
    sequences = settings.pop("sequences", None)
    if settings.keys() & {"window", "horizon"}:
        from lamella.data.series import read_series

        if settings.get("task") == "regress":
            del settings["task"]
        only(settings, (*_OF_TABLES, "id", "window", "horizon"), source, "a series to forecast")
        return read_series(found, **settings), None
    if sequences or kind == "table folder" or "id" in settings:
        only(settings, (*_OF_TABLES, "task", "group", "id", "labels"), source, "sequences")
        return _open_sequences(found, kind, settings)
    from lamella.data.tables.read import read_table

    only(settings, (*_OF_TABLES, "task", "group"), source, "a table, not as --sequences")
    return read_table(found, **settings), None


def _open_sequences(found: Any, kind: SourceKind, settings: dict[str, Any]) -> Parts:
    from lamella.data.sequences import read_sequences

    settings["labels"] = label_values(settings.get("labels"))
    folders = split_folders(found) if kind == "table folder" else None
    train = read_sequences(folders[0] if folders else found, **settings)
    if folders is None:
        return train, None
    assert isinstance(train.schema, TableSchema)
    return train, read_sequences(folders[1], schema=train.schema, targets=True, **among(settings, Options))


def _labels_beside(images: Path) -> Path | None:
    """The file that MNIST's naming gives for these images' labels, if it is there."""
    labels = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    return labels if labels != images and labels.is_file() else None


def _for_task(data: Dataset, task: object, source: Source) -> Dataset:
    """Take the targets as the task says, where the reader judged otherwise."""
    if data.y is None:
        return data
    if task == "regress" and data.classes is not None:
        try:
            return data.replace(y=data.y.astype(float), classes=None)
        except ValueError as error:
            raise DataError(
                f"The labels of {name_of(source)} are no numbers, so use --task classify."
            ) from error
    labelled = task == "classify" or data.y.dtype.kind in "bUS"
    if labelled and data.classes is None and data.y.ndim == 1:
        if len(classes := np.unique(data.y)) > MAX_CLASSES:
            raise DataError(
                f"{name_of(source)} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}."
            )
        return data.replace(classes=tuple(classes))
    return data
