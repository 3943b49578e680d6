import numpy as np
import pytest
from numpy.testing import assert_allclose

from lamella.model.structural import Regressors, Structure


def test_a_random_walk_with_noise_is_smoothed_exponentially():
    """Steps of variance 1 and noise of variance 2 make the best weight of the latest value a half (Muth, 1960)."""
    differences = np.append([1 + 2 * 2, -2], np.zeros(30))
    forecast, surprises, units = Structure(differences, np.zeros(0)).weights(30)
    assert forecast.shape == (30, 3)
    assert_allclose(forecast[::-1][:10], np.tile(0.5 ** np.arange(1, 11)[:, None], 3), atol=1e-8)
    spike = np.eye(30)[15]
    assert_allclose((7 + spike) @ surprises[:, 15] * units[15], 1)


@pytest.mark.parametrize(("step", "noise", "latest"), [(1, 0, 1), (1, 2**0.5, 0.5), (0, 1, 0)])
def test_the_fit_tells_a_level_from_noise_and_finds_an_effect(step, noise, latest):
    random = np.random.default_rng(0)
    x = 1.0 * (random.random((40, 100, 1)) < 0.1)
    y = 3 * x[..., 0] + random.normal(0, step, (40, 100)).cumsum(axis=1) + random.normal(0, noise, (40, 100))
    found = Structure.fit(y, Regressors(x, np.zeros(1, int), np.ones(1)), (), 1.0)
    assert_allclose(found.effects, [3], atol=0.2)
    assert_allclose(found.weights(99)[0][-1], latest, atol=0.12)
