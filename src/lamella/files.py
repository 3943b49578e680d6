"""Writing a file so that the old one stays whole until the new one is complete."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lamella.errors import FileError

StrPath = str | os.PathLike[str]


def expanded(path: StrPath) -> Path:
    """`path` with a leading ~ as the home folder. A name such as ~$book.xlsx, which is no user's, stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for such a name)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` once the block has ended without error."""
    target = expanded(path).resolve()
    temporary = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        file = temporary.open("xb")
        try:
            with file:
                if target.exists():
                    temporary.chmod(target.stat().st_mode & 0o7777)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_writable(path: StrPath) -> None:
    """Raise now what writing `path` would raise later, as far as that can be known."""
    import tempfile

    target = expanded(path).resolve()
    if target.is_dir():
        raise FileError(f"Cannot write {path}: it is a folder.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from error
