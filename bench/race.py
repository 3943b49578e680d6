"""Timing one job on several contenders, turn by turn, and checking that all did the same work."""

import contextlib
import statistics
import sys

import numpy as np

from bench.contenders import CONTENDERS
from bench.processes import Process

_CHECKED_ROWS = 256
_OUTPUT_TOLERANCE, _BFLOAT16_TOLERANCE = 1e-4, 2e-2
_LOSS_TOLERANCE = 0.05
_LOSS_TOLERANCE_WITH_DROPOUT = 0.2  # Each library drops other values.
# A peer this many times slower than the fastest peer cannot win, so it is timed only once.
_FAR_BEHIND = 3


class Field(contextlib.ExitStack):
    """The contenders' processes, each started when it is first needed."""

    def __init__(self, names, cores, settings=None):
        super().__init__()
        self.names, self._cores, self._settings, self._started = names, cores, settings, {}

    def __getitem__(self, name):
        if name not in self._started:
            self._started[name] = self.enter_context(Process(CONTENDERS[name], self._cores, self._settings))
        return self._started[name]


def play(process, job, round_):
    """The seconds that one round takes."""
    return (process.call("train", job.order(round_)) if job.trains else process.call("infer"))[1]


def race(field, job, rounds, label, peak_gflops=None, left_out=()):
    """For each contender: seconds a step or call, warm-up, and whether its results are Lamella's."""
    names = [
        name
        for name in field.names
        if CONTENDERS[name].enters(job) and CONTENDERS[name].runner not in left_out
    ]
    first, checks = {}, {}
    for name in names:
        print(f"{label}: {name}".ljust(60), end="\r" if sys.stderr.isatty() else "\n", file=sys.stderr)
        first[name], checks[name] = _warm_up(field[name], job)
    times = {name: [] for name in names}
    for round_ in range(1, rounds + 1):
        for name in _still_running(times)[:: 1 if round_ % 2 else -1]:
            times[name].append(play(field[name], job, round_))
    results = {
        name: spread([seconds / job.count for seconds in times[name]])
        | {"warm_up": max(first[name] - statistics.median(times[name]), 0)}
        | _compared(job, checks[name], checks["lamella"], CONTENDERS[name])
        for name in names
    }
    share = peak_gflops and job.flops / results["lamella"]["median"] / 1e9 / peak_gflops
    return {"flops": job.flops, "share_of_peak": share, "contenders": results} | standing(results)


def spread(seconds):
    return {
        "median": statistics.median(seconds),
        "low": min(seconds),
        "high": max(seconds),
        "rounds": len(seconds),
    }


def standing(results):
    """The fastest peer, and how many times faster Lamella is."""
    peers = {name: result["median"] for name, result in results.items() if name != "lamella"}
    fastest = min(peers, key=peers.get, default=None)
    return {"fastest": fastest, "ratio": fastest and peers[fastest] / results["lamella"]["median"]}


def _warm_up(process, job):
    """The time to build and run a first round, and the outputs before and after it."""
    sample = job.x[:_CHECKED_ROWS]
    seconds = process.build(job)
    before = process.call("output", sample)[0] if job.trains else None
    seconds += play(process, job, 0)
    after = process.call("output", sample)[0] if job.trains else process.call("answers", len(sample))[0]
    return seconds, (after if before is None else before, after)


def _still_running(times):
    best = {name: min(seconds, default=0) for name, seconds in times.items()}
    fastest = min((seconds for name, seconds in best.items() if name != "lamella"), default=0)
    return [name for name in times if name == "lamella" or best[name] <= _FAR_BEHIND * fastest]


def _compared(job, outputs, expected, contender):
    alike = bool(
        np.abs(outputs[0] - expected[0]).max()
        <= (_OUTPUT_TOLERANCE if contender.exact else _BFLOAT16_TOLERANCE)
    )
    if not job.trains or not contender.same_rule(job):
        return {"alike": alike}
    (before, after), goal = (_loss(job, output) for output in outputs), _loss(job, expected[1])
    tolerance = _LOSS_TOLERANCE_WITH_DROPOUT if "dropout" in job.kinds else _LOSS_TOLERANCE
    return {
        "alike": alike and abs(after - goal) <= tolerance * abs(before - goal),
        "loss": [before, after],
    }


def _loss(job, output):
    y = job.y[: len(output)]
    if job.loss == "mse":
        return float(np.mean((output - y) ** 2))
    return float(-np.log(output[np.arange(len(y)), y].astype(np.float64) + 1e-30).mean())
