"""Vectors as text, a word and its numbers on each line: word2vec, GloVe, fastText's .vec and DL4J."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.notices import Notices, quoted
from lamella.data.sources.files import File
from lamella.data.sources.text import text_chunks
from lamella.data.store import Array, spans
from lamella.errors import DataError
from lamella.labels import counted
from lamella.resources import in_order, workers_for
from lamella.vectors.formats.rows import (
    MAX_SIZE,
    Header,
    Rows,
    check_finite,
    check_shape,
    decoded,
    header_line,
)
from lamella.vectors.settings import Matching

BASE64 = "B64:"

_BLOCK_BYTES = 1 << 20
_MAX_LINE_BYTES = 64 * MAX_SIZE
_NUMBERS_IN_A_BLOCK = 1 << 17
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.IGNORECASE)
_FORMATS = (
    "Lamella reads the vectors of word2vec (text or binary), GloVe, fastText (.vec) and DL4J (text or zip)."
)
_CUT = "The file is cut short. Copy or download it again."


def read_text(
    file: File, limit: int | None, threads: int | None, notices: Notices, named: bool = True
) -> Rows:
    """Read a file with or without a header. Unless its rows are `named`, they have numbers alone."""
    blocks = _blocks(file, notices)
    line, first = next(((line, block) for line, block in blocks if block.strip()), (1, b""))
    if header := Header.of(first) if named else None:
        line, first, size = line + first.count(b"\n", 0, header.end), first[header.end :], header.size
    else:
        size = _first_size(file.name, line, first, named)
    check_shape(file.name, header.wanted(limit) if header else 0, size)
    parser = _Parser(file.name, size, named, "the header says" if header else "the first line has")
    tasks = (partial(parser.rows, *block) for block in chain([(line, first)], blocks) if block[1])
    words: list[str] = []
    numbers = bytearray()  # It grows in place, where joining blocks would hold everything twice.
    for rows, lines in in_order(tasks, workers_for(threads)):
        if header and len(words) + len(lines) > header.words and header.words < (limit or np.inf):
            raise DataError(
                f"{file.name}, line {lines[header.words - len(words)]}: there are more words than the "
                f"{header.words:,} that the header gives. Correct the header, or remove it."
            )
        words += rows.words
        numbers += rows.vectors.data
        line = int(lines[-1]) + 1 if len(lines) else line
        check_shape(file.name, min(len(words), limit or len(words)), size)
        if limit and len(words) >= limit:
            break
    if header and len(words) < header.wanted(limit):
        raise DataError(
            f"{file.name}, line {line}: it ends after {len(words):,} of the {header.words:,} words that its "
            f"header gives. {_CUT}"
        )
    return Rows(words[:limit], np.frombuffer(numbers, np.float32).reshape(-1, size)[:limit])


def _blocks(file: File, notices: Notices) -> Iterator[tuple[int, bytes]]:
    """Whole lines, with the number of the first."""
    line, rest = 1, b""
    otherwise = f"{file.name} is neither text nor word2vec's binary. {_FORMATS}"
    for chunk, last in text_chunks(file, None, _BLOCK_BYTES, notices, otherwise):
        block = rest + chunk
        if b"\n" not in block:
            block = block[:-1].replace(b"\r", b"\n") + block[-1:]
        end = len(block) if last else block.rfind(b"\n") + 1
        block, rest = block[:end], block[end:]
        yield line, block
        line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        if len(rest) > _MAX_LINE_BYTES:
            raise DataError(
                f"{file.name}, line {line} is longer than the limit of {_MAX_LINE_BYTES:,} bytes."
            )


def _first_size(name: str, line: int, block: bytes, named: bool) -> int:
    if not (text := block.lstrip()):
        raise DataError(f"{name} is empty, so it holds no vectors.")
    fields = text.partition(b"\n")[0].split()
    size = sum(bool(_NUMBER.fullmatch(field)) for field in fields[named:])
    if 2 * size <= len(fields) - named:
        line += block.count(b"\n", 0, len(block) - len(text))
        raise DataError(f"{name}, line {line} is not a word and its numbers, with spaces between. {_FORMATS}")
    return len(fields) - next(at for at in range(named, len(fields)) if _NUMBER.fullmatch(fields[at]))


class _Parser:
    """Makes rows of blocks of lines, on any thread."""

    def __init__(self, name: str, size: int, named: bool, authority: str) -> None:
        self.name, self.size, self.named, self.authority = name, size, named, authority

    def rows(self, first_line: int, block: bytes) -> tuple[Rows, Array]:
        """The rows of a block, and the line of each."""
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        offsets = pa.py_buffer(np.concatenate([[0], ends + 1, [len(block)]]).astype(np.int32))
        lines = pa.Array.from_buffers(arrow.TEXT, len(ends) + 1, [None, offsets, pa.py_buffer(block)])
        lines = pc.ascii_rtrim_whitespace(lines)
        filled = np.flatnonzero(np.diff(arrow.view(lines, np.int32, len(lines) + 1)))
        split, numbered = pc.ascii_split_whitespace(lines.take(arrow.from_numpy(filled))), first_line + filled

        def place(row: int) -> str:
            return f"{self.name}, line {numbered[row]}"

        fields, bounds = split.values.view(pa.binary()), arrow.view(split, np.int32, len(split) + 1)
        words = fields.take(arrow.from_numpy(bounds[:-1])).to_pylist() if self.named else [b""] * len(filled)
        for row in np.flatnonzero(np.diff(bounds) != self.named + self.size).tolist():
            own = fields[bounds[row] : bounds[row + 1]].to_pylist()
            words[row] = self._spaced_word(own, place(row), unfinished=filled[row] == len(ends))
        chosen = bounds[1:, None] + np.arange(-self.size, 0, dtype=np.int32)
        numbers = fields.take(arrow.from_numpy(chosen.ravel())).view(arrow.TEXT)
        if len(filled) and filled[-1] == len(ends) and not block[-1:].isspace():
            _check_last(numbers, place(-1))
        rows = Rows(_plain(decoded(words, place), place), self._numbers(numbers, place))
        check_finite(rows, place)
        return rows, numbered

    def _spaced_word(self, fields: list[bytes], place: str, unfinished: bool) -> bytes:
        """A line with more fields than its due is sound if they are no numbers: GloVe has `. . .` for a word."""
        fields = list(filter(None, fields))
        count = sum(bool(_NUMBER.fullmatch(field)) for field in fields[self.named :])
        if count == self.size:
            return b" ".join(fields[: -self.size])
        remedy = _CUT if unfinished and count < self.size else "Correct or remove that line."
        raise DataError(
            f"{place} has {counted(count, 'number')}, and {self.authority} {self.size:,}. {remedy}"
        )

    def _numbers(self, texts: pa.Array, place: Callable[[int], str]) -> Array:
        if (numbers := arrow.cast_if_all(texts, pa.float32())) is not None:
            return arrow.view(numbers, np.float32).reshape(-1, self.size)
        sound, faulty = 0, len(texts)
        while faulty - sound > 1:
            middle = (sound + faulty) // 2
            if arrow.cast_if_all(texts[sound:middle], pa.float32()) is None:
                faulty = middle
            else:
                sound = middle
        text = texts.view(pa.binary())[sound].as_py()
        remedy = (
            "Write it with a decimal point." if _NUMBER.fullmatch(text) else "Correct or remove that line."
        )
        raise DataError(
            f"{place(sound // self.size)}: {quoted([text.decode(errors='replace')])} is not a number. {remedy}"
        )


def _check_last(numbers: pa.Array, place: str) -> None:
    """A file without a last line break may end within a number, which is then shorter than all the others."""
    lengths = arrow.view(pc.binary_length(pc.ascii_ltrim(numbers, "-")), np.int32)
    if len(lengths) > 100 and lengths[-1] < lengths[:-1].min():
        raise DataError(f"{place} ends within a number. {_CUT} If it is whole, end it with a line break.")


def _plain(words: list[str], place: Callable[[int], str]) -> list[str]:
    if BASE64 not in "".join(words):
        return words
    return [from_base64(word, partial(place, row)) for row, word in enumerate(words)]


def from_base64(word: str, place: Callable[[], str]) -> str:
    """A word as DL4J writes it, with or without its prefix."""
    if not word.startswith(BASE64):
        return word
    try:
        return base64.b64decode(word[len(BASE64) :], validate=True).decode()
    except ValueError:
        raise DataError(f"{place()}: {quoted([word])} is not a word in base64. Correct that line.") from None


def to_base64(word: str) -> str:
    """A word as DL4J writes it."""
    return BASE64 + base64.b64encode(word.encode()).decode()


def write_text(stream: IO[bytes], rows: Rows, split: Matching) -> None:
    """Write word2vec's text."""
    stream.write(header_line(rows, split))
    write_lines(stream, rows.vectors, rows.words)


def write_lines(stream: IO[bytes], vectors: Array, words: Sequence[str] | None = None) -> None:
    """Write a line for each vector, after its word. Numbers get the fewest digits that read back exactly."""
    size, space, nothing = vectors.shape[1], arrow.literal(" "), arrow.literal("")

    def lines(some: slice) -> Array:
        numbers = arrow.from_numpy(vectors[some].ravel()).cast(arrow.TEXT)
        bounds = arrow.from_numpy(np.arange(0, len(numbers) + 1, size, dtype=np.int32))
        parts = [pc.binary_join(pa.ListArray.from_arrays(bounds, numbers), space), arrow.literal("\n")]
        if words is not None:
            parts = [arrow.strings(words[some], empty=""), space, *parts]
        return arrow.text_bytes(pc.binary_join_element_wise(*parts, nothing))[0]

    tasks = (partial(lines, some) for some in spans(len(vectors), _NUMBERS_IN_A_BLOCK // size + 1))
    for block in in_order(tasks, workers_for(None)):
        stream.write(block.data)
