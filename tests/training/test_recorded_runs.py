"""Three training runs that DL4J recorded."""

import jax
import numpy as np
import pytest

import lamella as lm

LENET = [
    lm.Conv2D(20, 5, activation="identity"),
    lm.MaxPool2D(2),
    lm.Conv2D(50, 5, activation="identity"),
    lm.MaxPool2D(2),
    lm.Dense(500),
    lm.Output(10),
]
RATES = {0: 0.05, 4: 0.04, 8: 0.03, 12: 0.02, 14: 0.01}

# Layers, settings, batch size, and how near the final parameters must be. With l1, a weight near 0 takes
# another step if rounding flips its sign.
RUNS = {
    "moon": ([lm.Dense(20), lm.Output(2)], {"updater": lm.Nesterovs(0.005, 0.9)}, 32, 1e-6),
    "mlp": (
        [lm.Dense(64, "tanh"), lm.Output(10)],
        {"updater": lm.Adam(RATES), "l1": 1e-3, "l2": 1e-3},
        16,
        2e-2,
    ),
    "lenet": (LENET, {"updater": lm.Nesterovs(0.01, 0.9), "l2": 5e-4}, 16, 1e-6),
}


@pytest.fixture(autouse=True)
def optimised():
    """The other tests have XLA compile in haste, which would make these many steps slow."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.mark.parametrize("engine", ["native", "jax"])
@pytest.mark.parametrize("name", RUNS)
def test_a_recorded_run_replays(name, engine, shared_data):
    layers, settings, batch_size, tolerance = RUNS[name]
    with np.load(shared_data / "runs" / f"{name}.npz") as file:
        run = dict(file)
    net = lm.Network(layers, engine=engine, **settings)
    net.set_params({key.removeprefix("initial/"): run[key] for key in run if key.startswith("initial/")})
    history = net.fit(run["x"], run["y"], batch_size=batch_size, shuffle=False)
    np.testing.assert_allclose(history.scores, run["scores"], rtol=0, atol=1e-4)
    for key, array in net.params.items():
        np.testing.assert_allclose(array, run[f"final/{key}"], rtol=0, atol=tolerance, err_msg=key)
