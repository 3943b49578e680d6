"""The server's answers are those of `workflows.predict` and `workflows.explain`."""

import json

import numpy as np
import pandas as pd
import pytest
from clients import ask, form

import lamella as lm
from lamella.workflows import Server

RANDOM = np.random.default_rng(0)
SIZE = RANDOM.uniform(0, 10, 80).round(2)
RECORDS = [
    {
        "size": size,
        "home": {"floor": at % 7, "damp": f"{at % 9}%"},
        "rent": 90 * size + at % 5,
        "cost": at % 7 - size,
    }
    for at, size in enumerate(SIZE.tolist())
]
ROW = {"size": 3.5, "home.floor": 2, "home.damp": "4%"}


def trained(data, **settings):
    return lm.workflows.train(data, epochs=1, threads=1, **settings).network


@pytest.fixture(scope="module")
def homes():
    return trained(RECORDS, target="rent,cost")


@pytest.fixture(scope="module")
def server(homes):
    with Server(homes, port=0) as server:
        yield server


@pytest.mark.parametrize(
    ("query", "sent", "target"),
    [
        ("?explain", ({"rows": [ROW]},), "rent"),
        ("?explain&output=cost", ({"rows": [ROW]},), "cost"),
        ("", ({"output": "cost", "explain": True, "rows": [ROW]},), "cost"),
        ("", ({"rows": [ROW], "explain": True, "output": 2},), "cost"),
        ("", form(("a.jsonl", json.dumps(ROW).encode()), explain="true", output="cost"), "cost"),
    ],
)
def test_the_target_that_is_explained_is_chosen_and_named(server, homes, query, sent, target):
    (found,) = ask(server, f"/predict{query}", *sent)[1]["explanations"]
    (wanted,) = lm.workflows.explain(homes, ROW, output=target).examples
    assert found == wanted.to_mapping() | {"target": target}


def test_the_class_to_explain_is_chosen(plants):
    row = {"water": 9, "light": 8.5, "soil": "loam", "owner": "Owner 3"}
    with Server(plants / "thrives.lamella", port=0) as server:
        reply = ask(server, "/predict?explain&output=no", {"rows": [row]})[1]
    (found,) = reply["explanations"]
    assert found["class"] == "no" and "target" not in found
    assert found["prediction"] == pytest.approx(reply["probabilities"][0][0], abs=1e-6)


@pytest.mark.parametrize("query", ["", "?interval=0.5"])
def test_several_targets_are_named(server, homes, query):
    reply, wanted = ask(server, f"/predict{query}", {"rows": [ROW]})[1], lm.workflows.predict(homes, ROW)
    found = dict(zip(reply["targets"], reply["predictions"][0], strict=True))
    assert found == pytest.approx({name: wanted[name][0] for name in ("rent", "cost")}, abs=1e-3)


def test_rows_may_be_nested_as_the_training_records_were(server, homes):
    rows = [RECORDS[0] | {"photos": ["a.jpg"], "seller": {"tags": [{}]}}, {"size": 2, "home": None}]
    wanted = lm.workflows.predict(homes, [RECORDS[0], rows[1]])["rent"]
    for some in (slice(2), slice(1, 2)):
        found = ask(server, "/predict", {"rows": rows[some]})[1]["predictions"]
        assert [rent for rent, _ in found] == pytest.approx(wanted[some], abs=1e-3)


@pytest.mark.parametrize(
    ("query", "sent", "message"),
    [
        ("?explain&output=coat", {"rows": [ROW]}, "Did you mean 'cost'?"),
        ("?output=cost", {"rows": [ROW]}, "Add explain=true, or leave it out."),
        ("", {"threshold": 0.2, "rows": [ROW]}, "unknown field `threshold`"),
        ("", {"rows": [RECORDS[0] | {"home": {"floor": 1}}]}, "Row 0 lacks 'home.damp'."),
        ("", {"rows": [ROW | {"size": [1]}]}, "'size'"),
        ("", {"rows": [ROW | {"size": "1,200"}]}, "Write it with a decimal point"),
    ],
)
def test_a_refusal_asks_for_nothing_that_a_request_cannot_give(server, query, sent, message):
    status, reply = ask(server, f"/predict{query}", sent)
    assert status == 400 and message in reply["error"] and "--" not in reply["error"]


def test_a_record_that_begins_with_a_setting_s_name_is_a_file(server):
    wanted = ask(server, "/predict", {"rows": [ROW]})[1]["predictions"]
    for name in ("output", "interval"):
        assert ask(server, "/predict", json.dumps({name: 3} | ROW).encode())[1]["predictions"] == wanted


@pytest.mark.parametrize(("timed", "second", "count"), [(False, 30, 2), (True, 10, 2), (True, 30, 1)])
def test_files_are_one_series_only_if_it_goes_on_from_one_to_the_other(tmp_path, timed, second, count):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=80), "sold": SIZE})
    days = days if timed else days[["sold"]]
    net, files = trained(days, target="sold", window=7), [tmp_path / "a.csv", tmp_path / "b.csv"]
    days[:30].to_csv(files[0], index=False)
    days[second:].to_csv(files[1], index=False)
    with Server(net, port=0) as server:
        reply = ask(server, "/predict?latest", *form(*((file.name, file.read_bytes()) for file in files)))[1]
    wanted = lm.workflows.predict(net, *files, latest=True)["prediction"]
    assert len(wanted) == count and reply["predictions"] == pytest.approx(wanted, abs=1e-4)


def test_tables_may_differ_in_their_other_columns(server):
    files = [
        (name, json.dumps(row).encode()) for name, row in [("a.jsonl", ROW | {"id": 1}), ("b.jsonl", ROW)]
    ]
    files.append(("c.csv", b"home.damp,home.floor,size\n4%,2,\n"))
    reply = ask(server, "/predict", *form(*files))[1]
    wanted = ask(server, "/predict", {"rows": [ROW, ROW, ROW | {"size": None}]})[1]["predictions"]
    np.testing.assert_allclose(reply["predictions"], wanted, atol=1e-3)
    assert reply["notices"][0].startswith("c.csv: Missing values")


def described_row(server):
    body = ask(server, "/openapi.json")[1]["paths"]["/predict"]["post"]["requestBody"]
    return body["content"]["application/json"]["schema"]["properties"]["rows"]["items"]


def test_the_description_asks_for_a_row_that_is_accepted(server):
    assert described_row(server)["properties"]["home.damp"]["type"] == ["string", "null"]
    steps = {"visit": np.arange(80) // 4, "t": np.arange(80) % 4, "size": SIZE, "y": np.arange(80) // 4 % 2}
    with Server(trained(steps, target="y", id="visit", time="t"), port=0) as other:
        required = described_row(other)["required"]
        assert sorted(required) == ["size", "t", "visit"]
        assert ask(other, "/predict", {"rows": [dict.fromkeys(required, 1)]})[0] == 200
