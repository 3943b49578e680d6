"""Keras's files open as networks that answer as Keras did, or are refused by the layer's name."""

import base64
import itertools
import json
import marshal
import os
import sys
import zipfile

import h5py
import numpy as np
import pytest
from keras_files import content, listed, recording, unpacked, with_layer
from onnx_graphs import outputs, run
from peaks import peak_of_refusing

import lamella as lm

CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def opened(name, folder, **options):
    if name.endswith(".json"):
        options["params"] = unpacked(name.replace(".json", ".weights.h5"), folder)
    if "nested" not in name:
        return lm.load(unpacked(name, folder), **options)
    with pytest.warns(lm.LamellaWarning, match="used in several places"):
        return lm.load(unpacked(name, folder), **options)


def assert_answers(net, name):
    inputs, expected = recording(name)
    for found, wanted in zip(outputs(net, inputs), expected, strict=True):
        np.testing.assert_allclose(found, wanted, **CLOSE)


@pytest.mark.parametrize("name", listed(".h5", ".keras", ".json"))
def test_a_recorded_model_answers_as_its_keras_did(name, tmp_path):
    assert_answers(opened(name, tmp_path), name)


@pytest.mark.parametrize("name", [name for name in listed(".npz") if "published" in name])
def test_a_published_model(name, shared_data):
    assert_answers(
        lm.load(shared_data / "keras" / name.partition("published.")[2].removesuffix(".npz")), name
    )


@pytest.mark.parametrize(
    "name", [*(name for name in listed(".keras") if "2.15" in name), "2.1.4/sequences.h5"]
)
def test_an_imported_model_is_saved_and_trains(name, tmp_path):
    net, (inputs, expected) = opened(name, tmp_path), recording(name)
    net.save(tmp_path / "m.lamella")
    assert_answers(lm.load(tmp_path / "m.lamella"), name)
    net.save(tmp_path / "m.onnx")
    found = run(tmp_path / "m.onnx", *(x.astype(np.float32) for x in inputs))
    np.testing.assert_allclose(found.reshape(expected[0].shape), expected[0], **CLOSE)
    x = {port.name: x for port, x in zip(net.blueprint.inputs, inputs, strict=True)}
    y = {key: np.roll(y, 1, 0) for key, y in zip(net.blueprint.wiring.heads, expected, strict=True)}
    if "attention" in name:
        y = np.arange(3)
    if "nested" in name:
        y["alike"] = np.arange(3) % 2
    before = net.params
    assert np.isfinite(net.fit(x, y, epochs=2).scores).all()
    moved = {key.partition(".")[0] for key, array in net.params.items() if (array != before[key]).any()}
    layers = net.blueprint.wiring.layers
    trained = [
        key
        for key, layer in layers.items()
        if not layer.frozen and any(n.startswith(f"{key}.") for n in before)
    ]
    assert {trained[0], trained[-1]} <= moved <= {*trained}


@pytest.mark.parametrize("version", ["2.0.5", "2.15.0", "3.16.0"])
def test_names_losses_and_frozen_layers_carry_over(version, tmp_path):
    net = opened(f"{version}/nested.h5", tmp_path)
    assert [port.name for port in net.blueprint.inputs] == ["a", "b"]
    losses = {key: head.loss for key, head in net.blueprint.wiring.heads.items()}
    assert losses == {"alike": "binary_cross_entropy", "size": "mse"}
    assert [type(layer) for layer in net.blueprint.spec.layers if layer.frozen] == [lm.Dense] * 2
    assert opened(f"{version}/sequences.h5", tmp_path).blueprint.spec.layers[-1].loss == "mae"


def test_layers_keep_their_names_and_kinds(tmp_path):
    layers = opened("2.15.0/images.keras", tmp_path).blueprint.wiring.layers
    assert (type(layers["separable_conv2d"]), type(layers["flatten"])) == (lm.SeparableConv2D, lm.Flatten)


def test_a_classifier_predicts_classes_and_takes_a_new_head(tmp_path):
    net, ((x,), (y,)) = (
        opened("3.16.0/mlp.keras", tmp_path, classes=list("abc")),
        recording("3.16.0/mlp.keras"),
    )
    assert [type(layer) for layer in net.blueprint.spec.layers] == [
        lm.Dense,
        lm.BatchNorm,
        lm.Dropout,
        lm.Output,
    ]
    np.savetxt(table := tmp_path / "rows.csv", x, delimiter=",")
    assert list(net.predict(table)) == ["abc"[at] for at in y.argmax(1)]
    other = net.with_head(lm.Output(1, "mse"))
    other.fit(x, [1.0, 2.0, 3.0])
    np.testing.assert_array_equal(other.activations(x, -2), net.activations(x, -2))


def test_a_model_is_known_by_its_content_or_as_an_unpacked_folder(tmp_path):
    for name in ("2.3.1/mlp.h5", "3.16.0/mlp.keras"):
        assert_answers(lm.load(path := unpacked(name, tmp_path).replace(tmp_path / "model.onnx")), name)
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "folder")
    assert_answers(lm.load(tmp_path / "folder"), name)


def test_json_and_weights_ask_for_each_other_and_match_by_order(tmp_path):
    weights, text = unpacked("2.3.1/mlp.weights.h5", tmp_path), content("2.3.1/mlp.json").decode()
    (path := tmp_path / "mlp.json").write_text(text.replace('"dense_', '"renamed_'))
    for alone in (path, weights):
        with pytest.raises(lm.ModelFileError, match=r"params= \(--params\)"):
            lm.load(alone)
    assert_answers(lm.load(path, params=weights), "2.3.1/mlp.h5")
    with pytest.raises(lm.ModelFileError, match="weights are for"):
        lm.load(path, params=unpacked("2.3.1/nested.weights.h5", tmp_path))


@pytest.mark.parametrize("name", ["1.2.0/mlp.h5", "3.16.0/mlp.keras"])
def test_a_lambdas_code_is_never_run(name, tmp_path):
    code = compile(f"open({str(tmp_path / 'ran')!r}, 'w')", "", "exec")
    function = {
        "class_name": "__lambda__",
        "config": {"code": base64.b64encode(marshal.dumps(code)).decode()},
    }
    path = with_layer(name, tmp_path, "Dropout", {"class_name": "Lambda"}, function=function, name="scaling")
    with pytest.raises(lm.ModelFileError, match=r"Layer scaling \(Lambda\): Lamella never runs"):
        lm.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "layer"), [("k1_steering.json", "lambda_5"), ("k3_water_lstm.keras", "lambda_2")]
)
def test_published_models_with_a_lambda(name, layer, shared_data):
    with pytest.raises(lm.ModelFileError, match=rf"Layer {layer} \(Lambda\)"):
        lm.load(shared_data / "keras" / name)


@pytest.mark.parametrize(
    ("name", "kind", "outer", "settings", "message"),
    [
        ("3.16.0/mlp.keras", "Dense", {"class_name": "ConvLSTM2D"}, {}, "no counterpart of ConvLSTM2D"),
        ("3.16.0/mlp.keras", "Dense", {"module": None}, {}, "custom layers"),
        ("3.16.0/mlp.keras", "Dense", None, {"lora_rank": 2}, r"\(Dense\): .* setting lora_rank=2"),
        ("2.1.4/mlp.h5", "Dense", None, {"activation": "gelu"}, "'gelu', and runs no custom functions"),
        ("2.3.1/mlp.h5", "Dense", None, {"use_bias": False}, "needs 1 arrays of weights, and the file has 2"),
        ("2.3.1/sequences.h5", "GRU", None, {"stateful": True}, r"\(GRU\): .* stateful=True"),
        ("2.3.1/images.h5", "UpSampling2D", None, {"interpolation": "bilinear"}, "interpolation='bilinear'"),
        (
            "2.15.0/mlp.h5",
            "InputLayer",
            None,
            {"batch_input_shape": [None, 10**5, 10**5]},
            "must hold between",
        ),
    ],
)
def test_what_cannot_be_run_exactly_is_refused_by_name(name, kind, outer, settings, message, tmp_path):
    with pytest.raises(lm.ModelFileError, match=message):
        lm.load(with_layer(name, tmp_path, kind, outer, **settings))


def test_theanos_kernels_are_refused(tmp_path):
    with h5py.File(path := unpacked("2.0.5/images.h5", tmp_path), "r+") as file:
        file["model_weights"].attrs["backend"] = "theano"
    with pytest.raises(lm.ModelFileError, match=r"\(Conv2D\): it was trained on Theano"):
        lm.load(path)


def _virtual(group, name, other):
    layout = h5py.VirtualLayout((7,), "f4")
    layout[:] = h5py.VirtualSource(other, "bias", (7,))
    group.create_virtual_dataset(name, layout)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda group, name, other: group.update({name: h5py.ExternalLink(other, "bias")}), "is a link"),
        (
            lambda group, name, other: group.create_dataset(name, (7,), "f4", external=other),
            "outside the file",
        ),
        (_virtual, "outside the file"),
        (lambda group, name, _: group.create_dataset(name, (10**6, 10**6), "f4", chunks=(9, 9)), "too large"),
        (lambda group, name, _: group.update({name: group}), "hold themselves"),
    ],
    ids=["link", "external", "virtual", "vast", "cycle"],
)
def test_hdf5_that_leads_elsewhere_or_is_vast(make, message, tmp_path):
    with h5py.File(other := str(tmp_path / "other.h5"), "w") as file:
        file["bias"] = np.zeros(7, "f4")
    with h5py.File(path := unpacked("2.15.0/mlp.h5", tmp_path), "r+") as file:
        del (group := file["model_weights/dense/dense"])["bias:0"]
        make(group, "bias:0", other)
    with pytest.raises(lm.ModelFileError, match=message):
        lm.load(path)


def test_a_width_that_is_only_stated_takes_no_memory_for_a_norms_gains(tmp_path):
    norm = {"name": "norm", "axis": -1, "epsilon": 1e-3, "scale": False, "center": False}
    layer = {"class_name": "LayerNormalization", "config": norm | {"batch_input_shape": [None, 2**27]}}
    with h5py.File(path := tmp_path / "vast.h5", "w") as file:
        file.attrs["keras_version"] = "2.15.0"
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": {"layers": [layer]}})
        file.create_group("model_weights").attrs["layer_names"] = ["norm"]
        file.create_group("model_weights/norm").attrs["weight_names"] = []
    assert peak_of_refusing(path, "too large for memory|limit") < 100 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="only a forked child inherits the mishap")
@pytest.mark.parametrize("mishap", [os.abort, lambda: sum(itertools.repeat(0))], ids=["crash", "hang"])
def test_what_a_damaged_file_does_to_the_hdf5_library_ends_in_an_error(mishap, tmp_path, monkeypatch):
    monkeypatch.setattr("lamella.formats.keras.hdf5._SECONDS_A_MEMBER", 0.1)
    monkeypatch.setattr(h5py, "File", lambda *_: mishap())
    with pytest.raises(lm.ModelFileError, match="HDF5 is damaged"):
        lm.load(unpacked("2.3.1/mlp.h5", tmp_path))


@pytest.mark.parametrize("name", ["2.3.1/mlp.h5", "3.16.0/mlp.keras", "3.16.0/mlp.json"])
def test_a_pointer_and_a_cut_file(name, tmp_path):
    path, whole = unpacked(name, tmp_path), content(name)
    for size in (100, len(whole) // 2, len(whole) - 40):
        path.write_bytes(whole[:size])
        with pytest.raises(lm.ModelFileError, match="cut short"):
            lm.load(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    with pytest.raises(lm.ModelFileError, match="Git LFS pointer"):
        lm.load(path)
