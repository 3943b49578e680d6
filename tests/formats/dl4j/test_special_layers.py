"""Attention, volumes, frames and the like: what test_recorded.py does not already hold them to."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from dl4j_recordings import RECORDED, TOLERANCE, Recording, load, rewritten

import lamella as lm
from lamella.errors import LamellaWarning, ModelFileError
from lamella.formats.dl4j.arrays import Stream, array_bytes, read_vector

LATEST = RECORDED / "1.0.0-M2.1"


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("volume", (5, 6, 4, 2)),
        ("frames", (None, 5, 4, 2)),
        ("attention-self", (None, 3)),
        ("attention-recurrent", (7, 3)),
        ("local-1d", (7, 3)),
        ("local-2d", (5, 5, 2)),
    ],
)
def test_the_shape_of_the_input_is_read_off_the_layers(name, shape):
    assert load(LATEST / f"{name}.zip")[0].blueprint.inputs[0].shape == shape


def test_a_volume_whose_size_nothing_shows_is_asked_for():
    with pytest.raises(ModelFileError, match=r"\(depth, height, width, 2\)"):
        lm.load(LATEST / "volume-same.zip")


def test_a_volume_of_free_depth_has_dl4js_windows():
    recording = Recording(LATEST / "volume-same.zip")
    recording.check_answers(load(recording.path, input_shape=(None, 6, 4, 2))[0], recording.before)


@pytest.mark.parametrize(
    "name",
    [
        "attention-self",
        "attention-learned",
        "attention-recurrent",
        "local-1d",
        "local-2d",
        "volume",
        "zeros-last",
        "one-class",
    ],
)
def test_a_model_is_written_back_number_for_number(name, tmp_path, recwarn):
    recording = Recording(max(RECORDED.glob(f"*/{name}.zip"), key=lambda path: path.parent == LATEST))
    load(recording.path, input_shape=recording.shapes())[0].save(tmp_path / "model.zip")
    theirs, ours = (
        zipfile.ZipFile(path).read("coefficients.bin") for path in (recording.path, tmp_path / "model.zip")
    )
    np.testing.assert_array_equal(read_vector(ours, "").ravel(), read_vector(theirs, "").ravel())


def test_the_latest_release_doubles_the_gradient_of_an_attention_layer():
    """Adam takes the same steps with half the gradient, if its moments and its eps are scaled to suit."""
    recording = Recording(LATEST / "attention-first.zip")
    saved = load(recording.path)[0].saved()
    for name, moment in saved.moments.items():
        moment /= 1 if name.startswith("1.") else 2 if name.endswith(":mean") else 4
    spec = saved.blueprint.spec
    spec = spec.with_layers({"0": spec.layers[0].replace(updater=lm.Adam(0.01, eps=0.5e-4))})
    net = lm.Network.from_saved(replace(saved, blueprint=replace(saved.blueprint, spec=spec)))
    np.testing.assert_allclose(recording.train(net), recording.scores, **TOLERANCE)


def test_the_order_of_a_locally_connected_layer_of_an_unknown_release_is_not_guessed(tmp_path):
    recording = Recording(LATEST / "local-2d.zip")
    path = rewritten(
        recording.path,
        tmp_path / "m1.zip",
        coefficients=lambda data: array_bytes(Stream(data, "").array()[None]),
    )
    with pytest.raises(ModelFileError, match="Name the release"):
        lm.load(path)
    recording.check_answers(lm.load(path, release="M1.1"), recording.before)
    assert not lm.load(path, release="beta7").blueprint.spec.layers[0].by_columns
    with pytest.warns(LamellaWarning, match="1.0.0-M1 or later"):
        lm.load(recording.path).save(tmp_path / "back.zip")


def test_steps_of_zeros_train_as_if_they_were_not_there():
    """DL4J's own gradient is no guide here, since it ignores the mask."""
    rng = np.random.default_rng(0)
    whole, y = [rng.normal(size=(steps, 3)) for steps in (2, 5, 3, 4)], [0, 1, 1, 0]
    padded = np.array([np.pad(x, [(n % 2, 6 - len(x) - n % 2), (0, 0)]) for n, x in enumerate(whole)])
    plain, masked = (
        lm.Network([lm.Bidirectional(cell(3, peepholes=True)), lm.Output(2)], updater=lm.Sgd(0.5))
        for cell in (lm.LSTM, lm.MaskedLSTM)
    )
    np.testing.assert_allclose(
        masked.fit(padded, y, epochs=8).scores, plain.fit(whole, y, epochs=8).scores, **TOLERANCE
    )


def test_a_stack_that_is_not_undone_is_refused(edited):
    def halves(top):
        top["vertices"]["a"]["stackSize"] = 2

    with pytest.raises(ModelFileError, match="Layer a .UnstackVertex.*same parts"):
        lm.load(edited(LATEST / "stacked.zip", halves))


@pytest.mark.parametrize(
    ("body", "shape", "message"),
    [
        ([lm.MultiHeadAttention(1)], (5, 3), "no biases"),
        ([lm.MultiHeadAttention(1, 2, 3, bias=False)], (5, 3), "same size as its keys"),
        ([lm.LocallyConnected2D(2, 2)], (4, 4, 1), "by_columns"),
        ([lm.LocallyConnected1D(2, 2, activation="leaky_relu")], (4, 1), "not leaky_relu"),
        ([lm.Conv3D(2, 3, 2, "same"), lm.GlobalAvgPool()], (None, 4, 4, 1), "windows differently"),
        ([lm.Conv3D(2, 2), lm.TimeDistributed(lm.Dense(2))], (4, 4, 4, 1), "both as a volume"),
        ([lm.TimeDistributed([lm.Conv2D(2, 2), lm.Flatten()]), lm.LSTM(2)], (4, 4, 4, 1), "another order"),
        ([lm.TimeDistributed(lm.Conv2D(2, 2)), lm.GlobalAvgPool()], (4, 4, 4, 1), "cannot give it its input"),
    ],
)
def test_what_dl4j_cannot_express_is_refused_by_name(body, shape, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        lm.Network([*body, lm.Output(2)], input_shape=shape).save(tmp_path / "model.zip")
