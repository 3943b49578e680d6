"""Telling from their pixels whether pictures are light, centred strokes on a dark ground."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.encoders.image import ImageEncoder, Marks

Pixels = NDArray[np.uint8]

DARK = 32
_SAMPLE_PIXELS = 1 << 18
_WIDEST_STROKE = 0.2  # MNIST's is near an eighth; a filled disc measures 0.4.
_LEAST_AGREEMENT = 0.97


def describe(x: Pixels) -> ImageEncoder:
    """The schema of pictures (rows, height, width, channels), judged from an evenly spread sample."""
    rows, height, width, channels = x.shape
    count = min(rows, max(16, _SAMPLE_PIXELS // (height * width)))
    sample = x[np.linspace(0, rows - 1, count).astype(np.intp)]
    return ImageEncoder(height=height, width=width, channels=channels, marks=_marks(sample))


def in_form(x: Pixels, marks: Marks) -> NDArray[np.bool_]:
    """(rows,) whether each picture already has a light mark of about that size and place."""
    grey = x.max(axis=3)
    sized = np.abs(np.log(np.maximum(extents(grey), 1e-6) / marks.extent)) <= np.log(1.45)
    centred = (np.abs(centres(grey) - marks.centre) <= 0.07).all(axis=1)
    stark = (np.median(grey, axis=(1, 2)) <= DARK / 4) & (grey.max(axis=(1, 2)) >= 192)
    return np.asarray(_dark_border(x) & stark & sized & centred)


def extents(grey: NDArray[Any]) -> NDArray[np.float64]:
    """(rows,) the larger of the shares of the height and the width that each mark spans."""
    lit: Any = grey > DARK
    spans = [
        (line.shape[1] - line.argmax(axis=1) - line[:, ::-1].argmax(axis=1))
        * line.any(axis=1)
        / line.shape[1]
        for line in (lit.any(axis=2), lit.any(axis=1))
    ]
    return np.asarray(np.maximum(*spans))


def centres(grey: NDArray[Any]) -> NDArray[np.float64]:
    """(rows, 2) each picture's centre of brightness, as shares of its height and width."""
    profiles = (grey.sum(axis=axis, dtype=np.float64) for axis in (2, 1))
    return np.column_stack(
        [p @ (np.arange(p.shape[1]) + 0.5) / p.shape[1] / np.maximum(p.sum(axis=1), 1e-9) for p in profiles]
    )


def stroke_widths(grey: NDArray[Any]) -> NDArray[np.float64]:
    """(rows,) the mean width of each picture's strokes in pixels: twice their area over their outline."""
    ink = np.pad(grey, ((0, 0), (1, 1), (1, 1))).astype(np.float32)
    outline = np.hypot(np.diff(ink, axis=1)[:, :, 1:], np.diff(ink, axis=2)[:, 1:]).sum(axis=(1, 2))
    return np.asarray(2 * ink.sum(axis=(1, 2)) / np.maximum(outline, 1e-9), np.float64)


def _dark_border(x: Pixels) -> NDArray[np.bool_]:
    """(rows,) whether nearly all of each picture's border is dark."""
    border = np.concatenate([x[:, 0], x[:, -1], x[:, :, 0], x[:, :, -1]], axis=1)
    return np.asarray((border.max(axis=2) <= DARK).mean(axis=1) >= 0.8)


def _marks(sample: Pixels) -> Marks | None:
    _, height, width, channels = sample.shape
    if min(height, width) < 12 or channels not in (1, 3) or np.ptp(sample, axis=3).max() > DARK:
        return None
    grey = sample.max(axis=3)
    extent = float(np.median(extents(grey)))
    # Shapes that reach the frame, as Fashion-MNIST's clothes do, are cut-outs of photographs.
    if not 0.3 <= extent <= 0.93:
        return None
    stroke = float(np.median(stroke_widths(grey))) / (extent * max(height, width))
    down, across = np.median(centres(grey), axis=0).round(3).tolist()
    if stroke > _WIDEST_STROKE or max(abs(down - 0.5), abs(across - 0.5)) > 0.1:
        return None
    marks = Marks(extent=round(extent, 3), stroke=max(round(stroke, 3), 0.001), centre=(down, across))
    return marks if in_form(sample, marks).mean() >= _LEAST_AGREEMENT else None
