"""Series as people type them, and series unlike those of training."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lamella as lm
from lamella.workflows import predict, train

DAYS = pd.date_range("2024-01-01", periods=300)
NOISE, CHANCE = np.random.default_rng(0).normal(size=300), np.random.default_rng(1).random(300)


def forecaster(rows, **settings):
    return train(rows, target="sold", horizon=2, threads=1, **settings).network


def tomorrow(net, rows, **known):
    later = pd.DataFrame({"day": pd.date_range(DAYS[-1], periods=3)[1:], **known})
    return predict(net, pd.concat([rows, later]), latest=True)


def test_an_export_reads_a_blank_flag_as_0(tmp_path):
    flag = np.where(CHANCE < 0.3, 1, np.nan)
    net = train({"flag": flag, "y": 5 * (CHANCE < 0.3) + NOISE}, target="y", epochs=3, threads=1).network
    net.save(tmp_path / "m.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"flag": np.array([1, 0, np.nan])})
    assert_allclose(found, net.predict({"flag": [1, 0, 0]}), rtol=1e-4)


@pytest.mark.parametrize("amounts", [[1], [10, 20]], ids=["a flag", "discounts"])
def test_a_known_number_may_be_left_blank_where_there_is_none(amounts):
    offer = np.where(CHANCE < 0.3, np.resize(amounts, 300), np.nan)
    rows = pd.DataFrame(
        {"day": DAYS, "offer": offer, "sold": 100 + 40 * np.nan_to_num(offer) / amounts[-1] + NOISE}
    )
    net = forecaster(rows, known="offer")
    for given, expected in [(np.nan, 100), (amounts[-1], 140)]:
        assert tomorrow(net, rows, offer=given)["prediction"][0] == pytest.approx(expected, abs=3)


@pytest.fixture(scope="module")
def priced():
    rows = pd.DataFrame({"day": DAYS, "price": 1 + 2 * CHANCE, "sold": 50 - 10 * CHANCE + NOISE})
    return forecaster(rows, known="price"), rows


def test_a_known_number_in_another_unit_is_noticed(priced):
    assert not tomorrow(*priced, price=3.5).notices
    (notice,) = tomorrow(*priced, price=250.0).notices
    assert notice.startswith("'price' lies far from its training values in 2 rows: 250")


def test_a_known_number_is_judged_in_each_series(priced):
    _, rows = priced
    shops = pd.concat([rows.assign(shop=shop) for shop in "abc"], ignore_index=True)
    net = forecaster(shops, known="price", id="shop", epochs=1)
    shops.loc[[298, 299, 598, 599, 898, 899], "sold"], shops.loc[599, "price"] = np.nan, 250
    assert any(notice.startswith("'price' lies far") for notice in predict(net, shops).notices)


def test_a_series_that_has_gone_below_0_is_not_forecast_as_0(priced):
    net, rows = priced
    refund = rows.assign(sold=rows["sold"].mask(rows.index == 299, -1))
    assert lm.workflows.drift(net, rows.assign(sold=rows["sold"] - 60)).examples
    assert tomorrow(net, refund, price=2.0)["prediction"][0] > 0
    twice = rows.assign(sold=rows["sold"].mask(rows.index >= 298, -1))
    assert any("falls to -1" in notice for notice in tomorrow(net, twice, price=2.0).notices)
    with pytest.raises(lm.DataError, match="'sold' falls to -.*Train a new model"):
        tomorrow(net, rows.assign(sold=rows["sold"] - 60), price=2.0)


def test_files_of_one_series_are_joined_and_those_of_two_are_not(priced, tmp_path):
    net, rows = priced
    rows = rows.assign(sold=rows["sold"].where(rows.index < 298))
    whole = predict(net, rows, latest=True)["prediction"]
    other = rows.assign(sold=rows["sold"] + 20)
    each = [whole[0], predict(net, other, latest=True)["prediction"][0]]
    files = tmp_path / "one.csv", tmp_path / "two.csv"
    for parts, expected in [
        ((rows[:290], rows[290:]), whole),
        ((rows, other), each),
        ((rows, rows), [*whole] * 2),
    ]:
        for part, path in zip(parts, files, strict=True):
            part.to_csv(path, index=False)
        assert_allclose(predict(net, *files, latest=True)["prediction"], expected, rtol=1e-6)
    assert_allclose(predict(net, rows, other, latest=True)["prediction"], each)


def test_sequences_go_on_in_the_next_file_unless_it_uses_their_ids_again(tmp_path):
    rows = pd.DataFrame({"trip": np.arange(300) // 10, "t": np.arange(300) % 10, "x": NOISE})
    rows["label"], (one, two) = rows["trip"] % 2, (tmp_path / name for name in ("one.csv", "two.csv"))
    net = train(rows, id="trip", epochs=1, threads=1).network
    rows[rows["t"] < 4].to_csv(one, index=False)
    rows[rows["t"] >= 4].to_csv(two, index=False)
    assert_allclose(predict(net, one, two)["p(1)"], net.output(rows)[:, 1], atol=1e-6)
    rows.to_csv(one, index=False)
    assert len(predict(net, one, two)) == 60
    with pytest.raises(
        lm.DataError, match=r"one.csv, line \d+ and .*two.csv, line \d+ have the same id and time"
    ):
        lm.read_sequences([one, two], id="trip")
    pd.concat([rows, rows]).to_csv(one, index=False)  # Then times do repeat within a sequence.
    assert len(lm.read_sequences([one, two], id="trip")) == 30


def daily(times, **columns):
    return pd.DataFrame({"day": times, "sold": NOISE[: len(times)], **columns})


@pytest.mark.parametrize(
    ("trained", "given", "fault"),
    [
        ("D", "h", "1 day apart.*closer together"),
        ("D", "3D", "1 day apart.*further apart"),
        ("B", "D", "days or hours that those left out"),
        ("MS", "W", "1 month apart.*closer together"),
        ("15min", "h", "15 minutes apart.*further apart"),
    ],
)
def test_rows_at_another_pace_are_refused(trained, given, fault):
    own, other = (daily(pd.date_range("2000", periods=100, freq=pace)) for pace in (trained, given))
    schema = lm.read_series(own, window=5).schema
    assert not lm.read_series(own[40:], schema=schema).notices
    with pytest.raises(lm.DataError, match=fault):
        lm.read_series(other, schema=schema)


def test_one_series_at_another_pace_is_named():
    usual, weekly = daily(DAYS, shop="a"), daily(DAYS[::7], shop="b")
    schema = lm.read_series(pd.concat([usual, usual.assign(shop="b")]), id="shop", window=5).schema
    (notice,) = lm.read_series(pd.concat([usual, weekly]), schema=schema).notices
    assert "rows of 'b' here lie further apart" in notice
    mixed = lm.read_series(pd.concat([usual, weekly]), id="shop", window=5).schema
    assert "further apart" in lm.read_series(weekly, schema=mixed).notices[0]


@pytest.mark.parametrize("months", [1, 3])
def test_a_fiscal_year_does_not_put_the_rows_in_order(months):
    times = pd.date_range("2015-04-01", periods=48, freq=f"{months}MS")
    part = times.month_name() if months == 1 else times.quarter.map("Q{}".format)
    rows = pd.DataFrame({"year": times.year - (times.month < 4), "part": part, "sold": 0.5 + NOISE[:48]})
    assert_allclose(lm.read_series(rows, "sold", window=1).y, rows["sold"][1:])
    with pytest.raises(lm.DataError, match="'year' is no calendar year"):
        lm.read_series(rows[::-1], "sold", window=1)
