"""The counter hash: fair, and a true permutation."""

import itertools
from collections import Counter

import numpy as np
import pytest

import lamella as lm
from lamella.graph.random import draw, shuffled, stream_key

KEY = stream_key(0, "shuffle")


def order(epoch, rows, key=KEY):
    return shuffled(key, epoch, np.arange(rows), rows)


def assert_even(counts, freedom):
    """Pearson's statistic is within five deviations of its mean."""
    statistic = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(statistic - freedom) < 5 * np.sqrt(2 * freedom)


@pytest.mark.parametrize("rows", [1, 2, 3, 16, 17, 150, 1024, 1025, 60_000])
def test_an_epoch_takes_every_row_once(rows):
    np.testing.assert_array_equal(np.sort(order(3, rows)), np.arange(rows))


def test_all_orders_of_a_few_rows_are_equally_likely():
    counts = Counter(tuple(order(epoch, 4)) for epoch in range(600))
    assert_even(np.array([counts[one] for one in itertools.permutations(range(4))]), 23)


def test_neither_place_nor_neighbour_is_favoured():
    orders = np.array([order(epoch, 20) for epoch in range(600)]).astype(int)
    assert_even(np.bincount((orders + 20 * np.arange(20)).ravel()), 19 * 19)
    pairs = np.bincount((orders[:, :-1] * 20 + orders[:, 1:]).ravel(), minlength=400).reshape(20, 20)
    assert_even(pairs[~np.eye(20, dtype=bool)], 19 * 19)


def test_batches_of_sorted_rows_are_mixed_as_by_chance():
    second_half = (order(0, 64_000) >= 32_000).reshape(-1, 32).sum(1)
    assert second_half.var() == pytest.approx(32 / 4, rel=0.15)


def test_draws_are_uniform_and_differ_by_step_and_stream():
    index, steps = np.arange(50_000, dtype=np.uint32), np.arange(2, dtype=np.uint32)[:, None]
    draws = np.concatenate([draw(stream_key(0, stream), steps, index) for stream in "ab"])
    assert_even(np.bincount(draws.ravel() >> 16), 255)
    assert abs(np.corrcoef(draws) - np.eye(4)).max() < 0.02


def test_fit_takes_the_rows_in_that_order():
    net = lm.Network([lm.Output(1, "mae")], updater=lm.Sgd(0), seed=5)
    scores = net.fit(np.zeros((37, 1)), np.arange(37), epochs=2, batch_size=1).scores
    np.testing.assert_array_equal(
        scores, np.r_[*(order(epoch, 37, stream_key(5, "shuffle")) for epoch in (0, 1))]
    )
