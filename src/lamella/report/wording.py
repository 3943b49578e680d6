"""Numbers as a page says them."""

import math


def number(value: float | None) -> str:
    """Three or four significant digits, and thousands apart."""
    if value is None or not math.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.{4 if abs(value) >= 1 else 3}g}"


def amount(value: float | None, spread: float = math.inf) -> str:
    """An answer in the target's units: five digits, or all before the point, and down to a hundredth of its `spread`.

    No digit is replaced by a zero.
    """
    if value is None or not math.isfinite(value):
        return "n/a"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0:.5g}"
    places = max(4 - math.floor(math.log10(abs(value))), 0)
    if 0 < spread < math.inf:
        places = max(places, 2 - math.floor(math.log10(spread)))
    text = f"{value:,.{places}f}"
    return text.rstrip("0").rstrip(".") if places else text


def signed(share: float, of_probability: bool) -> str:
    """A share of an answer. That of a probability is in percentage points."""
    text = f"{abs(100 * share):.1f} points"
    return ("−" if share < 0 else "+") + (text if of_probability else number(abs(share)))


def size(count: int) -> str:
    """Bytes, as "42 kB" or "1.3 GB"."""
    unit, name = next(
        pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if count >= pair[0] or pair[0] == 1e3
    )
    return f"{count / unit:,.{1 if 0 < count < 10 * unit else 0}f} {name}"


def percent(share: float) -> str:
    """One decimal, or as many more as it takes not to round up to 100%."""
    if 0 < share < 0.0005:
        return "<0.1%"
    places = next((n for n in range(1, 6) if share >= 1 or round(share * 100, n) < 100), 6)
    return f"{share:.{places}%}".replace(".0%", "%")


def capitalised(text: str) -> str:
    """With a capital first, and the other letters as they are, which `str.capitalize` would lower."""
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    """Such as "0.42 s", "3 min 5 s" or "2 h 10 min"."""
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
