import csv
import io
import itertools
import math
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clients import ask
from PIL import Image
from printed import check_well_formed

import lamella as lm
from lamella.cli import main
from lamella.workflows import Server, explain
from lamella.workflows.explaining.shapley import shapley
from lamella.workflows.notes import portrait_of

VERSION1 = Path(__file__).parents[1] / "formats" / "version1"
SMALL = {"layers": [{"type": "dense", "units": 16, "activation": "tanh"}, "output"], "fit": {"epochs": 10}}
LINEAR = {"layers": [{"type": "output", "loss": "mse"}], "fit": {"epochs": 60}}


def by_definition(worth, players):
    """Each player's mean gain over all coalitions of the others. `worth` takes (coalitions, players) masks."""
    masks = np.array(list(itertools.product([False, True], repeat=players)))
    worths = dict(zip(map(tuple, masks.tolist()), worth(masks), strict=True))
    shares = np.zeros(players)
    for mask, value in worths.items():
        for player in np.flatnonzero(mask):
            without = (*mask[:player], False, *mask[player + 1 :])
            shares[player] += (value - worths[without]) / (players * math.comb(players - 1, sum(without)))
    return shares


def sums(found):
    return [example.base + sum(example.shares.values()) for example in found.examples]


@pytest.fixture(scope="module")
def houses():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"area": random.uniform(40, 200, 600).round(1), "age": random.uniform(0, 80, 600).round(2)}
    )
    frame["town"] = random.choice(["Ash", "Birch", "Cedar"], 600)
    frame["sold"] = np.datetime64("2020-01-01") + random.integers(0, 1500, 600).astype("m8[D]")
    frame["price"] = 1e6 + 3000 * frame["area"] - 1000 * frame["age"] + 50_000 * (frame["town"] == "Ash")
    return frame, lm.workflows.train(
        frame, target="price", spec=LINEAR, lr=0.02, holdout=0, threads=1
    ).network


@pytest.mark.parametrize(
    ("columns", "effort", "error"), [(5, 1, 1e-6), (9, 1, 0.08), (9, 4, 0.04), (9, 8, 1e-6)]
)
def test_the_shares_are_shapley_values_and_an_unused_column_gets_none(columns, effort, error):
    x = np.random.default_rng(0).normal(size=(400, columns)).astype(np.float32)
    x[:, 2] = x[:, 2] > 0
    net = lm.Network([lm.Dense(16, "tanh"), lm.Output()], updater=lm.Adam(0.02), threads=1)
    net.fit(x, x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3] > 0, epochs=20)
    (weight := net.params["0.weight"])[4] = 0
    net.set_params({"0.weight": weight})
    typical, exact = portrait_of(net).typical(), []
    for row, found in zip(x[:3], examples := explain(net, x[:3], effort=effort).examples, strict=True):

        def worth(masks, row=row):
            mixed = np.where(masks[:, None], row, typical).reshape(-1, columns)
            return net.output(mixed)[:, 1].reshape(len(masks), -1).mean(axis=1, dtype=float)

        exact.append(by_definition(worth, columns))
        assert found.shares["column 4"] == 0
        assert found.base + sum(found.shares.values()) == pytest.approx(net.output(row[None])[0, 1], abs=1e-7)
    shares = np.array([list(found.shares.values()) for found in examples])
    assert np.linalg.norm(shares - exact) < error * np.linalg.norm(exact)


def test_walks_are_exact_where_players_act_in_pairs():
    random = np.random.default_rng(0)
    pairs, differs = random.normal(size=(30, 30)), random.random((3, 30)) < 0.6
    differs[2] = False

    def worth(backgrounds, present):
        kept = present | ~differs[backgrounds]
        return np.einsum("ni,ij,nj->n", kept, pairs, kept)

    both = pairs + pairs.T
    expected = np.mean([own * (both @ ~own + both @ own / 2) for own in differs], axis=0)
    np.testing.assert_allclose(shapley(worth, pairs.sum(), differs, 1, False)[1], expected, atol=1e-9)


def test_shares_are_in_the_user_s_columns_and_units(houses):
    frame, net = houses
    found = explain(net, some := frame[:20])
    assert list(found.columns) == ["prediction", "base", "area", "age", "town", "sold"]
    np.testing.assert_allclose(found["prediction"], net.predict(some), atol=0.01)
    np.testing.assert_allclose(sums(found), found["prediction"], atol=0.01)
    np.testing.assert_allclose(found["base"], frame["price"].mean(), atol=1000)
    np.testing.assert_allclose(found["area"], 3000 * (some["area"] - frame["area"].mean()), atol=1500)
    ash = frame["town"] == "Ash"
    np.testing.assert_allclose(found["town"], 50_000 * (ash[:20] - ash.mean()), atol=1500)
    assert explain(net, frame, row=7).examples == found.examples[6:7]
    assert found.examples[0].values["sold"] == str(frame["sold"][0].date())
    summary = explain(net, frame, summary=True)
    assert summary["column"].tolist() == ["area", "town", "age", "sold"]
    assert (
        summary["importance"][0] == pytest.approx(3000 * 40, rel=0.1)
        and "500 of the 600" in summary.notices[0]
    )


def test_a_time_of_day_is_shown_as_one():
    rows = {"at": [f"{n * 7 % 24}:{n % 60:02}" for n in range(60)], "y": np.arange(60) % 2}
    network = lm.workflows.train(rows, target="y", epochs=1, threads=1).network
    assert explain(network, {"at": "14:30"}).examples[0].values == {"at": "14:30"}


def test_the_model_file_holds_no_training_row(houses, tmp_path):
    frame, net = houses
    net.save(tmp_path / "m.lamella")
    rows = frame[["area", "age"]].to_numpy(np.float32)
    content = (tmp_path / "m.lamella").read_bytes()
    assert {info.compress_type for info in zipfile.ZipFile(tmp_path / "m.lamella").infolist()} == {0}
    assert not any(row.tobytes() in content for row in rows)
    made_up = portrait_of(lm.load(tmp_path / "m.lamella")).typical()[:, :2]
    assert (made_up[:, None] == rows).all(axis=2).sum() <= 1  # One may meet by chance.


def test_the_made_up_rows_go_together_as_the_columns_do():
    x = np.random.default_rng(0).multivariate_normal([0, 5, 9], [[1, -0.9, 0], [-0.9, 1, 0], [0, 0, 1]], 2000)
    (net := lm.Network([lm.Output(loss="mse")])).fit(x, x[:, 0])
    typical = portrait_of(net).typical()
    np.testing.assert_allclose(np.corrcoef(typical.T), np.corrcoef(x.T), atol=0.25)
    np.testing.assert_allclose([typical.mean(0), typical.std(0)], [x.mean(0), x.std(0)], atol=0.03)


def test_the_class_is_the_predicted_the_positive_or_the_chosen_one():
    trained = lm.workflows.train("iris", spec=SMALL, lr=0.02, threads=1)
    net, test = trained.network, trained.test
    found = explain(net, test)
    assert found["class"].tolist() == net.predict(test).tolist()
    np.testing.assert_allclose(sums(found), net.output(test).max(axis=1), atol=1e-7)
    np.testing.assert_allclose(
        sums(explain(net, test, output="versicolor")), net.output(test)[:, 1], atol=1e-7
    )
    with pytest.raises(lm.SpecError, match="Did you mean 'setosa'"):
        explain(net, test, output="setoza")
    (two := lm.Network([lm.Output(loss="binary_cross_entropy")])).fit(
        test.x, np.where(test.y == "setosa", "a", "b")
    )
    two.set_threshold(0.3, "a")
    np.testing.assert_allclose(sums(found := explain(two, test.x)), 1 - two.output(test.x)[:, 0], atol=1e-7)
    assert found.notices == ("The prediction is the probability of 'a'.",)


def test_a_picture_s_shares_lie_where_the_network_looks():
    net = lm.Network([lm.Output(1, "mse", bias=False)], input_shape=(14, 21, 3))
    (weight := np.zeros((14, 21, 3)))[2:4, 6:9] = 0.5
    net.set_params({"0.weight": weight.reshape(-1, 1)})
    (picture := np.full((1, 14, 21, 3), 10, np.float32))[0, :5, :10] = 12
    (found,) = explain(net, picture).examples
    assert {name: share for name, share in found.shares.items() if share} == {"y 2-3, x 6-8": 18 * 0.5 * 2}
    assert found.base == 18 * 0.5 * 10 and found.grid[1, 2] == 18
    assert "data:image/png" in found.chart().to_svg()


def test_a_sequence_s_shares_are_by_column_and_by_step():
    random = np.random.default_rng(0)
    sequences = [random.normal(size=(length, 2)) for length in random.integers(3, 7, 80)]
    net = lm.Network([lm.LastStep(), lm.Output(1, "mse", bias=False)])
    net.fit(sequences, np.zeros(80), epochs=0)
    net.set_params({"1.weight": [[2.0], [0.0]]})
    lengths = np.array([len(each) for each in sequences[:4]])
    padded = np.array([np.pad(each, [(0, 6 - len(each)), (0, 0)]) for each in sequences[:4]])
    for steps, found in zip(
        sequences, explain(net, lm.Dataset(padded, lengths=lengths)).examples, strict=False
    ):
        assert found.grid.shape == steps.shape and np.count_nonzero(found.grid) == 1
        assert (
            found.grid[-1, 0]
            == found.shares["column 0"]
            == pytest.approx(2 * steps[-1, 0] - found.base, abs=1e-6)
        )
    assert "column 1" in found.chart().to_svg()


def test_a_forecast_is_explained():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=90), "sold": np.arange(90.0) % 7})
    net = lm.workflows.train(days, target="sold", window=7, horizon=2, epochs=1, threads=1).network
    found = explain(net, days, latest=True, output=2)
    assert sums(found) == pytest.approx(
        lm.workflows.predict(net, days, latest=True)["prediction +2"], abs=1e-5
    )
    assert {"sold", "first day"} < set(found.columns)


def test_an_earlier_model_is_to_be_trained_again_or_given_a_background():
    net, orders = lm.load(VERSION1 / "table.lamella"), VERSION1 / "orders.csv"
    with pytest.raises(lm.SpecError, match="Train it again"):
        explain(net, orders)
    found = explain(net, orders, row=2, background=orders)
    assert sums(found) == pytest.approx(found["prediction"], abs=1e-8) and any(
        found.examples[0].shares.values()
    )
    with pytest.raises(lm.SpecError, match="worst_column"):
        explain(lm.load(VERSION1 / "autoencoder.lamella"), orders)


def test_the_command_and_the_server_give_the_same(houses, tmp_path, monkeypatch, capsys):
    (frame, net), _ = houses, monkeypatch.chdir(tmp_path)
    net.save("m.lamella")
    frame[:130].to_csv("new.csv", index=False)
    expected = explain(net, "new.csv")
    words = ["explain", "m.lamella", "new.csv", "--plot", "why.svg", "--keep", "town"]
    assert main(words) == 0
    check_well_formed(words, *(printed := capsys.readouterr()))
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    assert [float(row["age"]) for row in rows] == expected["age"].tolist()
    assert (
        rows[0]["town (kept)"] == frame["town"][0]
        and f"town = {frame['town'][0]}" in Path("why.svg").read_text()
    )
    for _ in range(2):
        assert (
            main(["explain", "m.lamella", "new.csv", "--summary", "--out", "s.csv", "--plot", "s.svg"]) == 0
        )
    assert Path("s.csv").read_text().startswith("column,importance\narea,")
    assert main(["explain", "m.lamella", "new.csv", "--row", "131"]) == 2
    with Server("m.lamella", port=0) as server:
        sent = {"rows": pd.read_csv("new.csv")[:2].to_dict("records")}
        for reply in (
            ask(server, "/predict?explain=true", sent),
            ask(server, "/predict", sent | {"explain": True}),
        ):
            assert reply[1]["explanations"] == [example.to_mapping() for example in expected.examples[:2]]
        assert "at most 1,000" in ask(server, "/predict?explain", {"rows": sent["rows"] * 501})[1]["error"]


def reviews(rows=300):
    random, filler = (
        np.random.default_rng(0),
        ["the", "film", "was", "really", "a", "bit", "plot", "today", "very"],
    )
    liked, stars = random.random(rows) < 0.5, random.integers(1, 6, rows)
    texts = [
        " ".join(random.permutation([*random.choice(filler, 8), "superb" if each else "dull"]))
        for each in liked
    ]
    return pd.DataFrame(
        {"stars": stars, "review": texts, "score": 10.0 * liked + stars + random.normal(0, 0.1, rows)}
    )


@pytest.mark.parametrize("model", [None, "text_cnn"])
@pytest.mark.filterwarnings("ignore:These examples differ strongly")
def test_a_text_s_shares_are_those_of_its_words(model):
    frame = reviews().assign(score=lambda frame: frame["score"] > 8).drop(columns="stars")
    net = lm.workflows.train(frame, target="score", model=model, threads=1).network
    words, long = ["The ", "plot", ", ", "superb", "!"], "the film was <b>very " * 60 + "dull"
    found = explain(net, ["".join(words), long, ""])

    def worth(masks):
        return net.output([" ".join(itertools.compress(words, mask)) for mask in masks])[:, 1].astype(float)

    pieces, shares = zip(*found.examples[0].words["review"], strict=True)
    assert list(pieces) == words and found["words"][0].startswith("superb (+0.")
    found.write_csv(written := io.StringIO())
    assert float(written.getvalue().splitlines()[1].split(",")[0]) == found["prediction"][0]
    np.testing.assert_allclose(shares, by_definition(worth, 5), atol=1e-6)
    np.testing.assert_allclose(sums(found), found["prediction"], atol=1e-7)
    assert "".join(piece for piece, _ in found.examples[1].words["review"]) == long
    assert found["review"][2] == 0 and ">superb<" in found.chart().to_svg()


def test_text_beside_columns_is_explained_and_served():
    net = lm.workflows.train(reviews(), target="score", threads=1).network
    rows = [{"stars": 5, "review": "a very dull film"}]
    (found,) = explain(net, rows).examples
    assert found.base + sum(found.shares.values()) == pytest.approx(net.predict(rows)[0], abs=1e-5)
    assert found.shares["stars"] == pytest.approx(2, abs=0.6)
    assert (
        min(found.words["review"], key=lambda pair: pair[1])[0] == "dull "
        and "stars = 5" in found.chart().to_svg()
    )
    with Server(net, port=0) as server:
        reply = ask(server, "/predict?explain", {"rows": rows})[1]
        assert "is a string" in ask(server, "/predict", {"rows": ["dull"]})[1]["error"]
    assert (
        reply["explanations"][0]["shares"] == found.shares
        and reply["predictions"] == net.predict(rows).tolist()
    )


def test_one_row_gets_the_notices_of_its_own_values_and_of_the_file(houses, tmp_path):
    (frame, net), path = houses, tmp_path / "new.csv"
    new = frame[:40].astype({"area": object})
    new.loc[1, "town"], new.loc[2, "town"], new.loc[[3, 4], "age"] = "Elm", "Fir", np.nan
    new.loc[5, "area"], new.loc[6, "area"] = 90_000, ">150"
    path.write_text(new.to_csv(index=False) + ",,,,\n")
    of_file = ("Skipped 1 empty row.",)
    assert explain(net, path, row=1).notices == of_file
    for row, notice in [
        (3, "New categories: 1 in 'town'. The model knows nothing of them ('Fir')."),
        (4, "Missing values: 1 in 'age'."),
        (6, "'area' lies far from its training values in 1 row: 90000"),
        (7, "In 'area', took the bound for the value in 1 cell: '>150'."),
    ]:
        found = explain(net, path, row=row)
        (own,) = set(found.notices) - set(of_file)
        assert own.startswith(notice) and found.examples == explain(net, path).examples[row - 1 : row]


def test_one_picture_gets_no_notice_of_another(tmp_path):
    digits = lm.datasets.digits()[0][:100]
    (net := lm.Network([lm.Output()])).fit(digits)
    Image.fromarray(digits.x[0, ..., 0]).save(tmp_path / "1.png")
    Image.new("L", (90, 90), 255).save(tmp_path / "2.png")
    files = tmp_path / "1.png", tmp_path / "2.png"
    said = [" ".join(explain(net, *files, row=row).notices) for row in (1, 2)]
    assert "nothing drawn" not in said[0] and "nothing drawn" in said[1]
