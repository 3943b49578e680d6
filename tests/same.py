"""Asserting that two networks are the same to the last bit."""

import numpy as np


def assert_same_state(actual, expected):
    """The same settings, progress, parameters and moments."""
    one, other = actual.saved(), expected.saved()
    assert (one.blueprint, one.progress) == (other.blueprint, other.progress)
    arrays, wanted = one.params | one.moments, other.params | other.moments
    assert arrays.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_array_equal(arrays[name], array, name)
