"""Layers that users write from the graph's ops."""

import sys
import zipfile

import numpy as np
import pytest

import lamella as lm

X, Y = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2


class Gated(lm.Layer):
    units: int
    sharpness: float = 1.0

    def lower(self, x, scope):
        value, gate = (
            lm.ops.matmul(x, scope.weight(name, (x.width, self.units))) for name in ("value", "gate")
        )
        return value * lm.ops.unary("sigmoid", gate * self.sharpness) + scope.parameter(
            "shift", (self.units,), 0.5
        )


def gated(**settings):
    return lm.Network([Gated(4, sharpness=2), lm.Output(2)], input_shape=3, **settings)


def test_it_computes_and_trains_alike_on_both_engines():
    native, jax = gated(), gated(engine="jax")
    expected = X @ native.params["0.value"] / (1 + np.exp(-2 * X @ native.params["0.gate"])) + 0.5
    np.testing.assert_allclose(native.activations(X, 0), expected, atol=1e-5)
    np.testing.assert_allclose(native.fit(X, Y, epochs=3).scores, jax.fit(X, Y, epochs=3).scores, rtol=1e-5)
    assert (native.params["0.gate"] != gated().params["0.gate"]).all()


class Powers(lm.Layer):
    def lower(self, x, scope):
        powers = [x**exponent for exponent in (-2, 0, 1, 3, 4.0)]
        return lm.ops.concat([*powers, abs(x) ** 0.5])


def test_operators_mean_what_they_do_in_numpy():
    net = lm.Network([Powers()], input_shape=3)
    expected = [*(X**exponent for exponent in (-2, 0, 1, 3, 4)), abs(X) ** 0.5]
    np.testing.assert_allclose(net.output(X), np.hstack(expected), rtol=1e-5, atol=1e-6)


def test_it_is_checked_saved_and_named_in_specs(tmp_path):
    net = gated()
    net.save(tmp_path / "own.lamella")
    np.testing.assert_array_equal(lm.load(tmp_path / "own.lamella").output(X), net.output(X))
    assert lm.Network.from_spec('layers = [{type = "gated", units = 4}]').spec["layers"][0]["sharpness"] == 1
    with pytest.raises(lm.SpecError, match="Gated's units cannot be 'four'"):
        Gated("four")


@pytest.mark.parametrize("kind", ["absent_gate", "planted.Gated", "planted"])
def test_loading_without_the_class_says_so_and_imports_nothing(kind, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    gated().save(tmp_path / "own.lamella")
    with (
        zipfile.ZipFile(tmp_path / "own.lamella") as old,
        zipfile.ZipFile(tmp_path / "other.lamella", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"gated"', f'"{kind}"'.encode()))
    with pytest.raises(lm.ModelFileError, match=f"Unknown layer '{kind}'.*import its class first"):
        lm.load(tmp_path / "other.lamella")
    assert "planted" not in sys.modules


def test_a_running_statistic_moves_in_training_unless_frozen():
    class CountsRows(lm.Layer):
        def lower(self, x, scope):
            seen = scope.statistic("seen", (1,), 0)
            scope.update(seen, seen + lm.ops.batch_rows())
            return x

    net = lm.Network([CountsRows(), lm.Output()])
    net.fit(X, Y, epochs=2, batch_size=8)
    net.freeze(0)
    net.fit(X, Y)
    assert net.params["0.seen"] == 40


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "must define lower"),
        ({"lower": lambda self, x, scope: None}, "must return a Value"),
        ({"lower": lambda self, x, scope: x + np.ones(5)}, r"cannot add shapes \(3,\) and \(5,\)"),
        ({"lower": lambda self, x, scope: x + scope.bias(3, 0.0) + scope.bias(3, 0.0)}, "twice"),
    ],
)
def test_a_faulty_layer_is_named(members, message):
    with pytest.raises(lm.LamellaError, match=rf"Layer 0 \(Faulty\).*{message}"):
        lm.Network([type("Faulty", (lm.Layer,), members)()], input_shape=3)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(lm.SpecError, match="already has a layer called Dense"):
        type("Dense", (lm.Layer,), {})
