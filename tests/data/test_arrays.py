import numpy as np
import pytest

from lamella.data import datasets
from lamella.data.arrays import read_array_splits, read_arrays
from lamella.errors import DataError

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (6, 9, 11, 3), np.uint8)
TABLE = RNG.normal(size=(30, 4))


@pytest.fixture
def saved(tmp_path):
    def save(*unnamed, **arrays):
        np.savez_compressed(tmp_path / "data.npz", *unnamed, **arrays)
        return tmp_path / "data.npz"

    return save


def test_the_keras_layout_gives_two_sets_and_records_the_marks(saved):
    digits = datasets.digits()[1]
    x, y = digits.x[..., 0], digits.y[:, None].astype(np.uint8)
    path = saved(x_train=x[:200], y_train=y[:200], x_test=x[200:203], y_test=y[200:203])
    train, test = read_array_splits(path)
    np.testing.assert_array_equal(test.x, digits.x[200:203], strict=True)
    assert test.y.tolist() == digits.y[200:203].tolist()
    assert train.classes == test.classes == tuple(range(10))
    assert train.schema == test.schema
    assert train.schema.marks is not None
    with pytest.raises(DataError, match="read_array_splits"):
        read_arrays(path)


@pytest.mark.parametrize(
    "x",
    [
        PIXELS,
        np.int64(PIXELS),
        np.float32(PIXELS) / 255,
        PIXELS.transpose(0, 3, 1, 2),
        np.asfortranarray(PIXELS),
    ],
)
def test_pictures_are_the_same_however_they_were_stored(saved, x):
    data = read_arrays(saved(x=x))
    np.testing.assert_array_equal(data.x, PIXELS, strict=True)
    assert data.schema.shape == (9, 11, 3)


@pytest.mark.parametrize(
    "x", [TABLE, RNG.random((5, 60, 8)), np.eye(9, dtype="u1")[RNG.integers(9, size=(5, 20))]]
)
def test_tables_and_sequences_stay_numbers(saved, x):
    data = read_arrays(saved(X=x))
    np.testing.assert_array_equal(data.x, np.float32(x), strict=True)
    assert data.schema is None


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (np.array(["b", "a"] * 15), ("a", "b")),
        (np.array([b"b", b"a"] * 15), ("a", "b")),
        (np.array([2.0, 4.0] * 15), (2, 4)),
        (np.tile(np.eye(3), (10, 1)), (0, 1, 2)),
        (np.arange(30), None),
        (TABLE[:, :2], None),
    ],
)
def test_classes_are_told_from_real_targets(saved, y, classes):
    assert read_arrays(saved(TABLE, y)).classes == classes


def test_two_npy_files(tmp_path):
    np.save(tmp_path / "x.npy", TABLE)
    np.save(tmp_path / "y.npy", TABLE[:, :1])
    np.testing.assert_array_equal(read_arrays(tmp_path / "x.npy", tmp_path / "y.npy").y, TABLE[:, 0])


def test_other_arrays_are_not_dropped_in_silence(saved):
    assert "weights" in read_arrays(saved(images=PIXELS, labels=np.arange(6), weights=np.ones(6))).notices[0]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([{}, {}])}, "could run code"),
        ({"a": TABLE, "b": TABLE}, "holds the arrays a, b"),
        ({"x": TABLE, "x_train": TABLE}, "Name them x and y"),
        ({"x": TABLE, "y": np.arange(3)}, "30 examples"),
        ({"x": np.array([[1], [np.nan]])}, "Row 1"),
        ({"x": np.array(["a"])}, "must hold numbers"),
        ({"x_train": TABLE, "x_test": TABLE[:, :2]}, r"\(4,\) but test ones \(2,\)"),
    ],
)
def test_bad_arrays_are_explained(saved, arrays, message):
    with pytest.raises(DataError, match=message):
        read_array_splits(saved(**arrays))


def test_damaged_files_are_refused_before_allocating(saved, tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    (tmp_path / "cut.npz").write_bytes(saved(x=TABLE).read_bytes()[:-40])
    (tmp_path / "text.npy").write_text("1,2,3\n4,5,6\n")
    newer = bytearray(saved(x=TABLE).read_bytes())
    newer[newer.rindex(b"PK\1\2") + 6] = 200
    (tmp_path / "newer.npz").write_bytes(newer)
    for name in ("huge.npy", "cut.npz", "text.npy", "newer.npz"):
        with pytest.raises(DataError, match=name):
            read_arrays(tmp_path / name)
