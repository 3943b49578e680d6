"""Printing. A user's text is shown, and never obeyed by the terminal."""

import re
import sys
from collections.abc import Iterable
from typing import Any, Protocol

import msgspec

from lamella.errors import without_secrets
from lamella.labels import printable

# Messages give a setting as a flag and then, in brackets, as Python takes it.
_PYTHON_SPELLING = re.compile(r"""(--[a-z-]+(?: "[^"]*"| \S+)?) \([a-z_]+=(?:\{.*?\}|"[^"]*"|\w*)\)""")


class Result(Protocol):
    """What prints as text and gives plain data."""

    def to_mapping(self) -> dict[str, Any]: ...


def say(text: object) -> None:
    """To standard error."""
    print(_printable(_PYTHON_SPELLING.sub(r"\1", without_secrets(str(text)))), file=sys.stderr, flush=True)


def notify(notices: Iterable[str]) -> None:
    """What a reader left out, filled in or assumed."""
    for notice in notices:
        say(f"Note: {notice}")


def show(result: Result, json: bool) -> None:
    """To standard output, for people or as JSON."""
    print(as_json(result.to_mapping()) if json else _printable(result), flush=True)


def as_json(plain: object) -> str:
    """A number that is not finite becomes null."""
    return msgspec.json.format(msgspec.json.encode(plain, enc_hook=lambda value: value.item())).decode()


def _printable(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))
