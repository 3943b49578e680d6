"""How "Try it" words its fields, and one that cannot be read."""

import pandas as pd
import pytest

import lamella as lm
from lamella.board import pages
from lamella.board.answers import shown
from lamella.board.folder import Folder
from lamella.workflows.serving.question import Question
from lamella.workflows.serving.served import Served

ROW = {"size. In m²": "3.5", "day": "2024-02-01", "share": "5%"}


@pytest.fixture(scope="module")
def served():
    days = pd.date_range("2024-01-01", periods=60).strftime("%F")[[at * 7 % 60 for at in range(60)]]
    columns = [at / 2 for at in range(60)], days, [f"{at % 9}%" for at in range(60)]
    data = lm.read_table({**dict(zip(ROW, columns, strict=True)), "y": ["a", "b"] * 30}, "y")
    (net := lm.Network([lm.Output()])).fit(data)
    return Served(net)


@pytest.mark.parametrize(
    ("column", "value", "rest"),
    [
        ("size. In m²", "Big. Or --small", "which is not a number. Correct the cell."),
        ("size. In m²", "1e99", "which is infinite or beyond float32's 3.4e+38. Correct the cell, or leave"),
        ("day", "soon", "which is not a date. Correct the cell."),
        (
            "day",
            "01/02/2024",
            "and no date shows whether the day or the month comes first. Write it with the year",
        ),
        (
            "share",
            "5",
            "but the column's values, here or in training, are written with %. Write it that way.",
        ),
    ],
)
def test_a_field_is_named_with_a_remedy_that_needs_no_flag(served, column, value, rest):
    question = Question(rows=[ROW | {column: value}])
    with pytest.raises(lm.DataError) as raised:
        shown(served, question, {}, 10)
    assert str(raised.value).startswith(f"The field {column!r} holds {value!r}, {rest}")
    assert "--" not in str(raised.value).replace(value, "")
    with pytest.raises(lm.DataError, match=rf"^The data, row 0 \(from 0\), column {column!r} holds"):
        served.answer(question, 10)


def test_a_field_that_needs_its_unit_shows_it(served, tmp_path):
    served.network.save(tmp_path / "a.lamella")
    page = pages.model(Folder(tmp_path), "a.lamella")
    assert "<span>share (%)</span>" in page and "<span>day</span>" in page
