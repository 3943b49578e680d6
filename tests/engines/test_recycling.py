"""Large results and snapshots share memory only once nothing can see the earlier one."""

import subprocess
import sys

import numpy as np
import pytest
from agreement import normal

import lamella as lm
from lamella.engines.native.layout import address_of


@pytest.fixture(scope="module")
def net():
    return lm.Network([lm.Output(1100)], input_shape=3)


@pytest.mark.parametrize(
    "part", [lambda y: y, lambda y: y[5:].T[::2], memoryview, lambda y: np.from_dlpack(y[3])]
)
def test_a_result_is_never_overwritten_while_any_part_of_it_is_held(net, part):
    held = part(net.output(normal(1000, 3)))
    expected = np.array(held)
    for seed in (1, 2, 3):
        net.output(normal(1000, 3, seed=seed))
    np.testing.assert_array_equal(held, expected)


def test_the_memory_of_a_dropped_result_is_used_again(net):
    x = normal(1000, 3)
    first = net.output(x)
    expected, address = first.copy(), address_of(first)
    first[:] = np.nan
    del first
    others = np.ones((1000, 1100), np.float32)  # It would get that memory, had it been freed.
    second = net.output(x[20:])
    assert address_of(second) == address != address_of(others)
    np.testing.assert_array_equal(second, expected[20:])


def test_a_result_is_not_overwritten_by_an_exit_handler():
    program = """
import atexit
atexit.register(lambda: (net.output(-x), print(np.array_equal(held, copy))))
import numpy as np, lamella as lm
net, x = lm.Network([lm.Output(1100)], input_shape=3), np.ones((1000, 3))
copy = (held := net.output(x)).copy()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "True"


def test_a_snapshot_keeps_its_memory_from_results_and_other_snapshots():
    net, x = lm.Network([lm.Dense(1100), lm.Output(1100, "mse")], updater=lm.Sgd(1.0)), normal(1000, 3)
    net.fit(x[:9], normal(9, 1100))
    engine, expected = net._model.engine, net.output(x).copy()
    snapshot = engine.snapshot()
    for seed in (1, 2):
        net.fit(x[:9], normal(9, 1100, seed=seed))
        assert not np.array_equal(net.output(x), expected)
    engine.restore(snapshot)
    np.testing.assert_array_equal(net.output(x), expected)
