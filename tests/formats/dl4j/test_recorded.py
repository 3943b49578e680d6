"""Against what DL4J 1.0.0-beta6 and 1.0.0-M2.1 computed: tests/dl4j-java recorded it."""

import json

import numpy as np
import pytest
from dl4j_recordings import RECORDED, TOLERANCE, Recording, check_recording, load, rewritten

import lamella as lm
from lamella.errors import ModelFileError
from lamella.formats.dl4j.arrays import Stream, array_bytes


@pytest.mark.parametrize(
    "path", sorted(RECORDED.glob("*/*.zip")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_outputs_and_ten_steps_match(path):
    check_recording(path, path.parent.name)


def test_a_chain_keeps_its_positions_and_shares_its_settings(recorded):
    net, notices = load(recorded("updater-per-layer"))
    assert list(net.params) == [f"{layer}.{name}" for layer in range(5) for name in ("weight", "bias")]
    spec = net.blueprint.spec
    assert (spec.updater, spec.seed, net.step, notices) == (lm.Adam(0.01, eps=1e-4), 7, 2, [])
    assert [layer.updater for layer in spec.layers] == [
        None,
        None,
        lm.Adam(0.05),
        lm.Nesterovs(momentum=0.05),
        None,
    ]


def test_a_graph_keeps_its_names_and_the_order_of_its_outputs(recorded):
    wiring = load(recorded("normalizer-multinormalizerstandardize"))[0].blueprint.wiring
    assert (list(wiring.inputs), wiring.outputs) == (["in", "in1"], ("first", "second"))
    assert "b_c.weight" in load(recorded("vertices"))[0].params


def test_dropout_moves_before_its_layer_as_the_share_dropped(recorded):
    layers = load(recorded("dropout"))[0].blueprint.spec.layers
    assert [type(layer).__name__ for layer in layers] == ["Dropout", "Dense", "Dropout", "Output"]
    assert layers[0].rate == 0.2


def test_truncation_is_kept(recorded):
    recording = Recording(recorded("truncated"))
    net, _ = load(recording.path)
    assert net.blueprint.spec.fit.truncate == 4
    np.testing.assert_allclose(recording.train(net)[0], recording.scores[0], **TOLERANCE)


def test_the_order_of_a_large_graph_is_rebuilt_when_it_was_not_saved(recorded, edited):
    recording = Recording(recorded("many-branches"))
    path = edited(recording.path, lambda top: [top.pop("topologicalOrder"), top.pop("topologicalOrderStr")])
    recording.check_answers(load(path)[0], recording.before)


def test_a_1d_convolution_of_an_unknown_release_is_not_guessed(tmp_path):
    def as_m1_wrote_it(text):
        top = json.loads(text)
        for conf in top["confs"]:
            conf["layer"].get("kernelSize", [0, 0])[1] = 1
        return json.dumps(top)

    recording = Recording(RECORDED / "1.0.0-M2.1" / "convolution-1d.zip")
    path = rewritten(
        recording.path,
        tmp_path / "m1.zip",
        configuration=as_m1_wrote_it,
        coefficients=lambda data: array_bytes(Stream(data, "").array()[None]),
    )
    with pytest.raises(ModelFileError, match="Name the release"):
        lm.load(path)
    later, earlier = lm.load(path, release="1.0.0-M1.1"), lm.load(path, release="beta7")
    recording.check_answers(later, recording.before)
    stored = later.params["0.weight"].reshape(2, 3, 2, 1)
    np.testing.assert_array_equal(earlier.params["0.weight"], stored.transpose(2, 3, 1, 0))


def test_an_input_is_not_reshaped_in_a_guessed_order(edited):
    def from_an_image(top):
        top["inputPreProcessors"]["0"]["inputShape"] = [4, 3, 2]

    path = edited(RECORDED / "1.0.0-M2.1" / "keras-reshape.zip", from_an_image)
    with pytest.raises(ModelFileError, match="order of axes"):
        lm.load(path, input_shape=(4, 3, 2))


def test_all_that_trains_differently_is_one_notice(recorded, edited):
    def change(top):
        for conf in top["confs"]:
            conf["optimizationAlgo"] = "LBFGS"
            conf["layer"]["weightNoise"] = {"@class": "org.deeplearning4j.nn.conf.weightnoise.DropConnect"}

    (notice,) = load(edited(recorded("loss-hinge"), change))[1]
    assert [notice.count(word) for word in ("LBFGS", "weight noise", "LossHinge")] == [1, 1, 1]


_LAYERS = "org.deeplearning4j.nn.conf.layers"


@pytest.mark.parametrize(
    ("name", "position", "settings", "message"),
    [
        ("penalties", 0, {"@class": "com.example.DenseLayer"}, "com.example.DenseLayer"),
        (
            "penalties",
            0,
            {"activationFn": {"@class": "com.example.ActivationTanH"}},
            "com.example.ActivationTanH",
        ),
        ("lstm", 0, {"@class": f"{_LAYERS}.CapsuleLayer"}, "no counterpart of CapsuleLayer"),
        ("lstm", 0, {"activationFn": {"SELU": {}}}, "cell cannot use SELU"),
        ("volume", 1, {"dilation": [2, 2, 2]}, "Layer 1 .Subsampling3DLayer.*dilation"),
        ("max-pooling", 0, {"activationFn": {"Softmax": {}}}, "softmax runs over columns"),
        ("max-pooling", 0, {"convolutionMode": "Causal"}, "Causal"),
        ("convolution-of-rows", 0, {"cnn2dDataFormat": "NHWC"}, "another axis"),
    ],
)
def test_what_would_change_the_output_is_refused_by_name(recorded, edited, name, position, settings, message):
    def change(top):
        top["confs"][position]["layer"].update(settings)
        for preprocessor in top["inputPreProcessors"].values():
            preprocessor["format"] = "NCHW"

    with pytest.raises(ModelFileError, match=message):
        lm.load(edited(recorded(name), change))
