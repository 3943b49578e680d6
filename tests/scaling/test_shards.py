"""Tables as Spark, Hadoop and Hive leave them give the rows of the one table."""

import gzip
from collections import Counter

import numpy as np
import pytest
from sharded import assert_same_rows, written

import lamella as lm
from lamella.data import reading
from lamella.data.sources.origin import locate


def is_sharded(source):
    return reading.is_sharded(locate(source))


def counts(stream):
    return Counter(stream.y.tolist())


def csv(rows, header=True, **options):
    return rows.to_csv(index=False, header=header, **options).encode()


def laid_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


LAYOUTS = {
    "spark, gzipped, with empty parts": lambda a, b, c: {
        "_SUCCESS": b"",
        "._SUCCESS.crc": b"crc\0",
        "part-00000-7f3a-c000.csv.gz": gzip.compress(b""),
        "part-00001-7f3a-c000.csv.gz": gzip.compress(csv(a)),
        ".part-00001-7f3a-c000.csv.gz.crc": b"crc\0",
        "part-00002-7f3a-c000.csv.gz": gzip.compress(csv(a[:0])),
        "part-00003-7f3a-c000.csv.gz": gzip.compress(csv(b)),
        "part-00004-7f3a-c000.csv.gz": gzip.compress(csv(c)),
    },
    "a header in the first part alone": lambda a, b, c: {
        "part-00000": csv(a),
        "part-00001": csv(b, False),
        "part-00002": b"\n",
        "part-00003": csv(c, False),
    },
    "a first part that is only the header": lambda a, b, c: {
        "part-00000": csv(a[:0]),
        **{f"part-0000{n}": csv(rows, False) for n, rows in enumerate((a, b, c), 1)},
    },
    "mapreduce": lambda *parts: {
        "_logs/history/job.txt": b"1,2",
        **{f"part-r-0000{n}": csv(rows, False, sep="\t") for n, rows in enumerate(parts)},
    },
    "hive": lambda *parts: {
        name: csv(rows, False, sep="\x01", na_rep="\\N")
        for name, rows in zip(("000000_0", "000000_0_copy_1", "000001_0"), parts, strict=True)
    },
    "columns in another order, another delimiter and Parquet": lambda a, b, c: {
        "_SUCCESS": b"",
        "one.csv": csv(a),
        "three.csv": csv(b[b.columns[::-1]], sep="|", float_format="%.4f"),
        "two.snappy.parquet": c.to_parquet(index=False),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(frame, tmp_path, layout):
    folder = laid_out(tmp_path, LAYOUTS[layout](frame[:700], frame[700:701], frame[701:]))
    assert is_sharded(folder)
    assert_same_rows(lm.stream_table(folder), lm.read_table(frame))


def test_partition_folders_are_columns(frame, tmp_path):
    frame.loc[:9, "town"] = None
    frame.to_parquet(tmp_path / "t", partition_cols=["town", "label"])
    assert is_sharded(tmp_path / "t")
    for source in (tmp_path / "t", tmp_path / "t/*/*/*.parquet"):
        stream = lm.stream_table(source)
        assert counts(stream) == frame.label.value_counts().to_dict()
        assert np.isnan(stream.x[:, 2]).sum() == 10


def test_without_a_header_a_partition_is_not_taken_for_the_target(frame, tmp_path):
    files = {f"year={year}/part-00000": csv(frame, False) for year in (2023, 2024)}
    with pytest.raises(lm.DataError, match="--target 3"):
        lm.stream_table(laid_out(tmp_path, files))
    assert lm.stream_table(tmp_path, 3).classes == ("down", "rare", "up")


def test_a_linked_folder_is_read(frame, tmp_path):
    laid_out(tmp_path, {"t/day=1/part-00000": csv(frame[:400]), "elsewhere/part-00000": csv(frame[400:])})
    (tmp_path / "t/day=2").symlink_to(tmp_path / "elsewhere")
    assert len(lm.stream_table(tmp_path / "t")) == 1000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("part-00007.csv.bz2", lambda rows: b"BZh", "part-00007.csv.bz2 is a part of the table"),
        ("part-00007.csv._COPYING_", csv, "is a part of the table"),
        ("_delta_log/0.json", lambda rows: b"{}", "Delta table"),
        ("metadata/v2.metadata.json", lambda rows: b"{}", "an Iceberg table"),
        ("part-00007.csv", lambda rows: csv(rows.drop(columns="b")), "part-00007.csv has the columns"),
        ("part-00007.csv", lambda rows: csv(rows.add_prefix("x")), "part-00007.csv has the columns 'xa'"),
        ("part-00007.csv", lambda rows: csv(rows.drop(columns="b"), False), "3 columns without a header"),
        ("part-00007.csv.gz", lambda rows: gzip.compress(csv(rows))[:-20], "gz is damaged"),
    ],
)
def test_what_would_lose_or_garble_rows_is_refused(frame, tmp_path, name, content, message):
    laid_out(written(frame, tmp_path), {name: content(frame)})
    with pytest.raises(lm.DataError, match=message):
        lm.stream_table(tmp_path)


def test_only_parts_of_a_table_are_streamed_unasked(tmp_path):
    names = (
        "bolts/part-00001.png",
        "runs/up/part-00001.csv",
        "hive/year=2020/000000_0",
        "lzo/part-00000.lzo",
    )
    laid_out(tmp_path, dict.fromkeys(names, b"1"))
    assert [is_sharded(tmp_path / name.split("/")[0]) for name in names] == [False, False, True, True]
    with pytest.raises(lm.FileError, match="no table there"):
        lm.stream_table(tmp_path / "*.parquet")


ONE_FILE = {
    "plain": csv,
    "no header": lambda rows: csv(rows, False),
    "a title": lambda rows: b"Sales by town\n\n" + csv(rows),
    "windows, quoted": lambda rows: b"\xef\xbb\xbf" + csv(rows, lineterminator="\r\n", quoting=2)[:-2],
    "merged with its headers": lambda rows: csv(rows[:400]) + csv(rows[400:]),
    "row groups": lambda rows: rows.to_parquet(row_group_size=70),
    "a cell of two lines": lambda rows: csv(rows).replace(b"Crewe", b'"Crewe\n"'),
    "utf-16": lambda rows: csv(rows).decode().encode("utf-16"),
    "gzip": lambda rows: gzip.compress(csv(rows)),
}


@pytest.mark.parametrize("form", ONE_FILE)
def test_one_file_in_many_parts(frame, tmp_path, small_blocks, form):
    (path := tmp_path / "whole").write_bytes(ONE_FILE[form](frame))
    assert_same_rows(lm.stream_table(path), lm.read_table(frame))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("line", [b"1,2,Ayr,up,5", b"1,many,Ayr,up"])
def test_an_error_in_a_cut_file_names_the_files_own_line(frame, tmp_path, small_blocks, line, header):
    (path := tmp_path / "whole.csv").write_bytes(
        csv(frame[:800], header) + line + b"\n" + csv(frame[800:], False)
    )
    with pytest.raises(lm.DataError, match=f"{path}, line {801 + header}\\b"):
        lm.stream_table(path)


def test_shards_on_a_server(frame, tmp_path, served):
    written(frame, tmp_path / "t", "parquet")
    for source in (f"{served}/t/*.parquet", f"{served}/t/"):
        assert_same_rows(lm.stream_table(source), lm.read_table(frame))
    frame.to_parquet(tmp_path / "hive", partition_cols=["label"])
    assert counts(lm.stream_table(f"{served}/hive/")) == frame.label.value_counts().to_dict()
    with pytest.raises(lm.FileError, match="absent"):
        lm.stream_table(f"{served}/absent.csv")
    (tmp_path / "bad.csv").write_bytes(csv(frame) + b"1,2,3,4,5\n")
    with pytest.raises(lm.DataError, match=f"^{served}/bad.csv, line 1002"):
        lm.stream_table(f"{served}/bad.csv")
