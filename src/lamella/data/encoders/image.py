"""Pictures as input: how they become an array of 8-bit pixels."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

import msgspec

from lamella.data.encoders.base import Bare, Encoded, FileEncoder, Form
from lamella.labels import Label

if TYPE_CHECKING:
    from lamella.data.dataset import Dataset
    from lamella.data.notices import Notices
    from lamella.data.options import Reading
    from lamella.data.sources.origin import Origin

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


class ImageEncoder(FileEncoder, frozen=True, kw_only=True, tag="images", forbid_unknown_fields=True):
    """The size that pictures are brought to, and the factor that a model applies to their pixels.

    With `marks`, new pictures are also brought to the form that the training pictures had.
    white: the value that becomes 255 in pictures of more than 8 bits; by default the most that each can hold.
    deep_colour: `white` applies to 16-bit colour too. Without it, only the high byte of that is read.
    crop: keep a picture's proportions, and take its middle: this share of the shorter side. By default it is stretched.
    bicubic: resize as pretrained networks' pictures were, and decode a JPEG at the smallest scale that will do.
    """

    noun: ClassVar[str] = "pictures"

    height: _Side
    width: _Side
    channels: Annotated[int, msgspec.Meta(ge=1, le=4)]
    scale: float = 1 / 255
    marks: Marks | None = None
    white: Annotated[int, msgspec.Meta(ge=1, le=2**32)] | None = None
    deep_colour: bool | msgspec.UnsetType = msgspec.UNSET
    crop: Annotated[float, msgspec.Meta(ge=0.1, le=1)] | msgspec.UnsetType = msgspec.UNSET
    bicubic: bool | msgspec.UnsetType = msgspec.UNSET

    @property
    def shape(self) -> tuple[int, int, int]:
        """(height, width, channels)."""
        return self.height, self.width, self.channels

    @property
    def picture(self) -> tuple[int, int, int]:
        return self.shape

    @property
    def form(self) -> Form:
        return "images"

    @classmethod
    def claims(cls, origin: "Origin") -> bool:
        from lamella.data.images.formats import are_pictures

        return are_pictures(origin.files)

    @classmethod
    def learn(cls, origin: "Origin", reading: "Reading") -> "tuple[Dataset, Dataset | None]":
        from lamella.data.images.read import learn

        return learn(origin, reading)

    @classmethod
    def assumed(cls, port: Bare) -> Self | None:
        if len(port.shape) == 3 and all(port.shape):
            return cls(height=port.shape[0], width=port.shape[1], channels=port.shape[2])
        side = math.isqrt(port.shape[0])
        return cls(height=side, width=side, channels=1) if port.shape == (side * side,) and side > 1 else None

    def read(self, origin: "Origin", reading: "Reading", classes: Sequence[Label]) -> Encoded:
        from lamella.data.images.read import read_as

        return read_as(self, origin, reading, classes)

    def encode(self, origin: "Origin", reading: "Reading", notices: "Notices") -> Iterator[Encoded]:
        from lamella.data.images.read import encode

        return encode(self, origin, reading, notices)

    def conform(self, data: "Dataset") -> "Dataset":
        from lamella.data.images.pixels import conform

        return conform(data, self)

    def describe(self) -> dict[str, object]:
        example = (
            f"{'grey' if self.channels < 3 else 'colour'} picture, {self.height} high by {self.width} wide"
        )
        return {"example": example, "takes": "mark" if self.marks else "picture", "marks": bool(self.marks)}

    def lines(self, limit: int) -> dict[str, str | None]:
        form = "light, centred drawings on a dark background; new pictures are redrawn to match"
        return {"Form": form if self.marks else "the middle of each, not stretched" if self.crop else None}
