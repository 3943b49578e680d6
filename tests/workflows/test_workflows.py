import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lamella as lm
from lamella import workflows
from lamella.workflows.division import learned_from

SPEC = {
    "layers": [{"type": "dense", "units": 8}, {"type": "output"}],
    "updater": {"type": "adam", "lr": 0.02},
    "fit": {"epochs": 10},
}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200))
    columns = {"day": np.arange(200) * 1.5, "a": a, "b": b, "town": rng.choice(["Bern", "Oslo"], 200)}
    return pd.DataFrame(columns | {"label": np.where(a > b, "up", "down")})


def test_frames_of_every_kind_go_from_training_to_answers(frame, tmp_path):
    result = workflows.train(frame, spec=SPEC, drop="day", out=tmp_path / "m.lamella")
    assert (len(result.train), len(result.test), result.description["target"]) == (160, 40, "label")
    assert result.metrics["accuracy"] > 0.9 and str(result).startswith("Accuracy")
    assert json.loads(json.dumps(result.to_mapping()))["model"] == str(tmp_path / "m.lamella")
    net = lm.load(result.path)
    for source in (frame, pl.from_pandas(frame), pa.table(frame)):
        answers = workflows.predict(net, source, keep="town")
        assert answers["prediction"].tolist() == result.network.predict(frame).tolist()
        assert pd.DataFrame(answers.columns)["town"].tolist() == frame["town"].tolist()
    assert workflows.evaluate(net, result.test).training_share == 0
    assert workflows.evaluate(net, result.train).training_share == 1


def test_held_out_rows_leave_no_trace_in_the_model(frame):
    changed = frame.copy()
    changed.loc[160:, ["a", "b", "town"]] = [1e3, np.nan, "Aarhus"]
    changed.loc[190:, "label"] = "aside"
    first, second = (workflows.train(table, spec=SPEC, time="day") for table in (frame, changed))
    assert first.network.blueprint == second.network.blueprint
    np.testing.assert_equal(first.network.params, second.network.params)
    assert "The model does not know 'aside'" in str(second)
    assert "40 in 'town'" in " ".join(workflows.predict(second.network, changed).notices)


def test_padding_is_not_taken_for_a_category():
    steps = {
        "trip": list("aabccdd"),
        "road": ["paved", "paved", "track", "lane", "paved", "", "track"],
        "label": "x",
    }
    data = lm.read_sequences(pd.DataFrame(steps), id="trip", kinds={"road": "category"})
    train, _, test = learned_from(data[:2], None, data[2:])
    assert train.schema.features[0].categories == ("paved", "track")
    np.testing.assert_equal(train.x[..., 0], [[0, 0], [1, 0]])
    np.testing.assert_equal(test.x[..., 0], [[-1, 0], [np.nan, 1]])


def test_each_fold_fits_its_own_preprocessing(frame):
    data, means = lm.read_table(frame, drop="day"), []

    class Watcher:
        def on_start(self, run):
            means.append(run.network.blueprint.inputs[0].encoding.scaling.shift)

    result = workflows.cross_validate(data, 4, spec=SPEC, listeners=[Watcher()])
    np.testing.assert_allclose(means, [rest.x[:, :2].mean(axis=0) for rest, _ in data.folds(4)], atol=1e-6)
    accuracies = [fold.accuracy for fold in result.folds]
    assert result.metrics["examples"] == 200 and result.metrics["accuracy"] == pytest.approx(
        sum(accuracies) / 4
    )
    assert result.metrics["deviation"]["accuracy"] == pytest.approx(pd.Series(accuracies).std())


def test_a_setup_can_be_looked_at_before_it_is_trained(frame):
    setup = workflows.prepare(frame, spec=SPEC, epochs=1, holdout=0.5)
    assert "100 to train on" in str(setup) and workflows.train(setup).network.step == 4
    with pytest.raises(lm.SpecError, match="prepare"):
        workflows.train(setup, epochs=2)
    with pytest.raises(lm.DataError, match="Did you mean 'epochs'"):
        workflows.train(frame, epoch=2)


def test_an_interrupted_run_resumes_to_the_same_bits(frame, tmp_path):
    class Interrupts:
        def on_pause(self, run):
            if run.epoch >= 3:
                raise KeyboardInterrupt

        def on_epoch(self, run):
            pass

    settings = {"spec": SPEC, "drop": "day", "threshold": "f1", "out": tmp_path / "m"}
    with pytest.raises(KeyboardInterrupt):
        workflows.train(frame, listeners=[Interrupts()], **settings)
    resumed, whole = (workflows.train(frame, resume=resume, **settings) for resume in (True, False))
    assert resumed.history.first_step == 3 * 4 and resumed.metrics == whole.metrics
    np.testing.assert_equal(resumed.network.params, whole.network.params)


@pytest.fixture
def autoencoder():
    """It gives back the mean, so its errors can be worked out by hand. The last column is constant."""
    x = np.array([[1, 10, 5], [3, 30, 5]], np.float32)
    net = lm.Network([lm.Output(3, "mse")], preprocess=lm.Standardize())
    net.fit(x, x, epochs=0)
    net.set_params({"0.weight": np.zeros((3, 3))})
    return net


def test_errors_thresholds_and_worst_columns_by_hand(autoencoder, tmp_path):
    held_out = np.array([[2 + step, 20, 5] for step in range(1, 10)], np.float32)
    workflows.with_anomaly_threshold(autoencoder, held_out, 0.25).save(tmp_path / "m")
    found = workflows.find_anomalies(
        lm.load(tmp_path / "m"), np.array([[5, 20, 5], [2, 110, 5], [2, 20, 5.01]])
    )
    assert found.threshold == pytest.approx(
        8**2 / 3
    )  # The 8th of 9, as 8 is the first whole number past 10 * 0.75.
    np.testing.assert_allclose(found.error, [9 / 3, 81 / 3, 1 + 64 / 3], rtol=1e-6)
    assert found.flagged.tolist() == [False, True, True]
    assert found.worst_column.tolist() == ["column 0", "column 1", "column 2"]


def test_a_wild_value_is_flagged_even_if_the_network_copies_it():
    x = np.random.default_rng(0).normal(size=(2000, 20)).astype(np.float32)
    net = lm.Network([lm.Output(20, "mse")], preprocess=lm.Standardize())
    net.fit(x, x, epochs=0)
    net.set_params({"0.weight": np.diag([1.0] * 10 + [0.0] * 10)})
    net = workflows.with_anomaly_threshold(net, x[:200], trained_on=x[200:1000])
    found = workflows.find_anomalies(net, 6 * np.eye(20))
    assert found.flagged.all() and found.worst_column.tolist() == [f"column {i}" for i in range(20)]
    assert workflows.find_anomalies(net, x[1000:]).flagged.mean() < 0.03


def test_a_threshold_lapses_when_training_goes_on(autoencoder):
    x = np.array([[1, 20, 5], [4, 20, 5]], np.float32)
    net = workflows.with_anomaly_threshold(autoencoder, x)
    net.fit(x, x)
    with pytest.raises(lm.SpecError, match="no anomaly threshold"):
        _ = workflows.find_anomalies(net, x).flagged


def test_a_sequences_error_is_the_same_alone_as_among_longer_ones():
    data = lm.Dataset(np.random.default_rng(0).normal(size=(3, 5, 2)), lengths=np.array([5, 2, 4]))
    net = lm.Network([lm.LSTM(3, sequences=True), lm.Output(loss="mse")], preprocess=lm.Standardize())
    net.fit(data)
    alone = workflows.find_anomalies(net, data[1].replace(x=data.x[1:2, :2]))
    assert workflows.find_anomalies(net, data).error[1] == pytest.approx(alone.error[0], rel=1e-5)


@pytest.mark.parametrize("call", ["evaluate", "predict", "encode", "find_anomalies", "open_for"])
def test_a_path_is_not_taken_for_a_network(call):
    with pytest.raises(lm.SpecError, match=r"lamella.load\(path\)"):
        getattr(workflows, call)("iris.lamella", "iris")


@pytest.mark.parametrize(("labels", "examples"), [("ab", 24), ("aa", 4)])
def test_a_folder_is_one_table_if_the_target_varies_within_a_file(tmp_path, labels, examples):
    for month in range(4):
        rows = "".join(f"{month}.{day},{labels[day % 2]}{month % 2}\n" for day in range(6))
        (tmp_path / f"{month}.csv").write_text(f"size,label\n{rows}")
    assert len(workflows.open_data(tmp_path)[0]) == examples
