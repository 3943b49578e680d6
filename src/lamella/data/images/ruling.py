"""The printed lines of ruled and squared paper."""

import numpy as np
from numpy.typing import NDArray

from lamella.data.images.morphology import closed, spread

Plane = NDArray[np.float32]

_PROBES = 24
_PROBES_PER_GAP = 8
_FAINTEST = 0.03
_LEAST_LINES = 3


def thin(darkness: Plane) -> Plane:
    """The part of `darkness` that is narrow enough to be print or grain, and not a broad stroke."""
    return np.asarray(darkness + closed(-darkness, max(7, max(darkness.shape) // 30)))


def ruling(darkness: Plane) -> Plane:
    """How dark the thin, straight lines are that cross the whole picture, at any angle; elsewhere 0.

    Each line is found by itself, so perspective does no harm. Fewer than three may be strokes, and stay.
    """
    wide = spread(thin(darkness), 1)
    low, middle = np.percentile(wide[::3, ::3], [5, 30])
    grain = float(middle + 3 * (middle - low))
    across, count = _lines(wide, grain + _FAINTEST)
    down, more = _lines(wide.T, grain + _FAINTEST)
    if count + more < _LEAST_LINES:
        return np.zeros_like(darkness)
    return spread(np.maximum(across, down.T), 2)


def _lines(darkness: Plane, faintest: float) -> tuple[Plane, int]:
    """The lines within 45° of level, drawn at their median darkness, and how many separate ones there are.

    Every slope is tried through every row of the middle column, at a few probes, and the darkest is kept.
    """
    height, width = darkness.shape
    probes = np.linspace(0, width - 1, _PROBES).astype(np.intp)
    margin = width // 2 + 1
    columns = np.pad(darkness[:, probes].T, ((0, 0), (margin, margin)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(columns, height, axis=1)
    offsets = margin + np.rint(
        np.outer(np.arange(1 - width, width, 2), np.linspace(-0.5, 0.5, width))
    ).astype(np.intp)
    seen, lit = np.zeros((2, len(offsets), height), np.uint8)
    total = np.zeros(seen.shape, np.float32)
    for probe, column in enumerate(probes):
        values = windows[probe, offsets[:, column]]
        seen += values == values
        lit += values > faintest
        total += np.fmax(values, 0)
    total *= (seen >= _PROBES // 2) & (seen - lit <= seen // _PROBES_PER_GAP)
    rows = np.flatnonzero(total.any(axis=0))
    drawn = np.zeros((height + 2 * margin, width), np.float32)
    for row in rows:
        line = row + offsets[total[:, row].argmax()], np.arange(width)
        drawn[line] = np.maximum(drawn[line], np.nanmedian(columns[np.arange(_PROBES), line[0][probes]]))
    return drawn[margin:-margin], int(np.count_nonzero(np.diff(rows, prepend=-2) > 1))
