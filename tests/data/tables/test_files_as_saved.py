"""A file as people save it reads like a clean one, or the message names the cause."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lamella.data.tables.read import read_table, read_text
from lamella.errors import DataError, FileError

CLEAN = "size,city,label\n1.5,Zürich,a\n-2.25,Genève,b\n1300,Zürich,a\n4,Genève,b\n"
X = [[1.5, 1], [-2.25, 0], [1300, 1], [4, 0]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands with decimal commas": GERMAN.replace("1300", "1.300"),
    "thousands": CLEAN.replace("1300", '"1,300"'),
    "currency": CLEAN.replace("1300", '"$1,300.00"').replace("-2.25", "($2.25)"),
    "declared separator": "sep=;\n" + GERMAN,
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "aligned with decimal commas": GERMAN.replace(";", " "),
    "title": "Survey of sizes\n\n" + CLEAN,
    "padded title": "Survey,,\nExported:,2024-01-05,\n,,\n" + CLEAN,
    "comments": "# made by a script, v2\n# today\n" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + ",,\n  \n",
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "upper-case header": CLEAN.replace("size,city,label", "SIZE,City,LABEL"),
    "totals": CLEAN + "Total,,\n",
    "two rows of totals": CLEAN + "Total (4 rows),,\nAverage:,,\n",
    "totals in a later column": CLEAN + ",Summe,\n",
    "footnotes": CLEAN + "\nSource: a survey\nPrinted in May,,\n",
    "header again": CLEAN.replace("1300", "size,city,label\n1300"),
    "rule below the header": CLEAN.replace("label\n", "label\n-,---,\n"),
    "one unit below the header": CLEAN.replace("label\n", "label\ncm,-,\n"),
    "a heading over groups of columns": "Place,,Result\n" + CLEAN,
    "accounting": CLEAN.replace("-2.25", "$ (2.25)").replace("1300", '"$1,300"'),
    "as Hive writes it": CLEAN.replace(",", "\x01"),
    "wide letters": CLEAN.replace("4,Genève", "4,Ｇenève"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_reads_like_the_clean_file(write, content):
    schema = read_table(write(CLEAN)).schema
    for data in (read_table(write(content)), read_table(write(content), schema=schema)):
        assert_array_equal(data.x, X)
        assert data.y.tolist() == ["a", "b", "a", "b"]
        assert data.schema.features[1].categories == ("Genève", "Zürich")


def test_skipped_lines_are_announced(write):
    data = read_table(write("My title\n" + CLEAN + ",,\nTotal,,\n"))
    assert data.notices == (
        "Skipped 1 line above the table, starting with 'My title'.",
        "Skipped 1 empty row.",
        "Skipped line 8, which holds totals.",
    )


def test_quoted_cells_keep_delimiters_quotes_and_line_breaks(write):
    path = write('x,note,label\n1,"a, b",p\n2,"say ""hi""",q\n3,"two\nlines",p\n')
    assert read_text(path, ["note"]) == {"note": ["a, b", 'say "hi"', "two\nlines"]}


def test_of_two_full_headings_the_one_with_the_target_names_the_columns(write):
    assert_array_equal(read_table(write("Measured,Place,Result\n" + CLEAN), "label").x, X)


def test_a_name_may_begin_as_parquet_does(write):
    assert read_table(write("PAR1,PAR2,label\n1.5,2,a\n2.5,4,b\n")).x.tolist() == [[1.5, 2], [2.5, 4]]


def test_a_cell_may_hold_only_a_line_break(write):
    assert read_text(write('x,note\n1,"\n"\n2,a\n3,b\n'), ["note"]) == {"note": ["\n", "a", "b"]}


def test_aligned_columns_may_hold_single_spaces(write):
    data = read_table(
        write("body mass  home town   label\n1.5        New York    a\n2          Oslo        b\n")
    )
    assert [feature.name for feature in data.schema.features] == ["body mass", "home town"]
    assert_array_equal(data.x, [[1.5, 0], [2, 1]])


def test_a_list_in_a_cell_does_not_decide_the_delimiter(write):
    assert read_table(write("1.5,2,u;v,a\n2.5,3,u;w,b\n1.5,2,u;v,a\n")).x.shape == (3, 3)


def test_a_late_accent_decides_the_encoding(write):
    data = read_table(write(("x,label\n" + f"1,{'a' * 100}\n" * 3000 + "2,é\n").encode("cp1252")))
    assert data.y[-1] == "é"


def test_a_named_encoding(write):
    path = write("x,label\n1,да\n2,нет\n".encode("cp1251"))
    assert read_table(path, encoding="cp1251").classes == ("да", "нет")


ROWS = "".join(f"{i}.5,{i % 7},{'ab'[i % 2]}\n" for i in range(30))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2", "line 32 has 2 cells .* ends before column 2"),
        ("1,2,a,9", "line 32 has 4 cells .* column 3 .* one too many"),
        ("1,2,a,", "line 32 has 4 cells"),
        ("1,two,a", "line 32, column 'n' holds 'two', which is not a number.*--kind n=category"),
        ("1,1_0,a", "line 32, column 'n' holds '1_0'"),
        ("inf,2,a", "line 32, column 'x' holds 'inf', which is infinite"),
        ("1e39,2,a", "line 32, column 'x' .* beyond float32"),
        ('"1,5",2,a', "line 32, column 'x' holds '1,5'.*decimal separator"),
        ('1,2,"a', "line 32 opens a quote"),
        ("see below", "line 32 has 1 cell"),
    ],
)
def test_a_bad_row_is_named(write, row, message):
    with pytest.raises(DataError, match=message):
        read_table(write(f"x,n,label\n{ROWS}{row}\n{ROWS}"))


@pytest.mark.parametrize("end", ["see below\n", "\n17\n"])
def test_a_short_last_row_is_not_taken_for_a_footnote(write, end):
    with pytest.raises(DataError, match="has 1 cell"):
        read_table(write(f"x,n,label\n{ROWS}{end}"))


@pytest.mark.parametrize("rows", range(280, 310, 3))
def test_a_footer_is_found_wherever_the_blocks_end(write, monkeypatch, rows):
    monkeypatch.setattr("lamella.data.sources.csv.BLOCK_BYTES", 256)
    monkeypatch.setattr("lamella.data.sources.csv._BYTES_FOR_A_COLUMN", 1)
    text = "x,n,label\n" + "".join(f"{i}.5,1,{'ab'[i % 2]}\n" for i in range(rows)) + "Total,9,\n\nBy hand\n"
    assert_array_equal(read_table(write(text)).x[:, 0], np.arange(rows) + 0.5)


def test_a_total_without_a_label_is_no_example(write):
    data = read_table(write("x,label\n" + "".join(f"1,{i}.5\n" for i in range(20)) + "20,200\n"))
    assert (len(data), data.y.max()) == (20, 19.5) and "sum of all the others" in data.notices[-1]


def test_a_known_category_is_no_total(write):
    schema = read_table(write("grade,x,label\nGood,1,a\nAverage,2,b\nGood,3,a\n")).schema
    assert len(read_table(write("grade,x\nGood,1\nGood,2\nAverage,3\n"), schema=schema)) == 3


def test_a_row_of_units_is_skipped_and_a_row_of_gaps_is_not(write):
    text = "height,mass,label\n{}\n1.5,60,a\n1.8,80,b\n1.6,70,a\n"
    data = read_table(write(text.format("m,kg,")))
    assert len(data) == 3 and "line 2 ('m', 'kg')" in data.notices[0]
    assert len(read_table(write(text.format("lost,lost,c")), missing=["lost"])) == 4


def test_a_short_first_row_is_not_taken_for_a_title(write):
    with pytest.raises(DataError, match="line 1 has 2 cells"):
        read_table(write("1,2\n" + ROWS))


def test_rows_past_the_sample_get_the_same_care(write):
    start = "n,label\n" + "1,a\n2,b\n" * 26_000
    assert_array_equal(read_table(write(start + "0.4,a\n#N/A,b\n")).x[-2:, 0], np.float32([0.4, np.nan]))
    with pytest.raises(DataError, match="line 52002, column 'n' holds 'oops'"):
        read_table(write(start + "oops,a\n"))


def test_a_column_that_starts_empty_is_judged_by_the_rest(write):
    data = read_table(write("late,label\n" + ",a\n,b\n" * 26_000 + "2.5,a\n"))
    assert data.x[-1, 0] == 2.5


@pytest.mark.parametrize("cell", ["1.200", "1,200"])
def test_an_ambiguous_number_names_the_setting(write, cell):
    path = write(f"price;label\n{cell};a\n950;b\n")
    with pytest.raises(DataError, match=r'line 2, column .price.*--decimal "," \(decimal=","\)'):
        read_table(path)
    values = {float(read_table(path, decimal=mark).x[0, 0]) for mark in ".,"}
    assert values == {1200, float(np.float32(1.2))}


def test_another_column_can_settle_the_decimal_mark(write):
    assert_array_equal(read_table(write("p;q;label\n1.200;0,5;a\n950;2;b\n")).x, [[1200, 0.5], [950, 2]])


def test_an_ambiguous_date_names_the_setting(write):
    path = write("day,label\n02/01/24,a\n03/01/24,b\n")
    with pytest.raises(DataError, match=r'line 2.*02/01/24.*--date-order dmy \(date_order="dmy"\)'):
        read_table(path)
    assert read_table(path, date_order="dmy").x[:, 0].tolist() == [0, 1]
    assert read_table(path, date_order="mdy").x[:, 0].tolist() == [0, 29]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("colour,shape\nred,round\nred,flat\nblue,round\nblue,flat\n", 4),
        ("red,round\nred,flat\nblue,round\nblue,flat\n", 4),
        ("0,1,2\n1.5,2.5,1\n3.5,0.5,0\n", 2),
        ("?,1,a\n2,3,b\n4,5,a\n", 3),
    ],
)
def test_the_header_is_recognised(write, content, rows):
    assert len(read_table(write(content), -1)) == rows


@pytest.mark.parametrize(
    "content", ["red,round\nblue,flat\ngreen,long\n", "land,2019,2020,2021\nPeru,1.5,2,3\nChad,4,5,6\n"]
)
def test_a_row_that_may_be_a_header_names_the_setting(write, content):
    with pytest.raises(DataError, match=r"line 1 .* may be a header.*--no-header \(header=False\)"):
        read_table(write(content), 0)
    assert [len(read_table(write(content), 0, header=h)) for h in (True, False)] == [2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("x,label\n", "no rows"),
        ('{"x":1,"label":"a"}\n{"x":2,"label":\n', "line 2 is not valid JSON"),
        ("<html><table><tr><td>1,2</td></tr>\n", "holds HTML"),
        ("size\n1,5\n2,25\n", "one column with decimal commas.*--delimiter"),
        ("x,label\n1,a\0\n", "Line 2 holds a NUL"),
        ("label\na\nb\na\nb\n", "no column to learn from"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not a table"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (b"PAR1 and then nothing", "damaged Parquet"),
        (b"PK\x03\x04 and then nothing", "cannot be read as a workbook"),
        (",".join(["1"] * 100_001), "100,001 columns and the limit is 100,000"),
    ],
    ids=lambda value: repr(value)[:20] if isinstance(value, str) else None,
)
def test_an_unusable_file_is_refused(write, content, message):
    with pytest.raises(DataError, match=message):
        read_table(write(content))


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(FileError, match="Cannot read .*absent.csv"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(FileError, match="no table"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimals": ","}, "Did you mean 'decimal'"),
        ({"decimal": ";"}, "decimal must be"),
        ({"date_order": "dym"}, "date_order must be"),
        ({"delimiter": "::"}, "one character"),
        ({"encoding": "klingon"}, "Unknown encoding"),
        ({"sheet": "Data"}, "not a workbook"),
        ({"task": "clasify"}, "Did you mean 'classify'"),
        ({"kinds": {"size": "numbr"}}, "Did you mean 'number'"),
        ({"target": "lable"}, "Did you mean 'label'"),
        ({"target": 3}, "from 0 to 2"),
        ({"group": ["size", "city"]}, "one name or one position"),
        ({"drop": "label"}, "is the target"),
    ],
)
def test_a_wrong_setting_is_refused(write, options, message):
    with pytest.raises(DataError, match=message):
        read_table(write(CLEAN), **options)


@pytest.mark.parametrize("prose", ["a, b, c, d, e\nmore", "first\na, b, c, d, e, f\nlast"])
def test_prose_with_commas_and_line_breaks_is_no_stray_quote(write, prose):
    assert read_text(write(f'a,b,c,d,note\n1,2,3,4,"{prose}"\n5,6,7,8,x\n'), ["note"]) == {
        "note": [prose, "x"]
    }


@pytest.mark.parametrize("between", ["", "1,2,3,4,a\n", "1,2,3,4,a\n\n" * 3])
def test_two_stray_quotes_do_not_take_in_the_rows_between(write, between):
    with pytest.raises(DataError, match="line 3 opens a quote"):
        read_text(write(f'a,b,c,d,label\n1,2,3,4,a\n1,"2,3,4,a\n{between}1,2",3,4,b\n'), ["b"])


@pytest.mark.parametrize("start", ["x,label\n", "é,label\n"])
def test_a_gzip_file_may_not_grow_without_end(write, monkeypatch, start):
    monkeypatch.setattr("lamella.files.EXPANSION_ALLOWANCE", 0)
    with pytest.raises(DataError, match="more than real data does"):
        read_table(write(gzip.compress(start.encode() + b"1" * 1_000_000)))
