"""Shapley values of a game that is the mean of several, one for each background."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Places = NDArray[np.intp]
Reals = NDArray[np.float64]
Worth = Callable[[Places, Mask], Reals]
"""From (n,) backgrounds and (n, players) which players are present, to (n,) worths."""

_COALITIONS_AT_ONCE = 1 << 22  # times their players
_FEW_COALITIONS = 64
_FURTHER_WALKS = 6
_LEAST_PROBABILITY = 0.01  # Log odds beyond this swing widely, and say little about the shares.


def shapley(
    worth: Worth, whole: float, differs: Mask, pairs: int, is_probability: bool
) -> tuple[float, Reals]:
    """The mean worth of no player, and the (players,) shares that lead from there to `whole`.

    Args:
        whole: The worth of all players, whatever the background.
        differs: (backgrounds, players) where a player's presence changes anything. Only those are tried.
        pairs: For each background, so many random orders of the players are walked, each both ways. All coalitions
            are tried instead if that costs little more.
        is_probability: Whether the worths are.
    """
    players = differs.shape[1]
    if players < 24 and 1 << players <= max(4 * pairs * players, _FEW_COALITIONS):
        return _exact(worth, whole, differs)
    return _walked(worth, whole, differs, pairs, is_probability)


def _exact(worth: Worth, whole: float, differs: Mask) -> tuple[float, Reals]:
    players = differs.shape[1]
    bits, every = 1 << np.arange(players), np.arange(1 << players)
    own = (differs.astype(np.intp) @ bits)[:, None]
    backgrounds, coalitions = np.nonzero(((every & ~own) == 0) & (every != own))
    worths = np.full((len(own), len(every)), whole)
    for some in _portions(len(coalitions), players):
        worths[backgrounds[some], coalitions[some]] = worth(
            backgrounds[some], coalitions[some, None] & bits > 0
        )
    mean = worths[np.arange(len(own))[:, None], every & own].mean(axis=0)
    weights = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    shares = np.zeros(players)
    for player, bit in enumerate(bits):
        others = every[every & bit == 0]
        shares[player] = (weights[np.bitwise_count(others)] * (mean[others | bit] - mean[others])).sum()
    return float(mean[0]), shares


def _walked(
    worth: Worth, whole: float, differs: Mask, pairs: int, is_probability: bool
) -> tuple[float, Reals]:
    """Each walk has a background of its own, and not all in turn: for one cost, that tries far more orders."""
    count, players = differs.shape
    orders, places = _orders(count * pairs, players)
    background = np.arange(len(orders)) % count
    moves = differs[background[:, None], orders]
    made = moves.cumsum(axis=1)
    arrived = made == made[:, -1:]
    walks, steps = np.nonzero(moves & ~arrived)
    # Before each walk's first step, the backgrounds alone.
    backgrounds = np.concatenate([np.arange(count), background[walks]])
    walks, steps = (
        np.concatenate([np.zeros(count, np.intp), walks]),
        np.concatenate([np.full(count, -1), steps]),
    )
    worths = np.concatenate(
        [
            worth(backgrounds[some], places[walks[some]] <= steps[some, None].astype(places.dtype))
            for some in _portions(len(walks), players)
        ]
    )
    # A step that changes nothing has the worth of the one before, and so gives exactly 0.
    latest = count - 1 + (moves & ~arrived).cumsum().reshape(moves.shape)
    path = np.where(arrived, whole, worths[np.where(made > 0, latest, background[:, None])])
    starts = np.where(differs.any(axis=1), worths[:count], whole)
    path = np.column_stack([starts[background], path])
    gains = _gains(path, orders, count)
    if is_probability:
        gains -= _likely_errors(path, gains, orders)
    return float(starts.mean()), gains.mean(axis=0)


def _gains(paths: Reals, orders: Places, count: int) -> Reals:
    """(backgrounds, players) what each adds on average, from the (walks, players + 1) worths along the orders."""
    players = orders.shape[1]
    cells = np.arange(len(orders))[:, None] % count * players + orders
    sums = np.bincount(cells.ravel(), np.diff(paths, axis=1).ravel(), count * players)
    return np.asarray(sums.reshape(count, players) * (count / len(orders)))


def _likely_errors(paths: Reals, gains: Reals, orders: Places) -> Reals:
    """A control variate: the errors of these walks in a like game, which costs next to nothing to walk further.

    In that game each player adds to the log odds what it did on the walks. Often the order matters mostly because
    probabilities level off, and there they do too. Its errors count as far as they go with the real gains.
    """
    count, bounded = len(gains), paths.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    odds = np.log(bounded / (1 - bounded))
    effects = _gains(odds, orders, count)

    def walked(orders: Places) -> Reals:
        backgrounds = np.arange(len(orders))[:, None] % count
        steps = np.hstack([odds[backgrounds, 0], effects[backgrounds, orders]])
        return _gains(np.tanh(steps.cumsum(axis=1) / 2) / 2, orders, count)

    closer = walked(_orders(len(orders) // 2 * _FURTHER_WALKS, orders.shape[1])[0])
    errors = walked(orders) - closer
    return np.asarray(
        errors * np.clip((errors * (gains - closer)).sum() / ((errors**2).sum() + 1e-300), 0, 1)
    )


@functools.lru_cache(maxsize=16)
def _orders(pairs: int, players: int) -> tuple[Places, NDArray[np.int32]]:
    """The players of each walk in order, and each player's place in it. They are the same for every example."""
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(players), (pairs, 1)), axis=1)
    orders = np.concatenate([orders, orders[:, ::-1]])
    return orders, orders.argsort(axis=1).astype(np.int32)


def _portions(count: int, players: int) -> list[slice]:
    size = max(_COALITIONS_AT_ONCE // max(players, 1), 1)
    return [slice(start, start + size) for start in range(0, count, size)]
