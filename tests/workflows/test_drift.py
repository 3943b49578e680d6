import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clients import ask
from scipy.stats import chi2_contingency

import lamella as lm
from lamella.cli import main
from lamella.model.histograms import Histograms, Tally
from lamella.model.portrait import PORTRAIT
from lamella.workflows import Server, drift, predict

VERSION1 = Path(__file__).parents[1] / "formats" / "version1"
SMALL = {"layers": [{"type": "dense", "units": 8}, "output"], "fit": {"epochs": 5}}


def customers(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"spend": random.lognormal(3, 1, rows).round(2), "visits": random.poisson(2, rows)})
    frame["age"] = np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows))
    frame["plan"] = random.choice(["basic", "plus", "rare"], rows, p=[0.6, 0.395, 0.005])
    frame["town"] = [f"town {number}" for number in random.zipf(1.5, rows) % 500]
    frame["member"] = random.choice(["yes", "no"], rows)
    frame["day"] = np.datetime64("2020-01-01") + random.integers(0, 400, rows).astype("m8[D]")
    return frame.assign(left=np.where(frame["visits"] + random.normal(size=rows) < 1.5, "left", "stayed"))


@pytest.fixture(scope="module")
def net():
    kinds = {"town": "category"}
    return lm.workflows.train(
        customers(2500, 0), target="left", kinds=kinds, spec=SMALL, lr=0.02, threads=1
    ).network


@pytest.mark.parametrize(("rows", "samples"), [(10, 40), (300, 40), (30_000, 2)])
def test_fresh_samples_seldom_raise_an_alarm(net, rows, samples):
    found = [drift(net, customers(rows, seed)) for seed in range(1, samples + 1)]
    assert sum(bool(each.drifted) or each.predictions.drifted for each in found) < 0.05 * samples


def test_later_dates_are_no_drift(net):
    found = drift(net, customers(500, 1).assign(day="2031-01-01"))
    assert found.drifted == [] and found.notices[-1].endswith("to be expected: 'day'.")


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("spend", lambda values: values * 2, "are above"),
        ("visits", lambda values: values * 0, "100% are at most 0"),
        ("age", lambda values: values.where(values > 40), "are missing"),
        ("plan", lambda values: values.where(values.index % 10 > 0, "gold"), "10% are new categories"),
        ("member", lambda values: values.where(values.index % 2 > 0, "no"), "are '"),
    ],
)
def test_the_column_that_changed_is_named(net, column, change, words):
    frame = customers(1000, 1)
    found = drift(net, frame := frame.assign(**{column: change(frame[column])}))
    assert found.drifted == [column] and words in found.columns[0].detail
    assert found.predictions.drifted or column != "visits"
    assert np.array([shares for _, *shares in found.columns[0].bins]).sum(axis=0) == pytest.approx(
        1, abs=1e-3
    )
    assert (f"training data in {column!r}" in predict(net, frame).notices[-1]) == (column != "plan")


def test_predict_is_silent_for_a_mild_drift_or_a_few_rows(net):
    frame = customers(4000, 1)
    mild = frame.assign(spend=frame["spend"] * 1.3)
    assert drift(net, mild).drifted == ["spend"]
    for some in (mild, frame[:29].assign(visits=0)):
        assert "drift" not in [notice.code for notice in predict(net, some).notices]


@pytest.mark.parametrize("rows", [40, 1500])
def test_the_server_gives_the_notice_too(net, rows):
    frame = customers(rows, 1).assign(visits=1, town="town 1", day="2020-03-04", age=30, spend=20)
    with Server(net, port=0) as server:
        assert (
            "differ strongly" in ask(server, "/predict", {"rows": frame.to_dict("records")})[1]["notices"][-1]
        )


def test_every_interface_gives_the_same_notice(net):
    frame = customers(60, 1).assign(visits=1, town="town 1", day="2020-03-04", age=30, spend=20)
    (notice,) = predict(net, frame).notices
    assert lm.workflows.evaluate(net, frame).notices == (notice,)
    for source in (frame, *[frame.to_dict("records")] * 2):  # The second time, rows may take a shortcut.
        with pytest.warns(lm.LamellaWarning) as said:
            net.predict(source)
        assert [str(each.message) for each in said] == [notice]


def test_the_p_value_is_that_of_a_g_test():
    old, new = (np.repeat(np.float32([0, 1]), counts)[:, None] for counts in ([300, 200], [30, 50]))
    (tally := Tally(Histograms.of(old, [True], 500))).add(new, 80)
    (found,) = tally.differences(1, 0.01)
    expected = chi2_contingency([[300, 200], [30, 50]], lambda_="log-likelihood").pvalue
    assert found.p_value == pytest.approx(4 * expected, rel=1e-4)  # Two categories, new ones and gaps.
    assert abs(found.now - found.before) == pytest.approx(0.6 - 30 / 80)


def test_the_changes_in_telco_are_caught(shared_data):
    frame = pd.read_csv(shared_data / "tables" / "telco.csv", na_values=[" "]).sample(frac=1, random_state=0)
    net, new = lm.workflows.train(frame[:4000], target="Churn", spec=SMALL, threads=1).network, frame[4000:]
    assert drift(net, new).drifted == []
    new = new[:300]
    assert drift(net, new.assign(tenure=new["tenure"] // 4)).drifted == ["tenure"]
    assert drift(net, new.assign(MonthlyCharges=new["MonthlyCharges"] * 1.25)).drifted == ["MonthlyCharges"]
    contracts = new["Contract"].where(np.arange(300) % 2 > 0, "Month-to-month")
    assert drift(net, new.assign(Contract=contracts)).drifted == ["Contract"]


def test_rows_of_one_group_count_as_one():
    def patients(seed):
        level = np.random.default_rng(seed).normal(size=40).repeat(25)
        return pd.DataFrame({"ward": np.arange(1000) // 25, "level": level, "ill": level > 0})

    net = lm.workflows.train(patients(0), target="ill", group="ward", spec=SMALL, threads=1).network
    assert [drift(net, patients(seed)).drifted for seed in range(1, 9)] == [[]] * 8


def test_pictures_and_sequences_are_compared():
    train, test = lm.datasets.digits()[0].split()
    (net := lm.Network([lm.Output()], threads=1)).fit(train)
    assert drift(net, test).drifted == []
    assert set(drift(net, test.replace(x=test.x // 2)).drifted) == {"brightness", "contrast", "detail"}
    old, new = np.random.default_rng(0).normal(size=(2, 200, 20, 2))
    (net := lm.Network([lm.LSTM(2), lm.Output(loss="mse")], threads=1)).fit(old, old[:, 0, 0])
    assert drift(net, new).drifted == []
    found = drift(net, new * [1, 1.3])
    assert found.drifted == ["column 1"] and found.columns[0].detail.startswith("the spread is above")
    assert "(length)" in drift(net, new[:, :15]).drifted and found.predictions is None


def test_the_command(net, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    net.save("m.lamella")
    customers(500, 1).assign(plan="plus").drop(columns="left").to_csv("new.csv", index=False)
    assert main(["drift", "m.lamella", "new.csv", "--json", "--plot", "drift.svg"]) == 0
    assert (
        json.loads(capsys.readouterr().out)["drifted"] == ["plan"]
        and "basic" in Path("drift.svg").read_text()
    )
    assert main(["drift", str(VERSION1 / "table.lamella"), str(VERSION1 / "orders.csv")]) == 2
    assert "Train it again" in capsys.readouterr().err


def test_a_damaged_summary_is_refused(net):
    note = (saved := net.saved()).notes[PORTRAIT]
    for arrays in ({}, note.arrays | {"ranks": note.arrays["ranks"] + 1}):
        saved.notes[PORTRAIT] = dataclasses.replace(note, arrays=arrays)
        with pytest.raises(lm.ModelFileError, match="damaged"):
            drift(lm.Network.from_saved(saved), customers(50, 1))


def test_texts_are_compared_by_their_words():
    def notes(seed, shift=0):
        random = np.random.default_rng(seed)
        words = (random.zipf(1.3, (600, 12)) + shift) % 300
        texts = [" ".join(chr(97 + n % 26) * (2 + n // 26) for n in row) for row in words]
        return pd.DataFrame({"note": texts, "urgent": (words == 2).any(axis=1)})

    net = lm.workflows.train(notes(0), target="urgent", threads=1).network
    assert [drift(net, notes(seed)).drifted for seed in range(1, 6)] == [[]] * 5
    found = drift(net, notes(1, shift=1)["note"].tolist())
    assert found.drifted == ["note"] and found.columns[0].detail.startswith("the count of 'bb' is at most 0")
    with Server(net, port=0) as server:
        reply = ask(server, "/predict", {"rows": (texts := notes(1, shift=1)["note"].tolist())})[1]
    assert "differ strongly" in reply["notices"][0] and reply["predictions"][0] == str(
        net.predict(texts[:1])[0]
    )


def test_drift_shows_in_a_label_that_is_never_the_likeliest():
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    rows = pd.DataFrame({"a": a, "b": b, "tags": "all" + pd.Series(np.where(a > 0, ";x", ";y"))})
    rows["tags"] += np.where(b + np.random.default_rng(1).normal(size=1000) > 1, ";z", "")
    spec = {"layers": [{"type": "output", "loss": "binary_cross_entropy"}], "fit": {"epochs": 30}}
    net = lm.workflows.train(rows, target="tags", tags=";", spec=spec, lr=0.05, threads=1).network
    assert not drift(net, rows).predictions.drifted
    new = rows.assign(b=b + 0.7)
    change, share = drift(net, new).predictions, (predict(net, new)["p(z)"] >= 0.5).mean()
    assert change.drifted
    assert change.detail.startswith((f"'z' is 'yes' in {share:.0%}", f"'z' is 'no' in {1 - share:.0%}"))


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (0, 30), (10, 5)])
def test_a_known_value_that_occurred_once_is_not_in_another_unit(usual, rare):
    days, known = pd.date_range("2010-01-01", periods=3002), np.full(3002, float(usual))
    sold = np.append(np.random.default_rng(0).normal(100, 1, 3000), [np.nan] * 2)
    known[[1000, 3000]] = rare
    rows = pd.DataFrame({"day": days, "known": known, "sold": sold})
    net = lm.workflows.train(
        rows[:3000], target="sold", horizon=2, known="known", epochs=1, threads=1
    ).network
    assert not predict(net, rows, latest=True).notices
    rows.loc[3000, "known"] = 100 * rare
    assert "Check its unit" in predict(net, rows, latest=True).notices[0]


def test_a_rare_flag_is_not_in_another_unit():
    a = np.random.default_rng(0).normal(size=1000)
    rows = {"a": a, "flag": (np.arange(1000) % 250 == 0) * 1.0, "y": np.sin(3 * a)}
    net = lm.workflows.train(rows, target="y", model="mlp", epochs=1, threads=1).network
    assert not predict(net, {"a": [0], "flag": [1]}).notices
    assert "Check its unit" in predict(net, {"a": [0], "flag": [100]}).notices[0]


def test_the_rise_of_a_rare_category_is_drift(net):
    old, new = customers(2500, 0), customers(600, 1)
    town = old["town"].value_counts().index[30]
    new.loc[500:, "town"] = town
    (change,) = [own for own in drift(net, new).columns if own.drifted]
    share = (new["town"] == town).mean()
    assert change.strong and change.detail.startswith(f"{share:.0%} are {town!r}, against at most")
    assert town in [name for name, _, _ in change.bins]
    assert any("differ strongly from the training data in 'town'" in own for own in predict(net, new).notices)
    assert not drift(net, customers(600, 1)).drifted
