"""Padding sequences: to one length, or to a few for an engine that compiles anew for each."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lamella.data.sparse import Entries
from lamella.engines.protocol import Feeds, Predictor
from lamella.graph.value import Value
from lamella.nn.record import Blueprint

Steps = tuple[tuple[str, int], ...]

_SMALLEST = 8


def rounded_up(blueprint: Blueprint, steps: Steps) -> Steps:
    """Each length that is free to vary as its `next_size`."""
    free = {port.name for port in blueprint.inputs if port.shape[0] is None}
    return tuple((name, next_size(count) if name in free else count) for name, count in steps)


def padded(feeds: Feeds, steps: Steps) -> Feeds:
    """The feeds, with zeros after the last step of those that are named."""
    longer = {
        name: np.pad(x, [(0, 0), (0, count - x.shape[1])] + [(0, 0)] * (x.ndim - 2))
        for name, count in steps
        if (x := feeds.get(name)) is not None and x.shape[1] != count
    }
    return {**feeds, **longer}


def stacked(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Join along the rows, padding the second axis, which may be time."""
    if isinstance(first := arrays[0], Entries) and all(type(array) is type(first) for array in arrays):
        return first.stacked(cast(Sequence[Entries], arrays)).load()
    if len({array.shape[1:2] for array in arrays}) > 1 and all(array.ndim > 1 for array in arrays):
        longest = max(array.shape[1] for array in arrays)
        arrays = [np.pad(a, [(0, 0), (0, longest - a.shape[1])] + [(0, 0)] * (a.ndim - 2)) for a in arrays]
    return np.concatenate(arrays)


def cropping(predictor: Predictor, steps: Steps, wanted: Sequence[Value]) -> Predictor:
    """A forward pass that pads its feeds to `steps`, and cuts its results to the shapes of `wanted`."""

    def predict(feeds: Feeds) -> list[NDArray[Any]]:
        results = zip(predictor(padded(feeds, steps)), wanted, strict=True)
        return [result[:, *map(slice, value.shape)] for result, value in results]

    return predict


def next_size(count: int) -> int:
    """The least of 8, 12, 16, 24, 32, 48 and so on that is at least `count`."""
    unit = 1 << max((count - 1).bit_length() - 2, 0)
    return max(-(-count // unit) * unit, _SMALLEST)
