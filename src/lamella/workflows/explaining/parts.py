"""The parts of one example, and what stands in for those that are left out."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.workflows.explaining.shapley import Mask, Places

_PATCHES_A_SIDE, _PATCHES_OF_A_CLIP = 7, 4
_MOST_SPANS, _MOST_CELLS = 30, 64


class Parts(NamedTuple):
    """An array, cut into parts.

    x: the example.
    owners: which part each value is of, in a shape that broadcasts to that of `x`.
    backgrounds: (backgrounds, ...) each broadcasts likewise, and gives the values of a part that is absent.
    grid: the parts' own shape. edges: for each of its axes that cuts one of `x` into stretches, where it does.
    """

    x: NDArray[Any]
    owners: Places
    backgrounds: NDArray[Any]
    grid: tuple[int, ...]
    edges: tuple[Places, ...] = ()

    @classmethod
    def of_row(cls, x: NDArray[Any], columns: Places, typical: NDArray[Any]) -> "Parts":
        """Each of the user's columns is a part. `columns` has that of each feature."""
        return cls(x.astype(typical.dtype).ravel(), columns, typical, (int(columns.max(initial=-1)) + 1,))

    @classmethod
    def of_sequence(cls, x: NDArray[Any], columns: Places, typical: NDArray[Any], each_step: bool) -> "Parts":
        """Each column's values over a stretch of steps are a part."""
        x, width = x.astype(typical.dtype).reshape(-1, len(columns)), int(columns.max()) + 1
        edges, spans = _stretches(
            len(x), len(x) if each_step else min(max(_MOST_CELLS // width, 1), _MOST_SPANS)
        )
        return cls(x, spans[:, None] * width + columns, typical[:, None], (len(edges) - 1, width), (edges,))

    @classmethod
    def of_picture(cls, x: NDArray[Any], patches: int = _PATCHES_A_SIDE) -> "Parts":
        """Patches, which give way to the picture's median colour: the ground, if it is a drawing."""
        (tops, down), (lefts, across) = (_stretches(size, patches) for size in x.shape[:2])
        grid, ground = (len(tops) - 1, len(lefts) - 1), np.median(x, axis=(0, 1)).astype(x.dtype)
        return cls(
            x, (down[:, None] * grid[1] + across)[..., None], ground[None, None, None], grid, (tops, lefts)
        )

    @classmethod
    def of_clip(cls, x: NDArray[Any]) -> "Parts":
        """Fewer patches, since each copy has many frames to run. A patch is there in all frames or in none."""
        still = cls.of_picture(x[len(x) // 2], _PATCHES_OF_A_CLIP)
        return still._replace(x=x, owners=still.owners[None], backgrounds=still.backgrounds[None])

    def differs(self) -> Mask:
        """(backgrounds, parts) where the example is not as the background."""
        same = (self.x == self.backgrounds) | ((self.x != self.x) & (self.backgrounds != self.backgrounds))
        backgrounds, places = np.nonzero(~same.reshape(len(same), self.x.size))
        found = np.zeros((len(same), np.prod(self.grid)), bool)
        found[backgrounds, np.broadcast_to(self.owners, self.x.shape).ravel()[places]] = True
        return found

    def mixed(self, backgrounds: Places, present: Mask) -> NDArray[Any]:
        """(n, ...) examples that have the parts that are `present`, and a background's values elsewhere."""
        return np.where(present.take(self.owners, 1), self.x, self.backgrounds.take(backgrounds, 0))

    def ranges(self, axis: int) -> list[str]:
        """The stretches of an axis, by their first and last places."""
        pairs = itertools.pairwise(self.edges[axis].tolist())
        return [str(start) if stop == start + 1 else f"{start}-{stop - 1}" for start, stop in pairs]


def _stretches(size: int, most: int) -> tuple[Places, Places]:
    """Their edges, and the stretch that each place is in."""
    edges = np.arange((count := min(size, most)) + 1) * size // count
    return edges, np.repeat(np.arange(count), np.diff(edges))
