"""Text as input: a table with columns of prose, or a folder with a file for each text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import msgspec

from lamella.data.encoders.base import Bare, Encoded
from lamella.data.encoders.table import Column, TableEncoder
from lamella.data.encoders.tokenisers import Grams, Tokens
from lamella.data.options import Reading
from lamella.labels import Label

if TYPE_CHECKING:
    from lamella.data.dataset import Dataset
    from lamella.data.notices import Notices
    from lamella.data.sources.origin import Origin
    from lamella.data.store import Recoding

INPUT_NAMES = ("columns", "text")
"""Of a data set, and of a network, that has other columns beside its text."""


class TextEncoder(TableEncoder, frozen=True, kw_only=True, tag="text", forbid_unknown_fields=True):
    """A table whose `prose` columns become one input by `tokens`, after that of any other columns.

    files: each training text was a file.
    """

    noun: ClassVar[str] = "text"
    file_each: ClassVar[bool] = True

    tokens: Tokens = Grams()
    files: bool = False

    @property
    def tokeniser(self) -> Tokens:
        return self.tokens

    @classmethod
    def claims(cls, origin: "Origin") -> bool:
        from lamella.data.text.documents import are_documents

        return origin.form != "file" and are_documents(origin.files)

    @classmethod
    def learn(cls, origin: "Origin", reading: Reading) -> "tuple[Dataset, Dataset | None]":
        from lamella.data.text.documents import learn

        return learn(origin, reading)

    @classmethod
    def assumed(cls, port: Bare) -> None:
        return None

    def row_reader(self) -> Callable[[Mapping[str, object]], list[float] | None] | None:
        return None

    def read(self, origin: "Origin", reading: Reading, classes: Sequence[Label]) -> Encoded:
        from lamella.data.text.documents import read_as

        return read_as(self, origin, reading, classes) or super().read(origin, reading, classes)

    def encode(self, origin: "Origin", reading: Reading, notices: "Notices") -> Iterator[Encoded]:
        from lamella.data.text.documents import encode

        return encode(self, origin, reading, notices) or super().encode(origin, reading, notices)

    def conform(self, data: "Dataset") -> "Dataset":
        from lamella.data.text.inputs import conform

        return conform(data, self)

    def narrowed(self, train: "Dataset") -> "tuple[Self, Recoding]":
        schema, recoding = super().narrowed(train)
        return schema.with_vocabulary(train), recoding

    def with_vocabulary(self, train: "Dataset") -> Self:
        assert train.texts is not None
        tokens = self.tokens.learned(train.texts, len(train.classes or "1"))
        return msgspec.structs.replace(self, tokens=tokens)

    def with_columns(self, target: str | None, group: str | None) -> Self:
        if not self.lone_text or target is None or (target, group) == (self.target, self.group):
            return self
        (text,) = self.prose
        columns = (
            msgspec.structs.replace(text, name="file text") if text.name in (target, group) else text,
            Column(target, "number" if self.classes is None else "category"),
            *([Column(group, "id", "it names the groups")] if group else []),
        )
        return msgspec.structs.replace(self, columns=columns, target=target, group=group)

    def applied(self, data: "Dataset") -> "Dataset":
        from lamella.data.text.inputs import tokenised

        return tokenised(data, self)

    def describe(self) -> dict[str, object]:
        used = (column for column in self.columns if column in self.inputs or column in self.prose)
        columns = [{"name": c.name, "kind": c.kind, "categories": list(c.categories)} for c in used]
        return super().describe() | {"columns": columns} | ({"example": "text"} if self.lone_text else {})

    def lines(self, limit: int) -> dict[str, str | None]:
        names = ", ".join(self.prose_names)
        return {"Text": f"{names}: {self.tokens.summary()}" if self.tokens.size else names} | super().lines(
            limit
        )
