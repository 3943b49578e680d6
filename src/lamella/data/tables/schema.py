"""How a table's columns become the columns of a float32 matrix."""

import msgspec


class Feature(msgspec.Struct, frozen=True):
    """One column of `Dataset.x`: a number, or a code into `categories`. A gap is NaN; a new category is -1."""

    name: str
    categories: tuple[str, ...] | None = None


class TableSchema(msgspec.Struct, frozen=True, kw_only=True, tag="table", forbid_unknown_fields=True):
    """Everything needed to read another table as this one was read."""

    inputs: tuple[Feature, ...] = ()

    @property
    def features(self) -> tuple[Feature, ...]:
        """One entry for each column of `Dataset.x`."""
        return self.inputs
