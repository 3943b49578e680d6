from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lamella as lm
from lamella.data import arrow, zones

# Lord Howe's clock moves by half an hour, and Casablanca's goes back for Ramadan.
NAMES = ["Europe/Oslo", "America/Sao_Paulo", "Australia/Lord_Howe", "Africa/Casablanca", "Asia/Kathmandu"]


@pytest.mark.parametrize("name", NAMES)
def test_offsets_are_those_of_pandas(name):
    dense = pd.date_range("2018-01-01", "2019-01-01", freq="30min", unit="s").asi8
    scattered = np.random.default_rng(0).integers(0, 2_000_000_000, 300)
    for seconds in (dense, dense - 1, scattered, scattered[:0]):
        clocks = pd.DatetimeIndex(seconds.astype("M8[s]"), tz="UTC").tz_convert(name).tz_localize(None)
        np.testing.assert_array_equal(
            zones.offsets(seconds, ZoneInfo(name)), clocks.as_unit("s").asi8 - seconds
        )


def test_times_that_a_clock_shows_twice_or_never():
    shown = [
        "2024-03-31T01:59",
        "2024-03-31T02:30",
        "2024-10-27T02:30",
        "2024-10-27T02:30",
        "2024-10-27T03:00",
    ]
    meant = [
        "2024-03-31T00:59",
        "2024-03-31T01:00",
        "2024-10-27T00:30",
        "2024-10-27T01:30",
        "2024-10-27T02:00",
    ]
    found = zones.instants(np.array(shown, "M8[us]"), ZoneInfo("Europe/Oslo"), np.arange(5) % 2 == 1)
    np.testing.assert_array_equal(found, np.array(meant, "M8[us]"))


def test_missing_far_and_unknown_times():
    cells = pa.array([None, 1_720_000_000, 10**13], pa.timestamp("s", "Europe/Oslo"))
    assert arrow.ahead_of_utc(cells).tolist() == [0, 7200, 3600]
    with pytest.raises(lm.DataError, match="'Mars/Olympus' is not known"):
        arrow.ahead_of_utc(pa.array([0], pa.timestamp("s", "Mars/Olympus")))
