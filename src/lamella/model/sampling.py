"""A bounded sample of a stream's rows, from which a first `fit` learns its preprocessing and classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.sparse import Entries
from lamella.errors import DataError
from lamella.labels import distinct
from lamella.model.entries import checked_entries
from lamella.model.examples import Examples
from lamella.model.inputs import needs_statistics
from lamella.model.numbers import checked_magnitude
from lamella.model.padding import stacked
from lamella.nn.record import Blueprint
from lamella.nn.spec import Label

_MOST_NUMBERS = 1 << 24


class Sample:
    """Keeps every row until it is `full`; from then on a random share, and the first row with each label."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.needs_statistics, self._first_fit = needs_statistics(blueprint), not blueprint.outputs
        self._heads = {
            key: head
            for key, head in blueprint.wiring.heads.items()
            if head.takes_probabilities and not (blueprint.outputs or blueprint.declared_classes(key))
        }
        # The labels seen so far, for each head that may yet see more.
        self._labels: dict[str, set[Label]] = {key: set() for key in self._heads}
        self._kept: list[Examples] = []
        self._with_new_labels: list[Examples] = []
        self._share, self._numbers, self._random = 1.0, 0, np.random.default_rng(0)

    @property
    def enough(self) -> bool:
        """Whether further batches would add nothing that is needed."""
        return not (self.needs_statistics or self._labels)

    @property
    def full(self) -> bool:
        """Whether rows have had to be left out."""
        return self._share < 1

    def add(self, batch: Examples) -> None:
        """Take in a batch."""
        for data in batch.inputs.values():  # Later, a row's number would be one of the sample's.
            gaps = bool(data.schema and data.schema.features)
            if isinstance(x := data.held["x"], Entries):
                checked_entries(x, "x", gaps)
            elif data.lengths is None and data.x.size:
                checked_magnitude(data.x, "x", gaps)
        for key in list(self._labels):
            self._note_labels(key, batch)
        self.needs_statistics |= self._first_fit and bool(batch.first.schema and batch.first.schema.features)
        self._kept.append(self._thinned(batch, self._share))
        kept = self._kept[-1].first.x
        self._numbers += 2 * int(kept.counts.sum()) if isinstance(kept, Entries) else kept.size
        if self._numbers > _MOST_NUMBERS:
            self._kept = [self._thinned(part, 0.5) for part in self._kept if len(part)]
            self._share, self._numbers = self._share / 2, self._numbers // 2

    def examples(self) -> Examples:
        """The rows that were kept."""
        parts = self._kept + self._with_new_labels if self.full else self._kept
        if not parts:
            raise DataError("The data gave no batches.")
        try:
            inputs = {name: _joined([part.inputs[name] for part in parts]) for name in parts[0].inputs}
            targets = {name: stacked([part.targets[name] for part in parts]) for name in parts[0].targets}
        except (ValueError, KeyError) as error:
            raise DataError("The batches differ in shape, or in what they hold.") from error
        return Examples(inputs, targets, columns=parts[0].columns)

    def _thinned(self, batch: Examples, share: float) -> Examples:
        return batch if share == 1 else batch[self._random.random(len(batch)) < share].copy()

    def _note_labels(self, key: str, batch: Examples) -> None:
        y, seen = batch.targets.get(key), self._labels[key]
        if y is None or y is batch.first.x or not y.size or _are_probabilities(y):
            del self._labels[key]
            return
        labels, codes = distinct(y.ravel(), "labels")
        first_rows = np.unique(codes, return_index=True)[1] // (y.size // len(y))
        if rows := [row for label, row in zip(labels, first_rows, strict=True) if label not in seen]:
            self._with_new_labels.append(batch[rows])
        seen.update(labels)
        units = getattr(self._heads[key], "units", None)
        if units and len(seen) >= max(units, 2):
            del self._labels[key]


def _are_probabilities(y: NDArray[Any]) -> bool:
    """Whether `y` has fractions or one-hot rows, where one batch shows as much as all do."""
    if y.dtype.kind == "f" and (y % 1 > 0).any():
        return True
    return (
        y.dtype.kind in "biuf" and y.size > len(y) and y.shape[-1] > 1 and bool((y.sum(axis=-1) == 1).all())
    )


def _joined(parts: list[Dataset]) -> Dataset:
    lengths = None
    uneven = any(part.lengths is not None or part.x.shape[1:2] != parts[0].x.shape[1:2] for part in parts)
    if uneven and not isinstance(parts[0].x, Entries):
        lengths = np.concatenate(
            [
                part.lengths if part.lengths is not None else np.full(len(part), part.x.shape[1])
                for part in parts
            ]
        )
    return Dataset(stacked([part.x for part in parts]), schema=parts[0].schema, lengths=lengths)
