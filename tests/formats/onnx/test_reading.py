"""ONNX files open as networks that answer as their source did, or are refused by name."""

import tarfile
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_graphs import RECORDED, Graph, outputs, recording, run
from peaks import peak_of_refusing
from PIL import Image

import lamella as lm

FILES = sorted(RECORDED.glob("*.onnx"))
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def opened(path, **options):
    if "time_first" not in path.name:
        return lm.load(path, **options)
    with pytest.warns(lm.LamellaWarning, match=r"time first.*\(rows, time"):
        return lm.load(path, **options)


def kinds(net):
    return " ".join(type(layer).__name__ for layer in net.blueprint.spec.layers)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_recorded_export_answers_is_saved_and_trains(path, tmp_path):
    net, (inputs, expected) = opened(path), recording(path)
    net.save(tmp_path / "m.lamella")
    for found, wanted in zip(outputs(lm.load(tmp_path / "m.lamella"), inputs), expected, strict=True):
        np.testing.assert_allclose(found, wanted.reshape(found.shape), **CLOSE)
    net.save(tmp_path / "m.onnx")
    again = run(tmp_path / "m.onnx", *(x.astype(np.float32) for x in inputs))
    np.testing.assert_allclose(again.ravel(), expected[0].ravel(), **CLOSE)
    x = {port.name: x for port, x in zip(net.blueprint.inputs, inputs, strict=True)}
    y = {
        key: np.roll(y, 1, 0) for key, y in zip(net.blueprint.wiring.heads, outputs(net, inputs), strict=True)
    }
    if "lenet" in path.name:
        y = np.arange(3)
    net.set_updater(lm.Adam(1e-4))
    net.freeze(*[layer.name for layer in net.blueprint.spec.layers if isinstance(layer, lm.BatchNorm)] or [0])
    if not any(layer.rate for layer in net.blueprint.spec.layers if isinstance(layer, lm.Dropout)):
        scores = net.fit(x, y, epochs=3, shuffle=False).scores
        assert scores[-1] < scores[0]


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("lenet", "Conv2D MaxPool2D Flatten Scores"),
        ("lstm", "LSTM LSTM Scores"),
        ("conv1d", "Conv1D MaxPool1D GlobalAvgPool Output"),
        (
            "encoder",
            "Dense Pad Pad Pad Attend Dense Add LayerNorm Dense Dense Add LayerNorm GlobalAvgPool Scores",
        ),
        ("causal", "Embedding PositionEmbedding Dense Pad Pad Pad Attend Add Activation Scores"),
    ],
)
def test_transpositions_and_shape_arithmetic_leave_no_layer(name, layers, exporter):
    assert kinds(lm.load(RECORDED / f"{name}.{exporter}.onnx")) == layers


@pytest.mark.parametrize(
    "name", ["gru_pooled.script", "lstm_both_ways.script", "causal.dynamo", "words.tf2onnx"]
)
def test_sequences_of_free_length_answer_in_a_batch_as_they_do_alone(name):
    net, ((x,), _) = lm.load(path := RECORDED / f"{name}.onnx"), recording(path)
    rows = [x[0, :4], x[1], x[2, :6]]
    for row, found in zip(rows, net.output(rows), strict=True):
        expected = run(path, row[None])[0]
        np.testing.assert_allclose(found[: len(np.atleast_1d(expected))], expected, **CLOSE)


def test_the_models_of_onnxs_own_tests(shared_data, tmp_path):
    with tarfile.open(shared_data / "onnx" / "pytorch-converted.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    refused, paths = {}, sorted(tmp_path.glob("*/model.onnx"))
    for path in paths:
        x, y = (
            numpy_helper.to_array(onnx.load_tensor(path.with_name("test_data_set_0") / f"{side}_0.pb"))
            for side in ("input", "output")
        )
        try:
            net = lm.load(path)
        except lm.ModelFileError as error:
            refused[path.parent.name] = str(error)
            continue
        if x.ndim > 3 or any(word in path.parent.name for word in ("Conv1d", "Pool1d", "Norm1d")):
            x, y = np.moveaxis(x, 1, -1), np.moveaxis(y, 1, -1)
        np.testing.assert_allclose(net.output(x), y, **CLOSE, err_msg=path.parent.name)
    assert (len(paths), list(refused)) == (80, ["test_PoissonNLLLLoss_no_reduce"])
    assert "Operator Mul: it works across the examples" in refused["test_PoissonNLLLLoss_no_reduce"]


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("pytorch_gru_two_inputs", "Input Input GRU Concat Dense Dense Scores"),
        ("tf2onnx_water_lstm", "LSTM LSTM Crop1D Scores"),
        ("tf2onnx_water_gru_loop", "GRU GRU Attend Concat Crop1D GRU Scores"),
    ],
)
def test_published_recurrent_models(name, layers, shared_data):
    net = lm.load(path := shared_data / "onnx" / f"{name}.onnx")
    inputs = [noise(3, *(size or 9 for size in port.shape)) for port in net.blueprint.inputs]
    np.testing.assert_allclose(outputs(net, inputs)[0], run(path, *inputs), **CLOSE)
    assert kinds(net) == layers


def test_the_zoos_mnist_and_a_batch_fixed_at_789444(shared_data, tmp_path):
    folder = shared_data / "onnx"
    x, y = (
        np.concatenate(
            [numpy_helper.to_array(onnx.load_tensor(file)) for file in sorted(folder.glob(f"*{side}_?.pb"))]
        )
        for side in ("input", "output")
    )
    np.testing.assert_allclose(
        lm.load(folder / "zoo_mnist8.onnx").output(x.reshape(3, 28, 28, 1)), y, 1e-4, 1e-2
    )
    model = onnx.load(folder / "pytorch_jets_mlp.onnx")
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.shape.dim[0].dim_param = "rows"
    onnx.save(model, tmp_path / "free.onnx")
    found = lm.load(folder / "pytorch_jets_mlp.onnx").output(noise(5, 16))
    np.testing.assert_allclose(found, run(tmp_path / "free.onnx", noise(5, 16)), **CLOSE)
    with pytest.raises(lm.ModelFileError, match="LinearClassifier of ai.onnx.ml"):
        lm.load(folder / "skl2onnx_iris.onnx")


def test_logits_become_a_classifier_with_labels_or_classes():
    path = RECORDED / "mlp.dynamo.onnx"
    (x,), (logits,) = recording(path)
    named = lm.load(path, classes=["a", "b", "c"])
    np.testing.assert_allclose(
        named.output(x), np.exp(logits) / np.exp(logits).sum(1, keepdims=True), **CLOSE
    )
    assert list(named.predict(x)) == ["abc"[at] for at in logits.argmax(1)]
    net = lm.load(path)
    assert net.evaluate(x, logits.argmax(1)).accuracy == 1
    score = net.fit(x, [0, 1, 2]).scores[0]
    assert score == pytest.approx(-np.log(named.output(x).diagonal()).mean(), rel=1e-4)
    assert net.classes == (0, 1, 2)


def test_a_new_head_takes_the_place_of_the_last_dense_layer():
    (x,), _ = recording(path := RECORDED / "mobile.script.onnx")
    net = (body := lm.load(path)).with_head(lm.Output())
    net.fit(x, ["cat", "dog", "cat"])
    np.testing.assert_array_equal(net.activations(x, -2), body.activations(x, -2))
    assert net.activations(x, -2).shape == (3, 4)


def test_pictures_are_read_only_at_a_known_scale(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(pixels).save(file := tmp_path / "picture.png")
    with pytest.raises(lm.DataError, match="--scale"):
        lm.load(path := RECORDED / "lenet.script.onnx").output(file)
    expected = lm.load(path).output(pixels[None] / 255)
    np.testing.assert_allclose(lm.load(path, scale=1 / 255).output(file), expected, **CLOSE)
    graph = Graph(1, 3, 8, 8)
    graph.Flatten(graph.GlobalAveragePool(graph.Div("x", 255.0)))
    np.testing.assert_allclose(
        lm.load(graph.saved(tmp_path)).output(file)[0], pixels.mean((0, 1)) / 255, **CLOSE
    )


def test_a_square_that_is_flattened_is_a_grey_picture_and_colours_may_be_reordered(tmp_path):
    (graph := Graph("rows", 8, 8)).MatMul(graph.Flatten("x"), noise(64, 2))
    net = lm.load(graph.saved(tmp_path), scale=0.5)
    Image.fromarray(pixels := np.arange(64, dtype=np.uint8).reshape(8, 8)).save(
        file := tmp_path / "picture.png"
    )
    np.testing.assert_allclose(net.output(file)[0], pixels.ravel() / 2 @ noise(64, 2), **CLOSE)
    path, x = RECORDED / "lenet.script.onnx", noise(2, 8, 8, 3)
    np.testing.assert_array_equal(
        lm.load(path, channel_order="bgr").output(x), lm.load(path).output(x[..., ::-1])
    )


def own_networks():
    yield lm.Network([lm.Dense(4), lm.Output()], preprocess=lm.Standardize()), 50 + noise(6, 3)
    yield (
        lm.Network([lm.Conv2D(3, 3, 2, "same"), lm.BatchNorm(), lm.MaxPool2D(), lm.Output()]),
        noise(6, 8, 7, 2),
    )
    yield lm.Network([lm.Bidirectional(lm.LSTM(3, True)), lm.GRU(2), lm.Output()]), noise(6, 5, 2)
    yield (
        lm.Network([lm.PositionEmbedding(9), lm.TransformerBlock(2), lm.GlobalAvgPool(), lm.Output()]),
        noise(6, 5, 4),
    )


@pytest.mark.parametrize("which", range(4))
def test_an_export_comes_back_as_it_was_or_as_it_has_been_changed(which, tmp_path):
    net, x = list(own_networks())[which]
    net.fit(x, list("abcabc"))
    net.save(path := tmp_path / "model.anything.onnx")
    back = lm.load(path.rename(tmp_path / "model"))
    assert (back.spec, back.classes) == (net.spec, net.classes)
    np.testing.assert_array_equal(back.output(x), net.output(x))
    model = onnx.load(tmp_path / "model", "protobuf")
    scaled = next(one for one in model.graph.initializer if ".weight" in one.name)
    scaled.CopyFrom(numpy_helper.from_array(2 * numpy_helper.to_array(scaled), scaled.name))
    onnx.save(model, path)
    changed = lm.load(path, input_shape=x.shape[1:] if x.ndim == 3 else None)
    np.testing.assert_allclose(changed.output(x), run(path, x), **CLOSE)


def test_an_export_of_a_table_opens_unless_it_has_text_columns(tmp_path):
    rows = [f"{n},{'ab'[n % 2]},{n * n % 7}" for n in range(30)]
    (table := tmp_path / "t.csv").write_text("\n".join(["size,kind,value", *rows]))
    for drop in (["kind"], []):
        net = lm.Network([lm.Output(1, "mse")])
        net.fit(lm.read_table(table, target="value", drop=drop, task="regress"))
        net.save(tmp_path / "t.onnx")
        if drop:
            with warnings.catch_warnings(action="ignore"):
                np.testing.assert_array_equal(lm.load(tmp_path / "t.onnx").predict(table), net.predict(table))
    with pytest.raises(lm.ModelFileError, match=r"text columns.*\.lamella file"):
        lm.load(tmp_path / "t.onnx")


def _lstm(graph, *more, **settings):
    steps, weights = graph.Transpose("x", perm=[1, 0, 2]), (np.ones((1, 8, 4)), np.ones((1, 8, 2)))
    return graph.LSTM(steps, *weights, *more, results=3, hidden_size=2, **settings)


REFUSALS = {
    "no counterpart of the operator TopK": lambda graph: graph.TopK("x", [1], results=2),
    "Operator Relu: .* attribute slope": lambda graph: graph.Relu("x", slope=2.0),
    "Operator LSTM: .* attribute clip": lambda graph: _lstm(graph, clip=1.0),
    "Operator LSTM: it starts from a given state": lambda graph: _lstm(graph, "", "", np.ones((1, 1, 2))),
    "Operator Tanh: .* cell state": lambda graph: graph.Tanh(_lstm(graph)[2]),
    "Operator Resize: .* mode='cubic'": lambda graph: graph.Resize("x", "", [1, 1, 2.0], mode="cubic"),
    "Operator Dropout: .* eval mode": lambda graph: graph.Dropout("x", 0.5, True),
    "Operator Cast: .* UINT8": lambda graph: graph.Cast("x", to=2),
    "Operator ReduceMean: it works across the examples": lambda graph: graph.Sub("x", graph.ReduceMean("x")),
    "depend on the number of examples": lambda graph: graph.Div("x", graph.Cast(graph.Size("x"), to=1)),
    "ConstantOfShape: .* too large for memory": lambda graph: graph.Add(
        "x", graph.ConstantOfShape([10**6] * 2)
    ),
    "Operator Expand: .* limit": lambda graph: graph.Expand(graph.Unsqueeze("x", [3]), [1, 1, 1, 10**10]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_run_exactly_is_refused_by_name(message, tmp_path):
    REFUSALS[message](graph := Graph("rows", 3, 4))
    with pytest.raises(lm.ModelFileError, match=message):
        lm.load(graph.saved(tmp_path))


@pytest.mark.parametrize(
    "build",
    [
        lambda graph: graph.Slice("x", [-3], [2**62], [1]),
        lambda graph: graph.Slice("x", [0], [5000], [1]),
        lambda graph: graph.Div("x", graph.Cast(graph.Shape("x", start=1, end=2), to=1)),
    ],
    ids=["the last steps", "at most so many", "over the length"],
)
def test_what_depends_on_a_free_number_of_steps_asks_for_it(build, tmp_path):
    build(graph := Graph("rows", "time", 4))
    with pytest.raises(lm.ModelFileError, match="Give input_shape"):
        lm.load(path := graph.saved(tmp_path))
    np.testing.assert_allclose(
        lm.load(path, input_shape=(7, 4)).output(noise(2, 7, 4)), run(path, noise(2, 7, 4)), 1e-6
    )


def test_a_free_height_and_width_are_asked_for_and_a_vast_one_is_refused(tmp_path):
    (graph := Graph("rows", 3, "height", "width")).MaxPool("x", kernel_shape=[2, 2])
    with pytest.raises(lm.ModelFileError, match=r"\(free, free, 3\). Give input_shape"):
        lm.load(path := graph.saved(tmp_path))
    assert lm.load(path, input_shape=(5, 6, 3)).output(noise(1, 5, 6, 3)).shape == (1, 4, 5, 3)
    with pytest.raises(lm.ModelFileError, match="must hold between 1 and"):
        lm.load(path, input_shape=(10**5, 10**5, 3))


def _normalised(graph):
    centred = graph.Sub("x", graph.ReduceMean("x", [-1]))
    variance = graph.ReduceMean(graph.Mul(centred, centred), [-1])
    return graph.Div(centred, graph.Sqrt(graph.Add(variance, 1e-5)))


@pytest.mark.parametrize(
    ("shape", "build"),
    [
        ((2**27,), _normalised),
        ((2**27,), lambda graph: graph.Pad("x", [0, 1, 0, 1], mode="reflect")),
        ((1, 2**27), lambda graph: graph.AveragePool("x", kernel_shape=[3], pads=[1, 1])),
    ],
    ids=["layer norm", "reflected margin", "average at the edges"],
)
def test_a_size_that_is_only_stated_takes_no_memory(shape, build, tmp_path):
    build(graph := Graph("rows", *shape))
    path = graph.saved(tmp_path)
    assert peak_of_refusing(path, "too large for memory|limit") < 100 << 20


def test_external_data_is_read_only_within_the_models_folder(tmp_path):
    (folder := tmp_path / "models").mkdir()
    (x,), (y,) = recording(source := RECORDED / "mlp.dynamo.onnx")
    path, data = folder / "m.onnx", folder / "m.data"
    onnx.save(onnx.load(source), path, save_as_external_data=True, location=data.name, size_threshold=0)
    np.testing.assert_allclose(lm.load(path).output(x), y, **CLOSE)
    whole = data.read_bytes()
    for content, message in (
        (whole[:-9], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ):
        data.write_bytes(content)
        with pytest.raises(lm.ModelFileError, match=message):
            lm.load(path)
    data.unlink()
    with pytest.raises(lm.ModelFileError, match=r"m\.data, is missing"):
        lm.load(path)
    (outside := tmp_path / "m.data").write_bytes(whole)
    data.symlink_to(outside)
    for location in (data.name, "../m.data", str(outside)):
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(lm.ModelFileError, match="outside the model's folder"):
            lm.load(path)


def test_a_pointer_and_a_file_cut_anywhere(tmp_path):
    path, model = tmp_path / "m.onnx", onnx.load(RECORDED / "mlp.script.onnx")
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    with pytest.raises(lm.ModelFileError, match="Git LFS pointer.*git lfs pull"):
        lm.load(path)
    del model.metadata_props[:]
    whole = model.SerializeToString()
    for size in range(0, len(whole), 23):
        path.write_bytes(whole[:size])
        with pytest.raises(lm.ModelFileError, match="cut short"):
            lm.load(path)


@pytest.mark.parametrize(
    "mixed",
    [
        lambda g, a, b: g.Add(g.Mul(g.Softmax(a), 0.7), g.Mul(g.Softmax(b), 0.3)),
        lambda g, a, b: g.Mean(g.Softmax(a), g.Softmax(b), g.Softmax(a)),
        lambda g, a, b: g.ReduceMean(
            g.Concat(*(g.Unsqueeze(g.Softmax(x), [0]) for x in (a, b)), axis=0), [0], keepdims=0
        ),
        lambda g, a, _: g.Exp(g.LogSoftmax(a)),
    ],
    ids=["weighted", "mean", "stack", "exp"],
)
def test_probabilities_that_are_given_classes_get_no_second_softmax(mixed, tmp_path):
    graph, x = Graph("rows", 4), noise(5, 4)
    mixed(graph, graph.MatMul("x", noise(4, 3)), graph.MatMul("x", noise(3, 4).T))
    net = lm.load(path := graph.saved(tmp_path), classes=list("abc"))
    np.testing.assert_allclose(net.output(x), run(path, x), **CLOSE)
