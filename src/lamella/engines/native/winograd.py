"""Which convolutions go by Winograd's method, and how their images are cut into tiles.

native/kernels/winograd.h has the arithmetic. A forward pass chooses by an example's shape alone, so that a row
gets the same bits whatever rows come with it.
"""

import functools
import math

import msgspec
import numpy as np

from lamella.engines.native.layout import LINE, round_up
from lamella.engines.native.patches import Offsets, Pair, Patches
from lamella.graph.value import Shape

# Costs are in multiply-adds. These are for each number of a transformed tile, or weight.
_TRANSFORM, _WEIGHT_TRANSFORM, _FETCH = 7, 16, 2
# In numbers: a transformed weight that is larger comes from a distant cache, and a far larger one is not made.
_CACHED, _LARGEST = 1 << 18, 1 << 24


def can_tile(patches: Patches) -> bool:
    """Whether the kernels have transforms for such windows."""
    height, width = patches.taps
    return 2 <= height <= 5 and width in (1, height) and patches.stride == patches.dilation == (1, 1)


class Tiling(msgspec.Struct, frozen=True):
    """A kernel of `taps`, square or one pixel wide, that gives a result of `counts` pixels."""

    taps: Pair
    counts: Pair

    def price(self, channels: Pair, rows: int | None) -> float:
        """What an example costs between so many channels, with its share of the weight.

        rows: those of a training step, which transforms the weight anew. None outside training.
        """
        weights = self.points * channels[0] * round_up(channels[1], LINE)
        if weights > _LARGEST:
            return math.inf
        for_weights = _WEIGHT_TRANSFORM / rows if rows else _FETCH * (weights > _CACHED)
        return self.cost(*channels) + weights * for_weights

    @property
    def is_square(self) -> bool:
        """Whether both axes are transformed."""
        return self.taps[1] > 1

    @property
    def span(self) -> Pair:
        """The pixels that a tile reads."""
        return (6, 6) if self.is_square else (8, 1)

    @property
    def yields(self) -> Pair:
        """The pixels that a tile gives."""
        return self.span[0] - self.taps[0] + 1, self.span[1] - self.taps[1] + 1

    @property
    def points(self) -> int:
        """Products for each tile and pair of channels."""
        return self.span[0] * self.span[1]

    @property
    def count(self) -> int:
        """Tiles in an example."""
        return -(-self.counts[0] // self.yields[0]) * -(-self.counts[1] // self.yields[1])

    def cost(self, given: int, made: int) -> int:
        """The price of an example that has `given` channels before and `made` after."""
        made = round_up(made, LINE)
        return self.points * self.count * (given * made + _TRANSFORM * (round_up(given, LINE) + made))

    def places(self, shape: Shape, size: Pair, before: Pair = (0, 0)) -> Offsets:
        """(count, pixels) where each tile's block of `size` lies in an image with a margin `before`, or -1."""
        return _places(self, shape, size, before)


@functools.lru_cache(16)
def _places(tiling: Tiling, shape: Shape, size: Pair, before: Pair) -> Offsets:
    down, across = (
        np.arange(0, tiling.counts[axis], tiling.yields[axis])[:, None] + np.arange(size[axis]) - before[axis]
        for axis in (0, 1)
    )
    down, across = down[:, None, :, None], across[None, :, None, :]
    inside = (down >= 0) & (down < shape[0]) & (across >= 0) & (across < shape[1])
    return np.where(inside, (down * shape[1] + across) * shape[2], -1).reshape(tiling.count, -1)
