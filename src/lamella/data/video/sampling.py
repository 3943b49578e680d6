"""Which of a clip's frames are taken, and what a few clips show of them all."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from lamella.data.encoders.video import VideoEncoder
from lamella.data.sources.files import File
from lamella.data.store import Array
from lamella.errors import DataError, FileError
from lamella.labels import counted
from lamella.resources import in_order

# PyAV is imported on first use, so that `from lamella import *` needs no extra.
if TYPE_CHECKING:
    from lamella.data.video.decode import Decoded

MAX_CLIP_BYTES = 1 << 30

_GLANCES, _GLANCES_AT_THE_MIDDLE = 15, 5


def frames_of(file: File, schema: VideoEncoder, threads: int = 1) -> "Decoded":
    """Those that the schema takes."""
    from lamella.data.video.decode import decode

    return decode(file, partial(_chosen, file, schema), schema.shape, threads)


def _chosen(file: File, schema: VideoEncoder, times: Array) -> Array:
    if schema.start >= len(times):
        raise DataError(
            f"{file.name} has {counted(len(times), 'frame')}, and reading starts at frame {schema.start:,}. "
            "Leave it out."
        )
    if schema.step or not schema.frames:
        numbers = np.arange(schema.start, len(times), schema.step or 1)[: schema.frames]
    else:
        first, each = times[schema.start], times[-1] / max(len(times) - 1, 1)
        # The middle of each of equal stretches; a little later, since files round their times.
        middles = first + (np.arange(schema.frames) + 0.5) / schema.frames * (times[-1] + each - first)
        numbers = np.searchsorted(times, middles + each / 10, "right") - 1
    if (size := len(numbers) * math.prod(schema.shape)) > MAX_CLIP_BYTES:
        raise DataError(
            f"{file.name} would give {len(numbers):,} frames, which are {size / 2**30:,.1f} GiB; the limit for a "
            f"clip is {MAX_CLIP_BYTES >> 30} GiB. Cut it into parts, or train on fewer or smaller frames."
        )
    return numbers


class Typical(NamedTuple):
    """The medians of some clips, upright."""

    size: tuple[float, float] = (1, 1)
    frames: int = 1
    rate: float | None = None


def typical(files: Sequence[File], workers: int) -> Typical:
    """Going by those of a few that can be read."""
    clips = _glances(files, _GLANCES, 0, workers)
    if not clips:
        return Typical()
    height, width, frames = np.median(
        [(*clip.pixels.shape[1:3], len(clip.times)) for clip in clips], 0
    ).tolist()
    rates = sorted(clip.rate for clip in clips if clip.rate)
    return Typical((height, width), int(frames), round(rates[len(rates) // 2], 3) if rates else None)


def middle_frames(files: Sequence[File], workers: int) -> tuple[File, ...]:
    """Those of a few clips, as pictures. A first frame may be black."""
    stills = []
    for clip in _glances(files, _GLANCES_AT_THE_MIDDLE, 0.5, workers):
        Image.fromarray(clip.pixels[0]).save(still := io.BytesIO(), "BMP")
        stills.append(File("a frame", opener=partial[IO[bytes]](io.BytesIO, still.getvalue())))
    return tuple(stills)


def _glances(files: Sequence[File], count: int, share: float, workers: int) -> "list[Decoded]":
    from lamella.data.video.decode import decode

    def glance(file: File) -> "Decoded | None":
        with suppress(DataError, FileError):  # Reading them all will name it.
            return decode(file, lambda times: np.array([int(share * len(times))]), None)
        return None

    some = files[:: -(-len(files) // count)]
    return [clip for clip in in_order((partial(glance, file) for file in some), workers) if clip]
