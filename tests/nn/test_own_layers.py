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


def layer_of(function):
    return type("Own", (lm.Layer,), {"lower": lambda self, x, scope: function(x, scope)})()


STEPS = [X[:5].astype(np.float32), X[5:14].astype(np.float32)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, _: x - lm.ops.sum_(lm.compose.masked(x), 0) / x.lengths,
        lambda x, _: x - lm.ops.pad(lm.ops.pad(x, [(1, 0), (0, 0)]), [(0, -1), (0, 0)]),
        lambda x, _: x + np.sin(np.arange(x.shape[0]))[:, None],
        lambda x, _: x + lm.ops.unary("sin", lm.ops.step_index(x)),
        lambda x, _: x * lm.ops.permute(lm.ops.softmax(lm.ops.permute(x, (1, 0))), (1, 0)),
        lambda x, scope: lm.Conv1D(3, 3, padding="same").lower(x, scope),
        lambda x, scope: lm.UnitLength().lower(x, scope),
    ],
)
def test_a_layer_that_mixes_steps_is_not_given_pieces(function):
    net = lm.Network([layer_of(function), lm.GRU(2, sequences=True), lm.Output(2)], input_shape=(None, 3))
    for use in (net.stepper, lambda: net.fit(STEPS, [x[:, 0] > 0 for x in STEPS], truncate=4)):
        with pytest.raises(lm.SpecError, match=r"Layer 0 \(Own\): it needs whole sequences"):
            use()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, scope: Gated(4).lower(lm.compose.masked(x), scope),
        lambda x, _: lm.ops.softmax(x - lm.compose.mean(x, -1)) * lm.compose.valid_steps(x),
        lambda x, _: lm.ops.reshape(lm.ops.sum_(lm.ops.reshape(x, (x.size, 1)), 1), x.shape, x.lengths),
        lambda x, _: lm.compose.step_at(x, x.lengths - 1.0),
        lambda x, scope: lm.GRU(2).lower(x, scope),
    ],
)
def test_a_layer_that_keeps_steps_apart_is_stepped(function):
    net = lm.Network([layer_of(function)], input_shape=(None, 3))
    step, whole = net.stepper(), np.atleast_2d(net.output(STEPS[:1])[0])
    stepped = np.concatenate([step(features[None]) for features in STEPS[0]])
    np.testing.assert_allclose(stepped[-len(whole) :], whole, atol=1e-6)


def test_a_long_clip_is_answered_whole_if_a_layer_mixes_its_frames():
    clip = np.random.default_rng(0).random((1, 300, 64, 64, 1), np.float32)
    net = lm.Network([lm.UnitLength()], input_shape=(None, 64, 64, 1))
    np.testing.assert_allclose(net.output(clip), clip / np.linalg.norm(clip.astype(float)), rtol=1e-3)


def test_layers_for_each_frame_still_take_pieces():
    frames = [lm.Conv2D(2, 3), lm.BatchNorm(), lm.MaxPool2D(), lm.GlobalAvgPool()]
    layers = [lm.TimeDistributed([*frames, lm.UnitLength()]), lm.GRU(2, sequences=True), lm.Output(2)]
    clips = np.random.default_rng(0).random((2, 8, 8, 8, 1), np.float32)  # as long as they are high
    net = lm.Network(layers)
    net.fit(clips, np.arange(16).reshape(2, 8) % 2, truncate=3)
    np.testing.assert_allclose(net.stepper()(clips), net.output(clips), atol=1e-6)


def test_a_loss_need_not_be_finite_in_the_padding():
    class Relative(lm.Output):
        loss: str = "mse"

        def errors(self, output, target):
            return abs(output / target - 1)

    def trained(rows):
        net = lm.Network([lm.GRU(2, sequences=True), Relative()], updater=lm.Sgd(0.1))
        net.fit(rows, [x[:, 0] + 5 for x in rows])
        return net.params["0.weight"]

    np.testing.assert_allclose(trained(STEPS), (trained(STEPS[:1]) + trained(STEPS[1:])) / 2, atol=1e-6)


def test_errors_that_training_would_ignore_are_refused():
    class Forgetful(lm.Output):
        def errors(self, output, target):
            return abs(output - target)

    with pytest.raises(lm.SpecError, match="Forgetful defines errors, which cross_entropy does not use"):
        lm.Network([Forgetful()]).fit(X, Y)


def test_a_setting_that_cannot_work_is_named(tmp_path):
    with pytest.raises(lm.SpecError, match="needs an annotation: loss: str = 'mse'"):
        type("Bare", (lm.Output,), {"loss": "mse"})

    class Typed(Gated):
        type: str = "dense"

    with pytest.raises(lm.LamellaError, match="rename that setting of Typed"):
        lm.Network([Typed(2)], input_shape=3).save(tmp_path / "own.lamella")


@pytest.mark.parametrize("annotation", [list[lm.Layer], tuple[lm.Layer, ...]])
def test_a_layer_may_hold_a_list_of_layers(annotation, tmp_path):
    class Holder(lm.Layer):
        parts: annotation

        def lower(self, x, scope):
            return sum(part.lower(x, scope.within(str(at))) for at, part in enumerate(self.parts))

    net = lm.Network([Holder([lm.Dense(2), Gated(2)])], input_shape=3)
    net.save(tmp_path / "own.lamella")
    np.testing.assert_array_equal(lm.load(tmp_path / "own.lamella").output(X), net.output(X))


class Smoothed(lm.Output):
    def lower(self, x, scope):
        return super().lower(x, scope) * 0.8 + 0.1


def test_the_loss_is_of_the_probabilities_that_an_own_head_gives():
    net = lm.Network([Smoothed()], updater=lm.Sgd(0))
    score = net.fit(3 * X, Y).scores[0]
    assert score == pytest.approx(-np.log(net.output(3 * X)[np.arange(20), Y]).mean(), rel=1e-5)
