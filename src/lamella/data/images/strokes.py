"""Choosing, among the dark parts of a picture, the strokes of one mark."""

import numpy as np
from numpy.typing import NDArray

from lamella.data.images.morphology import parts, spread
from lamella.data.images.ruling import Plane


def main_strokes(darkness: Plane, level: float) -> NDArray[np.bool_]:
    """The weightiest connected part darker than `level`, with the loose strokes that belong to it."""
    mask = darkness > level
    part, boxes = parts(mask)
    extents = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    weights = np.bincount(part, darkness[mask] - level) * _frame_discounts(mask, part, extents)
    weights[_boxes_around(boxes, extents, weights)] = 0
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


def _frame_discounts(
    mask: NDArray[np.bool_], part: NDArray[np.intp], extents: NDArray[np.intp]
) -> NDArray[np.float64]:
    """What reaches the frame is more often a finger, a fold or the room than writing."""
    frame = np.pad(np.zeros(np.subtract(mask.shape, 2), bool), 1, constant_values=True)
    touches = np.bincount(part, frame[mask]) > 0
    # A busy background falls into many parts that lie close together, along much of the frame.
    merged = spread(mask, max(mask.shape) // 64)
    cluster, _ = parts(merged)
    along_frame = np.bincount(cluster, frame[merged]) > 0.15 * frame.sum()
    room = np.bincount(part, along_frame[cluster[mask[merged]]]) > 0
    mark_apart = (~room & ~touches & (extents >= 0.1 * max(mask.shape))).any()
    return np.select([room & mark_apart, touches], [0, 0.05], 1)


def _boxes_around(
    boxes: NDArray[np.intp], extents: NDArray[np.intp], weights: NDArray[np.float64]
) -> list[int]:
    """The parts that stand clear around another of some size, as a form's box or a sheet's edge does."""
    around = []
    for outer in np.argsort(-weights)[:4].tolist():
        clearance = ((boxes - boxes[outer]) * [1, 1, -1, -1]).min(axis=1)
        sizeable = (extents >= 0.25 * extents[outer]) & (weights > 0.1 * weights[outer])
        if (sizeable & (clearance >= 0.05 * extents[outer])).any():
            around.append(outer)
    return around
