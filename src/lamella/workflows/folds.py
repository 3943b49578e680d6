"""K-fold cross-validation: how well a way of training does, and how much that varies."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.audit import duplicates_across
from lamella.data.sources.origin import Data
from lamella.data.splits import Splitter
from lamella.evaluation import Summary
from lamella.evaluation.counts import ClassCounts, pooled_averages
from lamella.evaluation.regression import MEAN
from lamella.evaluation.summary import figure, finite
from lamella.evaluation.weights import WEIGHTED
from lamella.model.memo import remembering
from lamella.workflows.division import learned_from, set_aside
from lamella.workflows.evaluate import score
from lamella.workflows.setup import Setup, as_setup

_SHOWN = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1 (macro)",
    "roc_auc": "ROC area",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "mase": "MASE",
}
_POOLED = "Some folds lack a class, so the averages over classes are of all the folds' answers together."


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """The scores of a cross-validation. It prints as their means and deviations.

    Attributes:
        folds: Each fold's evaluation.
        duplicates: How many held-out examples have the inputs of an example that their fold trained on.
    """

    folds: tuple[Summary, ...]
    duplicates: int

    @property
    def metrics(self) -> dict[str, Any]:
        """Each figure's mean over the folds, with the baseline's and the standard `deviation` beside them."""
        every = [fold.metrics for fold in self.folds]
        baselines, (pooled, trivial) = [metrics["baseline"] for metrics in every], self._pooled()
        strategy = " or ".join(dict.fromkeys(baseline["strategy"] for baseline in baselines))
        baseline = _across(baselines, np.mean) | trivial
        if strategy == MEAN and any(fold.examples == 1 for fold in self.folds):
            baseline = dict.fromkeys(baseline)  # The mean of one row is its answer.
        return {
            **_across(every, np.mean),
            **pooled,
            "examples": sum(fold.examples for fold in self.folds),
            "baseline": {"strategy": strategy, **baseline},
            "deviation": _across(every, lambda values: np.std(values, ddof=1)) | dict.fromkeys(pooled),
        }

    def _pooled(self) -> tuple[dict[str, float], dict[str, float]]:
        """A fold without the rare class would score as if that were always found."""
        return pooled_averages([fold for fold in self.folds if isinstance(fold, ClassCounts)])

    def to_mapping(self) -> dict[str, Any]:
        """As plain data, which is valid JSON."""
        folds = [fold.metrics for fold in self.folds]
        return {"metrics": self.metrics, "folds": folds, "duplicates": self.duplicates}

    def __repr__(self) -> str:
        metrics = self.metrics
        columns = (metrics, metrics["deviation"], metrics["baseline"])
        rows = [["", "Mean", "Deviation", "Baseline"]] + [
            [title, *("n/a" if column.get(name) is None else figure(column[name]) for column in columns)]
            for name, title in _SHOWN.items()
            if name in metrics
        ]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
        note = (
            f"{self.duplicates:,} held-out examples have the same inputs as one that their fold trained on."
        )
        title = f"Cross-validation: {len(self.folds)} folds, {metrics['examples']:,} examples"
        if any(fold.weights is not None for fold in self.folds):
            lines += ["", WEIGHTED]
        if self._pooled()[0]:
            lines += ["", _POOLED]
        return "\n".join([title, *lines, *(["", textwrap.fill(note, 100)] if self.duplicates else [])])


@remembering()
def cross_validate(
    source: Data | Setup, folds: int = 5, *, listeners: Sequence[object] = (), **settings: object
) -> CrossValidation:
    """K-fold cross-validation: train a new network for each fold, and score it on the rows held out.

    Args:
        source: Any source of `workflows.open_data`, or what `workflows.prepare` gave. A separate test set
            takes no part.
        folds: The number of folds.
        listeners: As for `Network.fit`.
        settings: As for `workflows.train`.

    Categories, filled-in values, scales and thresholds are fitted anew each time, so nothing leaks. Classes
    keep their proportions, groups stay whole, and data in order of time is only scored on rows later than
    those trained on. If some folds lack a class, balanced accuracy and the macro averages are of all the
    folds' answers together, and have no deviation.

    >>> import lamella as lm
    >>> result = lm.workflows.cross_validate("iris", 3, model="mlp")
    >>> len(result.folds), result.metrics["examples"]
    (3, 150)
    """
    setup = as_setup(source, settings)
    method, evaluations, duplicates = setup.method, [], 0
    for rest, held_out in Splitter.of(setup.examples).folds(folds, method.seed):
        rows, aside = set_aside(rest, method, setup.name) if method.chooses_threshold else (rest, None)
        rows, aside, test = learned_from(rows, aside, held_out, setup.method.start_from)
        assert test is not None
        network = method.fit(method.spec_for(rows, setup.task), setup.task, rows, aside, listeners).network
        evaluations.append(score(network, test))
        duplicates += duplicates_across(rows, test)
    return CrossValidation(tuple(evaluations), duplicates)


def _across(
    folds: list[dict[str, Any]], summarise: Callable[[NDArray[np.float64]], np.floating[Any]]
) -> dict[str, float | None]:
    """A figure that some fold lacks has no summary."""
    names = [
        name for name in folds[0] if name != "positive" and any(type(f.get(name)) is float for f in folds)
    ]
    return {name: finite(float(summarise(np.array([f.get(name) for f in folds], float)))) for name in names}
