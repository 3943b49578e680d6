"""A network goes with its last reference, without waiting for the collector of cycles."""

import contextlib
import gc
import weakref

import jax
import numpy as np
import pytest

import lamella as lm
from lamella import defaults
from lamella.engines.native.engine import NativeEngine
from lamella.engines.native.store import Store
from lamella.model.state import Model
from lamella.sklearn import Classifier, Regressor

LAYERS = [lm.Dense(8), lm.Output()]
ENSEMBLE = {"layers": LAYERS, "ensemble": 2, "fit": {"epochs": 3, "validation": 0.2, "patience": 1}}


class KeepsTheRun:
    def on_epoch(self, run):
        self.run = run
        run.network.params  # noqa: B018


class Interrupts:
    def on_epoch(self, run):
        raise KeyboardInterrupt


def fitted(x, y, spec=None, error=None, **options):
    net = lm.Network.from_spec(spec or {"layers": LAYERS})
    with pytest.raises(error) if error else contextlib.nullcontext():
        net.fit(x, y, **options)
    return net


def used(net, x, y):
    for _ in range(2):  # The second call takes a shortcut.
        net.output(x), net.predict(x), net.evaluate(x, y), net.activations(x, 0)
    return net


def estimator(kind, x, y):
    made = kind(epochs=2, ensemble=2).fit(x, y)
    made.predict(x)
    return made.network_


def watched(folder):
    own = [lm.EarlyStopping(), lm.Checkpoint(folder / "run"), lm.Recorder(folder / "record")]
    return {"validation": 0.2, "listeners": [*own, lm.ProgressBar(), lm.TimeBudget(60), KeepsTheRun()]}


DIVERGING = {"layers": [lm.Output(loss="mse")], "updater": lm.Sgd(1e9), "fit": {"epochs": 9}}
WAYS = {
    "plain": lambda x, y, _: fitted(x, y),
    "validation": lambda x, y, _: fitted(x, y, validation=(x, y)),
    "listeners": lambda x, y, folder: fitted(x, y, **watched(folder)),
    "batches": lambda x, y, _: fitted(lambda: iter([(x, y)]), None),
    "sequences": lambda x, y, _: fitted(x, y, {"layers": [lm.LSTM(4), lm.Output()]}, validation=0.2),
    "refused data": lambda x, y, _: fitted(x, y[1:], error=lm.DataError),
    "refused by a listener": lambda x, y, _: fitted(x, y, error=lm.SpecError, listeners=[lm.EarlyStopping()]),
    "diverged": lambda x, y, _: fitted(x, y, DIVERGING, lm.DivergenceError),
    "ctrl-c": lambda x, y, _: fitted(x, y, error=KeyboardInterrupt, listeners=[Interrupts()]),
    "used": lambda x, y, _: used(fitted(x, y), x, y),
    "default": lambda x, y, _: used(defaults.train(lm.Dataset(x, y)), x, y),
    "ensemble with listeners": lambda x, y, folder: fitted(x, y, ENSEMBLE, **watched(folder)),
    "ensemble refused": lambda x, y, _: fitted(x, y, ENSEMBLE, lm.SpecError, truncate=2),
    "ensemble diverged": lambda x, y, _: fitted(x, y, DIVERGING | {"ensemble": 2}, lm.DivergenceError),
    "ensemble ctrl-c": lambda x, y, _: fitted(x, y, ENSEMBLE, KeyboardInterrupt, listeners=[Interrupts()]),
    "classifier": lambda x, y, _: estimator(Classifier, x, y),
    "regressor": lambda x, y, _: estimator(Regressor, x, y),
}


@pytest.fixture
def made(monkeypatch):
    """Weak references to every model, engine and store of weights, and to all the arrays that are trained on."""
    references = []

    def watch(kind, name, found):
        def method(self, *given, **options):
            references.extend(map(weakref.ref, found(self, *given)))
            return original(self, *given, **options)

        original = getattr(kind, name)
        monkeypatch.setattr(kind, name, method)

    for kind in (Model, NativeEngine, Store):
        watch(kind, "__init__", lambda self, *_: [self])
    watch(NativeEngine, "trainer", lambda self, objective, batching, feeds: feeds.values())
    gc.disable()
    yield references
    gc.enable()


@pytest.mark.parametrize("way", WAYS)
def test_nothing_outlives_the_last_reference(way, made, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    y = (x[:, 0] > 0).astype(int)
    net = WAYS[way](x, y, tmp_path)
    made += map(weakref.ref, (net, x, y))
    assert len(made) > 3
    del net, x, y
    assert [type(alive).__name__ for reference in made if (alive := reference()) is not None] == []


@pytest.mark.parametrize("spec", [{"layers": [lm.Dense(4), lm.BatchNorm(), lm.Output()]}, ENSEMBLE])
def test_nothing_outlives_a_network_on_jax(spec, made):
    x = np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32)
    y, net = (x[:, 0] > 0).astype(int), lm.Network.from_spec(spec, engine="jax")
    before = {id(array): array for array in jax.live_arrays()}
    net.fit(x, y, epochs=2, validation=0.2)
    used(net, x, y)
    made += map(weakref.ref, (net, net._model.engine, x, y))
    made += (weakref.ref(array) for array in jax.live_arrays() if id(array) not in before and array.ndim)
    assert len(made) > 10
    del net, x, y
    assert [type(alive).__name__ for reference in made if (alive := reference()) is not None] == []
