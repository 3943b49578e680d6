"""A search tries what its spec says, and ranks the trials by what was asked for."""

import functools

import numpy as np
import pytest

import lamella as lm
from lamella.tuning import space
from lamella.tuning.identity import behaviour

SPACE = {"layers": [{"type": "dense", "units": [4, 8]}, {"type": "output"}], "fit": {"epochs": 2}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_another_function_does_not_inherit_the_scores_of_the_last():
    def scores(metric, **options):
        return {trial.score for trial in lm.tune("iris", SPACE, metric=metric, **options).trials}

    assert scores(lambda evaluation: 1.0) == {1.0}
    assert scores(lambda evaluation: 2.0) == {2.0}
    assert scores(lambda evaluation: 1.0, on_trial=pytest.fail) == {1.0}


def test_a_function_is_known_by_the_values_that_it_reads():
    class Cost:
        def __init__(self, cost):
            self.cost = cost

        def __call__(self, evaluation):
            return self.cost

    def closure(cost):
        return lambda evaluation: cost["miss"]

    for make in (Cost, closure, functools.partial(functools.partial, max)):
        assert behaviour(make({"miss": 1})) == behaviour(make({"miss": 1})) != behaviour(make({"miss": 5}))


def test_a_trained_network_keeps_its_shapes_and_other_weights_start_afresh():
    for seed in (0, 1):
        net = lm.Network([lm.Dense(4), lm.Output()], seed=0)
        net.fit(lm.datasets.iris(), epochs=0)
        net.set_params({"0.bias": np.full(4, seed)})
        ran = []
        lm.tune("iris", start_from=net, trials=4, prune=False, on_trial=ran.append)
        assert [trial.state for trial in ran] == ["complete"] * 4


class Shortage(lm.Output):
    loss: str = "mse"

    def errors(self, output, target):
        return abs(output - target) + 8 * lm.ops.unary("relu", target - output)


@pytest.mark.parametrize("head", [lm.Output(loss="quantile", quantile=0.9), Shortage()])
def test_a_lopsided_loss_is_not_ranked_by_rmse(head):
    x, y = np.random.default_rng(0).normal(size=(2, 600, 1))
    spec = {"layers": [head], "init": lm.Constant(0), "updater": {"type": "adam", "lr": [1e-6, 0.05]}}
    result = lm.tune(lm.Dataset(x, y[:, 0]), spec | {"fit": {"epochs": 10}})
    assert result.metric == "loss"
    assert np.mean(y[:, 0] < result.network.predict(x)) == pytest.approx(0.9, abs=0.05)


def test_losses_that_are_searched_are_not_compared_with_each_other():
    spec = {"layers": [{"type": "output", "loss": "quantile", "quantile": [0.4, 0.5]}]}
    assert lm.tune("iris", spec, target=0, task="regress").metric == "rmse"


def test_a_loss_beside_a_space_is_not_dropped():
    with pytest.raises(lm.SpecError, match="loss belongs in the spec"):
        lm.tune("iris", SPACE, loss="focal")


def test_each_layer_says_which_of_its_settings_take_lists():
    layers = [
        {"type": "forecast", "year": [1, 2], "others": [3, 4]},
        {"type": "select_columns", "columns": [0, 2]},
        {"type": ["max_pool2d", "avg_pool2d"], "size": [2, 3], "inputs": ["a"]},
        {"type": "conv1d", "kernel": [3, 5]},
    ]
    met = space.corner({"layers": layers, "classes": ["a", "b"], "input_shape": [-1, 3]}, 0)[1]
    assert list(met) == ["layers.2.type", "layers.3.kernel"]


def test_the_first_trial_takes_a_first_value_within_its_first_choice():
    dense = {"type": "dense", "units": {"range": [2, 200], "first": 7}}
    first = space.first_values({"layers": [{"choices": ["dropout", dense], "first": dense}]})
    assert first == {"layers.0": "choice 2", "layers.0(2).units": 7}


def test_false_and_zero_are_two_choices():
    tried = {"bias": {"choices": [0.0, False], "first": False}}
    specs = [space.resolve(tried, lambda name, _, at=at: at[name]) for at in space.every_point(tried, 30)]
    assert [repr(spec["bias"]) for spec in specs] == ["0.0", "False"]
    assert space.first_values(tried) == {"bias": "choice 2"}


def test_a_range_in_steps_is_tried_once_at_each():
    spec = {"layers": [{"type": "dropout", "rate": {"range": [0.0, 0.3], "step": 0.1}}, "output"]}
    assert sorted(trial.params["layers.0.rate"] for trial in lm.tune("iris", spec).trials) == [
        0,
        0.1,
        0.2,
        0.3,
    ]


def test_a_metric_is_not_told_by_a_global_that_is_named_as_an_attribute():
    def read_with(accuracy):
        return behaviour(eval("lambda e: e.accuracy * factor", {"accuracy": accuracy, "factor": 2}))

    assert read_with(0.5) == read_with(0.9) != behaviour(eval("lambda e: e.accuracy * factor", {"factor": 3}))
