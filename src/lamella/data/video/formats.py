"""Which files are clips, without loading a decoder, and whether one is as long as it says."""

import os
import struct
from collections.abc import Sequence
from typing import IO

from lamella.data.images.formats import SUFFIXES as OF_PICTURES
from lamella.data.sources.files import File
from lamella.data.sources.folder import Wanted

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".mxf", ".y4m"}
)
DEMUXERS = "mov,matroska,avi,asf,flv,ogg,mpeg,mpegvideo,mpegts,mxf,yuv4mpegpipe,h264,hevc"
"""FFmpeg's names for those formats. Playlists, which name other files and URLs, are not among them."""

_FILES_LOOKED_AT = 1000
_TRANSPORT_PACKET = 188
_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def is_clip(file: File) -> bool:
    """By its suffix. Time series are called .ts too, so such a file must start as a transport stream does."""
    if file.suffix != ".ts" or file.slow:
        return file.suffix in SUFFIXES
    return file.start()[::_TRANSPORT_PACKET].startswith(b"GGG")


def are_clips(files: Sequence[File]) -> bool:
    """A clip may come with its labels and its subtitles. A phone's photograph may come with a clip."""
    visible = [file for file in files if file.visible]
    named = [file for file in visible if file.suffix in SUFFIXES]
    unsure = [file for file in visible if file.suffix == ".ts"]
    stride = len(unsure) // _FILES_LOOKED_AT + 1
    clips = len(named) + stride * sum(map(is_clip, unsure[::stride]))
    return 3 * clips >= len(visible) and clips > sum(file.suffix in OF_PICTURES for file in visible)


CLIPS = Wanted("clips", is_clip, "MP4, MOV or AVI", SUFFIXES)


def is_cut(stream: IO[bytes]) -> bool:
    """Whether an MP4, AVI or Matroska file ends before its parts do. A decoder would take it for a shorter clip."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    start = stream.read(128).ljust(128, b"\0")
    if start[4:8] in _FIRST_BOXES:
        return _has_cut_box(stream, size)
    if start.startswith(b"RIFF"):  # A writer that cannot seek leaves all bits set, here and below.
        return size < 8 + int.from_bytes(start[4:8], "little") < 1 << 32
    if start.startswith(_MATROSKA) and (at := start.find(_SEGMENT, 0, 100) + 4) > 4:
        width = 9 - start[at].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(start[at : at + width]) & unknown
        return length != unknown and size < at + width + length
    return False


def _has_cut_box(stream: IO[bytes], size: int) -> bool:
    at = 0
    while at + 8 <= size:
        stream.seek(at)
        length, kind, long = struct.unpack(">I4sQ", stream.read(16).ljust(16, b"\0"))
        length = long if length == 1 else length
        if length < 8:  # It runs to the end.
            return False
        if (at := at + length) > size:  # Cameras append data of their own, which is no box.
            return kind in (b"mdat", b"moov", b"moof")
    return False
