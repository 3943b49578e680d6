"""Batches from any iterable, for data that does not fit in memory."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ShapeError, SpecError, warn
from lamella.model.batches import train_on_batch
from lamella.model.collecting import collect
from lamella.model.examples import Examples
from lamella.model.preparing import Request, training_feeds
from lamella.model.sampling import Sample
from lamella.model.state import Model
from lamella.nn.record import Blueprint, Progress
from lamella.nn.spec import Fit
from lamella.training.course import BatchCourse, Course


class Batches:
    """A Supply. Batches from an iterable, or from a function that gives a new iterable for each epoch.

    A batch is a Dataset, (x, y), (x, y, weights), or x alone for an autoencoder.
    """

    def __init__(self, request: Request, options: Fit) -> None:
        self._source, self._class_weights, self._truncate = request.x, request.class_weights, options.truncate
        self._once = isinstance(request.x, Iterator)
        needs_all_rows = (
            request.holds_out or request.weights is not None or isinstance(request.class_weights, str)
        )
        if needs_all_rows or request.options.keys() & {"batch_size", "shuffle"}:
            raise SpecError(
                "Batches from an iterable are taken as they come, so batch_size, shuffle, weights, balanced "
                "class weights and a share for validation do not apply."
            )
        if self._once and options.epochs > 1:
            raise DataError(
                "An iterator can be read only once. For several epochs, pass a function that makes a new one."
            )

    def sample(self, blueprint: Blueprint) -> Examples:
        """What is read of an iterator is put back."""
        sample, batches, read = Sample(blueprint), self._batches(), []
        for number, batch in enumerate(batches):
            with _naming(number):
                examples = _examples(blueprint, batch).copy()  # The source may reuse its arrays.
                sample.add(examples)
            if self._once:
                read.append(examples)
            if sample.enough or (self._once and sample.full):
                break
        if self._once:
            self._source = itertools.chain(read, batches)
            if sample.full and sample.needs_statistics:
                warn(
                    f"The preprocessing is fitted on the iterator's first {sum(map(len, read)):,} rows. "
                    "To use all, pass a function that makes it."
                )
        return sample.examples()

    def steps_between(self, model: Model, start: Progress, last_epoch: int) -> int | None:
        if not isinstance(self._source, Sized) or self._truncate:
            return None
        return max((last_epoch - start.epoch) * len(self._source) - start.batch, 0)

    def checksum(self, feeds: Feeds) -> None:
        return None

    def course(self, model: Model, last_epoch: int) -> Course:
        model.start_moments()
        train = functools.partial(train_on_batch, model, truncate=self._truncate)
        return BatchCourse(functools.partial(self._feeds, model), train)

    def _feeds(self, model: Model, start: Progress) -> Iterator[Feeds]:
        for number, batch in itertools.islice(enumerate(self._batches()), start.batch, None):
            with _naming(number):
                # The scale was judged on the sample, and one batch says less than that did.
                feeds = training_feeds(
                    model, _examples(model.blueprint, batch), self._class_weights, warns=False
                )
            yield feeds

    def _batches(self) -> Iterator[Any]:
        source = self._source if isinstance(self._source, Iterable) else self._source()
        if not isinstance(source, Iterable):
            raise DataError(f"A function given as x must return an iterable of batches, not {source!r}.")
        return iter(source)


def _examples(blueprint: Blueprint, batch: Any) -> Examples:
    if isinstance(batch, Examples):
        return batch
    # PyTorch's loaders give [x, y]. In a list of sequences, each has as many axes as the others.
    is_pair = isinstance(batch, list) and len(batch) == 2 and len(blueprint.wiring.inputs) == 1
    is_pair = is_pair and all(hasattr(part, "shape") for part in batch) and len(batch[0]) == len(batch[1])
    if not (isinstance(batch, tuple) or (is_pair and batch[0].shape[1:] != batch[1].shape[1:])):
        return collect(blueprint, batch, targets=True)
    if not 1 <= len(batch) <= 3:
        raise DataError(f"A batch is (x, y) or (x, y, weights), not a tuple of {len(batch)}.")
    return collect(blueprint, *batch, targets=True)


@contextlib.contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except (DataError, ShapeError) as error:
        raise type(error)(f"In batch {number}: {error}") from None
