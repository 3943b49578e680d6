"""The shape of a head's answers, and targets arranged to match it."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ShapeError
from lamella.graph.value import Shape
from lamella.model.examples import Examples
from lamella.model.numbers import as_feed, as_numbers, checked_magnitude
from lamella.model.state import Model
from lamella.nn.layers import Head, Output


class Answer(msgspec.Struct, frozen=True, eq=False):
    """One head gives `width` values (None if still open) at each of the `places`.

    `lengths` (rows,) is given when the first of the places is time.
    """

    key: str
    title: str
    head: Head
    places: Shape
    width: int | None
    lengths: NDArray[np.intp] | None

    @classmethod
    def of(cls, model: Model, key: str, feeds: Feeds) -> "Answer":
        """For a model's head, on these inputs."""
        wiring, sized = model.blueprint.wiring, model.sketched
        head, shape = wiring.heads[key], sized.lowered(sized.steps_of(feeds)).values[key].shape
        width = head.units if isinstance(head, Output) else shape[-1]
        return cls(key, wiring.describe(key), head, shape[:-1], width, sized.lengths(feeds, key))

    def targets(self, examples: Examples) -> NDArray[Any]:
        """This head's targets, as (rows, *places, something)."""
        if self.key not in examples.targets:
            raise DataError("There are no targets. Pass y, or a Dataset that has them.")
        y, given = examples.targets[self.key], examples.target_lengths.get(self.key)
        if given is not None:
            self._check_lengths(given)
        if self.lengths is not None and y.ndim > 1 and self.lengths.max() <= y.shape[1] < self.places[0]:
            y = np.pad(y, [(0, 0), (0, self.places[0] - y.shape[1])] + [(0, 0)] * (y.ndim - 2), "edge")
        if y.shape[1 : 1 + len(self.places)] != self.places or not y[0:1].size:
            hint = " That is one answer a step; for one a sequence, drop sequences=True or add GlobalAvgPool."
            raise ShapeError(self._mismatch(y) + ("" if self.lengths is None else hint))
        return y.reshape(len(y), *self.places, -1)

    def real(self, y: NDArray[Any], width: int | None = None) -> NDArray[Any]:
        """Arranged targets as finite numbers, `width` to a place: by default as many as the head gives."""
        if y.shape[-1] != (width or self.width or y.shape[-1]):
            raise ShapeError(self._mismatch(y[..., 0] if y.shape[-1] == 1 else y))
        numbers = as_numbers(y)
        if numbers is None:
            raise DataError(f"{self.title} needs real numbers as its targets, but y holds {y.flat[0]!r}.")
        is_wide = numbers.dtype.kind in "iu" and numbers.itemsize > 2  # so that float32 might round it
        checked_magnitude(feed := as_feed(numbers.astype(np.float64) if is_wide else numbers), "y")
        return feed

    def present(self, y: NDArray[Any]) -> NDArray[Any]:
        """(places in all rows, something): an arranged array without its padding."""
        inside = y if self.lengths is None else y[self.mask()]
        return inside.reshape(-1, y.shape[-1])

    def mask(self) -> NDArray[np.bool_]:
        """(rows, time): the steps that sequences have."""
        assert self.lengths is not None
        return np.arange(self.places[0]) < self.lengths[:, None]

    def _check_lengths(self, given: NDArray[np.intp]) -> None:
        if self.lengths is None:
            raise ShapeError(f"{self.title} gives one answer an example, but the rows of y differ in length.")
        for row in np.flatnonzero(given != self.lengths)[:1]:
            raise ShapeError(
                f"{self.title} gives {self.lengths[row]} steps for row {row}, but y has {given[row]}."
            )

    def _mismatch(self, y: NDArray[Any]) -> str:
        shape = str((*self.places, self.width or "units")).replace("'", "")
        return f"{self.title} gives shape {shape} for each example, but y has shape {y.shape}."
