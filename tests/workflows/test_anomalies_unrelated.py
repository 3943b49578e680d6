"""Columns that have nothing to do with the rest must not hide a fault among the others."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lamella as lm

UNRELATED = {
    "nothing": lambda rng, rows: {},
    "two days": lambda rng, rows: {"at": pd.date_range("2024-03-04", periods=rows, freq="2min")},
    "six weeks": lambda rng, rows: {"at": pd.date_range("2024-03-04", periods=rows, freq="41min")},
    "sensors": lambda rng, rows: {f"other{at}": rng.normal(size=rows) for at in range(4)},
    "categories": lambda rng, rows: {name: rng.choice(list("abcdef"), rows) for name in ("shift", "line")},
}


def log(unrelated, seed, rows=1500):
    rng = np.random.default_rng(seed)
    load = rng.uniform(0, 1, rows)
    sensors = {name: load + rng.normal(0, 0.01, rows) for name in ("flow", "pressure")}
    return pd.DataFrame(UNRELATED[unrelated](rng, rows) | sensors)


def code_of(data):
    layers = lm.defaults.recipe(data, task="autoencode")["layers"]
    return next(layer["units"] for layer in layers if layer.get("name") == "code")


@pytest.mark.parametrize("unrelated", UNRELATED)
def test_a_fault_within_the_usual_range_is_found(unrelated):
    network = lm.workflows.train(log(unrelated, 0), task="autoencode", threads=1).network
    new = log(unrelated, 1)
    broken = (new["flow"] < 0.6) & (new.index % 5 == 0)
    new.loc[broken, "pressure"] += 0.3
    flagged = lm.workflows.find_anomalies(network, new).flagged
    assert flagged[broken].mean() > 0.95 and flagged[~broken].mean() < 0.04


def test_a_code_with_room_for_every_column_does_not_copy_outliers():
    x, new = np.random.default_rng(0).normal(size=(2, 1500, 8))
    new[:200, :2] = 3.5, -3.5
    network = lm.workflows.train(lm.Dataset(x), task="autoencode", threads=1).network
    assert lm.workflows.find_anomalies(network, lm.Dataset(new)).flagged[:200].mean() > 0.8
    assert lm.workflows.encode(network, lm.Dataset(new)).layer == "code"


def test_iris_keeps_two_dimensions():
    assert {code_of(lm.datasets.iris().split(seed=seed)[0]) for seed in range(10)} == {2}


@pytest.mark.parametrize("stream", [False, True])
def test_the_code_has_a_unit_for_each_way_in_which_rows_vary(stream, tmp_path):
    rows = log("categories", 0).assign(
        volts=230, other=np.where(np.arange(1500) % 9, np.arange(1500), np.nan)
    )
    rows.to_csv(tmp_path / "log.csv", index=False)
    data = lm.workflows.prepare(tmp_path / "log.csv", task="autoencode", stream=stream).train
    assert code_of(data) == 1 + 2 * 5 + 2  # The load; the categories; the other column, and its gaps.


def test_the_code_of_a_wide_table_is_bounded():
    assert code_of(lm.Dataset(sparse.random(100, 3000, 0.05, "csr", random_state=0))) == 64


@pytest.mark.parametrize("value", [0, 1e-300, 1e300, np.nan])
def test_columns_without_usable_values_count_for_nothing(value):
    assert code_of(lm.Dataset(np.random.default_rng(0).normal(size=(50, 4)) * value)) == 2
