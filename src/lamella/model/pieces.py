"""Answering for each frame of clips a few frames at a time, so that memory does not grow with their length."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lamella.data.store import spans
from lamella.engines.protocol import Feeds, Predictor
from lamella.errors import SpecError
from lamella.model.padding import Steps, next_size, padded
from lamella.nn.lowering import lengths_name

if TYPE_CHECKING:
    from lamella.model.state import Model

_VALUES_IN_A_PIECE = 1 << 20


def in_pieces(model: "Model", keys: tuple[str, ...], feeds: Feeds) -> list[NDArray[np.float32]] | None:
    """What `model.padded_predictor` gives. None unless the input is a clip, and each answer needs only its past."""
    port, *others = model.blueprint.inputs
    if others or len(port.shape) != 4 or port.shape[0]:
        return None
    x, lengths = feeds[port.name], feeds[lengths_name(port.name)]
    steps = ((port.name, size := next_size(min(x.shape[1], _VALUES_IN_A_PIECE // math.prod(x.shape[2:])))),)
    if not (predictor := model.remember(("pieces", steps, keys), lambda: _predictor(model, keys, steps))):
        return None
    graph = model.lowered(steps, stateful=True)
    results = [np.zeros((*x.shape[:2], *value.shape[1:]), np.float32) for value in graph.results(keys)]
    state = {
        name: np.zeros((len(x), *value.shape), np.float32) for name, value in graph.ledger.carried.items()
    }
    for some in spans(int(lengths.max()), size):
        piece = {port.name: x[:, some], lengths_name(port.name): np.clip(lengths - some.start, 0, size)}
        parts = predictor({**padded(piece, steps), **state})
        state = dict(zip(state, parts[len(results) :], strict=True))
        for result, part in zip(results, parts, strict=False):
            result[:, some] = part[:, : some.stop - some.start]
    return results


def _predictor(model: "Model", keys: tuple[str, ...], steps: Steps) -> Predictor | None:
    try:
        graph = model.lowered(steps, stateful=True)
    except SpecError:  # Some layer needs whole sequences.
        return None
    wanted, clip = graph.results(keys), graph.values[steps[0][0]]
    if not all(value.lengths is clip.lengths for value in wanted):
        return None
    return model.engine.predictor([*wanted, *graph.ledger.carried.values()])
