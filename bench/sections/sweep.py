"""Seeded random networks against PyTorch eager, to show that no gain is tied to a shape."""

import math
import statistics

import numpy as np

import lamella as lm
from bench import markdown
from bench.job import Job
from bench.race import Field, race
from bench.workloads import synthetic

MEAN_GOAL, LEAST_GOAL = 2, 0.85

_EAGER = ("lamella", "torch", "torch-one", "torch-channels-last")
_MOST_FLOPS = 2e10
_UPDATERS = (lm.Sgd(0.003), lm.Nesterovs(0.001, 0.9), lm.Adam(1e-4))


def measure(options):
    results = {}
    with Field([name for name in options.contenders if name in _EAGER], options.cores) as field:
        for case in range(options.cases):
            title, job = draw(options.seed, case)
            results[f"{case}: {title}"] = race(field, job, min(options.rounds, 3), f"case {case}")
    return results


def draw(seed, case):
    """Two dense networks, then a convolutional one. Sizes are uniform in their logarithm."""
    rng = np.random.default_rng([seed, case])

    def size(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while True:
        shape, layers, words = (_convolutional if case % 3 == 2 else _dense)(rng, size)
        batch, classes, updater = size(1, 1024), size(10, 100), _UPDATERS[rng.integers(len(_UPDATERS))]
        net = lm.Network([*layers, lm.Output(classes)], updater=updater, init="xavier", seed=case)
        row = Job.of(net, *synthetic(1, shape, classes), batch=1)
        if (flops := row.flops * batch) <= _MOST_FLOPS:
            break
    # Enough steps for PyTorch to need about a fifth of a second.
    weights = sum(array.size for array in row.params.values())
    steps = max(round(0.2 / (4e-4 + flops / 5e10 + weights / 1e9)), 2)
    title = (
        f"{'×'.join(map(str, shape))}, {', '.join(words)}, {classes}; {type(updater).__name__}, batch {batch}"
    )
    return title, Job.of(net, *synthetic(steps * batch, shape, classes), batch=batch)


def _dense(rng, size):
    widths, activation = (
        [size(10, 2048) for _ in range(rng.integers(1, 4))],
        str(rng.choice(["relu", "tanh"])),
    )
    words = [f"{'-'.join(map(str, widths))} {activation}"]
    return (size(10, 2048),), [lm.Dense(width, activation) for width in widths], words


def _convolutional(rng, size):
    side = size(12, 48)
    shape, layers, words = (side, side, int(rng.choice([1, 3, size(2, 32)]))), [], []
    for _ in range(rng.integers(1, 4)):
        kernel, filters = int(rng.integers(1, 8)), size(10, 128)
        stride = 2 if rng.random() < 0.2 else 1
        padding = "same" if side < kernel + 2 or rng.random() < 0.5 else "valid"
        side = -(-(side if padding == "same" else side - kernel + 1) // stride)
        layers.append(lm.Conv2D(filters, kernel, stride, padding))
        words.append(f"conv {kernel}×{kernel}×{filters} {padding}" + " stride 2" * (stride == 2))
        if side >= 4 and rng.random() < 0.6:
            layers, words, side = [*layers, lm.MaxPool2D(2)], [*words, "pool"], side // 2
    return shape, layers, words


def report(results):
    rows = [
        [
            title,
            markdown.timing(result["contenders"]["lamella"]),
            markdown.timing(result["contenders"][result["fastest"]]) if result["fastest"] else "",
            markdown.ratio(result["ratio"]),
            "yes" if all(entry["alike"] for entry in result["contenders"].values()) else "**no**",
        ]
        for title, result in results.items()
    ]
    text = markdown.table(["Case", "Lamella", "PyTorch eager, best form", "Ratio", "Alike"], rows)
    if ratios := [result["ratio"] for result in results.values() if result["ratio"]]:
        mean, least = statistics.geometric_mean(ratios), min(ratios)
        rows = [
            ["Geometric mean", markdown.ratio(mean), markdown.goal(f"{MEAN_GOAL}×", mean >= MEAN_GOAL)],
            ["Worst case", markdown.ratio(least), markdown.goal(f"{LEAST_GOAL}×", least >= LEAST_GOAL)],
        ]
        text += "\n" + markdown.table(["Over all cases", "Ratio", "Goal"], rows)
    return text
