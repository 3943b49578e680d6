"""A second reader of model files, which follows docs/model-file.md with NumPy in float64 and imports no Lamella.

It knows the commonest layers, and the spellings of the tables in tests/formats/version1.
"""

import csv
import json
import math
import zipfile
from datetime import UTC, datetime

import numpy as np
import safetensors.numpy
from numpy.lib.stride_tricks import sliding_window_view

DAY = 86_400
CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
FUNCTIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
}


class PlainModel:
    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.manifest = json.loads(archive.read("model.json"))
            members = [archive.read(f"{name}.safetensors") for name in ("weights", "statistics")]
        self.arrays = {
            k: x.astype(float) for data in members for k, x in safetensors.numpy.load(data).items()
        }
        (self.input,), (self.head,) = self.manifest["inputs"], self.manifest["outputs"]

    def examples(self, path):
        """The raw input that a table gives: a row, a sequence or a window for each example."""
        schema = self.input["schema"]
        steps = schema["steps"] or {"type": None}
        unused = None if steps["type"] == "windows" else schema["target"]
        columns = [column for column in schema["columns"] if column["name"] != unused]
        with path.open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        x = np.array(
            [
                [n for c in columns for n in _features(c, row[c["name"]], schema.get("edition", 1))]
                for row in rows
            ],
            np.float32,
        )
        if steps["type"] == "sequences":
            ids = np.array([row[steps["id"]] for row in rows])
            return [x[ids == one] for one in dict.fromkeys(ids)]
        if steps["type"] == "windows":
            return [x[start : start + steps["window"]] for start in range(len(x) - steps["window"] + 1)]
        return list(x)

    def output(self, example):
        """The last layer's values for one example."""
        values = {"input": _encoded(self.input["encoding"], np.asarray(example, float))}
        for position, layer in enumerate(self.manifest["network"]["layers"]):
            key, reads = layer["name"] or str(position), layer["inputs"] or list(values)[-1]
            own = {name.partition(".")[2]: x for name, x in self.arrays.items() if name.startswith(f"{key}.")}
            sources = [values[name] for name in ([reads] if isinstance(reads, str) else reads)]
            values[key] = _layer(layer, own, *sources)
        y, trend = values[self.head["name"]], self.head.get("trend")
        if trend:
            y = y + np.nan_to_num(float(example[trend["column"]]) - trend["centre"]) * np.array(
                trend["slopes"]
            )
        return y

    def answer(self, example):
        """A class, or numbers in their own units."""
        y, head = self.output(example), self.head
        if head["task"] == "values":
            y = (y - head["scaling"]["offset"]) / head["scaling"]["scale"] + head["scaling"]["shift"]
            return y if head.get("floor") is None else np.maximum(y, head["floor"])
        if head["threshold"] is None:
            return head["classes"][y.argmax()]
        positive = head["classes"].index(head["positive"])
        return head["classes"][positive if y[positive] >= head["threshold"] else 1 - positive]


def _features(column, text, edition):
    kind, categories = column["kind"], column["categories"]
    if kind == "number" and column["unit"] in ("m:ss", "h:mm"):
        fields = (text or "nan").split(":") + ["0"] * (column["unit"] == "h:mm" and text.count(":") == 1)
        return [sum(float(n) * 60**at for at, n in enumerate(reversed(fields))) - column["offset"]]
    if kind == "number":
        return [float(text.replace(column["unit"], "") or "nan") - column["offset"]]
    if kind in ("category", "boolean"):
        return [categories.index(text) if text in categories else -1 if text else np.nan]
    if kind != "date":
        return []
    seconds = np.nan
    if text:
        moment = datetime.fromisoformat(text)
        seconds = (moment if moment.tzinfo and edition == 1 else moment.replace(tzinfo=UTC)).timestamp()
    angles = [2 * np.pi * seconds / CYCLES[part] for part in column["parts"] if part != "trend"]
    trend = [(seconds - column["offset"]) / DAY] * ("trend" in column["parts"])
    return trend + [wave(angle) for angle in angles for wave in (np.sin, np.cos)]


def _encoded(encoding, x):
    raw = x if encoding["numbers"] is None else x[..., encoding["numbers"]]
    raw = raw if encoding["fills"] is None else np.where(np.isnan(raw), encoding["fills"], raw)
    scaling = encoding["scaling"] or {"shift": 0, "scale": 1, "offset": 0}
    numbers = (raw - scaling["shift"]) * scaling["scale"] + scaling["offset"]
    if encoding["soft_limit"]:
        numbers = numbers / np.sqrt(1 + (numbers / encoding["soft_limit"]) ** 2)
    more = [np.clip((raw[..., which] - low) / (high - low), 0, 1) for which, low, high in encoding["bins"]]
    more += [np.isnan(x[..., column]) for column in encoding["flagged"]]
    more += [x[..., column] == code for column, code in encoding["categories"]]
    more += [np.nan_to_num(x[..., column], nan=-1) for column in encoding.get("embedded", ())]
    return np.concatenate([numbers, *(np.asarray(part)[..., None] for part in more)], -1)


def _layer(layer, own, x, *others):
    kind = layer["type"]
    usual = "softmax" if layer.get("loss") == "cross_entropy" else "identity"
    activation = FUNCTIONS[layer.get("activation") or usual]
    if kind in ("dense", "output"):
        return activation(x.ravel() @ own["weight"] + own["bias"])
    if kind == "batch_norm":
        normal = (x - own["mean"]) / np.sqrt(own["variance"] + layer["eps"])
        return activation(normal * own["gamma"] + own["beta"])
    if kind == "conv2d":
        patches = sliding_window_view(x, own["weight"].shape[:2], (0, 1))
        return activation(np.einsum("yxihw,hwio->yxo", patches, own["weight"]) + own["bias"])
    if kind == "max_pool2d":
        size = layer["size"]
        return sliding_window_view(x, (size, size), (0, 1))[::size, ::size].max((3, 4))
    if kind == "lstm":
        hidden, cell, sigmoid = np.zeros(layer["units"]), 0, FUNCTIONS["sigmoid"]
        for step in x:
            i, f, o, g = np.split(step @ own["weight"] + hidden @ own["recurrent"] + own["bias"], 4)
            cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
            hidden = sigmoid(o) * np.tanh(cell)
        return hidden
    assert kind in ("average", "dropout", "augment", "loss"), kind
    return activation(np.mean([x, *others], 0))
