"""Training steps for a model: on rows in memory, on single batches, and on pieces of time."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lamella.data.store import spans
from lamella.engines import is_native
from lamella.engines.entries import has_entries, lazy_tables
from lamella.engines.protocol import Batching, Feeds, Trainer
from lamella.errors import SpecError
from lamella.graph.random import shuffled, stream_key
from lamella.graph.value import ancestry
from lamella.model.examples import Examples
from lamella.model.lengths import Lengths, Whole, rung
from lamella.model.padding import next_size, padded
from lamella.model.resuming import Checksum, checksum
from lamella.model.state import Model, feed_shapes, row_count
from lamella.nn.lowering import lengths_name, target_name, weights_name
from lamella.nn.objective import last_use_name
from lamella.nn.record import Blueprint, Progress
from lamella.nn.spec import Fit
from lamella.training.course import ArrayCourse, BatchCourse, Course

MAX_BATCH_VALUES = 1 << 36

# Batches of sequences are sorted within the fewest of these that leave at most so many times their steps.
_WINDOWS, _MOST_PADDING = (1, 4, 16, 64), 2
_FEWEST_PLANS_SPARED = 10
_NUMBERS_IN_A_TURN = 1 << 21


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


class Turn(NamedTuple):
    """Some batches as the engine takes them, and the batch of the epoch with which they begin."""

    feeds: Feeds
    batching: Batching
    first: int


class TurnCourse:
    """A Course. `turns(start)` gives the turn that `start` lies in, and all that follow it."""

    def __init__(self, model: Model, turns: Callable[[Progress], Iterator[Turn]], per_epoch: int) -> None:
        self._model, self._turns, self._per_epoch = model, turns, per_epoch
        self._coming: Iterator[Turn] | None = None
        self._turn: Turn | None = None

    def fetch(self, start: Progress) -> None:
        self._coming = self._coming or self._turns(start)
        self._turn = self._turn or next(self._coming)
        self._trainer = trainer_for(self._model, self._turn.feeds, self._turn.batching)

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[Any], Progress]:
        assert self._turn
        feeds, batching, first = self._turn
        within = start._replace(batch=start.batch - first)
        left = batching.per_epoch(row_count(feeds)) - within.batch
        scores, _ = self._trainer(feeds, within, min(steps, left))
        if len(scores) == left:
            self._turn = None
        return scores, start.after(len(scores), self._per_epoch)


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
        if self._per_epoch > 1 and (uneven := Uneven.of(model, feeds, batching)):
            model.start_moments()
            return TurnCourse(model, functools.partial(uneven.turns, last_epoch=last_epoch), self._per_epoch)
        if self._per_epoch == 1 and not is_native(model.placement.engine):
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


class Uneven(NamedTuple):
    """Batches of sequences that are each padded to the least of `sizes` that will do.

    Where a random batch would still be mostly padding, each `window` of batches is sorted by length.
    """

    model: Model
    feeds: Feeds
    batching: Batching
    lengths: Lengths
    window: int
    sizes: Whole

    @classmethod
    def of(cls, model: Model, feeds: Feeds, batching: Batching) -> "Uneven | None":
        """None unless it spares a good part of the work."""
        if (lengths := Lengths.of(model, feeds)) is None:
            return None
        plain, slack = lengths.steps * len(lengths.of_rows), _FEWEST_PLANS_SPARED * lengths.price
        if plain - lengths.of_rows.sum() <= slack:
            return None
        windows = _WINDOWS if batching.shuffle_key is not None else (1,)
        tried = [
            cls(model, feeds, batching, lengths, window, np.array([lengths.steps])) for window in windows
        ]
        needs = [own._epoch(0)[1] for own in tried]
        totals = [need.sum() * batching.size for need in needs]
        enough = max(_MOST_PADDING * lengths.of_rows.sum() + slack, 1.25 * totals[-1])
        at = next(at for at, total in enumerate(totals) if total <= enough)
        # Random draws go by the padded length, so with them both engines must choose alike.
        sizes = lengths.sizes(model, needs[at], batching.size, compiles=not _draws(model, feeds))
        pays = totals[at] < 0.75 * plain and (at or sizes[0] < lengths.steps)
        return tried[at]._replace(sizes=sizes) if pays else None

    def turns(self, start: Progress, last_epoch: int) -> Iterator[Turn]:
        """Each run of batches of one length, from `start` on."""
        size, widest = (
            self.batching.size,
            sum(math.prod(self.feeds[name].shape[2:]) for name in self.lengths.ports),
        )
        for epoch in range(start.epoch, last_epoch):
            order, needs = self._epoch(epoch)
            sizes, first = (
                self.sizes[np.searchsorted(self.sizes, needs)],
                start.batch if epoch == start.epoch else 0,
            )
            for steps, run in itertools.groupby(sizes[first:].tolist()):
                for some in spans(len(list(run)), max(_NUMBERS_IN_A_TURN // (size * steps * widest), 1)):
                    count = some.stop - some.start
                    rows = order[first * size : (first + count) * size]
                    yield Turn(self.lengths.cut(self.model, self.feeds, rows, steps), Batching(size), first)
                    first += count

    def _epoch(self, epoch: int) -> tuple[Whole, Whole]:
        """The order of the rows, and the steps that each batch needs."""
        lengths, size, key = self.lengths.of_rows, self.batching.size, self.batching.shuffle_key
        order: Whole = np.arange(len(lengths))
        if key is not None:
            order = shuffled(key, epoch, order, len(order)).astype(np.intp)
        if key is not None and self.window > 1:
            full = order[: len(order) // size * size]
            full[:] = full[np.lexsort((rung(lengths[full]), np.arange(len(full)) // (self.window * size)))]
            full[:] = np.random.default_rng([key, epoch]).permutation(full.reshape(-1, size)).ravel()
        return order, np.maximum.reduceat(lengths[order], np.arange(0, len(order), size))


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
