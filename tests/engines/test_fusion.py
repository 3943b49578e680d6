"""The planner's cheaper ways to the same numbers, each against the float64 reference and seen to be taken."""

from unittest import mock

import numpy as np
import pytest
from agreement import (
    GRADIENT_KEEPER,
    INSTRUCTION_SETS,
    assert_close,
    assert_engines_agree,
    labels,
    native_engine,
    normal,
    ragged,
    task_of,
)

import lamella as lm
from lamella.engines.native import fusion, recomputing
from lamella.engines.native.emit import skipping
from lamella.model.state import feed_shapes
from lamella.nn.record import Progress

MSE = lm.Output(loss="mse")


def linear(layer):
    return layer.replace(activation="identity", bias=False)


@pytest.mark.parametrize(
    ("kernel", "padding", "shape", "channels", "filters", "batch"),
    [
        (3, "same", (11, 8), 33, 30, 9),  # in passes, with tiles that hang over two edges
        (3, "valid", (44, 41), 16, 31, 2),  # in bands
        (3, 2, (6, 6), 90, 100, 5),  # point by point
        (5, "same", (8, 6), 30, 47, 7),
        ((4, 4), "valid", (12, 9), 48, 48, 4),
        (2, "same", (10, 10), 80, 80, 4),
        ((3, 1), "same", (18, 3), 64, 64, 4),
        (6, "valid", (17, 13), 21, 30, 5),  # in four blocks
        (7, "same", (6, 9), 40, 70, 3),  # in blocks that reach past the kernel
        ((11, 1), 2, (30, 2), 48, 48, 4),
        ((1, 7), "same", (3, 20), 48, 64, 4),  # along the rows
        ((3, 5), "same", (12, 8), 33, 48, 5),  # in two squares
        ((5, 2), "same", (20, 3), 80, 96, 4),  # in two lines
    ],
)
def test_winograd_in_all_three_passes(plans, kernel, padding, shape, channels, filters, batch):
    layers = [lm.Conv2D(channels, 1), lm.Conv2D(filters, kernel, padding=padding, activation="tanh"), MSE]
    # The planner chooses the method by itself, but for one pass of the 6×6.
    with mock.patch.object(fusion, "_CLEAR_GAIN", 10 if kernel == 6 else fusion._CLEAR_GAIN):
        x, y = normal(2 * batch - 1, *shape, 2), normal(2 * batch - 1, 2)
        assert_engines_agree(layers, x, y, batch_size=batch)
    calls = [call for stage in plans[-1] for job in stage.jobs for call in job.calls]
    of_the_weight = ["add" in call.arguments for call in calls if call.kernel == "from_tiles"]
    # In training, a 5×5's forward pass is the plain product.
    assert any(of_the_weight) and of_the_weight.count(False) >= (1 if kernel == 5 else 2)


@pytest.mark.parametrize(
    ("kernel", "padding", "shape", "channels", "filters", "batch"),
    [
        (5, 2, (15, 16), 21, 30, 9),  # in passes, with phases that end inside a vector
        (5, "same", (8, 8), 70, 100, 5),  # point by point
        (4, 1, (19, 18), 32, 48, 4),  # an odd margin
        (6, "valid", (21, 20), 18, 32, 2),  # a last row that no window reads
        pytest.param(7, 3, (90, 84), 16, 17, 2, marks=pytest.mark.slow),  # in bands
    ],
)
def test_winograd_at_a_stride_of_two(plans, kernel, padding, shape, channels, filters, batch):
    layers = [lm.Conv2D(channels, 1), lm.Conv2D(filters, kernel, 2, padding, activation="tanh"), MSE]
    with mock.patch.object(fusion, "_CLEAR_GAIN", 10):
        x, y = normal(2 * batch - 1, *shape, 2), normal(2 * batch - 1, 2)
        assert_engines_agree(layers, x, y, batch_size=batch)
    assert plans.kernels().count("from_tiles") >= 9


@pytest.mark.parametrize(
    ("kernel", "dilation", "padding", "shape"),
    [
        (3, 2, "same", (11, 8)),
        (3, (3, 2), "valid", (20, 9)),
        ((7, 1), 2, 3, (25, 2)),
        (2, 4, "same", (3, 13)),
    ],
)
def test_winograd_for_a_dilated_kernel(plans, kernel, dilation, padding, shape):
    layers = [lm.Conv2D(20, 1), lm.Conv2D(30, kernel, 1, padding, dilation, activation="tanh"), MSE]
    with mock.patch.object(fusion, "_CLEAR_GAIN", 10):
        assert_engines_agree(layers, normal(7, *shape, 2), normal(7, 2), batch_size=4)
    assert plans.kernels().count("from_tiles") >= 3


@pytest.mark.parametrize(
    ("kernel", "stride"), [(3, 1), (5, 1), ((3, 1), 1), (5, 2), (7, 1), ((1, 3), 1), ((3, 5), 1)]
)
def test_a_blank_window_opens_no_relu_while_the_biases_are_zero(plans, kernel, stride):
    x = np.zeros((4, 12 * stride, 12 * stride, 64), np.float32)
    x[:, 5, 6], x[:, 10, 11] = normal(2, 4, 64)
    net = lm.Network(
        [lm.Conv2D(64, kernel, stride, "same"), lm.GlobalAvgPool(), MSE], updater=GRADIENT_KEEPER
    )
    net.fit(x, normal(4, 2))
    assert "from_tiles" in plans.kernels()
    plain = lm.Network.from_spec(net.spec)
    with mock.patch.object(fusion, "_CLEAR_GAIN", 0):
        plain.fit(x, normal(4, 2))
    assert_close(
        net.saved().moments["0.bias:mean"], plain.saved().moments["0.bias:mean"], "the bias's gradient"
    )


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(9, 1, "same"), (7, 2, "same"), (6, 2, "valid")])
def test_winograd_along_time_for_long_kernels_and_strides(plans, kernel, stride, padding):
    layers = [
        lm.Dense(47),
        lm.Conv1D(70, kernel, stride, padding, activation="tanh"),
        lm.GlobalAvgPool(),
        MSE,
    ]
    with mock.patch.object(fusion, "_CLEAR_GAIN", 10):
        assert_engines_agree(layers, ragged([9, 60, 37, 44], 2), normal(4, 2))
    assert plans.kernels().count("from_tiles") >= 3


@pytest.mark.parametrize(("kernel", "stride"), [(5, 1), (9, 1), (7, 2)])
def test_a_sequence_gets_the_same_bits_however_far_it_is_padded(plans, kernel, stride):
    net = lm.Network([lm.Conv1D(96, kernel, stride), lm.GlobalAvgPool(), lm.Output(2)])
    x = ragged([kernel, 24], 96)
    np.testing.assert_array_equal(net.output(x[:1]), net.output(x)[:1])
    assert "from_tiles" in plans.kernels(0)


@pytest.mark.parametrize(("kernel", "stride"), [(5, 1), (9, 1), (7, 2)])
def test_no_step_of_a_causal_convolution_feels_a_later_one(kernel, stride):
    net, x = lm.Network([lm.Conv1D(96, kernel, stride, "causal"), lm.Output(2, "mse")]), normal(1, 24, 96)
    expected = net.output(x)[:, :9]
    x[:, 9 * stride] *= 100
    np.testing.assert_array_equal(net.output(x)[:, :9], expected)


def test_a_transformed_weight_follows_every_change():
    layers = [lm.Conv2D(32, 3, padding="same"), lm.GlobalAvgPool(), lm.Output(2)]
    net, x = lm.Network(layers, updater=lm.Sgd(0.1)), normal(4, 8, 8, 32)
    changes = [
        lambda: net.fit(x, labels(4, classes=2)),
        lambda: net.set_params({"0.weight": normal(3, 3, 32, 32) / 9}),
    ]
    for change in changes:
        before = net.output(x)
        change()
        assert np.abs(net.output(x) - before).max() > 1e-3
        np.testing.assert_array_equal(net.output(x), lm.Network.from_saved(net.saved()).output(x))


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_a_picture_gets_the_same_bits_alone_among_others_and_in_bands(monkeypatch, plans, isa):
    monkeypatch.setenv("LAMELLA_ISA", isa)
    layers = [
        lm.Conv2D(32, 3, padding="same", name="stem"),
        lm.Conv2D(32, 3, padding="same", activation="identity", name="change"),
        lm.Add(inputs=["stem", "change"]),
        lm.DepthwiseConv2D(3, 1, "same"),
        lm.Conv2D(108, 1, activation="gelu"),
        lm.Conv2D(100, 3, 3),
        lm.Conv2D(100, 3, padding="same"),
        lm.Output(3),
    ]
    x = normal(5, 23, 22, 3)
    expected = lm.Network(layers, threads=1).output(x)
    for rows in (1, 2):
        np.testing.assert_array_equal(lm.Network(layers, threads=8).output(x[:rows]), expected[:rows])
    assert plans.kernels().count("window_sum") > 1
    assert not {"unary", "binary"} & set(plans.kernels())


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "padding"), [(5, 1, 1, 2), (3, 2, 1, "same"), (2, 3, 2, 3)]
)
def test_depthwise_layers_never_copy_their_margins(plans, kernel, stride, dilation, padding):
    layers = [lm.Conv2D(19, 1), lm.DepthwiseConv2D(kernel, stride, padding, dilation, activation="tanh"), MSE]
    assert_engines_agree(layers, normal(5, 7, 12, 2), normal(5, 2), batch_size=3)
    assert plans.kernels().count("pad") == 0


def test_what_follows_batch_norm_is_computed_again_in_the_backward_pass(monkeypatch, plans):
    monkeypatch.setattr(recomputing, "_SMALLEST", 0)
    monkeypatch.setattr(skipping, "_GAINS_AT_HALF", INSTRUCTION_SETS)
    layers = [
        *(linear(lm.Conv2D(24, 3)), lm.BatchNorm(activation="relu")),
        *(linear(lm.DepthwiseConv2D(3, 1, 1)), lm.BatchNorm(activation="swish")),
        *(linear(lm.Conv2D(32, 3, 1, 1)), lm.BatchNorm(activation="relu")),
        *(linear(lm.Conv2D(fusion._FEWEST_FILTERS_TO_SKIP + 1, 3, 2, 1)), MSE),
    ]
    assert_engines_agree(layers, normal(11, 10, 10, 3) + 3, normal(11, 2), batch_size=6)
    # Forward, again, and for the gradient.
    assert plans.kernels().count("affine") == 3 * 3
    assert "skipping_matmul" in plans.kernels()


def test_a_maximum_over_time_passes_its_gradient_to_the_chosen_steps_alone(plans):
    layers = [lm.Dense(40, "tanh"), lm.Conv1D(50, 5), lm.GlobalMaxPool(), MSE]
    assert_engines_agree(layers, ragged([20, 5, 13, 6, 19], 3), normal(5, 2))
    assert plans.kernels().count("sparse_matmul") == 2
    assert "max_unpool" not in plans.kernels()


@pytest.mark.parametrize("width", [5, 300, 1100])
def test_softmax_in_runs_of_rows(width):
    rows = 2 * 1024 // width + 3
    assert_engines_agree([lm.Output(width)], normal(rows, 4) * 5, labels(rows, classes=width))


@pytest.mark.parametrize("shape", [(130,), (6, 6, 9)])
def test_a_dropout_after_a_relu_draws_only_once(plans, shape):
    hidden = [lm.Dense(130) if len(shape) == 1 else lm.Conv2D(9, 3), lm.Dropout(0.3)]
    assert_engines_agree([*hidden, *hidden, MSE], normal(20, *shape), normal(20, 2))
    assert plans.kernels().count("dropout") == 2


def test_class_codes_are_never_spread_into_one_hot_rows(plans):
    assert_engines_agree([lm.Output(300)], normal(37, 4), labels(37, classes=300))
    over_rows = [
        call.kernel for stage in plans[-1] for job in stage.jobs if job.over_rows for call in job.calls
    ]
    assert "cross_entropy_gradient" in over_rows
    assert "binary" not in over_rows


def test_an_inputs_gradient_takes_on_the_slope_of_any_activation(plans):
    layers = [lm.Dense(47, name) for name in ("tanh", "gelu", "leaky_relu", "sigmoid", "relu")]
    assert_engines_agree([*layers, lm.Dense(130), lm.Output(3)], normal(150, 5), labels(150, classes=3))
    assert "slope" not in plans.kernels()


def test_a_layer_norm_takes_on_its_relu(plans):
    assert_engines_agree(
        [linear(lm.Dense(35)), lm.LayerNorm(activation="relu"), lm.Output(3)],
        normal(9, 5),
        labels(9, classes=3),
    )
    assert "unary" not in plans.kernels()


@pytest.mark.parametrize(
    ("shape", "convolution", "pool", "batch"),
    [
        ((13, 12, 1), lm.Conv2D(20, 5), lm.MaxPool2D(2), 9),
        ((15, 17, 3), lm.Conv2D(70, 3, 2, "same"), lm.MaxPool2D(2, 3), 33),
        ((9, 11, 2), lm.Conv2D(7, (2, 3), dilation=2), lm.MaxPool2D((1, 4)), 2),
        ((8, 8, 15), lm.Conv2D(130, 7, padding=1), lm.MaxPool2D(2), 40),
    ],
)
def test_few_channels_before_a_pool_of_four_choose_their_pixels(plans, shape, convolution, pool, batch):
    x = normal(batch + 1, *shape)
    assert_engines_agree([convolution, pool, MSE], x, normal(batch + 1, 2), batch_size=batch)
    assert ("with_choices" in plans.kernels()) == (INSTRUCTION_SETS[-1] == "avx512")


def test_a_sequences_last_step_is_taken_without_a_sum(plans):
    x = ragged([7, 1, 4, 7, 2], 3)
    assert_engines_agree([lm.Bidirectional(lm.GRU(19)), MSE], x, normal(5, 2))
    assert plans.kernels().count("one_step") == 2


def test_a_gradient_of_windows_that_lie_end_to_end_is_scaled_throughout():
    layers = [lm.Conv2D(5, 1), lm.Dropout(0.3), lm.Conv2D(7, 2, 2), MSE]
    assert_engines_agree(layers, normal(4, 6, 2, 2), normal(4, 2))


def test_sequences_without_padding_skip_their_masks_and_get_the_same_bits(plans):
    layers = [lm.Conv1D(20, 3, 2), lm.MaxPool1D(2), lm.Conv1D(9, 3, padding="same"), lm.GlobalAvgPool(), MSE]
    net, x, y = lm.Network(layers), normal(6, 32, 3), normal(6, 2)
    net.fit(x, y)
    masks = [sum(call.arguments.get("function") == "keep" for call in plans.calls())]
    full = net.output(x)
    np.testing.assert_array_equal(net.output([*x[:5], x[5, :20]])[:5], full[:5])
    masks.append(sum(call.arguments.get("function") == "keep" for call in plans.calls()))
    assert masks == [1, 5]  # The one that stays also spreads the pool's gradient over the steps.
    assert_engines_agree(layers, x, y)


def test_one_step_serves_feeds_with_and_without_padding():
    layers, x, y = [lm.Conv1D(4, 3, padding="same"), lm.GlobalAvgPool(), MSE], normal(4, 8, 2), normal(4, 2)
    model, feeds, arrays, batching, _ = task_of(layers, x, y)
    engine = native_engine(model.every_use(), INSTRUCTION_SETS[0])
    engine.write(arrays)
    objective = model.lowered(model.steps_of(feeds), training=True).objective(feed_shapes(feeds))
    padded = feeds | {"input:lengths": feeds["input:lengths"] - 3}
    (first,), (second,) = (
        engine.trainer(objective, batching, own)(padded, Progress(), 1)[0] for own in (feeds, padded)
    )
    assert first == second != engine.trainer(objective, batching, feeds)(feeds, Progress(), 1)[0][0]
