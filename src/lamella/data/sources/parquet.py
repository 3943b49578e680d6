"""Parquet files. Each row group is a part, and is decoded a batch at a time."""

import contextlib
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.source import Batch, Expected, Piece, Source, numbered_rows, rows_in_a_batch
from lamella.data.sources import typed
from lamella.data.sources.files import File
from lamella.errors import DataError, LamellaError


def open_file(file: File, reading: Reading, expected: Expected) -> Source:
    """Read the footer, which names the columns."""
    with _opened(file) as parquet:
        metadata, fields = parquet.metadata, parquet.schema_arrow
    use, index = expected.use, typed.index_of(fields)

    def columns(rows: pa.RecordBatch) -> list[typed.Named]:
        return list(typed.flat(typed.of_table(rows, index, use), use))

    none = pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in fields.types], schema=fields)
    heading = typed.heading_of(file.name, columns(none), index)

    def batch(rows: pa.RecordBatch, first: int, _: Notices) -> Batch:
        arrays = [array for _, array in columns(rows)]
        if use.edition == 1:  # It counted a duration in the unit of its file, and not in seconds.
            arrays = [
                array.cast(pa.int64()) if pa.types.is_duration(array.type) else array for array in arrays
            ]
        return Batch(typed.cells_of(heading, arrays, use), numbered_rows(file.name, first, rows.num_rows))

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

    return Source(heading, parts)


@contextlib.contextmanager
def _opened(file: File, metadata: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    with file.opened() as stream:
        try:
            # In nanoseconds, Spark's 9999-12-31 would wrap around to 1816.
            yield pq.ParquetFile(
                stream,
                metadata=metadata,
                buffer_size=1 << 16,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
            )
        except LamellaError:
            raise
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"{file.name} is a damaged Parquet file ({cause}). Export it again.") from error
