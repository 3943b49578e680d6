import json

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as sk

from lamella.errors import LamellaError
from lamella.evaluation import MultiLabelEvaluation


def test_figures_match_scikit_learn():
    rng = np.random.default_rng(0)
    actual = rng.random((300, 4)) < [0.1, 0.3, 0.5, 0.8]
    scores = 0.3 * actual + 0.7 * rng.random(actual.shape)
    result = MultiLabelEvaluation.from_probabilities(actual, scores, "abcd")
    predicted = scores >= 0.5
    macro = sk.precision_recall_fscore_support(actual, predicted, average="macro")
    assert (result.precision, result.recall, result.f1) == approx(macro[:3])
    assert result.accuracy == approx(sk.accuracy_score(actual, predicted))
    assert result.label_accuracy == approx(1 - sk.hamming_loss(actual, predicted))
    assert result.micro_f1 == approx(sk.f1_score(actual, predicted, average="micro"))
    assert result.roc_auc == approx(sk.roc_auc_score(actual, scores))
    assert result.average_precision == approx(sk.average_precision_score(actual, scores))
    assert result.log_loss == approx(sk.log_loss(actual.ravel(), scores.ravel()))
    assert json.loads(json.dumps(result.metrics, allow_nan=False))["examples"] == 300


def test_the_baseline_and_a_class_never_predicted_are_shown():
    actual = [[1, 0], [1, 0], [1, 1], [0, 0]]
    result = MultiLabelEvaluation.from_probabilities(actual, np.tile([0.9, 0.1], (4, 1)), ["red", "round"])
    assert (result.baseline["accuracy"], result.baseline["label_accuracy"]) == (0.5, 0.75)
    assert "Class 'round' is never predicted" in str(result)


@pytest.mark.parametrize(
    ("actual", "scores", "message"),
    [([[2, 0]], [[1, 0]], "0 or 1"), ([[1, 0]], [[3, 0]], "between 0 and 1"), ([1], [[1, 0]], "shape")],
)
def test_bad_input_is_explained(actual, scores, message):
    with pytest.raises(LamellaError, match=message):
        MultiLabelEvaluation.from_probabilities(actual, scores, "ab")
