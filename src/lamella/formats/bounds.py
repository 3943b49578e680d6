"""What every reader holds a zip or a text to, so that a small file cannot ask for much time or memory."""

import io
import math
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lamella.errors import FileError, ModelFileError
from lamella.files import StrPath, expanded, unpacks_too_far
from lamella.graph.value import MAX_VALUES

if TYPE_CHECKING:
    from zipfile import ZipFile

MAX_INDEX_BYTES = 256 << 10
MAX_JSON_BYTES = 64 << 20
MAX_JSON_ITEMS = 4_000_000
MAX_DEPTH = 32
_MOST_FILE_BYTES = 8 * MAX_VALUES + 1024  # The largest network in doubles, with a header.


class _File(io.BufferedReader):
    """zipfile has no limit on an archive's index, but takes it in one read."""

    longest_read: float = math.inf

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > self.longest_read:
            raise ValueError(f"its index has {size:,} bytes, and the limit is {MAX_INDEX_BYTES:,}")
        return super().read(size)


def open_file(path: StrPath) -> _File:
    """A file for reading, or FileError."""
    try:
        return _File(io.FileIO(expanded(path)))
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error


def read_file(path: StrPath, limit: int = _MOST_FILE_BYTES) -> bytes:
    """A file's bytes. One of more than `limit` is refused unread."""
    with open_file(path) as file:
        if (size := os.fstat(file.fileno()).st_size) > limit:
            raise ModelFileError(f"{path} has {size:,} bytes, and the limit is {limit:,}.")
        refuse_pointer(data := file.read(size), path)
        return data


def start_of(path: StrPath, count: int) -> bytes:
    """A file's first bytes."""
    with open_file(path) as file:
        return file.read(count)


def looks_like_yaml(start: str) -> bool:
    """Whether a text begins, after any comments, as YAML does and neither TOML nor JSON can."""
    return bool(re.match(r"""(?:\s|#.*+)*+(?:---|%YAML|- |["']?\w++["']? *+:)""", start))


def refuse_pointer(start: bytes, name: object) -> None:
    """Refuse the few lines that Git keeps in place of a large file."""
    if start.startswith(b"version https://git-lfs."):
        raise ModelFileError(
            f"{name} is a Git LFS pointer, not the file itself. Fetch the file with `git lfs pull`, or download it."
        )


@contextmanager
def open_zip(path: StrPath) -> Iterator["ZipFile"]:
    """Yield an archive. Whatever zipfile raises on a broken one becomes a ValueError."""
    from zipfile import BadZipFile, ZipFile

    with open_file(path) as file:
        try:
            file.longest_read = MAX_INDEX_BYTES
            with ZipFile(file) as archive:
                file.longest_read = math.inf
                yield archive
        except (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError) as error:
            raise ValueError(str(error) or "it ends too soon") from error


def member_names(path: StrPath) -> list[str] | None:
    """None for a file that is not a whole zip."""
    try:
        with open_zip(path) as archive:
            return archive.namelist()
    except ValueError:
        return None


def read_member(archive: "ZipFile", name: str, expected: int = 0) -> bytes:
    """A member's bytes, or ValueError. Up to `expected` of them may be packed to any degree."""
    from zipfile import ZIP_DEFLATED, ZIP_STORED

    if name not in archive.namelist():
        raise ValueError(f"it lacks {name}")
    info = archive.getinfo(name)
    if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # zipfile unpacks the others without any bound.
        raise ValueError(f"{name} is packed by another method than deflate")
    assert archive.fp
    packed = min(info.compress_size, archive.fp.seek(0, os.SEEK_END))
    if unpacks_too_far(packed, info.file_size - expected):
        raise ValueError(
            f"{name} claims {info.file_size:,} bytes, from only {packed:,}. "
            "If the file is genuine, zip it again without compression"
        )
    if name.endswith(".json") and info.file_size > MAX_JSON_BYTES:
        raise ValueError(f"{name} claims {info.file_size:,} bytes, and the limit is {MAX_JSON_BYTES:,}")
    with archive.open(info) as member:
        return member.read(info.file_size + 1)


def check_json_size(text: bytes) -> None:
    """Raise ValueError for JSON that is too large to parse. An item takes twenty times its bytes in memory."""
    if len(text) > MAX_JSON_BYTES or sum(map(text.count, (b",", b"[", b"{"))) > MAX_JSON_ITEMS:
        raise ValueError(
            f"its JSON is over the limit of {MAX_JSON_BYTES:,} bytes or {MAX_JSON_ITEMS:,} items"
        )


def check_depth(plain: Any, most: int = MAX_DEPTH) -> None:
    """Raise ValueError for lists and dicts that are nested so deeply that walking them could overflow the stack."""
    level = [plain]
    for _ in range(most + 1):
        holders = {id(item): item for item in level if isinstance(item, (dict, list, tuple))}
        if not holders:
            return
        level = [
            item for held in holders.values() for item in (held.values() if isinstance(held, dict) else held)
        ]
    raise ValueError(f"it is nested too deeply, past {most} levels")
