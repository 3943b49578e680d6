"""Data that stays in its files gives what the same data gives in memory."""

import functools
import http.server
import json
import threading

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lamella as lm
from lamella import workflows
from lamella.cli import main
from lamella.data.streams import columns, survey
from lamella.data.streams.images import stream_images
from lamella.data.streams.shards import is_sharded
from lamella.data.streams.tables import stream_table


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    a, b = random.normal(5, 3, (2, 1000)).round(3)
    frame = pd.DataFrame({"a": a, "b": b, "town": random.choice(["Ayr", "Bath"], 1000)})
    frame["label"] = np.where(a > b, "up", "down")
    frame.loc[990, ["town", "label"]] = ["Crewe", "rare"]
    frame.loc[700, "b"] = np.nan
    return frame


def written(frame, folder, suffix="csv", cuts=(0, 130, 130, 600, 1000)):
    """As Spark leaves a table: uneven parts, one of them empty, with markers and checksums."""
    (folder / "_temporary").mkdir(parents=True)
    for name in ("_SUCCESS", ".part-00000.crc", "_temporary/part-00009.csv"):
        (folder / name).write_text("x")
    for number in range(len(cuts) - 1):
        part = frame[cuts[number] : cuts[number + 1]]
        getattr(part, f"to_{suffix}")(folder / f"part-{number:05}.{suffix}", index=False)
    return folder


def network(**settings):
    return lm.Network([lm.Dense(8), lm.Output()], updater=lm.Adam(lm.CosineSchedule(0.02)), **settings)


@pytest.mark.parametrize(("suffix", "engine"), [("csv", "native"), ("parquet", "native"), ("parquet", "jax")])
def test_unshuffled_shards_train_as_the_table_in_memory(frame, tmp_path, suffix, engine):
    stream = stream_table(written(frame, tmp_path, suffix), buffer=100)
    settings = {"epochs": 2, "shuffle": False, "class_weights": "balanced"}
    expected = network().fit(lm.read_table(frame), **settings).scores
    np.testing.assert_allclose(network(engine=engine).fit(stream, **settings).scores, expected, rtol=1e-4)


@pytest.mark.parametrize("preprocess", [lm.Standardize(), lm.MinMax()])
def test_a_small_sample_loses_no_statistic_category_or_class(frame, tmp_path, monkeypatch, preprocess):
    monkeypatch.setattr(columns, "_MOST_CELLS", 0)
    monkeypatch.setattr(columns, "_FEWEST_ROWS", 100)
    monkeypatch.setattr(survey, "_SAMPLED_NUMBERS", 100)
    stream = stream_table(written(frame, tmp_path))
    streamed, whole = network(preprocess=preprocess), network(preprocess=preprocess)
    streamed.fit(stream, epochs=0)
    whole.fit(lm.read_table(frame), epochs=0)
    assert len(stream.sample) < 60
    assert streamed.classes == ("down", "rare", "up")
    np.testing.assert_allclose(*(net.activations(frame, "input") for net in (streamed, whole)), atol=1e-6)


def test_each_epoch_has_every_training_row_once_in_a_new_order(frame, tmp_path):
    stream = stream_table(written(frame, tmp_path), holdout=0.2)
    epochs = [
        np.concatenate([rows.x[:, 0] for rows in stream.buffers(64, np.random.default_rng(seed))])
        for seed in (0, 1)
    ]
    assert 150 < len(stream.held_out) < 250
    assert (epochs[0] != epochs[1]).any()
    for seen in epochs:
        assert sorted([*seen, *stream.held_out.x[:, 0]]) == sorted(frame.a.astype(np.float32))


def test_resuming_within_a_buffer_gives_the_same_bits(frame, tmp_path):
    class Crash:
        every = 41

        def on_step(self, run):
            raise KeyboardInterrupt

    stream, path = stream_table(written(frame, tmp_path / "t"), buffer=190), tmp_path / "run.lamella"
    expected = network().fit(stream, epochs=3).scores
    with pytest.raises(KeyboardInterrupt):
        network().fit(stream, epochs=3, listeners=[Crash(), lm.Checkpoint(path)])
    np.testing.assert_array_equal(lm.load(path).fit(stream, resume=True).scores, expected[41:])
    with pytest.raises(lm.DataError, match="differs"):
        lm.load(path).fit(stream_table(tmp_path / "t", buffer=100), resume=True)


def test_partition_folders_are_columns(frame, tmp_path):
    frame.to_parquet(tmp_path / "t", partition_cols=["label"])
    for source in (tmp_path / "t", tmp_path / "t/*/*.parquet"):
        assert stream_table(source).labels == frame.label.value_counts().to_dict()


def test_rows_sorted_by_target_are_noticed(frame, tmp_path):
    frame.sort_values("label").to_csv(tmp_path / "sorted.csv", index=False)
    with pytest.warns(lm.LamellaWarning, match="sorted by their target"):
        network().fit(stream_table(tmp_path / "sorted.csv", buffer=256))


def test_bad_shards_are_named(frame, tmp_path):
    stream = stream_table(written(frame, tmp_path))
    frame[:5].to_csv(tmp_path / "part-00000.csv", index=False)
    with pytest.raises(lm.DataError, match="has changed since"):
        network().fit(stream)
    frame.drop(columns="b").to_csv(tmp_path / "part-00007.csv", index=False)
    with pytest.raises(lm.DataError, match="part-00007.csv has the columns"):
        stream_table(tmp_path)
    with pytest.raises(lm.FileError, match="no CSV or Parquet"):
        stream_table(tmp_path / "*.parquet")


def test_shards_on_a_server(frame, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    local = stream_table(written(frame, tmp_path / "t", "parquet"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/t"
            for source in (f"{url}/*.parquet", f"{url}/"):
                scores = network().fit(stream_table(source)).scores
                np.testing.assert_array_equal(scores, network().fit(local).scores)
            with pytest.raises(lm.FileError, match="absent"):
                stream_table(f"{url}/absent.csv")
        finally:
            server.shutdown()


def test_pictures(tmp_path):
    random = np.random.default_rng(0)
    for number in range(40):
        (folder := tmp_path / ("dark", "light")[number % 2]).mkdir(exist_ok=True)
        pixels = random.integers(0, 100, (6, 6, 3), np.uint8) + np.uint8(number % 2 * 150)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    net, settings = network(), {"batch_size": 8, "shuffle": False}
    scores = net.fit(stream_images(tmp_path, buffer=16), **settings).scores
    np.testing.assert_array_equal(scores, network().fit(lm.read_images(tmp_path), **settings).scores)
    (piece,) = workflows.predict_pieces(net, tmp_path)
    assert list(piece.rows()) == list(workflows.predict(net, tmp_path).rows())
    assert workflows.train(tmp_path, stream=True, epochs=30).metrics["accuracy"] == 1
    coder = workflows.train(tmp_path, stream=True, task="autoencode", epochs=1).network
    assert coder.blueprint.outputs[0].task == "input"


def test_a_late_date_settles_the_order_for_earlier_pieces(tmp_path):
    days = pd.date_range("2020-01-01", periods=300)
    pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "target": range(300)}).to_csv(
        tmp_path / "a.csv", index=False
    )
    net = workflows.train(tmp_path / "a.csv", stream=True, epochs=1).network
    (tmp_path / "b.csv").write_text("day,target\n" + "02/03/2020,0\n" * 60_000 + "03/25/2020,0\n")
    first, _ = workflows.predict_pieces(net, tmp_path / "b.csv")
    expected = net.predict(pd.DataFrame({"day": ["2020-02-03"]}))
    np.testing.assert_allclose(first["prediction"][:1], expected, atol=1e-2)


def test_only_parts_of_a_table_are_streamed_unasked(tmp_path):
    for name in ("bolts/part-00001.png", "runs/up/part-00001.csv", "hive/year=2020/000000_0"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("1")
    assert [is_sharded(tmp_path / name) for name in ("bolts", "runs", "hive")] == [False, False, True]


def test_the_commands(frame, tmp_path, capsys):
    folder, model = str(written(frame, tmp_path / "t")), str(tmp_path / "m.lamella")
    assert main(["train", folder, "--out", model, "--epochs", "10", "--json", "--no-report"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["metrics"]["accuracy"] > 0.9
    assert result["data"]["rows"] == 1000
    frame.to_csv(tmp_path / "whole.csv", index=False)
    answers = []
    for source in (folder, f"{folder}/*.csv", str(tmp_path / "whole.csv")):
        assert main(["predict", model, source, "--keep", "town"]) == 0
        answers.append(capsys.readouterr().out)
    assert answers[0] == answers[1] == answers[2]
    assert workflows.train(folder, test=folder, epochs=1).metrics["examples"] == 1000
    assert workflows.train(folder, task="autoencode", epochs=1).setup.training_rows < 1000
    for flags in (["--folds", "3"], ["--group", "town"]):
        assert main(["train", folder, "--out", model, *flags]) == 2
