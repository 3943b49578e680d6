"""The terms of texts and their weights, against a plain loop."""

import math
from collections import Counter

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reviews import reviews

from lamella.data import arrow
from lamella.data.encoders.tokenisers import Grams, Terms, Words
from lamella.data.store import Scratch
from lamella.data.text.texts import Texts

TEXTS = st.lists(
    st.lists(st.sampled_from(["a", "be", "sea", "seas", "déjà", "好", "!"]), max_size=8).map(" ".join),
    min_size=1,
    max_size=12,
)


def held(*columns, workers=0):
    return Texts.of([[arrow.strings(texts, "")] for texts in columns], Scratch(), workers)


def terms_of(text):
    words = text.split()
    line = ["<s>", *words, "<s>"]
    pairs = [f"{line[at]} {line[at + 1]}" for at in range(len(line) - 1)]
    pairs += [f"{line[at]} … {line[at + 2]}" for at in range(len(line) - 2)]
    spaced = [f" {word} " for word in words if len(word) > 1]
    return (
        words,
        pairs,
        [word[at : at + n] for word in spaced for n in (3, 5) for at in range(len(word) - n + 1)],
    )


def counts_of(terms):
    return dict(
        zip(terms.listed(), [count for count, repeats in terms.counts for _ in range(repeats)], strict=True)
    )


@settings(max_examples=60)
@given(TEXTS, TEXTS)
def test_the_vocabulary_and_the_weights_follow_their_definition(train, new):
    tokens = Grams().learned(held(train), 2)
    (own,) = tokens.columns
    words, pairs = (Counter(term for text in train for term in set(terms_of(text)[kind])) for kind in (0, 1))
    pieces = Counter(piece for word in words.elements() for piece in terms_of(word)[2])
    assert counts_of(own.words) == words
    assert counts_of(own.pairs) == {pair: count for pair, count in pairs.items() if count > 1}
    assert counts_of(own.pieces) == {
        piece: min(count, len(train)) for piece, count in pieces.items() if count > 1
    }
    for text, row in zip(new, tokens.encode(held(new), Scratch()).toarray(), strict=True):
        expected = []
        for terms, found in zip(
            (own.words, own.pairs, own.pieces), map(Counter, terms_of(text)), strict=True
        ):
            weights = [
                found[term] and (1 + math.log(found[term])) * (1 + math.log((len(train) + 1) / (count + 1)))
                for term, count in counts_of(terms).items()
            ]
            expected += [weight / (math.hypot(*weights) or 1) / math.sqrt(3) for weight in weights]
        np.testing.assert_allclose(row, expected or [0], atol=1e-6)


def test_many_texts_are_encoded_as_each_is_alone():
    texts = [*reviews(6000)["text"], "lovely " * 50_000]
    tokens = Grams().learned(held(texts), 2)
    together = tokens.encode(held(texts, workers=2), Scratch())
    for row in (0, 2999, 5999, 6000):
        alone = tokens.encode(held(texts[row : row + 1]), Scratch())
        assert np.array_equal(together[row : row + 1].toarray(), alone.toarray())


def test_columns_lie_side_by_side():
    first, second = reviews(30)["text"], ["", *reviews(29, seed=1)["text"]]
    both = Grams().learned(held(first, second), 2).encode(held(first, second), Scratch()).toarray()
    each = [Grams().learned(held(one), 2).encode(held(one), Scratch()).toarray() for one in (first, second)]
    np.testing.assert_allclose(both, np.hstack(each) / math.sqrt(2), atol=1e-6)


def test_many_classes_get_fewer_terms():
    texts = [" ".join(f"w{number}" for number in range(start, start + 50)) for start in range(0, 5000, 25)]
    assert Grams().learned(held(texts), 2).columns[0].words.size == 5025
    assert Grams().learned(held(texts), 4000).columns[0].words.size == 2000


def test_words_are_numbered_in_order():
    tokens = Words(steps=4).learned(held(["b a b", "B a", "b c"]), 2)
    assert tokens.numbers == {"b": 1, "a": 2}
    x = tokens.encode(held(["a c b", "", "b b"], ["", "", "a a a"]), Scratch())
    assert (x.load().tolist(), x.lengths.tolist()) == ([[2, 0, 1, 0], [0, 0, 0, 0], [1, 1, 2, 2]], [3, 1, 4])


def test_counts_that_do_not_fit_their_terms_are_refused():
    with pytest.raises(msgspec.ValidationError, match="do not fit"):
        msgspec.convert({"lines": "a\nb", "counts": [[1, 3]]}, Terms)
