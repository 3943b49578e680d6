"""What all layers share."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from msgspec.structs import force_setattr

from lamella.errors import SpecError
from lamella.graph.functions import ACTIVATIONS
from lamella.graph.value import Value
from lamella.nn.initializers import Initializer
from lamella.nn.names import unknown_name
from lamella.nn.scope import Scope
from lamella.nn.settings import NonNegative, Settings
from lamella.nn.updaters import Clip, Updater

Reads = Literal["anything", "image", "sequence", "clip", "codes"]


class Layer(Settings, kw_only=True):
    """The base of all layers. Every layer takes these arguments, as keywords, beside its own.

    Args:
        name: How `inputs`, `Network.params` and `Network.activations` refer to the layer, in place of its
            position. It cannot be a number, or hold a dot or a colon.
        inputs: The earlier layers that it reads, by name or position. By default the one before it.
        frozen: Keep its parameters as they are in training.
        init: The initialiser of its weights, in place of the network's.
        updater: Its updater, in place of the network's.
        l1, l2, weight_decay: Its penalties, in place of the network's.
        clip: The limit on its gradient, in place of the network's.

    For a custom layer, subclass this, annotate the settings as in a dataclass, and define `lower`. The layer
    then trains on both engines, saves, exports to ONNX and can be named in a spec. It keeps whatever shape
    `lower` gives. Define or import the class before you load a model that has it.

    >>> import lamella as lm
    >>> class Gain(lm.Layer):
    ...     start: float = 2.0
    ...
    ...     def lower(self, x, scope):
    ...         return x * scope.parameter("gain", (x.width,), self.start)
    >>> lm.Network([Gain()]).output([[1.0, 3.0]]).tolist()
    [[2.0, 6.0]]
    """

    family: ClassVar[str] = "layer"
    abstract: ClassVar[bool] = True
    # Whether it looks across steps without carrying a state, and so cannot take a sequence in pieces.
    needs_whole_sequences: ClassVar[bool] = False
    # Which of its inputs it joins step by step, so that they must be of one length.
    aligned_inputs: ClassVar[slice] = slice(None)

    name: str | None = None
    inputs: str | int | tuple[str | int, ...] | None = None
    frozen: bool = False
    init: Initializer | str | None = None
    updater: Updater | None = None
    l1: NonNegative | None = None
    l2: NonNegative | None = None
    weight_decay: NonNegative | None = None
    clip: Clip | None = None

    def __post_init__(self) -> None:
        for field in self.__struct_fields__:
            name = getattr(self, field)
            if field.endswith("activation") and isinstance(name, str) and name not in ACTIVATIONS:
                raise SpecError(unknown_name("activation", name, ACTIVATIONS))
        if isinstance(self.name, str) and (
            not self.name or self.name.isdecimal() or {".", ":"} & {*self.name}
        ):
            raise SpecError(f"A layer cannot be called {self.name!r}. Use a word without a dot or a colon.")
        super().__post_init__()

    @property
    def reads(self) -> Reads:
        """The kind of data it is made for, which tells the network how to take its input."""
        return "anything"

    @property
    def looks_ahead(self) -> bool:
        """Whether later steps of a sequence may change what it gives for a step."""
        return self.needs_whole_sequences

    def lower(self, x: Value, scope: Scope) -> Value:
        """Express the layer in arithmetic and the functions of `lm.ops`, and return its output.

        Args:
            x: The input. Its shape is one example's, without the batch.
            scope: Where parameters, random keys and state come from.
        """
        raise SpecError("its class must define lower(self, x, scope).")

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        """Like `lower`, for a layer that reads several others.

        Args:
            inputs: The outputs of the layers that its `inputs` name, in that order.
            scope: Where parameters, random keys and state come from.
        """
        if len(inputs) != 1:
            raise SpecError(f"it reads one layer, not {len(inputs)}. Join them with Concat or Add first.")
        return self.lower(inputs[0], scope)


class ArrayLayer(Layer, kw_only=True):
    """A layer whose parameters may be an imported model's constants, such as the means that it subtracts."""

    abstract: ClassVar[bool] = True

    fixed: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fixed:  # Whatever thaws a layer does so by making a copy, which comes through here.
            force_setattr(self, "frozen", True)


class ImageLayer(Layer):
    """A layer for (height, width, channels)."""

    abstract: ClassVar[bool] = True

    @property
    def reads(self) -> Reads:
        return "image"


class SequenceLayer(Layer):
    """A layer for (time, features)."""

    abstract: ClassVar[bool] = True
    needs_whole_sequences: ClassVar[bool] = True

    @property
    def reads(self) -> Reads:
        return "sequence"
