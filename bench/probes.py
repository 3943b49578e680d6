"""Measurements that need a fresh interpreter: `python -m bench.probes NAME` prints one as JSON."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import lamella as lm
from bench.processes import ROOT, environment
from bench.workloads import lenet_network, mlp_network, synthetic, table_network

# Apart from this module, whose own imports would do some of the work beforehand.
_IMPORTING = (
    "import numpy, time; began = time.perf_counter(); import lamella; print(time.perf_counter() - began)"
)


def run(name, options, *arguments):
    """A probe's result, from a new process. "importing" gives the seconds that Lamella adds to NumPy's import."""
    program = (
        ["-c", _IMPORTING] if name == "importing" else ["-m", "bench.probes", name, *map(str, arguments)]
    )
    settings = environment(LAMELLA_THREADS=str(options.threads))
    return json.loads(subprocess.check_output([sys.executable, *program], cwd=ROOT, env=settings))


def first_step():
    """The seconds to build LeNet, plan it and take one step."""
    x, y = synthetic(64, (28, 28, 1), 10)
    return _timed(lambda: lenet_network().fit(x, y, batch_size=64))


def recipe_memory():
    """The whole process's peak in bytes, over reading MNIST, an epoch of 784-1000-10 and its evaluation."""
    train, test = lm.datasets.mnist()
    net = mlp_network()
    net.fit(train, batch_size=128)
    net.evaluate(test)
    return _peak_bytes()


def scaling(method, rows):
    """The seconds of `fit` or `output` on so many rows, and the peak in bytes beyond the data and the answers."""
    rng, net = np.random.default_rng(0), table_network()
    x, y = rng.standard_normal((int(rows), 54), np.float32), rng.integers(7, size=int(rows))
    net.fit(x[:1000], y[:1000])
    net.output(x[:1000])
    before, results = _peak_bytes(), []
    seconds = _timed(lambda: results.append(net.fit(x, y).scores if method == "fit" else net.output(x)))
    return {"seconds": seconds, "extra_bytes": max(_peak_bytes() - before - results[0].nbytes, 0)}


def _timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _peak_bytes():
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage would count the memory of the process that started this one.
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    probes = {probe.__name__: probe for probe in (first_step, recipe_memory, scaling)}
    print(json.dumps(probes[sys.argv[1]](*sys.argv[2:])))
