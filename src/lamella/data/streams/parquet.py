"""Parquet shards in blocks of whole rows, which costs half the time of reading a few columns at once."""

import functools
import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from lamella.data.tables.table import Block, Table
from lamella.data.tables.typed import as_cells
from lamella.errors import DataError

# Small enough that the open shards are read evenly, and not all at once while the engine waits.
_CELLS_IN_A_BLOCK = 2_000_000
_MOST_ROWS_IN_A_BLOCK = 1 << 17


def open_whole_rows(path: str) -> Table | None:
    """The table in a Parquet file, or None for a file that has to be opened in the usual way."""
    with Path(path).open("rb") as file:
        if file.read(4) != b"PAR1":
            return None
    names = list(_query(path, "*", "LIMIT 0"))
    if "file_row_number" in map(str.lower, names):  # It would hide DuckDB's own column.
        return None
    size = min(_CELLS_IN_A_BLOCK // len(names), _MOST_ROWS_IN_A_BLOCK)

    def block(start: int, count: int) -> Block:
        rows = f"WHERE file_row_number >= {start} AND file_row_number < {start + size}"
        columns = [as_cells(values) for values in _query(path, "*", rows).values()]
        return Block(
            min(size, count - start), columns.__getitem__, lambda row: f"{path}, row {start + row} (from 0)"
        )

    def blocks() -> Iterator[Block]:
        count = int(_query(path, "count(*) AS n")["n"][0])
        return (block(start, count) for start in range(0, count, size))

    return Table(path, names, True, blocks)


def _query(path: str, columns: str, rest: str = "") -> dict[str, Any]:
    sql = f"SELECT {columns} FROM read_parquet(?, hive_partitioning = false) {rest}"
    try:
        with _database().cursor() as cursor:
            return dict(cursor.execute(sql, [glob.escape(str(Path(path).resolve()))]).fetchnumpy())
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{path} is a damaged Parquet file ({cause}). Export it again.") from error


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    """Connecting takes as long as reading a small shard. One thread leaves the others to the engine."""
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "enable_external_file_cache": False, "threads": 1}
    )
