"""Figures as text."""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def timing(result):
    """A median, with half the range of its rounds."""
    if result["rounds"] == 1:
        return duration(result["median"])
    return f"{duration(result['median'])} ±{(result['high'] - result['low']) / 2 / result['median']:.0%}"


def ratio(value):
    return "" if value is None else f"{value:.2f}×"


def goal(wanted, met):
    return wanted if met else f"**{wanted}, missed**"
