"""Models that DL4J saved run in ONNX Runtime as they do in Lamella."""

import csv

import numpy as np
import pytest

import lamella as lm

pytestmark = pytest.mark.filterwarnings("ignore::lamella.errors.LamellaWarning")

REFUSED = ("CustomLayer", "Cnn3d")
STEPS = 24


def test_every_shared_model(export, shared_data, subtests):
    folder = shared_data / "dl4j"
    with (folder / "INDEX.tsv").open(encoding="utf-8") as index:
        paths = [row["path"] for row in csv.DictReader(index, delimiter="\t")]
    models = [folder / path for path in paths if not any(word in path for word in (*REFUSED, "eval_"))]
    models = [path for path in models if path.is_file()]
    assert len(models) >= 43
    for path in models:
        with subtests.test(str(path.relative_to(folder))):
            params = path.with_suffix(".bin") if path.suffix == ".json" else None
            net = lm.load(
                path, params=params, input_shape=(28, 28, 1) if "SyntheticCNN" in path.name else None
            )
            assert_agrees(net, export(net))


def test_what_was_stated_on_loading_goes_into_the_file(export, shared_data):
    path = shared_data / "dl4j/dl4j-test-resources/060/060_ModelSerializer_Regression_CNN_1.zip"
    net = lm.load(path, scale=1 / 255, channel_order="bgr")
    assert_agrees(net, export(net), largest=255)


def assert_agrees(net, file, largest=1):
    rng = np.random.default_rng(0)
    x = {
        port.name: largest * rng.random((3, *(size or STEPS for size in port.shape)), np.float32)
        for port in net.blueprint.inputs
    }
    outputs, answers, given = net.output(x), net.predict(x), file(**x)
    named = isinstance(outputs, dict)
    for name in outputs if named else [None]:
        prefix, output, answer = (
            (f"{name}.", outputs[name], answers[name]) if named else ("", outputs, answers)
        )
        file.gives(output if f"{prefix}prediction" in given else answer, f"{prefix}output", **x)
