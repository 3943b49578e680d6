"""Reading with a saved schema, conforming to one, and writing the answers."""

import csv
import io
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lamella.data.dataset import Dataset
from lamella.data.encoders import Schema
from lamella.data.tables.conform import conform
from lamella.data.tables.read import read_table, read_text
from lamella.data.tables.write import write_csv
from lamella.errors import DataError

TRAIN = "id,body size,zip,label\n1,1.5,02134,No\n2,2.5,10001,Yes\n3,3.5,94110,No\n"


@pytest.fixture
def schema(write):
    """The training table's schema, after a trip through JSON."""
    return msgspec.json.decode(msgspec.json.encode(read_table(write(TRAIN)).schema), type=Schema)


def test_the_schema_survives_json(write, schema):
    assert schema == read_table(write(TRAIN)).schema


@pytest.mark.parametrize(
    "content",
    [
        "ZIP,extra,Body_Size\n94110,u,7.5\n02134,v,8\n",
        "zip;body size\n94110;7,5\n2134;8\n",
        "9,7.5,94110,Yes\n9,8,02134,No\n",
        "9,7.5,94110\n9,8,02134\n",
    ],
)
def test_columns_match_by_name_or_else_by_position(write, schema, content):
    assert_array_equal(read_table(write(content), schema=schema).x, [[7.5, 2], [8, 0]])


@pytest.mark.parametrize("content", ["red,round\n", "colour,shape\nred,round\n"])
def test_a_single_row_of_words(write, content):
    schema = read_table(write("colour,shape,label\nred,round,a\nblue,flat,b\n")).schema
    assert_array_equal(read_table(write(content), schema=schema).x, [[1, 1]])


def test_a_gap_in_the_last_cell_does_not_shift_the_columns(write, schema):
    path = write("007,7.5,\n")
    assert_array_equal(read_table(path, schema=schema).x, [[7.5, np.nan]])
    assert read_text(path, ["id"], schema=schema) == {"id": ["007"]}


def test_percentages_must_be_written_as_in_training(write):
    data = read_table(write("rate,label\n7%,a\n0,b\n8.5 %,a\n"))
    assert data.x[:, 0].tolist() == [7, 0, 8.5]
    path = write("rate,label\n0.07,a\n0.08,b\n")
    with pytest.raises(DataError, match="line 2.*written with %"):
        read_table(path, schema=data.schema)
    with pytest.raises(DataError, match="% sign"):
        conform(read_table(path), data.schema)


def test_conform_applies_the_saved_words_for_gaps(write):
    schema = read_table(write("x,label\n1,a\n2,b\n"), missing=["-999"]).schema
    assert_array_equal(conform(read_table(write("x,label\n-999,a\n3,b\n")), schema).x, [[np.nan], [3]])


def test_new_categories_and_gaps_are_counted(write, schema):
    data = read_table(write("body size,zip\n,55555\n1,55555\n2,\n"), schema=schema)
    assert_array_equal(data.x, [[np.nan, -1], [1, -1], [2, np.nan]])
    assert data.notices[0].startswith("Missing values: 1 in 'body size', 1 in 'zip'.")
    assert data.notices[1].startswith("New categories: 2 in 'zip'.")


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("weight,zip\n1,10001\n", {}, "lacks the column 'body size'.*rename 'weight'"),
        ("1,2,3,4,5\n", {}, "5 columns and the training table had 4"),
        ("body size,zip\nbig,10001\n", {}, "line 2, column 'body size' holds 'big'"),
        ("body size,zip\n1,10001\n", {"targets": True}, "lacks the target column 'label'"),
        ("body size,zip,label\n1,10001,7\n", {"targets": True}, r"\('7'\) are not those of training"),
        (TRAIN, {"target": "zip"}, "target cannot be set together with schema"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(write, schema, content, settings, message):
    with pytest.raises(DataError, match=message):
        read_table(write(content), schema=schema, **settings)


def test_rows_without_a_target_stay_for_prediction_and_go_for_evaluation(write, schema):
    path = write("id,body size,zip,label\n007,1,10001,yes\n\n008,2,10001,\n009,3,10001,Maybe\n")
    for targets in (None, False):
        data = read_table(path, schema=schema, targets=targets)
        assert (data.x[:, 0].tolist(), data.y) == ([1, 2, 3], None)
    assert read_text(path, ["ID", 2], schema=schema) == {"id": ["007", "008", "009"], "zip": ["10001"] * 3}
    data = read_table(path, schema=schema, targets=True)
    assert (data.y.tolist(), data.classes) == (["Yes", "Maybe"], ("No", "Yes", "Maybe"))


def test_the_date_order_and_decimal_mark_are_remembered(write):
    schema = read_table(write("day;price;label\n01/13/24;1,5;a\n01/14/24;2;b\n")).schema
    x = read_table(write("day;price\n02/01/24;1.200\n"), schema=schema).x
    assert (x[0, 0], x[0, -1]) == (19, 1200)


def test_a_new_file_that_shows_another_date_order_is_believed(write):
    schema = read_table(write("day,label\n01/13/24,a\n01/14/24,b\n")).schema
    data = read_table(write("day,x\n02/01/24,1\n15/01/24,1\n"), schema=schema)
    assert data.x[:, 0].tolist() == [-11, 2]
    assert "dmy order" in data.notices[0]


MIXED = (
    "stamp,colour,code,ok,day,spare,label\n1700000001,red,1,yes,2024-01-01,1,a\n"
    "1700000002,green,x,no,2024-01-05 10:00,2,b\n1700000003,blue,y,yes,2024-02-01,3,c\n"
)


def test_conform_equals_reading_with_the_schema(write):
    schema = read_table(write(MIXED)).schema
    path = write(
        "label,DAY,ok,code,colour,stamp,spare,extra\n"
        "C,2024-03-01,yes,1,red,1700000010,,5\nB,2024-03-04,yes,2,pink,1700000011,,6\nB,,,,,,,7\n"
    )
    direct, conformed = read_table(path, schema=schema), conform(read_table(path), schema)
    assert_array_equal(direct.x[:, :4], [[8, 2, 0, 1], [9, -1, -1, 1], [np.nan] * 4])
    assert_allclose(conformed.x, direct.x, atol=1e-6)
    assert (conformed.y.tolist(), conformed.classes, conformed.schema) == (
        ["c", "b", "b"],
        ("a", "b", "c"),
        schema,
    )


def test_conform_leaves_alone_what_needs_nothing(write, schema):
    for data in (read_table(write(TRAIN)), Dataset(np.zeros((2, 2)))):
        assert conform(data, schema) is data


def test_conform_gives_back_an_input_that_was_taken_for_the_target(write):
    schema = read_table(write("1.5,2.5,a\n3.5,4.5,b\n")).schema
    data = conform(read_table(write("5.5,6.5\n7.5,8.5\n")), schema)
    assert (data.x.tolist(), data.y) == ([[5.5, 6.5], [7.5, 8.5]], None)


def test_conform_turns_numbered_classes_back_into_quantities(write):
    schema = read_table(write("x,label\n1,0.5\n2,7\n")).schema
    data = conform(read_table(write("x,label\n1,3\n2,10\n")), schema)
    assert (data.y.tolist(), data.classes) == ([3.0, 10.0], None)


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (TRAIN, {"drop": "zip"}, "leaves out 'zip'.*schema="),
        (TRAIN, {"target": "id"}, "its target is 'id'"),
        ("body size,zip,label\nbig,1,No\nbig,2,No\n", {}, "here holds 'big'"),
        ("zip,label\n1,No\n2,No\n", {}, "lacks the column 'body size'"),
    ],
)
def test_conform_refuses_what_it_cannot_recover(write, schema, content, settings, message):
    with pytest.raises(DataError, match=message):
        conform(read_table(write(content), **settings), schema)


def test_written_text_stays_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1"]
    plain = ["-3", "-1.5e-3", "+7", "02134", "<=50K", "a,b", "-", "é"]
    write_csv(
        tmp_path / "out.csv", ["=name"], [[cell] for cell in [*formulas, *plain, np.float32(-0.1), None]]
    )
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=name", *(f"'{cell}" for cell in formulas), *plain, "-0.1", ""]


def test_another_delimiter_cannot_start_a_formula():
    write_csv(out := io.StringIO(), ["a", "b"], [["x;=1+1", 2]])
    assert out.getvalue() == 'a,b\n"x;=1+1","2"\n'


def test_the_schema_and_the_dataset_load_no_reader():
    code = (
        "import sys, lamella.data.dataset, lamella.data.audit, lamella.data.tables.conform;"
        "assert not {'charset_normalizer', 'python_calamine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_keys_of_records_are_never_matched_by_their_order(write):
    schema = read_table(write("1.5,20.5,a\n2.5,30.5,b\n")).schema
    assert read_table([{"column 1": 7, "column 0": 3}], schema=schema).x.tolist() == [[3, 7]]
    with pytest.raises(DataError, match="trained on columns without names.*'column 0', 'column 1'"):
        read_table([{"depth": 7, "size": 3}], schema=schema)
    with pytest.raises(DataError, match="a dict for each column"):
        read_table({"size": {0: 1.5, 1: 2.5}, "label": {0: "a", 1: "b"}})


@pytest.mark.parametrize("name", ["text", "Review text"])
@pytest.mark.parametrize("texts", [["A lovely lamp"], ["It broke", "Very good"], ["A b c", "D e f", "G h"]])
def test_a_model_s_only_column_is_not_cut_at_its_spaces(write, name, texts):
    schema = read_table(
        {name: ["a good lamp", "a bad lamp"], "label": ["a", "b"]}, kinds={name: "text"}
    ).schema
    assert read_text(write("\n".join([name, *texts])), [name], schema=schema) == {name: texts}
