import numpy as np
import pytest


@pytest.fixture
def visits(lamella, write):
    """Ten visits of each of 60 people, whose label is arbitrary: it can only be remembered."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(60), 10)
    traits = {
        f"trait {n}": (rng.normal(size=60)[person] + rng.normal(0, 0.01, 600)).round(4) for n in range(10)
    }
    label = rng.permutation(["ill", "well"] * 30)[person]
    return lambda name: write("visits.csv", {name: person * 7 + 100, **traits, "label": label})


def test_a_repeating_id_stays_on_one_side(lamella, visits):
    visits("patient_id")
    trained = lamella("train visits.csv --spec small.toml --folds 5 --json")
    assert "'patient_id' repeats" in trained.err
    assert trained.json["cross_validation"]["metrics"]["accuracy"] < 0.7


def test_a_group_can_be_named(lamella, visits):
    visits("who")
    assert "The id 'who' repeats" in lamella("train visits.csv --print-spec --drop who").err
    line = "train visits.csv --spec small.toml --folds 5 --json"
    flattered, honest = (lamella(f"{line} {flag} who").json for flag in ("--no-group --drop", "--group"))
    assert flattered["metrics"]["accuracy"] > 0.95 > 0.8 > honest["metrics"]["accuracy"]
    assert honest["cross_validation"]["metrics"]["accuracy"] < 0.7


def test_a_test_file_that_shares_ids_is_noticed(lamella, visits):
    visits("patient_id")
    assert (
        "'patient_id' has 60 values in both" in lamella("train visits.csv --test visits.csv --print-spec").err
    )


def test_time_holds_out_the_latest_rows(lamella, plants, write):
    day = np.random.default_rng(0).permutation(300)
    turned = np.where((plants["label"] == "Yes") != (day >= 240), "Yes", "No")
    write("t.csv", plants | {"date": np.datetime64("2020-01-01") + day, "label": turned})
    assert "use --time date." in lamella("train t.csv --spec small.toml").err
    assert lamella("train t.csv --time date --spec small.toml --json").json["metrics"]["accuracy"] < 0.3


def test_the_held_out_rows_keep_the_shares_of_the_classes(lamella, plants, write):
    write("t.csv", plants | {"label": ["rare"] * 10 + ["common"] * 290})
    result = lamella("train t.csv --spec small.toml --json").json
    assert {row["class"]: row["examples"] for row in result["per_class"]} == {"rare": 2, "common": 58}
    assert result["metrics"]["baseline"]["accuracy"] == pytest.approx(58 / 60)
    assert result["metrics"]["balanced_accuracy"] <= 0.5


def test_scores_that_say_little_say_so(lamella, plants, write):
    write("t.csv", plants | {"label": ["fraud"] * 20 + ["ok"] * 280})
    said = lamella("train t.csv --spec small.toml --holdout 0.05").said
    assert "To make 'fraud' the positive class" in said and "few test examples" in said


def test_a_column_in_another_unit_is_named(lamella, plants, write):
    pay = {"pay": 50_000 + 1000 * plants["light"]}
    write("t.csv", plants | pay)
    lamella("train t.csv --epochs 1")
    assert lamella("predict t.lamella t.csv").err == ""
    write("new.csv", plants | {"water": plants["water"] * 100, "pay": pay["pay"] / 1000})
    said = lamella("predict t.lamella new.csv").err
    assert "'water' lies far" in said and "'pay' lies far" in said and "'light'" not in said


def test_targets_that_cannot_be_learned_are_named(lamella, plants, write):
    write("t.csv", plants | {"label": [99999, *plants["water"][1:]]})
    assert "outliers in 1 example, as far as 99999" in lamella("train t.csv --print-spec").err
    write("t.csv", plants | {"label": [1.5] * 300})
    assert "1.5 in every example" in lamella("train t.csv", status=2).err


def test_a_model_does_not_take_a_tables_name(lamella, plants):
    assert "End the name in .lamella" in lamella("train plants.csv --out answers.csv", status=2).err


def test_duplicates_across_the_split_are_counted(lamella, plants, write):
    write("first.csv", {name: values[:200] for name, values in plants.items()})
    write("rest.csv", {name: values[193:] for name, values in plants.items()})
    line = "train first.csv --test rest.csv --spec small.toml"
    assert "7 of the 107 test examples" in lamella(line).said
    assert lamella(line, "--json").json["duplicates"] == 7


def test_evaluate_notices_the_training_data_and_only_that(lamella, model, plants, write):
    assert "This is the model's training data" in lamella("evaluate plants.lamella plants.csv").said
    share = lamella("evaluate plants.lamella plants.csv --json").json["training_share"]
    assert share == pytest.approx(0.8, abs=0.06)
    write("new.csv", plants | {"water": plants["water"] + 0.005})
    assert "training data" not in lamella("evaluate plants.lamella new.csv").said


def test_scores_of_the_training_rows_say_so(lamella, plants):
    assert "Nothing was held out" in lamella("train plants.csv --spec small.toml --holdout 0").out
    assert "Nothing was held out" in lamella("inspect plants.lamella").out


def test_a_column_that_gives_the_target_away_is_named(lamella, model, plants, write):
    assert model["giveaways"] == [] and model["notes"] == []
    write("t.csv", plants | {"harvest": np.where(plants["label"] == "Yes", "some", "nothing")})
    assert "'harvest' leaks the target" in lamella("train t.csv --spec small.toml").said
    assert lamella("evaluate t.lamella t.csv --json").json["giveaways"] == ["harvest"]


def test_folds_are_printed_beside_their_baseline(lamella, plants):
    printed = lamella("train plants.csv --spec small.toml --folds 3").out.split("Cross-validation: ")[1]
    assert printed.startswith("3 folds, 300 examples") and "Baseline" in printed and "Balanced" in printed


def test_copies_and_the_future_do_not_flatter(lamella, write):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.repeat(np.arange(60), 5))
    noise = {f"n{n}": rng.normal(size=60).round(3)[rows] for n in range(10)}
    write("t.csv", noise | {"label": rng.choice(["a", "b"], 60)[rows]})
    trained = lamella("train t.csv --spec small.toml --json")
    assert "240 copies stay with their originals" in trained.err and trained.json["duplicates"] == 0
    write("t.csv", {"day": np.datetime64("2020-01-01") + np.arange(300), "label": rows + 0.5})
    assert "(the latest)" in lamella("train t.csv --print-spec").err
    assert "(drawn at random)" in lamella("train t.csv --print-spec --no-time").err


def test_the_saved_model_has_learned_the_latest_rows_and_the_score_has_not(lamella, write):
    rng = np.random.default_rng(0)
    day, size = np.datetime64("2020-01-01") + np.arange(400), rng.normal(size=400).round(3)
    shop = np.where(np.arange(400) >= 340, "new", rng.choice(["north", "south"], 400))
    write("t.csv", {"day": day, "shop": shop, "size": size, "label": size + 10 * (shop == "new")})
    write("next.csv", {"day": [day[-1] + 1], "shop": ["new"], "size": [0.0]})

    def trained(flags):
        found = lamella(f"train t.csv --epochs 60 --out t.lamella --json {flags}").json
        return found, float(lamella("predict t.lamella next.csv").out.split()[1].split(",")[0])

    (again, answer), (once, stale) = trained(""), trained("--holdout 0.2")
    assert (again["trained_again"], once["trained_again"]) == (True, False)
    assert again["metrics"] == once["metrics"] and again["metrics"]["rmse"] > 5
    assert abs(answer - 10) < 2 and abs(stale) < 2
