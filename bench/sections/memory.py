"""Peak memory, and how time and memory grow with the rows."""

from bench import markdown, probes

GOAL_BYTES = 250e6

_ROWS = (100_000, 1_000_000)


def measure(options):
    scaling = {
        method: [probes.run("scaling", options, method, rows) for rows in _ROWS]
        for method in ("fit", "output")
    }
    return {"recipe_bytes": probes.run("recipe_memory", options), "scaling": scaling}


def report(results):
    peak = results["recipe_bytes"]
    whole = [
        "784-1000-10 on all of MNIST",
        _megabytes(peak),
        markdown.goal(_megabytes(GOAL_BYTES), peak <= GOAL_BYTES),
    ]
    rows = [
        [
            f"`{method}`",
            *(markdown.duration(run["seconds"]) for run in runs),
            markdown.ratio(runs[1]["seconds"] / runs[0]["seconds"]),
            " and ".join(_megabytes(run["extra_bytes"]) for run in runs),
        ]
        for method, runs in results["scaling"].items()
    ]
    header = [
        "54-128-64-7",
        *(f"{count:,} rows" for count in _ROWS),
        "Growth",
        "Memory beyond data and answers",
    ]
    return markdown.table(["Whole process", "Peak", "Goal"], [whole]) + "\n" + markdown.table(header, rows)


def _megabytes(count):
    return f"{count / 1e6:.0f} MB"
