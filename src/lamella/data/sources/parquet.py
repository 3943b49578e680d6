"""Parquet files. Each row group is a part, and is decoded a batch at a time."""

import contextlib
import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from lamella.data import arrow
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.source import Batch, Expected, Heading, Piece, Source, numbered_rows, rows_in_a_batch
from lamella.data.sources.files import File
from lamella.errors import DataError, LamellaError

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def open_file(file: File, reading: Reading, expected: Expected) -> Source:
    """Read the footer, which names the columns. A pandas index without a name is none."""
    with _opened(file) as parquet:
        metadata, fields = parquet.metadata, list(parquet.schema_arrow)
    kept = [at for at, field in enumerate(fields) if not _UNNAMED_INDEX.fullmatch(field.name)]
    coded = frozenset(place for place, at in enumerate(kept) if pa.types.is_dictionary(fields[at].type))

    def batch(rows: pa.RecordBatch, first: int, _: Notices) -> Batch:
        return Batch([arrow.as_cells(rows.column(at)) for at in kept], numbered_rows(file.name, first))

    def pieces(group: int, first: int) -> Iterator[Piece]:
        with _opened(file, metadata) as parquet:
            for rows in parquet.iter_batches(rows_in_a_batch(len(fields)), [group], use_threads=False):
                yield partial(batch, rows, first)
                first += rows.num_rows

    def parts() -> Iterator[Iterator[Piece]]:
        first = 0
        for group in range(metadata.num_row_groups):
            yield pieces(group, first)
            first += metadata.row_group(group).num_rows

    return Source(Heading(file.name, [fields[at].name for at in kept], categorical=coded), parts)


@contextlib.contextmanager
def _opened(file: File, metadata: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    with file.opened() as stream:
        try:
            yield pq.ParquetFile(stream, metadata=metadata, buffer_size=1 << 16, pre_buffer=False)
        except LamellaError:
            raise
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"{file.name} is a damaged Parquet file ({cause}). Export it again.") from error
