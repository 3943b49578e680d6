"""CSV or Parquet shards as a stream."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import msgspec

from lamella.data.dataset import Dataset
from lamella.data.streams.columns import CellSample
from lamella.data.streams.cutting import Part, cut
from lamella.data.streams.holdout import check_settings, group_lots
from lamella.data.streams.parts import Heading, Opener
from lamella.data.streams.shards import find_shards
from lamella.data.streams.stream import DataStream
from lamella.data.streams.team import Team
from lamella.data.tables.applying import apply_schema, match_columns
from lamella.data.tables.cells import fold, quoted, texts
from lamella.data.tables.learning import learn_table, require_inputs
from lamella.data.tables.loaded import Loaded, notice_gap_counts
from lamella.data.tables.roles import assign_roles
from lamella.data.tables.schema import TableSchema, Task
from lamella.data.tables.table import ColumnKey, Options, Table, setting
from lamella.data.tables.targets import default_target, named_target
from lamella.errors import DataError
from lamella.files import StrPath
from lamella.labels import counted


def stream_table(
    source: StrPath,
    target: ColumnKey | None = None,
    *,
    task: Task | None = None,
    drop: ColumnKey | Iterable[ColumnKey] = (),
    kinds: Mapping[Any, str] | None = None,
    group: ColumnKey | None = None,
    time: ColumnKey | None = None,
    holdout: float = 0.0,
    seed: int = 0,
    buffer: int | None = None,
    team: Team | None = None,
    **options: Unpack[Options],
) -> DataStream:
    """A table too large for memory: one file, a folder of shards, a glob, or a URL of any of those.

    holdout, seed: the share of the rows, and at most about 100,000, to keep in `held_out`. They are whole
        groups, the latest or drawn at random, as `read_table` and `Dataset.split` would have it.
    buffer: how many rows are shuffled together. By default 30 MB of them.
    team: what `join_processes` gave. All its processes must make this call, and each reads only its share.
    The other settings are those of `read_table`.
    """
    team, drop = team or Team(), [drop] if isinstance(drop, str | int) else list(drop or ())
    named = [key for key in (target, group, time) if key is not None and key is not False]
    with team.jointly("list of files"):
        check_settings(holdout, buffer)
        if all(key is not None and key is not False for key in (group, time)):
            raise DataError("A stream is split by --group (group=) or by --time (time=), and not by both.")
        shards = find_shards(source)
    team.check_same("files", [(shard.below, shard.size) for shard in shards], "All must see the same ones.")
    settings = [target, task, drop, kinds, group, time, holdout, seed, buffer, sorted(options.items())]
    team.check_same("settings", settings)
    parts = cut(shards, team)
    opener = Opener(options, None, (*named, *(kinds or ()))).headed(parts, team)

    def learned() -> tuple[Dataset, Table, int]:
        """From a sample of the cells, which is let go before the rows are surveyed."""
        watched = [key for key in (target, *(kinds or ())) if key is not None]
        cells = CellSample(str(source), parts, opener, watched, team)
        table, chosen = cells.table, target
        if chosen is None and task != "autoencode":
            chosen = _default_target(table, opener.heading)
        roles, splits = assign_roles(table, task, chosen, group, time, drop, kinds), bool(holdout)
        loaded = learn_table(table, roles, splits, splits and time is None and task != "autoencode")
        require_inputs(loaded)
        like = _as_examples(loaded, seed if holdout else None)
        # The counts in these two kinds of notice are the sample's, so they are made again below.
        sampled = ("Gaps: ", f"without a value in the target {loaded.schema.target!r}")
        notices = [notice for notice in like.notices if not any(words in notice for words in sampled)]
        return like, Table(table.name, [], True, lambda: iter(()), notices=notices), cells.rows

    like, told, rows = learned()
    schema = like.schema
    assert isinstance(schema, TableSchema)
    reading = functools.partial(
        examples, opener=replace(opener, schema=schema), seed=seed if holdout else None
    )
    readers = [functools.partial(reading, part) for part in parts]
    stream = DataStream(
        str(source), readers, like, rows, holdout=holdout, seed=seed, buffer=buffer, team=team
    )
    _tell(told, stream, schema, rows)
    stream.notices = tuple(told.notices)
    return stream


def open_shards(
    source: StrPath, options: Options, schema: TableSchema, names: tuple[object, ...] = ()
) -> tuple[list[Part], Opener]:
    """Whole shards, to be read in order as a model's training data was."""
    parts = list(map(Part, find_shards(source)))
    opener = Opener(options, schema, names)
    return parts, opener.headed(parts, Team()) if len(parts) > 1 else opener


def examples(part: Part, opener: Opener, seed: int | None = None) -> Iterator[Dataset]:
    """A part's rows that have a target, a block at a time. With a `seed`, they have what splitting them needs."""
    schema = opener.schema
    assert schema
    # Groups are told apart by their lots, which unlike their codes are the same in every block.
    ungrouped, wanted = msgspec.structs.replace(schema, group=None), schema.task != "autoencode"

    def read(piece: Table) -> Dataset | None:
        loaded = apply_schema(piece, ungrouped, wanted or (None if schema.time else False))
        if wanted and loaded.targets and not loaded.targets.present.any():
            return None
        loaded.schema = schema
        return _as_examples(loaded, seed)

    return filter(None, opener.pieces(part, read))


def _as_examples(loaded: Loaded, seed: int | None) -> Dataset:
    """Of a table of one block. An autoencoder's rows need no target, and are given none."""
    table, schema = loaded.table, loaded.schema
    if schema.group and seed is not None:
        cells = texts(table.sample.column(match_columns(table, schema)[schema.group]))
        ids = {text: None if (key := fold(text)) in table.gaps else key for text in set(cells)}
        loaded.groups = group_lots(list(map(ids.__getitem__, cells)), seed)
    if schema.task == "autoencode":
        loaded.targets = None
    return loaded.dataset(schema.task != "autoencode")


def _tell(told: Table, stream: DataStream, schema: TableSchema, rows: int) -> None:
    if skipped := rows - len(stream) - stream.aside:
        told.notice(f"Skipped {counted(skipped, 'row')} without a value in the target {schema.target!r}.")
    gaps = (len(stream) - stream.totals.present).astype(int).tolist()
    names = [feature.name for feature in schema.features]
    notice_gap_counts(told, zip(names, gaps, strict=True))
    if stream.held_out and (column := schema.group or (schema.time and schema.time.name)):
        flag = "group" if schema.group else "time"
        told.notice(
            f"Held out {counted(stream.aside, 'row')} by {column!r}: {stream.held_as}. "
            f"To split at random, use --no-{flag} ({flag}=False)."
        )


def _default_target(table: Table, heading: Heading | None) -> int:
    """Without a header that is the last column, which may then be the file's last or the folders'."""
    if not heading or heading.header or not heading.partitions:
        return default_target(table)
    if (index := named_target(table)) is None:
        raise DataError(
            f"{table.name} has no header, and its folders add {quoted(heading.partitions)}. Name the column to "
            f"predict, or give its position, as in {setting('target', str(len(heading.names) - 1))}."
        )
    return index
