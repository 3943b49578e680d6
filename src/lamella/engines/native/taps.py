"""An image's pixels, in groups whose windows have the same taps inside the input. See native/kernels/windows.h."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from lamella.engines.native.patches import Offsets, Pair, grid_of


class Axis(NamedTuple):
    """Result i of `results` takes tap t from the input at i * stride + t * dilation - before, if within `extent`.

    Going `backward`, each input collects from the results that it went into.
    """

    extent: int
    results: int
    taps: int
    stride: int
    dilation: int
    before: int
    backward: bool = False


class Groups(NamedTuple):
    """The kernels' tables, in pixels: each group's sizes, and then the groups' pixels and taps end to end."""

    groups: Offsets
    sources: Offsets
    targets: Offsets
    taps: Offsets


@functools.lru_cache(64)
def groups_of(down: Axis, across: Axis, band: Pair) -> Groups:
    """The groups of a band of an image: its first row, and how many rows it has."""
    read, written = (across.results, across.extent) if across.backward else (across.extent, across.results)
    found: list[list[Offsets]] = []
    for rows, columns in itertools.product(_runs(down, *band), _runs(across, 0, written)):
        found.append(
            [
                grid_of(a * width, b)
                for a, b, width in zip(rows, columns, (read, written, read, across.taps), strict=True)
            ]
        )
    sources, targets, shifts, taps = (np.concatenate(part) for part in zip(*found, strict=True))
    return Groups(
        np.array([(len(group[0]), len(group[2])) for group in found]),
        sources,
        targets,
        np.stack([shifts, taps], -1),
    )


def _runs(axis: Axis, first: int, count: int) -> list[tuple[Offsets, ...]]:
    """For each set of taps: where its pixels are read from and written, how far on each tap reads, and the taps."""
    reach = np.arange(axis.taps) * axis.dilation
    if axis.backward:
        sources = (np.arange(axis.extent) + axis.before) // axis.stride
        reads, between = np.divmod(np.arange(axis.extent)[:, None] + axis.before - reach, axis.stride)
        inside = (between == 0) & (reads >= 0) & (reads < axis.results)
    else:
        sources = np.arange(axis.results) * axis.stride - axis.before
        reads = sources[:, None] + reach
        inside = (reads >= 0) & (reads < axis.extent)
    kinds = inside.argmax(1) * (axis.taps + 1) + inside.sum(1)
    kinds, runs = kinds[first : first + count], []
    for kind in set(kinds.tolist()):
        targets = first + np.flatnonzero(kinds == kind)
        taps = np.flatnonzero(inside[targets[0]])
        runs.append((sources[targets], targets, reads[targets[0], taps] - sources[targets[0]], taps))
    return sorted(runs, key=lambda run: run[1][0])
