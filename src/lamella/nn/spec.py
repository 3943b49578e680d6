"""A network as its user declared it, and how its layers are wired."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import msgspec

from lamella.errors import SpecError, unknown
from lamella.nn.initializers import Initializer
from lamella.nn.layers import Head, Input, Layer
from lamella.nn.preprocessing import Preprocess
from lamella.nn.settings import Count, ExampleShape, NonNegative, Settings, Whole, to_plain
from lamella.nn.updaters import Adam, Clip, Updater

Label = str | bool | int | float

MAX_LAYERS = 5000


class Fit(Settings):
    """What `fit` does unless it is told otherwise."""

    family: ClassVar[str] = "table of settings for fit"

    epochs: Whole = 1
    batch_size: Count = 32
    shuffle: bool = True
    truncate: Count | None = None

    @classmethod
    def title(cls) -> str:
        return "fit"


class NetworkSpec(Settings):
    """The arguments of `Network` that a file keeps."""

    layers: Sequence[Layer]
    input_shape: ExampleShape = None
    classes: tuple[Label, ...] | None = None
    updater: Updater = Adam()
    init: Initializer | str | None = None
    l1: NonNegative = 0.0
    l2: NonNegative = 0.0
    weight_decay: NonNegative = 0.0
    clip: Clip | None = None
    preprocess: Preprocess | None = None
    seed: Whole = 0
    fit: Fit = Fit()

    def __post_init__(self) -> None:
        if isinstance(self.layers, list | tuple) and not 1 <= len(self.layers) <= MAX_LAYERS:
            raise SpecError(f"A network has from 1 to {MAX_LAYERS:,} layers, not {len(self.layers):,}.")
        super().__post_init__()

    def check(self) -> None:
        if self.classes is not None and not 0 < len(self.classes) == len(set(self.classes)):
            raise SpecError(f"classes must name each class once, but they are {list(self.classes)}.")
        wire(self)

    @classmethod
    def title(cls) -> str:
        return "Network"

    @classmethod
    def from_mapping(cls, plain: Mapping[str, Any]) -> "NetworkSpec":
        """From the contents of a spec file."""
        settings = {str(name): value for name, value in plain.items()}
        if isinstance(settings.get("fit"), Mapping):
            settings["fit"] = Fit(**{str(name): value for name, value in settings["fit"].items()})
        return cls(**settings)

    def to_mapping(self) -> dict[str, Any]:
        """As plain data, with every default written out."""
        plain: dict[str, Any] = to_plain(self)
        del plain["type"], plain["fit"]["type"]
        return plain

    def with_layers(self, changed: Mapping[str, Layer]) -> "NetworkSpec":
        """A copy in which the layers with these keys are replaced."""
        layers = [changed.get(key_of(layer, position), layer) for position, layer in enumerate(self.layers)]
        return self.replace(layers=layers)


def key_of(layer: Layer, position: int) -> str:
    """What a layer's parameters are filed under: its name, else its position."""
    return layer.name or str(position)


class Wiring(msgspec.Struct, frozen=True, dict=True):
    """Every layer by key, inputs first, and the keys that each reads."""

    layers: dict[str, Layer]
    sources: dict[str, tuple[str, ...]]
    positions: tuple[str, ...]

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """The layers that the caller feeds."""
        return {key: layer for key, layer in self.layers.items() if isinstance(layer, Input)}

    @cached_property
    def heads(self) -> dict[str, Head]:
        """The layers that have a loss."""
        return {key: layer for key, layer in self.layers.items() if isinstance(layer, Head)}

    @property
    def outputs(self) -> tuple[str, ...]:
        """The heads, or the last layer of a network that has none."""
        return tuple(self.heads) or self.positions[-1:]

    def find(self, layer: object) -> str:
        """The key of a layer given by name or by position, which may count from the end."""
        text, count = str(layer), len(self.positions)
        if text in self.layers:
            return text
        if not text.removeprefix("-").isdecimal():
            raise SpecError(unknown("layer", layer, self.layers))
        if not -count <= int(text) < count:
            raise SpecError(f"There is no layer {layer}: the positions run from 0 to {count - 1}.")
        return self.positions[int(text)]

    def readers(self, key: str) -> list[str]:
        """The keys of the layers that read a layer directly."""
        return [other for other, sources in self.sources.items() if key in sources]

    def upstream(self, key: str) -> set[str]:
        """A layer's key, and the keys of all that it depends on."""
        needed = {key}
        for other in reversed(self.sources):
            needed.update(self.sources[other] if other in needed else ())
        return needed

    def downstream(self, key: str) -> list[Layer]:
        """The layers that depend on a layer, in order."""
        reached = {key: self.layers[key]}
        for other, sources in self.sources.items():
            if any(source in reached for source in sources):
                reached[other] = self.layers[other]
        return list(reached.values())[1:]

    def describe(self, key: str) -> str:
        """How messages name a layer."""
        return f"Layer {key if key.isdecimal() else repr(key)} ({type(self.layers[key]).__name__})"


def wire(spec: NetworkSpec) -> Wiring:
    """Resolve `inputs`. A network without Input layers has one input, called "input"."""
    positions = tuple(key_of(layer, position) for position, layer in enumerate(spec.layers))
    wiring = Wiring({}, {}, positions)
    if not any(isinstance(layer, Input) for layer in spec.layers):
        wiring.layers["input"], wiring.sources["input"] = Input(), ()
    for key, layer in zip(positions, spec.layers, strict=True):
        if key in wiring.layers:
            raise SpecError(f"Two layers or inputs are called {key!r}. Give each its own name.")
        wiring.sources[key] = () if isinstance(layer, Input) else _sources(layer, key, wiring)
        wiring.layers[key] = layer
    used = {source for sources in wiring.sources.values() for source in sources}.union(wiring.outputs)
    for key in wiring.layers:
        if key not in used or (key in wiring.outputs and not wiring.sources[key]):
            raise SpecError(f"{wiring.describe(key)} leads to no output. Name it in some layer's inputs.")
    return wiring


def _sources(layer: Layer, key: str, earlier: Wiring) -> tuple[str, ...]:
    if not earlier.layers:
        raise SpecError(f"Layer {key} has nothing to read. List the Input layers first.")
    if layer.inputs is None:
        return (next(reversed(earlier.layers)),)
    names = layer.inputs if isinstance(layer.inputs, tuple) else (layer.inputs,)
    sources = tuple(name if name in earlier.positions else earlier.find(name) for name in map(str, names))
    for source in sources:
        if source not in earlier.layers:
            raise SpecError(f"Layer {key} reads layer {source}, which must come before it in the list.")
    return sources
