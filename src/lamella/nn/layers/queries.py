"""DL4J's attention layers whose queries are not the steps of a sequence."""

from lamella.errors import ShapeError, SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import SequenceLayer
from lamella.nn.scope import Scope
from lamella.nn.settings import Count

# Each step of a RecurrentAttention takes ops of its own.
_MOST_STEPS = 1024


class _Attention:
    """Attention to one sequence, for any queries. With `project`, four weights project what goes in and out."""

    def __init__(
        self, layer: "LearnedAttention | RecurrentAttention", x: Value, width: int, scope: Scope
    ) -> None:
        compose.lengths_of(x)
        self._heads, self._keys, self._values, self._weights = layer.heads, x, x, []
        if layer.project:
            units = layer.units or x.width
            inner = layer.heads * (layer.head_size or max(units // layer.heads, 1))
            shapes = {"query": (width, inner), "key": (x.width, inner), "value": (x.width, inner)}
            query, key, value, output = (
                scope.within(name).weight("weight", shape)
                for name, shape in (shapes | {"output": (inner, units)}).items()
            )
            self._keys, self._values, self._weights = (
                ops.matmul(x, key),
                ops.matmul(x, value),
                [query, output],
            )
        elif layer.heads > 1 or layer.units not in (None, x.width):
            raise SpecError(f"without project it has one head, and as many units as its {x.width} features.")

    def of(self, queries: Value) -> Value:
        """(count, width) to (count, units)."""
        queries = ops.reshape(queries, queries.shape, ops.filled((1,), queries.shape[0]))
        if not self._weights:
            return ops.attention(queries, self._keys, self._values, 1)
        mixed = ops.attention(ops.matmul(queries, self._weights[0]), self._keys, self._values, self._heads)
        return ops.matmul(mixed, self._weights[1])


class LearnedAttention(SequenceLayer):
    """A fixed number of learned queries attend to a sequence: (time, features) to (queries, units).

    Args:
        queries: How many there are.
        heads: The number of attention heads.
        head_size: The length of a head's queries, keys and values. By default units / heads.
        units: The number of outputs for each query. By default the features.
        project: Have the four weights of `MultiHeadAttention`. Without them there is one head, and as many
            units as features.

    Parameters: queries (queries, features), and those four weights.
    """

    queries: Count
    heads: Count = 1
    head_size: Count | None = None
    units: Count | None = None
    project: bool = True

    def lower(self, x: Value, scope: Scope) -> Value:
        shape = (self.queries, x.width)
        queries = ops.filled(shape, 0.0) + scope.weight("queries", shape)
        return _Attention(self, x, x.width, scope).of(queries)


class RecurrentAttention(SequenceLayer):
    """A simple recurrent layer whose last output attends to the whole input: (time, features) to (time, units).

    Args:
        units: The size of the state, and so of the output.
        heads: The number of attention heads.
        head_size: The length of a head's queries, keys and values. By default units / heads.
        project: Have the four weights of `MultiHeadAttention`. Without them there is one head, and as many
            units as features.
        activation: Applied at each step.
        bias: The bias's starting value, or False for no bias.

    Each step but the first gives `h = activation(x @ weight + attention(h) @ recurrent + bias)`. It needs a
    fixed number of steps, up to 1,024.

    Parameters: weight (features, units), recurrent (units, units), bias (units,), and those four weights.
    """

    units: Count
    heads: Count = 1
    head_size: Count | None = None
    project: bool = True
    activation: str = "tanh"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        steps, scope.ledger.fixed_steps = x.shape[0], True
        if steps > _MOST_STEPS:
            raise ShapeError(f"it takes up to {_MOST_STEPS:,} steps, but gets {steps:,}.")
        weight = scope.weight("weight", (x.width, self.units), self.activation)
        recurrent = scope.weight("recurrent", (self.units, self.units))
        own = ops.matmul(compose.masked(x), weight, scope.bias(self.units, self.bias))
        attention, outputs = _Attention(self, x, self.units, scope), list[Value]()
        for step in range(steps):
            total = compose.columns(
                ops.reshape(own, (1, own.size)), step * self.units, (step + 1) * self.units
            )
            if outputs:
                total += ops.reshape(ops.matmul(attention.of(outputs[-1]), recurrent), total.shape)
            outputs.append(compose.activate(self.activation, total))
        return ops.reshape(ops.concat(outputs), own.shape, x.lengths)
