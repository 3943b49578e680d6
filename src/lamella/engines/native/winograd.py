"""Which convolutions go by Winograd's method, and how their images are cut into tiles.

native/kernels/winograd.h has the arithmetic. A forward pass chooses by an example's shape alone, so that a row
gets the same bits whatever rows come with it.

With a stride of 2, the even and odd rows and columns make four phases. Each is an image that meets a quarter of
the kernel at a stride of 1, and their results add up. A kernel that is too large for a tile, or oblong, is cut into
blocks, and its phases are the shifted images that meet those. A dilated kernel's tiles have their pixels as far apart.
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
# A tile gives too few pixels for more taps, and each block's transform has to be planned.
_MOST_TAPS, _MOST_IN_A_BLOCK, _MOST_BLOCKS = 5, 4, 16


def blocks_for(patches: Patches) -> list[Pair]:
    """The sizes that a phase's kernel may have, which are squares or lines. A 3×3 of stride 2 is slower by any."""
    (height, width), stride = patches.taps, patches.stride[0]
    is_line = width == 1 and patches.shape[1:2] == (1,)
    if patches.stride[1] != stride and not is_line:
        return []
    if stride > 1:
        fits = stride == 2 and patches.dilation == (1, 1) and 2 * stride <= height <= _MOST_TAPS * stride
        return [(-(-height // stride), -(-width // stride))] if fits and (is_line or width == height) else []
    down, across = map(_block_side, patches.taps)
    found = [(down, down), (across, across), (down, 1), (1, across)] if height != width else [(down, across)]
    return [
        block
        for block in dict.fromkeys(found)
        if block != (1, 1)
        and (min(block) == 1 or min(patches.taps) > 1)
        and -(-height // block[0]) * -(-width // block[1]) <= _MOST_BLOCKS
    ]


def _block_side(taps: int) -> int:
    return taps if taps <= _MOST_TAPS else -(-taps // -(-taps // _MOST_IN_A_BLOCK))


class Tiling(msgspec.Struct, frozen=True, dict=True):
    """A `kernel` that gives a `result` of so many pixels.

    taps: the size of a phase's kernel, one of `blocks_for`.
    flipped: it is the gradient of a convolution's input, so the phases of a stride are those of the result.
    margin: how many pixels of the first phase lie before that result.
    """

    kernel: Pair
    taps: Pair
    result: Pair
    stride: int = 1
    flipped: bool = False
    dilation: Pair = (1, 1)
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
        """The kernel's first tap in each."""
        down, across = (
            range(min(self.stride, size)) if self.stride > 1 else range(0, size, taps)
            for size, taps in zip(self.kernel, self.taps, strict=True)
        )
        return list(itertools.product(down, across))

    @property
    def groups(self) -> list[list[Pair]]:
        """For each phase of the result, the phases that are summed into it."""
        return [[phase] for phase in self.phases] if self.flipped and self.stride > 1 else [self.phases]

    @property
    def counts(self) -> Pair:
        """The pixels that all tiles are to give."""
        down, across = -(-np.add(self.result, self.margin) // (self.stride if self.flipped else 1))
        return int(down), int(across)

    @property
    def is_square(self) -> bool:
        """Whether both axes are transformed."""
        return min(self.taps) > 1

    @property
    def span(self) -> Pair:
        """The pixels that a tile reads."""
        return (6, 6) if self.is_square else (8, 1) if self.taps[0] > 1 else (1, 8)

    @property
    def yields(self) -> Pair:
        """The pixels that a tile gives."""
        return self.span[0] - self.taps[0] + 1, self.span[1] - self.taps[1] + 1

    @property
    def points(self) -> int:
        """Products for each tile and pair of channels."""
        return self.span[0] * self.span[1]

    @functools.cached_property
    def count(self) -> int:
        """Tiles in an example."""
        return len(self.origins(0)) * len(self.origins(1))

    def origins(self, axis: int) -> Offsets:
        """Along an axis, the first pixel that each tile gives."""
        pixels, apart = np.arange(self.counts[axis]), self.dilation[axis]
        return pixels[pixels % (self.yields[axis] * apart) < apart]

    def cost(self, given: int, made: int) -> int:
        """The price of an example that has `given` channels before and `made` after."""
        made, groups = round_up(made, LINE), self.groups
        transformed = len(groups[0]) * round_up(given, LINE) + len(groups) * made
        return self.points * self.count * (len(self.phases) * given * made + _TRANSFORM * transformed)

    def taps_of(self, phase: Pair) -> Offsets:
        """Which of the kernel's taps each of a phase's is, or -1 where the kernel has ended."""
        down, across = (phase[axis] + self.stride * np.arange(self.taps[axis]) for axis in (0, 1))
        inside = (down[:, None] < self.kernel[0]) & (across < self.kernel[1])
        return np.where(inside, down[:, None] * self.kernel[1] + across, -1).ravel()

    def read(self, shape: Shape, before: Pair) -> list[Offsets]:
        """For each phase of an input with a margin `before`, (count, pixels) where a tile's pixels lie, or -1."""
        if not self.flipped:
            return self._from(self.phases, shape, self.span, before, self.stride)
        return self._from([(-top, -left) for top, left in self.groups[0]], shape, self.span, before, 1)

    def written(self, shape: Shape) -> list[Offsets]:
        """The same for the result."""
        firsts = [group[0] for group in self.groups]
        return self._from(firsts, shape, self.yields, self.margin, self.stride if self.flipped else 1)

    def _from(self, firsts: list[Pair], shape: Shape, size: Pair, before: Pair, step: int) -> list[Offsets]:
        down, across = self.dilation
        return [
            _places(self, shape, size, (top * down - before[0], left * across - before[1]), step)
            for top, left in firsts
        ]


@functools.lru_cache(32)
def _places(tiling: Tiling, shape: Shape, size: Pair, first: Pair, step: int) -> Offsets:
    down, across = (
        first[axis] + step * (tiling.origins(axis)[:, None] + np.arange(size[axis]) * tiling.dilation[axis])
        for axis in (0, 1)
    )
    down, across = down[:, None, :, None], across[None, :, None, :]
    inside = (down >= 0) & (down < shape[0]) & (across >= 0) & (across < shape[1])
    return np.where(inside, (down * shape[1] + across) * shape[2], -1).reshape(tiling.count, -1)
