"""Each example runs as a user would run it, and meets the figure that it states."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import lamella as lm

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs an example in an empty folder, and gives its variables. `epochs` cuts a long one short."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments, epochs=None):
        if epochs:
            fit = lm.Network.fit
            monkeypatch.setattr(
                lm.Network, "fit", lambda *given, **own: fit(*given, **own | {"epochs": epochs})
            )
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(EXAMPLES / f"{name}.py", run_name="__main__")

    return run


@pytest.fixture
def mnist(monkeypatch, shared_data):
    monkeypatch.setenv("LAMELLA_DATA", str(shared_data))
    return shared_data / "mnist"


def assert_spec_file_matches(name, net, **known):
    """`known` is what the script declares and the spec file leaves to the data."""

    def essentials(spec):
        *hidden, output = spec["layers"]
        return spec | {"layers": [*hidden, output | {"units": None}], "fit": None}

    from_file = lm.Network.from_spec(EXAMPLES / "specs" / f"{name}.toml")
    assert essentials(from_file.spec | known) == essentials(net.spec)


@pytest.mark.parametrize(("epochs", "least"), [(1, 0.90), pytest.param(None, 0.97, marks=pytest.mark.slow)])
def test_mnist_mlp(run, mnist, epochs, least):
    result = run("mnist_mlp", epochs=epochs)
    assert result["evaluation"].accuracy >= least
    assert_spec_file_matches("mnist_mlp", result["net"])


def test_lenet_scores_the_same_in_a_new_process(run, mnist):
    result = run("lenet_save_load")
    assert result["evaluation"].accuracy >= 0.90
    assert (result["net"].step, sum(array.size for array in result["net"].params.values())) == (40, 431_080)
    again = [sys.executable, "-X", "utf8", EXAMPLES / "lenet_save_load.py", "lenet.lamella"]
    assert subprocess.check_output(again, encoding="utf-8") == f"{result['evaluation']}\n"
    assert_spec_file_matches("lenet_save_load", result["net"])


@pytest.mark.parametrize(("epochs", "least"), [(1, 0.85), pytest.param(None, 0.94, marks=pytest.mark.slow)])
def test_mnist_shallow(run, mnist, epochs, least):
    result = run("mnist_shallow", mnist, epochs=epochs)
    assert result["history"].scores[0] > 100
    assert result["evaluation"].accuracy >= least
    assert_spec_file_matches(
        "mnist_shallow", result["net"], preprocess={"type": "rescale", "factor": 1 / 255}
    )


def test_iris_autoencoder(run):
    result = run("iris_autoencoder")
    assert result["evaluation"].mse <= 0.06
    assert cross_val_score(KNeighborsClassifier(5), result["codes"], result["iris"].y).mean() >= 0.9
    with Image.open("iris.png") as picture:
        assert picture.width > 500
    assert_spec_file_matches("iris_autoencoder", result["net"])


def test_iris_csv(run, shared_data):
    result = run("iris_csv", shared_data / "tables" / "iris.txt")
    assert result["evaluation"].accuracy >= 0.90
    assert_spec_file_matches("iris_csv", result["net"])


def test_synthetic_control(run, shared_data):
    result = run("synthetic_control", shared_data / "series" / "synthetic_control.txt")
    assert result["evaluation"].accuracy >= 0.95


def test_temperatures(run, shared_data):
    path = shared_data / "series" / "daily-min-temperatures.csv"
    result = run("temperatures", path)
    held_out = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)[-len(result["test"]) - 1 :]
    assert result["evaluation"].rmse < 0.9 * np.sqrt(np.mean(np.diff(held_out) ** 2))


def test_odd_digits(run):
    assert run("odd_digits")["found"] >= 5  # Chance would find 0.2.


def test_transfer_digits(run):
    result = run("transfer_digits")
    adapted, known = result["adapted"], result["known"]
    assert adapted.classes == (5, 6, 7, 8, 9)
    assert adapted.evaluate(result["unseen"]).accuracy >= 0.87
    np.testing.assert_array_equal(adapted.params["0.weight"], known.params["0.weight"])


@pytest.mark.parametrize(
    ("clips", "epochs", "least"), [(3, 1, 0), pytest.param(500, None, 0.90, marks=pytest.mark.slow)]
)
def test_video_shapes(run, clips, epochs, least):
    result = run("video_shapes", clips, epochs=epochs)
    assert result["train"].shape[1:] == (150, 130, 130, 3) and result["evaluation"].accuracy >= least
    assert sum(array.size for array in result["net"].params.values()) == 56_694


@pytest.mark.slow
@pytest.mark.parametrize("name", ["text_generator", "text_transformer"])
def test_writing_text(run, name):
    result = run(name)
    # The text differs between Python's versions, so the yardstick is the best guess from one character.
    pairs, passages = np.zeros((128, 128)), result["passages"]
    np.add.at(pairs, (passages[:, :-1], passages[:, 1:]), 1)
    assert result["history"].validation[-1]["accuracy"] >= 1.5 * pairs.max(axis=1).sum() / pairs.sum()
    assert len(result["written"]) > 600


@pytest.mark.slow
def test_mnist_99_over_five_seeds(mnist):
    recipe, (train, test) = runpy.run_path(EXAMPLES / "mnist_99.py"), lm.datasets.mnist()
    nets = [recipe["network"](seed) for seed in range(5)]
    for net in nets:
        net.fit(train[: recipe["ROWS"]], batch_size=recipe["BATCH_SIZE"])
    assert np.mean([net.evaluate(test).accuracy for net in nets]) >= 0.99


@pytest.mark.slow
def test_mnist_994(run, mnist):
    assert run("mnist_994")["evaluation"].accuracy >= 0.994
