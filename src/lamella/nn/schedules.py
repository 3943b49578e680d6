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
        """The rates at an array of steps or epochs."""
        raise NotImplementedError

    @classmethod
    def from_plain(cls, plain: object) -> Self:
        if isinstance(plain, Mapping) and "type" not in plain:
            plain = {"type": "map", "rates": plain}
        if isinstance(plain, Mapping) and str(plain["type"]).lower().endswith("schedule"):
            plain = {**plain, "type": str(plain["type"])[: -len("schedule")]}
        return super().from_plain(plain)

    @classmethod
    def type_name(cls) -> str:
        return super().type_name().removesuffix("_schedule")


class MapSchedule(Schedule):
    """`{0: 0.05, 4: 0.04}`: each rate holds from its step on. A plain dict in place of a rate means this."""

    rates: dict[Whole, NonNegative]

    def check(self) -> None:
        if 0 not in self.rates:
            raise SpecError(f"A map of learning rates needs one for {self.per} 0; got {self.rates}.")

    def at(self, time: Times) -> NDArray[np.float64]:
        starts = sorted(self.rates)
        return np.array([self.rates[start] for start in starts])[np.searchsorted(starts, time, "right") - 1]


class StepSchedule(Schedule):
    """lr * decay ** floor(time / every)."""

    lr: NonNegative
    decay: Positive
    every: Positive

    def at(self, time: Times) -> NDArray[np.float64]:
        return np.asarray(self.lr * self.decay ** np.floor(time / self.every))


class ExponentialSchedule(Schedule):
    """lr * gamma ** time."""

    lr: NonNegative
    gamma: Positive

    def at(self, time: Times) -> NDArray[np.float64]:
        return np.asarray(self.lr * self.gamma**time)


class InverseSchedule(Schedule):
    """lr / (1 + gamma * time) ** power."""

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
        """How far along each time is, from 0 to 1."""
        if self.length is None:
            raise SpecError(f"{self} has no length yet. Give it one, or let fit do so.")
        return np.asarray(np.clip((time - self.start) / self.length, 0.0, 1.0))


class PolynomialSchedule(BoundedSchedule):
    """lr * (1 - time / length) ** power."""

    lr: NonNegative
    power: Positive = 1.0

    def at(self, time: Times) -> NDArray[np.float64]:
        return self.lr * (1 - self.progress(time)) ** self.power


class CosineSchedule(BoundedSchedule):
    """Half a cosine wave from `lr` down to `final`."""

    lr: NonNegative
    final: NonNegative = 0.0

    def at(self, time: Times) -> NDArray[np.float64]:
        return _ease(self.lr, self.final, self.progress(time))


class OneCycle(BoundedSchedule):
    """Up from lr / 25 to `lr` over the share `warmup` of its length, then down to lr / 10,000."""

    lr: NonNegative
    warmup: Share = 0.3

    def at(self, time: Times) -> NDArray[np.float64]:
        progress = self.progress(time)
        rising = _ease(self.lr / 25, self.lr, progress / (self.warmup or 1))
        falling = _ease(self.lr, self.lr / 10_000, (progress - self.warmup) / (1 - self.warmup))
        return np.where(progress < self.warmup, rising, falling)


def _ease(start: float, end: float, progress: Times) -> NDArray[np.float64]:
    return np.asarray(end + (start - end) * (1 + np.cos(np.pi * progress)) / 2)
