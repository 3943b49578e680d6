"""The forms in which an estimator is given its X."""

from itertools import islice
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.sparse import Sparse, is_matrix


def narrowed(x: NDArray[Any], offsets: NDArray[Any]) -> NDArray[np.float32]:
    """As float32, less the offsets without which that would blur a column, such as one of timestamps."""
    narrow = np.empty(x.shape, np.float32)
    np.subtract(x, offsets, out=narrow)
    return narrow


def without_gaps(x: Any) -> Sparse:
    """In sparse rows, what is missing is 0."""
    rows = Sparse.of_matrix(x, "X") if is_matrix(x) else Sparse.of_array(x)
    assert rows.weights is not None
    if not (gaps := np.isnan(rows.weights)).any():
        return rows
    return msgspec.structs.replace(rows, weights=np.where(gaps, np.float32(0), rows.weights))


def is_frame(X: Any) -> bool:
    """Whether it is a table of pandas, Polars or Arrow."""
    return hasattr(X, "columns") and (hasattr(X, "dtypes") or hasattr(X, "column_names"))


def holds_text(X: Any) -> bool:
    """Whether an array, or a list of rows, has strings in it."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple):
        return any(isinstance(cell, str) for row in X if isinstance(row, list | tuple) for cell in row)
    return (
        isinstance(X, np.ndarray)
        and X.ndim == 2
        and X.dtype.kind in "OU"
        and str in map(type, X.ravel().tolist())
    )


def as_rows(X: Any) -> Any:
    """Texts in a list or a series, as scikit-learn's vectorisers take them, are one column."""
    is_flat = getattr(X, "ndim", None) == 1 or isinstance(X, list | tuple) or hasattr(X, "to_frame")
    if not (is_flat and not is_frame(X) and any(isinstance(cell, str) for cell in islice(X, 100))):
        return X
    return np.asarray(X, object)[:, None]


def is_numeric(dtype: Any) -> bool:
    """Of a column of pandas, Polars or Arrow."""
    if hasattr(dtype, "to_pandas_dtype"):
        return str(dtype).startswith(("int", "uint", "float", "halffloat", "double"))
    return bool(dtype.kind in "iuf" if hasattr(dtype, "kind") else dtype.is_numeric())
