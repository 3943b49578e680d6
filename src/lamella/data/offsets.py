"""Keeping the digits of numbers that are large beside their spread, such as seconds since 1970."""

import numpy as np

from lamella.data.store import Array


def offset_for(values: Array) -> float | None:
    """What to take from numbers so that float32 does not blur them: usually 0, and None for only missing values."""
    ordered = np.sort(values[values == values])
    if not ordered.size:
        return None
    middle = float(ordered[ordered.size // 2])
    # Quartiles that are both a thousandth away put the spread past either bound below.
    nearer = min(
        middle - ordered[ordered.size // 4 + 1 :][:1].sum(), ordered[3 * ordered.size // 4 - 1] - middle
    )
    if ordered.size > 8 and nearer > 1e-3 * abs(middle):
        return 0.0
    spread = float(np.median(np.abs(ordered - middle))) or float(ordered.std())
    rounded = (ordered != ordered.astype(np.float32)).any() and 0 < spread < 1e-4 * abs(middle)
    return middle if rounded or abs(middle) >= max(2**24, 1e3 * spread) else 0.0
