"""Training on data that is never loaded whole: the engine takes one chunk while the next is read."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lamella.data import chunks
from lamella.data.dataset import Dataset, changed, labels_of
from lamella.data.store import Coded, spans
from lamella.engines.protocol import Batching, Feeds
from lamella.graph.random import shuffled, stream_key
from lamella.model.batches import Turn, TurnCourse, train_on_batch
from lamella.model.collecting import collect
from lamella.model.feeds import renumbered
from lamella.model.preparing import training_feeds
from lamella.model.resuming import Checksum, checksum
from lamella.model.state import Model, row_count
from lamella.model.targets import ClassWeights
from lamella.nn.record import Progress
from lamella.nn.spec import Fit
from lamella.resources import in_order
from lamella.training.course import BatchCourse, Course


def chunk_feeds(
    model: Model, data: Dataset, chunk: chunks.Chunk, class_weights: ClassWeights = None
) -> Feeds:
    """A chunk's inputs, targets and weights. Labels stay codes, since sorting words would take as long as training."""
    rows, labels = chunk.load(data), None
    if isinstance(y := rows.held.get("y"), Coded) and [port.task for port in model.blueprint.outputs] == [
        "classes"
    ]:
        rows, labels = changed(rows, y=y.codes, classes=None), tuple(y.labels.tolist())
    with renumbered(chunk.rows):
        examples = collect(model.blueprint, rows, targets=True).replace(labels=labels)
        return training_feeds(model, examples, class_weights, warns=False)


def overall_weights(data: Dataset, class_weights: ClassWeights) -> ClassWeights:
    """With "balanced" worked out over all the chunks."""
    if not (isinstance(class_weights, str) and (y := labels_of(changed(data, classes=())))):
        return class_weights
    counts = {label: n for label, n in zip(y.labels.tolist(), y.counts().tolist(), strict=True) if n}
    return {label: len(data) / len(counts) / n for label, n in counts.items()}


class Chunks:
    """A Supply. A stream has as many steps in an epoch as it would in memory."""

    def __init__(self, data: Dataset, options: Fit, class_weights: ClassWeights, seed: int) -> None:
        self._data, self._bands, self._class_weights = (
            data,
            chunks.bands(data),
            overall_weights(data, class_weights),
        )
        self._size, self._key = options.batch_size, stream_key(seed, "shuffle") if options.shuffle else None
        self._truncate = options.truncate
        self.per_epoch = sum(-(-band.size // self._size) for band in self._bands)

    def checksum(self, feeds: Feeds) -> Checksum:
        # The size of the chunks decides the order of the rows.
        return len(self._data), (checksum(feeds) or (0, 0))[1] ^ self._bands[0].per_chunk // self._size

    def steps_between(self, model: Model, start: Progress, last_epoch: int) -> int:
        pieces = -(-self._data.shape[1] // self._truncate) if self._truncate else 1
        return max((last_epoch - start.epoch) * self.per_epoch - start.batch, 0) * pieces

    def course(self, model: Model, last_epoch: int) -> Course:
        model.start_moments()
        if self._truncate:
            return BatchCourse(
                partial(self._batches, model), partial(train_on_batch, model, truncate=self._truncate)
            )
        return TurnCourse(model, partial(self.turns, model, last_epoch=last_epoch), self.per_epoch)

    def _batches(self, model: Model, start: Progress) -> Iterator[Feeds]:
        """The rest of an epoch's batches, in the order in which an engine would take them."""
        for feeds, batching, first in self.turns(model, start, start.epoch + 1):
            order = np.arange(rows := row_count(feeds))
            if self._key is not None:
                order = shuffled(self._key, start.epoch, order, rows).astype(np.intp)
            for some in list(spans(rows, batching.size))[max(start.batch - first, 0) :]:
                yield feeds if rows <= batching.size else {name: x[order[some]] for name, x in feeds.items()}

    def turns(self, model: Model, start: Progress, last_epoch: int) -> Iterator[Turn]:
        """The chunk that `start` lies in, and all that follow it."""

        def turn(chunk: chunks.Chunk, first: int) -> Turn:
            feeds = chunk_feeds(model, self._data, chunk, self._class_weights)
            return Turn(feeds, Batching(min(self._size, chunk.band.size), self._key), first)

        def tasks() -> Iterator[partial[Turn]]:
            for epoch in range(start.epoch, last_epoch):
                first, order = 0, None if self._key is None else np.random.default_rng([self._key, epoch])
                for chunk in chunks.epoch(self._bands, self._size, order):
                    end = first - (chunk.start - chunk.stop) // self._size
                    if (epoch, end) > (start.epoch, start.batch):
                        yield partial(turn, chunk, first)
                    first = end

        return in_order(tasks(), 1)
