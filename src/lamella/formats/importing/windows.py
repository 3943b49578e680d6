"""Convolution, pooling and resizing, of tensors of shape (batch, channels, ...) with one to three more axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import movement, tensor
from lamella.formats.importing.arithmetic import HUGE, combined
from lamella.formats.importing.builder import Array, Builder
from lamella.formats.importing.products import with_bias
from lamella.formats.importing.tensor import Factor, Tensor
from lamella.graph.ops import Pair
from lamella.nn import layers

# By a tensor's rank: the layers for the mean and for the largest value.
_POOLS: dict[int, tuple[Any, Any]] = {
    3: (layers.AvgPool1D, layers.MaxPool1D),
    4: (layers.AvgPool2D, layers.MaxPool2D),
    5: (layers.AvgPool3D, layers.MaxPool3D),
}


@dataclass(frozen=True)
class Window:
    """For each axis that it slides along: its size, stride and dilation, and the padding before and after."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    margins: tuple[Pair, ...]

    @classmethod
    def of(
        cls, x: Tensor, size: Sequence[int], stride: Sequence[int] | None, dilation: Sequence[int] | None
    ) -> "Window":
        """Without padding."""
        if x.ndim not in (3, 4, 5):
            raise ModelFileError(
                f"Lamella slides windows along one to three axes, and this has {x.ndim - 2}."
            )
        parts = [tuple(part or [1] * (x.ndim - 2)) for part in (size, stride, dilation)]
        if any(len(part) != x.ndim - 2 or not all(0 < n < 1 << 28 for n in part) for part in parts):
            raise ModelFileError(f"its size, stride or dilation does not fit input of shape {x.shape}.")
        return cls(parts[0], parts[1], parts[2], ((0, 0),) * (x.ndim - 2))

    @property
    def reach(self) -> list[int]:
        """How far it spans."""
        return [(size - 1) * gap + 1 for size, gap in zip(self.size, self.dilation, strict=True)]

    def padded(self, margins: Sequence[Pair]) -> "Window":
        """With this padding."""
        if len(margins) != len(self.size) or min(map(min, margins)) < 0:
            raise ModelFileError(f"its padding of {list(margins)} does not fit it.")
        return replace(self, margins=tuple(margins))

    def same(self, sides: Sequence[int], odd_first: bool = False) -> "Window":
        """Padded to give ceil(side / stride) windows. An odd cell goes after, or before if `odd_first`."""
        totals = (
            max((-(-side // step) - 1) * step + reach - side, 0)
            for side, step, reach in zip(sides, self.stride, self.reach, strict=True)
        )
        return self.padded([((total + odd_first) // 2, (total + 1 - odd_first) // 2) for total in totals])

    def along(self, axis: int) -> "Window":
        """Its part for one axis."""
        return Window((self.size[axis],), (self.stride[axis],), (self.dilation[axis],), (self.margins[axis],))


def same(net: Builder, x: Tensor, window: Window, odd_first: bool = False) -> Window:
    """`window.same` for a tensor. With a stride, that padding depends on the number of steps."""
    if max(window.stride) > 1:
        movement.need_fixed_steps(net, x)
    return window.same(x.shape[2:], odd_first)


def convolved(
    net: Builder, x: Tensor, kernel: Array, bias: Array | None, window: Window, groups: int = 1
) -> Tensor:
    """By a kernel of shape (*window.size, channels / groups, filters)."""
    channels, filters = x.shape[1], kernel.shape[-1]
    if kernel.shape[:-2] != window.size or kernel.shape[-2] * groups != channels or filters % groups:
        raise ModelFileError(f"its kernel of shape {kernel.shape} does not fit {channels} channels.")
    if groups == 1 and (idle := _idle_axis(x, window)) is not None:
        result = convolved(net, _without(x, idle), kernel.squeeze(idle), bias, window.along(1 - idle))
        return _with_axis(result, idle)
    if x.ndim == 3 and (groups > 1 or _frames(x)):
        return _without(convolved(net, _with_axis(x, 1), kernel[:, None], bias, _as_2d(window), groups), 1)
    if x.ndim == 5 and groups > 1:
        results = []
        for run, own in zip(
            *(np.split(np.arange(count), groups) for count in (channels, filters)), strict=True
        ):
            part = movement.selected(net, x, 1, run)
            results.append(
                convolved(net, part, kernel[..., own], None if bias is None else bias[own], window)
            )
        return movement.joined(net, results, 1)
    x, padding = _bordered(net, x, window)
    settings: dict[str, Any] = {
        "padding": padding,
        "activation": "identity",
        "bias": bias is not None and 0.0,
    }
    params = {"weight": kernel, **with_bias(bias)}
    if x.ndim == 3:
        settings |= {"stride": window.stride[0], "dilation": window.dilation[0]}
        params["weight"] = kernel[:, None]
        return channels_last(net, x, layers.Conv1D(filters, window.size[0], **settings), **params)
    settings |= {"kernel": window.size, "stride": window.stride, "dilation": window.dilation}
    layer: layers.Layer
    if x.ndim == 5:
        layer = layers.Conv3D(filters, **settings)
        params["weight"] = kernel.transpose(1, 2, 0, 3, 4).reshape(*window.size[1:], -1, filters)
    elif groups == 1:
        layer = layers.Conv2D(filters, **settings)
    elif groups == channels:
        layer = layers.DepthwiseConv2D(multiplier=filters // groups, **settings)
        params["weight"] = kernel.reshape(*window.size, channels, -1)
    else:
        layer = layers.GroupedConv2D(filters, groups=groups, **settings)
        split = {name: np.split(array, groups, axis=-1) for name, array in params.items()}
        params = {f"{at}.{name}": part for name, parts in split.items() for at, part in enumerate(parts)}
    return channels_last(net, x, layer, **params)


def deconvolved(net: Builder, x: Tensor, kernel: Array, bias: Array | None, window: Window) -> Tensor:
    """The transposed convolution by a (*window.size, channels, filters) kernel.

    The margins are cut off its result. One after the end may be negative, for cells that only the bias reaches.
    """
    if x.ndim == 3:
        return _without(deconvolved(net, _with_axis(x, 1), kernel[:, None], bias, _as_2d(window)), 1)
    if x.ndim == 5:
        raise ModelFileError("Lamella has no transposed convolution over three axes.")
    extra = [-(min(after, 0) // step) for (_, after), step in zip(window.margins, window.stride, strict=True)]
    x = movement.padded(net, as_held(net, x), [(0, 0), (0, 0), *((0, count) for count in extra)])
    is_even = all(before == after for before, after in window.margins)
    padding: Any = tuple(before for before, _ in window.margins) if is_even else "valid"
    settings = window.size, window.stride, padding, window.dilation
    layer = layers.ConvTranspose2D(kernel.shape[-1], *settings, "identity", bias is not None and 0.0)
    result = channels_last(net, x, layer, weight=kernel[::-1, ::-1], **with_bias(bias))
    cuts = [
        (-before, -after - count * step)
        for (before, after), count, step in zip(window.margins, extra, window.stride, strict=True)
    ]
    return result if is_even else movement.padded(net, result, [(0, 0), (0, 0), *cuts])


def pooled(
    net: Builder, x: Tensor, largest: bool, window: Window, counted: Sequence[Pair] | None = None
) -> Tensor:
    """The largest or the mean value of each window. Of the padding, only the `counted` zeros go into a mean."""
    if counted and any(map(any, counted)):
        x = movement.padded(net, as_held(net, x), [(0, 0), (0, 0), *counted])
        window = window.padded(np.subtract(window.margins, counted).tolist())
    if (idle := _idle_axis(x, window)) is not None:
        return _with_axis(pooled(net, _without(x, idle), largest, window.along(1 - idle)), idle)
    if x.ndim == 3 and _frames(x):
        return _without(pooled(net, _with_axis(x, 1), largest, _as_2d(window)), 1)
    if any(max(margin) >= reach for margin, reach in zip(window.margins, window.reach, strict=True)):
        raise ModelFileError("some of its windows hold nothing but padding.")
    if max(window.dilation) > 1:
        return _dilated(net, x, largest, window)
    if window.size == x.shape[2:] and not any(map(any, window.margins)) and not net.free_steps:
        return movement.reduced(net, x, "max" if largest else "mean", range(2, x.ndim))
    bordered, padding = _bordered(net, x, window, -HUGE if largest else 0.0)
    size, stride = (window.size[0], window.stride[0]) if x.ndim == 3 else (window.size, window.stride)
    result = channels_last(net, bordered, _POOLS[x.ndim][largest](size, stride, padding))
    if largest or bordered.shape == x.shape:
        return result
    for axis, (size, step, (before, _)) in enumerate(
        zip(window.size, window.stride, window.margins, strict=True), 2
    ):
        starts = np.arange(result.shape[axis]) * step - before
        inside = np.minimum(starts + size, x.shape[axis]) - np.maximum(starts, 0)
        result = combined(net, "multiply", result, _along(size / inside, x.ndim - axis), frozen=True)
    return result


def interpolated(net: Builder, x: Tensor, axis: int, places: Array) -> Tensor:
    """The values at these places of an axis, on the straight lines between its own. The edges go on level."""
    places = np.clip(places, 0, x.shape[axis] - 1)
    below = np.floor(places).astype(np.int64)
    low = movement.selected(net, x, axis, below)
    if (places == below).all():
        return low
    high = movement.selected(net, x, axis, np.minimum(below + 1, x.shape[axis] - 1))
    share = _along(places - below, x.ndim - axis)
    parts = (combined(net, "multiply", *pair, frozen=True) for pair in ((low, 1 - share), (high, share)))
    return combined(net, "add", *parts)


def as_held(net: Builder, x: Tensor) -> Tensor:
    """The same tensor, held as a sequence, an image or a clip."""
    groups = [x.own(axis) for axis in (*range(2, x.ndim), 1)]
    return tensor.arranged(net, x, [_frames(x), *groups] if _frames(x) else groups)


def channels_last(net: Builder, x: Tensor, layer: layers.Layer, **params: Array) -> Tensor:
    """After a layer for images or sequences. Where the batch has several for each example, it runs on each."""
    x = as_held(net, x)
    if not _frames(x):
        return tensor.moved(tensor.view(net.append(layer, x.node, **params), x.rows), -1, 1)
    inner = {f"0.{name}": array for name, array in params.items()}
    node = net.append(layers.TimeDistributed([layer]), x.node, **inner)
    before, after = math.prod(x.held[1:]), math.prod(node.value.shape[1:])
    frames = tuple(Factor(size, stride // before * after) for size, stride in x.axes[0])
    return tensor.moved(Tensor(node, (frames, *tensor.view(node, ()).axes[2:])), -1, 1)


def _frames(x: Tensor) -> list[Factor]:
    """What has been folded into the batch, such as a clip's time."""
    return [factor for factor in x.axes[0] if factor.stride]


def _along(values: Array, rank: int) -> Array:
    return values.reshape(-1, *[1] * (rank - 1))


def _dilated(net: Builder, x: Tensor, largest: bool, window: Window) -> Tensor:
    """Where every window starts on the grid of the dilation, it is a plain window on that grid."""
    if not largest or np.mod(window.stride, window.dilation).any():
        raise ModelFileError("Lamella has no dilated pooling of this kind.")
    x = movement.padded(net, x, [(0, 0), (0, 0), *window.margins], -HUGE)
    for axis, gap in enumerate(window.dilation, 2):
        x = movement.selected(net, x, axis, range(0, x.shape[axis], gap))
    return pooled(
        net,
        x,
        True,
        Window.of(x, window.size, np.floor_divide(window.stride, window.dilation).tolist(), None),
    )


def _bordered(net: Builder, x: Tensor, window: Window, value: float = 0.0) -> tuple[Tensor, Any]:
    """The tensor and a layer's `padding` that together give the window's margins."""
    margins = window.margins
    if not any(map(any, margins)):
        return x, "valid"
    if all(before == after for before, after in margins):
        return x, margins[0][0] if x.ndim == 3 else tuple(before for before, _ in margins)
    if window.same(x.shape[2:]) == window and (x.ndim == 4 or window.stride[0] == 1):
        return x, "same"
    if margins == ((window.reach[0] - 1, 0),):
        return x, "causal"
    return movement.padded(net, as_held(net, x), [(0, 0), (0, 0), *margins], value), "valid"


def _idle_axis(x: Tensor, window: Window) -> int | None:
    """Exporters write a sequence as an image with a side of 1."""
    if x.ndim == 4 and len(x.held) == 2 and math.prod(x.shape[2:]) > 1 and not _frames(x):
        for axis in (0, 1):
            if x.shape[2 + axis] == window.size[axis] == 1 and not any(window.margins[axis]):
                return axis
    return None


def _as_2d(window: Window) -> Window:
    return Window((*window.size, 1), (*window.stride, 1), (*window.dilation, 1), (*window.margins, (0, 0)))


def _with_axis(x: Tensor, side: int) -> Tensor:
    return replace(x, axes=(*x.axes[: 2 + side], (), *x.axes[2 + side :]))


def _without(x: Tensor, side: int) -> Tensor:
    return tensor.without(x, [2 + side])
