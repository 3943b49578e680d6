"""One function for each Lamella layer that DL4J can express, which adds its counterpart to a listing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder
from lamella.formats.dl4j.listing import Form, Json, Listing, Signal, activation_json, form_of, java
from lamella.formats.dl4j.readers.registry import GELU_CUBIC, NONLINEARITIES, registrar
from lamella.formats.dl4j.readers.sequences import MODES
from lamella.formats.dl4j.readers.vertices import ELEMENTWISE
from lamella.nn import layers
from lamella.nn.layers.recurrent import Recurrent
from lamella.nn.layers.windows import pair

Writer = Callable[..., Signal]

# By exact class: a subclass may compute anything.
WRITERS: dict[type[layers.Layer], Writer] = {}

_LOSSES = {
    "cross_entropy": "MCXENT",
    "binary_cross_entropy": "BinaryXENT",
    "mse": "MSE",
    "mae": "MAE",
    "huber": "MSE",
}
_SUMMED_LOSSES = {"mse": "L2", "mae": "L1"}
_POOLING = {
    layers.MaxPool2D: "MAX", layers.AvgPool2D: "AVG", layers.MaxPool1D: "MAX", layers.AvgPool1D: "AVG",
    layers.GlobalMaxPool: "MAX", layers.GlobalAvgPool: "AVG", layers.GlobalSumPool: "SUM",
}  # fmt: skip

_writes = registrar(WRITERS)


def _by_rows(x: Signal) -> Form:
    return "steps" if x.value.lengths else "rows"


def _any_form(x: Signal) -> Form:
    return x.form if x.value.lengths else form_of(x.value)


def _weighted(out: Listing, kind: str, layer: Any, features: int, units: int, **settings: Any) -> Json:
    activation = activation_json(
        layer.final_activation if isinstance(layer, layers.Head) else layer.activation
    )
    has_bias = getattr(layer, "bias", True) is not False
    if "Rnn" in kind or "LSTM" in kind:
        settings["rnnDataFormat"] = "NCW"  # 1.0.0-M2.1 has no default for it.
    return java(
        "layer",
        kind,
        nin=features,
        nout=units,
        activationFn=activation,
        hasBias=has_bias,
        **out.trained(),
        **settings,
    )


def _features(x: Signal) -> int:
    return x.value.width if x.value.lengths else x.value.size


@_writes(layers.Dense)
def _dense(out: Listing, layer: layers.Dense, x: Signal) -> Signal:
    return out.layer(_weighted(out, "DenseLayer", layer, _features(x), layer.units), x, _by_rows(x))


@_writes(layers.Output)
def _output(out: Listing, layer: layers.Output, x: Signal) -> Signal:
    kind, units = "RnnOutputLayer" if x.value.lengths else "OutputLayer", out.graph.values[out.key].width
    body = _weighted(out, kind, layer, _features(x), units, lossFn=_loss_json(out, layer, units))
    return out.layer(body, x, "sequence" if x.value.lengths else "rows")


@_writes(layers.Loss)
def _loss(out: Listing, layer: layers.Loss, x: Signal) -> Signal:
    kind = {"rows": "LossLayer", "sequence": "RnnLossLayer", "image": "CnnLossLayer"}[form_of(x.value)]
    return out.layer(
        _weighted(out, kind, layer, 0, 0, lossFn=_loss_json(out, layer, x.value.width)), x, form_of(x.value)
    )


def _loss_json(out: Listing, head: layers.Head, width: int) -> Json:
    summed = head.weight == width > 1 and head.loss in _SUMMED_LOSSES
    if head.loss == "huber":
        out.notices.add("the loss mse takes the place of huber")
    if head.label_smoothing:
        out.notices.add("label_smoothing is left out")
    if head.weight != 1 and not summed:
        out.notices.add("an output's weight is left out")
    name = (_SUMMED_LOSSES if summed else _LOSSES)[head.loss]
    clips = {"MCXENT": {"softmaxClipEps": 1e-10}, "BinaryXENT": {"clipEps": 1e-5}}
    return java("loss", f"Loss{name}", **clips.get(name, {}))


@_writes(layers.Embedding)
def _embedding(out: Listing, layer: layers.Embedding, x: Signal) -> Signal:
    kind = "EmbeddingSequenceLayer" if x.value.lengths else "EmbeddingLayer"
    settings = {"hasBias": False, "inferInputLength": True, "activationFn": activation_json("identity")}
    return out.layer(
        java("layer", kind, nin=layer.vocabulary, nout=layer.units, **settings, **out.trained()), x, x.form
    )


@_writes(layers.BatchNorm)
def _batch_norm(out: Listing, layer: layers.BatchNorm, x: Signal) -> Signal:
    if x.value.lengths:
        raise ModelFileError("DL4J's releases disagree on batch norm over a sequence.")
    settings = {
        "decay": layer.decay,
        "eps": layer.eps,
        "useLogStd": False,
        "activationFn": activation_json("identity"),
    }
    body = java(
        "layer", "BatchNormalization", nin=x.value.width, nout=x.value.width, **settings, **out.trained()
    )
    normalised = out.layer(body, x, form_of(x.value))
    return (
        normalised
        if layer.activation == "identity"
        else _activation(out, layers.Activation(layer.activation), normalised)
    )


@_writes(layers.Activation)
def _activation(out: Listing, layer: layers.Activation, x: Signal) -> Signal:
    form = "steps" if x.value.lengths and layer.activation == "softmax" else _any_form(x)
    return out.layer(
        java("layer", "ActivationLayer", activationFn=activation_json(layer.activation, layer.alpha)), x, form
    )


@_writes(layers.Nonlinearity)
def _nonlinearity(out: Listing, layer: layers.Nonlinearity, x: Signal) -> Signal:
    known: dict[tuple[str, float, float], tuple[str, Json]] = {
        (ours.function, 1.0, 0.0): (name, {}) for name, ours in NONLINEARITIES.items()
    } | {
        ("sigmoid_gelu", 1.0, 0.0): ("GELU", {"precise": False}),
        ("tanh_gelu", GELU_CUBIC, 0.0): ("GELU", {"precise": True}),
        ("thresholded_relu", layer.alpha, 0.0): ("ThresholdedReLU", {"theta": layer.alpha}),
    }
    if (layer.function, layer.alpha, layer.slope) not in known:
        raise ModelFileError(f"DL4J has no activation like {layer.function} with these settings.")
    name, settings = known[layer.function, layer.alpha, layer.slope]
    return out.layer(
        java("layer", "ActivationLayer", activationFn=java("activation", f"Activation{name}", **settings)),
        x,
        _any_form(x),
    )


@_writes(layers.Dropout)
def _dropout(out: Listing, layer: layers.Dropout, x: Signal) -> Signal:
    kept = java("dropout", "Dropout", p=1 - layer.rate)
    body = java(
        "layer", "DropoutLayer", idropout=kept, activationFn=activation_json("identity"), **out.trained()
    )
    return out.layer(body, x, _any_form(x)) if layer.rate else x


@_writes(layers.Augment)
def _augment(out: Listing, layer: layers.Augment, x: Signal) -> Signal:
    out.notices.add("Augment is left out")
    return x


def _window(size: Any, stride: Any, padding: Any, dilation: Any = 1) -> Json:
    return {
        "kernelSize": pair(size),
        "stride": pair(stride),
        "dilation": pair(dilation),
        "padding": pair(0 if isinstance(padding, str) else padding),
        "convolutionMode": "Same" if padding == "same" else "Truncate",
    }


@_writes(layers.Conv2D, layers.ConvTranspose2D, layers.DepthwiseConv2D, layers.SeparableConv2D)
def _convolution(out: Listing, layer: Any, x: Signal) -> Signal:
    kinds: dict[type, str] = {
        layers.Conv2D: "ConvolutionLayer",
        layers.ConvTranspose2D: "Deconvolution2D",
        layers.DepthwiseConv2D: "DepthwiseConvolution2D",
        layers.SeparableConv2D: "SeparableConvolution2D",
    }
    settings = _window(layer.kernel, layer.stride, layer.padding, layer.dilation)
    settings |= {"depthMultiplier": layer.multiplier} if hasattr(layer, "multiplier") else {}
    filters = out.graph.values[out.key].width
    return out.layer(
        _weighted(out, kinds[type(layer)], layer, x.value.width, filters, **settings), x, "image"
    )


def _margins(padding: str | int, reach: int, stride: int) -> tuple[int, int]:
    """The steps of zeros that a Lamella layer puts before and after a sequence."""
    if isinstance(padding, int) or padding == "valid":
        return pair(padding if isinstance(padding, int) else 0)
    before = reach - 1 if padding == "causal" else max(reach - stride, 0) // 2
    return before, reach - 1 - before


@_writes(layers.Conv1D)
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
    return out.layer(_weighted(out, "DenseLayer", layer, features, layer.filters), joined, "steps")


@_writes(layers.MaxPool2D, layers.AvgPool2D)
def _pooling(out: Listing, layer: layers.MaxPool2D, x: Signal) -> Signal:
    settings = _window(layer.size, layer.stride or layer.size, layer.padding)
    return out.layer(
        java(
            "layer",
            "SubsamplingLayer",
            poolingType=_POOLING[type(layer)],
            avgPoolIncludePadInDivisor=False,
            **settings,
        ),
        x,
        "image",
    )


@_writes(layers.MaxPool1D, layers.AvgPool1D)
def _pooling_1d(out: Listing, layer: layers.MaxPool1D, x: Signal) -> Signal:
    stride = layer.stride or layer.size
    moves = layer.padding == "same" and _margins("same", layer.size, stride)[0] != (layer.size - 1) // 2
    if moves or layer.padding == "causal":
        raise ModelFileError(f"DL4J places these windows differently under padding={layer.padding!r}.")
    settings = _window(
        (layer.size, 1), (stride, 1), layer.padding if isinstance(layer.padding, str) else (layer.padding, 0)
    )
    return out.layer(
        java(
            "layer",
            "Subsampling1DLayer",
            poolingType=_POOLING[type(layer)],
            avgPoolIncludePadInDivisor=False,
            **settings,
        ),
        x,
        "sequence",
    )


@_writes(layers.GlobalMaxPool, layers.GlobalAvgPool, layers.GlobalSumPool)
def _global_pooling(out: Listing, layer: layers.Layer, x: Signal) -> Signal:
    body = java(
        "layer", "GlobalPoolingLayer", poolingType=_POOLING[type(layer)], collapseDimensions=True, pnorm=2
    )
    return out.layer(body, x, form_of(x.value), "rows")


@_writes(layers.Pad2D, layers.Crop2D)
def _border(out: Listing, layer: layers.Pad2D, x: Signal) -> Signal:
    axes = (layer.amount, layer.amount) if isinstance(layer.amount, int) else layer.amount
    kind, key = (
        ("ZeroPaddingLayer", "padding") if layer.sign > 0 else ("convolutional.Cropping2D", "cropping")
    )
    return out.layer(java("layer", kind, **{key: [side for axis in axes for side in pair(axis)]}), x, "image")


@_writes(layers.Pad1D, layers.Crop1D)
def _border_1d(out: Listing, layer: layers.Pad1D | layers.Crop1D, x: Signal) -> Signal:
    kind, key = (
        ("ZeroPadding1DLayer", "padding") if layer.sign > 0 else ("convolutional.Cropping1D", "cropping")
    )
    return out.layer(java("layer", kind, **{key: pair(layer.amount)}), x, "sequence")


@_writes(layers.Upsample2D, layers.Upsample1D)
def _upsampling(out: Listing, layer: layers.Upsample2D, x: Signal) -> Signal:
    kind = "Upsampling1D" if x.value.lengths else "Upsampling2D"
    return out.layer(java("layer", kind, size=pair(layer.size)), x, form_of(x.value))


@_writes(layers.LocalResponseNorm)
def _response_norm(out: Listing, layer: layers.LocalResponseNorm, x: Signal) -> Signal:
    # An even size means the next odd one, here and in DL4J's own code but not in its accelerated code.
    settings = {"n": layer.size | 1, "k": layer.k, "alpha": layer.alpha, "beta": layer.beta}
    return out.layer(java("layer", "LocalResponseNormalization", **settings), x, "image")


@_writes(layers.Flatten, layers.Reshape)
def _reshape(out: Listing, layer: layers.Layer, x: Signal) -> Signal:
    value = out.graph.values[out.key]
    if len(value.shape) > 1 and (order := Builder(value.size).channels_first_order(value.shape)) is not None:
        _reorder_source(out, order)
    if len(x.value.shape) == 1 and x.form == "rows" and not value.lengths:
        return replace(x, value=value)
    if x.form == "image" and len(value.shape) == 1:
        return replace(x, value=value)
    shape = [-1, value.width, *value.shape[:-1]]
    return out.vertex("ReshapeVertex", [x], form_of(value), newShape=shape, reshapeOrder="c")


def _reorder_source(out: Listing, order: np.ndarray) -> None:
    """DL4J reshapes channel by channel, so the Dense layer before must give its values in that order."""
    wiring = out.graph.blueprint.wiring
    (source,) = wiring.sources[out.key]
    readers = sum(source in sources for sources in wiring.sources.values())
    if type(wiring.layers[source]) is not layers.Dense or readers > 1 or out.graph.values[source].lengths:
        raise ModelFileError(
            "DL4J reshapes in another order, which only a Dense layer just before can make up for."
        )
    out.reordered[source] = order
    out.selections.add(tuple(order.tolist()))


def _cell(out: Listing, layer: Recurrent, features: int) -> Json:
    if type(layer) is layers.SimpleRnn:
        return _weighted(out, "recurrent.SimpleRnn", layer, features, layer.units)
    if type(layer) is not layers.LSTM:
        raise ModelFileError(f"DL4J has no {type(layer).__name__}.")
    settings = {
        "gateActivationFn": activation_json(layer.gate_activation),
        "forgetGateBiasInit": layer.forget_bias,
    }
    return _weighted(
        out, "GravesLSTM" if layer.peepholes else "LSTM", layer, features, layer.units, **settings
    )


@_writes(layers.LSTM, layers.SimpleRnn)
def _recurrent(out: Listing, layer: Recurrent, x: Signal, part: str = "") -> Signal:
    cell = _cell(out, layer, x.value.width)
    body = cell if layer.sequences else java("layer", "recurrent.LastTimeStep", underlying=cell)
    return out.layer(body, x, "sequence", "sequence" if layer.sequences else "rows", part)


@_writes(layers.Bidirectional)
def _bidirectional(out: Listing, layer: layers.Bidirectional, x: Signal) -> Signal:
    if layer.layer.sequences:
        cell, mode = (
            _cell(out, layer.layer, x.value.width),
            next(k for k, v in MODES.items() if v == layer.mode),
        )
        return out.layer(
            java("layer", "recurrent.Bidirectional", fwd=cell, bwd=cell, mode=mode), x, "sequence"
        )
    # In 1.0.0-beta6 Bidirectional cannot give each direction's own last step.
    backwards = replace(_over_time(out, layers.ReverseSteps(), x), value=x.value)
    both = [_recurrent(out, layer.layer, x, ".forward"), _recurrent(out, layer.layer, backwards, ".backward")]
    joins = {
        "concat": layers.Concat,
        "add": layers.Add,
        "multiply": layers.Multiply,
        "average": layers.Average,
    }
    return _merge(out, joins[layer.mode](), *both)


@_writes(layers.LastStep, layers.ReverseSteps)
def _over_time(out: Listing, layer: layers.Layer, x: Signal) -> Signal:
    mask = next(
        (port.name for port in out.graph.blueprint.inputs if port.sequence),
        out.graph.blueprint.inputs[0].name,
    )
    if isinstance(layer, layers.LastStep):
        return out.vertex("rnn.LastTimeStepVertex", [x], "rows", maskArrayInputName=mask)
    return out.vertex("rnn.ReverseTimeSeriesVertex", [x], maskArrayInputName=mask)


@_writes(layers.Concat, *ELEMENTWISE.values())
def _merge(out: Listing, layer: layers.Layer, *xs: Signal) -> Signal:
    if isinstance(layer, layers.Concat):
        return out.vertex("MergeVertex", list(xs))
    if isinstance(layer, layers.Subtract) and len(xs) > 2:
        xs = (xs[0], _merge(out, layers.Add(), *xs[1:]))
    return out.vertex(
        "ElementWiseVertex", list(xs), op=next(k for k, v in ELEMENTWISE.items() if type(layer) is v)
    )


@_writes(layers.ScaleShift)
def _scale(out: Listing, layer: layers.ScaleShift, x: Signal) -> Signal:
    return out.vertex(
        "ShiftVertex", [out.vertex("ScaleVertex", [x], scaleFactor=layer.factor)], shiftFactor=layer.offset
    )


@_writes(layers.UnitLength)
def _unit_length(out: Listing, layer: layers.UnitLength, x: Signal) -> Signal:
    return out.vertex("L2NormalizeVertex", [x], dimension=[], eps=layer.eps)


@_writes(layers.Distance)
def _distance(out: Listing, layer: layers.Distance, *xs: Signal) -> Signal:
    return out.vertex("L2Vertex", list(xs), "rows", eps=1e-8)


@_writes(layers.SpaceToDepth)
def _space_to_depth(out: Listing, layer: layers.SpaceToDepth, x: Signal) -> Signal:
    return out.layer(java("layer", "SpaceToDepthLayer", blockSize=layer.size, dataFormat="NCHW"), x, "image")


@_writes(layers.SelectColumns)
def _subset(out: Listing, layer: layers.SelectColumns, x: Signal) -> Signal:
    first, last = layer.columns[0], layer.columns[-1]
    if layer.columns != tuple(range(first, last + 1)):
        raise ModelFileError("DL4J selects only a run of neighbouring columns.")
    out.selections.add(layer.columns)
    return out.vertex("SubsetVertex", [x], **{"from": first, "to": last})


@_writes(layers.RepeatSteps)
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
