"""JSON whose records differ from one another."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lamella.data.tables.read import read_table, read_text
from lamella.errors import DataError

ROWS = 200
EARLY = np.arange(ROWS) < ROWS // 2
VALUES = np.arange(ROWS) * 0.75


@pytest.fixture(params=["one block", "many blocks", "array", "dicts"])
def source(request, write, monkeypatch):
    """Makes a source from two functions of a value: one for the early records, and one for the late."""
    if request.param != "one block":
        monkeypatch.setattr("lamella.data.sources.jsonl.BLOCK_BYTES", 300)
        monkeypatch.setattr("lamella.data.sources.jsonl._RECORDS_AT_ONCE", 30)

    def make(early, late):
        records = [
            (early if EARLY[row] else late)(value) | {"label": "ab"[row % 2]}
            for row, value in enumerate(VALUES.tolist())
        ]
        if request.param == "dicts":
            return records
        return write(json.dumps(records) if request.param == "array" else "\n".join(map(json.dumps, records)))

    return make


def features(data):
    return {feature.name: data.x[:, at] for at, feature in enumerate(data.schema.features)}


def assert_features(data, expected):
    np.testing.assert_equal(features(data), expected)


def test_a_value_may_be_nested_in_some_records_and_have_a_dotted_key_in_others(source):
    assert_features(read_table(source(lambda v: {"a": {"b": v}}, lambda v: {"a.b": v})), {"a.b": VALUES})


def test_a_key_may_change_its_spelling(source):
    data = read_table(source(lambda v: {"unit_price": v}, lambda v: {"UnitPrice": v}))
    assert_features(data, {"unit_price": VALUES})


def test_keys_that_one_record_has_both_of_stay_apart(source):
    data = read_table(source(lambda v: {"x": v}, lambda v: {"x": v, "X": -v}))
    assert_features(data, {"x": VALUES, "X": np.where(EARLY, np.nan, -VALUES)})


def test_a_key_may_appear_late(source):
    data = read_table(source(lambda v: {"x": v}, lambda v: {"late": -v, "x": v}))
    assert_features(data, {"x": VALUES, "late": np.where(EARLY, np.nan, -VALUES)})


def test_nested_objects_give_columns(source):
    data = read_table(
        source(lambda v: {"x": v, "home": None}, lambda v: {"x": v, "home": {"at": {"lat": v}}})
    )
    assert_features(data, {"x": VALUES, "home.at.lat": np.where(EARLY, np.nan, VALUES)})
    assert len(data.schema.columns) == 3


def test_a_key_may_hold_a_value_or_an_object(source):
    data = read_table(source(lambda v: {"price": v}, lambda v: {"price": {"net": v}}))
    expected = {"price": np.where(EARLY, VALUES, np.nan), "price.net": np.where(EARLY, np.nan, VALUES)}
    assert_features(data, expected)


@pytest.mark.parametrize("kinds", [(float, str), (str, float)])
def test_numbers_may_be_text_in_some_records(source, kinds):
    assert_features(
        read_table(source(lambda v: {"x": kinds[0](v)}, lambda v: {"x": kinds[1](v)})), {"x": VALUES}
    )


def test_a_code_is_one_category_as_a_number_and_as_text(source):
    data = read_table(
        source(lambda _: {"x": 3}, lambda v: {"x": "3" if v % 1 else "x"}), kinds={"x": "category"}
    )
    assert data.schema.features[0].categories == ("3", "x")


def test_long_ids_stay_distinct_beside_nan(source):
    found = read_text(source(lambda v: {"id": 10**17 + int(4 * v)}, lambda _: {"id": np.nan}), ["id"])
    assert found["id"] == [str(10**17 + 3 * row) for row in range(100)] + [""] * 100


@pytest.mark.parametrize("cell", [[1, 2], {"names": ["a"]}])
def test_a_list_is_refused_by_name_unless_it_is_not_read(source, cell):
    records = source(lambda v: {"x": v}, lambda v: {"x": v, "tags": cell})
    with pytest.raises(DataError, match=r"column 'tags(\.names)?' holds lists.*--drop tags"):
        read_table(records)
    data = read_table(records, drop="tags")
    assert_features(data, {"x": VALUES})
    assert_array_equal(read_table(records, schema=data.schema).x, data.x)


@pytest.mark.parametrize("indent", [None, 2])
def test_one_object_is_one_row_whatever_else_it_holds(write, indent):
    schema = read_table({"x": [1.5, 2.5], "label": ["a", "b"]}).schema
    row = json.dumps({"x": 4.5, "items": [{"x": 1}, {"x": 2}]}, indent=indent)
    assert read_table(write(row), schema=schema).x.tolist() == [[4.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"x": 1, "label": "a"}\n\n[1, "b"]\n', "line 3 is no JSON object"),
        ('{"x": 1, "label": "a"}\n{"x": 2, "la', "line 2 is not valid JSON"),
        ('[{"x": 1, "label": "a"},\n{"x" 2}]', "is not valid JSON.*line 2"),
        ("[[1.5, 2, 0],\n[2.5, 3, 1]]", "row 0 .* is no JSON object"),
        ('// exported today\n{"x": 1, "label": "a"}\n', "line 1 is not valid JSON"),
        ("[]", "no rows"),
        ('{"x": {"0": 1, "1": 2}, "label": {"0": "a", "1": "b"}}', 'one object.*orient="records"'),
    ],
)
def test_what_is_no_table_of_records_is_refused(write, text, message):
    with pytest.raises(DataError, match=message):
        read_table(write(text, "table.json"))


def test_lines_give_the_same_table_in_one_block_and_in_many(write, monkeypatch):
    """Later blocks go by Arrow, until a key or a type changes."""
    rows = [
        {
            "n": n * 7 % 50 if n < 300 else n + 0.5,
            "on": n % 3 == 0,
            "sort": ["x", "", None, "é"][n % 4],
            "label": n % 2,
        }
        | ({"late": n / 4} if n > 450 else {})
        for n in range(600)
    ]
    path = write("\n".join(map(json.dumps, rows)))
    monkeypatch.setattr("lamella.data.sources.jsonl.BLOCK_BYTES", 2000)
    found, expected = read_table(path), read_table(rows)
    np.testing.assert_equal((found.x, found.y, found.notices), (expected.x, expected.y, expected.notices))
    assert found.x[:, 0].tolist() == [row["n"] for row in rows]
