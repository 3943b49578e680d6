"""The base of every layer, updater and other setting: checked when built, and convertible to plain data."""

import contextlib
import functools
import math
import operator
import os
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self, TypeVar

import msgspec
import numpy as np

from lamella.errors import FileError, SpecError
from lamella.files import StrPath
from lamella.nn.names import refuse_unknown, unknown_name

Count = Annotated[int, msgspec.Meta(ge=1, le=1 << 28)]
Whole = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]
# A sequence's time is None, or -1 in TOML.
ExampleShape = tuple[Count | None, ...] | None

T = TypeVar("T")

# Not tuple[T, T]: in a union with a constrained number, that crashes msgspec 0.23.
Two = Annotated[tuple[T, ...], msgspec.Meta(min_length=2, max_length=2)]

_KINDS: list[type["Settings"]] = []
# In the settings of users' classes: a None that cannot be left out, and a dict whose keys are not text.
_NONE, _PAIRS = "__none__", "__pairs__"


class _Checked(msgspec.StructMeta):
    def __call__(cls: type[T], *args: Any, **settings: Any) -> T:
        kind = typing.cast("type[Settings]", cls)
        if kind.__dict__.get("abstract"):
            raise SpecError(
                f"{kind.title()} is only a base class. Use {_one(kind.family)} that derives from it."
            )
        refuse_unknown(f"{kind.title()} setting", settings, kind.__struct_fields__)
        try:
            return super().__call__(*args, **settings)  # type: ignore[misc,no-any-return]
        except TypeError as error:
            raise SpecError(f"{kind.title()}: {error}.") from None


@typing.dataclass_transform(frozen_default=True)
class Settings(msgspec.Struct, frozen=True, metaclass=_Checked):
    """Annotate fields as for a dataclass. Defining a subclass makes it known to spec and model files."""

    family: ClassVar[str] = "setting"
    # Whether users can add to the family. They cannot where each engine has code for each member.
    extensible: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not (cls.extensible or _is_built_in(cls)):
            raise SpecError(f"The engines implement each {cls.family}, so {cls.__name__} cannot be added.")
        inherited = {name for base in cls.__bases__ for name in getattr(base, "__struct_fields__", ())}
        for name in inherited & vars(cls).keys():
            if not isinstance(value := vars(cls)[name], types.MemberDescriptorType):
                raise SpecError(
                    f"{cls.__name__}'s {name} is a setting, so it needs an annotation: "
                    f"{name}: {type(value).__name__} = {value!r}."
                )
        for kind in [kind for kind in _KINDS if kind.family == cls.family]:
            if _folded(kind.__name__) == _folded(cls.__name__):
                if _is_built_in(kind):
                    raise SpecError(
                        f"Lamella already has {_one(cls.family)} called {kind.__name__}. Rename yours."
                    )
                _KINDS.remove(kind)  # It has been defined anew, as happens in a notebook.
        _KINDS.append(cls)
        _by_name.cache_clear()
        _checked_defaults.cache_clear()

    def __post_init__(self) -> None:
        kind = type(self)
        given, unchanged = defaults_of(kind), _checked_defaults(kind)
        for name, annotation in _annotations(kind).items():
            if (value := getattr(self, name)) is given[name] and name in unchanged:
                value = unchanged[name]
            elif value is not None or name not in _optional(kind):
                value = checked(value, annotation, f"{self.title()}'s {name}")
            msgspec.structs.force_setattr(self, name, value)
        self.check()

    def check(self) -> None:
        """Raise SpecError for settings that the annotations alone cannot rule out."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed. Layers and other settings are immutable.

        Args:
            changes: The new values, by name.
        """
        return type(self)(**{**msgspec.structs.asdict(self), **changes})

    @classmethod
    def title(cls) -> str:
        """The class's name in messages."""
        return cls.__name__

    @classmethod
    def type_name(cls) -> str:
        """The class's name in files, such as `max_pool2d`."""
        return _snake_case(cls.__name__)

    @classmethod
    def from_plain(cls, plain: object) -> Self:
        """Build the subclass that a spec describes.

        Args:
            plain: A type's name, or a mapping with a "type" and the settings.
        """
        if isinstance(plain, type):
            raise SpecError(
                f"{plain.__name__} is a class. Call it to get {_one(cls.family)}: {plain.__name__}(...)."
            )
        settings = {"type": plain} if isinstance(plain, str) else plain
        if not isinstance(settings, Mapping) or "type" not in settings:
            raise SpecError(f"Expected {_one(cls.family)}, or a table with its type, but got {plain!r}.")
        known = _by_name(cls)
        if kind := known.get(_folded(str(settings["type"]))):
            given = {str(key): value for key, value in settings.items() if key != "type"}
            return typing.cast(Self, kind(**(given if _is_built_in(kind) else _unmarked(given))))
        own = " If it is a layer of your own, define or import its class first." * (cls.family == "layer")
        raise SpecError(
            unknown_name(cls.family, settings["type"], [k.type_name() for k in known.values()]) + own
        )

    def __repr__(self) -> str:
        given = [
            f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__ if not is_default(self, name)
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        own, others = msgspec.structs.astuple(self), msgspec.structs.astuple(other)
        # False == 0.0, but no bias is not a bias of 0.
        return own == others and all(
            (a is True, a is False) == (b is True, b is False) for a, b in zip(own, others, strict=True)
        )

    __hash__ = msgspec.Struct.__hash__


def is_default(settings: Settings, name: str) -> bool:
    """Whether leaving a setting out gives the same. Reprs tell False from 0 and 1 from 1.0, at any depth."""
    kind, value = type(settings), getattr(settings, name)
    default = _checked_defaults(kind).get(name, defaults_of(kind)[name])
    return value is default or (value == default and repr(value) == repr(default))


def to_plain(value: Any, shown: Callable[[Settings, str], bool] | None = None) -> Any:
    """Settings as dicts and lists that JSON can hold: those that are `shown`, by default all."""
    if isinstance(value, Settings):
        if "type" in value.__struct_fields__:
            raise SpecError(f"Files name the class under 'type', so rename that setting of {value.title()}.")
        names = [name for name in value.__struct_fields__ if shown is None or shown(value, name)]
        if _is_built_in(type(value)):
            return {"type": value.type_name()} | {
                name: to_plain(getattr(value, name), shown) for name in names
            }
        return {"type": value.type_name()} | {name: _own_plain(value, name, shown) for name in names}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item, shown) for key, item in value.items()}
    return [to_plain(item, shown) for item in value] if isinstance(value, tuple | list) else value


def _own_plain(settings: Settings, name: str, shown: Callable[[Settings, str], bool] | None) -> Any:
    """A setting of a user's class, in a form that comes back the same from TOML too."""
    value, annotation = getattr(settings, name), _annotations(type(settings))[name]
    if value is None and is_default(settings, name):
        return None
    if (marked := _marked(value, pairs=True)) != (unpaired := _marked(value, pairs=False)):
        with contextlib.suppress(SpecError):  # An annotation such as dict[int, float] brings the keys back.
            if repr(checked(_unmarked(to_plain(unpaired)), annotation, name)) == repr(value):
                marked = unpaired
    return to_plain(marked, shown)


def _marked(value: Any, pairs: bool) -> Any:
    if isinstance(value, Mapping):
        if pairs and not all(isinstance(key, str) for key in value):
            return {_PAIRS: _marked(list(value.items()), pairs)}
        return {key: _marked(item, pairs) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_marked(item, pairs) for item in value]
    return {_NONE: True} if value is None else value


def _unmarked(plain: Any, sequence: type[list[Any] | tuple[Any, ...]] = list) -> Any:
    if not isinstance(plain, Mapping):
        return sequence(_unmarked(item, sequence) for item in plain) if isinstance(plain, list) else plain
    if list(plain) == [_PAIRS]:
        try:
            return {_unmarked(key, tuple): _unmarked(item) for key, item in plain[_PAIRS]}
        except (TypeError, ValueError):
            raise SpecError(f"{_PAIRS} lists keys with their values, not {plain[_PAIRS]!r}.") from None
    return None if list(plain) == [_NONE] else {key: _unmarked(item) for key, item in plain.items()}


def checked(value: Any, annotation: Any, place: str) -> Any:
    """`value` as the annotated type, building nested settings from plain data."""
    value = _without_numpy(value)
    origin, (item, *rest) = typing.get_origin(annotation), typing.get_args(annotation) or [None]
    if origin is Sequence or (origin in (list, tuple) and isinstance(item, _Checked) and rest in ([], [...])):
        items = _checked_items(value, item, place)
        return list(items) if origin is list else items
    if annotation == ExampleShape and isinstance(value, int | list):
        value = [None if size == -1 else size for size in ([value] if isinstance(value, int) else value)]
    family, others = _split(annotation)
    if family and isinstance(value, family):
        return value
    only_none = others is types.NoneType and value is not None
    if family and (others is None or only_none or isinstance(value, str | Mapping | Settings | type)):
        return family.from_plain(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise SpecError(f"{place} must be finite, not {value}.")
    try:
        return msgspec.convert(value, others, str_keys=isinstance(value, Mapping))
    except msgspec.ValidationError as error:
        choices = _choices(others)
        if choices and isinstance(value, str):
            raise SpecError(unknown_name(place, value, choices)) from None
        raise SpecError(f"{place} cannot be {value!r}. {error}.") from None


def takes_list(type_name: object, setting: object) -> bool:
    """Whether a list can be the value of this setting, in what a spec names by this type."""

    def holds_list(annotation: Any) -> bool:
        origin = typing.get_origin(annotation) or annotation
        if origin in (Annotated, typing.Union, types.UnionType):
            return any(map(holds_list, typing.get_args(annotation)))
        return origin in (list, tuple, set, frozenset, Sequence)

    kinds = (kind for kind in _KINDS if _folded(kind.__name__) == _folded(str(type_name)))
    return any(holds_list(_annotations(kind).get(str(setting))) for kind in kinds)


def checked_path(path: Any) -> StrPath:
    """`path`, if it is one."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise FileError(f"Expected the path of a file, but got {path!r}.")
    return path


def _checked_items(items: Any, annotation: Any, place: str) -> tuple[Any, ...]:
    if not isinstance(items, list):
        raise SpecError(f"{place} must be a list, not {items!r}.")
    found = []
    for position, item in enumerate(items):
        try:
            found.append(checked(item, annotation, place))
        except SpecError as error:
            raise SpecError(f"In {place}, at position {position}: {error}") from None
    return tuple(found)


def _without_numpy(value: Any) -> Any:
    """Python's own numbers, lists and dicts for NumPy's and pandas'."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    if isinstance(value, dict):
        return {
            key.item() if isinstance(key, np.generic) else key: _without_numpy(item)
            for key, item in value.items()
        }
    return [_without_numpy(item) for item in value] if isinstance(value, tuple | list | range) else value


def _one(family: str) -> str:
    return f"{'an' if family[0] in 'aeiou' else 'a'} {family}"


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("lamella.")


@functools.cache
def defaults_of(kind: type[Settings]) -> Mapping[str, Any]:
    """Each field's default, or `msgspec.NODEFAULT`. Asking msgspec evaluates all the annotations again."""
    return {field.name: field.default for field in msgspec.structs.fields(kind)}


@functools.cache
def _checked_defaults(kind: type[Settings]) -> dict[str, Any]:
    """What `checked` makes of each default that it accepts. Most fields of most layers are left at theirs."""
    found = {}
    for name, default in defaults_of(kind).items():
        if isinstance(default, str | int | float):
            with contextlib.suppress(SpecError):
                found[name] = checked(default, _annotations(kind)[name], name)
    return found


@functools.cache
def _by_name(family: type[Settings]) -> dict[str, type[Settings]]:
    """The classes that a spec may name where one of this family is wanted."""
    kinds = (kind for kind in _KINDS if issubclass(kind, family) and not kind.__dict__.get("abstract"))
    return {_folded(kind.type_name()): kind for kind in kinds}


@functools.cache
def _optional(kind: type[Settings]) -> frozenset[str]:
    """The fields that may be None. Most of a layer's are, and a deep network has hundreds of layers."""
    return frozenset(
        name for name, own in _annotations(kind).items() if types.NoneType in typing.get_args(own)
    )


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


@functools.lru_cache(1024)
def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _members(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _choices(annotation: Any) -> list[str]:
    literals = [member for member in _members(annotation) if typing.get_origin(member) is typing.Literal]
    return [choice for literal in literals for choice in typing.get_args(literal)]


@functools.cache
def _split(annotation: Any) -> tuple[type[Settings] | None, Any]:
    """The Settings class among an annotation's members, and the union of the others."""
    members = _members(annotation)
    family = next((member for member in members if isinstance(member, _Checked)), None)
    others = [member for member in members if member is not family]
    union = functools.reduce(operator.or_, others) if others else None
    return typing.cast("type[Settings] | None", family), union


@functools.cache
def _annotations(kind: type[Settings]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}
