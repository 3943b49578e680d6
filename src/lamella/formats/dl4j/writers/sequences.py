"""Layers for sequences."""

from dataclasses import replace

from lamella.errors import ModelFileError
from lamella.formats.dl4j.listing import Json, Listing, Signal, activation_json, java
from lamella.formats.dl4j.readers.sequences import MODES
from lamella.formats.dl4j.writers.images import pooled, window
from lamella.formats.dl4j.writers.registry import weighted, writes
from lamella.formats.dl4j.writers.vertices import merge
from lamella.nn import layers
from lamella.nn.layers.recurrent import Recurrent
from lamella.nn.layers.windows import pair


def _cell(out: Listing, layer: Recurrent, features: int) -> Json:
    if type(layer) is layers.SimpleRnn:
        return weighted(out, "recurrent.SimpleRnn", layer, features, layer.units)
    if type(layer) is not layers.LSTM and type(layer) is not layers.MaskedLSTM:
        raise ModelFileError(f"DL4J has no {type(layer).__name__}.")
    settings = {
        "gateActivationFn": activation_json(layer.gate_activation),
        "forgetGateBiasInit": layer.forget_bias,
    }
    return weighted(
        out, "GravesLSTM" if layer.peepholes else "LSTM", layer, features, layer.units, **settings
    )


def _masked(body: Json, layer: Recurrent) -> Json:
    if not isinstance(layer, layers.MaskedLSTM):
        return body
    return java("layer", "util.MaskZeroLayer", underlying=body, maskingValue=layer.mask_value)


@writes(layers.LSTM, layers.MaskedLSTM, layers.SimpleRnn)
def _recurrent(out: Listing, layer: Recurrent, x: Signal, part: str = "") -> Signal:
    cell = _cell(out, layer, x.value.width)
    body = cell if layer.sequences else java("layer", "recurrent.LastTimeStep", underlying=cell)
    return out.layer(_masked(body, layer), x, "sequence", "sequence" if layer.sequences else "rows", part)


@writes(layers.Bidirectional)
def _bidirectional(out: Listing, layer: layers.Bidirectional, x: Signal) -> Signal:
    if layer.layer.sequences:
        cell, mode = (
            _cell(out, layer.layer, x.value.width),
            next(k for k, v in MODES.items() if v == layer.mode),
        )
        body = java("layer", "recurrent.Bidirectional", fwd=cell, bwd=cell, mode=mode)
        return out.layer(_masked(body, layer.layer), x, "sequence")
    # In 1.0.0-beta6 Bidirectional cannot give each direction's own last step.
    backwards = replace(_over_time(out, layers.ReverseSteps(), x), value=x.value)
    both = [_recurrent(out, layer.layer, x, ".forward"), _recurrent(out, layer.layer, backwards, ".backward")]
    joins = {
        "concat": layers.Concat,
        "add": layers.Add,
        "multiply": layers.Multiply,
        "average": layers.Average,
    }
    return merge(out, joins[layer.mode](), *both)


@writes(layers.LastStep, layers.ReverseSteps)
def _over_time(out: Listing, layer: layers.Layer, x: Signal) -> Signal:
    mask = next(
        (port.name for port in out.graph.blueprint.inputs if port.sequence),
        out.graph.blueprint.inputs[0].name,
    )
    if isinstance(layer, layers.LastStep):
        return out.vertex("rnn.LastTimeStepVertex", [x], "rows", maskArrayInputName=mask)
    return out.vertex("rnn.ReverseTimeSeriesVertex", [x], maskArrayInputName=mask)


@writes(layers.RepeatSteps)
def _repeat(out: Listing, layer: layers.RepeatSteps, x: Signal, like: Signal | None = None) -> Signal:
    if like is None:
        body = java(
            "layer",
            "misc.RepeatVector",
            n=layer.count,
            activationFn=activation_json("identity"),
            **out.trained(),
        )
        return out.layer(body, x, "rows", "sequence")
    if like.name not in out.graph.blueprint.wiring.inputs:
        raise ModelFileError("DL4J repeats only for as many steps as one of the network's inputs has.")
    return out.vertex("rnn.DuplicateToTimeSeriesVertex", [x], "sequence", inputName=like.name)


def _margins(padding: str | int, reach: int, stride: int) -> tuple[int, int]:
    """The steps of zeros that a Lamella layer puts before and after a sequence."""
    if isinstance(padding, int) or padding == "valid":
        return pair(padding if isinstance(padding, int) else 0)
    before = reach - 1 if padding == "causal" else max(reach - stride, 0) // 2
    return before, reach - 1 - before


@writes(layers.Conv1D)
def _convolution_1d(out: Listing, layer: layers.Conv1D, x: Signal) -> Signal:
    """As a dense layer over shifted copies: 1.0.0-M1 changed how Convolution1DLayer reads its weights."""
    reach = (layer.kernel - 1) * layer.dilation + 1
    if any(margins := _margins(layer.padding, reach, layer.stride)):
        x = _border_1d(out, layers.Pad1D(margins), x)
    if layer.kernel > 1:
        x = out.settled(x)
        shifts = range(0, reach, layer.dilation)
        joined = out.vertex(
            "MergeVertex", [_border_1d(out, layers.Crop1D((n, reach - 1 - n)), x) for n in shifts]
        )
    else:
        joined = x
    if layer.stride > 1:
        joined = _pooling_1d(out, layers.MaxPool1D(1, layer.stride), joined)
    features = layer.kernel * out.graph.ledger.declarations[f"{out.key}.weight"].value.shape[2]
    return out.layer(weighted(out, "DenseLayer", layer, features, layer.filters), joined, "steps")


@writes(layers.MaxPool1D, layers.AvgPool1D)
def _pooling_1d(out: Listing, layer: layers.MaxPool1D, x: Signal) -> Signal:
    stride = layer.stride or layer.size
    moves = layer.padding == "same" and _margins("same", layer.size, stride)[0] != (layer.size - 1) // 2
    if moves or layer.padding == "causal":
        raise ModelFileError(f"DL4J places these windows differently under padding={layer.padding!r}.")
    settings = window(
        (layer.size, 1), (stride, 1), layer.padding if isinstance(layer.padding, str) else (layer.padding, 0)
    )
    return out.layer(pooled("Subsampling1DLayer", layer, settings), x, "sequence")


@writes(layers.Pad1D, layers.Crop1D)
def _border_1d(out: Listing, layer: layers.Pad1D | layers.Crop1D, x: Signal) -> Signal:
    kind, key = (
        ("ZeroPadding1DLayer", "padding") if layer.sign > 0 else ("convolutional.Cropping1D", "cropping")
    )
    return out.layer(java("layer", kind, **{key: pair(layer.amount)}), x, "sequence")
