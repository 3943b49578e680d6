import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lamella.data.encoders.table import TableEncoder
from lamella.data.sequences import read_sequences
from lamella.data.series import read_series
from lamella.data.tables.conform import conform
from lamella.data.tables.read import read_table
from lamella.errors import DataError


def saved(data):
    return msgspec.json.decode(msgspec.json.encode(data.schema), type=TableEncoder)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


STEPS = pd.DataFrame(
    {
        "trip": ["b", "a", "b", "b", "a"],
        "step": [2, 0, 0, 1, 1],
        "speed": [3.5, 7.5, 1.5, 2.5, 8.5],
        "gear": ["low", "low", "high", "low", "high"],
        "label": ["car", "bus", None, "car", "bus"],
    }
)


def test_rows_that_share_an_id_are_sorted_and_padded():
    data = read_sequences(STEPS, id="trip")
    assert_array_equal(data.x, [[[1.5, 0], [2.5, 1], [3.5, 1]], [[7.5, 1], [8.5, 0], [0, 0]]])
    assert (data.lengths.tolist(), data.y.tolist(), data.groups.tolist()) == (
        [3, 2],
        ["car", "bus"],
        ["b", "a"],
    )
    assert [feature.name for feature in data.schema.features] == ["speed", "gear"]
    again = read_sequences(STEPS[["gear", "speed", "step", "trip"]], schema=saved(data))
    assert_array_equal(again.x, data.x)


def test_a_repeating_id_is_found_and_a_group_can_be_named():
    frame = pd.DataFrame(
        {"run_id": np.repeat(range(6), 2), "who": list("ppppqqqqrrrr"), "v": np.arange(12) / 2}
    )
    data = read_sequences(frame, group="who")
    assert (data.x.shape, data.y, data.groups.tolist()) == ((6, 2, 1), None, list("ppqqrr"))


def test_sequences_read_on_their_own_conform():
    schema, later = read_sequences(STEPS, id="trip").schema, STEPS.assign(gear="low").iloc[:, ::-1]
    data = conform(read_sequences(later, id="trip"), schema)
    assert_array_equal(data.x, [[[1.5, 1], [2.5, 1], [3.5, 1]], [[7.5, 1], [8.5, 1], [0, 0]]])


def test_a_sequence_without_a_target_is_skipped():
    data = read_sequences(STEPS.assign(label=[None, "bus", None, None, None]), id="trip")
    assert (data.groups.tolist(), data.lengths.tolist()) == (["a"], [2])
    assert "Skipped 1 sequence without" in data.notices[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: read_sequences(STEPS), "--id NAME"),
        (lambda: read_sequences(STEPS, "gear", id="trip"), "both 'high' and 'low' in the sequence 'b'"),
        (lambda: read_sequences(STEPS.assign(trip=[1, 1, None, 2, 2]), id="trip"), "row 2 .*belongs to"),
        (lambda: read_sequences(STEPS, id="trip", labels=[1]), "each of the 2 sequences"),
        (lambda: read_table(STEPS, schema=read_sequences(STEPS, id="trip").schema), "made by read_sequences"),
        (
            lambda: read_sequences(STEPS.iloc[:, 1:], schema=read_sequences(STEPS, id=0).schema),
            "lacks .*'trip'",
        ),
        (lambda: conform(read_table(STEPS), read_sequences(STEPS, id=0).schema), "other examples"),
    ],
)
def test_sequences_that_cannot_be_read(call, message):
    with pytest.raises(DataError, match=message):
        call()


FILES = {
    "walk/1.csv": "u,v\n1,2\n3,4\n",
    "walk/2.csv": "V;U\n6;5,5\n",
    "run/1.csv": "u,v\n7,8\n",
    "run/._1.csv": "junk",
    "notes.txt": "About these files",
}


def test_a_file_for_each_sequence_and_a_folder_for_each_class(tmp_path):
    data = read_sequences(write(tmp_path, FILES))
    assert_array_equal(data.x, [[[7, 8], [0, 0]], [[1, 2], [3, 4]], [[5.5, 6], [0, 0]]])
    assert (data.y.tolist(), data.groups[0]) == (["run", "walk", "walk"], "run/1.csv")
    assert data.notices[0].startswith("Skipped 2 hidden or stray files")
    assert_array_equal(read_sequences(tmp_path / "walk", schema=saved(data)).x, data.x[1:])
    assert_array_equal(read_sequences(tmp_path / "run/1.csv", schema=saved(data)).x, [[[7, 8]]])


def test_files_without_headers(tmp_path):
    data = read_sequences(write(tmp_path, {"a/1.txt": "1.5\n2.5\n", "b/1.txt": "3.5\n4.5\n"}))
    assert_array_equal(data.x, [[[1.5], [2.5]], [[3.5], [4.5]]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u,w\n1,2\n", "3.csv has the columns"),
        ("u,v\n1,x\n", "3.csv, line 2, column 'v'"),
        ("u,v\n", "3.csv has no"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_sequences(write(tmp_path, FILES | {"walk/3.csv": text}))


def test_a_row_for_each_sequence(tmp_path):
    path = write(tmp_path, {"rows.csv": "1.5,2,3,up\n6,5,,down\n"}) / "rows.csv"
    data = read_sequences(path)
    assert_array_equal(data.x[..., 0], [[1.5, 2, 3], [6, 5, 0]])
    assert (data.lengths.tolist(), data.y.tolist(), len(data.schema.features)) == ([3, 2], ["up", "down"], 1)
    assert_array_equal(read_sequences(path, schema=saved(data)).x, data.x)


def test_synthetic_control(shared_data):
    path = shared_data / "series/synthetic_control.txt"
    data = read_sequences(path, labels=np.arange(600) // 100)
    assert_array_equal(data.x[..., 0], np.loadtxt(path, np.float32))
    assert data.classes == data.schema.classes == tuple(range(6))


def days(count, start=0):
    """A series whose value is its day's number, in shuffled rows."""
    values = np.random.default_rng(0).permutation(count) + start
    return pd.DataFrame({"day": np.datetime64("2024-01-01") + values, "sales": values + 0.0})


def test_a_day_and_a_time_of_day_in_two_columns_are_one_time():
    hours = np.arange(48)[::-1]
    frame = pd.DataFrame({"Date": [f"2024-01-0{h // 24 + 1}" for h in hours], "v": hours + 0.5})
    frame["Time"] = [f"{h % 24}:30" for h in hours]
    data = read_series(frame, window=2)
    assert data.y.tolist() == (np.arange(2, 48) + 0.5).tolist()
    assert read_series(frame, schema=data.schema, latest=True).times[0, 0] == np.datetime64(
        "2024-01-03T00:30"
    )


def test_an_id_that_never_repeats_makes_no_sequences():
    with pytest.raises(DataError, match="no two rows share 'id'"):
        read_sequences(pd.DataFrame({"id": [1, 2], "x": [0.5, 1.5], "label": ["a", "b"]}), id="id")


def test_windows_are_in_order_of_time_and_share_memory():
    data = read_series(days(6), window=3, horizon=2)
    assert_array_equal(data.x[..., -1], [[0, 1, 2], [1, 2, 3]])
    assert_array_equal(data.y, [[3, 4], [4, 5]])
    assert [feature.name for feature in data.schema.features] == ["sales"]  # Six days span no cycle.
    weeks = read_series(days(50), window=3).schema.features
    assert [feature.name for feature in weeks] == ["day (week sin)", "day (week cos)", "sales"]
    train, _ = read_series(days(50), window=3).split()
    assert train.y.ndim == 1 and np.shares_memory(train.x[0], train.x[1])


SHOPS = pd.concat([days(30).assign(shop="a"), days(20, start=15).assign(shop="b")])


@pytest.mark.parametrize("horizon", [1, 4])
def test_no_held_out_value_reaches_training(horizon):
    data = read_series(SHOPS, window=5, horizon=horizon, id="shop")
    assert len(data) == 50 - 2 * (4 + horizon)
    assert (np.diff(np.column_stack([data.x[..., -1], data.y])) == 1).all()
    for train, test in [data.split(), *data.folds(3)]:
        assert max(train.x[..., -1].max(), train.y.max()) < test.y.min()


def test_windows_stay_within_series_that_are_named_as_such():
    data = read_series(pd.DataFrame({"series": list("aaabbb"), "v": [1, 2, 3, 7, 8, 9]}), window=2)
    assert (data.x[..., 0].tolist(), data.y.tolist()) == ([[1, 2], [7, 8]], [3, 9])


def test_forecasts_past_the_end():
    schema = saved(read_series(SHOPS, window=2, horizon=3, id="shop"))
    every, last = (
        read_series(SHOPS, schema=schema, targets=False),
        read_series(SHOPS, schema=schema, latest=True),
    )
    assert (len(every), every.y, last.groups.tolist()) == (48, None, ["a", "b"])
    assert_array_equal(last.x[..., -1], [[28, 29], [33, 34]])
    assert_array_equal(
        last.times, np.array([["2024-01-31", "2024-02-02"], ["2024-02-05", "2024-02-07"]], "M8[D]")
    )


@pytest.mark.parametrize(("frequency", "following"), [("MS", "2024-03-01"), ("ME", "2024-03-31")])
def test_months_go_on_by_the_calendar(frequency, following):
    frame = pd.DataFrame({"month": pd.date_range("2023-11-01", periods=4, freq=frequency), "v": [1, 2, 3, 4]})
    assert read_series(frame, window=2, latest=True).times[0, 0] == np.datetime64(following)


def test_a_gap_may_be_an_input_but_not_a_target():
    data = read_series(pd.DataFrame({"v": [1, 2, None, 4, 5]}), window=1)
    assert_array_equal(np.column_stack([data.x[:, 0], data.y]), [[1, 2], [2, 4], [4, 5]])


def test_a_numbered_time_is_no_feature_and_windows_conform():
    frame = pd.DataFrame({"t": [3, 1, 2], "v": [1e9 + 3, 1e9 + 1, 1e9 + 2]})
    data = read_series(frame, window=2)
    assert (data.x.tolist(), data.y.tolist()) == ([[[-1], [0]]], [1e9 + 3])
    assert_allclose(conform(read_series(frame + 5, window=2), data.schema).x, [[[4], [5]]])


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (SHOPS, {"window": 2}, "occurs twice.*--id NAME"),
        (days(5), {"window": 5}, "needs 6 rows"),
        (days(5), {"window": 0}, "--window"),
        (days(5), {"window": 2, "horizon": 0}, "--horizon"),
        (days(5).assign(cost=1.5), {"window": 2}, "--target NAME"),
    ],
)
def test_series_that_cannot_be_read(frame, settings, message):
    with pytest.raises(DataError, match=message):
        read_series(frame, **settings)


def test_daily_temperatures(shared_data):
    data = read_series(shared_data / "series/daily-min-temperatures.csv", window=30)
    assert (data.x.shape, data.x[0, 0, -1], data.y[-1]) == ((3620, 30, 5), np.float32(20.7), 13.0)
    assert data.notices == (
        "Took 2 absent times for rows of missing values.",
        "Skipped 2 windows with a missing value in the target.",
    )


def test_dates_saved_as_serial_numbers_still_order_a_series():
    data = read_series(pd.DataFrame({"Date": [45294, 45292, 45293], "v": [3.5, 1.5, 2.5]}), window=2)
    assert (data.x.tolist(), data.y.tolist()) == ([[[1.5], [2.5]]], [3.5])


def test_a_forecast_starts_from_the_last_target_and_not_from_rows_that_wait_for_one(tmp_path):
    rows = [
        f"{region},2024-01-0{day},{sales}" for region in ("EU", "NA") for day, sales in enumerate("123", 1)
    ]
    (path := tmp_path / "t.csv").write_text("\n".join(["region,date,sales", *rows, "NA,2024-01-04,"]))
    schema = read_series(path, id="region", window=1).schema
    latest = read_series(path, schema=schema, latest=True)
    assert latest.groups.tolist() == ["EU", "NA"] and latest.x[:, 0, -1].tolist() == [3, 3]
    assert (latest.times == np.datetime64("2024-01-04")).all()


def test_a_slip_in_an_id_starts_no_new_series_but_ids_may_differ_in_case(tmp_path):
    ids = ["oslo"] * 5 + ["Oslo."] + ["a01x"] * 3 + ["a01X"] * 3
    (path := tmp_path / "t.csv").write_text(
        "shop,sales\n" + "".join(f"{id},{n}.5\n" for n, id in enumerate(ids))
    )
    latest = read_series(path, id="shop", window=2, latest=True)
    assert latest.groups.tolist() == ["oslo", "a01x", "a01X"] and latest.x[:, -1, 0].tolist() == [
        5.5,
        8.5,
        11.5,
    ]


@pytest.mark.parametrize("settings", [{}, {"drop": "subject_id"}])
def test_a_persons_sequences_stay_together_unasked(tmp_path, settings):
    rows = "".join(f"{row // 9},{row // 3},{row}.5,{'ab'[row // 3 % 2]}\n" for row in range(54))
    (path := tmp_path / "t.csv").write_text("subject_id,trip,speed,label\n" + rows)
    assert read_sequences(path, id="trip", **settings).groups.tolist() == [str(n // 3) for n in range(18)]
    assert len(set(read_sequences(path, id="trip", group=False).groups)) == 18
