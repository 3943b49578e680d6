"""Answers and scores a piece at a time are those of the whole."""

import gc
import io
import json
import tempfile

import numpy as np
import pandas as pd
import pytest
from sharded import network, pictures, written

import lamella as lm
from lamella import workflows
from lamella.cli import main


@pytest.fixture
def model(frame, tmp_path):
    net = network()
    net.fit(lm.read_table(frame))
    net.save(tmp_path / "m.lamella")
    return str(tmp_path / "m.lamella")


def test_predicting_shards(frame, model, tmp_path, capsys, served):
    folder = written(frame[frame.columns[::-1]], tmp_path / "t")
    frame[frame.columns[::-1]][600:].to_csv(folder / "part-00003.csv", index=False, header=False)
    frame.to_csv(tmp_path / "whole.csv", index=False)
    net = lm.load(model)
    for source in (folder, folder / "*.csv", tmp_path / "whole.csv", f"{served}/t/"):
        assert main(["predict", model, str(source), "--keep", "town"]) == 0
        answers = pd.read_csv(io.StringIO(capsys.readouterr().out))
        assert list(answers) == ["prediction", "p(down)", "p(rare)", "p(up)", "town"]
        assert answers.town.tolist() == frame.town.tolist()
        assert answers.prediction.tolist() == net.predict(frame).tolist()
        np.testing.assert_allclose(answers.filter(like="p("), net.output(frame), atol=1e-6)


def test_the_last_piece_has_the_notices_of_all(frame, model, tmp_path):
    frame.loc[[3, 300], "town"] = "Derby"
    *earlier, last = workflows.predict_pieces(lm.load(model), written(frame, tmp_path / "t"))
    assert [len(piece) for piece in (*earlier, last)] == [130, 470, 400]
    assert not any(piece.notices for piece in earlier)
    assert last.notices == workflows.predict(lm.load(model), frame).notices
    assert any("Derby" in notice for notice in last.notices)


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_latest_gives_only_the_forecast_past_the_end(tmp_path, capsys, flags):
    days, path = pd.date_range("2020-01-01", periods=400), str(tmp_path / "sales.csv")
    pd.DataFrame({"day": days, "sales": np.sin(np.arange(400) / 5)}).to_csv(path, index=False)
    workflows.train(path, window=8, time="day", epochs=1, out=(model := str(tmp_path / "m.lamella")))
    assert main(["predict", model, path, *flags]) == 0
    header, *every = capsys.readouterr().out.splitlines()
    assert main(["predict", model, path, "--latest", *flags]) == 0
    assert capsys.readouterr().out.splitlines() == [header, every[-1]]
    assert len(every) == 393 and every[-1].endswith(",2021-02-04")


def test_what_a_failure_half_way_leaves(frame, model, tmp_path, capsys, served, monkeypatch):
    with (written(frame, tmp_path / "t") / "part-00003.csv").open("a") as file:
        file.write("1,many,Ayr,up\n")
    (out := tmp_path / "answers.csv").write_text("prediction\nup\n")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = set(tmp_path.iterdir())
    assert main(["predict", model, f"{served}/t/", "--out", str(out)]) == 2
    assert f"Nothing was written to {out}." in capsys.readouterr().err
    gc.collect()  # As the end of the process does: the error's traceback holds the downloaded file.
    assert (out.read_text(), set(tmp_path.iterdir())) == ("prediction\nup\n", before)
    assert main(["predict", model, str(tmp_path / "t")]) == 2
    printed = capsys.readouterr()
    assert printed.out.count("\n") == 1 + 600 and printed.out.endswith("\n")
    assert "part-00003.csv, line 402" in printed.err and "the first 600 rows" in printed.err


def test_a_late_date_settles_the_order_for_earlier_pieces(tmp_path, small_blocks):
    days = pd.date_range("2020-01-01", periods=300).strftime("%d/%m/%Y")
    pd.DataFrame({"day": days, "target": range(300)}).to_csv(tmp_path / "a.csv", index=False)
    net = workflows.train(tmp_path / "a.csv", stream=True, epochs=1).network
    (tmp_path / "b.csv").write_text("day,target\n" + "02/03/2020,0\n" * 1000 + "03/25/2020,0\n")
    first, *_ = workflows.predict_pieces(net, tmp_path / "b.csv")
    expected = net.predict(pd.DataFrame({"day": ["2020-02-03"]}))
    np.testing.assert_allclose(first["prediction"][:1], expected, atol=1e-2)


@pytest.mark.parametrize("target", ["label", "a"])
def test_scores_are_of_every_row(frame, tmp_path, target):
    net = workflows.train(
        frame[:900],
        target=target,
        spec={"layers": [{"type": "output"}]} if target == "label" else None,
        epochs=1,
    ).network
    expected = workflows.evaluate(net, frame)
    found = workflows.evaluate_pieces(net, written(frame, tmp_path, "parquet"))
    assert found.test.buffer < len(found.test) == 1000
    assert found.metrics["examples"] == 1000
    assert found.metrics.pop("baseline") == pytest.approx(expected.metrics["baseline"])
    assert all(
        found.metrics[name] == pytest.approx(x) for name, x in expected.metrics.items() if name != "baseline"
    )
    assert any("training data" in note for note in found.evaluation.notes)


def test_the_command_evaluates_shards(frame, model, tmp_path, capsys):
    folder = str(written(frame, tmp_path / "t"))
    assert main(["evaluate", model, folder, "--json", "--report", str(tmp_path / "r.html")]) == 0
    metrics = json.loads(capsys.readouterr().out)["metrics"]
    assert (metrics["examples"], metrics["accuracy"]) == (
        1000,
        (lm.load(model).predict(frame) == frame.label).mean(),
    )
    assert "1,000" in (tmp_path / "r.html").read_text()
    assert main(["evaluate", model, str(written(frame.drop(columns="label"), tmp_path / "u"))]) == 2
    assert "lacks the target" in capsys.readouterr().err


def test_pictures_here_and_on_a_server(tmp_path, served):
    net, folder = network(), pictures(tmp_path / "p", 10)
    net.fit(lm.read_images(folder))
    answers, scores = workflows.predict(net, folder), workflows.evaluate(net, folder)
    (piece,) = workflows.predict_pieces(net, folder)
    np.testing.assert_equal(piece.columns, answers.columns)
    (piece,) = workflows.predict_pieces(net, f"{served}/p/")
    np.testing.assert_array_equal(piece["p(dark)"], answers["p(dark)"])
    assert piece["file"][0] == f"{served}/p/dark/0.png"
    for source in (folder, f"{served}/p/"):
        assert workflows.evaluate_pieces(net, source).metrics == scores.metrics
