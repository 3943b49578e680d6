"""From a picture file to an upright picture of 8-bit pixels."""

import io
import struct
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import IO, TypeVar

from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from lamella.data.images.deep import deep_values, eight_bit, peak
from lamella.data.images.mending import JPEG, mended
from lamella.data.sources.files import File
from lamella.errors import DataError, LamellaError, require
from lamella.forking import ProcessLock

T = TypeVar("T")

MAX_PIXELS = 80_000_000
MAX_PHOTO_PIXELS = 250_000_000  # Of JPEG and HEIC, which phones write. Their sides are at least halved.

# Pillow knows many more, but some are seldom pictures (HDF5) and one runs a program (EPS).
_FORMATS = ("PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "TGA")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_BROKEN = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, struct.error)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_one_large_photo = ProcessLock()  # Decoding one can take a gigabyte.


class UnreadablePictureError(DataError):
    """A file is broken, too large, or no picture."""


def upright_size(file: File) -> tuple[int, int]:
    """(height, width) as the picture is shown."""

    def size(image: Image.Image, _: IO[bytes]) -> tuple[int, int]:
        # For a TIFF, Pillow has already turned the size.
        return (
            image.size if image.format != "TIFF" and _orientation(image) > 4 else (image.height, image.width)
        )

    return _read(file, size)


def deep_peak(file: File) -> float | None:
    """The greatest value in a picture of more than 8 bits, or None for any other."""
    values = _read(file, lambda image, stream: deep_values(image, stream, True))
    return None if values is None else peak(values)


def decode(file: File, at_least: int, white: int | None, deep_colour: bool) -> Image.Image:
    """The first frame, upright, in mode L, RGB or RGBA. A photo may shrink, to sides of `at_least` pixels."""

    def pixels(image: Image.Image, stream: IO[bytes]) -> Image.Image:
        side = min(at_least, min(image.size) // 2) if _is_large(image) else at_least
        image.draft(None, (side, side))
        if (values := deep_values(image, stream, deep_colour)) is not None:
            plain = eight_bit(values, white, image.info.get("transparency"), file.name)
        else:
            plain = image.reduce(min(image.size) // side) if _is_large(image) else image
            plain = plain.convert(
                "RGBA" if image.has_transparency_data else "L" if image.mode in "1L" else "RGB"
            )
        # Only now, since Pillow turns a TIFF as it loads it, and then forgets the tag.
        turn = _orientation(image)
        return plain.transpose(_TURNS[turn]) if turn > 1 else plain

    return _read(file, pixels)


def opaque(image: Image.Image) -> Image.Image:
    """On white, as viewers show it; on black where all that is drawn is itself near white."""
    if image.mode != "RGBA":
        return image
    alpha = image.getchannel("A")
    levels = image.convert("L").histogram(alpha)
    ground = Image.new("RGB", image.size, "black" if any(levels) and not any(levels[:200]) else "white")
    ground.paste(image, mask=alpha)
    return ground


def _read(file: File, use: Callable[[Image.Image, IO[bytes]], T]) -> T:
    def attempt(stream: IO[bytes], exif: bytes = b"") -> T:
        with _opened(stream, file.name) as image, _one_large_photo() if _is_large(image) else nullcontext():
            if exif:
                image.info["exif"] = exif
            return use(image, stream)

    with file.opened() as stream:
        try:
            return attempt(stream)
        except LamellaError:
            raise
        except _BROKEN as error:
            cause = error
        try:
            stream.seek(0)
            if again := mended(stream.read()):
                return attempt(io.BytesIO(again[0]), again[1])
        except LamellaError:
            raise
        except _BROKEN:
            pass
    if isinstance(cause, UnidentifiedImageError):
        said = f"{file.name} is not a picture, or it is broken."
    else:
        said = f"The picture {file.name} is broken ({cause})."
    raise UnreadablePictureError(f"{said} Replace it or remove it.") from cause


def _opened(stream: IO[bytes], name: str) -> Image.Image:
    """Photos go straight to their own readers, since `Image.open` refuses those of 180 million pixels."""
    start, limit = stream.read(32), MAX_PHOTO_PIXELS
    stream.seek(0)
    with suppress(Image.DecompressionBombError):
        if start.startswith(JPEG):
            image: Image.Image = JpegImageFile(stream)
        elif start[4:8] == b"ftyp" and start[8:12] in _HEIC_BRANDS and b"avif" not in start:
            image = require("pillow_heif", "heic", f"Reading the HEIC photo {name}").HeifImageFile(stream)
        else:
            limit = MAX_PIXELS
            image = Image.open(stream, formats=_FORMATS)
        if image.width * image.height <= limit:
            return image
    raise UnreadablePictureError(
        f"{name} is too large: the limit is {limit // 10**6} million pixels. Scale it down."
    )


def _is_large(image: Image.Image) -> bool:
    return image.width * image.height > MAX_PIXELS


def _orientation(image: Image.Image) -> int:
    """EXIF's number for it. A picture whose EXIF cannot be read is taken as it lies, as viewers take it."""
    with suppress(*_BROKEN):
        if (turn := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
            return int(turn)
    return 1
