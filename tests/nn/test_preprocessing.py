"""Fitting a table's preprocessing, against each column taken alone."""

import numpy as np
import pandas as pd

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
