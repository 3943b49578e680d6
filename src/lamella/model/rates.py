"""Changing the updaters of a whole network, and giving their schedules a length."""

from collections.abc import Callable

import numpy as np

from lamella.errors import SpecError, warn
from lamella.model.state import Model
from lamella.nn.record import Progress
from lamella.nn.schedules import BoundedSchedule
from lamella.nn.spec import NetworkSpec
from lamella.nn.updaters import Rate


def with_rates(spec: NetworkSpec, change: Callable[[Rate], Rate]) -> NetworkSpec:
    """The spec with `change` applied to the rate of the network's updater and of each layer's own."""
    layers = [
        layer.replace(updater=layer.updater.replace(lr=change(layer.updater.lr))) if layer.updater else layer
        for layer in spec.layers
    ]
    return spec.replace(updater=spec.updater.replace(lr=change(spec.updater.lr)), layers=layers)


def unbounded(rate: Rate) -> Rate:
    """A schedule as it was before a `fit` gave it a length."""
    return rate.replace(start=0, length=None) if isinstance(rate, BoundedSchedule) else rate


def bounded(rate: Rate, start: Progress, last_epoch: int, steps: int | None) -> Rate:
    """A schedule that lacks a length, made to run from `start` to the end of this much training."""
    if not isinstance(rate, BoundedSchedule) or rate.length is not None:
        return rate
    if rate.per == "epoch":
        return rate.replace(start=start.epoch, length=last_epoch - start.epoch)
    if steps is None:
        raise SpecError(f"The number of batches is not known ahead, so give {rate} a length.")
    return rate.replace(start=start.step, length=max(steps, 1))


def with_schedules_settled(
    model: Model, start: Progress, last_epoch: int, steps: int | None, *, warns: bool
) -> Model:
    """The model with a length for every schedule. If it `warns`, it does so of a schedule that has run out."""
    spec = model.blueprint.spec
    updaters = (spec.updater, *(layer.updater for layer in spec.layers if layer.updater))
    schedules = [updater.lr for updater in updaters if isinstance(updater.lr, BoundedSchedule)]
    if last_epoch <= start.epoch:
        return model
    for schedule in schedules:
        now = start.step if schedule.per == "step" else start.epoch
        if warns and schedule.length and schedule.progress(np.array(now)) >= 1:
            warn(
                f"{schedule} has ended, so training goes on at its final rate. Call set_learning_rate for a new one."
            )
    if all(schedule.length for schedule in schedules):
        return model
    settled = with_rates(spec, lambda rate: bounded(rate, start, last_epoch, steps))
    return model.with_rates(settled)
