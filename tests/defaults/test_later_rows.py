import numpy as np
import onnxruntime
import pandas as pd
import pytest

import lamella as lm
from lamella import defaults

DAYS = np.arange(1200)


def dated(y, **columns):
    return pd.DataFrame({"date": pd.Timestamp("2020-01-01") + pd.to_timedelta(DAYS, "D"), **columns, "y": y})


def trained(frame, members=2, **settings):
    data = lm.read_table(frame, target="y", **settings)
    return defaults.train_spec(defaults.recipe(data) | {"ensemble": members}, data).network


def noise(count):
    return np.random.default_rng(0).normal(size=(count, len(DAYS)))


@pytest.mark.parametrize("twin", [False, True])
def test_a_drift_that_does_not_last_is_not_carried_into_later_rows(twin):
    a, spells, error = noise(3)
    frame = dated(a + 1.5 * np.repeat(spells, 40)[: len(DAYS)] + error > 0, a=a)
    if twin:
        frame.insert(1, "shipped", frame.date + pd.Timedelta(days=2))
    loss, undated = (trained(own[:900], 8).evaluate(own[900:]).log_loss for own in (frame, frame[["a", "y"]]))
    assert loss < undated + 0.02


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("slope", [0.5, -0.2])
def test_a_trend_is_carried_on_with_its_seasons(slope, shuffled):
    a, error = noise(2)
    truth = 400 + slope * DAYS + 10 * a + 20 * np.sin(DAYS * 2 * np.pi / 365.25)
    frame = dated(truth + 3 * error, a=a)
    network = trained(frame[:800].sample(frac=1, random_state=0) if shuffled else frame[:800])
    assert np.abs(network.predict(frame[800:]) - truth[800:]).mean() < 3


def test_a_new_level_is_held():
    a, error = noise(2)
    frame = dated(a + 5 * (DAYS > 450) + error / 2, a=a)
    later = frame[900:].assign(date=frame.date[900:] + pd.Timedelta(days=3650))
    assert np.abs(trained(frame[:900]).predict(later) - (a[900:] + 5)).mean() < 0.5


def test_a_trend_and_a_floor_are_in_the_model_file_and_in_onnx(tmp_path):
    a, error = noise(2)
    frame = dated(400 - 0.5 * DAYS + 5 * a + error, a=a)
    network, data = trained(frame[:600]), frame[600:]
    answers = network.predict(data)
    assert np.abs(answers - np.maximum(data.y, 0)).max() < 8
    with pytest.warns(lm.LamellaWarning, match="Missing values"):
        assert np.isfinite(network.predict(data.assign(date=data.date.where(a[600:] > -2)))).all()
    network.save(tmp_path / "m.lamella")
    np.testing.assert_array_equal(lm.load(tmp_path / "m.lamella").predict(data), answers)
    network.save(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    feeds = {"date": data.date.to_numpy("datetime64[s]").astype(float), "a": data.a.to_numpy()}
    (exported,) = session.run(None, feeds)
    np.testing.assert_allclose(exported, answers, atol=1e-3)
    assert exported.min() == answers.min() == 0


def test_a_count_is_never_negative_until_a_target_is():
    a, b = noise(2)
    x, y = np.stack([a, b], axis=1)[:300], np.maximum(10 * a, 0).round()[:300]
    network = defaults.train(lm.Dataset(x, y), task="regress")
    assert network.predict(3 * x).min() == 0
    errors = network.predict(x) - y
    assert network.evaluate(x, y).mse == pytest.approx(np.mean(errors**2))
    network.set_learning_rate(0.01)
    network.fit(x, y - 20, epochs=5)
    assert network.predict(x).min() < -10
    assert defaults.train(lm.Dataset(x, y - 20), task="regress").predict(x).min() < -10


def test_a_forecast_of_a_count_is_never_negative():
    frame = pd.DataFrame({"stock": np.tile(np.arange(100.0, -1, -2), 3)})
    windows = lm.read_series(frame, target="stock", window=4, horizon=3)
    network = defaults.train(windows)
    assert network.blueprint.outputs[0].floor == 0 and network.predict(windows).min() >= 0
