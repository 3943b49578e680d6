"""Files of format version 1 must open for ever. If a test here fails, change the code and never the files."""

import json
import shutil

import frozen_models as frozen
import later_models as later
import numpy as np
import pytest
from dl4j_recordings import Recording
from frozen_models import TRAINED, VERSION_1
from PIL import Image
from plain_reader import PlainModel
from same import assert_same_state

import lamella as lm
from lamella import defaults, workflows

EXPECTED = dict(np.load(VERSION_1 / "expected.npz"))
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def opened(name):
    return lm.load(VERSION_1 / f"{name}.lamella")


def group(prefix):
    return {key.removeprefix(prefix): array for key, array in EXPECTED.items() if key.startswith(prefix)}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return frozen.sources(VERSION_1, tmp_path_factory.mktemp("sources"))


@pytest.mark.parametrize("name", TRAINED)
def test_a_model_answers_from_raw_files(name, paths):
    net, new = opened(name), paths[TRAINED[name][1]]
    output = net.output(workflows.open_for(net, new, targets=False))
    np.testing.assert_allclose(output, EXPECTED[f"{name}.output"], **CLOSE)
    if (answers := EXPECTED.get(f"{name}.answers")) is not None:
        predicted = workflows.predict(net, new).columns["prediction"]
        if answers.dtype.kind == "f":
            np.testing.assert_allclose(predicted, answers[:, 0], **CLOSE)
        else:
            np.testing.assert_array_equal(predicted, answers)


@pytest.mark.parametrize("name", TRAINED)
def test_another_program_reads_it_alike(name, paths):
    plain = PlainModel(VERSION_1 / f"{name}.lamella")
    outputs = [plain.output(x) for x in frozen.plain_examples(plain, paths[TRAINED[name][1]])]
    np.testing.assert_allclose(outputs, EXPECTED[f"{name}.output"], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", TRAINED)
def test_a_model_trains_on(name, paths):
    net = opened(name)
    scores = frozen.trained_on(net, *frozen.training_data(net, paths[TRAINED[name][0]]))
    np.testing.assert_allclose(scores, EXPECTED[f"{name}.scores"], **CLOSE)


@pytest.mark.parametrize("name", [*TRAINED, "digits", "imported", "layers", "checkpoint", "ensemble"])
def test_saving_it_again_loses_nothing(name, tmp_path):
    (net := opened(name)).save(tmp_path / "again.lamella")
    assert_same_state(again := lm.load(tmp_path / "again.lamella"), net)
    np.testing.assert_equal(*({k: vars(x) for k, x in one.saved().notes.items()} for one in (again, net)))


def test_a_model_remembers_its_training(paths):
    facts = workflows.inspect(net := opened("default")).to_mapping()
    assert (facts["training_examples"], facts["metrics"]["examples"]) == (96, 24)
    assert workflows.evaluate(net, paths["orders.csv"]).training_share == pytest.approx(0.8, abs=0.1)


def test_an_autoencoder_keeps_its_threshold(paths):
    net, plain = opened("autoencoder"), PlainModel(VERSION_1 / "autoencoder.lamella")
    found = workflows.find_anomalies(net, workflows.open_for(net, paths["new-orders.csv"]))
    assert found.threshold == plain.manifest["notes"]["anomaly threshold"]["error"]


def test_a_model_of_digits_still_redraws_dark_ink_on_paper(tmp_path):
    net, x, expected = opened("digits"), EXPECTED["digits.x"], EXPECTED["digits.output"]
    np.testing.assert_allclose(net.output(x), expected, **CLOSE)
    surest = expected.max(axis=1).argmax()
    Image.fromarray(255 - x[surest, ..., 0]).resize((112, 112)).save(tmp_path / "ink.png")
    assert workflows.predict(net, tmp_path / "ink.png").columns["prediction"] == expected[surest].argmax()


def test_an_imported_model_still_follows_dl4j():
    net, recording = opened("imported"), Recording(frozen.IMPORTED)
    assert net.classes == ("a", "b", "c") and net.blueprint.inputs[0].unstated
    recording.check_answers(net, recording.before)
    np.testing.assert_allclose(recording.train(net), recording.scores, **CLOSE)


def test_every_layer_updater_and_schedule_keeps_its_meaning():
    net, x = opened("layers"), group("layers.x.")
    for key, output in net.output(x).items():
        np.testing.assert_allclose(output, EXPECTED[f"layers.output.{key}"], **CLOSE)
    np.testing.assert_allclose(
        frozen.trained_on(net, x, group("layers.y.")), EXPECTED["layers.scores"], **CLOSE
    )
    for key, output in net.output(x).items():
        np.testing.assert_allclose(output, EXPECTED[f"layers.after.{key}"], **CLOSE)


def test_a_checkpoint_resumes():
    net, data = opened("checkpoint"), frozen.numbers()
    assert net.step == 6
    net.fit(data, **frozen.resumable(resume=True))
    np.testing.assert_allclose(net.output(data.x), EXPECTED["checkpoint.output"], **CLOSE)


def test_an_ensembles_checkpoint_resumes(tmp_path):
    path, data = shutil.copy(VERSION_1 / "ensemble.lamella", tmp_path), frozen.numbers()
    trained = defaults.train_spec(frozen.ENSEMBLE, data, checkpoint=path, resume=True)
    assert 0 < trained.histories[0].first_step < trained.network.step
    np.testing.assert_allclose(trained.network.output(data.x), EXPECTED["ensemble.output"], **CLOSE)


@pytest.mark.parametrize("name", later.MODELS)
def test_a_model_of_a_later_kind_answers_as_it_did(name):
    output = lm.load(later.FOLDER / f"{name}.lamella").output(later.MODELS[name][1])
    np.testing.assert_allclose(output, np.load(later.FOLDER / f"{name}.npy"), **CLOSE)


@pytest.mark.parametrize("folder", [VERSION_1, later.FOLDER], ids=["first", "later"])
def test_no_stored_name_has_gone(folder):
    """More may come: a new field needs a default that does what files without it have always done."""
    now, then = frozen.stored_names(), json.loads((folder / "names.json").read_text())
    assert [(title, name) for title, names in then.items() for name in names if name not in now[title]] == []


def test_the_fixture_of_every_layer_has_them_all():
    text = json.dumps(opened("layers").spec)
    for family, _, kind in (
        title.partition(" ") for title in json.loads((VERSION_1 / "names.json").read_text())
    ):
        assert family not in ("layer", "updater", "schedule", "clip") or f'"type": "{kind}' in text
