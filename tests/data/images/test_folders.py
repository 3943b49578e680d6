import numpy as np
import pytest
from idx_files import write_idx
from PIL import Image

from lamella.data import binary
from lamella.data.images.read import find_images, read_image_splits, read_images
from lamella.data.sources import files, folder
from lamella.errors import DataError, FileError, SpecError


@pytest.fixture
def tree(tmp_path):
    def make(*names, size=(12, 10), colour=90):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", size, (colour,) * 3 if isinstance(colour, int) else colour).save(
                tmp_path / name, "PNG"
            )
        return tmp_path

    return make


def test_a_folder_per_class_in_natural_order(tree):
    tree("10/a.png", colour=10)
    folder = tree("2/img10.PNG", "2/img9.png", "2/trip/no suffix", colour=2)
    data = read_images(folder)
    assert (data.classes, data.y.tolist(), data.notices) == (("2", "10"), ["2", "2", "2", "10"], ())
    assert (data.x.shape, data.x[:, 0, 0, 0].tolist()) == ((4, 10, 12, 1), [2, 2, 2, 10])
    assert [path.name for path in find_images(folder).paths] == [
        "img9.png",
        "img10.PNG",
        "no suffix",
        "a.png",
    ]


def test_hidden_and_stray_files_are_counted_and_never_a_class(tree):
    folder = tree(
        "cat/1.png", "dog/1.png", "dog/._1.png", ".ipynb_checkpoints/1.png", "__MACOSX/1.png", "cover.png"
    )
    (folder / "empty").mkdir()
    (folder / "cat" / "Thumbs.db").write_bytes(b"\0")
    (folder / "README").write_text("Pets")
    (folder / "cat" / "loop").symlink_to(folder)
    if not (folder / "cat" / "loop").is_symlink():
        pytest.skip("this system makes no links")
    data = read_images(folder)
    assert (len(data), data.classes) == (2, ("cat", "dog"))
    assert "Skipped 7 hidden or stray" in data.notices[0]
    assert "cover.png" in data.notices[1]


def test_a_flat_folder_a_list_and_a_file_have_no_labels(tree):
    folder = tree("flat/b.png", "flat/a.png", "more/x/c.png", "more/y/d.png")
    files = find_images([folder / "more", str(folder / "flat" / "b.png")])
    assert [path.name for path in files.paths] == ["c.png", "d.png", "b.png"]
    for source, rows in [(folder / "flat", 2), (files, 3), (folder / "flat" / "a.png", 1)]:
        data = read_images(source)
        assert (len(data), data.y, data.classes) == (rows, None, None)


@pytest.mark.parametrize(
    ("train", "test"), [("train", "test"), ("Training", "val"), ("a/seg_train/x", "a/seg_test/x")]
)
def test_classes_match_by_name_when_the_test_folder_lacks_one(tree, train, test):
    tree(f"{train}/cat/1.png", f"{train}/caf\u00e9/1.png", f"{train}/ant/1.png")
    folder = tree(f"{test}/Cat/1.png", f"{test}/cafe\u0301/1.png", size=(50, 70), colour=(200, 0, 0))
    first, second = read_image_splits(folder)
    assert first.classes == second.classes == ("ant", "caf\u00e9", "cat")
    assert (second.y.tolist(), second.x.shape[1:], second.schema) == (
        ["caf\u00e9", "cat"],
        (10, 12, 1),
        first.schema,
    )
    with pytest.raises(DataError, match="already split"):
        read_images(folder)


def test_a_class_only_in_the_test_folder_is_named(tree):
    _, test = read_image_splits(tree("train/a/1.png", "train/b/1.png", "test/fox/1.png"))
    assert test.classes == ("a", "b", "fox")
    assert "fox" in test.notices[0]


def test_a_test_folder_without_classes_is_left_out(tree):
    train, test = read_image_splits(tree("train/a/1.png", "train/b/1.png", "test/1.png"))
    assert test is None
    assert "test/" in train.notices[0]


@pytest.mark.parametrize(("above", "test"), [("", "test"), ("train/", "eval")])
def test_a_test_folder_is_never_a_class(tree, above, test):
    first, second = read_image_splits(tree(f"{above}a/1.png", f"{above}b/1.png", f"{test}/b/1.png"))
    assert (
        first.y.tolist(),
        second.y.tolist(),
    ) == (["a", "b"], ["b"])
    assert first.notices == ("The training folder has classes that the test folder lacks: a.",)


def test_train_can_be_a_class(tree):
    train, test = read_image_splits(tree("train/1.png", "car/1.png"))
    assert (train.classes, test) == (("car", "train"), None)


def test_a_folder_of_idx_files(tmp_path):
    for part in ("train", "t10k"):
        write_idx(tmp_path / f"{part}-images-idx3-ubyte.gz", np.full((2, 9, 9), 70, np.uint8), packed=True)
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte", np.uint8([4, 5]))
    assert read_image_splits(tmp_path)[1].x.shape == (2, 9, 9, 1)
    train, test = read_image_splits(tmp_path, size=(4, 6))
    assert (train.x.shape, test.x.shape, test.classes) == ((2, 4, 6, 1), (2, 4, 6, 1), (4, 5))


def test_the_default_size_is_the_typical_one_at_most_64(tree):
    tree("1.png", "2.png", size=(400, 300))
    data = read_images(tree("3.png", size=(20, 900), colour=(255, 0, 0)))
    assert data.x.shape == (3, 48, 64, 3)
    assert "48 high by 64 wide" in data.notices[0]
    assert read_images(tree(), size=(5, 7), channels=1).x[2].tolist() == [[[76]] * 7] * 5


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"size": (1, 2, 3)}, {"size": 2.5}, {"channels": 2}, {"schema": 1}]
)
def test_bad_options(tree, options):
    with pytest.raises(SpecError, match=next(iter(options))):
        read_images(tree("1.png"), **options)


def test_nothing_to_read(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(DataError, match="no pictures, only notes.txt"):
        read_images(tmp_path)
    with pytest.raises(FileError, match="absent"):
        read_images(tmp_path / "absent")


@pytest.mark.parametrize(
    ("module", "limit"), [(files, "MAX_FILES"), (folder, "MAX_CLASSES"), (binary, "MAX_BYTES")]
)
def test_limits(tree, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(DataError, match="limit"):
        read_images(tree("a/1.png", "b/1.png", "c/1.png"))
