"""Which files are pictures. Most are known by their suffix, without loading Pillow."""

import os
from collections.abc import Sequence
from contextlib import suppress

from lamella.data.sources.files import File
from lamella.data.sources.folder import Wanted
from lamella.errors import DataError

SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".tga", ".heic", ".heif", ".hif"}
)
_FILES_LOOKED_AT = 1000


def is_picture(file: File) -> bool:
    """Whether a file is meant as a picture: by its suffix or, if it has none, by its content."""
    if file.suffix or not file.size or file.slow:
        return file.suffix in SUFFIXES
    from lamella.data.images.decode import upright_size

    with suppress(DataError):
        return bool(upright_size(file))
    return False


def are_pictures(files: Sequence[File]) -> bool:
    """Pictures often come with a text file each, and tables seldom with a picture each."""
    visible = [file for file in files if file.visible]
    # What is named after a picture, as 1.xml and 1.jpg.json are, belongs to it.
    named = [file for file in visible if file.suffix in SUFFIXES]
    if 0 < len(named) < len(visible):
        owners = {name for file in named for name in (file.name, _stem(file))}
        visible = [file for file in visible if file.suffix in SUFFIXES or _stem(file) not in owners]
    some = visible[:: len(visible) // _FILES_LOOKED_AT + 1]
    return 4 * sum(map(is_picture, some)) >= len(some) > 0


def _stem(file: File) -> str:
    return os.path.splitext(file.name)[0]  # noqa: PTH122 (speed)


PICTURES = Wanted("pictures", is_picture, "PNG or JPEG", SUFFIXES)
