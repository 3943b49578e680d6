import numpy as np
import pytest


def readings(count, seed):
    rng = np.random.default_rng(seed)
    load = rng.normal(size=count)
    follow = {name: (factor * load + rng.normal(0, 0.05, count)).round(3) for name, factor in FACTORS.items()}
    return follow | {
        "volts": np.full(count, 230.1),
        "mode": rng.choice(["auto", "manual"], count).astype("U9"),
    }


FACTORS = {"heat": 1, "noise": 2, "flow": -1, "speed": 3}


@pytest.fixture
def pumps(lamella, write):
    write("pumps.csv", readings(1500, 0))


def test_odd_rows_are_flagged_with_their_worst_column(lamella, pumps, write):
    assert "mode = auto" in lamella("train pumps.csv --task autoencode --epochs 15").out
    new = readings(1000, 1)
    new["flow"][0], new["volts"][1], new["mode"][2] = 50, 230.2, "off"
    write("new.csv", new)
    answers = lamella("predict pumps.lamella new.csv")
    assert list(answers.rows[0]) == ["reconstruction_error", "anomaly", "worst_column"]
    assert answers.column("worst_column")[:3] == ["flow", "volts", "mode"]
    flagged = np.array(answers.column("anomaly")) == "True"
    assert flagged[:3].all() and flagged[3:].mean() < 0.03
    threshold = lamella("inspect pumps.lamella --json").json["anomaly_threshold"]
    np.testing.assert_equal(flagged, np.array(answers.column("reconstruction_error", float)) > threshold)


def test_the_threshold_follows_the_false_alarms_and_never_the_users_test_set(lamella, pumps, write):
    write("broken.csv", readings(100, 1) | {"heat": np.full(100, 50.5)})
    write("new.csv", readings(1000, 2))
    lamella("train pumps.csv --model autoencoder --epochs 3 --test broken.csv --false-alarms 0.2")
    assert set(lamella("predict pumps.lamella broken.csv").column("anomaly")) == {"True"}
    assert 130 < lamella("predict pumps.lamella new.csv").column("anomaly").count("True") < 270


def test_without_held_out_rows_nothing_is_flagged(lamella, pumps):
    lamella("train pumps.csv --task autoencode --epochs 1 --holdout 0")
    answers = lamella("predict pumps.lamella pumps.csv")
    assert "anomaly" not in answers.rows[0] and "no threshold" in answers.err
