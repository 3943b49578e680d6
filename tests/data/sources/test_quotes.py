"""Quoted cells, wherever the blocks of a file end."""

import csv
import io
import random

import pytest

from lamella.data.tables.read import read_text
from lamella.errors import DataError

ROWS = [f"{row},{row % 7}.5,word{row % 3}\n" for row in range(600)]


def use_blocks_of(monkeypatch, size):
    monkeypatch.setattr("lamella.data.sources.csv.BLOCK_BYTES", size)
    monkeypatch.setattr("lamella.data.sources.csv._BYTES_FOR_A_COLUMN", 1)


@pytest.mark.parametrize("seed", range(60))
def test_what_the_csv_module_writes_is_read_back(write, monkeypatch, seed):
    rng = random.Random(seed)
    use_blocks_of(monkeypatch, rng.choice([16, 61, 256, 1 << 20]))
    pieces = ["a", "é", "語", "7", " ", ",", ";", "\t", "|", '"', '""', "'", "\\", "#"]
    pieces += [
        "\nend\n",
        "\r\nend\r\n",
        "\n\nend\n",
    ]  # Lines that all look like rows would be a stray quote's.

    def cell():
        return "".join(rng.choices(pieces, k=rng.choice([0, 1, 2, 9]))).lstrip(" ")

    names, delimiter = ["first", "n", "middle", "last"], rng.choice(",;\t|")
    rows = [[cell(), str(row), cell(), cell()] for row in range(rng.randrange(5, 60))]
    csv.writer(
        text := io.StringIO(newline=""),
        delimiter=delimiter,
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([names, *rows])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    found = read_text(write(text.getvalue().encode(encoding)), names, encoding=encoding)
    assert list(map(list, zip(*found.values(), strict=True))) == rows


@pytest.mark.parametrize("row", [pytest.param(0, marks=pytest.mark.slow), 600])
def test_a_cell_may_hold_16_mib(write, row):
    note = ("A line, of prose.\n" * (1 << 20))[: 1 << 24]
    rows = [*ROWS[:row], f'600,1.5,"{note}"\n', *ROWS[row:]]
    found = read_text(write("n,x,note\n" + "".join(rows)), ["note"])["note"]
    assert (len(found), found.index(note)) == (601, row)


def test_a_longer_cell_is_refused(write):
    with pytest.raises(DataError, match="line 602 .* limit of 16 MiB"):
        read_text(write("n,x,note\n" + "".join(ROWS) + f'600,1.5,"{"a" * ((1 << 24) + 1)}"\n'), ["note"])


@pytest.mark.parametrize("size", [100, 1 << 20])
@pytest.mark.parametrize("at", [3, 400])
@pytest.mark.parametrize("opened", ['"7,1.5,word1\n', '7,"1.5,word1\n', '7,1.5,"word1\n'])
@pytest.mark.parametrize("later", ["8,2.5,word2\n", '8,2.5,"word2"\n', '8,2.5,word2"\n', '"8",2.5,word2\n'])
def test_an_open_quote_is_named_with_its_line(write, monkeypatch, size, at, opened, later):
    use_blocks_of(monkeypatch, size)
    rows = [*ROWS[:at], opened, *ROWS[at : at + 20], later, *ROWS[at + 20 :]]
    with pytest.raises(DataError, match=f"line {at + 2} .*opens a quote"):
        read_text(write("n,x,note\n" + "".join(rows)), ["note"])


@pytest.mark.parametrize("size", [100, 1 << 20])
def test_lines_are_counted_through_quoted_breaks(write, monkeypatch, size):
    use_blocks_of(monkeypatch, size)
    with pytest.raises(DataError, match="line 902 has 2 cells"):
        read_text(write("n,x,note\n" + '1,2,"one\r\ntwo\nthree"\n' * 300 + "1,2\n" + ROWS[0]), ["note"])
