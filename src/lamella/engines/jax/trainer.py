"""Many steps to a dispatch, in place, with the next dispatch's batches on their way meanwhile."""

import functools
import time
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from lamella.data.sparse import Entries
from lamella.engines.jax.interpreter import Interpreter
from lamella.engines.jax.step import State, train_step
from lamella.engines.jax.tables import batch_of, example_size
from lamella.engines.protocol import Batching, Feeds, checksum_of, coefficient_table
from lamella.graph.random import shuffled
from lamella.graph.value import ancestry
from lamella.nn.objective import Objective
from lamella.nn.record import Progress

if TYPE_CHECKING:
    from lamella.engines.jax.device import DeviceEngine

_VALUES_PER_DISPATCH = 1 << 23
_MOST_STEPS = 256
_SECONDS_PER_DISPATCH = 0.1


class _Staged(NamedTuple):
    """Batches on the devices, from `start` on. rows: (slots, capacity) row numbers. present: (slots,) real rows."""

    feeds: Feeds
    start: Progress
    steps: int
    rows: NDArray[Any]
    present: NDArray[np.int32]
    batches: State


class DeviceTrainer:
    """See `Trainer`. Whatever the numbers of rows and steps, it compiles twice: for one step, and for a loop."""

    def __init__(
        self, engine: "DeviceEngine", objective: Objective, batching: Batching, sample: Feeds
    ) -> None:
        self.engine, self.objective, self.batching = engine, objective, batching
        self.capacity = -(-batching.size // engine.shares) * engine.shares
        fitting = _VALUES_PER_DISPATCH // (self.capacity * sum(map(example_size, sample.values())))
        # On a CPU, XLA's convolutions are many times slower inside a loop.
        convolves = any(node.op in ("conv2d", "depthwise") for node in ancestry([objective.loss]))
        alone = objective.outputs or (convolves and engine.device.platform == "cpu")
        # A dispatch's batches have one size, so one long example would make them all long.
        alone = alone or _is_uneven(sample, batching.size)
        self.slots = 1 if alone else min(max(fitting, 1), _MOST_STEPS)
        self.affordable = 2
        self._ahead: _Staged | None = None
        self._summed: tuple[Feeds | None, int] = None, 0
        # No method, since a cycle through it would keep the weights and the data.
        steps = functools.partial(_steps, objective, engine.interpreter)
        self.run = jax.jit(steps, donate_argnums=0, out_shardings=engine.everywhere)
        self._gather = jax.jit(_gathered, out_shardings=engine.by_rows)

    def __call__(self, feeds: Feeds, start: Progress, steps: int) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        engine, rows, began = self.engine, len(next(iter(feeds.values()))), time.monotonic()
        per_epoch = self.batching.per_epoch(rows)
        with engine.precision():
            steps = min(steps, 2 * self.slots)
            steps, wanted = self._agreed(feeds, start, steps, min(steps, self.slots, self.affordable))
            staged, self._ahead = self._ahead, None
            usable = staged and staged.feeds is feeds and staged.start == start
            if not (staged and usable and (len(staged.rows) == 1) == (wanted == 1)):
                staged = self._stage(feeds, start, wanted)
            count = min(wanted, staged.steps)
            table = coefficient_table(self.objective.updaters, start, len(staged.rows), per_epoch)
            with np.errstate(over="ignore"):
                numbers = (staged.present, table.astype(np.float32), np.uint32(start.step), np.int32(count))
            engine.state, scores, parts = self.run(engine.state, staged.batches, *numbers)
            if steps > count:  # The devices are at work, and nothing has waited for them yet.
                ahead = min(steps - count, self.slots, 2 * wanted)
                self._ahead = self._stage(feeds, start.after(count, per_epoch), ahead)
            taken = np.asarray(scores.addressable_data(0))[:count]
            outputs = [np.empty((rows, *value.shape), np.float32) for value in self.objective.outputs]
            for output, part in zip(outputs, parts, strict=True):
                real = staged.present[0]
                output[staged.rows[0, :real]] = np.asarray(part.addressable_data(0))[:real]
        self.affordable = max(int(_SECONDS_PER_DISPATCH * count / (time.monotonic() - began)), 2)
        finite = np.isfinite(taken)
        return taken if finite.all() else taken[: finite.argmin() + 1], outputs

    def _agreed(self, feeds: Feeds, start: Progress, *counts: int) -> list[int]:
        """Each process has a clock and listeners of its own, and all must take the same steps on the same rows."""
        if (team := self.engine.team) is None:
            return list(counts)
        if self._summed[0] is not feeds:
            self._summed = feeds, _checksum(feeds)
        rates = coefficient_table(self.objective.updaters, start, 1, 1 << 62)
        step = zlib.crc32(repr((start, self.batching, rates.tolist())).encode())
        data, steps, *wanted = zip(
            *team.each("step", lambda: [self._summed[1], step, *counts], list[int]), strict=True
        )
        if len(set(data)) > 1:
            team.check_same_data(self._summed[1])
        if len(set(steps)) > 1:
            team.check_same(
                "step or learning rate", step, "A listener that changes the run must do so in all."
            )
        return list(map(min, wanted))

    def _stage(self, feeds: Feeds, start: Progress, steps: int) -> _Staged:
        engine, total = self.engine, len(next(iter(feeds.values())))
        rows, present = self._rows(total, start, steps)
        data = engine.resident(feeds) if total > self.batching.size or steps > 1 else None
        batches = self._gather(data, rows) if data else {n: self._sent(x, rows) for n, x in feeds.items()}
        return _Staged(feeds, start, steps, rows, present, batches)

    def _sent(self, feed: NDArray[Any] | Entries, rows: NDArray[Any]) -> Array:
        if isinstance(feed, Entries):
            return self.engine.place(batch_of(feed, rows), self.engine.by_rows)
        shape = (*rows.shape, *feed.shape[1:])
        return jax.make_array_from_callback(shape, self.engine.by_rows, functools.partial(_share, feed, rows))

    def _rows(self, total: int, start: Progress, steps: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
        size, key, slots = self.batching.size, self.batching.shuffle_key, 1 if steps == 1 else self.slots
        epochs, batches = np.divmod(start.batch + np.arange(steps), self.batching.per_epoch(total))
        rows, present = np.zeros((slots, self.capacity), np.int32), np.zeros(slots, np.int32)
        present[:steps] = np.minimum(size, total - batches * size)
        rows[:steps] = batches[:, None] * size + np.minimum(
            np.arange(self.capacity), present[:steps, None] - 1
        )
        if key is not None:
            for epoch in range(epochs[-1] + 1):
                within = np.flatnonzero(epochs == epoch)
                order = shuffled(key, start.epoch + epoch, rows[within].ravel(), total)
                rows[within] = order.reshape(-1, self.capacity)
        return rows, present


def _steps(
    objective: Objective,
    interpreter: Callable[..., Interpreter],
    state: State,
    batches: State,
    present: Array,
    coefficients: Array,
    first: Array,
    count: Array,
) -> tuple[State, Array, list[Array]]:
    def step(slot: Any, state: State) -> tuple[State, Array, list[Array]]:
        batch = {name: feed[slot] for name, feed in batches.items()}
        padded = functools.partial(interpreter, present=present[slot])
        number = first + jnp.asarray(slot, jnp.uint32)
        return train_step(objective, state, batch, number, coefficients[slot], np.float32, padded)

    def turn(slot: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
        state, score, _ = step(slot, carried[0])
        return state, carried[1].at[slot].set(score)

    if len(present) == 1:
        state, score, outputs = step(0, state)
        return state, score[None], outputs
    state, scores = jax.lax.fori_loop(0, count, turn, (state, jnp.zeros(len(present))))
    return state, scores, []


def _is_uneven(feeds: Feeds, batch: int) -> bool:
    """Whether some example has more entries than a usual batch."""
    return any(isinstance(x, Entries) and x.counts.max() > batch * x.counts.mean() for x in feeds.values())


def _checksum(feeds: Feeds) -> int:
    kinds = zlib.crc32(repr([(feed.shape, feed.dtype) for feed in feeds.values()]).encode())
    return checksum_of(feeds.values(), kinds)


def _gathered(data: State, rows: Array) -> State:
    return {name: feed[rows] for name, feed in data.items()}


def _share(feed: NDArray[Any], rows: NDArray[Any], index: Any) -> NDArray[Any]:
    return np.asarray(feed[rows[index[:2]]])
