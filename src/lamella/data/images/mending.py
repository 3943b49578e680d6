"""A second try at a JPEG or PNG whose pixels are whole, though Pillow stumbles over what lies around them."""

import io
from collections.abc import Iterator

from PIL.JpegImagePlugin import JpegImageFile

JPEG, _PNG, _END = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n", b"\xff\xd9"

_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_METADATA = {
    *range(0xE1, 0xEE),
    0xEF,
    0xFE,
}  # The first and the fifteenth of JPEG's sixteen say how colour is coded.
_START_OF_SCAN = 0xDA
_NOISE = b"".join(bytes([*range(0x95, 0x15, -5), 0xFF, restart]) for restart in range(0xD0, 0xD8))
_SIDE_COMPARED = 2048


def mended(content: bytes) -> tuple[bytes, bytes] | None:
    """The file without metadata and with its end marker, and its EXIF. None if it is of another format, or cut."""
    if content.startswith(_PNG):
        chunks = list(_chunks(content))
        kept = (chunk for chunk in chunks if chunk[4:5].isupper() or chunk[4:8] == b"tRNS")
        exif = next((chunk[8:-4] for chunk in chunks if chunk[4:8] == b"eXIf"), b"")
        return b"".join([_PNG, *kept, _PNG_END]), exif
    if not content.startswith(JPEG):
        return None
    *head, scans = _segments(content)
    exif = next((segment[4:] for segment in head if segment[4:10] == b"Exif\0\0"), b"")
    bare = JPEG[:2] + b"".join(segment for segment in head if segment[1] not in _METADATA) + scans
    if _END in scans:
        return bare, exif
    # Given an end marker, the decoder makes up whatever is missing. If nothing is, it reads no noise before that.
    bare = bare.removesuffix(b"\xff")
    return (bare + _END, exif) if _pixels(bare + _END) == _pixels(bare + _NOISE + _END) else None


def _chunks(content: bytes) -> Iterator[bytes]:
    at = len(_PNG)
    while at < len(content):
        yield content[at : (at := at + 12 + int.from_bytes(content[at : at + 4]))]


def _segments(content: bytes) -> Iterator[bytes]:
    """Each that comes before the first scan, and then all the rest."""
    at = 2
    while at + 4 <= len(content) and content[at] == 0xFF and content[at + 1] not in (_START_OF_SCAN, 0xFF):
        yield content[at : (at := at + 2 + int.from_bytes(content[at + 2 : at + 4]))]
    yield content[at:]


def _pixels(content: bytes) -> bytes:
    with JpegImageFile(io.BytesIO(content)) as image:
        image.draft(None, (min(image.width, _SIDE_COMPARED), min(image.height, _SIDE_COMPARED)))
        return image.tobytes()
