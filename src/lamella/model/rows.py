"""The shortcut for a network of one table: a few rows, as dicts, a frame or an array, whose values are all usual."""

from collections.abc import Callable, Sequence
from operator import le
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.engines.protocol import Predictor
from lamella.model.frames import offsets_of
from lamella.model.numbers import LARGEST, quick_magnitude
from lamella.model.ranges import Ranges
from lamella.model.state import Model

FEW_ROWS = 10  # More may be far out together, though each is within bounds.
_MOST_DICTS = 1000  # Arrow reads more as quickly.


def row_shortcut(model: Model, predictor: Predictor) -> Callable[[object], NDArray[np.float32] | None]:
    """As `forward.shortcut`."""
    rows, name = _UsualRows(model), model.blueprint.inputs[0].name

    def output(x: object) -> NDArray[np.float32] | None:
        given = [x] if type(x) is dict else _as_dicts(x) if hasattr(x, "iloc") else x
        usual = rows.of_dicts(given) if type(given) is list else rows.of_array(given)
        return None if usual is None else predictor({name: usual})[0]

    return output


def _as_dicts(frame: Any) -> list[dict[str, object]] | None:
    """The rows of a short pandas frame, unless its index may be a column."""
    if frame.ndim != 2 or len(frame) >= FEW_ROWS or not frame.columns.is_unique:
        return None
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        return None
    names = frame.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in frame.to_numpy(object).tolist()]


def drift_notices(model: Model, data: Dataset) -> Sequence[str]:
    """What there is to say of how these rows differ from the training data."""
    from lamella.model.watch import Watch  # One row needs none of it.

    return Watch(model).glance(data).notices()


class _UsualRows:
    """Gives the features of rows that call for no message, and None for any others."""

    def __init__(self, model: Model) -> None:
        port = model.blueprint.inputs[0]
        self._model, self._ranges = model, Ranges.of(port)
        self._read = port.schema.row_reader() if port.schema else None
        self._shape = None if any(offsets_of(port)) else port.shape
        self._low, self._high = np.maximum(self._ranges.low, -LARGEST), np.minimum(self._ranges.high, LARGEST)
        self._lows, self._highs = self._low.tolist(), self._high.tolist()
        self._filled = np.zeros(len(self._low), bool)
        self._filled[list(port.encoding.flagged) if port.encoding and port.takes_gaps else []] = True

    def of_dicts(self, rows: list[Any]) -> NDArray[Any] | None:
        if self._read is None or not 0 < len(rows) <= _MOST_DICTS:
            return None
        found = []
        for row in rows:
            if type(row) is not dict or (features := self._read(row)) is None:
                return None
            found.append(features)
        x = np.array(found)
        if len(x) == 1 and all(map(le, self._lows, found[0])) and all(map(le, found[0], self._highs)):
            return x  # NumPy takes longer to compare one row.
        return None if len(x) >= FEW_ROWS and self._are_odd_together(x) else self._within_bounds(x)

    def of_array(self, x: object) -> NDArray[Any] | None:
        if type(x) is not np.ndarray or x.shape[1:] != self._shape or not 0 < len(x) < FEW_ROWS:
            return None
        return None if quick_magnitude(x) < 0 else self._within_bounds(x)

    def _within_bounds(self, x: NDArray[Any]) -> NDArray[Any] | None:
        usual = (self._low <= x) & (x <= self._high)
        return x if usual.all() or (usual | ((x != x) & self._filled)).all() else None

    def _are_odd_together(self, x: NDArray[Any]) -> bool:
        far_out = (np.abs(x - self._ranges.typical) > self._ranges.reach).sum(0)
        return bool((far_out >= FEW_ROWS).any() or drift_notices(self._model, Dataset(x)))
