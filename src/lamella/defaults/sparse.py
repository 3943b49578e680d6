"""The default network for a sparse matrix. docs/methods.md gives its settings."""

import math

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.sparse import Sparse
from lamella.defaults.profile import Profile
from lamella.fitting.plan import Plan
from lamella.nn.layers import Dense, Dropout
from lamella.nn.preprocessing import MaxAbs
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam

# The first layer narrows so as to have no more weights than this.
_MOST_WEIGHTS = 1 << 25


def is_sparse_matrix(data: Dataset) -> bool:
    """Whether the rows came as one, and not from a reader."""
    return isinstance(data.held["x"], Sparse) and data.schema is None


def for_sparse(data: Dataset, profile: Profile) -> Plan:
    """One hidden layer, briefly trained: with more columns than rows, longer training only learns them by heart."""
    rows, classifies, y = profile.rows, profile.task == "classify", np.asarray(data.y)
    classes = y.shape[1] if y.ndim > 1 else len(data.classes or np.unique(y)) if classifies else 1
    units, size = min(max(_MOST_WEIGHTS // profile.shape[0], 16), 128), 32 if rows < 10_000 else 64
    steps = 800 * math.sqrt(max(classes / 6, 1))
    if profile.shape[0] * 10 < rows:  # Few columns, as of a one-hot table, leave little to learn by heart.
        steps *= 4
    hidden = [Dense(units, l2=float(f"{0.2 / rows:.2g}")), Dropout(0.5 if classifies else 0.2)]
    return Plan(
        NetworkSpec(
            [*hidden, profile.output],
            updater=Adam(OneCycle(0.005), beta2=0.99),
            preprocess=MaxAbs(enlarge=False),
            fit=Fit(max(math.ceil(steps / math.ceil(rows / size)), 3), size),
        )
    )
