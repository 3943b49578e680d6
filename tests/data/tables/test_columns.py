"""The kinds of columns, and targets."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lamella.data.cells import parse_number
from lamella.data.dates import parse_date
from lamella.data.tables.describe import describe, describe_text
from lamella.data.tables.read import read_table
from lamella.errors import DataError


@pytest.fixture
def read(write):
    """Read the given columns, after adding a plain feature and a label."""

    def read(columns, **settings):
        rows = len(next(iter(columns.values())))
        columns = columns | {"x": [i + 0.5 for i in range(rows)]}
        columns.setdefault("label", ["ab"[i % 2] for i in range(rows)])
        lines = [columns, *zip(*columns.values(), strict=True)]
        return read_table(write("\n".join(",".join(map(str, line)) for line in lines)), **settings)

    return read


def kind(data):
    return data.schema.columns[0].kind


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\u202f234,5 €", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("-$3", ".", -3),
        ("−.5", ".", -0.5),
        ("3-", ".", -3),
        ("－２．５", ".", -2.5),
        (" $ -  ", ".", 0),
        ("7 %", ".", 7),
        ("1,5e3", ",", 1500),
        *[(text, ".", None) for text in ("1,5", "0,123", "1.2.3", "--3", "12kg", "1 2", "$", "3-4")],
    ],
)
def test_numbers_as_spelled(text, mark, number):
    assert parse_number(text, mark) == number


@pytest.mark.parametrize(
    ("text", "order", "fields"),
    [
        *[
            (text, order, (2024, 3, 5))
            for text in (
                *("2024-03-05", "2024/3/5", "20240305", "5 Mar 2024", "March 5th, 2024", "05-Mar-24"),
                "Tuesday, 5 March 2024",
            )
            for order in ("dmy", "mdy")
        ],
        ("05.03.2024", "dmy", (2024, 3, 5)),
        ("3/5/24", "mdy", (2024, 3, 5)),
        ("24/03/05", "ymd", (2024, 3, 5)),
        ("5/3/99", "dmy", (1999, 3, 5)),
        ("5/3/52", "dmy", (1952, 3, 5)),
        ("05/Mar/2024:14:30:15 +0200", "mdy", (2024, 3, 5, 12, 30, 15)),
        ("Tue Mar  5 14:30:15 2024", "dmy", (2024, 3, 5, 14, 30, 15)),
        ("2024-03", "dmy", (2024, 3, 1)),
        ("Mar 2024", "dmy", (2024, 3, 1)),
        ("3/5/2024 12:30 AM", "mdy", (2024, 3, 5, 0, 30)),
        ("2024-03-05 2:30:15 pm", "dmy", (2024, 3, 5, 14, 30, 15)),
        ("2024-03-05T14:30:00+02:00", "dmy", (2024, 3, 5, 12, 30)),
        ("05/03/2024 14:30 +0200", "dmy", (2024, 3, 5, 12, 30)),
        ("14:30", "dmy", (1970, 1, 1, 14, 30)),
        *[(text, "dmy", None) for text in ("2024-02-30", "1.2.10", "10-20", "2024.5", "may", "a b")],
    ],
)
def test_dates_as_spelled(text, order, fields):
    assert parse_date(text, order) == (fields and datetime(*fields, tzinfo=UTC).timestamp())


def test_gaps_are_nan_and_counted(read):
    gaps = ["", "NA", "?", "#N/A", "null"]
    data = read({"n": [1, *gaps, 2], "c": ["u", *gaps, "None"]})
    assert_array_equal(data.x[:, :2], [[1, 1], *[[np.nan] * 2] * 5, [2, 0]])
    assert data.notices[0].startswith("Missing values: 5 in 'n', 5 in 'c'.")


def test_own_words_for_gaps_are_kept_in_the_schema(read):
    data = read({"n": [1, "unknown", -999, 4]}, missing=["Unknown", "-999"])
    assert_array_equal(data.x[:, 0], [1, np.nan, np.nan, 4])
    assert np.isnan(read({"n": ["unknown"]}, schema=data.schema).x[0, 0])


def test_booleans(read):
    data = read({"b": ["Yes", "no", "", "YES"]})
    assert kind(data) == "boolean"
    assert_array_equal(data.x[:, 0], [1, 0, np.nan, 1])
    assert_array_equal(read({"b": ["FALSE", 1, "maybe"]}, schema=data.schema).x[:, 0], [0, 1, np.nan])
    with pytest.raises(DataError, match="line 3.*neither true nor false"):
        read({"b": ["yes", "maybe"]}, kinds={"b": "boolean"})


def test_dates_become_a_trend_and_cycles(read):
    data = read({"at": ["2023-01-02 00:00", "2023-01-09 06:00", "2024-01-02 12:00", ""]})
    x = dict(zip((feature.name for feature in data.schema.features), data.x.T, strict=True))
    assert_array_equal(x["at (days)"], [0, 7.25, 365.5, np.nan])
    assert_allclose(x["at (day sin)"][:3], [0, 1, 0], atol=1e-6)
    assert_allclose(x["at (year sin)"][0], x["at (year sin)"][2], atol=0.01)
    assert_allclose(
        x["at (week sin)"][1], np.sin(2 * np.pi * 4.25 / 7), atol=1e-6
    )  # 1970 began on a Thursday.


def test_one_date_settles_the_order_for_all(read):
    assert read({"day": ["02/01/24", "02/13/24"]}).x[:, 0].tolist() == [0, 12]


@pytest.mark.parametrize(
    "values", [[1_700_000_000 + i for i in range(9)], [48.1234 + i * 1e-6 for i in range(9)]]
)
def test_float32_does_not_blur_a_column(read, values):
    data = read({"n": values})
    assert_allclose(np.diff(data.x[:, 0]), np.diff(values), rtol=1e-5)
    assert_array_equal(read({"n": values[:2]}, schema=data.schema).x[:, 0], data.x[:2, 0])


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("PassengerId", range(100, 500, 10), "id"),
        ("", range(40), "id"),
        ("ref", [f"A{i:03}" for i in range(40)], "id"),
        ("", range(80, 0, -2), "id"),
        ("line", range(5001, 5041), "id"),
        *[(name, range(100, 500, 10), "id") for name in ("MRN", "patient_nbr", "CustNo", "Policy Number")],
        ("Patient Name", [f"Ann {chr(65 + i % 20)}" for i in range(80)], "id"),
        ("id", [f"{i}P" for i in range(40)], "id"),
        ("Ref", [i for i in range(5001, 5061) if i % 7], "id"),
        ("Ref", [i * 17 % 40 for i in range(40)], "id"),
        ("Konto", range(4_100_003, 4_900_000, 19_997), "id"),
        ("who", [f"{i % 9}f86d081884c7d659a2f" for i in range(40)], "id"),
        ("contact", [f"user{i % 9}@example.org" for i in range(40)], "id"),
        ("subject", [*range(100, 139), "107a"], "id"),
        ("age", range(40), "number"),
        ("temperature", range(40), "number"),
        ("revenue", range(4_100_003, 4_900_000, 19_997), "number"),
        ("day", range(100, 500, 10), "number"),
        ("sales per day", range(45_292, 45_372, 2), "number"),
        ("Sales to date", range(45_292, 45_372, 2), "number"),
        ("store_id", list(range(8)) * 10, "category"),
        ("product_id", [i // 2 for i in range(80)], "id"),
        ("price", range(1_100_000, 1_900_000, 20_000), "number"),
        ("seen", range(1_700_000_003, 1_700_900_000, 19_997), "number"),
        ("salary", range(45_292, 45_372, 2), "number"),
        ("days to date", range(100, 500, 10), "number"),
        ("customer", ["retail", "trade"] * 20, "category"),
        ("email", range(100, 500, 10), "number"),
        ("admission_type_id", list(range(8)) * 5, "category"),
        ("Zip Code", [94110, 10001] * 20, "category"),
        ("children", [0, 1, 2] * 13 + ["3+"], "category"),
        ("paid", range(100, 500, 10), "number"),
        ("year", range(1980, 2020), "number"),
        ("type_id", [1, 2, 3, 4] * 10, "category"),
        ("zip", ["02134", "10001"] * 20, "category"),
        ("doors", ["2", "3", "4", "5more"] * 10, "category"),
        ("slip", ["07", *range(100, 139)], "number"),
        ("constant", [7] * 40, "number"),
        ("story", [f"Once Upon A Time {i}" for i in range(40)], "text"),
        ("town", [f"town {i % 1001}" for i in range(3003)], "category"),
        ("nothing", [""] * 40, "empty"),
    ],
)
def test_kinds(read, name, values, expected):
    data = read({name: list(values)})
    assert kind(data) == expected
    left_out = expected in ("id", "text", "empty")
    assert data.x.shape[1] == 2 - left_out
    assert any(notice.startswith("Left out") for notice in data.notices) == left_out


def test_numbers_with_one_unit_are_numbers(read):
    data = read({"mass": [f"{i}.5 kg" for i in range(30)]})
    assert_array_equal(data.x[:, 0], np.arange(30) + 0.5)
    assert read({"mass": ["7KG", 0]}, schema=data.schema).x[:, 0].tolist() == [7, 0]
    with pytest.raises(DataError, match="line 3.*'9 lb'.*written with kg"):
        read({"mass": ["7 kg", "9 lb"]}, schema=data.schema)


def test_currencies_are_not_mixed(read):
    data = read({"price": ["$5", 6, "7 USD"]})
    assert data.x[:, 0].tolist() == [5, 6, 7]
    for prices, schema in ((["$5", "$6", "¥7"], None), (["¥7"], data.schema)):
        with pytest.raises(DataError, match=r"'¥7'.*written with \$"):
            read({"price": prices}, schema=schema)


def test_an_autoencoder_takes_only_the_cycles_that_its_dates_span(read):
    hours = np.datetime64("2024-03-01T00:00") + np.arange(72) * 60
    data = read({"at": hours}, task="autoencode", drop="label")
    assert [feature.name for feature in data.schema.features] == ["at (day sin)", "at (day cos)", "x"]
    assert_allclose(read({"at": hours + 100 * 24 * 60}, schema=data.schema).x, data.x, atol=1e-6)


def test_numbers_among_many_words_are_not_a_category_quietly(read):
    assert "line 5, column 'doors' holds '5more'" in read({"doors": [2, 3, 4, "5more"] * 10}).notices[0]


def test_columns_can_be_dropped_or_given_a_kind(read):
    data = read(
        {"a": [10, 9, 10], "b": [1, 2, 3], "id": [5, 6, 7]}, drop=["B"], kinds={0: "category", "id": "number"}
    )
    assert data.schema.features[0].categories == ("9", "10")
    assert_array_equal(data.x, [[1, 5, 0.5], [0, 6, 1.5], [1, 7, 2.5]])


def test_limits(read):
    many = [f"c{i}" for i in range(1001)] * 3
    with pytest.raises(DataError, match="more than 1,000 distinct values"):
        read({"c": many}, kinds={"c": "category"}, task="autoencode")
    with pytest.raises(DataError, match="more than 100,000 distinct values"):
        read({"c": [f"c{i}" for i in range(100_001)]}, kinds={"c": "category"})
    assert len(read({"label": many}).classes) == 1001
    with pytest.raises(DataError, match="more than 100,000 classes"):
        read({"label": [f"c{i}" for i in range(100_001)] * 2})


def test_too_many_classes_are_refused_before_the_end_of_the_file(write):
    with pytest.raises(DataError, match="more than 100,000 classes"):
        read_table(write("x,label\n" + "".join(f"1,c{i}\n" for i in range(900_000)) + "1,2,3\n"))


@pytest.mark.parametrize(
    ("labels", "y"),
    [
        ([10, 2, -1], [10, 2, -1]),
        (["02134", "10001"], ["02134", "10001"]),
        (["Yes", "No", "Yes", " yes "], ["Yes", "No", "Yes", "Yes"]),
        (["ill", "ill", "ill.", "well"], ["ill", "ill", "ill", "well"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["1.0", "0.0"], ["1.0", "0.0"]),
        (list(range(20)), list(range(20))),
    ],
)
def test_labels_keep_their_spelling(read, labels, y):
    data = read({"label": labels})
    assert (data.y.tolist(), data.classes, data.schema.task) == (y, tuple(sorted(set(y))), "classify")


def test_merged_labels_are_announced(read):
    assert read({"label": ["Cat", "Cat", "cat", "Dog"]}).notices == ("In 'label', read 'cat' as 'Cat'.",)


@pytest.mark.parametrize(
    ("values", "task"), [(list(range(21)), None), ([0.5, 1], None), ([1_700_000_001, 2], "regress")]
)
def test_quantities(read, values, task):
    data = read({"label": values}, task=task)
    assert (data.y.tolist(), data.classes, data.schema.task) == (values, None, "regress")


def test_a_target_that_turns_fractional_late_is_a_quantity(write):
    data = read_table(write("x,label\n" + "1,1\n1,2\n" * 26_000 + "1,0.5\n"))
    assert (data.classes, data.y[-1]) == (None, 0.5)


def test_rows_without_a_target_are_skipped_and_counted(read):
    data = read({"label": ["a", "", "b", "NA"]})
    assert data.x[:, 0].tolist() == [0.5, 2.5]
    assert data.notices == ("Skipped 2 rows without a value in the target 'label'.",)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["", ""], "empty in every row"),
        ([1.5, 2.5, "high", 3.5], "line 4, column 'label' holds 'high'"),
        ([0, 1, "oops", 1, 0], "line 4, column 'label' holds 'oops'"),
        (["2024-01-01", "2024-01-02"], "holds dates"),
        ([f"name {i}" for i in range(30)], "like names or ids"),
    ],
)
def test_unusable_targets(read, labels, message):
    with pytest.raises(DataError, match=message):
        read({"label": labels})


def test_the_target_by_default_name_or_position(write):
    path = write("a,b,c\n1,2,3\n4,5,6\n")
    with pytest.raises(DataError, match="--target NAME.*candidates are 'a', 'b', 'c'"):
        read_table(path)
    assert [read_table(path, key).schema.target for key in ("B", 1, "1", -2)] == ["b"] * 4
    assert read_table(write("Class,b\n1,2\n4,5\n")).schema.target == "Class"
    assert read_table(write("1,2\n4,5\n")).y.tolist() == [2, 5]


def test_an_autoencoder_has_no_default_target_and_keeps_every_row(write):
    path = write("1,2,a\n3,4,\n5,6,a\n")
    plain, coloured = read_table(path, task="autoencode"), read_table(path, 2, task="autoencode")
    assert (plain.x.shape, plain.y) == ((3, 3), None)
    assert (coloured.x.shape, coloured.y.tolist()) == ((3, 2), ["a", "", "a"])


def test_a_repeating_id_becomes_the_groups(read):
    data = read({"visit_id": [i // 2 for i in range(40)], "patient": [f"P{i // 4}" for i in range(40)]})
    assert data.schema.group == "patient"
    assert data.groups.tolist() == [i // 4 for i in range(40)]
    assert read({"id": list(range(40))}).groups is None


def test_of_crossing_ids_the_person_is_kept_whole(read):
    rows = range(60)
    ids = {"visit_id": [0, *range(59)], "drug_id": [i % 25 for i in rows], "MRN": [i % 6 for i in rows]}
    data = read(ids)
    assert data.schema.group == "MRN" and "--group drug_id" in " ".join(data.notices)
    assert read(ids, drop="MRN").schema.group == "MRN"
    assert read(ids, group=False).groups is None


def test_group_and_time_can_be_named(read):
    data = read({"farm": ["n", "", "n", ""], "when": [3, 1, 4, 2]}, group="farm", time="when")
    assert (data.groups.tolist(), data.times.tolist(), data.x.shape) == ([0, 1, 0, 2], [3, 1, 4, 2], (4, 2))
    dated = read({"day": ["2024-03-01", "2024-01-01", "2024-02-01"]}, time="day")
    assert dated.split(1)[1].times.tolist() == [datetime(2024, 3, 1)]
    with pytest.raises(DataError, match="line 3, column 'when'.*needs a time"):
        read({"when": [3, "", 4]}, time="when")


def test_description(read):
    data = read({"id": [1, 2, 3], "c": ["u", "v", "u"]})
    facts = json.loads(json.dumps(describe(data)))
    assert (facts["rows"], facts["task"], facts["target"]) == (3, "classify", "label")
    assert facts["left_out"] == [{"name": "id", "kind": "id", "reason": "its name marks it as an id"}]
    assert describe_text(data).splitlines()[-3:] == [
        "Numbers     x",
        "Categories  c (2)",
        "Left out    id: its name marks it as an id",
    ]


def test_a_spreadsheets_numbers_for_dates_are_dates(read):
    written = read({"date": ["2024-01-01 00:00", "2024-02-29 18:00", "2023-03-15 00:00"]})
    for cells in ([45292, 45351.75, 45000], [45292, "2024-02-29 18:00", 45000]):
        assert_array_equal(read({"date": cells}).x, written.x)
        assert_array_equal(read({"date": cells}, schema=written.schema).x, written.x)
    assert kind(read({"Day": [45292, 45000]})) == "date"
    assert kind(read({"sold": [45292, 45000]}, kinds={"sold": "date"})) == "date"
    with pytest.raises(DataError, match="'12', which is not a date"):
        read({"date": [12]}, schema=written.schema)


@pytest.mark.parametrize(
    ("others", "word", "real"),
    [
        (["EU", "AS"], "NA", True),
        (["EMEA", "APAC"], "NA", True),
        (["Cl", "K"], "Na", True),
        (["LOW", "HIGH"], "NA", False),
        (["YES", "NO"], "NA", False),
        (["M", "F"], "NA", False),
        (["north", "EU"], "NA", False),
    ],
)
def test_na_among_codes_is_a_code(read, others, word, real):
    data = read({"c": [*others, word], "label": [*others, word]})
    assert (len(data), word in data.classes, word in data.schema.columns[0].categories) == (
        2 + real,
        real,
        real,
    )
    assert np.isnan(read({"c": [word]}, schema=data.schema, targets=False).x[0, 0]) != real


def test_na_is_a_gap_where_the_file_or_the_user_says_so(read):
    codes = ["EU", "AS", "NA"]
    assert np.isnan(read({"c": codes, "n": [1, "NA", 3]}).x[2, 0])
    assert np.isnan(read({"c": codes, "town": ["Oslo", "Rome", "NA"]}).x[2, 0])
    assert np.isnan(read({"c": codes}, missing=["NA"]).x[2, 0])
    assert np.isnan(read({"c": codes}, schema=read({"c": codes}).schema, missing=["NA"]).x[2, 0])


@pytest.mark.parametrize("unit", ["m2", "m^2", "M²"])
def test_a_squared_unit_may_be_typed_with_a_digit(read, unit):
    data = read({"area": [f"{i + 40} {unit}" for i in range(30)]})
    assert_array_equal(data.x[:, 0], np.arange(40, 70))
    assert_array_equal(read({"area": ["7 m²", "9m2"]}, schema=data.schema).x[:, 0], [7, 9])


@pytest.mark.parametrize(("mark", "value"), [("1", 1), ("20%", 20)])
def test_beside_1_or_a_single_percentage_a_blank_is_0(read, mark, value):
    data = read({"offer": [mark, "", ""] * 10})
    assert_array_equal(data.x[:3, 0], [value, 0, 0])
    assert_array_equal(read({"offer": ["0", "", mark]}, schema=data.schema).x[:, 0], [0, 0, value])
    assert data.schema.row_reader()({"offer": None, "x": 1.5}) == [0, 1.5]
    several = read({"offer": [mark, "", "3" + mark] * 10})
    assert np.isnan(several.x[1, 0])
    assert_array_equal(several.schema.conform(data).x[:3, 0], [value, np.nan, np.nan])
    assert_array_equal(data.schema.conform(several).x[:2, 0], [value, 0])
