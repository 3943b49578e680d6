"""Several targets, several labels in a cell, and a column of weights."""

import numpy as np
import pandas as pd
import pytest
from reviews import reviews

import lamella as lm
from lamella.cli import main
from lamella.errors import DataError

A, B = np.random.default_rng(0).normal(size=(2, 300)).round(2)
NUMBERS = pd.DataFrame({"a": A, "sum": A + B, "b": B, "gap": 1000 + 100 * (A - B)})
TRUTHS = pd.DataFrame({"a": A, "b": B, "high": np.where(A > 0, "Yes", "No"), "wide": (B > 0).astype(int)})
NEW = {"a": [1.0, -1.0], "b": [-1.0, -1.0]}


def test_several_numbers_have_their_own_scores_and_columns(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    NUMBERS.to_csv("t.csv", index=False)
    assert main(["train", "t.csv", "--target", "sum,gap"]) == 0
    assert "sum, gap" in capsys.readouterr().err
    net = lm.load("t.lamella")
    assert lm.workflows.evaluate(net, "t.csv").evaluation.columns == ("sum", "gap")
    found = lm.workflows.predict(net, NEW)
    assert list(found.held) == ["sum", "gap"]
    np.testing.assert_allclose(found["sum"], [0, -2], atol=0.2)
    np.testing.assert_allclose(found["gap"], [1200, 1000], atol=20)


def test_a_row_without_one_of_its_targets_is_skipped():
    data = lm.read_table(NUMBERS.assign(gap=NUMBERS["gap"].mask(A > 1)), ["sum", "gap"])
    np.testing.assert_array_equal(data.y, NUMBERS.loc[A <= 1, ["sum", "gap"]])
    assert [feature.name for feature in data.schema.features] == ["a", "b"]


def test_a_column_whose_name_has_a_comma_is_one_target():
    assert lm.read_table(NUMBERS.rename(columns={"gap": "a,b"}), "a,b").y.shape == (300,)


def test_columns_of_yes_and_no_are_labels():
    result = lm.workflows.train(TRUTHS, target="high,wide")
    assert isinstance(result.evaluation, lm.MultiLabelEvaluation) and result.metrics["micro_f1"] > 0.9
    found = lm.workflows.predict(result.network, NEW)
    assert list(found.held) == ["high", "wide", "p(high)", "p(wide)"]
    assert (found["high"].tolist(), found["wide"].tolist()) == (["Yes", "No"], ["0", "0"])
    assert (
        lm.workflows.evaluate(result.network, TRUTHS.replace({"Yes": "true", "No": "F"})).metrics["micro_f1"]
        > 0.9
    )


def test_tags_are_labels_whatever_their_case_and_spacing():
    cells = ["sport; Politics", "", "politics", "SPORT;politics;", "sport", "['sport'; 'arts']"]
    data = lm.read_table({"a": A[:6], "label": cells}, tags=";")
    assert data.classes == ("arts", "politics", "sport")
    assert data.y.tolist() == [[0, 1, 1], [0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 1]]
    new = lm.read_table({"a": A[:2], "label": ["Arts;cookery", "sport"]}, schema=data.schema)
    assert new.y.tolist() == [[1, 0, 0], [0, 0, 1]]
    assert "'cookery'" in new.notices[0]


def test_tags_of_texts():
    columns = reviews(400)
    columns["label"] = [
        f"{label}|parcel" if "box" in text else label for text, label in zip(*columns.values(), strict=True)
    ]
    net = lm.workflows.train(columns, tags="|").network
    texts = ["the box was awful with my order", "the dress was superb with my order"]
    assert lm.workflows.predict(net, texts)["prediction"].tolist() == ["bad|parcel", "good"]


def test_weights_count_in_training_and_in_scores():
    wrong = np.arange(300) % 2 == 0
    rows = pd.DataFrame({"a": A, "w": np.where(wrong, 0, 5), "target": np.where(wrong, 10, A)})
    result = lm.workflows.train(rows, weights="w")
    assert result.metrics["rmse"] < 0.3
    assert result.network.predict({"a": 0.5})[0] == pytest.approx(0.5, abs=0.3)
    assert lm.workflows.evaluate(result.network, rows).metrics["rmse"] < 0.3
    alike = lm.workflows.evaluate(result.network, rows.drop(columns="w"))
    assert alike.metrics["rmse"] > 5 and "all rows count alike" in alike.notices[0]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (TRUTHS, {"target": "a,high"}, "cannot include 'high'"),
        (NUMBERS, {"target": "sum,sum"}, "named twice"),
        (NUMBERS, {"target": "sum,gap", "weights": "gap"}, "named twice"),
        (NUMBERS, {"target": ["sum", "gap"], "window": 3}, "takes one target"),
        (NUMBERS, {"target": "sum,gap", "tags": ";"}, "classes of one target"),
        (NUMBERS, {"target": "sum", "weights": "a"}, "holds '-0.13'. A weight is a number from 0 up"),
        (NUMBERS.assign(w=[1.0] * 299 + [None]), {"target": "sum", "weights": "w"}, "299.*A weight is"),
        (NUMBERS.assign(label="one"), {"tags": ";"}, "has 1 different"),
    ],
)
def test_what_cannot_be_meant_is_refused(rows, settings, message):
    with pytest.raises(DataError, match=message):
        lm.workflows.prepare(rows, **settings)


@pytest.fixture(scope="module")
def two_numbers():
    return lm.workflows.train(NUMBERS, target="sum,gap", epochs=3, threads=1).network


@pytest.mark.parametrize(
    ("name", "targets"), [("gap", ["gap"]), ("Gap, SUM", ["gap", "sum"]), ("total,gap", ["sum", "gap"])]
)
def test_a_submission_has_each_target_under_its_name(two_numbers, name, targets):
    plain = lm.workflows.predict(two_numbers, NEW, interval=0.8)
    found, names = (
        lm.workflows.predict(two_numbers, NEW, interval=0.8, name=name),
        name.replace(" ", "").split(","),
    )
    assert list(found.held) == [end + own for end in ("", "lower ", "upper ") for own in names]
    for own, target in zip(names, targets, strict=True):
        np.testing.assert_array_equal(found[own], plain[target])
        np.testing.assert_array_equal(found[f"upper {own}"], plain[f"upper {target}"])


@pytest.mark.parametrize("name", ["answer", "gap,total", "x,x", "x,y,z"])
def test_names_that_do_not_say_which_target_is_meant_are_refused(two_numbers, name):
    with pytest.raises(lm.SpecError, match="predicts 'sum', 'gap'"):
        lm.workflows.predict(two_numbers, NEW, name=name)


def test_an_explanation_goes_by_the_targets_name_or_number(two_numbers):
    plain = lm.workflows.predict(two_numbers, NEW)
    for output in ("gap", 2):
        found = lm.workflows.explain(two_numbers, NEW, output=output)
        np.testing.assert_allclose(found["prediction"], plain["gap"], rtol=1e-5)
    assert "that of 'sum'" in lm.workflows.explain(two_numbers, NEW).notices[-1]


def test_rows_of_weight_0_have_no_part_in_the_intervals():
    counts = np.arange(300) % 5 > 0
    rows = {"a": A, "w": counts * 1, "y": np.where(counts, A + 0.1 * B, -50)}
    net = lm.workflows.train(rows, target="y", weights="w", threads=1).network
    found = lm.workflows.predict(net, {"a": [0.0]}, interval=0.9)
    assert found["upper"][0] - found["lower"][0] == pytest.approx(2 * 1.645 * 0.1, rel=0.5)


def test_the_columns_of_a_frame_of_targets_can_be_named():
    net = lm.Network([lm.Output(loss="mse")])
    net.fit(NUMBERS[["a", "b"]], NUMBERS[["sum", "gap"]])
    found = lm.workflows.predict(net, NEW, name="gap")
    np.testing.assert_allclose(found["gap"], net.predict(pd.DataFrame(NEW))[:, 1], rtol=1e-6)


def test_targets_that_are_1_or_blank():
    rows = {"a": A, "high": np.where(A > 0, "1", ""), "wide": np.where(B > 0, "yes", "")}
    data = lm.read_table(rows, "high,wide")
    np.testing.assert_array_equal(data.y, np.c_[A > 0, B > 0])
    np.testing.assert_array_equal(lm.read_table(rows, schema=data.schema).y, data.y)


def test_drift_shows_in_any_targets_predictions():
    a, b = np.random.default_rng(1).normal(size=(2, 1000))
    net = lm.workflows.train({"a": a, "b": b, "y": a, "z": b}, target="y,z", epochs=5, threads=1).network
    assert not lm.workflows.drift(net, {"a": A, "b": B}).predictions.drifted
    change = lm.workflows.drift(net, {"a": A, "b": B + 2}).predictions
    assert change.drifted and change.detail.startswith("'z' is")


def test_a_target_of_1_or_blank_cannot_stand_in_for_an_input():
    rows = {"a": A, "high": np.where(A > 0, "1", ""), "wide": np.where(B > 0, "1", "")}
    with pytest.raises(DataError, match="leaves out 'wide'"):
        lm.read_table(rows, "high").schema.conform(lm.read_table(rows, "high,wide"))


def test_json_has_each_target_s_scores():
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    result = lm.workflows.train({"a": a, "y": a + b, "z": b}, target=["y", "z"], epochs=1, threads=1)
    errors = result.network.predict(result.test) - result.test.y
    assert [own["mae"] for own in result.to_mapping()["per_column"]] == pytest.approx(
        np.abs(errors).mean(axis=0)
    )
