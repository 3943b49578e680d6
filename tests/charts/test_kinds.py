import numpy as np
import pytest

from lamella import charts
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
