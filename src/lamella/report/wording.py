"""Numbers as a page says them."""

import math


def number(value: float | None) -> str:
    """Three or four significant digits, and thousands apart."""
    if value is None or not math.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.{4 if abs(value) >= 1 else 3}g}"


def percent(share: float) -> str:
    """One decimal, or as many more as it takes not to round up to 100%."""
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
