"""What a Recorder costs on the first recipe. From the repository's root: python -m bench.recording [PAIRS]

Each pair trains the recipe in full with and without it, in alternating order, so that drift cancels.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import lamella as lm
from bench.workloads import mlp_network
from lamella.report import Recorder


def seconds(train, listeners):
    net = mlp_network()
    began = time.perf_counter()
    net.fit(train, epochs=15, batch_size=128, listeners=listeners)
    return time.perf_counter() - began


def main(pairs=5):
    train, _ = lm.datasets.mnist()
    mlp_network().fit(train[:12_800], batch_size=128)
    ratios = []
    for pair in range(pairs):
        with tempfile.TemporaryDirectory() as folder:
            listeners = {"plain": [], "recorded": [Recorder(folder)]}
            took = {name: seconds(train, listeners[name]) for name in sorted(listeners, reverse=pair % 2)}
            size = Path(folder, "run.jsonl").stat().st_size
        ratios.append(took["recorded"] / took["plain"])
        print(
            f"{took['plain']:.2f} s plain, {took['recorded']:.2f} s recorded, {size / 1000:.0f} kB",
            flush=True,
        )
    print(
        f"Recorded / plain: median {statistics.median(ratios):.3f}, from {min(ratios):.3f} to {max(ratios):.3f}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
