"""Stored models with the kinds of input and the layers that came after the first release, and how they were made.

`python tests/later_models.py` writes those that are absent. One that is there is never written again.
"""

import json
from pathlib import Path

import numpy as np
from reviews import reviews, with_price

import lamella as lm

FOLDER = Path(__file__).parent / "formats" / "version1" / "later"

TEXTS = ["A lovely dress, really", "The box was BROKEN!", "", "好吃 😀 unheard-of"]
ROWS = [{"text": text, "price": 20.0 * at, "shop": "north"} for at, text in enumerate(TEXTS)]
SMALL = {"type": "dense", "units": 4}
WORDS = [
    {"type": "embedding", "vocabulary": 40, "units": 8},
    {"type": "position_embedding"},
    {"type": "transformer_block", "heads": 2},
    "global_avg_pool",
    "output",
]
BAG = [{"type": "embedding_bag", "vocabulary": 40, "units": 4, "combine": "mean"}, "output"]
BOTH = [
    {"type": "input", "name": "columns"},
    SMALL | {"name": "a"},
    {"type": "input", "name": "text"},
    SMALL | {"name": "b"},
    {"type": "concat", "inputs": ["a", "b"]},
    "output",
]
DAYS = np.arange("2023-01-01", "2024-07-01", dtype="datetime64[D]")
SALES = {"day": DAYS, "offer": (OFFERS := 1.0 * (np.arange(len(DAYS)) ** 2 % 11 < 2))}
SALES["sold"] = (20 + DAYS.astype(int) % 7 + np.sin(np.arange(len(DAYS)) ** 2.0)) * (1 + OFFERS)
FORECAST = {
    "type": "forecast",
    "horizon": 3,
    "target": 5,
    "seasons": [7],
    "calendar": [2, 3],
    "ahead": [6],
    "units": 4,
}
LATEST = {name: values[-25:] for name, values in SALES.items()}
LATEST["sold"] = np.append(LATEST["sold"][:-3], [np.nan] * 3)

CLAIMS = {"age": (AGES := np.arange(400) * 37 % 400 / 5), "size": np.sin(np.arange(400) ** 2.0)}
CLAIMS["paid"] = np.exp(4 * (AGES > 70.1) + CLAIMS["size"])


def _table():
    """The default network for a skewed amount, made small."""
    data = lm.read_table(CLAIMS, target="paid")
    spec = lm.defaults.recipe(data) | {"ensemble": 2}
    spec["layers"] = [own | SMALL if own["type"] == "dense" else own for own in spec["layers"]]
    return lm.defaults.train_spec(spec, data).network


def _forecaster(**settings):
    layers = [FORECAST | settings, {"type": "loss", "loss": "mae", "scale_target": True}]
    return _trained(
        SALES, layers, target="sold", window=17, horizon=3, known="offer", kinds={"offer": "number"}
    )


def _trained(data, layers=None, **settings):
    spec = layers and {"layers": layers, "fit": {"epochs": 3}}
    return lm.workflows.train(data, spec=spec, threads=1, **settings).network


MODELS = {
    "text": (lambda: _trained(reviews(60)), TEXTS),
    "words": (lambda: _trained(reviews(60), WORDS), TEXTS),
    "bag": (lambda: _trained(reviews(60), BAG), TEXTS),
    "mixed": (lambda: _trained(with_price(60), BOTH), ROWS),
    "tags": (
        lambda: _trained(with_price(60) | {"label": ["a;b", "b", ""] * 20}, tags=";", drop=["price", "shop"]),
        TEXTS,
    ),
    "forecast": (_forecaster, LATEST),
    "linear_forecast": (
        lambda: _trained(
            SALES, target="sold", window=17, horizon=3, known="offer", kinds={"offer": "number"}
        ),
        LATEST,
    ),
    "table": (_table, [{"age": age, "size": 0.3} for age in (5.0, 70.0, 70.2, 90.0)]),
}

if __name__ == "__main__":
    from frozen_models import stored_names

    FOLDER.mkdir(exist_ok=True)
    for name, (make, new) in MODELS.items():
        if not (FOLDER / f"{name}.lamella").exists():
            (net := make()).save(FOLDER / f"{name}.lamella")
            np.save(FOLDER / f"{name}.npy", net.output(new))
    if not (FOLDER / "names.json").exists():
        (FOLDER / "names.json").write_text(json.dumps(stored_names()) + "\n")
