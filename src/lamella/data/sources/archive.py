"""A zip or a tar of a folder, as that folder's files."""

import io
import lzma
import shutil
import tarfile
import tempfile
import weakref
import zipfile
from functools import partial
from pathlib import Path
from typing import IO

from lamella.data.binary import check_unpacking, worded
from lamella.data.sources.files import File, check_count
from lamella.errors import DataError

_OF_WORKBOOKS = {"[Content_Types].xml", "mimetype", "xl/workbook.xml"}
_SMALL_BYTES = 1 << 16
_OTHER_PACKING = (b"BZh", b"\xfd7zXZ")


def members(file: File) -> list[File] | None:
    """The files in an archive, or None if this is no archive. A workbook is none, though it is a zip."""
    start = file.start()
    if start.startswith(b"PK\x03\x04"):
        return _zipped(file)
    if start[257:262] == b"ustar" or (start.startswith(_OTHER_PACKING) and ".t" in file.name.lower()[-8:]):
        return _tarred(file)
    return None


def _zipped(file: File) -> list[File] | None:
    """Members are read where they lie."""
    with worded(file.name):
        try:
            archive = zipfile.ZipFile(file.opener() if file.opener else file.name)
        except zipfile.BadZipFile:
            if file.suffix == ".zip":
                raise
            return None
        except (NotImplementedError, ValueError) as error:  # A version or a name that makes no sense.
            raise zipfile.BadZipFile(error) from error
    if _OF_WORKBOOKS.intersection(archive.namelist()):
        archive.close()
        return None
    entries = [entry for entry in archive.infolist() if entry.filename and not entry.is_dir()]
    check_count(len(entries), file.name)
    check_unpacking(file.size or 0, sum(entry.file_size for entry in entries), file.name)

    def member(entry: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return archive.open(entry) if entry.file_size > _SMALL_BYTES else io.BytesIO(archive.read(entry))
        except RuntimeError as error:  # Encrypted, or packed in a way that zipfile lacks.
            raise DataError(f"Cannot unpack {file.name}: {error}. Unpack it yourself.") from error
        except ValueError as error:
            raise zipfile.BadZipFile(error) from error

    found = [
        File(
            f"{file.name}/{name}",
            _parts(name),
            entry.file_size,
            partial(member, entry),
            entry.file_size > _SMALL_BYTES,
        )
        for entry, name in zip(entries, map(_zipped_name, entries), strict=True)
    ]
    return sorted(found, key=lambda one: one.below)


def _zipped_name(entry: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so, and zipfile then takes them for code page 437."""
    try:
        return entry.filename if entry.flag_bits & 0x800 else entry.filename.encode("cp437").decode()
    except UnicodeError:
        return entry.filename


def _tarred(file: File) -> list[File]:
    """A packed tar can only be read in order, so its members are copied out, under numbers and never their names.

    Small ones share a file, since making and deleting one for each takes longer than all else.
    """
    folder, found, total = tempfile.mkdtemp(prefix="lamella-"), {}, 0

    def copy(number: int, start: int = 0, size: int | None = None) -> IO[bytes]:
        if size is None:
            return Path(folder, str(number)).open("rb")
        with open(f"{folder}/small", "rb", buffering=0) as small:  # noqa: PTH123 (speed)
            small.seek(start)
            return io.BytesIO(small.read(size))

    weakref.finalize(copy, shutil.rmtree, folder, ignore_errors=True)  # With the last of the files.
    try:
        with (
            file.opened() as stream,
            tarfile.open(fileobj=stream) as archive,
            Path(folder, "small").open("wb") as small,
        ):
            for number, entry in enumerate(archive):
                check_count(number, file.name)
                is_file = entry.isfile() or entry.islnk() or entry.issym()
                if not is_file or (content := archive.extractfile(entry)) is None:
                    continue
                size = entry.size if entry.isfile() else content.seek(0, 2)
                check_unpacking(file.size or 0, total := total + size, file.name)
                content.seek(0)
                if size <= _SMALL_BYTES:
                    opener = partial(copy, number, small.tell(), small.write(content.read()))
                else:
                    opener = partial(copy, number)
                    with Path(folder, str(number)).open("wb") as out:
                        shutil.copyfileobj(content, out)
                below = _parts(entry.name)
                found[below] = File(f"{file.name}/{'/'.join(below)}", below, size, opener)
    except (tarfile.TarError, lzma.LZMAError, KeyError) as error:  # The last is a link to nothing.
        raise DataError(
            f"{file.name} is damaged or cut short ({error}). Copy or download it again."
        ) from error
    return [found[below] for below in sorted(found)]


def _parts(name: str) -> tuple[str, ...]:
    parts = name.replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("unnamed",)
