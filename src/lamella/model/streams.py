"""Batches from any iterable, for data that does not fit in memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.errors import DataError
from lamella.model.examples import Examples, collect
from lamella.nn.record import Blueprint

# The first fit on an iterable learns its preprocessing and classes from about this many numbers.
_SAMPLED_NUMBERS = 1 << 24


def is_stream(x: Any, y: Any) -> bool:
    """Whether `x` is a source of batches rather than the rows themselves."""
    if isinstance(x, list | tuple):
        first = x[0] if x and y is None else None
        is_pair = (
            isinstance(first, tuple)
            and len(first) in (2, 3)
            and isinstance(first[0], np.ndarray | Mapping | list)
        )
        return is_pair or (isinstance(first, Dataset) and first.y is not None)
    is_data = isinstance(x, Dataset | Mapping | str | bytes | range) or any(
        hasattr(x, name) for name in ("__array__", "columns", "shape")
    )
    return y is None and not is_data and (callable(x) or isinstance(x, Iterable))


@dataclass
class Stream:
    """Batches from an iterable, or from a function that gives a new iterable for each epoch.

    A batch is a Dataset, (x, y), (x, y, weights), or x alone for an autoencoder.
    """

    source: Iterable[Any] | Callable[[], Iterable[Any]]

    @property
    def repeatable(self) -> bool:
        """Whether it can be gone through more than once."""
        return not isinstance(self.source, Iterator)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.source if isinstance(self.source, Iterable) else self.source())

    @staticmethod
    def examples(blueprint: Blueprint, batch: Any) -> Examples:
        """One batch, in the form that the rest of the code takes."""
        if isinstance(batch, Examples):
            return batch
        return collect(blueprint, *(batch[:3] if isinstance(batch, tuple) else (batch,)), targets=True)

    def sample(self, blueprint: Blueprint, whole: bool) -> tuple[Examples, bool]:
        """Rows to learn the preprocessing and classes from, and whether they stand for all of the batches.

        With `whole`, a repeatable source is read to its end, keeping evenly spaced rows and one of each label.
        """
        batches, size = iter(self), 0
        if whole and self.repeatable:
            return _thinned(self.examples(blueprint, batch) for batch in batches), True
        kept = []
        for batch in batches:
            kept.append(_copied(self.examples(blueprint, batch)))
            size += kept[-1].first.x.size
            if size >= _SAMPLED_NUMBERS or not whole:
                break
        if not self.repeatable:
            self.source = itertools.chain(kept, batches)
        return _joined(kept), size < _SAMPLED_NUMBERS


def _copied(examples: Examples) -> Examples:
    """A source may reuse its arrays for the next batch."""
    return examples[np.arange(len(examples))]


def _thinned(batches: Iterable[Examples]) -> Examples:
    kept: list[Examples] = []
    witnesses: list[Examples] = []
    labels: set[Any] = set()
    random, share, size = np.random.default_rng(0), 1.0, 0
    for batch in batches:
        chosen = random.random(len(batch)) < share
        for y in batch.targets.values():
            if y.size == len(y) and len(labels) < 100_000:
                firsts = {label: row for row, label in enumerate(y.ravel().tolist()) if label not in labels}
                labels.update(firsts)
                witnesses += (
                    [batch[list(firsts.values())]]
                    if firsts and not (y.dtype.kind == "f" and (y % 1).any())
                    else []
                )
        kept.append(batch[chosen])
        size += kept[-1].first.x.size
        if size > _SAMPLED_NUMBERS:
            kept = [part[random.random(len(part)) < 0.5] for part in kept if len(part)]
            share, size = share / 2, size // 2
    return _joined(kept + witnesses * (share < 1))


def _joined(parts: list[Examples]) -> Examples:
    if not parts:
        raise DataError("The data gave no batches.")
    try:
        inputs = {name: _joined_inputs([part.inputs[name] for part in parts]) for name in parts[0].inputs}
        targets = {name: _stacked([part.targets[name] for part in parts]) for name in parts[0].targets}
    except (ValueError, KeyError) as error:
        raise DataError("The batches differ in shape, or in what they hold.") from error
    return Examples(inputs, targets)


def _joined_inputs(parts: list[Dataset]) -> Dataset:
    lengths = None
    if any(part.lengths is not None or part.x.shape[1:2] != parts[0].x.shape[1:2] for part in parts):
        lengths = np.concatenate(
            [np.full(len(p), p.x.shape[1]) if p.lengths is None else p.lengths for p in parts]
        )
    return Dataset(_stacked([part.x for part in parts]), schema=parts[0].schema, lengths=lengths)


def _stacked(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Join along the rows, padding the second axis, which may be time."""
    if arrays[0].ndim > 1:
        longest = max(array.shape[1] for array in arrays)
        arrays = [np.pad(a, [(0, 0), (0, longest - a.shape[1])] + [(0, 0)] * (a.ndim - 2)) for a in arrays]
    return np.concatenate(arrays)
