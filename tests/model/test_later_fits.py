"""Later fits, heads and calls whose data differs from the first fit's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lamella as lm

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
Y = 100 + 30 * X["a"].to_numpy()


def linear(**head):
    return lm.Network([lm.Output(loss="mse", **head)], updater=lm.Sgd(0.1))


def test_a_target_that_was_constant_is_learned_once_it_varies():
    net, later = linear(), np.c_[Y, 7 + 5 * X["b"]]
    net.fit(X, np.c_[Y, np.full(200, 7)])
    assert (net.predict(X)[:, 1] == 7).all()
    net.fit(X, later, epochs=30)
    assert_allclose(net.predict(X), later, atol=0.01)


@pytest.mark.parametrize("preprocess", [lm.Standardize(), lm.MinMax(), lm.MaxAbs(), lm.Quantiles(limit=100)])
def test_an_input_that_was_constant_counts_once_a_fit_varies_it(preprocess):
    net = lm.Network([lm.Output(loss="mse")], preprocess=preprocess, updater=lm.Adam(0.02))
    net.fit(X.assign(c=0), X["a"])
    assert_allclose(net.predict(X), net.predict(X.assign(c=0)))
    net.fit(X, X["a"] + X["c"], epochs=400)
    assert_allclose(net.predict(X), X["a"] + X["c"], atol=0.1)


def test_frozen_layers_go_on_ignoring_an_input_that_was_constant():
    old = lm.Network([lm.Dense(4), lm.Output(loss="mse")], preprocess=lm.Standardize())
    old.fit(X.assign(c=0), Y)
    new = old.with_head(lm.Output(loss="mse"))
    for _ in range(2):
        new.fit(X, Y)
    assert_allclose(new.predict(X), new.predict(X.assign(c=0)))


def test_rows_of_weight_0_do_not_set_the_targets_scale():
    net, counts = linear(), np.arange(200) >= 10
    net.fit(X, np.where(counts, Y, -99_999), weights=counts * 1.0)
    assert net.blueprint.outputs[0].scaling.shift[0] == pytest.approx(Y[counts].mean())


def test_a_negative_target_among_the_held_out_rows_lifts_the_floor():
    net, times = linear(keep_sign=True), np.arange(200)
    net.fit(lm.Dataset(X, np.where(times < 198, Y, -1), times=times), validation=0.1)
    assert net.blueprint.outputs[0].floor is None


@pytest.mark.parametrize(
    ("column", "values"), [("rent", 3 * X["b"]), ("price", np.where(X["b"] > 0, "up", "down"))]
)
def test_a_new_head_takes_the_target_of_its_first_data(column, values):
    old = lm.Network([lm.Dense(8, "identity"), lm.Output(loss="mse")])
    old.fit(lm.read_table(X.assign(price=Y), "price"))
    new, rows = (
        old.with_head(lm.Output(loss="mse") if column == "rent" else lm.Output()),
        X.assign(**{column: values}),
    )
    new.set_learning_rate(0.05)
    new.fit(lm.read_table(rows, column), epochs=30)
    metrics = new.evaluate(X.assign(price=Y).assign(**{column: values})).metrics
    assert metrics["r2" if column == "rent" else "accuracy"] > 0.95


def test_a_stepper_answers_in_the_targets_units():
    x = X.to_numpy().reshape(40, 5, 3)
    net = lm.Network([lm.GRU(4, sequences=True), lm.Output(loss="mse", scale_target=True)])
    net.fit(x, Y.reshape(40, 5, 1))
    step = net.stepper()
    assert_allclose(np.stack([step(x[:, at]) for at in range(5)], axis=1), net.predict(x), rtol=1e-5)


@pytest.mark.parametrize("names", [["a", "b", 2024], pd.MultiIndex.from_arrays([list("aab"), list("xyx")])])
def test_columns_match_by_names_that_are_not_all_words(names):
    net, frame = linear(), X.set_axis(names, axis=1)
    net.fit(frame, Y)
    assert_allclose(net.predict(frame.iloc[:, ::-1]), net.predict(frame))


def test_a_dl4j_file_keeps_a_frames_columns(tmp_path):
    (net := linear()).fit(X, X["a"])
    net.save(tmp_path / "m.zip")
    assert_allclose(lm.load(tmp_path / "m.zip").output(X.iloc[:, ::-1]), net.output(X), atol=1e-6)


def test_an_estimator_whose_new_fit_is_refused_is_not_fitted():
    from sklearn.exceptions import NotFittedError

    model = lm.Classifier(ensemble=1, epochs=1).fit(X, Y > 100)
    with pytest.raises(lm.SpecError):
        model.set_params(activation="none of them").fit(X, np.where(Y > 100, "cat", "dog"))
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_an_untrained_file_learns_its_bins_as_the_network_would(tmp_path):
    net = lm.Network([lm.Output(1, loss="mse")], input_shape=3, preprocess=lm.Quantiles())
    net.save(tmp_path / "m.lamella")
    assert_allclose(lm.load(tmp_path / "m.lamella").fit(X, Y).scores, net.fit(X, Y).scores)


def test_an_imported_classifier_keeps_the_columns_of_its_first_frame(tmp_path):
    lm.Network([lm.Output(2)], input_shape=3).save(tmp_path / "m.zip")
    net = lm.load(tmp_path / "m.zip")
    net.fit(X, (Y > 100) * 1)
    assert_allclose(net.output(X.iloc[:, ::-1]), net.output(X))


def test_a_few_measurements_are_no_classes():
    with pytest.raises(lm.DataError, match="look like measurements"):
        lm.Network([lm.Output()]).fit(X[:10], Y[:10])


def test_holding_out_rows_that_were_trained_on_is_noticed():
    net, order = linear(), np.random.default_rng(0).permutation(200)
    for x, y in ((X + 1, Y), (X, Y), (X, Y)):
        net.fit(x, y, validation=0.2)
    with pytest.warns(lm.LamellaWarning, match="earlier fit trained on"):
        net.fit(X.iloc[order], Y[order], validation=0.2)
    for rows in (slice(None), order):  # Coarse rows agree by chance.
        net.fit(X.round().iloc[rows], Y[rows], validation=0.2)
