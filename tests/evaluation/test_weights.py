"""Weighted figures, against scikit-learn's and against repeated rows."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

import lamella as lm
from lamella.evaluation import Evaluation, MultiLabelEvaluation, RegressionEvaluation, choose_threshold
from lamella.evaluation.weights import WEIGHTED
from lamella.report import Report
from lamella.report.importance import importance

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
NOISY = X + RNG.normal(size=X.shape)
WHOLE = RNG.integers(0, 3, 200) * np.where(NOISY[:, 0] > 0.3, 4, 1)
SMALL = (WHOLE + RNG.random(200)) / 1e4
AGAIN = np.arange(200).repeat(WHOLE)
SPEC = {"layers": [{"type": "dense", "units": 4}, "output"], "fit": {"epochs": 2}}


def classified(size):
    """Labels, and probabilities with ties."""
    rng = np.random.default_rng(size)
    scores = rng.integers(1, 6, (200, size)) + np.arange(size) / 64
    return rng.integers(0, size, 200), scores / scores.sum(axis=1, keepdims=True)


def assert_alike(weighted, repeated):
    ours, theirs = weighted.metrics, repeated.metrics
    json.dumps(ours, allow_nan=False)
    assert ours.pop("baseline") == approx(theirs.pop("baseline"))
    assert ours.pop("interval", {}) == approx(theirs.pop("interval", {}))
    assert ours == approx(theirs | {"examples": weighted.examples})
    assert WEIGHTED in repr(weighted) and WEIGHTED not in repr(repeated)


@pytest.mark.parametrize("size", [2, 7])
def test_classes_match_scikit_learn(size):
    (y, p), by = classified(size), {"sample_weight": SMALL}
    result, guesses = Evaluation.from_probabilities(y, p, range(size), weights=SMALL), p.argmax(axis=1)
    ranked = (y, p[:, 1]) if size == 2 else (np.eye(size)[y], p)
    expected = {
        "accuracy": sk.accuracy_score(y, guesses, **by),
        "balanced_accuracy": sk.balanced_accuracy_score(y, guesses, **by),
        "precision": sk.precision_score(y, guesses, average="macro", **by),
        "recall": sk.recall_score(y, guesses, average="macro", **by),
        "f1": sk.f1_score(y, guesses, average="macro", **by),
        "log_loss": sk.log_loss(y, p, **by),
        "roc_auc": sk.roc_auc_score(*ranked, **by),
        "average_precision": sk.average_precision_score(*ranked, **by),
    }
    assert {name: result.metrics[name] for name in expected} == approx(expected)
    assert result.confusion == approx(sk.confusion_matrix(y, guesses, **by))
    assert Evaluation.from_labels(y, guesses, weights=SMALL).f1 == approx(expected["f1"])
    assert (result.examples, result.class_examples.tolist()) == (200, np.bincount(y).tolist())


def test_labels_and_numbers_match_scikit_learn():
    y, p, by = NOISY > 0, 1 / (1 + np.exp(-X)), {"sample_weight": SMALL}
    result = MultiLabelEvaluation.from_probabilities(y, p, range(3), weights=SMALL)
    assert result.accuracy == approx(sk.accuracy_score(y, X >= 0, **by))
    assert result.label_accuracy == approx(1 - sk.hamming_loss(y, X >= 0, **by))
    assert result.micro_f1 == approx(sk.f1_score(y, X >= 0, average="micro", **by))
    assert result.roc_auc == approx(sk.roc_auc_score(y, p, **by))
    result = RegressionEvaluation.from_values(NOISY, X, weights=SMALL)
    for name, score in [("mse", sk.mean_squared_error), ("mae", sk.mean_absolute_error), ("r2", sk.r2_score)]:
        assert result.metrics[name] == approx(score(NOISY, X, **by))


BUILDERS = {
    "two": (lambda *a, **k: Evaluation.from_probabilities(*a, range(2), **k), *classified(2)),
    "many": (lambda *a, **k: Evaluation.from_probabilities(*a, range(30), **k), *classified(30)),
    "a class without weight": (
        Evaluation.from_labels,
        np.where(WHOLE, X[:, 0] > 0, 2),
        np.int64(X[:, 1] > 0),
    ),
    "labels": (
        lambda *a, **k: MultiLabelEvaluation.from_probabilities(*a, range(3), **k),
        NOISY > 0.2,
        1 / (1 + np.exp(-X)),
    ),
    "numbers": (RegressionEvaluation.from_values, NOISY, X),
    "constant where it counts": (RegressionEvaluation.from_values, np.where(WHOLE, 0.1, 5), X[:, 0]),
    "further axes": (
        lambda a, b, **k: RegressionEvaluation.from_values(a, b, ["a", "b", "c"], baseline=b / 2, **k),
        np.stack([NOISY, -X], axis=1),
        np.stack([X, X], axis=1),
    ),
}


@pytest.mark.parametrize(("build", "actual", "predicted"), BUILDERS.values(), ids=BUILDERS)
def test_whole_weights_are_repeated_rows_and_equal_ones_are_none(build, actual, predicted):
    assert_alike(build(actual, predicted, weights=WHOLE), build(actual[AGAIN], predicted[AGAIN]))
    equal, plain = build(actual, predicted, weights=np.full(200, 0.3)), build(actual, predicted)
    assert (equal.metrics, repr(equal)) == (plain.metrics, repr(plain))
    for bad in (WHOLE[1:], -WHOLE, 0 * WHOLE, WHOLE + np.nan, WHOLE[:, None]):
        with pytest.raises(lm.LamellaError, match="weights"):
            build(actual, predicted, weights=bad)


def test_curves_mistakes_and_thresholds_are_those_of_repeated_rows():
    y, p = NOISY[:, 0] > 0, 1 / (1 + np.exp(-X[:, 0].round(1)))
    given = (y, p, [False, True])
    again = (y[AGAIN], p[AGAIN], [False, True])
    ours, theirs = Evaluation.from_probabilities(*given, weights=WHOLE), Evaluation.from_probabilities(*again)
    for curve in ("roc_curve", "precision_recall_curve", "calibration"):
        for name, value in vars(getattr(theirs, curve)()).items():
            assert name == "counts" or getattr(getattr(ours, curve)(), name) == approx(value)
    assert ours.commonest_mistakes() == theirs.commonest_mistakes()
    for metric in ("f1", "balanced_accuracy", "accuracy"):
        assert choose_threshold(*given, metric=metric, weights=WHOLE) == choose_threshold(
            *again, metric=metric
        )
    with pytest.raises(lm.DataError, match="weights above 0"):
        choose_threshold(*given, weights=y)


@pytest.mark.parametrize("y", [np.int64(NOISY[:, 0] > 0), np.int64(NOISY > 0), NOISY, None])
def test_a_network_uses_a_datasets_weights(y):
    data = lm.Dataset(X, y, weights=WHOLE)
    net = lm.defaults.train(data, threads=1, **({"task": "autoencode"} if y is None else {}))
    assert_alike(net.evaluate(data), net.evaluate(data.replace(weights=None)[AGAIN]))
    assert WEIGHTED in Report(net, data, train=data)._page.notes


def test_a_stream_is_scored_with_its_weights(tmp_path):
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=np.where(NOISY[:, 0] > 0, "up", "down"))
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    stream, table = lm.stream_table(path, target="y", buffer=64), lm.read_table(path, target="y")
    (net := lm.Network([lm.Output(2)], threads=1)).fit(table, epochs=5)
    stream = stream.replace(weights=WHOLE)
    assert net.choose_threshold(stream) == approx(net.choose_threshold(table[AGAIN]))
    assert_alike(net.evaluate(stream), net.evaluate(table[AGAIN]))
    assert_alike(net.evaluate(stream, table.y), net.evaluate(table[AGAIN]))


@pytest.mark.parametrize("stepwise", [True, False])
def test_sequences_are_scored_with_their_weights(stepwise):
    rng = np.random.default_rng(0)
    # So long a sequence has the others taken by their lengths, out of order.
    lengths = np.append(rng.integers(1, 6, 199), 5 if stepwise else 1400)
    x = rng.normal(size=(200, lengths.max(), 2))
    data = lm.Dataset(x, np.int64((x[..., 0] if stepwise else x[:, 0, 0]) > 0), lengths=lengths)
    (net := lm.Network([lm.LSTM(3, sequences=stepwise), lm.Output(2)], threads=1)).fit(data, epochs=1)
    result = net.evaluate(data.replace(weights=WHOLE))
    assert_alike(result, net.evaluate(data[AGAIN]))
    assert result.examples == (lengths.sum() if stepwise else 200)


def test_the_workflows_and_the_report_give_weighted_scores():
    data = lm.Dataset(X, np.int64(NOISY[:, 0] > 0), weights=SMALL * 1e3)
    result = lm.workflows.train(data, spec=SPEC, threshold="f1", folds=2, threads=1)
    net, test, aside = result.network, result.test, result.setup.validation
    expected = approx(sk.accuracy_score(test.y, net.predict(test), sample_weight=test.weights))
    assert result.metrics["accuracy"] == expected == lm.workflows.evaluate(net, test).metrics["accuracy"]
    cut = choose_threshold(aside.y, net.output(aside), net.classes, weights=aside.weights)
    assert result.evaluation.threshold == cut
    assert WEIGHTED in result.evaluation.notes and WEIGHTED in repr(result.cross_validation)
    cells = json.dumps(Report(net, test).chart("confusion").spec)
    assert f'"Weight": {result.evaluation.confusion.max()}' in cells


def test_a_columns_importance_follows_the_weights():
    (net := lm.Network([lm.Output(1, "mse")], updater=lm.Sgd(0.2), threads=1)).fit(
        X, X.sum(axis=1), epochs=20
    )
    # For the rows that count, the first column misleads.
    counting = np.arange(200) % 4 == 0
    data = lm.Dataset(X, X.sum(axis=1) - np.where(counting, 2 * X[:, 0], 0))
    plain, weighted = (
        importance(Report(net, data.replace(weights=weights))._answers)["column 0"]
        for weights in (None, np.where(counting, 1, 1e-3))
    )
    assert weighted < 0 < plain
