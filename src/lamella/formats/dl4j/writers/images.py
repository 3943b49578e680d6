"""Layers for images."""

from typing import Any

from lamella.formats.dl4j.listing import Json, Listing, Signal, form_of, java
from lamella.formats.dl4j.writers.registry import weighted, writes
from lamella.nn import layers
from lamella.nn.layers.windows import pair

_POOLING = {
    layers.MaxPool2D: "MAX", layers.AvgPool2D: "AVG", layers.MaxPool1D: "MAX", layers.AvgPool1D: "AVG",
    layers.GlobalMaxPool: "MAX", layers.GlobalAvgPool: "AVG", layers.GlobalSumPool: "SUM",
}  # fmt: skip


def window(size: Any, stride: Any, padding: Any, dilation: Any = 1) -> Json:
    """The settings that convolution and pooling share."""
    return {
        "kernelSize": pair(size),
        "stride": pair(stride),
        "dilation": pair(dilation),
        "padding": pair(0 if isinstance(padding, str) else padding),
        "convolutionMode": "Same" if padding == "same" else "Truncate",
    }


def pooled(kind: str, layer: layers.Layer, geometry: Json) -> Json:
    """The JSON of a pooling layer, whose averages leave the padding out."""
    return java(
        "layer", kind, poolingType=_POOLING[type(layer)], avgPoolIncludePadInDivisor=False, **geometry
    )


@writes(layers.Conv2D, layers.ConvTranspose2D, layers.DepthwiseConv2D, layers.SeparableConv2D)
def _convolution(out: Listing, layer: Any, x: Signal) -> Signal:
    kinds: dict[type, str] = {
        layers.Conv2D: "ConvolutionLayer",
        layers.ConvTranspose2D: "Deconvolution2D",
        layers.DepthwiseConv2D: "DepthwiseConvolution2D",
        layers.SeparableConv2D: "SeparableConvolution2D",
    }
    settings = window(layer.kernel, layer.stride, layer.padding, layer.dilation)
    settings |= {"depthMultiplier": layer.multiplier} if hasattr(layer, "multiplier") else {}
    filters = out.graph.values[out.key].width
    return out.layer(weighted(out, kinds[type(layer)], layer, x.value.width, filters, **settings), x, "image")


@writes(layers.MaxPool2D, layers.AvgPool2D)
def _pooling(out: Listing, layer: layers.MaxPool2D, x: Signal) -> Signal:
    settings = window(layer.size, layer.stride or layer.size, layer.padding)
    return out.layer(pooled("SubsamplingLayer", layer, settings), x, "image")


@writes(layers.DilatedPool2D)
def _dilated_pooling(out: Listing, layer: layers.DilatedPool2D, x: Signal) -> Signal:
    settings = window(layer.size, layer.stride or layer.size, layer.padding, layer.dilation)
    plain = layers.MaxPool2D() if layer.function == "max" else layers.AvgPool2D()
    return out.layer(pooled("SubsamplingLayer", plain, settings), x, "image")


@writes(layers.GlobalMaxPool, layers.GlobalAvgPool, layers.GlobalSumPool)
def _global_pooling(out: Listing, layer: layers.Layer, x: Signal) -> Signal:
    body = java(
        "layer", "GlobalPoolingLayer", poolingType=_POOLING[type(layer)], collapseDimensions=True, pnorm=2
    )
    return out.layer(body, x, form_of(x.value), "rows")


@writes(layers.Pad2D, layers.Crop2D)
def _border(out: Listing, layer: layers.Pad2D, x: Signal) -> Signal:
    axes = (layer.amount, layer.amount) if isinstance(layer.amount, int) else layer.amount
    kind, key = (
        ("ZeroPaddingLayer", "padding") if layer.sign > 0 else ("convolutional.Cropping2D", "cropping")
    )
    return out.layer(java("layer", kind, **{key: [side for axis in axes for side in pair(axis)]}), x, "image")


@writes(layers.Upsample2D, layers.Upsample1D)
def _upsampling(out: Listing, layer: layers.Upsample2D, x: Signal) -> Signal:
    kind = "Upsampling1D" if x.value.lengths else "Upsampling2D"
    return out.layer(java("layer", kind, size=pair(layer.size)), x, form_of(x.value))


@writes(layers.LocalResponseNorm)
def _response_norm(out: Listing, layer: layers.LocalResponseNorm, x: Signal) -> Signal:
    # An even size means the next odd one, here and in DL4J's own code but not in its accelerated code.
    settings = {"n": layer.size | 1, "k": layer.k, "alpha": layer.alpha, "beta": layer.beta}
    return out.layer(java("layer", "LocalResponseNormalization", **settings), x, "image")


@writes(layers.SpaceToDepth)
def _space_to_depth(out: Listing, layer: layers.SpaceToDepth, x: Signal) -> Signal:
    return out.layer(java("layer", "SpaceToDepthLayer", blockSize=layer.size, dataFormat="NCHW"), x, "image")


@writes(layers.Augment)
def _augment(out: Listing, layer: layers.Augment, x: Signal) -> Signal:
    out.notices.add("Augment is left out")
    return x
