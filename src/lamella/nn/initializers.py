"""How weights start out. `init="he"` is short for `init=He()`."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.errors import SpecError
from lamella.graph.value import Shape
from lamella.nn.settings import NonNegative, Settings


class Fans(NamedTuple):
    """How many inputs feed one output, and how many outputs one input reaches."""

    inward: float
    outward: float


class Initializer(Settings):
    """A distribution of starting weights."""

    family: ClassVar[str] = "initialiser"
    abstract: ClassVar[bool] = True

    def sample(self, random: "np.random.Generator", shape: Shape, fans: Fans) -> NDArray[np.float32]:
        """Draw starting weights.

        Args:
            random: The generator to draw from.
            shape: The weight's shape.
            fans: Its fan in and fan out, as `inward` and `outward`.
        """
        raise NotImplementedError


class _Scaled(Initializer):
    abstract: ClassVar[bool] = True
    flat: ClassVar[bool] = False

    def variance(self, shape: Shape, fans: Fans) -> float:
        """The variance of each number of a weight.

        Args:
            shape: The weight's shape.
            fans: Its fan in and fan out, as `inward` and `outward`.
        """
        raise NotImplementedError

    def sample(self, random: "np.random.Generator", shape: Shape, fans: Fans) -> NDArray[np.float32]:
        variance = self.variance(shape, fans)
        if self.flat:
            limit = math.sqrt(3 * variance)
            return Uniform(-limit, limit).sample(random, shape, fans)
        return Normal(math.sqrt(variance)).sample(random, shape, fans)


class Xavier(_Scaled):
    """Xavier (Glorot): normal with variance 2 / (fan in + fan out). The default, except before a ReLU."""

    def variance(self, shape: Shape, fans: Fans) -> float:
        return 2 / (fans.inward + fans.outward)


class XavierUniform(Xavier):
    """Uniform with the variance of `Xavier`, which is Keras's glorot_uniform."""

    flat: ClassVar[bool] = True


class XavierLegacy(_Scaled):
    """Normal with variance 1 / (input + output channels): what DL4J called Xavier in 2016."""

    def variance(self, shape: Shape, fans: Fans) -> float:
        return 1 / sum(shape[-2:])


class He(_Scaled):
    """He (Kaiming): normal with variance 2 / fan in. The default before "relu" and "leaky_relu"."""

    def variance(self, shape: Shape, fans: Fans) -> float:
        return 2 / fans.inward


class HeUniform(He):
    """Uniform with the variance of `He`."""

    flat: ClassVar[bool] = True


class Lecun(_Scaled):
    """Normal with variance 1 / fan in."""

    def variance(self, shape: Shape, fans: Fans) -> float:
        return 1 / fans.inward


class LecunUniform(Lecun):
    """Uniform with the variance of `Lecun`."""

    flat: ClassVar[bool] = True


class Normal(Initializer):
    """Normally distributed weights.

    Args:
        std: The standard deviation. By default 1 / sqrt(fan in), like DL4J's NORMAL.
        mean: The mean.
    """

    std: NonNegative | None = None
    mean: float = 0.0

    def sample(self, random: "np.random.Generator", shape: Shape, fans: Fans) -> NDArray[np.float32]:
        values = random.standard_normal(shape, np.float32)
        values *= fans.inward**-0.5 if self.std is None else self.std
        values += self.mean
        return values


class Uniform(Initializer):
    """Uniformly distributed weights.

    Args:
        low, high: The bounds. Give both, or neither for 1 / sqrt(fan in) on each side of 0, like DL4J's
            UNIFORM.
    """

    low: float | None = None
    high: float | None = None

    def check(self) -> None:
        if (self.low is None) != (self.high is None) or (self.low or 0) > (self.high or 0):
            raise SpecError(f"Uniform needs both low and high, in order, or neither; got {self}.")

    def sample(self, random: "np.random.Generator", shape: Shape, fans: Fans) -> NDArray[np.float32]:
        limit = fans.inward**-0.5
        low, high = (-limit, limit) if self.low is None or self.high is None else (self.low, self.high)
        values = random.random(shape, np.float32)
        values *= high - low
        values += low
        return values


class Constant(Initializer):
    """The same value everywhere.

    Args:
        value: That value.
    """

    value: float = 0.0

    def sample(self, random: "np.random.Generator", shape: Shape, fans: Fans) -> NDArray[np.float32]:
        return np.full(shape, self.value, np.float32)
