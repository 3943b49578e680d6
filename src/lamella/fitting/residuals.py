"""Gathering a regression's errors on the rows that its members held out."""

import itertools

import numpy as np

from lamella.fitting.calibration import Unseen
from lamella.model.intervals import Errors, Intervals, clues_in
from lamella.model.state import Model
from lamella.nn.lowering import target_name, weights_name
from lamella.training.run import Run

_MOST_VALUES = 1 << 18
_FEWEST_PAIRS = 20


class Residuals:
    """A listener that every member of an ensemble tells of its unseen rows, when its training has ended."""

    def __init__(self) -> None:
        self._by_seed: dict[int, Errors] = {}

    def on_start(self, run: Run) -> None:
        """Members tell of their rows later, and each only once."""

    def on_unseen(self, model: Model, unseen: Unseen) -> None:
        """Keep the errors of a model that has one output, with one set of numbers for each row."""
        port, *others = model.blueprint.outputs
        if others or port.task != "values" or len(model.graph.values[port.name].shape) != 1:
            return
        pieces, size = [], 0
        for own, feeds in unseen():
            (output,) = own.engine.predictor([own.lowered(own.steps_of(feeds)).values[port.name]])(feeds)
            target = feeds[target_name(port.name)].reshape(output.shape)
            clues = clues_in(model.blueprint.inputs[0], feeds)
            weights = np.broadcast_to(feeds.get(weights_name(port.name), 1.0), (len(output), 1))[:, 0]
            errors = port.in_own_units(target), port.in_own_units(output), clues, weights.astype(float)
            pieces.append(Errors(*(part[weights > 0] for part in errors)))
            if (size := size + output.size) >= _MOST_VALUES:
                break
        if pieces:
            self._by_seed[model.blueprint.spec.seed] = _joined(pieces)

    def intervals(self, model: Model) -> Intervals | None:
        """Those of the trained model, which is the mean of its members; None if nothing was held out."""
        if not (members := [self._by_seed[seed] for seed in sorted(self._by_seed)]):
            return None
        port = model.blueprint.inputs[0]
        return Intervals.fit(port, _joined(members), model.progress.step, _gain_of_averaging(members))


def _joined(parts: list[Errors]) -> Errors:
    return Errors(*map(np.concatenate, zip(*parts, strict=True)))


def _gain_of_averaging(members: list[Errors]) -> float:
    """The size of the mean's errors beside a member's, going by the rows that two members both held out.

    The squared error of a mean of k members is a + b / k, which one member and two settle.
    """
    if len(members) < 2 or not members[0].clues.size:
        return 1.0
    mixture = np.random.default_rng(0).normal(size=members[0].clues.shape[1])
    keys = [(np.nan_to_num(own.clues) * mixture).sum(axis=1) + own.actual[:, 0] for own in members]
    residuals = [own.actual - own.predicted for own in members]
    alone, together, pairs = 0.0, 0.0, 0
    for one, other in itertools.combinations(range(min(len(members), 24)), 2):
        _, here, there = np.intersect1d(keys[one], keys[other], return_indices=True)
        first, second = residuals[one][here], residuals[other][there]
        alone += np.abs(first).sum() + np.abs(second).sum()
        together += np.abs(first + second).sum()
        pairs += len(here)
    if pairs < _FEWEST_PAIRS or not alone:
        return 1.0
    own_share = 2 * (1 - (together / alone) ** 2)
    return float(max(1 - own_share * (1 - 1 / len(members)), 0.5) ** 0.5)
