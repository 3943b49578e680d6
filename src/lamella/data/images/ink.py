"""Finding the one handwritten mark in a photo, whatever the paper and the light."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from lamella.data.images.morphology import closed, spread
from lamella.data.images.ruling import Plane, ruling, thin
from lamella.data.images.strokes import main_strokes

WORKING_SIDE = 768

_SMALLEST_SIDE = 96
_WIDEST_STROKE = 0.3  # Of the picture's longer side. Anything dark and wider is shadow or table.
_FAINTEST_INK = 0.06  # Of the paper's brightness.
_STARK = 0.5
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
    if peak > _STARK:  # Then this much clutter is the room around the sheet, and not its grain.
        clutter = min(clutter, 0.6 * peak)
    if peak < max(_FAINTEST_INK, 1.25 * clutter):
        return None
    mask = main_strokes(darkness, max(0.3 * peak, clutter + 0.15 * (peak - clutter)))
    rows, columns = np.nonzero(mask)
    top, bottom, left, right = rows.min(), rows.max() + 1, columns.min(), columns.max() + 1
    extent = max(bottom - top, right - left)
    near = np.s_[
        max(top - extent // 4, 0) : bottom + extent // 4, max(left - extent // 4, 0) : right + extent // 4
    ]
    contrast = _contrast(grey[near], mask[near])
    box = np.s_[top:bottom, left:right]
    if extent < 8 or contrast < 6:
        return None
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
    count = max(darkness.shape) // 32
    return float(np.partition(darkness.ravel(), -count)[-count])


def _trimmed(darkness: Plane, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without the blur around each stroke, so that small loops stay open."""
    return np.asarray(mask & (darkness >= 0.5 * spread(darkness, max(2, max(mask.shape) // 20))))
