import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamella as lm
from lamella.data.encoders.steps import Pace
from lamella.data.seasons import calendar_seasons
from lamella.evaluation.forecasts import ForecastEvaluation, naive_errors, naive_forecasts
from lamella.report import Report
from lamella.tuning import space

WEEK = np.array([1.0, 1.1, 1.0, 1.2, 1.4, 0.7, 0.5])
SIZES = {"kiosk": 5, "market": 300, "port": 200_000}


def shops(days=400):
    """A holiday halves the sales, and the noise is 3%."""
    random, day = np.random.default_rng(0), np.arange(days)
    holiday = random.random(days) < 0.08
    columns = {"day": pd.date_range("2022-01-01", periods=days), "holiday": np.where(holiday, "yes", "no")}
    usual = WEEK[day % 7] * np.where(holiday, 0.5, 1)
    return pd.concat(
        pd.DataFrame(columns | {"shop": name, "sold": size * usual * random.normal(1, 0.03, days)})
        for name, size in SIZES.items()
    ).reset_index(drop=True)


def waiting(table, days):
    return table.assign(sold=table.sold.where(table.day <= table.day.max() - pd.Timedelta(days=days)))


@pytest.fixture(scope="module")
def result():
    return lm.workflows.train(shops(), target="sold", id="shop", horizon=5, known="holiday", threads=1)


def test_series_of_any_size_are_forecast_with_their_holidays(result):
    scores = result.to_mapping()
    assert [own["series"] for own in scores["per_series"]] == list(SIZES) and len(scores["per_step"]) == 5
    for own in scores["per_series"]:
        assert own["mae"] < 0.05 * SIZES[own["series"]] and own["mase"] < 0.6 * own["baseline_mase"]
    assert scores["metrics"]["baseline"]["strategy"] == "repeating the value of 7 steps before"
    assert 0.8 < scores["metrics"]["coverage"] < 0.99
    assert "behind that in 0 of 3 series" in " ".join(repr(result).split())


def test_long_output_has_a_row_for_each_series_and_date(result):
    table = waiting(shops(), 5)
    wide, long = (
        lm.workflows.predict(result.network, table, latest=True, interval=0.9, long=long)
        for long in (False, True)
    )
    assert list(long.held) == ["prediction", "lower", "upper", "shop", "day", "step"]
    future = shops()[table.sold.isna()]
    assert_array_equal(long["shop"], future.shop)
    assert_array_equal(long["day"], future.day.to_numpy("datetime64[D]"))
    assert_array_equal(long["upper"][long["step"] == 3], wide["upper +3"])
    assert_allclose(long["prediction"], future.sold, rtol=0.2)


def test_a_forecast_past_the_end_needs_the_future_rows(result):
    with pytest.raises(lm.DataError, match="Add 5 rows after the last target of 'kiosk'"):
        lm.workflows.predict(result.network, waiting(shops(), 4), latest=True)
    every = lm.workflows.predict(result.network, shops())
    assert every["last day"].max() == shops().day.max()
    assert [notice[:17] for notice in every.notices if "past" in notice] == ["There is no forec"]


def test_only_the_known_columns_are_seen_ahead():
    table = {"t": np.arange(12), "y": 100.0 + np.arange(12), "price": np.arange(12.0), "sky": list("abc") * 4}
    data = lm.read_series(table, "y", window=3, horizon=2, known=["price", "sky"])
    names = [feature.name for feature in data.schema.features]
    assert names == ["y", "price", "sky", "price (ahead)", *(f"sky = {own} (ahead)" for own in "abc")]
    assert_array_equal(data.x[0, :, [0, 3, 4, 5]], [[100, 101, 102], [2, 3, 4], [0, 1, 0], [0, 0, 1]])
    assert_array_equal(data.y[0], [103, 104])
    for settings, said in (
        ({"known": "y"}, "is the target"),
        ({"known": "price", "window": 1}, "as long as"),
    ):
        with pytest.raises(lm.DataError, match=said):
            lm.read_series(table, "y", horizon=2, **settings)


@pytest.mark.parametrize(
    ("pace", "waves", "seasons"),
    [("h", (24, 168), (24, 168)), ("h", (24,), (24,)), ("B", (5,), (5,)), ("MS", (12,), (12,)), ("D", (11,), (11,)),
     (None, (40,), (40,)), ("D", (), ()), (None, (), ())],
)  # fmt: skip
def test_the_seasons_are_found_under_a_trend_and_noise(pace, waves, seasons):
    random, row = np.random.default_rng(1), np.arange(1500)
    y = 0.01 * row + random.normal(0, 0.4, 1500) + random.normal(0, 0.03, 1500).cumsum()
    y += sum(np.sin(2 * np.pi * row / wave) for wave in waves)
    times = pd.date_range("1900-01-01", periods=1500, freq=pace) if pace else row
    steps = lm.read_series({"time": times, "y": y}, "y", horizon=3).schema.steps
    assert steps.seasons == seasons and steps.window >= 2 * max(seasons, default=3)


def test_opening_hours_shorten_the_calendar():
    closed = tuple((24 * day + 10, 24 * day + 24) for day in range(7))
    assert calendar_seasons(Pace(3600.0, closed=closed)) == [10, 70]
    assert calendar_seasons(Pace(7 * 86_400.0)) == [52]


def test_scaled_errors_by_hand():
    past, actual = np.array([[1.0, 5, 2, 6], [10, 50, 30, 70]]), np.array([[3.0, 7], [50, 90]])
    naive, scales = naive_forecasts(past, 2, [2]), naive_errors(past, [2])
    scores = ForecastEvaluation.from_forecasts(
        actual, np.array([[4.0, 9], [50, 100]]), naive, scales, np.array(["a", "b"])
    )
    assert_array_equal(scores.scales, [1, 20])
    assert [own["mase"] for own in scores.per_series] == [1.5, 0.25]
    assert [own["mase"] for own in scores.per_step] == [0.5, 1.25]
    assert (scores.mase, scores.baseline["mase"], scores.baseline["mae"]) == (0.875, 1, 10.5)


def test_a_random_walk_is_forecast_about_as_well_as_by_its_last_value():
    walk = {"t": np.arange(600), "y": 1e7 + np.random.default_rng(2).normal(size=600).cumsum()}
    metrics = lm.workflows.train(walk, target="y", horizon=3, threads=1).metrics
    assert metrics["mase"] < 1.05 * metrics["baseline"]["mase"]


def test_intervals_hold_a_series_that_repeats_exactly():
    table = {"day": pd.date_range("2022-01-01", periods=140), "y": np.tile(WEEK, 20)}
    assert lm.workflows.train(table, target="y", horizon=3, threads=1).metrics["coverage"] > 0.9


def test_a_loss_that_the_layer_cannot_answer_in_is_refused():
    with pytest.raises(lm.SpecError, match="one of the losses"):
        lm.workflows.train(shops(60), target="sold", id="shop", horizon=2, loss="poisson")


def test_the_default_search_keeps_the_seasons_and_the_known_columns(result):
    first = space.corner(space.around(result.setup.spec), 0)[0]["layers"][0]
    assert first == result.setup.spec["layers"][0] | {"dropout": 0.0}


def test_the_report_draws_the_forecast_and_its_interval(result):
    drawn = str(Report(result.network, result.test).chart("forecast").spec)
    assert all(name in drawn for name in ("Actual", "Forecast", "90% interval"))


def test_the_model_is_saved_exported_and_trained_on(result, tmp_path):
    window, table = result.test.shape[1], shops()
    result.network.save(tmp_path / "m.lamella")
    result.network.save(tmp_path / "m.onnx")
    port = table[table.shop == "port"]
    past, later = port[-window - 5 : -5], port[-window:]
    given = {"holiday": past.holiday, "shop": past.shop, "holiday (ahead)": later.holiday}
    feeds = {name: own.to_numpy(object)[None] for name, own in given.items()}
    feeds |= {
        "sold": past.sold.to_numpy()[None],
        "day": past.day.to_numpy("datetime64[s]").astype(float)[None],
    }
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feeds)[0]
    assert_allclose(exported[0], lm.load(tmp_path / "m.lamella").predict(result.test)[-1], rtol=1e-4)
    more = pd.concat([table, table[table.shop == "market"].assign(shop="mall")])
    again = lm.workflows.train(more, start_from=result.network, epochs=1, threads=1)
    assert again.metrics["mase"] < again.metrics["baseline"]["mase"] and "coverage" in again.metrics


def test_a_pasted_row_is_dropped_and_two_values_for_one_day_are_placed(tmp_path):
    lines = ["day,sold", *(f"{day}/04/2025,{day * day}" for day in range(1, 31))]
    (path := tmp_path / "cafe.csv").write_text("\n".join([*lines, lines[16]]))
    data = lm.read_series(path, window=2)
    assert_array_equal(data.y, np.arange(3, 31) ** 2)
    assert "Left out 1 duplicate row." in data.notices
    path.write_text("\n".join([*lines, "16/04/2025,7"]))
    with pytest.raises(lm.DataError, match=r"line 17, column 'day' holds '16/04/2025', as does .*line 32: "):
        lm.read_series(path, window=2)
