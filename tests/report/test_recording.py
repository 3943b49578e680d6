import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from runs import blobs, recorded, small

import lamella as lm
from lamella import defaults
from lamella.report import Recorder, Recording, Report, TensorBoard, probes


class Steps:
    """Keeps the weights after every step."""

    def __init__(self):
        self.weights = {}

    def on_step(self, run):
        self.weights[run.step] = run.network.params["0.weight"]

    on_start = on_step


def test_windows_hold_the_means_of_the_scores(tmp_path):
    history = small().fit(blobs(), epochs=60, validation=0.2, listeners=[Recorder(tmp_path)])
    run = Recording.read(tmp_path)
    edges = [0, *run.steps]
    assert len(run.steps) < run.step == len(history.scores) == 600
    means = [history.scores[a:b].mean() for a, b in zip(edges, run.steps, strict=False)]
    np.testing.assert_allclose(run.scores, means, rtol=1e-4)
    np.testing.assert_allclose(run.smoothed(1)[1], history.scores.mean(), rtol=1e-4)
    steps, accuracies = run.metric("accuracy")
    assert steps.tolist() == list(range(10, 601, 10))
    assert accuracies.tolist() == [epoch["accuracy"] for epoch in history.validation]
    assert (run.status, run.epoch) == ("finished", 60)


def test_recording_changes_nothing_and_keeps_the_model(tmp_path):
    plain, watched = small(), recorded(tmp_path)
    plain.fit(blobs(), epochs=12)
    for net in (watched, lm.load(tmp_path / "run.lamella")):
        np.testing.assert_array_equal(net.params["0.weight"], plain.params["0.weight"])


@pytest.mark.parametrize("order", [1, -1])
def test_the_kept_model_is_the_one_that_early_stopping_restores(tmp_path, order):
    net, listeners = small(lm.Adam(0.2)), [lm.EarlyStopping(2), Recorder(tmp_path)][::order]
    history = net.fit(blobs(spread=3), epochs=30, validation=0.2, listeners=listeners)
    assert history.best_epoch < history.epochs
    np.testing.assert_array_equal(
        lm.load(tmp_path / "run.lamella").params["0.weight"], net.params["0.weight"]
    )


def test_an_update_is_that_of_one_step(tmp_path):
    recorded(tmp_path, listeners=[steps := Steps()], epochs=4)
    *looks, _ = Recording.read(tmp_path).looks
    assert len(looks) > 2
    for look in looks:
        after, before = steps.weights[look.step], steps.weights[look.step - 1]
        state = look.layers["0"]
        assert state.ratio == pytest.approx(np.abs(after - before).mean() / np.abs(after).mean(), rel=1e-3)
        assert state.weights.counts == np.histogram(after.astype(float), 32)[0].tolist()


def test_dead_units_are_counted(tmp_path):
    net = small(input_shape=4, classes=(0, 1, 2))
    net.set_params({"0.bias": np.where(np.arange(16) < 4, -100, 10)})
    recorded(tmp_path, net, epochs=1)
    last = Recording.read(tmp_path).looks[-1].layers
    assert (last["0"].dead, last["1"].dead) == (0.25, None)
    assert last["0"].activations.zeros == pytest.approx(0.25, abs=0.02)


def test_a_large_layer_is_sampled_in_every_column():
    columns = np.broadcast_to(np.arange(1000, dtype=np.float32), (1000, 1000))
    assert len(np.unique(probes._thinned(columns))) == 1000


def test_rates_follow_a_schedule_and_a_listener(tmp_path):
    class Lower:
        def on_epoch(self, run):
            if run.epoch == 3:
                run.network.set_learning_rate(0.001)

    rate = lm.StepSchedule(0.1, 0.5, 1, per="epoch")
    recorded(tmp_path, small(lm.Sgd(rate)), blobs(64), [Lower()], epochs=4)
    assert Recording.read(tmp_path).rates == [0.1, 0.1, 0.05, 0.05, 0.025, 0.025, 0.001, 0.001]


def test_a_million_steps_give_a_small_file_and_page(tmp_path):
    net = recorded(
        tmp_path, small(lm.Sgd(1e-4), units=2), blobs(2000), epochs=500, batch_size=1, validation=blobs(9)
    )
    run = Recording.read(tmp_path)
    assert run.step == 1_000_000
    assert (tmp_path / "run.jsonl").stat().st_size < 250_000
    charts = Report(net, blobs(), run=tmp_path).charts.values()
    assert sum(len(json.dumps(chart.spec["data"])) for chart in charts) < 120_000


def test_the_file_only_grows_and_reads_when_cut_anywhere(tmp_path):
    net = recorded(tmp_path, validation=0.2)
    whole, steps = (tmp_path / "run.jsonl").read_bytes(), Recording.read(tmp_path).steps
    for size in range(0, len(whole), 397):
        (tmp_path / "run.jsonl").write_bytes(whole[:size])
        assert (cut := Recording.read(tmp_path).steps) == steps[: len(cut)]
    (tmp_path / "run.jsonl").write_bytes(whole[:-9])
    assert Recording.read(tmp_path).status == "running"
    os.utime(tmp_path / "run.jsonl", (0, 0))
    assert Recording.read(tmp_path).status == "silent"
    recorded(tmp_path, net, epochs=1)
    assert (tmp_path / "run.jsonl").read_bytes().startswith(whole[:-9])
    assert Recording.read(tmp_path).steps == [*steps, *range(121, 134)]


KILLED = """
import os, sys, time
from runs import recorded

class Kill:
    def on_epoch(self, run):
        time.sleep(0.3)  # Long enough for the recorder to write at its next turn.
    def on_pause(self, run):
        if run.epoch:
            os.kill(os.getpid(), 9)

recorded(sys.argv[1], listeners=[Kill()], validation=0.2)
"""


def test_a_killed_run_is_readable(tmp_path):
    assert (
        subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=Path(__file__).parents[1]).returncode
        == -9
    )
    run = Recording.read(tmp_path)
    assert (run.step, len(run.validation), run.looks[0].step, run.end) == (10, 1, 1, None)


def test_resuming_takes_the_place_of_the_lost_steps(tmp_path):
    class Copy:
        every = 30

        def on_step(self, run):
            if run.step == 30:
                shutil.copy(tmp_path / "checkpoint", tmp_path / "early")

    saving = [lm.Checkpoint(tmp_path / "checkpoint", every=20)]
    recorded(tmp_path, listeners=[*saving, Copy()], epochs=4)
    unbroken = Recording.read(tmp_path)
    (tmp_path / "run.jsonl").write_bytes((tmp_path / "run.jsonl").read_bytes()[:-9])  # as if killed
    recorded(tmp_path, lm.load(tmp_path / "early"), listeners=[*saving, Copy()], epochs=4, resume=True)
    resumed = Recording.read(tmp_path)
    assert (resumed.start.step, resumed.steps, resumed.scores) == (20, unbroken.steps, unbroken.scores)


def test_a_new_run_moves_the_old_one_aside(tmp_path):
    recorded(tmp_path, epochs=2)
    recorded(tmp_path, epochs=1)
    assert (Recording.read(tmp_path).epoch, Recording.read(tmp_path / "earlier-1").epoch) == (1, 2)
    assert lm.load(tmp_path / "earlier-1" / "run.lamella").step == 26


def test_another_network_of_the_same_layers_does_not_continue_the_record(tmp_path):
    first, other = recorded(tmp_path, epochs=2), small(seed=1)
    other.fit(blobs())
    (tmp_path / "earlier-7").mkdir()
    recorded(tmp_path, other, epochs=3)
    assert Recording.read(tmp_path).first_step == 13
    kept = lm.load(tmp_path / "earlier-8" / "run.lamella")
    np.testing.assert_array_equal(kept.params["0.weight"], first.params["0.weight"])


def test_ctrl_c_is_recorded(tmp_path):
    class Interrupt:
        def on_epoch(self, run):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        recorded(tmp_path, listeners=[Interrupt()])
    assert (Recording.read(tmp_path).status, Recording.read(tmp_path).step) == ("interrupted", 13)


@pytest.mark.parametrize(("owner", "name"), [(Recorder, "write"), (probes, "histogram")])
def test_training_survives_a_failing_recorder(tmp_path, monkeypatch, owner, name):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(owner, name, full)
    with pytest.warns(lm.LamellaWarning, match="No space left") as warnings:
        assert recorded(tmp_path).step == 156
    assert len(warnings) == 1


def test_a_bad_folder_is_refused_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(lm.FileError, match="Cannot record"):
        recorded(tmp_path / "file")
    with pytest.raises(lm.FileError, match="Cannot read a run"):
        Recording.read(tmp_path)


def test_an_ensemble_shows_its_first_member(tmp_path):
    spec = {
        "layers": [{"type": "dense", "units": 8}, {"type": "output"}],
        "ensemble": 2,
        "fit": {"epochs": 5},
    }
    trained = defaults.train_spec(spec, blobs(), listeners=[Recorder(tmp_path)], threads=1)
    run = Recording.read(tmp_path)
    np.testing.assert_allclose(run.scores, trained.history.scores, rtol=1e-4)
    assert run.looks[0].layers["0"].ratio > 0
    assert "0.activations" in Report(trained.network, blobs(), run=tmp_path).charts


def test_tensorboard_events_hold_the_run(tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    history = small().fit(blobs(), epochs=3, validation=0.2, listeners=[TensorBoard(tmp_path)])
    (file,) = tmp_path.iterdir()
    data, values = file.read_bytes(), {}
    while data:  # A record is its length, a checksum, the event and a checksum.
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        for value in event.summary.value:
            values.setdefault(value.tag, {})[event.step] = value
    np.testing.assert_allclose(
        [v.simple_value for v in values["training/score"].values()], history.scores, 1e-4
    )
    assert values["validation/loss"][30].simple_value == pytest.approx(history.validation[-1]["loss"])
    assert sum(values["layer_0/weights"][30].histo.bucket) == 4 * 16
