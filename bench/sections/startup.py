"""The time from a new interpreter to a first training step."""

from bench import markdown, probes
from bench.race import spread

_PROBES = {
    "importing": ("`import lamella`, beyond `import numpy`", 0.1),
    "first_step": ("Building LeNet, planning and its first step", 0.05),
}


def measure(options):
    return {name: spread([probes.run(name, options) for _ in range(options.rounds)]) for name in _PROBES}


def report(results):
    rows = [
        [
            title,
            markdown.timing(results[name]),
            markdown.goal(markdown.duration(goal), results[name]["median"] <= goal),
        ]
        for name, (title, goal) in _PROBES.items()
    ]
    return markdown.table(["In a new process", "Time", "Goal"], rows)
