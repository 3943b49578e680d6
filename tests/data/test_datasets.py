import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pytest
from idx_files import idx_bytes, write_idx
from sklearn.datasets import load_iris

from lamella.data import datasets
from lamella.errors import DataError, FileError

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 28, 28), np.uint8)
ARRAYS = {
    "train-images-idx3-ubyte.gz": PIXELS,
    "train-labels-idx1-ubyte.gz": np.uint8([9, 0, 1, 9]),
    "t10k-images-idx3-ubyte.gz": PIXELS[:1],
    "t10k-labels-idx1-ubyte.gz": np.uint8([1]),
}


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """A loopback server in place of every real address: one mirror that has nothing, then a small one."""
    served = SimpleNamespace(folder=tmp_path / "served", requests=[])
    served.folder.mkdir()
    for name, array in ARRAYS.items():
        write_idx(served.folder / name, array, packed=True)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            served.requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served.folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirrors = tuple(f"http://127.0.0.1:{server.server_port}/{path}" for path in ("absent/", ""))
        checksums = tuple(hashlib.sha256(idx_bytes(array)).hexdigest() for array in ARRAYS.values())
        fashion = replace(datasets._FASHION_MNIST, mirrors=mirrors, checksums=checksums)
        monkeypatch.setattr(datasets, "_FASHION_MNIST", fashion)
        monkeypatch.setattr(datasets, "_MNIST", replace(datasets._MNIST, mirrors=mirrors))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("LAMELLA_DATA", str(tmp_path / "data"))
        yield served
        server.shutdown()


def test_a_data_set_is_downloaded_once(mirror, tmp_path):
    train, test = datasets.fashion_mnist()
    np.testing.assert_array_equal(train.x[..., 0], PIXELS)
    assert train.y.tolist() == ["Ankle boot", "T-shirt/top", "Trouser", "Ankle boot"]
    assert len(test.classes) == 10
    assert {path.name for path in (tmp_path / "data" / "fashion_mnist").iterdir()} == set(ARRAYS)
    mirror.requests.clear()
    datasets.fashion_mnist()
    assert mirror.requests == []


def test_a_wrong_download_is_not_kept(tmp_path):
    with pytest.raises(FileError, match="wrong checksum"):
        datasets.mnist()
    assert not (tmp_path / "data").exists()


def test_without_a_mirror_the_error_says_which_files_go_where(mirror, tmp_path):
    (mirror.folder / "t10k-images-idx3-ubyte.gz").unlink()
    with pytest.raises(FileError, match="Put t10k-images-idx3-ubyte.gz, t10k-labels-idx1-ubyte.gz") as error:
        datasets.fashion_mnist(tmp_path / "mine")
    assert str(tmp_path / "mine") in str(error.value)


def test_another_data_set_in_the_folder_is_refused_and_left_alone(mirror):
    with pytest.raises(DataError, match="is not the mnist file"):
        datasets.mnist(mirror.folder)
    assert mirror.requests == []


def test_mnist_and_the_digits_drawn_from_it(shared_data, monkeypatch):
    monkeypatch.setenv("LAMELLA_DATA", str(shared_data))
    train, test = datasets.mnist()
    assert (train.x.shape, train.x.dtype, len(test)) == ((60_000, 28, 28, 1), np.uint8, 10_000)
    assert (train.y[:5].tolist(), test.y[:5].tolist()) == ([5, 0, 4, 1, 9], [7, 2, 1, 0, 4])
    for whole, part in zip((train, test), datasets.digits(), strict=True):
        np.testing.assert_array_equal(part.x[part.y == 8], whole.x[whole.y == 8][: len(part) // 10])


def test_digits_are_balanced_and_known_as_marks():
    train, test = datasets.digits()
    assert (np.bincount(train.y).tolist(), np.bincount(test.y).tolist()) == ([500] * 10, [100] * 10)
    assert train.schema == test.schema
    assert train.schema.marks.extent == pytest.approx(20 / 28, abs=1e-3)


def test_iris_is_scikit_learns():
    ours, theirs = datasets.iris(), load_iris()
    np.testing.assert_array_equal(ours.x, np.float32(theirs.data), strict=True)
    assert ours.y.tolist() == theirs.target_names[theirs.target].tolist()
    assert ours.classes == ("setosa", "versicolor", "virginica")
