"""Parquet files, read by DuckDB in blocks of whole rows."""

import functools
import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from lamella.data.tables.table import Block, Table, block_rows
from lamella.data.tables.typed import as_cells
from lamella.errors import DataError

_CELLS_IN_A_BLOCK = 2_000_000
_MOST_ROWS_IN_A_BLOCK = 1 << 17
_FILE = "read_parquet(?, hive_partitioning = false)"


def open_parquet(path: Path, rows: tuple[int, int] | None = None) -> Table:
    """All of a file, or its `rows` from one number to before another."""
    names = list(query(path, f"* FROM {_FILE} LIMIT 0"))
    first, last = rows or (0, int(query(path, f"count(*) AS n FROM {_FILE}")["n"][0]))
    numbered = "file_row_number" not in map(str.lower, names)  # Else it hides DuckDB's own, which is faster.

    def block(start: int, stop: int) -> Block:
        chosen = (
            f"WHERE file_row_number >= {start} AND file_row_number < {stop}"
            if numbered
            else f"LIMIT {stop - start} OFFSET {start}"
        )
        columns = list(query(path, f"* FROM {_FILE} {chosen}").values())
        return Block(
            stop - start, lambda i: as_cells(columns[i]), lambda row: f"{path}, row {start + row} (from 0)"
        )

    def blocks() -> Iterator[Block]:
        size = max(min(_CELLS_IN_A_BLOCK // len(names), _MOST_ROWS_IN_A_BLOCK), 1)
        sample = size if rows else block_rows(len(names))  # Columns are judged from a file's first block.
        starts = [first, *range(first + sample, last, size)] if last > first else []
        return map(block, starts, [*starts[1:], last])

    return Table(str(path), names, True, blocks)


def query(path: Path, selection: str) -> dict[str, Any]:
    """The columns of `SELECT selection`, in which ? stands for the file."""
    try:
        with _database().cursor() as cursor:
            return dict(
                cursor.execute(f"SELECT {selection}", [glob.escape(str(path.resolve()))]).fetchnumpy()
            )
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{path} is a damaged Parquet file ({cause}). Export it again.") from error


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    """Connecting takes as long as reading a small file. One thread leaves the others to the engine."""
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "enable_external_file_cache": False, "threads": 1}
    )
