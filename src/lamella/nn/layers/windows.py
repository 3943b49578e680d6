"""The geometry that convolution and pooling share."""

from collections.abc import Callable
from typing import Literal

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.ops import Pair
from lamella.graph.value import Value
from lamella.nn.settings import Count, Two, Whole

Size = Count | Two[Count]
Padding = Literal["valid", "same"] | Whole | Two[Whole]
SequencePadding = Literal["valid", "same", "causal"] | Whole


def pair(size: Size) -> Pair:
    """(height, width) from one number or two."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def image_margins(
    x: Value, padding: Padding, size: Pair, stride: Pair, dilation: Pair = (1, 1)
) -> list[Pair]:
    """What to add around each axis. With "same", the odd cell goes to the bottom and the right."""
    if len(x.shape) != 3:
        raise ShapeError(
            f"expected an image of shape (height, width, channels), but got shape {x.shape}. "
            "For flattened images, give the network an input_shape."
        )
    if padding != "same":
        return [*((amount, amount) for amount in pair(0 if padding == "valid" else padding)), (0, 0)]
    margins = []
    for extent, window, step, gap in zip(x.shape[:2], size, stride, dilation, strict=True):
        total = max((-(-extent // step) - 1) * step + (window - 1) * gap + 1 - extent, 0)
        margins.append((total // 2, total - total // 2))
    return [*margins, (0, 0)]


def along_time(
    x: Value,
    padding: SequencePadding,
    reach: int,
    stride: int,
    slide: Callable[[Value], Value],
    fill: float = 0.0,
) -> Value:
    """Slide a window of `reach` steps over a sequence, as over an image one pixel wide.

    The margins do not depend on a sequence's length, so that it gives the same result in any batch.
    """
    lengths = compose.lengths_of(x)
    if padding == "same":
        before = max(reach - stride, 0) // 2
        after = reach - 1 - before
    elif padding == "causal":
        before, after = reach - 1, 0
    else:
        before = after = 0 if padding == "valid" else padding
    filled = compose.masked(x) + (1.0 - compose.valid_steps(x)) * fill if fill else compose.masked(x)
    image = ops.reshape(filled, (x.shape[0], 1, x.width), lengths)
    result = slide(ops.pad(image, [(before, after), (0, 0), (0, 0)], fill))
    if stride > 1 or before + after != reach - 1:
        lengths = ops.unary("floor", (lengths + (before + after - reach + stride)) / stride)
    return ops.reshape(result, (result.shape[0], result.width), lengths)
