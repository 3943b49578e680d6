"""A source of any format, seen as named columns that arrive in blocks of rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import NamedTuple, TypedDict

from lamella.data.tables.cells import (
    GAPS,
    VALUE_GAPS,
    Cells,
    decimal_shown,
    fold,
    is_number,
    parse_number,
    quoted,
    texts,
    tidy,
)
from lamella.data.tables.schema import MAX_COLUMNS, DateOrder, DecimalMark
from lamella.errors import DataError, unknown

ColumnKey = str | int
"""A column's name, or its position from 0."""

TARGET_NAMES = ("target", "label", "class")
BLOCK_CELLS = 100_000
_MAX_DISTINCT = 50_000


class Options(TypedDict, total=False):
    """How a file is written, for when it cannot be told from the file. None leaves each to be found."""

    sheet: str | int | None
    header: bool | None
    delimiter: str | None
    encoding: str | None
    decimal: DecimalMark | None
    date_order: DateOrder | None
    missing: Sequence[str] | None


class Block(NamedTuple):
    """Adjacent rows: how many, the cells of a column, and where in the source a row lies."""

    rows: int
    column: Callable[[int], Cells]
    place: Callable[[int], str]


@dataclass
class Table:
    """An opened source. Each call of `blocks` reads it again from the start."""

    name: str
    names: list[str]
    header: bool
    blocks: Callable[[], Iterator[Block]]
    delimiter: str | None = None
    options: Options = field(default_factory=Options)
    categorical: frozenset[int] = frozenset()
    measured: set[int] = field(default_factory=set)  # The columns of numbers with a unit in words.
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_width(self.name, len(self.names))
        names, taken = [], Counter[str]()
        for position, given in enumerate(self.names):
            name = tidy(given) or f"column {position}"
            while taken[name]:
                taken[name] += 1
                name = f"{name} ({taken[name]})"
            taken[name] += 1
            names.append(name)
        self.names = names

    @cached_property
    def sample(self) -> Block:
        """The first block, from which the kinds of the columns are judged."""
        for block in self.blocks():
            return block
        raise DataError(f"{self.name} has no rows of data.")

    @cached_property
    def own_gaps(self) -> frozenset[str]:
        """The folded words that the user says stand for a gap."""
        return frozenset(
            spell(word) for word in self.options.get("missing") or () for spell in (fold, str.lower)
        )

    @cached_property
    def gaps(self) -> frozenset[str]:
        """The folded words that stand for a gap in any column."""
        return GAPS | self.own_gaps

    @cached_property
    def value_gaps(self) -> frozenset[str]:
        """The folded words that stand for a gap among numbers or dates."""
        return VALUE_GAPS | self.gaps

    @cached_property
    def decimal(self) -> DecimalMark | None:
        """The decimal mark that the sample's columns of numbers show, if they do."""
        columns = (self.sample.column(index) for index in range(len(self.names)))
        numeric = (
            c for c in columns if isinstance(c, list) and sum(map(is_number, c[:20])) > len(c[:20]) / 2
        )
        return decimal_shown(text for cells in numeric for text in cells)

    @cached_property
    def numeric_gaps(self) -> list[float]:
        """The numbers, such as -999, that the user says stand for a gap."""
        return [gap for word in self.gaps if (gap := parse_number(word, ".")) is not None]

    def notice(self, sentence: str) -> None:
        """Record something that the user should know, once."""
        if sentence not in self.notices:
            self.notices.append(sentence)

    def find(self, name: str) -> int | None:
        """The position of a column by name; letter case, spaces and underscores count only to break a tie."""
        exact, loose = self._positions
        return exact.get(name, loose.get(name_key(name)))

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, int]]:
        keys = Counter(map(name_key, self.names))
        exact = {name: i for i, name in enumerate(self.names)}
        return exact, {name_key(name): i for name, i in exact.items() if keys[name_key(name)] == 1}

    def index(self, key: ColumnKey) -> int:
        """The position of a column that the user named or numbered."""
        if isinstance(key, str):
            if (found := self.find(key)) is not None:
                return found
            if not re.fullmatch(r"-?\d{1,9}", key.strip()):
                hint = "" if self.header else " It has no header, so give a position from 0."
                raise DataError(f"{self.name}: {unknown('column', key, self.names)}{hint}")
        elif not isinstance(key, Integral) or isinstance(key, bool):
            raise DataError(
                f"A column is given by one name or one position from 0, not by a {type(key).__name__}."
            )
        width = len(self.names)
        if not -width <= int(key) < width:
            raise DataError(f"{self.name} has no column {key}: its positions run from 0 to {width - 1}.")
        return int(key) % width

    def tally(self, indices: Sequence[int]) -> dict[int, Counter[str]]:
        """How often each text occurs in whole columns, for when the sample leaves a question open."""
        tallies = {index: Counter[str]() for index in indices}
        for block in self.blocks() if indices else ():
            for index, tally in tallies.items():
                if len(tally) < _MAX_DISTINCT:
                    tally.update(texts(block.column(index)))
        return tallies

    def locate(self, index: int, wanted: Callable[[str], bool]) -> str:
        """The start of a message about the first cell of a column that is `wanted`."""
        for block in self.blocks():
            for row, text in enumerate(texts(block.column(index))):
                if wanted(text):
                    return self.cell(block, row, index)
        return f"{self.name}, column {self.names[index]!r} holds a value"

    def cell(self, block: Block, row: int, index: int) -> str:
        """`sales.csv, line 7, column 'price' holds 'free'`."""
        text = texts(block.column(index)[row : row + 1])[0].strip()
        return f"{block.place(row)}, column {self.names[index]!r} holds {quoted([text])}"


def name_key(name: str) -> str:
    """What spellings of one column name have in common."""
    return re.sub(r"[\s_]+", "", tidy(name).casefold())


def block_rows(width: int) -> int:
    """Rows in a block: enough to judge a column by, and few enough to hold as text."""
    return max(256, BLOCK_CELLS // max(width, 1))


def check_width(name: str, width: int) -> None:
    """Refuse a table past the limit on columns."""
    if width > MAX_COLUMNS:
        raise DataError(
            f"{name} has {width:,} columns and the limit is {MAX_COLUMNS:,}. Pass wider data as arrays."
        )


def setting(name: str, value: str) -> str:
    """A setting in both of its spellings: `--date-order dmy (date_order="dmy")`."""
    word = value if re.fullmatch(r"[\w.-]+", value) else f'"{value}"'
    return f'--{name.replace("_", "-")} {word} ({name}="{value}")'


def kind_setting(column: str, kind: str) -> str:
    """How to set a column's kind, in both spellings."""
    word = f"{column}={kind}" if re.fullmatch(r"[\w.-]+", column) else f'"{column}={kind}"'
    return f'--kind {word} (kinds={{"{column}": "{kind}"}})'
