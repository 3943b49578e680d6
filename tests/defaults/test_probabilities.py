import numpy as np
import onnxruntime
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

import lamella as lm
from lamella import defaults, workflows
from lamella.fitting.calibration import temperature


def noisy(rows, seed=0):
    """Classes that the first column decides only in part, so that a network which memorises is too sure."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 20)).astype(np.float32)
    return lm.Dataset(x, (x[:, 0] + random.normal(size=rows) > 0).astype(int), (0, 1))


def spec(loss="cross_entropy", **fit):
    return {
        "layers": [{"type": "dense", "units": 64}, {"type": "output", "loss": loss}],
        "updater": {"type": "adam", "lr": 0.02},
        "fit": {"epochs": 20, "validation": 0.4, "calibrate": True, **fit},
    }


def test_the_temperature_has_the_least_log_loss():
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 4)) * 2
    target = random.multinomial(1, softmax(logits / 3, axis=1))
    best = minimize_scalar(lambda t: -(log_softmax(logits / t, axis=1) * target).sum(), bounds=(1, 9)).x
    assert temperature(logits, target, np.ones(len(logits))) == pytest.approx(best, rel=2e-3)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits, target = np.tile([0.0, 1.0], (9, 1)), np.tile([0, 1], (9, 1))
    sure = softmax(logits[0] / temperature(logits, target, np.ones(9)))[1]
    assert sure == pytest.approx(1 - 0.05 / 2, abs=1e-3)


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
@pytest.mark.parametrize("members", [1, 2])
def test_calibration_mends_probabilities(loss, members):
    train, test = noisy(800), noisy(4000, seed=1)
    plain, calibrated = (
        defaults.train_spec(spec(loss, calibrate=on) | {"ensemble": members}, train).network
        for on in (False, True)
    )
    before, after = (network.evaluate(test).metrics["calibration_error"] for network in (plain, calibrated))
    assert after < 0.07 and before > 0.1
    if members == 1:
        np.testing.assert_array_equal(plain.predict(test), calibrated.predict(test))


def test_default_digits_are_calibrated():
    train, test = lm.datasets.digits()
    metrics = defaults.train(train).evaluate(test).metrics
    assert metrics["calibration_error"] < 0.02 and metrics["accuracy"] > 0.985


class Interrupt(lm.Listener):
    every = 70

    def on_step(self, run):
        raise KeyboardInterrupt


@pytest.mark.parametrize("members", [1, 2])
def test_every_way_to_train_gives_the_same_calibrated_model(members, tmp_path):
    data, own, path = noisy(300), spec() | {"ensemble": members}, tmp_path / "checkpoint"
    expected = defaults.train_spec(own, data).network.output(data)
    network = lm.Network.from_spec(own)
    network.fit(data)
    np.testing.assert_array_equal(network.output(data), expected)
    with pytest.raises(KeyboardInterrupt):
        defaults.train_spec(own, data, checkpoint=path, listeners=[Interrupt()])
    for _ in ("from the middle", "from the end"):
        resumed = defaults.train_spec(own, data, checkpoint=path, resume=True).network
        np.testing.assert_array_equal(resumed.output(data), expected)


def test_a_calibrated_model_exports(tmp_path):
    data = noisy(300)
    network = defaults.train_spec(spec(), data).network
    network.save(tmp_path / "m.zip")
    network.save(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for found in (lm.load(tmp_path / "m.zip").output(data.x), session.run(None, {"input": data.x})[0]):
        np.testing.assert_allclose(found, network.output(data), atol=1e-5)


def test_a_threshold_and_a_temperature_share_their_rows():
    result = workflows.train(noisy(400), spec=spec(), threshold="f1", batch_size=16)
    assert result.network.step == 20 * len(result.train) // 16


def test_a_checkpoint_of_the_first_edition_ends_as_it_would_have(tmp_path):
    data, path = noisy(300), tmp_path / "checkpoint"
    then = spec(validation=None, calibrate=False)
    with pytest.raises(KeyboardInterrupt):
        defaults.train_spec(then, data, checkpoint=path, listeners=[Interrupt()])
    with pytest.raises(lm.SpecError, match="had validation = None"):
        defaults.train_spec(spec(), data, resume=path)
    saved = lm.load(path).saved()
    del saved.notes["unfinished/Identity/0"].data["edition"]
    lm.Network.from_saved(saved).save(path)
    expected = defaults.train_spec(then, data).network.output(data)
    for _ in ("from the middle", "from the end"):
        resumed = defaults.train_spec(spec(), data, checkpoint=path, resume=True).network
        np.testing.assert_array_equal(resumed.output(data), expected)


@pytest.mark.parametrize(
    ("own", "message"), [(spec("mse"), "needs an Output"), (spec(validation=None), "calibrate needs rows")]
)
def test_calibration_that_cannot_be_done_is_refused(own, message):
    with pytest.raises(lm.SpecError, match=message):
        lm.Network.from_spec(own)
