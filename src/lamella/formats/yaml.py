"""YAML as plain data. It is always read as version 1.2, where 1e-4 is a number and `no` is a word."""

import io
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, StreamMark, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver

from lamella.formats.bounds import MAX_DEPTH

# The parser is in Python, and takes seconds over so much.
MAX_YAML_BYTES = 1 << 20
# Aliases of aliases make a few lines stand for billions of values.
MAX_YAML_VALUES = 200_000

_STANDARD = "tag:yaml.org,2002:"
_CONVERTED = ("null", "bool", "int", "float")
_WORDS = ("str", "timestamp", "value")
# DL4J names an object's class in a tag, as !<org.example.Name>, where its JSON has the key "@class".
_JAVA_CLASS = re.compile(r"[A-Za-z][\w.$]*")


class _Resolver(VersionedResolver):
    """A line `%YAML 1.1` does not bring the old meanings back."""

    @property
    def processing_version(self) -> tuple[int, int]:
        return 1, 2


def parse(text: str) -> dict[str, Any]:
    """One document of keys and values. A fault is a ValueError that gives the line. No tag makes an object."""
    if len(text) > MAX_YAML_BYTES:
        raise ValueError(f"it is over the limit of {MAX_YAML_BYTES:,} bytes for YAML")
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.max_depth = _Resolver, MAX_DEPTH + 1
    try:
        root = yaml.compose(text)
        plain = _Walk(yaml).value(root) if root else {}
    except MarkedYAMLError as error:
        raise ValueError(_fault(error, text)) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ValueError(f"line {line} holds {text[error.position]!r}, which YAML does not allow") from None
    except (YAMLError, AssertionError) as error:  # The parser asserts that it knows the version.
        raise ValueError(f"it is not valid YAML: {error}") from None
    if not isinstance(plain, dict):
        raise ValueError("its YAML should be keys with values, such as `layers:` and a list")
    return plain


def encode(plain: Mapping[str, Any]) -> bytes:
    """The text of plain data, with its keys in their order."""
    yaml, text = YAML(typ="safe", pure=True), io.BytesIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.width = 110
    # Unescaped, Unicode's own line breaks would be read back as spaces.
    yaml.allow_unicode = not re.search(r"\\(x85|u202[89])", repr(plain))
    yaml.dump(plain, text)
    return text.getvalue()


def _fault(error: MarkedYAMLError, text: str) -> str:
    mark: StreamMark = error.problem_mark or error.context_mark
    problem = "it is nested too deeply" if "depth" in error.problem else error.problem
    began = error.context_mark and error.context_mark.line != mark.line
    context = f" ({error.context} from line {error.context_mark.line + 1})" if began and error.context else ""
    shown = "".join(text.splitlines()[mark.line : mark.line + 1]).strip(" ")[:80]
    return f"its YAML is wrong at line {mark.line + 1}: {problem}{context}" + f", in {shown!r}" * bool(shown)


class _Walk:
    """From the parser's nodes to values, with a copy for each alias."""

    def __init__(self, yaml: YAML) -> None:
        self._constructor, self._left = yaml.constructor, MAX_YAML_VALUES

    def value(self, node: Node, depth: int = 0) -> Any:
        self._left -= 1
        if self._left < 0:
            raise _wrong(node, f"with its aliases it has more than {MAX_YAML_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise _wrong(node, "it is nested too deeply")
        tag = str(node.tag)
        kind = tag.removeprefix(_STANDARD) if tag.startswith(_STANDARD) else None
        if isinstance(node, MappingNode):
            if kind == "map" or _JAVA_CLASS.fullmatch(tag):
                return ({} if kind else {"@class": tag}) | self._mapping(node, depth)
        elif not isinstance(node, ScalarNode):
            if kind == "seq":
                return [self.value(item, depth + 1) for item in node.value]
        elif kind in _WORDS:
            return node.value
        elif kind in _CONVERTED:
            try:
                return self._constructor.construct_object(node)
            except (ValueError, LookupError):
                raise _wrong(node, f"{node.value[:40]!r} cannot be read as {kind}") from None
        raise _wrong(node, f"only plain data is read, and not the tag {tag.replace(_STANDARD, '!!')}")

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            value = self.value(item, depth + 1)
            if key.tag == f"{_STANDARD}merge":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise _wrong(key, "<< merges only keys with values")
                    merged = other | merged
            elif not isinstance(key, ScalarNode):
                raise _wrong(key, "a key must be a word or a number")
            elif key.value in own:
                raise _wrong(key, f"the key {key.value!r} is given twice")
            else:
                own[key.value] = value  # As text, which is all that a key can be in TOML and JSON.
        return merged | own


def _wrong(node: Node, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
