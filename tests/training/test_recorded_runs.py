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


def recorded(name, folder, engine):
    """The run, and a network with the weights that it starts from."""
    with np.load(folder / "runs" / f"{name}.npz") as file:
        run = dict(file)
    net = lm.Network(RUNS[name][0], engine=engine, **RUNS[name][1])
    net.set_params({key.removeprefix("initial/"): run[key] for key in run if key.startswith("initial/")})
    return run, net


@pytest.mark.parametrize("engine", ["native", "jax"])
@pytest.mark.parametrize("name", RUNS)
def test_a_recorded_run_replays(name, engine, shared_data):
    if (name, engine) == ("lenet", "jax") and jax.default_backend() != "cpu":
        pytest.skip("another order of sums decides a close call otherwise, so single steps are compared")
    (run, net), (batch_size, tolerance) = recorded(name, shared_data, engine), RUNS[name][2:]
    history = net.fit(run["x"], run["y"], batch_size=batch_size, shuffle=False)
    np.testing.assert_allclose(history.scores, run["scores"], rtol=0, atol=1e-4)
    for key, array in net.params.items():
        np.testing.assert_allclose(array, run[f"final/{key}"], rtol=0, atol=tolerance, err_msg=key)


def closest_calls(net, x):
    """(rows,) how near LeNet comes to pooling another cell, or to the corner of a ReLU.

    Cells that are equal have the same blank pixels under them, so either gives the same gradient.
    """
    params, flat = net.params, net.activations(x, 3).reshape(len(x), -1)
    margins = [np.abs(flat @ params["4.weight"] + params["4.bias"])]
    for layer in (0, 2):
        image = net.activations(x, layer)
        cells = np.stack([image[:, y::2, x::2] for y in (0, 1) for x in (0, 1)], -1)
        behind = cells.max(-1, keepdims=True) - cells
        margins.append(np.where(behind > 0, behind, np.inf).reshape(len(x), -1))
    return np.hstack(margins).min(1)


def test_each_step_of_lenet_is_right_on_any_device(shared_data):
    """Step 11 pools two cells that are 1.2e-7 apart. Taking the other moves later scores by 0.027, in float64 too.

    So JAX takes each step from where the native engine, which follows the recording, has got to. Its score must be
    DL4J's, and on the rows with no close call its update must be the native engine's.
    """
    (run, leader), (_, follower) = (recorded("lenet", shared_data, engine) for engine in ("native", "jax"))
    for net in (leader, follower):
        net.fit(run["x"], run["y"], epochs=0)
        net._model.start_moments()

    def step(net, start, x, y, weights):
        net._model.engine.write(start.params | start.moments)
        return net.fit(x, y, weights=weights, batch_size=16, shuffle=False).scores[0], net.params

    compared, everything = 0, np.ones(16, np.float32)
    for x, y, expected in zip(np.split(run["x"], 60), np.split(run["y"], 60), run["scores"], strict=True):
        start, clear = leader.saved(), (closest_calls(leader, x) > 1e-5).astype(np.float32)
        assert step(follower, start, x, y, everything)[0] == pytest.approx(expected, abs=1e-5)
        if clear.any():
            ours, theirs = (step(net, start, x, y, clear)[1] for net in (follower, leader))
            for key, array in theirs.items():
                assert np.abs(ours[key] - array).max() <= 1e-6, key
        step(leader, start, x, y, everything)
        compared += clear.sum()
    assert compared > 960 / 3
