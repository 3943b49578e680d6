"""How a gradient becomes a step. Each engine implements the formulas in these docstrings."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, cast

import numpy as np
from numpy.typing import NDArray

from lamella.nn.schedules import Schedule
from lamella.nn.settings import NonNegative, Positive, Settings, Share

Rate = NonNegative | Schedule | Mapping[int, float]


class Updater(Settings):
    """A rule for changing weights. `lr` is a number, a schedule, or a dict of rates by step."""

    family: ClassVar[str] = "updater"
    extensible: ClassVar[bool] = False
    abstract: ClassVar[bool] = True
    moments: ClassVar[tuple[str, ...]] = ()

    lr: Rate = 1e-3

    @property
    def decays(self) -> tuple[float, float]:
        """How much of the first and of the second moment is kept from step to step."""
        return 0.0, 0.0

    @property
    def moment_start(self) -> float:
        """What the moments hold before the first step."""
        return 0.0

    def coefficients(self, steps: NDArray[Any], epochs: NDArray[Any]) -> NDArray[np.float64]:
        """For each step a row of three: the learning rate, the rate after bias correction, and epsilon.

        Args:
            steps: The steps, from 0.
            epochs: The epoch of each.
        """
        table = np.empty((len(steps), 3))
        if isinstance(self.lr, Schedule):
            table[:, 0] = self.lr.at(steps if self.lr.per == "step" else epochs)
        else:
            table[:, 0] = cast(float, self.lr)  # A dict has become a MapSchedule.
        correction, table[:, 2] = self._corrections(steps + 1.0)
        table[:, 1] = table[:, 0] * correction
        return table

    def _corrections(self, count: NDArray[Any]) -> tuple[Any, Any]:
        return 1.0, getattr(self, "eps", 0.0)


class Sgd(Updater):
    """Plain stochastic gradient descent. A step subtracts `lr * g`, where g is the gradient.

    Args:
        lr: The learning rate: a number, a schedule, or a dict of rates by step.
    """


class Nesterovs(Updater):
    """Gradient descent with Nesterov's momentum.

    Args:
        lr: The learning rate: a number, a schedule, or a dict of rates by step.
        momentum: How much of the velocity v each step keeps.

    With the gradient g, a step subtracts `momentum * v - (1 + momentum) * new`, where
    `new = momentum * v - lr * g` then becomes v.
    """

    moments: ClassVar[tuple[str, ...]] = ("velocity",)

    lr: Rate = 0.1
    momentum: Share = 0.9

    @property
    def decays(self) -> tuple[float, float]:
        return self.momentum, 0.0


class Adam(Updater):
    """The Adam optimizer, and the default updater. For AdamW, give the network a `weight_decay`.

    Args:
        lr: The learning rate: a number, a schedule, or a dict of rates by step.
        beta1: How much of m, the running mean of the gradient, each step keeps.
        beta2: How much of v, the running mean of its square, each step keeps.
        eps: Added to the divisor.

    Step t, from 1, subtracts `lr * sqrt(c2) / c1 * m / (sqrt(v) + eps)`, where `c1 = 1 - beta1**t` and
    `c2 = 1 - beta2**t`.

    >>> import lamella as lm
    >>> net = lm.Network([lm.Dense(16), lm.Output()], updater=lm.Adam(lm.CosineSchedule(0.01)))
    >>> net.spec["updater"]["lr"]["type"]
    'cosine'
    """

    moments: ClassVar[tuple[str, ...]] = ("mean", "square")

    beta1: Share = 0.9
    beta2: Share = 0.999
    eps: Positive = 1e-8

    @property
    def decays(self) -> tuple[float, float]:
        return self.beta1, self.beta2

    def _corrections(self, count: NDArray[Any]) -> tuple[Any, Any]:
        return np.sqrt(1 - self.beta2**count) / (1 - self.beta1**count), self.eps


class AdaMax(Adam):
    """`Adam` with a decaying maximum in place of the mean square.

    Args:
        lr: The learning rate: a number, a schedule, or a dict of rates by step.
        beta1: How much of m, the running mean of the gradient g, each step keeps.
        beta2: How much of the maximum each step keeps: `u = max(beta2 * u, abs(g)) + 1e-32`.
        eps: It has no effect.

    A step subtracts `lr / c1 * m / u`, with c1 as in `Adam`.
    """

    moments: ClassVar[tuple[str, ...]] = ("mean", "peak")

    def _corrections(self, count: NDArray[Any]) -> tuple[Any, Any]:
        return 1 / (1 - self.beta1**count), 1e-32


class Nadam(Adam):
    """`Adam` with Nesterov's momentum.

    Args:
        lr: The learning rate: a number, a schedule, or a dict of rates by step.
        beta1: How much of m, the running mean of the gradient, each step keeps.
        beta2: How much of v, the running mean of its square, each step keeps.
        eps: Added to the divisor.

    A step subtracts `lr / c1 * (beta1 * m + (1 - beta1) * g) / (sqrt(v / c2) + eps)`, where g is the
    gradient, and c1 and c2 are as in `Adam`.
    """

    def _corrections(self, count: NDArray[Any]) -> tuple[Any, Any]:
        root = np.sqrt(1 - self.beta2**count)
        return root / (1 - self.beta1**count), self.eps * root


class AMSGrad(Adam):
    """`Adam` that divides by the root of the largest v so far.

    Args:
        lr: The learning rate: a number, a schedule, or a dict of rates by step.
        beta1: How much of m, the running mean of the gradient, each step keeps.
        beta2: How much of v, the running mean of its square, each step keeps.
        eps: Added to the divisor.
    """

    moments: ClassVar[tuple[str, ...]] = ("mean", "square", "largest_square")


class AdaGrad(Updater):
    """AdaGrad: a step subtracts `lr * g / (sqrt(h) + eps)`, where h adds up the squares of all gradients g so far.

    Args:
        lr: The learning rate: a number, a schedule, or a dict of rates by step.
        eps: Added to the divisor.
    """

    moments: ClassVar[tuple[str, ...]] = ("sum_of_squares",)

    lr: Rate = 0.1
    eps: Positive = 1e-6


class RmsProp(Updater):
    """RMSProp: a step subtracts `lr * g / (sqrt(r) + eps)`, where r is the running mean square of the gradient g.

    Args:
        lr: The learning rate: a number, a schedule, or a dict of rates by step.
        decay: How much of r each step keeps.
        eps: Added to the divisor. It is also what r starts at.
    """

    moments: ClassVar[tuple[str, ...]] = ("square",)

    lr: Rate = 1e-3
    decay: Share = 0.95
    eps: Positive = 1e-8

    @property
    def decays(self) -> tuple[float, float]:
        return 0.0, self.decay

    @property
    def moment_start(self) -> float:
        return self.eps


class AdaDelta(Updater):
    """AdaDelta, which sizes each step by the earlier ones and so needs no learning rate.

    Args:
        lr: A factor on the step: a number, a schedule, or a dict of factors by step.
        rho: How much of the two running means each step keeps.
        eps: Added under both roots.

    A step subtracts `lr * d`, where `d = g * sqrt(q + eps) / sqrt(p + eps)`. Here p is the running mean
    square of the gradient g, and q that of the earlier d.
    """

    moments: ClassVar[tuple[str, ...]] = ("square", "step_square")

    lr: Rate = 1.0
    rho: Share = 0.95
    eps: Positive = 1e-6

    @property
    def decays(self) -> tuple[float, float]:
        return 0.0, self.rho


class Clip(Settings):
    """A limit on the gradient, applied before the penalties and the updater."""

    family: ClassVar[str] = "clip"
    extensible: ClassVar[bool] = False
    abstract: ClassVar[bool] = True


class UnitNorm(Clip):
    """Gradient normalisation: scale the gradient to length 1.

    Args:
        per: Whether each "layer" is measured as a whole, or each "parameter" by itself.
    """

    per: Literal["layer", "parameter"] = "layer"


class ClipNorm(Clip):
    """Gradient clipping by norm: scale the gradient down when it is too long.

    Args:
        threshold: The greatest Euclidean length.
        per: Whether each "layer" is measured as a whole, or each "parameter" by itself.
    """

    threshold: Positive = 1.0
    per: Literal["layer", "parameter"] = "layer"


class ClipValue(Clip):
    """Gradient clipping by value: hold every number of the gradient near 0.

    Args:
        threshold: The greatest absolute value.
    """

    threshold: Positive = 1.0
