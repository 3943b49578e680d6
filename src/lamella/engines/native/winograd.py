"""Which convolutions go by Winograd's method, and how their images are cut into tiles.

native/kernels/winograd.h has the arithmetic. A forward pass chooses by an example's shape alone, so that a row
gets the same bits whatever rows come with it.

With a stride of 2, the even and odd rows and columns make four phases. Each is an image that meets a quarter of
the kernel at a stride of 1, and their results add up.
"""

import functools
import itertools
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
    """Whether the kernels have transforms for such windows. A 3×3 of stride 2 is slower by them."""
    (height, width), stride = patches.taps, patches.stride[0]
    fits = width == height or (width == 1 and stride == 1)
    plain = patches.stride in ((1, 1), (2, 2)) and patches.dilation == (1, 1)
    return fits and plain and 2 * stride <= height <= 5 * stride


class Tiling(msgspec.Struct, frozen=True):
    """A `kernel`, square or one pixel wide, that gives a `result` of so many pixels.

    flipped: it is the gradient of a convolution's input, so the phases are those of the result.
    margin: how many pixels of the first phase lie before that result.
    """

    kernel: Pair
    result: Pair
    stride: int = 1
    flipped: bool = False
    margin: Pair = (0, 0)

    def price(self, channels: Pair, rows: int | None) -> float:
        """What an example costs between so many channels, with its share of the weight.

        rows: those of a training step, which transforms the weight anew. None outside training.
        """
        weights = self.points * len(self.phases) * channels[0] * round_up(channels[1], LINE)
        if weights > _LARGEST:
            return math.inf
        for_weights = _WEIGHT_TRANSFORM / rows if rows else _FETCH * (weights > _CACHED)
        return self.cost(*channels) + weights * for_weights

    @property
    def phases(self) -> list[Pair]:
        """The first pixel of each."""
        return list(itertools.product(range(self.stride), range(self.stride)))

    @property
    def taps(self) -> Pair:
        """The size of a phase's kernel."""
        return -(-self.kernel[0] // self.stride), -(-self.kernel[1] // self.stride)

    @property
    def counts(self) -> Pair:
        """The pixels that all tiles are to give."""
        down, across = -(-np.add(self.result, self.margin) // (self.stride if self.flipped else 1))
        return int(down), int(across)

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
        made, phases = round_up(made, LINE), len(self.phases)
        sides = (round_up(given, LINE), made)
        transformed = sum(sides) + (phases - 1) * sides[self.flipped]
        return self.points * self.count * (phases * given * made + _TRANSFORM * transformed)

    def taps_of(self, phase: Pair) -> Offsets:
        """Which of the kernel's taps each of a phase's is, or -1 where the kernel has ended."""
        whole = np.full(np.multiply(self.taps, self.stride), -1)
        whole[: self.kernel[0], : self.kernel[1]] = np.arange(math.prod(self.kernel)).reshape(self.kernel)
        return whole[phase[0] :: self.stride, phase[1] :: self.stride].ravel()

    def read(self, shape: Shape, before: Pair) -> list[Offsets]:
        """For each phase of an input with a margin `before`, (count, pixels) where a tile's pixels lie, or -1."""
        return self._by_phase(shape, self.span, before, strided=not self.flipped)

    def written(self, shape: Shape) -> list[Offsets]:
        """The same for the result."""
        return self._by_phase(shape, self.yields, self.margin, strided=self.flipped)

    def _by_phase(self, shape: Shape, size: Pair, before: Pair, strided: bool) -> list[Offsets]:
        step, phases = (self.stride, self.phases) if strided else (1, [(0, 0)])
        return [_places(self, shape, size, (top - before[0], left - before[1]), step) for top, left in phases]


@functools.lru_cache(32)
def _places(tiling: Tiling, shape: Shape, size: Pair, first: Pair, step: int) -> Offsets:
    down, across = (
        first[axis]
        + step * (np.arange(0, tiling.counts[axis], tiling.yields[axis])[:, None] + np.arange(size[axis]))
        for axis in (0, 1)
    )
    down, across = down[:, None, :, None], across[None, :, None, :]
    inside = (down >= 0) & (down < shape[0]) & (across >= 0) & (across < shape[1])
    return np.where(inside, (down * shape[1] + across) * shape[2], -1).reshape(tiling.count, -1)
