"""Building, fitting and discarding networks leaves nothing behind."""

import sys

import pytest
from children import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# A new interpreter has no freed memory in which a leak could hide.
ROUNDS = """
import gc, os, sys
import numpy as np
import lamella as lm

rng = np.random.default_rng(0)
x, y = rng.normal(size=(64, 10, 10)).astype("f"), np.arange(64) % 3

def one(number):
    units = 100 + number % 97
    layers = [
        [lm.Flatten(), lm.Dense(units), lm.BatchNorm(), lm.Dense(200)],
        [lm.Conv2D(8, 3), lm.MaxPool2D(), lm.Dense(units)],
        [lm.LSTM(units // 4)],
    ][number % 3]
    updater = lm.Adam(rng.uniform(0.001, 0.002))
    net = lm.Network([*layers, lm.Output()], updater=updater, preprocess=lm.Standardize(), seed=number, threads=2)
    net.fit(x, y, validation=0.25, listeners=[lm.EarlyStopping()])
    net.predict(x)
    net.save(sys.argv[1])
    lm.load(sys.argv[1]).output(x[:1])

def held():
    gc.collect()
    kilobytes = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 10
    files, threads = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task"))
    return np.array([kilobytes, sys.getallocatedblocks(), files, threads])

warm, rounds = map(int, sys.argv[2:])
for number in range(warm + rounds):
    if number == warm:
        before = held()
    one(number)
print(*held() - before)
"""


@pytest.mark.parametrize(("warm", "rounds"), [(21, 45), pytest.param(300, 1000, marks=pytest.mark.slow)])
def test_rounds_of_build_fit_and_discard(warm, rounds, tmp_path):
    printed = run_python("-c", ROUNDS, tmp_path / "m.lamella", warm, rounds, seconds=600)
    kilobytes, objects, files, threads = map(int, printed.split())
    print(printed)
    # One network takes about 1,000 kB and thousands of objects.
    assert kilobytes < 8000 and objects < 2000 and (files, threads) == (0, 0)
