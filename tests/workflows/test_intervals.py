import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lamella as lm
from lamella.cli import main
from lamella.model.intervals import Errors, Intervals
from lamella.model.spread import Spread
from lamella.workflows.serving.question import Question
from lamella.workflows.serving.served import Served

VERSION_1 = Path(__file__).parents[1] / "formats" / "version1"


def table(rows, seed):
    """The noise is three times as large where `b` is high, and `b` has no part in the mean."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(-1, 1, (2, rows))
    return pd.DataFrame({"a": a, "b": b, "y": 20 + 5 * a + random.normal(size=rows) * np.where(b > 0, 3, 1)})


@pytest.fixture(scope="module")
def network():
    return lm.workflows.train(table(2000, 0), target="y", epochs=8, holdout=0, threads=1).network


def test_intervals_cover_their_share_and_are_wider_where_the_noise_is(network):
    new = table(5000, 1)
    found = lm.workflows.predict(network, new, interval=0.9)
    assert list(found.held) == ["prediction", "lower", "upper"]
    assert_allclose(found["prediction"], lm.workflows.predict(network, new)["prediction"])
    inside, width = (found["lower"] <= new.y) & (new.y <= found["upper"]), found["upper"] - found["lower"]
    assert 0.87 < inside.mean() < 0.93
    for side, deviation in ((new.b < -0.3, 1), (new.b > 0.3, 3)):
        assert width[side].mean() == pytest.approx(2 * 1.645 * deviation, rel=0.2)
    reported = lm.workflows.evaluate(network, new).metrics["interval"]
    assert reported == pytest.approx(
        {"level": 0.9, "coverage": inside.mean(), "width": width.mean()}, abs=1e-3
    )
    assert lm.workflows.evaluate(network, new, interval=0.5).metrics["coverage"] == pytest.approx(
        0.5, abs=0.05
    )


def test_intervals_cover_their_share_of_the_weight():
    def weighed(rows, seed):
        random = np.random.default_rng(seed)
        a, heavy = random.uniform(-1, 1, rows), random.random(rows) < 0.3
        noise = random.normal(size=rows) * np.where(heavy, 5, 1)
        return pd.DataFrame({"a": a, "w": np.where(heavy, 9.5, 0.5), "y": 50 + 5 * a + noise})

    trained = lm.workflows.train(weighed(3000, 0), target="y", weights="w", epochs=5, holdout=0, threads=1)
    found = lm.workflows.predict(trained.network, new := weighed(5000, 1), interval=0.9)
    inside = (found["lower"] <= new.y) & (new.y <= found["upper"])
    assert 0.87 < np.average(inside, weights=new.w) < 0.93


def test_the_command_and_the_server_give_the_same_ends(network, tmp_path):
    new, names = table(5, 2), [str(tmp_path / name) for name in ("m.lamella", "t.csv", "out.csv")]
    network.save(names[0])
    new.to_csv(names[1], index=False)
    assert not main(["predict", *names[:2], "--interval", "0.8", "--out", names[2]])
    written = pd.read_csv(names[2])
    body = json.dumps({"rows": new.to_dict("records")}).encode()
    reply = Served(network).answer(Question.of(body, "application/json", {"interval": "0.8"}, 10), 10)
    assert_allclose([reply[name] for name in ("predictions", "lower", "upper")], written.to_numpy().T, 1e-5)


def test_each_of_several_targets_is_covered():
    random = np.random.default_rng(0)
    a = random.normal(size=5000)
    rows = pd.DataFrame(
        {"a": a, "u": a + random.normal(size=5000), "v": 100 * a + random.exponential(30, 5000)}
    )
    network = lm.workflows.train(rows[:2000], target=["u", "v"], epochs=8, holdout=0, threads=1).network
    found, new = lm.workflows.predict(network, rows[2000:], interval=0.9), rows[2000:]
    for name in "uv":
        assert (
            0.87
            < np.mean((found[f"lower {name}"] <= new[name]) & (new[name] <= found[f"upper {name}"]))
            < 0.93
        )


def test_the_test_rows_have_no_part_in_the_intervals():
    notes = [
        lm.workflows.train(table(150, 0), target="y", test=table(50, seed), epochs=1).network.note(
            "intervals"
        )
        for seed in (1, 2)
    ]
    assert notes[0] and notes[0] == notes[1]


@pytest.mark.parametrize("kind", ["pictures", "text"])
def test_pictures_and_texts_have_intervals(kind):
    random = np.random.default_rng(0)
    y = random.uniform(0, 200, 300)
    if kind == "pictures":
        data = lm.Dataset(
            (y[:, None, None, None] + random.uniform(0, 50, (300, 8, 8, 1))).astype(np.uint8), y
        )
        settings = {"backbone": "none"}
    else:
        words = [f"it was {'very ' * int(own / 40)}good on day {at} of the trip" for at, own in enumerate(y)]
        data, settings = {"review": words, "y": y}, {"target": "y", "kinds": {"review": "text"}}
    network = lm.workflows.train(data, epochs=2, **settings).network
    found = lm.workflows.predict(network, data, interval=0.8)
    assert (found["lower"] >= 0).all() and (found["lower"] <= found["prediction"]).all()
    assert np.mean((found["lower"] <= y) & (y <= found["upper"])) > 0.55


def test_of_19_errors_the_least_and_the_greatest_bound_90_percent(network):
    errors = Errors(np.arange(-9.0, 10)[:, None], np.zeros((19, 1)), np.zeros((19, 0)))
    assert Intervals.fit(network.blueprint.inputs[0], errors, 1).highest == 0.9


def test_a_spread_finds_the_driver_among_noise():
    random = np.random.default_rng(0)
    drivers = random.uniform(size=(30, 4000))
    drivers[7, :500] = np.nan
    spread, _ = Spread.fit(
        drivers, np.abs(random.normal(size=4000)) * np.nan_to_num(1 + 3 * drivers[7], nan=8)
    )
    probes = np.full((30, 3), 0.5)
    probes[7] = 0.1, 0.9, np.nan
    assert_allclose(spread.at(probes), np.sqrt(2 / np.pi) * np.array([1.3, 3.7, 8]), rtol=0.15)


@pytest.mark.parametrize(
    ("level", "said"), [(90, "between 0 and 1"), (True, "between"), (0.99999, "up to 0.99")]
)
def test_a_level_that_cannot_be_had_is_refused(network, level, said):
    with pytest.raises(lm.LamellaError, match=said):
        lm.workflows.predict(network, table(5, 2), interval=level)


def test_a_model_without_a_record_of_its_errors_is_told_to_train_again(network):
    further = lm.Network.from_saved(network.saved())
    further.set_learning_rate(0.001)
    further.fit(lm.workflows.open_for(further, table(50, 3)), epochs=1)
    for model, source in (
        (further, table(5, 2)),
        (lm.load(VERSION_1 / "series.lamella"), VERSION_1 / "weather.csv"),
    ):
        with pytest.raises(lm.LamellaError, match="Train it again"):
            lm.workflows.predict(model, source, interval=0.9)
    with pytest.raises(lm.LamellaError, match="predicts numbers"):
        lm.workflows.predict(lm.load(VERSION_1 / "digits.lamella"), VERSION_1 / "pictures.npy", interval=0.9)
