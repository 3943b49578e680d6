import json
from pathlib import Path

import pytest

import lamella as lm
from lamella.cli import main
from lamella.report import Recording, Report

TRAIN = ["train", "iris", "--model", "mlp", "--epochs", "5", "--threads", "1"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {path.as_posix() for path in Path().rglob("*") if path.is_file()}


def test_train_leaves_a_report_and_a_run_and_evaluate_writes_one(capsys):
    assert main([*TRAIN, "--json"]) == 0
    out, err = capsys.readouterr()
    assert "The report is in iris.report.html." in err
    assert files() == {
        "iris.lamella",
        "iris.report.html",
        *(f"runs/iris/run.{end}" for end in ("jsonl", "lamella", "page.json", "saved.json")),
    }
    assert Recording.read("runs/iris").step == json.loads(out)["steps"]
    share = f"{json.loads(out)['metrics']['accuracy']:.1%}".replace(".0%", "%")
    assert f"Right on {share} of 30 examples" in Path("iris.report.html").read_text("utf-8")

    assert main(["evaluate", "iris.lamella", "iris", "--report", "again.html"]) == 0
    assert "of 150 examples" in Path("again.html").read_text("utf-8")
    assert main(["evaluate", "iris.lamella", "iris", "--report", "iris.lamella"]) == 2


def test_earlier_runs_are_kept_and_their_size_is_told(capsys):
    (earlier := Path("runs/iris/earlier-1")).mkdir(parents=True)
    with (earlier / "run.lamella").open("wb") as file:
        file.truncate(150_000_000)
    assert main(TRAIN) == 0
    assert "There are 150 MB in 1 earlier run." in capsys.readouterr().err
    assert (earlier / "run.lamella").exists()


def test_no_report_leaves_only_the_model():
    assert main([*TRAIN, "--no-report"]) == 0
    assert files() == {"iris.lamella"}


def test_the_model_outlives_a_failure_of_the_record_or_the_report(capsys, monkeypatch):
    Path("runs").touch()
    assert main(TRAIN) == 0
    assert "Training goes on without a record" in capsys.readouterr().err
    assert files() == {"runs", "iris.lamella", "iris.report.html"}

    monkeypatch.setattr(Report, "save", lambda *_: 1 / 0)
    assert main([*TRAIN, "--out", "other.lamella"]) == 0
    assert "report could not be finished" in capsys.readouterr().err
    assert lm.load("other.lamella").step > 0
