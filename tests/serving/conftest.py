import csv

import numpy as np
import pytest

import lamella as lm


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("LAMELLA_TOKEN", raising=False)


@pytest.fixture(scope="session")
def plants(tmp_path_factory):
    """A folder with plants.csv, and models of it: thrives.lamella and its opposite, wilts.lamella."""
    folder, random = tmp_path_factory.mktemp("plants"), np.random.default_rng(0)
    water, light = random.uniform(0, 10, (2, 400)).round(2)
    columns = {"water": water, "light": light, "soil": random.choice(["clay", "loam", "sand"], 400)}
    columns["owner"] = [f"Owner {number % 40}" for number in range(400)]
    columns |= {
        "thrives": np.where(water + light > 10, "yes", "no"),
        "wilts": np.where(water + light > 10, "no", "yes"),
    }
    with (folder / "plants.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    spec = {"layers": [{"type": "dense", "units": 16}, "output"], "fit": {"epochs": 10}}
    for target in ("thrives", "wilts"):
        drop, out = {"thrives", "wilts"} - {target}, folder / f"{target}.lamella"
        lm.workflows.train(
            folder / "plants.csv", target=target, drop=drop, spec=spec, lr=0.02, threads=1, out=out
        )
    return folder
