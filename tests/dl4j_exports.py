"""Lamella networks to write for DL4J: between them every layer and setting that it can express."""

import warnings
from typing import NamedTuple

import numpy as np

import lamella as lm
from lamella.data.encoders.image import ImageEncoder
from lamella.nn import layers as L
from lamella.nn import schedules, updaters

ROWS = 5
FLAT, IMAGE, SEQUENCE, CLIP = (4,), (7, 6, 2), (9, 3), (4, 5, 6, 2)


class Export(NamedTuple):
    """`trains`: DL4J takes the same steps, so its scores can be compared too."""

    layers: list
    shape: tuple = FLAT
    settings: dict | None = None
    trains: bool = True


def _mlp(**settings):
    return Export([L.Dense(3, "tanh"), L.Output(3)], settings=settings)


def _side_by_side(*layers):
    branches = [layer.replace(name=f"b{n}", inputs="wide") for n, layer in enumerate(layers)]
    joined = L.Concat(inputs=[branch.name for branch in branches])
    return Export(
        [L.Dense(3, "identity"), L.ScaleShift(3, 0.1, name="wide"), *branches, joined, L.Output(3)],
        trains=False,
    )


_NAMES = (
    "relu",
    "leaky_relu",
    "elu",
    "swish",
    "softplus",
    "sigmoid",
    "softsign",
    "hard_sigmoid",
    "hard_tanh",
    "softmax",
    "relu6",
    "selu",
    "mish",
)
_FUNCTIONS = ("selu", "mish", "cube", "rational_tanh", "rectified_tanh", "sigmoid_gelu", "thresholded_relu")

EXPORTS = {
    "nesterovs": _mlp(updater=lm.Nesterovs(schedules.StepSchedule(0.1, 0.5, 3), 0.8), l1=0.01, l2=0.02),
    "sgd": _mlp(updater=lm.Sgd({0: 0.2, 5: 0.1}), weight_decay=0.1, clip=updaters.ClipNorm(0.2)),
    "amsgrad": _mlp(
        updater=updaters.AMSGrad(schedules.ExponentialSchedule(0.02, 0.9)), clip=updaters.ClipValue(0.1)
    ),
    "rmsprop": _mlp(updater=updaters.RmsProp(0.01), clip=updaters.UnitNorm(per="parameter")),
    "updaters": Export(
        [
            L.Dense(3, updater=updaters.AdaDelta()),
            L.Dense(3, "tanh", frozen=True),
            L.Dense(4, "elu"),
            L.Output(3, bias=False),
        ]
    ),
    "standardize": Export(
        [L.Dense(3, "tanh"), L.Output(2, "mse", scale_target=True)], settings={"preprocess": lm.Standardize()}
    ),
    "min-max": Export([L.Dense(3, "tanh"), L.Output(1, "mae")], settings={"preprocess": lm.MinMax(-1, 1)}),
    "labels": Export(
        [L.Dense(4, "identity"), L.BatchNorm(activation="tanh"), L.Output(3, "binary_cross_entropy")]
    ),
    "dropout": Export([L.Dense(3), L.Dropout(0.3), L.Output(3)], trains=False),
    "activations": _side_by_side(
        *map(L.Activation, _NAMES), L.Activation("leaky_relu", 0.3), *map(L.Nonlinearity, _FUNCTIONS)
    ),
    "graph": Export(
        [
            L.Input(name="left"),
            L.Input(name="right"),
            L.Dense(3, "tanh", name="a", inputs="left"),
            L.Dense(3, "tanh", name="b", inputs="right"),
            *(
                kind(name=kind.__name__, inputs=["a", "b"])
                for kind in (L.Add, L.Multiply, L.Maximum, L.Average)
            ),
            L.Subtract(inputs=["a", "b", "Multiply"]),
            L.UnitLength(),
            L.SelectColumns((1, 2), name="part"),
            L.Distance(name="apart", inputs=["a", "b"]),
            L.Concat(inputs=["Add", "Maximum", "Average", "part", "apart"]),
            L.Output(3, name="kind"),
            L.Output(2, "mse", name="size", inputs="a", scale_target=True),
        ],
        settings={"preprocess": lm.Standardize()},
    ),
    "pixels": Export(
        [L.Conv2D(3, (3, 2), activation="tanh"), L.MaxPool2D(2), L.Dense(4, "tanh"), L.Output(3)], IMAGE
    ),
    "dense-on-images": Export([L.Dense(4, "tanh"), L.Output(3)], IMAGE, {"preprocess": lm.Standardize()}),
    "convolutions": Export(
        [
            L.Conv2D(3, 2, dilation=2, padding=(1, 2), activation="tanh", bias=False),
            L.BatchNorm(),
            L.SeparableConv2D(2, 2, multiplier=2, activation="tanh"),
            L.DepthwiseConv2D(3, 2, "same", multiplier=2, activation="tanh"),
            L.AvgPool2D(2, 1, "same"),
            L.ConvTranspose2D(2, 3, 2, "same", activation="tanh"),
            L.Pad2D(((1, 0), (0, 2))),
            L.Crop2D((2, 3)),
            L.Upsample2D((1, 2)),
            L.Flatten(),
            L.BatchNorm(),
            L.Activation("tanh"),
            L.Output(3),
        ],
        IMAGE,
    ),
    "global-pooling": Export(
        [
            L.Conv2D(4, 3, activation="tanh"),
            L.LocalResponseNorm(3, alpha=0.2, name="maps"),
            *(
                kind(name=kind.__name__, inputs="maps")
                for kind in (L.GlobalMaxPool, L.GlobalAvgPool, L.Flatten)
            ),
            L.Concat(inputs=["GlobalMaxPool", "Flatten", "GlobalAvgPool"]),
            L.Output(3),
        ],
        IMAGE,
        trains=False,
    ),
    "decoder": Export(
        [L.Dense(12, "tanh"), L.Reshape((3, 2, 2)), L.Conv2D(3, 2, activation="identity"), L.Loss()]
    ),
    "lstm": Export(
        [L.LSTM(3, sequences=True, peepholes=True), L.Dense(3, "tanh"), L.LSTM(2), L.Output(3)],
        SEQUENCE,
        {"preprocess": lm.Standardize()},
    ),
    "by-step": Export([L.Bidirectional(L.SimpleRnn(2, sequences=True), "add"), L.Output(2)], SEQUENCE),
    "both-ways": Export(
        [L.Bidirectional(L.LSTM(2)), L.RepeatSteps(3), L.LSTM(2, sequences=True), L.LastStep(), L.Output(3)],
        SEQUENCE,
    ),
    "convolutions-1d": Export(
        [
            L.Conv1D(2, 3, padding="causal", dilation=2, activation="tanh"),
            L.AvgPool1D(2, 1),
            L.Conv1D(3, 3, 2, "same", activation="tanh"),
            L.Crop1D((1, 0)),
            L.MaxPool1D(),
            L.Flatten(),
            L.Output(3),
        ],
        SEQUENCE,
    ),
    "upsampling-1d": Export([L.Conv1D(2, 1), L.Upsample1D(), L.AvgPool1D(3), L.Output(3)], SEQUENCE),
    "frozen-norm": Export([L.Dense(3, "tanh", frozen=True), L.BatchNorm(frozen=True), L.Output(3)]),
    "step-loss": Export([L.LSTM(2, sequences=True), L.Loss()], SEQUENCE),
    "blocks": Export([L.Conv2D(2, (2, 1)), L.Pad2D(1), L.SpaceToDepth(), L.Output(3)], IMAGE),
    "embedding": Export([L.Embedding(6, 3), L.GlobalAvgPool(), L.Output(3)], (7,)),
    "one-code": Export([L.Embedding(6, 3, sequences=False), L.Output(3)], (1,)),
    # Wide enough to pass 6, and trained, so that the slopes are compared too.
    **{
        name: Export([L.ScaleShift(5), L.Dense(6, name), L.ScaleShift(0.2), L.Output(3)])
        for name in ("relu6", "selu", "mish")
    },
    "attention": Export(
        [
            L.MultiHeadAttention(2, 3, units=4, bias=False, name="self"),
            L.Attend(scale=0.5, name="plain", inputs=["self"] * 3),
            L.MaxPool1D(3, name="few"),
            L.MultiHeadAttention(2, bias=False, inputs=["few", "plain", "self"]),
            L.GlobalAvgPool(),
            L.Output(3),
        ],
        SEQUENCE,
    ),
    "attention-learned": Export(
        [L.LearnedAttention(3, 2, units=6), L.GlobalAvgPool(), L.Output(3)], SEQUENCE
    ),
    "attention-recurrent": Export([L.RecurrentAttention(4, 2), L.Output(2)], SEQUENCE),
    "local-1d": Export(
        [L.LocallyConnected1D(2, 4, 2, "same", "tanh"), L.GlobalAvgPool(), L.Output(3)], SEQUENCE
    ),
    "local-2d": Export(
        [L.LocallyConnected2D(2, (3, 2), (2, 1), 1, "tanh", by_columns=True), L.Output(3)], IMAGE
    ),
    "dilated-pooling": Export(
        [
            L.Conv2D(2, 2, activation="tanh"),
            L.DilatedPool2D("max", 2, 1, "same"),
            L.DilatedPool2D("mean", 2, 1, 1),
            L.Output(3),
        ],
        IMAGE,
    ),
    "zeros": Export([L.Bidirectional(L.MaskedLSTM(2, True)), L.MaskedLSTM(2), L.Output(3)], SEQUENCE),
    "volume": Export(
        [
            L.Pad3D((1, (0, 1), 0)),
            L.Conv3D(2, (3, 2, 3), (2, 1, 2), "same", activation="tanh"),
            L.Upsample3D((2, 1, 1)),
            L.AvgPool3D((3, 2, 2), 1, 1),
            L.Crop3D(((1, 0), 1, 0)),
            L.MaxPool3D(),
            L.Flatten(),
            L.Output(3),
        ],
        CLIP,
    ),
    "volume-loss": Export([L.Conv3D(3, 2, activation="identity"), L.Loss()], CLIP),
    "frames": Export(
        [
            L.TimeDistributed([L.Conv2D(3, 2, activation="tanh"), L.MaxPool2D(2), L.Flatten()]),
            L.Dense(4, "tanh"),
            L.LSTM(3, sequences=True),
            L.Output(2),
        ],
        CLIP,
    ),
    "frames-pooled": Export(
        [
            L.TimeDistributed(L.Conv2D(3, 2, activation="tanh")),
            L.TimeDistributed([L.GlobalAvgPool(), L.Dense(3, "tanh")]),
            L.LSTM(3),
            L.Output(2),
        ],
        CLIP,
    ),
}


def trained(name):
    """The network after a few steps, with its batch: lists of arrays by input and by output."""
    export, rng = EXPORTS[name], np.random.default_rng(0)
    settings = {"updater": lm.Adam(0.01, eps=1e-4)} | (export.settings or {})
    inputs = max(sum(isinstance(layer, L.Input) for layer in export.layers), 1)
    x = [rng.normal(size=(ROWS, *export.shape)).astype(np.float32) for _ in range(inputs)]
    if isinstance(export.layers[0], L.Embedding):
        x = [rng.integers(6, size=x[0].shape).astype(np.float32)]
    elif "preprocess" in settings or name == "pixels":
        x = [rng.integers(256, size=one.shape).astype(np.float32) for one in x]
    unfitted = lm.Network(export.layers, input_shape=export.shape).output(x if inputs > 1 else x[0])
    net = lm.Network(export.layers, input_shape=export.shape, **settings)
    outputs = list(unfitted.values()) if isinstance(unfitted, dict) else [unfitted]
    heads = net.blueprint.wiring.heads.values()
    y = [_targets(head, output.shape, rng) for head, output in zip(heads, outputs, strict=True)]
    data = lm.Dataset(x[0], schema=ImageEncoder(height=7, width=6, channels=2)) if name == "pixels" else x[0]
    net.fit(x if inputs > 1 else data, y if len(y) > 1 else y[0], epochs=3, batch_size=ROWS)
    return net, x, y


def save(net, path):
    """Without the warning that says which releases a LocallyConnected2D is for."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*needs DL4J 1.0.0-M1")
        net.save(path)


def _targets(head, shape, rng):
    if head.loss == "cross_entropy":
        return np.eye(shape[-1], dtype=np.float32)[rng.integers(shape[-1], size=shape[:-1])]
    values = rng.integers(2, size=shape) if head.loss == "binary_cross_entropy" else rng.normal(3, 2, shape)
    return values.astype(np.float32)
