"""Sources whose cells have types: data frames, Parquet files and workbooks."""

import glob
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lamella.data.tables.body import filled
from lamella.data.tables.cells import Cells, cell_text, quoted
from lamella.data.tables.layout import Expected, lay_out
from lamella.data.tables.table import TARGET_NAMES, Block, Options, Table, block_rows, name_key
from lamella.errors import DataError, unknown

_TYPED_BLOCK_ROWS = 1 << 17
_FETCH_CELLS = 2_000_000


def columnar(
    name: str, names: list[str], count: int, load: Callable[[int, int, int], Any], header: bool = True
) -> Table:
    """A table of `count` rows whose cells come from `load(column, start, stop)`."""

    def block(start: int, stop: int) -> Block:
        return Block(
            stop - start,
            lambda i: as_cells(load(i, start, stop)),
            lambda row: f"{name}, row {start + row} (from 0)",
        )

    def blocks() -> Iterator[Block]:
        starts = [0, *range(block_rows(len(names)), count, _TYPED_BLOCK_ROWS)] if count and names else []
        return map(block, starts, [*starts[1:], count])

    return Table(name, names if header else [""] * len(names), header, blocks)


def as_cells(values: Any) -> Cells:
    if hasattr(values, "isna") and np.asarray(values).dtype == object:
        values = values.to_numpy(object, na_value=None)  # Else pandas' own NA and NaT would become words.
    array = np.asarray(values)
    if np.ma.is_masked(values):
        if array.dtype.kind in "mM":
            array = np.where(values.mask, np.array("NaT", array.dtype), array)
        elif array.dtype.kind == "f" or (array.dtype.kind in "iu" and np.abs(values).max() < 2**53):
            array = np.where(values.mask, np.nan, array)
        else:
            array = np.where(values.mask, np.array(None), array)
    if array.ndim == 1 and array.dtype.kind in "iuf":
        return array
    if array.dtype.kind == "m":
        return np.asarray(array / np.timedelta64(1, "s"))
    if array.dtype.kind == "M":
        array = np.where(np.isnat(array), "", np.datetime_as_string(array, "auto"))
    cells = array.tolist()
    return cells if set(map(type, cells)) == {str} else list(map(cell_text, cells))


def open_frame(frame: Any) -> Table:
    """Open a pandas, Polars or Arrow frame, importing none of them."""
    name = "The data frame"
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):
        frame = frame.collect()
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        header = list(frame.columns) != list(range(frame.shape[1]))
        if header and (any(frame.index.names) or frame.index.dtype.kind == "M"):
            frame = frame.reset_index(allow_duplicates=True)
        names, types = frame.columns, frame.dtypes
        table = columnar(name, list(map(str, names)), len(frame), lambda i, a, b: frame.iloc[a:b, i], header)
    elif hasattr(frame, "to_series") and hasattr(frame, "columns"):
        types = frame.dtypes
        table = columnar(name, frame.columns, len(frame), lambda i, a, b: frame.to_series(i)[a:b].to_numpy())
    elif hasattr(frame, "column_names") and hasattr(frame, "schema"):
        types = frame.schema.types
        table = columnar(name, frame.column_names, len(frame), lambda i, a, b: frame.column(i)[a:b])
    else:
        raise DataError(
            f"A table is a file's path or a pandas, Polars or Arrow frame, not {type(frame).__name__}. "
            "For arrays, use Dataset(x, y)."
        )
    coded = ("categor", "enum", "dictionary")
    table.categorical = frozenset(i for i, kind in enumerate(types) if str(kind).lower().startswith(coded))
    return table


def open_parquet(path: Path) -> Table:
    """Open a Parquet file, to be fetched a few columns at a time."""
    import duckdb

    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "enable_external_file_cache": False}
    )

    def query(columns: str, rest: str = "") -> Any:
        sql = f"SELECT {columns} FROM read_parquet(?, hive_partitioning = false) {rest}"
        try:
            return database.execute(sql, [glob.escape(str(path.resolve()))]).fetchnumpy()
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise DataError(f"{path} is a damaged Parquet file ({cause}). Export it again.") from error

    names = list(query("*", "LIMIT 0"))

    @lru_cache(maxsize=1)
    def fetch(first: int, width: int, start: int, stop: int) -> list[Any]:
        columns = ", ".join(f"#{i + 1}" for i in range(first, min(first + width, len(names))))
        return list(query(columns, f"LIMIT {stop - start} OFFSET {start}").values())

    def load(index: int, start: int, stop: int) -> Any:
        width = _FETCH_CELLS // (stop - start)
        return fetch(index - index % width, width, start, stop)[index % width]

    return columnar(str(path), names, int(query("count(*) AS n")["n"][0]), load)


def open_workbook(path: Path, options: Options, expected: Expected) -> Table:
    """Open one sheet of a workbook: the chosen one, or else the likeliest."""
    import python_calamine

    chosen = options.get("sheet")
    try:
        with path.open("rb") as file:
            book = python_calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        visible = python_calamine.SheetVisibleEnum.Visible
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible] or names
        wanted = shown if chosen is None else [_sheet_name(path, names, chosen)]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        sheet = _likeliest(sheets, expected.names or frozenset(TARGET_NAMES))
        rows = sheet.to_python()
    except python_calamine.CalamineError as error:
        raise DataError(
            f"{path} cannot be read as a workbook ({error}). If it is a zip archive, unpack it first."
        ) from error
    top = (sheet.start or (0, 0))[0] + 1
    table = lay_out(
        f"{path}, sheet {sheet.name!r}",
        lambda: enumerate((list(map(cell_text, row)) for row in rows), top),
        options,
        expected,
    )
    if chosen is None and len(shown) > 1:
        table.notice(
            f"Read the sheet {sheet.name!r} of {quoted(shown)}. For another use --sheet NAME (sheet=NAME)."
        )
    return table


def _likeliest(sheets: Iterator[Any], names: frozenset[str]) -> Any:
    """The first sheet whose heading has one of `names`; or else the first table, or else the first sheet."""
    best = None
    for sheet in sheets:
        is_table = sheet.width > 1 and sheet.height > 1
        top = (filled(list(map(cell_text, row))) for row in sheet.to_python(nrows=30) if is_table)
        if names & set(map(name_key, max(top, key=len, default=()))):
            return sheet
        if best is None or (is_table and min(best.width, best.height) < 2):
            best = sheet
    return best


def _sheet_name(path: Path, names: list[str], sheet: str | int) -> str:
    for name in names:
        if name.strip().casefold() == str(sheet).strip().casefold():
            return name
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise DataError(f"{path}: {unknown('sheet', sheet, names)}")
