"""CSV or Parquet shards as a stream."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

from lamella.data.dataset import Dataset
from lamella.data.streams.columns import CellSample
from lamella.data.streams.shards import Shard, find_shards
from lamella.data.streams.stream import DataStream, check_settings
from lamella.data.tables.applying import apply_schema
from lamella.data.tables.learning import assign_roles, learn_table, require_inputs
from lamella.data.tables.loaded import notice_counts
from lamella.data.tables.schema import TableSchema, Task
from lamella.data.tables.table import Block, ColumnKey, Options, Table
from lamella.data.tables.targets import default_target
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
    **options: Unpack[Options],
) -> DataStream:
    """A table too large for memory: one file, a folder of shards, a glob, or a URL of any of those.

    holdout, seed: the share of the rows, drawn at random and at most 100,000, to keep in `held_out`.
    buffer: how many rows are shuffled together. By default 30 MB of them.
    The other settings are those of `read_table`.
    """
    check_settings(holdout, buffer)
    shards = find_shards(source)
    cells = CellSample(shards, options, [*([] if target is None else [target]), *(kinds or ())])
    table = cells.table(str(source))
    if target is None and task != "autoencode":
        target = default_target(table)
    loaded = learn_table(table, assign_roles(table, task, target, None, None, drop, kinds))
    require_inputs(loaded)
    schema = loaded.schema
    if holdout and schema.group:
        raise DataError(
            f"The id {schema.group!r} repeats, and a stream cannot keep its rows on one side of a split. "
            "Give a test set of its own with --test, or drop that column to split by rows."
        )
    # The counts in these two kinds of notice are the sample's, so they are made again below.
    like = loaded.dataset(True)
    table.notices = [notice for notice in like.notices if not notice.startswith(("Gaps", "Skipped"))]
    like = like if task != "autoencode" else replace(like, y=None, classes=None)
    parts = [functools.partial(_examples, shard, cells.options, schema) for shard in shards]
    stream = DataStream(str(source), parts, like, cells.rows, holdout, seed, buffer)
    if skipped := cells.rows - len(stream) - len(stream.held_out or ()):
        table.notice(f"Skipped {counted(skipped, 'row')} without a value in the target {schema.target!r}.")
    assert stream.sample.totals
    gaps = (len(stream) - stream.sample.totals.count).astype(int).tolist()
    names = [feature.name for feature in schema.features]
    notice_counts(
        table, "Gaps", zip(names, gaps, strict=True), "The model fills them from its training data."
    )
    stream.notices = tuple(table.notices)
    return stream


def table_pieces(
    shard: Shard, options: Options, schema: TableSchema, names: tuple[object, ...] = ()
) -> Iterator[Table]:
    """A shard as tables of one block each."""
    with shard.opened(options, schema, names) as table:
        tally = functools.cache(table.tally)

        def piece(block: Block) -> Table:
            some = replace(table, blocks=functools.partial(iter, [block]), notices=[*table.notices])
            # What a block leaves in doubt, such as the order of day and month, the rest of its file may show.
            some.tally = lambda indices: tally(tuple(indices))  # type: ignore[method-assign]
            return some

        yield from map(piece, table.blocks())  # A loop would keep each block's cells while the shard waits.


def _examples(shard: Shard, options: Options, schema: TableSchema) -> Iterator[Dataset]:
    wanted = schema.task != "autoencode"

    def read(piece: Table) -> Dataset | None:
        loaded = apply_schema(piece, schema, wanted)
        return loaded.dataset(wanted) if loaded.targets is None or loaded.targets.present.any() else None

    return filter(None, map(read, table_pieces(shard, options, schema)))
