"""Columns that come with types: each is read alike from a file and from any frame, or is refused by name."""

import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from lamella import read_series, read_table
from lamella.data.tables.read import read_text
from lamella.errors import DataError

ROWS = 40
X = np.random.default_rng(0).integers(0, 999, ROWS) / 4
LABELS = ["a", "b"] * (ROWS // 2)
READERS = {
    "file": lambda path: path,
    "arrow": pq.read_table,
    "pandas": pd.read_parquet,
    "polars": pl.read_parquet,
}


@pytest.fixture(params=READERS)
def saved(request, tmp_path):
    """Saves a frame or some columns as Parquet, and gives the file or what a library reads from it."""

    def save(frame=None, **columns):
        path = tmp_path / "table.parquet"
        if frame is None:
            pq.write_table(pa.table(columns | {"x": X, "label": LABELS}), path, row_group_size=16)
        else:
            frame.to_parquet(path)
        return READERS[request.param](path)

    return save


def names(data):
    return [feature.name for feature in data.schema.features]


def frame_with(index):
    return pd.DataFrame({"x": X, "z": -X, "label": LABELS}, index)


@pytest.mark.parametrize(
    "index", [pd.Index(np.arange(ROWS) ** 2), pd.MultiIndex.from_product([list("uvwx"), range(10)])]
)
def test_an_index_without_a_name_is_no_column(saved, index):
    assert [column.name for column in read_table(saved(frame_with(index))).schema.columns] == [
        "x",
        "z",
        "label",
    ]


@pytest.mark.parametrize("form", ["file", "arrow", "pandas"])
def test_an_index_of_row_numbers_is_no_input_under_any_name(tmp_path, form):
    frame_with(pd.Index(np.arange(ROWS) ** 2, name="zeile")).to_parquet(path := tmp_path / "table.parquet")
    data = read_table(READERS[form](path))
    assert names(data) == ["x", "z"] and "Left out 'zeile'" in data.notices[0]


def test_only_the_named_level_of_an_index_is_a_column(saved):
    index = pd.MultiIndex.from_product([list("uvwx"), range(10)], names=["shop", None])
    assert sorted(names(read_table(saved(frame_with(index))))) == ["shop", "x", "z"]


def test_an_index_of_dates_puts_a_series_in_order(saved):
    frame = pd.DataFrame({"sales": X}, pd.date_range("2024-01-01", periods=ROWS))[::-1]
    assert_array_equal(read_series(saved(frame), target="sales", window=4).y, X[4:])


def test_a_null_in_a_dictionary_is_a_gap(saved):
    source = saved(colour=pa.array(["red", None, "blue", "red"] * 10).dictionary_encode())
    assert_array_equal(read_table(source).x[:, 0], [1, np.nan, 0, 1] * 10)
    assert read_table(source, "colour").y.tolist() == ["red", "blue", "red"] * 10


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_in_seconds(saved, unit):
    waits = pa.array([timedelta(minutes=2), None, timedelta(days=1), timedelta(0)] * 10, pa.duration(unit))
    assert_array_equal(read_table(saved(wait=waits)).x[:, 0], [120, np.nan, 86_400, 0] * 10)


@pytest.mark.parametrize(
    "waits",
    [
        np.array([2, "NaT", 1440], "m8[m]"),
        [np.timedelta64(2, "m"), None, np.timedelta64(1, "D")],
        [pd.Timedelta(minutes=2), pd.NaT, timedelta(1)],
    ],
)
def test_a_duration_in_a_dict_is_in_seconds(waits):
    assert_array_equal(read_table({"wait": waits, "label": list("aba")}).x[:, 0], [120, np.nan, 86_400])


def test_months_of_numpy_are_dates():
    months = np.array(["2024-01", "2024-02", "2024-03"], "M8[M]")
    assert read_table({"month": months, "label": list("aba")}).x[:, 0].tolist() == [0, 31, 60]


def test_periods_and_intervals_of_pandas_read_as_they_print():
    frame = pd.DataFrame(
        {"month": pd.PeriodIndex(["2024-01", None], freq="M"), "age": pd.cut([5, 99], [0, 18])}
    )
    assert read_text(frame, ["month", "age"]) == {"month": ["2024-01", ""], "age": ["(0, 18]", ""]}


@pytest.mark.parametrize(
    "cells",
    [
        np.array([1, 40], ">f8"),
        np.array([1, 40], ">i2"),
        np.array([1, 40], np.longdouble),
        pl.Series([1, 40], dtype=pl.Int128),
    ],
    ids=["big-endian", "big-endian whole", "long double", "128 bits"],
)
def test_numbers_that_arrow_has_no_type_for(cells):
    assert read_table({"x": cells, "label": ["a", "b"]}).x.tolist() == [[1], [40]]


def test_times_after_a_plain_date_keep_their_hours():
    frame = pd.DataFrame({"at": [date(2024, 1, 1), datetime(2024, 1, 1, 12)], "label": ["a", "b"]})
    assert read_table(frame).x[:, 0].tolist() == [0, 0.5]


def test_the_last_date_of_spark_stays_the_last(tmp_path):
    table = pa.table({"until": [datetime(2024, 1, 1), datetime(9999, 12, 31)]})
    pq.write_table(table, path := tmp_path / "spark.parquet", use_deprecated_int96_timestamps=True)
    assert read_text(path, ["until"])["until"] == ["2024-01-01", "9999-12-31"]


def test_series_in_different_orders_are_not_paired():
    frame = frame_with(range(ROWS))
    with pytest.raises(DataError, match="'x' and 'label' have their rows in different orders"):
        read_table({"x": frame.x.sort_values(), "label": frame.label})


def test_decimals_are_numbers(saved):
    prices = pa.array([Decimal("1.125"), None] * 20, pa.decimal128(9, 3))
    assert_array_equal(read_table(saved(price=prices)).x[:, 0], [1.125, np.nan] * 20)


def test_a_struct_gives_a_column_for_each_field(saved):
    homes = [{"town": "Oslo", "at": {"lat": 1.5}}, None, {"town": "Bern"}, None] * 10
    source = saved(
        home=pa.array(homes, pa.struct({"town": pa.string(), "at": pa.struct({"lat": pa.float64()})}))
    )
    if isinstance(source, pd.DataFrame) and pa.array(homes).type[0].name == "at":
        pytest.skip("pandas holds dicts, whose keys this release of Arrow sorts")
    data = read_table(source)
    assert names(data) == ["home.town", "home.at.lat", "x"]
    assert_array_equal(data.x[:4, :2], [[1, 1.5], [np.nan, np.nan], [0, np.nan], [np.nan, np.nan]])
    assert names(read_table(source, drop="home")) == ["x"]


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([["a"], ["a", "b"]] * 20),
        pa.array([[1.0, 2.0]] * ROWS, pa.list_(pa.float32(), 2)),
        pa.array([[("a", 1)]] * ROWS, pa.map_(pa.string(), pa.int8())),
        pa.array([b"\x89PNG"] * ROWS),
    ],
    ids=["list", "vector", "map", "bytes"],
)
def test_what_is_no_single_value_is_refused_by_name_unless_it_is_not_read(saved, cells):
    source = saved(odd=cells)
    with pytest.raises(DataError, match="column 'odd' holds lists, bytes or objects.*--drop odd"):
        read_table(source)
    for drop in ("odd", 0, -3):
        assert_array_equal((data := read_table(source, drop=drop)).x[:, 0], X)
    assert_array_equal(read_table(source, schema=data.schema).x, data.x)
    with pytest.raises(DataError, match="column 'odd' holds lists"):
        read_table(source, schema=read_table({"odd": X, "label": LABELS}).schema)


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_uuids_are_ids(saved, kind):
    ids = [uuid.uuid5(uuid.NAMESPACE_OID, str(row // 4)) for row in range(ROWS)]
    source = saved(key=pa.array([one.bytes for one in ids], pa.binary(16)).cast(kind))
    data = read_table(source)
    assert (names(data), len(set(data.groups.tolist()))) == (["x"], 10)
    assert read_text(source, ["key"])["key"] == list(map(str, ids))


def test_text_that_is_stored_as_bytes_is_text(saved):
    data = read_table(saved(town=pa.array(["Zürich".encode(), b"Oslo", None, b"Oslo"] * 10)))
    assert data.schema.features[0].categories == ("Oslo", "Zürich")


def test_a_model_of_the_first_edition_reads_parquet_as_it_did(tmp_path):
    trained = {"wait": X, "__index_level_0__": X, "label": LABELS}
    schema = msgspec.structs.replace(read_table(trained).schema, edition=1)
    frame = pd.DataFrame({"wait": np.array([3000, 5000], "m8[ms]")}, pd.Index([9, 4]))
    frame.to_parquet(path := tmp_path / "new.parquet", index=True)
    assert read_table(path, schema=schema).x.tolist() == [[3000, 9], [5000, 4]]
