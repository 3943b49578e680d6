"""Spec files: a network's settings in TOML, JSON or YAML, or a configuration that DL4J wrote."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from lamella.errors import FileError, ModelFileError, SpecError
from lamella.files import StrPath, expanded, replacing
from lamella.formats.bounds import MAX_DEPTH, check_depth, looks_like_yaml

MAX_SPEC_BYTES = 4 << 20

SUFFIXES = (".toml", ".json", ".yaml", ".yml")
# A dotted key, a.b.c..., takes Python's TOML parser time and memory that grow with the square of its length.
_DEEP_KEY = rf"""(?:\.[ \t]*+(?:[\w-]++|'[^'\n]*+'|"(?:[^"\\\n]|\\.)*+")[ \t]*+){{{MAX_DEPTH}}}"""


def read_spec(source: StrPath | Mapping[str, Any], input_shape: Any = None) -> dict[str, Any]:
    """A spec from a mapping, from the text of TOML, JSON or YAML, or from a file. It takes any `input_shape`."""
    if not isinstance(source, str | os.PathLike | Mapping):
        raise SpecError(
            f"A spec is a dict, the text of TOML, JSON or YAML, or the path of a file; not {type(source).__name__}."
        )
    name = "The spec" if isinstance(source, Mapping) or _is_text(source) else str(source)
    try:
        plain = (
            dict(source) if isinstance(source, Mapping) else _parsed(_text(source), Path(name).suffix.lower())
        )
        check_depth(plain)
    except RecursionError:
        raise SpecError(f"{name} is nested too deeply, past {MAX_DEPTH} levels.") from None
    except ValueError as error:
        raise SpecError(f"{name} cannot be read: {error}.") from error
    if "confs" in plain or "networkInputs" in plain:
        from lamella.formats.dl4j.configuration import spec_of

        try:
            return spec_of(plain, name, input_shape)
        except ModelFileError as error:
            raise SpecError(f"{name} is a DL4J configuration that cannot be used. {error}") from None
    return plain if input_shape is None else plain | {"input_shape": input_shape}


def write_spec(spec: Mapping[str, Any], path: StrPath) -> None:
    """Write a spec as TOML, JSON or YAML, as the suffix says."""
    suffix, plain = Path(path).suffix.lower(), without_unset(spec)
    if suffix not in SUFFIXES:
        raise SpecError(f"Cannot write {path}: the name of a spec file ends in .toml, .json or .yaml.")
    if suffix == ".toml":
        text = msgspec.toml.encode(plain)
    elif suffix == ".json":
        text = msgspec.json.format(msgspec.json.encode(plain))
    else:
        from lamella.formats import yaml

        text = yaml.encode(msgspec.to_builtins(plain))
    with replacing(path) as file:
        file.write(text)


def _is_text(source: StrPath) -> bool:
    if not isinstance(source, str) or source.lower().endswith(SUFFIXES):
        return False
    return bool({*"\n={"} & {*source}) or source.startswith("layers: ")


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
        return raw.decode(detect_encoding(raw))  # All three are Unicode, so nothing is guessed.
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not Unicode. Save the file as UTF-8") from error


def _check_length(content: bytes | str) -> None:
    if len(content) > MAX_SPEC_BYTES:
        raise ValueError(f"it is over the limit of {MAX_SPEC_BYTES:,} bytes")


def _parsed(text: str, suffix: str) -> dict[str, Any]:
    import json  # Its errors name the line, and msgspec's do not.

    _check_length(text)
    if suffix in (".yaml", ".yml") or looks_like_yaml(text):
        from lamella.formats import yaml

        return yaml.parse(text)
    is_json = text.lstrip().startswith("{")
    if not is_json and re.search(_DEEP_KEY, text):
        raise ValueError(f"it is nested too deeply, past {MAX_DEPTH} levels")
    try:
        return dict(json.loads(text) if is_json else msgspec.toml.decode(text))
    except ValueError as error:
        # Its repr shows what an editor does not, such as a no-break space.
        place = re.search(r"line (\d+),? column", str(error))
        line = f", in {text.split(chr(10))[int(place[1]) - 1].strip()[:80]!r}" if place else ""
        raise ValueError(f"it is neither TOML nor JSON nor YAML: {error}{line}") from error


def without_unset(plain: Any) -> Any:
    """Plain data without the settings that are None, for which TOML has no word. In a shape, time becomes -1."""
    if isinstance(plain, Mapping):
        return {name: without_unset(value) for name, value in plain.items() if value is not None}
    if isinstance(plain, list):
        return [-1 if value is None else without_unset(value) for value in plain]
    return plain
