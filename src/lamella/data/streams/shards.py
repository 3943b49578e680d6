"""Which files hold the rows of one table, as Spark, Hadoop and Hive write them."""

import os
import re
from pathlib import PurePosixPath
from urllib.parse import unquote

from lamella.data.streams.places import File, find_files, is_url
from lamella.errors import DataError, FileError
from lamella.files import StrPath, expanded

_PART = re.compile(r"part[-.](?:[mr]-)?\d+|\d{6}_\d+(?:_copy_\d+)?(?:\.|$)")
_SPARK_PART = re.compile(r"part-(?:[mr]-)?\d{5}|\d{6}_\d")
_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gz", ".parquet", ".parq", ".pq"}
_OTHER_FORMATS = {".bz2", ".deflate", ".snappy", ".lz4", ".lzo", ".zst", ".xz", ".orc", ".avro", ".json"}
# By how the name of a folder or file of their logs ends.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", ".metadata.json": "an Iceberg"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_sharded(source: object) -> bool:
    """Whether a source can only be streamed: a URL, a glob, or a folder that Spark or Hadoop has written."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = str(expanded(source))
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name too long)
        return is_url(source) or (not os.path.exists(path) and "*" in path)  # noqa: PTH110
    marked = False
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if "=" in name]
        marked |= "_SUCCESS" in names or folder != path
        visible = [name for name in names if not _is_stray(name)]
        if tables := [name for name in visible if _is_table(name) or _suffix(name) in _OTHER_FORMATS]:
            return all(map(_SPARK_PART.match, tables)) or (marked and tables == visible)
    return False


def find_shards(source: StrPath) -> list[File]:
    """The files that hold rows, in order of their names. Markers, checksums and unfinished parts are skipped."""
    files, chosen = find_files(source)
    if files and not files[0].below:
        return files
    for log in (log for file in files for name in file.below for log in _LOGS if name.endswith(log)):
        raise DataError(
            f"{source} is {_LOGS[log]} table, whose files still hold its deleted and replaced rows. "
            "Write it out as plain Parquet."
        )
    files = [file for file in files if file.size != 0 and not _is_hidden(file.below)]
    for file in files:
        name = file.below[-1]
        unread = _suffix(name) in _OTHER_FORMATS or not (chosen or _is_table(name) or _suffix(name) == ".crc")
        if unread and _PART.match(name):
            raise DataError(
                f"{file.name} is a part of the table, and cannot be read. "
                "Write the parts as Parquet, or as CSV that is plain or gzipped."
            )
    shards = [file for file in files if chosen or _is_table(file.below[-1])]
    if not shards:
        raise FileError(f"Cannot read {source}: there is no CSV or Parquet file there.")
    if {shard.below[0].lower() for shard in shards} >= {"train", "test"}:
        raise DataError(f"{source} holds train and test folders. Give each by itself.")
    return shards


def partitions(shard: File) -> dict[str, str]:
    """The columns that a shard's folders spell, as year=2024/ does."""
    pairs = (folder.split("=", 1) for folder in shard.below[:-1] if "=" in folder)
    return {unquote(name): "" if value == _NULL_PARTITION else unquote(value) for name, value in pairs}


def _is_hidden(below: tuple[str, ...]) -> bool:
    """A column's name may start with an underscore, so _day=1/ is no hidden folder."""
    folders = (name for name in below[:-1] if name.startswith(".") or "=" not in name)
    return below[-1].startswith((".", "_")) or any(name.startswith((".", "_")) for name in folders)


def _is_stray(name: str) -> bool:
    stem = PurePosixPath(name.lower()).stem
    return (
        name.startswith((".", "_")) or name.endswith("_$folder$") or stem in ("readme", "license", "licence")
    )


def _is_table(name: str) -> bool:
    suffix = _suffix(name)
    return not _is_stray(name) and (suffix in _SUFFIXES if suffix else bool(_PART.match(name)))


def _suffix(name: str) -> str:
    return PurePosixPath(name.lower()).suffix
