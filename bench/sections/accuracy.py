"""MNIST to 99%: the whole recipe of examples/mnist_99.py, against the peer that takes its steps fastest."""

import statistics

from bench import markdown, workloads
from bench.contenders import CONTENDERS
from bench.race import Field, play, race, spread, standing
from bench.sections import speed

GOAL = 2.5


def measure(options):
    with Field(options.contenders, options.cores) as field:
        trial = race(field, workloads.WORKLOADS["mnist-99"].job(), min(options.rounds, 3), "mnist-99")
        finalists = {name: field[name] for name in ("lamella", trial["fastest"]) if name}
        seconds, accuracies = _finals(finalists, options.rounds)
    results = {name: spread(seconds[name]) | {"accuracies": accuracies[name]} for name in finalists}
    return {"trial": trial, "contenders": results} | standing(results)


def _finals(finalists, seeds):
    x, y = workloads.mnist()[1]
    seconds, accuracies = {name: [] for name in finalists}, {name: [] for name in finalists}
    job = workloads.to_99_percent()
    for name, process in finalists.items():
        process.build(job)
        if name != "lamella":  # A peer compiles in a run that is not timed. Lamella plans anew for each seed.
            play(process, job, 0)
    for seed in range(seeds):
        job = workloads.to_99_percent(seed)
        for name, process in finalists.items():
            process.call("restart", job.params, seed)
            seconds[name].append(play(process, job, 0))
            accuracies[name].append(float((process.call("output", x)[0].argmax(1) == y).mean()))
    return seconds, accuracies


def report(result):
    rows = [
        [
            CONTENDERS[name].title,
            f"{statistics.mean(entry['accuracies']):.4f}",
            ", ".join(f"{accuracy:.4f}" for accuracy in entry["accuracies"]),
        ]
        for name, entry in result["contenders"].items()
    ]
    return "\n".join(
        [
            markdown.table(speed.HEADLINE, [speed.headline("MNIST to 99%", result, GOAL)]),
            markdown.table(["Contender", "Mean test accuracy", "By seed"], rows),
            speed.details({"A step of the recipe": result["trial"]}),
        ]
    )
