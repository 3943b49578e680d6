"""Which runs are alive, what they were given, and `lamella runs`."""

import json
import os
import shutil
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from runs import blobs, recorded, small

import lamella as lm
from lamella.cli import main
from lamella.report import Recorder, Recording, Report, runs

TRAIN = ["train", "iris", "--model", "mlp", "--epochs", "2", "--threads", "1"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {path.as_posix() for path in Path().rglob("*") if path.is_file()}


class During(lm.Listener):
    def __init__(self, action):
        self.action = action

    def on_epoch(self, run):
        self.action()


def as_killed(folder):
    """What a kill leaves: the files as they were in training, and a lock that nobody holds."""

    def copy():
        Path(folder).mkdir(parents=True)
        shutil.copy("live/run.jsonl", folder)
        Path(folder, "run.lock").touch()

    recorded("live", listeners=[During(copy)], epochs=1)


def test_a_fit_records_its_settings():
    recorded("run", small(lm.Sgd(0.25)), epochs=2, batch_size=50)
    wanted = {"lr": "0.25", "batch_size": "50", "epochs": "2", "updater": "sgd", "layers.0.units": "16"}
    assert wanted.items() <= Recording.read("run").job.settings.items()


def test_a_run_in_a_long_step_is_alive_and_keeps_its_folder(capsys):
    def check():
        os.utime("runs/a/run.jsonl", (0, 0))
        assert Recording.read("runs/a").status == "running"
        assert main(["runs", "--remove", "a"]) == 2 and main(["runs", "--keep", "0"]) == 0
        with pytest.raises(lm.FileError, match="Another run is recording"):
            recorded("runs/a")

    recorded("runs/a", listeners=[During(check)], epochs=1)
    assert capsys.readouterr().err.count("still going on") == 2
    assert Recording.read("runs/a").status == "finished"


def test_a_command_s_run_is_not_removed_before_its_report_is_written(monkeypatch):
    statuses = []
    monkeypatch.setattr(Report, "save", lambda *_: statuses.append(main(["runs", "--remove", "iris"])))
    assert main(TRAIN) == 0 and statuses == [2]


def test_a_run_that_is_stopped_between_its_fit_and_its_saving_has_not_finished(monkeypatch):
    def ctrl_c(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(lm.Network, "save", ctrl_c)
    assert main(TRAIN) == 130 and Recording.read("runs/iris").status == "interrupted"


def test_a_dead_run_stays_dead_when_another_takes_its_place():
    as_killed("runs/a")
    assert Recording.read("runs/a").status == "dead"
    recorded("runs/a", epochs=1)
    assert [Recording.read(name).status for name in ("runs/a", "runs/a/earlier-1")] == ["finished", "dead"]
    assert main(["runs", "--keep", "1"]) == 0 and not Path("runs/a/earlier-1").exists()


def test_another_machine_s_run_is_judged_by_its_silence(monkeypatch):
    as_killed("runs/a")
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    now = Path("runs/a/run.jsonl").stat().st_mtime
    for age, status, exit_status in ((0, "running", 2), (60, "silent", 2), (4000, "silent", 0)):
        os.utime("runs/a/run.jsonl", (now - age, now - age))
        assert (Recording.read("runs/a").status, main(["runs", "--remove", "runs/a"])) == (
            status,
            exit_status,
        )


def test_runs_are_listed_and_all_but_the_latest_removed(capsys):
    for seed in "012":
        main([*TRAIN, "--seed", seed])
    Path("iris.1.lamella").rename("best.lamella")
    Path("runs/iris.2/notes.txt").write_text("mine")
    before, _ = files(), capsys.readouterr()
    assert main(["runs", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    models = [(Path(run["run"]).name, run["model"]) for run in listed["runs"]]
    assert models == [("iris", "iris.lamella"), ("iris.2", "iris.2.lamella"), ("iris.1", "best.lamella")]
    assert listed["bytes"] == sum(path.stat().st_size for path in Path("runs").rglob("run.*"))
    assert main(["runs", "--keep", "1", "--dry-run"]) == 0 and files() == before
    assert main(["runs", "--keep", "1"]) == 0
    assert files() == {
        name for name in before if not name.startswith(("runs/iris.1/run.", "runs/iris.2/run."))
    }


def test_nothing_but_a_run_s_own_files_is_removed(capsys):
    recorded("elsewhere", epochs=1)
    recorded("runs/mine", epochs=1).save("runs/mine/run.lamella")
    small().fit(
        blobs(), listeners=[Recorder("runs/bare", model=False), lm.Checkpoint("runs/bare/run.lamella")]
    )
    Path("runs/foreign").mkdir()
    Path("runs/foreign/run.jsonl").write_text('{"another": "tool"}')
    Path("runs/link").symlink_to(Path("elsewhere").resolve(), target_is_directory=True)
    before = files()
    for name in ("elsewhere", "../elsewhere", "link", "foreign", ".", ".."):
        assert main(["runs", "--remove", "mine", name]) == 2
    with pytest.raises(lm.FileError, match="lies outside"):
        runs.remove(Path("runs/link"), Path("runs"))
    assert files() == before
    assert main(["runs", "--keep", "0"]) == 0
    assert before - files() == {"runs/mine/run.jsonl", "runs/mine/run.saved.json", "runs/bare/run.jsonl"}
    assert capsys.readouterr().out.count("run.lamella stays") == 2


def test_a_run_that_is_deleted_in_training_still_leaves_its_report(monkeypatch):
    if os.name == "nt":
        pytest.skip("Windows deletes no open file")
    monkeypatch.setattr("lamella.cli.train.progress", lambda: [During(lambda: shutil.rmtree("runs", True))])
    assert main(TRAIN) == 0 and files() == {"iris.lamella", "iris.report.html"}


def test_the_copy_is_of_the_model_that_was_saved():
    """A table in order of its dates is trained again once it is scored."""
    days, x = np.arange("2020-01-01", "2020-06-01", dtype="M8[D]"), np.random.default_rng(0).normal(size=152)
    Path("t.csv").write_text(
        "day,x,label\n" + "".join(f"{day},{a},{a > 0}\n" for day, a in zip(days, x, strict=True))
    )
    assert main(["train", "t.csv", *TRAIN[2:], "--batch-size", "8"]) == 0
    saved = lm.load("t.lamella")
    assert saved.step > Recording.read("runs/t").step
    np.testing.assert_equal(lm.load("runs/t/run.lamella").params, saved.params)


def test_an_ensemble_s_histograms_go_on_after_its_first_member_stops():
    class StopTheFirst(lm.Listener):
        members = 0

        def on_start(self, run):
            assert self.members == 3

        def for_member(self):
            self.members += 1
            return Stop(self.members == 1)

    class Stop(lm.Listener):
        def __init__(self, stops):
            self.stops = stops

        def on_epoch(self, run):
            if self.stops:
                run.stop()
            elif run.epoch < 6:
                time.sleep(0.05)  # Members take turns by the clock, and this one must outlast the first.

    spec = {
        "layers": [{"type": "dense", "units": 4}, {"type": "output"}],
        "ensemble": 3,
        "fit": {"epochs": 20},
    }
    trained = lm.defaults.train_spec(spec, blobs(), listeners=[Recorder("run"), StopTheFirst()], threads=1)
    looks = Recording.read("run").looks
    steps = [look.step for look in looks]
    assert any(look.step > 13 and look.layers["0"].updates for look in looks)
    assert len(trained.histories[0].scores) == 13 and steps == sorted(steps) and steps[-1] == 260


def test_a_run_that_diverges_after_an_epoch_is_recorded_to_its_end(capsys):
    main(["samples"])
    assert main(["train", "houses.csv", "--target", "price", "--lr", "1e6", *TRAIN[2:4]]) == 2
    assert "recording has stopped" not in capsys.readouterr().err
    assert Recording.read("runs/houses").status == "diverged"
