"""Products in the crossed form, which is Winograd's inner product."""

import numpy as np
import pytest
from agreement import GRADIENT_KEEPER, INSTRUCTION_SETS, assert_engines_agree, labels, normal, ragged
from guards import guarded

import lamella as lm
from lamella.engines.native import _core
from lamella.engines.native.emit import forms

ISA = "avx512" if "avx512" in INSTRUCTION_SETS else "wide"
pytestmark = pytest.mark.skipif(ISA not in _core.tables, reason="needs a build of 16 lanes")


@pytest.fixture(autouse=True)
def crossing(monkeypatch):
    """Any maker's processor can run the form, though only AMD's gain."""
    monkeypatch.setattr(_core, "has_free_adders", True)
    monkeypatch.setenv("LAMELLA_ISA", ISA)


def crossed(stages):
    """The kernels that take a product in that form."""
    calls = (call for stage in stages for job in stage.jobs for call in job.calls)
    return {call.kernel for call in calls if call.arguments.get("form") == "crossed"}


def most_crossed(plans):
    return max(map(crossed, plans), key=len)


def product(weight, first="hard_tanh", **settings):
    layers = [lm.Activation(first), lm.Output(weight.shape[1], "mse", scale_target=False)]
    net = lm.Network(layers, input_shape=len(weight), **settings)
    net.set_params({"1.weight": weight})
    return net


@pytest.mark.parametrize(
    ("sizes", "rows", "batch"),
    [((97, 143, 98), 100, 99), ((331, 405, 130), 200, 101), ((96, 99, 112), 700, 650)],
)
def test_all_three_products_of_dense_layers(plans, sizes, rows, batch):
    layers = [
        lm.Dense(sizes[0], "tanh"),
        lm.Dense(sizes[1], "gelu"),
        lm.Dense(sizes[2], "sigmoid"),
        lm.Output(3),
    ]
    assert_engines_agree(layers, normal(rows, 7), labels(rows, classes=3), batch_size=batch)
    assert most_crossed(plans) == {"form_rows", "pack", "transpose", "matmul"}


def test_a_small_batch_crosses_only_the_gradient_of_a_wide_layers_input(plans):
    layers = [lm.Dense(197, "tanh"), lm.Dense(230, "tanh"), lm.Output(3)]
    assert_engines_agree(layers, normal(40, 7), labels(40, classes=3), batch_size=33)
    assert crossed(plans[-1]) == {"form_rows", "transpose", "matmul"}


def test_recurrent_layers(plans):
    layers = [lm.GRU(97, sequences=True), lm.LSTM(101), lm.Output(3)]
    lengths = [9 - row % 9 for row in range(23)]
    assert_engines_agree(layers, ragged(lengths, 3), labels(23, classes=3), batch_size=17)
    assert most_crossed(plans) >= {"recur", "recur_gradient", "matmul"}


def test_the_gradient_of_a_convolutions_input(plans):
    layers = [lm.Conv2D(33, 1, activation="tanh"), lm.Conv2D(97, 3, 2, activation="tanh"), lm.Output(3)]
    assert_engines_agree(layers, normal(7, 9, 11, 2), labels(7, classes=3))
    assert "transpose" in most_crossed(plans)


@pytest.mark.parametrize("depth", [96, 97, 98, 105, 106, 121, 4096])
def test_each_row_and_column_is_accurate_at_its_own_scale(plans, depth):
    # Positive rows are the hard case, since their own terms do not cancel.
    rows, columns = np.logspace(-12, 0, 19, dtype="f4")[:, None], np.logspace(-12, 12, 130, dtype="f4")
    x, weight = np.minimum(np.abs(normal(19, depth)), 1), normal(depth, 130, seed=1)
    with guarded():
        found = product(weight * columns, threads=1).output(x * rows)
    assert crossed(plans[-1])
    expected = x.astype(float) @ weight
    np.testing.assert_allclose(found / rows / columns, expected, rtol=0, atol=5e-6 * np.abs(expected).max())


def test_zeros_give_exactly_zero_and_a_row_the_same_bits_among_any_others():
    x, weight = normal(70, 100), normal(100, 110, seed=1)
    x[3], weight[:, 5] = 0, 0
    net = product(weight)
    whole = net.output(x)
    assert not whole[3].any()
    assert not whole[:, 5].any()
    for rows in (1, 2, 9, 10, 11, 17):
        np.testing.assert_array_equal(net.output(x[:rows]), whole[:rows])


def test_a_unit_that_is_always_zero_gets_no_gradient(plans):
    net = lm.Network([lm.Dense(100, "tanh"), lm.Output(100)], input_shape=5, updater=GRADIENT_KEEPER)
    net.set_params({"0.weight": normal(5, 100) * (np.arange(100) != 7)})
    net.fit(normal(200, 5), labels(200, classes=100), batch_size=200)
    assert "pack" in crossed(plans[-1])
    gradient = next(moment for name, moment in net.saved().moments.items() if name.startswith("1.weight"))
    assert np.flatnonzero(~gradient.any(axis=1)).tolist() == [7]


def test_an_unscaled_column_drowns_no_other(plans):
    x, weight = normal(20, 100), normal(100, 100, seed=1)
    expected = x.astype(float) @ weight
    x[:, 0] *= 1 << 30
    weight[0] /= 1 << 30
    np.testing.assert_allclose(product(weight, "identity").output(x), expected, atol=2e-5)
    assert not crossed(plans[-1])


@pytest.mark.parametrize("activation", ["identity", "gelu"])
@pytest.mark.parametrize(
    "second", [lm.Dense(100, "tanh"), lm.LSTM(100, sequences=True)], ids=["dense", "lstm"]
)
def test_the_padding_of_a_column_far_from_zero_drowns_no_gradient(activation, second):
    x = [sequence + np.float32([1e6, 0]) for sequence in ragged([9 - row % 9 for row in range(24)], 2)]
    layers = [lm.Dense(100, activation), second, lm.GlobalAvgPool(), lm.Output(3)]
    assert_engines_agree(layers, x, labels(24, classes=3), preprocess=lm.MinMax())


@pytest.mark.parametrize("joined", ["add", "concat"])
def test_an_unscaled_column_drowns_none_behind_a_gelu(joined):
    x, weight = normal(20, 100), normal(100, 100, seed=1) / 10
    x[:, 0] = 1.7e9
    weight[: 1 if joined == "add" else 50] /= 1.7e9
    layers = {
        "add": [
            lm.Dense(100, "tanh"),
            lm.Dense(100, "identity", name="b"),
            lm.Add(inputs=["x", "b"]),
            lm.Activation("gelu"),
        ],
        "concat": [
            lm.Dense(50, "gelu", name="a"),
            lm.Dense(50, "tanh", name="b", inputs="x"),
            lm.Concat(inputs=["a", "b"]),
        ],
    }[joined]
    last = lm.Output(100, "mse", scale_target=False, name="last")
    net = lm.Network([lm.Input("x", 100), *layers, last])
    net.set_params({"last.weight": weight})
    hidden = lm.Network([lm.Input("x", 100), *layers, last])
    hidden.set_params({"last.weight": np.eye(100)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forms, "is_of_one_scale", lambda value: False)
        expected = hidden.output(x).astype(float) @ weight
    np.testing.assert_allclose(net.output(x), expected, atol=2e-5)


def test_other_processors_keep_the_plain_form(monkeypatch, plans):
    monkeypatch.setattr(_core, "has_free_adders", False)
    product(normal(100, 100)).output(normal(3, 100))
    assert bool(crossed(plans[-1])) == (ISA == "wide")
