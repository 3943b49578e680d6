"""Telling what kind of data a name stands for, and which settings apply to that kind."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lamella.data import datasets
from lamella.data.dataset import Dataset
from lamella.data.idx import find_idx_files
from lamella.data.tables.schema import Task
from lamella.data.tables.table import ColumnKey, Options
from lamella.errors import DataError, FileError, unknown
from lamella.files import expanded

Source = Any
"""A path, the name of a built-in data set, a data frame, a Dataset or an array like its `x`."""

SourceKind = Literal["dataset", "built-in", "table", "table folder", "pictures", "idx", "arrays"]

BUILT_IN_PICTURES = {
    "digits": datasets.digits,
    "mnist": datasets.mnist,
    "fashion_mnist": datasets.fashion_mnist,
}

_IRIS = Path(datasets.__file__).parent / "builtin" / "iris.csv"
_IDX_NAME = re.compile(r"idx\d[-_.]ubyte(\.gz)?$|\.idx(\.gz)?$", re.IGNORECASE)
_FILES_LOOKED_AT = 1000
CALLED: dict[str, str] = {
    "dataset": "a Dataset, which has been read already",
    "built-in": "a built-in set of pictures",
    "table": "a table",
    "table folder": "a folder of tables",
    "pictures": "pictures",
    "idx": "IDX data",
    "arrays": "NumPy arrays",
}


class FileSettings(Options, total=False):
    """How a file is written, and `labels`: a file or an array of the labels that the source itself lacks."""

    labels: Any


class Reading(FileSettings, total=False):
    """The settings of `read_table`, `read_sequences`, `read_series` and `read_images`.

    A `window` makes a table a series to forecast; `id` or `sequences` makes it sequences.
    """

    target: ColumnKey | None
    task: Task | None
    drop: ColumnKey | Iterable[ColumnKey]
    kinds: Mapping[Any, str] | None
    group: ColumnKey | None
    time: ColumnKey | None
    id: ColumnKey | None
    sequences: bool | None
    window: int | None
    horizon: int | None
    size: int | tuple[int, int] | None
    channels: int | None


class PictureList(tuple[Any, ...]):
    """Several pictures or folders of them, which are read in one go and have no labels."""


def locate(source: Source) -> tuple[SourceKind, Any]:
    """What `source` is, and what its reader takes. A file or folder wins over a built-in name."""
    if isinstance(source, Dataset):
        return "dataset", source
    if isinstance(source, PictureList):
        return "pictures", source
    if isinstance(source, np.ndarray):
        return "dataset", Dataset(source)
    if not isinstance(source, str | os.PathLike):
        return "table", source
    path = expanded(source)
    if os.path.exists(path) and str(source):  # noqa: PTH110 (Path.exists raises for a name too long)
        return _folder_kind(path) if path.is_dir() else _file_kind(path), path
    name = str(source).lower().replace("-", "_")
    if name == "iris":
        return "table", _IRIS
    if name in BUILT_IN_PICTURES:
        return "built-in", name
    names = f" The built-in data sets are iris, {', '.join(BUILT_IN_PICTURES)}." * name.isidentifier()
    raise FileError(f"Cannot read {source or 'an empty name'}: there is no such file or folder.{names}")


def own_settings(found: object) -> Reading:
    """What a built-in table needs said about it."""
    return {"target": "species"} if found is _IRIS else {}


def name_of(source: Source) -> str:
    """How messages name a source."""
    return str(source) if isinstance(source, str | os.PathLike) else "the data"


def given(settings: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The settings that say something. A misspelled one is refused."""
    for name in settings.keys() - set(known):
        raise DataError(unknown("setting", name, known))
    return {
        name: value
        for name, value in settings.items()
        if value is not None and not (isinstance(value, list | tuple | dict) and not value)
    }


def among(settings: Mapping[str, Any], kind: type) -> Any:
    """The settings that the TypedDict `kind` has."""
    return {name: value for name, value in settings.items() if name in kind.__annotations__}


def only(settings: Mapping[str, Any], allowed: Iterable[str], source: Source, kind: str) -> None:
    """Refuse a setting that would have no effect, since whoever gave it expects one."""
    for name in sorted(settings.keys() - set(allowed)):
        flag = "kind" if name == "kinds" else "no-" * (settings[name] is False) + name.replace("_", "-")
        what = CALLED.get(kind, kind)
        raise DataError(
            f"--{flag} ({name}=) does not apply: {name_of(source)} is read as {what}. Leave it out."
        )


def _file_kind(path: Path) -> SourceKind:
    if path.suffix.lower() in (".npy", ".npz"):
        return "arrays"
    if _IDX_NAME.search(path.name):
        return "idx"
    if path.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx"):  # Known without loading Pillow.
        return "table"
    from lamella.data.images.decode import is_picture

    return "pictures" if is_picture(path) else "table"


def _folder_kind(folder: Path) -> SourceKind:
    from lamella.data.images.decode import is_picture

    if find_idx_files(folder):
        return "idx"
    visible = (path for path in folder.rglob("[!.]*") if path.is_file())
    files = list(islice(visible, _FILES_LOOKED_AT))
    # Pictures often come with a text file each, and tables seldom with a picture each.
    pictures = 4 * sum(map(is_picture, files)) >= len(files)
    return "pictures" if pictures else "table folder"
