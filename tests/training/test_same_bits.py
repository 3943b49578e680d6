"""A seed fixes every bit, whatever the threads and however training is cut up."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from same import assert_same_state

import lamella as lm

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(100, 6)), np.arange(100) % 3
SEQUENCES = [RANDOM.normal(size=(length, 2)) for length in RANDOM.integers(3, 12, 20)]
STEP_LABELS = [(sequence[:, 0] > 0).astype(int) for sequence in SEQUENCES]


def restless(length=None, **settings):
    """A network with every kind of state: moments, statistics, randomness and a schedule."""
    layers = [lm.Dense(16), lm.BatchNorm(), lm.Dropout(0.3), lm.Output()]
    updater = lm.Adam(lm.OneCycle(0.05, length=length))
    return lm.Network(layers, updater=updater, l2=1e-3, preprocess=lm.Standardize(), seed=3, **settings)


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        ([lm.Dense(600), lm.Dropout(0.2), lm.Dense(300), lm.BatchNorm()], (400,)),
        ([lm.Augment(), lm.Conv2D(16, 3), lm.BatchNorm(), lm.MaxPool2D(), lm.Conv2D(32, 3)], (20, 20, 3)),
        ([lm.LSTM(64, sequences=True), lm.Bidirectional(lm.GRU(32))], (20, 8)),
    ],
    ids=["dense", "convolution", "recurrent"],
)
def test_threads_change_nothing(layers, shape, monkeypatch):
    monkeypatch.delenv("LAMELLA_THREADS", raising=False)
    x, y = np.random.default_rng(1).normal(size=(129, *shape)), np.arange(129) % 5
    one, two = (lm.Network([*layers, lm.Output()], clip=lm.ClipNorm(), l2=1e-3, threads=n) for n in (1, 2))
    np.testing.assert_array_equal(one.fit(x, y, batch_size=64).scores, two.fit(x, y, batch_size=64).scores)
    assert_same_state(one, two)
    np.testing.assert_array_equal(one.output(x), two.output(x))


def test_two_epochs_equal_one_saved_and_one_more(tmp_path):
    whole, half = restless(length=4), restless(length=4)
    scores = whole.fit(X, Y, epochs=2, batch_size=50).scores
    half.fit(X, Y, batch_size=50)
    half.save(tmp_path / "half.lamella")
    loaded = lm.load(tmp_path / "half.lamella")
    np.testing.assert_array_equal(loaded.fit(X, Y, batch_size=50).scores, scores[2:])
    assert_same_state(loaded, whole)


def test_listeners_and_validation_change_nothing():
    class Nosy:
        def on_step(self, run):
            run.network.evaluate(X, Y)

    watched, alone = restless(), restless()
    watched.fit(X, Y, epochs=3, listeners=[Nosy()], validation=(X, Y))
    alone.fit(X, Y, epochs=3)
    assert_same_state(watched, alone)


class Interrupt:
    """Sends Ctrl-C the `count`th time that one hook is called."""

    def __init__(self, hook, count):
        self.left = count
        setattr(self, hook, self.count_down)

    def count_down(self, run):
        self.left -= 1
        if not self.left:
            signal.raise_signal(signal.SIGINT)


JOBS = {
    "rows": lambda: (restless(), (X, Y), {"validation": 0.3, "epochs": 60}),
    "batches": lambda: (
        restless(),
        ([(X[start::3], np.sort(Y)[start::3]) for start in range(3)],),
        {"validation": (X, Y), "epochs": 9},
    ),
    "pieces": lambda: (
        lm.Network([lm.LSTM(4, sequences=True), lm.Dropout(0.2), lm.Output()]),
        (SEQUENCES, STEP_LABELS),
        {"validation": 0.2, "epochs": 5, "batch_size": 6, "truncate": 4},
    ),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("hook", "count"), [("on_pause", 1), ("on_step", 5), ("on_step", 6), ("on_epoch", 3)]
)
def test_ctrl_c_at_any_point_resumes_to_the_same_bits(job, hook, count, tmp_path):
    whole, data, options = JOBS[job]()
    expected = whole.fit(*data, **options, listeners=[lm.EarlyStopping(3)])
    net, path = JOBS[job]()[0], tmp_path / "run.lamella"
    with pytest.raises(KeyboardInterrupt):
        net.fit(
            *data, **options, listeners=[lm.Checkpoint(path), lm.EarlyStopping(3), Interrupt(hook, count)]
        )
    for resumed in (net, lm.load(path)):
        history = resumed.fit(
            *data, validation=options["validation"], listeners=[lm.EarlyStopping(3)], resume=True
        )
        assert_same_state(resumed, whole)
        assert (history.validation, history.best_epoch) == (expected.validation, expected.best_epoch)


def test_the_last_checkpoint_holds_the_end_of_the_run(tmp_path):
    net, path = restless(), tmp_path / "run.lamella"
    net.fit(X, Y, epochs=60, validation=0.3, listeners=[lm.Checkpoint(path), lm.EarlyStopping(2)])
    loaded = lm.load(path)
    assert loaded.step == net.step < 180
    assert not len(loaded.fit(X, Y, validation=0.3, listeners=[lm.EarlyStopping(2)], resume=True).scores)
    assert_same_state(loaded, net)


def test_resuming_refuses_another_run(tmp_path):
    net, stopping = restless(), [lm.EarlyStopping()]
    with pytest.raises(lm.SpecError, match="nothing to resume"):
        net.fit(X, Y, resume=True)
    with pytest.raises(KeyboardInterrupt):
        net.fit(X, Y, epochs=3, validation=0.2, listeners=[*stopping, Interrupt("on_step", 4)])
    for change, message in [
        ({"x": X + 1}, "training data differs"),
        ({"weights": np.arange(100)}, "training data differs"),
        ({"batch_size": 8}, "had batch_size=32, not 8"),
        ({"listeners": []}, "had the listener EarlyStopping"),
    ]:
        with pytest.raises(lm.LamellaError, match=message):
            net.fit(**{"x": X, "y": Y, "validation": 0.2, "listeners": stopping, "resume": True} | change)
    net.fit(X, Y, validation=0.2, listeners=stopping, resume=True)
    assert net.step == 9
    with pytest.raises(lm.SpecError, match="nothing to resume"):
        net.fit(X, Y, resume=True)


TRAIN_UNTIL_KILLED = """
import sys, time, lamella as lm
original, data = lm.load(sys.argv[1]), lm.read_arrays(sys.argv[2])
class Linger:
    def on_step(self, run):
        time.sleep(60 * (run.step == 140))
listeners = [lm.EarlyStopping(99), Linger(), lm.Checkpoint(sys.argv[3], every=2)]
original.fit(data, epochs=50, validation=0.2, listeners=listeners)
"""


def test_a_killed_process_resumes_to_the_same_bits(tmp_path):
    start, arrays, checkpoint = paths = [
        tmp_path / name for name in ("start.lamella", "data.npz", "run.lamella")
    ]
    np.savez(arrays, x=X, y=Y)
    whole, data = restless(), lm.read_arrays(arrays)
    whole.fit(data, epochs=0)
    whole.save(start)
    whole.fit(data, epochs=50, validation=0.2, listeners=[lm.EarlyStopping(99)])
    with subprocess.Popen([sys.executable, "-c", TRAIN_UNTIL_KILLED, *paths]) as process:
        try:
            while process.poll() is None and not (checkpoint.exists() and lm.load(checkpoint).step > 10):
                time.sleep(0.02)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed = lm.load(checkpoint)
    assert 10 < resumed.step < 140
    resumed.fit(data, validation=0.2, listeners=[lm.EarlyStopping(99)], resume=True)
    assert_same_state(resumed, whole)
