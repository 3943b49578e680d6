import numpy as np
import pandas as pd
import pytest

from lamella import LamellaError, charts
from lamella.charts import Line, Ridge, library


def test_a_wide_range_gets_a_logarithmic_axis_and_gaps_stay_gaps():
    def drawn(y):
        spec = charts.lines([Line("a", [1, 2, 3], y)], title="", x="", y="", log=None).spec
        return spec["encoding"]["y"]["scale"].get("type"), spec["data"]["values"][0]["y"]

    assert drawn([100, np.inf, 0.123456]) == ("log", [100, None, 0.12346])
    assert drawn([100, 0, 1]) == (None, [100, 0, 1])


def test_ridges_keep_the_first_and_the_last_of_many():
    rows = charts.ridges([Ridge(at, 0, 4, [1, 2]) for at in range(100)], title="").spec["data"]["values"]
    assert (len(rows), rows[0]["at"], rows[-1]["at"]) == (12, 0, 99)
    assert (rows[0]["x"], rows[0]["y"]) == ([0, 1, 3, 4], [0, 1.5, 3, 0])


@pytest.mark.parametrize(("cache", "bundlings"), [("cache", 1), ("file/cache", 2)])
def test_the_script_is_bundled_once_if_it_can_be_kept(tmp_path, monkeypatch, cache, bundlings):
    calls = []
    (tmp_path / "file").touch()
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / cache)
    monkeypatch.setattr("vl_convert.javascript_bundle", lambda: calls.append(1) or "é")
    assert [library.vega_library.__wrapped__() for _ in range(2)] == ["é", "é"]
    assert len(calls) == bundlings


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: charts.bars("ab", [1], title="", x=""), "names has 2 and values has 1"),
        (lambda: charts.bars("aa", [1, 2], title="", x=""), "name of its own"),
        (lambda: charts.lines([[1, 2]], title="", x="", y=""), "must be a Line"),
        (lambda: charts.lines([charts.Line("", [1], [1, 2])], title="", x="", y=""), "x has 1 and y has 2"),
        (lambda: charts.agreement(np.zeros(2, "M8[D]"), [1, 2]), "datetime64"),
        (lambda: charts.agreement([1, 2], [1]), "actual has 2"),
        (lambda: charts.confusion(np.eye(3), "ab"), "2 classes need"),
        (lambda: charts.pictures(np.zeros((2, 9)), title=""), "height, width"),
        (lambda: charts.pictures(np.zeros((2, 3, 3)), ["one"], title=""), "captions has 1"),
    ],
)
def test_bad_input_is_explained(draw, message):
    with pytest.raises(LamellaError, match=message):
        draw()


def test_plain_lists_labels_and_frames_will_do():
    grid = charts.pictures(np.zeros((2, 3, 3), np.int8), ["one", 2], title="")
    assert [row["caption"] for row in grid.spec["data"]["values"]] == [["one"], ["2"]]
    assert len(charts.confusion([[1, 0], [3, 4]], "ab").spec["data"]["values"]) == 3
    axes = charts.scatter(pd.DataFrame({"carat": [1, 2], "price": [3, 4]})).spec["encoding"]
    assert (axes["x"]["title"], axes["y"]["title"]) == ("carat", "price")
