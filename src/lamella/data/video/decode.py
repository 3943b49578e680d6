"""One clip's frames: when each is shown, and the pixels of some, upright. No others are decoded than need be."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lamella.data.sources.files import File
from lamella.data.store import Array
from lamella.data.video.formats import DEMUXERS, is_cut
from lamella.errors import DataError, require

if TYPE_CHECKING:
    import av
    from av.container import InputContainer
else:
    av = require("av", "video", "Reading video")

MAX_PIXELS = 8192 * 8192

Shape = tuple[int, int, int]
Choose = Callable[[Array], Array]
"""From the seconds at which a clip's frames are shown, the numbers of those to take, in rising order."""

_WITH_EXACT_TIMES = ("mov", "matroska")
_USUAL_RATE = 25
# Before version 19, which dropped this option, PyAV refused a clip whose title is not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class Decoded(NamedTuple):
    """(frames, height, width, channels) `pixels` of the frames with these `numbers`; and all frames' `times`."""

    pixels: Array
    numbers: Array
    times: Array

    @property
    def rate(self) -> float | None:
        """The frames in a second."""
        return (len(self.times) - 1) / float(self.times[-1]) if self.times[-1] > 0 else None


class _Index(NamedTuple):
    """What the packets say, in the order of the file. A frame that the file's edits leave out is not `shown`."""

    stamps: Array
    keys: Array
    shown: Array


class _MisledError(Exception):
    """The packets did not give the frames that they promised."""


def decode(file: File, choose: Choose, shape: Shape | None, threads: int = 1) -> Decoded:
    """The chosen frames, stretched to a (height, width, channels).

    Without a shape it is a glance: they are in colour at their own size, and the count of all may be an estimate.
    """
    file = file.at_hand()
    with _opened(file, 1) as (container, stream):
        packets = [(p.pts, p.is_keyframe, not p.is_discard) for p in container.demux(stream) if p.size]
        stamps, keys, shown = np.array(packets, float).reshape(-1, 3).T
        index = _Index(stamps, keys > 0, shown > 0)
        exact = container.format.name.startswith(_WITH_EXACT_TIMES) and not np.isnan(stamps).any()
        tick, rate = float(stream.time_base or 0), float(stream.guessed_rate or _USUAL_RATE)
    if not (count := int(index.shown.sum())):
        raise _no_picture(file)
    times = np.arange(count) / rate
    if exact and len(order := np.unique(index.stamps[index.shown])) == count:
        numbers = choose(times := (order - order[0]) * tick)
        with _opened(file, threads) as opened, suppress(_MisledError, av.FFmpegError):
            frames = _by_stamp(*opened, index, order[numbers])
            return Decoded(_pixels(frames, len(numbers), shape), numbers, times)
    # Only decoding it all tells how many frames there are. Nearly always each packet holds one.
    for _ in range(2):
        numbers, found = choose(times), [0]
        with _opened(file, threads) as opened, suppress(_MisledError):
            frames = _by_number(file, *opened, numbers, found)
            pixels = _pixels(frames if shape else islice(frames, len(numbers)), len(numbers), shape)
            if found[0] == len(times) or not shape:
                return Decoded(pixels, numbers, times)
        if not found[0]:
            raise _no_picture(file)
        times = np.arange(found[0]) / rate
    raise _damaged(file, "its frames cannot be counted")


@contextmanager
def _opened(file: File, threads: int) -> "Iterator[tuple[InputContainer, av.VideoStream]]":
    """FFmpeg gets the open file, and no protocol by which it could reach another."""
    limits = {"format_whitelist": DEMUXERS, "protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}
    with file.opened() as source:
        if not source.read(1):
            raise DataError(f"{file.name} is empty. Copy or download it again.")
        if is_cut(source):
            raise DataError(f"{file.name} is cut short. Copy or download it again, or leave it out.")
        source.seek(0)
        try:
            container = av.open(source, "r", options=limits, **_ANY_TAGS)
        except av.FFmpegError as error:
            raise DataError(
                f"{file.name} is no clip that can be read: it is damaged, cut short, or of another format, such as "
                "a playlist. Save it as MP4, or leave it out."
            ) from error
        with container:
            cover = av.stream.Disposition.attached_pic
            streams = [own for own in container.streams.video if not own.disposition & cover]
            if not streams:
                raise _no_picture(file)
            stream = best if (best := container.streams.best("video")) in streams else streams[0]
            assert isinstance(stream, av.VideoStream)
            if stream.codec_context is None:
                raise DataError(f"{file.name} is in a codec that cannot be read. Save it as H.264 in MP4.")
            stream.codec_context.thread_count, stream.codec_context.thread_type = threads, "AUTO"
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            try:
                yield container, stream
            except av.FFmpegError as error:
                raise _damaged(file, str(error.strerror)) from error


def _by_stamp(
    container: "InputContainer", stream: av.VideoStream, index: _Index, wanted: Array
) -> Iterator[av.VideoFrame]:
    """The frames with these stamps. Each needs the packets from the last key frame that is shown no later."""
    order, keys = np.argsort(index.stamps), np.flatnonzero(index.keys)
    ends = order[np.searchsorted(index.stamps[order], wanted)]
    starts = np.append(0, keys)[np.searchsorted(index.stamps[keys], wanted, "right")]
    needed = np.zeros(ends.max() + 2, bool)
    for start, end in dict(zip(starts.tolist(), np.maximum.accumulate(ends).tolist(), strict=True)).items():
        needed[start : end + 1] = True
    codec, stamps, done = stream.codec_context, set(wanted.tolist()), 0
    skips = codec.name == "h264"  # In others, a frame that is marked as no reference may yet be one.
    for at, packet in zip(
        range(len(needed) - 1), (p for p in container.demux(stream) if p.size), strict=False
    ):
        if not needed[at]:
            continue
        codec.skip_frame = "NONREF" if skips and packet.pts not in stamps else "DEFAULT"
        frames = codec.decode(packet)
        if not needed[at + 1]:
            frames += codec.decode(None)
            codec.flush_buffers()
        for frame in frames:
            if frame.is_corrupt:
                raise _MisledError
            while done < len(wanted) and frame.pts == wanted[done]:
                done += 1
                yield frame
    if done < len(wanted):
        raise _MisledError


def _by_number(
    file: File, container: "InputContainer", stream: av.VideoStream, wanted: Array, found: list[int]
) -> Iterator[av.VideoFrame]:
    """The frames with these numbers. All are counted, in `found`. A broadcast may begin between key frames."""
    done, begun = 0, False
    for packet in container.demux(stream):
        begun = begun or packet.is_keyframe
        for frame in stream.decode(packet) if begun else ():
            if frame.is_corrupt:
                raise _damaged(file, f"at frame {found[0]:,}")
            while done < len(wanted) and found[0] == wanted[done]:
                done += 1
                yield frame
            found[0] += 1
    if done < len(wanted):
        raise _MisledError


def _pixels(frames: Iterator[av.VideoFrame], count: int, shape: Shape | None) -> Array:
    """A phone stores its frames as the sensor lay, with the angle by which to turn them."""
    first, reformatter = next(frames), av.video.reformatter.VideoReformatter()
    turns = round(first.rotation / 90) % 4
    shape = shape or ((first.width, first.height, 3) if turns % 2 else (first.height, first.width, 3))
    pixels, form = np.empty((count, *shape), np.uint8), "rgb24" if shape[2] == 3 else "gray"
    stored = np.rot90(pixels, -turns, (1, 2))
    height, width = stored.shape[1:3]
    for frame, place in zip(chain([first], frames), stored, strict=True):
        place[:] = (
            reformatter.reformat(frame, width, height, form, threads=1).to_ndarray().reshape(place.shape)
        )
    return pixels


def _no_picture(file: File) -> DataError:
    return DataError(f"{file.name} has no picture in it. Leave it out.")


def _damaged(file: File, how: str) -> DataError:
    return DataError(
        f"{file.name} is damaged or cut short ({how}). Copy or download it again, or leave it out."
    )
