"""Whether a split by a column that nobody named would leave the classes to be both learned and tested."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LATEST = 0.2
_MOST_UNSEEN = 0.25


def groups_are_classes(groups: NDArray[Any], labels: NDArray[Any]) -> bool:
    """Whether most rows are of a class that has a single group, which no split can put on both sides.

    groups, labels: (rows,) whole numbers from 0.
    """
    pairs = np.unique(groups.astype(np.int64) * (classes := labels.max() + 1) + labels)
    return bool(np.mean(np.bincount(pairs % classes)[labels] == 1) > 0.5)


def latest_are_unlike(labels: NDArray[Any]) -> bool:
    """Of (rows,) labels in order of time, whether the latest are of one class, or many of them of new ones."""
    earlier, latest = np.split(labels, [int((1 - _LATEST) * len(labels))])
    return bool((latest == latest[0]).all() or np.mean(~np.isin(latest, earlier)) > _MOST_UNSEEN)


def class_by_class(labels: NDArray[Any]) -> bool:
    """Of (rows,) labels from 0 in order of time, whether each class ends before the next begins."""
    return bool(0 < np.count_nonzero(np.diff(labels)) == labels.max())
