"""A listing of pictures, here or at a URL, of which some at a time are brought to hand."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lamella.data.images.decode import SUFFIXES
from lamella.data.images.listing import MAX_FILES, Listing
from lamella.data.streams.places import File, fetch, find_files, is_url
from lamella.errors import DataError, LamellaError
from lamella.files import StrPath


class Album(NamedTuple):
    """For remote pictures, `files` has each one's file, and the listing's paths lead nowhere."""

    listing: Listing
    files: tuple[File, ...] = ()

    def unlabelled(self) -> "Album":
        """The same pictures without their classes."""
        return Album(Listing(self.listing.paths, None, self.listing.notices), self.files)

    def names(self, rows: slice) -> list[str]:
        """The URLs of some of the remote pictures."""
        return [file.name for file in self.files[rows]]

    @contextlib.contextmanager
    def fetched(self, rows: slice) -> Iterator[Listing]:
        """Some of the pictures. Remote ones are in the temporary folder meanwhile."""
        labels = self.listing.labels and self.listing.labels[rows]
        if not self.files:
            yield Listing(self.listing.paths[rows], labels)
            return
        with tempfile.TemporaryDirectory(prefix="lamella-") as folder:
            files = list(self.files[rows])
            copies = [
                Path(folder, f"{row}{path.suffix}") for row, path in enumerate(self.listing.paths[rows])
            ]
            fetch(files, copies)
            with _naming({str(copy): file.name for copy, file in zip(copies, files, strict=True)}):
                yield Listing(tuple(copies), labels)


def are_pictures(url: str) -> bool:
    """Whether a remote place holds pictures rather than tables. They often come with a text file each."""
    names = [file.path for file in find_files(url)[0]]
    return 4 * sum(map(_is_picture, names)) >= len(names) > 0


def find_albums(source: StrPath, find: Callable[[StrPath], tuple[Listing | None, ...]]) -> list[Album]:
    """The listings that `find` gives for a folder, or would give for a copy of a remote one."""
    if not is_url(source):
        return [Album(listing) for listing in find(source) if listing]
    files = find_files(source)[0]
    if len(files) > MAX_FILES:
        raise DataError(f"Reading {source} passes the limit of {MAX_FILES:,} files. Give a smaller folder.")
    # Empty files of the same names stand in, so that there is one set of rules for classes and splits.
    with tempfile.TemporaryDirectory(prefix="lamella-") as folder, _naming({folder: str(source)}) as named:
        found = {}
        for file in files:
            if _is_picture(file.path) and ".." not in file.below:
                path = Path(folder, *(file.below or [PurePosixPath(file.path).name]))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
                found[path] = file
        return [
            Album(
                Listing(x.paths, x.labels, tuple(map(named, x.notices))),
                tuple(map(found.__getitem__, x.paths)),
            )
            for x in find(folder)
            if x
        ]


def _is_picture(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in SUFFIXES


@contextlib.contextmanager
def _naming(names: dict[str, str]) -> Iterator[Callable[[str], str]]:
    """Have messages name the originals, and not their copies."""

    def named(text: str) -> str:
        for copy, original in names.items():
            text = text.replace(copy, original.rstrip("/"))
        return text

    try:
        yield named
    except LamellaError as error:
        raise type(error)(named(str(error))) from error.__cause__
