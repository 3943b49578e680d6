"""Data frames as inputs and as targets, which are matched by the names of their columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lamella as lm

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])
KINDS = pd.Series(np.array(["low", "mid", "high"])[np.digitize(X.a, [-0.5, 0.5])])
PRICES = 4000 + 900 * X.a - 300 * X.b


def fitted(x, y, loss="cross_entropy", **settings):
    net = lm.Network([lm.Output(loss=loss)], updater=lm.Adam(0.05), **settings)
    net.fit(x, y, epochs=15)
    return net


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
def test_the_columns_of_dummies_are_the_classes(loss):
    y = pd.get_dummies(KINDS)
    net = fitted(X, y, loss)
    assert net.classes == ("high", "low", "mid")
    assert net.evaluate(X, y[["mid", "high", "low"]]).metrics == net.evaluate(X, y.to_numpy()).metrics
    with pytest.raises(lm.DataError, match="y lacks columns.*'high'"):
        net.evaluate(X, y.rename(columns={"high": "top"}))


def test_columns_of_real_targets_are_matched_by_name(tmp_path):
    y = pd.DataFrame({"price": PRICES, "rain": X.c})
    fitted(X, y, "mse").save(tmp_path / "m.lamella")
    scores = lm.load(tmp_path / "m.lamella").evaluate(X, y[["rain", "price"]])
    assert scores.columns == ("price", "rain")
    assert scores.r2 > 0.99


def test_declared_classes_put_dummies_in_their_order():
    net = fitted(X, pd.get_dummies(KINDS), classes=["low", "mid", "high"])
    assert (net.predict(X) == KINDS).mean() > 0.8


@pytest.mark.parametrize(("x", "settings"), [(X, {}), (X.to_numpy(), {"preprocess": lm.Standardize()})])
def test_targets_far_from_1_are_scaled(x, settings):
    assert fitted(x, PRICES, "mse", **settings).evaluate(x, PRICES).r2 > 0.99


def test_bare_arrays_and_given_weights_keep_the_targets_units():
    assert fitted(X.to_numpy(), PRICES, "mse").blueprint.outputs[0].scaling is None
    net = lm.Network([lm.Output(1, "mse")], input_shape=3)
    net.set_params({"0.weight": [[900], [-300], [0]], "0.bias": [4000]})
    net.fit(X, PRICES)
    assert net.evaluate(X, PRICES).r2 > 0.99


def test_a_dataset_made_from_a_frame_keeps_its_names():
    net = fitted(lm.Dataset(X, KINDS), None)
    for other in (X[["c", "a", "b"]], lm.Dataset(X[["c", "a", "b"]])):
        np.testing.assert_array_equal(net.output(other), net.output(X))
    with pytest.raises(lm.DataError, match="x lacks columns.*'b'"):
        net.output(lm.Dataset(X.rename(columns={"b": "z"})))


def test_an_array_of_a_tables_own_timestamps_is_answered_as_the_table_is():
    table = X.assign(a=1.7e9 + 100 * X.a)
    data = lm.read_table(table.assign(label=KINDS))
    net = fitted(data, None)
    assert data.schema.columns[0].offset
    for array in (table.to_numpy(), data.x):
        np.testing.assert_allclose(net.output(array), net.output(table), atol=1e-5)


def test_one_row_as_a_series_and_a_lazy_frame():
    net = fitted(X, KINDS)
    np.testing.assert_array_equal(net.output(X.iloc[4][::-1]), net.output(X[4:5]))
    np.testing.assert_array_equal(net.output(pl.from_pandas(X).lazy()), net.output(X))
    table = X.assign(town="Ayr", label=KINDS)
    net = fitted(lm.read_table(table), None)
    np.testing.assert_array_equal(net.output(table.iloc[4]), net.output(table[4:5]))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X.assign(town="Ayr"), KINDS, "column 'town' of x holds text.*read_table"),
        (X.assign(day=pd.Timestamp("2020-01-01")), KINDS, "column 'day'"),
        (X.assign(b=np.nan), KINDS, "NaN in row 0, column 'b'"),
        (lm.Dataset(X, KINDS), lm.Dataset(X, KINDS), "both Datasets"),
        (X[:4], [0, "1", 1, 0], "the number 1 and the text '1'"),
    ],
)
def test_mistakes_are_named(x, y, message):
    with pytest.raises(lm.DataError, match=message):
        fitted(x, y)


def test_targets_that_the_activation_cannot_reach_are_refused():
    with pytest.raises(lm.DataError, match="sigmoid gives values from 0 to 1"):
        lm.Network([lm.Output(loss="mse", activation="sigmoid")]).fit(X, PRICES)


def test_dummies_of_numbered_labels_name_the_classes():
    labels = pd.Series(np.digitize(X.a, [-0.5, 0.5]) + 1)
    net = fitted(X, y := pd.get_dummies(labels))
    assert net.classes == (1, 2, 3)
    assert net.evaluate(X, y[[3, 1, 2]]).accuracy == np.mean(net.predict(X) == labels) > 0.8
    by_position = fitted(X, y.to_numpy())
    assert by_position.evaluate(X, y).accuracy == net.evaluate(X, y).accuracy


@pytest.mark.parametrize(("loss", "y"), [("mse", X * [1, 2, 3]), ("cross_entropy", pd.get_dummies(KINDS))])
def test_a_datasets_frame_of_targets_matches_by_name(loss, y):
    net, plain = fitted(lm.Dataset(X, y), None, loss), fitted(X, y, loss)
    assert net.blueprint.outputs == plain.blueprint.outputs
    turned = lm.Dataset(X, y.iloc[:, ::-1]).replace(weights=np.ones(200))[:100]
    assert net.evaluate(turned).metrics == plain.evaluate(X[:100], y[:100]).metrics


@pytest.mark.parametrize("uneven", [False, True])
def test_a_list_of_frames_matches_by_name(uneven):
    frames, y = [X[at : at + 5 + uneven * at % 3] for at in range(20)], np.arange(20) % 2
    mixed = [frame.iloc[:, ::-1] if at % 2 else frame for at, frame in enumerate(frames)]
    net, plain = (lm.Network([lm.GRU(4), lm.Output()]) for _ in range(2))
    net.fit(mixed, y)
    plain.fit(arrays := [frame.to_numpy() for frame in frames], y)
    np.testing.assert_array_equal(net.output(mixed[1:]), plain.output(arrays[1:]))
    with pytest.raises(lm.DataError, match="row 1 of x lacks columns.*'b'"):
        net.output([frames[0], frames[1].drop(columns="b")])
