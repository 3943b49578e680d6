"""Why one example got its answer."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from lamella.labels import Label

if TYPE_CHECKING:
    from lamella.charts import Chart

_BARS = 12


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why one example got its answer: `base` plus the `shares` is the `prediction`.

    Attributes:
        prediction: A number in the target's units, or the probability of the class `label`.
        base: The same for an example of which nothing is known.
        shares: The Shapley values, by column; for a picture, by patch.
        label: The class that is explained, if any.
        values: The row's own values, by column, as text.
        grid: The shares of a picture's patches, (down, across); or of a sequence's steps, (stretches,
            columns).
        steps: The name of each of those stretches.
        pixels: The picture.
        words: For each column of text, its pieces in order, each with its share.
    """

    prediction: float
    base: float
    shares: dict[str, float]
    label: Label | None = None
    values: dict[str, str] = field(default_factory=dict)
    grid: NDArray[Any] | None = field(default=None, repr=False)
    steps: tuple[str, ...] = ()
    pixels: NDArray[Any] | None = field(default=None, repr=False)
    words: dict[str, list[tuple[str, float]]] = field(default_factory=dict)

    def to_mapping(self) -> dict[str, Any]:
        """As plain data, which is valid JSON."""
        more = {"class": self.label, "steps": self.steps or None, "words": self.words or None}
        more["grid"] = None if self.grid is None else self.grid.tolist()
        plain = {"prediction": self.prediction, "base": self.base, "shares": self.shares}
        return plain | {name: value for name, value in more.items() if value is not None}

    def chart(self) -> "Chart":
        """Bars from the base to the prediction; highlighted words; or a heat map of a picture or a sequence."""
        from lamella.charts import shares

        what = "the answer" if self.label is None else f"p({self.label})"
        title = f"Why {what} is {shares.spelled(self.prediction)}"
        legend = f"The base is {shares.spelled(self.base)}. Orange raises {what}, and blue lowers it."
        if self.grid is not None and self.pixels is not None:
            return shares.over_picture(self.pixels, self.grid, title=title, subtitle=legend)
        if self.grid is not None:
            return shares.over_steps(self.steps, list(self.shares), self.grid, title=title, subtitle=legend)
        if self.words and len(self.words) == len(self.shares):
            return shares.highlighted(self.words, title=title, subtitle=legend)
        return shares.waterfall(self.base, self.bars(), self.words, title=title, subtitle=legend)

    def bars(self) -> list[tuple[str, float]]:
        """The columns with their values and shares, the largest first. Past a dozen, the rest are summed."""
        ranked = _by_size(self.shares.items())
        shown, rest = (ranked, []) if len(ranked) <= _BARS + 1 else (ranked[:_BARS], ranked[_BARS:])
        bars = [
            (f"{name} = {self.values[name]}" if name in self.values else name, share) for name, share in shown
        ]
        if rest:
            bars.append((f"({len(rest):,} other columns)", sum(share for _, share in rest)))
        return bars

    def strongest(self, count: int, only_words: bool = False) -> list[tuple[str, float]]:
        """The columns and words with the largest shares, the largest first.

        Args:
            count: The most to give.
            only_words: Leave out the columns.
        """
        parts = [(word.strip(), share) for pieces in self.words.values() for word, share in pieces]
        if not only_words:
            parts = [(f"“{word}”", share) for word, share in parts]
            parts += [pair for pair in self.shares.items() if pair[0] not in self.words]
        return [pair for pair in _by_size(parts)[:count] if pair[1]]


def _by_size(shares: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    return sorted(shares, key=lambda pair: -abs(pair[1]))
