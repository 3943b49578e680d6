"""The files of the manual's examples: those of `lamella samples`, and made-up ones that stand for a user's own.

An example that names one of `MAKERS` finds it in its folder.
"""

import re
import zipfile

import dl4j_recordings
import keras_files
import numpy as np
import pandas as pd
from onnx_graphs import RECORDED

import lamella as lm
from lamella.data.samples import SAMPLES

MAKERS = {name: sample.write for name, sample in SAMPLES.items()}


def makes(*names):
    """Registers a function that writes a file or folder at the path that it is given."""

    def register(maker):
        MAKERS.update(dict.fromkeys(names, maker))
        return maker

    return register


def named_in(text):
    """The files that a sample names."""
    return [
        name
        for name in MAKERS
        if re.search(rf"""[\s"'=]{re.escape(name)}(?![.-]){"" if "/" in name else "[^A-Za-z_]"}""", text)
    ]


def _random(path):
    return np.random.default_rng(list(path.name.encode()))


def _write(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(columns)
    table.to_parquet(path) if path.suffix == ".parquet" else table.to_csv(
        path, index=False, float_format="%.2f"
    )


@makes("survey.csv")
def word_among_numbers(path):
    _write(path, {"size": [*range(10, 120, 10), "unknown"], "label": ["a", "b"] * 6})


@makes("orders.csv")
def ambiguous_dates(path):
    path.write_text("day,amount,label\n01/02/24,5,a\n03/04/24,6,b\n05/06/24,7,a\n")


@makes("notes.csv")
def long_row(path):
    path.write_text("size,place,label\n1,Oslo,a\n2,Paris, France,b\n3,Rome,b\n")


@makes("sales/")
def shards_of_sales(path):
    random = _random(path)
    for place, year in enumerate((2023, 2024)):
        spent, visits = random.uniform(0, 100, (2, 150))
        columns = {"id": np.arange(150) + 150 * place, "spent": spent, "visits": visits}
        churned = np.where(spent + visits < 100, "yes", "no")
        _write(path / f"year={year}" / "part-0.parquet", columns | {"churned": churned})


makes("photo.jpg", "digit.png")(SAMPLES["note.jpg"].write)


@makes("trained.lamella", "run.lamella")
def iris_model(path):
    net = lm.Network([lm.Dense(8), lm.Output()], preprocess=lm.Standardize())
    net.fit(lm.datasets.iris())
    net.save(path)


def _dl4j_members(path, features, classes):
    """What DL4J itself would have saved of a small network, by the member's name."""
    net = lm.Network([lm.Dense(8), lm.Output(classes)], preprocess=lm.Standardize())
    net.fit(_random(path).random((classes, features)), range(classes))
    net.save(path.with_name("whole.zip"))
    with zipfile.ZipFile(path.with_name("whole.zip")) as file:
        return {name: file.read(name) for name in file.namelist()}


@makes("lenet.onnx")
def pytorch_export(path):
    path.write_bytes((RECORDED / "lenet.script.onnx").read_bytes())


@makes("scores.keras", "scores.json", "scores.weights.h5")
def keras_model(path):
    path.write_bytes(keras_files.content("3.16.0/" + path.name.replace("scores", "mlp")))


@makes("model.zip", "iris.zip")
def dl4j_model(path):
    members = _dl4j_members(path, *((4, 3) if path.stem == "iris" else (784, 10)))
    with zipfile.ZipFile(path, "w") as file:
        for name in ("configuration.json", "coefficients.bin"):
            file.writestr(name, members[name])


@makes("conf.json", "coefficients.bin")
def dl4j_part(path):
    path.write_bytes(_dl4j_members(path, 784, 10)[path.name.replace("conf.", "configuration.")])


@makes("iris.csv")
def iris_table(path):
    iris = lm.datasets.iris()
    pd.DataFrame(iris.x).add_prefix("size").assign(label=iris.y).to_csv(path, index=False)


@makes("conf.yaml")
def dl4j_configuration(path):
    with zipfile.ZipFile(dl4j_recordings.RECORDED / "1.0.0-M2.1" / "written-dense.zip") as file:
        path.write_bytes(file.read("yaml"))


@makes("normalizer.bin")
def dl4j_normalizer(path):
    path.write_bytes(_dl4j_members(path, 4, 3)[path.name])
