"""Training the layers beyond a trunk on its results, which are computed once."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data import chunks
from lamella.data.dataset import Dataset, changed, scratch_for
from lamella.data.splits import Splitter
from lamella.engines.protocol import Feeds
from lamella.errors import DataError
from lamella.model import rates
from lamella.model.batches import Rows
from lamella.model.beyond import Attached, Beyond
from lamella.model.chunks import chunk_feeds, overall_weights
from lamella.model.examples import Examples
from lamella.model.resuming import Checksum, checksum
from lamella.model.state import Model, row_count
from lamella.model.targets import ClassWeights
from lamella.model.trunk import Trunk, features_layer
from lamella.nn.record import Progress
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit
from lamella.nn.updaters import Adam
from lamella.training.course import Course

_FOLDS = 5
_ENOUGH_TO_CALIBRATE = 400


def head_training(rows: int, features: int, outputs: int) -> tuple[Adam, Fit]:
    """What suits a head on so many rows of standardised features. Few features need larger weights, and
    many classes each get fewer updates."""
    size = 32 if rows < 5000 else 128
    steps = 600 * max(rows / 2000, 1) ** 0.3
    epochs = max(math.ceil(steps / math.ceil(rows / size)), 5)
    rate = (0.004 if outputs > 10 else 0.0015) * max(math.sqrt(384 / features), 1)
    return Adam(OneCycle(round(rate, 4)), beta2=0.99), Fit(epochs, size)


def passed(
    trunk: Trunk, model: Model, examples: Examples, feeds: Feeds, weights: ClassWeights = None
) -> Feeds:
    """The feeds of all the examples, past the trunk. Those of a stream lie in a temporary file."""
    if (whole := examples.whole) is None:
        return trunk.passed(model, feeds)
    scratch, weights = scratch_for(whole), overall_weights(whole, weights)
    joined: dict[str, NDArray[Any]] = {}
    for chunk in chunks.in_turn(whole):
        for name, x in trunk.passed(model, chunk_feeds(model, whole, chunk, weights)).items():
            if name not in joined:
                joined[name] = scratch.empty((len(whole), *x.shape[1:]), x.dtype)
            joined[name][chunk.rows] = x
    return joined


class Features:
    """A Supply. The trunk sees the examples when the course is made, and never again."""

    def __init__(
        self, trunk: Trunk, examples: Examples, feeds: Feeds, options: Fit, weights: ClassWeights, seed: int
    ) -> None:
        self._trunk, self._examples, self._feeds, self._weights = trunk, examples, feeds, weights
        self._options, self._seed = options, seed
        self._rows = len(examples.whole or examples)

    def checksum(self, feeds: Feeds) -> Checksum | None:
        return checksum(feeds)

    def steps_between(self, model: Model, start: Progress, last_epoch: int) -> int:
        return max(
            (last_epoch - start.epoch) * math.ceil(self._rows / self._options.batch_size) - start.batch, 0
        )

    def course(self, model: Model, last_epoch: int) -> Course:
        self._feeds = passed(self._trunk, model, self._examples, self._feeds, self._weights)
        return Rows(self._feeds, self._options, self._seed).course(Attached(model, self._trunk), last_epoch)

    def out_of_fold(self, model: Model) -> Iterator[tuple[Model, Feeds]]:
        """Heads that are trained for as many steps as the model's own was, each without some rows; and those rows."""
        try:
            folds = Splitter(numbered := self._numbered(), numbered.groups).folds(_FOLDS, self._seed)
        except DataError:  # Too few rows or groups.
            return
        needed = math.ceil(_ENOUGH_TO_CALIBRATE * _FOLDS / self._rows)
        for kept, held in itertools.islice(folds, needed):
            rest, aside = ({name: x[part.x] for name, x in self._feeds.items()} for part in (kept, held))
            yield _trained(Beyond(model, self._trunk), rest, self._options, model.progress.step), aside

    def _numbered(self) -> Dataset:
        if (whole := self._examples.whole) is None:
            return self._examples.numbered()
        return changed(whole, x=np.arange(self._rows), lengths=None, buffer=None)


def train_head(model: Model, examples: Examples, feeds: Feeds, weights: ClassWeights) -> None:
    """Train the layers after a backbone on its features. A new head's gradients would undo what that has learned."""
    wiring = model.blueprint.wiring
    end = features_layer(model.notes, wiring.positions)
    if end is None or not (trunk := Trunk(model, [end])).is_narrow:
        return
    feeds = passed(trunk, model, examples, feeds, weights)
    width = max(model.graph.values[key].width for key in wiring.outputs)
    updater, options = head_training(row_count(feeds), model.graph.values[end].size, width)
    steps = options.epochs * math.ceil(row_count(feeds) / options.batch_size)
    head, updater = Beyond(model, trunk), updater.replace(lr=rates.bounded(updater.lr, Progress(), 0, steps))
    head.lowered((), training=True)  # A change of rates reaches the graphs that there are.
    head.change_rates(model.blueprint.spec.replace(updater=updater))
    model.write(_trained(head, feeds, options, steps).params())


def _trained(head: Beyond, feeds: Feeds, options: Fit, steps: int) -> Beyond:
    course, progress = Rows(feeds, options, head.blueprint.spec.seed).course(head, steps), Progress()
    while progress.step < steps:
        course.fetch(progress)
        _, progress = course.advance(progress, steps - progress.step, steps)
    return head
