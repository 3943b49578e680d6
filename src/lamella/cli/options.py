"""The flags that several commands share."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from lamella.engines import Jax
from lamella.engines.options import Precision
from lamella.errors import SpecError
from lamella.network import Network, load

Word = Annotated[str, Parameter(allow_leading_hyphen=True)]
Words = Annotated[list[str], Parameter(allow_leading_hyphen=True, show_default=False)]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Whole = Annotated[int, Parameter(validator=validators.Number(gte=0))]
Flag = Annotated[bool, Parameter(show_default=False)]


def flags(title: str, place: int) -> Parameter:
    """Makes each field of a dataclass a flag, listed under `title`."""
    return Parameter(name="*", group=Group(title, sort_key=place))


@flags("Columns and examples", 1)
@dataclass(kw_only=True)
class DataFlags:
    """What to learn from the data.

    Parameters
    ----------
    target
        The column to predict: a name, or a position from 0. By default the one called target, label or class,
        or without a header the last.
    task
        By default it follows from the target.
    drop
        Columns to leave out, as a,b.
    kind
        COLUMN=KIND, where KIND is number, category, boolean, date, id or text.
    group
        Rows that share this column's value stay on one side of every split.
    time
        The column that orders the rows. The latest are held out.
    id
        The column that says which sequence or series a row belongs to.
    sequences
        Read each row of numbers as one sequence.
    window
        Forecast the target from so many rows before it.
    horizon
        How many rows ahead to forecast. By default 1.
    labels
        A file with the labels of sequences, arrays or IDX pictures.
    size
        The side, or HEIGHTxWIDTH, that pictures are resized to.
    channels
        1 for grey pictures, 3 for colour.
    """

    target: Word | None = None
    task: Literal["classify", "regress", "autoencode"] | None = None
    drop: Words = field(default_factory=list)
    kind: Words = field(default_factory=list)
    group: str | None = None
    time: str | None = None
    id: str | None = None
    sequences: Flag = False
    window: int | None = None
    horizon: int | None = None
    labels: Path | None = None
    size: str | None = None
    channels: int | None = None

    def settings(self) -> dict[str, Any]:
        """As the workflows take them."""
        settings: dict[str, Any] = asdict(self) | {
            "drop": items(self.drop),
            "sequences": self.sequences or None,
        }
        settings["kinds"] = pairs(self.kind, "--kind", "zip=category")
        del settings["kind"]
        if self.size is not None:
            if not re.fullmatch(r"\d{1,9}([x×]\d{1,9})?", self.size):
                raise SpecError(
                    f"--size is a side such as 32, or HEIGHTxWIDTH such as 32x48, not {self.size}."
                )
            sides = [int(side) for side in re.split("[x×]", self.size)]
            settings["size"] = (sides[0], sides[-1])
        return settings


@flags("How a table is written (where the file leaves doubt)", 4)
@dataclass(kw_only=True)
class FileFlags:
    """How a table is written.

    Parameters
    ----------
    sheet
        A workbook's sheet: a name, or a position from 0.
    header
        Whether the first row holds names.
    delimiter
        One character, tab or space.
    encoding
        Such as utf-8 or cp1251.
    decimal
        The decimal mark: a point or a comma.
    date_order
        The order of day, month and year.
    missing
        More words for a gap, as unknown,-999.
    """

    sheet: str | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: Words = field(default_factory=list)

    def settings(self) -> dict[str, Any]:
        """As the workflows take them."""
        return asdict(self) | {"missing": items(self.missing)}


@flags("Where it runs", 5)
@dataclass(kw_only=True)
class EngineFlags:
    """Where a network runs.

    Parameters
    ----------
    engine
        By default native. jax needs the jax extra, or for a GPU the cuda extra.
    threads
        By default every core that is available.
    devices
        For jax: how many devices share each batch, or all. By default 1.
    precision
        For jax: that of matrix products. By default float32.
    """

    engine: Literal["native", "jax"] | None = None
    threads: Count | None = None
    devices: str | None = None
    precision: Precision | None = None

    def settings(self, together: bool = False) -> dict[str, Any]:
        """As `load` and the workflows take them. Processes that train `together` use all their devices."""
        if not (self.devices or self.precision or together):
            return {"engine": self.engine or "native", "threads": self.threads}
        if self.engine == "native":
            raise SpecError("--devices, --precision and several processes need --engine jax.")
        devices: Any = self.devices or ("all" if together else "1")
        if together and devices != "all":
            raise SpecError("Several processes use all their devices. Leave out --devices.")
        engine = Jax(int(devices) if devices.isdecimal() else devices, self.precision or "float32")
        return {"engine": engine, "threads": self.threads}


@flags("What a DL4J model leaves unsaid", 6)
@dataclass(kw_only=True)
class ModelFlags:
    """How to open a model.

    Parameters
    ----------
    params
        The file of weights beside a JSON configuration.
    normalizer
        A normaliser that was saved beside it.
    input_shape
        One example's, as 28,28,1.
    scale
        The factor from raw input to what it was trained on, such as 1/255, or 1.
    classes
        Their names in the order of its outputs, as cat,dog.
    columns
        The names of its inputs in their order, and perhaps then the target's.
    channel_order
        The order of the colours that it was trained on.
    release
        The DL4J that saved it, such as 1.0.0-beta7, if it asks.
    """

    params: Path | None = None
    normalizer: Path | None = None
    input_shape: str | None = None
    scale: str | None = None
    classes: Words = field(default_factory=list)
    columns: Words = field(default_factory=list)
    channel_order: Literal["rgb", "bgr"] | None = None
    release: str | None = None

    @property
    def files(self) -> tuple[Path | None, ...]:
        """The further files that opening the model reads."""
        return self.params, self.normalizer

    def open(self, model: Path, engine: EngineFlags | None = None) -> Network:
        """The network in a model file."""
        try:
            scale = None if self.scale is None else float(Fraction(self.scale))
            shape = self.input_shape and [int(size) for size in re.split("[,x×]", self.input_shape)]
        except (ValueError, ArithmeticError) as error:
            raise SpecError(
                "--scale takes a number such as 1 or 1/255, and --input-shape sizes such as 28,28,1."
            ) from error
        names = {"classes": items(self.classes) or None, "columns": items(self.columns) or None}
        options = asdict(self) | names | {"scale": scale, "input_shape": shape or None}
        stated: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        return load(model, **(engine or EngineFlags()).settings(), **stated)


def items(values: Iterable[str]) -> list[str]:
    """A flag may be repeated or list its values as a,b. A comma before a space belongs to a name."""
    return [item for value in values for item in re.split(r",(?! )", value) if item]


def pairs(values: Iterable[str], flag: str, example: str) -> dict[str, str]:
    """NAME=VALUE items. A name may hold an equals sign itself, as <=50K does."""
    found = {}
    for item in items(values):
        name, sign, value = item.rpartition("=")
        if not sign:
            raise SpecError(f"{flag} takes pairs such as {example}, not {item!r}.")
        found[name] = value
    return found
