"""Opening a saved model, and applying it to data."""

import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

from lamella.cli.flags.data import FileFlags
from lamella.cli.flags.running import EngineFlags
from lamella.cli.flags.values import Words, explained_by, group, items
from lamella.errors import SpecError
from lamella.network import Network, load
from lamella.workflows.outputs import check_answers, check_csv_name, check_output


@group("What an imported model does not say", 6)
@explained_by(load)
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """How to open a model.

    Args:
        input_shape: One example's shape, with the channels last, as 28,28,1.
        classes: Their names in the order of its outputs, as cat,dog.
    """

    params: Path | None = None
    normalizer: Path | None = None
    input_shape: str | None = None
    scale: str | None = None
    classes: Words = ()
    columns: Words = ()
    channel_order: Literal["rgb", "bgr"] | None = None
    release: str | None = None

    @property
    def files(self) -> tuple[Path | None, ...]:
        """The further files that opening the model reads."""
        return self.params, self.normalizer

    @property
    def shape(self) -> list[int] | None:
        """The sizes in `input_shape`."""
        try:
            return [int(size) for size in re.split("[,x×]", self.input_shape)] if self.input_shape else None
        except ValueError as error:
            raise SpecError("--input-shape takes sizes such as 28,28,1.") from error

    def open(self, model: Path, **placement: Any) -> Network:
        """The network in a model file, or the pretrained one of that name."""
        try:
            scale = None if self.scale is None else float(Fraction(self.scale))
        except (ValueError, ArithmeticError) as error:
            raise SpecError("--scale takes a number such as 1 or 1/255.") from error
        names = {"classes": items(self.classes) or None, "columns": items(self.columns) or None}
        options = asdict(self) | names | {"scale": scale, "input_shape": self.shape}
        stated: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        if not os.path.isfile(model):  # noqa: PTH113 (Path.is_file can raise)
            from lamella import pretrained

            if pretrained.repository_of(model):
                if stated:
                    raise SpecError(
                        f"{model} says all that is needed of itself. Leave out {', '.join(stated)}."
                    )
                return Network.from_saved(pretrained.read(model), **placement)
        return load(model, **placement, **stated)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class UseFlags:
    """The groups of every command that applies a model to data."""

    file: FileFlags = FileFlags()
    engine: EngineFlags = EngineFlags()
    imported: ModelFlags = ModelFlags()

    def settings(self) -> dict[str, Any]:
        """How the workflows are to read data."""
        return self.file.settings() | {"threads": self.engine.threads}

    def open(
        self, model: Path, reads: Iterable[object], csv: Path | None = None, page: Path | None = None
    ) -> Network:
        """The network, once it is known that the command can write its `csv` and its `page` or picture."""
        for path in filter(None, (csv, page)):
            check_output(path, [model, *reads, *self.imported.files])
        if csv:
            check_csv_name(csv)
            check_answers(csv)
        return self.imported.open(model, **self.engine.settings())
