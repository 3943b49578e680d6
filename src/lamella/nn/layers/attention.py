"""Attention, and the other parts of a transformer."""

from collections.abc import Sequence
from typing import ClassVar

from lamella.errors import ShapeError, SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import SequenceLayer
from lamella.nn.layers.normalization import LayerNorm
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Positive, Share


class MultiHeadAttention(SequenceLayer):
    """Multi-head attention: each step becomes a weighted mean of others. (time, features) to (time, units).

    Args:
        heads: How many sets of attention weights each step has.
        head_size: The length of a head's queries and keys. By default features / heads.
        value_size: The length of a head's values. By default `head_size`.
        units: The number of outputs. By default the queries' features.
        causal: Whether a step sees only itself and earlier ones.
        dropout: The share of the attention weights that training drops.
        bias: Whether the four projections have biases.

    With one input it is self-attention. `inputs=(query, value)` or `(query, value, key)`, as in Keras,
    attends to another sequence of any length. Padding gets no attention, so there is no mask to pass. Memory
    grows with the number of steps and not with its square, except in an ONNX export.

    Parameters: query.weight and key.weight (features, heads * head_size), value.weight (features, heads *
    value_size), output.weight (heads * value_size, units), and a bias for each.
    """

    aligned_inputs: ClassVar[slice] = slice(1, None)

    heads: Count
    head_size: Count | None = None
    value_size: Count | None = None
    units: Count | None = None
    causal: bool = False
    dropout: Share = 0.0
    bias: bool = True

    @property
    def looks_ahead(self) -> bool:
        return not self.causal

    def lower(self, x: Value, scope: Scope) -> Value:
        return self.connect([x], scope)

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        if not 1 <= len(inputs) <= 3:
            raise SpecError(f"it reads a query, and perhaps a value and a key, not {len(inputs)} layers.")
        query, value, key = (_sequence(inputs[min(at, len(inputs) - 1)]) for at in range(3))
        if self.head_size is None and query.width % self.heads:
            raise ShapeError(
                f"{query.width} features cannot be shared among {self.heads} heads. "
                "Choose a number of heads that divides them, or give head_size."
            )
        size = self.head_size or query.width // self.heads
        queries = _project(query, scope.within("query"), self.heads * size, self.bias)
        keys = _project(key, scope.within("key"), self.heads * size, bias=False)
        # The keys' bias moves all of a query's scores alike, which the softmax undoes. It is kept for other
        # frameworks' weights but never added, or Adam would blow its gradient's rounding errors up to whole steps.
        scope.within("key").bias(keys.width, self.bias)
        mixed = ops.attention(
            queries,
            keys,
            _project(value, scope.within("value"), self.heads * (self.value_size or size), self.bias),
            self.heads,
            causal=self.causal,
            rate=self.dropout if scope.training else 0.0,
            random_key=scope.random_key(),
        )
        return _project(mixed, scope.within("output"), self.units or query.width, self.bias)


class TransformerBlock(SequenceLayer):
    """Self-attention and then two dense layers, each part added to its input. It keeps the shape, (time, features).

    Args:
        heads: The number of attention heads.
        hidden: The units between the two dense layers. By default 4 * features.
        norm_first: Normalise each part's input, as in GPT; then put a `LayerNorm` after the last block. If
            False, each sum is normalised, as in BERT.
        activation: The activation between the two dense layers.
        eps: That of the two layer norms.
        causal: Whether a step sees only itself and earlier ones. A network whose attention is all causal can
            generate text with `Network.stepper`.
        dropout: The share that training drops of the attention weights, and of each part's result.
        head_size: The length of a head's queries, keys and values. By default features / heads.
        bias: Whether the projections and dense layers have biases.

    Parameters: those of `MultiHeadAttention` under `attention.`; weight and bias under `expand.` and
    `contract.`; gamma and beta under `attention_norm.` and `feed_forward_norm.`.

    >>> import lamella as lm
    >>> encoder = [lm.Embedding(100, 32), lm.PositionEmbedding(), lm.TransformerBlock(4), lm.LayerNorm()]
    >>> net = lm.Network([*encoder, lm.GlobalAvgPool(), lm.Output(2)])
    >>> net.output([[5, 17, 42], [8, 3]]).shape
    (2, 2)
    """

    heads: Count
    hidden: Count | None = None
    norm_first: bool = True
    activation: str = "gelu"
    eps: Positive = 1e-5
    causal: bool = False
    dropout: Share = 0.0
    head_size: Count | None = None
    bias: bool = True

    @property
    def looks_ahead(self) -> bool:
        return not self.causal

    def lower(self, x: Value, scope: Scope) -> Value:
        norm, x = LayerNorm(self.eps), _sequence(x)
        for name, part in (("attention", self._attend), ("feed_forward", self._feed_forward)):
            norm_scope = scope.within(f"{name}_norm")
            change = part(norm.lower(x, norm_scope) if self.norm_first else x, scope)
            if scope.training and self.dropout:
                change = ops.dropout(change, self.dropout, scope.random_key(name))
            x = x + change if self.norm_first else norm.lower(x + change, norm_scope)
        return x

    def _attend(self, x: Value, scope: Scope) -> Value:
        attention = MultiHeadAttention(
            self.heads, self.head_size, causal=self.causal, dropout=self.dropout, bias=self.bias
        )
        return attention.lower(x, scope.within("attention"))

    def _feed_forward(self, x: Value, scope: Scope) -> Value:
        hidden = _project(x, scope.within("expand"), self.hidden or 4 * x.width, self.bias, self.activation)
        return _project(hidden, scope.within("contract"), x.width, self.bias)


class PositionEmbedding(SequenceLayer):
    """Add a vector for its position to each step, since attention knows no order. It keeps the shape, (time, features).

    Args:
        steps: Learn the vectors, for sequences of up to this many steps. A longer one is refused, and an ONNX
            export answers NaN for it. By default the vectors are fixed sines and cosines, in alternate
            columns, for any length.

    Parameter, with `steps`: weight (steps, features).
    """

    steps: Count | None = None

    @property
    def looks_ahead(self) -> bool:
        return False

    def lower(self, x: Value, scope: Scope) -> Value:
        x, lengths = _sequence(x), compose.lengths_of(x)
        if self.steps is None:
            return x + ops.sinusoids(x)
        scope.limit_steps(x, self.steps)
        table = scope.weight("weight", (self.steps, x.width))
        positions = ops.reshape(ops.step_index(x), x.shape[:1]) + ops.filled((1,), 0.0)
        # An ONNX file cannot refuse a longer sequence, but it can answer NaN.
        refusal = 0.0 / ops.binary("less", lengths, self.steps + 0.5)
        return x + ops.lookup(positions, table) + refusal


def _sequence(x: Value) -> Value:
    compose.lengths_of(x)
    if len(x.shape) != 2:
        raise ShapeError(f"expected a sequence of shape (time, features), but got shape {x.shape}.")
    return x


def _project(x: Value, scope: Scope, units: int, bias: bool, activation: str = "identity") -> Value:
    weight = scope.weight("weight", (x.width, units), activation)
    return compose.activate(activation, ops.matmul(x, weight, scope.bias(units, bias)))
