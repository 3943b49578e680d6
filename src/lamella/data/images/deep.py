"""Pictures of more than 8 bits. Pillow keeps those that are grey, and drops the low byte of colour."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from lamella.errors import DataError

_STRAY_PIXELS = 0.01
_FULL = 65535


def deep_values(image: Image.Image, stream: IO[bytes], colour: bool) -> NDArray[Any] | None:
    """Grey as (height, width); with `colour`, that as (height, width, 3 or 4) too. None for 8 bits."""
    if image.mode == "F" or image.mode.startswith("I"):
        return np.asarray(image)
    if not (colour and image.mode in ("RGB", "RGBA") and _has_16_bits(image, stream)):
        return None
    stream.seek(0)
    content = stream.read()
    if image.format == "PPM":
        start, count = image.tile[0][2], 3 * image.height * image.width  # type: ignore[attr-defined]
        return np.frombuffer(content, ">u2", count, start).reshape(image.height, image.width, 3)
    import imagecodecs

    codec = {"PNG": "png", "TIFF": "tiff", "JPEG2000": "jpeg2k"}[str(image.format)]
    values: NDArray[Any] = getattr(imagecodecs, f"{codec}_decode")(content)
    if image.format != "TIFF":
        return values[..., [0, 0, 0, 1]] if values.shape[2] == 2 else values
    planar = image.getexif().get(ExifTags.Base.PlanarConfiguration) == 2
    return (np.moveaxis(values, 0, 2) if planar else values)[..., : len(image.mode)]


def _has_16_bits(image: Any, stream: IO[bytes]) -> bool:
    if image.format == "PNG":
        return bool(image.tile[0][3].endswith(";16B"))
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    if (
        image.format == "PPM"
    ):  # Pillow scales by the range that the file states, which is right for any other.
        return bool(image.tile[0][0] == "ppm" and image.tile[0][3][-1] == _FULL)
    if image.format == "JPEG2000":  # The depth, less one, lies 42 bytes into the code stream.
        stream.seek(0)
        return stream.read().partition(b"\xff\x4f\xff\x51")[2][38:39] == b"\x0f"
    return False


def peak(values: NDArray[Any]) -> float:
    """The greatest of them, opacity apart."""
    return float(np.nan_to_num(_light(values)).max())


def eight_bit(values: NDArray[Any], white: int | None, transparent: object, name: str) -> Image.Image:
    """With `white` as 255. Pillow's own conversion clips deep grey at 255, which turns nearly all of it white."""
    light, white = _light(values), white or (1 if values.dtype.kind == "f" else _FULL)
    if np.isnan(light).any() or np.mean((light < 0) | (light > white)) > _STRAY_PIXELS:
        raise DataError(
            f"The values in {name} span {light.min()} to {light.max()}, and must lie from 0 to {white:,}. "
            "Save all the pictures at one depth."
        )
    image = Image.fromarray((light * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8))
    if values.shape[2:] == (4,):
        alpha = Image.fromarray((values[..., 3] >> 8).astype(np.uint8))
    elif values.ndim == 2 and transparent is not None:
        alpha = Image.fromarray(values != transparent).convert("L")
    else:
        return image
    return Image.merge("RGBA", [*image.convert("RGB").split(), alpha])


def _light(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.ndim == 2 else values[..., :3]
