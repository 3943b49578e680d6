import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from peaks import peak_of
from pytest import approx
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from lamella.errors import DataError, LamellaError, SpecError
from lamella.evaluation import Evaluation, choose_threshold, decide
from lamella.labels import distinct

PUBLISHED = np.array(
    [
        [966, 0, 1, 2, 0, 3, 5, 1, 2, 0],
        [0, 1125, 2, 1, 0, 1, 3, 1, 2, 0],
        [4, 3, 1004, 5, 3, 1, 1, 7, 4, 0],
        [0, 0, 2, 992, 0, 3, 0, 6, 5, 2],
        [1, 0, 5, 0, 960, 0, 3, 2, 2, 9],
        [3, 1, 0, 8, 1, 863, 8, 1, 5, 2],
        [5, 3, 1, 0, 7, 7, 932, 0, 3, 0],
        [1, 10, 11, 3, 1, 1, 0, 992, 0, 9],
        [3, 1, 2, 9, 3, 6, 5, 5, 938, 2],
        [4, 8, 1, 12, 20, 2, 1, 6, 3, 952],
    ]
)


def guesses(classes, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    actual = rng.integers(classes, size=rows)
    scores = np.exp(rng.normal(size=(rows, classes)) + 1.5 * np.eye(classes)[actual])
    return actual, scores / scores.sum(axis=1, keepdims=True)


def test_the_published_mnist_matrix_gives_the_published_figures():
    result = Evaluation.from_labels(*np.divmod(np.repeat(np.arange(100), PUBLISHED.ravel()), 10))
    figures = [result.accuracy, result.precision, result.recall, result.f1]
    assert np.round(figures, 4).tolist() == [0.9724, 0.9724, 0.9721, 0.9722]
    np.testing.assert_array_equal(result.confusion, PUBLISHED)
    assert result.commonest_mistakes(2) == [(9, 4, 20), (9, 3, 12)]
    assert "Accuracy 0.9724 on 10,000 examples, against 0.1135 for always answering 1." in str(result)


def test_predicting_one_class_is_said_in_words():
    result = Evaluation.from_labels(["setosa", "versicolor", "virginica"] * 50, ["setosa"] * 150)
    assert result.recall == approx(1 / 3)
    assert "predicts one class, 'setosa'" in str(result)
    assert "'versicolor', 'virginica' are never predicted" in str(result)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(4))
def test_label_figures_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    actual, predicted = rng.integers(0, 5, 60), rng.integers(1, 7, 60)
    result = Evaluation.from_labels(actual, predicted, classes=range(9))
    macro = sk.precision_recall_fscore_support(actual, predicted, average="macro", zero_division=0)
    each = sk.precision_recall_fscore_support(actual, predicted, labels=range(9), zero_division=0)
    assert (result.precision, result.recall, result.f1) == approx(macro[:3])
    assert result.balanced_accuracy == approx(sk.balanced_accuracy_score(actual, predicted))
    ours = [result.class_precision, result.class_recall, result.class_f1, result.class_examples]
    np.testing.assert_allclose(ours, each)
    np.testing.assert_array_equal(result.confusion, sk.confusion_matrix(actual, predicted, labels=range(9)))


def test_probability_figures_match_scikit_learn():
    actual, scores = guesses(7)
    result = Evaluation.from_probabilities(actual, scores, range(7))
    assert result.log_loss == approx(sk.log_loss(actual, scores))
    assert result.top_k_accuracy(3) == approx(sk.top_k_accuracy_score(actual, scores, k=3))
    assert result.roc_auc == approx(sk.roc_auc_score(actual, scores, multi_class="ovr"))
    assert result.average_precision == approx(sk.average_precision_score(np.eye(7)[actual], scores))
    shares = np.tile(np.bincount(actual) / len(actual), (len(actual), 1))
    assert result.metrics["baseline"]["log_loss"] == approx(sk.log_loss(actual, shares))
    assert Evaluation.from_probabilities(np.eye(7)[actual], scores, "abcdefg").accuracy == result.accuracy


@pytest.mark.parametrize("positive", [0, 1])
def test_curves_with_ties_match_scikit_learn(positive):
    actual, scores = guesses(2)
    scores = scores.round(2)
    result = Evaluation.from_probabilities(actual, scores, [0, 1], positive=positive)
    truth, score = actual == positive, scores[:, positive]
    roc, curve, calibration = result.roc_curve(), result.precision_recall_curve(), result.calibration()
    expected = sk.roc_curve(truth, score, drop_intermediate=False)
    np.testing.assert_allclose([roc.false_positive_rate, roc.true_positive_rate, roc.thresholds], expected)
    precision, recall, _ = sk.precision_recall_curve(truth, score)
    np.testing.assert_allclose([curve.precision, curve.recall], [precision[-2::-1], recall[-2::-1]])
    assert result.roc_auc == approx(sk.roc_auc_score(truth, score))
    assert result.average_precision == approx(sk.average_precision_score(truth, score))
    expected = calibration_curve(truth, score, n_bins=10)
    np.testing.assert_allclose([calibration.observed, calibration.predicted], expected)


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy", "accuracy"])
def test_the_chosen_threshold_is_as_good_as_any(metric):
    actual, scores = guesses(2, rows=40)
    scorer = getattr(sk, f"{metric}_score")
    threshold = choose_threshold(actual, scores, [0, 1], positive=0, metric=metric)
    chosen = decide(scores, [0, 1], positive=0, threshold=threshold)
    best = max(scorer(actual == 0, scores[:, 0] >= cut) for cut in scores[:, 0])
    assert scorer(actual == 0, chosen == 0) == approx(best)


def test_a_threshold_decides_and_one_column_is_the_second_class():
    result = Evaluation.from_probabilities(
        ["no", "yes", "yes"], [0.1, 0.2, 0.9], ["no", "yes"], threshold=0.2
    )
    assert (result.accuracy, result.metrics["positive"], result.metrics["threshold"]) == (1, "yes", 0.2)


@pytest.mark.parametrize("actual", [["1", "2"], [1.0, 2.0], ["1.0", " 2"], [[1], [2]], [b"1", b"2"]])
@pytest.mark.parametrize("classes", [[1, 2], ["1", "2"]])
def test_a_number_matches_however_it_is_written(actual, classes):
    assert Evaluation.from_probabilities(actual, np.eye(2), classes).accuracy == 1
    assert Evaluation.from_labels(actual, classes).accuracy == 1


@pytest.mark.parametrize(
    ("actual", "classes", "cause"),
    [
        (["<=50K.", ">50K."], ["<=50K", ">50K"], "'<=50K.' against '<=50K'"),
        (["yes", "No"], ["No", "Yes"], "'yes' against 'Yes'"),
        (["ankle_boot", "Bag"], ["Ankle boot", "Bag"], "'ankle_boot' against 'Ankle boot'"),
        (["1.1", "1.10"], ["1.1", "2.0"], "'1.10' against '1.1'"),
        ([0, 1], ["cat", "dog"], "knows none of the labels"),
        (["cat", None], ["cat", "dog"], "Row 1 of the labels is missing"),
        (["cat", np.nan], ["cat", "dog"], "Row 1 of the labels is missing"),
    ],
)
def test_labels_that_do_not_match_name_the_cause(actual, classes, cause):
    with pytest.raises(DataError, match=cause):
        Evaluation.from_probabilities(actual, np.eye(2), classes)


def test_a_new_class_counts_as_wrong_and_is_named():
    result = Evaluation.from_probabilities(["A", "B", "A+"], [[1, 0], [0, 1], [1, 0]], ["A", "B"])
    assert (result.classes, result.accuracy, result.top_k_accuracy(9)) == (("A", "B", "A+"), 2 / 3, 2 / 3)
    assert result.notes == ("The model does not know 'A+': 1 example counted as wrong.",)


def test_metrics_are_json_even_where_a_figure_is_undefined():
    result = Evaluation.from_probabilities(np.array([1, 1]), np.float32([[0, 1], [1, 0]]), np.arange(2))
    assert json.loads(json.dumps([result.metrics, result.per_class], allow_nan=False))[0]["roc_auc"] is None


def test_scores_that_are_no_probabilities_still_rank():
    result = Evaluation.from_probabilities([0, 1], [[3, -1], [-2, 0.5]], [0, 1])
    assert result.metrics["roc_auc"] == 1
    assert "log_loss" not in result.metrics


def test_users_text_stays_text():
    result = Evaluation.from_labels(["<script>", "\x1b[2J"], ["<script>"] * 2).with_notes("<img src=x>")
    assert "<script>" not in result._repr_html_()
    assert "&lt;img src=x&gt;" in result._repr_html_()
    assert "\x1b" not in str(result)


@pytest.mark.parametrize(
    ("dtype", "largest"), [(np.uint8, 255), (np.int16, 256), (np.uint64, 65_535), (np.int64, 65_536)]
)
def test_whole_numbers_of_any_size_are_classes_in_order(dtype, largest):
    actual = (
        np.random.default_rng(0).integers(largest - 255 - (largest > 255), largest + 1, 70_000).astype(dtype)
    )
    found, codes = distinct(actual, "labels")
    expected, positions = np.unique(actual, return_inverse=True)
    assert found == tuple(expected.tolist())
    np.testing.assert_array_equal(codes, positions)


def test_many_classes_print_briefly_in_linear_memory():
    actual = np.arange(20_000)
    result = Evaluation.from_labels(actual, actual // 2 * 2)
    assert peak_of(lambda: str(result)) < 20e6
    lines = str(result).splitlines()
    assert len(lines) < 60
    assert max(map(len, lines)) <= 100
    with pytest.raises(DataError, match="16,384 classes"):
        _ = result.confusion


def test_a_hundred_thousand_classes_with_probabilities():
    rng = np.random.default_rng(0)
    actual = rng.choice(rng.choice(100_000, 12), 60)
    scores = rng.integers(1, 50, (60, 100_000)).astype(np.float32)  # with many ties
    scores[np.arange(20), actual[:20]] = 60
    scores /= scores.sum(axis=1, keepdims=True)
    result = Evaluation.from_probabilities(actual, scores, range(100_000))
    for name, oracle in (("roc_auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)):
        expected = np.mean(
            [oracle(actual == label, scores[:, label].astype(float)) for label in np.unique(actual)]
        )
        assert result.metrics[name] == approx(expected, rel=1e-12)
    best = np.argsort(-scores, kind="stable")[:, :5]
    assert result.metrics["top_5_accuracy"] == np.mean((best == actual[:, None]).any(axis=1))
    assert result.accuracy == sk.accuracy_score(actual, best[:, 0])
    assert len(str(result).splitlines()) < 70


def test_areas_of_more_rows_than_one_block():
    rng = np.random.default_rng(0)
    actual = rng.random(200_000) < 0.6
    scores = ((rng.random(200_000) + 0.3 * actual) / 1.3).round(3)
    result = Evaluation.from_probabilities(actual, scores, [False, True])
    assert result.roc_auc == approx(sk.roc_auc_score(actual, scores), rel=1e-12)
    assert result.average_precision == approx(sk.average_precision_score(actual, scores), rel=1e-12)
    assert result.accuracy == sk.accuracy_score(actual, scores > 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Evaluation.from_labels([], []), "nothing to evaluate"),
        (lambda: Evaluation.from_labels([1, 2], [1]), "2 actual values but 1 predictions"),
        (lambda: Evaluation.from_labels([1, 2], [[0.3, 0.7], [0.4, 0.6]]), "one label"),
        (lambda: Evaluation.from_labels([0, 1], [0.2, 1.0]), "use from_probabilities"),
        (lambda: Evaluation.from_labels(["a", "b"], [0, 1]), "both as the classes' names"),
        (lambda: Evaluation.from_probabilities([0, 1], [-2, 0.3], [0, 1]), "from -2 to 0.3"),
        (lambda: Evaluation.from_probabilities([1], [[20, 80]], [0, 1], threshold=0.5), "between 0 and 1"),
        (lambda: Evaluation.from_probabilities(["a"], [[1, 0]], {"a", "b"}), "must be a list"),
        (lambda: Evaluation.from_probabilities([0], [[1, 0]], 2), "must be a list"),
        (lambda: Evaluation.from_probabilities(["y"], [0.9], ["y", "n"], positive="y"), "Put 'y' second"),
        (lambda: choose_threshold([0, 1], [[2, -2], [-3, 3]], [0, 1]), "between 0 and 1"),
        (lambda: Evaluation.from_labels([1], [1]).log_loss, "needs probabilities"),
        (lambda: Evaluation.from_probabilities([1], [[np.nan, 1]], [0, 1]), "Row 0"),
        (lambda: Evaluation.from_probabilities([1], [[0, 1]], [0, 1, 2]), "3 classes need"),
        (lambda: Evaluation.from_probabilities([1], [[0, 1]], [1, 1]), "each class once"),
        (lambda: Evaluation.from_probabilities([1], [[0, 1]], [0, 1], threshold=50), "from 0 to 1"),
        (lambda: Evaluation.from_probabilities([1], [[0, 1, 0]], range(3), threshold=0.5), "two classes"),
        (lambda: choose_threshold([1, 1], [0.2, 0.9], [0, 1]), "both 0 and 1"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(LamellaError, match=message):
        call()


def test_a_frame_of_probabilities_is_matched_by_its_names():
    chances = pd.DataFrame({"dog": [0.2, 0.9, 0.7], "cat": [0.8, 0.1, 0.3]})
    result = Evaluation.from_probabilities(["cat", "dog", "dog"], chances, ["cat", "dog"])
    assert (result.accuracy, result.log_loss) == (1, pytest.approx(-np.log([0.8, 0.9, 0.7]).mean()))


def test_an_unknown_positive_class_suggests_the_nearest():
    with pytest.raises(SpecError, match="Did you mean 'spam'"):
        Evaluation.from_probabilities(["ham"], [0.1], ["ham", "spam"], positive="Spam")


def test_importing_needs_no_heavy_library():
    code = "import sys, lamella.evaluation; assert not {'PIL', 'vl_convert', 'sklearn', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
