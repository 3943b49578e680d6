"""Noticing a column whose values lie far from those of training, as they do in another unit."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import steps_in
from lamella.data.dataset import Dataset, last_of_each_series
from lamella.data.notices import Notice
from lamella.labels import counted
from lamella.nn.record import InputPort

_SPREADS, _FURTHER_AHEAD = 10, 4
_MARGIN = 0.1
_FEWEST = 10
_MOST_NOTICES = 3


def has_ranges(port: InputPort) -> bool:
    """Whether the model knows the usual values of an input's columns. A sequence's may drift."""
    return bool(port.schema and port.schema.form == "table" and port.encoding and port.encoding.scaling)


def _numbers_ahead(port: InputPort) -> list[int]:
    """The features of a series that are numbers known ahead. Those for the future are often typed in by hand."""
    steps = port.schema.windows if port.schema and port.encoding and port.encoding.scaling else None
    ahead = enumerate(steps.ahead, len(port.features) - len(steps.ahead)) if steps else ()
    return [at for at, own in ahead if own.category is None]


class Ranges(NamedTuple):
    """For each feature: the bounds of training with a margin, a typical value, and how far is ten spreads from it."""

    low: NDArray[np.float32]
    high: NDArray[np.float32]
    typical: NDArray[np.float32]
    reach: NDArray[np.float32]

    @classmethod
    def of(cls, port: InputPort) -> "Ranges":
        """Unbounded where nothing is known, as for categories, dates and constant columns."""
        width, encoding = port.shape[-1] or 1, port.encoding
        typical, reach = np.zeros(width), np.full(width, np.inf)
        low, high = np.full(width, np.inf), np.full(width, -np.inf)
        at = np.array(range(width) if not encoding or encoding.numbers is None else encoding.numbers, np.intp)
        ahead = _numbers_ahead(port)
        fits = (has_ranges(port) or ahead) and len(port.features) == width  # A file may have been edited.
        if fits and encoding and encoding.scaling and len(encoding.scaling.shift) == len(at):
            with np.errstate(divide="ignore"):
                typical[at], reach[at] = encoding.scaling.shift, _SPREADS / np.abs(encoding.scaling.scale)
            reach[[feature.offset is None for feature in port.features]] = np.inf
            if ahead:  # A rare holiday or discount lies many spreads out.
                reach *= np.where(np.isin(range(width), ahead), _FURTHER_AHEAD, np.inf)
            else:  # The variance tells a column of 0 and 1. Both occurred, however rare one is.
                share = typical + [feature.offset or 0 for feature in port.features]
                is_flag = np.isclose((reach / _SPREADS) ** 2, share * (1 - share), rtol=0.01, atol=0)
                reach[is_flag] = np.maximum(reach[is_flag], 1)
            bins = np.array(encoding.bins).reshape(-1, 3)
            np.minimum.at(low, at[bins[:, 0].astype(np.intp)], bins[:, 1:].min(axis=1))
            np.maximum.at(high, at[bins[:, 0].astype(np.intp)], bins[:, 1:].max(axis=1))
        binned = np.isfinite(low) & np.isfinite(reach)
        low, high = np.where(binned, low, typical - reach), np.where(binned, high, typical + reach)
        margin = _MARGIN * (high - low)
        with np.errstate(over="ignore"):
            return cls(*(each.astype(np.float32) for each in (low - margin, high + margin, typical, reach)))


class RangeCheck:
    """Counts, over any number of batches, the values of each column that lie far out."""

    def __init__(self, port: InputPort, ranges: Ranges | None = None) -> None:
        is_judged = has_ranges(port) or _numbers_ahead(port)
        self._port, self._ranges = port, (ranges or Ranges.of(port)) if is_judged else None
        self._counts: NDArray[Any] = np.zeros((4, len(port.features)), np.int64)
        self._examples: dict[int, float] = {}

    def add(self, data: Dataset) -> None:
        """Take in more rows."""
        if self._ranges is None:
            return
        low, high, typical, reach = self._ranges
        for x in self._rows_of(data):
            outside, far = (x < low) | (x > high), np.abs(x - typical) > reach
            for row, mask in enumerate((x == x, np.abs(x) > 0, outside, far)):
                self._counts[row] += np.einsum("ij->j", mask.view(np.uint8), dtype=np.uint32)
            for at in set(np.flatnonzero(self._counts[2:].any(axis=0)).tolist()) - self._examples.keys():
                self._examples[at] = float(x[(outside[:, at] | far[:, at]).argmax(), at])

    def _rows_of(self, data: Dataset) -> Iterable[NDArray[Any]]:
        """A table's rows, or of series those that hold what is known for each one's last forecast."""
        steps = self._port.schema and self._port.schema.windows
        if not steps or len(data.shape) != 3:
            return steps_in(data) if data.shape[1:] == self._counts.shape[1:] else ()
        assert self._ranges is not None
        windows, typical = np.asarray(last_of_each_series(data).x), self._ranges.typical
        rows = windows[:, -steps.horizon :]
        # A column that is nearly always `usual` owes its variance to the exceptions, which tells their size.
        usual = np.sort(windows, axis=1)[:, [windows.shape[1] // 2]]
        is_steady = (windows == usual).mean(axis=1, keepdims=True) >= 0.5
        implied = (rows - typical).astype(np.float64) * (typical - usual)
        variance = (self._ranges.reach.astype(np.float64) / (_SPREADS * _FURTHER_AHEAD)) ** 2
        is_exception = is_steady & (implied > 0) & (implied <= _FURTHER_AHEAD * variance)
        return [np.where(is_exception, typical, rows).reshape(-1, data.shape[-1])]

    def notices(self) -> list[Notice]:
        """For columns that lie mostly outside the range of training, zeros aside, or mostly in its far tail."""
        if self._ranges is None:
            return []
        present, nonzero, outside, far = self._counts
        mostly = (2 * outside > present) | ((2 * outside > nonzero) & (outside >= _FEWEST))
        mostly |= (outside > 0) & bool(_numbers_ahead(self._port))  # One such number ruins a forecast.
        found = []
        for at in np.flatnonzero(mostly | ((2 * far > present) & (far >= _FEWEST)))[:_MOST_NOTICES].tolist():
            feature, rows = self._port.features[at], counted(int(max(outside[at], far[at])), "row")
            value, typical = (
                float(x) + (feature.offset or 0) for x in (self._examples[at], self._ranges.typical[at])
            )
            name = feature.name.removesuffix(" (ahead)")
            text = (
                f"{name!r} lies far from its training values in {rows}: {value:.6g}, against about "
                f"{typical:.4g}. Check its unit."
            )
            found.append(Notice(text, "far", name))
        return found
