"""Preprocessing that is fitted to the totals of a whole stream, where only a sample of its rows is at hand."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.streams.survey import Totals
from lamella.nn.encoding import Encoding
from lamella.nn.preprocessing import Preprocess
from lamella.nn.statistics import Columns, Floats


def refitted(encoding: Encoding, preprocess: Preprocess, x: NDArray[Any], totals: Totals) -> Encoding:
    """The encoding of the sample `x`, with the scales and fills of all rows. Quantiles stay the sample's."""
    if x.shape[-1] != len(totals.present) or encoding.numbers == ():  # Pictures may have been flattened.
        return encoding
    columns = _Whole(x, None, encoding.numbers or tuple(range(x.shape[-1])), totals)
    fills = tuple(columns.moments[0].tolist()) if encoding.fills else encoding.fills
    return msgspec.structs.replace(encoding, scaling=preprocess.fit(columns).scaling, fills=fills)


class _Whole(Columns, frozen=True):
    totals: Totals

    @cached_property
    def range(self) -> tuple[Floats, Floats]:
        low, high = np.nan_to_num([self.totals.low, self.totals.high])[:, self.positions]
        return low, high

    @cached_property
    def moments(self) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        totals, at = self.totals, list(self.positions)
        count = totals.present[at]
        return totals.mean[at], np.sqrt(totals.squares[at] / np.maximum(count, 1)), count < totals.seen
