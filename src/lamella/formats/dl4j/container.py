"""The files of a DL4J model: one zip, or the JSON and the parameters side by side."""

import zlib
from dataclasses import dataclass, field

from lamella.errors import FileError, ModelFileError, SpecError
from lamella.files import StrPath, expanded

CONFIGURATION = "configuration.json"
PARAMETERS = "coefficients.bin"
STATE = "updaterState.bin"
NORMALIZER = "normalizer.bin"
# What Lamella knows of a model and DL4J has no place for, such as class names. DL4J passes it over.
DESCRIPTION = "lamella.json"

_MOST_JSON_BYTES = 64 << 20
_MOST_EXPANSION = 1032  # Deflate's own limit, which an untrained model's updater state comes close to.


@dataclass(frozen=True)
class Members:
    """The parts that are read, by their names in a zip, and the `names` of all that there are."""

    parts: dict[str, bytes]
    names: list[str] = field(default_factory=list)


def read_file(path: StrPath, limit: int = -1) -> bytes:
    """A file's bytes, or its first `limit`."""
    try:
        with expanded(path).open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error


def is_model(path: StrPath) -> bool:
    """Whether a file is a zip with DL4J's configuration in it, or that configuration by itself."""
    from zipfile import BadZipFile, ZipFile

    if _is_json(path):
        start = read_file(path, _MOST_JSON_BYTES)
        return b'"confs"' in start or b'"networkInputs"' in start
    if _is_array(read_file(path, 256)):
        raise ModelFileError(
            f"{path} holds a DL4J array or normaliser, not a model. Open the zip or the JSON, and name this "
            "file with params= (--params) or normalizer= (--normalizer)."
        )
    try:
        with ZipFile(expanded(path)) as archive:
            return CONFIGURATION in archive.namelist()
    except (BadZipFile, OSError, ValueError, RuntimeError):
        # A zip's index is at its end, so a truncated one has only its first member's name to go by.
        return any(name.encode() in read_file(path, 64) for name in (CONFIGURATION, PARAMETERS))


def _is_array(start: bytes) -> bool:
    marks = (b"\0\4HEAP", b"\0\7JAVACPP", b"\0\x0aLONG_SHAPE", b"\0\x10MIXED_DATA_TYPES", b"\0\x0aNORMALIZER")
    return start.startswith(b"\0") and any(mark in start for mark in marks)


def _is_json(path: StrPath) -> bool:
    return read_file(path, 256).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def open_model(path: StrPath, params: StrPath | None) -> Members:
    """A zip's members. `params` is the file beside a JSON one, and takes the place of a zip's own."""
    beside = {} if params is None else {PARAMETERS: read_file(params)}
    if not _is_json(path):
        members = _unzipped(path)
        return Members(
            {name: part for name, part in members.parts.items() if not (beside and name == STATE)} | beside,
            members.names,
        )
    if not beside:
        raise SpecError(
            "It is a DL4J configuration, without weights. Name their file with params= (--params)."
        )
    return Members({CONFIGURATION: read_file(path, _MOST_JSON_BYTES).removeprefix(b"\xef\xbb\xbf"), **beside})


def _unzipped(path: StrPath) -> Members:
    from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

    file, parts = expanded(path), {}
    try:
        with ZipFile(file) as archive:
            for name in {CONFIGURATION, PARAMETERS, STATE, NORMALIZER, DESCRIPTION} & {*archive.namelist()}:
                info = archive.getinfo(name)
                most = min(info.compress_size, file.stat().st_size) * _MOST_EXPANSION
                most = min(most, _MOST_JSON_BYTES) if name.endswith(".json") else most
                if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or info.file_size > most:
                    raise ValueError(f"{name} claims {info.file_size:,} bytes, or is not deflated")
                with archive.open(info) as member:
                    parts[name] = member.read(info.file_size + 1)
            return Members(parts, archive.namelist())
    except (BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError) as error:
        raise ModelFileError(f"The zip is damaged or cut short: {error}.") from error
