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
    """One layer's view of the network being built. `training` is true while building the training step."""

    ledger: Ledger
    prefix: str
    training: bool
    rule: Rule
    init: Initializer | None
    frozen: bool

    def weight(
        self, name: str, shape: Shape, activation: str = "identity", fans: Fans | None = None
    ) -> Value:
        """A parameter of shape (..., in, out) that starts from the initialiser and bears the penalties."""
        init = self.init or (He() if activation in ("relu", "leaky_relu") else Xavier())
        spread = fans or Fans(math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1])
        key = self.random_key(name)
        return self._declare(
            name, shape, lambda: init.sample(np.random.default_rng(key), shape, spread), self.rule
        )

    def parameter(self, name: str, shape: Shape, start: ArrayLike) -> Value:
        """A parameter that starts at given values and bears no penalty, such as a bias or a gain."""
        rule = replace(self.rule, l1=0.0, l2=0.0, weight_decay=0.0)
        return self._declare(name, shape, lambda: np.full(shape, start, np.float32), rule)

    def bias(self, units: int, start: float | bool) -> Value | None:
        """The usual bias: none for False, zeros for True, else that number."""
        return None if start is False else self.parameter("bias", (units,), 0.0 if start is True else start)

    def statistic(self, name: str, shape: Shape, start: ArrayLike) -> Value:
        """A stored array that changes through `update`, not by gradient."""
        return self._declare(name, shape, lambda: np.full(shape, start, np.float32), None)

    def update(self, statistic: Value, value: Value) -> None:
        """Store `value` in `statistic` at the end of each training step, unless the layer is frozen."""
        if value.batched or value.shape != statistic.shape:
            raise SpecError(f"{statistic} cannot be updated with {value}: add up over the batch first.")
        if not self.frozen:
            self.ledger.updates[statistic.attrs["name"]] = value

    def add_loss(self, value: Value) -> None:
        """Add the sum of each example's `value` to that example's loss."""
        self.ledger.losses.append(value)

    def random_key(self, stream: str = "") -> int:
        """A key for a random op, fixed by the network's seed, the layer and `stream`."""
        return stream_key(self.ledger.seed, f"{self.prefix}.{stream}")

    def starting_state(self, size: int) -> Value:
        """Zeros of shape (size,), or what `carry` left when a sequence comes in pieces."""
        if self.ledger.stateful:
            return ops.input_(f"{self.prefix}.state", (size,))
        return ops.filled((size,), 0.0)

    def carry(self, state: Value) -> None:
        """Keep `state` for the sequence's next piece."""
        self.ledger.carried[f"{self.prefix}.state"] = state

    def limit_steps(self, x: Value, most: int) -> None:
        """Have sequences refused that reach this layer, as `x`, with more than `most` steps."""
        if x.lengths is not None and x.lengths.op == "filled" and x.shape[0] > most:
            raise ShapeError(f"it takes up to {most:,} steps, but gets {x.shape[0]:,}. Raise its steps.")
        self.ledger.most_steps[self.rule.layer] = most

    def within(self, part: str) -> "Scope":
        """The scope of a part of this layer, whose parameters are named `layer.part.name`."""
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
