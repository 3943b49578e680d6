"""The files of the manual's examples: those of `lamella samples`, and made-up ones that stand for a user's own.

An example that names one of `MAKERS` finds it in its folder.
"""

import re
import zipfile
from functools import cache

import clips
import dl4j_recordings
import keras_files
import numpy as np
import pandas as pd
from onnx_graphs import RECORDED
from PIL import Image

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


def _penguins(random, rows=90):
    kind = np.arange(rows) % 3
    return {
        "species": np.array(["Adelie", "Chinstrap", "Gentoo"])[kind],
        "island": random.choice(["Biscoe", "Dream", "Torgersen"], rows),
        "bill_length_mm": random.normal(39 + 4 * kind, 2.5).round(1),
    }


@makes("penguins.csv")
def penguins(path):
    _write(path, _penguins(_random(path)))


@makes("new.csv")
def new_penguins(path):
    columns = _penguins(_random(path), 5)
    del columns["species"]
    _write(path, {"id": range(5), **columns})


@makes("penguins.lamella", "penguins.onnx")
def penguin_model(path):
    net = lm.Network([lm.Dense(8), lm.Output()])
    net.fit(lm.read_table(pd.DataFrame(_penguins(_random(path))), target="species"))
    net.save(path)


@makes("survey.csv")
def word_among_numbers(path):
    _write(path, {"size": [*range(10, 120, 10), "unknown"], "label": ["a", "b"] * 6})


@makes("orders.csv")
def ambiguous_dates(path):
    path.write_text("day,amount,label\n01/02/24,5,a\n03/04/24,6,b\n05/06/24,7,a\n")


@makes("notes.csv")
def long_row(path):
    path.write_text("size,place,label\n1,Oslo,a\n2,Paris, France,b\n3,Rome,b\n")


@makes("machines.csv")
def machines(path):
    heat, wear = _random(path).normal(size=(2, 300))
    _write(path, {"heat": heat, "wear": wear, "fault": np.where(heat + wear > 1.5, "yes", "no")})


@makes("sales/")
def shards_of_sales(path):
    random = _random(path)
    for place, year in enumerate((2023, 2024)):
        spent, visits = random.uniform(0, 100, (2, 150))
        columns = {"id": np.arange(150) + 150 * place, "spent": spent, "visits": visits}
        churned = np.where(spent + visits < 100, "yes", "no")
        _write(path / f"year={year}" / "part-0.parquet", columns | {"churned": churned})


def _daily(random, days):
    return pd.date_range("2024-01-01", periods=days), 15 + 5 * np.sin(np.arange(days)) + random.random(days)


@makes("daily-min-temperatures.csv")
def temperatures(path):
    _write(path, dict(zip(["Date", "Temp"], _daily(_random(path), 120), strict=True)))


def _sentences(path, count):
    words = ["the", "a", "and", "king", "queen", "man", "woman", "cat", "dog", "two", "three", "four"]
    return [" ".join(row) for row in _random(path).choice(words, (count, 12))]


@makes("corpus.txt")
def corpus(path):
    path.write_text("\n".join(_sentences(path, 100)))


@makes("articles.csv")
def articles(path):
    _write(path, {"title": [f"Article {number}" for number in range(30)], "text": _sentences(path, 30)})


@makes("glove.6B.50d.txt")
def glove(path):
    path.write_text("the 0.418 0.24968\nof 0.70853 0.57088\n")


@makes("gestures/")
def gestures(path):
    random = _random(path)
    for take in range(10):
        columns = {"person": f"p{take // 2}", "x": random.normal(size=6), "y": random.normal(size=6)}
        _write(path / ("wave", "tap")[take % 2] / f"{take}.csv", columns)


@makes("synthetic_control.txt", "charts.txt")
def control_charts(path):
    slopes = np.arange(600)[:, None] // 100
    np.savetxt(path, _random(path).normal(slopes * np.arange(8)), fmt="%.2f")


@makes("kinds.txt")
def kinds_of_chart(path):
    np.savetxt(path, np.arange(600) // 100, fmt="%d")


_digits = cache(lambda: lm.datasets.digits()[1])


@makes("photo.jpg", "seven.jpg", "digit.png", "another.png")
def picture(path, label=7, take=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(_digits().x[_digits().y == label][take, :, :, 0]).save(path)


@makes("pets", "photos/")
def pictures_by_class(path):
    for label, name in enumerate(["cat", "dog"]):
        for take in range(10):
            picture(path / name / f"{take}.png", label, take)


makes("lamps")(clips.lamps_folder)


@makes("parcels.csv")
def parcels(path):
    weight, distance = _random(path).uniform(1, 50, (2, 60)).round(1)
    _write(
        path, {"weight": weight, "distance": distance, "cost": weight * distance / 9, "days": distance**0.5}
    )


@makes("reviews.vec")
def reviews_vectors(path):
    path.write_text("2 4\nlovely 1 0 0 1\nawful 0 1 1 0\n")


@makes("split")
def pictures_in_two_parts(path):
    pictures_by_class(path / "train")
    pictures_by_class(path / "test")


@makes("new")
def pictures_without_labels(path):
    picture(path / "first.png")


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
