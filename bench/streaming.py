"""Peak memory and speed of the table network on shards, beside its speed on rows in memory."""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

import lamella as lm
from bench.workloads import table_network


def write_shards(folder, rows, files, suffix="parquet"):
    """54 random float32 columns and 7 classes. Past the tenth, files are links to those, which saves the disk."""
    duckdb.execute("SET enable_progress_bar = false")
    columns = ", ".join(f"random()::FLOAT AS x{number}" for number in range(54))
    rows_of = f"SELECT *, floor(x0 * 7)::INT AS label FROM (SELECT {columns} FROM range({rows // files}))"
    paths = [Path(folder, f"part-{number:05}.{suffix}") for number in range(files)]
    for number, path in enumerate(paths):
        if number < 10:
            duckdb.execute(f"COPY ({rows_of}) TO ?", [str(path)])
        else:
            path.hardlink_to(paths[number % 10])


def epoch(source, streamed):
    """Seconds to open the data, rows a second in the first epoch, and this process's peak memory in MB."""
    began = time.perf_counter()
    data = lm.stream_table(source) if streamed else lm.read_table(source)
    opened = time.perf_counter() - began
    seconds = table_network().fit(data, batch_size=32).seconds
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return opened, len(data) / seconds, peak


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser("python -m bench.streaming", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--shard", type=int, default=100_000, help="rows in a file (100,000)")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    options = parser.parse_args()
    print("| Rows | Read | Opening, s | Rows a second | Of the speed in memory | Peak memory, MB |")
    print("| --- " * 6 + "|")
    usual = None
    for rows, streamed in [(options.rows[0], False), *((rows, True) for rows in options.rows)]:
        with tempfile.TemporaryDirectory() as folder:
            apart(
                write_shards, folder, rows, max(rows // options.shard, 1) if streamed else 1, options.format
            )
            opened, speed, peak = apart(epoch, folder if streamed else next(Path(folder).iterdir()), streamed)
        usual, how = usual or speed, "streamed" if streamed else "in memory"
        print(
            f"| {rows:,} | {how} | {opened:.1f} | {speed:,.0f} | {speed / usual:.2f} | {peak:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
