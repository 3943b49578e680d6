"""A file wherever it lies, and the files in a folder, under a glob or at a URL."""

import contextlib
import glob
import gzip
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast
from urllib.parse import unquote, urlsplit

from lamella import system
from lamella.data.binary import worded
from lamella.errors import DataError, FileError, LamellaError, public_name, require
from lamella.files import StrPath, expanded

MAX_FILES = 2_000_000
_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_DIGITS = re.compile(r"(\d+)")
_WILDCARD = re.compile(r"[*?\[]")
_SYSTEM_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
_START = 1024


@dataclass(frozen=True, eq=False, slots=True)
class File:
    """A file on this machine, in an archive or on a server.

    name: how messages name it. A URL's holds no password or token.
    below: its folders and its own name under the source; () if it is the source. An empty or hidden folder is
        listed too, with "" as its last part.
    opener: gives its bytes, unless `name` is its path.
    slow: it is costly to open again, or to seek in.
    suffix: in lower case.
    visible: it is a file, not an empty folder's entry, with nothing hidden on the way to it.
    """

    name: str
    below: tuple[str, ...] = ()
    size: int | None = None
    opener: Callable[[], IO[bytes]] | None = None
    slow: bool = False
    suffix: str = field(init=False)
    visible: bool = field(init=False)

    def __post_init__(self) -> None:
        own = self.below[-1] if self.below else self.name
        object.__setattr__(self, "suffix", sys.intern(os.path.splitext(own)[1].lower()))  # noqa: PTH122 (speed)
        object.__setattr__(self, "visible", self.below[-1:] != ("",) and not any(map(is_hidden, self.below)))

    @classmethod
    def at(cls, path: StrPath) -> "File":
        """A path on this machine."""
        facts = _facts(path := expanded(path))
        return cls(str(path), (), facts.st_size if facts else None)

    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """Its bytes. Whatever goes wrong with reading or unpacking them is worded."""
        with worded(self.name), self.opener() if self.opener else open(self.name, "rb") as stream:  # noqa: PTH123 (speed)
            yield stream

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """As `opened`, with any gzip undone."""
        with self.opened() as stream:
            packed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if packed else stream

    def start(self) -> bytes:
        """Its first kilobyte, unpacked."""
        with self.unpacked() as stream:
            return stream.read(_START)

    def is_blank(self) -> bool:
        """Spark writes a part for a partition without rows, which is not of size 0 if it is gzipped."""
        start = self.start()
        return len(start) < _START and not start.removeprefix(b"\xef\xbb\xbf").strip()

    def at_hand(self) -> "File":
        """Itself or, if it is slow, a temporary copy that lasts as long as the result."""
        if not self.slow:
            return self
        with self.opened() as stream:
            copy = tempfile.NamedTemporaryFile(prefix="lamella-")  # noqa: SIM115 (the opener holds it)
            shutil.copyfileobj(stream, copy)
            copy.flush()
        return replace(self, size=copy.tell(), opener=lambda: system.open_temporary(copy.name), slow=False)


def is_url(source: object) -> bool:
    """Whether a source is to be reached through fsspec."""
    return isinstance(source, str) and bool(_URL.match(source))


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the system's, or a lock of a spreadsheet that is open."""
    return name.startswith((".", "~$")) or name.casefold() in _SYSTEM_FOLDERS


def natural(name: str) -> tuple[tuple[str | int, ...], str]:
    """A key that sorts names as people do: 2 before 10."""
    parts: list[Any] = _DIGITS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return tuple(parts), name


def files_in(folder: Path) -> list[File]:
    """Every file in or below a folder, in order of their names. Links are followed, but not in a circle."""
    found: list[File] = []

    def walk(path: str, below: tuple[str, ...], above: tuple[str, ...]) -> None:
        try:
            with os.scandir(path) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            raise FileError(f"Cannot read the folder {path}: {error.strerror}.") from error
        check_count(len(found) + len(entries), folder)
        if below and not entries:
            found.append(File(path, (*below, "")))
        for entry in entries:
            name = entry.path.removeprefix(os.curdir + os.sep)
            if (facts := _facts(entry)) is None or not stat.S_ISDIR(facts.st_mode):
                found.append(File(name, (*below, entry.name), facts.st_size if facts else None))
            elif is_hidden(entry.name) or (real := os.path.realpath(entry)) in above:
                found.append(File(name, (*below, entry.name, "")))
            else:
                walk(name, (*below, entry.name), (*above, real))

    walk(str(folder), (), (os.path.realpath(folder),))
    return found


def check_count(count: int, source: object) -> None:
    """Refuse more files than the limit."""
    if count > MAX_FILES:
        raise DataError(f"Reading {source} passes the limit of {MAX_FILES:,} files. Give a smaller folder.")


def _facts(path: Path | os.DirEntry[str]) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:  # Opening it will say why.
        return None


def files_matching(pattern: str) -> list[File]:
    """The files that a glob finds, and those in the folders that it finds."""
    found = []
    tops = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207 (the pattern may be absolute)
    for top in sorted(
        tops, key=Path.as_posix
    ):  # The order decides the split, so it is the same on any system.
        found += files_in(top) if top.is_dir() else [File.at(top)]
    root = _fixed_folder(pattern)
    unique = {file.name: file for file in found if file.below[-1:] != ("",)}
    return [
        replace(file, below=Path(os.path.relpath(name, root or ".")).parts) for name, file in unique.items()
    ]


def _fixed_folder(pattern: str) -> str:
    """The part of a glob before the name that has its first wildcard."""
    return _WILDCARD.split(pattern)[0].rpartition("/")[0]


def files_at(url: str) -> tuple[list[File], bool]:
    """The files at or below a URL, and whether a glob chose them."""
    fsspec = require("fsspec", "remote", f"Reading {public_name(url)}")
    http, shown = url.lower().startswith("http"), public_name(url)
    with _reaching(url):
        remote, pattern = fsspec.core.url_to_fs(url)
        # Neither a password, a query nor a host such as [::1] holds wildcards.
        if chosen := bool(_WILDCARD.search(urlsplit(shown).path if http else public_name(f"fs://{pattern}"))):
            found = remote.glob(pattern, detail=True)
        else:
            facts = remote.info(pattern)
            # Over HTTP a folder is a page of links, and listing a file would download it in search of some.
            if facts["type"] == "file" and facts.get("mimetype") != "text/html":
                return [
                    File(shown, (), facts.get("size"), partial(_fetched, remote, pattern, url), True)
                ], False
            found = remote.find(pattern, detail=True)
    check_count(len(found), shown)
    root, files = _fixed_folder(pattern) if chosen else pattern.rstrip("/"), []
    for path, facts in sorted(found.items()):
        rest, name = path.removeprefix(root), str(remote.unstrip_protocol(path))
        below = PurePosixPath((unquote(re.sub(r"\?.*", "?", rest)) if http else rest).lstrip("/")).parts
        if facts.get("type") == "file" and below and ".." not in below:
            fetch = partial(_fetched, remote, path, name)
            files.append(File(public_name(name), below, facts.get("size"), fetch, True))
    return files, chosen


def _fetched(remote: Any, path: str, name: str) -> IO[bytes]:
    descriptor, copy = tempfile.mkstemp(prefix="lamella-")
    os.close(descriptor)
    try:
        with _reaching(name):
            remote.get_file(path, copy)
    except BaseException:
        with contextlib.suppress(OSError):
            Path(copy).unlink()
        raise
    return system.open_temporary(copy, last=True)


@contextlib.contextmanager
def _reaching(place: str) -> Iterator[None]:
    try:
        yield
    except LamellaError:
        raise
    except Exception as error:  # Each of fsspec's back ends has errors of its own.
        said = f"Cannot read {place}: {type(error).__name__}: {error}".replace(place, public_name(place))
        raise FileError(said) from None  # A traceback would show the cause, and that holds the whole URL.
