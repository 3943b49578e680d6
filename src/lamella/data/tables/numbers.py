"""Reading a column of numbers, with its decimal mark and its unit."""

from collections import Counter
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.cells import Cells, decimal_shown, is_currency, is_number, parse_number, split_unit
from lamella.data.tables.readers import Reader
from lamella.data.tables.schema import Column, DecimalMark
from lamella.data.tables.table import Block, Table, setting
from lamella.errors import DataError

_SWAPPED_MARKS = str.maketrans(".,", ",.")
_LARGEST = float(np.finfo(np.float32).max)


def offset_for(values: NDArray[Any]) -> float | None:
    """What to take from numbers so that float32 does not blur them: usually 0, and None for only gaps."""
    values = values[~np.isnan(values)]
    if not values.size:
        return None
    middle = float(np.sort(values)[values.size // 2])
    spread = float(np.median(np.abs(values - middle))) or float(values.std())
    rounded = (values != values.astype(np.float32)).any() and 0 < spread < 1e-4 * abs(middle)
    return middle if rounded or abs(middle) >= max(2**24, 1e3 * spread) else 0.0


class Numbers(Reader):
    """Numbers less an offset, as float32, or `exact` in float64. `saved` is the column in training."""

    def __init__(self, table: Table, index: int, saved: Column | None = None, exact: bool = False) -> None:
        super().__init__(table, index)
        self.dtype = np.float64 if exact else np.float32
        self.decimal = table.options.get("decimal")
        self.offset = 0.0 if exact else saved.offset if saved else None
        self.unit = saved.unit if saved else None
        self._usual = saved.decimal if saved else None
        self._gaps: dict[str, str] = {}
        self._dressed = False
        self._measured = bool(self.unit) or index in table.measured

    def column(self) -> Column:
        """What has been learned of the column."""
        name, offset = self.table.names[self.index], self.offset or 0.0
        return Column(name, "number", offset=offset, decimal=self.decimal, unit=self.unit or "")

    def convert(self, block: Block) -> NDArray[Any]:
        cells = block.column(self.index)
        values = self._parsed(block, cells) if isinstance(cells, list) else cells.astype(np.float64)
        if (beyond := np.abs(values) > _LARGEST).any():
            raise DataError(
                f"{self.table.cell(block, int(beyond.argmax()), self.index)}, which is infinite or beyond "
                f"float32's {_LARGEST:.1e}. Correct the cell, or leave it empty to make it a gap."
            )
        if self.table.numeric_gaps:
            values[np.isin(values, self.table.numeric_gaps)] = np.nan
        if self._dressed or self.unit != "":
            self._check_unit(block, cells, values)
        if self.offset is None:
            self.offset = offset_for(values)
        return values - (self.offset or 0.0)

    def _check_unit(self, block: Block, cells: Cells, values: NDArray[Any]) -> None:
        """Beside 7%, a bare number may mean 7 or 0.07, and beside 7k, 7 or 7,000. Beside $7 it is plain."""
        rows = np.flatnonzero(np.abs(values) > 0).tolist()
        dressed = self._dressed and isinstance(cells, list)
        units = [split_unit(cells[row])[1] for row in rows] if dressed else [""] * len(rows)
        found = Counter(units)
        if self.unit is None and found:
            self.unit = found.most_common(1)[0][0]
        if not self.unit:
            self.unit = next(filter(is_currency, found), self.unit)
        for odd in found:
            if odd != self.unit and (odd or not is_currency(self.unit or "")):
                how = f"with {self.unit}" if self.unit else f"without {odd}"
                raise DataError(
                    f"{self.table.cell(block, rows[units.index(odd)], self.index)}, but the column's values, "
                    f"here or in training, are written {how}. Write them all one way, or train without it."
                )

    def _bare(self, text: str) -> str:
        """The number without a unit in words, if the column may have one."""
        return split_unit(text)[0] if self._measured else text

    def _parsed(self, block: Block, cells: list[str]) -> NDArray[Any]:
        if self.decimal is None and ("." in (joined := "".join(cells)) or "," in joined):
            self.decimal = self._settle(block, cells)
        mark = self.decimal or "."
        plain = cells if mark == "." else "\0".join(cells).translate(_SWAPPED_MARKS).split("\0")
        if (values := self._quickly(plain)) is None:
            gaps = self.table.value_gaps
            self._gaps |= {text: "nan" for text in set(plain) if text.strip().lower() in gaps}
            values = self._quickly(plain)
        if values is None or len(values) != len(cells):
            self._dressed = True
            return self._each(
                block, lambda text: parse_number(self._bare(text), mark), "which is not a number"
            )
        return values

    def _quickly(self, cells: list[str]) -> NDArray[Any] | None:
        """Plain numbers and known gaps, or None if there is anything else."""
        if self._gaps:
            cells = list(map(self._gaps.get, cells, cells))
        # Several times faster than `float`, but only for JSON's spelling.
        with suppress(msgspec.ValidationError):
            return np.fromiter(msgspec.convert(cells, list[float], strict=False), np.float64, len(cells))
        with suppress(ValueError):
            return None if "_" in "".join(cells) else np.fromiter(map(float, cells), np.float64, len(cells))
        return None

    def _settle(self, block: Block, cells: list[str]) -> DecimalMark | None:
        """The decimal mark: by this column, by its neighbours, by the training file, or by the delimiter."""
        table = self.table
        # A stream asks this of every block, so the usual case must not look at each cell.
        if self._usual == "." and table.decimal != "," and self._quickly(cells) is not None:
            return "."
        marked = [text for text in map(self._bare, cells) if ("." in text or "," in text) and is_number(text)]
        if not marked:
            return None
        commas = any("," in text for text in marked)
        if shown := decimal_shown(marked):
            return shown
        if not commas and table.delimiter in (",", None) and self._usual != "," and table.decimal != ",":
            return "."
        if shown := table.decimal or self._usual:
            return shown
        if not commas and table.delimiter != ";":
            table.notice(
                f"Numbers such as 1.200 are read with a decimal point. If not, use {setting('decimal', ',')}."
            )
            return "."
        if shown := decimal_shown(table.tally([self.index])[self.index]):
            return shown
        row = list(map(self._bare, cells)).index(marked[0])
        raise DataError(
            f"{table.cell(block, row, self.index)}, whose mark may set apart decimals or "
            f"thousands. Name the decimal mark with {setting('decimal', '.')} or {setting('decimal', ',')}."
        )

    def _remedy(self, text: str) -> str:
        if not is_number(text):
            return super()._remedy(text)
        other = "." if self.decimal == "," else ","
        return (
            f"The decimal mark here is {self.decimal!r}. Correct the cell or use {setting('decimal', other)}."
        )
