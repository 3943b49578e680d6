"""The engine behind engine="jax", on JAX's default device, against the native engine."""

import jax
import numpy as np
import pytest
from agreement import labels, normal, ragged

import lamella as lm
from lamella.engines import Jax
from lamella.engines.jax import runtime
from lamella.engines.jax.trainer import DeviceTrainer

X, Y = normal(70, 5), labels(70, classes=3)


def network(engine="native"):
    layers = [lm.Dense(8), lm.BatchNorm(), lm.Dropout(0.2), lm.Output(3)]
    return lm.Network(
        layers, updater=lm.Nesterovs(lm.ExponentialSchedule(0.05, 0.8, per="epoch")), engine=engine
    )


@pytest.fixture
def compiled(monkeypatch):
    """Gains an entry each time that a training step is traced."""
    traces, steps = [], DeviceTrainer._steps
    monkeypatch.setattr(DeviceTrainer, "_steps", lambda *arguments: traces.append(1) or steps(*arguments))
    return traces


@pytest.mark.parametrize("room", [0, 1 << 20], ids=["prefetched", "resident"])
def test_training_agrees_with_a_short_last_batch(room, monkeypatch, compiled):
    monkeypatch.setattr(runtime, "room_for_data", lambda device: room)
    nets = network("jax"), network()
    np.testing.assert_allclose(*(net.fit(X, Y, epochs=6, batch_size=16).scores for net in nets), atol=1e-4)
    np.testing.assert_allclose(*(net.output(X) for net in nets), atol=1e-4)
    assert (nets[0]._model.engine._resident is not None) == bool(room)
    assert len(compiled) <= 2


def test_a_step_takes_over_its_arrays_and_divergence_still_goes_back():
    net = lm.Network([lm.Output(loss="mse")], updater=lm.Sgd(0.01), engine="jax")
    net.fit(X, X[:, 0])
    before = net._model.engine.state["0.weight"]
    net.fit(X, X[:, 0])
    assert before.is_deleted()
    with pytest.raises(lm.DivergenceError):
        net.fit(X * 20, X[:, 0], epochs=200)
    assert np.isfinite(net.output(X)).all()


def test_new_batch_sizes_and_lengths_compile_a_few_times(compiled):
    batches = []
    for longest in range(9, 17):
        lengths = [longest, *range(2, 6 + longest % 4)]
        batches.append((ragged(lengths, 2), [labels(length, classes=3) for length in lengths]))
    layers = [lm.Conv1D(3, 3, padding="same"), lm.GRU(4, sequences=True), lm.Output(3)]
    nets = [lm.Network(layers, engine=engine) for engine in ("jax", "native")]
    np.testing.assert_allclose(*(net.fit(lambda: batches).scores for net in nets), atol=1e-4)
    np.testing.assert_allclose(*(net.output(batches[0][0]) for net in nets), atol=1e-4)
    assert len(compiled) == 2


@pytest.mark.parametrize(("first", "second"), [("native", "jax"), ("jax", "native")])
def test_a_run_resumes_on_the_other_engine(first, second, tmp_path):
    class Crash:
        every = 7

        def on_step(self, run):
            raise KeyboardInterrupt

    path, settings = tmp_path / "run.lamella", {"epochs": 4, "batch_size": 16, "validation": 0.2}
    expected = network().fit(X, Y, listeners=[lm.EarlyStopping()], **settings)
    with pytest.raises(KeyboardInterrupt):
        network(first).fit(X, Y, listeners=[lm.EarlyStopping(), Crash(), lm.Checkpoint(path)], **settings)
    rest = lm.load(path, engine=second).fit(X, Y, listeners=[lm.EarlyStopping()], resume=True, **settings)
    np.testing.assert_allclose(rest.scores, expected.scores[7:], atol=1e-4)
    assert rest.best_epoch == expected.best_epoch


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("float32", 0, 1e-5), ("tf32", 0, 1e-2), ("bfloat16", 1e-5, 5e-2)]
)
def test_precision(precision, least, most):
    layers, x = [lm.Conv2D(4, 3), lm.Output(3)], normal(8, 5, 5, 2)
    nets = [lm.Network(layers, engine=engine) for engine in (Jax(precision=precision), "native")]
    actual, expected = (net.fit(x, Y[:8], epochs=3).scores for net in nets)
    assert least <= np.abs(actual - expected).max() < most


def test_running_out_of_memory_says_what_to_lower():
    with pytest.raises(lm.LamellaError, match="Lower the batch size"), runtime.explained():
        jax.numpy.zeros((1 << 30, 1 << 20)).block_until_ready()


@pytest.mark.parametrize(
    "options", [{"devices": 0}, {"devices": "many"}, {"devices": 999}, {"precision": "half"}]
)
def test_bad_options(options):
    with pytest.raises(lm.SpecError):
        network(Jax(**options)).fit(X, Y)
