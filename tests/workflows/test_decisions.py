import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import (
    balanced_accuracy_score,
    f1_score,
    mean_pinball_loss,
    mean_tweedie_deviance,
    roc_auc_score,
)

import lamella as lm
from lamella.cli import main
from lamella.evaluation import choose_threshold
from lamella.workflows import evaluate, find_learning_rate, predict, train

SMALL = {"layers": [{"type": "dense", "units": 8}, "output"], "fit": {"epochs": 15, "batch_size": 64}}
QUICK = {"spec": SMALL, "lr": 0.01, "threads": 1}


def faults(rows, seed, kinds=1):
    """About one row in 25 has a fault."""
    random = np.random.default_rng(seed)
    heat, wear = random.normal(size=(2, rows))
    broken = random.random(rows) < 1 / (1 + np.exp(4 - 1.5 * heat))
    kind = np.where((wear > 0) & (kinds > 1), "worn", "yes")
    return pd.DataFrame({"heat": heat, "wear": wear, "fault": np.where(broken, kind, "no")})


@pytest.mark.parametrize("rule", ["recall=0.8", "recall=1", "precision=0.7", "cost=5", "cost=0.5"])
def test_a_threshold_is_the_best_of_all_for_its_rule(rule):
    random = np.random.default_rng(0)
    p = random.random(300).round(2)
    actual, (name, value) = random.random(300) < p**2, rule.split("=")

    def merit(cut):
        hits, alarms = ((p >= cut) & actual).sum(), ((p >= cut) & ~actual).sum()
        return {
            "recall": (hits >= float(value) * actual.sum(), -alarms, hits),
            "precision": (0 < hits >= float(value) * (hits + alarms), hits, -alarms),
            "cost": -(float(value) * (actual.sum() - hits) + alarms),
        }[name]

    assert merit(choose_threshold(actual, p, [False, True], metric=rule)) == max(map(merit, p))


@pytest.mark.parametrize(
    ("rule", "message"),
    [("recall", "as in recall=0.8"), ("recall=80", "at most 1"), ("cost=nan", "a miss"), ("f2=1", "Unknown")],
)
def test_a_bad_rule_is_refused_before_any_reading(rule, message):
    with pytest.raises(lm.SpecError, match=message):
        train("absent.csv", threshold=rule)


def test_a_precision_out_of_reach_says_what_can_be_had():
    with pytest.raises(lm.DataError, match="the highest on the validation examples is 0.500"):
        choose_threshold([0, 1, 0], [0.9, 0.8, 0.1], [0, 1], metric="precision=0.9")


def test_the_recall_holds_on_new_rows_and_the_threshold_can_be_overridden(tmp_path, monkeypatch, capsys):
    net, new = (
        train(faults(12_000, 0), target="fault", threshold="recall=0.8", **QUICK).network,
        faults(9000, 1),
    )
    assert evaluate(net, new).evaluation.class_recall[1] == pytest.approx(0.8, abs=0.08)
    before, found = net.blueprint, predict(net, new, threshold=0.3)
    assert ((found["prediction"] == "yes") == (found["p(yes)"] >= 0.3)).all() and net.blueprint == before
    monkeypatch.chdir(tmp_path)
    net.save("m.lamella")
    new.assign(id=range(9000)).to_csv("new.csv", index=False)
    assert main(["evaluate", "m.lamella", "new.csv", "--threshold", "0.3"]) == 0
    assert "at a probability of 0.3 or more" in capsys.readouterr().out
    for _ in range(2):
        words = "predict m.lamella new.csv --threshold 0.3 --keep id --name Fault --out s.csv"
        assert main(words.split()) == 0
    assert pd.read_csv("s.csv").to_dict("list") == {
        "id": list(range(9000)),
        "Fault": found["prediction"].tolist(),
    }
    assert main(["predict", "m.lamella", "new.csv", "--name", "Fault", "--out", "new.csv"]) == 2


def test_a_class_that_is_mostly_missed_gets_what_a_threshold_would_give():
    scores = lm.Evaluation.from_probabilities([0] * 8 + [1] * 2, [0.1] * 7 + [0.35, 0.3, 0.4], [0, 1])
    assert scores.notes[-1].startswith(
        "0% of 1 is found. From a probability of 0.2, 100% would be, and 67% of"
    )


@pytest.mark.parametrize("kinds", [1, 2])
def test_class_weights_move_the_decisions_and_leave_the_probabilities_true(kinds, tmp_path):
    old, new = faults(6000, 0, kinds), faults(6000, 1, kinds)
    result = train(old, target="fault", class_weights="balanced", holdout=0, **QUICK)
    result.network.save(tmp_path / "m.lamella")
    net = lm.load(tmp_path / "m.lamella")
    p, rates = net.output(new), old["fault"].value_counts(normalize=True).sort_index().to_numpy()
    np.testing.assert_allclose(p.mean(axis=0), rates, atol=0.012)
    assert net.predict(new).tolist() == np.take(net.classes, (p / rates).argmax(axis=1)).tolist()
    assert evaluate(net, new).metrics["balanced_accuracy"] > 0.7
    net.save(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    feeds = {own.name: new[own.name].to_numpy() for own in session.get_inputs()}
    assert np.mean(session.run(["prediction"], feeds)[0] == net.predict(new)) > 0.999
    again = train(new, start_from=net, epochs=1, threads=1)
    assert again.metrics["balanced_accuracy"] > 0.65 and not again.notices


@pytest.mark.parametrize(
    ("settings", "formula"),
    [
        ({"loss": "quantile", "quantile": 0.8}, lambda y, a: mean_pinball_loss(y, a, alpha=0.8)),
        ({"loss": "poisson"}, lambda y, a: mean_tweedie_deviance(y, a, power=1) / 2),
        ({"loss": "tweedie", "power": 1.3}, lambda y, a: mean_tweedie_deviance(y, a, power=1.3) / 2),
    ],
    ids=["quantile", "poisson", "tweedie"],
)
def test_the_losses_for_numbers_are_scikit_learn_s(settings, formula):
    x, y = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20.0) % 4
    net = lm.Network([lm.Output(1, **settings, scale_target=False)], input_shape=3)
    expected = formula(y, net.output(x)[:, 0])
    assert net.fit(x, y).scores[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", ["quantile=0.9", "poisson", "tweedie=1.4"])
def test_a_recipe_takes_another_loss(loss):
    random = np.random.default_rng(0)
    size = random.uniform(-2, 1.5, 1200)
    frame = pd.DataFrame({"size": size, "claims": 250.0 * random.poisson(np.exp(size))})
    net = train(frame, target="claims", task="regress", loss=loss, epochs=15, holdout=0, threads=1).network
    if loss == "quantile=0.9":
        assert np.mean(frame["claims"] <= net.predict(frame)) == pytest.approx(0.9, abs=0.04)
        return
    assert (
        np.median(np.abs(net.predict(frame) / (250 * np.exp(size)) - 1)) < 0.15
        and net.predict(frame).min() > 0
    )
    with pytest.raises(lm.DataError, match="below 0"):
        train(frame.assign(claims=size), target="claims", loss=loss)
    with pytest.raises(lm.SpecError, match="is for numbers"):
        train("iris", loss=loss)


def test_the_focal_loss_is_calibrated_by_the_recipe():
    result = train(faults(3000, 0), target="fault", loss="focal=2", epochs=5, threads=1)
    assert result.network.output(result.test)[:, 1].mean() == pytest.approx(0.045, abs=0.02)


class Stockout(lm.Output):
    loss: str = "mse"

    def errors(self, output, target):
        return (output - target) ** 2 + lm.ops.unary("relu", target - output) ** 2 * 8


@pytest.mark.parametrize("engine", ["native", "jax"])
def test_a_loss_of_one_s_own_runs_on_both_engines(engine, tmp_path):
    net = lm.Network([Stockout()], updater=lm.Sgd(0.02), engine=engine)
    net.fit(np.zeros((2, 1)), [0.0, 10.0], epochs=100)
    net.save(tmp_path / "m.lamella")
    assert lm.load(tmp_path / "m.lamella").predict([[0.0]]) == pytest.approx([9], abs=0.01)


@pytest.mark.parametrize("metric", ["roc_auc", lambda scores: scores.roc_auc], ids=["name", "function"])
def test_early_stopping_takes_any_metric(metric):
    x, held = (faults(400, seed) for seed in (0, 1))
    (x, y), validation = (
        (frame[["heat", "wear"]].to_numpy(), frame["fault"].to_numpy()) for frame in (x, held)
    )
    net, areas = lm.Network([lm.Dense(32), lm.Output()], updater=lm.Adam(0.05), threads=1), []

    class Areas(lm.Listener):
        def on_epoch(self, run):
            areas.append(roc_auc_score(validation[1], run.network.output(validation[0])[:, 1]))

    history = net.fit(
        x, y, epochs=60, validation=validation, listeners=[Areas(), lm.EarlyStopping(3, metric)]
    )
    assert history.best_epoch == np.argmax(areas) + 1 == len(areas) - 3
    with pytest.raises(lm.SpecError, match="has no rmse"):
        net.fit(x, y, validation=validation, listeners=[lm.EarlyStopping(3, "rmse")])


def test_the_rate_that_is_found_goes_with_the_problem_s_scale():
    x = np.random.default_rng(0).normal(size=(640, 4))
    spec = {"layers": [{"type": "output", "loss": "mse"}], "updater": "sgd"}
    for scale in (1, 10):  # Gradient descent diverges from a rate of 1 / scale².
        found = find_learning_rate(
            lm.Dataset(x * scale, x @ [1, 2, 3, 4] + np.sin(x[:, 0] * 99)), spec=spec, threads=1
        )
        assert 0.002 < found.suggested * scale**2 < 0.1


def test_a_rule_for_the_threshold_serves_the_class_that_says_yes():
    x = np.random.default_rng(0).normal(size=300)
    table = {"x": x, "y": np.where(x > 0.5, "Ja", "Nein")}
    result = lm.workflows.train(table, target="y", epochs=1, threshold="recall=0.9")
    assert result.metrics["positive"] == result.network.blueprint.outputs[0].positive == "Ja"


def test_balanced_class_weights_allow_for_the_rows_weights():
    rows = faults(1500, 0)
    rows["w"] = 1 / rows.groupby("fault")["heat"].transform("size")  # These balance the classes already.
    result = train(rows, target="fault", weights="w", class_weights="balanced", **QUICK)
    assert result.metrics["threshold"] == pytest.approx(0.5, abs=0.02)


def test_class_weights_show_wherever_the_model_is_described():
    rows = faults(600, 0, kinds=2)
    result = train(rows, target="fault", class_weights={"worn": 30}, **QUICK)
    net, found = result.network, predict(result.network, rows[:40])
    assert "worn" in found["prediction"][found["p(no)"] > 0.5]
    assert lm.workflows.explain(net, rows[:40])["class"].tolist() == found["prediction"].tolist()
    assert any("class weights" in note for note in result.evaluation.notes)
    assert "by the class weights 'no'=1, 'worn'=30, 'yes'=1" in repr(lm.workflows.inspect(net))
    assert lm.workflows.drift(net, rows).predictions.detail.startswith("the likeliest class is")


def test_a_stored_score_says_if_its_threshold_was_another():
    net = train(faults(300, 0), target="fault", threshold=0.2, **QUICK).network
    assert "That is" not in repr(lm.workflows.inspect(net))
    net.set_threshold(0.9)
    assert "That is at a threshold of 0.2." in repr(lm.workflows.inspect(net))


def test_folds_without_the_rare_class_do_not_inflate_the_averages():
    rows = faults(100, 0).assign(fault=["yes"] * 2 + ["no"] * 98)
    result = lm.workflows.cross_validate(rows, 5, target="fault", **QUICK)
    actual, given = (
        [fold.classes[at] for fold in result.folds for at in getattr(fold, name)]
        for name in ("actual", "predicted")
    )
    metrics = result.metrics
    assert metrics["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(actual, given))
    assert metrics["f1"] == pytest.approx(f1_score(actual, given, average="macro"))
    assert metrics["baseline"]["balanced_accuracy"] == 0.5 and metrics["deviation"]["f1"] is None
    assert "Some folds lack a class" in repr(result)


def test_folds_of_one_row_have_no_perfect_baseline():
    rows, spec = faults(6, 0).drop(columns="fault"), {"layers": [{"type": "output", "loss": "mse"}]}
    result = lm.workflows.cross_validate(rows, 6, target="wear", spec=spec, threads=1)
    assert result.metrics["baseline"]["rmse"] is None and result.metrics["rmse"] > 0


def test_too_few_rows_for_the_false_alarms_are_told():
    x = faults(200, 0).drop(columns="fault")
    net = lm.Network(
        [lm.Dense(1), lm.Output(2, loss="mse", activation="identity")], preprocess=lm.Standardize()
    )
    net.fit(x, x, epochs=1)
    with pytest.warns(
        lm.LamellaWarning, match="about 1 in 201 ordinary examples. A share of 0.001 needs 999"
    ):
        net = lm.workflows.with_anomaly_threshold(net, x, 0.001)
    assert lm.workflows.find_anomalies(net, x[:1].assign(wear=50)).worst_column.tolist() == ["wear"]
