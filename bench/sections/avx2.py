"""Lamella's AVX2 kernels against PyTorch held to AVX2."""

from bench import markdown
from bench.sections import speed
from bench.workloads import WORKLOADS
from lamella.engines.native import _core

_WORKLOADS = ("mlp", "mlp-standardised", "lenet", "convolutions", "table", "lstm")
_HELD = {
    "LAMELLA_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def measure(options):
    if "avx2" not in list(_core.tables)[:-1]:
        return {}
    contenders = [name for name in options.contenders if name.startswith(("lamella", "torch"))]
    return speed.races(
        options, [name for name in _WORKLOADS if name in options.only], contenders, "avx2", _HELD
    )


def report(results):
    if not results:
        return (
            "This processor has nothing wider than AVX2 to be held back from, so the first table covers it.\n"
        )
    rows = [speed.headline(WORKLOADS[name].title, result, 1) for name, result in results.items()]
    return markdown.table(speed.HEADLINE, rows)
