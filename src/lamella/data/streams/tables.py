"""CSV or Parquet shards as a stream."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

from lamella.data.dataset import Dataset
from lamella.data.streams.columns import CellSample
from lamella.data.streams.cutting import Part, cut
from lamella.data.streams.parts import Heading, Opener
from lamella.data.streams.shards import find_shards
from lamella.data.streams.stream import DataStream, check_settings
from lamella.data.streams.team import Team
from lamella.data.tables.applying import apply_schema
from lamella.data.tables.cells import quoted
from lamella.data.tables.learning import learn_table, require_inputs
from lamella.data.tables.loaded import notice_counts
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
    holdout: float = 0.0,
    seed: int = 0,
    buffer: int | None = None,
    team: Team | None = None,
    **options: Unpack[Options],
) -> DataStream:
    """A table too large for memory: one file, a folder of shards, a glob, or a URL of any of those.

    holdout, seed: the share of the rows, drawn at random and at most 100,000, to keep in `held_out`.
    buffer: how many rows are shuffled together. By default 30 MB of them.
    team: what `join_processes` gave. All its processes must make this call, and each reads only its share.
    The other settings are those of `read_table`.
    """
    team, drop = team or Team(), [drop] if isinstance(drop, str | int) else list(drop or ())
    with team.jointly("list of files"):
        check_settings(holdout, buffer)
        shards = find_shards(source)
    team.check_same("files", [(shard.below, shard.size) for shard in shards], "All must see the same ones.")
    settings = [target, task, drop, kinds, holdout, seed, buffer, sorted(options.items())]
    team.check_same("settings", repr(settings))
    parts, watched = cut(shards, team), (*([] if target is None else [target]), *(kinds or ()))
    opener = Opener(options, None, watched).headed(parts, team)

    def learned() -> tuple[Dataset, Table, int]:
        cells = CellSample(str(source), parts, opener, watched, team)
        table, chosen = cells.table, target
        if chosen is None and task != "autoencode":
            chosen = _default_target(table, opener.heading)
        loaded = learn_table(table, assign_roles(table, task, chosen, None, None, drop, kinds))
        require_inputs(loaded)
        like = loaded.dataset(True)
        # The counts in these two kinds of notice are the sample's, so they are made again below.
        sampled = ("Gaps: ", f"without a value in the target {loaded.schema.target!r}")
        notices = [notice for notice in like.notices if not any(words in notice for words in sampled)]
        like = like if task != "autoencode" else like.replace(y=None, classes=None)
        return like[[0]], Table(table.name, [], True, lambda: iter(()), notices=notices), cells.rows

    like, told, rows = learned()
    schema = like.schema
    assert isinstance(schema, TableSchema)
    if holdout and schema.group:
        raise DataError(
            f"The id {schema.group!r} repeats, and a stream cannot keep its rows on one side of a split. "
            "Give a test set of its own with --test, or drop that column to split by rows."
        )
    readers = [functools.partial(examples, part, replace(opener, schema=schema)) for part in parts]
    stream = DataStream(
        str(source), readers, like, rows, holdout=holdout, seed=seed, buffer=buffer, team=team
    )
    if skipped := rows - len(stream) - len(stream.held_out or ()):
        told.notice(f"Skipped {counted(skipped, 'row')} without a value in the target {schema.target!r}.")
    gaps = (len(stream) - stream.totals.present).astype(int).tolist()
    names = [feature.name for feature in schema.features]
    notice_counts(told, "Gaps", zip(names, gaps, strict=True), "The model fills them from its training data.")
    stream.notices = tuple(told.notices)
    return stream


def open_shards(
    source: StrPath, options: Options, schema: TableSchema, names: tuple[object, ...] = ()
) -> tuple[list[Part], Opener]:
    """Whole shards, to be read in order as a model's training data was."""
    parts = list(map(Part, find_shards(source)))
    opener = Opener(options, schema, names)
    return parts, opener.headed(parts, Team()) if len(parts) > 1 else opener


def examples(part: Part, opener: Opener) -> Iterator[Dataset]:
    """A part's rows that have a target, a block at a time. An autoencoder's need none, and are given none."""
    schema = opener.schema
    assert schema
    wanted = schema.task != "autoencode"

    def read(piece: Table) -> Dataset | None:
        loaded = apply_schema(piece, schema, wanted)
        return loaded.dataset(wanted) if loaded.targets is None or loaded.targets.present.any() else None

    return filter(None, opener.pieces(part, read))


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
