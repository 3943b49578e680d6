"""Everything that a model file holds, whatever its format."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.encoders import Schema
from lamella.data.encoders.base import Feature
from lamella.data.encoders.tokenisers import Tokens
from lamella.errors import ShapeError
from lamella.nn.encoding import Encoding, Scaling
from lamella.nn.settings import Count
from lamella.nn.spec import Label, NetworkSpec, Wiring, wire

Arrays = dict[str, NDArray[np.float32]]


class InputPort(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is known of one input.

    shape: one example's. A sequence's first size is None, unless the network needs a fixed number of steps.
    encoding: the fitted preprocessing; None until the first `fit`.
    magnitudes: the largest absolute value of a small training example, and of any.
    columns: their names, if the training data was a data frame. Later frames are matched by them.
    sparse: the training data was, so the weights that it meets are kept, and updated, row by row.
    unstated: why picture files cannot be fed, if an imported model does not say how it scales them.
    """

    name: str
    shape: tuple[Count | None, ...]
    sequence: bool = False
    schema: Schema | None = None
    encoding: Encoding | None = None
    magnitudes: tuple[float, float] | None = None
    columns: tuple[str, ...] | None = None
    unstated: str | None = None
    sparse: bool = False

    @property
    def features(self) -> tuple[Feature, ...]:
        """What each place on the last axis is, if the model read its training data and they have names."""
        return self.schema.features if self.schema else ()

    @property
    def takes_gaps(self) -> bool:
        """Whether NaN may stand for a missing value: in a table, whose preprocessing fills it in."""
        fills = self.encoding is None or self.encoding.fills is not None or self.encoding.numbers == ()
        return fills and bool(self.features)


class Trend(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Added to an output's scaled values: `slopes` times the days from `centre` in the first input's `column`."""

    column: int
    centre: float
    slopes: tuple[float, ...]


class OutputPort(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one output means.

    task: one of `classes`; any number of them ("labels"); real "values"; or the "input" again.
    scaling: from real targets to the values that the network is trained on.
    flat: real targets came as (rows,), so answers go back that way.
    positive, threshold: of two classes, the one predicted when its probability reaches the threshold.
    columns: their names, if the targets were a data frame of several. Later frames are matched by them.
    floor: no real answer is lower.
    class_weights: of more than two classes, the one is predicted whose probability times its weight is the greatest.
    """

    name: str
    task: Literal["classes", "labels", "values", "input"]
    classes: tuple[Label, ...] | None = None
    scaling: Scaling | None = None
    flat: bool = False
    positive: Label | None = None
    threshold: float | None = None
    columns: tuple[str, ...] | None = None
    floor: float | None = None
    trend: Trend | None = None
    class_weights: tuple[Annotated[float, msgspec.Meta(ge=0)], ...] | None = None

    def in_own_units(self, output: NDArray[Any]) -> NDArray[Any]:
        """The real answers that a network's (..., columns) output stands for."""
        values = output if self.scaling is None else self.scaling.inverse().apply(output)
        return values if self.floor is None else np.maximum(values, self.floor)


@dataclass(frozen=True)
class Blueprint:
    """A network's spec with what its data has settled. `outputs` is empty until the first `fit`."""

    spec: NetworkSpec
    inputs: tuple[InputPort, ...]
    outputs: tuple[OutputPort, ...] = ()

    @property
    def target_names(self) -> tuple[str, ...]:
        """The columns that the first output predicts, if they are several and have names."""
        schema = self.inputs[0].schema if self.inputs else None
        if schema and len(schema.targets) > 1:
            return schema.targets
        return (self.outputs[0].columns or ()) if self.outputs and self.outputs[0].task == "values" else ()

    @cached_property
    def wiring(self) -> Wiring:
        """The layers by key, and what each reads."""
        return wire(self.spec)

    @property
    def tokeniser(self) -> Tokens | None:
        """How texts become the last input, if the network reads text. The first input's schema holds it."""
        return self.inputs[0].schema.tokeniser if self.inputs and self.inputs[0].schema else None

    def declared_classes(self, head: str) -> tuple[Label, ...] | None:
        """The network's `classes`, if they are this head's: the first with a cross-entropy, else the first."""
        heads = self.wiring.heads
        owner = min(heads, key=lambda key: not heads[key].takes_probabilities, default=None)
        return self.spec.classes if head == owner else None

    def meaning(self, key: str, width: int) -> OutputPort:
        """What an output of `width` values means. Before any `fit` has said, its loss and the spec tell."""
        for port in self.outputs:
            if port.name == key:
                return port
        head, declared, count = self.wiring.heads.get(key), self.declared_classes(key), max(width, 2)
        if head is None or not (declared or head.takes_probabilities):
            return OutputPort(name=key, task="values")
        if declared and len(declared) != count:
            raise ShapeError(f"The network has {width} outputs, but {len(declared)} classes.")
        task: Literal["classes", "labels"] = (
            "labels" if head.loss == "binary_cross_entropy" and width > 1 else "classes"
        )
        return OutputPort(name=key, task=task, classes=declared or tuple(range(count)))


class Progress(NamedTuple):
    """Steps and epochs completed over a model's life, and batches completed of the present epoch."""

    step: int = 0
    epoch: int = 0
    batch: int = 0

    def after(self, steps: int, batches_per_epoch: int) -> "Progress":
        """Where `steps` more, of one batch each, lead."""
        epochs, batch = divmod(self.batch + steps, batches_per_epoch)
        return Progress(self.step + steps, self.epoch + epochs, batch)


@dataclass(frozen=True)
class Notes:
    """Plain data and arrays that one part of Lamella keeps with a model, such as a checkpoint's."""

    data: dict[str, Any]
    arrays: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class SavedModel:
    """A whole model. Arrays are in the public layouts.

    params: parameters and running statistics, keyed like "0.weight".
    moments: updater state, keyed like "0.weight:mean". What is absent starts afresh.
    """

    blueprint: Blueprint
    params: Arrays
    moments: Arrays = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)
    notes: dict[str, Notes] = field(default_factory=dict)
