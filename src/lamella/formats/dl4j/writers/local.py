"""The locally connected layers."""

from typing import Any

from lamella.errors import ModelFileError
from lamella.formats.dl4j.listing import Json, Listing, Signal, java
from lamella.formats.dl4j.writers.registry import same_diff, writes
from lamella.graph import ops
from lamella.nn import layers
from lamella.nn.layers.windows import image_margins, pair


def _common(out: Listing, layer: Any, x: Signal, area: int) -> Json:
    sizes = {"nin": x.value.width, "nout": layer.filters, "featureDim": area * x.value.width}
    return sizes | {"cm": "Same" if layer.padding == "same" else "Truncate"} | same_diff(out, layer)


@writes(layers.LocallyConnected1D)
def _along_time(out: Listing, layer: layers.LocallyConnected1D, x: Signal) -> Signal:
    column = ops.input_(x.name, (x.value.shape[0], 1, 1))
    before, after = image_margins(column, layer.padding, (layer.kernel, 1), (layer.stride, 1))[0]
    settings = {
        "kernel": layer.kernel,
        "stride": layer.stride,
        "dilation": 1,
        "padding": before,
        "paddingR": after,
        "inputSize": x.value.shape[0],
        "outputSize": out.graph.values[out.key].shape[0],
    }
    return out.layer(
        java("layer", "LocallyConnected1D", **settings, **_common(out, layer, x, layer.kernel)), x, "sequence"
    )


@writes(layers.LocallyConnected2D)
def _over_pixels(out: Listing, layer: layers.LocallyConnected2D, x: Signal) -> Signal:
    if not layer.by_columns:
        raise ModelFileError("today's DL4J puts its outputs in another order, that of by_columns=True.")
    out.cautions.add(
        "Its LocallyConnected2D needs DL4J 1.0.0-M1 or later: earlier ones order its outputs differently."
    )
    size, stride = pair(layer.kernel), pair(layer.stride)
    before, after = zip(*image_margins(x.value, layer.padding, size, stride)[:2], strict=True)
    settings = {
        "kernel": size,
        "stride": stride,
        "dilation": (1, 1),
        "padding": before,
        "paddingBr": after,
        "inputSize": x.value.shape[:2],
        "outputSize": out.graph.values[out.key].shape[:2],
        "format": "NCHW",
    }
    common = _common(out, layer, x, size[0] * size[1])
    return out.layer(java("layer", "LocallyConnected2D", **settings, **common), x, "image")
