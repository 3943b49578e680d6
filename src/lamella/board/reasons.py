"""An explanation as a page lays it out: as bars, over words, over a picture, or over steps."""

from typing import NamedTuple

import numpy as np

from lamella.charts.pictures import data_url
from lamella.report.page import Card
from lamella.report.wording import amount, percent, signed
from lamella.workflows.explaining.explanation import Explanation

_PICTURE_SIDE = 320


class Part(NamedTuple):
    """A column, a word or a patch. `strength` is its share over the largest, from -1 to 1."""

    name: str
    share: str
    strength: float


class Reasons(NamedTuple):
    """`named` is what the answer is of, if it is a number, and `spread` that of its target."""

    explanation: Explanation
    named: str
    spread: float

    @property
    def lead(self) -> str:
        """How to read the rest."""
        own = self.explanation
        if own.label is None:
            what, ends = self.named, [amount(value, self.spread) for value in (own.base, own.prediction)]
        else:
            what, ends = f"the probability of “{own.label}”", [percent(own.base), percent(own.prediction)]
        return (
            f"What takes {what} from a base of {ends[0]} to {ends[1]}. Orange raises it, and blue lowers it."
        )

    @property
    def bars(self) -> list[Part]:
        """The columns of a row, unless all are text."""
        own = self.explanation
        return [] if own.grid is not None or len(own.words) == len(own.shares) else self._parts(own.bars())

    @property
    def words(self) -> dict[str, list[Part]]:
        """For each column of text, its pieces in order."""
        return {name: self._parts(pieces) for name, pieces in self.explanation.words.items()}

    @property
    def picture(self) -> tuple[str, int, list[Part]] | None:
        """Its data URL, how many patches it has across, and the patches."""
        own = self.explanation
        if own.pixels is None or own.grid is None:
            return None
        pixels = own.pixels
        if pixels.dtype != np.uint8:
            pixels = (pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))
        return data_url(pixels, _PICTURE_SIDE), own.grid.shape[1], self._parts(list(own.shares.items()))

    @property
    def steps(self) -> Card | None:
        """The heat map of a sequence."""
        own = self.explanation
        return Card.of(own.chart(), "full") if own.grid is not None and own.pixels is None else None

    def _parts(self, shares: list[tuple[str, float]]) -> list[Part]:
        most = max((abs(share) for _, share in shares), default=0) or 1
        of_probability = self.explanation.label is not None
        return [Part(name, signed(share, of_probability), round(share / most, 3)) for name, share in shares]
