"""The default forecaster on generated series, whose best forecasts and intervals are known."""

import later_models as later
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lamella as lm
from lamella import defaults
from lamella.model.intervals import _student

MONTHS = np.array([0.8, 0.7, 0.9, 1.0, 1.1, 1.3, 1.5, 1.4, 1.1, 0.9, 0.8, 1.2])


def dated(y, pace="D", **columns):
    return pd.DataFrame({"day": pd.date_range("2015-01-01", periods=len(y), freq=pace), "y": y} | columns)


def trained(table, horizon, **settings):
    return lm.workflows.train(table, target="y", horizon=horizon, holdout=0, threads=1, **settings).network


def ahead(network, table, **settings):
    return lm.workflows.predict(network, table, latest=True, long=True, **settings)


def test_the_recipe_is_the_forecasters_own():
    """A change to the other recipes, or to a default that this one leans on, must not move it unseen."""
    data = lm.read_series(dated(np.arange(600.0) % 7 + np.arange(600) / 99), "y", horizon=5)
    plan = defaults.Plan.of(defaults.recipe(data))
    layer = lm.Forecast(5, 4, (7,), (0, 1, 2, 3), units=32, dropout=0.25, linear=True, year=(0, 1))
    assert list(plan.network.layers) == [layer, lm.Loss("mae", scale_target=True, keep_sign=True)]
    assert plan == defaults.Plan(plan.network) and plan.network.preprocess == lm.Standardize()
    assert plan.network.updater == lm.Adam(lm.OneCycle(0.015), beta2=0.99)
    assert (data.shape[1], plan.network.fit.epochs, plan.network.fit.batch_size) == (112, 9, 32)


@pytest.mark.parametrize("grows", ["by a share", "by an amount"])
def test_five_years_of_months_give_the_trend_and_the_season(grows):
    month = np.arange(72)
    season = MONTHS[month % 12]
    truth = 100 * 1.02**month * season if grows == "by a share" else 3 * month + 100 * season - 150
    table = dated(truth[:60] + np.random.default_rng(0).normal(0, 0.5, 60), "MS")
    assert_allclose(ahead(trained(table, 12), table)["prediction"], truth[60:], rtol=0.03, atol=2)


def test_a_dip_that_comes_each_year_is_forecast_by_every_engine(tmp_path):
    table = dated(np.random.default_rng(0).normal(100, 1, 1450))
    table.y -= 30 * ((table.day.dt.month == 12) & (table.day.dt.day > 22))
    network = trained(table[:1445], 14)  # It ends on 15 December.
    forecast = ahead(network, table[:1445])["prediction"]
    assert_allclose(forecast[:3], 100, atol=4)
    assert_allclose(forecast[-4:], 70, atol=9)
    network.save(tmp_path / "m.onnx")
    network.save(tmp_path / "m.lamella")
    last = table[:1445][-network.blueprint.inputs[0].schema.windows.window :]
    feeds = {"y": last.y.to_numpy()[None], "day": last.day.to_numpy("datetime64[s]").astype(float)[None]}
    assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feeds)[0][0], forecast, rtol=1e-4
    )
    assert_allclose(
        ahead(lm.load(tmp_path / "m.lamella", engine="jax"), last)["prediction"], forecast, rtol=1e-4
    )


def test_one_wild_value_hardly_moves_a_forecast():
    random = np.random.default_rng(0)
    table = dated(100 + random.normal(0, 1, 400).cumsum() + random.normal(0, 2, 400))
    network, wild = trained(table, 3), table.assign(y=table.y + 40 * (table.index == 398))
    assert_allclose(ahead(network, wild)["prediction"], ahead(network, table)["prediction"], atol=4)


def test_what_seldom_sells_is_forecast_by_its_mean_but_not_what_stops_at_night():
    random = np.random.default_rng(0)
    table = dated(random.poisson(0.3, 2500))
    assert_allclose(trained(table[:900], 7).predict(table[900:]).mean(), 0.3, atol=0.04)
    hours = dated(random.poisson(20 * (np.arange(900) % 24 > 14)), "h")
    assert defaults.recipe(lm.read_series(hours, "y", horizon=3))["layers"][1]["loss"] == "mae"


def test_intervals_cover_their_share_and_widen_with_the_noise_and_the_step():
    random, day = np.random.default_rng(0), np.arange(8000)
    offer = random.random(8000) < 0.15
    noise = np.where(offer, 12, 0) + np.where(day % 7 == 0, 9, 1)
    y = 500 + 20 * (day % 7 == 0) + 30 * offer + random.normal(size=8000).cumsum() + random.normal(0, noise)
    table = dated(y, offer=offer)
    with pytest.warns(lm.LamellaWarning, match="past the end"):
        (network := trained(table[:3000], 5, known="offer")).predict(table[-200:])
    found = lm.workflows.predict(network, table[3000:], long=True, interval=0.9)
    at = (found["day"] - np.datetime64("2015-01-01")).astype(int)
    covered, width = (found["lower"] <= y[at]) & (y[at] <= found["upper"]), found["upper"] - found["lower"]
    assert 0.87 < covered.mean() < 0.93
    quiet = ~offer[at] & (at % 7 > 0)
    assert min(width[offer[at]].mean(), width[at % 7 == 0].mean()) > 2 * width[quiet].mean()
    assert width[quiet & (found["step"] == 5)].mean() > 1.2 * width[quiet & (found["step"] == 1)].mean()


@pytest.mark.parametrize(("rows", "horizon"), [(12, 1), (20, 6), (36, 12)])
def test_a_very_short_series_has_intervals_too(rows, horizon):
    table = dated(np.random.default_rng(rows).normal(50, 2, rows), "MS")
    found = ahead(trained(table, horizon), table, interval=0.95)
    assert (found["lower"] < 49).all() and (found["upper"] > 51).all()
    assert (found["upper"] - found["lower"]).max() < 60


def test_few_errors_are_given_students_quantiles():
    assert_allclose(
        _student(np.array([2.0, -2]), 5)[[9, 99, 194]], 2 * np.array([-2.015, 0, 2.571]), atol=2e-3
    )


def test_a_new_series_is_forecast_from_less_than_a_window():
    week, random = np.tile([10.0, 12, 11, 13, 20, 30, 5], 60), np.random.default_rng(0)
    shops = [dated(size * week * random.normal(1, 0.02, 420), shop=f"s{size}") for size in (1, 2, 3, 4, 5)]
    table = pd.concat([*shops[:3], shops[3][-24:], shops[4][-3:]])
    found = ahead(trained(table, 7, id="shop"), table, interval=0.9)
    assert list(dict.fromkeys(found["shop"])) == ["s1", "s2", "s3", "s4"]
    assert_allclose(found["prediction"][-7:], 4 * week[:7], rtol=0.06)
    assert (found["day"][-7:] == found["day"][:7]).all()
    widths = (found["upper"] - found["lower"]).reshape(4, 7).sum(axis=1) / [1, 2, 3, 4]
    assert widths[3] > 0.6 * widths[:3].mean()
    said = " ".join(found.notices)
    assert "less sure for the 1 series" in said and "fewer than 7 rows: 's5'" in said


def test_the_saved_model_has_learned_from_the_latest_rows():
    table = dated(np.random.default_rng(0).normal(size=200).cumsum())
    result = lm.workflows.train(table, target="y", time="day", horizon=2, threads=1)
    on_all = trained(table, 2, spec=result.setup.spec)
    assert_allclose(ahead(result.network, table)["prediction"], ahead(on_all, table)["prediction"])
    assert result.to_mapping()["trained_again"] and len(result.test) < 25


def test_the_first_stored_forecaster_keeps_its_intervals():
    found = ahead(lm.load(later.FOLDER / "forecast.lamella"), later.LATEST, interval=0.9)
    assert_allclose(
        [found["lower"], found["upper"]],
        [[15.2265, 17.3151, 17.2930], [24.2934, 27.4991, 27.4633]],
        rtol=1e-4,
    )


def test_a_jump_in_the_level_is_followed_though_training_had_none():
    day = np.arange(520)
    table = dated(100 + 20 * (day % 7 > 4) + np.random.default_rng(0).normal(size=520) + 50 * (day >= 500))
    forecast = ahead(trained(table[:480], 7), table[:513])["prediction"]
    assert_allclose(forecast, 150 + 20 * (day[513:] % 7 > 4), atol=4)


def test_another_column_that_leads_the_target_is_used():
    orders, noise = np.random.default_rng(0).normal(size=(2, 700))
    table = dated(100 + 9 * np.roll(orders, 2) + noise, orders=orders)
    steps = lm.workflows.train(table, target="y", horizon=3, holdout=0.2, threads=1).evaluation.per_step
    assert max(steps[0]["mae"], steps[1]["mae"]) < 2.5 and steps[2]["mae"] > 6


def test_a_series_too_short_to_hold_out_is_still_forecast():
    table = dated(100 * MONTHS[np.arange(36) % 12] + np.random.default_rng(0).normal(size=36), "MS")
    result = lm.workflows.train(table, target="y", horizon=12, threads=1)
    assert_allclose(ahead(result.network, table)["prediction"], 100 * MONTHS, atol=4)
    assert "too short" in " ".join(result.notices) and "Nothing was held out" in " ".join(
        repr(result).split()
    )
    with pytest.raises(lm.DataError, match="Hold out less"):
        lm.workflows.train(table, target="y", horizon=12, holdout=0.2)
