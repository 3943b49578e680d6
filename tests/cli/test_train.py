import gzip
import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lamella as lm
from lamella.workflows.outputs import default_output


def test_a_table_needs_nothing_but_its_name(lamella, plants):
    trained = lamella("train plants.csv", report=True)
    for fact in ("Examples 300", "Task classify", "Target label", "Numbers water, light", "soil (3)"):
        assert fact in " ".join(trained.err.split())
    assert "Left out    id: " in trained.err and "240 to train on, 60 to test on" in trained.err
    assert trained.out.startswith("Accuracy ") and "Baseline" in trained.out and "Balanced" in trained.out
    assert (
        np.mean(
            np.array(lamella("predict plants.lamella plants.csv").column("prediction")) == plants["label"]
        )
        > 0.9
    )
    left = {path.name for path in Path().iterdir()} - {"plants.csv", "small.toml"}
    assert left == {"plants.lamella", "plants.report.html", "runs"}


@pytest.mark.parametrize(
    ("name", "target", "rows", "figure"),
    [
        ("iris.data", None, 150, "accuracy"),
        ("iris.txt", None, 150, "accuracy"),
        ("winequality-red.csv", "quality", 1599, "accuracy"),
        ("adult-train.csv", None, 32561, "accuracy"),
        ("adult.test", "14", 16281, "accuracy"),
        ("breast-cancer-wisconsin.data", None, 699, "accuracy"),
        ("auto-mpg.data", "0", 398, "r2"),
        ("california_housing.csv", "median_house_value", 20640, "r2"),
        ("penguins.csv", "species", 344, "accuracy"),
        ("penguins_raw.csv", "species", 344, "accuracy"),
    ],
)
def test_public_tables_beat_their_baseline(lamella, shared_data, name, target, rows, figure):
    flags = [
        "--epochs",
        1 if rows > 2000 else 4 if rows > 1000 else 12,
        *(["--target", target] if target else []),
    ]
    result = lamella("train --json", shared_data / "tables" / name, *flags).json
    assert result["data"]["rows"] == rows
    assert result["metrics"]["examples"] == pytest.approx(rows / 5, abs=3)
    assert result["metrics"][figure] > result["metrics"]["baseline"][figure] + 0.04


def test_adult_test_is_scored_and_its_labels_explained(lamella, shared_data):
    train, test = (shared_data / "tables" / name for name in ("adult-train.csv", "adult.test"))
    lamella("train --spec small.toml --epochs 1 --out adult.lamella", train)
    scored = lamella("evaluate adult.lamella --json", test)
    assert "'<=50K.' as '<=50K'" in scored.err and scored.json["metrics"]["accuracy"] > 0.8
    answers = lamella("predict adult.lamella", test).column("prediction")
    assert len(answers) == 16281 and set(answers) == {"<=50K", ">50K"}


def test_the_saved_model_is_the_one_that_was_scored(lamella, plants, write):
    write("first.csv", {name: values[:200] for name, values in plants.items()})
    write("rest.csv", {name: values[200:] for name, values in plants.items()})
    trained = lamella("train first.csv --test rest.csv --spec small.toml --json").json
    assert trained["data"]["split"] == {"train": 200, "validation": 0, "test": 100}
    assert lamella("evaluate first.lamella rest.csv --json").json["metrics"] == trained["metrics"]
    assert lamella("inspect first.lamella --json").json["metrics"] == trained["metrics"]


def test_flags_override_a_spec_in_toml_or_json(lamella, plants):
    Path("small.json").write_text(json.dumps(tomllib.loads(Path("small.toml").read_text())))
    for kind in ("toml", "json"):
        lamella(
            f"train plants.csv --spec small.{kind} --epochs 2 --batch-size 60 --lr 0.5 --seed 7 --out {kind}"
        )
    net = lm.load("toml")
    assert (net.step, net.spec["updater"]["lr"], net.spec["seed"]) == (2 * 240 // 60, 0.5, 7)
    np.testing.assert_equal(net.params, lm.load("json").params)


def test_the_printed_spec_trains_the_same_model(lamella, plants):
    Path("mine.toml").write_text(lamella("train plants.csv --epochs 2 --seed 3 --print-spec").out)
    assert not Path("plants.lamella").exists()
    lamella("train plants.csv --epochs 2 --seed 3")
    lamella("train plants.csv --spec mine.toml --out again.lamella")
    np.testing.assert_equal(lm.load("plants.lamella").params, lm.load("again.lamella").params)


def test_a_ready_network_by_name(lamella):
    assert lamella("train iris --model mlp --json").json["metrics"]["accuracy"] > 0.85


def test_numbers_are_answered_in_their_own_units(lamella, plants, write):
    price = 100_000 + 5000 * (plants["water"] + plants["light"])
    write("prices.csv", plants | {"label": price.round(1)})
    assert lamella("train prices.csv --epochs 30 --json").json["metrics"]["r2"] > 0.9
    answers = lamella("predict prices.lamella prices.csv")
    assert list(answers.rows[0]) == ["prediction"]
    assert np.abs(answers.column("prediction", float) - price).mean() < 5000


def test_a_target_that_float32_would_blur_keeps_its_digits(lamella, plants, write):
    seconds = (1.7e9 + plants["water"]).round(2)
    write("t.csv", {"water": plants["water"], "label": seconds})
    Path("line.toml").write_text('layers = [{ type = "output", loss = "mse" }]')
    lamella("train t.csv --spec line.toml --epochs 40 --lr 0.05")
    np.testing.assert_allclose(
        lamella("predict t.lamella t.csv").column("prediction", float), seconds, 0, 0.05
    )


def test_whole_numbers_are_classes_unless_the_task_or_the_spec_says_otherwise(lamella, plants, write):
    write("stars.csv", plants | {"label": (plants["water"] // 2).astype(int)})
    Path("mse.toml").write_text('layers = [{ type = "output", loss = "mse" }]')
    for flags, task in (("", "classify"), ("--task regress", "regress"), ("--spec mse.toml", "regress")):
        assert f"Task {task}" in lamella(f"train stars.csv --print-spec {flags}").said


def test_columns_can_be_dropped_or_given_a_kind(lamella, plants, write):
    write("t.csv", plants | {"zone": np.arange(300) % 3, "price, net": plants["light"]})
    flags = ["--drop", "light,soil", "--drop", "price, net", "--kind", "zone=category"]
    columns = lamella("train t.csv --spec small.toml --json", *flags).json["data"]["columns"]
    assert {column["name"]: column["kind"] for column in columns} == {"water": "number", "zone": "category"}


def test_rows_without_a_target_are_counted(lamella, plants, write):
    write("t.csv", plants | {"label": ["", "NA", "?", *plants["label"][3:]]})
    trained = lamella("train t.csv --spec small.toml --json")
    assert "Skipped 3 rows without" in trained.err and trained.json["data"]["rows"] == 297


def test_every_way_of_saving_a_table_gives_the_same_model(lamella, model):
    text, frame = Path("plants.csv").read_text(), pd.read_csv("plants.csv", dtype={"id": str})
    german = "Pflanzen\n\n" + text.replace(",", ";").replace(".", ",").replace("label", "LABEL")
    Path("german.csv").write_text(german, "utf-16")
    Path("packed.tsv.gz").write_bytes(gzip.compress(text.replace(",", "\t").encode()))
    Path("odd.txt").write_text(text.replace(",", "~"), "cp500")
    frame.to_parquet("t.parquet")
    with pd.ExcelWriter("book.xlsx") as book:
        frame[:5].to_excel(book, sheet_name="Few", index=False)
        frame.to_excel(book, sheet_name="All", index=False)
    odd = "odd.txt --delimiter ~ --encoding cp500"
    for source in ("german.csv", "packed.tsv.gz", "t.parquet", "book.xlsx --sheet All", odd):
        assert lamella(f"train {source} --spec small.toml --json").json["metrics"] == model["metrics"]


@pytest.mark.parametrize(
    ("cells", "flag", "named", "step"),
    [
        (["02/01/24", "03/01/24"] * 150, "--date-order dmy", "'02/01/24'", 1),
        (["02/01/24", "03/01/24"] * 150, "--date-order mdy", "'02/01/24'", 29),
        (["1,200", "1,700"] * 150, "--decimal .", "'1,200'", 500),
        (["1,200", "1,700"] * 150, "--decimal ,", "'1,200'", 0.5),
        ([*range(0, 598, 2), "unknown"], "--missing unknown,-999", "line 301", 2),
    ],
)
def test_the_flag_that_a_message_names_settles_the_doubt(lamella, plants, write, cells, flag, named, step):
    """`step` is how far the second cell lies from the first, in days for a date."""
    write("t.csv", {"odd": cells, "soil": plants["soil"], "label": plants["label"]})
    refusal = lamella("train t.csv --spec small.toml", status=2).err
    assert flag.split()[0] in refusal and '="' not in refusal
    assert "'odd'" in refusal and named in refusal
    lamella(f"train t.csv --spec small.toml {flag}")
    read = lm.read_table("t.csv", schema=lm.load("t.lamella").blueprint.inputs[0].schema).x[:, 0]
    assert read[1] - read[0] == pytest.approx(step)
    assert np.isnan(read[-1]) == (cells[-1] == "unknown")


def test_a_first_row_can_be_declared_a_header_or_data(lamella):
    Path("t.csv").write_text("".join(f"{row % 7},{row % 5},{row % 2}\n" for row in range(41)))
    for flag, rows in (("--header --target -1", 40), ("--no-header", 41)):
        assert lamella(f"train t.csv --spec small.toml --json {flag}").json["data"]["rows"] == rows


def test_class_weights_move_the_answers(lamella, plants):
    def share_of_yes(flags):
        lamella(f"train plants.csv --spec small.toml --drop light {flags}")
        return lamella("predict plants.lamella plants.csv").column("prediction").count("Yes") / 300

    assert share_of_yes("--class-weights Yes=20") > share_of_yes("--class-weights balanced") + 0.2


def test_a_threshold_is_chosen_on_rows_of_its_own_and_saved(lamella, plants):
    result = lamella(
        "train plants.csv --spec small.toml --drop light --positive No --threshold f1 --json"
    ).json
    assert result["data"]["split"] == {"train": 192, "validation": 48, "test": 60}
    assert result["metrics"]["positive"] == "No" and (cut := result["metrics"]["threshold"]) != 0.5
    for row in lamella("predict plants.lamella plants.csv").rows:
        assert (row["prediction"] == "No") == (float(row["p(No)"]) >= cut)
    lamella("train plants.csv --spec small.toml --threshold 0.9")
    assert "'Yes', from a probability of 0.9" in lamella("inspect plants.lamella").out


def test_a_time_budget_ends_training(lamella, plants):
    assert (
        "seconds were used up"
        in lamella("train plants.csv --spec small.toml --epochs 100000 --time-budget 0.05").err
    )


def test_the_jax_engine_gives_the_same_model(lamella, plants):
    line = "train plants.csv --spec small.toml --epochs 1 --batch-size 240 --json"
    native, other = (lamella(f"{line} {flags}").json["metrics"] for flags in ("--threads 2", "--engine jax"))
    assert other["log_loss"] == pytest.approx(native["log_loss"], abs=1e-4)


def test_the_default_output_never_replaces_the_input(lamella, plants):
    content = Path("plants.csv").rename("plants.lamella").read_bytes()
    assert lamella("train plants.lamella --spec small.toml --json").json["model"] == "plants.model.lamella"
    assert Path("plants.lamella").read_bytes() == content


def test_a_run_that_fails_leaves_the_old_model_and_report(lamella, plants):
    lamella("train plants.csv --spec small.toml", report=True)
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    assert "diverged" in lamella("train plants.csv --spec small.toml --lr 1e30", status=2, report=True).err
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_a_label_that_may_be_a_slip_is_named(lamella, plants, write):
    write("t.csv", plants | {"label": ["Yse", *plants["label"][1:]]})
    assert "one or two examples: 'Yse'" in lamella("train t.csv --print-spec").err


def test_an_earlier_model_under_the_default_name_is_kept(lamella, model):
    line, first = "train plants.csv --spec small.toml", Path("plants.lamella").read_bytes()
    assert "is kept" not in lamella(line).err  # The same model again loses nothing.
    assert "kept as plants.1.lamella" in lamella(line, "--target", "soil").err
    assert "kept as plants.2.lamella" in lamella(line, "--seed", "1").err
    assert Path("plants.1.lamella").read_bytes() == first
    assert lm.load("plants.2.lamella").classes == ("clay", "loam", "sand")
    lamella(line, "--out", "plants.lamella")
    assert len(list(Path().glob("*.lamella"))) == 3


def test_starting_afresh_keeps_a_run_that_was_stopped(lamella, plants):
    class Stop(lm.Listener):
        def on_epoch(self, run):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lm.workflows.train("plants.csv", spec="small.toml", out="plants.lamella", listeners=[Stop()])
    line = "train plants.csv --spec small.toml"
    assert "--resume --out plants.1.lamella" in lamella(line).err
    assert "Resuming from" in lamella(f"{line} --resume --out plants.1.lamella").err
    np.testing.assert_equal(lm.load("plants.1.lamella").params, lm.load("plants.lamella").params)


@pytest.mark.parametrize("source", ["sales/year=*/part-*.parquet", "sales/*.csv", "data/sales.csv.gz"])
def test_the_default_name_is_that_of_the_data(source):
    assert default_output(source) == Path("sales.lamella")
