"""A team divides the reading, and gets the stream that one reader gets. Threads stand in for processes."""

import contextlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sharded import pictures, pictures_of_others, rows_of, spoil, written

import lamella as lm
from lamella.data.options import Reading
from lamella.data.processes import Team
from lamella.data.reading import learn
from lamella.data.sources import csv
from lamella.data.sources.origin import locate
from lamella.data.tables.table import Table


@pytest.fixture(autouse=True)
def no_shared_locks(monkeypatch):
    """Before Python 3.12 a cached property has one lock for all objects, which processes would not share."""
    for cached in (Table.sample, Table.decimals):
        monkeypatch.setattr(cached, "lock", contextlib.nullcontext(), raising=False)


def together(size, work):
    """The future of `work(team)` for each rank."""
    messages, meeting = [b""] * size, threading.Barrier(size, timeout=30)

    def run(rank):
        def gather(message):
            messages[rank] = message
            meeting.wait()
            gathered = list(messages)
            meeting.wait()
            return gathered

        try:
            return work(Team(rank, size, gather))
        except lm.LamellaError:
            raise
        except Exception:
            meeting.abort()
            raise

    with ThreadPoolExecutor(size) as pool:
        return [pool.submit(run, rank) for rank in range(size)]


def contents(stream):
    return [stream.schema, stream.buffer, rows_of(stream), rows_of(stream.held_out), len(stream.notices)]


def assert_as_alone(size, opened, whole, shares):
    expected = contents(opened(whole))
    for found in together(size, lambda team: contents(opened(shares[team.rank], team=team))):
        np.testing.assert_equal(found.result(), expected)


def table(source, **more):
    return lm.stream_table(source, holdout=0.1, buffer=90, **more)


@pytest.mark.parametrize(
    ("size", "suffix", "by"), [(2, "csv", []), (3, "parquet", []), (5, "csv", ["label"])]
)
def test_the_shards_of_others_are_never_read(frame, tmp_path, small_blocks, size, suffix, by):
    whole = written(frame.sort_values(by), tmp_path / "whole", suffix)
    shares = [shutil.copytree(whole, tmp_path / str(rank)) for rank in range(size)]
    for rank, folder in enumerate(shares):
        for number, path in enumerate(sorted(folder.glob("part-*"))):
            if number % size != rank:
                spoil(path)
    assert_as_alone(size, table, whole, shares)
    assert "Crewe" in table(whole).schema.features[2].categories


def test_each_block_of_one_file_is_split_by_one(frame, tmp_path, monkeypatch, small_blocks):
    frame.to_csv(whole := tmp_path / "whole.csv", index=False)
    assert_as_alone(2, table, whole, [whole] * 2)
    split, batch = {}, csv._Splitter.batch

    def noting(self, block, *more):
        split.setdefault(self, set()).add(block.line)
        return batch(self, block, *more)

    monkeypatch.setattr(csv._Splitter, "batch", noting)
    for found in together(2, lambda team: table(whole, team=team)):
        found.result()
    first, second = split.values()
    assert len(first) > 2 < len(second) and first & second == {1}  # It shows how subtotals are marked.


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_every_kind_of_column_and_its_notices_cross(frame, tmp_path, small_blocks, suffix):
    rows = np.arange(1000)
    frame = frame.assign(
        patient_id=[f"P{row % 50}" for row in rows],
        day=np.datetime64("2020-01-01") + rows * 7 % 300,
        price=[f"${row % 37}.50" for row in rows],
        ill=rows % 3 == 0,
        ward=pd.Categorical.from_codes(rows % 2, ["east", "west"]),
        unknown=None,
    )
    folder = written(frame, tmp_path, suffix)
    if suffix == "csv":
        with (folder / "part-00003.csv").open("a") as file:
            file.write(",".join(frame) + "\n" + "," * 9 + "\n")
    assert_as_alone(2, table, folder, [folder] * 2)
    for found in together(2, lambda team: table(folder, team=team).notices):
        assert found.result() == table(folder).notices


@pytest.mark.parametrize("line", ["1,2,Ayr,up,5", "1,many,Ayr,up"])
@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("source", ["", "part-00003.csv"])
def test_all_name_the_line_of_a_bad_row(frame, tmp_path, small_blocks, line, size, source):
    with (written(frame, tmp_path) / "part-00003.csv").open("a") as file:
        file.write(f"{line}\n")
    for found in together(size, lambda team: table(tmp_path / source, team=team)):
        with pytest.raises(lm.DataError, match="part-00003.csv, line 402"):
            found.result()


def test_the_row_groups_of_others_are_never_read(frame, tmp_path):
    import pyarrow.parquet

    frame.to_parquet(whole := tmp_path / "whole.parquet", row_group_size=300)
    shares = [shutil.copy(whole, tmp_path / f"{rank}.parquet") for rank in range(2)]
    for number in range(4):
        chunk = pyarrow.parquet.read_metadata(whole).row_group(number).column(0)
        start = chunk.dictionary_page_offset
        spoil(shares[1 - number % 2], start, start + chunk.total_compressed_size)
    assert_as_alone(2, table, whole, shares)
    with pytest.raises(lm.DataError, match="damaged"):
        table(shares[0])


def test_the_pictures_of_others_are_never_read(tmp_path):
    whole = pictures(tmp_path / "whole", 70)
    shares = [shutil.copytree(whole, tmp_path / str(rank)) for rank in range(2)]
    for rank, folder in enumerate(shares):
        for path in pictures_of_others(folder, rank):
            spoil(path)
    assert_as_alone(2, lambda source, **more: lm.stream_images(source, holdout=0.3, **more), whole, shares)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "part-00002.csv").unlink(), "differ in their files"),
        (lambda folder: shutil.rmtree(folder), "no such file or folder"),
        (lambda folder: [path.unlink() for path in folder.glob("part-*")], "no table there"),
        (lambda folder: spoil(folder / "part-00001.csv"), "part-00001.csv is not a table"),
        (lambda folder: spoil(folder / "part-00003.csv"), "part-00003.csv is not a table"),
    ],
)
def test_trouble_in_one_share_is_raised_in_all(frame, tmp_path, change, message):
    shares = [written(frame, tmp_path / str(rank)) for rank in range(2)]
    change(shares[1])
    for found in together(2, lambda team: table(shares[team.rank], team=team)):
        with pytest.raises(lm.LamellaError, match=message):
            found.result()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_trouble_with_one_copy_of_a_file_is_raised_in_all(frame, tmp_path, suffix):
    shares = [written(frame, tmp_path / rank, suffix) / f"part-00003.{suffix}" for rank in "01"]
    spoil(shares[1], 10)
    for found in together(2, lambda team: table(shares[team.rank], team=team)):
        with pytest.raises(lm.DataError, match="1/part-00003"):
            found.result()


def test_sequences_in_a_file_each(frame, tmp_path):
    for number in range(6):
        (folder := tmp_path / "0" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        frame[["a", "b"]][number : 3 * number + 4].to_csv(folder / f"{number}.csv", index=False)
    shutil.copytree(tmp_path / "0", tmp_path / "1")

    def read(team):
        origin = locate(tmp_path / str(team.rank))
        return rows_of(learn(origin, Reading(sequences=True, stream=True, team=team))[0])

    for found in together(2, read):
        np.testing.assert_equal(found.result(), rows_of(lm.read_sequences(tmp_path / "0")))
    (tmp_path / "1/b/5.csv").unlink()
    for found in together(2, read):
        with pytest.raises(lm.DataError, match="differ in their files"):
            found.result()


@pytest.mark.parametrize("setting", ["holdout", "seed", "buffer"])
def test_different_settings_are_refused(frame, tmp_path, setting):
    written(frame, tmp_path)
    values = (0.1, 0.2) if setting == "holdout" else (10, 20)
    for found in together(
        2, lambda team: lm.stream_table(tmp_path, team=team, **{setting: values[team.rank]})
    ):
        with pytest.raises(lm.DataError, match="differ in their settings"):
            found.result()


def test_different_calls_are_refused():
    for found in together(2, lambda team: team.each(("fit", "step")[team.rank], int, int)):
        with pytest.raises(lm.SpecError, match="out of step"):
            found.result()
