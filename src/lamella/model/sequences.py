"""The shortcut for a network of one sequence input: an array whose rows all have every step."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Predictor
from lamella.errors import ShapeError
from lamella.model.feeds import are_codes, embedding_of, usual_range
from lamella.model.numbers import LARGEST, quick_magnitude
from lamella.model.state import Model
from lamella.nn.layers import Embedding
from lamella.nn.lowering import lengths_name


def sequence_shortcut(model: Model) -> Callable[[object], NDArray[np.float32] | None] | None:
    """As `forward.shortcut`: for float32 steps of a usual size, or for codes that are in their vocabulary."""
    (port,) = model.blueprint.inputs
    embedding, (low, high) = embedding_of(model.blueprint, port.name), usual_range(port)
    if port.features or not isinstance(embedding, Embedding | None):
        return None
    name, lengths, high = port.name, lengths_name(port.name), min(high, LARGEST)

    @functools.lru_cache(8)
    def predictor(shape: tuple[int, ...]) -> Predictor | None:
        if (
            len(shape) != len(port.shape)
            or shape[1:] != port.shape[1:]
            or port.shape[0] not in (None, shape[0])
        ):
            return None
        try:
            return model.padded_predictor(((name, shape[0]),))
        except ShapeError:
            return None

    def output(x: object) -> NDArray[np.float32] | None:
        if type(x) is not np.ndarray or not x.size or (run := predictor(x.shape[1:])) is None:
            return None
        if not (are_codes(x, embedding.vocabulary) if embedding else low <= quick_magnitude(x) <= high):
            return None
        steps = np.empty((len(x), 1), np.float32)
        steps.fill(x.shape[1])
        return run({name: np.ascontiguousarray(x, np.float32), lengths: steps})[0]

    return output
