from pathlib import Path

import numpy as np
import pytest
from idx_files import write_idx
from photos import photo
from PIL import Image

import lamella as lm

COLOURS = {"blue": (20, 20, 220), "green": (20, 220, 20), "red": (220, 20, 20)}


def paint(folder, names=COLOURS, count=10):
    rng = np.random.default_rng(len(folder))
    for name in names:
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            noise = rng.integers(-20, 20, (rng.integers(14, 20), 16, 3))
            picture = Image.fromarray((COLOURS[name.lower()] + noise).astype(np.uint8))
            picture.convert("RGBA" if number % 2 else "RGB").save(Path(folder, name, f"{number}.png"))


@pytest.fixture(scope="module")
def digits():
    return lm.datasets.digits()


def test_a_folder_for_each_class(lamella):
    paint("swatches")
    Path("swatches/.DS_Store").touch()
    Path("swatches/red/notes.txt").touch()
    trained = lamella("train swatches --epochs 20")
    assert "Skipped 2 hidden or stray" in trained.err and "3: 'blue', 'green', 'red'" in trained.err
    answers = lamella("predict swatches.lamella swatches/red/3.png swatches/blue")
    assert answers.column("prediction") == ["red"] + ["blue"] * 10
    assert [Path(file).as_posix() for file in answers.column("file")[:2]] == [
        "swatches/red/3.png",
        "swatches/blue/0.png",
    ]
    assert "Redrew" not in answers.err
    assert (
        lamella("encode swatches.lamella swatches").column("label") == np.repeat(list(COLOURS), 10).tolist()
    )


def test_classes_match_by_name_when_the_test_folder_lacks_one(lamella):
    paint("set/train")
    paint("set/test", ["green", "Red"], 3)
    trained = lamella("train set --spec small.toml --size 4x6 --json").json
    assert trained["data"]["shape"] == [4, 6, 3]
    others = (
        "evaluate set.lamella set",
        "evaluate set.lamella set/test",
        "train set/train --test set/test --spec small.toml",
    )
    for result in (trained, *(lamella(line, "--json").json for line in others)):
        assert (result["metrics"]["examples"], result["metrics"]["accuracy"]) == (6, 1)


def test_a_broken_picture_is_named(lamella):
    paint("swatches")
    Path("swatches/red/torn.png").write_bytes(b"\x89PNG")
    assert "torn.png" in lamella("train swatches", status=2).err


def test_pictures_without_classes_can_only_be_autoencoded(lamella):
    paint("swatches", ["red"], 20)
    assert "--task autoencode" in lamella("train swatches/red", status=2).err
    lamella("train swatches/red --task autoencode --size 4 --epochs 50")
    odd = np.full((4, 4, 3), COLOURS["red"], np.uint8)
    odd[1, 3] = 255
    Image.fromarray(odd).save("odd.png")
    (row,) = lamella("predict red.lamella odd.png").rows
    assert row["anomaly"] == "True" and row["worst_column"].startswith("pixel (")


def test_a_model_of_digits_reads_photos_with_no_flags(lamella, digits):
    layers = '{ type = "conv2d", filters = 8, kernel = 5, stride = 2 }, { type = "dense", units = 64 }'
    Path("conv.toml").write_text(f'layers = [{layers}, {{ type = "output" }}]')
    assert (
        lamella("train digits --spec conv.toml --epochs 3 --lr 0.005 --json").json["metrics"]["examples"]
        == 1000
    )
    test, rng = digits[1], np.random.default_rng(0)
    for row, scene in enumerate(["white", "squared"] * 5):
        photo(test.x[row, ..., 0], scene, rng).save(f"{row}.jpg")
    answers = lamella("predict digits.lamella", *(f"{row}.jpg" for row in range(10)))
    assert (answers.column("prediction", int) == test.y[:10]).sum() >= 8
    assert "Redrew 10 pictures" in answers.err


def test_mnist_by_name_comes_with_its_test_set(lamella, shared_data, monkeypatch):
    monkeypatch.setenv("LAMELLA_DATA", str(shared_data))
    result = lamella("train mnist --spec small.toml --epochs 1 --batch-size 256 --json").json
    assert result["data"]["split"] == {"train": 60000, "validation": 0, "test": 10000}
    assert result["metrics"]["accuracy"] > 0.85


def test_idx_npy_and_npz_give_the_same_model(lamella, digits):
    x, y = digits[0].x[:200, ..., 0], digits[0].y[:200].astype(np.uint8)
    Path("idx").mkdir()
    write_idx(Path("idx/train-images-idx3-ubyte.gz"), x, packed=True)
    write_idx(Path("idx/train-labels-idx1-ubyte.gz"), y, packed=True)
    np.save("x.npy", x)
    np.save("y.npy", y)
    np.savez("both.npz", x=x / 255, y=y)
    sources = ("idx", "idx/train-images-idx3-ubyte.gz", "x.npy --labels y.npy", "both.npz")
    first, *others = (
        lamella(f"train {source} --spec small.toml --epochs 2 --json").json for source in sources
    )
    assert [other["metrics"] for other in others] == [first["metrics"]] * 3
    assert lamella("evaluate idx.lamella x.npy --labels y.npy --json").json["training_share"] > 0.7


def test_a_model_that_never_learned_the_scale_of_pixels_does_not_guess(lamella, digits):
    x, y = digits[0].x[:300] / 255, digits[0].y[:300]
    net = lm.Network([lm.Output()])
    net.fit(x, y)
    net.save("bare.lamella")
    np.save("x.npy", x)
    Image.fromarray(digits[0].x[0, ..., 0]).save("digit.png")
    assert lamella("predict bare.lamella x.npy").column("prediction", int) == net.predict(x).tolist()
    for source in ("digit.png", "digits"):
        assert "how pixels were scaled" in lamella(f"predict bare.lamella {source}", status=2).err


def test_a_dl4j_model_needs_its_scale_stated(lamella, shared_data, digits):
    lenet = shared_data / "dl4j" / "hashiwa000_dl4j-work" / "convolution"
    np.savez("few.npz", x=digits[1].x[:50], y=digits[1].y[:50])
    files = (lenet.with_suffix(".json"), "few.npz", "--params", lenet.with_suffix(".bin"))
    assert "--scale" in lamella("evaluate", *files, status=2).err
    assert lamella("evaluate --scale 1/255 --json", *files).json["metrics"]["accuracy"] > 0.75


def test_a_dl4j_model_gets_its_colours_as_bgr_unless_told_otherwise(lamella):
    net = lm.Network([lm.GlobalAvgPool(), lm.Output(3)], input_shape=(8, 8, 3))
    net.set_params({"1.weight": np.eye(3)})
    net.save("channels.zip")
    Image.new("RGB", (8, 8), "red").save("red.png")
    for flags, brightest in (("", "2"), ("--channel-order bgr", "2"), ("--channel-order rgb", "0")):
        answers = lamella(f"predict channels.zip red.png --scale 1/255 {flags}")
        assert answers.column("prediction") == [brightest] and ("BGR" in answers.err) == (not flags)


def test_a_flat_model_of_a_square_of_pixels_takes_pictures(lamella, digits):
    x = digits[0].x[:100].reshape(100, 784)
    net = lm.Network([lm.Output()], preprocess=lm.Rescale(1 / 255))
    net.fit(x, digits[0].y[:100])
    net.save("flat.lamella")
    Image.fromarray(x[0].reshape(28, 28)).save("digit.png")
    assert lamella("predict flat.lamella digit.png").column("p(0)", float) == pytest.approx(
        net.output(x)[:1, 0], 1e-5
    )
