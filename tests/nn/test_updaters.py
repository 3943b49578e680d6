"""Updaters, schedules, penalties and clipping against a training loop in plain NumPy."""

import numpy as np
import pytest

import lamella as lm

X, Y = np.random.default_rng(0).normal(size=(12, 4)), np.random.default_rng(1).normal(size=(12, 2)) * 3
STEPS, BATCH = 6, 4


# Each takes the gradient, a dict of state and the count of steps from 1, and gives the step at a rate of 0.1.
def sgd(g, s, t):
    return 0.1 * g


def nesterovs(g, s, t):
    before, s["v"] = s.get("v", 0), 0.8 * s.get("v", 0) - 0.1 * g
    return 0.8 * before - 1.8 * s["v"]


def moments(g, s):
    s["m"], s["v"] = 0.8 * s.get("m", 0) + 0.2 * g, 0.6 * s.get("v", 0) + 0.4 * g**2
    return s["m"], s["v"]


def adam(g, s, t):
    m, v = moments(g, s)
    return 0.1 * np.sqrt(1 - 0.6**t) / (1 - 0.8**t) * m / (np.sqrt(v) + 0.01)


def amsgrad(g, s, t):
    m, v = moments(g, s)
    s["most"] = np.maximum(s.get("most", 0), v)
    return 0.1 * np.sqrt(1 - 0.6**t) / (1 - 0.8**t) * m / (np.sqrt(s["most"]) + 0.01)


def adamax(g, s, t):
    s["u"] = np.maximum(0.6 * s.get("u", 0), abs(g)) + 1e-32
    return 0.1 * moments(g, s)[0] / ((1 - 0.8**t) * s["u"])


def nadam(g, s, t):
    m, v = moments(g, s)
    return 0.1 * (0.8 * m + 0.2 * g) / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.6**t)) + 0.01)


def adagrad(g, s, t):
    s["h"] = s.get("h", 0) + g**2
    return 0.1 * g / (np.sqrt(s["h"]) + 0.01)


def rmsprop(g, s, t):
    s["r"] = 0.7 * s.get("r", 0.01) + 0.3 * g**2
    return 0.1 * g / (np.sqrt(s["r"]) + 0.01)


def adadelta(g, s, t):
    s["p"] = 0.7 * s.get("p", 0) + 0.3 * g**2
    step = g * np.sqrt(s.get("q", 0) + 0.01) / np.sqrt(s["p"] + 0.01)
    s["q"] = 0.7 * s.get("q", 0) + 0.3 * step**2
    return step


UPDATERS = [
    (lm.Sgd(0.1), sgd),
    (lm.Nesterovs(0.1, momentum=0.8), nesterovs),
    (lm.Adam(0.1, 0.8, 0.6, 0.01), adam),
    (lm.AMSGrad(0.1, 0.8, 0.6, 0.01), amsgrad),
    (lm.AdaMax(0.1, 0.8, 0.6), adamax),
    (lm.Nadam(0.1, 0.8, 0.6, 0.01), nadam),
    (lm.AdaGrad(0.1, eps=0.01), adagrad),
    (lm.RmsProp(0.1, decay=0.7, eps=0.01), rmsprop),
    (lm.AdaDelta(rho=0.7, eps=0.01), adadelta),
]


def assert_trains_like_numpy(net, update, clip=lambda gradients: gradients, l1=0.0, l2=0.0, decay=0.0):
    (w, b), states, scores = (array.astype(float) for array in net.params.values()), ({}, {}), []
    for step in range(STEPS):
        rows = slice(step % 3 * BATCH, (step % 3 + 1) * BATCH)
        error = X[rows] @ w + b - Y[rows]
        scores.append((error**2).mean() + l1 * abs(w).sum() + (l2 + decay) / 2 * (w**2).sum())
        of_w, of_b = clip([X[rows].T @ error * 2 / error.size, error.sum(0) * 2 / error.size])
        w = w - update(of_w + l2 * w + l1 * np.sign(w), states[0], step + 1) - decay * 0.1 * w
        b = b - update(of_b, states[1], step + 1)
    history = net.fit(X, Y, epochs=2, batch_size=BATCH, shuffle=False)
    np.testing.assert_allclose(history.scores, scores, rtol=1e-5)
    for actual, expected in zip(net.params.values(), (w, b), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def linear(own=None, **settings):
    return lm.Network([lm.Output(2, "mse", bias=0.3, **own or {})], input_shape=4, **settings)


@pytest.mark.parametrize(("updater", "formula"), UPDATERS, ids=[formula.__name__ for _, formula in UPDATERS])
def test_updater(updater, formula):
    assert_trains_like_numpy(linear(updater=updater), formula)


def test_every_updater_has_a_case():
    exported = {
        kind for kind in vars(lm).values() if isinstance(kind, type) and issubclass(kind, lm.Sgd.__base__)
    }
    assert exported == {type(updater) for updater, _ in UPDATERS}


def length(gradients):
    return np.sqrt(sum((g**2).sum() for g in gradients))


@pytest.mark.parametrize(
    ("clip", "formula"),
    [
        (None, lambda gs: gs),
        (lm.UnitNorm(), lambda gs: [g / length(gs) for g in gs]),
        (lm.UnitNorm(per="parameter"), lambda gs: [g / length([g]) for g in gs]),
        (lm.ClipNorm(4), lambda gs: [g / max(length(gs) / 4, 1) for g in gs]),
        (lm.ClipNorm(1.5, per="parameter"), lambda gs: [g / max(length([g]) / 1.5, 1) for g in gs]),
        (lm.ClipValue(0.5), lambda gs: [np.clip(g, -0.5, 0.5) for g in gs]),
    ],
)
def test_clipping_comes_before_the_penalties_and_decay_after_the_updater(clip, formula):
    net = linear(updater=lm.Adam(0.1, 0.8, 0.6, 0.01), clip=clip, l1=0.05, l2=0.2, weight_decay=0.3)
    assert_trains_like_numpy(net, adam, formula, l1=0.05, l2=0.2, decay=0.3)


def test_a_layer_overrides_the_network_even_with_zero():
    own = {"updater": lm.Sgd(0.1), "l1": 0, "l2": 0.2, "weight_decay": 0, "clip": lm.ClipValue(0.5)}
    net = linear(own, updater=lm.Adam(1), l1=9, l2=9, weight_decay=9, clip=lm.UnitNorm())
    assert_trains_like_numpy(net, sgd, lambda gs: [np.clip(g, -0.5, 0.5) for g in gs], l2=0.2)


def test_each_layer_has_a_norm_of_its_own():
    net = lm.Network(
        [lm.Dense(3, "tanh"), lm.Output(2, "mse")], input_shape=4, updater=lm.Sgd(1), clip=lm.UnitNorm()
    )
    before = net.params
    net.fit(X, Y)
    for layer in "01":
        moved = [net.params[name] - before[name] for name in before if name.startswith(layer)]
        assert length(moved) == pytest.approx(1, rel=1e-5)


def rates_used(net, epochs):
    """With a constant slope of -1, each step moves the bias up by its rate."""

    class Biases:
        def on_step(self, run):
            seen.append(run.network.params["0.bias"][0])

    seen = [net.params["0.bias"][0]]
    net.fit(np.zeros((2, 1)), [100, 100], epochs=epochs, batch_size=1, listeners=[Biases()])
    return np.diff(seen)


def with_rate(rate):
    return lm.Network([lm.Output(1, "mae")], input_shape=1, updater=lm.Sgd(rate))


def ease(start, end, share):
    return end + (start - end) * (1 + np.cos(np.pi * share)) / 2


@pytest.mark.parametrize(
    ("schedule", "formula"),
    [
        ({0: 0.5, 3: 0.2, 4: 0.1}, lambda i: 0.5 if i < 3 else 0.2 if i < 4 else 0.1),
        (lm.MapSchedule({0: 0.5, 2: 0.2}, per="epoch"), lambda i: 0.5 if i < 4 else 0.2),
        (lm.StepSchedule(0.5, 0.5, 3), lambda i: 0.5 * 0.5 ** (i // 3)),
        (lm.ExponentialSchedule(0.5, 0.9), lambda i: 0.5 * 0.9**i),
        (lm.InverseSchedule(0.5, 0.3, 2), lambda i: 0.5 / (1 + 0.3 * i) ** 2),
        (lm.PolynomialSchedule(0.5, 2, length=6), lambda i: 0.5 * (1 - min(i / 6, 1)) ** 2),
        (lm.CosineSchedule(0.5, 0.1), lambda i: ease(0.5, 0.1, i / 8)),
        (lm.CosineSchedule(0.5, per="epoch"), lambda i: ease(0.5, 0, i // 2 / 4)),
        (lm.OneCycle(0.5, 0.25), lambda i: ease(0.02, 0.5, i / 2) if i < 2 else ease(0.5, 5e-5, (i - 2) / 6)),
    ],
)
def test_schedule(schedule, formula, tmp_path):
    with_rate(schedule).save_spec(tmp_path / "spec.toml")
    rates = rates_used(lm.Network.from_spec(tmp_path / "spec.toml"), epochs=4)
    np.testing.assert_allclose(rates, [formula(step) for step in range(8)], atol=1e-6)


def test_a_schedule_keeps_the_length_of_its_first_fit_until_it_is_replaced():
    net = with_rate(lm.PolynomialSchedule(1))
    np.testing.assert_allclose(rates_used(net, 2), [1, 0.75, 0.5, 0.25])
    with pytest.warns(lm.LamellaWarning, match="has ended"):
        np.testing.assert_allclose(rates_used(net, 1), [0, 0])
    net.set_learning_rate(lm.PolynomialSchedule(2))
    np.testing.assert_allclose(rates_used(net, 1), [2, 1])
