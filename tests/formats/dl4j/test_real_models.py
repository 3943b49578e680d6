"""Models that people and DL4J's own tests saved, from 0.4-rc3 to 1.0.0-beta7."""

import csv
import functools
import zipfile

import numpy as np
import pytest
from dl4j_recordings import TOLERANCE, load, read_array, rewritten

import lamella as lm
from lamella.errors import ModelFileError, SpecError
from lamella.formats.dl4j.arrays import array_bytes

UNTRAINED = "Model_RANDOM_INIT_UNTRAINED.zip"


def test_every_model_loads_whole_or_is_refused_by_name(models):
    with (models / "INDEX.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["network_kind"] != "not a model"]
    assert len(rows) > 50
    for row in rows:
        path = models / row["path"]
        if "CustomLayer" in row["layer_types"].split(","):
            with pytest.raises(ModelFileError, match="CustomLayer"):
                lm.load(path)
            continue
        options = {"params": path.with_suffix(".bin")} if path.suffix == ".json" else {}
        net, notices = load(path, **options, input_shape=(28, 28, 1) if "SyntheticCNN" in path.name else None)
        count = sum(array.size for array in net.params.values())
        assert count == (274_976 if "Vae" in path.name else int(row["parameters"])), path
        assert len(notices) <= 1
        has_state = bool(net.saved().moments) or "momentum starts afresh" in "".join(notices)
        assert has_state == ("updaterState.bin" in row["zip_members"]), path
        shape = [size or 9 for size in net.blueprint.inputs[0].shape]
        outputs = net.output(np.full((1, *shape), 0.5))
        assert all(
            np.isfinite(one).all() for one in (outputs.values() if isinstance(outputs, dict) else [outputs])
        )


@pytest.mark.parametrize(
    ("name", "release"),
    [
        *(("GravesLSTMCharModelingExample", release) for release in ("100a", "100b3", "100b6")),
        *(("VaeMNISTAnomaly", release) for release in ("100a", "100b6")),
        ("SyntheticBidirectionalRNNGraph", "100b6"),
        ("SyntheticCNN", "100b6"),
    ],
)
def test_recorded_outputs(resources, name, release):
    x, expected = (
        read_array(resources / release / f"{name}_{part}_{release}.bin") for part in ("Input", "Output")
    )
    net, _ = load(resources / release / f"{name}_{release}.bin", input_shape=x.shape[1:])
    np.testing.assert_allclose(net.output(x), expected, **TOLERANCE)


def test_recorded_outputs_with_upsampling(resources):
    folder = resources / "100a" / "upsampling"
    output = lm.load(folder / "net.bin").output(read_array(folder / "in.bin"))
    np.testing.assert_allclose(output, read_array(folder / "out.bin"), **TOLERANCE)


def test_the_lenet_of_2016_gives_its_authors_confusion_matrix(models, shared_data):
    path = models / "hashiwa000_dl4j-work" / "convolution.json"
    with pytest.raises(ModelFileError, match="--params"):
        lm.load(path)
    with pytest.raises(ModelFileError, match="DL4J array"):
        lm.load(path.with_suffix(".bin"))
    net, _ = load(path, params=path.with_suffix(".bin"))
    train, _ = lm.datasets.mnist(shared_data / "mnist")
    rows = np.flatnonzero(np.arange(2000) % 500 >= 400)
    confusion = net.evaluate(train.x[rows] > 30, train.y[rows]).confusion
    np.testing.assert_array_equal(confusion, np.loadtxt(path.with_suffix(".confusion.tsv")))


def _curve(folder):
    return np.loadtxt(folder / "trainingCurve.csv", delimiter=",")


@pytest.mark.parametrize(
    ("case", "run", "batch"), [("MLPMoon", "moon", 32), ("MLPMnist", "mlp", 16), ("LenetMnist", "lenet", 16)]
)
def test_training_on_follows_the_recorded_scores(resources, shared_data, case, run, batch):
    folder, data = resources / "integration" / case, np.load(shared_data / "runs" / f"{run}.npz")
    net = lm.load(folder / UNTRAINED)
    for name, array in net.params.items():
        np.testing.assert_array_equal(array, data[f"initial/{name}"])
    scores = net.fit(data["x"], data["y"], batch_size=batch, shuffle=False).scores
    np.testing.assert_allclose(scores, _curve(folder), **TOLERANCE)


@pytest.mark.parametrize(("case", "mean", "deviation"), [(1, 28.97978, 10.49871), (2, -5.11493, 65.23713)])
def test_recurrent_models_follow_the_recorded_outputs_and_scores(resources, case, mean, deviation):
    folder = resources / "integration" / f"RnnCsvSequenceClassification{case}"
    curve, net = _curve(folder), lm.load(folder / UNTRAINED)
    with zipfile.ZipFile(resources / "integration" / "data" / "uci_seq.zip") as archive:

        def read(part, count):
            return np.array([archive.read(f"{part}/{row}.csv").split() for row in range(count)], float)

        train = (read("train/features", 101) - mean) / deviation
        labels = read("train/labels", 101).ravel().astype(int)
    np.testing.assert_allclose(
        net.output(train[:10]), read_array(folder / "predictions/output_0_0.bin"), **TOLERANCE
    )
    np.testing.assert_allclose(
        net.fit(train, labels, batch_size=10, shuffle=False).scores, curve, **TOLERANCE
    )


@pytest.mark.parametrize("release", ["050", "060", "071", "080"])
def test_old_layouts_of_parameters_and_state(resources, release):
    """In these files both count 1, 2, 3 and so on."""

    def saved(name):
        return load(resources / release / f"{release}_ModelSerializer_Regression_{name}.zip")[0].saved()

    mlp, cnn = saved("MLP_1"), saved("CNN_1")
    for array in (mlp.params["0.weight"], saved("MLP_2").moments["1.weight:square"]):
        np.testing.assert_array_equal(array, [[1, 4, 7, 10], [2, 5, 8, 11], [3, 6, 9, 12]])
    assert mlp.blueprint.spec.updater == lm.Nesterovs(0.15, 0.9)
    np.testing.assert_array_equal(cnn.params["0.bias"], [1, 2, 3])
    np.testing.assert_array_equal(cnn.moments["0.weight:square"][:, :, 1, 0], [[8, 9], [10, 11]])
    spec = saved("MLP_2").blueprint.spec
    assert (spec.l1, spec.l2, spec.layers[0].rate) == (0.1, 0.2, 0.4)


def test_old_adam_keeps_each_arrays_moments_together(resources, edited):
    def adam_for_half_the_parameters(top):
        top["confs"][0]["layer"]["dense"] |= {"updater": "ADAM", "adamMeanDecay": 0.9, "adamVarDecay": 0.99}
        top["confs"][1]["layer"]["output"] |= {"updater": "SGD"}

    path = edited(
        resources / "080" / "080_ModelSerializer_Regression_MLP_1.zip", adam_for_half_the_parameters
    )
    state = array_bytes(np.arange(32.0)[None])
    moments = load(rewritten(path, path.with_name("adam.zip"), updaterState=state))[0].saved().moments
    firsts = [moments[f"0.{name}"].flat[0] for name in ("weight:square", "bias:square")]
    assert firsts == [12, 28]


def test_training_on_does_not_spoil_a_model_whose_momentum_was_of_summed_gradients(models):
    net, _ = load(models / "braeunlich_anagnostes" / "model_mnist.zip", scale=1 / 255)
    train, test = lm.datasets.digits()
    net.fit(train[:640], batch_size=64)
    assert net.evaluate(test[:500]).accuracy > 0.975


def test_up_to_0_9_max_pooling_takes_its_padding_for_zeros(resources):
    net, _ = load(resources / "080" / "080_ModelSerializer_Regression_CNN_1.zip")
    net.set_params({"0.weight": np.zeros((2, 2, 3, 3)), "0.bias": np.full(3, -20)})
    pooled = net.activations(np.zeros((1, 26, 26, 3)), -2)[0, ..., 0]
    np.testing.assert_allclose(pooled, np.pad(np.full((25, 25), -1), (0, 1)), atol=1e-6)


def test_a_size_that_is_not_stated_is_inferred_aloud_or_asked_for(resources):
    net, (notice,) = load(resources / "050" / "050_ModelSerializer_Regression_CNN_1.zip")
    assert net.blueprint.inputs[0].shape == (28, 28, 3)
    assert "taken to be 28 by 28" in notice
    path = resources / "100b6" / "SyntheticCNN_100b6.bin"
    with pytest.raises(ModelFileError, match=r"Give input_shape.*\(height, width, 1\)"):
        lm.load(path)
    with pytest.raises(SpecError, match="channels last"):
        lm.load(path, input_shape=(1, 28, 28))


def test_a_residual_graph_with_batch_norm_never_loses_at_noughts_and_crosses(models):
    """It has no recorded outputs, but was trained to play perfectly, which a wrong reading would not."""
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
    positions = {}

    @functools.cache
    def worth(mine, theirs):
        """Of a position, to the player whose turn it is."""
        if any(theirs.issuperset(line) for line in lines):
            return -1
        moves = {cell: -worth(theirs, mine | {cell}) for cell in range(9) if cell not in mine | theirs}
        if moves:
            positions[mine, theirs] = moves
        return max(moves.values(), default=0)

    worth(frozenset(), frozenset())
    boards = np.zeros((len(positions), 9, 3), np.float32)
    for board, (mine, theirs) in zip(boards, positions, strict=True):
        first = len(mine) == len(theirs)
        board[:, 0] = 1 if first else -1
        board[list(mine), 1 if first else 2] = board[list(theirs), 2 if first else 1] = 1
    net = lm.load(models / "evolutionsoftswiss_alpha-zero-learning" / "TicTacToePerfectResidualNet.bin")
    policies = net.output(boards.reshape(-1, 3, 3, 3))
    best = [
        moves[max(moves, key=policy.__getitem__)] == max(moves.values())
        for moves, policy in zip(positions.values(), policies, strict=True)
    ]
    assert np.mean(best) == 1
