from pathlib import Path

import numpy as np


def slopes(count):
    """Sequences of 6 to 11 steps that rise or fall, with their labels."""
    rng = np.random.default_rng(count)
    for number in range(count):
        steps = np.linspace(-1, 1, rng.integers(6, 12))
        yield ("up", "down")[number % 2], ((-1) ** number * steps + rng.normal(0, 0.1, len(steps))).round(3)


def test_one_sequence_in_each_row_with_labels_from_a_file(lamella, shared_data):
    charts = shared_data / "series" / "synthetic_control.txt"
    assert "--labels FILE" in lamella("train --sequences", charts, status=2).err
    Path("labels.txt").write_text("".join(f"{row // 100}\n" for row in range(600)))
    trained = lamella("train --model lstm --labels labels.txt --epochs 3 --out m --json", charts).json
    assert trained["metrics"]["examples"] == 120 and trained["metrics"]["accuracy"] > 0.4
    scored = lamella("evaluate m --labels labels.txt --json", charts).json
    answers = lamella("predict m", charts).column("prediction", int)
    assert np.mean(answers == np.arange(600) // 100) == scored["metrics"]["accuracy"]


def test_the_rows_that_share_an_id_are_a_sequence(lamella, write):
    rows = [
        (f"trip{number}", f"p{number // 4}", step, value, label)
        for number, (label, values) in enumerate(slopes(60))
        for step, value in reversed(list(enumerate(values)))
    ]
    write(
        "trips.csv",
        dict(zip(("trip", "person", "second", "height", "label"), zip(*rows, strict=True), strict=True)),
    )
    lamella("train trips.csv --id trip --time second --group person --epochs 15")
    answers = lamella("predict trips.lamella trips.csv")
    assert answers.column("trip") == [f"trip{number}" for number in range(60)]
    assert answers.column("prediction") == ["up", "down"] * 30
    assert lamella("evaluate trips.lamella trips.csv --json").json["metrics"]["accuracy"] == 1


def test_a_file_for_each_sequence(lamella, write):
    for part, count in (("train", 40), ("test", 6)):
        for number, (label, values) in enumerate(slopes(count)):
            Path("moves", part, label).mkdir(parents=True, exist_ok=True)
            write(f"moves/{part}/{label}/{number}.csv", {"height": values})
    for line in ("train moves --epochs 15", "evaluate moves.lamella moves"):
        metrics = lamella(line, "--json").json["metrics"]
        assert (metrics["examples"], metrics["accuracy"]) == (6, 1)
    (row,) = lamella("predict moves.lamella moves/test/down/1.csv").rows
    assert (row["prediction"], row["file"]) == ("down", "moves/test/down/1.csv")


def test_a_forecast_beats_repeating_yesterday_and_goes_past_the_end(lamella, shared_data):
    days = shared_data / "series" / "daily-min-temperatures.csv"
    trained = lamella("train --window 7 --epochs 2 --out m --json", days)
    metrics = trained.json["metrics"]
    assert "(the latest)" in trained.err and metrics["baseline"]["strategy"] == "repeating the last value"
    assert metrics["rmse"] < metrics["baseline"]["rmse"]
    assert lamella("evaluate m --json", days).json["metrics"]["examples"] == 3650 - 7
    every, (latest,) = lamella("predict m", days).rows, lamella("predict m --latest", days).rows
    # Two days are absent from the file, and are forecast too.
    assert (len(every), every[0]["Date"], every[-1]) == (3652 - 7 + 1, "1981-01-08", latest)
    assert latest["Date"] == "1991-01-01" and 10 < float(latest["prediction"]) < 18


def test_several_series_and_several_steps_ahead(lamella, write):
    day = np.tile(np.arange(100), 2)
    sales = np.repeat([10.5, 50.5], 100) + 10 * (day % 2)
    write(
        "t.csv",
        {"shop": np.repeat(["a", "b"], 100), "date": np.datetime64("2024-01-01") + day, "sales": sales},
    )
    Path("linear.toml").write_text('layers = [{ type = "flatten" }, { type = "output", loss = "mse" }]')
    lamella("train t.csv --id shop --window 4 --horizon 2 --spec linear.toml --epochs 100 --lr 0.02")
    answers = lamella("predict t.lamella t.csv --latest")
    assert [list(row.values())[2:] for row in answers.rows] == [
        [shop, "2024-04-10", "2024-04-11"] for shop in "ab"
    ]
    forecasts = [answers.column(name, float) for name in ("prediction", "prediction +2")]
    np.testing.assert_allclose(forecasts, [[10.5, 50.5], [20.5, 60.5]], atol=1)
