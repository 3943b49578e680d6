"""Bad input gets a clear error, and changes nothing."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from same import assert_same_state

import lamella as lm

X, Y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3


def spoiled(array, value, dtype=float):
    copy = array.astype(dtype)
    copy[(17, 2)[: array.ndim]] = value
    return copy


def network(*layers, **settings):
    layers = layers or (lm.Dense(5), lm.Output(3))
    return lm.Network(layers, preprocess="standardize", **settings)


ALWAYS_WRONG = [
    ({"x": spoiled(X, np.nan)}, "x has NaN in row 17, column 2"),
    ({"x": spoiled(X, np.nan), "validation": 0.3}, "x has NaN in row 17, column 2"),
    ({"x": spoiled(X, -np.inf, np.float32)}, "x has infinity in row 17"),
    ({"x": spoiled(X, np.inf, np.float16)}, "x has infinity in row 17"),
    ({"x": spoiled(X, 1e300)}, "too large for float32, in row 17"),
    ({"x": spoiled(X, None, object)}, "row 17"),
    ({"x": np.ma.masked_invalid(spoiled(X, np.inf))}, "NaN in row 17"),
    ({"x": pd.DataFrame(spoiled(X, np.nan)).astype("Float64")}, "row 17"),
    ({"x": X.astype(str)}, "must hold numbers"),
    ({"x": X * 1j}, "must hold numbers"),
    ({"x": pd.DataFrame(X).assign(name="a")}, "read_table"),
    ({"x": scipy.sparse.csr_array(X * 1j)}, "real numbers"),
    ({"x": [[1, 2, 3, 4]] * 29 + [[1]]}, "differ in length"),
    ({"x": X[:, :0]}, r"shape \(0,\)"),
    ({"x": X[:0], "y": Y[:0]}, "no rows"),
    ({"x": [], "y": []}, "no rows"),
    ({"x": "absent.csv"}, "no such file"),
    ({"x": {"pixels": X}}, "Unknown input 'pixels'"),
    ({"y": Y[1:]}, "x has 30 and y has 29"),
    ({"y": None}, "no targets"),
    ({"x": (X, Y), "y": None}, "x is a pair"),
    ({"x": lm.Dataset(X, Y).split(), "y": None}, "just one of a training and a test set"),
    ({"weights": np.zeros(30)}, "All the weights are 0"),
    ({"y": "species"}, "read_table"),
    ({"y": spoiled(Y, np.nan)}, "Row 17 of the labels is missing"),
    ({"y": spoiled(Y, np.nan), "validation": 0.3}, "Row 17"),
    ({"y": spoiled(Y, None, object)}, "Row 17"),
    ({"y": spoiled(Y, np.inf)}, "inf"),
    ({"y": np.arange(30) % 4}, "3 outputs, but there are 4 classes|label 3, which is not among"),
    ({"y": X[:, 0]}, 'loss="mse"|not among'),
    ({"y": np.eye(4)[Y]}, r"Layer 1 \(Output\) gives shape \(3,\).*\(30, 4\)"),
    ({"y": spoiled(np.eye(3)[Y], 0.5)}, "Row 17 of y must be one-hot"),
    ({"y": [[0]] * 29 + [[1, 2]]}, "rows of y differ"),
    ({"weights": -np.ones(30)}, "not negative"),
    ({"weights": [1]}, "must be as many"),
    ({"class_weights": {7: 2}}, "Unknown class 7"),
    ({"class_weights": {0: -1}}, "from 0 up"),
    ({"class_weights": np.ones(3)}, "a dict from class to weight"),
    ({"validation": 1.5}, "validation must be a share"),
    ({"validation": True}, "validation must be a share"),
    ({"validation": (X[:, :3], Y)}, r"In the validation data: Layer 0 \(Dense\).*\(4,\).*\(3,\)"),
    ({"validation": (X, Y + 1)}, "In the validation data: y has the label 3"),
    ({"validation": X}, "In the validation data: There are no targets"),
    ({"epochs": -1}, "epochs cannot be -1"),
    ({"batch_size": 0}, "batch_size cannot be 0"),
    ({"epoch": 3}, "Did you mean 'epochs'"),
    ({"truncate": 2}, "truncate needs sequences"),
    ({"listeners": [print]}, "is no listener"),
    ({"listeners": [lm.ProgressBar]}, "is no listener"),
    ({"listeners": [lm.EarlyStopping()]}, "needs validation"),
    ({"listeners": [lm.EarlyStopping(metric="r2")], "validation": 0.2}, "has no r2"),
    ({"listeners": [lm.Checkpoint("no/such/folder/run.lamella")]}, "Cannot write"),
]


@pytest.mark.parametrize(("change", "message"), ALWAYS_WRONG, ids=[message for _, message in ALWAYS_WRONG])
def test_a_refused_fit_settles_nothing_and_changes_no_weight(change, message):
    net, untouched = network(), network()
    for _ in ("before the first fit", "after it"):
        with pytest.raises(lm.LamellaError, match=message):
            net.fit(**{"x": X, "y": Y} | change)
        assert net.blueprint == untouched.blueprint
        for one in (net, untouched):
            one.fit(X * 2, Y)
        assert_same_state(net, untouched)


@pytest.mark.parametrize(
    ("layers", "x", "y", "message"),
    [
        ([lm.Dense(3, "softmax")], X, Y, "End it with an Output"),
        ([lm.Output()], X, Y * 0, "just one class"),
        ([lm.Output()], X, np.arange(30) * 1000, "look like measurements"),
        ([lm.Output(4, "mse")], lm.Dataset(X, Y, (0, 1, 2)), None, "For an autoencoder"),
        ([lm.Output(5)], X, Y.astype(str), "5 outputs, but there are 3 classes"),
        ([lm.Output(1, activation="sigmoid")], X, Y % 2, 'loss="binary_cross_entropy"'),
        ([lm.Output(1, "binary_cross_entropy")], X, Y, "1 outputs, but there are 3 classes"),
        ([lm.Output(loss="binary_cross_entropy")], X, X + 1, "Row 0 of y must be values from 0 to 1"),
        ([lm.Output(loss="binary_cross_entropy")], X, X, "MinMax"),
        ([lm.Output(loss="mse")], X, Y.astype(str), "real numbers"),
        ([lm.Output(loss="mse")], X, spoiled(Y, np.nan), "y has NaN in row 17"),
        ([lm.Output(2, "mse")], X, Y, r"gives shape \(2,\) for each example, but y has shape \(30,\)"),
        ([lm.Output(1, "mse")], X, None, "no targets"),
        ([lm.Output(3, "mse")], X, X, r"give back its input, of shape \(4,\)"),
        ([lm.Conv2D(2, 2), lm.Output()], X, Y, "input_shape"),
        ([lm.Conv2D(2, 2), lm.Output()], np.ones((30, 3, 8, 8)), Y, "channels first"),
        ([lm.Embedding(3, 2), lm.GRU(2), lm.Output()], spoiled(X * 0, 3), Y, "3 in row 17.*from 0 to 2"),
        ([lm.GRU(2, sequences=True), lm.Output()], X[..., None], Y, "drop sequences=True"),
    ],
)
def test_data_that_does_not_suit_the_layers(layers, x, y, message):
    net = network(*layers)
    with pytest.raises(lm.LamellaError, match=message):
        net.fit(x, y)
    assert net.blueprint == network(*layers).blueprint


def test_wrong_input_for_a_trained_network():
    net = network()
    net.fit(X, Y)
    for x, message in [
        (X[:, :3], r"Layer 0 \(Dense\) expects examples of shape \(4,\), but x has shape \(30, 3\)"),
        (X[0], r"pass x\[None\]"),
        (spoiled(X, np.nan, np.float32), "NaN in row 17"),
        (X[:0].astype(np.float32), "no rows"),
    ]:
        net.output(X.astype(np.float32))  # From here on, float32 arrays take a shorter way.
        for call in (net.output, net.predict, lambda x: net.activations(x, 0)):
            with pytest.raises(lm.LamellaError, match=message):
                call(x)


def test_set_params_takes_all_or_nothing():
    net = network(input_shape=4)
    before = net.params
    for wrong, message in [
        ({"0.weigth": 0}, "Did you mean '0.weight'"),
        ({"0.weight": np.ones((5, 4))}, r"shape \(4, 5\), but the array has \(5, 4\)"),
        ({"0.bias": [np.nan] * 5}, "NaN"),
        ({"0.bias": ["a"] * 5}, "real numbers"),
        ({"0.bias:mean": np.ones(5)}, "no parameter"),
    ]:
        with pytest.raises(lm.LamellaError, match=message):
            net.set_params({"1.bias": np.ones(3), **wrong})
    np.testing.assert_equal(net.params, before)


ODD_VALUES = [
    None, True, -1, 2.5, 10**30, float("nan"), "", "a\0b", b"x", object(), int, [], [[]], [None], [[1], [2, 3]],
    ["a", 1], (), (1, 2), (X, X), {}, {1: object()}, {1, 2}, range(30), np.array(3), np.zeros((30, 0)),
    np.zeros((30, 1, 1, 1, 1)), np.zeros(30, "M8[s]"), np.zeros(30, "i4,i4"), np.full(30, {}), [X, Y], pd.NA,
]  # fmt: skip


def fit_with(name):
    return lambda net, value: net.fit(**{"x": X, "y": Y % 2, "epochs": 0, name: value})


def declare_with(name):
    return lambda net, value: lm.Network(**{"layers": [lm.Output()], name: value}).fit(X, Y, epochs=0)


CALLS = {
    **{
        f"fit {name}": fit_with(name)
        for name in ("x", "y", "batch_size", "shuffle", "validation", "listeners",
                     "weights", "class_weights", "truncate")
    },
    **{
        f"Network {name}": declare_with(name)
        for name in ("layers", "input_shape", "classes", "updater", "init", "l2", "clip",
                     "preprocess", "seed", "engine")
    },
    **{
        name: lambda net, value, name=name: getattr(net, name)(value)
        for name in ("fit", "predict", "evaluate", "set_params", "set_learning_rate", "set_updater", "freeze",
                     "with_head", "set_threshold", "save", "save_spec", "from_spec")
    },
    "first x": lambda net, value: lm.Network([lm.GRU(2), lm.Output()]).fit(value, Y, epochs=0),
    "first y": lambda net, value: lm.Network([lm.Output()]).fit(X, value, epochs=0),
    "first real y": lambda net, value: lm.Network([lm.Output(loss="mse")]).fit(X, value, epochs=0),
    "batch": lambda net, value: lm.Network([lm.Output()]).fit(iter([value])),
    "evaluate y": lambda net, value: net.evaluate(X, value),
    "activations": lambda net, value: net.activations(X, value),
    "positive": lambda net, value: net.set_threshold(0.5, value),
    "metric": lambda net, value: net.choose_threshold(X, Y % 2, metric=value),
    "parameter": lambda net, value: net.set_params({"0.bias": value}),
    "kernel": lambda net, value: lm.Conv2D(2, value, padding=value),
    "activation": lambda net, value: lm.Dense(2, value),
    "inputs": lambda net, value: lm.Network([lm.Dense(2, inputs=value)]),
    "shape": lambda net, value: lm.Network([lm.Reshape(value)], input_shape=2),
    "stopping": lambda net, value: lm.EarlyStopping(metric=value),
    "checkpoint": lambda net, value: lm.Checkpoint(value),
    "load": lambda net, value: lm.load(value),
}  # fmt: skip


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_any_value_works_or_gets_one_of_our_errors(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net, escaped = network(lm.Dense(5), lm.Output(), classes=[0, 1]), []
    net.fit(X, Y % 2)
    for value in ODD_VALUES:
        try:
            with contextlib.suppress(lm.LamellaError), warnings.catch_warnings(action="ignore"):
                call(net, value)
        except Exception as error:
            escaped.append(f"{value!r:.40}: {error!r}")
    assert not escaped
