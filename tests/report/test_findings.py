import numpy as np
import pytest
from runs import blobs, recorded, small

import lamella as lm
from lamella import defaults
from lamella.report import Recorder, Recording, Report, findings
from lamella.report.mistakes import worst

TEST = blobs(seed=1)


def found(net, folder=None, test=TEST, **more):
    return {finding.kind: str(finding) for finding in Report(net, test, run=folder, **more).findings}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "fit", [{}, {"validation": 0.2}, {"batch_size": 1, "epochs": 4}, {"batch_size": 400, "epochs": 150}]
)
def test_a_healthy_run_shows_none(tmp_path, seed, fit):
    net = recorded(tmp_path, small(lm.Adam(0.01), seed=seed), **{"epochs": 15} | fit)
    assert found(net, tmp_path, train=blobs()) == {}


def test_training_on_from_a_good_model_shows_none(tmp_path):
    net = small(lm.Adam(0.005))
    net.fit(blobs(spread=0.5), epochs=20)
    assert found(recorded(tmp_path, net, blobs(spread=0.5), epochs=3, batch_size=4), tmp_path) == {}


def test_the_default_recipe_shows_none(tmp_path):
    train, test = lm.datasets.iris().split()
    net = defaults.train(train, listeners=[Recorder(tmp_path)], threads=1)
    assert found(net, tmp_path, test, train=train) == {}


def test_a_score_that_overflows(tmp_path):
    net = lm.Network([lm.Dense(16), lm.Output(loss="mse")], updater=lm.Sgd(10.0))
    with pytest.raises(lm.DivergenceError):
        net.fit(TEST.x, TEST.x[:, 0], epochs=9, listeners=[Recorder(tmp_path)])
    (finding,) = findings.in_curves(Recording.read(tmp_path))
    assert (finding.kind, finding.title) == ("diverging", "Training diverged")


def test_a_score_that_climbs_but_stays_finite(tmp_path):
    net = recorded(tmp_path, small(lm.Adam({0: 0.01, 100: 5.0})))
    assert "ten times lower" in found(net, tmp_path)["diverging"]


def test_a_score_that_blows_up_and_settles(tmp_path):
    assert "diverging" in found(recorded(tmp_path, small(lm.Adam(30.0))), tmp_path)


def test_a_score_that_spikes_and_partly_recovers(tmp_path):
    data = lm.datasets.digits()[1]
    recorded(tmp_path, small(lm.Adam({0: 0.003, 200: 0.2, 204: 0.001}), units=32), data)
    means = (run := Recording.read(tmp_path)).smoothed(20)[1]
    assert 1.5 * means.min() < means[-1] < means[10] / 2
    (finding,) = findings.in_curves(run)
    assert (finding.kind, finding.title) == ("diverging", "Training suffered a setback")


def test_harder_data_in_a_later_fit_is_no_setback(tmp_path):
    net = recorded(tmp_path, small(lm.Adam(0.005)), blobs(spread=0.5))
    recorded(tmp_path, net, blobs(spread=2))
    assert Recording.read(tmp_path).first_step == 0
    assert findings.in_curves(Recording.read(tmp_path)) == []


def test_a_score_that_rises_with_weight_decay_is_no_fault(tmp_path):
    net = small(lm.Adam(lm.OneCycle(0.02)), weight_decay=0.05, init=lm.Normal(0.01), units=1024)
    recorded(tmp_path, net, validation=0.2, epochs=30, listeners=[lm.EarlyStopping(50)])
    scores = Recording.read(tmp_path).smoothed(10)[1]
    assert scores[-1] > 3 * scores[0]
    assert found(net, tmp_path) == {}


def test_overfitting_shows_in_the_curves_unless_the_best_epoch_is_kept(tmp_path):
    def kinds(*listeners):
        net = small(units=128)
        net.fit(
            blobs(60, spread=2),
            epochs=150,
            validation=blobs(200, 2, 2),
            listeners=[*listeners, Recorder(tmp_path)],
        )
        return found(net, tmp_path, blobs(seed=1, spread=2))

    assert "validation loss was lowest at epoch" in kinds()["overfitting"]
    assert kinds(lm.EarlyStopping(patience=500)) == {}


def test_overfitting_shows_against_the_training_data():
    net, train = small(units=128), blobs(60, spread=3)
    net.fit(train, epochs=200)
    assert "on the training data" in found(net, test=blobs(seed=1, spread=3), train=train)["overfitting"]


@pytest.mark.parametrize(("fit", "curve"), [({}, "training score"), ({"validation": 0.2}, "validation loss")])
def test_still_improving(tmp_path, fit, curve):
    net = recorded(tmp_path, small(lm.Adam(0.002)), epochs=5, **fit)
    assert curve in found(net, tmp_path)["still_improving"]


def test_a_score_on_the_training_data(tmp_path):
    assert list(found(recorded(tmp_path), test=blobs(), train=blobs())) == ["trained_on"]


def test_dead_units():
    net = small(input_shape=4, classes=(0, 1, 2))
    net.set_params({"0.bias": np.where(np.arange(16) < 14, -100, 1)})
    net.fit(blobs(), epochs=20)
    assert "In layer 0, 88% of the units" in found(net)["dead_units"]


@pytest.mark.parametrize(("dead", "reported"), [((14, 0), False), ((14, None), False), ((14, 13), True)])
def test_dead_units_matter_where_no_healthy_way_leads_around_them(dead, reported):
    """The second way is another layer, as in an ensemble, or else the input itself, as in the recipe for tables."""
    ways = {name: count for name, count in zip("ab", dead, strict=True) if count is not None}
    layers = [lm.Dense(16, name=name, inputs="input") for name in ways]
    joined = lm.Concat(inputs=[*ways, "input"][:2])
    net = lm.Network([*layers, joined, lm.Output()], input_shape=4, classes=(0, 1, 2))
    net.set_params({f"{name}.bias": np.where(np.arange(16) < count, -100, 1) for name, count in ways.items()})
    net.fit(blobs(), epochs=2)
    assert ("dead_units" in found(net)) == reported


def test_a_class_never_predicted():
    net, data = small(classes=(0, 1, 2)), blobs()
    net.fit(data[data.y < 2], epochs=10)
    assert "never answers 2, which would be right for 133 examples" in found(net)["never_predicted"]


def test_no_better_than_the_baseline():
    net = lm.Network([lm.Output(loss="mse")])
    net.fit(TEST.x, TEST.x[:, 0] + 50)
    assert "always answering the mean" in found(net, test=lm.Dataset(TEST.x, TEST.x[:, 0] + 50))["no_better"]


def test_a_column_that_gives_the_target_away():
    import pandas as pd

    frame = pd.DataFrame({"a": TEST.x[:, 0], "b": TEST.x[:, 1], "refund": TEST.y * 10.5, "label": TEST.y})
    train, test = lm.read_table(frame).split()
    (net := small()).fit(train, epochs=10)
    assert "'refund' alone" in found(net, test=test, train=train)["giveaway"]


def said(result, known=()):
    return {own.kind: str(own) for own in findings.in_result(result, None, known, False)}


def test_a_class_that_the_model_does_not_know_gets_no_advice_on_weights():
    net = small(lm.Adam(0.01))
    net.fit(blobs(), epochs=15)
    test = lm.Dataset(TEST.x, np.append(TEST.y[1:].astype(str), "other"))
    assert "never_predicted" not in found(net, test=test)


def test_a_model_that_ranks_well_is_not_told_that_its_inputs_say_nothing():
    actual = np.arange(100) >= 95
    result = lm.Evaluation.from_probabilities(actual, np.arange(100) / 300, [False, True], threshold=0.9)
    text = said(result, [False, True])["no_better"]
    assert "balanced accuracy is 50%" in text and "ROC area of 1.00. Choose another threshold" in text


def test_several_targets_are_judged_whatever_their_units():
    truth = np.random.default_rng(0).normal(size=(50, 2)) * [1000, 1]
    for factors, is_trivial in [([-0.1, 1], False), ([0.1, -1], True)]:
        result = lm.RegressionEvaluation.from_values(truth, truth * factors, ["large", "small"])
        assert ("no_better" in said(result)) == is_trivial


def test_many_labels_need_not_all_be_right():
    truth = np.random.default_rng(0).random((50, 30)) < 0.5
    nearly = np.column_stack([~truth[:, 0], truth[:, 1:]])
    assert not said(lm.MultiLabelEvaluation.from_probabilities(truth, nearly, range(30)))


def test_a_bound_is_not_held_against_the_mean():
    x, y = np.random.default_rng(0).normal(size=(2, 300, 1))
    for quantile, is_trivial in [(0.9, False), (0.5, True)]:
        net = lm.Network([lm.Output(loss="quantile", quantile=quantile)], updater=lm.Adam(0.05))
        net.fit(x, y + 1, epochs=10)
        assert ("no_better" in found(net, test=lm.Dataset(x, y))) == is_trivial


def test_rows_without_weight_are_no_mistakes():
    x = np.random.default_rng(0).normal(size=(60, 1))
    net, weights = lm.Network([lm.Output(loss="mse")]), np.arange(60) % 2
    net.fit(x, x[:, 0] * 2, epochs=1)
    report = Report(net, lm.Dataset(x, np.where(weights, x[:, 0], 99), weights=weights))
    assert [own.row % 2 for own in worst(report._answers, 10)] == [1] * 10
