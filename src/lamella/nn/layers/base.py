"""What all layers share."""

from collections.abc import Sequence
from typing import ClassVar, Literal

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
    """The base of all layers. A subclass annotates its settings and defines `lower`.

    name: how `inputs` and `params` refer to the layer, in place of its position. No dot or colon.
    inputs: the layers it reads, by name or position; by default the one before it.
    frozen: keep its parameters as they are.
    The other settings override the network's.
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
        """Express the layer in ops. `x.shape` is one example's; parameters come from `scope`."""
        raise SpecError("its class must define lower(self, x, scope).")

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        """Like `lower`, for a layer that reads several others."""
        if len(inputs) != 1:
            raise SpecError(f"it reads one layer, not {len(inputs)}. Join them with Concat or Add first.")
        return self.lower(inputs[0], scope)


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
