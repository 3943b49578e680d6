"""Finding the few columns of which another is a weighted sum."""

import numpy as np

from lamella.data.store import Array

_MOST_TERMS, _MOST_TRIED = 8, 12
_MOST_COLUMNS = 1000
_ROWS_A_TERM = 4
_ROUNDING = 0.005  # of a typical distance from the median


def terms_of(y: Array, x: Array) -> list[int]:
    """The places of a few columns of x that add up to y, but for factors, a constant and rounding; or none.

    A row with a missing value in one of them does not count.
    """
    distances, known = np.abs(y - np.median(y)), np.isfinite(x)
    if not (x.size and distances.any() and np.isfinite(y).all()):
        return []
    # Not the variance, which one row that is wild in both x and y would make easy to explain.
    typical = np.median(distances[distances > 0])
    allowed, usable = _ROUNDING * typical, np.flatnonzero(known.mean(axis=0) >= 0.5)
    x = np.where(
        known, x - np.where(known, x, 0).sum(axis=0, dtype=float) / np.maximum(known.sum(axis=0), 1), 0
    )
    places = usable[np.argsort(-_gains(x, y - y.mean())[usable], kind="stable")[:_MOST_COLUMNS]]
    x, known = x[:, places], known[:, places]

    def left(terms: list[int], of: Array) -> Array:
        """What the terms do not explain, in the rows that have them."""
        rows = known[:, terms].all(axis=1)
        basis = np.linalg.qr(np.column_stack([np.ones(len(x)), x[:, terms]])[rows])[0]
        return np.asarray(of[rows] - basis @ (basis.T @ of[rows]))

    terms: list[int] = []
    while (rest := left(terms, y)).std() > allowed:
        gains = _gains(left(terms, x), rest, 1e-10 * np.square(x).sum(axis=0))
        if len(terms) == _MOST_TRIED or not gains.any():
            return []
        terms.append(int(gains.argmax()))
        if known[:, terms].all(axis=1).sum() < _ROWS_A_TERM * (len(terms) + 1):
            return []
    for term in list(terms):  # An early choice may have been only a good guess.
        if left(fewer := [other for other in terms if other != term], y).std() <= allowed:
            terms = fewer
    # A column that is present for just one value of y leaves nothing to explain.
    varies = y[known[:, terms].all(axis=1)].std() > 0.1 * typical
    return sorted(places[terms].tolist()) if varies and len(terms) <= _MOST_TERMS else []


def _gains(x: Array, y: Array, negligible: Array | float = 0.0) -> Array:
    """How much of y's sum of squares each column would explain."""
    squares = np.square(x).sum(axis=0)
    return np.asarray(np.square(y @ x) / np.where(squares > negligible, squares, np.inf))
