"""Layers for volumes, and image layers that run on each frame of a clip."""

from dataclasses import replace
from typing import Any

import msgspec

from lamella.errors import ModelFileError
from lamella.formats.dl4j.listing import Json, Listing, Signal, java
from lamella.formats.dl4j.writers.registry import WRITERS, weighted, writes
from lamella.formats.importing.builder import Builder, Node
from lamella.graph import ops
from lamella.nn import layers

_BY_STEP = (layers.Dense, layers.Activation, layers.Dropout)


def _three(size: Any) -> tuple[int, ...]:
    return (size,) * 3 if isinstance(size, int) else tuple(size)


def _window(out: Listing, x: Signal, size: Any, stride: Any, padding: Any, dilation: Any = 1) -> Json:
    size, stride, dilation = _three(size), _three(stride), _three(dilation)
    reach, step = (size[0] - 1) * dilation[0] + 1, stride[0]
    # DL4J's "same" moves the windows with the depth.
    is_fixed = all(port.shape[0] for port in out.graph.blueprint.inputs)
    rest = (x.value.shape[0] - 1) % step + 1 if is_fixed else 1
    if padding == "same" and max(reach - rest, 0) // 2 != max(reach - step, 0) // 2:
        raise ModelFileError("DL4J places these windows differently under padding='same'.")
    return {
        "kernelSize": size,
        "stride": stride,
        "dilation": dilation,
        "padding": _three(0 if isinstance(padding, str) else padding),
        "convolutionMode": "Same" if padding == "same" else "Truncate",
        "dataFormat": "NCDHW",
    }


@writes(layers.Conv3D)
def _convolution(out: Listing, layer: layers.Conv3D, x: Signal) -> Signal:
    settings = _window(out, x, layer.kernel, layer.stride, layer.padding, layer.dilation)
    return out.layer(
        weighted(out, "Convolution3D", layer, x.value.width, layer.filters, **settings), x, "volume"
    )


@writes(layers.MaxPool3D, layers.AvgPool3D)
def _pooling(out: Listing, layer: layers.MaxPool3D, x: Signal) -> Signal:
    settings = _window(out, x, layer.size, layer.stride or layer.size, layer.padding)
    kind = "MAX" if isinstance(layer, layers.MaxPool3D) else "AVG"
    return out.layer(java("layer", "Subsampling3DLayer", poolingType=kind, **settings), x, "volume")


@writes(layers.Pad3D, layers.Crop3D)
def _border(out: Listing, layer: layers.Pad3D, x: Signal) -> Signal:
    kind, key = (
        ("ZeroPadding3DLayer", "padding") if layer.sign > 0 else ("convolutional.Cropping3D", "cropping")
    )
    return out.layer(
        java("layer", kind, **{key: [side for axis in layer.sides for side in axis]}), x, "volume"
    )


@writes(layers.Upsample3D)
def _upsampling(out: Listing, layer: layers.Upsample3D, x: Signal) -> Signal:
    return out.layer(java("layer", "Upsampling3D", size=_three(layer.size), dataFormat="NCDHW"), x, "volume")


@writes(layers.TimeDistributed)
def _by_frame(out: Listing, layer: layers.TimeDistributed, x: Signal) -> Signal:
    """DL4J takes a clip as a sequence whose steps hold the frames channel by channel."""
    graph, frame = out.graph, ops.input_("frame", x.value.shape[1:])
    wiring = graph.blueprint.wiring
    if x.form == "volume":
        readers = (
            (wiring.layers[key] for key in wiring.readers(x.name)) if x.name in wiring.inputs else [None]
        )
        if not all(isinstance(reader, layers.TimeDistributed) for reader in readers):
            raise ModelFileError("DL4J cannot take one value both as a volume and frame by frame.")
    elif x.form != "image" and not all(type(inner) in _BY_STEP for inner in layer.layers):
        raise ModelFileError(
            "DL4J runs only dense layers, activations and dropout on the steps of a sequence."
        )
    last = Signal(
        x.name, "sequence" if x.form == "volume" else "rows" if x.form == "steps" else x.form, frame, x.image
    )
    signals, shapes = {"input": last}, Builder()
    for position, inner in enumerate(layer.layers):
        if type(inner) not in WRITERS or isinstance(inner, layers.Reshape):
            raise ModelFileError(f"its {inner.title()} has no counterpart that Lamella can write for frames.")
        key, names = (
            inner.name or str(position),
            inner.inputs if isinstance(inner.inputs, tuple) else [inner.inputs],
        )
        sources = [last if name is None else signals[str(name)] for name in names]
        value = shapes.append(inner, *(Node(source.name, source.value) for source in sources)).value
        out.graph, out.part = msgspec.structs.replace(graph, values={out.key: value}), f".{key}"
        last = signals[key] = signals[str(position)] = WRITERS[type(inner)](out, inner, *sources)
    out.graph, out.part = graph, ""
    return replace(last, form="steps" if last.form == "rows" else last.form, value=graph.values[out.key])
