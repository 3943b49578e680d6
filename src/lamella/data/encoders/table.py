"""Tables as input: how their columns become those of a float32 matrix, and their rows sequences or windows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import msgspec
import numpy as np

from lamella.data.encoders.base import Bare, Encoded, Encoder, Feature, Form
from lamella.data.encoders.steps import Sequences, Windows
from lamella.data.options import DateOrder, DecimalMark, Reading, Task
from lamella.labels import Label

if TYPE_CHECKING:
    from lamella.data.dataset import Dataset
    from lamella.data.notices import Notices
    from lamella.data.sources.origin import Origin
    from lamella.data.store import Array, Recoding

Kind = Literal["number", "category", "boolean", "date", "id", "text", "empty", "dropped"]
DatePart = Literal["trend", "year", "week", "day"]
TimeUnit = Literal["quarter", "month", "week", "day", "hour", "minute"]

INPUT_KINDS = ("number", "category", "boolean", "date")
MAX_CATEGORIES = 100_000
MAX_ONE_HOT = 1_000
"""The most categories of a column in a sequence, or for an autoencoder, whose networks embed none."""
FILE, FOLDER = "(file)", "(folder)"
"""The columns that a folder of sequences adds to each row: its file's path, and its class folder's name."""


class Column(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One column of the source.

    reason: why it is left out, if it is.
    categories: in the order of their codes; for a boolean, how false and true were spelled.
    offset: taken from a number that float32 would blur; for a date, the second at which its trend is 0.
    decimal, date_order: as the training file had them, if it showed them.
    unit: what its numbers are written with, such as %, $ or kg. A % is not divided out. For durations,
        m:ss or h:mm; for dates, the period that the likes of 202312 count.
    typed: what else it holds: numbers that are `short`, as 2.5K is; or `truths`, which any yes or no matches.
    parts: what a date becomes: days since `offset`, and a sine and cosine for each calendar cycle.
    first_year: of the hundred that two digits stand for. language: of its months. zoned: its times had zones.
    blank_is_zero: it held one number or nothing, as a flag does that is 1 or left blank.
    """

    name: str
    kind: Kind
    reason: str = ""
    categories: tuple[str, ...] = ()
    offset: float = 0.0
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    unit: str = ""
    typed: Literal["short", "truths"] | None = None
    parts: tuple[DatePart, ...] = ()
    first_year: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 1940
    language: str = ""
    zoned: bool = False
    blank_is_zero: bool = False

    @property
    def blank(self) -> float:
        """What an empty cell becomes in `Dataset.x`."""
        return 0 - self.offset if self.blank_is_zero else math.nan

    @property
    def is_time_of_day(self) -> bool:
        """Whether it holds a time of day and no date."""
        return self.parts == ("trend", "day") and not self.offset

    @property
    def features(self) -> tuple[Feature, ...]:
        """The columns of `Dataset.x` that this one becomes when it is an input."""
        if self.kind == "category":
            return (Feature(self.name, self.name, self.categories),)
        if self.kind != "date":
            return (Feature(self.name, self.name, offset=self.offset if self.kind == "number" else None),)
        names = ["days"] if "trend" in self.parts else []
        names += [f"{part} {wave}" for part in self.parts if part != "trend" for wave in ("sin", "cos")]
        return tuple(Feature(f"{self.name} ({name})", self.name) for name in names)


class TableEncoder(Encoder, frozen=True, kw_only=True, tag="table", forbid_unknown_fields=True):
    """Everything needed to read another table as this one was read.

    columns: all of the source's, in its order. `target` and `group` are names among them.
    more_targets: further columns to predict. If they hold yes and no, the `classes` are the targets' names.
    tags: what parts the labels in a cell of the target, if it may have several. weights: the column of those.
    time: the column that puts rows in order, as it is read for that purpose.
    time_parts: the columns that make it finer, as the month does a year.
    classes: the labels, when the target holds labels.
    missing: the user's own words for a gap.
    steps: how rows become sequences, if they do.
    edition: of the rules by which files are read. Models of the first go on reading by those.
    """

    noun: ClassVar[str] = "a table"

    columns: tuple[Column, ...] = ()
    header: bool = True
    delimiter: str | None = None
    missing: tuple[str, ...] = ()
    task: Task | None = None
    target: str | None = None
    classes: tuple[int | str, ...] | None = None
    group: str | None = None
    time: Column | None = None
    steps: Sequences | Windows | None = None
    edition: int = 1
    time_parts: tuple[tuple[str, TimeUnit], ...] = ()
    more_targets: tuple[str, ...] = ()
    tags: str | None = None
    weights: str | None = None

    @cached_property
    def folded_categories(self) -> frozenset[str]:
        """Those of all columns, which tell a file's first row from a header."""
        from lamella.data.cells import fold

        return frozenset(fold(category) for column in self.columns for category in column.categories)

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that `Dataset.x` is made from. The past of a series' target is one of them."""
        targets = () if isinstance(self.steps, Windows) else self.targets
        return tuple(c for c in self.columns if c.kind in INPUT_KINDS and c.name not in targets)

    @property
    def targets(self) -> tuple[str, ...]:
        return (*super().targets, *self.more_targets)

    @property
    def several_labels(self) -> bool:
        return bool(self.classes and (self.tags or self.more_targets))

    def spelled(self, labels: "Array") -> "dict[str, Array] | None":
        if self.tags and self.classes:
            names = np.array(self.classes, str)
            return {"prediction": np.array([self.tags.join(names[row > 0]) for row in labels])}
        words = {column.name: np.array(column.categories) for column in self.columns}
        return (
            {name: words[name][own] for name, own in zip(self.targets, labels.T, strict=True)}
            if self.several_labels
            else None
        )

    @cached_property
    def ahead(self) -> tuple[Column, ...]:
        """Of a series, the columns that are made from those known ahead. Their features follow those of `inputs`."""
        columns = {column.name: column for column in self.columns}
        return tuple(
            msgspec.structs.replace(columns[own.column], name=f"{own.column} (ahead)")
            if own.category is None
            else Column(f"{own.column} = {own.category or '(blank)'} (ahead)", "number")
            for own in (self.windows.ahead if self.windows else ())
            if own.column in columns
        )

    @cached_property
    def prose(self) -> tuple[Column, ...]:
        """The columns of text that are not left out. A table that has any is a `TextEncoder`."""
        return tuple(column for column in self.columns if column.kind == "text" and not column.reason)

    @property
    def prose_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.prose)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        if self.steps == Sequences("rows"):
            return (Feature("value", "value"),)
        return tuple(feature for column in (*self.inputs, *self.ahead) for feature in column.features)

    @property
    def windows(self) -> Windows | None:
        return self.steps if isinstance(self.steps, Windows) else None

    @property
    def subject(self) -> str | None:
        return self.group if not self.steps and any(c.name == self.group for c in self.inputs) else None

    @property
    def splitting(self) -> dict[str, str]:
        found = {"group": self.group, "time": self.time.name if self.time and not self.steps else None}
        return {option: column for option, column in found.items() if column}

    @property
    def steps_are_columns(self) -> list[str]:
        return [column.name for column in self.inputs] if self.steps == Sequences("rows") else []

    @property
    def form(self) -> Form:
        return "table" if self.steps is None else "series" if isinstance(self.steps, Windows) else "sequences"

    @classmethod
    def claims(cls, origin: "Origin") -> bool:
        return True

    @classmethod
    def learn(cls, origin: "Origin", reading: Reading) -> "tuple[Dataset, Dataset | None]":
        from lamella.data.tables.examples import learn

        return learn(origin, reading)

    @classmethod
    def assumed(cls, port: Bare) -> Self | None:
        if not all(port.shape):
            return None
        names = port.columns or [f"column {index}" for index in range(math.prod(port.shape))]
        classes = tuple(label if type(label) is int else str(label) for label in port.classes or ()) or None
        target = "(target)" if "target" in names else "target"
        return cls(
            columns=(
                *(Column(name, "number") for name in names),
                Column(target, "category" if classes or port.autoencodes else "number"),
            ),
            header=bool(port.columns),
            task="autoencode" if port.autoencodes else None,
            target=target,
            classes=None if port.autoencodes else classes,
        )

    def row_reader(self) -> Callable[[Mapping[str, object]], list[float] | None] | None:
        from lamella.data.tables.row import row_reader

        return (
            row_reader(self.inputs, self.edition)
            if self.header and not (self.steps or self.missing)
            else None
        )

    def overlap(self, train: "Origin", test: "Origin", reading: Reading) -> list[str]:
        from lamella.data.tables.examples import overlap

        return overlap(self, self.group, train, test, reading) if self.group else []

    def read(self, origin: "Origin", reading: Reading, classes: Sequence[Label]) -> Encoded:
        from lamella.data.tables.examples import read_as

        return read_as(self, origin, reading)

    def encode(self, origin: "Origin", reading: Reading, notices: "Notices") -> Iterator[Encoded]:
        from lamella.data.tables.examples import encode

        return (
            super().encode(origin, reading, notices) if self.steps else encode(self, origin, reading, notices)
        )

    def conform(self, data: "Dataset") -> "Dataset":
        from lamella.data.tables.conform import conform

        return conform(data, self)

    def narrowed(self, train: "Dataset") -> "tuple[Self, Recoding]":
        from lamella.data.chunks import codes_in, covering, steps_in

        coded = [at for at, feature in enumerate(self.features) if feature.categories]
        kept, recoding = {}, {}
        for at, (codes, _) in codes_in(steps_in(covering(train)[0]), coded).items() if coded else ():
            feature = self.features[at]
            if feature.categories and len(codes) < len(feature.categories):
                kept[feature.name] = tuple(feature.categories[code] for code in codes)
                recoding[at] = np.full(len(feature.categories) + 1, -1, np.float32)
                recoding[at][codes] = np.arange(len(codes))
        columns = (
            msgspec.structs.replace(c, categories=kept[c.name]) if c.name in kept else c for c in self.columns
        )
        classes = train.classes if self.classes and self.task != "autoencode" else self.classes
        return msgspec.structs.replace(self, columns=tuple(columns), classes=classes), recoding

    def widened(self, origin: "Origin", reading: Reading, data: "Dataset") -> Self:
        from lamella.data.tables.widening import widened_columns, widened_tags

        columns = widened_columns(self, origin, reading, data)
        classes = (
            widened_tags(self, origin, reading) if self.tags and origin.form != "dataset" else self.classes
        )
        return msgspec.structs.replace(self, columns=columns, classes=classes)

    def retargeted(self, other: Encoder) -> Self:
        from lamella.data.tables.conform import retargeted

        return retargeted(self, other) if isinstance(other, TableEncoder) else self

    def continued(self, origins: "Sequence[Origin]", reading: Reading) -> int:
        from lamella.data.tables.runs import continued

        return continued(self, origins, reading)

    def with_classes(self, classes: tuple[Label, ...]) -> Self:
        return msgspec.structs.replace(self, classes=classes) if self.classes else self

    def describe(self) -> dict[str, object]:
        example = "row of a table" if self.steps is None else "sequence"
        if isinstance(self.steps, Windows):
            example = f"window of {self.steps.window} steps, forecasting {self.steps.horizon}"
        return {
            "example": example,
            "takes": "table" if self.steps else "row",
            "task": self.task,
            "target": self.target,
            **({"targets": list(self.targets)} if self.more_targets else {}),
            "classes": None if self.classes is None else list(self.classes),
            "group": self.group,
            "time": self.time.name if self.time else None,
            "columns": [
                {"name": c.name, "kind": c.kind, "categories": list(c.categories)} for c in self.inputs
            ],
            "left_out": [
                {"name": c.name, "kind": c.kind, "reason": c.reason} for c in self.columns if c.reason
            ],
        }

    def request(self) -> dict[str, Any]:
        """Also each number's "unit", and the "keys" that put a sequence's rows together and in order."""
        from lamella.data.cells import is_currency

        facts, units = super().request(), {own.name: own.unit for own in self.inputs if own.kind == "number"}
        for column in facts["columns"]:
            if (unit := units.get(column["name"])) and not is_currency(unit):  # An amount may be bare.
                column["unit"] = unit
        keys = list(filter(None, (self.steps.id, self.time and self.time.name))) if self.steps else []
        return facts | ({"keys": keys} if keys else {})

    def lines(self, limit: int) -> dict[str, str | None]:
        def listed(items: list[str], separator: str = ", ") -> str:
            more = [f"and {len(items) - limit:,} more"] if len(items) > limit else []
            return separator.join(items[:limit] + more)

        def of_kind(kind: Kind) -> str:
            chosen = (column for column in self.inputs if column.kind == kind)
            return listed(
                [f"{c.name} ({len(c.categories)})" if kind == "category" else c.name for c in chosen]
            )

        windows = self.windows
        by_row = self.steps_are_columns  # Their names say nothing.
        return {
            "Numbers": None if by_row else of_kind("number"),
            "Steps": f"{len(self.inputs):,}, one in each column" if by_row else None,
            "Categories": of_kind("category"),
            "Booleans": of_kind("boolean"),
            "Dates": of_kind("date"),
            "Group": self.group,
            "Time": self.time.name if self.time else None,
            "Seasons": listed([f"{rows} rows" for rows in windows.seasons]) if windows else None,
            "Known": listed(list(dict.fromkeys(own.column for own in windows.ahead))) if windows else None,
            "Left out": listed([f"{c.name}: {c.reason}" for c in self.columns if c.reason], "\n" + " " * 12),
        }

    def show(self, feature: int, value: float) -> str:
        column = next(c for c in (*self.inputs, *self.ahead) if c.name == self.features[feature].column)
        if math.isnan(value):
            return ""
        if column.kind == "number":
            exact = float(np.format_float_positional(np.float32(value), trim="-"))
            return f"{exact + column.offset:.12g}{'%' if column.unit == '%' else ''}"
        if column.kind != "date":
            return column.categories[int(value)] if 0 <= value < len(column.categories) else "(new)"
        if "trend" not in column.parts:
            return "(a time)"
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(column.offset + value * 86_400))
        return f"{moment:%H:%M}" if column.is_time_of_day else f"{moment:%Y-%m-%d}"
