"""What a layer can ask for while it lowers itself to ops: parameters, randomness, state and extra loss."""

import math
from collections.abc import Callable

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from lamella.errors import ShapeError, SpecError
from lamella.graph import ops
from lamella.graph.random import stream_key
from lamella.graph.value import Shape, Value
from lamella.nn.initializers import Fans, He, Initializer, Xavier
from lamella.nn.objective import Rule


class Declaration(msgspec.Struct, frozen=True):
    """An array that the model stores. It has no `rule` if it is frozen, or is a running statistic."""

    value: Value
    start: Callable[[], NDArray[np.float32]]
    layer: str
    rule: Rule | None
    statistic: bool = False


class Ledger(msgspec.Struct):
    """All that the layers of one network have asked for."""

    seed: int
    stateful: bool
    declarations: dict[str, Declaration] = msgspec.field(default_factory=dict)
    updates: dict[str, Value] = msgspec.field(default_factory=dict)
    losses: list[Value] = msgspec.field(default_factory=list)
    carried: dict[str, Value] = msgspec.field(default_factory=dict)
    fixed_steps: bool = False
    most_steps: dict[str, int] = msgspec.field(default_factory=dict)


class Scope(msgspec.Struct, frozen=True):
    """What a layer's `lower` is given: the source of its parameters, random keys, state and extra losses.

    Attributes:
        training: Whether the training step is being built, and not the network that predicts.
        frozen: Whether the layer's parameters are kept as they are.
        init: The layer's or the network's initialiser, if one was given.
        prefix: What the names of the layer's parameters start with.
        ledger, rule: Internal: all that the layers have asked for, and this one's updater and penalties.
    """

    ledger: Ledger
    prefix: str
    training: bool
    rule: Rule
    init: Initializer | None
    frozen: bool

    def weight(
        self, name: str, shape: Shape, activation: str = "identity", fans: Fans | None = None
    ) -> Value:
        """A parameter that starts from the initialiser and bears the penalties.

        Args:
            name: Its name within the layer, without a colon.
            shape: Its shape, (..., in, out).
            activation: What follows it, which picks the default initialiser.
            fans: Its fan in and fan out. By default they follow from the shape.
        """
        init = self.init or (He() if activation in ("relu", "leaky_relu") else Xavier())
        spread = fans or Fans(math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1])
        key = self.random_key(name)
        return self._declare(
            name, shape, lambda: init.sample(np.random.default_rng(key), shape, spread), self.rule
        )

    def parameter(self, name: str, shape: Shape, start: ArrayLike) -> Value:
        """A parameter that starts at given values and bears no penalty, such as a bias or a gain.

        Args:
            name: Its name within the layer, without a colon.
            shape: Its shape.
            start: A number, or an array that broadcasts to the shape.
        """
        rule = replace(self.rule, l1=0.0, l2=0.0, weight_decay=0.0)
        return self._declare(name, shape, lambda: np.full(shape, start, np.float32), rule)

    def bias(self, units: int, start: float | bool) -> Value | None:
        """The usual bias, a parameter named "bias"; or None.

        Args:
            units: Its length.
            start: Its starting value; True for 0, or False for no bias.
        """
        return None if start is False else self.parameter("bias", (units,), 0.0 if start is True else start)

    def statistic(self, name: str, shape: Shape, start: ArrayLike) -> Value:
        """A stored array that changes through `update` and not by gradient, such as a running mean.

        Args:
            name: Its name within the layer, without a colon.
            shape: Its shape.
            start: A number, or an array that broadcasts to the shape.
        """
        return self._declare(name, shape, lambda: np.full(shape, start, np.float32), None)

    def update(self, statistic: Value, value: Value) -> None:
        """Give a statistic a new value at the end of each training step, unless the layer is frozen.

        Args:
            statistic: What `statistic` gave.
            value: The new value, of the same shape and already added up over the batch.
        """
        if value.batched or value.shape != statistic.shape:
            raise SpecError(f"{statistic} cannot be updated with {value}: add up over the batch first.")
        if not self.frozen:
            self.ledger.updates[statistic.attrs["name"]] = value

    def add_loss(self, value: Value) -> None:
        """Add a term to each example's loss.

        Args:
            value: Any value of an example. Its numbers are added up.
        """
        self.ledger.losses.append(value)

    def random_key(self, stream: str = "") -> int:
        """A key for a random op such as `ops.dropout`, fixed by the network's seed and the layer.

        Args:
            stream: A name that tells a layer's several keys apart.
        """
        return stream_key(self.ledger.seed, f"{self.prefix}.{stream}")

    def starting_state(self, size: int) -> Value:
        """The state that a sequence starts from: zeros, or what `carry` left when it comes in pieces.

        Args:
            size: The state's length.
        """
        if self.ledger.stateful:
            return ops.input_(f"{self.prefix}.state", (size,))
        return ops.filled((size,), 0.0)

    def carry(self, state: Value) -> None:
        """Keep a state for the sequence's next piece.

        Args:
            state: A value of the shape of `starting_state`.
        """
        self.ledger.carried[f"{self.prefix}.state"] = state

    def limit_steps(self, x: Value, most: int) -> None:
        """Refuse sequences that are too long for this layer.

        Args:
            x: The sequence as it reaches the layer.
            most: The most steps that it may have.
        """
        if x.lengths is not None and x.lengths.op == "filled" and x.shape[0] > most:
            raise ShapeError(f"it takes up to {most:,} steps, but gets {x.shape[0]:,}. Raise its steps.")
        self.ledger.most_steps[self.rule.layer] = most

    def within(self, part: str) -> "Scope":
        """The scope of a part of this layer, whose parameters are named `layer.part.name`.

        Args:
            part: The part's name.
        """
        return replace(self, prefix=f"{self.prefix}.{part}")

    def _declare(
        self, name: str, shape: Shape, start: Callable[[], NDArray[np.float32]], rule: Rule | None
    ) -> Value:
        full_name = f"{self.prefix}.{name}"
        if full_name in self.ledger.declarations:
            raise SpecError(f"it declares {name!r} twice.")
        if ":" in name:
            raise SpecError(f"a parameter's name cannot hold a colon, as {name!r} does.")
        value = ops.variable(full_name, tuple(shape))
        declared = Declaration(value, start, self.rule.layer, None if self.frozen else rule, rule is None)
        self.ledger.declarations[full_name] = declared
        return value
