"""Which files the names in a table stand for."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lamella.data.cells import words
from lamella.data.sources.files import File

_NUMBER = re.compile(r"0*(\d+)(?:\.0)?", re.ASCII)
_OF_NAMES = re.compile(r"\b(?:file|image|img|picture|photo|video|clip|path)")


def names_files(column: str) -> bool:
    """Whether a column's name suggests that it holds the names of files."""
    return bool(_OF_NAMES.search(words(column)))


class Name(NamedTuple):
    """A path in parts. `key` is what all its spellings share: no suffix, letter case or leading zeros."""

    folders: tuple[str, ...]
    stem: str
    suffix: str
    key: str

    @classmethod
    def of(cls, path: str, suffixes: Iterable[str]) -> "Name":
        """Any other ending is part of the stem, since ids may hold dots."""
        *folders, last = re.split(r"[/\\]", unicodedata.normalize("NFC", path.strip()))
        stem, suffix = os.path.splitext(last)  # noqa: PTH122 (speed)
        stem, suffix = (stem, suffix) if suffix.lower() in suffixes else (last, "")
        key = number[1] if (number := _NUMBER.fullmatch(stem)) else stem.casefold()
        return cls(tuple(name.casefold() for name in folders if name.strip(".")), stem, suffix, key)


class Index:
    """Files by their names. A table may give them any of the `suffixes`, as it does once they are converted."""

    def __init__(self, files: Sequence[File], suffixes: Iterable[str]) -> None:
        self._files, self._suffixes = files, {*suffixes, *(file.suffix for file in files)}
        self._names = [Name.of(file.name, self._suffixes) for file in files]
        # By folder too, since thousands of folders may each have a 1.jpg. "" is the source's own, and None any.
        self._at = defaultdict[tuple[str, str | None], list[int]](list)
        for at, name in enumerate(self._names):
            for folder in (None, name.folders[-1] if files[at].below[1:] and name.folders else ""):
                self._at[name.key, folder].append(at)

    def matches(self, cells: Sequence[str]) -> dict[int, list[int]]:
        """For each row that names a file, the files that fit best: one, unless the name is ambiguous."""
        names = [Name.of(cell, self._suffixes) for cell in cells]
        return self._matches(names, renamed=False) or self._matches(names, renamed=True)

    def has_suffix(self, cell: str) -> bool:
        """Whether it ends as these files may, which no id does by chance."""
        return bool(Name.of(cell, self._suffixes).suffix)

    def is_elsewhere(self, cell: str, at: int) -> bool:
        """Whether a name puts its file in another folder than the one that it is in."""
        return not self._fit(Name.of(cell, self._suffixes), at, renamed=False)

    def _matches(self, names: list[Name], renamed: bool) -> dict[int, list[int]]:
        """renamed: the source itself is called otherwise in the table, so only the folders within it count."""
        found, closest = {}, dict[int, tuple[int, ...]]()
        for name in set(names):
            folders = (name.folders[-1], "") if name.folders else (None,)
            near = (at for folder in folders for at in self._at.get((name.key, folder), ()))
            if fits := {at: fit for at in near if (fit := self._fit(name, at, renamed))}:
                best = max(fits.values())
                found[name] = best, [at for at, fit in fits.items() if fit == best]
                closest |= {at: max(best, closest.get(at, best)) for at in found[name][1]}
        # Of the rows 1.png and 1.jpg, the second is not about the file 1.png.
        kept = {name: some for name, (fit, some) in found.items() if any(fit == closest[at] for at in some)}
        return {row: kept[name] for row, name in enumerate(names) if name in kept}

    def _fit(self, name: Name, at: int, renamed: bool) -> tuple[int, ...]:
        own = self._names[at]
        depth = len(self._files[at].below) - 1 if renamed else len(own.folders)
        pairs = list(zip(name.folders[::-1], own.folders[::-1][: max(depth, 0)], strict=False))
        if any(given != real for given, real in pairs):
            return ()
        return len(pairs), name.stem == own.stem, name.suffix.lower() in ("", own.suffix.lower())
