"""Layers for sequences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.dialects import has_reversed_kernel
from lamella.formats.dl4j.pieces import Array, Piece, as_is, vector
from lamella.formats.dl4j.readers import images
from lamella.formats.dl4j.readers.registry import dropped, own_activation, read, reads
from lamella.nn import layers
from lamella.nn.layers.recurrent import Recurrent

SEQUENCE = 2
CELLS = ("LSTM", "GravesLSTM", "SimpleRnn")
MODES = {"CONCAT": "concat", "ADD": "add", "MUL": "multiply", "AVERAGE": "average"}
_MASK = "maskingvalue"

# DL4J stores candidate, forget, output, input; and the peepholes of forget, output, input.
_GATES, _PEEPHOLES = [3, 1, 2, 0], [2, 0, 1]


def _cell(net: Builder, conf: Conf, features: int, sequences: bool) -> tuple[Recurrent, list[Piece]]:
    units = net.count(conf, "nOut")
    name = own_activation(conf)
    if conf.kind == "SimpleRnn":
        if conf.has(_MASK):
            raise ModelFileError("Lamella has no counterpart of a MaskZeroLayer around SimpleRnn.")
        if conf.get("hasLayerNorm", bool, False):
            raise ModelFileError("Lamella's SimpleRnn has no counterpart of hasLayerNorm.")
        weights = [
            Piece((rows, units), {key: as_is}, "F")
            for key, rows in (("weight", features), ("recurrent", units))
        ]
        return layers.SimpleRnn(units, sequences, name), [*weights, vector("bias", units)]

    def gates(stored: Array) -> Array:
        return stored[..., (np.array(_GATES)[:, None] * units + np.arange(units)).ravel()]

    peepholes = conf.kind != "LSTM"
    recurrent: dict[str, Callable[[Array], Array]] = {"recurrent": gates}
    if peepholes:
        recurrent["peepholes"] = lambda stored: stored[:, 4 * units :].T[_PEEPHOLES].ravel()
    pieces = [
        Piece((features, 4 * units), {"weight": gates}, "F"),
        Piece((units, 4 * units + 3 * peepholes), recurrent, "F"),
        Piece((4 * units,), {"bias": gates}, role="bias"),
    ]
    gate, forget = own_activation(conf, "gateActivationFn"), conf.get("forgetGateBiasInit", float, 1.0)
    if conf.has(_MASK):
        return layers.MaskedLSTM(
            units, sequences, name, gate, peepholes, forget, conf.get(_MASK, float)
        ), pieces
    return layers.LSTM(units, sequences, name, gate, peepholes, forget), pieces


def _inside(wrapper: Conf, key: str = "underlying") -> Conf:
    """The layer in a wrapper. A MaskZeroLayer's value is handed down to the cell."""
    inner = wrapper.layer(key)
    if inner.kind == "MaskZeroLayer":
        return _inside(inner)
    if not wrapper.has(_MASK):
        return inner
    if inner.kind not in (*CELLS, "LastTimeStep", "Bidirectional", "GravesBidirectionalLSTM"):
        raise ModelFileError(f"Lamella has no counterpart of a MaskZeroLayer around {inner.kind}.")
    return Conf(inner.kind, inner.fields | {_MASK: wrapper.get(_MASK, float)})


@reads("MaskZeroLayer")
def _mask_zero(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return read(net, _inside(conf), flow)


@reads(*CELLS)
def _recurrent(net: Builder, conf: Conf, flow: Flow, sequences: bool = True) -> Flow:
    flow = dropped(net, conf, net.taking(conf, flow, SEQUENCE, sized=True))
    layer, pieces = _cell(net, conf, flow.width, sequences)
    return net.add(layer, flow, conf=conf, pieces=pieces)


@reads("Bidirectional", "GravesBidirectionalLSTM")
def _bidirectional(net: Builder, conf: Conf, flow: Flow) -> Flow:
    inner, mode = (
        (_inside(conf, "fwd"), conf.get("mode", str)) if conf.kind == "Bidirectional" else (conf, "ADD")
    )
    sequences = inner.kind != "LastTimeStep"
    inner = inner if sequences else _inside(inner)
    if mode not in MODES or (inner is not conf and inner.kind not in CELLS):
        raise ModelFileError(f"Lamella cannot run {inner.kind} both ways in the mode {mode}.")
    flow = net.taking(inner, flow, SEQUENCE, sized=True)
    flow = flow if inner is conf else dropped(net, inner, flow)
    cell, pieces = _cell(net, inner, flow.width, sequences)
    both = [piece.within(way) for way in ("forward", "backward") for piece in pieces]
    return net.add(layers.Bidirectional(cell, MODES[mode]), flow, conf=inner, pieces=both)  # type: ignore[arg-type]


@reads("LastTimeStep")
def _last_step(net: Builder, conf: Conf, flow: Flow) -> Flow:
    inner = _inside(conf)
    if inner.kind in CELLS:
        return _recurrent(net, inner, flow, sequences=False)
    if inner.has(_MASK):
        raise ModelFileError(
            f"Lamella has no counterpart of a MaskZeroLayer on the last step of {inner.kind}."
        )
    return net.add(layers.LastStep(), read(net, inner, flow))


@reads("TimeDistributed")
def _time_distributed(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return read(net, conf.layer("underlying"), net.taking(conf, flow, SEQUENCE))


@reads("MaskLayer")
def _mask(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """Every Lamella layer honours a sequence's length already."""
    return flow


@reads("RepeatVector")
def _repeat(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow = dropped(net, conf, net.plain(net.taking(conf, flow, 1)))
    return net.add(layers.RepeatSteps(*conf.sizes("n", 1)), flow)


def _slid(
    net: Builder, reach: int, geometry: dict[str, Any], slide: Callable[[dict[str, Any]], Flow]
) -> Flow:
    """With a stride, DL4J's "same" moves the windows with the sequence's length, and Lamella's does not."""
    stride = geometry["stride"]
    if geometry["padding"] != "same" or max(reach - stride, 0) // 2 == (reach - 1) // 2:
        return slide(geometry)
    return net.add(layers.CentredSteps(stride, reach), slide(geometry | {"stride": 1}))


def _kernel(net: Builder, conf: Conf, size: int, features: int, filters: int) -> Piece:
    is_reversed = has_reversed_kernel(conf.fields, net.from_m1_on)
    if is_reversed is None and sorted((size, features, filters))[1] > 1:
        raise ModelFileError(
            "1.0.0-beta7 and 1.0.0-M1 store its weights in different orders, and the file does not say which "
            "saved it. Name the release with release= (--release)."
        )
    if is_reversed:
        return Piece((size, 1, features, filters), {"weight": as_is})
    return images.kernel(net, "weight", filters, features, (size, 1))


@reads("Convolution1DLayer")
def _convolution(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, filters = net.taking(conf, flow, SEQUENCE, sized=True), net.count(conf, "nOut")
    geometry = images.brief(images.window(conf, 1))
    kernels = [_kernel(net, conf, geometry["kernel"], flow.width, filters)]

    def slide(settings: dict[str, Any]) -> Flow:
        return images.convolved(net, conf, flow, layers.Conv1D(filters, **settings), filters, kernels)

    return _slid(net, (geometry["kernel"] - 1) * geometry["dilation"] + 1, geometry, slide)


@reads("Subsampling1DLayer")
def _pooling(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, (kind, geometry) = net.taking(conf, flow, SEQUENCE), images.pooling_window(conf, 1)
    if geometry["padding"] == "causal":
        raise ModelFileError("Lamella has no counterpart of DL4J's causal pooling.")

    def slide(settings: dict[str, Any]) -> Flow:
        size, padding, padded = settings["size"], settings["padding"], flow
        if images.counts_padding(conf, kind) and padding != "valid":
            before = max(size - settings["stride"], 0) // 2
            padded = net.add(
                layers.Pad1D((before, size - 1 - before) if padding == "same" else padding), flow
            )
            settings = settings | {"padding": "valid"}
        layer = (layers.MaxPool1D if kind == "MAX" else layers.AvgPool1D)(**settings)
        if kind == "PNORM":
            return images.norm_pooled(net, conf, padded, [layer, layers.ScaleShift(size)])
        return net.add(layer, padded)

    return _slid(net, geometry["size"][0], images.brief(geometry), slide)


@reads("ZeroPadding1DLayer", "Cropping1D")
def _borders(net: Builder, conf: Conf, flow: Flow) -> Flow:
    kind, key = (layers.Crop1D, "cropping") if conf.kind == "Cropping1D" else (layers.Pad1D, "padding")
    return net.add(kind(conf.sizes(key, 2, least=0)), channels_first(net.taking(conf, flow, SEQUENCE)))


@reads("Upsampling1D")
def _upsampling(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return net.add(
        layers.Upsample1D(*conf.sizes("size", 1)), channels_first(net.taking(conf, flow, SEQUENCE))
    )


def channels_first(flow: Flow) -> Flow:
    """For what DL4J runs on fixed axes, and so would run on the wrong ones when channels come last."""
    if flow.channels_last and flow.rank > 1:
        raise ModelFileError("it needs channels first, but the layer before puts them last.")
    return flow
