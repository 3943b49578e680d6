"""Sequences of uneven length: the engine is given little padding, and the answers are those of the padded rows."""

import numpy as np
import pytest
from agreement import labels, normal, ragged

import lamella as lm
from lamella.engines.native.engine import NativeEngine
from lamella.model.batches import Uneven

ONE_LONG = [10] * 70 + [900] + [10] * 129
SKEWED = np.ceil(np.random.default_rng(0).lognormal(2.5, 0.9, 900)).astype(int).clip(max=200).tolist()


@pytest.fixture
def padded_steps(monkeypatch):
    """The steps, padding and all, of the input "s" in each call to the engine."""
    seen = []

    def counting(make):
        def made(*arguments):
            run = make(*arguments)

            def counted(feeds, *others):
                result = run(feeds, *others)
                if arguments[0].store.arrays:  # An engine without any only works out lengths.
                    rows = (
                        min(len(result[0]) * arguments[2].size, len(feeds["s"]))
                        if others
                        else len(feeds["s"])
                    )
                    seen.append(rows * feeds["s"].shape[1])
                return result

            return counted

        return made

    for name in ("predictor", "trainer"):
        monkeypatch.setattr(NativeEngine, name, counting(getattr(NativeEngine, name)))
    return seen


def two_inputs(lengths):
    layers = [
        lm.Input(name="t"),
        lm.Input(name="s"),
        lm.LSTM(48, name="l"),
        lm.Concat(inputs=["t", "l"]),
        lm.Output(),
    ]
    return layers, {"s": ragged(lengths, 3), "t": normal(len(lengths), 2)}, labels(len(lengths), classes=3)


def by_step(lengths):
    layers = [
        lm.Input(name="s"),
        lm.Conv1D(48, 3, 2, "same"),
        lm.Bidirectional(lm.GRU(48, True)),
        lm.Output(),
    ]
    return layers, ragged(lengths, 3), [labels(-(-length // 2), classes=3) for length in lengths]


@pytest.mark.parametrize("case", [two_inputs, by_step])
def test_one_long_sequence_changes_no_batch(case, padded_steps, monkeypatch):
    layers, x, y = case(ONE_LONG)
    settings = {"batch_size": 2, "validation": (x, y), "weights": np.linspace(1, 2, len(y))}
    cut, padded = (lm.Network(layers, updater=lm.Sgd(0.003)) for _ in range(2))
    history = cut.fit(x, y, **settings)
    assert sum(padded_steps) < 0.05 * 900 * len(y) * 2
    monkeypatch.setattr("lamella.model.lengths.Lengths.of", lambda model, feeds: None)
    expected = padded.fit(x, y, **settings)
    np.testing.assert_allclose(history.scores, expected.scores, rtol=1e-4)
    assert history.validation[0] == pytest.approx(expected.validation[0], rel=1e-4)


@pytest.mark.parametrize("case", [two_inputs, by_step])
def test_answers_cost_their_steps(case, padded_steps, monkeypatch):
    layers, x, _ = case(SKEWED)
    net = lm.Network([*layers[:-1], lm.Output(3)])
    found = net.output(x)
    assert sum(padded_steps) < 1.6 * sum(SKEWED)
    monkeypatch.setattr("lamella.model.lengths.Lengths.of", lambda model, feeds: None)
    np.testing.assert_allclose(found, net.output(x), atol=1e-6)


def test_skewed_lengths_are_sorted_within_windows_and_every_row_is_taken_once(padded_steps, monkeypatch):
    layers, x, y = two_inputs(SKEWED)
    x["t"][:, 0], taken, turns = np.arange(len(y)), [], Uneven.turns

    def noting(*arguments, **options):
        for turn in turns(*arguments, **options):
            taken.extend(turn.feeds["t"][:, 0])
            yield turn

    monkeypatch.setattr(Uneven, "turns", noting)
    net = lm.Network(layers, updater=lm.Sgd(1e-6))
    net.fit(x, y, epochs=2, batch_size=16)
    assert net.step == 2 * 57 and sum(padded_steps) < 2 * 2.8 * sum(SKEWED)
    assert sorted(taken[:900]) == sorted(taken[900:]) == list(range(900)) and taken[:900] != taken[900:]


def test_a_run_resumes_within_an_epoch():
    class Stop:
        every = 30

        def on_step(self, run):
            raise KeyboardInterrupt

    layers, x, y = two_inputs(SKEWED)
    unbroken, net = lm.Network(layers), lm.Network(layers)
    unbroken.fit(x, y, batch_size=16)
    with pytest.raises(KeyboardInterrupt):
        net.fit(x, y, batch_size=16, listeners=[Stop()])
    net.fit(x, y, resume=True)
    assert np.array_equal(net.output(x), unbroken.output(x))


@pytest.mark.parametrize("dtype", [np.int64, np.int16, np.float32])
def test_a_second_call_with_codes_is_checked_and_answered_as_the_first(dtype):
    net = lm.Network([lm.Embedding(5, 3), lm.Conv1D(2, 3), lm.GlobalAvgPool()])
    x = labels(4, 6, classes=5).astype(dtype)
    assert np.array_equal(net.output(x), net.output(x))
    for wrong in (5, -1, *([1.5, np.nan] if dtype is np.float32 else [])):
        x[2, 1] = wrong
        with pytest.raises(lm.DataError, match="row 2"):
            net.output(x)
    with pytest.raises(lm.ShapeError, match="2 steps"):
        net.output(x[:1, :2])
