"""`stream_table` takes the settings of `read_table`."""

import lamella as lm


def test_a_stream_has_several_labels_in_a_cell_and_a_column_of_weights():
    rows = {"size": [1.5, 2.5, 3.5, 0.5], "count": [1, 3, 2, 2], "label": ["a;b", "b", "a", "a;b"]}
    stream = lm.stream_table(rows, tags=";", weights="count")
    assert stream.buffer and stream.classes == ("a", "b")
    assert stream.x.tolist() == [[1.5], [2.5], [3.5], [0.5]]
    assert stream.y.tolist() == [[1, 1], [0, 1], [1, 0], [1, 1]]
    assert (stream.weights / stream.weights[0]).tolist() == [1, 3, 2, 2]
