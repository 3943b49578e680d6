"""How well each plan of the sweep would divide over 16 threads, going by the planner's own prices. Nothing is timed."""

import heapq
import os
from unittest import mock

import numpy as np

import lamella as lm
from bench import families, markdown
from lamella.engines.native import _core, engine
from lamella.engines.native.division import SMALLEST_THREADED_STAGE

THREADS = 16
# In multiply-adds: about two microseconds.
_BARRIER = 250_000
_ROWS_TO_ANSWER = 1024


def measure(options):
    return {
        f"{family} {seed}, {isa}": of_network(*families.draw(family, seed), isa)
        for seed in options.seeds
        for family in options.families
        for isa in _core.tables
    }


def of_network(net, drawn, isa):
    """The figures for a training step and for a forward pass, neither of which is run."""
    made, schedule = [], engine.schedule

    def recording(works, division, *others):
        stages = schedule(works, division, *others)
        made.append(_figures(works, stages, division))
        return stages

    x, y = families.examples(drawn, drawn.batch)
    with (
        mock.patch.dict(os.environ, LAMELLA_ISA=isa),
        mock.patch.object(engine, "schedule", recording),
        mock.patch.object(
            engine.Executable, "run", lambda self, arrays, rows, steps, *_: _skipped(arrays, steps)
        ),
    ):
        net = lm.Network.from_spec(net.spec, threads=THREADS)
        net.fit(x, y, batch_size=drawn.batch)
        step = made[-1]
        net.output(np.resize(x, (_ROWS_TO_ANSWER, *x.shape[1:])))
    return {"step": step, "inference": made[-1]}


def _skipped(arrays, steps):
    """In place of a run: ones for what it would have written."""
    for array in arrays:
        if array.flags.owndata and array.dtype == np.float32:
            array[...] = 1
    return steps


def _figures(works, stages, division):
    prices = {}
    for work in works:
        shares = [(call, 1) for call in work.calls]
        shares += [(call, len(job.items)) for job in work.jobs for call in job.calls]
        prices |= {id(call): work.cost * share / sum(share for _, share in shares) for call, share in shares}
    total = elapsed = serial = barriers = 0
    for stage in stages:
        tasks = [
            sum(prices[id(call)] for call in job.calls) * len(items) / len(job.items)
            for job in stage.jobs
            for items in job.tasks
        ]
        total += sum(tasks)
        if division.parallel and stage.cost >= SMALLEST_THREADED_STAGE and len(tasks) > 1:
            elapsed, barriers = elapsed + _longest_thread(tasks), barriers + 1
        else:
            serial += sum(tasks)
    return {
        "cost": total,
        "barriers": barriers,
        "serial": serial / total,
        "cores": total / (serial + elapsed),
        "cores_after_barriers": total / (serial + elapsed + barriers * _BARRIER),
    }


def _longest_thread(tasks):
    busy = [0] * THREADS
    for task in tasks:
        heapq.heapreplace(busy, busy[0] + task)
    return max(busy)


def report(results):
    header = ["Multiply-adds", "Serial", "Barriers", "Cores used", "With 2 µs a barrier"]
    rows = [
        [
            *(f"{name}, {part}", f"{plan['cost']:.1e}", f"{plan['serial']:.1%}", plan["barriers"]),
            *(f"{plan['cores']:.1f}", f"{plan['cores_after_barriers']:.1f}"),
        ]
        for name, parts in results.items()
        for part, plan in parts.items()
    ]
    return markdown.table(["Plan", *header], rows)
