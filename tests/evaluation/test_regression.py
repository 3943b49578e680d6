import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

from lamella.errors import LamellaError
from lamella.evaluation import RegressionEvaluation


def test_figures_match_scikit_learn():
    rng = np.random.default_rng(0)
    actual = rng.normal(1e6, [1, 50, 0], (200, 3))
    predicted = actual + rng.normal(size=actual.shape)
    result = RegressionEvaluation.from_values(actual, predicted, ["a", "b", "constant"])
    for name, score in [("mse", sk.mean_squared_error), ("mae", sk.mean_absolute_error), ("r2", sk.r2_score)]:
        assert result.metrics[name] == getattr(result, name) == approx(score(actual, predicted))
        each = score(actual, predicted, multioutput="raw_values")
        assert [column[name] for column in result.per_column] == approx(each)
    assert result.rmse == approx(sk.root_mean_squared_error(actual.ravel(), predicted.ravel()))
    assert result.baseline["mse"] == approx(actual.var(axis=0).mean())
    assert "constant" in str(result)


def test_frames_are_matched_by_their_names():
    actual = pd.DataFrame({"heat": [1.0, 2.0], "rain": [30.0, 50.0]})
    result = RegressionEvaluation.from_values(actual, actual.add([1, 2])[["rain", "heat"]])
    assert (result.columns, result.column_mae.tolist()) == (("heat", "rain"), [1, 2])
    assert RegressionEvaluation.from_values([1, 2], [1, 2], "heat").columns == ("heat",)


def test_a_forecast_stands_beside_repeating_the_last_value():
    result = RegressionEvaluation.from_values([2, 4, 6], [[2], [4], [9]], baseline=[0, 2, 4])
    assert (result.mse, result.baseline["mse"]) == (3, 4)
    assert "RMSE 1.7321, against 2.0000 for repeating the last value." in str(result)


def test_pixels_do_not_wrap_around_and_print_briefly():
    result = RegressionEvaluation.from_values(np.zeros((2, 9, 9, 1), "u1"), np.full((2, 81), 200, "u1"))
    assert result.mae == 200
    assert len(str(result).splitlines()) < 35


def test_one_row_has_no_r2_and_is_still_json():
    result = RegressionEvaluation.from_values([1], [2])
    assert json.loads(json.dumps(result.metrics, allow_nan=False))["r2"] is None
    assert "n/a" in result._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, np.inf]), "Row 1 of the predictions"),
        ((["a"], [1]), "must be numbers"),
        (([1, 2], np.ones((2, 2))), r"shape \(2,\), but the predictions \(2, 2\)"),
        ((np.ones((1, 2, 3)), np.ones((1, 3, 2))), "shape"),
        (([1, 2], [1, 2], ["a", "b"]), "2 column names"),
        (([], []), "nothing to evaluate"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(LamellaError, match=message):
        RegressionEvaluation.from_values(*arguments)
