"""Every layer and op gives in ONNX Runtime what it gives in Lamella."""

import numpy as np
import pytest

import lamella as lm
from lamella import ops, zoo
from lamella.formats.onnx.operators import Translator
from lamella.graph import compose
from lamella.graph.functions import ACTIVATIONS, FUNCTIONS
from lamella.graph.value import BINARY_FUNCTIONS
from lamella.nn import layers as all_layers

MERGES = (lm.Add, lm.Subtract, lm.Multiply, lm.Maximum, lm.Average, lm.Concat)

ROWS = [
    *([lm.Dense(5, activation)] for activation in ACTIVATIONS),
    [lm.Activation("leaky_relu", alpha=0.3), lm.Activation("elu", alpha=0.5), lm.Dense(3, bias=False)],
    [lm.BatchNorm(), lm.Dropout(), lm.LayerNorm(), lm.Variational(3), lm.Loss("mse")],
    [lm.Reshape((3, 2)), lm.LSTM(4), lm.Output(3)],
    [lm.Input(), lm.Reshape((1, 3, 2)), lm.Flatten(), lm.Output(3, "binary_cross_entropy")],
    *([lm.Dense(6, "tanh"), merge(inputs=("input", 0))] for merge in MERGES),
    [
        lm.Nonlinearity("selu"),
        lm.ScaleShift(2.0, 0.5),
        lm.LearnedScale(),
        lm.PReLU(),
        lm.SelectColumns((4, 0, 4)),
    ],
    [lm.EmbedCategories(2, sizes=(3, 4))],
    [lm.UnitLength(), lm.Distance(inputs=("input", 0))],
    [lm.RepeatSteps(3), lm.GRU(2)],
    [
        lm.LearnedArray((1,)),
        lm.Broadcast("minimum", inputs=("input", 0)),
        lm.Elementwise("exp"),
        lm.Reduce("max"),
    ],
    [lm.Reshape((3, 2)), lm.Take((1, 0, 1), 1), lm.Pad(((-1, 1), (0, 0)), 2.0), lm.MatMul(inputs=(1, 2))],
    [lm.Reshape((3, 2)), lm.ClassicGRU(2, True), lm.Scores(3, log=True)],
    [lm.MemberAnswer(lm.Output(3)), lm.MemberLoss("mse", head=lm.Output(loss="mse"))],
    [lm.Reshape((3, 2)), lm.Permute((1, 0)), lm.PositionEmbedding(2), lm.TransformerBlock(3)],
    [lm.Reshape((1, 3, 1, 2)), lm.Permute((3, 0, 1, 2))],
    [lm.Reshape((3, 2)), lm.RecurrentAttention(4, 2), lm.LocallyConnected1D(2, 2)],
    [lm.OneClass(3)],
]
IMAGES = [
    [
        lm.LocallyConnected2D(2, 2, by_columns=True),
        lm.DilatedPool2D("mean", 2, 1, "same"),
        lm.DilatedPool2D(),
    ],
    [lm.Augment(), lm.Conv2D(4, (3, 2), stride=(2, 1)), lm.Dense(3)],
    [lm.Conv2D(4, 2, padding="same", dilation=(2, 3), bias=False), lm.BatchNorm(activation="relu")],
    [lm.DepthwiseConv2D(3, 2, "same", multiplier=2), lm.SeparableConv2D(5, 2, dilation=2)],
    [lm.MaxPool2D(3, 2, "same"), lm.AvgPool2D(2)],
    [lm.AvgPool2D((3, 2), 2, "same"), lm.GlobalMaxPool()],
    [lm.Pad2D(1), lm.MaxPool2D(2)],
    [lm.GroupedConv2D(6, 2, groups=3)],
    [lm.Pad2D(1), lm.AvgPool2D(2)],
    [lm.Conv2D(8, 1, activation="identity"), lm.Pad2D(1), lm.MaxPool2D(2), lm.Conv2D(8, 1)],
    [lm.Pad2D(((1, 0), (2, 3))), lm.Crop2D(((0, 2), (1, 1))), lm.Upsample2D((2, 3))],
    [lm.LayerNorm(), lm.GlobalAvgPool()],
    [lm.ConvTranspose2D(4, 2, 2), lm.LocalResponseNorm(), lm.SpaceToDepth(2), lm.GlobalSumPool()],
    [lm.Conv2D(7, 1, activation="identity"), lm.YoloBoxes(((1.0, 2.0),))],
]
CELLS = [
    cell
    for settings in ({}, {"activation": "relu"}, {"activation": "hard_tanh"}, {"activation": "softsign"})
    for cell in (
        lm.SimpleRnn(4, True, **settings),
        lm.GRU(4, True, **settings),
        lm.LSTM(4, True, **settings),
        lm.LSTM(4, True, peepholes=True, **settings),
    )
]
SEQUENCES = [
    *([lm.Bidirectional(cell)] for cell in CELLS),
    [lm.LSTM(4, gate_activation="hard_sigmoid"), lm.Output(3)],
    [lm.Bidirectional(lm.GRU(4), "average")],
    [lm.Dense(4), lm.BatchNorm(), lm.LayerNorm(), lm.Output(2)],
    [lm.Conv1D(4, 3, padding="causal", dilation=2), lm.MaxPool1D(2), lm.LastStep()],
    [lm.Conv1D(4, 4, 2, "same"), lm.AvgPool1D(3, 2, "same"), lm.GRU(2, sequences=True)],
    [lm.Conv1D(4, 3, activation="identity"), lm.GlobalMaxPool()],
    [lm.Pad1D((1, 2)), lm.Upsample1D(3), lm.Crop1D((2, 1))],
    [lm.Upsample1D(2), lm.GlobalAvgPool()],
    [lm.Dense(4), lm.Attend(2, inputs=(0, 0, 0)), lm.FirstStep()],
    [lm.Dense(1), lm.SkipSteps(inputs=("input", 0)), lm.RestoreSteps(repeat=True, inputs=(1, 0))],
    [lm.GRU(2, sequences=True), lm.GlobalSumPool()],
    [lm.Conv1D(4, 3, padding="same"), lm.CentredSteps(2, 3)],
    [lm.PositionEmbedding(), lm.TransformerBlock(3, norm_first=False, dropout=0.5)],
    [lm.PositionEmbedding(16), lm.TransformerBlock(1, causal=True), lm.LastStep()],
    [lm.MaxPool1D(2), lm.MultiHeadAttention(2, 5, 4, bias=False, inputs=("input", 0))],
    [lm.LearnedAttention(2, 3)],
    [lm.Dense(1), lm.MaskedLSTM(1, True), lm.Bidirectional(lm.MaskedLSTM(2))],
]
CLIPS = [
    [lm.Pad3D(1), lm.Upsample3D((2, 1, 2)), lm.Crop3D(((2, 1), 1, 0))],
    [lm.TimeDistributed([lm.Conv2D(4, 3), lm.BatchNorm(), lm.MaxPool2D(2), lm.Dense(3)]), lm.LSTM(2, True)],
    [lm.TimeDistributed([lm.Reshape((-1, 2)), lm.TransformerBlock(1), lm.GlobalAvgPool()]), lm.LastStep()],
    [lm.Motion(2), lm.LSTM(2, True)],
    [lm.Conv3D(4, 3, padding="same"), lm.MaxPool3D(), lm.GlobalAvgPool()],
    [lm.Conv3D(3, 2, 2, 1, 2), lm.AvgPool3D(2, 1, "same"), lm.GlobalMaxPool()],
]


class Applied(lm.Layer):
    """Runs the function that FORMULAS holds under a name."""

    formula: str

    def lower(self, x, scope):
        return FORMULAS[self.formula](x, scope)


def _state(cell, activation):
    def formula(x, scope):
        weight = scope.weight("weight", (2, 2 * ops.GATES[cell]))
        projected = ops.take(x, [column % x.width for column in range(weight.width)])
        start = ops.filled((4 if cell == "lstm" else 2,), 0.3)
        return ops.final_state(ops.recurrent(cell, projected, weight, start, activation=activation))

    return formula


def _transform(x):
    return compose.columns(ops.reshape(x, (x.size,)), 0, 6)


FORMULAS = {
    "functions": lambda x, _: ops.concat([ops.unary(name, x * x + 0.5) for name in FUNCTIONS]),
    "pairs": lambda x, _: ops.concat(
        [ops.binary(name, ops.unary("floor", x), np.array([1.0, -1.0, 2.0])) for name in BINARY_FUNCTIONS]
    ),
    "lookup": lambda x, scope: ops.sum_(
        ops.lookup(ops.unary("floor", x * 3.0), scope.weight("table", (3, 2))), 1
    ),
    "loss": lambda x, _: ops.cross_entropy(x, x * x),
    "batch": lambda x, _: (
        x * ops.batch_squares(x, ops.batch_sum(x, keep=1) / ops.batch_rows()) + ops.batch_sum(x)
    ),
    "warp": lambda x, _: ops.warp(x, _transform(x)),
    "mean of the padded steps": lambda x, _: compose.mean(x, 0),
    "noise": lambda x, scope: ops.dropout(x, 0.5, scope.random_key()),
    **{f"{cell} {name}": _state(cell, name) for cell in ops.GATES for name in ("tanh", "elu")},
}


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def stirred(net):
    """With no parameter at its starting value, where a forgotten bias would go unseen."""
    params = {name: array + 0.1 * noise(*array.shape) for name, array in net.params.items()}
    net.set_params({name: np.abs(x) if name.endswith(".variance") else x for name, x in params.items()})
    return net


def named(layers):
    return " ".join(type(layer).__name__ for layer in layers)


@pytest.mark.parametrize(
    ("layers", "shape"),
    [pytest.param(layers, (6,), id=named(layers)) for layers in ROWS]
    + [pytest.param(layers, (9, 8, 3), id=named(layers)) for layers in IMAGES],
)
def test_layers_take_any_number_of_rows(export, layers, shape):
    net = stirred(lm.Network(layers, input_shape=shape))
    file = export(net)
    for x in (noise(1, *shape), 3 * noise(5, *shape)):
        file.gives(net.output(x), input=x)


@pytest.mark.parametrize("layers", SEQUENCES, ids=named)
def test_sequences_take_any_number_of_steps_and_their_own_lengths(export, layers):
    net = stirred(lm.Network(layers, input_shape=(None, 3)))
    file = export(net)
    assert file.inputs == {"input": ["rows", "time", 3]}
    file.gives(net.output(noise(2, 7, 3)), input=noise(2, 7, 3))
    x, lengths = noise(3, 16, 3), np.array([5, 16, 10])
    file.gives(net.output(lm.Dataset(x, lengths=lengths)), input=x, lengths=lengths)


@pytest.mark.parametrize("layers", CLIPS, ids=named)
def test_clips_take_any_number_of_frames_and_their_own_lengths(export, layers):
    net = stirred(lm.Network(layers, input_shape=(None, 6, 7, 2)))
    file, x, lengths = export(net), noise(3, 9, 6, 7, 2), np.array([5, 9, 4])
    file.gives(net.output(x[:1, :6]), input=x[:1, :6])
    file.gives(net.output(lm.Dataset(x, lengths=lengths)), input=x, lengths=lengths)


@pytest.mark.parametrize(("sequences", "shape"), [(True, (None,)), (False, (5,))])
def test_embedding(export, sequences, shape):
    net = lm.Network([lm.Embedding(7, 3, sequences), lm.Output(2)], input_shape=shape)
    codes = np.arange(10, dtype=np.float32).reshape(2, 5) % 7
    export(net).gives(net.output(codes), input=codes)


def test_a_sequence_longer_than_the_learned_positions_gives_nan(export):
    file = export(lm.Network([lm.PositionEmbedding(4), lm.GlobalAvgPool()], input_shape=(None, 3)))
    output = file(input=noise(2, 5, 3), lengths=np.array([4, 5]))["output"]
    assert np.isnan(output).tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize("weighted", [False, True])
def test_embedding_bag(export, weighted):
    net = lm.Network(
        [lm.EmbeddingBag(7, 3, "mean", weighted, bias=0.5)], input_shape=(None, 2)[: 1 + weighted]
    )
    codes, lengths = np.arange(-1, 9, dtype=np.float32).reshape(2, 5), np.array([3, 5])
    x = np.stack([codes, noise(2, 5)], axis=-1) if weighted else codes
    export(net).gives(net.output(lm.Dataset(x, lengths=lengths)), input=x, lengths=lengths)


def test_a_forecast(export):
    net = stirred(lm.Network([lm.Forecast(3, 1, (2, 4), (0,), (2,), units=4)], input_shape=(9, 3)))
    export(net).gives(net.output(noise(2, 9, 3)), input=noise(2, 9, 3))


def test_a_flattened_sequence_keeps_its_number_of_steps(export):
    net = lm.Network([lm.Conv1D(2, 3), lm.Flatten(), lm.Output(2)], input_shape=(8, 3))
    file = export(net)
    assert file.inputs == {"input": ["rows", 8, 3]}
    file.gives(net.output(noise(2, 8, 3)), input=noise(2, 8, 3))


@pytest.mark.parametrize("formula", ["functions", "pairs", "lookup", "loss", "batch", "warp"])
def test_ops_that_only_a_users_layer_reaches(export, formula):
    net, x = lm.Network([Applied(formula)], input_shape=(5, 4, 3)), noise(3, 5, 4, 3)
    export(net).gives(net.output(x), input=x)


@pytest.mark.parametrize("cell", ops.GATES)
@pytest.mark.parametrize(("activation", "scans"), [("tanh", False), ("elu", True)])
def test_a_final_state_from_a_given_start(export, cell, activation, scans):
    net = lm.Network([Applied(f"{cell} {activation}")], input_shape=(None, 3))
    x, lengths, file = noise(2, 6, 3), np.array([6, 2]), export(net)
    file.gives(net.output(lm.Dataset(x, lengths=lengths)), input=x, lengths=lengths)
    assert ("Scan" in file.operators) == scans


@pytest.mark.parametrize(
    ("formula", "message"),
    [("mean of the padded steps", "number of time steps"), ("noise", "random numbers")],
)
def test_what_a_file_would_get_wrong_is_refused(export, tmp_path, formula, message):
    with pytest.raises(lm.ModelFileError, match=message):
        export(lm.Network([Applied(formula)], input_shape=(None, 3)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", zoo.MODELS)
def test_the_zoo(export, name):
    x = noise(8, *{"mlp": (5,), "autoencoder": (5,), "lstm": (6, 2)}.get(name, (16, 16, 3)))
    x = np.abs(noise(8, 6) * 9).round() if name in zoo.FOR_TEXT else x
    net = zoo.FOR_TEXT[name](100) if name in zoo.FOR_TEXT else zoo.MODELS[name]()
    net.fit(x, x if name == "autoencoder" else np.arange(8) % 3, epochs=2)
    export(net).gives(net.output(x), input=x)


def test_reversing_steps_is_refused_at_a_free_length(tmp_path):
    net = lm.Network([lm.ReverseSteps(), lm.GRU(2)], input_shape=(None, 3))
    with pytest.raises(lm.ModelFileError, match="number of time steps"):
        net.save(tmp_path / "reversed.onnx")


def test_no_layer_or_op_is_left_out():
    covered = {type(layer) for layers in ROWS + IMAGES + SEQUENCES + CLIPS for layer in layers} | {
        lm.Embedding,
        lm.EmbeddingBag,
        lm.Forecast,
        lm.ReverseSteps,
    }
    offered = (getattr(lm, name) for name in all_layers.__all__ if name in lm.__all__)
    assert {layer for layer in offered if layer is not lm.Layer} <= covered | {type(cell) for cell in CELLS}
    makers = {name.rstrip("_") for name in ops.__all__}
    assert {name for name in makers if not hasattr(Translator, f"_{name}")} == {"attention", "window_counts"}
