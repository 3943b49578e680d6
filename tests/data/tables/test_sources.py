"""Frames, Parquet, workbooks, and the public tables."""

from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from lamella.data.audit import giveaways
from lamella.data.tables.conform import conform
from lamella.data.tables.read import read_table, read_text
from lamella.errors import DataError

COLUMNS = {
    "n": [1.125, None, 3.0],
    'a "count"': [1, 2, None],
    "zip": ["02134", None, "10001"],
    "ok": [True, False, None],
    "day": [date(2024, 1, 2), None, date(2024, 2, 1)],
    "label": [1, 0, 1],
}
TEXT = """n,a "count",zip,ok,day,label
1.125,1,02134,True,2024-01-02,1
,2,,False,,0
3,,10001,,2024-02-01,1
"""


def parquet(folder):
    (folder / "a1.parquet").write_bytes(b"not the file that was named")
    pl.DataFrame(COLUMNS).write_parquet(path := folder / "a[1].parquet")
    return path


def workbook(folder):
    book = openpyxl.Workbook()
    book.active.append(["A cover sheet"])
    sheet = book.create_sheet("Data")
    for row in [["A title"], [], list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]:
        sheet.append(row)
    other = book.create_sheet("Other")
    for row in [[], ["x", "label"], [1, "a"], [2, "b"], ["word", "a"], [4, "b"]]:
        other.append(row)
    book.save(path := folder / "book.xlsx")
    return path


SOURCES = {
    "pandas": lambda _: pd.DataFrame(COLUMNS),
    "nullable pandas": lambda _: pd.DataFrame(COLUMNS).convert_dtypes().astype({"day": "datetime64[ns]"}),
    "indexed pandas": lambda _: pd.DataFrame(COLUMNS).set_index("n"),
    "polars": lambda _: pl.DataFrame(COLUMNS),
    "lazy polars": lambda _: pl.LazyFrame(COLUMNS),
    "arrow": lambda _: pa.table(COLUMNS),
    "parquet": parquet,
    "workbook": workbook,
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_every_source_reads_like_text(write, tmp_path, make):
    source, expected = make(tmp_path), read_table(write(TEXT))
    assert_array_equal(
        expected.x[:, :5], [[1.125, 1, 0, 1, 0], [np.nan, 2, np.nan, 0, np.nan], [3, np.nan, 1, np.nan, 30]]
    )
    for data in (read_table(source), read_table(source, schema=expected.schema)):
        assert_array_equal(data.x, expected.x)
        assert (data.y.tolist(), data.schema.features) == ([1, 0, 1], expected.schema.features)
    assert read_text(source, ["zip", "day"]) == {
        "zip": ["02134", "", "10001"],
        "day": ["2024-01-02", "", "2024-02-01"],
    }


def test_a_long_parquet_file_keeps_its_order(tmp_path):
    values = np.arange(200_000) / 2
    pl.DataFrame({"x": values, "label": -values}).write_parquet(tmp_path / "long", row_group_size=30_000)
    data = read_table(tmp_path / "long")
    assert_array_equal(data.x[:, 0], values)
    assert_array_equal(data.y, -values)


def test_a_frame_says_which_numbers_are_categories():
    frame = pd.DataFrame({"grade": pd.Categorical([3, 1, 3]), "label": [0, 1, 0]})
    assert read_table(frame).schema.features[0].categories == ("1", "3")


def test_a_frame_without_names_has_no_header():
    assert read_table(pd.DataFrame([[1.5, 0], [2.5, 1]])).y.tolist() == [0, 1]


def test_the_sheet_with_the_columns_is_preferred_to_one_that_explains_them(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Field": ["x", "won"], "Meaning": ["A size", "The answer"]}).to_excel(book, index=False)
        pd.DataFrame({"x": [1.5, 2.5], "won": ["a", "b"]}).to_excel(book, sheet_name="Data", index=False)
    data = read_table(path, "won")
    assert data.x.tolist() == read_table(path, schema=data.schema).x.tolist() == [[1.5], [2.5]]


def test_sheets(tmp_path):
    path = workbook(tmp_path)
    assert "Read the sheet 'Data'" in read_table(path).notices[1]
    for sheet in ("other", 2):
        with pytest.raises(DataError, match="sheet 'Other', row 5, column 'x' holds 'word'"):
            read_table(path, sheet=sheet)
    with pytest.raises(DataError, match="Did you mean 'Data'"):
        read_table(path, sheet="Dta")


@pytest.mark.parametrize(
    "source", [np.zeros((2, 2)), None, pd.DataFrame({"x": [], "label": []}), pd.DataFrame()]
)
def test_what_is_no_table_is_refused(source):
    with pytest.raises(DataError, match="not ndarray|not NoneType|no rows"):
        read_table(source)


@pytest.mark.parametrize(
    ("name", "target", "shape", "classes"),
    [
        ("iris.data", None, (150, 4), 3),
        ("iris.txt", None, (150, 4), 3),
        ("winequality-red.csv", "quality", (1599, 11), 6),
        ("adult-train.csv", None, (32561, 14), 2),
        ("adult.test", None, (16281, 14), 2),
        ("breast-cancer-wisconsin.data", None, (699, 9), 2),
        ("auto-mpg.data", 0, (398, 7), 0),
        ("california_housing.csv", "median_house_value", (20640, 9), 0),
        ("penguins.csv", "species", (344, 7), 3),
        ("penguins_raw.csv", "species", (344, 17), 3),
    ],
)
def test_public_tables_read_and_raise_no_alarm(shared_data, name, target, shape, classes):
    data = read_table(shared_data / "tables" / name, target)
    assert (data.x.shape, len(data.classes or ())) == (shape, classes)
    assert (data.groups is not None) == name.startswith(("breast", "penguins_raw"))
    assert giveaways(data) == []


def test_adult_test_is_read_in_the_terms_of_adult_train(shared_data):
    schema = read_table(shared_data / "tables/adult-train.csv").schema
    path = shared_data / "tables/adult.test"
    data, conformed = read_table(path, schema=schema, targets=True), conform(read_table(path), schema)
    assert (data.y == ">50K").sum() == path.read_text().count(">50K.")
    assert "read '<=50K.' as '<=50K'" in " ".join(data.notices)
    assert_array_equal(conformed.x, data.x)
    assert_array_equal(conformed.y, data.y)
