"""A model's answers for a Spark DataFrame, worked out on Spark's own workers."""

import copy
import functools
import pickle
import zoneinfo
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from lamella.errors import SpecError, warn
from lamella.network import Network
from lamella.workflows.predict import Predictions, predict
from lamella.workflows.reading import only_input

_SPARK_TYPES = {
    pa.bool_(): "boolean",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
}


def predict_spark(
    network: Network,
    frame: Any,
    *,
    threshold: float | None = None,
    interval: float | None = None,
    time_zone: str = "UTC",
) -> Any:
    """Give a Spark DataFrame with the columns of `frame`, and then the answers of `predict`.

    It is lazy, as Spark is. The model travels with the job, and each Python worker loads it once. Workers need
    Lamella installed, and write the readers' notices to their logs.

    Args:
        network: A model that answers for each row of a table by itself, so not one of sequences or forecasts.
        frame: A `pyspark.sql.DataFrame`. A column that has an answer's name gets " (kept)" added to its own.
        threshold: Of two classes, the probability from which the positive one is predicted.
        interval: For numbers, also give "lower" and "upper", between which this share of the true values lie.
        time_zone: The clock by which timestamps are read. Spark's Parquet files are in UTC. For a model that was
            trained on local times, as from `toPandas()` or a CSV file, name their zone.
    """
    schema = only_input(network).schema
    if not hasattr(frame, "mapInArrow"):
        raise SpecError(f"predict_spark takes a Spark DataFrame, not a {type(frame).__name__}. Use predict.")
    if schema and schema.form != "table":
        raise SpecError(
            f"This model takes {schema.form}, and Spark hands out rows in pieces, each to be answered by itself. "
            "Write the data to files, and use predict."
        )
    try:
        zoneinfo.ZoneInfo(time_zone)
    except (LookupError, ValueError, TypeError, OSError):
        raise SpecError(f'There is no time zone {time_zone!r}. Give a name such as "Europe/Paris".') from None
    scorer = _Scorer(pickle.dumps(network.saved()), frame.columns, threshold, interval, time_zone)
    # A row of missing values shows the answers' types, and any absent column, before a job is run.
    nothing = [pa.nulls(1, _outline(field.dataType)) for field in frame.schema]
    answers = _table(scorer.predictions(network, nothing)).schema
    # Columns go by their numbers, since mapInArrow takes a dot in a name for a struct's field.
    numbered = frame.toDF(*map(str, range(len(frame.columns))))
    result = copy.deepcopy(numbered.schema)
    for number, kind in enumerate(answers.types, len(frame.columns)):
        result.add(str(number), _SPARK_TYPES[kind])
    return numbered.mapInArrow(scorer.scored, result).toDF(
        *_kept(frame.columns, answers.names), *answers.names
    )


class _Scorer(NamedTuple):
    saved: bytes
    names: list[str]
    threshold: float | None
    interval: float | None
    time_zone: str

    def scored(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Runs on a worker, for one partition."""
        network, said = _loaded(self.saved)
        for batch in filter(len, batches):
            predictions = self.predictions(network, batch.columns)
            for notice in predictions.notices:
                if (code := getattr(notice, "code", "")) and code not in said:
                    said.add(code)
                    warn(f"In a batch of {len(batch):,} rows: {notice}")
            columns = [*batch.columns, *_table(predictions).columns]
            yield from pa.table(columns, list(map(str, range(len(columns))))).to_batches()

    def predictions(self, network: Network, columns: list[pa.Array]) -> Predictions:
        rows = pa.RecordBatch.from_arrays([x.cast(self._zoned(x.type)) for x in columns], self.names)
        return predict(network, rows, threshold=self.threshold, interval=self.interval, threads=1)

    def _zoned(self, kind: pa.DataType) -> pa.DataType:
        """Spark labels its timestamps with the session's zone, which the answers must not depend on."""
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(self._zoned(field.type)) for field in kind])
        return pa.timestamp(kind.unit, self.time_zone) if pa.types.is_timestamp(kind) and kind.tz else kind


@functools.lru_cache(4)
def _loaded(saved: bytes) -> tuple[Network, set[str]]:
    """The network, which outlasts the task, and the kinds of notice given for it. Spark has a worker for each core."""
    return Network.from_saved(pickle.loads(saved), threads=1), set()


def _outline(kind: Any) -> pa.DataType:
    """Of a Spark type, only the fields of its structs, which are columns to a model."""
    fields = getattr(kind, "fields", None)
    return pa.struct([(field.name, _outline(field.dataType)) for field in fields]) if fields else pa.string()


def _kept(names: list[str], answers: list[str]) -> list[str]:
    """The frame's names, apart from the answers'. Spark ignores their case."""
    taken, kept = {name.lower() for name in (*names, *answers)}, list(names)
    for at, name in enumerate(names):
        while name.lower() in map(str.lower, answers) and kept[at].lower() in taken:
            kept[at] += " (kept)"
    return kept


def _table(predictions: Predictions) -> pa.Table:
    """Spark has no unsigned numbers."""
    table = predictions.to_arrow()
    kinds = [pa.int64() if pa.types.is_integer(kind) else kind for kind in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))
