"""Spec files: a network's settings in TOML or JSON."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from lamella.errors import FileError, SpecError
from lamella.files import StrPath, expanded, replacing

MAX_SPEC_BYTES = 4 << 20

_SUFFIXES = (".toml", ".json")


def read_spec(source: StrPath | Mapping[str, Any]) -> dict[str, Any]:
    """A spec from a mapping, from the text of TOML or JSON, or from a file of either."""
    if isinstance(source, Mapping):
        return dict(source)
    if not isinstance(source, str | os.PathLike):
        raise SpecError(f"A spec is a dict, the text of TOML or JSON, or the path of a file; not {source!r}.")
    is_text = (
        isinstance(source, str) and re.search(r"[\n={]", source) and not source.lower().endswith(_SUFFIXES)
    )
    name = "The spec" if is_text else str(source)
    try:
        text = str(source) if is_text else _text(source)
        plain = (msgspec.json if text.lstrip().startswith("{") else msgspec.toml).decode(text)
    except (ValueError, RecursionError) as error:
        raise SpecError(f"{name} is neither TOML nor JSON: {error}.") from error
    return dict(plain)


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


def _text(path: StrPath) -> str:
    try:
        with expanded(path).open("rb") as file:
            raw = file.read(MAX_SPEC_BYTES + 1)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    if len(raw) > MAX_SPEC_BYTES:
        raise ValueError(f"it is over the limit of {MAX_SPEC_BYTES:,} bytes")
    from json import detect_encoding

    return raw.decode(detect_encoding(raw))  # Both formats are Unicode, so nothing is guessed.


def without_unset(plain: Any) -> Any:
    """Plain data without the settings that are None, for which TOML has no word. In a shape, time becomes -1."""
    if isinstance(plain, Mapping):
        return {name: without_unset(value) for name, value in plain.items() if value is not None}
    if isinstance(plain, list):
        return [-1 if value is None else without_unset(value) for value in plain]
    return plain
