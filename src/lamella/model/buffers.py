"""Training on a DataStream: the engine takes each buffer as it takes rows in memory, while the next is read."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.streams.stream import DataStream
from lamella.engines import team_of
from lamella.engines.protocol import Batching, Feeds
from lamella.errors import SpecError
from lamella.graph.random import stream_key
from lamella.model.batches import trainer_for
from lamella.model.collecting import collect
from lamella.model.examples import Examples
from lamella.model.preparing import Request, training_feeds
from lamella.model.resuming import Checksum, checksum
from lamella.model.state import Model, row_count
from lamella.nn.record import Blueprint, Progress
from lamella.nn.spec import Fit
from lamella.training.courses import Course


class Buffers:
    """A Supply. Every buffer but the last holds whole batches, so an epoch has as many steps as in memory."""

    def __init__(self, request: Request, options: Fit, model: Model) -> None:
        if request.y is not None or request.holds_out or request.weights is not None or options.truncate:
            raise SpecError(
                "A stream takes no y, weights, truncate or share for validation. To validate, make it "
                "with holdout=0.1, say, and pass validation=stream.held_out."
            )
        self.stream: DataStream = request.x
        if self.stream.team.size > 1 and not team_of(model.placement.engine):
            raise SpecError('Several processes share this stream, so its network needs engine=Jax("all").')
        self.class_weights, labels = request.class_weights, self.stream.labels
        if isinstance(self.class_weights, str) and self.class_weights == "balanced" and labels:
            self.class_weights = {label: len(self.stream) / len(labels) / n for label, n in labels.items()}
        size, seed = min(options.batch_size, len(self.stream)), model.blueprint.spec.seed
        self.batching = Batching(size, stream_key(seed, "shuffle") if options.shuffle else None)
        self.per_buffer = max(self.stream.buffer // size, 1)
        self.per_epoch = self.batching.per_epoch(len(self.stream))

    def sample(self, blueprint: Blueprint) -> Examples:
        return collect(blueprint, self.stream.sample, targets=True).replace(totals=self.stream.totals)

    def checksum(self, feeds: Feeds) -> Checksum:
        # The size of the buffers decides the order of the rows.
        return len(self.stream), (checksum(feeds) or (0, 0))[1] ^ self.per_buffer

    def steps_between(self, model: Model, start: Progress, last_epoch: int) -> int:
        return max((last_epoch - start.epoch) * self.per_epoch - start.batch, 0)

    def course(self, model: Model, last_epoch: int) -> Course:
        model.start_moments()
        return _Course(model, self, last_epoch)

    def feeds(self, model: Model, start: Progress, last_epoch: int) -> Iterator[Feeds]:
        """The buffer that `start` lies in, and all that follow it."""

        def fed(rows: Dataset) -> Feeds:
            examples = collect(model.blueprint, rows, targets=True)
            return training_feeds(model, examples, self.class_weights, warns=False)

        size, skip = self.per_buffer * self.batching.size, start.batch // self.per_buffer
        return self.stream.buffers(size, range(start.epoch, last_epoch), self.batching.shuffle_key, fed, skip)


class _Course:
    def __init__(self, model: Model, supply: Buffers, last_epoch: int) -> None:
        self._model, self._supply, self._last_epoch = model, supply, last_epoch
        self._coming: Iterator[Feeds] | None = None
        self._feeds: Feeds | None = None

    def fetch(self, start: Progress) -> None:
        self._coming = self._coming or self._supply.feeds(self._model, start, self._last_epoch)
        self._feeds = self._feeds or next(self._coming)
        trainer_for(self._model, self._feeds, self._supply.batching)

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[Any], Progress]:
        feeds, batching = self._feeds, self._supply.batching
        assert feeds
        within = start._replace(batch=start.batch % self._supply.per_buffer)
        left = batching.per_epoch(row_count(feeds)) - within.batch
        scores, _ = trainer_for(self._model, feeds, batching)(feeds, within, min(steps, left))
        self._feeds = None if len(scores) == left else feeds
        return scores, start.after(len(scores), self._supply.per_epoch)
