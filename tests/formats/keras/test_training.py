"""An imported Keras model trains on as it was compiled and called."""

import json
import zipfile

import h5py
import numpy as np
import pytest

import lamella as lm

RNG = np.random.default_rng(0)
X, WEIGHT = RNG.normal(size=(12, 4)).astype(np.float32), RNG.normal(size=(4, 3)).astype(np.float32)
LABELS = np.arange(12) % 3


def layer(kind, name, source, called=None, **settings):
    nodes = [[[source, 0, 0, called or {}]]] if source else []
    return {"class_name": kind, "name": name, "config": {"name": name, **settings}, "inbound_nodes": nodes}


def dense(name, activation, source="x"):
    return layer("Dense", name, source, units=3, use_bias=False, activation=activation)


def model(layers, outputs, shape=(4,)):
    config = {
        "layers": [layer("InputLayer", "x", None, batch_shape=[None, *shape]), *layers],
        "input_layers": [["x", 0, 0]],
        "output_layers": [[name, 0, 0] for name in outputs],
    }
    return {"class_name": "Functional", "config": config}


def opened(folder, config, weights=None, version="3.16.0", **compiled):
    with h5py.File(folder / "weights.h5", "w") as file:
        for name in ("dense", "dense_1")[: json.dumps(config).count('"Dense"')]:
            file[f"layers/{name}/vars/0"] = WEIGHT
        file.update(weights or {})
    with zipfile.ZipFile(path := folder / "model.keras", "w") as archive:
        archive.write(folder / "weights.h5", "model.weights.h5")
        archive.writestr("metadata.json", json.dumps({"keras_version": version}))
        archive.writestr("config.json", json.dumps(config | {"compile_config": compiled}))
    return lm.load(path)


def first_loss(net, x, y):
    return net.fit(x, y).scores[0]


def surprise(logits):
    return np.log(np.exp(logits).sum(-1, keepdims=True)) - logits


@pytest.mark.parametrize("weights", [None, [2, 0.1], {"size": 0.1, "kind": 2}])
@pytest.mark.parametrize("steps", [(), (3,)])
def test_several_losses_count_as_in_keras(weights, steps, tmp_path):
    config = model([dense("kind", "softmax"), dense("size", "linear")], ["kind", "size"], (*steps, 4))
    net = opened(tmp_path, config, loss=["categorical_crossentropy", "mse"], loss_weights=weights)
    y = {"kind": LABELS.reshape(-1, *steps), "size": np.ones((12, 3)).reshape(-1, *steps, 3) * 2}
    parts = surprise(X @ WEIGHT)[range(12), LABELS].mean(), np.square(X @ WEIGHT - 2).mean()
    expected = np.dot(parts, (2, 0.1) if weights else (1, 1))
    assert first_loss(net, X.reshape(-1, *steps, 4), y) == pytest.approx(expected, 1e-5)


def test_label_smoothing_carries_over(tmp_path):
    loss = {"class_name": "CategoricalCrossentropy", "config": {"label_smoothing": 0.3}}
    net = opened(tmp_path, model([dense("y", "softmax")], ["y"]), loss=loss)
    expected = (surprise(X @ WEIGHT) * (np.eye(3)[LABELS] * 0.7 + 0.1)).sum(1).mean()
    assert first_loss(net, X, LABELS) == pytest.approx(expected, 1e-5)


def test_counts_of_0_and_1_leave_a_poisson_model_one_of_rates(tmp_path):
    net = opened(tmp_path, model([dense("y", "exponential")], ["y"]), loss="poisson")
    net.fit(X, np.eye(3)[LABELS], epochs=0)
    assert net.blueprint.spec.layers[-1].loss == "poisson"
    np.testing.assert_allclose(net.predict(X), np.exp(X @ WEIGHT), rtol=1e-4)


def test_sigmoids_that_were_trained_to_pick_one_class_do_so(tmp_path):
    net = opened(tmp_path, model([dense("y", "sigmoid")], ["y"]), loss="sparse_categorical_crossentropy")
    np.testing.assert_allclose(net.output(X), 1 / (1 + np.exp(-X @ WEIGHT)), rtol=1e-4)
    best = (X @ WEIGHT).argmax(1)
    assert net.predict(X).tolist() == best.tolist()
    net.fit(X, best)
    assert net.evaluate(X, best).accuracy == 1


@pytest.mark.parametrize(("version", "rests"), [("2.15.0", True), ("3.15.1", False), ("3.16.0", True)])
def test_a_base_that_is_called_without_training_keeps_its_statistics(version, rests, tmp_path):
    norm = layer("BatchNormalization", "norm", "x", axis=-1, momentum=0.9, epsilon=1e-9)
    base = model([norm, layer("Dropout", "drop", "norm", rate=0.5)], ["drop"])
    base = layer("Functional", "base", "x", {"training": False}, **base["config"])
    stored = "layers/functional/layers/batch_normalization/vars"
    weights = {f"{stored}/{at}": np.full(4, value, "f4") for at, value in enumerate([1, 0, 0, 1])}
    net = opened(tmp_path, model([base, dense("y", "linear", "base")], ["y"]), weights, version, loss="mse")
    net.unfreeze()
    assert (first_loss(net, X, X @ WEIGHT) < 1e-9) == rests
    assert net.params["norm.mean"].any() != rests
