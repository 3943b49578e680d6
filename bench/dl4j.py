"""DL4J's time for a training step of recipes 1 and 2, beside Lamella's on the same batches, as JSON.

Run `python -m bench.dl4j [THREADS]` on a quiet machine that has Maven and a JDK. Each figure is the median
over the passes of one pass's time per step, after a pass to warm up; the batches are in memory already.
"""

import json
import os
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import lamella as lm
from lamella.formats.dl4j.arrays import array_bytes

JAVA = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "tests/dl4j_java.py")))
PASSES = 5


def recipes(images):
    """By name: the layers, rate and L2 that Timing.java also has, then the rows and the batch size."""
    convolutions = [lm.Conv2D(20, 5), lm.MaxPool2D(2), lm.Conv2D(50, 5), lm.MaxPool2D(2)]
    return {
        "mlp": ([lm.Dense(1000)], 0.006, 1e-4, images[:12_800] / np.float32(255), 128),
        "lenet": ([*convolutions, lm.Dense(500)], 0.01, 5e-4, (images[:1600] > 30).astype(np.float32), 400),
    }


def time_lamella(net, x, y, batch):
    seconds = []
    for _ in range(1 + PASSES):
        start = time.perf_counter()
        net.fit(x, y, batch_size=batch, shuffle=False)
        seconds.append((time.perf_counter() - start) / (len(x) // batch))
    return seconds[1:]


def time_dl4j(release, recipe, x, y, batch, threads):
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "x"), Path(folder, "y")
        for file, array in zip(files, (x.reshape(len(x), -1), np.eye(10)[y]), strict=True):
            file.write_bytes(array_bytes(array))
        printed = JAVA.run(release, "time", recipe, *files, batch, PASSES, threads=threads)
    return json.loads(printed.splitlines()[-1])["seconds"]


def measure(threads):
    train, _ = lm.datasets.mnist()
    results = {}
    for recipe, (hidden, rate, l2, x, batch) in recipes(train.x).items():
        y, settings = train.y[: len(x)], {"updater": lm.Nesterovs(rate, 0.9), "init": "xavier", "l2": l2}
        net = lm.Network([*hidden, lm.Output(10)], threads=threads, **settings)
        seconds = {f"DL4J {name}": time_dl4j(name, recipe, x, y, batch, threads) for name in JAVA.RELEASES}
        seconds["Lamella"] = time_lamella(net, x, y, batch)
        medians = {name: round(1000 * statistics.median(passes), 3) for name, passes in seconds.items()}
        results[recipe] = {"batch": batch, "milliseconds_per_step": medians}
    return {"threads": threads, "passes": PASSES, "recipes": results}


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]) if sys.argv[1:] else os.cpu_count()), indent=1))
