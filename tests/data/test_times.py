"""Dates, zones, periods and durations in columns, and the calendars of series."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lamella.data.encoders.steps import Pace, Windows
from lamella.data.encoders.table import Column, TableEncoder
from lamella.data.options import Reading
from lamella.data.sequences import read_sequences
from lamella.data.series import read_series
from lamella.data.sources.origin import locate
from lamella.data.tables.conform import conform
from lamella.data.tables.read import read_table
from lamella.errors import DataError


def saved(data):
    return msgspec.json.decode(msgspec.json.encode(data.schema), type=TableEncoder)


def read(cells, schema=None, **settings):
    return read_table({"c7": cells}, schema=schema, targets=False, **settings)


def clocks(data):
    """The first column's times, from its trend."""
    column = data.schema.inputs[0]
    assert column.kind == "date"
    minutes = np.round(data.x[:, 0].astype(float) * 1440 + column.offset / 60)
    return minutes.astype("M8[m]").tolist()


def series(times, **more):
    """Each value is its row's place in time."""
    return pd.DataFrame({"c1": times, **more, "v": np.arange(len(times)) + 0.5})


def following(frame, horizon=1, **settings):
    schema = saved(read_series(frame, "v", window=2, horizon=horizon, **settings))
    return pd.to_datetime(read_series(frame, schema=schema, latest=True).times[0]).tolist()


def stamps(*texts):
    return list(map(pd.Timestamp, texts))


NOON, NIGHT = datetime(2023, 6, 15, 12), datetime(2023, 6, 15, 13, 30)


@pytest.mark.parametrize(
    "cells",
    [
        ["2023-06-15 12:00:00-07:00", "2023-06-15T13:30:00+05:30"],
        ["2023-06-15 12:00-0700", "2023-06-15 13:30Z"],
        ["2023-06-15T12-07", "2023-06-15 13:30:00.000+01 "],
        ["2023-06-15 12:00:00 PDT", "2023-06-15 13:30:00 CEST"],
        ["2023-06-15 12:00:00 America/Los_Angeles", "2023-06-15 13:30 Europe/Oslo"],
        ["6/15/2023 12:00 PM EDT", "6/15/2023 1:30 PM BST"],
        ["15.06.2023 12:00 -07:00", "15.06.2023 13:30 UTC+2"],
        ["Thu Jun 15 12:00:00 PDT 2023", "Thu Jun 15 13:30:00 +0200 2023"],
        ["Thu Jun 15 2023 12:00:00 GMT-0700 (Pacific Daylight Time)", "2023-06-15T13:30+02:00[Europe/Oslo]"],
        [NOON.replace(tzinfo=timezone(timedelta(hours=-7))), NIGHT.replace(tzinfo=UTC)],
        pd.Series(
            [NOON.replace(tzinfo=timezone(timedelta(hours=-7))), NIGHT.replace(tzinfo=UTC)], dtype=object
        ),
    ],
)
def test_features_keep_the_clock_and_order_follows_the_instant(cells):
    data = read(cells, time="c7")
    assert clocks(data) == [NOON, NIGHT] and data.times[0] > data.times[1]
    schema = saved(data)
    assert_array_equal(read([NOON, NIGHT], schema).x, data.x)
    for cell, expected in zip(cells, data.x, strict=True):
        if (row := schema.row_reader()({"c7": cell})) is None:  # The table's reader settles the order.
            assert cell[:3] in ("6/1", "15.")
        else:
            assert_allclose(row, expected, atol=1e-6)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", timezone(timedelta(hours=5, minutes=30))])
def test_typed_times_with_a_zone_are_read_as_their_text_is(tmp_path, zone):
    times = pd.date_range("2023-03-01", periods=3000, freq="7h", tz=zone)
    frame = pd.DataFrame({"c7": times.insert(5, pd.NaT), "n": 1.5})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv", index=False)
    plain = read_table(frame.assign(c7=frame.c7.dt.tz_localize(None)), targets=False).x
    for source in (frame, tmp_path / "t.parquet", tmp_path / "t.csv"):
        assert_array_equal(read_table(source, targets=False).x, plain)
    if isinstance(zone, str):
        assert_array_equal(read_table(pl.from_pandas(frame), targets=False).x, plain)


def test_the_first_edition_reads_as_it_did():
    old = TableEncoder(columns=(Column("c7", "date", offset=1.6848e9, parts=("trend",)),))
    cells, utc = ["2023-06-15 12:00-07:00", "15/03/30 00:00", "15/03/25 59:00"], datetime(2023, 6, 15, 19)
    assert clocks(read(cells, old)) == [utc, datetime(2030, 3, 15), datetime(2025, 3, 17, 11)]
    assert clocks(read(pd.Series([pd.Timestamp(cells[0])]), old)) == clocks(read(cells[:1], old)) == [utc]
    assert_allclose(old.row_reader()({"c7": cells[0]}), read(cells[:1], old).x[0])
    with pytest.raises(DataError, match="takes them in UTC"):
        conform(read(cells[:1]), old)
    columns = (Column("c1", "dropped", "it orders"), Column("v", "number"))
    old = TableEncoder(columns=columns, target="v", time=Column("c1", "date"), steps=Windows(3, 1))
    last = read_series(
        series(pd.bdate_range(end="2024-06-14", periods=20).delete(18)), schema=old, latest=True
    )
    assert (last.x.ravel().tolist(), last.times[0, 0]) == ([16.5, 17.5, 18.5], np.datetime64("2024-06-15"))


@pytest.mark.parametrize(
    "cells",
    [
        ["23. Okt 2022", "1. März 2023", "5. Mai 2023"],
        ["Sonntag, 23. Oktober 2022", "1. Mrz 2023", "05-Mai-23"],
        ["23 oct. 2022", "1er mars 2023", "vendredi 5 mai 2023"],
        ["23 de octubre de 2022", "1 de marzo de 2023", "5 may 2023"],
        ["23 октября 2022 г.", "1 марта 2023 г.", "5 мая 2023"],
        ["23 października 2022", "1 marca 2023", "5 MAJA 2023"],
        ["23 listopada 2022", "1 ožujka 2023", "5 svibnja 2023"],
        ["2022. okt. 23.", "2023. március 1.", "2023. máj. 5."],
        ["23 EKİM 2022", "1 Mart 2023", "5 MAYIS 2023"],
        ["2022年10月23日", "2023年3月1日", "2023년 5월 5일"],
    ],
)
def test_months_in_other_languages(cells):
    data = read(cells)
    assert clocks(data) == [datetime(2022, 10, 23), datetime(2023, 3, 1), datetime(2023, 5, 5)]
    assert_array_equal(read(cells[:1], saved(data)).x, data.x[:1])
    assert_allclose(saved(data).row_reader()({"c7": cells[0]}), data.x[0], atol=1e-6)


def test_english_dates_do_not_import_babel():
    code = (
        "import sys, lamella;"
        "lamella.read_table({'a': ['Monday, 6 March 2023 10:00 PST', '7 May 2023'], 'b': ['2023-Q4', '2024-Q1'],"
        " 'c': ['red', 'blue']}, targets=False); sys.exit('babel' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["Pro 13", "Pro 14", "Pro 13"], "category"),
        (["Q123", "Q245", "Q399"], "category"),
        (list(pd.date_range("2023-01-01", "2023-12-31").strftime("%m/%d")) * 20, "category"),
        ([20101, 20102, 20103], "number"),
        (["Q1", "Q2", "Q3"], "category"),
        ([200010, 205001, 190005], "number"),
        (["10:30", "7:15", "23:59"], "date"),
        (["5m", "10m", "5m"], "category"),
    ],
)
def test_what_only_looks_like_a_period_or_a_duration(cells, kind):
    assert read(cells).schema.columns[0].kind == kind


@pytest.mark.parametrize(
    "years", [(1925, 1999), (1929, 2006), (1935, 1960), (2020, 2055), (1990, 2024), (1945, 1999)]
)
@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y"])
def test_two_digit_years_lie_together(years, form):
    days = [datetime(year, 3, 15) for year in range(years[0], years[1] + 1)]
    data = read([day.strftime(form) for day in days])
    assert clocks(data) == days
    beyond = [datetime(years[0] - 8, 3, 15), datetime(years[1] + 8, 3, 15)]
    assert clocks(read([day.strftime(form) for day in beyond], saved(data))) == beyond


def test_a_whole_century_of_two_digit_years_is_past():
    days = [datetime(date.today().year - age, 3, 15) for age in range(2, 100)]
    assert clocks(read([f"{day:%d/%m/%y}" for day in days])) == days


def test_a_two_digit_year_may_come_first():
    days = pd.date_range("2022-11-01", periods=90)
    data = read(list(days.strftime("%y-%m-%d")))
    assert clocks(data) == list(days)
    assert clocks(read(["23-02-15", "23-05-23"], saved(data))) == stamps("2023-02-15", "2023-05-23")


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["59:00", "1:01:00", "9:30"], [3540, 3660, 570]),
        (["43:14", "16:58"], [2594, 1018]),
        (["1:23.5", "0:59,25"], [83.5, 59.25]),
        (["37:30", "41:15:30", "-0:30:00"], [135_000, 148_530, -1800]),
        (["0 days 01:10:17", "-1 days +23:00:00", "2 days, 0:00:01"], [4217, -3600, 172_801]),
        (["1h 30m", "45m", "2 h 5 min 3 s"], [5400, 2700, 7503]),
        (["PT1H30M", "P1DT1S", ""], [5400, 86_401, np.nan]),
    ],
)
def test_durations_are_seconds(cells, seconds):
    data = read(cells)
    assert_array_equal(data.x[:, 0], seconds)
    assert_array_equal(read(cells[:1], saved(data)).x, data.x[:1])
    assert read(pd.to_timedelta([90], "s"), saved(data)).x.tolist() == [[90]]


@pytest.mark.parametrize("task", [None, "regress"])
def test_a_duration_as_the_target(task):
    table = {"km": [12.8, 10.3, 5.9], "c2": ["1:10:17", "0:56:24", "0:32:32"]}
    data = read_table(table, "c2", task=task)
    assert (data.y.tolist(), data.classes) == ([4217, 3384, 1952], None)
    assert read_table({"km": [9.5], "c2": ["50:00"]}, schema=saved(data)).y.tolist() == [3000]


def test_minutes_are_not_taken_for_a_time_of_day():
    with pytest.raises(DataError, match="'59:00', which is not a date"):
        read(["59:00"], read(["10:30", "14:15"]).schema)


def test_a_forecast_keeps_the_clock_of_its_zone():
    days = pd.date_range(end="2023-07-19", periods=200, tz="Europe/Oslo")
    for times in (days, days.astype(str), days.strftime("%Y-%m-%d %H:%M %Z")):
        assert following(series(times), 2) == stamps("2023-07-20", "2023-07-21")
        assert read_series(series(times), window=2).notices == ()


@pytest.mark.parametrize("zone", ["Europe/Oslo", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M%z", "%d.%m.%Y %H:%M %Z"])
@pytest.mark.parametrize(("step", "direction"), [("1h", 1), ("1h", -1), ("30min", 1), ("30min", -1)])
def test_rows_keep_their_order_when_the_clock_changes(zone, form, step, direction):
    times = pd.date_range("2023-03-01", "2023-11-10", freq=step, tz=zone)
    data = read_series(series(times.strftime(form))[::direction], window=2)
    assert_array_equal(data.y, np.arange(2, len(times)) + 0.5)
    assert data.notices == ()


def test_an_hour_that_is_named_for_its_end_repeats_too():
    hours = pd.date_range("2023-11-04", periods=60, freq="h", tz="America/New_York")
    data = read_series(series(hours.tz_localize(None) + pd.Timedelta("1h")), window=2)
    assert_array_equal(data.y, np.arange(2, 60) + 0.5)


@pytest.mark.parametrize("twice", ["2023-07-12 02:00", "2023-10-29 14:00"])
def test_a_time_that_no_clock_change_repeats_is_refused(twice):
    hours = pd.date_range("2023-07-01", "2023-11-01", freq="h").insert(0, pd.Timestamp(twice))
    with pytest.raises(DataError, match="occurs twice"):
        read_series(series(hours), window=2)


OFFICE = pd.date_range(end="2024-06-14 16:00", periods=24 * 20, freq="h")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.bdate_range(end="2024-06-14", periods=10), ("2024-06-17", "2024-06-19")),
        (pd.bdate_range(end="2024-06-13", periods=90).delete([7, 30]), ("2024-06-14", "2024-06-18")),
        (
            pd.bdate_range(end="2024-06-13", periods=30, freq="C", weekmask="1111001"),
            ("2024-06-16", "2024-06-18"),
        ),
        (
            pd.bdate_range(end="2024-06-14", periods=30, freq="C", weekmask="1010100"),
            ("2024-06-17", "2024-06-21"),
        ),
        (
            OFFICE[(OFFICE.day_of_week < 5) & (OFFICE.hour > 8) & (OFFICE.hour < 17)],
            ("2024-06-17 09:00", "2024-06-17 11:00"),
        ),
        (pd.date_range(end="2024-06-14", periods=30, freq="2D"), ("2024-06-16", "2024-06-20")),
        (pd.date_range(end="2024-06-14", periods=30, freq="28D"), ("2024-07-12", "2024-09-06")),
        (pd.date_range(end="2024-05-31", periods=30, freq="BME"), ("2024-06-28", "2024-08-30")),
        (pd.date_range(end="2024-06-30", periods=9, freq="QE"), ("2024-09-30", "2025-03-31")),
        (pd.date_range(end="2023-01-01", periods=9, freq="YS"), ("2024-01-01", "2026-01-01")),
        (
            pd.date_range(end="2024-01-01", periods=9, freq="MS") + pd.Timedelta("14D"),
            ("2024-02-15", "2024-04-15"),
        ),
    ],
)
def test_forecasts_keep_the_calendar_of_the_series(times, expected):
    assert following(series(times), 3) == stamps(*expected)


def test_the_model_knows_the_calendar_that_a_few_rows_do_not_show():
    frame = series(pd.bdate_range(end="2024-06-14", periods=40))
    data = read_series(frame, window=3)
    assert len(data) == 37 and data.notices == ()
    assert read_series(frame[-3:], schema=saved(data), latest=True).times[0, 0] == np.datetime64("2024-06-17")


@pytest.mark.parametrize("step", ["D", "B", "h", "MS", "W", "15min"])
@pytest.mark.parametrize("stream", [False, True])
def test_an_absent_row_is_a_row_of_gaps(step, stream):
    frame = series(pd.date_range("2000-01-03", periods=400, freq=step), other=np.arange(400) % 7 / 4)
    absent = np.random.default_rng(0).random(400) < 0.2
    absent[[0, -1]], absent[200:260], absent[-2] = False, True, True
    blank = frame.assign(v=frame.v.mask(absent), other=frame.other.mask(absent))
    data, expected = (read_series(own, "v", window=5, horizon=2) for own in (frame[~absent], blank))
    if stream:
        data = TableEncoder.learn(
            locate(frame[~absent]), Reading(target="v", window=5, horizon=2, stream=True)
        )[0]
    for name in ("x", "y", "times"):
        assert_array_equal(getattr(data, name), getattr(expected, name))
    last = [read_series(own[-30:], schema=saved(data), latest=True).x for own in (frame[~absent], blank)]
    assert_array_equal(*last)


def test_events_at_odd_times_are_counted_as_rows():
    times = np.datetime64("2024-01-01") + np.random.default_rng(0).integers(1, 9000, 200).cumsum().astype(
        "m8[s]"
    )
    data = read_series(series(times), window=3)
    assert (np.diff(data.x[..., -1]) == 1).all() and "skips ahead" in data.notices[0]


def test_a_weekly_series_among_daily_ones_keeps_its_own_pace():
    frame = pd.concat(
        series(pd.date_range("2024-01-01", periods=rows, freq=step), shop=step)
        for step, rows in (("D", 90), ("7D", 9))
    )
    last = read_series(frame, id="shop", window=2, latest=True)
    assert last.x[1, :, -1].tolist() == [7.5, 8.5] and last.times[1, 0] == np.datetime64("2024-03-04")


MONTHS, QUARTERS = (
    pd.period_range(end="2023-12", periods=30, freq="M"),
    pd.period_range(end="2023Q4", periods=14, freq="Q"),
)
WEEKS, HOURS = (
    pd.date_range(end="2023-12-25", periods=170, freq="W-MON"),
    pd.date_range(end="2023-12-31 23:00", periods=900, freq="h"),
)
GERMAN = np.array(
    [
        "-",
        "Januar",
        "Februar",
        "März",
        "April",
        "Mai",
        "Juni",
        "Juli",
        "August",
        "September",
        "Oktober",
        "November",
        "Dezember",
    ]
)


@pytest.mark.parametrize(
    "columns",
    [
        [MONTHS.year, MONTHS.month],
        [MONTHS.strftime("%m"), MONTHS.year],
        [MONTHS.year, GERMAN[MONTHS.month]],
        [MONTHS.year, MONTHS.quarter, MONTHS.strftime("%b")],
        [MONTHS.year * 100 + MONTHS.month],
        [MONTHS.strftime("%YM%m")],
        [MONTHS.strftime("%Y %b")],
        [MONTHS.strftime("%m.%Y")],
        [MONTHS.strftime("%m/%y")],
        [MONTHS.strftime("%Y.%m").astype(float)],
        [QUARTERS.year * 100 + QUARTERS.quarter],
        [QUARTERS.year * 10 + QUARTERS.quarter],
        [WEEKS.strftime("%G-%V")],
        [[f"{year}/{year % 100 + 1}" for year in range(2010, 2024)]],
        [MONTHS],
        [[f"{GERMAN[month.month][:3]} {month.year % 100}" for month in MONTHS]],
        [QUARTERS],
        [QUARTERS.strftime("%Y-Q%q")],
        [QUARTERS.strftime("Q%q %Y")],
        [QUARTERS.strftime("%qQ%y")],
        [QUARTERS.year, QUARTERS.strftime("Q%q")],
        [QUARTERS.year, QUARTERS.quarter],
        [WEEKS.strftime("%G-W%V")],
        [WEEKS.strftime("%G%V").astype(int)],
        [WEEKS.to_period("W")],
        [WEEKS.strftime("%G"), WEEKS.strftime("%V")],
        [HOURS.year, HOURS.month, HOURS.day, HOURS.hour],
        [HOURS.strftime("%Y-%m-%d"), HOURS.hour],
    ],
)
@pytest.mark.parametrize("order", ["newest first", "shuffled"])
def test_periods_give_the_order_and_the_next_date(tmp_path, columns, order):
    frame = series(columns[0], **{f"c{at}": cells for at, cells in enumerate(columns[1:], 2)})
    frame = frame[::-1] if order == "newest first" else frame.sample(frac=1, random_state=0)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet", index=False)
    for source in (frame, tmp_path / "t.csv", tmp_path / "t.parquet"):
        assert_array_equal(read_series(source, "v", window=2).y, np.arange(2, len(frame)) + 0.5)
        assert following(source)[0] == pd.Timestamp("2024-01-01")


def test_a_year_and_a_month_of_several_series():
    frame = pd.concat(series(MONTHS.year, c2=MONTHS.month, shop=shop)[::-1] for shop in "ab")
    with pytest.raises(DataError, match="occurs twice.*--id"):
        read_series(frame, window=2)
    data = read_series(frame, id="shop", window=2)
    assert data.y.tolist() == (np.arange(2, 30) + 0.5).tolist() * 2
    assert read_sequences(frame, id="shop").x[0, :, 0].tolist() == (np.arange(30) + 0.5).tolist()
    with pytest.raises(DataError, match="'13', which is no month"):
        read_series(frame.assign(c2=frame.c2 + 1), schema=saved(data))
    with pytest.raises(DataError, match="lacks the column 'c2'"):
        read_series(frame.drop(columns="c2"), schema=saved(data))


@pytest.mark.parametrize("times", [np.arange(1990, 2020), np.arange(30) + 1, 1.7e9 + 3600 * np.arange(30)])
def test_numbers_that_count_down_are_the_time(times):
    assert_array_equal(read_series(series(times)[::-1], "v", window=2).y, np.arange(2, 30) + 0.5)


def test_other_numbers_are_no_time():
    random = np.random.default_rng(0)
    frame = series(random.integers(1900, 2100, 300), c2=random.integers(1, 13, 300))
    data = read_series(frame, "v", window=2)
    assert data.schema.time is None and data.y.tolist() == frame.v[2:].tolist()


def test_a_few_shops_are_no_hours_or_months():
    days = pd.concat(series(pd.date_range("2024-01-01", periods=30), c2=shop) for shop in range(1, 21))
    years = pd.concat(series(np.arange(2019, 1989, -1), c2=shop) for shop in range(1, 11))
    for frame in (days, years.sort_values("c1", ascending=False)):
        with pytest.raises(DataError, match="occurs twice"):
            read_series(frame, "v", window=2)


def test_minutes_of_a_few_weeks_in_five_columns():
    at = pd.date_range(end="2023-02-28 23:45", periods=3500, freq="15min")
    frame = series(at.year, c2=at.month, c3=at.day, c4=at.hour, c5=at.minute)[::-1]
    assert following(frame, 2) == stamps("2023-03-01 00:00", "2023-03-01 00:15")


def test_a_time_of_day_beside_one_row_a_day_is_only_an_input():
    frame = series(pd.date_range("2024-01-01", periods=30), c2=[f"07:{59 - n}" for n in range(30)])
    assert following(frame) == stamps("2024-01-31", "2024-01-31")


def test_a_far_horizon_keeps_its_windows_among_holidays():
    frame = series(pd.bdate_range("2020-01-01", periods=600).delete(range(10, 600, 20)))
    assert len(read_series(frame, window=5, horizon=30)) == len(frame) - 34


@pytest.mark.parametrize("closed", [[[0, 7]], [[2, 9]], [[4, 2]]])
def test_a_stored_calendar_has_open_steps(closed):
    with pytest.raises(msgspec.ValidationError, match="closed"):
        msgspec.convert({"seconds": 86_400, "closed": closed}, Pace)


def test_periods_in_parquet_need_no_pandas(tmp_path):
    series(QUARTERS).to_parquet(path := tmp_path / "t.parquet")
    code = (
        "import sys; sys.modules['pandas'] = None; from lamella.data.series import read_series;"
        "print(read_series(sys.argv[1], window=2, latest=True).times[0, 0])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).startswith("2024-01-01")


def test_a_stream_of_many_batches_is_read_as_in_memory(tmp_path):
    days = pd.date_range("1925-01-01", "1999-12-31", freq="12h")
    zoned = pd.date_range("2001-01-01", periods=len(days), freq="h", tz="Europe/Oslo")
    pd.DataFrame({"c1": days.strftime("%d/%m/%y"), "c2": zoned}).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    data, _ = TableEncoder.learn(locate(path), Reading(targets=False, time="c2", stream=True))
    assert clocks(data) == list(days.normalize())
    assert_array_equal(data.times, zoned.tz_convert(None))


def test_readings_just_off_the_hour_are_hourly():
    early = pd.to_timedelta(np.random.default_rng(0).integers(-9, 9, 300), "s")
    data = read_series(series(pd.date_range("2023-01-01", periods=300, freq="h") + early).drop(7), window=2)
    assert data.schema.steps.pace == Pace(3600, strict=True) and data.x[5, :, -1].tolist() == [6.5, 6.5]
