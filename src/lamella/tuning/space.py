"""A spec in which any value may be a range or a list of choices."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from lamella.errors import SpecError
from lamella.fitting.plan import Plan, Spec
from lamella.nn.layers import Forecast
from lamella.nn.settings import takes_list


class Range(msgspec.Struct, forbid_unknown_fields=True):
    """Numbers from one end to the other: whole ones if both ends are whole. The first trial takes `first`."""

    range: tuple[int | float, int | float]
    log: bool = False
    step: int | float | None = None
    first: int | float | None = None

    def __post_init__(self) -> None:
        low, high = self.range
        if not -math.inf < low <= high < math.inf:
            raise ValueError("A range runs from its low end to its high end")
        if self.log and (low <= 0 or self.step):
            raise ValueError("A range with log = true lies above 0 and has no step")
        if self.step is not None and not self.step > 0:
            raise ValueError("A step is above 0")
        if self.first is not None and not low <= self.first <= high:
            raise ValueError("first lies within the range")

    @property
    def whole(self) -> bool:
        """Whether it holds whole numbers alone."""
        return all(isinstance(number, int) for number in (*self.range, self.step or 1))

    def values(self, limit: int) -> list[Any]:
        """Up to `limit` of its numbers; that many, unless it goes in steps and has fewer."""
        low, high = self.range
        if self.whole:
            return list(range(int(low), int(high) + 1, int(self.step or 1))[:limit])
        if self.step:
            count = min(math.floor((high - low) / self.step + 1e-9) + 1, limit)
            return [float(f"{low + at * self.step:.12g}") for at in range(count)]
        return list(np.linspace(low, high, limit).tolist())


class Choices(msgspec.Struct, forbid_unknown_fields=True):
    """Any values, which may hold ranges and choices of their own. The first trial takes `first`."""

    choices: list[Any]
    first: Any = None

    def __post_init__(self) -> None:
        if not self.choices or self.first not in (None, *self.choices):
            raise ValueError("There is at least one choice, and first is among them")

    @property
    def labels(self) -> list[Any]:
        """How the study and the table of trials know each choice."""
        plain = all(isinstance(choice, str | int | float) for choice in self.choices)
        plain = plain and len(set(self.choices)) == len(set(map(repr, self.choices)))  # False equals 0.
        return self.choices if plain else [f"choice {place + 1}" for place in range(len(self.choices))]

    @property
    def first_label(self) -> Any:
        """That of `first`, if there is one."""
        alike = [at for at, choice in enumerate(self.choices) if choice == self.first]
        same = [at for at in alike if type(self.choices[at]) is type(self.first)]
        return None if self.first is None else self.labels[(same or alike)[0]]

    def values(self, limit: int) -> list[Any]:
        """Up to `limit` of the labels."""
        return self.labels[:limit]


Dimension = Range | Choices
Pick = Callable[[str, Dimension], Any]


def resolve(space: Any, pick: Pick, place: str = "", keeps_list: bool = True) -> Any:
    """The spec with `pick(name, dimension)`, a number or a label, in place of each range and list of choices.

    With `keeps_list`, a list in this place is a value, and not choices.
    """
    found = _dimension(space, place, keeps_list)
    if isinstance(found, Range):
        return pick(place, found)
    if isinstance(found, Choices):
        index = found.labels.index(pick(place, found))
        return _within(found.choices[index], pick, f"{place}({index + 1})")
    return _within(space, pick, place)


def _within(value: Any, pick: Pick, place: str) -> Any:
    if isinstance(value, Mapping) and value.keys() & {"range", "choices"}:
        return resolve(value, pick, place)
    if isinstance(value, Mapping):
        kind = value.get("type") if place else "network_spec"
        kinds = kind.get("choices") if isinstance(kind, Mapping) else kind
        kinds = kinds if isinstance(kinds, list) else [kinds]
        return {
            key: resolve(item, pick, f"{place}.{key}".lstrip("."), any(takes_list(k, key) for k in kinds))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [resolve(item, pick, f"{place}.{index}") for index, item in enumerate(value)]
    return value


def _dimension(value: Any, place: str, keeps_list: bool) -> Dimension | None:
    if isinstance(value, list | range | np.ndarray) and not keeps_list:
        value = {"choices": value if isinstance(value, list) else np.asarray(value).tolist()}
    if not (isinstance(value, Mapping) and value.keys() & {"range", "choices"}):
        return None
    try:
        return msgspec.convert(value, Range) if "range" in value else msgspec.convert(value, Choices)
    except msgspec.ValidationError as error:
        raise SpecError(f"{place} cannot be {value}. {error}.") from None


def corner(space: Spec, turn: int) -> tuple[Spec, dict[str, Dimension]]:
    """One spec of the space, and the dimensions met on the way. Turns go through the ends and the choices."""
    met: dict[str, Dimension] = {}

    def pick(name: str, dimension: Dimension) -> Any:
        met[name] = dimension
        values = dimension.range if isinstance(dimension, Range) else dimension.labels
        return values[turn % len(values)]

    return resolve(space, pick), met


def every_point(space: Spec, limit: int) -> list[dict[str, Any]] | None:
    """The values, by name, of each spec in the space; None if there are more than `limit`."""
    points: list[dict[str, Any]] = [{}]
    for point in points:  # The list grows as each point meets dimensions that it has no value for.

        def pick(name: str, dimension: Dimension, point: dict[str, Any] = point) -> Any:
            if name not in point:
                first, *others = dimension.values(limit + 1)
                points.extend({**point, name: value} for value in others)
                point[name] = first
            return point[name]

        resolve(space, pick)
        if len(points) > limit:
            return None
    return points


def corners(space: Spec) -> list[Spec]:
    """Specs that between them have each end of the space's ranges, and each of its choices."""
    counts = [len(found.choices) for found in corner(space, 0)[1].values() if isinstance(found, Choices)]
    return [corner(space, turn)[0] for turn in range(max([2, *counts]))]


def check(space: Spec) -> None:
    """Refuse a space with a misspelt or impossible value now, rather than in some late trial."""
    for spec in corners(space):
        Plan.of(spec)


def first_values(space: Spec) -> dict[str, Any]:
    """What the space asks the first trial to take, by name."""
    asked: dict[str, Any] = {}

    def pick(name: str, dimension: Dimension) -> Any:
        first = dimension.first if isinstance(dimension, Range) else dimension.first_label
        return dimension.values(1)[0] if first is None else asked.setdefault(name, first)

    resolve(space, pick)
    return asked


def around(spec: Spec, trained: bool = False) -> Spec:
    """The default space: rate, length, widths, dropout and penalties near a spec's, which is tried first.

    A network that is `trained` already keeps what its weights were fitted to.
    """
    space, network = copy.deepcopy(spec), Plan.of(spec).network
    updater = space.setdefault("updater", {"type": "adam"})
    holder = updater["lr"] if isinstance(updater.get("lr"), dict) else updater
    if rate := holder.get("lr", network.updater.lr if holder is updater else None):
        holder["lr"] = _by_factor(rate, 6)
    space["fit"]["epochs"] = _halved_or_doubled(space["fit"]["epochs"])
    if not trained and space.get("preprocess", {}).get("bins"):
        space["preprocess"]["bins"] = _halved_or_doubled(space["preprocess"]["bins"])
    for layer in space["layers"][:-1]:
        if layer["type"] == "dropout":
            rate = layer.get("rate", 0.5)
            layer["rate"] = {"range": [0.0, max(rate, 0.4)], "first": rate}
        if not trained and layer["type"] in ("dense", "lstm", "gru") and layer.get("name") != "code":
            layer["units"] = _halved_or_doubled(layer["units"])
        own = layer.get("activation", "relu")
        if not trained and layer["type"] == "dense" and own in ("relu", "gelu"):
            layer["activation"] = {"choices": ["relu", "gelu"], "first": own}
        if layer["type"] == "forecast":
            rate = layer.get("dropout", Forecast().dropout)
            layer["dropout"] = {"range": [0.0, max(rate, 0.5)], "first": rate}
        if layer.get("l1"):
            layer["l1"] = _by_factor(layer["l1"], 10)
    return space


def _by_factor(value: float, factor: float) -> Spec:
    low, high = (float(f"{end:.2g}") for end in (value / factor, value * factor))
    return {"range": [low, high], "log": True, "first": value}


def _halved_or_doubled(count: int) -> Spec:
    return {"choices": sorted({max(count // 2, 1), count, count * 2}), "first": count}
