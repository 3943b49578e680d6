"""The network that grows as another framework's model is read, and the blueprint that it becomes."""

import collections
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace
from numpy.typing import NDArray

from lamella.data.encoders.image import MAX_SIDE
from lamella.errors import LamellaError, ModelFileError
from lamella.graph import ops
from lamella.graph.value import Shape, Value
from lamella.nn import layers
from lamella.nn.encoding import Encoding
from lamella.nn.objective import Rule
from lamella.nn.record import Blueprint, InputPort
from lamella.nn.scope import Ledger, Scope
from lamella.nn.spec import MAX_LAYERS, NetworkSpec
from lamella.nn.updaters import Sgd

F = TypeVar("F")
Array = NDArray[Any]
OpenShape = tuple[int | None, ...]

# Parameters bound most sizes. Sizes that none depend on may reach this.
FREE_SIZE = 1 << 20

# Many of those that are built lead nowhere, or merge with the next.
_MOST_BUILT = 4 * MAX_LAYERS


@contextmanager
def blamed(part: str) -> Iterator[None]:
    """Report any error as a refusal of `part`, such as "Layer dense_1 (Dense)"."""
    try:
        yield
    except LamellaError as error:
        kind = type(error) if isinstance(error, ModelFileError) else ModelFileError
        raise kind(f"{part}: {error}") from None
    # Python and NumPy find what the readers do not look for, in a file that contradicts itself.
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ModelFileError(
            f"{part}: its settings, weights and input do not fit together ({error})."
        ) from error


def registrar(table: dict[Any, Any]) -> Callable[..., Callable[[F], F]]:
    """A decorator that files a function in `table` under each of the keys that it is given."""

    def under(*keys: Any) -> Callable[[F], F]:
        def register(function: F) -> F:
            table.update(dict.fromkeys(keys, function))
            return function

        return register

    return under


class Notices(dict[str, None]):
    """What the user should hear of once the model is open, each said once."""

    def add(self, notice: str) -> None:
        """Note it, unless it has been."""
        self[notice] = None


@dataclass(frozen=True)
class Node:
    """What passes between layers. `source` is the position of the layer that gives it, or an input's name."""

    source: int | str
    value: Value


@dataclass
class Built:
    """One layer.

    origin: the name of the layer or operator that it comes from.
    params: its arrays, by their names within it, unless the reader places them itself.
    settings: how it is trained. Those that most layers share become the network's.
    """

    layer: layers.Layer
    inputs: tuple[Node, ...]
    origin: str
    params: dict[str, Array] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def sources(self) -> tuple[int | str, ...]:
        """What it reads."""
        return tuple(node.source for node in self.inputs)


@dataclass(kw_only=True)
class Builder:
    """Lowers each layer as it comes, so that a reader knows every shape.

    origin: the name of what is being read.
    free_steps: the file leaves the number of time steps free, and shapes hold a stand-in for it.
    tables: the file's stored arrays, if the first rows of one may be cut out for the steps.
    allowance: how many more numbers may be computed from the file's constants.
    """

    built: list[Built] = field(default_factory=list)
    notices: Notices = field(default_factory=Notices)
    ledger: Ledger = field(default_factory=lambda: Ledger(0, stateful=False))
    origin: str = ""
    free_steps: bool = False
    tables: Sequence[Array] = ()
    allowance: int = 1 << 26
    _learned: set[int | str] = field(default_factory=set)

    def enter(self, name: str, shape: Shape, sequence: bool) -> Node:
        """An input."""
        return Node(name, ops.input_(name, shape, ops.input_("lengths", (1,)) if sequence else None))

    def append(self, layer: layers.Layer, *inputs: Node, **params: Array) -> Node:
        """Add a layer that reads `inputs`."""
        position = len(self.built)
        if position >= _MOST_BUILT:
            raise ModelFileError(f"the model needs more layers than the limit of {MAX_LAYERS:,}.")
        scope = Scope(self.ledger, str(position), False, Rule("", Sgd()), None, False)
        value = layer.connect([node.value for node in inputs], scope)
        if len(value.shape) == 3 and max(value.shape[:2]) > MAX_SIDE:
            raise ModelFileError(
                f"it gives an image of shape {value.shape}, past the limit of {MAX_SIDE} a side."
            )
        for name, array in params.items():
            if array.shape != (wanted := self.ledger.declarations[f"{position}.{name}"].value.shape):
                raise ModelFileError(
                    f"its {name} has shape {array.shape}, where its input calls for {wanted}."
                )
        self.built.append(Built(layer, inputs, self.origin, params))
        if (params and not layer.frozen) or any(map(self.is_learned, inputs)):
            self._learned.add(position)
        return Node(position, value)

    def is_learned(self, node: Node) -> bool:
        """Whether a value depends on trained parameters. What is done to one that does not is preprocessing."""
        return node.source in self._learned

    def afford(self, shape: Sequence[int]) -> None:
        """Call before making an array whose shape the file only states, so that a small file takes little memory."""
        self.allowance -= max(math.prod(shape), 0)
        if self.allowance < 0:
            raise ModelFileError(
                f"it asks for an array of shape {tuple(shape)}, which is too large for memory."
            )

    def maker(self, node: Node) -> Built | None:
        """The layer that gives a value; None for an input."""
        return self.built[node.source] if isinstance(node.source, int) else None

    def needed(self, outputs: Sequence[int]) -> list[int]:
        """The layers that lead to an output. Outputs come last, in their order, unless something reads them."""
        needed, read = set(outputs), set[int | str]()
        for position in reversed(range(len(self.built))):
            if position in needed:
                sources = self.built[position].sources
                read.update(sources)
                needed.update(source for source in sources if isinstance(source, int))
        last = [position for position in outputs if position not in read]
        return [*sorted(needed - set(last)), *last]


@dataclass(frozen=True)
class Assembly:
    """`keys` has each built layer's key in the blueprint, by position; one that leads nowhere has none."""

    blueprint: Blueprint
    keys: dict[int, str]


def port(name: str, shape: OpenShape, sequence: bool, unstated: str | None) -> InputPort:
    """With an encoding, however empty, no later fit chooses a preprocessing that the weights never saw."""
    return InputPort(name=name, shape=shape, sequence=sequence, encoding=Encoding(), unstated=unstated)


def assemble(
    net: Builder, ports: Sequence[InputPort], outputs: Sequence[int], *, named: bool = True, seed: int = 0
) -> Assembly:
    """Order the built layers, name them after their origins if `named`, and share out their settings."""
    order = net.needed(outputs)
    inputs = [one.name for one in ports] if len(ports) > 1 else []
    taken = set() if inputs else {"input"}
    keys: dict[int | str, str] = {one.name: _unique(one.name, taken) if inputs else "input" for one in ports}
    names = _names(net.built, order, taken) if named else {}
    keys |= {position: names.get(position, str(place)) for place, position in enumerate(order, len(inputs))}
    shared = _shared_settings([net.built[position].settings for position in order])
    listed: list[layers.Layer] = [layers.Input(name=keys[name]) for name in inputs]
    previous = keys[ports[-1].name]
    for position in order:
        built = net.built[position]
        own = {name: value for name, value in built.settings.items() if value not in (shared[name], None)}
        sources = tuple(keys[source] for source in built.sources)
        listed.append(
            built.layer.replace(
                name=names.get(position), inputs=None if sources == (previous,) else sources, **own
            )
        )
        previous = keys[position]
    renamed = tuple(replace(one, name=keys[one.name]) for one in ports)
    blueprint = Blueprint(NetworkSpec(listed, seed=seed, **shared), renamed)
    return Assembly(blueprint, {position: keys[position] for position in order})


def _names(built: list[Built], order: list[int], taken: set[str]) -> dict[int, str]:
    """An origin's name goes to its layer with a loss, else its first with parameters, else its last."""
    groups = collections.defaultdict(list)
    for position in sorted(order):
        groups[built[position].origin].append(position)
    names = {}
    for origin, positions in groups.items():
        heads = [at for at in positions if isinstance(built[at].layer, layers.Head)]
        trained = [at for at in positions if built[at].settings or built[at].params or built[at].layer.frozen]
        names[[*heads, *trained, positions[-1]][0]] = _unique(origin, taken)
    others = (position for position in order if position not in names)
    return names | {at: _unique(f"{built[at].origin}_{built[at].layer.type_name()}", taken) for at in others}


def _unique(name: str, taken: set[str]) -> str:
    """Lamella's names have no dot or colon, and are not all digits."""
    name = re.sub(r"[.:]", "_", name)
    name = f"layer{name}" if not name or name.isdecimal() else name
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _shared_settings(every: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    trained = [settings for settings in every if settings]
    shared = {}
    for name in trained[0] if trained else ():
        values = [settings[name] for settings in trained]
        counts = collections.Counter(map(repr, values))
        # A layer can override a setting but not unset it.
        shared[name] = None if None in values else max(values, key=lambda value: counts[repr(value)])
    return shared
