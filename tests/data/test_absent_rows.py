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


@pytest.mark.parametrize("kind", ["ratings", "a 0", "far from 0", "known", "events"])
def test_other_absent_rows_stay_unknown(kind):
    frame = sales([50 if kind == "far from 0" else 2], "s" if kind == "events" else "D").assign(
        price=np.arange(300) % 7 + 0.5
    )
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


def test_an_item_that_is_sold_no_more_is_forecast_from_the_end_but_not_trained_on():
    frame = sales([2, 2])
    kept = frame[(frame.sold > 0) & ((frame.item == "i0") | (frame.date < "2001-04-01"))]
    data = lm.read_series(kept, **SETTINGS)
    assert data.times[data.series == "i1"].max() == kept.date[kept.item == "i1"].max()
    latest = lm.read_series(kept, schema=data.schema, latest=True)
    assert set(latest.times[:, 0]) == {np.datetime64("2001-10-28")} and not latest.x[1, :, -1].any()


def test_weekly_totals_are_not_taken_for_days_of_nothing():
    daily = sales([0.7])
    schema = lm.read_series(daily[daily.sold > 0], **SETTINGS).schema
    with pytest.raises(DataError, match="lie further apart"):
        lm.read_series(sales([20], "W"), schema=schema, latest=True)


@pytest.mark.parametrize("finer", ["%Y-%m-%d", "month %m"])
def test_a_fiscal_year_that_repeats_is_not_the_time(finer):
    frame = sales([50], "MS", 60)
    frame = frame.assign(year=frame.date.dt.strftime("FY%Y"), date=frame.date.dt.strftime(finer))
    time = lm.read_series(frame, **SETTINGS).schema.time
    assert (time and time.name) == ("date" if "Y" in finer else None)
