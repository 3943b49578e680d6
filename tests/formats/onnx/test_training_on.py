"""An imported model keeps its constants, and meets labels and tables in the right order."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from onnx_graphs import Graph

import lamella as lm
from lamella.workflows import evaluate, open_data, open_for, train

RANDOM = np.random.default_rng(0)
X, WEIGHT = RANDOM.normal(size=(150, 4)).round(2), RANDOM.normal(size=(4, 3)) * 3
CODES, AMOUNTS = (X @ WEIGHT).argmax(axis=1), X @ WEIGHT[:, 0]
WORDS = np.array(["low", "mid", "high"])
FRAME = pd.DataFrame(X, columns=list("abcd"))


def linear(folder, end="Identity", weight=WEIGHT, **options):
    graph = Graph("n", len(weight))
    getattr(graph, end)(graph.MatMul("x", weight))
    return lm.load(graph.saved(folder), **options)


def written(folder, frame, **options):
    frame.to_csv(path := folder / "t.csv", **{"index": False} | options)
    return path


@pytest.mark.parametrize("saved_as", ["", ".lamella", ".onnx"])
def test_no_thawing_trains_a_constant(saved_as, tmp_path):
    graph = Graph("n", 4)
    scaled = graph.Max(graph.Div(graph.Sub("x", np.arange(4.0)), np.arange(1.0, 5)), -np.arange(1.0, 5))
    graph.MatMul(scaled, WEIGHT)
    net = lm.load(graph.saved(tmp_path))
    if saved_as:
        net.save(tmp_path / f"again{saved_as}")
        net = lm.load(tmp_path / f"again{saved_as}")
    assert {lm.LearnedScale, lm.LearnedArray} <= set(map(type, net.blueprint.spec.layers))
    before = dict(net.params)
    net.freeze()
    net.unfreeze()
    net.fit(X, X @ WEIGHT)
    moved = [name for name, array in net.params.items() if not np.array_equal(array, before[name])]
    assert [before[name].shape for name in moved] == [WEIGHT.shape]


@pytest.mark.parametrize("names", [WORDS, np.array([30, 10, 20])])
@pytest.mark.parametrize("end", ["Identity", "LogSoftmax", "Sigmoid"])
def test_labels_go_to_the_outputs_that_agree_with_them(end, names, tmp_path):
    net = linear(tmp_path, end)
    with pytest.warns(lm.LamellaWarning, match="agree with 100%"):
        net.fit(X, names[CODES], epochs=0)
    assert net.predict(X).tolist() == names[CODES].tolist()


def test_one_sigmoid_may_stand_for_the_first_label_in_sorted_order(tmp_path):
    net, labels = linear(tmp_path, "Sigmoid", WEIGHT[:, :1]), np.where(AMOUNTS > 0, "fraud", "honest")
    with pytest.warns(lm.LamellaWarning, match="for 'honest', 'fraud'"):
        net.fit(X, labels, epochs=0)
    assert net.predict(X).tolist() == labels.tolist()


def test_labels_of_each_step_and_of_a_stream_are_bound_too(tmp_path):
    graph = Graph("n", 5, 4)
    graph.MatMul("x", WEIGHT)
    steps = lm.load(graph.saved(tmp_path)), (X.reshape(-1, 5, 4), WORDS[CODES].reshape(-1, 5))
    stream = open_data(written(tmp_path, FRAME.assign(label=WORDS[CODES])), stream=True)[0]
    batches = [(X[:100], WORDS[CODES[:100]]), (X[100:], WORDS[CODES[100:]])]
    for net, data in steps, (linear(tmp_path), (stream,)), (linear(tmp_path), (batches,)):
        with pytest.warns(lm.LamellaWarning, match="agree with 100%"):
            net.fit(*data)
        assert net.classes == tuple(WORDS)


def test_positions_stay_and_an_order_that_is_unclear_is_sorted(tmp_path):
    (net := linear(tmp_path)).fit(X, (CODES + 1) % 3, epochs=0)
    assert net.classes == (0, 1, 2)
    rows = np.unique(CODES, return_index=True)[1]
    with pytest.warns(lm.LamellaWarning, match="do not show their order clearly"):
        (net := linear(tmp_path)).fit(X[rows], WORDS, epochs=0)
    assert net.classes == ("high", "low", "mid")


@pytest.mark.parametrize(("end", "method"), [("Softmax", "fit"), ("Identity", "evaluate")])
def test_words_for_numbered_outputs_are_told_how_to_name_them(end, method, tmp_path):
    net = linear(tmp_path, end)
    with pytest.raises(lm.DataError, match=r"classes=.*with_head"):
        getattr(net, method)(X, WORDS[CODES])
    with pytest.raises(lm.DataError, match=r"--classes.*with_head"):
        evaluate(net, written(tmp_path, FRAME.assign(label=WORDS[CODES])))


@pytest.mark.parametrize(
    ("frame", "options", "notice"),
    [
        (FRAME, {"index": True}, "as the rows' index"),
        (FRAME.reset_index(names="Unnamed: 0").assign(label=CODES), {}, "as the rows' index"),
        (FRAME.assign(kind=CODES)[["kind", *"abcd"]], {}, "Took 'kind'"),
        (FRAME.assign(kind=CODES)[["kind", *"abcd"]], {"header": False}, "Took 'column 0'"),
        (FRAME.assign(target=AMOUNTS)[["a", "target", *"bcd"]], {}, ""),
        (FRAME.assign(kind=CODES), {}, ""),
        (FRAME.assign(size=AMOUNTS), {}, "'size' is taken for the target"),
        (FRAME.assign(size=AMOUNTS), {"header": False}, "'column 4' is taken for the target"),
    ],
)
def test_a_column_too_many_is_left_out_rightly_or_by_name(frame, options, notice, tmp_path):
    data = open_for(linear(tmp_path, "Softmax"), written(tmp_path, frame, **options), targets=False)
    np.testing.assert_allclose(data.x, X, rtol=1e-6)
    assert [notice in said for said in data.notices] == [True] * bool(notice)


@pytest.mark.parametrize(
    ("end", "width", "y"),
    [
        ("Softmax", 3, CODES),
        ("Identity", 3, CODES),
        ("Identity", 3, WORDS[CODES]),
        ("Identity", 1, AMOUNTS),
        ("Sigmoid", 1, (AMOUNTS > 0) * 1),
    ],
)
@pytest.mark.parametrize("target", [None, "y"])
def test_training_on_settles_the_task_and_keeps_the_names_of_the_columns(end, width, y, target, tmp_path):
    old, frame = linear(tmp_path, end, WEIGHT[:, :width]), FRAME.assign(y=y)
    blueprint, path = old.blueprint, written(tmp_path, frame[["y", *"abcd"]] if target else frame)
    result = train(path, start_from=old, target=target, epochs=1)
    figure = "r2" if y is AMOUNTS else "accuracy"
    assert result.earlier.metrics[figure] == pytest.approx(1) and old.blueprint is blueprint
    result.network.save(tmp_path / "new.lamella")
    reordered = written(tmp_path, frame[[*"dycba"]])
    assert evaluate(lm.load(tmp_path / "new.lamella"), reordered).metrics[figure] > 0.98


def test_labels_that_do_not_fit_the_outputs_are_sent_to_a_backbone(tmp_path):
    with pytest.raises(lm.SpecError, match=r"do not fit its outputs.*--backbone"):
        train(written(tmp_path, FRAME.assign(label=WORDS[CODES % 2])), start_from=linear(tmp_path))


def test_an_autoencoder_keeps_the_names_of_a_table_without_a_target(tmp_path):
    old = linear(tmp_path, weight=np.diag([1.0, 2, 3, 4]))
    new = train(written(tmp_path, FRAME), start_from=old, task="autoencode", epochs=1).network
    np.testing.assert_array_equal(new.output(FRAME[[*"dcba"]]), new.output(X))


def test_a_scale_that_train_cannot_state_is_sent_to_convert(tmp_path):
    graph = Graph("n", 3, 4, 4)
    graph.Softmax(graph.Flatten(graph.GlobalAveragePool("x")))
    with pytest.raises(lm.DataError, match=r"--scale.*lamella convert"):
        train(written(tmp_path, FRAME), start_from=graph.saved(tmp_path))


def test_an_encoder_without_classes_is_not_told_to_respell_its_labels(tmp_path):
    path = written(tmp_path, FRAME.assign(label=WORDS[CODES]))
    schema = replace(lm.read_table(path).schema, classes=None)
    with pytest.raises(lm.DataError, match=r"has no classes.*--backbone"):
        lm.read_table(path, schema=schema, targets=True)
