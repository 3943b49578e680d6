"""How pictures become an array of 8-bit pixels."""

from typing import Annotated

import msgspec

MAX_SIDE = 4096

_Side = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIDE)]
_Share = Annotated[float, msgspec.Meta(gt=0, le=1)]


class Marks(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The form of pictures that are light, centred strokes on a dark ground, as MNIST's digits are.

    extent: a mark's longer side, as a share of the picture's.
    stroke: a stroke's width, as a share of the mark's longer side.
    centre: where a mark's weight lies, as shares of the height and the width.
    """

    extent: _Share
    stroke: _Share
    centre: tuple[_Share, _Share]


class ImageSchema(msgspec.Struct, frozen=True, kw_only=True, tag="images", forbid_unknown_fields=True):
    """The size that pictures are brought to, and the factor that a model applies to their pixels.

    With `marks`, new pictures are also brought to the form that the training pictures had.
    white: the value that becomes 255 in pictures of more than 8 bits; by default the most that each can hold.
    """

    height: _Side
    width: _Side
    channels: Annotated[int, msgspec.Meta(ge=1, le=4)]
    scale: float = 1 / 255
    marks: Marks | None = None
    white: Annotated[int, msgspec.Meta(ge=1, le=2**32)] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """(height, width, channels)."""
        return self.height, self.width, self.channels
