"""Columns of thousands of categories, and those that may mark subjects."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lamella as lm
from lamella import workflows
from lamella.cli import main


def prices(places, rows, spelling="{:05}"):
    """Each place has a level of its own, which makes 80% of the variance."""
    random = np.random.default_rng(0)
    place, area = random.integers(0, places, rows), random.normal(size=rows)
    price = 2 * random.normal(size=places)[place] + area
    return pd.DataFrame({"c7": [spelling.format(n + 10_000) for n in place], "area": area, "target": price})


@pytest.mark.parametrize("spelling", ["{}", "M-{}", "lane {}"])
def test_thousands_of_categories_are_embedded(spelling):
    result = workflows.train(prices(1500, 12_000, spelling), epochs=8)
    assert result.metrics["r2"] > 0.9 and abs(result.unseen.r2 - 0.2) < 0.1
    assert 1400 < len(result.network.params["member1_0.vectors0"]) <= 1500


def test_thousands_of_categories_that_say_nothing_do_no_harm():
    frame = prices(1500, 6000, "lane {}")
    frame["target"] = np.sin(2 * frame.area) + np.random.default_rng(1).normal(0, 0.5, len(frame))
    plain, noisy = (workflows.train(frame, drop=drop, epochs=10).metrics["r2"] for drop in ("c7", ()))
    assert noisy > plain - 0.01 > 0.6


def test_categories_that_the_sample_seldom_repeats_are_kept(monkeypatch):
    monkeypatch.setattr("lamella.data.tables.table.SAMPLE_CELLS", 3000)
    assert lm.read_table(prices(5000, 30_000, "M-{}")).schema.subject == "c7"
    assert lm.read_table(prices(5000, 3000, "M-{}")).schema.columns[0].kind == "id"


def test_a_new_category_or_a_gap_embeds_as_zeros(tmp_path):
    net = lm.Network([lm.EmbedCategories(3, over=2), lm.Output(loss="mse")])
    net.fit(lm.read_table({"town": list("abcabc"), "sort": list("xyxyxy"), "target": np.arange(6) + 0.5}))
    net.save(tmp_path / "m.lamella")
    net = lm.load(tmp_path / "m.lamella")
    with pytest.warns(lm.LamellaWarning):
        found = net.activations({"town": ["b", "new", None], "sort": ["x", "y", "x"]}, "0")
    vectors = net.params["0.vectors0"]
    assert vectors.shape == (3, 3) and vectors.all()
    assert_allclose(found, [[1, 0, *vectors[1]], [0, 1, 0, 0, 0], [1, 0, 0, 0, 0]])


def test_folds_are_said_to_score_new_values():
    result = workflows.train(prices(60, 600, "P{}"), folds=2, epochs=10)
    assert result.cross_validation.to_mapping()["metrics"]["r2"] < 0.5 < result.metrics["r2"]
    assert result.lead.endswith("and those of cross-validation for new ones.")


def test_a_new_head_keeps_each_category_s_vector_on_rows_that_lack_some():
    frame = prices(400, 3000, "M-{}")
    network = workflows.train(frame, epochs=4, group=False).network
    frame["target"] = 3 * frame.target + 1
    first = frame.c7 < "M-10200"
    new = network.with_head(lm.Output(loss="mse"), updater=lm.Adam(0.01))
    new.fit(lm.read_table(frame[first]), epochs=20)
    assert new.evaluate(frame[~first]).r2 > 0.9


def test_the_command_leads_with_the_score_for_new_values(tmp_path, capsys):
    prices(60, 600, "P{}").to_csv(path := tmp_path / "t.csv", index=False)
    assert main(["train", str(path), "--out", str(tmp_path / "m.lamella"), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["unseen"]["r2"] < 0.5 and printed["metrics"]["r2"] > 0.9
    assert "For new values of" in (tmp_path / "m.report.html").read_text()
    assert len(lm.load(tmp_path / "m.lamella").blueprint.inputs[0].features[0].categories) == 60
    assert repr(workflows.train(path, epochs=1)).startswith("For new values of 'c7': R²")
    assert workflows.train(path, epochs=1, group="c7").unseen is None
    assert workflows.train(path, epochs=1, group=False).unseen is None
