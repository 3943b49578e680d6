"""A text file's bytes in UTF-8, a few megabytes at a time."""

import codecs
from collections.abc import Iterator

import numpy as np

from lamella.data.binary import check_unpacking
from lamella.data.notices import Notices, setting
from lamella.data.sources.files import File
from lamella.errors import DataError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_JUDGED_BYTES = 1 << 16


def utf8_chunks(
    file: File, encoding: str | None, size: int, notices: Notices
) -> Iterator[tuple[bytes, bool]]:
    """Chunks of about `size` bytes, each with whether it is the last. A short rest is joined to the one before."""
    decoder, marked = None, True
    for chunk, last in _raw_chunks(file, size):
        if encoding is None and not chunk.isascii():
            encoding = _encoding(file, chunk, last)
            if encoding == "cp1252":
                advice = f"If letters look wrong, use {setting('encoding', 'NAME')}."
                notices.say("encoding", f"Read as Windows-1252 text. {advice}")
        try:
            if encoding and codecs.lookup(encoding).name != "utf-8":
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                chunk = decoder.decode(chunk, last).encode()
        except UnicodeError as error:
            raise not_text(file.name) from error
        except LookupError as error:
            raise DataError(f"Unknown encoding {encoding!r}. Use a name such as utf-8 or cp1250.") from error
        yield chunk.removeprefix(codecs.BOM_UTF8) if marked else chunk, last
        marked = False


def text_chunks(
    file: File, encoding: str | None, size: int, notices: Notices, otherwise: str
) -> Iterator[tuple[bytes, bool]]:
    """As `utf8_chunks`, which takes its file for a table. `otherwise` is the message for a file that is not text."""
    try:
        yield from utf8_chunks(file, encoding, size, notices)
    except DataError as error:
        if error.args != not_text(file.name).args:
            raise
        raise DataError(otherwise) from None


def _raw_chunks(file: File, size: int) -> Iterator[tuple[bytes, bool]]:
    with file.unpacked() as stream:
        chunk = stream.read(size)
        while len(chunk) == size and len(following := stream.read(size)):
            check_unpacking(file.size or 0, stream.tell(), file.name)
            if len(following) < size // 2:
                chunk += following
                break
            yield chunk, False
            chunk = following
        yield chunk, True


def _encoding(file: File, chunk: bytes, last: bool) -> str:
    """Ask charset-normalizer about the first stretch that is not plain ASCII.

    Of the encodings that fit, the first is taken: its own favourite for UTF-8 with symbols is often Windows-1252.
    """
    import charset_normalizer

    start = max(int((np.frombuffer(chunk, np.uint8) > 127).argmax()) - 1024, 0)
    stretch = chunk[start : start + _JUDGED_BYTES]
    # It must not end within a letter.
    if b"\0" not in stretch and (len(stretch) == _JUDGED_BYTES or not last):
        stretch = stretch.rstrip(bytes(range(128, 256))) or stretch
    match = charset_normalizer.from_bytes(
        stretch, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
    )
    fitting = {name for candidate in match for name in candidate.could_be_from_charset}
    for name in _ENCODINGS:
        if name in fitting:
            return name
    raise not_text(file.name)


def not_text(name: str, detail: str = "") -> DataError:
    """The error for bytes that are in none of the usual encodings."""
    return DataError(
        f"{name} is not a table that Lamella can read: UTF-8, UTF-16 or Windows-1252 text, Parquet or a "
        f"workbook. If it is text in another encoding, name that with {setting('encoding', 'NAME')}.{detail}"
    )


def decoded(data: bytes, name: str) -> str:
    """UTF-8 as text."""
    try:
        return data.decode()
    except UnicodeError as error:
        raise not_text(name) from error
