"""`stream_table` takes the settings of `read_table`."""

import numpy as np
import pytest

import lamella as lm
from lamella.data import chunks


def test_a_stream_has_several_labels_in_a_cell_and_a_column_of_weights():
    rows = {"size": [1.5, 2.5, 3.5, 0.5], "count": [1, 3, 2, 2], "label": ["a;b", "b", "a", "a;b"]}
    stream = lm.stream_table(rows, tags=";", weights="count")
    assert stream.buffer and stream.classes == ("a", "b")
    assert stream.x.tolist() == [[1.5], [2.5], [3.5], [0.5]]
    assert stream.y.tolist() == [[1, 1], [0, 1], [1, 0], [1, 1]]
    assert (stream.weights / stream.weights[0]).tolist() == [1, 3, 2, 2]


@pytest.mark.parametrize("stream", [False, True])
def test_the_windows_that_cover_a_series_hold_every_step(monkeypatch, stream):
    monkeypatch.setattr(chunks, "_FEW_VALUES", 0)
    rows = {"id": ["a"] * 205 + ["b"] * (stream * 95), "v": np.arange(205 + stream * 95) + 0.5}
    data = lm.workflows.open_data(rows, target="v", id="id" if stream else None, window=20, stream=stream)[0]
    some = chunks.covering(data)
    assert len(some) < len(data) / 5
    np.testing.assert_array_equal(np.unique(some.x), np.unique(data.x))
