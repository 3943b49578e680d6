import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from lamella.cli import main

SMALL = """
updater = { type = "adam", lr = 0.02 }
layers = [{ type = "dense", units = 16 }, { type = "output" }]
fit = { epochs = 15 }
"""


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def said(self):
        """Both streams, with wrapped lines joined."""
        return " ".join((self.out + self.err).split())

    def column(self, name, kind=str):
        return [kind(row[name]) for row in self.rows]


@pytest.fixture
def lamella(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder that holds small.toml, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMELLA_THREADS", "1")
    monkeypatch.setenv("LAMELLA_DATA", str(tmp_path / "data sets"))
    Path("small.toml").write_text(SMALL)

    def run(line, *more, status=0, report=False):
        if line.startswith("train ") and not report:  # A report takes longer than these trainings.
            more += ("--no-report",)
        outcome = Outcome(main([*line.split(), *map(str, more)]), *capsys.readouterr())
        assert outcome.status in ((0, 2) if status is None else (status,)), outcome.err
        assert outcome.status == 0 or (outcome.out == "" and "lamella: " in outcome.err)
        return outcome

    return run


@pytest.fixture
def write():
    def write(name, columns, **dialect):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, **dialect).writerows([list(columns), *zip(*columns.values(), strict=True)])

    return write


@pytest.fixture
def plants(lamella, write):
    """The columns of plants.csv: a plant thrives when its water and light add up to more than 10."""
    rng = np.random.default_rng(0)
    water, light = rng.uniform(0, 10, (2, 300)).round(2)
    columns = {
        "id": [f"{row:05d}" for row in range(300)],
        "water": water,
        "light": light,
        "soil": rng.choice(["clay", "loam", "sand"], 300),
        "label": np.where(water + light > 10, "Yes", "No"),
    }
    write("plants.csv", columns)
    return columns


@pytest.fixture
def model(lamella, plants):
    """What training plants.lamella printed."""
    return lamella("train plants.csv --spec small.toml --json").json
