"""How a table's rows become the steps of sequences, or the windows of a series."""

from typing import Annotated, Literal

import msgspec

_Count = Annotated[int, msgspec.Meta(ge=1)]


class Sequences(msgspec.Struct, frozen=True, tag="sequences", forbid_unknown_fields=True):
    """Each example is a sequence: the rows that share the column `id`, a file, or one row."""

    layout: Literal["id", "files", "rows"]
    id: str | None = None


class Pace(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A series has a row every so many `seconds`, or `months`.

    closed: the steps of a week that have none, as ranges. The week begins on Thursday, as 1970 did.
    fills: a row that is absent is taken for a row of gaps.
    strict: every series in training kept to it, so new ones have to.
    zeros: an absent row has a target of 0, and every series goes on to the latest time of any.
    """

    seconds: Annotated[float, msgspec.Meta(ge=1e-6)] = 1.0
    months: Annotated[int, msgspec.Meta(ge=0)] = 0
    closed: tuple[tuple[int, int], ...] = ()
    fills: bool = True
    strict: bool = False
    zeros: bool = False

    def __post_init__(self) -> None:
        edges, steps = [edge for closed in self.closed for edge in closed], round(604_800 / self.seconds)
        if edges and (self.seconds < 1 or edges != sorted(set(edges)) or edges[0] < 0 or edges[-1] > steps):
            raise ValueError("the closed steps are not in order within one week")
        if edges == [0, steps]:
            raise ValueError("every step is closed")


class Ahead(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A feature that is known ahead: a column's value a horizon later, or whether that is one `category`.

    The category "" says whether a number is missing.
    """

    column: str
    category: str | None = None


class Windows(msgspec.Struct, frozen=True, tag="windows", forbid_unknown_fields=True):
    """Each example is `window` rows of a series, and its target the `horizon` values that follow.

    seasons: after how many rows it repeats itself, the shortest first. ahead: the last features.
    least: a series of so many rows is forecast, though it has no whole window.
    """

    window: _Count
    horizon: _Count
    id: str | None = None
    pace: Pace | None = None
    seasons: tuple[_Count, ...] = ()
    ahead: tuple[Ahead, ...] = ()
    least: _Count | None = None
