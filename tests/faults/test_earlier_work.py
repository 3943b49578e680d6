"""No run costs another its model, its checkpoint, its report or its record."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lamella as lm
from lamella.cli import main
from lamella.report import Recording, Report


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMELLA_THREADS", "1")
    # Drawing the page takes longer than all the rest. This one says which model it is of.
    monkeypatch.setattr(Report, "save", lambda report, path: path.write_text(str(report.network.step)))


def train(epochs, *flags):
    """An epoch is one step, so a model's steps tell which run it is from."""
    return main(["train", "iris", "--model", "mlp", "--batch-size", "150", "--epochs", str(epochs), *flags])


def steps_of(name):
    """By the model, its report, its record and the record's copy of it."""
    return {
        lm.load(f"{name}.lamella").step,
        int(Path(f"{name}.report.html").read_text()),
        Recording.read(f"runs/{name}").step,
        lm.load(f"runs/{name}/run.lamella").step,
    }


class Stop(lm.Listener):
    def on_epoch(self, run):
        raise KeyboardInterrupt


@contextlib.contextmanager
def under_way(monkeypatch, epochs):
    """A command that stays in its first epoch until the block ends. It gives the command's future."""
    reached, released = threading.Event(), threading.Event()

    class Hold(lm.Listener):
        def on_epoch(self, run):
            reached.set()
            assert released.wait(60)

    with ThreadPoolExecutor(1) as pool:
        with monkeypatch.context() as patch:
            patch.setattr("lamella.cli.train.progress", lambda: [Hold()])
            running = pool.submit(train, epochs)
            assert reached.wait(60)
        try:
            yield running
        finally:
            released.set()


def test_two_runs_at_once_each_keep_their_own(monkeypatch, capsys):
    train(1)
    with under_way(monkeypatch, 2) as first:
        checkpoint = Path("iris.lamella.checkpoint").read_bytes()
        assert train(3) == 0
        assert "saved as iris.1.lamella" in capsys.readouterr().err
        assert Path("iris.lamella.checkpoint").read_bytes() == checkpoint
    assert first.result() == 0
    assert [steps_of(name) for name in ("iris", "iris.1", "iris.2")] == [{2}, {3}, {1}]
    assert not [*Path().glob(".*"), *Path().glob("*.checkpoint")]


def test_the_second_of_two_runs_is_told_how_to_resume_its_own(monkeypatch, capsys):
    with under_way(monkeypatch, 2), monkeypatch.context() as patch:
        patch.setattr("lamella.cli.train.progress", lambda: [Stop()])
        assert train(3) == 130
    assert "with --resume --out iris.1.lamella." in capsys.readouterr().err
    assert train(3, "--resume", "--out", "iris.1.lamella") == 0
    assert "Resuming from iris.1.lamella.checkpoint" in capsys.readouterr().err
    assert (steps_of("iris"), steps_of("iris.1")) == ({2}, {3})


def test_a_name_that_is_in_use_is_refused_to_whoever_insists_on_it(monkeypatch, capsys):
    with under_way(monkeypatch, 2):
        for flags in (["--out", "runs/../iris.lamella"], ["--resume"]):
            assert train(3, *flags) == 2
            assert "Another run is training" in capsys.readouterr().err
        with pytest.raises(lm.FileError, match="Another run is training iris.lamella"):
            lm.workflows.train("iris", out="iris.lamella")
    assert steps_of("iris") == {2}


@pytest.mark.parametrize("flags", [[], ["--out", "iris.lamella"]])
def test_resuming_without_a_checkpoint_replaces_no_model(capsys, flags):
    assert train(1, "--resume", *flags) == 0
    assert train(2, "--resume", *flags) == 2
    assert "iris.lamella is a finished model" in capsys.readouterr().err
    with pytest.raises(lm.FileError, match="is a finished model"):
        lm.workflows.train("iris", out="iris.lamella", resume=True)
    assert steps_of("iris") == {1}


def test_a_kept_model_takes_its_report_and_record_along_past_a_stopped_run(monkeypatch):
    train(1)
    with monkeypatch.context() as patch:
        patch.setattr("lamella.cli.train.progress", lambda: [Stop()])
        assert train(5) == 130
    Path("iris.lamella.checkpoint").unlink()
    train(2)
    train(3, "--no-report")
    assert (steps_of("iris.1"), steps_of("iris.2"), lm.load("iris.lamella").step) == ({1}, {2}, 3)
    train(4)
    assert steps_of("iris") == {4} and lm.load("iris.3.lamella").step == 3
    assert not Path("iris.3.report.html").exists() and not Path("runs/iris.3").exists()


@pytest.mark.parametrize("flags", [[], ["--out", "iris.lamella"], ["--out", "iris.lamella", "--no-report"]])
def test_a_new_model_never_lies_beside_the_old_report_or_record(monkeypatch, flags):
    train(1)
    monkeypatch.setattr(Report, "save", Stop.on_epoch)
    train(2, *flags)
    assert lm.load("iris.lamella").step == 2
    assert not Path("iris.report.html").exists() and not Path("runs/iris/run.lamella").exists()


@pytest.mark.parametrize("flags", [[], ["--out", "iris.lamella"]])
def test_a_save_that_is_stopped_leaves_the_old_model_its_report(monkeypatch, flags):
    train(1)
    monkeypatch.setattr(lm.Network, "save", Stop.on_epoch)
    assert train(2, "--no-report", *flags) == 130
    assert steps_of("iris") == {1} and not list(Path().glob("iris.1.*"))


def test_models_that_differ_only_in_their_suffix_have_a_report_each():
    for epochs, name in enumerate(("m.lamella", "m.v2", "m.onnx"), 1):
        train(epochs, "--out", name)
    steps = [Path(f"{name}.report.html").read_text() for name in ("m", "m.v2", "m.onnx")]
    assert steps == ["1", "2", "3"]
