"""Drawing a mark again at the size, place and stroke width of a model's training pictures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lamella.data.encoders.image import Marks
from lamella.data.images.marks import Pixels, centres, stroke_widths

_SIDE = 120  # The mark's longer side while it is worked on.


def redraw(ink: NDArray[np.bool_], marks: Marks, height: int, width: int) -> Pixels:
    """A picture (height, width) of the strokes in `ink`, light on black."""
    mark = _cropped(_thickened(_scaled(_cropped(ink)), marks.stroke))
    zoom = max(mark.shape[0] / height, mark.shape[1] / width) / marks.extent
    frame = np.array([height, width]) * zoom
    corner = centres(mark[None])[0] * mark.shape - frame * marks.centre
    corner = corner.clip(mark.shape - frame, 0)  # A lopsided mark must not leave the frame.
    margin = int(frame.max()) + 1
    top, left = (corner + margin).tolist()
    canvas = Image.fromarray(np.pad(mark, margin).astype(np.uint8) * 255)
    return np.asarray(
        canvas.resize((width, height), Image.Resampling.HAMMING, (left, top, left + frame[1], top + frame[0]))
    )


def _cropped(ink: NDArray[np.bool_]) -> NDArray[np.bool_]:
    rows, columns = np.nonzero(ink)
    return ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def _scaled(ink: NDArray[np.bool_]) -> NDArray[np.bool_]:
    factor = _SIDE / max(ink.shape)
    height, width = (max(1, round(side * factor)) for side in ink.shape)
    cover = np.asarray(
        Image.fromarray(ink.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR)
    )
    # In shrinking, a hairline covers only a small share of each pixel.
    return np.asarray(cover >= 0.5 * min(1, factor) * cover.max())


def _thickened(ink: NDArray[np.bool_], stroke: float) -> NDArray[np.bool_]:
    """Grown by a round pen until the strokes have their share of the mark. Bolder ones stay as they are."""
    width = float(stroke_widths(ink[None])[0])
    radius = max(0, round((min(stroke, 0.25) * _SIDE - width) / (2 * (1 - min(stroke, 0.25)))))
    grown: NDArray[Any] = np.pad(ink, radius)
    for down, across in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if np.hypot(down - radius, across - radius) <= radius + 0.25:
            grown[down : down + ink.shape[0], across : across + ink.shape[1]] |= ink
    return grown
