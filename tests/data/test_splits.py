import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lamella.data.copies import _target_ranks
from lamella.data.dataset import Dataset
from lamella.errors import DataError


def numbered(count, **fields):
    return Dataset(np.arange(count)[:, None], **fields)


def rows(data):
    return data.x[:, 0].tolist()


LABELS = np.repeat([0, 1, 2], [80, 15, 5])


@pytest.mark.parametrize(
    "fields", [{"y": LABELS}, {"y": LABELS.astype(str)}, {"y": np.eye(3)[LABELS], "classes": "abc"}]
)
def test_classes_keep_their_proportions(fields):
    data = numbered(100, **fields)
    for _, test in [data.split(seed=1), data.split(20, seed=2), *data.folds(5)]:
        assert np.bincount(LABELS[rows(test)]).tolist() == [16, 3, 1]


def test_the_seed_decides():
    first, again, other = (rows(numbered(50).split(seed=seed)[1]) for seed in (0, 0, 1))
    assert first == again != other


def test_a_lone_example_of_a_class_is_trained_on():
    assert 0 in rows(numbered(10, y=["rare"] + ["common"] * 9).split(0.8)[0])


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), max_size=40),
    st.floats(0.01, 0.99),
    st.booleans(),
)
def test_groups_stay_whole_and_no_row_is_lost(pairs, share, timed):
    groups, y = np.array([(0, 0), (1, 0), (2, 1), *pairs]).T
    data = numbered(len(y), y=y, groups=groups, times=np.arange(len(y)) if timed else None)
    for train, test in [data.split(share), *([] if timed else data.folds(3))]:
        assert len(train) and len(test)
        assert not set(train.groups) & set(test.groups)
        assert sorted(rows(train) + rows(test)) == rows(data)


def test_folds_hold_out_every_row_once():
    assert sorted(row for _, test in numbered(23).folds(4) for row in rows(test)) == list(range(23))


def test_the_latest_rows_are_held_out_and_equal_times_stay_together():
    data = numbered(10, times=[9, 1, 2, 8, 3, 4, 8, 5, 6, 7])
    assert rows(data.split(0.3)[1]) == [0, 3, 6]
    assert rows(data.split(0.25)[1]) == [0, 3, 6]


def test_folds_in_time_train_on_the_past_only():
    folds = [(rows(train), rows(test)) for train, test in numbered(6, times=np.arange(6)).folds(2)]
    assert folds == [([0, 1], [2, 3]), ([0, 1, 2, 3], [4, 5])]


@pytest.mark.parametrize("test", [0, 1.0, -0.2, 10, "0.2", None, True, float("nan")])
def test_a_wrong_share_is_refused(test):
    with pytest.raises(DataError, match="test must be"):
        numbered(10).split(test)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: numbered(0).split(), "0 rows"),
        (lambda: numbered(1).split(), "1 row into 2"),
        (lambda: numbered(4, groups=[1] * 4).split(), "1 group into 2"),
        (lambda: numbered(4).split(seed=-1), "seed"),
        (lambda: numbered(4).folds(1), "2 or more"),
        (lambda: numbered(4).folds(5), "4 rows into 5"),
    ],
)
def test_an_impossible_split_is_refused(call, message):
    with pytest.raises(DataError, match=message):
        call()


@pytest.mark.parametrize("shape", [(6,), (8, 8, 3)], ids=["rows", "pictures"])
def test_copies_stay_on_one_side(shape):
    originals = np.random.default_rng(0).integers(0, 256, (100, *shape))
    rows = np.r_[0:100, 0:30, 0:30]
    data = Dataset(originals[rows], rows % 2, weights=rows)
    for train, test in (data.split(), *data.folds(3)):
        assert not set(train.weights) & set(test.weights)


def test_rows_that_agree_by_chance_are_no_copies():
    x = np.random.default_rng(0).integers(0, 3, (500, 5))
    assert Dataset(x, x[:, 0]).kept_together() is None


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_rows_of_several_targets_are_ranked_as_numpy_ranks_them(dtype):
    y = np.random.default_rng(0).choice([0, 1, 200], (300, 4)).astype(dtype)
    ranks = _target_ranks(Dataset(np.zeros((300, 1)), y))
    np.testing.assert_array_equal(ranks, np.unique(y, axis=0, return_inverse=True)[1].ravel())
