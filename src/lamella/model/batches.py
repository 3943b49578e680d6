"""Training steps for a model, also on batches that Python hands over one by one, whole or in pieces of time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Batching, Feeds, Trainer
from lamella.errors import SpecError
from lamella.graph.random import shuffled
from lamella.model.state import Model, feed_shapes
from lamella.nn.lowering import lengths_name, target_name, weights_name
from lamella.nn.record import Progress


def trainer_for(model: Model, feeds: Feeds, batching: Batching, *, stateful: bool = False) -> Trainer:
    """The training step for feeds of these shapes."""
    shapes = feed_shapes(feeds)

    def make() -> Trainer:
        objective = model.lowered(model.steps_of(feeds), training=True, stateful=stateful).objective(shapes)
        if not objective.rules:
            raise SpecError("The network has nothing to train: its layers are frozen, or have no parameters.")
        model.start_moments()
        return model.engine.trainer(objective, batching, feeds)

    return model.remember(("trainer", batching, stateful, *shapes.items()), make)


def train_on_batch(model: Model, feeds: Feeds, start: Progress, truncate: int | None) -> NDArray[Any]:
    """One step on a batch or, with `truncate`, one for each piece of that many time steps."""
    rows = len(next(iter(feeds.values())))
    batching = Batching(1 << (rows - 1).bit_length())
    if truncate is None:
        return trainer_for(model, feeds, batching)(feeds, Progress(start.step, start.epoch), 1)[0]
    carried = model.lowered(model.steps_of(feeds), training=True, stateful=True).ledger.carried
    state: list[NDArray[Any]] = [np.zeros((rows, *value.shape), np.float32) for value in carried.values()]
    scores: list[float] = []
    for piece in _pieces(model, feeds, truncate):
        piece.update(zip(carried, state, strict=True))
        score, state = trainer_for(model, piece, batching, stateful=True)(
            piece, Progress(start.step + len(scores), start.epoch), 1
        )
        scores.append(score[0])
        if not np.isfinite(score[0]):
            break
    return np.array(scores)


def check_truncation(model: Model, feeds: Feeds) -> None:
    """Refuse a network that cannot learn from pieces of its sequences."""
    steps = model.steps_of(feeds)
    graph = model.lowered(steps, training=True, stateful=True)
    if len({count for _, count in steps}) != 1 or any(
        graph.values[key].lengths is None for key in model.blueprint.wiring.heads
    ):
        raise SpecError(
            "truncate needs sequences of one length across the inputs, and an output for each step (sequences=True)."
        )


def piece_count(model: Model, feeds: Feeds, truncate: int) -> int:
    """How many pieces the longest sequence makes."""
    return -(-max(int(feeds[lengths_name(name)].max()) for name, _ in model.steps_of(feeds)) // truncate)


def _pieces(model: Model, feeds: Feeds, truncate: int) -> Iterator[dict[str, NDArray[Any]]]:
    steps = dict(model.steps_of(feeds))
    of_heads = [name(key) for key in model.blueprint.wiring.heads for name in (target_name, weights_name)]
    timed = [*steps, *(name for name in of_heads if name in feeds and feeds[name].shape[1] in steps.values())]
    for first in range(0, piece_count(model, feeds, truncate) * truncate, truncate):
        lengths = {name: np.clip(feeds[name] - first, 0, truncate) for name in map(lengths_name, steps)}
        yield {**feeds, **{name: feeds[name][:, first : first + truncate] for name in timed}, **lengths}


def array_batches(feeds: Feeds, batching: Batching, epoch: int) -> Iterator[Feeds]:
    """An epoch's batches, in the order in which an engine would take them."""
    rows = len(next(iter(feeds.values())))
    order: NDArray[Any] = np.arange(rows)
    if batching.shuffle_key is not None:
        order = shuffled(batching.shuffle_key, epoch, order, rows)
    for first in range(0, rows, batching.size):
        yield {name: feed[order[first : first + batching.size]] for name, feed in feeds.items()}
