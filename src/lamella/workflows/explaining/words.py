"""The words of one example's texts, which can be left out."""

from collections.abc import Sequence

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.encoders.base import Encoder
from lamella.data.text.inputs import text_input
from lamella.data.text.words import places
from lamella.workflows.explaining.shapley import Mask, Reals

_MOST_PIECES, _FEW_PIECES = 200, 24


class Words:
    """Each word is a part. In a long text, a few words in a row are, and sooner if it is to be `rough`.

    count: how many parts there are. size: how many characters.
    """

    def __init__(self, schema: Encoder, texts: Sequence[str], rough: bool = False) -> None:
        self._schema, self._texts, self.count, self.size = schema, texts, 0, sum(map(len, texts))
        self._starts: list[list[int]] = []
        self._owners = []
        for text in texts:
            starts = [start for start, _ in places(text)]
            starts = starts[:: -(-len(starts) // (_FEW_PIECES if rough else _MOST_PIECES)) or 1]
            # A piece takes the spaces that follow it along, and the first takes those before it too.
            pieces = np.maximum(np.searchsorted(starts, np.arange(len(text)), "right") - 1, 0)
            self._starts.append(starts)
            self._owners.append(self.count + pieces)
            self.count += len(starts)

    def mixed(self, present: Mask) -> Dataset:
        """The network's input for (n,) copies, with spaces in the place of the pieces that are not `present`."""
        found = []
        for text, starts, owners in zip(self._texts, self._starts, self._owners, strict=True):
            if not starts:
                found.append([text] * len(present))
                continue
            points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
            mixed = np.where(present.take(owners, 1), points, np.uint32(ord(" ")))
            found.append(mixed.view(f"U{len(text)}").ravel().tolist())
        return text_input(self._schema, found)

    def with_shares(self, shares: Reals) -> dict[str, list[tuple[str, float]]]:
        """For each column, its pieces as they were written, each with its share."""
        left, found = iter(shares.tolist()), []
        for text, starts in zip(self._texts, self._starts, strict=True):
            edges = [0, *starts[1:], len(text)]
            found.append([(text[edges[at] : edges[at + 1]], next(left)) for at in range(len(starts))])
        return dict(zip(self._schema.prose_names, found, strict=True))
