"""The base of every layer, updater and other setting: checked when built, and convertible to plain data."""

import functools
import math
import operator
import re
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self, TypeVar

import msgspec
import numpy as np

from lamella.errors import SpecError, unknown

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


class _Checked(msgspec.StructMeta):
    def __call__(cls: type[T], *args: Any, **settings: Any) -> T:
        fields = cls.__struct_fields__  # type: ignore[attr-defined]
        for name in settings:
            if name not in fields:
                raise SpecError(unknown(f"{cls.__name__} setting", name, fields))
        try:
            return super().__call__(*args, **settings)  # type: ignore[misc,no-any-return]
        except TypeError as error:
            raise SpecError(f"{cls.__name__}: {error}.") from None


@typing.dataclass_transform(frozen_default=True)
class Settings(msgspec.Struct, frozen=True, metaclass=_Checked):
    """Annotate fields as for a dataclass. Defining a subclass makes it known to spec and model files."""

    family: ClassVar[str] = "setting"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for kind in _KINDS:
            if kind.__name__.lower() == cls.__name__.lower() and kind.family == cls.family:
                if kind.__module__.startswith("lamella."):
                    raise SpecError(
                        f"Lamella already has a {cls.family} called {cls.__name__}. Rename yours."
                    )
                _KINDS.remove(kind)
        _KINDS.append(cls)

    def __post_init__(self) -> None:
        for name, annotation in _annotations(type(self)).items():
            value = checked(getattr(self, name), annotation, f"{type(self).__name__}'s {name}")
            msgspec.structs.force_setattr(self, name, value)
        self.check()

    def check(self) -> None:
        """Raise SpecError for settings that the annotations alone cannot rule out."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        return type(self)(**{**msgspec.structs.asdict(self), **changes})

    @classmethod
    def type_name(cls) -> str:
        """The class's name in files, such as `max_pool2d`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def from_plain(cls, plain: object) -> Self:
        """Build the subclass that a name, or a mapping with a "type", describes."""
        if isinstance(plain, type):
            raise SpecError(
                f"{plain.__name__} is a class. Call it to get a {cls.family}: {plain.__name__}(...)."
            )
        settings = {"type": plain} if isinstance(plain, str) else plain
        if not isinstance(settings, Mapping) or "type" not in settings:
            raise SpecError(f"Expected a {cls.family}, or a table with its type, but got {plain!r}.")
        known = {k.type_name(): k for k in _KINDS if issubclass(k, cls) and not k.__dict__.get("abstract")}
        for name, kind in known.items():
            if _folded(name) == _folded(str(settings["type"])):
                return kind(**{str(key): value for key, value in settings.items() if key != "type"})
        raise SpecError(unknown(cls.family, settings["type"], known))

    def __repr__(self) -> str:
        given = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in msgspec.structs.fields(self)
            if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(given)})"


def to_plain(value: Any) -> Any:
    """Settings as dicts and lists that JSON can hold, with every default written out."""
    if isinstance(value, Settings):
        return {"type": value.type_name(), **to_plain(msgspec.structs.asdict(value))}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    return [to_plain(item) for item in value] if isinstance(value, tuple | list) else value


def checked(value: Any, annotation: Any, place: str) -> Any:
    """`value` as the annotated type, building nested settings from plain data."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    elif isinstance(value, tuple | list | range):
        value = [item.item() if isinstance(item, np.generic) else item for item in value]
    if typing.get_origin(annotation) is Sequence:
        if not isinstance(value, list):
            raise SpecError(f"{place} must be a list, not {value!r}.")
        return tuple(checked(item, typing.get_args(annotation)[0], place) for item in value)
    if annotation == ExampleShape and isinstance(value, int | list):
        value = [None if size == -1 else size for size in ([value] if isinstance(value, int) else value)]
    family, others = _split(annotation)
    if family and isinstance(value, family):
        return value
    if family and (others is None or isinstance(value, str | Mapping | Settings | type)):
        return family.from_plain(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise SpecError(f"{place} must be finite, not {value}.")
    try:
        return msgspec.convert(value, others, str_keys=isinstance(value, Mapping))
    except msgspec.ValidationError as error:
        choices = _choices(others)
        if choices and isinstance(value, str):
            raise SpecError(unknown(place, value, choices)) from None
        raise SpecError(f"{place} cannot be {value!r}. {error}.") from None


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
    return typing.cast("type[Settings] | None", family), functools.reduce(
        operator.or_, others
    ) if others else None


@functools.cache
def _annotations(kind: type[Settings]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}
