"""The kinds of value that flags take."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar

from cyclopts import Group, Parameter, validators

from lamella.errors import SpecError

T = TypeVar("T")

Word = Annotated[str, Parameter(allow_leading_hyphen=True)]
Words = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Whole = Annotated[int, Parameter(validator=validators.Number(gte=0))]
Flag = Annotated[bool, Parameter(show_default=False)]


def group(title: str, place: int) -> Parameter:
    """Makes each field of a dataclass a flag, listed under `title`."""
    return Parameter(name="*", group=Group(title, sort_key=place))


def explained_by(function: object) -> Callable[[T], T]:
    """Flags that a docstring leaves out get the help of `function`'s arguments of the same names."""

    def explained(flags: T) -> T:
        # Of two entries for a name, Cyclopts takes the later.
        if borrowed := re.search(r"^Args:\n( .*\n?)+", inspect.getdoc(function) or "", re.MULTILINE):
            flags.__doc__ = (inspect.getdoc(flags) or "").replace("Args:", borrowed[0].rstrip())
        return flags

    return explained


def items(values: Iterable[str]) -> list[str]:
    """A flag may be repeated or list its values as a,b. A comma before a space belongs to a name."""
    return [item for value in values for item in re.split(r",(?! )", value) if item]


def pairs(values: Iterable[str], flag: str, example: str) -> dict[str, str]:
    """NAME=VALUE items. A name may hold an equals sign itself, as <=50K does."""
    found = {}
    for item in items(values):
        name, sign, value = item.rpartition("=")
        if not sign:
            raise SpecError(f"{flag} takes pairs such as {example}, not {item!r}.")
        found[name] = value
    return found
