"""The computer that the figures come from."""

import importlib.metadata
import os
import platform
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lamella as lm
from lamella.engines.native import _core
from lamella.engines.native.machine import instruction_set
from lamella.resources import thread_count

_PEERS = {"torch", "jax", "keras", "scikit-learn", "onnxruntime", "numpy"}


def cores(threads):
    """The cores that every contender is held to; none are named where the system cannot hold it."""
    return (
        sorted(os.sched_getaffinity(0))[: thread_count(threads)] if hasattr(os, "sched_getaffinity") else []
    )


def peak_gflops(isa, threads):
    """The best of several bursts of nothing but multiply-adds, on all threads at once."""
    rates, held = [], cores(threads)

    def burst(thread):
        if held:  # New threads may start on one core, and stay there for longer than this takes.
            os.sched_setaffinity(0, {held[thread % len(held)]})
        return _core.tables[isa].multiply_adds(30_000_000)

    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            began = time.perf_counter()
            done = sum(pool.map(burst, range(threads)))
            rates.append(2e-9 * done / (time.perf_counter() - began))
    return max(rates)


def describe(threads):
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    isa, threads = instruction_set().name, thread_count(threads)
    installed = {package.name: package.version for package in importlib.metadata.distributions()}
    return {
        "processor": model[1] if model else platform.machine(),
        "isa": isa,
        "threads": threads,
        "peak_gflops": peak_gflops(isa, threads),
        "versions": {"lamella": lm.__version__}
        | {name: installed[name] for name in sorted(_PEERS & set(installed))},
    }
