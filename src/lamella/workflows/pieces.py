"""Reading files too large for memory as a model's training data was read, a piece at a time."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.streams.places import is_url
from lamella.data.streams.shards import is_sharded
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import Options
from lamella.errors import DataError
from lamella.labels import Label
from lamella.workflows.sources import Source, locate

if TYPE_CHECKING:
    from lamella.data.streams.albums import Album

PICTURES_AT_ONCE = 1024

_LARGE_FILE_BYTES = 1 << 25
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def streamable(source: Source) -> tuple[str | None, Any]:
    """Whether a source is "shards", a "table" in one file, "pictures" or none of them; and what to open."""
    if is_url(source):
        from lamella.data.streams.albums import are_pictures

        return "pictures" if are_pictures(source) else "shards", source
    kind, found = ("table folder", source) if is_sharded(source) else locate(source)
    kinds = {"table folder": "shards", "table": "table", "pictures": "pictures"}
    return kinds.get(kind) if isinstance(found, str | os.PathLike) else None, found


def is_large_table(kind: str | None, found: Any) -> bool:
    """Whether what `streamable` gave is one file of more than 32 MB, that can be read a piece at a time."""
    one_file = kind == "table" and Path(found).suffix.lower() not in _WORKBOOKS
    return one_file and Path(found).stat().st_size > _LARGE_FILE_BYTES


def table_pieces(source: Source, schema: TableSchema, options: Options) -> Iterator[Dataset]:
    """The rows of shards that have a target."""
    from lamella.data.streams.tables import examples, open_shards

    parts, opener = open_shards(source, options, schema)
    found = False
    for piece in (piece for part in parts for piece in examples(part, opener)):
        found = True
        yield piece
    if not found:
        raise DataError(f"{source} has no rows with a value in the target {schema.target!r}.")


def picture_pieces(album: "Album", schema: ImageSchema, classes: Iterable[Label]) -> Iterator[Dataset]:
    """An album's pictures. Its classes are spelled as the model's are, where only their letter case differs."""
    from lamella.data.images.listing import Listing
    from lamella.data.images.read import read_images

    known = list(classes)
    spelled = {label.casefold(): label for label in known if isinstance(label, str)}
    for start in range(0, len(album.listing.paths), PICTURES_AT_ONCE):
        with album.fetched(slice(start, start + PICTURES_AT_ONCE)) as some:
            labels = some.labels
            if labels and len(spelled) == len(known):
                labels = tuple(spelled.get(name.casefold(), name) for name in labels)
            piece = read_images(Listing(some.paths, labels, album.listing.notices), schema=schema)
        yield piece


class Notices:
    """Of the pieces' notices that begin with the same word, the first stands for all."""

    def __init__(self) -> None:
        self.rows, self._told = 0, set[str]()

    def of(self, notices: Iterable[str], rows: int) -> list[str]:
        """What there is to say of the next piece, which has so many rows."""
        first, self.rows = self.rows + 1, self.rows + rows
        new = {kind: notice for notice in notices if (kind := notice.split()[0]) not in self._told}
        self._told |= new.keys()
        return [f"In rows {first:,} to {self.rows:,}, and perhaps later: {notice}" for notice in new.values()]
