"""How a gradient becomes a step. docs/training.md has the formulas, which each engine implements."""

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
        """For each step a row of three: the learning rate, the rate after bias correction, and epsilon."""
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
    """Plain gradient descent."""


class Nesterovs(Updater):
    """Gradient descent with Nesterov's momentum."""

    moments: ClassVar[tuple[str, ...]] = ("velocity",)

    lr: Rate = 0.1
    momentum: Share = 0.9

    @property
    def decays(self) -> tuple[float, float]:
        return self.momentum, 0.0


class Adam(Updater):
    """Steps by the running mean of the gradient over the root of its running mean square."""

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
    """Adam with a decaying maximum in place of the mean square. It has no use for `eps`."""

    moments: ClassVar[tuple[str, ...]] = ("mean", "peak")

    def _corrections(self, count: NDArray[Any]) -> tuple[Any, Any]:
        return 1 / (1 - self.beta1**count), 1e-32


class Nadam(Adam):
    """Adam with Nesterov's momentum."""

    def _corrections(self, count: NDArray[Any]) -> tuple[Any, Any]:
        root = np.sqrt(1 - self.beta2**count)
        return root / (1 - self.beta1**count), self.eps * root


class AMSGrad(Adam):
    """Adam that divides by the largest mean square so far."""

    moments: ClassVar[tuple[str, ...]] = ("mean", "square", "largest_square")


class AdaGrad(Updater):
    """Divides by the root of the sum of all squared gradients so far."""

    moments: ClassVar[tuple[str, ...]] = ("sum_of_squares",)

    lr: Rate = 0.1
    eps: Positive = 1e-6


class RmsProp(Updater):
    """Divides by the root of the running mean square of the gradient."""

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
    """Sizes each step by the earlier ones, so it needs no rate; `lr` only multiplies the result."""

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
    """Scale each layer's, or each parameter's, gradient to length 1."""

    per: Literal["layer", "parameter"] = "layer"


class ClipNorm(Clip):
    """Scale each layer's, or each parameter's, gradient down when it is longer than `threshold`."""

    threshold: Positive = 1.0
    per: Literal["layer", "parameter"] = "layer"


class ClipValue(Clip):
    """Hold every number of the gradient within `threshold` of 0."""

    threshold: Positive = 1.0
