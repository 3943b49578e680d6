"""Fully connected layers, outputs, and the layers that take any shape."""

from lamella.errors import ModelFileError
from lamella.formats.dl4j.listing import Form, Json, Listing, Signal, activation_json, form_of, java
from lamella.formats.dl4j.readers.registry import GELU_CUBIC, NONLINEARITIES
from lamella.formats.dl4j.writers.registry import weighted, writes
from lamella.nn import layers

_LOSSES = {
    "cross_entropy": "MCXENT",
    "binary_cross_entropy": "BinaryXENT",
    "mse": "MSE",
    "mae": "MAE",
}
_SUMMED_LOSSES = {"mse": "L2", "mae": "L1"}


@writes(layers.Dense)
def _dense(out: Listing, layer: layers.Dense, x: Signal) -> Signal:
    return out.layer(weighted(out, "DenseLayer", layer, _features(x), layer.units), x, _by_rows(x))


@writes(layers.Output)
def _output(out: Listing, layer: layers.Head, x: Signal) -> Signal:
    kind, units = "RnnOutputLayer" if x.value.lengths else "OutputLayer", out.graph.values[out.key].width
    body = weighted(out, kind, layer, _features(x), units, lossFn=_loss_json(out, layer, units))
    return out.layer(body, x, "sequence" if x.value.lengths else "rows")


@writes(layers.Loss)
def _loss(out: Listing, layer: layers.Head, x: Signal) -> Signal:
    form = form_of(x.value)
    kind = {
        "rows": "LossLayer",
        "sequence": "RnnLossLayer",
        "image": "CnnLossLayer",
        "volume": "Cnn3DLossLayer",
    }[form]
    body = weighted(out, kind, layer, 0, 0, lossFn=_loss_json(out, layer, x.value.width))
    return out.layer(body | ({"dataFormat": "NCDHW"} if form == "volume" else {}), x, form)


@writes(layers.Scores)
def _scores(out: Listing, layer: layers.Scores, x: Signal) -> Signal:
    if layer.log:
        raise ModelFileError("DL4J has no log-softmax. Open the model with classes= to write probabilities.")
    return (_loss if layer.units is None else _output)(out, layer, x)


@writes(layers.OneClass)
def _one_class(out: Listing, layer: layers.OneClass, x: Signal) -> Signal:
    settings = {"hiddenSize": layer.hidden, "nu": layer.nu, "windowSize": 10_000, "configureR": False}
    body = weighted(out, "", layer, _features(x), 1, **settings)
    return out.layer(body | java("one-class", "OCNNOutputLayer"), x, "rows")


def _loss_json(out: Listing, head: layers.Head, width: int) -> Json:
    summed = head.weight == width > 1 and head.loss in _SUMMED_LOSSES
    if stand_in := None if head.loss in _LOSSES else "cross_entropy" if head.picks_one else "mse":
        out.notices.add(f"the loss {stand_in} takes the place of {head.loss}")
    if head.label_smoothing:
        out.notices.add("label_smoothing is left out")
    if head.weight != 1 and not summed:
        out.notices.add("an output's weight is left out")
    name = (_SUMMED_LOSSES if summed else _LOSSES)[stand_in or head.loss]
    clips = {"MCXENT": {"softmaxClipEps": 1e-10}, "BinaryXENT": {"clipEps": 1e-5}}
    return java("loss", f"Loss{name}", **clips.get(name, {}))


@writes(layers.Embedding)
def _embedding(out: Listing, layer: layers.Embedding, x: Signal) -> Signal:
    kind = "EmbeddingSequenceLayer" if x.value.lengths else "EmbeddingLayer"
    settings = {"hasBias": False, "inferInputLength": True, "activationFn": activation_json("identity")}
    return out.layer(
        java("layer", kind, nin=layer.vocabulary, nout=layer.units, **settings, **out.trained()), x, x.form
    )


@writes(layers.BatchNorm)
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


@writes(layers.Activation)
def _activation(out: Listing, layer: layers.Activation, x: Signal) -> Signal:
    form = "steps" if x.value.lengths and layer.activation == "softmax" else _any_form(x)
    return out.layer(
        java("layer", "ActivationLayer", activationFn=activation_json(layer.activation, layer.alpha)), x, form
    )


@writes(layers.Nonlinearity)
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


@writes(layers.Dropout)
def _dropout(out: Listing, layer: layers.Dropout, x: Signal) -> Signal:
    kept = java("dropout", "Dropout", p=1 - layer.rate)
    body = java(
        "layer", "DropoutLayer", idropout=kept, activationFn=activation_json("identity"), **out.trained()
    )
    return out.layer(body, x, _any_form(x)) if layer.rate else x


def _by_rows(x: Signal) -> Form:
    return "steps" if x.value.lengths else "rows"


def _any_form(x: Signal) -> Form:
    return x.form if x.value.lengths else form_of(x.value)


def _features(x: Signal) -> int:
    return x.value.width if x.value.lengths else x.value.size
