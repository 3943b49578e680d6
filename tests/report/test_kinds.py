"""What the report says of each kind of data: where its mistakes lie, and how they came about."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from clips import sliding_folder
from reviews import with_price

import lamella as lm
from lamella.report import Report
from lamella.report.wording import amount

RANDOM = np.random.default_rng(0)
A, B = RANDOM.uniform(0, 10, (2, 300)).round(2)


def trained(frame, folder, **settings):
    frame.to_csv(folder / "t.csv", index=False)
    return lm.workflows.train(folder / "t.csv", threads=1, **settings)


def mistakes(report, folder):
    report.save(folder / "r.html")
    page = (folder / "r.html").read_text("utf-8")
    found = re.search(r"<h3>The (?:largest|most) .*?</table>", page, re.DOTALL)[0]
    header, *rows = (
        [html.unescape(cell) for cell in re.findall(r"<t[hd](?: [^>]*)?>([^<]*)", row)]
        for row in found.split("<tr>")[1:]
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def line_of(row):
    return int(row["t.csv"].removeprefix("line "))


@pytest.mark.parametrize(
    ("value", "spread", "shown"),
    [
        (241512.6, np.inf, "241,513"),
        (1_700_000_123.4, 50, "1,700,000,123.4"),
        (37.881234, 0.002, "37.88123"),
        (-0.0123456, np.inf, "-0.012346"),
        (1200.0, np.inf, "1,200"),
        (-0.0, 1, "0"),
    ],
)
def test_no_digit_of_an_answer_is_made_up(value, spread, shown):
    assert amount(value, spread) == shown


def test_several_targets_are_judged_each_by_its_own_spread(tmp_path):
    frame = pd.DataFrame({"a": A, "b": B, "large": 1e6 * A + RANDOM.normal(0, 1e5, 300), "small": B / 100})
    network = trained(frame, tmp_path, target="large,small", epochs=20).network
    frame.loc[3, "small"] = 0.5
    frame.to_csv(tmp_path / "t.csv", index=False)
    first = mistakes(report := Report(network, tmp_path / "t.csv"), tmp_path)[0]
    assert (line_of(first), first["Target"], first["Actual"]) == (5, "small", "0.5") and first[
        "Why"
    ].startswith("b (")
    found = lm.workflows.predict(network, frame[3:4], interval=0.9)
    ends = [found["lower small"][0], found["upper small"][0]]
    assert list(map(float, first["90% interval"].split(" to "))) == pytest.approx(ends, rel=1e-4)
    assert {"predicted", "predicted.small"} <= report.charts.keys() and report.headline.startswith(
        "Predicts 2 targets"
    )


def test_wrong_tags_are_listed_by_their_lines(tmp_path):
    tags = [";".join(["x"] * int(a > 5) + ["y" if b > 5 else "z"]) for a, b in zip(A, B, strict=True)]
    frame = pd.DataFrame({"a": A, "b": B, "c": RANDOM.random(300), "tags": tags})
    result = trained(frame, tmp_path, target="tags", tags=";", model="mlp", epochs=2)
    rows = mistakes(report := Report(result.network, result.test), tmp_path)
    assert rows and all(
        row["Actual"] == tags[line_of(row) - 2].replace(";", "; ") != row["Predicted"] for row in rows
    )
    assert report.chart("importance").spec["data"]["values"][-1]["name"] == "c"


def test_the_most_unusual_row_comes_first(tmp_path):
    network = trained(frame := pd.DataFrame({"a": A, "b": B}), tmp_path, task="autoencode", epochs=5).network
    frame.loc[7, "b"] = 500
    frame.to_csv(tmp_path / "t.csv", index=False)
    first = mistakes(Report(network, lm.workflows.open_for(network, tmp_path / "t.csv")), tmp_path)[0]
    assert (line_of(first), first["Anomaly"], first["Worst column"]) == (9, "yes", "b")


def test_text_beside_columns_counts_among_them_and_gives_reasons(tmp_path):
    network = trained(frame := pd.DataFrame(with_price()), tmp_path).network
    frame.loc[0] = 12.0, "The dress was awful", "north", "yes"
    frame.to_csv(tmp_path / "t.csv", index=False)
    rows = mistakes(report := Report(network, tmp_path / "t.csv"), tmp_path)
    assert "“awful” (+" in next(row for row in rows if line_of(row) == 2)["Why"]
    assert {bar["name"] for bar in report.chart("importance").spec["data"]["values"][:2]} == {"text", "price"}


def test_a_forecast_on_working_days_is_drawn_over_its_own_dates(tmp_path):
    days = pd.bdate_range("2022-01-03", periods=300)
    result = trained(pd.DataFrame({"day": days, "sold": A}), tmp_path, target="sold", horizon=4, epochs=1)
    points = (report := Report(result.network, result.test)).chart("forecast").spec["data"]["values"]
    actual = {own["when"]: own["y"] for own in points if own["name"] == "Actual"}
    assert actual == pytest.approx(
        dict(zip(days.strftime("%F")[-len(actual) :], A[-len(actual) :], strict=True))
    )
    rows = mistakes(report, tmp_path)
    missed = [days.get_loc(row["Forecast from"]) + int(row["Target"][-1]) - 1 for row in rows]
    assert [float(row["Actual"]) for row in rows] == A[missed].tolist() and len(set(missed)) == len(
        rows
    ) == 10


def test_clips_are_shown_by_their_files_and_explained(tmp_path):
    sliding_folder(tmp_path, 4)
    network = lm.workflows.train(tmp_path, backbone="none", epochs=0, threads=1).network
    shown = Report(network, tmp_path).chart("mistakes").spec["data"]["values"]
    for said, _, file in (row["caption"] for row in shown):
        assert said == f"{network.predict(tmp_path / file)[0]}, not {file.split('/')[0]}"
    why = lm.workflows.explain(network, tmp_path / file).examples[0]
    chance = lm.workflows.predict(network, tmp_path / file)["p(right)"][0]
    assert why.grid.shape == (4, 4) and why.base + why.grid.sum() == pytest.approx(chance, abs=1e-5)
