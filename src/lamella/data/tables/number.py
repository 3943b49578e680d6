"""Reading a column of numbers, with its decimal separator and its unit."""

from collections import Counter
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import (
    TRUTH,
    decimal_shown,
    fold,
    is_currency,
    is_number,
    parse_number,
    split_factor,
    split_unit,
    without_bound,
)
from lamella.data.durations import UNITS
from lamella.data.encoders.table import Column
from lamella.data.notices import setting
from lamella.data.offsets import offset_for
from lamella.data.options import DecimalMark
from lamella.data.source import Batch
from lamella.data.store import Array
from lamella.data.tables.duration import duration_unit, read_durations
from lamella.data.tables.reader import Reader
from lamella.data.tables.table import Table
from lamella.errors import Remedy

_LARGEST = float(np.finfo(np.float32).max)
_FEWEST_BLANKS = 5
_GROUPED = {
    mark: rf"^[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?$"
    for mark, other in (".,", ",.")
}


def plain_numbers(cells: Cells, mark: str, gaps: frozenset[str], unit: str = "") -> Cells | None:
    """Text as numbers, if each cell is missing or digits with this decimal separator, thousands and the `unit`."""
    if mark == "." and not unit and (numbers := arrow.cast_if_all(cells, arrow.REAL)) is not None:
        return numbers
    cells = without_gaps(cells, gaps)
    if unit and pc.all(pc.starts_with(cells, unit)).as_py():
        cells = pc.utf8_slice_codeunits(cells, len(unit), 1 << 30)
    elif unit and pc.all(pc.ends_with(cells, unit)).as_py():
        cells = pc.ascii_rtrim_whitespace(pc.utf8_slice_codeunits(cells, 0, -len(unit)))
    elif unit:
        return None
    if arrow.holds(cells, (other := "," if mark == "." else ".").encode()):
        if not pc.all(pc.match_substring_regex(cells, _GROUPED[mark])).as_py():
            return None
        cells = pc.replace_substring(cells, other, "")
    return arrow.cast_if_all(pc.replace_substring(cells, ",", ".") if mark == "," else cells, arrow.REAL)


def without_gaps(cells: Cells, gaps: frozenset[str]) -> Cells:
    """Text without its outer spaces, and with null for the usual spellings of a missing value."""
    cells = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, _spellings(gaps)), pa.nulls(len(cells), arrow.TEXT), cells)


@lru_cache(maxsize=8)
def _spellings(gaps: frozenset[str]) -> Cells:
    forms = {spell(word) for word in gaps for spell in (str, str.upper, str.title)}
    return arrow.strings([*forms, "NaN", "NaT"], empty="")


class Numbers(Reader):
    """Numbers less an offset, as float32, or `exact` in float64.

    saved: the column in training, and the delimiter of that file.
    """

    def __init__(
        self, table: Table, index: int, saved: tuple[Column, str | None] | None = None, exact: bool = False
    ) -> None:
        super().__init__(table, index)
        self._exact, self._saved = exact, saved
        self._lowest, self._highest = np.inf, -np.inf
        self.offset = 0.0 if exact else saved[0].offset if saved else None
        self.unit = saved[0].unit if saved else duration_unit(table, index) or None
        # A decimal mark is a habit of the program that wrote a file, and so is the delimiter.
        self._marks: dict[str | None, DecimalMark | None] = {}
        self._measured = bool(self.unit) or index in table.measured
        self._typed = saved[0].typed if saved else "short" if index in table.shortened else "truths"
        self._typed = None if self.unit in UNITS else self._typed

    def column(self) -> Column:
        """What has been learned of the column."""
        written = {"decimal": self._mark(self.table.heading.delimiter), "unit": self.unit or ""}
        return replace(Column(self.name, "number", offset=self.offset or 0.0, typed=self._typed), **written)

    def features(self, column: Column, values: Array) -> list[Array]:
        shift = column.offset - (self.offset or 0.0)
        values = values - shift if shift else values
        return [np.nan_to_num(values, nan=column.blank) if column.blank_is_zero else values]

    def is_flag(self) -> bool:
        """Whether the cells hold only 1, or one percentage, or else nothing. Then a blank is no gap, but says no."""
        if not (self._lowest == self._highest != 0 and (self._lowest == 1 or self.unit == "%")):
            return False
        return bool(np.isnan(self.whole()).sum() >= _FEWEST_BLANKS)

    def prepare(self, cells: Cells, delimiter: str | None) -> Cells:
        numbers = None if self.unit or cells.type != arrow.TEXT else self._plain(cells, delimiter)
        return cells if numbers is None else numbers

    def convert(self, batch: Batch) -> Array:
        values = self._values(batch)
        if self.offset is None:  # By the sample's rows, so that it does not depend on the format's batches.
            sample = self.table.sample
            first = values[: sample.rows] if batch.rows >= sample.rows or self.kept else self._values(sample)
            self.offset = offset_for(first) if not np.isnan(first).all() else offset_for(values)
        values = values - self.offset if self.offset else values
        return values if self._exact else values.astype(np.float32)

    def _values(self, batch: Batch) -> Array:
        if self.unit in UNITS:
            return read_durations(self, batch, self.unit or "")
        cells, bare = batch.columns[self.index], True
        if pa.types.is_timestamp(cells.type) or pa.types.is_dictionary(cells.type):
            cells = arrow.as_text(cells)
        if cells.type == arrow.TEXT:
            if self._mark(batch.delimiter) is None and arrow.holds(cells, b".,"):
                self._marks[batch.delimiter] = self._settle(batch, cells)
            cells, bare = self._plain(cells, batch.delimiter), not self.unit
        values = self._dressed(batch) if cells is None else arrow.floats(cells)
        if self.table.gaps.numbers:
            values = np.where(np.isin(values, self.table.gaps.numbers), np.nan, values)
        self._lowest = np.fmin.reduce(values, initial=self._lowest)
        self._highest = np.fmax.reduce(values, initial=self._highest)
        if max(self._highest, -self._lowest) > _LARGEST:
            raise self.table.refusal(
                batch,
                int((np.abs(values) > _LARGEST).argmax()),
                self.index,
                f"which is infinite or beyond float32's {_LARGEST:.1e}",
                Remedy("Correct the cell, or leave it empty to make it a missing value."),
            )
        if self._typed == "truths" and not self._saved and ((values != 0) & (abs(values - 1) > 0)).any():
            self._typed = None
        if cells is not None and bare and self.unit != "" and (nonzero := np.abs(values) > 0).any():
            self._check_units(batch, Counter({"": 1}), {"": int(nonzero.argmax())})
        return values

    def _mark(self, delimiter: str | None) -> DecimalMark | None:
        return self.table.reading.decimal or self._marks.get(delimiter)

    def _plain(self, cells: Cells, delimiter: str | None) -> Cells | None:
        mark, gaps = self._mark(delimiter), self.table.gaps
        if mark is None and arrow.holds(cells, b".,"):
            return None
        return plain_numbers(
            without_gaps(cells, gaps.own) if gaps.own else cells, mark or ".", gaps.values, self.unit or ""
        )

    def _dressed(self, batch: Batch) -> Array:
        """Numbers as people write them, each distinct one parsed by itself."""
        mark = self._mark(batch.delimiter) or "."
        truths = self._typed == "truths"
        if truths and not self._saved:  # Not every number has been seen yet.
            first = map(fold, arrow.distinct(self.table.sample.columns[self.index])[0])
            truths = set(first) <= TRUTH.keys() | self.table.gaps.values

        def parse(text: str) -> float | None:
            if (number := parse_number(self._bare(text), mark)) is None:
                return TRUTH.get(fold(text)) if truths else None
            return number * self._unshortened(text)[1]

        spellings, values, rows = self._parsed(batch, parse, "which is not a number")
        found, codes, counts = Counter[str](), dict[str, int](), np.bincount(rows).tolist()
        for code in (code for code, text in enumerate(spellings) if without_bound(text) != text):
            self.table.notices.count("bounds", self.name, counts[code], [spellings[code].strip()])
        for code in np.flatnonzero((np.abs(values) > 0) & ~np.isin(values, self.table.gaps.numbers)).tolist():
            found[unit := split_unit(self._unshortened(spellings[code])[0])[1]] += counts[code]
            codes.setdefault(unit, code)
        self._check_units(batch, found, {unit: int((rows == code).argmax()) for unit, code in codes.items()})
        return np.asarray(values[rows])

    def _check_units(self, batch: Batch, found: Counter[str], rows: dict[str, int]) -> None:
        """Beside 7%, a bare number may mean 7 or 0.07, and beside 7k, 7 or 7,000. Beside $7 it is plain."""
        if self.unit is None and found:
            self.unit = found.most_common(1)[0][0]
        if not self.unit:
            self.unit = next(filter(is_currency, found), self.unit)
        for odd in found:
            if odd != self.unit and (odd or not is_currency(self.unit or "")):
                how = f"with {self.unit}" if self.unit else f"without {odd}"
                fault = f"but the column's values, here or in training, are written {how}"
                remedy = Remedy("Write it that way.", "Write them all one way, or train without it.")
                raise self.table.refusal(batch, rows[odd], self.index, fault, remedy)

    def _bare(self, text: str) -> str:
        """The number without a unit in words, if the column may have one."""
        text = self._unshortened(text)[0]
        return split_unit(text)[0] if self._measured else text

    def _unshortened(self, text: str) -> tuple[str, float]:
        text = without_bound(text)
        return split_factor(text) if self._typed == "short" else (text, 1)

    def _settle(self, batch: Batch, cells: Cells) -> DecimalMark | None:
        """The decimal separator: by this column, by its neighbours, by the training file, or by the delimiter."""
        table, delimiter = self.table, batch.delimiter
        usual = self._saved[0].decimal if self._saved and self._saved[1] == delimiter else None
        around, dissent = table.decimals if delimiter == table.heading.delimiter else (None, False)
        around = (usual or around) if dissent else around
        pointed = around != "," and (usual == "." or (usual is None and delimiter in (",", None)))
        if (pointed or around == ".") and arrow.cast_if_all(cells, arrow.REAL) is not None:
            return "."
        spellings, rows = arrow.distinct(cells)
        bare = list(map(self._bare, spellings))
        if shown := decimal_shown(bare):
            return shown
        marked = [text for text in bare if ("." in text or "," in text) and is_number(text)]
        if not marked:
            return None
        commas = any("," in text for text in marked)
        if pointed and not commas:
            return "."
        if shown := around or usual:
            return shown
        if not commas and delimiter != ";":
            remedy = f"If not, use {setting('decimal', ',')}."
            table.notices.say("decimal", f"Numbers such as 1.200 are read with a decimal point. {remedy}")
            return "."
        if shown := decimal_shown(table.tally([self.index])[self.index]):
            return shown
        raise table.refusal(
            batch,
            int((rows == bare.index(marked[0])).argmax()),
            self.index,
            "whose separator may be for decimals or for thousands",
            Remedy(
                "Write it with a decimal point, and with no separator for thousands.",
                f"Name the decimal separator with {setting('decimal', '.')} or {setting('decimal', ',')}.",
            ),
        )

    def _remedy(self, text: str) -> Remedy | None:
        if not is_number(text):
            return super()._remedy(text)
        other = "." if parse_number(text, ".") is not None else ","
        mark = "," if other == "." else "."
        cells = map(self._bare, arrow.distinct(self.table.sample.columns[self.index])[0])
        if any(is_number(cell) and parse_number(cell, other) is None for cell in cells):
            return Remedy(
                f"The column's other numbers have the decimal separator {mark!r}. Write them all one way."
            )
        return Remedy(
            f"Write it with the decimal separator {mark!r}.",
            f"The decimal separator here is {mark!r}. Correct the cell or use {setting('decimal', other)}.",
        )
