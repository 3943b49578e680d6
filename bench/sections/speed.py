"""Each workload against its fastest peer."""

from bench import machine, markdown
from bench.contenders import CONTENDERS
from bench.race import Field, race
from bench.workloads import WORKLOADS
from lamella.engines.native.machine import instruction_set


def measure(options):
    names = [name for name in options.only if name != "mnist-99"]
    return races(options, names, options.contenders, instruction_set().name)


def races(options, workloads, contenders, isa, settings=None):
    peak, results = machine.peak_gflops(isa, options.threads), {}
    with Field(contenders, options.cores, settings) as field:
        for name in workloads:
            results[name] = race(field, WORKLOADS[name].job(), options.rounds, name, peak)
    return results


def report(results):
    rows = [
        [*headline(WORKLOADS[name].title, result, WORKLOADS[name].goal), f"{result['share_of_peak']:.0%}"]
        for name, result in results.items()
    ]
    return "\n".join(
        [
            markdown.table([*HEADLINE, "Share of FMA peak"], rows),
            "Times are medians for a step or a call, with half the range of the rounds. The share of the peak counts "
            "the zeros that Lamella skips as work done.\n",
            details(results),
        ]
    )


HEADLINE = ["Workload", "Lamella", "Fastest peer", "Its time", "Ratio", "Goal"]


def headline(title, result, goal):
    contenders, fastest = result["contenders"], result["fastest"]
    own = [title, markdown.timing(contenders["lamella"])]
    if fastest is None:
        return [*own, "", "", "", f"{goal}×"]
    peer = [CONTENDERS[fastest].title, markdown.timing(contenders[fastest])]
    return [*own, *peer, markdown.ratio(result["ratio"]), markdown.goal(f"{goal}×", result["ratio"] >= goal)]


def details(results):
    rows = [
        [
            workload,
            CONTENDERS[name].title,
            markdown.timing(entry),
            markdown.duration(entry["warm_up"]),
            " to ".join(f"{loss:.4f}" for loss in entry.get("loss", ())),
            "yes" if entry["alike"] else "**no**",
        ]
        for workload, result in results.items()
        for name, entry in result["contenders"].items()
    ]
    return markdown.table(
        ["Workload", "Contender", "Time", "Warm-up", "Loss in the first round", "Alike"], rows
    )
