"""word2vec's binary: a header, then for each word the word, a space and little-endian float32s."""

import re
from collections.abc import Callable
from typing import IO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lamella.data.binary import check_unpacking
from lamella.data.sources.files import File
from lamella.data.store import spans
from lamella.errors import DataError
from lamella.vectors.formats.rows import (
    MAX_WORD_BYTES,
    Header,
    Rows,
    check_finite,
    check_shape,
    decoded,
    header_line,
)
from lamella.vectors.settings import Matching

_BLOCK_BYTES = 1 << 20
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_TEXT_NUMBERS = re.compile(rb"[-+.,\deE \t]+(?:[\r\n]|\Z)")


def is_binary(start: bytes) -> bool:
    """Whether a file's first bytes are a header, a word, and then numbers that are not written out."""
    if not (header := Header.of(start)):
        return False
    rest = start[header.end :].partition(b" ")[2]
    if (line := _TEXT_NUMBERS.match(rest)) and (len(line[0]) > 16 or len(line[0].split()) == header.size):
        return False
    return bool(_CONTROL.search(rest)) or not rest[: 4 * header.size].partition(b"\n")[0].isascii()


def read_binary(file: File, limit: int | None) -> Rows:
    """Read a file for which `is_binary` holds."""
    header = Header.of(file.start())
    assert header
    wanted, width = header.wanted(limit), 4 * header.size
    check_shape(file.name, wanted, header.size)
    # A record, or else the rest of the block, so that the search never skips a byte.
    record = re.compile(rb"([^ ]{0,%d} ).{%d}|.+" % (MAX_WORD_BYTES, width), re.DOTALL)
    words: list[str] = []
    # The header is not trusted with memory: only a packed file has more than its size allows, and then this grows.
    numbers, rest = np.empty((min(wanted, (file.size or 0) // width), header.size), np.float32), b""

    def place(row: int) -> str:
        return f"{file.name}, word {len(words) + row + 1:,}"

    with file.unpacked() as stream:
        stream.read(header.end)
        while len(words) < wanted:
            block = rest + (more := stream.read(_BLOCK_BYTES))
            check_unpacking(file.size or 0, stream.tell(), file.name)
            found = list(filter(None, record.findall(block)))[: wanted - len(words)]
            if not more or not found:
                raise DataError(
                    f"{place(0)}: it ends after {len(words):,} of the {header.words:,} words that its header "
                    "gives. The file is cut short or damaged. Copy or download it again."
                )
            ends = np.cumsum(np.fromiter(map(len, found), np.intp, len(found)) + width)
            vectors = sliding_window_view(np.frombuffer(block, np.uint8), width)[ends - width].view("<f4")
            rows = Rows(decoded(_words(found, header.size, place), place), vectors)
            check_finite(rows, place)
            if (end := len(words) + len(found)) > len(numbers):
                numbers.resize((min(wanted, 2 * end), header.size), refcheck=False)
            numbers[len(words) : end] = vectors
            words += rows.words
            rest = block[ends[-1] :]
        if wanted == header.words and (rest + stream.read(_BLOCK_BYTES)).strip():
            raise DataError(
                f"{place(0)}: there is more than the {header.words:,} words of {header.size:,} numbers that the "
                "header gives. The file is damaged. Copy or download it again."
            )
    return Rows(words, numbers)


def _words(found: list[bytes], size: int, place: Callable[[int], str]) -> list[bytes]:
    """Without the space after each, and the line break that may end the vector before it."""
    joined = b" ".join([b"", b"".join(found)]).replace(b" \n", b" ")
    if stray := re.search(rb"[\0\n]", joined):
        raise DataError(
            f"{place(joined.count(b' ', 1, stray.start()))} does not start where it should, after {size:,} "
            "numbers. The file is damaged, or was copied as text. Copy or download it again."
        )
    return joined.split(b" ")[1:-1]


def write_binary(stream: IO[bytes], rows: Rows, split: Matching) -> None:
    """Write it with a line break after each vector, as the original program does."""
    stream.write(header_line(rows, split))
    width = 4 * rows.vectors.shape[1]
    for some in spans(len(rows.words), _BLOCK_BYTES // width + 1):
        vectors = np.ascontiguousarray(rows.vectors[some], "<f4").view(f"V{width}").ravel().tolist()
        records = zip(map(str.encode, rows.words[some]), vectors, strict=True)
        stream.write(b"\n".join(map(b" ".join, records)) + b"\n")
