"""Real PySpark in local mode: training on what it writes, and scoring its DataFrames."""

import os
import runpy
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from reviews import reviews

import lamella as lm
from lamella import workflows

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:PySpark does not yet fully support")]

ROWS = 600
COLUMNS = """id long, seen timestamp, price decimal(9,2), visits int, `plan.kind` string, member boolean,
    shop struct<size: double>, tags array<string>, region string, year int, label string"""


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="pip install --group spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "50",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        yield session
        session.stop()


@pytest.fixture(scope="module")
def rows():
    """The label goes by the price and by the hour in UTC."""
    random, found = np.random.default_rng(0), []
    for number in range(ROWS):
        seen = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=int(random.integers(500_000)))
        price = Decimal(int(random.integers(10_000))) / 100
        visits = None if number % 7 == 0 else int(random.integers(40))
        cells = [
            str(random.choice(["basic", "plus"])),
            bool(random.random() < 0.5),
            (random.random(),),
            ["a"],
        ]
        label = "yes" if price > 20 and seen.hour < 12 else "no"
        found.append(
            (number, seen, price, visits, *cells, ["a/b", "c d", None][number % 3], 2023 + number % 2, label)
        )
    return found


@pytest.fixture(scope="module")
def folder(spark, rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("spark") / "visits"
    spark.createDataFrame(rows, COLUMNS).repartition(2).write.partitionBy("region", "year").parquet(str(path))
    return path


@pytest.fixture(scope="module")
def trained(folder):
    return workflows.train(folder, target="label", drop=["tags"], threads=1)


def columns(frame):
    return frame.toArrow().sort_by("id").to_pydict()


def test_the_folder_that_spark_writes_is_read_whole_and_learned(folder, rows, trained):
    parts = list(folder.rglob("*.parquet"))
    assert (folder / "_SUCCESS").exists() and list(folder.rglob(".*.crc")) and len(parts) == 12
    assert pq.ParquetFile(parts[0]).schema.column(1).physical_type == "INT96"
    kept = workflows.predict(trained.network, folder, keep=["id", "seen", "price", "region", "year"])
    read = {
        int(id_): cells for id_, *cells in zip(*(kept[name] for name in list(kept.held)[3:]), strict=True)
    }
    assert len(kept) == len(read) == ROWS
    for id_, seen, price, *_, region, year, _ in rows:
        assert np.datetime64(read[id_][0]) == np.datetime64(seen.replace(tzinfo=None))
        assert [float(read[id_][1]), read[id_][2], int(read[id_][3])] == [float(price), region or "", year]
    assert trained.metrics["accuracy"] > 0.85


def test_a_frame_gets_the_answers_of_its_files_in_any_session_zone(spark, folder, trained):
    frame = spark.read.parquet(str(folder))
    scored = workflows.predict_spark(trained.network, frame)
    assert scored.columns == [*frame.columns, "prediction", "p(no)", "p(yes)"]
    found, expected = columns(scored), workflows.predict(trained.network, folder, keep="id")
    order = np.argsort(expected["id"].astype(int))
    assert {name: found[name] for name in frame.columns} == columns(frame)
    assert found["prediction"] == expected["prediction"][order].tolist()
    np.testing.assert_allclose(found["p(yes)"], expected["p(yes)"][order], atol=1e-6)

    # The same clock times, in another zone.
    local = frame.withColumn("seen", frame.seen - timedelta(hours=9))
    moved = columns(workflows.predict_spark(trained.network, local, time_zone="Asia/Tokyo"))
    np.testing.assert_allclose(moved["p(yes)"], found["p(yes)"], atol=1e-6)


def test_each_worker_loads_a_model_once(spark, folder, trained):
    def loads(batches):
        import pyarrow as pa

        from lamella.workflows.spark import _loaded

        list(batches)
        yield pa.record_batch({"worker": [os.getpid()], "loads": [_loaded.cache_info().misses]})

    # A changed model is another, which no worker has loaded yet.
    network = lm.Network.from_saved(trained.network.saved())
    network.set_note("copy", {"number": 1})
    frame, counts = spark.read.parquet(str(folder)).repartition(4), "worker long, loads long"
    before = {
        row.worker: row.loads for row in spark.range(4, numPartitions=4).mapInArrow(loads, counts).collect()
    }
    assert workflows.predict_spark(network, frame).where("prediction is not null").count() == ROWS
    after = {
        row.worker: row.loads for row in spark.range(4, numPartitions=4).mapInArrow(loads, counts).collect()
    }
    assert {after[worker] - before.get(worker, 0) for worker in after} - {0} == {1}


def test_quantities_texts_taken_names_and_rows_with_nothing_in_them(spark):
    data = reviews() | {"stars": np.random.default_rng(0).normal(size=200)}
    network = workflows.train(data, target="stars", drop=["label"], epochs=2, threads=1).network
    texts = [data["text"][0], None, "", data["text"][1]]
    frame = spark.createDataFrame(
        [(n, text, 1) for n, text in enumerate(texts)], "id int, text string, Prediction int"
    )
    found = columns(workflows.predict_spark(network, frame))
    assert list(found) == ["id", "text", "Prediction (kept)", "prediction"]
    np.testing.assert_allclose(found["prediction"], workflows.predict(network, {"text": texts})["prediction"])
    assert workflows.predict_spark(network, frame.select("text")).count() == 4
    assert workflows.predict_spark(network, frame.where("id > 9")).collect() == []


def test_intervals_and_thresholds(spark, folder, trained):
    frame = spark.read.parquet(str(folder))
    strict = columns(workflows.predict_spark(trained.network, frame, threshold=0.9))
    assert strict["prediction"] == ["yes" if p >= 0.9 else "no" for p in strict["p(yes)"]]
    network = workflows.train(folder, target="price", drop=["tags"], epochs=2, threads=1).network
    ends = columns(workflows.predict_spark(network, frame, interval=0.9))
    assert np.all(np.diff([ends[name] for name in ("lower", "prediction", "upper")], axis=0) > 0)


def test_mistakes_are_refused_before_any_job(spark, folder, trained):
    frame = spark.read.parquet(str(folder))
    with pytest.raises(lm.DataError, match="lacks the column 'price'"):
        workflows.predict_spark(trained.network, frame.drop("price"))
    with pytest.raises(lm.SpecError, match="takes a Spark DataFrame"):
        workflows.predict_spark(trained.network, {"price": [1]})
    with pytest.raises(lm.SpecError, match="time zone"):
        workflows.predict_spark(trained.network, frame, time_zone="Tokyo")
    forecaster = workflows.train(
        {"sold": np.sin(np.arange(200.0))}, target="sold", window=5, epochs=1
    ).network
    with pytest.raises(lm.SpecError, match="takes series"):
        workflows.predict_spark(forecaster, frame)


def test_the_example(spark, tmp_path, monkeypatch):
    # Java has a working folder of its own.
    writer = type(spark.range(1).write)
    write = writer.parquet
    monkeypatch.setattr(writer, "parquet", lambda self, path, **own: write(self, str(tmp_path / path), **own))
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(Path(__file__).parents[2] / "examples" / "spark_scoring.py")["accuracy"] >= 0.95
