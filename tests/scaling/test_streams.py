"""Data that stays in its files gives what the same data gives in memory."""

import json
import shutil
import types

import numpy as np
import pytest
from sharded import assert_same_rows, buffers, network, pictures, written

import lamella as lm
from lamella import workflows
from lamella.cli import main
from lamella.data.streams import columns, survey


@pytest.mark.parametrize(("suffix", "engine"), [("csv", "native"), ("parquet", "native"), ("parquet", "jax")])
def test_unshuffled_shards_train_as_the_table_in_memory(frame, tmp_path, suffix, engine):
    stream = lm.stream_table(written(frame, tmp_path, suffix), buffer=100)
    settings = {"epochs": 2, "shuffle": False, "class_weights": "balanced"}
    expected = network().fit(lm.read_table(frame), **settings).scores
    np.testing.assert_allclose(network(engine=engine).fit(stream, **settings).scores, expected, rtol=1e-4)


@pytest.mark.parametrize("preprocess", [lm.Standardize(), lm.MinMax()])
def test_a_small_sample_loses_no_statistic_category_or_class(frame, tmp_path, monkeypatch, preprocess):
    monkeypatch.setattr(columns, "_MOST_CELLS", 0)
    monkeypatch.setattr(columns, "_FEWEST_ROWS", 100)
    monkeypatch.setattr(survey, "_SAMPLED_NUMBERS", 100)
    stream = lm.stream_table(written(frame, tmp_path))
    streamed, whole = network(preprocess=preprocess), network(preprocess=preprocess)
    streamed.fit(stream, epochs=0)
    whole.fit(lm.read_table(frame), epochs=0)
    assert len(stream.sample) < 60
    assert streamed.classes == ("down", "rare", "up")
    np.testing.assert_allclose(*(net.activations(frame, "input") for net in (streamed, whole)), atol=1e-6)


@pytest.mark.parametrize("by", ["b", "label"])
def test_each_epoch_has_every_training_row_once_in_a_new_order(frame, tmp_path, by):
    stream = lm.stream_table(written(frame.sort_values(by), tmp_path), holdout=0.2, buffer=64)
    both = buffers(stream, 64, 0, range(2))
    epochs = np.split(np.concatenate([rows.x[:, 0] for rows in both]), 2)
    assert 150 < len(stream.held_out) < 250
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
def test_rows_sorted_by_their_target_are_mixed(frame, tmp_path, target):
    frame.sort_values(target).to_csv(tmp_path / "sorted.csv", index=False)
    for rows in buffers(lm.stream_table(tmp_path / "sorted.csv", target, buffer=250), 250, 0):
        assert 0.4 < (rows.y == "up" if target == "label" else rows.y > 5).mean() < 0.6


@pytest.mark.parametrize("most", [100_000, 30])
def test_the_rows_of_an_id_stay_on_one_side(frame, tmp_path, monkeypatch, most):
    monkeypatch.setattr("lamella.data.streams.stream.MOST_HELD_OUT", most)
    frame["a"] = np.arange(1000) % 50
    frame["patient_id"] = [f"P{number}" if row < 500 else f"p{number} " for row, number in enumerate(frame.a)]
    stream = lm.stream_table(written(frame, tmp_path), holdout=0.2)
    trained = np.concatenate([rows.x[:, 0] for rows in buffers(stream)])
    assert set(np.bincount(trained.astype(int))) == {0, 20}
    assert not {*trained} & {*stream.held_out.x[:, 0]}
    assert stream.aside == 200 == 1000 - len(stream)
    assert len(stream.held_out) == 200 if most > 200 else 15 < len(stream.held_out) < 45
    assert lm.stream_table(tmp_path, holdout=0.2, group=False).held_as == "drawn at random"


def test_of_a_log_the_latest_rows_are_held_out(frame, tmp_path):
    frame["a"], frame["day"] = np.arange(1000) / 4, np.datetime64("2020-01-01") + np.arange(1000) // 10
    stream = lm.stream_table(written(frame, tmp_path), holdout=0.2)
    assert (stream.held_out.x[:, 0] * 4).tolist() == list(range(800, 1000))
    assert "200 rows by 'day': the latest" in stream.notices[-1]
    assert lm.stream_table(tmp_path, holdout=0.2, time=False).held_out.x[0, 0] < 25


@pytest.mark.parametrize("by", [[], ["label"]], ids=["mixed", "sorted"])
def test_a_small_stream_is_read_no_more_and_gives_the_same_rows(frame, tmp_path, monkeypatch, by):
    folder = written(frame.sort_values(by), tmp_path / "t")
    expected = [(rows.x, rows.y) for rows in buffers(lm.stream_table(folder, buffer=100), key=3)]
    monkeypatch.setattr(survey, "_SAMPLED_NUMBERS", 10_000)
    stream = lm.stream_table(folder, buffer=100)
    shutil.rmtree(folder)
    np.testing.assert_equal([(rows.x, rows.y) for rows in buffers(stream, key=3)], expected)


def test_only_sorted_rows_need_room_on_disk(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: types.SimpleNamespace(free=1000))
    network().fit(lm.stream_table(written(frame, tmp_path / "mixed"), buffer=100))
    stream = lm.stream_table(written(frame.sort_values("label"), tmp_path / "sorted"), buffer=100)
    network().fit(stream, shuffle=False)
    with pytest.raises(lm.FileError, match="sorted by their target.*Set TMPDIR"):
        network().fit(stream)


@pytest.mark.parametrize("rows", [5, 131])
def test_a_shard_that_changes_is_noticed(frame, tmp_path, rows):
    stream = lm.stream_table(written(frame, tmp_path))
    frame[:rows].to_csv(tmp_path / "part-00000.csv", index=False)
    with pytest.raises(lm.DataError, match="has changed since"):
        network().fit(stream)


def test_a_stream_is_only_for_training(frame, tmp_path):
    net, stream = network(), lm.stream_table(written(frame, tmp_path))
    net.fit(stream)
    with pytest.raises(lm.DataError, match="evaluate_pieces"):
        net.evaluate(stream)


def test_pictures(tmp_path):
    net, settings = network(), {"batch_size": 8, "shuffle": False}
    scores = net.fit(lm.stream_images(pictures(tmp_path), buffer=16), **settings).scores
    np.testing.assert_array_equal(scores, network().fit(lm.read_images(tmp_path), **settings).scores)
    coder = workflows.train(tmp_path, stream=True, task="autoencode", epochs=1).network
    assert coder.blueprint.outputs[0].task == "input"


def test_pictures_on_a_server(tmp_path, served):
    folder = pictures(tmp_path / "set/train", 12)
    (folder / "dark/notes.txt").write_text("no picture")
    assert_same_rows(buffers(lm.stream_images(f"{served}/set/train/")), lm.read_images(folder))
    pictures(tmp_path / "set/test", 4)
    result = workflows.train(f"{served}/set/", epochs=1)
    assert (result.setup.training_rows, len(result.test)) == (12, 4)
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
    assert workflows.train(folder, task="autoencode", epochs=1).setup.training_rows < 1000
    assert workflows.prepare(folder, stream=True, time="a", task="autoencode").tested_on == "the latest"
    for flags in (["--folds", "3"], ["--group", "town", "--time", "a"]):
        assert main(["train", folder, "--out", model, *flags]) == 2
