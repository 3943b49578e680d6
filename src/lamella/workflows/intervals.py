"""A network's answers with the ends of their intervals."""

import copy

import msgspec

from lamella.model.intervals import INTERVALS, Intervals, bounds
from lamella.model.spread import Floats
from lamella.network import Network


def with_interval(network: Network, level: object) -> Network:
    """The network or, if there is a level, a copy whose intervals have it."""
    if level is None:
        return network
    intervals = Intervals.required(network._model, level)
    (changed := copy.copy(network)).set_note(INTERVALS, msgspec.to_builtins(intervals))
    return changed


def bounded(network: Network, x: object, level: float) -> dict[str, Floats]:
    """(rows, outputs) arrays for anything that `predict` takes: "prediction", "lower" and "upper"."""
    intervals = Intervals.required(network._model, level)
    return bounds(*network._prepare(x), intervals)
