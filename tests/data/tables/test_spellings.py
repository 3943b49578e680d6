"""Yes and no, and numbers, in the spellings that people type."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lamella.data.tables.read import read_table
from lamella.errors import DataError

SIZES = [n + 0.5 for n in range(30)]


def read(column, **settings):
    return read_table({"c": column, "label": [n + 0.5 for n in range(len(column))]}, **settings)


@pytest.mark.parametrize(
    "trained", [["1", "0"], [1, 0], ["True", "False"], ["Y", "N"], ["1", "0"] * 20 + ["yes"]]
)
def test_any_yes_or_no_is_read_for_a_column_of_them(trained):
    found = read(["TRUE", "no", "1", "0", "y", ""], schema=read(trained).schema)
    np.testing.assert_equal(found.x[:, 0], [1, 0, 1, 0, 1, np.nan])


def test_yes_is_no_number_among_other_numbers():
    with pytest.raises(DataError, match="'yes', which is not a number"):
        read(["yes"], schema=read([0, 1, 2]).schema)


def test_labels_in_several_spellings_are_two_classes():
    data = read_table({"x": SIZES[:8], "label": ["Y", "Y", "TRUE", "1", "N", "no", "no", "0"]})
    assert data.y.tolist() == ["Y"] * 4 + ["no"] * 4


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"]])
def test_labels_match_those_of_training_in_any_spelling(labels):
    schema = read_table({"x": [1.5, 2.5], "label": labels}).schema
    assert read_table({"x": [1.5, 2.5], "label": ["True", "N"]}, schema=schema).y.tolist() == labels[::-1]


def test_yes_and_no_have_any_spelling_beside_a_third_answer():
    data = read(["Yes", "Yes", "Y", "No", "No", "0", "maybe"])
    assert data.schema.features[0].categories == ("maybe", "No", "Yes")
    assert data.x[:, 0].tolist() == [2, 2, 2, 1, 1, 1, 0]
    assert read(["true", "N", "Maybe", "later"], schema=data.schema).x[:, 0].tolist() == [2, 1, 0, -1]


@pytest.mark.parametrize("codes", [["0", "1", "2", "no"], ["C", "F", "N", "T", "Y"]])
def test_yes_and_no_among_numbers_or_letters_are_codes(codes):
    assert read(codes * 2).schema.features[0].categories == tuple(codes)


def test_three_letters_are_codes():
    data = read_table({"c": list("FNTF"), "label": list("FNTN")})
    assert data.classes == data.schema.features[0].categories == ("F", "N", "T")


@pytest.mark.parametrize(
    ("spelling", "factor"), [("{}K", 1e3), ("{} k", 1e3), ("${}M", 1e6), ("{}bn", 1e9), (">{}B", 1e9)]
)
def test_letters_for_thousands_and_millions(spelling, factor):
    data = read([*map(spelling.format, SIZES), "608"])
    assert_allclose(data.x[:, 0], [*np.multiply(SIZES, factor), 608])
    assert read(["2K", "7", "1.5M"], schema=data.schema).x[:, 0].tolist() == [2000, 7, 1.5e6]


def test_a_letter_is_a_unit_if_all_have_it_and_a_code_among_others():
    assert read([f"{size}K" for size in SIZES]).x[:, 0].tolist() == SIZES
    assert (
        read([f"{row}{seat}" for row in range(12) for seat in "ABK"] * 5).schema.inputs[0].kind == "category"
    )


@pytest.mark.parametrize(
    ("spelling", "factor", "other", "value"), [("£{}m", 1e6, "£750k", 750e3), ("${}B", 1e9, "$2.5T", 2.5e12)]
)
def test_sums_of_money_as_newspapers_write_them(spelling, factor, other, value):
    found = read([*map(spelling.format, SIZES), other]).x[:, 0]
    assert_allclose(found, [*np.multiply(SIZES, factor), value], rtol=1e-6)


@pytest.mark.parametrize("letter", ["B", "T", "m"])
def test_a_letter_after_some_house_numbers_is_no_factor(letter):
    cells = [f"{house}{end}" for house in range(1, 31) for end in ("", letter)] * 3
    assert len(read(cells).schema.features[0].categories) == 60


@pytest.mark.parametrize(
    ("cells", "values"), [(["10K", "1M", "500"], [1e4, 1e6, 500]), (["72 kg", "8 kg", "95 kg"], [72, 8, 95])]
)
def test_what_is_said_to_be_a_number_may_have_letters_too(cells, values):
    assert read(cells, kinds={"c": "number"}).x[:, 0].tolist() == values
    assert read_table({"x": SIZES[:3], "label": cells}, task="regress").y.tolist() == values


def test_a_bound_stands_for_its_value():
    data = read([*map(str, SIZES), *["<0.5"] * 10, "≥ 40", "65+"])
    assert data.x[:, 0].tolist() == [*SIZES, *[0.5] * 10, 40, 65]
    assert data.notices == ("In 'c', took the bound for the value in 12 cells: '<0.5', '≥ 40', '65+'.",)
    assert read(["<0,25", "1,5"], schema=data.schema).x[:, 0].tolist() == [0.25, 1.5]


def test_the_words_of_codes_are_not_sought_among_the_months(monkeypatch):
    monkeypatch.setattr("lamella.data.dates.month_of", lambda word, _: pytest.fail(f"{word} was looked up"))
    codes = [f"{2000 + n}-{chr(65 + n % 26)}{chr(65 + n // 26)}X" for n in range(300)]
    column = read_table({"code": codes, "x": SIZES * 10, "y": [0, 1] * 150}, target="y").schema.columns[0]
    assert column.kind != "date"


@pytest.mark.parametrize(
    "form", ["%b %d, %Y %I:%M %p", "%A, %d %B %Y %H:%M:%S", "%d-%b-%Y %I:%M:%S%p", "%d %B %Y, %H:%M"]
)
def test_worded_days_with_a_clock(form):
    start = datetime(2023, 12, 30)
    seconds = [n * 60 * 437 for n in range(40)]
    cells = [(start + timedelta(seconds=own)).strftime(form) for own in seconds]
    data = read_table({"when": [*cells, ""], "label": [0, 1] * 20 + [0]})
    np.testing.assert_allclose(data.x[:, 0], np.array([*seconds, np.nan]) / 86_400, rtol=1e-6)
