"""Cutting large shards into parts that can be read by themselves: row groups, or runs of whole lines."""

from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from lamella.data.binary import opened
from lamella.data.streams.places import File
from lamella.data.streams.team import Team

PARQUET = b"PAR1"

_PART_BYTES = 8_000_000
_LONGEST_LINE = 1 << 22
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # gzip, and the two kinds of workbook

Span = tuple[int, int]


class Part(NamedTuple):
    """A shard; or some `rows` of a Parquet file; or some `text` bytes, which come after `lines` lines."""

    shard: File
    rows: Span | None = None
    text: Span | None = None
    lines: int = 0


def cut(shards: list[File], team: Team) -> list[Part]:
    """Parts of about 8 MB where the format allows. They do not depend on the size of the team."""
    large = [shard for shard in shards if not shard.remote and (shard.size or 0) > 1.5 * _PART_BYTES]
    spans = dict(
        zip(large, team.map("cuts", _spans, large, list[tuple[Span | None, Span | None]]), strict=True)
    )
    parts = [Part(shard, *span) for shard in shards for span in spans.get(shard) or [(None, None)]]
    if not any(part.text for part in parts):
        return parts
    scanned = zip(parts, team.map("lines", _whole_lines, parts, tuple[Span, int] | None), strict=True)
    settled: list[Part] = []
    for shard, group in groupby(scanned, lambda pair: pair[0].shard):
        own, lines = list(group), 0
        if any(part.text and not found for part, found in own):
            own = [(Part(shard), None)]
        for part, found in own:
            settled.append(Part(shard, None, found[0], lines) if found else part)
            lines += found[1] if found else 0
    return settled


def _spans(shard: File) -> list[tuple[Span | None, Span | None]]:
    with opened(shard.path) as file:
        start = file.read(4)
    if start == PARQUET:
        return [(rows, None) for rows in _row_groups(Path(shard.path))]
    size = 0 if start.startswith(_PACKED) else shard.size or 0
    count = round(size / _PART_BYTES)
    return [(None, (size * number // count, size * (number + 1) // count)) for number in range(count)]


def _row_groups(path: Path) -> list[Span]:
    """The rows of runs of whole row groups."""
    from lamella.data.tables.parquet import query

    sizes = "max(row_group_num_rows) AS n, sum(total_compressed_size)::BIGINT AS size"
    found = query(path, f"{sizes} FROM parquet_metadata(?) GROUP BY row_group_id ORDER BY row_group_id")
    ends = zip((found["size"].cumsum() // _PART_BYTES).tolist(), found["n"].cumsum().tolist(), strict=True)
    return list(pairwise([0, *dict(ends).values()]))


def _whole_lines(part: Part) -> tuple[Span, int] | None:
    """The lines that start within a part's bytes, and how many they are; None if a row may not be a line."""
    if part.text is None:
        return None
    start, stop = part.text
    with opened(part.shard.path) as file:
        if start:
            file.seek(start - 1)
            start += len(file.readline(_LONGEST_LINE)) - 1
        text = file.read(max(stop - start, 0))
        text += file.readline(_LONGEST_LINE) if text and not text.endswith(b"\n") else b""
        unended = text and not text.endswith(b"\n") and file.read(1)
    # A quoted cell may hold line breaks, and in UTF-16 the byte of a line break may be half of a letter.
    if unended or b"\0" in text or (b'"' in text and any(x.count(b'"') % 2 for x in text.split(b"\n"))):
        return None
    return (start, start + len(text)), text.count(b"\n")
