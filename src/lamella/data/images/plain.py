"""Small PNG files that hold just their pixels. For these, Pillow's own work takes longer than the decoding."""

import struct
from contextlib import suppress

from lamella.data.images.marks import Pixels
from lamella.data.sources.files import File

_MOST_BYTES = 1 << 16
_START = struct.Struct(">16sIIBBxxB")
_SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_CHANNELS = {0: 1, 2: 3}  # By the colour type.
_HARMLESS = {
    b"IHDR",
    b"IDAT",
    b"IEND",
    b"pHYs",
}  # Others may turn it, make it transparent or have libpng warn.


def plain_pixels(file: File, height: int, width: int, most_channels: int) -> Pixels | None:
    """(height, width, 1 or 3) pixels if it is such a file of this size, or else None."""
    if file.slow or not _START.size <= (file.size or 0) <= _MOST_BYTES or file.suffix != ".png":
        return None
    with file.opened() as stream:
        content = stream.read(_MOST_BYTES)
    *facts, colour, is_interlaced = _START.unpack_from(content.ljust(_START.size))
    channels = _CHANNELS.get(colour, most_channels + 1)
    if (
        facts != [_SIGNATURE, width, height, 8]
        or channels > most_channels
        or is_interlaced
        or not _is_bare(content)
    ):
        return None
    import imagecodecs

    with suppress(imagecodecs.PngError):  # The general reader says what is wrong.
        pixels: Pixels = imagecodecs.png_decode(content)
        return pixels.reshape(height, width, channels)
    return None


def _is_bare(content: bytes) -> bool:
    at = 8
    while content[at + 4 : at + 8] in _HARMLESS:
        at += 12 + int.from_bytes(content[at : at + 4])
    return at == len(content)
