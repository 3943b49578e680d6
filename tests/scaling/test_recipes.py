"""Every kind of default training on the JAX engine, with a GPU's programs, against the native engine."""

import numpy as np
import pytest
from clips import sliding_folder
from pretrained_models import photo_folder, timm_folder
from reviews import reviews, with_price

import lamella as lm
from lamella import workflows
from lamella.engines.jax import runtime
from lamella.engines.jax.device import DeviceEngine

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 240))
TABLE = {"a": A, "b": np.where(A > 1.5, np.nan, B), "town": RANDOM.choice(["Ayr", "Bath", "Crewe"], 240)}
SERIES = {
    "day": np.arange("2024-01-01", 240, dtype="M8[D]"),
    "sold": 9 + np.sin(np.arange(240) * 0.9) + A / 9,
}


def photos(folder):
    return photo_folder(folder / "photos")


def backbone(folder):
    return timm_folder(folder / "tiny", "mobilenetv3_small_050")


def slow(*case, id):
    return pytest.param(*case, id=id, marks=pytest.mark.slow)


CASES = [
    slow(TABLE | {"y": np.where(A + B > 0, "up", "down")}, {"target": "y"}, id="classes"),
    slow(TABLE | {"y": A * B}, {"target": "y"}, id="quantities"),
    pytest.param(TABLE, {"task": "autoencode"}, id="anomalies"),
    slow(with_price(), {"target": "label"}, id="text and columns"),
    slow(reviews(), {"target": "label", "model": "text_cnn"}, id="text cnn"),
    slow(reviews(), {"target": "label", "model": "transformer"}, id="attention"),
    slow(
        TABLE | {"run": np.arange(240) // 6, "y": np.arange(240) // 6 % 2},
        {"target": "y", "id": "run"},
        id="runs",
    ),
    slow(SERIES, {"target": "sold", "horizon": 3}, id="forecast"),
    slow("digits", {}, id="pictures"),
    slow(lambda folder: sliding_folder(folder / "clips"), {"backbone": "none"}, id="clips"),
    slow(photos, {"backbone": backbone}, id="pretrained"),
    slow(photos, {"backbone": backbone, "fine_tune": True}, id="fine-tuning"),
]


@pytest.mark.parametrize(("data", "settings"), CASES)
def test_a_default_training_runs_and_its_model_answers_alike_on_both_engines(
    data, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(runtime, "is_accelerator", lambda device: True)
    data, *values = (own(tmp_path) if callable(own) else own for own in (data, *settings.values()))
    settings = dict(zip(settings, values, strict=True)) | {"epochs": 2, "threads": 1}
    ours, native = (workflows.train(data, engine=engine, **settings) for engine in ("jax", "native"))
    assert isinstance(ours.network._model.engine, DeviceEngine)
    assert ours.network.step == native.network.step > 0
    answers = ours.network.output(ours.test)
    np.testing.assert_allclose(
        answers, lm.Network.from_saved(ours.network.saved()).output(ours.test), atol=1e-4
    )
    # Rounding grows from step to step, so two trainings agree less closely than two forward passes.
    assert np.abs(answers - native.network.output(ours.test)).mean() < 0.01
