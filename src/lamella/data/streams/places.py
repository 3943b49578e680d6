"""The files in a folder, under a glob or at a URL."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from lamella.errors import FileError, LamellaError, require
from lamella.files import StrPath, expanded

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[]")


class File(NamedTuple):
    """below: its folders and name under the source, or () if it is the source. remote: its fsspec file system."""

    path: str
    below: tuple[str, ...]
    size: int | None
    remote: Any = None

    @property
    def name(self) -> str:
        """How messages name it."""
        return str(self.remote.unstrip_protocol(self.path)) if self.remote else self.path


def is_url(source: object) -> bool:
    """Whether a source is to be reached through fsspec."""
    return isinstance(source, str) and bool(_URL.match(source))


def find_files(source: StrPath) -> tuple[list[File], bool]:
    """Every file, in order of their names, and whether a glob chose them."""
    text, remote = os.fspath(source), None
    if is_url(text):
        fsspec = require("fsspec", "remote", f"Reading {text}")
        with _reaching(text):
            remote, pattern = fsspec.core.url_to_fs(text)
            sizes = _remote_sizes(remote, pattern)
    else:
        pattern = expanded(text).as_posix()
        tops = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)  # noqa: PTH110, PTH207
        with _reaching(text):
            sizes = {path.as_posix(): path.stat().st_size for top in tops for path in _files_in(Path(top))}
    if pattern in sizes:
        return [File(pattern, (), sizes[pattern], remote)], True
    stem = pattern if any(name.startswith(f"{pattern}/") for name in sizes) else _WILDCARD.split(pattern)[0]
    root = stem if stem == pattern else stem.rpartition("/")[0]
    spelled = unquote if text.lower().startswith("http") else str
    files = [
        File(name, PurePosixPath(spelled(name.removeprefix(root)).lstrip("/")).parts, sizes[name], remote)
        for name in sorted(sizes)
    ]
    return [file for file in files if file.below], stem != pattern


def fetch(files: list[File], copies: list[Path]) -> None:
    """Copy files of one remote place, several at once where its back end can."""
    from concurrent.futures import ThreadPoolExecutor

    def copy(file: File, path: Path) -> None:
        with _reaching(file.name):
            file.remote.get_file(file.path, str(path))

    with ThreadPoolExecutor(8 if files[0].remote.async_impl else 1) as pool:
        list(pool.map(copy, files, copies))


def _remote_sizes(remote: Any, pattern: str) -> dict[str, int | None]:
    if "*" in pattern or (_WILDCARD.search(pattern) and not pattern.lower().startswith("http")):
        found = remote.glob(pattern, detail=True)
    else:
        facts = remote.info(pattern)
        # Over HTTP a folder is a page of links, and listing a file would download it in search of some.
        is_file = facts["type"] == "file" and facts.get("mimetype") != "text/html"
        found = {pattern: facts} if is_file else remote.find(pattern, detail=True)
    return {name: facts.get("size") for name, facts in found.items() if facts.get("type") == "file"}


def _files_in(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Unlike `rglob`, this passes over no link to a folder, and no folder that cannot be read."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in above:
        for child in path.iterdir():
            if child.exists() or not child.name.startswith((".", "_")):
                yield from _files_in(child, (*above, real))


@contextlib.contextmanager
def _reaching(place: str) -> Iterator[None]:
    try:
        yield
    except LamellaError:
        raise
    except Exception as error:  # Each of fsspec's back ends has errors of its own.
        raise FileError(f"Cannot read {place}: {type(error).__name__}: {error}") from error
