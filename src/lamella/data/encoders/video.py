"""Clips as input: which of their frames are read, and how those become 8-bit pixels."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar

import msgspec

from lamella.data.encoders.base import Encoded, FileEncoder, Form
from lamella.data.encoders.image import MAX_SIDE
from lamella.labels import Label, counted

if TYPE_CHECKING:
    from lamella.data.dataset import Dataset
    from lamella.data.notices import Notices
    from lamella.data.options import Reading
    from lamella.data.sources.origin import Origin

MAX_FRAMES = 10_000_000
NO_BACKBONE = "A backbone answers for a whole clip, not for each frame. Leave out --backbone (backbone=)."

_Side = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIDE)]
_Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_FRAMES)]


class VideoEncoder(FileEncoder, frozen=True, kw_only=True, tag="video", forbid_unknown_fields=True):
    """The frames that are taken from a clip, the size that they are stretched to, and the factor for their pixels.

    start: the first frame that may be taken, from 0.
    frames, step: every `step`th frame, up to so many; or without a step, so many at even times up to the end.
    each_frame: there is a label, and an answer, for each frame.
    rate: the frames in a second of a typical training clip.
    """

    noun: ClassVar[str] = "clips"

    height: _Side
    width: _Side
    channels: Annotated[int, msgspec.Meta(ge=1, le=3)] = 3
    scale: float = 1 / 255
    start: Annotated[int, msgspec.Meta(ge=0, le=MAX_FRAMES)] = 0
    frames: _Count | None = None
    step: _Count | None = None
    each_frame: bool = False
    rate: Annotated[float, msgspec.Meta(gt=0)] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """A frame's (height, width, channels)."""
        return self.height, self.width, self.channels

    @property
    def form(self) -> Form:
        return "clips"

    @classmethod
    def claims(cls, origin: "Origin") -> bool:
        from lamella.data.video.formats import are_clips

        return are_clips(origin.files)

    @classmethod
    def learn(cls, origin: "Origin", reading: "Reading") -> "tuple[Dataset, Dataset | None]":
        from lamella.data.video.read import learn

        return learn(origin, reading)

    def read(self, origin: "Origin", reading: "Reading", classes: Sequence[Label]) -> Encoded:
        from lamella.data.video.read import read_as

        return read_as(self, origin, reading, classes)

    def encode(self, origin: "Origin", reading: "Reading", notices: "Notices") -> Iterator[Encoded]:
        from lamella.data.video.read import encode

        return encode(self, origin, reading, notices)

    def conform(self, data: "Dataset") -> "Dataset":
        from lamella.data.video.read import conform

        return conform(data, self)

    def describe(self) -> dict[str, object]:
        example = f"{'grey' if self.channels < 3 else 'colour'} clip, {self.height} high by {self.width} wide"
        chosen = {"start": self.start, "frames": self.frames, "step": self.step}
        return {"example": example, "takes": "clip", **chosen, "each_frame": self.each_frame}

    def lines(self, limit: int) -> dict[str, str | None]:
        if self.step is None and self.frames:
            parts = [f"{counted(self.frames, 'frame')}, evenly spread over each clip"]
        else:
            parts = [f"one in {self.step:,}" if self.step and self.step > 1 else "all"]
            parts += [f"up to {self.frames:,}"] if self.frames else []
        parts += [f"from frame {self.start:,}"] if self.start else []
        return {"Frames": ", ".join([*parts, "each with a label"] if self.each_frame else parts)}
