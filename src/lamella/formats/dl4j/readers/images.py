"""Layers for images."""

import math
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.pieces import Array, Piece, as_is, vector
from lamella.formats.dl4j.readers.dense import bias_of
from lamella.formats.dl4j.readers.registry import activation, check_softmax, dropped, followed, reads
from lamella.nn import layers
from lamella.nn.layers.windows import image_margins

IMAGE = 3


def window(conf: Conf, axes: int = 2) -> dict[str, Any]:
    """A convolution's or a pooling's kernel, stride, dilation and padding, one of each for each axis."""
    mode = conf.get("convolutionMode", str, "Truncate")
    if mode not in ("Truncate", "Strict", "Same", *["Causal"] * (axes == 1)):
        raise ModelFileError(f"Lamella has no counterpart of the convolutionMode {mode} here.")
    padding = conf.sizes("padding", axes, 0, least=0)
    return {
        "kernel": conf.sizes("kernelSize", axes),
        "stride": conf.sizes("stride", axes, 1),
        "dilation": conf.sizes("dilation", axes, 1),
        "padding": mode.lower() if mode in ("Same", "Causal") else padding if any(padding) else "valid",
    }


def brief(settings: dict[str, Any]) -> dict[str, Any]:
    """One number in place of a tuple that repeats it."""
    return {
        name: value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value
        for name, value in settings.items()
    }


def kernel(net: Builder, name: str, out: int, channels: int, size: tuple[int, ...]) -> Piece:
    """A kernel that is stored as (out, in, height, width)."""
    order = "F" if net.column_major_kernels else "C"
    return Piece((out, channels, *size), {name: lambda stored: stored.transpose(2, 3, 1, 0)}, order)  # type: ignore[arg-type]


def convolved(
    net: Builder, conf: Conf, flow: Flow, layer: layers.Layer, channels: int, kernels: list[Piece]
) -> Flow:
    """Add a convolution that gives so many `channels`, with its bias, which is stored first, and activation."""
    name, following = activation(conf)
    if name == "softmax":
        check_softmax(flow)
    pieces = [vector("bias", channels)] * (bias_of(conf) is not False) + kernels
    layer = layer.replace(activation=name, bias=bias_of(conf))
    return followed(net, net.add(layer, dropped(net, conf, flow), conf=conf, pieces=pieces), following)


@reads("ConvolutionLayer")
def _convolution(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, filters, geometry = net.taking(conf, flow, IMAGE, sized=True), net.count(conf, "nOut"), window(conf)
    kernels = [kernel(net, "weight", filters, flow.width, geometry["kernel"])]
    return convolved(net, conf, flow, layers.Conv2D(filters, **brief(geometry)), filters, kernels)


@reads("Deconvolution2D")
def _deconvolution(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, filters, geometry = net.taking(conf, flow, IMAGE, sized=True), net.count(conf, "nOut"), window(conf)
    flipped = Piece(
        (flow.width, filters, *geometry["kernel"]),
        {"weight": lambda stored: stored.transpose(2, 3, 0, 1)[::-1, ::-1]},
    )
    return convolved(net, conf, flow, layers.ConvTranspose2D(filters, **brief(geometry)), filters, [flipped])


@reads("DepthwiseConvolution2D")
def _depthwise(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, geometry = net.taking(conf, flow, IMAGE, sized=True), window(conf)
    multiplier = net.count(conf, "depthMultiplier", flow.width)
    kernels = [Piece((*geometry["kernel"], flow.width, multiplier), {"weight": as_is})]
    layer = layers.DepthwiseConv2D(multiplier=multiplier, **brief(geometry))
    return convolved(net, conf, flow, layer, flow.width * multiplier, kernels)


@reads("SeparableConvolution2D")
def _separable(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, filters, geometry = net.taking(conf, flow, IMAGE, sized=True), net.count(conf, "nOut"), window(conf)
    multiplier = net.count(conf, "depthMultiplier", flow.width)
    kernels = [
        kernel(net, "depthwise", multiplier, flow.width, geometry["kernel"]),
        kernel(net, "pointwise", filters, flow.width * multiplier, (1, 1)),
    ]
    layer = layers.SeparableConv2D(filters, multiplier=multiplier, **brief(geometry))
    return convolved(net, conf, flow, layer, filters, kernels)


def pooling_window(conf: Conf, axes: int) -> tuple[str, dict[str, Any]]:
    """A pooling layer's type, and its size, stride and padding."""
    geometry, kind = window(conf, axes), conf.get("poolingType", str, "MAX")
    if max(geometry["dilation"]) == 1:
        del geometry["dilation"]
    elif axes != 2:
        raise ModelFileError(f"Lamella's {axes}-D pooling has no dilation.")
    if kind not in ("MAX", "AVG", "PNORM"):
        raise ModelFileError(f"Lamella has no counterpart of the poolingType {kind}.")
    return kind, {"size": geometry.pop("kernel"), **geometry}


def counts_padding(conf: Conf, kind: str) -> bool:
    """Whether a pooling layer treats its padding as zeros that count."""
    if kind == "MAX":
        return bool(conf.get("maxOfZeros", bool, False))
    return kind == "PNORM" or bool(conf.get("avgPoolIncludePadInDivisor", bool, True))


def norm_pooled(net: Builder, conf: Conf, flow: Flow, pooling: list[layers.Layer]) -> Flow:
    """The p-norm of what the layers of `pooling` add up."""
    exponent = conf.sizes("pnorm", 1)[0]
    for layer in (
        layers.Nonlinearity("power", exponent),
        *pooling,
        layers.Nonlinearity("power", 1 / exponent),
    ):
        flow = net.add(layer, flow)
    return flow


@reads("SubsamplingLayer")
def _pooling(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, (kind, geometry) = net.taking(conf, flow, IMAGE), pooling_window(conf, 2)
    if counts_padding(conf, kind):
        sizes = geometry["size"], geometry["stride"], geometry.get("dilation", (1, 1))
        margins = image_margins(flow.value, geometry["padding"], *sizes)[:2]
        flow = net.add(layers.Pad2D(tuple(margins)), flow) if np.any(margins) else flow
        geometry["padding"] = "valid"
    if "dilation" in geometry:
        net.afford((*geometry["size"], 1024))  # Each pixel of the window has ops of its own.
        layer: layers.Layer = layers.DilatedPool2D("max" if kind == "MAX" else "mean", **brief(geometry))
    else:
        layer = (layers.MaxPool2D if kind == "MAX" else layers.AvgPool2D)(**brief(geometry))
    if kind == "PNORM":
        return norm_pooled(net, conf, flow, [layer, layers.ScaleShift(math.prod(geometry["size"]))])
    return net.add(layer, flow)


@reads("GlobalPoolingLayer")
def _global_pooling(net: Builder, conf: Conf, flow: Flow) -> Flow:
    rank, width, last = flow.rank, flow.width, flow.channels_last
    usual = list(range(2, rank + 1))
    if rank == 1 or sorted(conf.get("poolingDimensions", list[int], usual)) != [
        axis - bool(last) for axis in usual
    ]:
        raise ModelFileError(
            "Lamella pools over all of an image's pixels or a sequence's steps, and no other axes."
        )
    kinds = {"MAX": layers.GlobalMaxPool, "AVG": layers.GlobalAvgPool, "SUM": layers.GlobalSumPool}
    if (kind := conf.get("poolingType", str, "MAX")) not in (*kinds, "PNORM"):
        raise ModelFileError(f"Lamella has no counterpart of the poolingType {kind}.")
    flow = (
        net.add(kinds[kind](), flow)
        if kind in kinds
        else norm_pooled(net, conf, flow, [layers.GlobalSumPool()])
    )
    if conf.get("collapseDimensions", bool, True):
        return flow
    return net.shaped(flow, (*[1] * (rank - 1), width), bool(last))


@reads("ZeroPaddingLayer", "Cropping2D")
def _borders(net: Builder, conf: Conf, flow: Flow) -> Flow:
    top, bottom, left, right = borders(conf)
    kind = layers.Pad2D if conf.kind == "ZeroPaddingLayer" else layers.Crop2D
    return net.add(kind(((top, bottom), (left, right))), net.taking(conf, flow, IMAGE))


def borders(conf: Conf) -> tuple[int, ...]:
    """How much is added or cut, before and after along each axis: for an image top, bottom, left and right."""
    return conf.sizes(
        "cropping" if "Cropping" in conf.kind else "padding", 6 if "3D" in conf.kind else 4, least=0
    )


@reads("Upsampling2D")
def _upsampling(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow = dropped(net, conf, net.taking(conf, flow, IMAGE))
    return net.add(layers.Upsample2D(**brief({"size": conf.sizes("size", 2)})), flow)


@reads("SpaceToDepthLayer")
def _space_to_depth(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return net.add(
        layers.SpaceToDepth(*conf.sizes("blockSize", 1)), dropped(net, conf, net.taking(conf, flow, IMAGE))
    )


@reads("LocalResponseNormalization")
def _response_norm(net: Builder, conf: Conf, flow: Flow) -> Flow:
    settings = {name: conf.get(name, float) for name in ("k", "alpha", "beta")}
    return net.add(
        layers.LocalResponseNorm(int(conf.get("n", float)), **settings), net.taking(conf, flow, IMAGE)
    )


@reads("Yolo2OutputLayer")
def _yolo(net: Builder, conf: Conf, flow: Flow) -> Flow:
    net.notices.add("there is no counterpart of the YOLO loss")
    anchors = _json_matrix(Conf.plain(conf.get("boundingBoxes", dict)))
    return net.add(layers.YoloBoxes(anchors.tolist()), net.taking(conf, flow, IMAGE))


def _json_matrix(conf: Conf) -> Array:
    """An array of two columns, in either of the forms that DL4J has given arrays within JSON."""
    values = np.array(conf.get("dataBuffer" if conf.has("dataBuffer") else "data", list[float]))
    if len(values) % 2:
        raise ModelFileError("its boundingBoxes are not pairs.")
    return values.reshape(-1, 2, order="F" if conf.get("orderingField", str, "c") == "f" else "C")
