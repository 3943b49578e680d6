"""Spec files: a network's settings in TOML or JSON."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from lamella.errors import FileError, SpecError
from lamella.files import StrPath, expanded, replacing
from lamella.formats.bounds import MAX_DEPTH, check_depth

MAX_SPEC_BYTES = 4 << 20

_SUFFIXES = (".toml", ".json")
# A dotted key, a.b.c..., takes Python's TOML parser time and memory that grow with the square of its length.
_DEEP_KEY = rf"""(?:\.[ \t]*+(?:[\w-]++|'[^'\n]*+'|"(?:[^"\\\n]|\\.)*+")[ \t]*+){{{MAX_DEPTH}}}"""


def read_spec(source: StrPath | Mapping[str, Any]) -> dict[str, Any]:
    """A spec from a mapping, from the text of TOML or JSON, or from a file of either."""
    if not isinstance(source, str | os.PathLike | Mapping):
        raise SpecError(
            f"A spec is a dict, the text of TOML or JSON, or the path of a file; not {type(source).__name__}."
        )
    name = "The spec" if isinstance(source, Mapping) or _is_text(source) else str(source)
    try:
        check_depth(plain := dict(source) if isinstance(source, Mapping) else _parsed(_text(source)))
    except RecursionError:
        raise SpecError(f"{name} is nested too deeply, past {MAX_DEPTH} levels.") from None
    except ValueError as error:
        raise SpecError(f"{name} cannot be read: {error}.") from error
    return plain


def write_spec(spec: Mapping[str, Any], path: StrPath) -> None:
    """Write a spec as TOML or JSON, as the suffix says."""
    suffix, plain = Path(path).suffix.lower(), without_unset(spec)
    if suffix not in _SUFFIXES:
        raise SpecError(f"Cannot write {path}: the name of a spec file ends in .toml or .json.")
    text = (
        msgspec.toml.encode(plain) if suffix == ".toml" else msgspec.json.format(msgspec.json.encode(plain))
    )
    with replacing(path) as file:
        file.write(text)


def _is_text(source: StrPath) -> bool:
    return isinstance(source, str) and bool({*"\n={"} & {*source}) and not source.lower().endswith(_SUFFIXES)


def _text(source: StrPath) -> str:
    if _is_text(source):
        return str(source)
    try:
        with expanded(source).open("rb") as file:
            raw = file.read(MAX_SPEC_BYTES + 1)
    except OSError as error:
        raise FileError(f"Cannot read {source}: {error.strerror}.") from error
    _check_length(raw)
    from json import detect_encoding

    try:
        return raw.decode(detect_encoding(raw))  # Both formats are Unicode, so nothing is guessed.
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not Unicode. Save the file as UTF-8") from error


def _check_length(content: bytes | str) -> None:
    if len(content) > MAX_SPEC_BYTES:
        raise ValueError(f"it is over the limit of {MAX_SPEC_BYTES:,} bytes")


def _parsed(text: str) -> dict[str, Any]:
    import json  # Its errors name the line, and msgspec's do not.

    _check_length(text)
    is_json = text.lstrip().startswith("{")
    if not is_json and re.search(_DEEP_KEY, text):
        raise ValueError(f"it is nested too deeply, past {MAX_DEPTH} levels")
    try:
        return dict(json.loads(text) if is_json else msgspec.toml.decode(text))
    except ValueError as error:
        # Its repr shows what an editor does not, such as a no-break space.
        place = re.search(r"line (\d+),? column", str(error))
        line = f", in {text.split(chr(10))[int(place[1]) - 1].strip()[:80]!r}" if place else ""
        raise ValueError(f"it is neither TOML nor JSON: {error}{line}") from error


def without_unset(plain: Any) -> Any:
    """Plain data without the settings that are None, for which TOML has no word. In a shape, time becomes -1."""
    if isinstance(plain, Mapping):
        return {name: without_unset(value) for name, value in plain.items() if value is not None}
    if isinstance(plain, list):
        return [-1 if value is None else without_unset(value) for value in plain]
    return plain
