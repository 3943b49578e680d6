"""What a split keeps together, or holds out, without being told."""

import numpy as np
import pandas as pd
import pytest

from lamella.data.tables.read import read_table

RNG = np.random.default_rng(0)
DOG = np.repeat(np.arange(40), 5)
ILL = RNG.permutation(["ill", "well"] * 20)[DOG]
NOISE = {"a": RNG.normal(size=200), "b": RNG.normal(size=200)}
DAYS = np.datetime64("2021-01-01") + np.arange(200)


def read(columns, **settings):
    return read_table(pd.DataFrame(columns), "y", **settings)


def inputs(data):
    return [column.name for column in data.schema.inputs]


@pytest.mark.parametrize(
    ("key", "y"),
    [
        ([f"Rex {chr(65 + dog // 8)}{chr(97 + dog % 8)}" for dog in DOG], ILL),
        (DOG * 7 + 100, ILL),
        (DOG * 7 + 100, RNG.normal(size=40)[DOG]),
        (DOG + 1, np.sort(ILL)),
    ],
    ids=["names", "numbers", "a quantity", "numbered class by class"],
)
def test_subjects_are_found_by_their_values(key, y):
    data = read({"dog": key, **NOISE, "y": y})
    assert (data.schema.group, inputs(data)) == ("dog", ["dog", "a", "b"])
    assert data.schema.columns[0].kind == "category"
    train, test = data.split()
    assert not set(train.groups) & set(test.groups) and data.groups.tolist() == DOG.tolist()


@pytest.mark.parametrize("spelling", ["${:,.0f}", "{:,.2f}", "{:.1f} kg", "{:.1f}%", "{:.2f}"])
def test_subjects_are_found_however_the_target_is_written(spelling):
    random = np.random.default_rng(1)
    y = 9000 + 1000 * random.normal(size=40)[DOG] + 100 * random.normal(size=200)
    cells = ["-", *map(spelling.format, y[1:])]
    assert read({"dog": DOG * 7 + 100, **NOISE, "y": cells}).schema.subject == "dog"


def test_subjects_numbered_from_one_are_found_in_any_column():
    assert read({**NOISE, "chick": DOG + 1, "y": np.sort(ILL)}).schema.subject == "chick"


def test_a_quantity_that_marks_subjects_stays_a_feature():
    data = read({**NOISE, "income": RNG.permutation(40)[DOG] * 913 + 20_000, "y": ILL})
    assert (data.schema.group, inputs(data)) == ("income", ["a", "b", "income"])


@pytest.mark.parametrize(
    "y",
    [np.where(DOG > 17, "adult", "child"), DOG**2 + 0.5, RNG.permutation(ILL)],
    ids=["step", "curve", "none"],
)
def test_a_number_that_the_target_follows_is_no_subject(y):
    order = np.random.default_rng(0).permutation(200)
    data = read({"years": DOG[order], **NOISE, "y": y[order]})
    assert (data.groups, inputs(data)) == (None, ["years", "a", "b"])


@pytest.mark.parametrize("name", ["patient", "paciente", "turnover", "c7", "machine_id"])
@pytest.mark.parametrize("key", [[f"P{dog:03}" for dog in DOG], DOG * 7 + 100], ids=["codes", "numbers"])
def test_the_name_of_a_column_that_settles_the_target_decides_nothing(name, key):
    y = RNG.normal(size=40)[DOG] + NOISE["a"] / 2
    data = read({name: key, **NOISE, "y": y})
    assert (data.schema.subject, inputs(data), data.schema.inputs[0].kind) == (
        name,
        [name, "a", "b"],
        "category",
    )


@pytest.mark.parametrize("name", ["patient_id", "order_id", "id"])
def test_an_id_of_what_never_comes_again_is_left_out(name):
    data = read({name: DOG, **NOISE, "y": ILL})
    assert (data.schema.group, inputs(data)) == (name, ["a", "b"])


def test_a_few_people_are_subjects_by_their_name():
    assert read({"subject": DOG % 8, **NOISE, "y": ILL}).schema.subject == "subject"


def test_what_a_subject_has_one_of_stays_a_number():
    data = read({"dog": DOG * 7, "height": RNG.permutation(40)[DOG] // 2 * 3, **NOISE, "y": ILL})
    assert [column.kind for column in data.schema.inputs[:2]] == ["category", "number"]


def test_long_numbers_come_first_and_are_used_if_the_target_follows_them():
    amounts = RNG.integers(1_000_000, 9_999_999, 200)
    assert inputs(read({"c7": amounts, **NOISE, "y": amounts * 0.19})) == ["c7", "a", "b"]
    assert inputs(read({"c7": amounts, **NOISE, "y": ILL})) == ["a", "b"]


def test_a_log_is_split_by_time_though_an_input_marks_subjects():
    data = read({"day": DAYS, "shop": np.arange(200) % 40 * 7, **NOISE, "y": ILL[::5][np.arange(200) % 40]})
    assert data.groups is None and data.times is not None and "shop" in inputs(data)


def test_a_kind_overrules_the_finding():
    assert read({"dog": DOG * 7, **NOISE, "y": ILL}, kinds={"dog": "category"}).groups is None


@pytest.mark.parametrize("days", [DAYS, DAYS[::-1], np.tile(DAYS[:50], 4)], ids=["up", "down", "four logs"])
def test_a_log_is_tested_on_its_latest_rows(days):
    train, test = read({"day": days, **NOISE, "y": ILL}).split()
    assert train.times.max() < test.times.min() and len(test) == 40


def test_other_dates_leave_the_split_random():
    assert read({"born": RNG.permutation(DAYS), **NOISE, "y": ILL}).times is None
    assert read({"day": DAYS, **NOISE, "y": ILL}, time=False).times is None
    assert read({"day": DAYS, "patient_id": DOG, **NOISE, "y": ILL}).times is None


def test_a_row_without_its_date_can_still_be_scored():
    frame = pd.DataFrame({"day": DAYS, **NOISE, "y": ILL})
    schema = read_table(frame, "y").schema
    frame.loc[3, "day"] = pd.NaT
    assert len(read_table(frame, schema=schema, targets=True)) == 200


@pytest.mark.parametrize(
    ("name", "key", "y"),
    [
        ("age", DOG + 18, np.where(DOG > 17, "old", "young")),
        ("hour", DOG, ILL),
        ("c7", np.arange(200) % 24, ILL[::5][np.arange(200) % 24]),
        ("setting", DOG + 1, DOG**2 + 0.5),
        ("store_id", DOG % 8, NOISE["a"] + DOG % 8),
    ],
)
def test_what_new_rows_will_hold_again_is_learned_from(name, key, y):
    data = read({name: key, **NOISE, "y": y})
    assert (data.groups, inputs(data)) == (None, [name, "a", "b"])


def test_a_product_that_settles_the_target_is_a_subject_under_an_id():
    assert read({"product_id": DOG // 2, **NOISE, "y": ILL[::10][DOG // 2]}).schema.group == "product_id"


def test_an_id_that_is_the_class_by_another_name_makes_no_groups():
    columns = {"person_id": DOG % 10, **NOISE, "y": np.array(list("abcdefghij"))[DOG % 10]}
    data = read(columns)
    assert inputs(data) == ["a", "b"] and all(len(set(part.y)) == 10 for part in data.split())
    assert read(columns, group="person_id").schema.group == "person_id"


@pytest.mark.parametrize(
    ("y", "kept"),
    [
        (np.repeat(list("abcde"), 40), ["a", "b"]),
        (np.where(DOG < 30, ILL, "well"), ["day", "a", "b"]),
        (np.where(DOG < 34, ILL, "gone"), ["day", "a", "b"]),
    ],
    ids=["class by class", "one class at the end", "a new class at the end"],
)
def test_dates_leave_every_class_to_be_learned_and_tested(y, kept):
    data = read({"day": DAYS, **NOISE, "y": y})
    assert inputs(data) == kept and all(set(part.y) == set(y) for part in data.split())
    assert read({"day": DAYS, **NOISE, "y": y}, time="day").times is not None


def test_people_sorted_by_birth_are_no_log():
    assert read({"Date of Birth": DAYS, **NOISE, "y": ILL}).times is None


@pytest.mark.parametrize(
    ("y", "task"),
    [(range(100_000, 250_000, 10_000), "regress"), (range(15), "classify"), ([2, 4, 8] * 5, "classify")],
)
def test_a_small_tables_prices_are_no_classes(y, task):
    assert read({"a": NOISE["a"][:15], "y": list(y)}).schema.task == task
