"""Time Lamella against its peers, print the tables in Markdown, and keep the figures as JSON."""

import argparse
import json
import sys
from pathlib import Path

from bench import machine
from bench.contenders import PEERS
from bench.families import FAMILIES
from bench.processes import CACHE
from bench.sections import accuracy, avx2, bfloat16, memory, plans, sharing, speed, startup, sweep
from bench.workloads import WORKLOADS
from lamella.files import replacing
from lamella.resources import thread_count

SECTIONS = {
    module.__name__.rpartition(".")[2]: module
    for module in (speed, accuracy, startup, memory, avx2, sharing, sweep, plans, bfloat16)
}
_PARTS = ["step", "inference"]
# Their cases can be run a few at a time, and add up in the JSON.
_IN_PARTS = ("speed", "sweep", "bfloat16")


def parse():
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add, peers = parser.add_argument, PEERS
    add("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all, or with --only the first two")
    add("--only", nargs="+", choices=WORKLOADS, metavar="NAME", help=f"workloads: {', '.join(WORKLOADS)}")
    add(
        "--peers",
        nargs="*",
        choices=peers,
        default=peers,
        metavar="NAME",
        help=f"none, or of {', '.join(peers)}",
    )
    add("--rounds", type=int, default=5, help="timed rounds, and seeds for MNIST to 99%% (5)")
    add("--threads", type=int, help="cores for every contender (all)")
    add(
        "--families",
        nargs="+",
        choices=FAMILIES,
        default=list(FAMILIES),
        metavar="NAME",
        help=f"of the sweep: {', '.join(FAMILIES)}",
    )
    add(
        "--seeds",
        nargs="+",
        type=int,
        default=[0, 1],
        metavar="N",
        help="each draws a network of every family (0 1)",
    )
    add("--parts", nargs="+", choices=_PARTS, default=_PARTS, help="of the sweep (both)")
    add("--json", type=Path, default=CACHE / "results.json", help="what is not run keeps its figures in it")
    add("--chart", type=Path, help="draw the headline ratios in this .png or .svg")
    add("--saved", action="store_true", help="measure nothing, and report what the JSON holds")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    if min(options.rounds, 1 if options.threads is None else options.threads) < 1:
        parser.error("--rounds and --threads count from 1")
    if options.saved and not options.json.exists():
        parser.error(f"{options.json} does not exist yet; run without --saved")
    if options.only and not options.sections:
        options.sections = list(
            dict.fromkeys("accuracy" if name == "mnist-99" else "speed" for name in options.only)
        )
    options.sections, options.only = options.sections or list(SECTIONS), options.only or list(WORKLOADS)
    options.contenders, options.cores = ["lamella", *options.peers], machine.cores(options.threads)
    options.threads = len(options.cores) or thread_count(None)
    return options


def start(options):
    """The figures so far. Those from another machine, thread count or set of versions are dropped."""
    results = json.loads(options.json.read_text()) if options.json.exists() else {"machine": {}}
    if options.saved:
        return results
    here = machine.describe(options.threads)
    same = all(results["machine"].get(key) == here[key] for key in here if key != "peak_gflops")
    return (results if same else {}) | {"machine": here}


def unlike(results):
    """Whether any contender's outputs or losses differed from Lamella's."""
    return isinstance(results, dict) and (results.get("alike") is False or any(map(unlike, results.values())))


def main():
    options = parse()
    results = start(options)
    here = results["machine"]
    print(
        f"{here['processor']}, {here['isa']}, {here['threads']} threads, FMA peak {here['peak_gflops']:.0f} GFLOP/s."
    )
    print(", ".join(f"{name} {version}" for name, version in here["versions"].items()) + ".")
    for name in options.sections:
        if not options.saved:
            options.earlier = results.get(name, {}) if name in _IN_PARTS else {}
            options.peak = here["peak_gflops"]
            results[name] = options.earlier | SECTIONS[name].measure(options)
            options.json.parent.mkdir(parents=True, exist_ok=True)
            with replacing(options.json) as file:
                file.write(json.dumps(results, indent=1).encode())
        if name in results:
            print(
                f"\n## {name}\n\n{SECTIONS[name].__doc__}\n\n{SECTIONS[name].report(results[name])}",
                flush=True,
            )
    if options.chart:
        from bench import chart

        chart.draw(results).save(options.chart)
    if any(unlike(results.get(name)) for name in options.sections):
        sys.exit("Some contender's outputs or losses differ from Lamella's: see the column Alike.")


if __name__ == "__main__":
    main()
