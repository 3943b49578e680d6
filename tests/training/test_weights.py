"""How much each example, class and output counts; and what is left out of training."""

import numpy as np
import pytest
from same import assert_same_state

import lamella as lm
from lamella.engines.native.step import training_step
from lamella.graph.value import ancestry

X = np.random.default_rng(0).normal(size=(12, 4))
Y = np.array(["cat"] * 8 + ["dog"] * 3 + ["eel"])


def first_score_and_losses(y=Y, **options):
    net = lm.Network([lm.Output()], classes=["cat", "dog", "eel"], input_shape=4)
    losses = -np.log(net.output(X)[np.arange(12), np.unique(Y, return_inverse=True)[1]])
    return net.fit(X, y, **options).scores[0], losses


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"weights": np.arange(12)}, np.arange(12)),
        ({"class_weights": {"dog": 5}}, [1] * 8 + [5] * 3 + [1]),
        ({"class_weights": "balanced"}, [12 / 3 / 8] * 8 + [12 / 3 / 3] * 3 + [12 / 3]),
        ({"class_weights": {"eel": 2}, "weights": [3] * 12}, [3] * 11 + [6]),
        ({"class_weights": {"eel": 2}, "y": np.eye(3)[[0] * 8 + [1] * 3 + [2]]}, [1] * 11 + [2]),
    ],
)
def test_weights_multiply_each_examples_loss(options, weights):
    score, losses = first_score_and_losses(**options)
    assert score == pytest.approx((losses * weights).mean(), rel=1e-5)


def test_weights_follow_their_rows_through_shuffling_and_splitting():
    weights, nets = np.arange(12) % 2, [lm.Network([lm.Output(1, "mse")]) for _ in range(2)]
    for net, junk in zip(nets, (0, 999), strict=True):
        net.fit(
            lm.Dataset(X, np.where(weights, X[:, 0], junk + np.arange(12)), weights=weights),
            batch_size=5,
            validation=0.2,
        )
    assert_same_state(*nets)


def trained():
    layers = [lm.Dense(8), lm.BatchNorm(), lm.Dense(6, name="code"), lm.Output()]
    net = lm.Network(layers, preprocess=lm.Standardize(), weight_decay=0.1, updater=lm.Adam(0.05))
    net.fit(X, Y, epochs=3)
    return net


def changed_by_fit(net, y=Y):
    before = net.params
    net.fit(X, y)
    return {name.partition(".")[0] for name, array in net.params.items() if (array != before[name]).any()}


def test_frozen_layers_keep_their_parameters_and_statistics(tmp_path):
    net = trained()
    net.freeze([1, "code"])
    net.save(tmp_path / "frozen.lamella")
    assert changed_by_fit(lm.load(tmp_path / "frozen.lamella")) == changed_by_fit(net) == {"0", "3"}
    net.unfreeze()
    assert changed_by_fit(net) == {"0", "1", "code", "3"}
    net.freeze()
    with pytest.raises(lm.SpecError, match="nothing to train"):
        net.fit(X, Y)


def test_frozen_first_layers_cost_no_backward_work():
    def backward_ops(body):
        net = lm.Network([*body, lm.Dense(6, frozen=True), lm.Output(3)], engine="native")
        net.fit(X, Y)
        model = net._model
        objective = model.lowered((), training=True).objective({f"{len(body) + 1}:target": (1,)})
        return len(ancestry(training_step(objective, model.engine.store))) - len(ancestry([objective.loss]))

    assert backward_ops([lm.Dense(6, frozen=True)] * 3) == backward_ops([]) < backward_ops([lm.Dense(6)])


def test_a_new_head_keeps_the_body_and_its_preprocessing():
    old = trained()
    before, new = old.params, old.with_head(lm.Dense(5), lm.Output(), updater=lm.Sgd(0.1))
    assert changed_by_fit_after_settling(new) == {"3", "4"}
    assert (new.classes, new.step, old.classes) == ((0, 1), 1, ("cat", "dog", "eel"))
    np.testing.assert_array_equal(new.activations(X + 1, "code"), old.activations(X + 1, "code"))
    for name, array in old.params.items():
        np.testing.assert_array_equal(array, before[name])
    assert changed_by_fit_after_settling(old.with_head(lm.Output(), after=0, freeze=False)) == {"0", "1"}
    with pytest.raises(lm.SpecError, match="preprocess cannot change"):
        old.with_head(lm.Output(), preprocess=lm.MinMax())


def changed_by_fit_after_settling(net):
    net.fit(X * 2, np.arange(12) % 2, epochs=0)
    return changed_by_fit(net, np.arange(12) % 2)


def test_a_new_head_on_one_branch_leaves_the_other_out():
    layers = [lm.Dense(3), lm.Output(3, name="kind"), lm.Dense(4, inputs="input"), lm.Dense(5, inputs=2)]
    old = lm.Network([*layers, lm.Output(1, "mse", name="size")], input_shape=4)
    with pytest.raises(lm.SpecError, match="after="):
        old.with_head(lm.Output(2))
    np.testing.assert_array_equal(
        old.with_head(lm.Output(2), after=3).activations(X, 1), old.activations(X, 3)
    )
