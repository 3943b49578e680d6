"""A frame of a few rows skips the table's readers, and gets the answers that they would give."""

import numpy as np
import pandas as pd
import pytest

import lamella as lm
from lamella.data.sources import frame

ROWS = 60


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    columns = {
        "size": np.where(np.arange(ROWS) % 7, random.normal(size=ROWS), np.nan).astype(np.float32),
        "stamp": 1_700_000_000 + random.integers(0, 50, ROWS),
        "count": pd.array([None if n % 11 == 3 else n % 9 for n in range(ROWS)], "Int64"),
        "colour": pd.Categorical(random.choice(["red", "green", None], ROWS)),
        "open": random.random(ROWS) < 0.5,
        "when": pd.date_range("2024-03-30", periods=ROWS, freq="7h", tz="Europe/Oslo")[
            random.permutation(ROWS)
        ],
    }
    return pd.DataFrame(columns), random.normal(size=ROWS)


def test_each_row_alone_as_among_all(table, monkeypatch):
    x, y = table
    estimator, read = lm.Regressor(epochs=2, random_state=0).fit(x, y), []
    expected, of_pandas = estimator.predict(x), frame._of_pandas
    monkeypatch.setattr(frame, "_of_pandas", lambda *given: read.append(1) or of_pandas(*given))
    for model in (estimator, estimator.network_):
        found = [model.predict(x.iloc[[at]])[0] for at in range(ROWS)]
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert 0 < len(read) < 1.5 * ROWS


def test_a_named_index_is_still_a_column(table):
    x, y = table
    net = lm.Regressor(epochs=1).fit(x[["size", "open"]], y).network_
    np.testing.assert_array_equal(net.predict(x[1:3].set_index("size")), net.predict(x[1:3]))


def test_so_is_an_index_of_dates(table):
    x, y = table
    dated = x[["size"]].set_index(pd.DatetimeIndex(x["when"]).rename(None))
    net = lm.Network([lm.Output(loss="mse")])
    net.fit(lm.read_table(dated.assign(y=y), "y"), epochs=1)
    dated["index"] = dated.index[::-1]
    for _ in range(2):  # The first call makes the shortcut.
        np.testing.assert_allclose(net.predict(dated[1:2]), net.predict(dated)[1:2], atol=1e-6)


def test_a_few_rows_of_an_array():
    x = np.random.default_rng(0).normal(size=(ROWS, 3)).astype(np.float32)
    x[::5, 0], x[:, 2] = np.nan, np.arange(ROWS) % 2
    estimator = lm.Classifier(epochs=2).fit(x, np.arange(ROWS) % 3)
    found = np.vstack([estimator.predict_proba(x[at : at + 2]) for at in range(0, ROWS, 2)])
    np.testing.assert_allclose(found, estimator.predict_proba(x), atol=1e-6)
