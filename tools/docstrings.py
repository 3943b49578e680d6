"""Lamella's public names, and what their docstrings say of each argument."""

import dataclasses
import inspect
import pkgutil
import re
from functools import cache, cached_property
from types import FunctionType, ModuleType
from typing import Any

import lamella as lm

# Where users find the names. One that is in several is known by the first.
MODULES = (
    *("lm", "lm.charts", "lm.compose", "lm.datasets", "lm.defaults", "lm.ops", "lm.workflows", "lm.zoo"),
    *("lm.audit", "lm.board", "lm.evaluation", "lm.report", "lm.sklearn", "lm.tables", "lm.tuning"),
)
SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?: {4}.*\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^ {4}(\w+(?:,\s+\w+)*):\s+(.*(?:\n {8}.*)*)", re.MULTILINE)

_MEMBERS = (FunctionType, property, cached_property, classmethod, staticmethod)
# `**unexpected` is only there to explain a wrong name.
_UNSEEN = ("self", "unexpected")


def resolve(name: str) -> Any:
    """What a name such as `lm.Network.fit` stands for."""
    return pkgutil.resolve_name(f"lamella:{name.partition('.')[2]}")


@cache
def public() -> dict[str, Any]:
    """Every public class and function, by its shortest name."""
    found: dict[str, Any] = {}
    for module in MODULES:
        for name in _exported(resolve(module)):
            thing = resolve(f"{module}.{name}")
            if callable(thing) and thing not in found.values():
                found[f"{module}.{name}"] = thing
    return found


def _exported(module: ModuleType) -> list[str]:
    if module is lm:
        return sorted({*lm.__all__, *lm._ON_FIRST_USE})
    defined = [name for name, x in vars(module).items() if getattr(x, "__module__", None) == module.__name__]
    return [name for name in getattr(module, "__all__", defined) if not name.startswith("_")]


def members(kind: type) -> dict[str, type]:
    """The public methods and properties that Lamella gives a class, each with the class that documents it."""
    found: dict[str, type] = {}
    for base in (base for base in kind.__mro__ if base.__module__.startswith("lamella")):
        for name, member in vars(base).items():
            is_public = not name.startswith("_") and isinstance(member, _MEMBERS)
            if is_public and not (name in found and getattr(found[name], name).__doc__):
                found[name] = base
    return found


def documented() -> dict[str, Any]:
    """By name, each public class and function, and each of their methods and properties once."""
    found = dict(public())
    for name, kind in public().items():
        for member, base in members(kind).items() if inspect.isclass(kind) else ():
            if (own := getattr(base, member)) not in found.values():
                found[f"{name}.{member}"] = own
    return found


def parameters(thing: Any) -> list[inspect.Parameter]:
    """What a user can pass. The settings that all layers share are those of `Layer` alone."""
    is_error = inspect.isclass(thing) and issubclass(thing, BaseException)
    if is_error or not callable(thing):
        return []
    is_layer = inspect.isclass(thing) and issubclass(thing, lm.Layer) and thing is not lm.Layer
    unseen = (*_UNSEEN, *(lm.Layer.__struct_fields__ if is_layer else ()))
    every = inspect.signature(thing).parameters.values()
    return [own for own in every if own.name not in unseen and not own.name.startswith("_")]


def docstring(thing: Any) -> str:
    """Its own, without indentation. The signature that a dataclass puts in place of one does not count."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if dataclasses.is_dataclass(thing) and text.startswith(f"{thing.__name__}(") else text


def described(text: str, title: str) -> list[str]:
    """The names that a docstring explains under `Args` or `Attributes`."""
    bodies = [body for found, body in SECTION.findall(text) if found == title]
    return [name for body in bodies for names, _ in ENTRY.findall(body) for name in re.split(r",\s+", names)]
