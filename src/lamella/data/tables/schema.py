"""How a table's columns become the columns of a float32 matrix."""

from typing import Annotated, Literal

import msgspec

Task = Literal["classify", "regress", "autoencode"]
Kind = Literal["number", "category", "boolean", "date", "id", "text", "empty", "dropped"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]
DatePart = Literal["trend", "year", "week", "day"]
_Count = Annotated[int, msgspec.Meta(ge=1)]

INPUT_KINDS = ("number", "category", "boolean", "date")

MAX_COLUMNS = 10_000
MAX_CATEGORIES = 1_000
MAX_CLASSES = 1_000


class Feature(msgspec.Struct, frozen=True):
    """A column of `Dataset.x`: a number, or a code into `categories`. A gap is NaN; a new category is -1."""

    name: str
    categories: tuple[str, ...] | None = None


class Column(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One column of the source.

    reason: why it is left out, if it is.
    categories: in the order of their codes; for a boolean, how false and true were spelled.
    offset: taken from a number that float32 would blur; for a date, the second at which its trend is 0.
    decimal, date_order: as the training file had them, if it showed them.
    unit: what its numbers are written with, such as %, $ or kg. A % is not divided out.
    parts: what a date becomes: days since `offset`, and a sine and cosine for each calendar cycle.
    """

    name: str
    kind: Kind
    reason: str = ""
    categories: tuple[str, ...] = ()
    offset: float = 0.0
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    unit: str = ""
    parts: tuple[DatePart, ...] = ()

    @property
    def features(self) -> tuple[Feature, ...]:
        """The columns of `Dataset.x` that this one becomes when it is an input."""
        if self.kind != "date":
            return (Feature(self.name, self.categories if self.kind == "category" else None),)
        waves = [f"{part} {wave}" for part in self.parts if part != "trend" for wave in ("sin", "cos")]
        return tuple(Feature(f"{self.name} ({name})") for name in ["days"] * ("trend" in self.parts) + waves)


class Sequences(msgspec.Struct, frozen=True, tag="sequences", forbid_unknown_fields=True):
    """Each example is a sequence: the rows that share the column `id`, a file, or one row."""

    layout: Literal["id", "files", "rows"]
    id: str | None = None


class Windows(msgspec.Struct, frozen=True, tag="windows", forbid_unknown_fields=True):
    """Each example is `window` rows of a series, and its target the `horizon` values that follow."""

    window: _Count
    horizon: _Count
    id: str | None = None


class TableSchema(msgspec.Struct, frozen=True, kw_only=True, tag="table", forbid_unknown_fields=True):
    """Everything needed to read another table as this one was read.

    columns: all of the source's, in its order. `target` and `group` are names among them.
    time: the column that puts rows in order, as it is read for that purpose.
    classes: the labels, when the target holds labels.
    missing: the user's own words for a gap.
    steps: how rows become sequences, if they do.
    """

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

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that `Dataset.x` is made from. The past of a series' target is one of them."""
        target = None if isinstance(self.steps, Windows) else self.target
        return tuple(c for c in self.columns if c.kind in INPUT_KINDS and c.name != target)

    @property
    def features(self) -> tuple[Feature, ...]:
        """One entry for each place on the last axis of `Dataset.x`."""
        if self.steps == Sequences("rows"):
            return (Feature("value"),)
        return tuple(feature for column in self.inputs for feature in column.features)
