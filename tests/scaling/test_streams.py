"""Data that is streamed gives what the same data gives in memory."""

import errno
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sharded import assert_same_rows, network, pictures, written

import lamella as lm
from lamella import workflows
from lamella.cli import main
from lamella.data.chunks import sample
from lamella.data.store import Coded, Picked, Ragged
from lamella.model import chunks

SPEC = {"layers": [{"type": "dense", "units": 8}, "output"], "updater": {"type": "adam", "lr": 0.02}}


@pytest.fixture
def trained_on(monkeypatch):
    """Gains the rows of each chunk that is made ready for the engine."""
    found, feeds = [], chunks.chunk_feeds

    def noting(model, data, chunk, *more):
        found.append(chunk.load(data))
        return feeds(model, data, chunk, *more)

    monkeypatch.setattr(chunks, "chunk_feeds", noting)
    return found


@pytest.fixture
def loads(monkeypatch):
    """Gains the shape of each array that is made from stored rows."""
    shapes = []
    for kind in (Coded, Picked, Ragged):
        monkeypatch.setattr(
            kind, "load", lambda self, load=kind.load: shapes.append(self.shape) or load(self)
        )
    return shapes


@pytest.mark.parametrize(("suffix", "engine"), [("csv", "native"), ("parquet", "native"), ("parquet", "jax")])
def test_unshuffled_shards_train_as_the_table_in_memory(frame, tmp_path, suffix, engine):
    stream = lm.stream_table(written(frame, tmp_path, suffix), buffer=100)
    settings = {"epochs": 2, "shuffle": False, "class_weights": "balanced"}
    expected = network().fit(lm.read_table(frame), **settings).scores
    np.testing.assert_allclose(network(engine=engine).fit(stream, **settings).scores, expected, rtol=1e-4)


@pytest.mark.parametrize("preprocess", [lm.Standardize(), lm.MinMax()])
def test_a_small_sample_loses_no_statistic_category_or_class(
    frame, tmp_path, monkeypatch, small_blocks, preprocess
):
    monkeypatch.setattr("lamella.data.chunks.CHUNK_BYTES", 600)
    stream = lm.stream_table(written(frame, tmp_path))
    streamed, whole = network(preprocess=preprocess), network(preprocess=preprocess)
    streamed.fit(stream, epochs=0)
    whole.fit(lm.read_table(frame), epochs=0)
    assert stream.buffer == 50
    assert streamed.classes == ("down", "rare", "up")
    np.testing.assert_allclose(*(net.activations(frame, "input") for net in (streamed, whole)), atol=1e-6)


@pytest.mark.parametrize("nonzero", [slice(1, None, 2), [501]], ids=["periodic", "rare"])
def test_a_target_that_a_sample_could_take_for_constant(frame, tmp_path, monkeypatch, nonzero):
    monkeypatch.setattr("lamella.data.chunks.CHUNK_BYTES", 1600)  # A tenth of the rows.
    claim = np.zeros(1000)
    claim[nonzero] = 70.5
    stream = lm.stream_table(written(frame.assign(claim=claim), tmp_path), "claim", task="regress")
    net = lm.Network([lm.Output(loss="mse")])
    net.fit(stream, epochs=0)
    scaled = net.blueprint.outputs[0].scaling.apply(claim[:, None])
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=1e-5)


def test_the_sample_keeps_in_step_with_no_period():
    hours = lm.Dataset(np.arange(24_000, dtype=np.float32)[:, None] % 24)
    assert set(sample(hours).x[:, 0]) == set(range(24))


@pytest.mark.parametrize("by", ["b", "label"])
def test_each_epoch_has_every_training_row_once_in_a_new_order(frame, tmp_path, trained_on, by):
    stream = lm.stream_table(written(frame.sort_values(by), tmp_path), holdout=0.2, buffer=64)
    network().fit(stream, epochs=2)
    epochs = np.split(np.concatenate([rows.x[:, 0] for rows in trained_on]), 2)
    assert (len(stream.held_out), max(map(len, trained_on))) == (200, 64)
    assert (epochs[0] != epochs[1]).any()
    for seen in epochs:
        assert sorted([*seen, *stream.held_out.x[:, 0]]) == sorted(frame.a.astype(np.float32))


@pytest.mark.parametrize("by", [[], ["label"]], ids=["mixed", "sorted"])
def test_resuming_within_a_buffer_gives_the_same_bits(frame, tmp_path, by):
    class Crash:
        every = 41

        def on_step(self, run):
            raise KeyboardInterrupt

    stream = lm.stream_table(written(frame.sort_values(by), tmp_path / "t"), buffer=190)
    expected, path = network().fit(stream, epochs=3).scores, tmp_path / "run.lamella"
    with pytest.raises(KeyboardInterrupt):
        network().fit(stream, epochs=3, listeners=[Crash(), lm.Checkpoint(path)])
    np.testing.assert_array_equal(lm.load(path).fit(stream, resume=True).scores, expected[41:])
    with pytest.raises(lm.DataError, match="differs"):
        lm.load(path).fit(lm.stream_table(tmp_path / "t", buffer=100), resume=True)


@pytest.mark.parametrize("target", ["label", "a"])
def test_rows_sorted_by_their_target_are_mixed(frame, tmp_path, trained_on, target):
    frame.sort_values(target).to_csv(tmp_path / "sorted.csv", index=False)
    net = lm.Network([lm.Output(loss="cross_entropy" if target == "label" else "mse")])
    net.fit(lm.stream_table(tmp_path / "sorted.csv", target, buffer=250), batch_size=50)
    shares = [(rows.y == "up" if target == "label" else rows.y > 5).mean() for rows in trained_on]
    assert shares == pytest.approx([0.5] * 4, abs=0.1)


def test_the_rows_of_an_id_stay_on_one_side(frame, tmp_path):
    frame["a"] = np.arange(1000) % 50
    frame["patient_id"] = [f"P{number}" if row < 500 else f"p{number} " for row, number in enumerate(frame.a)]
    stream = lm.stream_table(written(frame, tmp_path), holdout=0.2)
    assert set(np.bincount(stream.x[:, 0].astype(int))) == {0, 20}
    assert not {*stream.x[:, 0]} & {*stream.held_out.x[:, 0]}
    assert (len(stream), len(stream.held_out)) == (800, 200)
    assert len({*lm.stream_table(tmp_path, holdout=0.2, group=False).held_out.x[:, 0]}) > 40


def test_of_a_log_the_latest_rows_are_held_out(frame, tmp_path):
    frame["a"], frame["day"] = np.arange(1000) / 4, np.datetime64("2020-01-01") + np.arange(1000) // 10
    stream = lm.stream_table(written(frame, tmp_path), holdout=0.2)
    assert (stream.held_out.x[:, 0] * 4).tolist() == list(range(800, 1000))
    assert any("in order of 'day'" in notice for notice in stream.notices)
    assert lm.stream_table(tmp_path, holdout=0.2, time=False).held_out.x[0, 0] < 25


ROWS = np.arange(1000)
SPLITS = {
    "drawn at random": lambda frame: (frame, {}),
    "whole groups": lambda frame: (frame.assign(patient_id=[f"P{row % 50}" for row in ROWS]), {}),
    "the latest": lambda frame: (frame.assign(day=np.datetime64("2020-01-01") + ROWS // 10), {}),
    "the latest, of groups": lambda frame: (
        frame.assign(shop=ROWS * 7 % 40, week=ROWS * 7 % 40 + ROWS % 3),
        {"group": "shop", "time": "week"},
    ),
    "drawn at random, with copies": lambda frame: (pd.concat([frame[750:]] * 4), {}),
}


@pytest.mark.parametrize("how", SPLITS)
def test_splits_and_folds_are_those_in_memory(frame, tmp_path, how):
    frame, settings = SPLITS[how](frame)
    stream = lm.stream_table(written(frame, tmp_path), holdout=0.2, seed=3, **settings)
    whole, unsplit = lm.read_table(frame, **settings), lm.stream_table(tmp_path, **settings)
    setups = [workflows.prepare(source, **settings) for source in (tmp_path, frame)]
    found, expected = (
        [*split, setup.train, setup.test, *(part for fold in data.folds(3) for part in fold)]
        for split, setup, data in zip(
            ((stream, stream.held_out), whole.split(0.2, 3)), setups, (unsplit, whole), strict=True
        )
    )
    for streamed, loaded in zip(found, expected, strict=True):
        assert streamed.buffer and not loaded.buffer
        assert_same_rows(streamed, loaded)
    assert setups[0].tested_on == setups[1].tested_on
    assert setups[0].tested_on.startswith(how.partition(",")[0])


@pytest.mark.parametrize(
    ("more", "settings"),
    [
        ({"ensemble": 3}, {}),
        ({"fit": {"validation": 0.2, "patience": 1, "epochs": 50}}, {"lr": 0.3}),
        ({"ensemble": 2, "fit": {"validation": 0.2, "patience": 2}}, {}),
        ({}, {"folds": 3}),
        ({}, {"threshold": "f1", "positive": "up"}),
    ],
    ids=["ensemble", "early stopping", "both", "folds", "threshold"],
)
def test_unshuffled_streams_give_the_results_in_memory(frame, tmp_path, trained_on, more, settings):
    frame.loc[990, "label"] = "up"
    spec = SPEC | more | {"fit": {"epochs": 3, "shuffle": False} | more.get("fit", {})}
    expected = workflows.train(frame, spec=spec, **settings)
    found = workflows.train(written(frame, tmp_path), spec=spec, buffer=128, **settings)
    assert max(map(len, trained_on)) == 128
    assert len(found.histories) == spec.get("ensemble", 1)
    for streamed, loaded in zip(found.histories, expected.histories, strict=True):
        np.testing.assert_allclose(streamed.scores, loaded.scores, atol=1e-4)
        assert (streamed.best_epoch, streamed.stopped) == (loaded.best_epoch, loaded.stopped)
    assert found.history.stopped or "lr" not in settings
    np.testing.assert_allclose(
        found.network.output(frame[:700]), expected.network.output(frame[:700]), atol=1e-4
    )
    np.testing.assert_array_equal(found.network.predict(frame[:700]), expected.network.predict(frame[:700]))
    assert repr(found) == repr(expected)


def test_the_default_recipe_is_that_in_memory(frame, tmp_path):
    spec = workflows.prepare(written(frame, tmp_path)).spec
    assert spec == workflows.prepare(frame).spec
    assert spec["ensemble"] > 1 and spec["fit"]["patience"]


def test_tuning(frame, tmp_path, trained_on):
    spec = SPEC | {"updater": {"type": "adam", "lr": [1e-6, 0.02]}, "fit": {"epochs": 5}}
    found = lm.tune(written(frame, tmp_path / "t"), spec, trials=4, study=tmp_path / "study", buffer=128)
    assert max(map(len, trained_on)) == 128
    assert found.spec["updater"]["lr"] == 0.02
    assert found.final.metrics["accuracy"] > 0.9


def test_the_files_are_read_once(frame, tmp_path):
    stream = lm.stream_table(written(frame, tmp_path / "t"), buffer=100)
    expected = network().fit(lm.stream_table(tmp_path / "t", buffer=100), epochs=2).scores
    shutil.rmtree(tmp_path / "t")
    np.testing.assert_array_equal(network().fit(stream, epochs=2).scores, expected)


def test_a_full_disk_says_what_to_do(frame, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with pytest.raises(lm.FileError, match="No space left.*Set TMPDIR"):
        lm.stream_table(written(frame, tmp_path))


def test_a_stream_is_trained_on_and_scored_without_being_loaded(frame, tmp_path, loads):
    net, stream = network(), lm.stream_table(written(frame, tmp_path), holdout=0.5, buffer=100)
    net.fit(stream, validation=stream.held_out)
    metrics, answers = net.evaluate(stream.held_out).metrics, net.output(stream.held_out)
    assert 100 <= max(shape[0] for shape in loads) < 500
    held_out = lm.read_table(frame).split(0.5)[1]
    assert metrics["log_loss"] == pytest.approx(net.evaluate(held_out).metrics["log_loss"])
    np.testing.assert_allclose(answers, net.output(held_out), atol=1e-6)


@pytest.mark.parametrize("stream", [False, True])
def test_one_long_sequence_pads_no_others(tmp_path, monkeypatch, loads, stream):
    monkeypatch.setattr("lamella.data.chunks._FEW_STEPS", 100)
    monkeypatch.setattr("lamella.data.chunks.CHUNK_BYTES", 1 << 20)
    run = np.repeat(np.arange(200), [5] * 100 + [500] + [5] * 99)
    frame = pd.DataFrame(
        {"run": run, "level": np.random.default_rng(0).normal(run % 2 * 3), "label": run % 2}
    )
    frame.to_csv(path := tmp_path / "runs.csv", index=False)
    spec = SPEC | {"layers": [{"type": "gru", "units": 4}, "output"], "fit": {"epochs": 9, "validation": 0.2}}
    net = workflows.train(path, id="run", spec=spec, stream=stream).network
    answers = workflows.predict(net, path, stream=stream)
    assert max(map(np.prod, loads)) <= len(frame)
    assert np.mean(answers["prediction"] == np.arange(200) % 2) > 0.95
    for row in (99, 100, 101):
        alone = net.output(frame.level[frame.run == row].to_numpy()[None, :, None])
        assert answers["p(1)"][row] == pytest.approx(alone[0, -1], abs=1e-5)


def test_pictures(tmp_path):
    net, settings = network(), {"batch_size": 8, "shuffle": False}
    scores = net.fit(lm.stream_images(pictures(tmp_path), buffer=16), **settings).scores
    np.testing.assert_array_equal(scores, network().fit(lm.read_images(tmp_path), **settings).scores)
    coder = workflows.train(tmp_path, stream=True, task="autoencode", epochs=1).network
    assert coder.blueprint.outputs[0].task == "input"


def test_pictures_on_a_server(tmp_path, served):
    folder = pictures(tmp_path / "set/train", 12)
    (folder / "dark/notes.txt").write_text("no picture")
    assert_same_rows(lm.stream_images(f"{served}/set/train/"), lm.read_images(folder))
    pictures(tmp_path / "set/test", 4)
    result = workflows.train(f"{served}/set/", epochs=1)
    assert (len(result.train), len(result.test)) == (12, 4)
    assert result.network.classes == ("dark", "very light")
    (folder / "dark/0.png").write_text("broken")
    with pytest.raises(lm.DataError, match=f"^{served}/set/train/dark/0.png is not a picture"):
        lm.stream_images(f"{served}/set/train/")


def test_the_command(frame, tmp_path, capsys):
    folder, model = str(written(frame, tmp_path / "t")), str(tmp_path / "m.lamella")
    assert main(["train", folder, "--out", model, "--epochs", "10", "--json", "--no-report"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["metrics"]["accuracy"] > 0.9
    assert result["data"]["rows"] == 1000
    assert workflows.train(folder, test=folder, epochs=1).metrics["examples"] == 1000
    assert len(workflows.train(folder, task="autoencode", epochs=1).train) == 800
    assert workflows.prepare(folder, stream=True, time="a", task="autoencode").tested_on == "the latest"
    assert (
        main(["train", folder, "--out", model, "--epochs", "1", "--folds", "3", "--json", "--no-report"]) == 0
    )
    assert "cross_validation" in json.loads(capsys.readouterr().out)
