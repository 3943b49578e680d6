"""Finding a learning rate, by one short run in which it keeps rising."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.sources.origin import Data
from lamella.errors import DataError, DivergenceError
from lamella.fitting.plan import Plan
from lamella.model.rates import with_rates
from lamella.nn.schedules import ExponentialSchedule
from lamella.training.listeners import Listener
from lamella.training.run import Run
from lamella.workflows.setup import Setup, as_setup

if TYPE_CHECKING:
    from lamella.charts import Chart

_LOWEST, _HIGHEST, _STEPS = 1e-6, 10.0, 280
_SMOOTHED, _RISE = 15, 4


@dataclass(frozen=True, repr=False)
class RateSearch:
    """What `workflows.find_learning_rate` found.

    Attributes:
        rates: The learning rates that were tried, rising.
        losses: The smoothed training loss at each.
    """

    rates: NDArray[np.float64]
    losses: NDArray[np.float64]

    @property
    def suggested(self) -> float:
        """A tenth of the rate with the least loss, since that one is on the brink of diverging."""
        return float(f"{self.rates[self.losses.argmin()] / 10:.1g}")

    def to_mapping(self) -> dict[str, Any]:
        """As plain data, which is valid JSON."""
        return {"suggested": self.suggested, "rates": self.rates.tolist(), "losses": self.losses.tolist()}

    def chart(self) -> "Chart":
        """The loss against the rate, up to where it passes its start."""
        from lamella.charts import Line, lines

        shown = self.losses <= 1.5 * self.losses[0]
        line = Line("Loss", self.rates[shown], self.losses[shown])
        return lines(
            [line], title="Learning rate", subtitle=repr(self), x="Rate", y="Loss", log_x=True, dots=False
        )

    def __repr__(self) -> str:
        return (
            f"The loss was least at a rate of {self.rates[self.losses.argmin()]:.2g}. Try {self.suggested:g}."
        )


def find_learning_rate(source: Data | Setup, **settings: object) -> RateSearch:
    """A learning rate finder: train for up to 280 steps at a rate that rises from 1e-6 to 10, and keep no model.

    Args:
        source, settings: As for `workflows.train`.
    """
    setup, watch = as_setup(source, settings), _Watch()
    plan, rising = Plan.of(setup.spec), ExponentialSchedule(_LOWEST, (_HIGHEST / _LOWEST) ** (1 / _STEPS))
    epochs = math.ceil(_STEPS / math.ceil(len(setup.train) / plan.network.fit.batch_size))
    network = with_rates(plan.network, lambda _: rising).replace(fit=plan.network.fit.replace(epochs=epochs))
    plan = replace(plan, network=network, members=1, validation=None, patience=None, calibrate=False)
    with contextlib.suppress(DivergenceError):
        replace(setup.method, threshold=None).fit(plan.spec(), setup.task, setup.train, None, [watch])
    if len(scores := watch.scores[np.isfinite(watch.scores).cumprod() > 0]) < 2 * _SMOOTHED:
        raise DataError(
            "Training ended too soon to say anything of the learning rate. Check the data's scale."
        )
    losses = np.convolve(scores, np.full(_SMOOTHED, 1 / _SMOOTHED), "valid")
    return RateSearch(rising.at(np.arange(len(losses)) + _SMOOTHED // 2), losses)


class _Watch(Listener):
    """Ends the run once the loss has shot up."""

    every = 10

    def __init__(self) -> None:
        self.scores = np.zeros(0)

    def on_step(self, run: Run) -> None:
        self.scores = np.array(run.history.scores, float)
        if run.step >= _STEPS or self.scores[-self.every :].min() > _RISE * self.scores[: self.every].mean():
            run.stop("the rate is high enough")
