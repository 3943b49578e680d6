"""The steps that a stepper has been given so far, for networks that look back at them and carry no state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.errors import DataError, SpecError
from lamella.model.padding import next_size
from lamella.model.state import Model
from lamella.nn.lowering import lengths_name


def needs_transcript(model: Model) -> bool:
    """Whether the network has layers, such as causal attention, that look back at earlier steps themselves."""
    wiring = model.blueprint.wiring
    if not any(layer.needs_whole_sequences and not layer.looks_ahead for layer in wiring.layers.values()):
        return False
    for key, layer in wiring.layers.items():
        if layer.looks_ahead:
            raise SpecError(
                f"{wiring.describe(key)}: it needs whole sequences, so the network cannot take them in pieces. "
                "Attention can do so with causal=True."
            )
    return not model.graph.ledger.fixed_steps


class Transcript:
    """Runs a network on new steps behind the earlier ones: all of them, or as many as its positions reach."""

    def __init__(self) -> None:
        self._rows: dict[str, list[NDArray[Any]]] = {}

    def extend(self, model: Model, feeds: Feeds) -> list[NDArray[np.float32]]:
        """The outputs for the steps in `feeds`, which are remembered."""
        most, whole = min(model.graph.ledger.most_steps.values(), default=1 << 31), dict(feeds)
        for name, _ in model.steps_of(feeds):
            new = [
                x[: int(length)] for x, (length,) in zip(feeds[name], feeds[lengths_name(name)], strict=True)
            ]
            earlier = self._rows.get(name, [x[:0] for x in new])
            if len(earlier) != len(new):
                raise DataError(
                    "The number of sequences has changed since the last call. Call reset() to begin new ones."
                )
            rows = self._rows[name] = [
                np.concatenate(pair)[-most:] for pair in zip(earlier, new, strict=True)
            ]
            # Each padded length needs a plan of its own, so few are used.
            whole[name] = _padded(rows, min(next_size(max(map(len, rows))), most))
            whole[lengths_name(name)] = np.array([[len(x)] for x in rows], np.float32)
        results = model.predictor(model.steps_of(whole))(whole)
        for at, key in enumerate(model.blueprint.wiring.outputs):
            ends, counts = model.lengths(whole, key), model.lengths(feeds, key)
            if ends is not None and counts is not None:
                latest = [
                    x[end - count : end] for x, end, count in zip(results[at], ends, counts, strict=True)
                ]
                results[at] = _padded(latest, model.lowered(model.steps_of(feeds)).values[key].shape[0])
        return results


def _padded(rows: list[NDArray[Any]], steps: int) -> NDArray[np.float32]:
    padded = np.zeros((len(rows), steps, *rows[0].shape[1:]), np.float32)
    for place, row in zip(padded, rows, strict=True):
        place[: len(row)] = row
    return padded
