"""Layers that only move the values of a clip or a volume, (time, height, width, channels)."""

from typing import ClassVar

from lamella.graph import compose, ops
from lamella.graph.frames import fold, unfold
from lamella.graph.value import Value
from lamella.nn.layers.clips import ClipLayer, Size, Three, as_clip, split
from lamella.nn.layers.shaping import Sides, Upsample1D, Upsample2D
from lamella.nn.layers.windows import pair
from lamella.nn.scope import Scope
from lamella.nn.settings import Whole


class _Border3D(ClipLayer):
    abstract: ClassVar[bool] = True
    sign: ClassVar[int]

    amount: Whole | Three[Sides]

    @property
    def sides(self) -> list[ops.Pair]:
        """(before, after) for time, height and width."""
        return [pair(one) for one in ((self.amount,) * 3 if isinstance(self.amount, int) else self.amount)]

    def lower(self, x: Value, scope: Scope) -> Value:
        x, amounts = as_clip(x), [(self.sign * before, self.sign * after) for before, after in self.sides]
        padded = ops.pad(compose.masked(x), [*amounts, (0, 0)])
        return ops.reshape(padded, padded.shape, compose.lengths_of(x) + sum(amounts[0]))


class Pad3D(_Border3D):
    """Add zeros around a clip or a volume: (time, height, width, channels) to (time', height', width', channels).

    Args:
        amount: The cells on each side: one number, or for each of the three axes a number or (before, after).
    """

    sign: ClassVar[int] = 1


class Crop3D(_Border3D):
    """Cut a clip's or a volume's edges off: (time, height, width, channels) to (time', height', width', channels).

    Args:
        amount: The cells on each side: one number, or for each of the three axes a number or (before, after).
    """

    sign: ClassVar[int] = -1


class Upsample3D(ClipLayer):
    """Repeat each frame and each pixel: (time, height, width, channels) to (time', height', width', channels).

    Args:
        size: How many times: one number, or (time, height, width).
    """

    size: Size = 2

    def lower(self, x: Value, scope: Scope) -> Value:
        x, (in_time, in_frames) = as_clip(x), split(self.size)
        frames = Upsample2D(in_frames).lower(fold(x), scope)
        steps = ops.reshape(unfold(frames, x.shape[0]), (x.shape[0], frames.size), x.lengths)
        longer = Upsample1D(in_time).lower(steps, scope)
        return ops.reshape(longer, (longer.shape[0], *frames.shape), longer.lengths)
