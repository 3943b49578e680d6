"""Training steps for a model: on rows in memory, on single batches, and on pieces of time."""

import functools
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lamella.engines.entries import has_entries, lazy_tables
from lamella.engines.protocol import Batching, Feeds, Trainer
from lamella.errors import SpecError
from lamella.graph.random import shuffled, stream_key
from lamella.graph.value import ancestry
from lamella.model.examples import Examples
from lamella.model.padding import next_size, padded
from lamella.model.resuming import Checksum, checksum
from lamella.model.state import Model, feed_shapes, row_count
from lamella.nn.lowering import lengths_name, target_name, weights_name
from lamella.nn.objective import last_use_name
from lamella.nn.record import Blueprint, Progress
from lamella.nn.spec import Fit
from lamella.training.course import ArrayCourse, BatchCourse, Course

MAX_BATCH_VALUES = 1 << 36


class Supply(Protocol):
    """Where a `fit` gets its batches."""

    def steps_between(self, model: Model, start: Progress, last_epoch: int) -> int | None:
        """How many steps there will be, if that is known; at most so many when sequences are truncated."""

    def course(self, model: Model, last_epoch: int) -> Course:
        """The way through the batches, ready to run."""

    def checksum(self, feeds: Feeds) -> Checksum | None:
        """What tells this data from other data on resuming, given the feeds that the model was settled by."""


class StreamSupply(Supply, Protocol):
    """A supply whose rows are never all at hand, nor even counted."""

    def sample(self, blueprint: Blueprint) -> Examples:
        """Rows to settle the preprocessing and the classes by."""


class Rows:
    """Training data that is all in memory."""

    def __init__(self, feeds: Feeds, options: Fit, seed: int) -> None:
        rows = row_count(feeds)
        shuffles = options.shuffle and options.batch_size < rows
        self._feeds, self._truncate, self._largest = feeds, options.truncate, options.batch_size
        self._batching = Batching(
            min(options.batch_size, rows), stream_key(seed, "shuffle") if shuffles else None
        )
        self._per_epoch = self._batching.per_epoch(rows)

    def steps_between(self, model: Model, start: Progress, last_epoch: int) -> int:
        pieces = -(-_longest(model, self._feeds) // self._truncate) if self._truncate else 1
        return max((last_epoch - start.epoch) * self._per_epoch - start.batch, 0) * pieces

    def checksum(self, feeds: Feeds) -> Checksum | None:
        return checksum(feeds)

    def course(self, model: Model, last_epoch: int) -> Course:
        if self._truncate:
            model.start_moments()
            return BatchCourse(
                self._batches, functools.partial(train_on_batch, model, truncate=self._truncate)
            )
        feeds, batching = self._feeds, self._batching
        if self._per_epoch == 1 and model.placement.engine != "native":
            # A caller who fits one batch at a time must not wait for a compilation at each new shape.
            batching = Batching(min(next_size(batching.size), self._largest))
            feeds = feeds if _draws(model, feeds) else _at_compiled_length(model, feeds)
        trainer = functools.partial(trainer_for, model, feeds, batching)
        trainer()  # Planning can fail, and should before training starts.
        return ArrayCourse(trainer, feeds, self._per_epoch)

    def _batches(self, start: Progress) -> Iterator[Feeds]:
        """The rest of an epoch's batches, in the order in which an engine would take them."""
        rows, (size, key) = row_count(self._feeds), (self._batching.size, self._batching.shuffle_key)
        order = np.arange(rows) if key is None else shuffled(key, start.epoch, np.arange(rows), rows)
        for first in range(start.batch * size, rows, size):
            yield {name: feed[order[first : first + size]] for name, feed in self._feeds.items()}


def check_trainable(model: Model, feeds: Feeds, truncate: int | None) -> None:
    """Refuse a network that has nothing to learn, or cannot learn from pieces of its sequences."""
    steps = model.steps_of(feeds)
    graph = model.lowered(steps, training=True, stateful=bool(truncate))
    if not any(declared.rule for declared in graph.ledger.declarations.values()):
        raise SpecError("The network has nothing to train: its layers are frozen, or have no parameters.")
    per_step = all(graph.values[key].lengths for key in model.blueprint.wiring.heads)
    if truncate and not (per_step and len({count for _, count in steps}) == 1):
        raise SpecError(
            "truncate needs sequences of one length across the inputs, and an output for each step (sequences=True)."
        )


def check_batch(model: Model, feeds: Feeds, options: Fit) -> None:
    """Refuse a step that no machine has room for, before planning it takes any."""
    steps = tuple((name, min(count, options.truncate or count)) for name, count in model.steps_of(feeds))
    graph = model.lowered(steps, training=True, stateful=bool(options.truncate))
    rows = min(options.batch_size, row_count(feeds))
    if (count := rows * graph.example_values) > MAX_BATCH_VALUES:
        raise SpecError(
            f"A batch of {rows:,} rows would make {count:,} values on its way through the network, and the "
            f"limit is {MAX_BATCH_VALUES:,}. Lower the batch size, or make the network smaller."
        )


def trainer_for(model: Model, feeds: Feeds, batching: Batching, *, stateful: bool = False) -> Trainer:
    """The training step for feeds of these shapes."""
    shapes = feed_shapes(feeds)

    def make() -> Trainer:
        objective = model.lowered(model.steps_of(feeds), training=True, stateful=stateful).objective(shapes)
        model.start_moments()
        for name, rows in lazy_tables(objective, feeds).items():
            if objective.rules[name].acts_unused and (times := last_use_name(name)) not in model.settled:
                model.engine.write({times: np.zeros(rows + 1, np.float32)})
                model.settled.add(times)
        return model.engine.trainer(objective, batching, feeds)

    return model.remember(("trainer", batching, stateful, has_entries(feeds), *shapes.items()), make)


def train_on_batch(model: Model, feeds: Feeds, start: Progress, truncate: int | None) -> NDArray[Any]:
    """One step on a batch or, with `truncate`, one for each piece of that many time steps."""
    rows = row_count(feeds)
    batching = Batching(1 << (rows - 1).bit_length())  # few sizes, so few plans
    if truncate is None:
        feeds = _at_compiled_length(model, feeds)
        return trainer_for(model, feeds, batching)(feeds, Progress(start.step, start.epoch), 1)[0]
    carried = model.lowered(model.steps_of(feeds), training=True, stateful=True).ledger.carried
    state: list[NDArray[Any]] = [np.zeros((rows, *value.shape), np.float32) for value in carried.values()]
    scores: list[float] = []
    for piece in _pieces(model, feeds, truncate):
        piece.update(zip(carried, state, strict=True))
        trainer = trainer_for(model, piece, batching, stateful=True)
        (score,), state = trainer(piece, Progress(start.step + len(scores), start.epoch), 1)
        scores.append(score)
        if not np.isfinite(score):
            break
    return np.array(scores)


def _draws(model: Model, feeds: Feeds) -> bool:
    """Whether training draws random numbers, which padding in time would give to other places."""
    values = model.lowered(model.steps_of(feeds), training=True).values.values()
    return any(node.op in ("dropout", "uniform") for node in ancestry(list(values)))


def _at_compiled_length(model: Model, feeds: Feeds) -> Feeds:
    steps = model.steps_of(feeds)
    if (longer := model.compiled_steps(steps)) == steps:
        return feeds
    before, after = (model.lowered(each, training=True).values for each in (steps, longer))
    of_heads = [
        (name(key), after[key].shape[0])
        for key in model.blueprint.wiring.heads
        for name in (target_name, weights_name)
        if after[key].lengths and name(key) in feeds and feeds[name(key)].shape[1] == before[key].shape[0]
    ]
    return padded(feeds, (*longer, *of_heads))


def _longest(model: Model, feeds: Feeds) -> int:
    return max(int(feeds[lengths_name(name)].max()) for name, _ in model.steps_of(feeds))


def _pieces(model: Model, feeds: Feeds, truncate: int) -> Iterator[dict[str, NDArray[Any]]]:
    steps = dict(model.steps_of(feeds))
    of_heads = [name(key) for key in model.blueprint.wiring.heads for name in (target_name, weights_name)]
    timed = [*steps, *(name for name in of_heads if name in feeds and feeds[name].shape[1] in steps.values())]
    for first in range(0, _longest(model, feeds), truncate):
        lengths = {name: np.clip(feeds[name] - first, 0, truncate) for name in map(lengths_name, steps)}
        yield {**feeds, **{name: feeds[name][:, first : first + truncate] for name in timed}, **lengths}
