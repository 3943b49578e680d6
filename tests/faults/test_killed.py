"""kill -9 at any moment of saving leaves the old file or the new one."""

import itertools
import random
import signal
import time

import numpy as np
import pytest
from agreement import labels, normal
from children import started
from same import assert_same_state

import lamella as lm

KILLS = [8, pytest.param(100, marks=pytest.mark.slow)]
X, Y = normal(64, 200), labels(64, classes=3)


def network(seed=0):
    return lm.Network([lm.Dense(500), lm.Dropout(0.1), lm.Output(3)], input_shape=200, seed=seed, threads=1)


def kill_while_writing(work, path, rng):
    """Kill soon after `work` is seen to have a file half written. Says whether one still was."""
    child, deadline = started(work), time.monotonic() + 30
    try:
        while child.is_alive() and not any(path.parent.glob(".*.part")):
            assert time.monotonic() < deadline, "nothing is written beside the file"
        time.sleep(rng.choice([0, 0.002, 0.03]) * rng.random())
    finally:
        child.kill()
        child.join()
    assert child.exitcode == -signal.SIGKILL
    parts = list(path.parent.glob(".*.part"))
    for part in parts:
        part.unlink()
    assert [*path.parent.iterdir()] == [path]
    return bool(parts)


@pytest.mark.parametrize("kills", KILLS)
@pytest.mark.parametrize("suffix", ["lamella", "zip"])
def test_while_saving(suffix, kills, tmp_path):
    path, nets, whole = tmp_path / f"model.{suffix}", [network(1), network(2)], []
    for net in nets:
        net.save(path)
        whole.append(path.read_bytes())

    def save_for_ever():
        for net in itertools.cycle(nets):
            net.save(path)

    # A kill between two writes proves nothing, so only those in the middle of one are counted.
    rng, caught = random.Random(0), 0
    for _ in range(50 * kills):
        caught += kill_while_writing(save_for_ever, path, rng)
        assert path.read_bytes() in whole, "the file is neither the old one nor the new"
        saved = nets[whole.index(path.read_bytes())]
        np.testing.assert_array_equal(lm.load(path).output(X), saved.output(X))
        if caught == kills:
            break
    assert caught == kills, "too few kills came in the middle of a write"


@pytest.mark.parametrize("kills", KILLS)
def test_a_run_that_is_killed_again_and_again_comes_to_the_same_bits(kills, tmp_path):
    path, rng, steps = tmp_path / "run.lamella", random.Random(0), []
    network().fit(X, Y, epochs=0, batch_size=16, listeners=[lm.Checkpoint(path)])

    def train_on():
        listeners = [lm.Checkpoint(path, every=1)]
        lm.load(path, threads=1).fit(X, Y, epochs=10**6, resume=True, listeners=listeners)

    while len(steps) < kills or not steps[-1]:
        kill_while_writing(train_on, path, rng)
        steps.append(lm.load(path).step)
    assert steps == sorted(steps)
    resumed, unbroken, epochs = lm.load(path, threads=1), network(), steps[-1] // 4 + 1
    resumed.fit(X, Y, epochs=epochs, resume=True)
    unbroken.fit(X, Y, epochs=epochs, batch_size=16)
    assert_same_state(resumed, unbroken)
