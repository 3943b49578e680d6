"""The files of a DL4J model: one zip, or the JSON or YAML and the parameters side by side."""

import json
import re
from dataclasses import dataclass, field

from lamella.errors import ModelFileError, SpecError
from lamella.files import StrPath
from lamella.formats.bounds import (
    MAX_JSON_BYTES,
    looks_like_yaml,
    member_names,
    open_zip,
    read_file,
    read_member,
    start_of,
)

CONFIGURATION = "configuration.json"
PARAMETERS = "coefficients.bin"
STATE = "updaterState.bin"
NORMALIZER = "normalizer.bin"
# What Lamella knows of a model and DL4J has no place for, such as class names. DL4J passes it over.
DESCRIPTION = "lamella.json"

# An updater keeps up to three moments for each parameter. They start as zeros, which pack to almost nothing.
_MOST_MOMENTS = 3


@dataclass(frozen=True)
class Members:
    """The parts that are read, by their names in a zip, and the `names` of all that there are."""

    parts: dict[str, bytes]
    names: list[str] = field(default_factory=list)


def is_model(path: StrPath) -> bool:
    """Whether a file is a zip with DL4J's configuration in it, or that configuration by itself."""
    if is_json(path):
        start = start_of(path, MAX_JSON_BYTES)
        return b'"confs"' in start or b'"networkInputs"' in start
    if _is_yaml(path):
        return bool(re.search(rb"(?m)^(confs|networkInputs):", start_of(path, MAX_JSON_BYTES)))
    if _is_array(start_of(path, 256)):
        raise ModelFileError(
            f"{path} holds a DL4J array or normaliser, not a model. Open the zip or the JSON, and name this "
            "file with params= (--params) or normalizer= (--normalizer)."
        )
    if names := member_names(path):
        return CONFIGURATION in names
    # A zip's index is at its end, so a truncated one has only its first member's name to go by.
    return any(name.encode() in start_of(path, 64) for name in (CONFIGURATION, PARAMETERS))


def _is_array(start: bytes) -> bool:
    marks = (b"\0\4HEAP", b"\0\7JAVACPP", b"\0\x0aLONG_SHAPE", b"\0\x10MIXED_DATA_TYPES", b"\0\x0aNORMALIZER")
    return start.startswith(b"\0") and any(mark in start for mark in marks)


def is_json(path: StrPath) -> bool:
    """Whether a file begins as a JSON object does."""
    return start_of(path, 256).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def _is_yaml(path: StrPath) -> bool:
    return looks_like_yaml(start_of(path, 1 << 16).decode("utf-8-sig", errors="replace"))


def open_model(path: StrPath, params: StrPath | None) -> Members:
    """A zip's members. `params` is the file beside a configuration, and takes the place of a zip's own."""
    beside = {} if params is None else {PARAMETERS: read_file(params)}
    if not (is_json(path) or _is_yaml(path)):
        members = _unzipped(path)
        return Members(
            {name: part for name, part in members.parts.items() if not (beside and name == STATE)} | beside,
            members.names,
        )
    if not beside:
        raise SpecError(
            "It is a DL4J configuration, without weights. Name their file with params= (--params), or train "
            "it as a spec."
        )
    text = read_file(path, MAX_JSON_BYTES).removeprefix(b"\xef\xbb\xbf")
    return Members({CONFIGURATION: text if is_json(path) else _as_json(text), **beside})


def _as_json(text: bytes) -> bytes:
    from lamella.formats import yaml

    try:
        return json.dumps(yaml.parse(text.decode(errors="replace"))).encode()
    except ValueError as error:
        raise ModelFileError(f"It cannot be read: {error}.") from None


def _unzipped(path: StrPath) -> Members:
    parts: dict[str, bytes] = {}
    try:
        with open_zip(path) as archive:
            names = archive.namelist()
            for name in (CONFIGURATION, PARAMETERS, STATE, NORMALIZER, DESCRIPTION):
                if name in names:
                    expected = _MOST_MOMENTS * len(parts.get(PARAMETERS, b"")) * (name == STATE)
                    parts[name] = read_member(archive, name, expected)
            return Members(parts, names)
    except ValueError as error:
        raise ModelFileError(f"The zip is damaged or cut short: {error}.") from error
