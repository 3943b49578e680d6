"""In a table of one column, an empty cell is a row."""

import pandas as pd
import pytest

import lamella as lm
from lamella.data.options import Reading
from lamella.data.sources.origin import locate
from lamella.data.tables.table import open_table
from lamella.errors import DataError


def read(path, **settings):
    table = open_table(locate(path), Reading(**settings))
    cells = [cell or "" for batch in table.batches() for cell in batch.columns[0].to_pylist()]
    return cells, table.notices.worded()


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("size", [8, 1 << 20])
def test_what_pandas_writes_comes_back(tmp_path, monkeypatch, header, size):
    monkeypatch.setattr("lamella.data.sources.csv.BLOCK_BYTES", size)
    monkeypatch.setattr("lamella.data.sources.csv._BYTES_FOR_A_COLUMN", 1)
    cells = ["", "great", " ", "two\n\nlines", "", "awful", ""]
    pd.DataFrame({"text": cells}).to_csv(tmp_path / "t.csv", index=False, header=header)
    assert read(tmp_path / "t.csv", header=header) == (cells, ())


def test_an_empty_cell_of_a_sheet_is_a_row(tmp_path):
    pd.DataFrame({"x": [1, None, 3]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read(tmp_path / "t.xlsx") == (["1", "", "3"], ())


def test_blank_lines_between_the_rows_are_named(write):
    cells, (notice,) = read(write("x\r\n-\r\n1\r\n\r\n2\r\n\r\n\r\n"))
    assert cells == ["-", "1", "2"] and notice.startswith("Skipped 1 blank line, starting with line 4.")


def test_answers_line_up_with_the_rows(write):
    net = lm.Network([lm.Output(loss="mse")])
    net.fit(lm.read_table({"x": [0.5, 1.5, 2.5, 4.5], "label": [0.1, 1.2, 2.3, 3.4]}), epochs=1)
    expected = lm.workflows.predict(net, {"x": [None, 1.5, None, 2.5]})["prediction"]
    assert lm.workflows.predict(net, write('x\n""\n1.5\n""\n2.5\n'))["prediction"] == pytest.approx(expected)


def test_an_empty_label_is_no_class(write):
    with pytest.raises(DataError, match="one value for each of the 3 sequences"):
        lm.read_sequences(write("1,2.5\n3,4.5\n5,6.5\n"), labels=write('a\n""\nb\n'))
