"""Learning rates that change as training goes on."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from lamella.errors import SpecError
from lamella.nn.settings import Count, NonNegative, Positive, Settings, Share, Whole

Times = NDArray[Any]


class Schedule(Settings, kw_only=True):
    """A rate for each step or, with `per="epoch"`, each epoch, both counted from 0 over the model's life."""

    family: ClassVar[str] = "schedule"
    abstract: ClassVar[bool] = True

    per: Literal["step", "epoch"] = "step"

    def at(self, time: Times) -> NDArray[np.float64]:
        """The learning rates at some times.

        Args:
            time: An array of steps, or of epochs.
        """
        raise NotImplementedError

    @classmethod
    def from_plain(cls, plain: object) -> Self:
        """Build the schedule that a spec describes.

        Args:
            plain: A mapping with a "type" and the settings, or one of rates by step.
        """
        if isinstance(plain, Mapping) and "type" not in plain:
            plain = {"type": "map", "rates": plain}
        if isinstance(plain, Mapping) and str(plain["type"]).lower().endswith("schedule"):
            plain = {**plain, "type": str(plain["type"])[: -len("schedule")]}
        return super().from_plain(plain)

    @classmethod
    def type_name(cls) -> str:
        return super().type_name().removesuffix("_schedule")


class MapSchedule(Schedule):
    """Learning rates that change at given times. A plain dict in place of `lr` means this.

    Args:
        rates: Such as `{0: 0.05, 400: 0.01}`. Each rate holds from its time on, and there must be one for 0.
        per: Whether time counts each "step" or each "epoch". It counts from 0, over the model's whole life.
    """

    rates: dict[Whole, NonNegative]

    def check(self) -> None:
        if 0 not in self.rates:
            raise SpecError(f"A map of learning rates needs one for {self.per} 0; got {self.rates}.")

    def at(self, time: Times) -> NDArray[np.float64]:
        starts = sorted(self.rates)
        return np.array([self.rates[start] for start in starts])[np.searchsorted(starts, time, "right") - 1]


class StepSchedule(Schedule):
    """Step decay: `lr * decay ** (time // every)`.

    Args:
        lr: The first learning rate.
        decay: What the rate is multiplied by at each drop.
        every: The time between drops.
        per: Whether time counts each "step" or each "epoch". It counts from 0, over the model's whole life.
    """

    lr: NonNegative
    decay: Positive
    every: Positive

    def at(self, time: Times) -> NDArray[np.float64]:
        return np.asarray(self.lr * self.decay ** np.floor(time / self.every))


class ExponentialSchedule(Schedule):
    """Exponential decay: `lr * gamma ** time`.

    Args:
        lr: The first learning rate.
        gamma: What the rate is multiplied by at each step or epoch.
        per: Whether time counts each "step" or each "epoch". It counts from 0, over the model's whole life.
    """

    lr: NonNegative
    gamma: Positive

    def at(self, time: Times) -> NDArray[np.float64]:
        return np.asarray(self.lr * self.gamma**time)


class InverseSchedule(Schedule):
    """Inverse time decay: `lr / (1 + gamma * time) ** power`.

    Args:
        lr: The first learning rate.
        gamma: How fast it falls.
        power: The exponent.
        per: Whether time counts each "step" or each "epoch". It counts from 0, over the model's whole life.
    """

    lr: NonNegative
    gamma: NonNegative
    power: float = 1.0

    def at(self, time: Times) -> NDArray[np.float64]:
        return np.asarray(self.lr / (1 + self.gamma * time) ** self.power)


class BoundedSchedule(Schedule, kw_only=True):
    """Runs for `length` steps or epochs from `start`, then holds. Without a length, it spans the next `fit`."""

    abstract: ClassVar[bool] = True

    length: Count | None = None
    start: Whole = 0

    def progress(self, time: Times) -> NDArray[np.float64]:
        """How far along the schedule some times are, from 0 to 1.

        Args:
            time: An array of steps, or of epochs.
        """
        if self.length is None:
            raise SpecError(f"{self} has no length yet. Give it one, or let fit do so.")
        return np.asarray(np.clip((time - self.start) / self.length, 0.0, 1.0))


class PolynomialSchedule(BoundedSchedule):
    """Polynomial decay to 0: `lr * (1 - time / length) ** power`.

    Args:
        lr: The first learning rate.
        power: The exponent. With 1 the decay is linear.
        length: How many steps or epochs it runs for, after which the rate holds. By default those of the next
            `fit`, which the model then keeps.
        start: The time at which it begins.
        per: Whether time counts each "step" or each "epoch". It counts from 0, over the model's whole life.
    """

    lr: NonNegative
    power: Positive = 1.0

    def at(self, time: Times) -> NDArray[np.float64]:
        return self.lr * (1 - self.progress(time)) ** self.power


class CosineSchedule(BoundedSchedule):
    """Cosine annealing: half a cosine wave from one learning rate down to another.

    Args:
        lr: The first learning rate.
        final: The last one.
        length: How many steps or epochs it runs for, after which the rate holds. By default those of the next
            `fit`, which the model then keeps.
        start: The time at which it begins.
        per: Whether time counts each "step" or each "epoch". It counts from 0, over the model's whole life.
    """

    lr: NonNegative
    final: NonNegative = 0.0

    def at(self, time: Times) -> NDArray[np.float64]:
        return _ease(self.lr, self.final, self.progress(time))


class OneCycle(BoundedSchedule):
    """The one-cycle policy: a warm-up from lr / 25 to `lr`, then down to lr / 10,000, each along half a cosine wave.

    Args:
        lr: The peak learning rate.
        warmup: The share of the length that the rise takes.
        length: How many steps or epochs it runs for, after which the rate holds. By default those of the next
            `fit`, which the model then keeps.
        start: The time at which it begins.
        per: Whether time counts each "step" or each "epoch". It counts from 0, over the model's whole life.

    >>> import numpy as np
    >>> import lamella as lm
    >>> lm.OneCycle(0.01, length=100).at(np.array([0, 30, 100])).round(6).tolist()
    [0.0004, 0.01, 1e-06]
    """

    lr: NonNegative
    warmup: Share = 0.3

    def at(self, time: Times) -> NDArray[np.float64]:
        progress = self.progress(time)
        rising = _ease(self.lr / 25, self.lr, progress / (self.warmup or 1))
        falling = _ease(self.lr, self.lr / 10_000, (progress - self.warmup) / (1 - self.warmup))
        return np.where(progress < self.warmup, rising, falling)


def _ease(start: float, end: float, progress: Times) -> NDArray[np.float64]:
    return np.asarray(end + (start - end) * (1 + np.cos(np.pi * progress)) / 2)
