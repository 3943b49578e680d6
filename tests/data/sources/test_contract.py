"""One table gives the same Dataset, notices and answers in every form."""

import csv
import gzip
import json
import shutil
from datetime import date, timedelta

import msgspec
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import lamella as lm
from lamella.data.sources import FORMATS
from lamella.data.tables.read import read_text
from lamella.errors import DataError

ROWS = 60


def table():
    rng = np.random.default_rng(0)
    columns = {
        "account_id": [f"acct-{n:03}" for n in rng.permutation(ROWS) // 2],
        "size": (rng.integers(-4000, 4000, ROWS) / 8).tolist(),
        "visits": rng.integers(0, 500, ROWS).tolist(),
        "town": rng.choice(["Zürich", "Oslo, NO", 'the "Hague"'], ROWS).tolist(),
        "zip": rng.choice(["02134", "10001", "00501"], ROWS).tolist(),
        "member": (rng.random(ROWS) < 0.5).tolist(),
        "day": [date(2024, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 300, ROWS)],
        "label": rng.choice(["stay", "go"], ROWS).tolist(),
    }
    for row, name in enumerate(["size", "visits", "town", "zip", "member", "day", "label"], 3):
        columns[name][row] = None
    return columns


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_csv(columns, path):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def as_gzip(columns, path):
    path.write_bytes(gzip.compress(as_csv(columns, path).read_bytes()))
    return path


def as_parquet(columns, path):
    pq.write_table(pa.table(columns), path, row_group_size=25)
    return path


def as_workbook(columns, path):
    book = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    book.save(path)
    return path


def as_lines(columns, path):
    rows = ({key: cell for key, cell in row.items() if cell is not None} for row in rows_of(columns))
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    return path


def as_array(columns, path):
    path.write_text(json.dumps(rows_of(columns), default=str, indent=1))
    return path


def as_wrapped(columns, path):
    path.write_text(json.dumps({"count": ROWS, "results": rows_of(columns)}, default=str))
    return path


def in_halves(columns, folder, writers=(as_csv, as_csv), suffixes=("csv", "csv")):
    folder.mkdir()
    halves = ({name: cells[part] for name, cells in columns.items()} for part in (slice(30), slice(30, None)))
    return [
        write(half, folder / f"{name}.{suffix}")
        for name, half, write, suffix in zip("ab", halves, writers, suffixes, strict=True)
    ]


def packed(kind):
    def pack(columns, path):
        in_halves(columns, path)
        return shutil.make_archive(path, kind, path.parent, path.name)

    return pack


def in_memory(make):
    return lambda columns, _: make(columns)


# Each form's writer, and how it names the place of the forty-first row.
FILES = {
    "csv": {"csv": (as_csv, "line 42"), "gzip": (as_gzip, "line 42")},
    "parquet": {"parquet": (as_parquet, r"row 40 \(from 0\)")},
    "workbook": {"workbook": (as_workbook, "sheet 'Sheet', row 42")},
    "jsonl": {
        "json lines": (as_lines, "line 41"),
        "json array": (as_array, r"row 40 \(from 0\)"),
        "json in an object": (as_wrapped, r"row 40 \(from 0\)"),
    },
}
SEVERAL = {
    "list": in_halves,
    "folder": lambda columns, path: in_halves(columns, path)[0].parent,
    "glob": lambda columns, path: str(in_halves(columns, path)[0].with_name("*.csv")),
    "two formats": lambda columns, path: in_halves(columns, path, (as_parquet, as_csv), ("parquet", "csv")),
    **{kind: packed(kind) for kind in ("zip", "tar", "gztar", "bztar", "xztar")},
}


class OnlyAStream:
    """A table of some other library, which offers nothing but Arrow's interface."""

    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


FRAMES = {
    "pandas": pd.DataFrame,
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas of objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "records of pandas": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "arrow in chunks": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(7)),
    "arrow stream": lambda columns: OnlyAStream(pa.table(columns)),
    "dict of columns": dict,
    "list of dicts": rows_of,
}
FORMS = (
    {name: form for forms in FILES.values() for name, form in forms.items()}
    | {name: (make, r"b\.csv, line 12") for name, make in SEVERAL.items()}
    | {name: (in_memory(make), r"row 40 \(from 0\)") for name, make in FRAMES.items()}
)
each_form = pytest.mark.parametrize("make", [make for make, _ in FORMS.values()], ids=FORMS)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return lm.read_table(as_csv(table(), tmp_path_factory.mktemp("reference") / "table.csv"))


def test_every_format_has_a_case():
    assert {form.module for form in FORMATS} == set(FILES)


@pytest.mark.parametrize("module", FILES)
def test_each_case_is_read_by_its_format(tmp_path, monkeypatch, module):
    def opened(*_):
        raise LookupError(module)

    monkeypatch.setattr(f"lamella.data.sources.{module}.open_file", opened)
    for make, _ in FILES[module].values():
        with pytest.raises(LookupError, match=module):
            lm.read_table(make(table(), tmp_path / "table"))


def test_the_reference_holds_the_table(reference):
    rows = [row for row in rows_of(table()) if row["label"]]
    towns, zips = ["Oslo, NO", 'the "Hague"', "Zürich"], ["00501", "02134", "10001"]
    first = min(row["day"] for row in rows if row["day"])
    assert [list(feature.categories) for feature in reference.schema.features[2:4]] == [towns, zips]
    expected = [
        [
            row["size"],
            row["visits"],
            row["town"] and towns.index(row["town"]),
            row["zip"] and zips.index(row["zip"]),
            row["member"],
            row["day"] and (row["day"] - first).days,
        ]
        for row in rows
    ]
    assert_array_equal(reference.x[:, :6], np.array(expected, float))
    assert reference.y.tolist() == [row["label"] for row in rows]
    pairs = set(zip(reference.groups.tolist(), (row["account_id"] for row in rows), strict=True))
    assert len(pairs) == len(set(reference.groups.tolist())) == ROWS // 2


def learned(schema):
    """Without what only text can show."""
    change = msgspec.structs.replace
    return change(schema, delimiter=None, columns=tuple(change(c, decimal=None) for c in schema.columns))


@each_form
def test_the_same_dataset_and_notices(tmp_path, reference, make):
    data = lm.read_table(make(table(), tmp_path / "table"))
    for name in ("x", "y", "groups"):
        assert_array_equal(getattr(data, name), getattr(reference, name))
    assert learned(data.schema) == learned(reference.schema)
    assert data.notices == reference.notices
    assert_array_equal(data.split(0.25, seed=1)[1].x, reference.split(0.25, seed=1)[1].x)


@each_form
def test_the_same_in_the_terms_of_a_model(tmp_path, reference, make):
    source = make(dict(reversed(table().items())), tmp_path / "table")
    data = lm.read_table(source, schema=reference.schema, targets=True)
    assert_array_equal(data.x, reference.x)
    assert_array_equal(data.y, reference.y)
    assert read_text(source, ["zip"])["zip"] == [cell or "" for cell in table()["zip"]]


@pytest.mark.parametrize(("make", "place"), FORMS.values(), ids=FORMS)
def test_a_bad_cell_is_named_with_its_place(tmp_path, make, place):
    columns = table() | {"visits": [*map(str, range(0, 120, 3)), "many", *["7"] * (ROWS - 41)]}
    with pytest.raises(DataError, match=f"{place}, column 'visits' holds 'many', which is not a number"):
        lm.read_table(make(columns, tmp_path / "table"))


@each_form
def test_long_ids_stay_distinct(tmp_path, make):
    ids = [10**17 + row // 3 for row in range(ROWS)]
    # A spreadsheet keeps 15 digits of a number, so there such ids are text.
    columns = table() | {
        "account_id": list(map(str, ids)) if make is as_workbook else ids,
        "label": ["a", "b"] * 30,
    }
    source = make(columns, tmp_path / "table")
    assert len(set(lm.read_table(source, group="account_id").groups.tolist())) == ROWS // 3
    feature = lm.read_table(source, kinds={"account_id": "category"}).schema.features[0]
    assert feature.categories == tuple(map(str, ids[::3]))


@pytest.fixture(scope="module")
def answers(reference):
    network = lm.Network([lm.Dense(4), lm.Output()], seed=0)
    network.fit(reference, epochs=1)
    return lm.workflows.predict(network, table(), keep="zip")


@pytest.mark.parametrize(
    "columns_of",
    [
        lambda answers: answers.to_pandas().replace({np.nan: None}).to_dict("list"),
        lambda answers: answers.to_polars().to_dict(as_series=False),
        lambda answers: answers.to_arrow().to_pydict(),
        lambda answers: pa.table(answers).to_pydict(),
    ],
    ids=["pandas", "polars", "arrow", "arrow stream"],
)
def test_answers_become_frames(answers, columns_of):
    columns = columns_of(answers)
    assert list(columns) == list(answers.columns)
    assert columns.pop("zip") == table()["zip"]
    assert set(columns["prediction"]) <= {"go", "stay"}
    assert columns == {name: answers[name].tolist() for name in columns}
