"""Convolution, pooling and resizing."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import movement, tensor, windows
from lamella.formats.importing.builder import Array
from lamella.formats.importing.tensor import Tensor, axis_of
from lamella.formats.importing.windows import Window
from lamella.formats.onnx.readers.walk import Operator, reads
from lamella.graph import ops
from lamella.nn import layers

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@reads("Conv")
def _convolution(op: Operator) -> Tensor:
    kernel = op.array(1)
    window = _window(op, kernel.shape[2:])
    kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
    return windows.convolved(op.net, op.tensor(), kernel, op.optional(2), window, op.get("group", 1))


@reads("ConvTranspose")
def _transposed_convolution(op: Operator) -> Tensor:
    op.only("group", 1)
    op.only("auto_pad", "NOTSET", "VALID")
    x, kernel = op.tensor(), op.array(1)
    window = _window(op, kernel.shape[2:])
    extra = op.get("output_padding", [0] * len(window.size))
    margins = tuple(
        (before, after - more) for (before, after), more in zip(window.margins, extra, strict=True)
    )
    kernel = kernel.transpose(*range(2, kernel.ndim), 0, 1)
    result = windows.deconvolved(op.net, x, kernel, op.optional(2), replace(window, margins=margins))
    op.only("output_shape", list(result.shape[2:]))
    return result


@reads("MaxPool", "AveragePool")
def _pooling(op: Operator) -> Tensor:
    x, window = op.tensor(), _window(op, None)
    op.get("storage_order", 0)  # It concerns only the places of the largest values.
    counted = window.margins if op.get("count_include_pad", 0) else None
    if op.get("ceil_mode", 0) and op.get("auto_pad", "NOTSET") == "NOTSET":
        movement.need_fixed_steps(op.net, x)
        margins = []
        for side, reach, step, (before, after) in zip(
            x.shape[2:], window.reach, window.stride, window.margins, strict=True
        ):
            # The last window may hang over the end, unless it would start in the padding.
            last = min(-((reach - side - before - after) // step), (side + before - 1) // step) * step
            margins.append((before, max(after, last + reach - side - before)))
        window = window.padded(margins)
    return windows.pooled(op.net, x, op.kind == "MaxPool", window, counted)


@reads("GlobalAveragePool", "GlobalMaxPool")
def _global_pooling(op: Operator) -> Tensor:
    x = op.tensor()
    return movement.reduced(op.net, x, "max" if op.kind == "GlobalMaxPool" else "mean", range(2, x.ndim))


@reads("LRN")
def _response_norm(op: Operator) -> Tensor:
    if not (size := op.get("size")) % 2:
        op.only("size", 1)
    layer = layers.LocalResponseNorm(
        size, op.get("bias", 1.0), op.get("alpha", 1e-4) / size, op.get("beta", 0.75)
    )
    return windows.channels_last(op.net, op.tensor(), layer)


@reads("SpaceToDepth")
def _space_to_depth(op: Operator) -> Tensor:
    return windows.channels_last(op.net, op.tensor(), layers.SpaceToDepth(op.get("blocksize")))


@reads("DepthToSpace")
def _depth_to_space(op: Operator) -> Tensor:
    x, size = op.tensor(), op.get("blocksize")
    rows, channels, height, width = x.shape
    channels //= size * size
    if op.only("mode", "DCR", "CRD") == "DCR":
        split, order = (rows, size, size, channels, height, width), (0, 3, 4, 1, 5, 2)
    else:
        split, order = (rows, channels, size, size, height, width), (0, 1, 4, 2, 5, 3)
    spread = tensor.transposed(tensor.reshaped(op.net, x, split), order)
    return tensor.reshaped(op.net, spread, (rows, channels, height * size, width * size))


@reads("Resize", "Upsample")
def _resize(op: Operator) -> Tensor:
    x, is_old = op.tensor(), op.kind == "Upsample" or op.walk.version < 11
    op.only("antialias", 0)
    op.only("keep_aspect_ratio_policy", "stretch")
    for name in ("cubic_coeff_a", "exclude_outside", "extrapolation_value"):  # Of modes that are refused.
        op.get(name, None)
    mode, axes = op.only("mode", "nearest", "linear"), op.get("axes", range(x.ndim))
    rounding = _ROUNDINGS["floor" if is_old else op.only("nearest_mode", *_ROUNDINGS)]
    scales = op.setting(1 if is_old else 2, "scales", [])
    wanted = scales or op.array(3).tolist()
    for axis, given in zip((axis_of(x, axis) for axis in axes), wanted, strict=True):
        side = x.shape[axis]
        size = math.floor(np.float32(side) * np.float32(given)) if scales else given
        if size == side and not (scales and given != 1):
            continue
        ops.check_listed(size)
        places = _places(op, side, size, np.float32(given if scales else size / side), is_old)
        if is_old and mode == "nearest" and size < side:
            raise ModelFileError(
                "Lamella cannot shrink by the nearest value in this opset, which leaves it open."
            )
        x = windows.interpolated(op.net, x, axis, rounding(places) if mode == "nearest" else places)
    op.get("coordinate_transformation_mode", None)
    return x


def _places(op: Operator, side: int, size: int, scale: np.float32, is_old: bool) -> Array:
    """Where each new value lies among the old. Runtimes work this out in float32, which decides ties."""
    modes = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn")
    new = np.arange(size, dtype=np.float32)
    match "asymmetric" if is_old else op.only("coordinate_transformation_mode", *modes):
        case "asymmetric":
            return new / scale
        case "tf_half_pixel_for_nn":
            return (new + 0.5) / scale
        case "align_corners":
            return new * (side - 1) / max(size - 1, 1)
        case "pytorch_half_pixel" if size == 1:
            return new
    return (new + 0.5) / scale - 0.5


def _window(op: Operator, size: tuple[int, ...] | None) -> Window:
    x, size = op.tensor(), op.get("kernel_shape") if size is None else op.only("kernel_shape", list(size))
    window = Window.of(x, size, op.get("strides", None), op.get("dilations", None))
    pads = np.reshape(op.get("pads", [0, 0] * len(window.size)), (2, -1)).T.tolist()
    automatic = op.only("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
    if automatic.startswith("SAME"):
        return windows.same(op.net, x, window, automatic == "SAME_LOWER")
    return window if automatic == "VALID" else window.padded([(before, after) for before, after in pads])
