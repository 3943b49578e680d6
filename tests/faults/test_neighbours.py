"""Lamella among other processes, threads and libraries: right answers, and no hang."""

import ctypes
import ctypes.util
import multiprocessing
import platform
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from agreement import labels, normal
from children import fitted, in_child, run_python
from joblib import Parallel, delayed
from same import assert_same_state

import lamella as lm
from lamella import workflows

X, Y = normal(256, 200), labels(256, classes=3)
SETTINGS = {"epochs": 2, "batch_size": 64}


def network(**settings):
    """Large enough to use the pool."""
    layers = [lm.Dense(300), lm.Dropout(0.1), lm.Output(3)]
    return lm.Network(layers, **{"threads": 2, "preprocess": lm.Standardize(), **settings})


def trained(net):
    return fitted(net, X, Y, SETTINGS)


@pytest.fixture(scope="module")
def twice():
    return trained(trained(network()))


def test_a_forked_child_trains_on_and_leaves_its_parents_network_alone(twice):
    net = trained(network())
    assert_same_state(in_child(trained, net), twice)
    assert_same_state(trained(net), twice)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn", pytest.param("forkserver", marks=pytest.mark.slow)])
def test_a_network_is_pickled_to_a_worker_and_back(method, twice):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert_same_state(pool.submit(fitted, trained(network()), X, Y, SETTINGS).result(60), twice)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_training_under_joblib(backend, twice):
    jobs = [delayed(fitted)(trained(network()), X, Y, SETTINGS) for _ in range(2)]
    # With max_nbytes, the workers get X as a read-only mapping of a file.
    for net in Parallel(2, backend, timeout=60, max_nbytes=1000)(jobs):
        assert_same_state(net, twice)


def test_a_table_is_read_and_an_ensemble_trained_after_fork(tmp_path):
    np.savetxt(tmp_path / "rows.csv", np.c_[X[:, :3], Y], "%.4g", ",")

    def train():
        return workflows.train(tmp_path / "rows.csv", epochs=2, threads=2).network

    assert_same_state(train(), in_child(train))


class Gate:
    """Holds the first thread that comes to it."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def hold(self):
        if not self.reached.is_set():
            self.reached.set()
            assert self.opened.wait(60)


@pytest.fixture
def held(monkeypatch):
    """`held(call)` starts it in a thread and waits until it is planning, when it has the model's lock."""
    from lamella.engines.native.engine import NativeEngine

    gate, predictor = Gate(), NativeEngine.predictor
    monkeypatch.setattr(NativeEngine, "predictor", lambda *given: (gate.hold(), predictor(*given))[1])
    with ThreadPoolExecutor(1) as pool:

        def start(*call):
            future = pool.submit(*call)
            assert gate.reached.wait(60)
            return lambda: (gate.opened.set(), future.result())[1]

        yield start
        gate.opened.set()


def test_a_fork_while_another_thread_plans(held):
    net = network(input_shape=200, preprocess=None)
    finish = held(net.output, X)
    np.testing.assert_array_equal(in_child(net.output, X, seconds=10), finish())


def test_a_fork_while_another_thread_trains(twice):
    busy, done = network(), threading.Event()

    class Until(lm.Listener):
        def on_pause(self, run):
            run.stop() if done.is_set() else None

    def in_the_child():
        assert np.allclose(busy.output(X).sum(axis=1), 1)
        return trained(trained(network()))

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(trained(busy).fit, X, Y, epochs=10**6, batch_size=64, listeners=[Until()])
        try:
            for _ in range(3):
                assert_same_state(in_child(in_the_child), twice)
        finally:
            done.set()
        training.result()


@pytest.mark.parametrize("shape", [None, 200])
def test_an_output_that_overlaps_the_first_fit_does_not_undo_it(shape, monkeypatch):
    net, gate = network(input_shape=shape, preprocess=None), Gate()
    # Both threads would otherwise have to be stopped at just this moment by chance.
    step = "input_feeds" if shape is None else "shortcut"
    original = getattr(lm.network, step)
    monkeypatch.setattr(lm.network, step, lambda *given: (gate.hold(), original(*given))[1])
    with ThreadPoolExecutor(1) as pool:
        early = pool.submit(net.output, X)
        assert gate.reached.wait(60)
        trained(net)
        gate.opened.set()
        early.result()
    expected = trained(network(input_shape=shape, preprocess=None))
    np.testing.assert_array_equal(net.output(X), expected.output(X))
    assert_same_state(net, expected)


@pytest.mark.parametrize("epochs", [40, pytest.param(1500, marks=pytest.mark.slow)])
def test_answers_during_a_fit_are_those_of_some_whole_step(epochs):
    alone, net, steps = trained(network()), trained(network()), set()

    class Noting(lm.Listener):
        def on_step(self, run):
            steps.add(alone.output(X[:40]).tobytes())

    Noting().on_step(None)
    alone.fit(X, Y, epochs=epochs, batch_size=64, listeners=[Noting()])

    def ask():
        answers = set()
        while not training.done():
            answers.add(net.output(X[:40]).tobytes())
        return answers

    class Pausing(lm.Listener):
        def on_epoch(self, run):
            pass

    with ThreadPoolExecutor(4) as pool:
        training = pool.submit(net.fit, X, Y, epochs=epochs, batch_size=64, listeners=[Pausing()])
        answers = set().union(*(asked.result() for asked in [pool.submit(ask) for _ in range(3)]))
    training.result()
    assert not len(answers - steps), "some answers mix the weights of several steps"
    assert_same_state(net, alone)


def test_beside_jax_and_a_busy_openmp_runtime(twice):
    """scikit-learn brings OpenMP, as PyTorch does. A pool that shared it would hang after the fork."""
    import jax.numpy as jnp
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_info, threadpool_limits

    def others():
        with threadpool_limits(2):
            KMeans(3, n_init=2, random_state=0).fit(X)
        return float((jnp.ones((64, 64)) @ jnp.ones((64, 64))).sum())

    with ThreadPoolExecutor(1) as pool:
        beside = [pool.submit(others) for _ in range(3)]
        assert_same_state(trained(trained(network())), twice)
    assert [future.result() for future in beside] == [64**3] * 3
    assert "openmp" in {library["user_api"] for library in threadpool_info()}
    assert_same_state(in_child(lambda: trained(trained(network()))), twice)


@pytest.mark.skipif((platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="sets MXCSR")
@pytest.mark.parametrize("mode", [0, 0x8040], ids=["denormals", "flushed"])
def test_the_callers_denormal_mode_neither_matters_nor_changes(mode):
    """torch.set_flush_denormal sets it, and so does loading a library that was built with -ffast-math."""
    libm, environment = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()

    def train():
        net = network(preprocess=None, updater=lm.Sgd(0.1))
        net.fit(tiny, Y, **SETTINGS)
        return net

    def in_that_mode():
        libm.fegetenv(environment)
        environment[7] = environment[7] & ~0x8040 | mode
        libm.fesetenv(environment)
        net = train()
        libm.fegetenv(environment)
        return net.params, environment[7] & 0x8040

    tiny = X * np.float32([1e-39, 1] * 100)
    np.testing.assert_equal(in_child(in_that_mode), (train().params, mode))


AFTER_FORK = """
import lamella as lm
from children import in_child

def jax():
    return lm.Network([lm.Output(2)], engine="jax").output([[1.0]])

def chart():
    return lm.charts.scatter([[0, 1], [1, 0]]).to_svg()

import lamella.charts
for use in (jax, chart):
    use()
    try:
        in_child(use, seconds=10)
    except lm.LamellaError as error:
        print(error)
"""


@pytest.mark.slow
def test_libraries_that_would_hang_after_fork_are_refused_there():
    said = run_python("-c", AFTER_FORK).splitlines()
    assert len(said) == 2 and all('get_context("spawn")' in line for line in said)


def test_the_jax_engine_is_refused_after_fork():
    (net := lm.Network([lm.Output(2)], engine="jax")).output(X)
    for use in (net.output, lm.Network([lm.Output(2)], engine="jax").output):
        with pytest.raises(lm.LamellaError, match="JAX cannot run in a process that was forked"):
            in_child(use, X, seconds=10)
