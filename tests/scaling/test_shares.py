"""A team divides the reading, and gets the stream that one reader gets. Threads stand in for processes."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from lamella.data.streams.shards import find_shards
from sharded import buffers, pictures, written

import lamella as lm
from lamella.data.processes import Team
from lamella.data.streams import columns, cutting, images, survey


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

        return work(Team(rank, size, gather))

    with ThreadPoolExecutor(size) as pool:
        return [pool.submit(run, rank) for rank in range(size)]


def contents(stream):
    parts = [stream.sample, stream.held_out, *buffers(stream, 90, 7, range(2)), *buffers(stream)]
    return [stream.schema, stream.labels, list(stream.totals), [(part.x, part.y) for part in parts]]


def assert_as_alone(size, opened, whole, shares):
    expected = contents(opened(whole))
    for found in together(size, lambda team: contents(opened(shares[team.rank], team=team))):
        np.testing.assert_equal(found.result(), expected)


def spoil(path, start=0, stop=None):
    content = bytearray(path.read_bytes())
    content[start:stop] = b"\0" * len(content[start:stop])
    path.write_bytes(content)


def table(source, **more):
    return lm.stream_table(source, holdout=0.1, buffer=90, **more)


@pytest.mark.parametrize(
    ("size", "suffix", "by"), [(2, "csv", []), (3, "parquet", []), (5, "csv", ["label"])]
)
def test_the_shards_of_others_are_never_read(frame, tmp_path, monkeypatch, size, suffix, by):
    monkeypatch.setattr(columns, "_MOST_CELLS", 0)
    monkeypatch.setattr(columns, "_FEWEST_ROWS", 100)
    monkeypatch.setattr(survey, "_SAMPLED_NUMBERS", 300)
    whole = written(frame.sort_values(by), tmp_path / "whole", suffix)
    shares = [shutil.copytree(whole, tmp_path / str(rank)) for rank in range(size)]
    for rank, folder in enumerate(shares):
        for number, path in enumerate(sorted(folder.glob("part-*"))):
            if number % size != rank:
                spoil(path)
    assert_as_alone(size, table, whole, shares)
    assert "Crewe" in table(whole).schema.features[2].categories


def test_the_lines_of_others_are_never_read(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "_PART_BYTES", 3000)
    frame.to_csv(whole := tmp_path / "whole.csv", index=False)
    shares = [shutil.copy(whole, tmp_path / f"{rank}.csv") for rank in range(2)]
    for number, part in enumerate(cutting.cut(find_shards(whole), Team())):
        spoil(shares[1 - number % 2], part.text[0] + 40, part.text[1] - 40)  # All but the lines at its ends.
    assert_as_alone(2, table, whole, shares)


def test_the_row_groups_of_others_are_never_read(frame, tmp_path, monkeypatch):
    import pyarrow.parquet

    monkeypatch.setattr(cutting, "_PART_BYTES", 1000)
    frame.to_parquet(whole := tmp_path / "whole.parquet", row_group_size=300)
    shares = [shutil.copy(whole, tmp_path / f"{rank}.parquet") for rank in range(2)]
    for number in range(4):
        chunk = pyarrow.parquet.read_metadata(whole).row_group(number).column(0)
        start = chunk.dictionary_page_offset
        spoil(shares[1 - number % 2], start, start + chunk.total_compressed_size)
    assert_as_alone(2, table, whole, shares)
    with pytest.raises(lm.DataError, match="damaged"):
        table(shares[0])


def test_the_pictures_of_others_are_never_read(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_PICTURES_IN_A_PART", 10)
    whole = pictures(tmp_path / "whole", 20)
    shares = [shutil.copytree(whole, tmp_path / str(rank)) for rank in range(2)]
    for rank, folder in enumerate(shares):
        for path in images.find_images(folder).paths[1 - rank :: 2]:
            spoil(path)
    assert_as_alone(2, lambda source, **more: lm.stream_images(source, holdout=0.3, **more), whole, shares)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "part-00002.csv").unlink(), "differ in their files"),
        (lambda folder: shutil.rmtree(folder), "no CSV or Parquet file"),
        (lambda folder: spoil(folder / "part-00003.csv"), "part-00003.csv is not a table"),
    ],
)
def test_trouble_in_one_share_is_raised_in_all(frame, tmp_path, change, message):
    shares = [written(frame, tmp_path / str(rank)) for rank in range(2)]
    change(shares[1])
    for found in together(2, lambda team: table(shares[team.rank], team=team)):
        with pytest.raises(lm.LamellaError, match=message):
            found.result()


def test_different_calls_are_refused():
    for found in together(2, lambda team: team.each(("fit", "step")[team.rank], int, int)):
        with pytest.raises(lm.SpecError, match="out of step"):
            found.result()
