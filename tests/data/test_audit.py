import msgspec
import numpy as np
import pandas as pd
import pytest

from lamella.data.audit import (
    Fingerprint,
    duplicates_across,
    fingerprint,
    giveaways,
    training_share,
)
from lamella.data.copies import row_hashes
from lamella.data.dataset import Dataset
from lamella.data.tables.read import read_table


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_duplicates_are_equal_values_in_equal_places():
    train = Dataset(np.float32([[1, 2], [0, np.nan], [5, 6]]))
    assert duplicates_across(train, Dataset([[1, 2], [1, 2], [2, 1], [-0.0, -np.nan], [5, -6]])) == 3


def test_duplicates_among_images_and_sequences():
    images = np.random.default_rng(0).integers(0, 256, (30, 4, 4, 3), np.uint8)
    assert duplicates_across(Dataset(images[:20]), Dataset(np.asfortranarray(images[15:], float))) == 5
    short, long = Dataset([[[1], [2]]], lengths=[2]), Dataset([[[1], [2], [9]]] * 2, lengths=[2, 3])
    assert duplicates_across(short, long) == 1


@pytest.mark.parametrize("count", [12, 150, 300_000])
def test_a_fingerprint_is_small_and_recognises_training_rows(count):
    train, fresh = noise(count, 3), noise(count, 3, seed=1)
    text = msgspec.json.encode(fingerprint(Dataset(train)))
    saved = msgspec.json.decode(text, type=Fingerprint)
    assert len(text) < 22_000
    assert training_share(saved, Dataset(train[::-1][:1000])) == 1
    assert training_share(saved, Dataset(fresh)) == 0
    assert not any(training_share(saved, Dataset(part)) for part in np.array_split(fresh[:1000], 100))


def test_the_share_of_training_rows_is_estimated():
    x = noise(5000, 3)
    saved = fingerprint(Dataset(x[:4000]))
    assert training_share(saved, Dataset(x)) == pytest.approx(0.8, abs=0.02)
    assert training_share(saved, Dataset(x[3700:])) < 0.5


@pytest.mark.parametrize("count", [60, 2000])
def test_columns_that_give_a_class_away(count):
    score, honest = noise(2, count)
    label = score > 0
    frame = pd.DataFrame(
        {
            "honest": score + honest / 2,
            "score": score,
            "outcome": np.where(label, "paid", "lapsed"),
            "refund": np.where(label, np.nan, honest),
            "label": label,
        }
    )
    assert giveaways(read_table(frame)) == ["score", "outcome", "refund"]


@pytest.mark.parametrize("count", [40, 2000])
def test_columns_that_give_a_quantity_away(count):
    y, other = noise(2, count)
    x = np.stack([y + other / 4, 100 * y + other, np.exp(-3 * y), other], axis=1)
    assert giveaways(Dataset(x, y)) == ["column 1", "column 2"]


@pytest.mark.parametrize("classify", [True, False])
def test_giveaways_are_found_anywhere_in_a_wide_table(classify):
    x, y = noise(100, 3000), noise(100, seed=1)
    x[:, [0, 655, 2999]] = y[:, None]
    assert giveaways(Dataset(x, y > 0 if classify else y)) == ["column 0", "column 655", "column 2999"]


@pytest.mark.parametrize("width", [6, 400])
@pytest.mark.parametrize("weights", [(1, 1), (1, -1), (2.5, -0.4, 1, 3)])
def test_a_weighted_sum_of_a_few_columns_gives_a_quantity_away(weights, width):
    x = noise(300, width) * 50
    x[:, 1] += x[:, 2]
    y = (x[:, 1 : 1 + len(weights)] @ weights + 7).round(2)
    x[::9, [0, 1]] = np.nan
    assert giveaways(Dataset(x, y)) == [f"column {at + 1}" for at in range(len(weights))]
    assert giveaways(Dataset(x, y + noise(300, seed=1) * y.std() / 5)) == []


def test_a_sum_of_few_values_gives_its_class_away():
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (200, 4)), columns=list("abcd"))
    assert giveaways(read_table(frame.assign(total=frame.a + frame.c), target="total")) == ["a", "c"]


def test_a_sum_is_named_whole_though_one_term_dominates():
    x = noise(300, 3) * [100, 1, 3]
    assert giveaways(Dataset(x, x[:, 0] + x[:, 2])) == ["column 0", "column 2"]


def test_one_wild_row_makes_no_sum():
    x, y = noise(300, 4), noise(300, seed=1)
    x[0, 0], x[1, 1], y[:2] = 1e6, 1e6, 1e6
    assert giveaways(Dataset(x, y)) == []


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize("rows", [12, 200])
def test_repeated_rows_make_no_giveaway_and_hide_none(rows, classify):
    x, y = noise(rows, 3), noise(rows, seed=1)
    y = y > 0 if classify else np.sign(y) if rows < 20 else y
    assert giveaways(Dataset(np.tile(x, (5, 1)), np.tile(y, 5))) == []
    x[:, 1] = y
    assert giveaways(Dataset(np.tile(x, (5, 1)), np.tile(y, 5))) == ["column 1"]


def test_a_rare_class_raises_no_alarm():
    assert giveaways(Dataset(np.round(noise(1000, 50)), np.arange(1000) < 6)) == []


def test_other_shapes_are_not_examined():
    assert giveaways(Dataset(noise(30, 2, 2), np.arange(30) % 2)) == giveaways(Dataset(noise(30, 2))) == []


def test_fingerprints_in_saved_models_stay_valid():
    """The hash of a row is part of the model format. This is its definition, in plain integers."""

    def mixed(value):
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            value = (value ^ value >> shift) * factor % 2**64
        return value ^ value >> 31

    bits = [0x3F800000, 0xC0200000]  # 1 and -2.5
    factors = [mixed(place * 0x9E3779B97F4A7C15 % 2**64) | 1 for place in (1, 2)]
    total = sum((word ^ word >> 16) * factor for word, factor in zip(bits, factors, strict=True))
    slot = mixed((total + 1) % 2**64) % 8
    assert fingerprint(Dataset(np.array([[1, -2.5]]))).bits == bytes([0x80 >> slot])
    assert row_hashes(np.array([[1, -2.5]]), None).tolist() == [mixed((total + 1) % 2**64)]
