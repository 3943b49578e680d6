"""What streaming costs, and how time and memory grow with the rows. Each case runs in a new process. Linux only."""

import argparse
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

import lamella as lm
from bench.workloads import table_network

SHARD = 100_000


def numbers(random, first, rows):
    """54 float32 columns and 7 classes."""
    x = random.random((54, rows), np.float32)
    return {f"x{at}": column for at, column in enumerate(x)} | {"label": (x[0] * 7).astype(np.int32)}


def visits(random, first, rows):
    """An id for each row, another that repeats, a date, two categories and six numbers."""

    def named(prefix, values):
        return pc.binary_join_element_wise(prefix, pa.array(values).cast(pa.string()), "")

    row, x = np.arange(first, first + rows), random.normal(size=(6, rows)).round(3)
    return {
        "visit_id": named("V", row),
        "customer_id": named("C", random.integers(first // 4, (first + rows) // 4, rows)),
        "day": np.datetime64("2020-01-01") + random.integers(0, 1500, rows),
        "shop": named("shop ", random.integers(0, 40, rows)),
        "channel": named("by ", random.integers(0, 4, rows)),
        **{f"x{at}": column for at, column in enumerate(x)},
        "label": np.where(x[0] + x[1] + random.normal(size=rows) > 0, "yes", "no"),
    }


def written(folder, columns, rows, suffix):
    folder.mkdir()
    write = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
    for number, first in enumerate(range(0, rows, SHARD)):
        shard = columns(np.random.default_rng(number), first, min(SHARD, rows - first))
        write(pa.table(shard), folder / f"part-{number:05}.{suffix}")
    return folder


def apart(function, *arguments):
    """The result, the seconds, and the peak in bytes of anonymous memory, which leaves out mapped files."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        status = Path(f"/proc/{process.submit(warmed_up).result()}/status")
        began, peak, work = time.perf_counter(), 0, process.submit(function, *arguments)
        while wait([work], 0.004).not_done:
            peak = max(peak, int(re.search(r"RssAnon:\s*(\d+)", status.read_text())[1]) * 1024)
        return work.result(), time.perf_counter() - began, peak


def warmed_up():
    lm.workflows.train("iris", epochs=1)
    return os.getpid()


class Clock(list):
    def on_epoch(self, run):
        self.append(time.perf_counter())


def later_epochs(folder, rounds):
    """For each round, the seconds of the second epoch in memory and streamed."""
    both, seconds = (lm.read_table(folder), lm.stream_table(folder)), []
    for data in both * rounds:
        table_network().fit(data, epochs=2, batch_size=32, listeners=[clock := Clock()])
        seconds.append(clock[1] - clock[0])
    return np.reshape(seconds, (rounds, 2))


def epochs(scratch, options):
    for suffix in options.formats:
        folder = written(scratch / suffix, numbers, options.rows, suffix)
        seconds = apart(later_epochs, folder, options.rounds)[0]
        ratios, speeds = seconds[:, 0] / seconds[:, 1], options.rows / np.median(seconds, axis=0)
        yield (
            f"A later epoch, {options.rows:,} rows of {suffix}",
            f"{speeds[1]:,.0f} rows a second streamed, {speeds[0]:,.0f} in memory",
            f"{statistics.median(ratios):.2f} of the speed ({ratios.min():.2f} to {ratios.max():.2f})",
            "at least 0.8",
        )


def recipe(folder):
    return lm.workflows.prepare(folder, epochs=1).spec


def trained(folder, spec):
    result = lm.workflows.train(folder, spec=spec)
    assert result.train.buffer and result.metrics["accuracy"] > 0.75


def growth(scratch, options):
    """Both sizes train the smaller one's default network for one epoch, so that a row is the same work."""
    sizes = options.rows, 10 * options.rows
    for suffix in options.formats:
        with tempfile.TemporaryDirectory(dir=scratch) as own:
            folders = [written(Path(own, str(rows)), visits, rows, suffix) for rows in sizes]
            spec = apart(recipe, folders[0])[0]
            (_, short, low), (_, long, high) = (apart(trained, folder, spec) for folder in folders)
        case = f"`train` on {sizes[0]:,} and {sizes[1]:,} rows of {suffix}"
        yield case, f"{short:.1f} and {long:.1f} s", f"{long / short:.1f} times the time", "about 10"
        more = (high - low) / (sizes[1] - sizes[0])
        yield case, f"{low / 1e6:,.0f} and {high / 1e6:,.0f} MB", f"{more:.0f} more bytes a row", "at most 32"


def trained_and_answered(path):
    network = lm.workflows.train(path, id="run", target="label", epochs=1).network
    assert len(lm.workflows.predict(network, path)) == 5000


def sequences(scratch, options):
    """Padded to one length, the 8 features of these sequences would take 1,600 MB."""
    peaks = []
    for lengths in ([22] * 5000, [20] * 4999 + [10_000]):
        run = np.repeat(np.arange(5000), lengths)
        x = np.random.default_rng(0).normal(run % 2, 1, (8, len(run))).round(3)
        columns = {f"x{at}": column for at, column in enumerate(x)}
        table = pa.table({"run": run, **columns, "label": np.where(run % 2, "up", "down")})
        pyarrow.csv.write_csv(table, path := scratch / "runs.csv")
        peaks.append(apart(trained_and_answered, path)[2])
    yield (
        "`train` and `predict` on 4,999 sequences of 20 steps and one of 10,000",
        f"{peaks[1] / 1e6:,.0f} MB; {peaks[0] / 1e6:,.0f} MB for 5,000 of 22",
        f"{peaks[1] / peaks[0]:.2f} times the memory",
        "about 1",
    )


CASES = {case.__name__: case for case in (epochs, growth, sequences)}


def main():
    parser = argparse.ArgumentParser("python -m bench.streaming", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--formats", nargs="+", choices=["parquet", "csv"], default=["parquet", "csv"])
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the smaller tables (1,000,000)")
    parser.add_argument("--rounds", type=int, default=5, help="of the epochs (5)")
    options = parser.parse_args()
    print("| Case | Measured | Ratio | Aim |\n| --- | --- | --- | --- |")
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            for row in CASES[name](Path(scratch), options):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
