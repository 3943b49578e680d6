"""Training on clips, and all that is done with such a model."""

import json

import numpy as np
import onnxruntime
import pytest
from clips import counting, lamps_folder, panning, sliding, sliding_folder, write
from numpy.testing import assert_allclose, assert_array_equal
from pretrained_models import timm_folder

import lamella as lm
from lamella.data.dataset import changed
from lamella.errors import DataError, ShapeError, SpecError
from lamella.model import pieces
from lamella.workflows import backbones
from lamella.workflows.serving.question import Question
from lamella.workflows.serving.served import Served

DIRECTIONS = ("left", "right")


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = sliding_folder(tmp_path_factory.mktemp("slides"), 15)
    return folder, lm.workflows.train(folder, epochs=30, threads=1)


@pytest.fixture(scope="module")
def lamps(tmp_path_factory):
    folder = lamps_folder(tmp_path_factory.mktemp("lamps"))
    return folder, lm.workflows.train(folder, epochs=30, threads=1)


@pytest.fixture(scope="module")
def mobilenet(tmp_path_factory):
    return timm_folder(tmp_path_factory.mktemp("hub"), "mobilenetv3_small_100")


@pytest.fixture(scope="module")
def pans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pans")
    for seed in range(24):
        write(folder / DIRECTIONS[seed % 2] / f"{seed}.mp4", panning(seed, DIRECTIONS[seed % 2]))
    return folder


def test_the_default_network_learns_left_from_right(slides, tmp_path):
    slides[1].network.save(tmp_path / "m.lamella")
    new, network = sliding_folder(tmp_path / "new", 10, seed=1), lm.load(tmp_path / "m.lamella")
    assert lm.workflows.evaluate(network, new).metrics["accuracy"] >= 0.95
    answers = lm.workflows.predict(network, new / "left" / "0.mp4", new / "right" / "2.mp4")
    assert answers["prediction"].tolist() == list(DIRECTIONS) and answers["file"][1].endswith("right/2.mp4")
    assert network.predict(new / "right" / "2.mp4").tolist() == ["right"]


@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_an_array_of_clips_has_a_recipe(scale):
    generator, y = np.random.default_rng(0), np.array(DIRECTIONS * 30)
    x = np.stack([sliding(generator, direction) for direction in y]) * scale
    network = lm.defaults.train(lm.Dataset(x[:28], y[:28]), threads=1)
    assert network.evaluate(x[28:], y[28:]).accuracy >= 0.95


def test_an_array_of_clips_with_a_class_for_each_frame():
    y = np.random.default_rng(0).integers(2, size=(8, 5))
    x = np.broadcast_to((200 * y).astype(np.uint8)[..., None, None, None], (8, 5, 6, 6, 1))
    assert_array_equal(lm.defaults.train(lm.Dataset(x, y), threads=1).predict(x), y)


def test_each_frame_is_answered_with_its_time(lamps, tmp_path):
    folder = lamps_folder(tmp_path, 2, seed=1)
    answers = lm.workflows.predict(lamps[1].network, folder)
    assert list(answers.columns) == ["prediction", "p(off)", "p(on)", "file", "frame", "time"]
    assert answers["prediction"].tolist() == [
        *(folder / "0.txt").read_text().split(),
        *(folder / "1.txt").read_text().split(),
    ]
    assert answers["frame"].tolist() == [*range(6), *range(7)] and answers.notices == ()
    assert_allclose(answers["time"], answers["frame"] / 10)
    assert lm.workflows.evaluate(lamps[1].network, folder / "1.mp4").metrics["accuracy"] == 1
    (folder / "1.txt").unlink()
    with pytest.raises(DataError, match="no labels for the frames of 1 clip"):
        lm.workflows.evaluate(lamps[1].network, folder)


def test_a_quantity_for_each_frame_and_a_test_folder(tmp_path):
    for name, count in {"train/a": 20, "train/b": 30, "test/c": 25}.items():
        write(tmp_path / f"{name}.mp4", counting(count, (8, 8)))
        (tmp_path / f"{name}.txt").write_text("\n".join(str(at / 4) for at in range(count)))
    result = lm.workflows.train(tmp_path, start=1, step=2, threads=1)
    answers = lm.workflows.predict(result.network, tmp_path / "test")
    assert result.metrics["r2"] > 0.9 and answers["frame"].tolist() == list(range(1, 25, 2))
    assert_allclose(answers["prediction"], answers["frame"] / 4, atol=1)


@pytest.mark.parametrize("kind", ["slides", "lamps"])
def test_the_report_the_server_and_onnx(request, kind, tmp_path):
    folder, result = request.getfixturevalue(kind)
    network, path = result.network, next(folder.rglob("0.mp4"))
    lm.report.Report(network, result.test).save(tmp_path / "report.html")
    assert "Accuracy" in (tmp_path / "report.html").read_text()
    expected = lm.workflows.predict(network, path)
    reply = Served(network).answer(Question.of(path.read_bytes(), "video/mp4", {}, 10), 10)
    assert np.ravel(reply["predictions"]).tolist() == expected["prediction"].tolist()
    if kind == "lamps":
        assert json.loads(json.dumps(reply))["examples"]["time"] == [expected["time"].tolist()]
    network.save(tmp_path / "m.onnx")
    x = lm.workflows.open_for(network, path).x
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert_allclose(session.run(["output"], {"input": np.float32(x)})[0], network.output(x), atol=1e-4)


def test_training_clips_are_recognised(slides):
    assert lm.workflows.evaluate(slides[1].network, slides[1].train).training_share == 1


def test_brighter_clips_have_drifted(slides):
    network, data = slides[1].network, lm.read_videos(slides[0])
    assert not lm.workflows.drift(network, data).drifted
    assert "brightness" in lm.workflows.drift(network, data.replace(x=np.maximum(data.x, 120))).drifted


def test_frames_that_were_chosen_in_another_way_are_refused(slides):
    folder, result = slides
    with pytest.raises(ShapeError, match="chosen in another way"):
        result.network.predict(lm.read_videos(folder, step=1))
    with pytest.raises(ShapeError, match=r"takes clips of shape \(time, 16, 16, 3\)"):
        result.network.predict(lm.read_videos(folder, size=8))


def test_footage_gets_a_backbone_and_motion_is_still_learned(pans, slides, mobilenet, monkeypatch, tmp_path):
    monkeypatch.setattr(backbones, "FOR_PICTURES", str(mobilenet))
    result = lm.workflows.train(pans, holdout=0.4, threads=1, out=tmp_path / "m.lamella")
    assert result.setup.method.backbone and result.metrics["accuracy"] == 1
    assert lm.workflows.evaluate(lm.load(tmp_path / "m.lamella"), pans).metrics["accuracy"] == 1
    again = lm.workflows.train(pans, holdout=0.4, threads=1, spec=result.setup.spec)
    assert again.metrics == result.metrics
    assert slides[1].setup.method.backbone is None

    # Its features are the picture network's, frame by frame.
    clip, pictures = result.test[:1], lm.zoo.pretrained(mobilenet)
    expected = pictures.activations(clip.x[0], pictures.note("backbone")["features"])
    assert_allclose(result.network.activations(clip, "frames")[0], expected.reshape(6, -1), atol=1e-4)


def test_fine_tuning_changes_only_the_last_blocks(pans, mobilenet):
    result = lm.workflows.train(pans, backbone=mobilenet, fine_tune=True, frames=2, epochs=1, threads=1)
    before, after = lm.zoo.pretrained(mobilenet).params, result.network.params
    same = [np.array_equal(x, after[f"frames.{name}"]) for name, x in before.items() if x.ndim == 4]
    assert same[0] and not all(same)


def test_without_the_backbone_footage_trains_from_scratch(pans, monkeypatch, tmp_path):
    monkeypatch.setattr(backbones, "FOR_PICTURES", str(tmp_path / "absent" / "net.lamella"))
    assert "Training from scratch" in lm.workflows.prepare(pans).notices[0]


def test_a_backbone_is_refused_for_labelled_frames(lamps, mobilenet):
    with pytest.raises(SpecError, match="not for each frame"):
        lm.workflows.prepare(lamps[0], backbone=mobilenet)


@pytest.mark.parametrize("buffer", [2, 4])
def test_truncation_is_the_same_on_a_stream(lamps, buffer):
    data, params = lm.read_videos(lamps[0]), []
    for rows in (data, changed(data, buffer=buffer)):
        network = lm.Network([lm.Motion(), lm.LSTM(3, sequences=True), lm.Output()], threads=1)
        network.fit(rows, epochs=2, batch_size=2, shuffle=False, truncate=4)
        params.append((network.step, network.params))
    np.testing.assert_equal(*params)


def test_long_clips_are_answered_in_pieces_as_they_are_whole(monkeypatch):
    monkeypatch.setattr(pieces, "_VALUES_IN_A_PIECE", 1)
    x, lengths = np.random.default_rng(0).random((3, 21, 6, 6, 1), np.float32), np.array([21, 8, 13])
    layers = [lm.Motion(), lm.LSTM(3, sequences=True), lm.GRU(2, sequences=True)]
    data, network = lm.Dataset(x, lengths=lengths), lm.Network(layers)
    whole = lm.Network([*layers, lm.Pad1D(0)]).output(data)  # That layer needs whole sequences.
    assert_allclose(network.output(data), whole, atol=1e-6)
    assert [key[1] for key in network._model._remembered if key[0] == "pieces"] == [(("input", 8),)]


def test_motion_has_the_sign_of_the_move_and_carries_on_between_pieces():
    x = np.stack([panning(0, "right"), panning(0, "left"), panning(0, "left").transpose(0, 2, 1, 3)]) / 255
    network = lm.Network([lm.Motion()])
    output = network.output(x)
    right, down, _ = output[:, 1:].reshape(3, -1, 3).mean(1).T
    assert output.shape == (3, 6, 48) and not output[:, 0].any()
    assert right[0] < -0.4 and right[1] > 0.4 and down[2] > 0.4
    stepper = network.stepper()
    assert_allclose(np.hstack([stepper(x[:, :1]), stepper(x[:, 1:4]), stepper(x[:, 4:])]), output, atol=1e-5)


def test_going_on_with_other_labels_of_frames_keeps_the_classes(lamps, tmp_path):
    old, folder = lamps[1].network, lamps_folder(tmp_path)
    for path in folder.glob("*.txt"):
        path.write_text(path.read_text().replace(old.classes[0], "zero"))
    new = lm.workflows.train(folder, start_from=old, epochs=1, threads=1).network
    assert new.classes == (*old.classes, "zero")
