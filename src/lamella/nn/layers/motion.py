"""How the picture moves from each frame of a clip to the next."""

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.frames import fold, unfold
from lamella.graph.value import Value
from lamella.nn.layers.base import Layer, Reads
from lamella.nn.layers.clips import as_clip
from lamella.nn.scope import Scope
from lamella.nn.settings import Positive

SMALLEST_SIDE = 4

_FINEST_SIDE = 32
_COARSENINGS = (1, 2, 4, 8)
# Changes far weaker than the edges are noise, and so is everything where there are no edges.
_NOISE, _FLAT = 0.01, 1e-4


class Motion(Layer):
    """How each quarter of a frame has moved since the frame before: (time, height, width, channels) to (time, 48).

    Args:
        factor: What the results, which lie from -1 to 1, are multiplied by.

    It compares the change in time with the edges, in grey, as optical flow does. At each of four scales, each quarter
    gives how surely it moved right, how surely down, and how much it changed. Frames of under 32 pixels a side
    have fewer scales. The first frame gives zeros. There are no parameters.
    """

    factor: Positive = 1.0

    @property
    def reads(self) -> Reads:
        return "clip"

    def lower(self, x: Value, scope: Scope) -> Value:
        x = as_clip(x)
        if min(x.shape[1:3]) < SMALLEST_SIDE:
            raise ShapeError(f"it needs frames of {SMALLEST_SIDE} pixels a side or more, but got {x.shape}.")
        steps, shrink = x.shape[0], max(min(x.shape[1:3]) // _FINEST_SIDE, 1)
        grey = compose.mean(_coarser(fold(x), shrink), -1)
        now = ops.reshape(unfold(grey, steps), (steps, grey.size), x.lengths)
        # The last column says that there was a frame, which the one before the first does not.
        marked = ops.pad(now, [(0, 0), (0, 1)], 1.0)
        earlier = ops.reshape(scope.starting_state(marked.width), (1, marked.width))
        before = ops.pad(ops.pad(ops.reshape(marked, marked.shape), [(1, 0), (0, 0)]), [(0, -1), (0, 0)])
        before = before + earlier * ops.binary("equal", ops.step_index(marked), 0.0)
        scope.carry(compose.step_at(marked, compose.lengths_of(x) - 1.0))
        last = fold(ops.reshape(compose.columns(before, 0, grey.size), (steps, *grey.shape)))
        pair = ops.concat([last - grey, last + grey])
        sizes = (size for size in _COARSENINGS if min(grey.shape[:2]) // size >= SMALLEST_SIDE)
        found = unfold(ops.concat([_flow(_coarser(pair, size)) for size in sizes]), steps)
        found = found * (compose.columns(before, grey.size, marked.width) * self.factor)
        return compose.masked(ops.reshape(found, found.shape, x.lengths))


def _coarser(image: Value, size: int) -> Value:
    return image if size == 1 else ops.pool("sum", image, (size, size), (size, size)) * (1 / size**2)


def _flow(pair: Value) -> Value:
    """(12,) from a picture whose channels are the difference and the sum of two frames."""

    def inner(channel: int, down: int, right: int) -> Value:
        return ops.pad(pair, [(-1 - down, down - 1), (-1 - right, right - 1), (-channel, channel - 1)])

    change = inner(0, 0, 0)
    across, down = (inner(1, 0, 1) - inner(1, 0, -1)) * 0.25, (inner(1, 1, 0) - inner(1, -1, 0)) * 0.25
    products = ops.concat([change * across, change * down, change * change, across * across + down * down])
    half = (-(-change.shape[0] // 2), -(-change.shape[1] // 2))
    stride = (change.shape[0] - half[0], change.shape[1] - half[1])
    means = ops.pool("sum", products, half, stride) * (1 / (half[0] * half[1]))
    changes, edges = compose.columns(means, 2, 3), compose.columns(means, 3, 4) + _FLAT
    sure = compose.columns(means, 0, 2) / ops.unary("sqrt", (changes + edges * _NOISE + _FLAT) * edges)
    return ops.reshape(ops.concat([sure, changes / (changes + edges)]), (12,))
