"""Fitting a table's preprocessing, against each column taken alone."""

import numpy as np
import pandas as pd
import pytest

from lamella.data.encoders.table import Column, TableEncoder
from lamella.nn.preprocessing import Quantiles, fit_table
from lamella.nn.statistics import Columns


def test_a_wide_table_of_numbers_categories_and_gaps():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3000)).astype(np.float32)
    x[:, 1::2] = rng.integers(-1, rng.integers(1, 6, 1500), (400, 1500))
    x[:, ::7][rng.random((400, 429)) < 0.02] = np.nan
    kinds = ["number", "category"] * 1500
    schema = TableEncoder(columns=tuple(Column(f"c{place}", kind) for place, kind in enumerate(kinds)))
    encoding = fit_table(
        Quantiles(0), Columns(lambda: iter([x]), len(x), tuple(range(3000))), schema.features
    )

    frame = pd.DataFrame(x.astype(float))
    lower, median, upper = frame.iloc[:, ::2].quantile([0.25, 0.5, 0.75]).to_numpy()
    np.testing.assert_allclose(encoding.scaling.shift, median, rtol=1e-12)
    np.testing.assert_allclose(encoding.scaling.scale, 1 / (upper - lower), rtol=1e-12)
    codes = [(c, code) for c in range(1, 3000, 2) for code in sorted({*frame[c].dropna()} - {-1})]
    assert list(encoding.categories) == codes
    assert sorted(encoding.flagged) == list(frame.columns[frame.isna().any()])


def fitted(column):
    x = np.asarray(column, np.float32)[:, None]
    return Quantiles().fit(Columns(lambda: iter([x]), len(x), (0,)))


@pytest.mark.parametrize("twelfths", [np.arange(12), np.arange(600), [0, 6] * 9 + [3, 9]])
def test_rounding_noise_gets_no_bin_and_sets_no_scale(twelfths):
    sine = np.sin(np.array(twelfths) * np.pi / 6)
    assert fitted(sine) == fitted(sine.round(9))


@pytest.mark.parametrize(
    "column",
    [
        np.arange(-5, 6) * 1e-20,
        np.logspace(-25, 0, 11),
        [*np.arange(10) * 1e-20, -999],
        [*range(9), 1e20, 2e20],
    ],
)
def test_values_that_are_truly_tiny_keep_their_bins(column):
    assert len(fitted(column).bins) == 10
