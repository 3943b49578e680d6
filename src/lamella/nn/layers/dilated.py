"""Pooling over windows whose pixels lie apart."""

import functools
import itertools
import math
from typing import Literal

from lamella.errors import SpecError
from lamella.graph import ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ImageLayer
from lamella.nn.layers.windows import Padding, Size, image_margins, pair
from lamella.nn.scope import Scope

# Of a window. Each takes ops of its own.
_MOST_PIXELS = 256
_LOWEST = -1e38


class DilatedPool2D(ImageLayer):
    """Pool pixels that lie apart: (height, width, channels) to (height', width', channels).

    Args:
        function: "max" or "mean".
        size: The pixels in a window, up to 256 in all: one number, or (height, width).
        stride: How far the window moves. By default `size`.
        padding: "valid", "same", or the cells to add on each side, as in `Conv2D`. They never count towards
            the result.
        dilation: The distance between a window's pixels: one number, or (down, across).
    """

    function: Literal["max", "mean"] = "max"
    size: Size = 2
    stride: Size | None = None
    padding: Padding = "valid"
    dilation: Size = 2

    def check(self) -> None:
        if math.prod(pair(self.size)) > _MOST_PIXELS:
            raise SpecError(f"A dilated window may have {_MOST_PIXELS} pixels, not {self.size}.")

    def lower(self, x: Value, scope: Scope) -> Value:
        if self.function == "max":
            return self._joined(x, "maximum", _LOWEST)
        counts = self._joined(ops.filled((*x.shape[:-1], 1), 1.0), "add", 0.0)
        return self._joined(x, "add", 0.0) / ops.binary("maximum", counts, 1.0)

    def _joined(self, x: Value, function: str, fill: float) -> Value:
        size, stride, dilation = pair(self.size), pair(self.stride or self.size), pair(self.dilation)
        padded = ops.pad(x, image_margins(x, self.padding, size, stride, dilation), fill)
        ops.window_counts(padded, size, stride, dilation)
        cuts = [
            [(-at * gap, (at + 1 - count) * gap) for at in range(count)]
            for count, gap in zip(size, dilation, strict=True)
        ]
        shifted = (ops.pad(padded, [*cut, (0, 0)]) for cut in itertools.product(*cuts))
        taps = (tap if stride == (1, 1) else ops.pool("sum", tap, (1, 1), stride) for tap in shifted)
        return functools.reduce(functools.partial(ops.binary, function), taps)
