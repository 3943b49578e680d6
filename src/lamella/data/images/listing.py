"""Finding the pictures in a folder, and the classes that its subfolders name."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lamella.data.images.decode import is_picture
from lamella.errors import DataError, FileError
from lamella.files import StrPath, expanded

MAX_FILES = 2_000_000
MAX_CLASSES = 4096

_SYSTEM_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
_SPLIT = re.compile(
    r"(?:.*[-_ ])?(train|test|e?val)(?:ing|id|idation|uation)?(?:[-_ ]?(?:set|data|images))?\d*", re.I
)


@dataclass(frozen=True)
class Listing:
    """Picture files in the order of their rows, each one's class if there are any, and what was skipped."""

    paths: tuple[Path, ...]
    labels: tuple[str, ...] | None = None
    notices: tuple[str, ...] = ()

    @property
    def classes(self) -> tuple[str, ...] | None:
        """Each class once, in natural order: 2 before 10."""
        return None if self.labels is None else tuple(sorted(set(self.labels), key=_natural))


@dataclass(eq=False)
class _Folder:
    """A folder that has pictures, in it or below it."""

    path: Path
    pictures: list[Path] = field(default_factory=list)
    folders: list["_Folder"] = field(default_factory=list)

    def all_pictures(self) -> list[Path]:
        return [*self.pictures, *(path for folder in self.folders for path in folder.all_pictures())]

    def unwrapped(self) -> "_Folder":
        """Past the lone folders that unpacking an archive leaves above the classes."""
        lone = not self.pictures and len(self.folders) == 1 and self.folders[0].folders
        return self.folders[0].unwrapped() if lone else self

    def splits(self) -> dict[str, "_Folder"]:
        """Subfolders by role. A folder called train that stands among cars and boats is a class."""
        roles = [
            (match[1].lower().removeprefix("e"), f)
            for f in self.folders
            if (match := _SPLIT.fullmatch(f.path.name))
        ]
        found = dict(reversed(roles))
        if "train" in found and (found["train"].folders or len(found) == len(self.folders) > 1):
            return found
        rest = [folder for folder in self.folders if folder not in found.values()]
        names = {folder.path.name.casefold() for folder in rest}
        if any(f.path.name.casefold() in names for split in found.values() for f in split.folders):
            return found | {"train": _Folder(self.path, self.pictures, rest)}  # cat/, dog/, test/cat/
        return {}


class _Walk:
    """One pass over a tree, which remembers what it skipped."""

    def __init__(self) -> None:
        self.skipped: list[str] = []
        self.files = 0

    def root(self, path: Path) -> _Folder:
        folder = self._folder(path, ())
        if not (folder.pictures or folder.folders):
            found = f", only {few(self.skipped)}" if self.skipped else ""
            raise DataError(f"{path} holds no pictures{found}. Give a folder of files such as PNG or JPEG.")
        return folder

    def notices(self) -> tuple[str, ...]:
        count = len(self.skipped)
        what = "file or folder" if count == 1 else "files or folders"
        return (f"Skipped {count:,} hidden or stray {what}: {few(self.skipped)}.",) if count else ()

    def _folder(self, path: Path, above: tuple[Path, ...]) -> _Folder:
        folder, above = _Folder(path), (*above, path.resolve())
        for entry in self._entries(path):
            child = path / entry.name
            if entry.name.startswith(".") or entry.name.casefold() in _SYSTEM_FOLDERS:
                self.skipped.append(entry.name)
            elif child.is_dir() and child.resolve() not in above:
                below = self._folder(child, above)
                if below.pictures or below.folders:
                    folder.folders.append(below)
                else:
                    self.skipped.append(f"{entry.name}/")
            elif is_picture(child):
                folder.pictures.append(child)
            else:
                self.skipped.append(entry.name)
        return folder

    def _entries(self, path: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(path) as scan:
                entries = sorted(scan, key=lambda entry: _natural(entry.name))
        except OSError as error:
            raise FileError(f"Cannot read the folder {path}: {error.strerror}.") from error
        self.files += len(entries)
        if self.files > MAX_FILES:
            raise DataError(f"Reading {path} passes the limit of {MAX_FILES:,} files. Give a smaller folder.")
        return entries


def find_images(source: StrPath | Iterable[StrPath]) -> Listing:
    """List a picture, a flat folder, or a folder with a subfolder for each class.

    A list of files and folders gives every picture in or below them, without labels.
    """
    walk = _Walk()
    if not isinstance(source, str | os.PathLike):
        paths = [_existing(item) for item in source]
        if not paths:
            raise DataError("There are no pictures to read: the list is empty.")
        found = [
            file for path in paths for file in (walk.root(path).all_pictures() if path.is_dir() else [path])
        ]
        return Listing(tuple(found), None, walk.notices())
    path = _existing(source)
    if not path.is_dir():
        return Listing((path,))
    root = walk.root(path).unwrapped()
    if splits := root.splits():
        raise DataError(
            f"{source} is already split, into {few([split.path.name for split in splits.values()])}. "
            "Give one of those folders, or read them together with read_image_splits."
        )
    return _listing(root, walk.notices())


def find_image_splits(folder: StrPath) -> tuple[Listing, Listing | None]:
    """The training pictures, and those of a test folder or else a validation folder, if there is one."""
    walk = _Walk()
    root = walk.root(_existing(folder)).unwrapped()
    splits = root.splits()
    if not splits:
        return _listing(root, walk.notices()), None
    train = splits["train"].unwrapped()
    # A competition's test folder has no classes, so it cannot score anything.
    usable = [splits[role] for role in ("test", "val") if role in splits]
    test = next((split for split in usable if split.folders or not train.folders), None)
    used = [splits["train"], *splits["train"].folders, test]
    unused = [f"{f.path.name}/" for f in root.folders if f not in used]
    unused += [path.name for path in root.pictures if train.path != root.path]
    notices = walk.notices()
    if unused:
        notices += (f"Left out {few(unused)}: neither the training set nor the labelled test set.",)
    return _listing(train, notices), None if test is None else _listing(test.unwrapped(), ())


def few(names: list[str]) -> str:
    """The first three different names, and a sign that there are more."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:3]) + ", …" * (len(distinct) > 3)


def _listing(root: _Folder, notices: tuple[str, ...]) -> Listing:
    if not root.folders:
        return Listing(tuple(root.pictures), None, notices)
    rows = [(path, folder.path.name) for folder in root.folders for path in folder.all_pictures()]
    if root.pictures and (len(root.folders) == 1 or len(root.pictures) > len(rows)):
        notice = f"Pictures lie both in {root.path} and in its subfolders, so none has a class."
        return Listing(tuple(root.all_pictures()), None, (*notices, notice))
    if len(root.folders) > MAX_CLASSES:
        raise DataError(f"{root.path} has {len(root.folders):,} class folders; the limit is {MAX_CLASSES:,}.")
    if loose := [path.name for path in root.pictures]:
        notices += (f"Skipped {len(loose):,} of the pictures for being in no class folder: {few(loose)}.",)
    # macOS stores an accent as a letter of its own, and other systems do not.
    labels = tuple(unicodedata.normalize("NFC", name) for _, name in rows)
    return Listing(tuple(path for path, _ in rows), labels, notices)


def _existing(source: StrPath) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Pictures are read from paths, but this is of type {type(source).__name__}.")
    path = expanded(source)
    if not os.access(path, os.F_OK):
        raise FileError(f"Cannot read {source}: there is no such file or folder.")
    return path


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
