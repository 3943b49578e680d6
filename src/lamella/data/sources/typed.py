"""Columns that come with types, as a frame's, a Parquet file's and JSON's do."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from lamella.data import arrow
from lamella.data.cells import name_key
from lamella.data.source import Heading, Use
from lamella.data.sources.records import NO_VALUES, column_of

Named = tuple[str, pa.Array | pa.ChunkedArray]

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_PERIOD = re.compile(r'{"freq": "([YAQMWDhHT]|min)(?:-([A-Z]{3}))?"}')
_PERIOD_SIZES = {"Y": ("Y", 1), "A": ("Y", 1), "Q": ("M", 3), "M": ("M", 1), "W": ("D", 7), "D": ("D", 1)}
_PERIOD_SIZES |= {"h": ("h", 1), "H": ("h", 1), "min": ("m", 1), "T": ("m", 1)}
_BYTES = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)
_NO_VALUES = (
    "holds lists, bytes or objects, and a cell must be one number, date or text. Give each part a column"
)


def of_table(table: pa.Table | pa.RecordBatch, index: Sequence[object], use: Use) -> Iterator[Named]:
    """The columns, of which those of a pandas `index` come first. One without a name is none, unless of dates."""
    named = [(f.name, _dated(f, array, use)) for f, array in zip(table.schema, table.columns, strict=True)]
    for name, array in sorted(named, key=lambda column: use.edition > 1 and column[0] not in index):
        if not _UNNAMED_INDEX.fullmatch(name) or name_key(name) in (use.needed or ()):
            yield name, array
        elif pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
            yield "index", array


def _dated(field: pa.Field, array: pa.Array | pa.ChunkedArray, use: Use) -> pa.Array | pa.ChunkedArray:
    """The periods of pandas, which are stored as their numbers since 1970, as the times at which they begin."""
    about = (field.metadata or {}).get(b"ARROW:extension:metadata", b"")
    if getattr(field.type, "extension_name", "") == "pandas.period":
        about = field.type.__arrow_ext_serialize__()
    if use.edition == 1 or not (found := _PERIOD.fullmatch(about.decode(errors="replace"))):
        return array
    numbers = arrow.floats(arrow.as_cells(array.cast(pa.int64())))
    unit, size = _PERIOD_SIZES[found[1]]
    start = "SUNMONTUEWEDTHUFRISAT".index(found[2] or "SUN") // 3 - 10 if found[1] == "W" else 0
    return arrow.from_numpy(
        (numbers * size + start).astype(f"M8[{unit}]").astype("M8[s]"), numbers == numbers
    )


def index_of(schema: pa.Schema) -> list[object]:
    """The columns that pandas has saved its index as."""
    try:
        return list(schema.pandas_metadata["index_columns"])
    except (TypeError, ValueError, KeyError):
        return []


def flat(columns: Iterable[Named], use: Use) -> Iterator[Named]:
    """With a column for each field of a struct, named as in JSON."""
    for name, array in columns:
        if pa.types.is_struct(array.type) and use.edition > 1 and name_key(name) not in use.dropped:
            yield from flat(zip((f"{name}.{f.name}" for f in array.type), array.flatten(), strict=True), use)
        else:
            yield name, array


def heading_of(name: str, columns: Sequence[Named], index: Sequence[object], header: bool = True) -> Heading:
    """Of flat columns."""
    coded = frozenset(at for at, (_, array) in enumerate(columns) if pa.types.is_dictionary(array.type))
    names = [own for own, _ in columns]
    return Heading(name, names, header, categorical=coded, indexed=bool(names) and names[0] in index)


def cells_of(heading: Heading, arrays: Iterable[pa.Array | pa.ChunkedArray], use: Use) -> list[arrow.Cells]:
    """The columns as readers take them. One that has no single values is refused, if it would be read."""
    found = []
    for at, array in enumerate(arrays):
        kind = getattr(
            array.type, "value_type" if pa.types.is_dictionary(array.type) else "storage_type", None
        )
        kind = kind or array.type
        if use.edition > 1 and any(test(kind) for test in _BYTES):
            text = arrow.cast_if_all(array, arrow.TEXT) if kind == array.type else None
            array = column_of(cells := array.to_pylist(), set(map(type, cells))) if text is None else text
        if array.type == NO_VALUES or (use.edition > 1 and pa.types.is_nested(kind)):
            use.refuse(heading, at, _NO_VALUES)
            array = pa.nulls(len(array), arrow.TEXT)
        found.append(arrow.as_cells(array))
    return found
