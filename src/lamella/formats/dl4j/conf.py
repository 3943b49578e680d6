"""Checked access to one object of DL4J's JSON."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec

from lamella.errors import ModelFileError
from lamella.formats.dl4j import dialects

_REQUIRED: Any = object()
_LARGEST_SIDE = 1 << 12


@dataclass(frozen=True)
class Conf:
    """`kind` is the Java class, without its package if it is DL4J's own. Keys match in any letter case."""

    kind: str
    fields: dialects.Fields

    @classmethod
    def plain(cls, fields: object, kind: str = "") -> "Conf":
        """From an object that names no class."""
        if not isinstance(fields, dict):
            raise ModelFileError(f"{kind or 'the configuration'} should be an object, not {_shown(fields)}.")
        return cls(kind, {key.lower(): value for key, value in fields.items()})

    @classmethod
    def typed(cls, plain: object) -> "Conf":
        """From an object that names its class."""
        found = dialects.typed(plain) if isinstance(plain, dict) else None
        if found is None:
            raise ModelFileError(f"{_shown(plain)} should name a class.")
        return cls.plain(found[1], found[0])

    def has(self, key: str) -> bool:
        """Whether a setting is there and is not null, empty or "NaN"."""
        return self.fields.get(key.lower()) not in (None, "NaN", [], {})

    def get(self, key: str, kind: Any, default: Any = _REQUIRED) -> Any:
        """A setting as the annotation `kind`."""
        if not self.has(key):
            if default is _REQUIRED:
                raise ModelFileError(f"it lacks the setting {key}.")
            return default
        value = self.fields[key.lower()]
        try:
            converted = msgspec.convert(value, kind, str_keys=True)
        except (msgspec.ValidationError, OverflowError) as error:
            raise ModelFileError(f"its {key} cannot be {_shown(value)}. {error}.") from None
        if isinstance(converted, float) and not math.isfinite(converted):
            raise ModelFileError(f"its {key} cannot be {converted}.")
        return converted

    def sizes(self, key: str, count: int, default: Any = _REQUIRED, least: int = 1) -> tuple[int, ...]:
        """The first `count` numbers of a window's or a border's setting. One number stands for all."""
        given = self.get(key, int | list[int], default)
        sizes = (given,) * count if isinstance(given, int) else tuple(given[:count])
        if len(sizes) != count or not all(least <= size <= _LARGEST_SIDE for size in sizes):
            raise ModelFileError(
                f"its {key} needs {count} from {least} to {_LARGEST_SIDE}, not {_shown(given)}."
            )
        return sizes

    def child(self, key: str) -> "Conf | None":
        """The object under `key`, which names its class."""
        return Conf.typed(self.fields[key.lower()]) if self.has(key) else None

    def children(self, key: str) -> list["Conf"]:
        """The objects listed under `key`."""
        return [Conf.typed(item) for item in self.get(key, list, [])]

    def layer(self, key: str) -> "Conf":
        """The layer under `key` in today's dialect. It inherits what applies to the whole network."""
        layer = Conf.typed(self.get(key, dict))
        inherited = {name: self.fields[name] for name in _OF_THE_NETWORK if name in self.fields}
        return Conf(layer.kind, dialects.modern_layer(inherited | layer.fields))


_OF_THE_NETWORK = (
    "leakyrelualpha", "learningratepolicy", "legacybatchscaledl2", "usedropconnect", "useregularization",
    "variables",
)  # fmt: skip


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) < 60 else f"{text[:57]}…"
