"""The examples in a folder, and the classes that its subfolders name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lamella.data.cells import tidy
from lamella.data.notices import few
from lamella.data.sources.files import File, is_hidden, natural
from lamella.data.sources.origin import Origin
from lamella.data.store import Array, Coded
from lamella.data.targets import MAX_CLASSES
from lamella.errors import DataError
from lamella.labels import Label

_SPLIT = re.compile(
    r"(?:.*[-_ ])?(train|test|e?val)(?:ing|id|idation|uation)?(?:[-_ ]?(?:set|data|images))?\d*"
    r"|(dev|holdout)(?:[-_ ]?set)?",
    re.I,
)
_NO_CLASS = re.compile(r"unknown|unlabell?ed|images?|imgs?|data|all", re.I)


class Wanted(NamedTuple):
    """The files that are examples: what they are called, a test for one, and their usual formats."""

    noun: str
    includes: Callable[[File], bool]
    formats: str
    suffixes: frozenset[str] = frozenset()


class Answers(NamedTuple):
    """The targets and the groups of some files, and the columns that they are from, if a table gave them."""

    y: Array | Coded | None = None
    classes: tuple[Label, ...] | None = None
    groups: Array | None = None
    target: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Listing:
    """Files in the order of their rows, each one's class if there are any, and what was skipped.

    written: each one's class as its own folder spells it, if folders that differ in case were taken as one.
    answers: what a table says of the files, in place of `labels`.
    """

    files: tuple[File, ...]
    labels: tuple[str, ...] | None = None
    notices: tuple[str, ...] = ()
    written: tuple[str, ...] | None = None
    answers: Answers | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        """Each row's file."""
        return tuple(Path(file.name) for file in self.files)

    @property
    def classes(self) -> tuple[str, ...] | None:
        """Each class once, in natural order: 2 before 10."""
        return None if self.labels is None else tuple(sorted(set(self.labels), key=natural))

    def answered(self) -> Answers:
        """As a Dataset holds them, wherever they are from."""
        if not (self.labels and (classes := self.classes)):
            return self.answers or Answers()
        code = {label: at for at, label in enumerate(classes)}
        return Answers(
            Coded(np.array([code[own] for own in self.labels], np.int32), np.array(classes)), classes
        )

    def spelled_as(self, classes: Iterable[object]) -> "Listing":
        """With the labels in the letter case and spacing of known classes, where that does not tell those apart."""
        known = list(classes)
        spelled = {_key(label): label for label in known if isinstance(label, str)}
        if self.written and len(spelled) < len(known):
            return Listing(self.files, self.written, self.notices[:-1])
        if self.labels is None or len(spelled) < len(known):
            return self
        return replace(self, labels=tuple(spelled.get(_key(name), name) for name in self.labels))


@dataclass(eq=False)
class _Folder:
    """A folder that has examples, in it or below it. `below` is its path, or () if it stands for some folders."""

    name: str
    place: str
    below: tuple[str, ...] = ()
    files: list[File] = field(default_factory=list)
    folders: list["_Folder"] = field(default_factory=list)

    def every_file(self) -> list[File]:
        return [*self.files, *(file for folder in self.folders for file in folder.every_file())]

    def unwrapped(self) -> "_Folder":
        """Past the lone folders that unpacking an archive leaves above the classes."""
        lone = not self.files and len(self.folders) == 1 and self.folders[0].folders
        return self.folders[0].unwrapped() if lone else self

    def splits(self) -> dict[str, "_Folder"]:
        """Subfolders by role. A folder called train that stands among cars and boats is a class."""
        plainest = sorted(self.folders, key=lambda folder: len(folder.name))  # test/ before hard_test/
        found = {role: folder for folder in reversed(plainest) if (role := role_of(folder.name))}
        if "train" in found and (found["train"].folders or len(found) == len(self.folders) > 1):
            return found
        rest = [folder for folder in self.folders if folder not in found.values()]
        names = {folder.name.casefold() for folder in rest}
        if any(folder.name.casefold() in names for split in found.values() for folder in split.folders):
            return found | {"train": replace(self, below=(), folders=rest)}  # cat/, dog/, test/cat/
        return {}

    @property
    def names(self) -> set[str]:
        """Of the subfolders, in lower case."""
        return {_key(folder.name) for folder in self.folders}

    def has_labels_for(self, train: "_Folder") -> bool:
        """A competition's test folder has no classes, or only one that stands in for them, as test/unknown/ does."""
        names = self.unwrapped().names
        if len(names) == 1 and names.isdisjoint(train.names):
            return not (train.folders and any(role_of(name) or _NO_CLASS.fullmatch(name) for name in names))
        return bool(names) or not train.folders

    def within(self, origin: Origin) -> Origin:
        """With all its files, such as the labels beside clips."""
        tops = {self.below} if self.below else {folder.below for folder in self.folders}
        depth = len(next(iter(tops)))
        start = depth if self.below else depth - 1
        files = (
            replace(file, below=file.below[start:]) for file in origin.files if file.below[:depth] in tops
        )
        return Origin(self.place, "folder", tuple(files))


def role_of(name: str) -> str | None:
    """What a folder of this name is for: train, test, val, dev or holdout."""
    return (match[1] or match[2]).lower().removeprefix("e") if (match := _SPLIT.fullmatch(name)) else None


def unlabelled(origin: Origin, wanted: Wanted) -> Listing:
    """Every example in or below the files and folders."""
    files, skipped = list[File](), list[str]()
    for part in origin.parts or (origin,):
        files += part.files if part.form == "file" else _tree(part, wanted, skipped).every_file()
    return Listing(tuple(files), None, _skipped(skipped))


def labelled(origin: Origin, wanted: Wanted) -> tuple[Listing, Listing | None]:
    """The examples to train on, and those of a test folder or else a validation folder, if there is one."""
    if origin.parts and all(part.form != "file" for part in origin.parts):
        trains, tests = zip(*(labelled(part, wanted) for part in origin.parts), strict=True)
        # Folders that share no class may be the classes themselves, as pets/* gives them.
        classes = [{name.casefold() for name in own.labels or ()} for own in trains]
        if all(classes) and len(set().union(*classes)) < sum(map(len, classes)):
            return _together(trains), _together(list(filter(None, tests))) if any(tests) else None
    if origin.form in ("file", "list"):
        return unlabelled(origin, wanted), None
    root = _tree(origin, wanted, skipped := list[str]()).unwrapped()
    notices = (*origin.notices, *_skipped(skipped))
    if not root.splits():
        return _listing(root, wanted, notices), None
    train, test, more = _sets(root, classes=True)
    return _listing(train, wanted, notices + more), _listing(test, wanted, ()) if test else None


def by_folders(origin: Origin, wanted: Wanted, known: Iterable[object] = ()) -> Listing:
    """The examples and the classes of a folder that is not split. A lone subfolder may be a `known` class."""
    root = _tree(origin, wanted, [])
    return _listing(root if root.names & {_key(str(own)) for own in known} else root.unwrapped(), wanted, ())


def parted(
    origin: Origin, wanted: Wanted, classes: bool, needs_test: bool = False
) -> tuple[Origin, Origin | None] | None:
    """See `Origin.splits`. With `needs_test`, a folder called train is a class unless one for tests is beside it."""
    root = _tree(origin, wanted, []).unwrapped()
    if len(splits := root.splits()) <= needs_test:
        return None
    # Of tables, rest/, training/ and stress_test/ are classes or sites.
    is_loose = splits["train"] in root.folders and splits["train"].name.lower() != "train"
    if wanted.noun == "tables" and is_loose and len(splits) < len(root.folders):
        return None
    train, test, notices = _sets(root, classes)
    return replace(train.within(origin), notices=notices), test.within(origin) if test else None


def _sets(root: _Folder, classes: bool) -> tuple[_Folder, _Folder | None, tuple[str, ...]]:
    splits = root.splits()
    train = splits["train"].unwrapped()
    usable = [splits[role] for role in ("test", "val", "dev", "holdout") if role in splits]
    test = next((split for split in usable if not classes or split.has_labels_for(train)), None)
    used = [splits["train"], *splits["train"].folders, test]
    unused = [f"{folder.name}/" for folder in root.folders if folder not in used]
    unused += [file.below[-1] for file in root.files if train.place != root.place]
    notices, test = left_out(unused), test and test.unwrapped()
    tested = test.names if test and classes else set()
    absent = [folder.name for folder in train.folders if _key(folder.name) not in tested]
    if absent and tested & train.names:
        notices += (f"The training folder has classes that the test folder lacks: {few(absent)}.",)
    return train, test, notices


def left_out(names: Sequence[str]) -> tuple[str, ...]:
    """The notice on what lies beside the training set and the test set, if anything does."""
    return (f"Left out {few(names)}: neither the training set nor the labelled test set.",) if names else ()


def _together(listings: Sequence[Listing]) -> Listing:
    """Several folders of classes as one. A class is spelled as in the first that has it."""
    files, labels, notices = list[File](), list[str](), list[str]()
    for listing in listings:
        files += listing.files
        labels += listing.spelled_as(dict.fromkeys(labels)).labels or ()
        notices += listing.notices
    return Listing(tuple(files), tuple(labels) if len(labels) == len(files) else None, tuple(notices))


def split_names(origin: Origin, wanted: Wanted) -> list[str]:
    """The names of the subfolders that a folder is split into, if it is."""
    root = _tree(origin, wanted, []).unwrapped() if origin.form == "folder" else _Folder("", "")
    return [folder.name for folder in root.splits().values()]


def _tree(origin: Origin, wanted: Wanted, skipped: list[str]) -> _Folder:
    folders: dict[tuple[str, ...], _Folder] = {(): _Folder("", origin.name)}

    def folder(below: tuple[str, ...]) -> _Folder:
        if below not in folders:
            above = folder(below[:-1])
            folders[below] = _Folder(below[-1], f"{above.place.rstrip('/')}/{below[-1]}", below)
            above.folders.append(folders[below])
        return folders[below]

    for file in origin.ordered:
        if file.visible and wanted.includes(file):
            folder(file.below[:-1]).files.append(file)
        else:
            skipped.append(next(filter(is_hidden, file.below), file.below[-1]) or f"{file.below[-2]}/")
    if len(folders) == 1 and not folders[()].files:
        found = f", only {few(skipped)}" if skipped else ""
        raise DataError(
            f"{origin.name} holds no {wanted.noun}{found}. Give a folder of files such as {wanted.formats}."
        )
    return folders[()]


def _skipped(names: list[str]) -> tuple[str, ...]:
    what = "file or folder" if len(names) == 1 else "files or folders"
    return (f"Skipped {len(names):,} hidden or stray {what}: {few(names)}.",) if names else ()


def _listing(root: _Folder, wanted: Wanted, notices: tuple[str, ...]) -> Listing:
    if not root.folders:
        return Listing(tuple(root.files), None, notices)
    # An archive that was packed twice, or unpacked into itself, leaves the classes once more among themselves.
    names, nested = root.names, [own for own in root.folders if own.folders]
    if len(names) > 2 and len(nested) == 1 and nested[0].names == names - {_key(nested[0].name)}:
        root = replace(root, folders=[own for own in root.folders if own not in nested])
        notices += (f"Left out {nested[0].name}/, which is no class: it has folders named as the others.",)
    notices += _nesting(root)
    rows = [(file, folder.name) for folder in root.folders for file in folder.every_file()]
    if root.files and (len(root.folders) == 1 or len(root.files) > len(rows)):
        notice = (
            f"{wanted.noun.capitalize()} lie both in {root.place} and in its subfolders, so none has a class."
        )
        return Listing(tuple(root.every_file()), None, (*notices, notice))
    if len(root.folders) > MAX_CLASSES:
        raise DataError(
            f"{root.place} has {len(root.folders):,} class folders; the limit is {MAX_CLASSES:,}."
        )
    if loose := [file.below[-1] for file in root.files]:
        notices += (
            f"Skipped {len(loose):,} of the {wanted.noun} for being in no class folder: {few(loose)}.",
        )
    # macOS stores an accent as a letter of its own, and other systems do not.
    labels = tuple(unicodedata.normalize("NFC", name) for _, name in rows)
    files, counts = tuple(file for file, _ in rows), Counter(labels)
    ranked = sorted(counts, key=lambda name: (name != tidy(name), -counts[name]))
    usual = {_key(name): name for name in reversed(ranked)}
    if others := [f"{name}/ as {usual[_key(name)]}/" for name in counts if name != usual[_key(name)]]:
        notices += (f"Folders that differ only in letter case or spaces are one class. Took {few(others)}.",)
        return Listing(files, tuple(usual[_key(name)] for name in labels), notices, labels)
    return Listing(files, labels, notices)


def _key(name: str) -> str:
    """What the spellings of a class folder's name have in common."""
    return tidy(name).casefold()


def _nesting(root: _Folder) -> tuple[str, ...]:
    """Class folders that all have the same subfolders may be people, sites or folds, or be split within."""
    first, *others = root.folders
    if (
        not others
        or len(first.names) < 2
        or any(own.files or own.names != first.names for own in root.folders)
    ):
        return ()
    advice = "If they are the classes, move them to the top."
    if all(map(role_of, first.names)):
        advice = "To keep that split, move them above the classes."
    inner = few(f"{own.name}/" for own in first.folders)
    return (f"Every class folder has {inner}, which are read as one. {advice}",)
