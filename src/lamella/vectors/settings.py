"""The settings of learning vectors."""

from typing import Annotated, Any, Literal, Self

import msgspec

from lamella.nn.names import refuse_unknown
from lamella.nn.settings import checked

Split = Literal["words", "spaces"]
Matching = Literal["words", "spaces", "known"]


class Settings(msgspec.Struct, frozen=True):
    """The arguments of `Word2Vec`, which explains them. The kernels have room for just these sizes and windows."""

    size: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 100
    window: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 5
    negative: Annotated[int, msgspec.Meta(ge=1, le=100)] = 5
    min_count: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)] = 5
    epochs: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 5
    cbow: bool = False
    lr: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.04
    sample: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.001
    split: Split = "words"
    seed: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)] = 0

    @classmethod
    def of(cls, owner: str, given: dict[str, Any]) -> Self:
        """From the user's settings, each checked."""
        refuse_unknown(f"{owner} setting", given, cls.__struct_fields__)
        types = {field.name: field.type for field in msgspec.structs.fields(cls)}
        if given.get("lr") is None:  # A mean of neighbours learns more slowly than each of them alone.
            given = given | {"lr": 0.07 if given.get("cbow") is True else 0.04}
        return cls(
            **{name: checked(value, types[name], f"{owner}'s {name}") for name, value in given.items()}
        )
