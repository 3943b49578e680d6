"""From a picture file to an upright picture of 8-bit pixels."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lamella.data.sources.files import File
from lamella.errors import DataError, LamellaError, require

MAX_PIXELS = 80_000_000

_STRAY_PIXELS = 0.01

# Pillow knows many more, but some are seldom pictures (HDF5) and one runs a program (EPS).
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "TGA")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def upright_size(file: File) -> tuple[int, int]:
    """(height, width) as the picture is shown."""
    with _opened(file) as image:
        # For a TIFF, Pillow has already turned the size.
        sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return image.size if sideways else (image.height, image.width)


def deep_peak(file: File) -> float | None:
    """The greatest value in a grey picture of more than 8 bits, or None for any other."""
    with _opened(file) as image:
        return float(np.nan_to_num(np.asarray(image)).max()) if _is_deep(image) else None


def decode(file: File, at_least: int, white: int | None) -> Image.Image:
    """The first frame, upright, in mode L, RGB or RGBA. A JPEG may shrink, to sides of `at_least` pixels."""
    with _opened(file) as image:
        image.draft(None, (at_least, at_least))
        ImageOps.exif_transpose(image, in_place=True)
        if _is_deep(image):
            return _eight_bit(image, white or (1 if image.mode == "F" else 65535), file)
        return image.convert("RGBA" if image.has_transparency_data else "L" if image.mode in "1L" else "RGB")


def opaque(image: Image.Image) -> Image.Image:
    """On white, as viewers show it; on black where all that is drawn is itself near white."""
    if image.mode != "RGBA":
        return image
    alpha = image.getchannel("A")
    levels = image.convert("L").histogram(alpha)
    ground = Image.new("RGB", image.size, "black" if any(levels) and not any(levels[:200]) else "white")
    ground.paste(image, mask=alpha)
    return ground


@contextmanager
def _opened(file: File) -> Iterator[Image.Image]:
    path = file.name
    too_large = f"{path} is too large: the limit is {MAX_PIXELS // 10**6} million pixels. Scale it down."
    with file.opened() as stream:
        formats: tuple[str, ...] = _FORMATS
        start = stream.read(32)
        stream.seek(0)
        if start[4:8] == b"ftyp" and start[8:12] in _HEIC_BRANDS and b"avif" not in start:
            require("pillow_heif", "heic", f"Reading the HEIC photo {path}").register_heif_opener()
            formats = ("HEIF",)
        try:
            with Image.open(stream, formats=formats) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise DataError(too_large)
                yield image
        except LamellaError:
            raise
        except Image.DecompressionBombError as error:
            raise DataError(too_large) from error
        except UnidentifiedImageError as error:
            raise DataError(f"{path} is not a picture, or it is broken. Replace it or remove it.") from error
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error) as error:
            raise DataError(f"The picture {path} is broken ({error}). Replace it or remove it.") from error


def _is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _eight_bit(image: Image.Image, white: int, file: File) -> Image.Image:
    """Pillow's own conversion clips deep grey at 255, which turns nearly all of it white."""
    values = np.asarray(image)
    if np.isnan(values).any() or np.mean((values < 0) | (values > white)) > _STRAY_PIXELS:
        raise DataError(
            f"The values in {file.name} span {values.min()} to {values.max()}, and must lie from 0 to {white:,}. "
            "Save all the pictures at one depth."
        )
    grey = Image.fromarray((values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8))
    if "transparency" not in image.info:
        return grey
    return Image.merge(
        "RGBA", [grey] * 3 + [Image.fromarray(values != image.info["transparency"]).convert("L")]
    )
