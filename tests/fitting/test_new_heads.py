"""A new head on an ensemble reads the members' features."""

import math

import numpy as np
import pytest
from frozen_models import VERSION_1

import lamella as lm
from lamella import defaults, workflows

X = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)


def test_the_features_are_the_members_hidden_layers_by_numpy():
    spec = {"layers": [{"type": "dense", "units": 5, "activation": "tanh"}, "output"], "ensemble": 3}
    old = defaults.train_spec(spec, lm.Dataset(X, X[:, 0] > 0)).network
    new = old.with_head(lm.Output(loss="mse"))
    new.fit(X, X[:, 1])
    given = old.params
    hidden = np.hstack(
        [np.tanh(X @ given[f"member{n}_0.weight"] + given[f"member{n}_0.bias"]) for n in "123"]
    )
    expected = hidden @ new.params["4.weight"] + new.params["4.bias"]
    np.testing.assert_allclose(new.output(X), expected, rtol=1e-5, atol=1e-5)


def test_members_without_a_hidden_layer_leave_the_input():
    old = defaults.train_spec({"layers": ["output"], "ensemble": 2}, lm.Dataset(X, X[:, 0] > 0)).network
    (new := old.with_head(lm.Output(3))).fit(X, X[:, :3].argmax(axis=1))
    assert {name: x.shape for name, x in new.params.items()} == {"0.weight": (4, 3), "0.bias": (3,)}


@pytest.mark.parametrize("target", [X[:, 0] + X[:, 1] > 0, X[:, 0] + X[:, 1]], ids=["classes", "numbers"])
def test_a_default_model_learns_a_task_that_its_answers_say_nothing_of(target):
    labels = np.where(X[:, 0] > X[:, 1], "first", "second")  # independent of their sum
    new = defaults.train(lm.Dataset(X, target)).with_head(lm.Output())
    new.fit(X[:450], labels[:450])
    assert new.evaluate(X[450:], labels[450:]).accuracy > 0.9


def test_a_model_of_sequences_learns_a_new_task():
    random = np.random.default_rng(1)
    levels = random.normal(size=(300, 1, 2))
    x = (levels + random.normal(size=(300, 12, 2)) * 0.1).astype(np.float32)
    data = lm.Dataset(x, levels[:, 0, 0] > 0, lengths=np.full(300, 12))
    old = defaults.train_spec(defaults.override(defaults.recipe(data), epochs=10), data).network
    new, labels = old.with_head(lm.Output()), levels[:, 0, 1] > 0
    new.fit(x[:200], labels[:200], epochs=100)
    assert new.evaluate(x[200:], labels[200:]).accuracy > 0.85


def test_a_loaded_model_of_a_series_gives_its_members_forecasts(tmp_path):
    data = lm.read_series(VERSION_1 / "weather.csv", "heat", window=6, horizon=2)
    defaults.train_spec(defaults.recipe(data) | {"ensemble": 4}, data).network.save(tmp_path / "m.lamella")
    old = lm.load(tmp_path / "m.lamella")
    expected = np.hstack([old.activations(data, f"member{number}_0") for number in (1, 2, 3, 4)])
    new = old.with_head(lm.Output(2))
    np.testing.assert_allclose(new.activations(data, "member_features"), expected, rtol=1e-5, atol=1e-6)
    warm = data.y[:, 0] > np.median(data.y[:, 0])
    new.fit(data, warm)
    assert new.evaluate(data, warm).accuracy > 0.85 > max(warm.mean(), 1 - warm.mean())


def test_a_version_1_file_gives_its_members_second_layers_by_numpy():
    old = lm.load(VERSION_1 / "default.lamella")
    data = workflows.open_for(old, VERSION_1 / "new-orders.csv", targets=False)
    given, expected = old.params, []
    for number in range(1, 9):
        x = old.activations(data, "input").astype(float)
        for layer in (f"member{number}_0", f"member{number}_2"):
            x = x @ given[f"{layer}.weight"] + given[f"{layer}.bias"]
            x = x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
        expected.append(x)
    found = old.with_head(lm.Output(2)).activations(data, "member_features")
    np.testing.assert_allclose(found, np.hstack(expected), rtol=1e-4, atol=1e-5)
