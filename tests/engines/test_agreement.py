"""Every op, forward and backward, against the float64 reference."""

import numpy as np
import pytest
from agreement import EveryFunction, assert_engines_agree, labels, normal, ragged
from hypothesis import given, settings
from hypothesis import strategies as st

import lamella as lm
from lamella.graph.functions import ACTIVATIONS

AWKWARD = st.sampled_from([1, 2, 3, 7, 17, 33, 63, 65, 100, 130])
FEW = st.sampled_from([1, 2, 3, 5, 17, 20])


def mse(units=None):
    return lm.Output(units, loss="mse")


def branches(stem, layers):
    """Many layers side by side behind one stem, since each reference graph costs a compilation."""
    named = [layer.replace(name=f"b{at}", inputs="stem") for at, layer in enumerate(layers)]
    return [stem.replace(name="stem"), *named, lm.Concat(inputs=[layer.name for layer in named])]


@settings(max_examples=12)
@given(AWKWARD, AWKWARD, AWKWARD, AWKWARD, st.sampled_from([0, 1, 5]))
def test_dense_at_awkward_sizes(features, hidden, classes, batch, extra_rows):
    rows = batch + extra_rows
    layers = [lm.Dense(hidden), lm.Dense(features, "tanh"), lm.Output(classes + 1)]
    assert_engines_agree(layers, normal(rows, features), labels(rows, classes=classes + 1), batch_size=batch)


@pytest.mark.parametrize(
    ("rows", "batch", "sizes"),
    [
        (3, 1, [300, 515, 260]),
        (65, 64, [257, 401, 130]),
        (70, 70, [1500, 20, 900]),
        (600, 520, [65, 200, 190]),
        (129, 70, [20, 130, 611]),
    ],
)
def test_wide_layers_divided_between_threads(rows, batch, sizes):
    layers = [lm.Dense(sizes[1]), lm.Dense(sizes[2], "tanh"), lm.Output(5)]
    assert_engines_agree(layers, normal(rows, sizes[0]), labels(rows, classes=5), batch_size=batch, l2=1e-3)


@pytest.mark.parametrize(
    ("rows", "batch", "units", "clip"),
    [(300, 130, 203, None), (40, 33, 65, None), (64, 64, 500, lm.ClipNorm(0.1))],
)
def test_mostly_zero_inputs(rows, batch, units, clip):
    x = normal(rows, 301) * (normal(rows, 301, seed=5) > 1)
    x[1] = 0
    assert_engines_agree(
        [lm.Dense(units), lm.Output(3)], x, labels(rows, classes=3), batch_size=batch, clip=clip
    )


@settings(max_examples=12)
@given(
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.tuples(st.integers(1, 3), st.integers(1, 2)),
    st.sampled_from(["valid", "same", (2, 1)]),
    st.integers(1, 2),
    FEW,
    AWKWARD,
    st.sampled_from([1, 3, 17]),
)
def test_convolution(kernel, stride, padding, dilation, channels, filters, batch):
    layers = [
        lm.Conv2D(channels, 1, activation="tanh"),
        lm.Conv2D(filters, kernel, stride, padding, dilation),
        mse(),
    ]
    assert_engines_agree(layers, normal(batch + 1, 9, 8, 2), normal(batch + 1, 2), batch_size=batch)


@settings(max_examples=10)
@given(
    st.sampled_from([lm.MaxPool2D, lm.MaxPool2D, lm.AvgPool2D]),
    st.sampled_from([(2, None), (3, None), (3, 2), ((2, 3), (3, 3)), (2, 1)]),
    st.sampled_from(["valid", "valid", "same", 1]),
    st.sampled_from([(3, 1, 1), (2, 2, 1), (2, 1, 2), (1, 1, 1)]),
    FEW,
    st.sampled_from([1, 17, 50, 65]),
    st.sampled_from([1, 5, 33]),
)
def test_pooling_after_convolution(kind, window, padding, kernel, channels, filters, batch):
    convolution = lm.Conv2D(filters, kernel[0], kernel[1], dilation=kernel[2])
    layers = [lm.Conv2D(channels, 2, activation="tanh"), convolution, kind(*window, padding), mse()]
    assert_engines_agree(layers, normal(batch + 2, 11, 12, 1), normal(batch + 2, 3), batch_size=batch)


@pytest.mark.parametrize("batch", [1, 6])
def test_large_kernels_on_small_maps(batch):
    layers = [lm.Conv2D(70, 3, padding="same"), lm.Conv2D(130, 3, padding="same"), lm.GlobalAvgPool(), mse()]
    assert_engines_agree(layers, normal(batch, 4, 4, 3), normal(batch, 2))


@pytest.mark.parametrize("units", [1, 17])
def test_activations(units):
    layers = branches(
        lm.Dense(units, "identity", init=lm.Normal(1)), [lm.Activation(name) for name in ACTIVATIONS]
    )
    assert_engines_agree([*layers, mse()], normal(63, 5), normal(63, 2))


@pytest.mark.parametrize("width", [3, 17])
def test_elementwise_functions_with_broadcasting(width):
    layers = [lm.Dense(4 * width, "tanh"), lm.Reshape((4, width)), EveryFunction(), lm.Flatten(), mse()]
    assert_engines_agree(layers, normal(9, 5), normal(9, 2))


@pytest.mark.parametrize("units", [2, 17, 65])
def test_losses_with_weights_and_smoothing(units):
    heads = [
        lm.Output(units, label_smoothing=0.1),
        lm.Output(units, weight=0.3),
        lm.Output(units, "binary_cross_entropy", "softmax"),
        lm.Output(units, "binary_cross_entropy", label_smoothing=0.2),
        lm.Output(1, "binary_cross_entropy"),
        *(lm.Output(units, loss, delta=0.7) for loss in ("mse", "mae", "huber")),
    ]
    classes, rows = labels(18, classes=units), 18
    one_hot, several = np.eye(units)[classes], labels(rows, units, classes=2)
    y = [classes, one_hot, classes, several, several[:, 0], *[normal(rows, units)] * 3]
    layers = [lm.Dense(7, "tanh", name="stem"), *(head.replace(inputs="stem") for head in heads)]
    assert_engines_agree(layers, normal(rows, 5), y, batch_size=17, fit={"weights": np.linspace(0, 2, rows)})


UPDATERS = [
    lm.Sgd(0.1), lm.Nesterovs(0.05, 0.8), lm.Adam(0.01, eps=1e-4), lm.AdaMax(0.01), lm.Nadam(0.01, eps=1e-4),
    lm.AMSGrad(0.01, beta2=0.5, eps=1e-4), lm.AdaGrad(0.02, eps=1e-3), lm.AdaDelta(), lm.RmsProp(0.005, eps=1e-4),
]  # fmt: skip


@pytest.mark.parametrize(
    "extras",
    [
        {},
        {"l2": 0.01},
        {"l1": 1e-4, "weight_decay": 0.1, "clip": lm.ClipValue(0.02)},
        {"clip": lm.UnitNorm()},
        {"clip": lm.ClipNorm(0.05, per="parameter")},
    ],
    ids=str,
)
def test_updaters_each_on_its_own_layer(extras):
    layers = branches(lm.Dense(5, "tanh"), [lm.Dense(17, "tanh", updater=updater) for updater in UPDATERS])
    schedule = lm.Sgd(lm.StepSchedule(0.1, 0.5, 1, per="epoch"))
    assert_engines_agree(
        [*layers, mse()], normal(17, 3), normal(17, 2), batch_size=8, steps=7, updater=schedule, **extras
    )


@pytest.mark.parametrize("rows", [9, 130])
def test_random_layers_draw_alike(rows):
    layers = [lm.Augment(0.2, 30, 0.1, True), lm.Conv2D(17, 3), lm.Dropout(0.3), lm.Variational(5), mse()]
    assert_engines_agree(layers, normal(rows, 9, 7, 3), normal(rows, 2), batch_size=rows // 2, steps=4)


@pytest.mark.parametrize(("channels", "rows", "batch"), [(1, 5, 5), (17, 34, 17), (20, 66, 65)])
def test_normalisation_and_residual_blocks(channels, rows, batch):
    layers = [
        lm.Conv2D(channels, 3, activation="identity", bias=False),
        lm.BatchNorm(activation="relu", name="trunk"),
        lm.Conv2D(channels, 3, padding="same", activation="identity", bias=False),
        lm.BatchNorm(name="branch"),
        lm.Add(inputs=["trunk", "branch"]),
        mse(),
    ]
    assert_engines_agree(layers, normal(rows, 8, 7, 3) + 2, normal(rows, 2), batch_size=batch)


@pytest.mark.parametrize("rows", [64, 65])
def test_normalising_rows_with_a_last_batch_of_one(rows):
    layers = branches(lm.Dense(17, "tanh"), [lm.BatchNorm(), lm.LayerNorm()])
    assert_engines_agree([*layers, mse()], normal(rows, 9), normal(rows, 2), batch_size=32)


@pytest.mark.parametrize(("channels", "multiplier", "stride"), [(1, 1, 1), (3, 2, 2), (17, 1, 1)])
def test_depthwise_and_moving_pixels(channels, multiplier, stride):
    layers = [
        lm.Conv2D(channels, 1),
        lm.Pad2D(((1, 0), (2, 1))),
        lm.DepthwiseConv2D((3, 2), stride, "same", multiplier=multiplier),
        lm.Upsample2D((2, 3)),
        lm.Crop2D(((0, 1), (2, 1))),
        lm.SeparableConv2D(5, 2, dilation=2, activation="tanh"),
        mse(),
    ]
    assert_engines_agree(layers, normal(19, 6, 5, 2), normal(19, 2), batch_size=10)


@pytest.mark.parametrize(("units", "rows"), [(1, 1), pytest.param(17, 5, marks=pytest.mark.slow), (33, 19)])
def test_recurrent_cells_on_ragged_sequences(units, rows):
    cells = [
        lm.SimpleRnn(units, True),
        lm.GRU(units, True),
        lm.LSTM(units, True),
        lm.LSTM(units, True, "softsign", "hard_sigmoid", peepholes=True),
    ]
    layers = branches(
        lm.Dense(3, "tanh"), [*cells, lm.Bidirectional(cells[1]), lm.Bidirectional(cells[3], "average")]
    )
    lengths = [7 - row % 7 for row in range(rows)]
    y = [labels(length, classes=3) for length in lengths]
    assert_engines_agree([*layers, lm.Output(3)], ragged(lengths, 2), y, batch_size=17)


@pytest.mark.parametrize(
    "ending", [lm.GlobalAvgPool(), lm.GlobalMaxPool(), lm.Bidirectional(lm.LSTM(5)), lm.Flatten()], ids=repr
)
def test_windows_along_time(ending):
    layers = [
        lm.Embedding(11, 17),
        lm.Conv1D(9, 3, padding="causal", dilation=2, activation="identity", bias=False),
        lm.BatchNorm(),
        lm.MaxPool1D(3, 2, "same"),
        lm.Upsample1D(2),
        lm.Pad1D((1, 2)),
        lm.Conv1D(5, 2, 2, activation="tanh"),
        lm.AvgPool1D(2, 1, 1),
        lm.Crop1D((1, 0)),
        ending,
        mse(),
    ]
    x = [labels(length, classes=11) for length in (12, 5, 8, 3, 9)]
    assert_engines_agree(layers, x, normal(5, 2))


def test_table_encoding(shared_data):
    penguins = lm.read_table(shared_data / "tables/penguins.csv", "species")
    assert_engines_agree(
        [lm.Dense(64), lm.Output()], penguins, None, batch_size=100, preprocess=lm.Quantiles()
    )


def test_frozen_batch_norm_folded_into_a_layer_in_the_middle():
    layers = [
        lm.Dense(9, "tanh"),
        lm.Dense(33, "identity", frozen=True),
        lm.BatchNorm(activation="relu", frozen=True),
        mse(),
    ]
    assert_engines_agree(layers, normal(17, 5), normal(17, 2))


def test_long_sequences_with_a_wide_gradient():
    assert_engines_agree([lm.LSTM(32), mse()], normal(16, 40, 25), normal(16, 2))


def test_a_deep_weight_of_one_panel_after_a_large_image():
    assert_engines_agree([lm.Conv2D(9, 2), mse()], normal(67, 41, 41, 1), normal(67, 3), batch_size=66)
