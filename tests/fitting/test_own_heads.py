"""Ensembles and calibration keep what an output layer computes, and its loss."""

import numpy as np
import pytest

import lamella as lm
from lamella.fitting.members import members_of
from lamella.fitting.merging import merged

X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
LABELS, AMOUNTS = np.arange(60) % 3, np.abs(X[:, 0])


class Capped(lm.Output):
    loss: str = "mse"

    def lower(self, x, scope):
        return lm.compose.clip(super().lower(x, scope), 0, 1)


class Short(lm.Loss):
    def errors(self, output, target):
        return abs(output - target) + 8 * lm.ops.unary("relu", target - output)


class Costly(lm.Output):
    cost: float = 1.0

    def losses(self, output, target):
        terms, factor = super().losses(output, target)
        return terms * self.cost, factor


class Deep(lm.Output):
    def lower(self, x, scope):
        return super().lower(lm.Dense(5, "tanh").lower(x, scope.within("hidden")), scope)


@pytest.mark.parametrize(
    ("head", "y"),
    [
        (Capped(), AMOUNTS),
        (Short("mse", "softplus"), AMOUNTS),
        (Costly(cost=3, label_smoothing=0.1), LABELS),
        (Deep(frozen=True), LABELS),
        (lm.Scores(1), AMOUNTS),
        (lm.Output(loss="quantile", quantile=0.9, weight=2, bias=False, updater=lm.Sgd(0.1)), AMOUNTS),
    ],
    ids=lambda own: type(own).__name__,
)
def test_an_ensemble_keeps_its_members_head(head, y, tmp_path):
    members = [lm.Network([lm.Dense(1, "tanh"), head], seed=seed) for seed in range(2)]
    for member in members:
        member.fit(X, y)
    lm.Network.from_saved(merged([member.saved() for member in members])).save(tmp_path / "m.lamella")
    joined = lm.load(tmp_path / "m.lamella")
    np.testing.assert_allclose(joined.output(X), np.mean([own.output(X) for own in members], 0), atol=1e-6)
    taken = lm.Network.from_saved(members_of(joined.saved())[0])
    twice = lm.Network.from_saved(merged([members[0].saved()] * 2))
    assert type(taken.blueprint.spec.layers[-1]) is type(head)
    scores = [own.fit(X, y, batch_size=60).scores[0] for own in (members[0], taken, twice)]
    np.testing.assert_allclose(scores, scores[0], rtol=1e-5)


def test_an_ensemble_takes_no_name_that_is_in_use():
    layers = [lm.Input(name="output"), lm.Input(name="output_2_mean"), lm.Add(inputs=(0, 1)), lm.Output()]
    net, x = lm.Network.from_spec({"layers": layers, "ensemble": 2}), {"output": X, "output_2_mean": X}
    net.fit(x, LABELS)
    assert net.output(x).shape == (60, 3)


def trained(head, calibrate):
    fit = {"epochs": 30, "validation": 0.3, "calibrate": calibrate}
    net = lm.Network.from_spec({"layers": [head], "updater": lm.Adam(0.05), "fit": fit})
    net.fit(X, LABELS)
    return net.output(X)


def test_calibration_only_scales_the_logits():
    before, after = (np.diff(np.log(trained(Deep(), calibrate))) for calibrate in (False, True))
    factor = np.median(after / before)
    assert 0 < factor < 0.9
    np.testing.assert_allclose(after, before * factor, atol=1e-5)


def test_a_head_without_logits_is_left_as_it_is():
    class Doubtful(lm.Output):
        def lower(self, x, scope):
            return super().lower(x, scope) * 0.7 + 0.1

    with pytest.warns(lm.LamellaWarning, match="not calibrated"):
        np.testing.assert_array_equal(trained(Doubtful(), True), trained(Doubtful(), False))
