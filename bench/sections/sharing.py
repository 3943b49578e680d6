"""What Lamella loses when it does not have the cores to itself."""

import contextlib
import statistics

import numpy as np

from bench import markdown
from bench.contenders import CONTENDERS
from bench.processes import Process
from bench.race import play
from bench.workloads import WORKLOADS

GOAL = 1.5

_WORKLOADS = ("mlp", "lenet", "table")
_ROUND_SECONDS = 0.5


def measure(options):
    cores, half = options.cores, len(options.cores) // 2
    crowded = {"LAMELLA_THREADS": str(4 * options.threads)}
    # Each situation lists the cores and settings of the trainings that run at once.
    situations = {"alone": [(cores, None)], "crowded": [(cores, crowded)]}
    if half:
        situations |= {"apart": [(cores[:half], None), (cores[half:], None)], "together": [(cores, None)] * 2}
    with contextlib.ExitStack() as stack:
        groups = {
            situation: [stack.enter_context(Process(CONTENDERS["lamella"], *place)) for place in places]
            for situation, places in situations.items()
        }
        names = [name for name in _WORKLOADS if name in options.only]
        return {name: _compare(groups, WORKLOADS[name].job(), min(options.rounds, 3)) for name in names}


def _compare(groups, job, rounds):
    for group in groups.values():
        for process in group:
            process.build(job)
            play(process, job, 0)
    order = np.tile(job.order(0), (max(round(_ROUND_SECONDS / play(groups["alone"][0], job, 1)), 1), 1))
    times = {situation: [] for situation in groups}
    for _ in range(rounds):
        for situation, group in groups.items():
            for process in group:
                process.send("train", order)
            times[situation].append(max(process.receive()[1] for process in group) / len(order))
    return {situation: statistics.median(seconds) for situation, seconds in times.items()}


def report(results):
    pairs = {
        "Four threads to a core": ("crowded", "alone"),
        "Two trainings side by side": ("together", "apart"),
    }
    rows = [
        [
            WORKLOADS[name].title,
            title,
            markdown.duration(times[shared]),
            markdown.duration(times[fair]),
            markdown.ratio(times[shared] / times[fair]),
            markdown.goal(f"at most {GOAL}×", times[shared] <= GOAL * times[fair]),
        ]
        for name, times in results.items()
        for title, (shared, fair) in pairs.items()
        if shared in times
    ]
    note = "A fair share is one thread to a core, and half of the cores for each of two trainings.\n"
    return (
        markdown.table(["Workload", "Situation", "A step", "With a fair share", "Cost", "Goal"], rows)
        + "\n"
        + note
    )
