"""What the readers of binary files share: opening them, and the limit on what they hold."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from io import BufferedReader

from lamella.errors import DataError, FileError
from lamella.files import StrPath, expanded, unpacks_too_far

MAX_BYTES = 8 << 30


@contextmanager
def opened(path: StrPath) -> Iterator[BufferedReader]:
    """Yield a file on this machine for reading."""
    with worded(path), expanded(path).open("rb") as file:
        yield file


@contextmanager
def worded(path: object) -> Iterator[None]:
    """Word whatever goes wrong with reading a file, or with unpacking it."""
    try:
        yield
    except (EOFError, BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged or cut short ({error}). Copy or download it again.") from error
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from error


def check_unpacking(packed: int, unpacked: int, what: object) -> None:
    """Refuse a file that would grow by more than real data does, before it is unpacked."""
    if unpacks_too_far(packed, unpacked):
        raise DataError(
            f"{what} claims to unpack from {packed:,} bytes to {unpacked:,}, which is more than real data does. "
            "If it is genuine, unpack it or save it without compression."
        )


def check_size(
    shape: tuple[int, ...], itemsize: int, what: object, advice: str = "Use a part of it."
) -> None:
    """Refuse an array past the limit, before it is allocated."""
    size = math.prod(shape) * itemsize
    if size > MAX_BYTES:
        raise DataError(
            f"{what} would make an array of shape {shape}, which is {size / 2**30:,.1f} GiB; "
            f"the limit is {MAX_BYTES >> 30} GiB. {advice}"
        )
