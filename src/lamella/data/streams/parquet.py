"""Parquet shards in blocks of whole rows, which costs half the time of reading a few columns at once."""

import functools
import glob
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import duckdb

from lamella.data.tables.table import Block, Table
from lamella.data.tables.typed import as_cells
from lamella.errors import DataError

# Small enough that the open shards are read evenly, and not all at once while the engine waits.
_CELLS_IN_A_BLOCK = 2_000_000
_MOST_ROWS_IN_A_BLOCK = 1 << 17


def open_whole_rows(path: str, rows: tuple[int, int] | None = None) -> Table | None:
    """A Parquet file's rows, or those from one number to before another; None if it needs the usual reader."""
    names = _names(path)
    if names is None:
        return None
    most = max(min(_CELLS_IN_A_BLOCK // len(names), _MOST_ROWS_IN_A_BLOCK), 1)

    def block(start: int, stop: int) -> Block:
        chosen = f"WHERE file_row_number >= {start} AND file_row_number < {stop}"
        columns = [as_cells(values) for values in _query(path, f"* FROM {_ROWS} {chosen}").values()]
        return Block(stop - start, columns.__getitem__, lambda row: f"{path}, row {start + row} (from 0)")

    def blocks() -> Iterator[Block]:
        first, last = rows or (0, int(_query(path, f"count(*) AS n FROM {_ROWS}")["n"][0]))
        count = -(-(last - first) // most)
        ends = [first + (last - first) * (number + 1) // count for number in range(count)]
        return map(block, [first, *ends], ends)

    return Table(path, names, True, blocks)


def row_groups(path: str) -> list[tuple[int, int]] | None:
    """For each row group, the number of the row and of the byte at which it ends."""
    if _names(path) is None:
        return None
    sizes = "max(row_group_num_rows) AS n, sum(total_compressed_size)::BIGINT AS size"
    found = _query(path, f"{sizes} FROM parquet_metadata(?) GROUP BY row_group_id ORDER BY row_group_id")
    return list(zip(accumulate(found["n"].tolist()), accumulate(found["size"].tolist()), strict=True))


_ROWS = "read_parquet(?, hive_partitioning = false)"


def _names(path: str) -> list[str] | None:
    with Path(path).open("rb") as file:
        if file.read(4) != b"PAR1":
            return None
    names = list(_query(path, f"* FROM {_ROWS} LIMIT 0"))
    return None if "file_row_number" in map(str.lower, names) else names  # It would hide DuckDB's own column.


def _query(path: str, selection: str) -> dict[str, Any]:
    try:
        with _database().cursor() as cursor:
            result = cursor.execute(f"SELECT {selection}", [glob.escape(str(Path(path).resolve()))])
            return dict(result.fetchnumpy())
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{path} is a damaged Parquet file ({cause}). Export it again.") from error


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    """Connecting takes as long as reading a small shard. One thread leaves the others to the engine."""
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "enable_external_file_cache": False, "threads": 1}
    )
