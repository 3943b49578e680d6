"""A dense layer behind a ReLU gets its weight's gradient and its input's in one pass."""

import pytest
from agreement import INSTRUCTION_SETS, assert_engines_agree, labels, normal, ragged

import lamella as lm
from lamella import ops
from lamella.engines.native.emit import skipping


@pytest.fixture(autouse=True)
def on_every_build(monkeypatch):
    monkeypatch.setattr(skipping, "_GAINS_AT_HALF", INSTRUCTION_SETS)


@pytest.mark.parametrize(
    ("sizes", "rows", "batch"),
    [((411, 193), 3, 2), ((37, 1301), 100, 65), ((259, 272), 150, 129), ((601, 333), 47, 33)],
)
@pytest.mark.parametrize("between", [[], [lm.Dropout(0.3)]], ids=["plain", "dropout"])
def test_gradients(plans, sizes, rows, batch, between):
    layers = [lm.Dense(sizes[0]), *between, lm.Dense(sizes[1], "tanh"), lm.Output(3)]
    assert_engines_agree(layers, normal(rows, 7), labels(rows, classes=3), batch_size=batch)
    assert "both_gradients" in plans.kernels()


@pytest.mark.parametrize("norm", [lm.LayerNorm, lm.BatchNorm])
@pytest.mark.parametrize("clip", [None, lm.ClipNorm(0.1), lm.ClipValue(0.01)], ids=repr)
def test_steps_with_penalties_and_limits(plans, norm, clip):
    layers = [lm.Dense(215, "identity", bias=False), norm(activation="relu"), lm.Dense(230), lm.Output(250)]
    settings = {"updater": lm.Nesterovs(0.05), "l1": 1e-4, "l2": 1e-3, "clip": clip}
    assert_engines_agree(layers, normal(90, 7), labels(90, classes=250), batch_size=37, **settings)
    stages = [{call.kernel for job in stage.jobs for call in job.calls} for stage in plans[-1]]
    assert sum("both_gradients" in kernels for kernels in stages) == 2


def test_steps_of_sequences(plans):
    layers = [lm.Dense(201), lm.Dense(403, "tanh"), lm.GlobalAvgPool(), lm.Output(3)]
    assert_engines_agree(layers, ragged([5, 1, 4, 5, 2, 3, 5], 3), labels(7, classes=3), batch_size=4)
    assert "both_gradients" in plans.kernels()


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "is_dense"),
    [(1, 1, 0, True), (1, 2, 0, False), (2, 2, 0, False), (3, 2, 1, False)],
)
def test_of_convolutions_only_those_of_one_pixel_are_dense(plans, kernel, stride, padding, is_dense):
    layers = [lm.Conv2D(221, 1), lm.Conv2D(200, kernel, stride, padding), lm.Output(3)]
    assert_engines_agree(layers, normal(9, 4, 2, 3), labels(9, classes=3))
    assert ("both_gradients" in plans.kernels()) == is_dense


class Beside(lm.Layer):
    """The ReLU's result also goes round the product."""

    def lower(self, x, scope):
        weight = scope.parameter("weight", (x.width, x.width), normal(x.width, x.width) / 20)
        return ops.matmul(x, weight) + x


class Twice(lm.Layer):
    """One weight meets a ReLU's result and another value, and both products have the same gradient."""

    def lower(self, x, scope):
        weight = scope.parameter("weight", (x.width, 250), normal(x.width, 250) / 20)
        return ops.matmul(ops.unary("relu", x), weight) + ops.matmul(x, weight)


@pytest.mark.parametrize(("layer", "activation"), [(Beside(), "relu"), (Twice(), "identity")], ids=repr)
def test_values_and_weights_that_are_used_again(plans, layer, activation):
    layers = [lm.Dense(227, activation), layer, lm.Output(3)]
    assert_engines_agree(layers, normal(60, 7), labels(60, classes=3), batch_size=25, updater=lm.Sgd(0.1))
    assert ("both_gradients" in plans.kernels()) == isinstance(layer, Beside)
