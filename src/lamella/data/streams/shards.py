"""The files of one table, in a folder, under a glob or at a URL, as Spark and Hadoop write them."""

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from lamella.data.tables.cells import Cells
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.sources import checked_options, open_table
from lamella.data.tables.table import Block, Options, Table
from lamella.errors import DataError, FileError, LamellaError, require
from lamella.files import StrPath, expanded

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[]")
_PART = re.compile(r"part-(?:[mr]-)?\d{5}|\d{6}_\d+$")
_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gz", ".parquet", ".parq", ".pq"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Shard:
    """One file. `partitions` are the columns that its folders spell, as year=2024/ does."""

    path: str
    partitions: dict[str, str]
    remote: Any = None

    @contextlib.contextmanager
    def opened(
        self, options: Options, schema: TableSchema | None, names: tuple[object, ...] = ()
    ) -> Iterator[Table]:
        """The table. A remote file is copied to the temporary folder for as long as it is open."""
        if self.remote is None:
            yield self._with_partitions(_open(self.path, options, schema, names))
            return
        with tempfile.TemporaryDirectory(prefix="lamella-") as folder:
            copy = str(Path(folder, PurePosixPath(self.path).name))  # Messages then name the shard.
            with _reaching(self.path):
                self.remote.get_file(self.path, copy)
            yield self._with_partitions(_open(copy, options, schema, names))

    def _with_partitions(self, table: Table) -> Table:
        added = {name: value for name, value in self.partitions.items() if table.find(name) is None}
        width, values = len(table.names), list(added.values())

        def widened(block: Block) -> Block:
            def column(index: int) -> Cells:
                return block.column(index) if index < width else [values[index - width]] * block.rows

            return block._replace(column=column)

        return replace(table, names=[*table.names, *added], blocks=lambda: map(widened, table.blocks()))


def _open(path: str, options: Options, schema: TableSchema | None, names: tuple[object, ...]) -> Table:
    from lamella.data.streams.parquet import open_whole_rows

    if (table := open_whole_rows(path)) is None:
        return open_table(path, options, schema, names)
    table.options = checked_options(options, schema)
    return table


def is_sharded(source: object) -> bool:
    """Whether a source can only be shards: a URL, a glob, or a folder of files named as Spark names them."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = str(expanded(source))
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name too long)
        for _, folders, names in os.walk(path):
            folders[:] = [folder for folder in folders if "=" in folder]
            if tables := list(filter(_is_table, names)):
                return all(map(_PART.match, tables))
        return False
    return bool(_URL.match(str(source))) or (not os.path.exists(path) and "*" in path)  # noqa: PTH110


def find_shards(source: StrPath) -> list[Shard]:
    """The files that hold rows, in order of their names. Markers, checksums and unfinished parts are skipped."""
    text, remote = os.fspath(source), None
    if _URL.match(text):
        fsspec = require("fsspec", "remote", f"Reading {text}")
        with _reaching(text):
            remote, pattern = fsspec.core.url_to_fs(text)
            found = (remote.glob if _WILDCARD.search(pattern) else remote.find)(pattern, detail=True)
            found = found or {pattern: remote.info(pattern)}
        sizes = {name: facts.get("size") for name, facts in found.items() if facts["type"] == "file"}
    else:
        pattern = expanded(text).as_posix()
        tops = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        paths = (path for top in map(Path, tops) for path in (top, *top.rglob("*")))
        sizes = {path.as_posix(): path.stat().st_size for path in paths if path.is_file()}
    if pattern in sizes:
        return [Shard(pattern, {}, remote)]
    stem = pattern if any(name.startswith(f"{pattern}/") for name in sizes) else _WILDCARD.split(pattern)[0]
    root = stem if stem == pattern else stem.rpartition("/")[0]
    below = {name: PurePosixPath(name.removeprefix(root).lstrip("/")).parts for name in sorted(sizes)}
    shards = [
        Shard(name, _partitions(parts[:-1]), remote)
        for name, parts in below.items()
        if sizes[name] != 0 and parts and _is_kept(parts, chosen=stem != pattern)
    ]
    if not shards:
        raise FileError(f"Cannot read {text}: there is no CSV or Parquet file there.")
    if {below[shard.path][0].lower() for shard in shards} >= {"train", "test"}:
        raise DataError(f"{text} holds train and test folders. Give each by itself.")
    return shards


def _is_kept(parts: tuple[str, ...], chosen: bool) -> bool:
    """A glob has `chosen` its files, whatever their suffix."""
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in parts)
    return not hidden and (chosen or _is_table(parts[-1]))


def _is_table(name: str) -> bool:
    path = PurePosixPath(name.lower())
    stray = name.startswith((".", "_")) or path.stem in ("readme", "license", "licence")
    return not stray and (path.suffix in _SUFFIXES if path.suffix else bool(_PART.match(name)))


def _partitions(folders: tuple[str, ...]) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(name): "" if value == _NULL_PARTITION else unquote(value) for name, value in pairs}


@contextlib.contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except LamellaError:
        raise
    except Exception as error:  # Each of fsspec's back ends has errors of its own.
        raise FileError(f"Cannot read {url}: {type(error).__name__}: {error}") from error
