"""Convolution, pooling, padding and resizing, of sequences and of images."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import movement, tensor, windows
from lamella.formats.importing.builder import Builder
from lamella.formats.importing.tensor import Tensor
from lamella.formats.importing.windows import Window
from lamella.formats.keras.conf import Conf
from lamella.formats.keras.readers.dense import activated
from lamella.formats.keras.readers.walk import Step, reads, reads_whole
from lamella.graph import ops

_RANKS = ("1D", "2D", "3D")

Reader = Callable[[Builder, Conf, Tensor], Tensor]


def _spatial(*kinds: str) -> Callable[[Reader], Reader]:
    """File a reader for layers of each rank, which takes and gives channels first."""

    def register(reader: Reader) -> Reader:
        def read(net: Builder, conf: Conf, x: Tensor) -> Tensor:
            if f"{x.ndim - 2}D" not in conf.kind.replace("Resizing", "2D"):
                raise ModelFileError(f"it cannot take input of shape {x.shape[1:]}.")
            axis = _channels(conf)
            return activated(net, conf, tensor.moved(reader(net, conf, tensor.moved(x, axis, 1)), 1, axis))

        reads_whole(*(kind.format(rank) for kind in kinds for rank in _RANKS))(read)
        return reader

    return register


@_spatial("Conv{}")
def _convolution(net: Builder, conf: Conf, x: Tensor) -> Tensor:
    kernel, bias = conf.take(True, conf.get("use_bias", bool, True))
    if conf.version < (2,) and x.ndim == 3:
        kernel = kernel.squeeze(1)
    elif conf.version < (2,) and _channels(conf) == 1:
        kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
    conf.only("filters", kernel.shape[-1])
    return windows.convolved(
        net, x, kernel, bias, _window(net, conf, x, "kernel_size"), conf.get("groups", int, 1)
    )


@_spatial("DepthwiseConv{}", "SeparableConv{}")
def _depthwise(net: Builder, conf: Conf, x: Tensor) -> Tensor:
    is_separable, window = conf.kind.startswith("Separable"), _window(net, conf, x, "kernel_size")
    kernel, pointwise, bias = conf.take(True, is_separable, conf.get("use_bias", bool, True))
    conf.only("groups", 1)
    conf.only("depth_multiplier", kernel.shape[-1])
    kernel = kernel.reshape(*kernel.shape[:-2], 1, -1)
    x = windows.convolved(net, x, kernel, None if is_separable else bias, window, x.shape[1])
    if not is_separable:
        return x
    conf.only("filters", pointwise.shape[-1])
    return windows.convolved(net, x, pointwise, bias, Window.of(x, [1] * (x.ndim - 2), None, None))


@_spatial("Conv{}Transpose")
def _transposed_convolution(net: Builder, conf: Conf, x: Tensor) -> Tensor:
    kernel, bias = conf.take(True, conf.get("use_bias", bool, True))
    conf.only("groups", 1)
    conf.only("filters", kernel.shape[-2])
    window, is_same = _window(net, conf, x, "kernel_size"), conf.only("padding", "valid", "same") == "same"
    margins = []
    for reach, step in zip(window.reach, window.stride, strict=True):
        before = max(reach - step, 0) // 2 if is_same else 0
        margins.append((before, reach - step - before if is_same else min(reach - step, 0)))
    return windows.deconvolved(net, x, kernel.swapaxes(-1, -2), bias, replace(window, margins=tuple(margins)))


@_spatial("MaxPooling{}", "AveragePooling{}")
def _pooling(net: Builder, conf: Conf, x: Tensor) -> Tensor:
    return windows.pooled(net, x, conf.kind.startswith("Max"), _window(net, conf, x, "pool_size"))


@_spatial("ZeroPadding{}", "Cropping{}")
def _border(net: Builder, conf: Conf, x: Tensor) -> Tensor:
    key, sign, count = ("cropping", -1, x.ndim - 2) if "Crop" in conf.kind else ("padding", 1, x.ndim - 2)
    amounts = np.array(conf.get(key, int | list[int | list[int]]))
    # One number is for all sides, and one for each axis for both of its sides.
    amounts = np.broadcast_to(amounts.reshape(count if amounts.size > 1 else 1, -1), (count, 2)) * sign
    held = windows.as_held(net, x)
    return movement.padded(net, held, [(0, 0), (0, 0), *map(tuple, amounts.tolist())])


@_spatial("UpSampling{}")
def _upsampling(net: Builder, conf: Conf, x: Tensor) -> Tensor:
    sizes = [side * times for side, times in zip(x.shape[2:], conf.sizes("size", x.ndim - 2), strict=True)]
    # Up to Keras 2.3 the pixels' centres depend on the TensorFlow beneath.
    kinds = ("nearest", "bilinear") if conf.version >= (2, 4) else ("nearest",)
    return _resized(net, x, sizes, conf.only("interpolation", *kinds) == "nearest")


@_spatial("Resizing")
def _resizing(net: Builder, conf: Conf, x: Tensor) -> Tensor:
    for key in ("crop_to_aspect_ratio", "pad_to_aspect_ratio", "antialias"):
        conf.only(key, False)
    conf.only("interpolation", "bilinear")
    conf.ignore("fill_mode", "fill_value")
    return _resized(net, x, [conf.get("height", int), conf.get("width", int)], nearest=False)


@reads(*(f"Global{kind}Pooling{rank}" for kind in ("Max", "Average") for rank in _RANKS))
def _global_pooling(step: Step) -> Tensor:
    conf, flow = step.conf, step.flow
    if conf.kind != "GlobalAveragePooling1D":
        x = flow.plain()
    else:
        x = step.unmasked(flow) if _channels(conf) == 1 else step.skipped(flow)
    axes = [axis for axis in range(1, x.ndim) if axis != tensor.axis_of(x, _channels(conf))]
    pooled = movement.reduced(step.net, x, "max" if "Max" in conf.kind else "mean", axes)
    return pooled if conf.get("keepdims", bool, False) else tensor.without(pooled, axes)


def _channels(conf: Conf) -> int:
    return 1 if conf.only("data_format", "channels_last", "channels_first") == "channels_first" else -1


def _window(net: Builder, conf: Conf, x: Tensor, key: str) -> Window:
    count, padding = x.ndim - 2, conf.only("padding", "valid", "same", "causal")
    if conf.on_theano and (key == "kernel_size" or padding != "valid"):
        raise ModelFileError(
            "it was trained on Theano, which flips kernels and pads otherwise. Convert it in Keras."
        )
    size = conf.sizes(key, count)
    stride = conf.sizes("strides", count, size if key == "pool_size" else 1)
    window = Window.of(x, size, stride, conf.sizes("dilation_rate", count, 1))
    if padding == "causal":
        return window.padded([(window.reach[0] - 1, 0)])
    return windows.same(net, x, window) if padding == "same" else window


def _resized(net: Builder, x: Tensor, sizes: list[int], nearest: bool) -> Tensor:
    x = windows.as_held(net, x)
    for axis, size in enumerate(sizes, 2):
        ops.check_listed(size)
        centres = (np.arange(size) + 0.5) * x.shape[axis] / size
        x = windows.interpolated(net, x, axis, np.floor(centres) if nearest else centres - 0.5)
    return x
