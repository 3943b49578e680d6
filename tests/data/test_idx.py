import gzip
import struct

import numpy as np
import pytest
from idx_files import idx_bytes, write_idx
from peaks import peak_of

from lamella.data.idx import read_idx, read_idx_array, read_idx_folder
from lamella.errors import DataError, FileError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 11), np.uint8)
LABELS = np.uint8([3, 1, 3, 1, 7, 7])
GOOD = idx_bytes(PIXELS)
ABSURD = struct.pack(">4I", 0x803, 2**32 - 1, 2**32 - 1, 2**32 - 1)


@pytest.mark.parametrize("packed", [False, True])
def test_packing_is_told_by_content(tmp_path, packed):
    data = read_idx(write_idx(tmp_path / "x.gz", PIXELS, packed), write_idx(tmp_path / "y", LABELS, packed))
    np.testing.assert_array_equal(data.x, PIXELS[..., None], strict=True)
    assert (data.y.tolist(), data.classes) == (LABELS.tolist(), (1, 3, 7))
    assert (data.schema.shape, data.schema.scale, data.schema.marks) == ((9, 11, 1), 1 / 255, None)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
def test_every_type_is_read_big_endian(tmp_path, dtype):
    values = np.array([[-100, 2], [3, 127]], dtype)
    data = read_idx(write_idx(tmp_path / "x", values))
    np.testing.assert_array_equal(data.x, np.float32(values), strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an IDX file"),
        (b"a,b\n1,2\n", "not an IDX file"),
        (GOOD[:9], "inside its header"),
        (GOOD[:-1], "holds less"),
        (GOOD + b"\0", "holds more"),
        (gzip.compress(GOOD[:-1]), "holds less"),
        (gzip.compress(GOOD)[:-30], "cut short"),
        (gzip.compress(GOOD)[:-8] + bytes(8), "damaged"),
        (ABSURD, "holds less"),
        (gzip.compress(ABSURD), "holds less"),
        (struct.pack(">4I", 0x803, 0, 28, 28), "no examples"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(DataError, match=f"bad .*{message}"):
        read_idx(tmp_path / "bad")


def test_files_that_do_not_belong_together(tmp_path):
    images, labels = write_idx(tmp_path / "x", PIXELS), write_idx(tmp_path / "y", LABELS[:4])
    with pytest.raises(DataError, match=r"6 examples.*\(4,\)"):
        read_idx(images, labels)
    with pytest.raises(DataError, match="images first"):
        read_idx(labels, images)
    with pytest.raises(FileError, match="absent"):
        read_idx(tmp_path / "absent")


def test_a_folder_under_other_spellings(tmp_path):
    write_idx(tmp_path / "train-images.idx3-ubyte", PIXELS)
    write_idx(tmp_path / "train-labels.idx1-ubyte", LABELS)
    assert read_idx_folder(tmp_path)[1] is None
    write_idx(tmp_path / "test-images-idx3-ubyte.gz", PIXELS[:2], packed=True)
    with pytest.raises(DataError, match="t10k-labels"):
        read_idx_folder(tmp_path)
    write_idx(tmp_path / "test-labels-idx1-ubyte.gz", LABELS[:2], packed=True)
    train, test = read_idx_folder(tmp_path)
    assert (len(train), len(test), test.classes) == (6, 2, (1, 3, 7))


def test_unpacking_makes_no_copy(tmp_path):
    path = write_idx(tmp_path / "x", np.zeros((20_000, 28, 28), np.uint8), packed=True)
    assert peak_of(lambda: read_idx_array(path)) < 1.3 * 20_000 * 28 * 28
