"""The Network class before and after its first fit: answers, graphs, thresholds and copies."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from same import assert_same_state

import lamella as lm

X = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0.5)
PICK_FIRST_THREE = {"0.weight": np.eye(4, 3), "0.bias": np.zeros(3)}


@pytest.mark.parametrize("input_shape", [None, 4])
def test_a_network_with_given_weights_works_before_any_fit(input_shape):
    net = lm.Network([lm.Output(3)], input_shape=input_shape, updater=lm.Sgd(0))
    net.set_params(PICK_FIRST_THREE)
    answers = X[:, :3].argmax(1)
    np.testing.assert_array_equal(net.predict(X), answers)
    assert (
        net.evaluate(X, answers).accuracy
        == net.evaluate(X[answers == 2], answers[answers == 2]).accuracy
        == 1
    )
    assert net.classes is None
    net.fit(X, Y + 5)
    np.testing.assert_array_equal(net.predict(X), answers + 5)


def test_what_is_not_known_yet_is_asked_for():
    for call, message in [
        (lambda: lm.Network([lm.Output(3)]).params, "Give it input_shape, or call fit"),
        (lambda: lm.Network([lm.GRU(3)]).stepper(), "Give it input_shape, or call fit"),
        (lambda: lm.Network([lm.Output()]).output(X), "Give it units, or call fit"),
        (lambda: lm.Network([lm.Output(3)], preprocess="standardize").output(X), "first fit"),
        (lambda: lm.Network([lm.Output(3)]).set_params({"dense.weight": [1]}), "no parameter"),
    ]:
        with pytest.raises(lm.SpecError, match=message):
            call()


def test_weights_that_wait_for_a_shape_are_checked_against_it():
    net = lm.Network([lm.Output(3)])
    net.set_params(PICK_FIRST_THREE)
    for call in (net.output, lambda x: net.fit(x, Y)):
        with pytest.raises(lm.ShapeError, match=r"'0.weight' has shape \(2, 3\)"):
            call(X[:, :2])
    assert net.output(X).shape == (60, 3)


def test_params_are_copies_and_new_ones_take_effect_at_once():
    net = lm.Network([lm.Dense(3, "identity"), lm.BatchNorm(eps=1e-20)], input_shape=4)
    before = net.output(X)
    net.params["0.weight"][:] = 0
    np.testing.assert_array_equal(net.output(X), before)
    given = {**PICK_FIRST_THREE, "1.variance": np.full(3, 4, np.float32)}
    net.set_params(given)
    given["1.variance"][:] = 9
    np.testing.assert_allclose(net.output(X), X[:, :3] / 2, rtol=1e-6)


def test_activations_go_by_position_or_name():
    net = lm.Network([lm.Dense(5, "tanh", name="code"), lm.Output(3)], input_shape=4)
    for layer in (0, "code", -2, np.int64(0)):
        np.testing.assert_allclose(
            net.activations(X, layer), np.tanh(X @ net.params["code.weight"]), atol=1e-6
        )
    with pytest.raises(lm.SpecError, match="from 0 to 1"):
        net.activations(X, 2)


def test_summary_of_lenet():
    layers = [
        lm.Conv2D(20, 5),
        lm.MaxPool2D(2),
        lm.Conv2D(50, 5),
        lm.MaxPool2D(2),
        lm.Dense(500),
        lm.Output(),
    ]
    summary = lm.Network(layers, input_shape=(28, 28, 1), classes=range(10)).summary()
    assert summary.parameters == 431_080
    assert repr(summary).splitlines()[4].split() == [
        "2",
        "Conv2D",
        "(relu)",
        "1",
        "(8,",
        "8,",
        "50)",
        "25,050",
    ]
    assert "&lt;b&gt;" in lm.Network([lm.Dense(1, name="<b>")], input_shape=1).summary()._repr_html_()


def two_by_two(**settings):
    layers = [
        lm.Input(name="left", preprocess=lm.Rescale(2)),
        lm.Input(name="right"),
        lm.Concat(inputs=["left", "right"], name="both"),
        lm.Output(loss="mse", weight=0.25, name="size"),
        lm.Output(inputs="both", name="kind"),
    ]
    return lm.Network(layers, classes=["c", "b", "a"], **settings)


def test_a_graph_with_two_inputs_and_two_outputs(tmp_path):
    x, y = {"right": X[:, 1:], "left": X[:, :1]}, {"kind": np.array(["c", "b", "a"])[Y], "size": X[:, 3]}
    net, listed = two_by_two(updater=lm.Sgd(0)), two_by_two(updater=lm.Sgd(0))
    score = net.fit(x, y, batch_size=60, validation=(x, y)).scores[0]
    listed.fit([x["left"], x["right"]], [y["size"], y["kind"]], batch_size=60)
    assert_same_state(net, listed)

    net.save(tmp_path / "graph.lamella")
    net = lm.load(tmp_path / "graph.lamella")
    size, logits = (X * [2, 1, 1, 1] @ net.params[f"{name}.weight"] for name in ("size", "kind"))
    log_loss = (np.log(np.exp(logits).sum(1)) - logits[np.arange(60), Y]).mean()
    mse = ((size[:, 0] - X[:, 3]) ** 2).mean()
    assert score == pytest.approx(log_loss + 0.25 * mse, rel=1e-5)
    np.testing.assert_allclose(net.predict(x)["size"], size[:, 0], atol=1e-5)
    np.testing.assert_array_equal(net.predict(x)["kind"], np.array(net.classes)[logits.argmax(1)])
    scores = net.evaluate(x, y)
    assert (scores["size"].mse, scores["kind"].log_loss) == pytest.approx((mse, log_loss), rel=1e-5)
    for wrong, message in [
        ((X, y), r"inputs \['left', 'right'\]"),
        (({**x, "left": X[1:, :1]}, y), "'left' has 59"),
    ]:
        with pytest.raises(lm.DataError, match=message):
            net.fit(*wrong)


def test_several_labels_at_once():
    y, net = (
        X[:, :3] > 0,
        lm.Network([lm.Output(loss="binary_cross_entropy")], updater=lm.Adam(1), classes=[*"abc"]),
    )
    assert net.fit(X, y, epochs=300, validation=(X, y)).validation[-1]["accuracy"] == 1
    np.testing.assert_array_equal(net.predict(X), y)
    assert isinstance(net.evaluate(X, y), lm.MultiLabelEvaluation)


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
def test_a_threshold_is_chosen_for_the_named_class_and_saved(loss, tmp_path):
    y, net = (
        np.where(X[:, 0] + X[:, 1] ** 3 > 1.5, "fraud", "ok"),
        lm.Network([lm.Output(loss=loss)], updater=lm.Sgd(0.2)),
    )
    net.fit(X, y, epochs=5)
    chance = 1 - net.output(X)[:, -1].astype(float)

    def f1(flagged):
        return 2 * (flagged & (y == "fraud")).sum() / (flagged.sum() + (y == "fraud").sum())

    np.testing.assert_array_equal(net.predict(X) == "fraud", chance > 0.5)
    threshold = net.choose_threshold(X, y, positive="fraud")
    net.save(tmp_path / "fraud.lamella")
    flagged = lm.load(tmp_path / "fraud.lamella").predict(X) == "fraud"
    np.testing.assert_array_equal(flagged, chance >= threshold)
    assert f1(flagged) == max(f1(chance >= cut) for cut in chance) > f1(chance > 0.5)
    assert net.evaluate(X, y).confusion[:, 0].sum() == flagged.sum()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
@pytest.mark.parametrize("epochs", [None, 1])
def test_a_copy_goes_its_own_way_from_the_same_place(duplicate, epochs):
    net = lm.Network([lm.Dense(4), lm.BatchNorm(), lm.Output()], updater=lm.Adam({0: 0.1, 3: 0.01}))
    if epochs:
        net.fit(X, Y)
    twin, step = duplicate(net), net.step
    twin.fit(X, Y)
    assert net.step == step
    net.fit(X, Y)
    assert_same_state(twin, net)


def test_several_threads_can_ask_at_once():
    net = lm.Network([lm.Dense(64), lm.Output(3)], input_shape=4)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(net.output, (X[: rows + 1] for rows in range(60))))
    for output in outputs:
        np.testing.assert_allclose(output, outputs[-1][: len(output)], atol=1e-6)


def test_training_needs_no_heavy_library():
    script = (
        "import sys, lamella as lm; net = lm.Network([lm.Output()]); net.fit([[0], [1]], [0, 1]); net.predict([[0]]);"
        "print(*{'jax', 'pyarrow', 'PIL', 'rich', 'vl_convert', 'pooch', 'pandas'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
