"""A folder of files with the same columns, seen as one table."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from lamella.data.tables.cells import Cells, quoted, texts
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.sources import open_table
from lamella.data.tables.table import Block, Options, Table, block_rows
from lamella.errors import DataError
from lamella.labels import counted

FILE, FOLDER = "(file)", "(folder)"
"""The two columns added to each row: its file's path, and the name of the class folder that holds it."""

_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gz", ".parquet", ".xlsx", ".xls", ".ods"}


def open_files(root: Path, options: Options, schema: TableSchema | None) -> Table:
    """Open one file, the files in a folder, or the files in its folders, in order of their names."""
    paths, skipped = _listed(root) if root.is_dir() else ([root], [])
    base = root if root.is_dir() else root.parent
    tables = [open_table(path, options, schema) for path in paths]
    first = tables[0]
    orders = [_order(table, first) for table in tables]

    def blocks() -> Iterator[Block]:
        pending: list[Block] = []
        rows = 0
        for path, table, order in zip(paths, tables, orders, strict=True):
            relative = path.relative_to(base)
            added = [relative.as_posix(), relative.parts[0] if len(relative.parts) > 1 else ""]
            block = None
            for block in table.blocks():
                pending.append(_widened(block, order, added))
                rows += block.rows
                if rows >= block_rows(len(order)):
                    yield _joined(pending)
                    pending, rows = [], 0
            if block is None:
                raise DataError(f"{table.name} has no rows of data. Remove the file.")
        if pending:
            yield _joined(pending)
        if noted := [table for table in tables if table.notices]:
            others = f" {counted(len(noted) - 1, 'other file')} had notices too." * (len(noted) > 1)
            whole.notice(f"{noted[0].name}: {' '.join(noted[0].notices)}{others}")

    whole = Table(
        str(root), [*first.names, FILE, FOLDER], first.header, blocks, first.delimiter, first.options
    )
    if skipped:
        whole.notice(f"Skipped {counted(len(skipped), 'hidden or stray file')}: {quoted(skipped, 3)}.")
    return whole


def _listed(root: Path) -> tuple[list[Path], list[str]]:
    """The files that hold sequences, and the names of the rest."""
    files = {path.relative_to(root) for path in root.rglob("*") if path.is_file()}
    tables = {
        path
        for path in files
        if path.suffix.lower() in _SUFFIXES
        and path.stem.lower() not in ("readme", "license", "licence")
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    }
    tables = {path for path in tables if len(path.parts) > 1} or tables
    if not tables:
        raise DataError(f"{root} holds no tables. Give a folder with one file for each sequence.")
    if {path.parts[0].lower() for path in tables} >= {"train", "test"}:
        raise DataError(f"{root} holds train and test folders, which are not classes. Read each by itself.")
    return [root / path for path in sorted(tables)], sorted(path.as_posix() for path in files - tables)


def _order(table: Table, first: Table) -> list[int]:
    """Where the first file's columns lie in another."""
    found = (
        [table.find(name) for name in first.names]
        if table.header and first.header
        else range(len(table.names))
    )
    order = [index for index in found if index is not None]
    if not len(order) == len(table.names) == len(first.names):
        raise DataError(
            f"{table.name} has the columns {quoted(table.names, 10)}, but {first.name} has "
            f"{quoted(first.names, 10)}. Every file needs the same columns."
        )
    return order


def _widened(block: Block, order: list[int], added: list[str]) -> Block:
    def column(index: int) -> Cells:
        return block.column(order[index]) if index < len(order) else [added[index - len(order)]] * block.rows

    return Block(block.rows, column, block.place)


def _joined(blocks: list[Block]) -> Block:
    starts = [0, *accumulate(block.rows for block in blocks)]

    def place(row: int) -> str:
        part = bisect_right(starts, row) - 1
        return blocks[part].place(row - starts[part])

    return Block(starts[-1], lambda i: [text for block in blocks for text in texts(block.column(i))], place)
