"""Fully connected layers, outputs, and the layers that take any shape."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.errors import ModelFileError, SpecError
from lamella.formats.dl4j.builder import Builder, Flow, channels_last
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.pieces import Piece, as_is, vector
from lamella.formats.dl4j.readers.registry import (
    activated,
    activation,
    dropped,
    followed,
    own_activation,
    read,
    reads,
)
from lamella.nn import layers
from lamella.nn.layers.heads import LossName

# By DL4J's class, less "Loss": Lamella's, and whether DL4J adds up over the outputs where Lamella averages.
LOSSES: dict[str, tuple[LossName, bool]] = {
    "mcxent": ("cross_entropy", False),
    "negativeloglikelihood": ("cross_entropy", False),
    "sparsemcxent": ("cross_entropy", False),
    "kld": ("cross_entropy", False),
    "binaryxent": ("binary_cross_entropy", False),
    "mse": ("mse", False),
    "l2": ("mse", True),
    "mae": ("mae", False),
    "l1": ("mae", True),
}
_HIDDEN_UNITS = {"BINARY": "sigmoid", "RECTIFIED": "relu", "IDENTITY": "identity", "SOFTMAX": "softmax"}


def bias_of(conf: Conf) -> float | bool:
    """The `bias` setting of a layer's counterpart."""
    return float(conf.get("biasInit", float, 0.0)) if conf.get("hasBias", bool, True) else False


def _weights(net: Builder, conf: Conf, flow: Flow, units: int) -> tuple[Flow, list[Piece]]:
    """The layer's input, and its weight and bias. The weight's rows absorb DL4J's order of flattening."""
    flow = net.taking(conf, flow if flow.rank == 2 else net.as_rows(flow), sized=True)
    return dropped(net, conf, flow), _pair(flow, units)[: 1 + (bias_of(conf) is not False)]


def _pair(flow: Flow, units: int) -> list[Piece]:
    order = flow.order
    weight = Piece((flow.width, units), {"weight": as_is if order is None else lambda rows: rows[order]}, "F")
    return [weight, vector("bias", units)]


@reads("DenseLayer")
def _dense(net: Builder, conf: Conf, flow: Flow) -> Flow:
    units = net.count(conf, "nOut")
    flow, pieces = _weights(net, conf, flow, units)
    name, following = activation(conf)
    if not conf.get("hasLayerNorm", bool, False):
        return followed(
            net, net.add(layers.Dense(units, name, bias_of(conf)), flow, conf=conf, pieces=pieces), following
        )
    flow = net.add(layers.Dense(units, "identity", False), flow, conf=conf, pieces=pieces[:1])
    scales = [vector("beta", units)] * (len(pieces) - 1) + [vector("gamma", units, "weight")]
    net.constants[len(net.built), "beta"] = 0.0
    return followed(net, net.add(layers.LayerNorm(1e-12, name), flow, conf=conf, pieces=scales), following)


@reads("AutoEncoder", "RBM")
def _pretrained(net: Builder, conf: Conf, flow: Flow) -> Flow:
    units = net.count(conf, "nOut")
    flow, pieces = _weights(net, conf, flow, units)
    name, following = activation(conf)
    if conf.kind == "RBM":
        if (unit := conf.get("hiddenUnit", str, "BINARY")) not in _HIDDEN_UNITS:
            raise ModelFileError(f"its {unit} hidden units give random outputs, which Lamella cannot repeat.")
        name, following = _HIDDEN_UNITS[unit], []
    net.notices.add(f"its {conf.kind} is a dense layer, without pretraining")
    pieces.append(Piece((flow.width,), {}, role="pretraining", optional=True))
    return followed(net, net.add(layers.Dense(units, name), flow, conf=conf, pieces=pieces), following)


@reads("VariationalAutoencoder")
def _variational(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """DL4J runs only the encoder, up to the latent mean."""
    flow = dropped(net, conf, net.taking(conf, flow if flow.rank == 2 else net.as_rows(flow), sized=True))
    features, latent = flow.width, net.count(conf, "nOut")
    hidden = [(units, activation(conf)) for units in conf.get("encoderLayerSizes", list[int])]
    for units, (name, following) in [*hidden, (latent, activation(conf, "pzxActivationFn"))]:
        flow = followed(
            net, net.add(layers.Dense(units, name), flow, conf=conf, pieces=_pair(flow, units)), following
        )
    decoder = [latent, *conf.get("decoderLayerSizes", list[int]), _reconstruction_size(conf, features)]
    shapes = [(hidden[-1][0], latent), *itertools.pairwise(decoder)]
    if min(decoder) < 1:
        raise ModelFileError("its decoder has a layer without units.")
    net.place(conf, [Piece((rows + 1, units), {}, role="pretraining") for rows, units in shapes])
    net.notices.add("its VariationalAutoencoder keeps only the encoder, whose mean is the output")
    return flow


def _reconstruction_size(conf: Conf, features: int) -> int:
    def size(distribution: Conf, count: int) -> int:
        if not distribution.kind.startswith("Composite"):
            return count * (2 if distribution.kind.startswith("Gaussian") else 1)
        parts = distribution.children("reconstructionDistributions")
        return sum(map(size, parts, distribution.get("distributionSizes", list[int])))

    return size(Conf.typed(conf.get("outputDistribution", dict)), features)


@reads("OutputLayer", "RnnOutputLayer", "CenterLossOutputLayer")
def _output(net: Builder, conf: Conf, flow: Flow) -> Flow:
    units = net.count(conf, "nOut")
    flow, pieces = _weights(net, conf, flow, units)
    if conf.kind == "CenterLossOutputLayer":
        pieces.append(Piece((units, flow.width), {}, role="statistic"))
        net.notices.add("the centre loss is left out")
    name, following = activation(conf)
    head = _head(net, conf, name, units)
    if net.is_output and not following:
        try:
            output = layers.Output(units, activation=name, bias=bias_of(conf), **head)
        except SpecError:
            pass  # Output refuses a pair of loss and activation that Dense and Loss accept.
        else:
            return net.add(output, flow, conf=conf, pieces=pieces)
    flow = followed(
        net, net.add(layers.Dense(units, name, bias_of(conf)), flow, conf=conf, pieces=pieces), following
    )
    return net.add(layers.Loss(activation="identity", **head), flow) if net.is_output else flow


@reads("OCNNOutputLayer")
def _one_class(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, hidden = (
        dropped(net, conf, net.taking(conf, net.as_rows(flow), sized=True)),
        net.count(conf, "hiddenSize"),
    )
    net.notices.add("there is no counterpart of the one-class loss")
    pieces = [Piece((hidden, 1), {"score": as_is}), _pair(flow, hidden)[0], vector("boundary", 1, "weight")]
    layer = layers.OneClass(hidden, own_activation(conf), conf.get("nu", float, 0.04))
    return net.add(layer, flow, conf=conf, pieces=pieces)


@reads("LossLayer", "RnnLossLayer", "CnnLossLayer", "Cnn3DLossLayer")
def _loss(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow = net.plain(net.taking(conf, flow))
    if not net.is_output:
        return activated(net, conf, flow)
    name, following = activation(conf)
    head = _head(net, conf, name, flow.width)
    if following:
        flow, name = activated(net, conf, flow), "identity"
    return net.add(layers.Loss(activation=name, **head), flow)


def _head(net: Builder, conf: Conf, activation_name: str, units: int) -> dict[str, Any]:
    function = conf.child("lossFn") or Conf("MCXENT", {})
    stand_in: LossName = "cross_entropy" if activation_name == "softmax" else "mse"
    loss, adds_up = LOSSES.get(key := function.kind.removeprefix("Loss").lower(), (stand_in, False))
    if key not in LOSSES:
        net.notices.add(f"the loss {loss} takes the place of {function.kind}")
    if function.has("weights"):
        net.notices.add("the loss's weights are left out (fit takes class_weights)")
    if loss == "binary_cross_entropy" and activation_name == "softmax":
        loss = "cross_entropy"
    # Otherwise training on a table would standardise the targets, which the weights know nothing of.
    return {"loss": loss, "weight": float(units) if adds_up else 1.0, "scale_target": False}


@reads("EmbeddingLayer", "EmbeddingSequenceLayer")
def _embedding(net: Builder, conf: Conf, flow: Flow) -> Flow:
    vocabulary, units = net.count(conf, "nIn"), net.count(conf, "nOut")
    sequences = flow.value.lengths is not None
    if flow.value.shape[sequences:] not in ((), (1,)):
        raise ModelFileError("it takes one code for each example or step.")
    table = Piece((vocabulary, units), {"weight": as_is}, "F")
    flow = net.add(
        layers.Embedding(vocabulary, units, sequences, lazy=False), flow, conf=conf, pieces=[table]
    )
    if conf.get("hasBias", bool, conf.kind == "EmbeddingLayer"):
        flow = net.add(layers.LearnedScale(weight=False), flow, conf=conf, pieces=[vector("bias", units)])
    return activated(net, conf, replace(flow, channels_last=channels_last(conf, flow.rank)))


@reads("ElementWiseMultiplicationLayer")
def _gain(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow = dropped(net, conf, net.plain(net.taking(conf, flow, sized=True)))
    pieces = [vector("weight", flow.width, "weight"), vector("bias", flow.width)]
    return activated(net, conf, net.add(layers.LearnedScale(), flow, conf=conf, pieces=pieces))


@reads("BatchNormalization")
def _batch_norm(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """The activation that its conf carries is never applied."""
    flow = net.flattened(flow if flow.rank == 2 else net.taking(conf, flow))
    if conf.get("nOut", int) != flow.width:
        raise ModelFileError(f"its nOut is {conf.get('nOut', int)}, but it is given {flow.width} channels.")
    if conf.get("variables", list, None) == ["gamma", "beta"]:
        raise ModelFileError("up to 0.5 it saved no mean or variance, so its outputs depend on the batch.")
    spread = "log_deviation" if conf.get("useLogStd", bool, False) else "statistic"
    roles: dict[str, Any] = {"gamma": "weight", "beta": "weight", "mean": "statistic", "variance": spread}
    if conf.get("lockGammaBeta", bool, False):
        net.notices.add("batch norm's gamma and beta are not locked")
        for name, default in (("gamma", 1.0), ("beta", 0.0)):
            net.constants[len(net.built), name] = conf.get(name, float, default)
            del roles[name]
    pieces = [vector(name, flow.width, role, flow.order) for name, role in roles.items()]
    decay = conf.get("decay", float, 0.9) if conf.get("minibatch", bool, True) else 0.0
    layer = layers.BatchNorm(min(decay, 1 - 1e-9), conf.get("eps", float, 1e-5) or 1e-30)
    return replace(net.add(layer, flow, conf=conf, pieces=pieces), order=flow.order)


@reads("PReLULayer")
def _prelu(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow = dropped(net, conf, net.plain(flow))
    shared = conf.get("sharedAxes", list[int], [])
    stored = tuple(
        1 if axis in shared else size for axis, size in enumerate(conf.get("inputShape", list[int]), 1)
    )
    if len(stored) != flow.rank or min(stored) < 1:
        raise ModelFileError(f"its inputShape does not fit input of shape {flow.value.shape}.")
    axes = tuple(range(flow.rank)) if flow.channels_last else (*range(1, flow.rank), 0)
    if flow.rank == 2 and stored[axes[0]] != 1:
        raise ModelFileError("it has a slope for each time step, and Lamella's PReLU shares them.")
    layer = layers.PReLU(shared=tuple(ours for ours, theirs in enumerate(axes) if stored[theirs] == 1))
    return net.add(
        layer, flow, conf=conf, pieces=[Piece(stored, {"slope": lambda a: np.transpose(a, axes)}, "F")]
    )


@reads("ActivationLayer")
def _activation(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return activated(net, conf, flow)


@reads("DropoutLayer")
def _dropout(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return dropped(net, conf, flow)


@reads("FrozenLayer", "FrozenLayerWithBackprop")
def _frozen(net: Builder, conf: Conf, flow: Flow) -> Flow:
    net.frozen_by = conf.kind
    return read(net, conf.layer("layer" if conf.has("layer") else "underlying"), flow)
