"""DL4J's flat vectors of parameters and updater state, to and from Lamella's named arrays."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.training import UPDATERS, state_size
from lamella.nn.record import Arrays

Array = NDArray[Any]
Role = Literal["weight", "bias", "statistic", "log_deviation", "pretraining"]


@dataclass(frozen=True)
class Piece:
    """One array of a DL4J layer, stored in `shape` and `order`.

    arrange: by name within its layer, how to get each of Lamella's arrays from it, only moving values.
    optional: old releases leave it out of the file.
    """

    shape: tuple[int, ...]
    arrange: Mapping[str, Callable[[Array], Array]]
    order: Literal["C", "F"] = "C"
    role: Role = "weight"
    optional: bool = False

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return math.prod(self.shape)

    def within(self, part: str) -> "Piece":
        """The same, for a layer whose parameters are named `part.name` inside another."""
        return replace(self, arrange={f"{part}.{name}": arrange for name, arrange in self.arrange.items()})


def as_is(array: Array) -> Array:
    """The `arrange` of an array that has the same layout in both."""
    return array


def vector(name: str, size: int, role: Role = "bias", order: Array | None = None) -> Piece:
    """A piece of one axis. `order` is the stored position of each of Lamella's values."""
    return Piece((size,), {name: as_is if order is None else lambda values: values[order]}, role=role)


@dataclass(frozen=True)
class Placed:
    """A piece with the vertex it is from, the position of the Lamella layer it goes to, and DL4J's updater."""

    piece: Piece
    vertex: str
    position: int
    updater: Conf | None
    own_block: bool

    def arrays(self, flat: Array, prefix: str) -> dict[str, Array]:
        """Lamella's arrays, from the piece's stretch of a flat vector."""
        shaped = flat.reshape(self.piece.shape, order=self.piece.order)
        return {f"{prefix}.{name}": arrange(shaped) for name, arrange in self.piece.arrange.items()}


Prefix = Callable[[Placed], str]


def split_params(placed: Sequence[Placed], flat: Array, prefix: Prefix) -> Arrays:
    """Lamella's parameters and statistics."""
    params: Arrays = {}
    for one, stretch in zip(placed, _stretches(placed), strict=True):
        with np.errstate(over="ignore"):
            values = 10 ** (2 * flat[stretch]) if one.piece.role == "log_deviation" else flat[stretch]
        params |= {
            name: np.ascontiguousarray(array) for name, array in one.arrays(values, prefix(one)).items()
        }
    return params


def join_params(placed: Sequence[Placed], params: Mapping[str, Array], prefix: Prefix) -> Array:
    """The flat vector that `split_params` would turn into `params`."""
    return np.concatenate(
        [np.zeros(0, np.float32), *(_joined(one, params, prefix(one), "") for one in placed)]
    )


def state_length(placed: Sequence[Placed]) -> int:
    """How many numbers the updaters keep."""
    return sum(one.piece.size * state_size(one.updater) for one in placed)


def split_state(placed: Sequence[Placed], flat: Array, prefix: Prefix) -> Arrays:
    """Lamella's moments, for the updaters that it has."""
    moments: Arrays = {}
    start = 0
    for one, moment in _state_order(placed):
        stretch, start = flat[start : start + one.piece.size], start + one.piece.size
        if moment:
            arrays = one.arrays(stretch, prefix(one))
            moments |= {f"{name}:{moment}": np.ascontiguousarray(array) for name, array in arrays.items()}
    return moments


def join_state(placed: Sequence[Placed], moments: Mapping[str, Array], prefix: Prefix) -> Array:
    """The flat vector that `split_state` would turn into `moments`. Those that are absent are zeros."""
    parts = (_joined(one, moments, prefix(one), f":{moment}") for one, moment in _state_order(placed))
    return np.concatenate([np.zeros(0, np.float32), *parts])


def _joined(one: Placed, arrays: Mapping[str, Array], prefix: str, suffix: str) -> Array:
    flat = np.zeros(one.piece.size, np.float32)
    for name, places in one.arrays(np.arange(one.piece.size), prefix).items():
        if not suffix or name + suffix in arrays:
            flat[places] = arrays[name + suffix].reshape(places.shape)
    return flat


def _stretches(placed: Sequence[Placed]) -> Iterator[slice]:
    ends = itertools.accumulate((one.piece.size for one in placed), initial=0)
    return itertools.starmap(slice, itertools.pairwise(ends))


def _state_order(placed: Sequence[Placed]) -> Iterator[tuple[Placed, str | None]]:
    """Neighbours with equal updaters form a block, which holds all its first moments, then all its second."""

    def block(one: Placed) -> object:
        return id(one) if one.own_block else (one.updater, one.piece.role == "pretraining" and one.vertex)

    for _, group in itertools.groupby(placed, block):
        members = list(group)
        updater = members[0].updater
        known = UPDATERS[updater.kind][0].moments if updater and updater.kind in UPDATERS else ()
        for moment in known or [None] * state_size(updater):
            yield from ((one, moment) for one in members)
