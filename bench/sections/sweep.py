"""Whole networks of everyday kinds, with sizes drawn from a seed, to show that no gain is tied to a shape."""

import statistics

from bench import families, markdown
from bench.contenders import CONTENDERS
from bench.job import Job
from bench.race import Field, race

# Keras runs JAX's kernels, and scikit-learn has few of these layers. Inference is against PyTorch and ONNX Runtime.
_LEFT_OUT = {"step": ("keras_jax", "scikit"), "inference": ("keras_jax", "scikit", "xla")}
_SECONDS_IN_A_ROUND = 0.1
_ROWS_TO_ANSWER = 256, 4096


def measure(options):
    results = {}
    with Field(options.contenders, options.cores) as field:
        for seed in options.seeds:
            for family in options.families:
                title, jobs = jobs_of(family, seed)
                case = results.setdefault(
                    f"{family} {seed}", options.earlier.get(f"{family} {seed}", {"title": title})
                )
                for part in options.parts:
                    case[part] = race(
                        field,
                        jobs[part],
                        options.rounds,
                        f"{family} {seed}, {part}",
                        options.peak,
                        _LEFT_OUT[part],
                    )
    return results


def jobs_of(family, seed):
    """A drawn network's title, and its jobs: training steps, and the answers for many rows."""
    net, drawn = families.draw(family, seed)
    step = Job.of(net, *families.examples(drawn, drawn.batch), batch=drawn.batch)
    seconds = 3e-4 + step.flops / 2e11 + sum(array.size for array in step.params.values()) / 2e9
    steps = max(round(_SECONDS_IN_A_ROUND / seconds), 3)
    fewest, most = _ROWS_TO_ANSWER
    rows = min(max(steps * drawn.batch, fewest), most)
    return drawn.title, {
        "step": Job.of(net, *families.examples(drawn, steps * drawn.batch), batch=drawn.batch),
        "inference": Job.of(
            net, families.examples(drawn, rows)[0], calls=max(2 * steps * drawn.batch // rows, 1)
        ),
    }


def _against(result, *runners):
    """How many times faster Lamella is than the best form of these libraries, or of any."""
    times = {name: entry["median"] for name, entry in result.get("contenders", {}).items()}
    own = times.pop("lamella", None)
    peers = [time for name, time in times.items() if not runners or CONTENDERS[name].runner in runners]
    return min(peers) / own if peers else None


def _own(result):
    if not result:
        return ["", ""]
    return [markdown.duration(result["contenders"]["lamella"]["median"]), f"{result['share_of_peak']:.0%}"]


def report(results):
    rows, ratios = [], []
    for name, case in results.items():
        step, inference = case.get("step", {}), case.get("inference", {})
        ratios.append([_against(step), _against(inference, "pytorch"), _against(inference, "ort")])
        fastest = CONTENDERS[step["fastest"]].title if step.get("fastest") else ""
        entries = [entry for part in (step, inference) for entry in part.get("contenders", {}).values()]
        first, *others = map(markdown.ratio, ratios[-1])
        alike = "yes" if all(entry["alike"] for entry in entries) else "**no**"
        rows.append([name, case["title"], *_own(step), fastest, first, *_own(inference), *others, alike])
    measures = [
        "Step against the fastest peer",
        "Inference against PyTorch",
        "Inference against ONNX Runtime",
    ]
    summary = [
        [measure, len(known), markdown.ratio(statistics.geometric_mean(known)), markdown.ratio(min(known))]
        for measure, column in zip(measures, zip(*ratios, strict=True), strict=True)
        if (known := [ratio for ratio in column if ratio])
    ]
    header = ["Case", "Network", "Step", "Of peak", "Fastest peer", "Ratio"]
    header += ["Inference", "Of peak", "Against PyTorch", "Against ONNX Runtime", "Alike"]
    return f"{markdown.table(header, rows)}\n{markdown.table(['Measure', 'Cases', 'Geometric mean', 'Worst'], summary)}"
