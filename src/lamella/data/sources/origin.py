"""What the DATA that a user gives stands for: files, a frame, arrays or a built-in data set."""

import os
import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.idx import find_idx_files
from lamella.data.sources.files import File, files_at, files_in, files_matching, is_hidden, is_url, natural
from lamella.errors import FileError, public_name
from lamella.files import expanded

Data = object
"""A path, a glob or a URL, or a list of those; a built-in name; a frame, a dict or a list of dicts; a Dataset."""

Form = Literal["dataset", "built-in", "arrays", "idx", "frame", "texts", "file", "folder", "glob", "list"]

BUILT_IN = ("iris", "digits", "mnist", "fashion_mnist")
IRIS = File.at(Path(__file__).parents[1] / "builtin" / "iris.csv")
_IDX_NAME = re.compile(r"idx\d[-_.]ubyte(\.gz)?$|\.idx(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Origin:
    """Data that has been found, and not yet read.

    files: those of a file, a folder (which an archive is too) or a glob.
    value: the Dataset or array, the frame, the list of texts, the built-in name, or the path of arrays.
    parts: of a list, each item's origin.
    notices: of a training set, what was left out beside it.
    """

    name: str
    form: Form
    files: tuple[File, ...] = ()
    value: object = None
    parts: tuple["Origin", ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """The bytes of its files."""
        return sum(file.size or 0 for file in self.files)

    @cached_property
    def ordered(self) -> list[File]:
        """Its files in the natural order of their paths."""
        above = cache(lambda folders: tuple(map(natural, folders)))
        return sorted(self.files, key=lambda file: (*above(file.below[:-1]), *map(natural, file.below[-1:])))

    def within(self, folder: str) -> "Origin":
        """One of a folder's subfolders."""
        files = (
            replace(file, below=file.below[1:]) for file in self.files if file.below[:-1][:1] == (folder,)
        )
        return Origin(f"{self.name.rstrip('/')}/{folder}", "folder", tuple(files))

    def splits(self, classes: bool = True) -> tuple["Origin", "Origin | None"] | None:
        """A folder's training set and any test set, if it is split.

        classes: subfolders give the labels, so a test folder without such is no test set.
        """
        if self.form != "folder" or all(len(file.below) < 2 for file in self.files):
            return None
        from lamella.data.sources.sets import sets_of

        return sets_of(self, classes)


def locate(data: Data) -> Origin:
    """Find the data. A file or folder wins over a built-in name."""
    if isinstance(data, Origin):
        return data
    if isinstance(data, Dataset | np.ndarray):
        return Origin("the data", "dataset", value=data)
    if isinstance(data, str | os.PathLike):
        return _named(os.fspath(data))
    if not (
        isinstance(data, list | tuple)
        and data
        and all(isinstance(x, str | os.PathLike | Origin) for x in data)
    ):
        return Origin("the data", "frame", value=data)
    parts = tuple(map(locate, data))
    if len(parts) == 1:
        return parts[0]
    if len({part.name for part in parts}) < len(parts):
        parts = tuple(_numbered(part, number) for number, part in enumerate(parts, 1))
    name = ", ".join(part.name for part in parts[:3]) + (", …" if len(parts) > 3 else "")
    return Origin(name, "list", tuple(file for part in parts for file in part.files), parts=parts)


def _numbered(part: Origin, number: int) -> Origin:
    """URLs that differ only in their queries have one name, and a name may say which sequence a row is of."""
    if not (is_url(part.name) and part.form == "file"):
        return part
    stem, suffix = os.path.splitext(part.files[0].name)  # noqa: PTH122 (a URL)
    return replace(part, files=(replace(part.files[0], name=f"{stem} ({number}){suffix}"),))


def _named(name: str) -> Origin:
    if is_url(name):
        (files, chosen), name = files_at(name), public_name(name)
        if len(files) == 1 and not files[0].below:
            return _one_file(name, files[0].at_hand())
        return Origin(name, "glob" if chosen else "folder", tuple(files))
    path = expanded(name)
    if name and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name too long)
        if find_idx_files(path):
            return Origin(name, "idx", value=path)
        return Origin(name, "folder", tuple(files_in(path)))
    if name and os.path.exists(path):  # noqa: PTH110
        if not path.is_file():
            raise FileError(f"{name} is a stream, and data must be a file or a folder.")
        if path.suffix.lower() in (".npy", ".npz"):
            return Origin(name, "arrays", value=path)
        return (
            Origin(name, "idx", value=path) if _IDX_NAME.search(path.name) else _one_file(name, File.at(path))
        )
    if "*" in name:
        return Origin(name, "glob", tuple(files_matching(path.as_posix())))
    if (known := name.lower().replace("-", "_")) in BUILT_IN:
        return Origin(name, "file", (IRIS,)) if known == "iris" else Origin(name, "built-in", value=known)
    names = f" The built-in data sets are {', '.join(BUILT_IN)}." if name.isidentifier() else ""
    raise FileError(f"Cannot read {name or 'an empty name'}: there is no such file or folder.{names}")


def _one_file(name: str, file: File) -> Origin:
    """An archive is the folder that was packed, or the one file that it holds."""
    from lamella.data.sources.archive import members

    if (files := members(file)) is None:
        return Origin(name, "file", (file,))
    files = [file for file in files if not any(map(is_hidden, file.below))]
    if len(files) == 1:
        return Origin(name, "file", (replace(files[0], below=()),))
    origin = Origin(name, "folder", tuple(files))
    tops = {file.below[:-1][:1] for file in files}
    packed = len(tops) == 1 and tops != {()} and "=" not in files[0].below[0]
    return replace(origin.within(files[0].below[0]), name=name) if packed else origin
