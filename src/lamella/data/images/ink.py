"""Finding the one handwritten mark in a photo, whatever the paper and the light."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from lamella.data.images.morphology import closed, parts, spread
from lamella.data.images.ruling import Plane, ruling, thin

WORKING_SIDE = 768

_SMALLEST_SIDE = 96
_WIDEST_STROKE = 0.3  # Of the picture's longer side. Anything dark and wider is shadow or table.
_FAINTEST_INK = 0.06  # Of the paper's brightness.
_TILES = 6


@dataclass(frozen=True)
class _Mark:
    mask: NDArray[np.bool_]
    merit: float


def find_ink(image: Image.Image) -> NDArray[np.bool_] | None:
    """The mark's pixels, cropped to it, or None for a blank picture. It may be dark or light."""
    longer = max(image.size)
    factor = min(max(longer, _SMALLEST_SIDE), WORKING_SIDE) / longer
    size = (max(_TILES, round(image.width * factor)), max(_TILES, round(image.height * factor)))
    smooth = image.convert("L").resize(size, Image.Resampling.BICUBIC).filter(ImageFilter.GaussianBlur(0.7))
    grey = np.asarray(smooth)
    dark, light = _dark_mark(grey), _dark_mark(255 - grey)
    # Most writing is dark, so light strokes must stand out far more to be preferred.
    if light is not None and (dark is None or light.merit > 2 * dark.merit):
        return light.mask
    return None if dark is None else dark.mask


def _dark_mark(grey: NDArray[np.uint8]) -> _Mark | None:
    paper = closed(grey, round(_WIDEST_STROKE * max(grey.shape))).astype(np.float32)
    # As a share of the paper beside it, ink is the same in light and shade. The floor calms a dark table.
    darkness = (paper - grey) / np.maximum(paper, max(0.5 * float(paper.max()), 1))
    darkness = _without_ruling(darkness - np.median(darkness[::3, ::3]))
    clutter, peak = _clutter(darkness), _peak(darkness)
    if peak < max(_FAINTEST_INK, 1.25 * clutter):
        return None
    mask = _main_parts(darkness, max(0.3 * peak, clutter + 0.15 * (peak - clutter)))
    rows, columns = np.nonzero(mask)
    top, bottom, left, right = rows.min(), rows.max() + 1, columns.min(), columns.max() + 1
    extent = max(bottom - top, right - left)
    near = np.s_[
        max(top - extent // 4, 0) : bottom + extent // 4, max(left - extent // 4, 0) : right + extent // 4
    ]
    contrast = _contrast(grey[near], mask[near])
    if extent < 8 or contrast < 6:
        return None
    box = np.s_[top:bottom, left:right]
    return _Mark(_trimmed(darkness[box], mask[box]), contrast * extent**0.5)


def _contrast(grey: NDArray[np.uint8], mask: NDArray[np.bool_]) -> float:
    """How much darker the mark is than most of what lies around it.

    Inverted, the paper inside a loop or beside a shadow looks like a mark too, but has more paper around it.
    """
    return 0 if mask.all() else float(np.percentile(grey[~mask], 25) - np.percentile(grey[mask], 25))


def _without_ruling(darkness: Plane) -> Plane:
    lines = ruling(darkness)
    return np.where(darkness > 1.25 * lines, darkness, darkness - lines).clip(0)


def _clutter(darkness: Plane) -> float:
    """The darkness that grain and leftover ruling reach all over the picture."""
    rows = np.array_split(thin(darkness), _TILES)
    return float(np.percentile([tile.max() for row in rows for tile in np.array_split(row, _TILES, 1)], 20))


def _peak(darkness: Plane) -> float:
    """The darkness of ink: the most that more than a speck reaches."""
    count = max(darkness.shape) // 8
    return float(np.partition(darkness.ravel(), -count)[-count])


def _main_parts(darkness: Plane, level: float) -> NDArray[np.bool_]:
    """The weightiest connected part darker than `level`, with the loose strokes that belong to it."""
    mask = darkness > level
    part, boxes = parts(mask)
    weights = np.bincount(part, darkness[mask] - level)
    extents = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    at_frame = (boxes[:, :2] == 0).any(axis=1) | (boxes[:, 2:] == mask.shape).any(axis=1)
    weights *= np.where(at_frame, 0.05, 1)
    main = int((np.sqrt(weights) * extents).argmax())
    chosen = np.arange(len(boxes)) == main
    # The heavier a part is, the wider the gap that it may stand across.
    reach = np.interp(weights / weights[main], [0.002, 0.03, 0.15], [0, 0.12, 0.4], left=-1)
    while True:
        low, high = boxes[chosen, :2].min(axis=0), boxes[chosen, 2:].max(axis=0)
        gaps = np.maximum(low - boxes[:, 2:], boxes[:, :2] - high).max(axis=1).clip(0)
        near = ~chosen & (gaps <= reach * (high - low).max())
        if not near.any():
            mask[mask] = chosen[part]
            return mask
        chosen |= near


def _trimmed(darkness: Plane, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without the blur around each stroke, so that small loops stay open."""
    return np.asarray(mask & (darkness >= 0.5 * spread(darkness, max(2, max(mask.shape) // 20))))
