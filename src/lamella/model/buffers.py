"""Training on a DataStream: the engine takes each buffer as it takes rows in memory, while the next is read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.streams.stream import DataStream, read_ahead
from lamella.engines.protocol import Batching, Feeds
from lamella.errors import SpecError, warn
from lamella.graph.random import stream_key
from lamella.model.batches import trainer_for
from lamella.model.examples import Examples, collect
from lamella.model.preparing import Request, training_feeds
from lamella.model.state import Model, row_count
from lamella.nn.record import Blueprint, Progress
from lamella.nn.spec import Fit
from lamella.training.courses import Course

_FEWEST_ROWS_TO_JUDGE = 200


class Buffers:
    """A Supply. Every buffer but the last holds whole batches, so an epoch has as many steps as in memory."""

    def __init__(self, request: Request, options: Fit, seed: int) -> None:
        if request.y is not None or request.holds_out or request.weights is not None or options.truncate:
            raise SpecError(
                "A stream takes no y, weights, truncate or share for validation. To validate, make it "
                "with holdout=0.1, say, and pass validation=stream.held_out."
            )
        self.stream: DataStream = request.x
        self.class_weights, labels = request.class_weights, self.stream.labels
        if isinstance(self.class_weights, str) and self.class_weights == "balanced" and labels:
            self.class_weights = {label: len(self.stream) / len(labels) / n for label, n in labels.items()}
        size = min(options.batch_size, len(self.stream))
        self.batching = Batching(size, stream_key(seed, "shuffle") if options.shuffle else None)
        self.per_buffer = max(self.stream.buffer // size, 1)
        self.per_epoch = self.batching.per_epoch(len(self.stream))
        self._warned = False

    def sample(self, blueprint: Blueprint) -> Examples:
        """Rows to settle the preprocessing and the classes by."""
        return collect(blueprint, self.stream.sample, targets=True)

    def steps_between(self, model: Model, start: Progress, last_epoch: int) -> int:
        return max((last_epoch - start.epoch) * self.per_epoch - start.batch, 0)

    def course(self, model: Model) -> Course:
        model.start_moments()
        return _Course(model, self)

    def feeds(self, model: Model, start: Progress) -> Iterator[Feeds]:
        """The buffer that `start` lies in, and the rest of its epoch's."""
        key = self.batching.shuffle_key
        order = None if key is None else np.random.default_rng([key, start.epoch])
        buffers = self.stream.buffers(self.per_buffer * self.batching.size, order)

        def fed(rows: Dataset) -> Feeds:
            if order and not self._warned:
                self._warn_if_sorted(rows)
            examples = collect(model.blueprint, rows, targets=True)
            return training_feeds(model, examples, self.class_weights, warns=False)

        return map(fed, islice(buffers, start.batch // self.per_buffer, None))

    def _warn_if_sorted(self, rows: Dataset) -> None:
        y, usual = rows.y, self.stream.sample.y
        if y is None or usual is None or len(y) < _FEWEST_ROWS_TO_JUDGE:
            return
        if labels := self.stream.labels:
            some = y[:: max(len(y) // 4000, 1)]
            commonest = sorted(labels, key=labels.__getitem__)[-20:]
            gap = sum(abs((some == label).mean() - labels[label] / len(self.stream)) for label in commonest)
            self._warned = bool(gap > 0.5)
        else:
            self._warned = bool(abs(y.mean() - usual.mean()) > 0.5 * usual.std() > 0)
        if self._warned:
            warn(
                f"The rows of {self.stream.name} seem to be sorted by their target, and a buffer of "
                f"{self.stream.buffer:,} rows cannot mix them, so the model will favour the last that it saw. "
                "Write them in random order, or raise --buffer (buffer=)."
            )


@dataclass
class _Course:
    model: Model
    supply: Buffers
    _coming: Iterator[Feeds] | None = None
    _feeds: Feeds | None = None

    def fetch(self, start: Progress) -> None:
        self._coming = self._coming or read_ahead(self.supply.feeds(self.model, start))
        self._feeds = self._feeds or next(self._coming)
        trainer_for(self.model, self._feeds, self.supply.batching)

    def advance(self, start: Progress, steps: int, last_epoch: int) -> tuple[NDArray[Any], Progress]:
        feeds, batching = self._feeds, self.supply.batching
        assert feeds
        within = start._replace(batch=start.batch % self.supply.per_buffer)
        left = batching.per_epoch(row_count(feeds)) - within.batch
        scores, _ = trainer_for(self.model, feeds, batching)(feeds, within, min(steps, left))
        after = start.after(len(scores), self.supply.per_epoch)
        self._feeds = None if len(scores) == left else feeds
        self._coming = None if after.epoch > start.epoch else self._coming
        return scores, after
