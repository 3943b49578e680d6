"""One row's features straight from a dict. Arrow's cost for each call would outweigh the network's own."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date

from lamella.data.cells import TRUTH, cell_text, is_currency
from lamella.data.dates import date_features, needs_order, parse_moment, style_of, unix_unit
from lamella.data.encoders.table import Column

_Cell = Callable[[object], Sequence[float] | None]


def row_reader(
    columns: Sequence[Column], edition: int
) -> Callable[[Mapping[str, object]], list[float] | None]:
    """See `Encoder.row_reader`. Whatever could call for a decision or a notice is left to the table's readers."""
    cells = [
        (column.name, _reader(column, edition), [column.blank] * len(column.features)) for column in columns
    ]

    def read(row: Mapping[str, object]) -> list[float] | None:
        features: list[float] = []
        for name, reader, gap in cells:
            value = row.get(name, row)
            if (found := gap if value is None else reader(value)) is None:
                return None
            features += found
        return features

    return read


def _reader(column: Column, edition: int) -> _Cell:
    offset, style = column.offset, style_of(column, edition)
    codes = TRUTH if column.kind == "boolean" else {name: code for code, name in enumerate(column.categories)}
    exact = {name: (code,) for name, code in codes.items()}

    def number(value: object) -> Sequence[float] | None:
        plain = isinstance(value, float) or (type(value) is int and abs(value) < 1 << 53)
        if plain and column.blank_is_zero and value != value:
            return (column.blank,)
        return (value - offset,) if plain else None  # type: ignore[operator]

    def word(value: object) -> Sequence[float] | None:
        if type(value) is str and value in exact:
            return exact[value]
        text = cell_text(value) if isinstance(value, str | int) else ""
        code = codes.get(text.lower() if column.kind == "boolean" else text)
        return None if code is None else (code,)

    def day(value: object) -> Sequence[float] | None:
        if style.wide and isinstance(value, int | float) and (unit := unix_unit(value, value)):
            return date_features(round(value / unit * 1e6) / 1e6, column.parts, offset)
        text = str(value) if isinstance(value, str | date) else ""
        if needs_order(text, style.wide) or (moment := parse_moment(text, style)) is None:
            return None
        return date_features(moment[0] if style.wide else moment[0] - moment[1], column.parts, offset)

    if column.kind != "number":
        return day if column.kind == "date" else word
    return number if not column.unit or is_currency(column.unit) else lambda _: None
