"""Products in bfloat16 against float32 and PyTorch's autocast, on dense and recurrent networks of the sweep."""

from bench import markdown
from bench.race import Field, race
from bench.sections.sweep import jobs_of
from lamella.engines.native.machine import instruction_set

_FAMILIES = ("tanh", "gelu", "classes", "lstms")
_CONTENDERS = ("lamella", "lamella-bfloat16", "torch-autocast")


def measure(options):
    results = {}
    if not instruction_set().has_bfloat16:
        return results
    with Field(_CONTENDERS, options.cores) as field:
        for seed in options.seeds:
            for family in (name for name in options.families if name in _FAMILIES):
                title, jobs = jobs_of(family, seed)
                for part in options.parts:
                    name = f"{family} {seed}, {part}"
                    results[name] = race(field, jobs[part], options.rounds, name) | {"title": title}
    return results


def report(results):
    if not results:
        return "This processor has no bfloat16 products.\n"
    rows = []
    for name, result in results.items():
        whole, halved, peer = (result["contenders"][contender] for contender in _CONTENDERS)
        ratios = [markdown.ratio(other["median"] / halved["median"]) for other in (whole, peer)]
        alike = "yes" if halved["alike"] and peer["alike"] else "**no**"
        rows.append([name, result["title"], markdown.timing(halved), *ratios, alike])
    return markdown.table(
        ["Case", "Network", "bfloat16", "Against float32", "Against autocast", "Alike"], rows
    )
