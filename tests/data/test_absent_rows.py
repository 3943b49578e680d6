"""Series as shops and accounts export them, against the same series written in full."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import lamella as lm
from lamella.errors import DataError

SETTINGS = {"target": "sold", "id": "item", "window": 14, "horizon": 3}


def sales(means, step="D", count=300):
    """Each item sells on the first date, and the first item on the last."""
    times = pd.date_range("2001-01-01", periods=count, freq=step)
    sold = np.random.default_rng(0).poisson(np.array(means)[:, None], (len(means), count))
    sold[:, 0] = sold[0, -1] = 1
    items = np.repeat([f"i{at}" for at in range(len(means))], count)
    return pd.DataFrame({"date": np.tile(times, len(means)), "item": items, "sold": sold.ravel()})


@pytest.mark.parametrize("step", ["D", "B", "W", "MS", "h"])
@pytest.mark.parametrize("means", [[0.7], [0.3, 0.25], [20, 1.5, 0.3]])
def test_counts_without_their_zeros_read_as_with_them(means, step):
    full = sales(means, step)
    expected, found = (lm.read_series(own, **SETTINGS) for own in (full, full[full.sold > 0]))
    again = lm.read_series(full[full.sold > 0], schema=found.schema, latest=True)
    assert_array_equal(again.x, lm.read_series(full, schema=expected.schema, latest=True).x)
    for name in ("x", "y", "times"):
        assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize("kind", ["ratings", "a 0", "far from 0", "known"])
def test_other_absent_rows_stay_unknown(kind):
    frame = sales([50 if kind == "far from 0" else 2]).assign(price=np.arange(300) % 7 + 0.5)
    kept = frame[frame.index % 9 != 4] if kind == "far from 0" else frame[frame.sold > 0]
    changes = {"ratings": kept.sold.clip(upper=3), "a 0": kept.sold * (kept.index != kept.index[5])}
    kept = kept.assign(sold=changes.get(kind, kept.sold))
    data = lm.read_series(kept, **SETTINGS, known=["price"] if kind == "known" else [])
    assert not data.schema.steps.pace.zeros
    assert any("forecasts are too high" in notice for notice in data.notices) == (kind == "known")


def test_a_series_that_has_no_whole_forecast_is_named():
    frame = sales([50, 60, 70])
    open_days = frame[(frame.item != "i2") | (frame.date.dt.day_of_week < 6)]
    data = lm.read_series(open_days, **SETTINGS | {"horizon": 7})
    assert any("Nothing is learned from 'i2'," in notice for notice in data.notices)


def test_a_column_for_each_month_is_no_series():
    wide = sales([50] * 30, "MS", 24).pivot(index="item", columns="date", values="sold")
    with pytest.raises(DataError, match="a column for each time"):
        lm.read_series(wide.rename(columns=lambda date: f"{date:%Y-%m}"), "2002-12", window=4)


def test_a_test_set_takes_its_history_from_the_training_data(tmp_path):
    frame, paths = sales([50, 60], count=100), [tmp_path / name for name in ("train.csv", "test.csv")]
    frame[frame.index % 100 < 90].to_csv(paths[0], index=False)
    frame[frame.index % 100 >= 90].to_csv(paths[1], index=False)
    result = lm.workflows.train(paths[0], test=paths[1], epochs=1, **SETTINGS)
    assert result.evaluation.examples == 2 * (10 - 3 + 1)
