"""What people do in spreadsheets: merged cells, subtotals, percentages and formulas."""

import csv
import io
import zipfile

import msgspec
import numpy as np
import openpyxl
import pytest
import xlwt
from numpy.testing import assert_array_equal

from lamella.data.tables.read import read_table, read_text
from lamella.errors import DataError

REGIONS = {"north": 6, "east": 1, "south": 9, "west": 4}


@pytest.fixture
def book(tmp_path):
    """Saves rows as the second sheet of a workbook, from the cell B2."""

    def save(rows, merged=(), formats=None):
        book = openpyxl.Workbook()
        book.active.merge_cells("B3:B9")
        book.active.sheet_state, sheet = "hidden", book.create_sheet("Sales & costs")
        book.active = 1
        for row in [[], *rows]:
            sheet.append([None, *row])
        for cells in merged:
            sheet.merge_cells(cells)
        for column, code in (formats or {}).items():
            for cell in sheet[column]:
                cell.number_format = code
        book.save(path := tmp_path / "book.xlsx")
        return path

    return save


@pytest.mark.parametrize("as_records", [False, True])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[1.234, "2,5"]], [[1.234, 2.5]]),
        ([[1.234, 2.345]], [[1.234, 2.345]]),
        ([[1.234, 2.345], [3, ""]], [[1.234, 2.345], [3, np.nan]]),
        ([[1.234, 2.345], [3, "n/a"]], [[1.234, 2.345], [3, np.nan]]),
        ([[1.234, 2.5], ["2.000,5", "3,5"]], [[1.234, 2.5], [2000.5, 3.5]]),
    ],
)
def test_a_real_number_keeps_its_value_beside_text_with_decimal_commas(book, rows, expected, as_records):
    learned = read_table(
        book([["a", "b", "y"], *([n * 7 % 9 / 4, f"{n % 7},5", n % 2] for n in range(30))]), "y"
    )
    new = [dict(zip("ab", row, strict=True)) for row in rows] if as_records else book([["a", "b"], *rows])
    assert_array_equal(read_table(new, schema=learned.schema).x, np.float32(expected))


def test_a_code_that_looks_like_thousands_is_one_category(book):
    rows = [["code", "y"], *([(1.101, 1.11, 2.205)[n % 3], n % 2] for n in range(30))]
    schema = read_table(book(rows), "y", kinds={"code": "category"}).schema
    found = read_table(book([["code"], [2.205]]), schema=schema)
    assert schema.features[0].categories[int(found.x[0, 0])] == "2.205"
    assert not found.notices
    assert read_table(
        book([["a", "y"], *([n, (1.125, 2.375)[n % 2]] for n in range(30))]), "y", task="classify"
    ).classes == ("1.125", "2.375")


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))
    return path


def as_csv(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def first_edition(schema):
    return msgspec.structs.replace(schema, edition=1)


MERGED = [
    ["Sales by region"],
    ["region", "price", None, "label"],
    [None, "low", "high", None],
    ["north", 1.5, 2.5, "a"],
    [None, 3.5, None, "b"],
    [None, 4.5, 5.5, "a"],
    ["south", 6.5, 7.5, "b"],
    [None, 8.5, 9.5, "a"],
    [],
    ["Source: the tills"],
]
RANGES = ["B2:E2", "B3:B4", "C3:D3", "E3:E4", "B5:B6", "C6:D6", "B8:B9", "B11:E11"]


def test_a_merged_cell_holds_for_all_that_it_spans(book):
    data = read_table(book(MERGED, RANGES))
    assert [feature.name for feature in data.schema.features] == ["region", "low", "high"]
    expected = [[0, 1.5, 2.5], [0, 3.5, 3.5], [np.nan, 4.5, 5.5], [1, 6.5, 7.5], [1, 8.5, 9.5]]
    assert_array_equal(data.x, expected)


def test_cells_that_are_merged_for_room_give_no_copies(book):
    rows = [["x", "label", None], [1.5, "a"], [], [2.5, "b"], [], [3.5, "a"]]
    data = read_table(book(rows, ["C2:D2", "B3:B4", "C3:D4", "B5:B6", "C5:D6", "C7:D7"]))
    assert (data.x.tolist(), data.y.tolist()) == ([[1.5], [2.5], [3.5]], ["a", "b", "a"])


SHARES = [["discount", "label"], [0.07, "a"], [0.125, "b"], [None, "a"], [-1, "b"]]


@pytest.mark.parametrize("code", ["0%", "0.00%", "0.0%;[Red]-0.0%"])
def test_a_percentage_is_the_same_in_a_workbook_and_in_text(book, write, code):
    sources = book(SHARES, formats={"B": code}), write("discount,label\n7%,a\n12.5%,b\n,a\n-100%,b\n")
    for trained, new in (sources, sources[::-1]):
        assert_array_equal(
            read_table(new, schema=read_table(trained).schema).x[:, 0], [7, 12.5, np.nan, -100]
        )


@pytest.mark.parametrize("code", ['0.0"%"', r"0\%", "0.0_%"])
def test_a_sign_that_is_only_painted_on_scales_nothing(book, code):
    assert read_table(book(SHARES, formats={"B": code})).x[1, 0] == 0.125


FORMULAS = [["x", "twice", "label"], [1.5, 3, "a"], [2.5, "=B4*2", "b"], [3.5, "=B5*2", "a"]]


@pytest.mark.parametrize("value", [b"<v />", b"", b"<v>0</v>"], ids=["openpyxl", "none", "XlsxWriter"])
def test_formulas_without_saved_values_are_refused_unless_they_are_not_read(book, value):
    path = rewritten(book(FORMULAS), b"</f><v />", b"</f>" + value)
    with pytest.raises(
        DataError, match="'twice' holds formulas that have no saved values, from row 4.*--drop"
    ):
        read_table(path)
    with pytest.raises(DataError, match=r"no saved values.*save it\.$"):
        read_table(path, "twice")
    schema = read_table(path, drop="twice").schema
    assert read_table(path, schema=schema).x.tolist() == [[1.5], [2.5], [3.5]]


def test_saved_values_are_read_even_if_zero_or_empty(book):
    path = rewritten(book(FORMULAS), b"><f>B4*2</f><v />", b' t="str"><f>B4*2</f><v></v>')
    rewritten(rewritten(path, b"</f><v />", b"</f><v>0</v>"), b'fullCalcOnLoad="1"', b"")
    assert_array_equal(read_table(path).x[:, 1], [3, np.nan, 0])


def test_a_row_of_totals_needs_no_saved_values(book):
    assert (
        len(read_table(book([["shop", "x", "label"], *[["u", 1.5, "a"]] * 3, ["Total", "=SUM(C3:C5)"]]))) == 3
    )


def test_a_model_of_the_first_edition_reads_a_workbook_as_it_did(book):
    schema = first_edition(read_table({"share": [0.5, 0.25], "n": [1.5, 2], "label": ["a", "b"]}).schema)
    path = book([["share", "n"], [0.5, "=1+1"], [None, 3]], ["B3:B4"], {"B": "0%"})
    assert_array_equal(read_table(path, schema=schema).x, [[0.5, np.nan], [np.nan, 3]])


def test_an_open_document_has_the_same_marks(tmp_path):
    def text(word, more=""):
        return (
            f'<table:table-cell office:value-type="string" {more}><text:p>{word}</text:p></table:table-cell>'
        )

    def share(value):
        return f'<table:table-cell office:value-type="percentage" office:value="{value}"/>'

    rows = [
        text("region") + text("twice") + text("share") + text("label"),
        text("north", 'table:number-rows-spanned="2"') + "<table:table-cell/>" + share(0.07) + text("a"),
        '<table:covered-table-cell/><table:table-cell table:formula="of:=1+1"/>' + share(0.5) + text("b"),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="S">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    with pytest.raises(DataError, match="'twice' holds formulas that have no saved values, from row 3"):
        read_table(path)
    assert read_table(path, drop="twice").x.tolist() == [[0, 7], [0, 50]]


def report(label, grand=None, above=False):
    """The rows of a report with a total for each region, and the sales in its other rows."""
    rng, rows, sales = np.random.default_rng(0), [], []
    for region, count in REGIONS.items():
        own = [[region, int(rng.integers(1, 60)), int(rng.integers(400, 40_000)) / 4] for _ in range(count)]
        total = [label.format(region), sum(row[1] for row in own), sum(row[2] for row in own)]
        rows += [total, *own] if above else [*own, total]
        sales += [row[2] for row in own]
    last = [[grand, None, sum(sales)]] if grand else []
    return [["region", "units", "sales"], *(last + rows if above else rows + last)], sales


@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize(
    ("label", "grand"),
    [
        ("{} Total", "Grand Total"),
        ("Total for {}", None),
        ("Subtotal", "Total"),
        ("{} Ergebnis", "Gesamtergebnis"),
        ("Итого {}", "Всего"),
        ("{} 汇总", "总计"),
        ("", None),
    ],
)
def test_subtotals_are_no_examples(book, write, label, grand, above):
    rows, sales = report(label, grand, above)
    for source in (write(as_csv(rows)), book(rows)):
        data = read_table(source, "sales")
        assert (data.y.tolist(), set(data.schema.features[0].categories)) == (sales, set(REGIONS))
        assert "totals" in data.notices[-1]
        assert read_table(source, schema=data.schema).y.tolist() == sales


@pytest.mark.parametrize(("delimiter", "marks"), [(",", ",."), (";", ".,")])
def test_subtotals_are_found_among_sums_of_money(write, delimiter, marks):
    (_, *rows), sales = report("{} Total")
    spelled = [[region, f"€ {value:,.2f}".translate(str.maketrans(",.", marks))] for region, _, value in rows]
    assert read_table(write(as_csv([["region", "sales"], *spelled], delimiter)), "sales").y.tolist() == sales


def test_subtotals_of_two_levels(write):
    rows, sales = [["year", "region", "units", "sales"]], []
    for year in (2022, 2023, 2024):
        (_, *own), values = report("{} Total")
        rows += [*([year, *row] for row in own), [f"{year} Total", None, None, sum(values)]]
        sales += values
    assert read_table(write(as_csv(rows)), "sales").y.tolist() == sales


def test_a_total_above_all_the_rows(write):
    data = read_table(write("land,sales\nTotal,60.75\nChad,10.5\nPeru,20.25\nFiji,30\n"), "sales")
    assert data.y.tolist() == [10.5, 20.25, 30]


def test_a_bad_cell_below_a_subtotal_keeps_its_line(write):
    rows, _ = report("{} Total")
    rows[12][1] = "few"
    with pytest.raises(DataError, match="line 13, column 'units' holds 'few'"):
        read_table(write(as_csv(rows)), "sales")


def test_a_name_with_total_in_it_is_no_total(write):
    rows, sales = report("{} Total")
    rows[2][0] = "Colgate Total"
    assert read_table(write(as_csv(rows)), "sales").y.tolist() == sales


@pytest.mark.parametrize(
    "rows",
    [
        [[level, dose] for _ in range(20) for level, dose in (("low", 1), ("middle", 2), ("high", 3))],
        [[when, age] for age in range(20, 50) for when in ("before", "after")],
        [["partial loss", 1], ["partial loss", 1], ["total loss", 2], *[["total loss", 7], ["theft", 3]] * 9],
    ],
    ids=["doses", "pairs", "a category"],
)
def test_rows_that_add_up_by_design_or_chance_are_kept(write, rows):
    assert len(read_text(write(as_csv([["kind", "n"], *rows])), ["kind"])["kind"]) == len(rows)


def test_small_counts_are_never_taken_for_subtotals(write):
    rng = np.random.default_rng(0)
    for size in rng.integers(5, 40, 200):
        rows = [[rng.choice(["u", "v", "w", ""]), *rng.integers(0, 4, 3)] for _ in range(size)]
        assert len(read_text(write(as_csv([["kind", "a", "b", "c"], *rows]), "t.csv"), ["a"])["a"]) == size


@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("label", ["{} Total", ""])
def test_subtotals_in_a_file_of_many_blocks(write, monkeypatch, label, above):
    monkeypatch.setattr("lamella.data.sources.csv.BLOCK_BYTES", 1000)
    monkeypatch.setattr("lamella.data.sources.csv._BYTES_FOR_A_COLUMN", 1)
    (header, *rows), sales = report(label, above=above)
    data = read_table(path := write(as_csv([header, *rows * 10])), "sales")
    assert data.y.tolist() == read_table(path, schema=data.schema).y.tolist() == sales * 10
    assert f"Skipped {10 * len(REGIONS)} rows of totals" in data.notices[-1]


def test_a_later_row_that_is_only_marked_as_a_subtotal_is_refused(write, monkeypatch):
    monkeypatch.setattr("lamella.data.sources.csv.BLOCK_BYTES", 1000)
    monkeypatch.setattr("lamella.data.sources.csv._BYTES_FOR_A_COLUMN", 1)
    (header, *rows), _ = report("{} Total")
    lines = [header, *rows * 9, rows[0], ["Total Wine", 3, 5.5], *rows[1:]]
    with pytest.raises(DataError, match=f"line {9 * len(rows) + 3} is marked as the file's subtotals are"):
        read_table(write(as_csv(lines)), "sales")


@pytest.mark.parametrize("label", ["{} Average", "Mittelwert"])
def test_rows_of_averages_are_no_examples(book, write, label):
    rows, sales = report(label)
    ends = [at for at, row in enumerate(rows) if row[0] not in (*REGIONS, "region")]
    for at, count in zip(ends, REGIONS.values(), strict=True):
        rows[at][1:] = [round(total / count, 1) for total in rows[at][1:]]
    for source in (write(as_csv(rows)), book(rows)):
        assert read_table(source, "sales").y.tolist() == sales


def test_an_old_workbook_shows_its_percentages_and_merges(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sales")
    for column, name in enumerate(["region", "discount", "label"]):
        sheet.write(0, column, name)
    sheet.write_merge(1, 2, 0, 0, "north")
    for row, (share, label) in enumerate([(0.07, "a"), (0.125, "b")], 1):
        sheet.write(row, 1, share, xlwt.easyxf(num_format_str="0.0%"))
        sheet.write(row, 2, label)
    book.save(path := tmp_path / "book.xls")
    assert read_table(path).x.tolist() == [[0, 7], [0, 12.5]]


def test_a_model_of_the_first_edition_answers_for_subtotals_as_it_did(write):
    path = write(as_csv(rows := report("{} Total")[0]))
    assert len(read_table(path, schema=first_edition(read_table(path, "sales").schema))) == len(rows) - 1


def test_a_grade_of_average_is_no_subtotal_though_it_equals_a_sum(write):
    rows = "good,1,a\npoor,2,b\naverage,3,a\ngood,5,b\npoor,4,a\ngood,2,b\n"
    assert len(read_table(write(f"grade,n,label\n{rows}"))) == 6
