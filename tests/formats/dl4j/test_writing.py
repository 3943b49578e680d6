"""Writing for DL4J, checked through the reader. tests/dl4j-java/check_live.py has DL4J itself check it."""

import json
import zipfile

import numpy as np
import pytest
from dl4j_exports import EXPORTS, save, trained
from dl4j_recordings import TOLERANCE, Recording, load, rewritten

import lamella as lm
from lamella.errors import LamellaWarning, ModelFileError
from lamella.formats.dl4j.arrays import read_vector
from lamella.nn import layers
from lamella.nn.preprocessing import Quantiles
from lamella.nn.schedules import OneCycle


def _outputs(net, x):
    outputs = net.output(x)
    return np.concatenate(list(outputs.values()), axis=1) if isinstance(outputs, dict) else outputs


@pytest.mark.parametrize("name", EXPORTS)
def test_what_is_written_gives_the_same_outputs_and_trains_on_alike(name, tmp_path):
    net, x, y = trained(name)
    x, y = (part if len(part) > 1 else part[0] for part in (x, y))
    save(net, tmp_path / "model.zip")
    back = lm.load(tmp_path / "model.zip")
    np.testing.assert_allclose(_outputs(back, x), _outputs(net, x), **TOLERANCE)
    if EXPORTS[name].trains:
        np.testing.assert_allclose(
            back.fit(x, y, epochs=3).scores, net.fit(x, y, epochs=3).scores, **TOLERANCE
        )


@pytest.mark.parametrize(
    "name", ["updater-per-layer", "separable", "graves-lstm", "bidirectional-concat", "deconvolution"]
)
def test_a_model_from_dl4j_is_written_back_number_for_number(recorded, name, tmp_path):
    load(recorded(name), input_shape=Recording(recorded(name)).x[0].shape[1:])[0].save(tmp_path / "model.zip")
    theirs, ours = zipfile.ZipFile(recorded(name)), zipfile.ZipFile(tmp_path / "model.zip")
    for member in ("coefficients.bin", "updaterState.bin"):
        np.testing.assert_array_equal(
            *(read_vector(archive.read(member), member) for archive in (ours, theirs))
        )
    kinds = [
        [conf["layer"]["@class"] for conf in json.loads(archive.read("configuration.json"))["confs"]]
        for archive in (ours, theirs)
    ]
    assert kinds[0] == kinds[1]


def test_a_table_model_keeps_its_normaliser_classes_and_columns(tmp_path):
    iris = lm.datasets.iris()
    net = lm.Network([lm.Dense(4), lm.Output()])
    net.fit(iris, epochs=2)
    net.save(tmp_path / "iris.zip")
    assert lm.load(tmp_path / "iris.zip").predict(iris).tolist() == net.predict(iris).tolist()
    resaved_by_dl4j = lm.load(rewritten(tmp_path / "iris.zip", tmp_path / "bare.zip", lamella=None))
    np.testing.assert_allclose(resaved_by_dl4j.output(iris.x), net.output(iris.x), **TOLERANCE)


def test_a_constant_column_still_counts_for_nothing(tmp_path):
    net = lm.Network([lm.Output(2)], preprocess=lm.MinMax(-1, 1))
    net.fit([[1, 5], [2, 5], [4, 5]], [0, 1, 1])
    net.save(tmp_path / "model.zip")
    np.testing.assert_allclose(
        lm.load(tmp_path / "model.zip").output([[3, 9]]), net.output([[3, 5]]), **TOLERANCE
    )


def test_an_autoencoder_answers_in_its_inputs_units(tmp_path):
    x = lm.datasets.iris().x
    net = lm.Network([lm.Dense(2, "tanh"), lm.Output(4, "mse", "tanh")], preprocess=lm.MinMax(-1, 1))
    net.fit(x, x)
    net.save(tmp_path / "model.zip")
    np.testing.assert_allclose(lm.load(tmp_path / "model.zip").predict(x), net.predict(x), **TOLERANCE)


def test_what_only_trains_differently_is_one_notice(tmp_path):
    body = [layers.Augment(), lm.Conv2D(2, 2), lm.Output(3, label_smoothing=0.1)]
    net = lm.Network(body, input_shape=(4, 4, 1), updater=lm.Adam(OneCycle(0.01)))
    with pytest.warns(LamellaWarning, match="Augment.*OneCycle.*label_smoothing") as caught:
        net.save(tmp_path / "model.zip")
    assert len(caught) == 1


class Doubled(lm.Dense):
    def lower(self, x, scope):
        return super().lower(x, scope) * 2


@pytest.mark.parametrize(
    ("body", "shape", "message"),
    [
        ([layers.GRU(2)], (5, 3), r"Layer 0 \(GRU\)"),
        ([layers.Bidirectional(layers.GRU(2))], (5, 3), "no GRU"),
        ([layers.BatchNorm()], (None, 3), "batch norm over a sequence"),
        ([layers.LayerNorm()], (3,), "LayerNorm"),
        ([lm.Dense(2, "gelu")], (3,), "approximations of gelu"),
        ([Doubled(2)], (3,), "Doubled"),
        ([layers.MaxPool1D(3, 2, "same"), layers.LastStep()], (5, 3), "MaxPool1D.*padding"),
        ([layers.Reshape((2, 2, 2))], (8,), "Reshape.*another order"),
        ([layers.Flatten(), layers.SelectColumns((1, 2))], (2, 2, 2), "Flatten in another order"),
    ],
)
def test_what_dl4j_cannot_express_is_refused_by_name_and_nothing_is_written(body, shape, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        lm.Network([*body, lm.Output(2)], input_shape=shape).save(tmp_path / "model.zip")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("cells", "preprocess", "message"), [("ab", None, "one-hot"), ("12", Quantiles(), "Quantiles")]
)
def test_preprocessing_that_dl4j_lacks_is_refused(cells, preprocess, message, tmp_path):
    rows = [f"{cells[row % 2]},{row / 7},{'yn'[row % 3 > 0]}" for row in range(30)]
    (tmp_path / "rows.csv").write_text("\n".join(["kind,size,label", *rows]))
    net = lm.Network([lm.Output()], preprocess=preprocess)
    net.fit(lm.read_table(tmp_path / "rows.csv"))
    with pytest.raises(ModelFileError, match=message):
        net.save(tmp_path / "model.zip")


@pytest.mark.parametrize("units", [None, 2])
def test_an_imported_models_raw_scores_are_written(units, tmp_path):
    net, x = lm.Network([lm.Dense(3), lm.Scores(units)], input_shape=4), np.eye(4)
    net.save(tmp_path / "model.zip")
    np.testing.assert_allclose(lm.load(tmp_path / "model.zip").output(x), net.output(x), **TOLERANCE)
