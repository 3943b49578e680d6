"""Which files hold the rows of one table, as people, Spark, Hadoop and Hive write them."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from lamella.data.sources import SUFFIXES
from lamella.data.sources.files import File, is_hidden
from lamella.data.sources.folder import Wanted
from lamella.errors import DataError, FileError

_PART = re.compile(r"part[-.](?:[mr]-)?\d+|\d{6}_\d+(?:_copy_\d+)?(?:\.|$)")
_SPARK_PART = re.compile(r"part-(?:[mr]-)?\d{5}|\d{6}_\d")
_OTHER_FORMATS = {".bz2", ".deflate", ".snappy", ".lz4", ".lzo", ".zst", ".xz", ".orc", ".avro"}
# By how the name of a folder or file of their logs ends.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", ".metadata.json": "an Iceberg"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def are_shards(files: Sequence[File]) -> bool:
    """Whether Spark or Hadoop has written a folder: by the names of its parts, or by its markers."""
    within = [file for file in files if all("=" in folder for folder in file.below[:-1])]
    visible = [file for file in within if not _is_stray(file)]
    tables = [file for file in visible if is_table(file) or file.suffix in _OTHER_FORMATS]
    marked = any(file.below[-1] == "_SUCCESS" or len(file.below) > 1 for file in within)
    named = all(_SPARK_PART.match(file.below[-1]) for file in tables)
    return bool(tables) and (named or (marked and tables == visible))


def shards_among(files: Sequence[File], source: str, chosen: bool) -> list[File]:
    """The files that hold rows. Markers, checksums and unfinished parts are skipped.

    chosen: a glob picked them, so their suffixes do not matter.
    """
    for log in (log for file in files for name in file.below for log in _LOGS if name.endswith(log)):
        raise DataError(
            f"{source} is {_LOGS[log]} table, whose files still hold its deleted and replaced rows. "
            "Write it out as plain Parquet."
        )
    files = [file for file in files if file.size != 0 and not _is_hidden(file.below)]
    for file in files:
        unread = file.suffix in _OTHER_FORMATS or not (chosen or is_table(file) or file.suffix == ".crc")
        if unread and _PART.match(file.below[-1]):
            raise DataError(
                f"{file.name} is a part of the table, and cannot be read. "
                "Write the parts as Parquet, or as CSV that is plain or gzipped."
            )
    shards = list(files) if chosen else tables_among(files)
    if not shards:
        raise FileError(f"Cannot read {source}: there is no table there, such as a CSV or Parquet file.")
    if {shard.below[0].lower().partition(".")[0] for shard in shards} >= {"train", "test"}:
        raise DataError(
            f"{source} holds both train and test. Give the first, and the second as --test (test=)."
        )
    return shards


def tables_among(files: Sequence[File]) -> list[File]:
    """Those that are named as tables. Beside other formats, a .json file describes the data and holds none."""
    tables = [file for file in files if is_table(file)]
    return [file for file in tables if file.suffix != ".json" or _PART.match(file.below[-1])] or tables


def is_table(file: File) -> bool:
    """Whether a file in a folder is named as a table."""
    if _is_stray(file) or any(map(is_hidden, file.below)):
        return False
    return file.suffix in SUFFIXES if file.suffix else bool(_PART.match(file.below[-1]))


TABLES = Wanted("tables", is_table, "CSV")


def partitions(shard: File) -> dict[str, str]:
    """The columns that a shard's folders spell, as year=2024/ does."""
    pairs = (folder.split("=", 1) for folder in shard.below[:-1] if "=" in folder)
    return {unquote(name): "" if value == _NULL_PARTITION else unquote(value) for name, value in pairs}


def _is_hidden(below: tuple[str, ...]) -> bool:
    """A column's name may start with an underscore, so _day=1/ is no hidden folder."""
    marked = (name for name in below if name.startswith("_") and (name is below[-1] or "=" not in name))
    return not below[-1] or any(map(is_hidden, below)) or any(marked)


def _is_stray(file: File) -> bool:
    name = file.below[-1].lower()
    unread = name.partition(".")[0] in ("", "readme", "license", "licence")
    return unread or name.startswith("_") or name.endswith("_$folder$")
