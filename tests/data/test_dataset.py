import numpy as np
import pandas as pd
import pytest

from lamella.data.dataset import Dataset
from lamella.data.tables.read import read_table
from lamella.errors import DataError

X = np.arange(6).reshape(3, 2)


def test_lists_become_arrays():
    data = Dataset([[1, 2], [3, 4]], np.array(["a", "b"], object), np.array(["a", "b"]))
    assert (data.x.shape, data.y.dtype.kind, data.classes) == ((2, 2), "U", ("a", "b"))


@pytest.mark.parametrize("rows", [slice(1, 2), 1, -2, [1], np.array([False, True, False])])
def test_indexing_takes_the_same_rows_of_everything(rows):
    part = Dataset(X, [7, 8, 9], weights=[1, 2, 3], groups=["a", "b", "c"], times=[4, 5, 6])[rows]
    arrays = (part.x, part.y, part.weights, part.groups, part.times)
    assert [array.tolist() for array in arrays] == [[[2, 3]], [8], [2], ["b"], [5]]


def test_a_column_is_no_index():
    with pytest.raises(DataError, match="by rows alone"):
        Dataset(X)[:, 0]


def test_repr_is_one_short_line():
    data = Dataset(np.zeros((2000, 4), np.float32), np.arange(2000) % 7, range(7), groups=np.arange(2000))
    assert repr(data) == "Dataset(2,000 rows, x (4,) float32, 7 classes [0, 1, 2, 3, 4, …], groups)"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"y": [1, 2]}, "x has 3 rows and y has 2"),
        ({"x": 3}, "one entry for each row"),
        ({"x": [[1], [2, 3]]}, "differ in shape"),
        ({"x": [["a"]]}, "must hold numbers"),
        ({"y": ["a", None, "b"]}, "no value in row 1"),
        ({"y": [0, 1, 2], "classes": (0, 1)}, "label 2"),
        ({"classes": (0, 0)}, "each label once"),
        ({"lengths": [1, 3, 2]}, "from 1 to 2, but row 1"),
        ({"weights": [1, 1, -1]}, "not negative, but row 2"),
        ({"times": [np.nan, 1, 2]}, "row 0"),
        ({"times": ["1/2/24"] * 3}, "numbers or datetime64"),
        ({"groups": X}, r"shape \(3,\)"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(fields, message):
    with pytest.raises(DataError, match=message):
        Dataset(**{"x": X} | fields)


def test_a_copy_keeps_names_only_for_the_same_columns():
    frame = pd.DataFrame({"a": [1.5, 2], "b": [3.5, 4], "label": ["u", "v"]})
    data = Dataset(frame[["a", "b"]])
    assert data[:1].feature_names == data.replace(x=data.x * 2).feature_names == ("a", "b")
    assert data.replace(x=data.x[:, :1]).feature_names is None
    with pytest.raises(DataError, match="other columns than the schema"):
        read_table(frame).replace(x=data.x[:, :1])
    with pytest.raises(TypeError, match=r"\.split\(\) gives two parts"):
        _, _ = data
