"""Products in bfloat16 on the native engine."""

import warnings

import numpy as np
import pytest
from agreement import GRADIENT_KEEPER, labels, normal
from guards import guarded

import lamella as lm
from lamella import workflows
from lamella.cli.flags.running import EngineFlags
from lamella.engines.native import _core, engine, machine
from lamella.engines.options import Native

WITH_PAIRS = [name for name in _core.tables if machine._read_table(name).has_bfloat16]


@pytest.fixture(params=WITH_PAIRS)
def isa(request, monkeypatch):
    monkeypatch.setenv("LAMELLA_ISA", request.param)


def rounded(x):
    """To the nearest number of eight significant bits, or of two such the even one."""
    fraction, exponent = np.frexp(np.asarray(x, np.float64))
    return np.ldexp(np.round(fraction * 256) / 256, exponent)


@pytest.mark.parametrize(("rows", "sizes"), [(7, (33, 35, 41)), (131, (65, 40, 33)), (35, (301, 403, 200))])
def test_all_three_products_are_those_of_the_rounded_operands(isa, rows, sizes):
    # Small whole numbers keep the values between the products exact, so both sides round the same ones.
    x, y = np.round(normal(rows, sizes[0]) * 300), normal(rows, sizes[2], seed=1)
    first, second = np.sign(normal(*sizes[:2], seed=2)), normal(*sizes[1:], seed=3)
    layers = [lm.Dense(sizes[1], "identity"), lm.Output(sizes[2], "mse", scale_target=False)]
    net = lm.Network(layers, input_shape=sizes[0], updater=GRADIENT_KEEPER, precision="bfloat16", threads=1)
    net.set_params({"0.weight": first, "1.weight": second})
    hidden = rounded(rounded(x) @ first)
    expected = hidden @ rounded(second)
    with guarded(), warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(net.output(x), expected, atol=2e-6 * np.abs(expected).max())
        net.fit(x, y, batch_size=rows)
    g = rounded((expected - y) * 2 / y.size)
    gradients = {"1.weight": hidden.T @ g, "0.weight": rounded(x).T @ rounded(g @ rounded(second).T)}
    for name, moment in net.saved().moments.items():
        if (wanted := gradients.pop(name.partition(":")[0], None)) is not None:
            # A few gradients lie so near to a tie that float32 rounds them the other way.
            assert np.median(np.abs(moment - wanted)) < 1e-5 * np.abs(wanted).max(), name
            np.testing.assert_allclose(moment, wanted, atol=2e-3 * np.abs(wanted).max())
    assert not gradients


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        ([lm.GRU(33, sequences=True), lm.Bidirectional(lm.LSTM(35))], (7, 37)),
        ([lm.Conv2D(34, 1, activation="tanh"), lm.Conv2D(33, 3, 2, 1, activation="tanh")], (7, 6, 33)),
    ],
)
def test_it_stays_near_float32_with_the_same_bits_on_any_threads(isa, layers, shape):
    x, y = normal(19, *shape), labels(19, classes=3)

    def trained(**settings):
        net = lm.Network([*layers, lm.Output(3)], updater=lm.Sgd(0.05), **settings)
        net.fit(x, y, batch_size=10, epochs=2)
        np.testing.assert_array_equal(net.output(x[:1]), net.output(x)[:1])
        return net.output(x)

    with guarded():
        alone = trained(precision="bfloat16", threads=1)
    np.testing.assert_array_equal(trained(precision="bfloat16", threads=5), alone)
    assert 1e-5 < np.abs(alone - trained()).max() < 2e-2


def test_without_the_instructions_it_runs_float32_and_says_so_once(monkeypatch):
    monkeypatch.setenv("LAMELLA_ISA", "baseline")
    engine._say_float32_is_used.cache_clear()
    layers, x = [lm.Dense(64), lm.Output(3)], normal(5, 64)
    with pytest.warns(lm.LamellaWarning, match="runs in float32") as said:
        answers = [lm.Network(layers, precision="bfloat16").output(x) for _ in range(2)]
    assert len(said) == 1
    np.testing.assert_array_equal(answers[1], lm.Network(layers).output(x))


def test_every_interface_takes_it_and_no_file_keeps_it(isa, tmp_path):
    data = lm.Dataset(normal(60, 40), labels(60, classes=3))
    spec = lm.Network([lm.Dense(40), lm.Output(3)]).spec
    net = workflows.train(data, spec=spec, precision="bfloat16").network
    net.save(tmp_path / "m.lamella")
    np.testing.assert_array_equal(
        lm.load(tmp_path / "m.lamella", precision="bfloat16").output(data.x), net.output(data.x)
    )
    assert (lm.load(tmp_path / "m.lamella").output(data.x) != net.output(data.x)).any()


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ({"precision": "bfloat16"}, Native("bfloat16")),
        ({"precision": "float32"}, "native"),
        ({"precision": "tf32"}, lm.Jax(precision="tf32")),
        ({"precision": "bfloat16", "engine": "jax"}, lm.Jax(precision="bfloat16")),
        ({"precision": "bfloat16", "devices": "2"}, lm.Jax(2, "bfloat16")),
    ],
)
def test_only_tf32_implies_jax(flags, chosen):
    assert EngineFlags(**flags).settings()["engine"] == chosen


@pytest.mark.parametrize(("precision", "message"), [("tf32", "--engine jax"), ("half", "precision")])
def test_other_precisions_are_refused(precision, message):
    with pytest.raises(lm.LamellaError, match=message):
        lm.Network([lm.Output(2)], precision=precision)
