"""What the planner promises: its choices never change a result, and it skips what it can."""

from unittest import mock

import numpy as np
import pytest
from agreement import INSTRUCTION_SETS, labels, normal
from guards import guarded
from peaks import peak_of

import lamella as lm
from bench import families
from bench.sections import plans as figures
from lamella.engines.native import sparsity
from lamella.engines.native.emit import both_gradients, products, skipping, updates, weight_gradients
from lamella.engines.native.machine import instruction_set
from lamella.graph.functions import FUNCTIONS
from lamella.graph.value import BINARY_FUNCTIONS

LENET = [lm.Conv2D(20, 5), lm.MaxPool2D(2), lm.Conv2D(50, 5), lm.MaxPool2D(2), lm.Dense(500), lm.Output(10)]


@pytest.fixture(params=INSTRUCTION_SETS, autouse=True)
def isa(request, monkeypatch):
    """Plans go by the width of a build's tiles, so every test here runs on every build."""
    monkeypatch.setenv("LAMELLA_ISA", request.param)
    return request.param


def kernels(stages):
    return [call.kernel for stage in stages for job in stage.jobs for call in job.calls]


def trained(x, threads=None, **settings):
    net = lm.Network([lm.Dense(203), lm.Output(3)], l2=1e-3, threads=threads, **settings)
    net.fit(x, labels(len(x), classes=3), epochs=2, batch_size=70)
    return net


def assert_same_bits(first, second):
    for name, array in first.params.items():
        np.testing.assert_array_equal(array, second.params[name], name)


def test_updating_tile_by_tile_equals_updating_from_a_stored_gradient(plans):
    x = normal(150, 301)
    fused = trained(x)
    never = mock.Mock(return_value=False)
    with (
        mock.patch.object(updates, "is_consumed_in_tiles", never),
        mock.patch.object(weight_gradients, "is_consumed_in_tiles", never),
    ):
        unfused = trained(x)
    together = [
        any(len(job.calls) > 1 for job in stages[-2].jobs) for stages in plans if "update" in kernels(stages)
    ]
    assert together == [True, False]
    assert_same_bits(fused, unfused)


def test_skipping_zeros_gives_the_same_bits(plans):
    x = normal(300, 301) * (normal(300, 301, seed=1) > 1)
    sparse = trained(x)
    assert "skipping_matmul" in kernels(plans[-1])
    answers = sparse.output(x)
    assert "skipping_matmul" in kernels(plans[-1])
    with mock.patch.object(sparsity, "_DENSEST", 0), mock.patch.object(skipping, "_GAINS_AT_HALF", ()):
        dense = trained(x)
        assert "skipping_matmul" not in kernels(plans[-1])
        np.testing.assert_array_equal(dense.output(x), answers)
    assert_same_bits(sparse, dense)


@pytest.mark.parametrize(
    ("sizes", "rows", "batch", "clip"),
    [
        ([54, 128, 64], 70, 32, None),
        ([33, 130, 203], 200, 131, None),
        ([33, 157, 264], 200, 131, None),
        ([129, 1031, 1100], 75, 65, None),
        ([100, 1031, 97], 75, 49, lm.ClipNorm(0.1)),
        ([20, 300, 1200], 3, 2, None),
    ],
)
def test_skipping_the_zeros_of_relu_gives_the_same_bits(plans, monkeypatch, sizes, rows, batch, clip):
    monkeypatch.setattr(both_gradients, "_FEWEST_COLUMNS", np.inf)  # Its dot products sum in another order.

    def trained_skipping_on(builds):
        layers = [lm.Dense(sizes[1]), lm.Dropout(0.1), lm.Dense(sizes[2]), lm.Dense(sizes[1]), lm.Output(3)]
        net = lm.Network(layers, l2=1e-3, clip=clip, threads=1)
        with mock.patch.multiple(skipping, _GAINS_AT_HALF=builds, _FEW_ROWS=0), guarded():
            net.fit(normal(rows, sizes[0]), labels(rows, classes=3), batch_size=batch)
        assert ("skipping_matmul" in kernels(plans[-1])) == bool(builds)
        return net

    assert_same_bits(trained_skipping_on(INSTRUCTION_SETS), trained_skipping_on(()))


def test_a_folded_batch_norm_gives_the_same_bits_when_zeros_are_skipped(plans):
    x = normal(300, 130) * (normal(300, 130, seed=1) > 1)
    net = lm.Network([lm.Dense(101, "identity"), lm.BatchNorm(activation="relu"), lm.Output(3)])
    net.fit(x, labels(300, classes=3))
    among_many = net.output(x)
    assert {"skipping_matmul", "affine"} & set(kernels(plans[-1])) == {"skipping_matmul"}
    np.testing.assert_array_equal(net.output(x[:9]), among_many[:9])


def test_a_row_gets_the_same_bits_whatever_rows_come_with_it():
    net, x = lm.Network(LENET), normal(70, 16, 16, 1)
    whole = net.output(x)
    for rows in (1, 2, 17):
        np.testing.assert_array_equal(net.output(x[:rows]), whole[:rows])


@pytest.mark.parametrize("threads", [3, 16])
def test_more_threads_than_cores_give_the_same_bits(threads):
    x = normal(150, 301)
    assert_same_bits(trained(x, threads), trained(x, 1))


@pytest.mark.parametrize("threads", [7, 32])
@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        ([lm.Dense(91), lm.Dense(431)], (501,)),
        ([lm.Dense(75), lm.Dense(403)], (2, 403)),
        ([lm.Conv2D(70, 3)], (3, 4, 50)),
    ],
)
def test_bands_of_the_batch_give_the_same_bits(monkeypatch, layers, shape, threads):
    heights, choose = [], products._band_height
    monkeypatch.setattr(
        products, "_band_height", lambda *given: heights.append(choose(*given)) or heights[-1]
    )
    # The last batch ends within one band and leaves others empty.
    x = normal(300, *shape)

    def trained_on(threads):
        net = lm.Network([*layers, lm.Flatten(), lm.Output(3)], l2=1e-3, threads=threads)
        with guarded():
            net.fit(x, labels(300, classes=3), batch_size=125)
            return net, net.output(x[:101])

    (alone, expected), (together, answers) = trained_on(1), trained_on(threads)
    if threads == 32:
        assert min(heights) < 125
    assert_same_bits(together, alone)
    np.testing.assert_array_equal(answers, expected)


@pytest.mark.parametrize(("layers", "shape", "batch"), [(LENET, (28, 28, 1), 64), (LENET[-2:], (784,), 128)])
def test_nearly_all_work_divides_over_sixteen_threads(plans, layers, shape, batch):
    lm.Network(layers, threads=16).fit(normal(batch, *shape), labels(batch, classes=10), batch_size=batch)
    tasks = [sum(len(job.tasks) for job in stage.jobs) for stage in plans[-1]]
    costs = [stage.cost for stage in plans[-1]]
    assert sum(cost for cost, count in zip(costs, tasks, strict=True) if count >= 16) > 0.95 * sum(costs)


@pytest.mark.parametrize("family", families.FAMILIES)
def test_every_plan_of_the_sweep_could_use_eight_cores(isa, family):
    net, drawn = families.draw(family, 0)
    for plan in figures.of_network(net, drawn, isa).values():
        assert plan["serial"] < 0.05
        assert plan["cores"] >= 8
        assert plan["barriers"] <= 3 * len(drawn.layers) + 4


@pytest.mark.parametrize("layer", [lm.LSTM(40), lm.GRU(130)], ids=repr)
def test_rows_that_are_cut_finer_for_many_threads_give_the_same_bits(plans, layer):
    x, y = normal(45, 9, 70), labels(45, classes=3)
    nets = [lm.Network([layer, lm.BatchNorm(), lm.Output(3)], threads=threads) for threads in (1, 16)]
    blocks = []
    for net in nets:
        net.fit(x, y, batch_size=32)
        blocks.append(min(job.block for stage in plans[-1] for job in stage.jobs if job.over_rows))
    assert blocks[1] < blocks[0]
    assert_same_bits(*nets)


def test_frozen_layers_have_no_backward_work(plans):
    frozen = [layer.replace(frozen=True) for layer in LENET[:-1]]
    lm.Network([*frozen, LENET[-1]]).fit(normal(8, 16, 16, 1), labels(8, classes=10))
    assert not {"sparse_matmul", "transpose", "slope", "max_unpool"} & set(kernels(plans[-1]))


def test_batch_norm_is_folded_into_the_product_for_inference(plans):
    layers = [lm.Conv2D(8, 3, activation="identity"), lm.BatchNorm(activation="relu"), lm.Output(3)]
    lm.Network(layers).output(normal(4, 6, 6, 2))
    over_rows = [
        call.kernel for stage in plans[-1] for job in stage.jobs if job.over_rows for call in job.calls
    ]
    assert over_rows == ["row_order", "gather", "matmul", "matmul", "softmax"]


def test_memory_does_not_grow_with_the_number_of_steps():
    net, x, y = lm.Network([lm.Dense(64), lm.Output(3)]), normal(64, 500), labels(64, classes=3)
    net.fit(x, y)

    def peak(epochs):
        return peak_of(lambda: net.fit(x, y, epochs=epochs))

    # A long run holds up to three snapshots where a short one holds one, and a few numbers for each step.
    assert peak(2501) < 3 * peak(1) + 5000 * 200


def test_a_step_that_cannot_fit_in_memory_is_refused():
    layers = [lm.Upsample2D(4000), lm.BatchNorm(), lm.GlobalAvgPool(), lm.Output(2)]
    with pytest.raises(lm.LamellaError, match="Lower the batch size"):
        lm.Network(layers).fit(np.ones((20_000, 4, 4, 1), np.uint8), np.arange(20_000) % 2, batch_size=20_000)


def test_python_and_the_kernels_know_the_same_functions():
    enumerations = instruction_set().enumerations
    assert set(enumerations["Unary"]) == set(FUNCTIONS)
    assert set(enumerations["Binary"]) == set(BINARY_FUNCTIONS)
