"""Python's operators on a value give what they give on an array, or are refused."""

import numpy as np
import pytest

import lamella as lm

X = np.array([[0.0, -1, 2]])


def network(function, *after):
    class Applied(lm.Layer):
        def lower(self, x, scope):
            return function(x * scope.parameter("gain", (3,), 1.0))

    return lm.Network([Applied(), *after], input_shape=3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x ** np.int64(2),
        lambda x: x ** np.float32(3),
        lambda x: x ** np.array([0, -3, 2]),
        lambda x: 2.0 * (x + 2) ** np.array([0.5, 1, 2]),
    ],
)
def test_an_operator_gives_what_numpy_gives(function):
    np.testing.assert_allclose(network(function).output(X), function(X), rtol=1e-6)
    net = network(lambda x: x + function(x), lm.Loss("mse"))
    assert np.isfinite(net.fit(X, X + 1, epochs=2).scores).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - np.mean(x),
        lambda x: np.transpose(x),
        lambda x: x * (x == 2),
        lambda x: x * (np.array([0, 1, 2]) != x),
        lambda x: x * (x == -x),
        lambda x: x * (1 - (x != -x)),
        lambda x: lm.ops.sum_(x == -x, 0),
    ],
)
def test_what_would_be_a_constant_is_refused(function):
    with pytest.raises(lm.SpecError, match="lm.ops"):
        network(function)


def test_values_are_found_by_identity():
    one, other = lm.ops.constant(1.0), lm.ops.constant(1.0)
    assert ([one, other].index(other), len({one, other}), one in [other, None, 1]) == (1, 2, False)
