"""The only tests that go online. The smallest model is downloaded for real, and the others by `make stress`."""

import csv
import json
import os
import statistics
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from pretrained_models import REAL_TEXTS, recorded, scenes

import lamella as lm

SMALLEST = "mobilenet-small"


@pytest.fixture
def lamella(online):
    def run(*arguments):
        command = [sys.executable, "-m", "lamella", *map(str, arguments)]
        done = subprocess.run(command, env=online, capture_output=True, text=True, check=False)
        if "Cannot download" in done.stderr and not os.environ.get("CI"):
            pytest.skip("the Hugging Face Hub cannot be reached")
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize("name", [SMALLEST, *slow("mobilenet", "efficientnet", "resnet18", "resnet50")])
def test_real_weights_answer_as_in_timm(lamella, name):
    lamella("convert", name, "m.lamella")
    net, x, expected = lm.load("m.lamella"), scenes(1, (224, 224)), recorded(f"real-{name}")
    np.testing.assert_allclose(net.activations(x, -2), expected["features"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(net.output(x), expected["probabilities"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", slow("minilm", "minilm-multilingual"))
def test_real_sentence_encoders_answer_as_in_transformers(lamella, name):
    lamella("convert", name, "m.lamella")
    with pytest.warns(lm.LamellaWarning, match="only the start of 1 text"):
        found = lm.load("m.lamella").output(REAL_TEXTS)
    np.testing.assert_allclose(found, recorded(f"real-{name}")["features"], atol=1e-4, rtol=0)


def test_predict_names_imagenets_classes(lamella, shared_data):
    with zipfile.ZipFile(shared_data / "photos" / "ants_bees.zip") as archive:
        bees = [archive.extract(name) for name in sorted(archive.namelist()) if "test/bees/" in name][-9:]
    rows = list(csv.DictReader(lamella("predict", SMALLEST, *bees).splitlines()))
    assert statistics.mode(row["prediction"] for row in rows) == "bee"
    assert all(float(row["probability"]) >= float(row["probability 5"]) for row in rows)
    assert len(rows[0]) == 11


def test_the_smallest_tells_ants_from_bees(lamella, shared_data):
    data = shared_data / "photos" / "ants_bees.zip"
    result = json.loads(lamella("train", data, "--backbone", SMALLEST, "--no-report", "--json"))
    assert result["metrics"]["accuracy"] > 0.88


@pytest.mark.slow
def test_the_default_tells_them_apart_better(lamella, shared_data):
    result = json.loads(lamella("train", shared_data / "photos" / "ants_bees.zip", "--no-report", "--json"))
    assert result["metrics"]["accuracy"] >= 0.94
