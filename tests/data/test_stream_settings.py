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


@pytest.mark.parametrize("lengths", [[205], [205, 24, 23, 95]])
@pytest.mark.parametrize("preprocess", [lm.Standardize(), lm.Quantiles(4)])
def test_a_few_windows_give_the_scaling_of_all(monkeypatch, lengths, preprocess):
    ids, random = np.repeat(np.arange(len(lengths)), lengths), np.random.default_rng(0)
    other = np.where(random.random(len(ids)) < 0.1, np.nan, random.normal(size=len(ids)) + ids)
    rows = {"shop": [f"s{n}" for n in ids], "other": other, "v": random.normal(size=len(ids)) + 9 * ids}
    data = lm.workflows.open_data(rows, target="v", id="shop", window=20, buffer=7)[0]
    found = []
    for few in (chunks._FEW_VALUES, 0):
        monkeypatch.setattr(chunks, "_FEW_VALUES", few)
        net = lm.Network([lm.LastStep(), lm.Output(loss="mse")], preprocess=preprocess)
        net.fit(data, epochs=0)
        found.append(net.blueprint.inputs[0].encoding)
    assert len(chunks.covering(data)[0]) < len(data) / 5
    whole, covered = found
    assert covered.flagged == whole.flagged != ()
    np.testing.assert_allclose(covered.scaling.shift, whole.scaling.shift, atol=0.02 if whole.bins else 1e-9)
    np.testing.assert_allclose(covered.scaling.scale, whole.scaling.scale, atol=0.02 if whole.bins else 1e-9)


def test_many_windows_of_several_series_are_not_copied(monkeypatch):
    rows = {"shop": np.repeat(["a", "b"], 60), "v": np.arange(120) + 0.5}
    monkeypatch.setattr("lamella.data.tables.windows._MOST_COPIED", 100)
    one, both = (lm.read_series(rows, "v", window=9, id=id) for id in (None, "shop"))
    assert one.buffer is None and both.buffer
    starts = np.r_[0:51, 60:111] + 0.5
    np.testing.assert_array_equal(both.x[..., -1], starts[:, None] + np.arange(9))
