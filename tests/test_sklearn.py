import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lamella as lm
from lamella.sklearn import Classifier, Regressor

QUICK = {"ensemble": 1, "epochs": 15, "learning_rate": 0.02, "threads": 1}
MINIBATCHES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a repeated row changes the minibatches"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::lamella.errors.LamellaWarning")
@parametrize_with_checks(
    [Classifier(32, **QUICK), Regressor(32, **QUICK)], expected_failed_checks=lambda estimator: MINIBATCHES
)
def test_scikit_learn_s_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_with_text_and_gaps(frame, tmp_path):
    colours = ["red", "green", None] * 40
    sizes = [None if row % 7 == 0 else float(row % 11) for row in range(120)]
    x, y = frame({"colour": colours, "label": sizes}), [colour or "none" for colour in colours]
    model = Classifier(**QUICK).fit(x, y)
    assert model.predict(x).tolist() == y
    assert model.feature_names_in_.tolist() == ["colour", "label"]
    with pytest.warns(lm.LamellaWarning, match="New categories: 1 in 'colour'"):
        assert model.predict_proba(frame({"colour": ["blue"], "label": [3.0]})).shape == (1, 3)
    model.network_.save(tmp_path / "m.lamella")
    assert lm.load(tmp_path / "m.lamella").predict(x).tolist() == y


@pytest.mark.parametrize(
    "inputs", [np.array, sparse.csr_array, lambda x: pd.DataFrame(x, columns=["a", "b"])]
)
@pytest.mark.parametrize("labels", [np.array, sparse.csr_array, pd.DataFrame])
def test_several_labels_a_row(inputs, labels):
    x = np.random.default_rng(0).choice([-1.0, 1.0], (200, 2))
    y = np.column_stack([x > 0, x.sum(axis=1) > 0]).astype(int)
    model = Classifier(**QUICK).fit(inputs(x), labels(y)).partial_fit(inputs(x), labels(y))
    assert model.predict(inputs(x)).tolist() == y.tolist()
    assert model.predict_proba(inputs(x)) == pytest.approx(y, abs=0.3)


@pytest.mark.parametrize("options", [{}, {"ensemble": 2}, {"hidden_layer_sizes": 16}])
def test_labels_that_happen_to_be_one_a_row_stay_labels(options):
    x = np.random.default_rng(0).choice([-1.0, 1.0], (200, 1))
    y = np.hstack([x > 0, x < 0])
    model = Classifier(**QUICK | options).fit(x, y)
    assert model.predict(x).tolist() == y.tolist()
    assert model.network_.predict(x).shape == y.shape


def test_weights_move_the_answer_as_arithmetic_says():
    x, y = np.zeros((80, 1)), np.arange(80) % 4 == 0
    for options, weights, share in [
        ({}, None, 0.25),
        ({"class_weight": "balanced"}, None, 0.5),
        ({}, y * 8 + 1, 0.75),
    ]:
        model = Classifier(**QUICK | {"epochs": 60}, **options).fit(x, y, weights)
        assert model.predict_proba(x[:1])[0, 1] == pytest.approx(share, abs=0.05)


def test_own_layers_answer_in_the_target_s_units():
    x = np.random.default_rng(0).normal(size=(200, 2))
    y = 1e5 + 3e3 * x[:, 0]
    for layers in ([lm.Dense(8)], [lm.Dense(8), lm.Output(loss="huber")]):
        assert Regressor(layers=layers, **QUICK | {"epochs": 50}).fit(x, y).score(x, y) > 0.95
    with pytest.raises(lm.SpecError, match="leave out hidden_layer_sizes"):
        Regressor(4, layers=layers).fit(x, y)


@pytest.mark.parametrize("form", [np.array, lambda x: pd.DataFrame(x, columns=["time"])])
def test_a_column_that_float32_would_blur(form):
    seconds = np.random.default_rng(0).uniform(0, 100, 200)  # At 1.7e9, float32 goes in steps of 128.
    x = form(1.7e9 + seconds[:, None])
    assert Regressor(32, **QUICK).fit(x, seconds).score(x, seconds) > 0.95


def test_pipelines_and_searches_in_two_processes():
    x, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), Classifier(**QUICK | {"ensemble": 2}))
    search = GridSearchCV(pipeline, {"classifier__hidden_layer_sizes": [(8,), (16, 16)]}, cv=2, n_jobs=2)
    assert search.fit(x, y).best_score_ > 0.9
    assert cross_val_score(search.best_estimator_, x, y, cv=2).mean() == search.best_score_


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_prepared_column_that_counts_up_is_a_feature(frame):
    x = frame({"t": np.arange(1, 201), "u": np.random.default_rng(0).normal(size=200)})
    assert Regressor(32, **QUICK).fit(x, np.arange(200.0)).score(x, np.arange(200.0)) > 0.95


def test_labels_that_a_file_would_merge_stay_apart():
    x, y = pd.DataFrame({"sort": ["a", "b", "c"] * 40}), ["NA", "Yes", "yes"] * 40
    assert Classifier(**QUICK).fit(x, y).predict(x).tolist() == y


@pytest.mark.parametrize("fitted_on", [sparse.csc_array, np.asarray], ids=["sparse", "dense"])
def test_sparse_and_dense_rows_get_the_same_answers_gaps_and_all(fitted_on):
    random = np.random.default_rng(0)
    x = random.random((300, 12)) * (random.random((300, 12)) < 0.3) * [1e4, *[1] * 11]
    y = x[:, 0] / 1e4 + x[:, 1]
    x[5], x[7, 3] = 0, np.nan
    model = Regressor(**QUICK | {"epochs": 40}).fit(fitted_on(x), y)
    np.testing.assert_allclose(model.predict(sparse.coo_matrix(x)), model.predict(x), atol=1e-5)
    assert model.score(sparse.csr_array(x), y) > 0.95


def test_tf_idf_features_in_a_pipeline(shared_data):
    """A linear support vector machine scores 0.878 on these features."""
    train, test = (pd.read_csv(shared_data / "text" / f"{name}.csv.gz") for name in ("trec", "trec_test"))
    model = make_pipeline(TfidfVectorizer(), Classifier(threads=1)).fit(train.text, train.label)
    assert model.score(test.text, test.label) > 0.86


@pytest.mark.parametrize("form", [pa.table, lambda columns: np.array(list(columns.values()), object).T])
def test_text_in_arrow_tables_and_object_arrays(form):
    y = ["good", "bad"] * 60
    texts = [
        f"the film of day {day} was {'superb' if own == 'good' else 'dull'}" for day, own in enumerate(y)
    ]
    x = form({"review": texts, "size": [float(row % 7) for row in range(120)]})
    assert Classifier(n_jobs=-1).fit(x, y).predict(x).tolist() == y


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_partial_fit_learns_from_batches(form):
    x = np.random.default_rng(0).normal(size=(6000, 3))
    y = np.where(x[:, 0] > 2.2, "far", np.where(x[:, 1] > 0, "up", "down"))
    y[:200][y[:200] == "far"] = "up"
    classifier, regressor = Classifier(threads=1), Regressor(threads=1)
    for rows in np.tile(np.arange(5000).reshape(-1, 200), (3, 1)):
        classifier.partial_fit(form(x[rows]), y[rows], classes=["up", "down", "far"])
        regressor.partial_fit(form(x[rows]), 100 + 30 * x[rows, 2])
    assert classifier.score(form(x[5000:]), y[5000:]) > 0.95 and classifier.classes_.tolist() == [
        "down",
        "far",
        "up",
    ]
    assert regressor.score(form(x[5000:]), 100 + 30 * x[5000:, 2]) > 0.9
    with pytest.raises(ValueError, match="needs classes"):
        Classifier().partial_fit(form(x), y)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
def test_a_list_of_texts_is_one_column(form):
    random, y = np.random.default_rng(0), np.arange(200) % 2
    words = ["the", "a", "film", "plot", "actor", "scene", "was", "very", "and", "but", "story", "long"]
    texts = [" ".join([*random.choice(words, 12), ("bad", "good")[label]]) for label in y]
    assert Classifier(epochs=3, threads=1).fit(form(texts), y).score(form(texts[:50]), y[:50]) == 1


def test_partial_fit_learns_a_column_that_its_first_rows_had_constant():
    x = np.random.default_rng(0).normal(size=(300, 2))
    model = Regressor(threads=1).partial_fit(x * [1, 0], x[:, 0])
    for _ in range(30):
        model.partial_fit(x, x[:, 1])
    assert model.score(x, x[:, 1]) > 0.9


def test_partial_fit_goes_on_from_fit():
    x = np.random.default_rng(0).normal(size=(500, 2))
    model = Regressor(ensemble=2, epochs=5, threads=1).fit(x, x[:, 0])
    for _ in range(20):
        model.partial_fit(x, x[:, 1])
    assert model.score(x, x[:, 1]) > 0.9


def test_class_weight_is_refused_with_several_labels_on_every_call():
    x = np.random.default_rng(0).choice([-1.0, 1.0], (40, 2))
    model = Classifier(**QUICK).partial_fit(x, x > 0, classes=[0, 1])
    with pytest.raises(lm.SpecError, match="one class a row"):
        model.set_params(class_weight={0: 2.0}).partial_fit(x, x > 0)


def test_a_first_batch_of_skewed_amounts_does_not_rule_out_negative_ones():
    x = np.random.default_rng(0).normal(size=(300, 2))
    model = Regressor(threads=1).partial_fit(x, np.exp(2 * x[:, 0]))
    for _ in range(20):
        model.partial_fit(x, np.full(300, -20.0))
    assert model.predict(x).mean() < -10


def test_an_activation_or_a_dropout_leaves_the_rest_of_the_recipe():
    x, y = load_iris(return_X_y=True)
    usual, own = (
        Classifier(**QUICK, **more).fit(x, y).spec_["layers"]
        for more in ({}, {"activation": "tanh", "dropout": 0.3})
    )
    changes = {"dense": {"activation": "tanh"}, "dropout": {"rate": 0.3}}
    assert own == [layer | changes.get(layer["type"], {}) for layer in usual]


@pytest.mark.parametrize("names", [["", "b"], ["a", " a"]])
def test_a_frame_of_numbers_may_have_any_names(names):
    x = np.random.default_rng(0).normal(size=(60, 2))
    odd, plain = (pd.DataFrame(x, columns=own) for own in (names, ["u", "v"]))
    found, expected = (Regressor(**QUICK).fit(own, x.sum(1)).predict(own) for own in (odd, plain))
    np.testing.assert_array_equal(found, expected)
