"""Activations, losses, initialisers and preprocessing against their formulas."""

import math

import numpy as np
import pytest

import lamella as lm
from lamella.graph.functions import ACTIVATIONS


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


FORMULAS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.exp(x) - 1),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "swish": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.log1p(np.exp(x)),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "softsign": lambda x: x / (1 + abs(x)),
    "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "relu6": lambda x: np.clip(x, 0, 6),
    "hard_sigmoid6": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * (np.exp(x) - 1)),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "erf": np.vectorize(math.erf),
    "exp": lambda x: np.where(x < 89, np.exp(x), np.inf),  # float32 ends there.
    "softmax": softmax,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(name):
    x = np.r_[np.linspace(-6, 6, 37), -90, 0, 90].reshape(8, 5)
    np.testing.assert_allclose(
        lm.Network([lm.Activation(name)]).output(x), FORMULAS[name](x), rtol=1e-5, atol=1e-6
    )


def huber(error, delta):
    return np.where(abs(error) <= delta, error**2 / 2, delta * (abs(error) - delta / 2))


def binary(p, y):
    return -(y * np.log(p) + (1 - y) * np.log(1 - p)).sum(1)


# For each head, the losses of examples whose values before the activation are z.
LOSSES = [
    (lm.Output(), lambda z, y: -(y * np.log(softmax(z))).sum(1)),
    (lm.Output(label_smoothing=0.3), lambda z, y: -((0.7 * y + 0.1) * np.log(softmax(z))).sum(1)),
    (lm.Output(loss="binary_cross_entropy"), lambda z, y: binary(sigmoid(z), y)),
    (
        lm.Output(loss="binary_cross_entropy", label_smoothing=0.2),
        lambda z, y: binary(sigmoid(z), 0.8 * y + 0.1),
    ),
    (lm.Output(loss="binary_cross_entropy", activation="softmax"), lambda z, y: binary(softmax(z), y)),
    (lm.Output(loss="mse"), lambda z, y: ((z - y) ** 2).mean(1)),
    (lm.Output(loss="mse", activation="tanh", weight=3), lambda z, y: 3 * ((np.tanh(z) - y) ** 2).mean(1)),
    (
        lm.Output(loss="focal", gamma=1.5),
        lambda z, y: -(y * (1 - softmax(z)) ** 1.5 * np.log(softmax(z))).sum(1),
    ),
    (lm.Output(loss="quantile", quantile=0.8), lambda z, y: np.maximum(0.8 * (y - z), 0.2 * (z - y)).mean(1)),
    (lm.Output(loss="mae"), lambda z, y: abs(z - y).mean(1)),
    (lm.Output(loss="huber", delta=0.7), lambda z, y: huber(z - y, 0.7).mean(1)),
]


@pytest.mark.parametrize(("head", "formula"), LOSSES, ids=[repr(head) for head, _ in LOSSES])
def test_a_loss_gives_the_score_the_gradient_and_the_validation_loss(head, formula):
    x, y = np.random.default_rng(0).normal(size=(7, 4)), np.eye(3)[np.arange(7) % 3]
    net = lm.Network([head.replace(units=3)], input_shape=4, updater=lm.Sgd(1))
    z = x @ net.params["0.weight"]
    history = net.fit(x, y, validation=(x, y))
    assert history.scores[0] == pytest.approx(formula(z, y).mean(), rel=1e-5)
    slopes = [(formula(z + step, y) - formula(z - step, y)).mean() / 2e-6 for step in np.eye(3) * 1e-6]
    np.testing.assert_allclose(-net.params["0.bias"], slopes, atol=1e-5)
    z = x @ net.params["0.weight"] + net.params["0.bias"]
    assert history.validation[0]["loss"] == pytest.approx(formula(z, y).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "weight"), [("cross_entropy", [[200, -200]]), ("binary_cross_entropy", [[-400]])]
)
def test_cross_entropies_come_unclipped_from_the_logits(loss, weight):
    net = lm.Network([lm.Output(len(weight[0]), loss)], input_shape=1)
    net.set_params({"0.weight": weight})
    assert net.fit([[1.0]], [1]).scores[0] == pytest.approx(400)


# A convolution with fan in 3 * 3 * 40 = 360, and fan out 3 * 3 * 160 / (2 * 2) = 360 or, unstrided, 1,440.
@pytest.mark.parametrize(
    ("init", "settings", "variance", "limit"),
    [
        (None, {}, 2 / 360, None),
        (None, {"activation": "tanh"}, 2 / 1800, None),
        ("xavier", {"stride": 2}, 2 / 720, None),
        ("xavier_uniform", {}, 2 / 1800, math.sqrt(6 / 1800)),
        ("xavier_legacy", {}, 1 / 200, None),
        ("he", {"activation": "tanh"}, 2 / 360, None),
        ("he_uniform", {}, 2 / 360, math.sqrt(6 / 360)),
        ("lecun", {}, 1 / 360, None),
        ("lecun_uniform", {}, 1 / 360, math.sqrt(3 / 360)),
        ("normal", {}, 1 / 360, None),
        (lm.Normal(std=2), {}, 4, None),
        ("uniform", {}, 1 / 1080, 1 / math.sqrt(360)),
        (lm.Uniform(-3, 3), {}, 3, 3),
        ("he", {"init": lm.Normal(1)}, 1, None),
    ],
)
def test_initialiser(init, settings, variance, limit):
    weight = lm.Network([lm.Conv2D(160, 3, **settings)], input_shape=(3, 3, 40), init=init).params["0.weight"]
    assert weight.var() == pytest.approx(variance, rel=0.03)
    assert abs(weight.mean()) < 0.02 * math.sqrt(variance)
    assert (
        abs(weight).max() == pytest.approx(limit, rel=0.01) if limit else abs(weight).max() > 3 * weight.std()
    )


def test_starting_values_of_dense_and_recurrent_layers():
    layers = [
        lm.LSTM(100, forget_bias=2),
        lm.Dense(300, "tanh", bias=0.01),
        lm.Output(2, init=lm.Constant(0.5)),
    ]
    params = lm.Network(layers, input_shape=(None, 50)).params
    assert params["0.weight"].var() == pytest.approx(2 / (100 + 150), rel=0.03)
    assert params["0.recurrent"].var() == pytest.approx(2 / (100 + 150), rel=0.03)
    assert params["1.weight"].var() == pytest.approx(2 / 400, rel=0.03)
    np.testing.assert_array_equal(params["0.bias"], np.repeat([0, 2, 0, 0], 100))
    assert (params["1.bias"] == np.float32(0.01)).all()
    assert (params["2.weight"] == 0.5).all()


def test_starting_weights_depend_on_the_seed_and_the_layer_alone():
    def weights(*layers, **settings):
        return lm.Network(layers, input_shape=4, **settings).params

    first, second = lm.Dense(4, name="a"), lm.Dense(4, name="b")
    np.testing.assert_array_equal(weights(first, second)["b.weight"], weights(second, seed=0)["b.weight"])
    assert (weights(first)["a.weight"] != weights(second)["b.weight"]).all()
    assert (weights(first)["a.weight"] != weights(first, seed=1)["a.weight"]).all()


@pytest.mark.parametrize(
    ("preprocess", "formula"),
    [
        (lm.Standardize(), lambda new, x: (new - x.mean(0)) / x.std(0)),
        (lm.MinMax(), lambda new, x: (new - x.min(0)) / np.ptp(x, axis=0)),
        (lm.MinMax(-1, 1), lambda new, x: (new - x.min(0)) / np.ptp(x, axis=0) * 2 - 1),
    ],
)
def test_preprocessing_is_fitted_once_and_ignores_a_constant_column(preprocess, formula):
    random = np.random.default_rng(0)
    x, new = np.c_[random.normal(50, 3, (40, 2)), np.full(40, 0.1)], random.normal(50, 9, (40, 3))
    net = lm.Network([lm.Output()], preprocess=preprocess)
    net.fit(x, np.arange(40) % 2, validation=(new, np.arange(40) % 2))
    expected = np.c_[formula(new[:, :2], x[:, :2]), np.zeros(40)]
    np.testing.assert_allclose(net.activations(new, "input"), expected, atol=1e-5)
    net.fit(new, np.arange(40) % 2)  # The column that now varies is scaled by how far it has moved.
    expected[:, 2] = (new[:, 2] - 0.1) / (new[:, 2] - 0.1).max()
    np.testing.assert_allclose(net.activations(new, "input"), expected, atol=1e-5)


def test_images_and_sequences_are_scaled_by_channel_without_their_padding():
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (6, 5, 4, 3), np.uint8)
    net = lm.Network([lm.Output()], preprocess=lm.Standardize())
    net.fit(images, np.arange(6) % 2)
    expected = (images - images.mean((0, 1, 2))) / images.std((0, 1, 2))
    np.testing.assert_allclose(net.activations(images, "input"), expected, atol=1e-5)

    sequences = [random.normal(9, 2, (length, 2)) for length in (2, 9)]
    steps, net = np.concatenate(sequences), lm.Network([lm.GRU(2), lm.Output()], preprocess=lm.Standardize())
    net.fit(sequences, [0, 1])
    expected = (sequences[1] - steps.mean(0)) / steps.std(0)
    np.testing.assert_allclose(net.activations(sequences, "input")[1], expected, atol=1e-5)
