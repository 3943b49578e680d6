"""Writing a file so that the old one stays whole until the new one is complete, and a bound on unpacking."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lamella import system
from lamella.errors import FileError

StrPath = str | os.PathLike[str]

MAX_EXPANSION = 100
EXPANSION_ALLOWANCE = 16 << 20


def expanded(path: StrPath) -> Path:
    """`path` with a leading ~ as the home folder. A name such as ~$book.xlsx, which is no user's, stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for such a name)


def unpacks_too_far(packed: int, unpacked: int) -> bool:
    """Whether so many bytes grow by more than real data does, as in a file made to exhaust memory."""
    return unpacked > packed * MAX_EXPANSION + EXPANSION_ALLOWANCE


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` once the block has ended without error.

    A link stays a link, and a file keeps its permissions. A pipe or a device is written directly.
    """
    with _worded(path):
        old = _status_if_writable(path)
        if old and not stat.S_ISREG(old.st_mode):
            with expanded(path).open("wb") as stream:
                yield stream
            return
        target = expanded(path).resolve()
        with _part_beside(target) as file:
            if old:
                system.copy_permissions(old, file)
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            system.replace(Path(file.name), target)


def check_writable(path: StrPath) -> None:
    """Raise now what writing `path` would raise later, as far as that can be known."""
    with _worded(path):
        old = _status_if_writable(path)
        if old is None or stat.S_ISREG(old.st_mode):
            with _part_beside(expanded(path).resolve()) as file:
                file.write(b"\0")  # A full disk still takes an empty file.


@contextmanager
def _worded(path: StrPath) -> Iterator[None]:
    try:
        yield
    except (FileError, BrokenPipeError):
        raise
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from error


def _status_if_writable(path: StrPath) -> os.stat_result | None:
    """That of the file that is there now. Renaming would get past its write protection, so that is checked."""
    try:
        status = expanded(path).stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError("it is a folder")
    if not system.may_write(expanded(path)):
        raise OSError("it is read-only")
    return status


@contextmanager
def _part_beside(target: Path) -> Iterator[BinaryIO]:
    part = target.with_name(f".lamella-{os.urandom(6).hex()}.part")
    file = part.open("xb")
    try:
        with file:
            yield file
    finally:
        part.unlink(missing_ok=True)
