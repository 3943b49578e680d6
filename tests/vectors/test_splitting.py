"""A new string gives the words that the vectors have, before and after they are saved."""

import numpy as np
import pytest

import lamella as lm

LISTS = [
    ["The", "U.S.", "e-mail", ",", "the", "Cat", "don't", "."],
    ["我", "喜欢", "北京", "北京大学", "，", "น้ำ"],
]


def found(vectors, text, split=None):
    return [vectors.words[row] for row in vectors.encode([text], split)[0]]


def learned(corpus, kind=lm.Word2Vec, **settings):
    return kind(size=4, min_count=1, sample=0, **settings).fit(corpus)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The Cat, the U.S. e-mail.", ["The", "Cat", ",", "the", "U.S.", "e-mail", "."]),
        ("THE (E-mail) Cats DON’T", ["the", "e-mail", "don't"]),
        ("我喜欢北京大学，北京 น้ำน้ำ", ["我", "喜欢", "北京大学", "，", "北京", "น้ำ", "น้ำ"]),
        ("x\ud800Cat", ["Cat"]),
        (None, []),
        ("Cat, " * 60_000, ["Cat", ","] * 60_000),
    ],
    ids=range(6),
)
def test_strings_find_the_words_of_lists(text, words):
    assert found(learned(LISTS), text) == words


def test_a_string_is_inferred_as_its_list_is(tmp_path):
    (model := learned(LISTS, lm.Doc2Vec)).save(tmp_path / "d.zip")
    for vectors in (model, lm.read_vectors(tmp_path / "d.zip")):
        np.testing.assert_array_equal(vectors.infer("The Cat."), model.infer([["The", "Cat", "."]])[0])


@pytest.mark.parametrize("suffix", [".vec", ".bin", ".zip"])
@pytest.mark.parametrize(
    ("corpus", "split", "header", "words"),
    [
        (["The Cat , the cat"], "words", b"2 4\n", ["the", "cat"]),
        (["The Cat , the cat"], "spaces", b"5 04\n", ["The"]),
        ([["The", "Cat", ",", "the", "cat"]], "words", b"5 004\n", ["The", "Cat", ","]),
    ],
)
def test_every_format_keeps_the_split(corpus, split, header, words, suffix, tmp_path):
    (vectors := learned(corpus, split=split)).save(path := tmp_path / f"v{suffix}")
    assert found(vectors, "The Cat,") == found(lm.read_vectors(path), "The Cat,") == words
    assert suffix == ".zip" or path.read_bytes().startswith(header)


def test_another_program_s_capitals_are_not_lost_in_silence(tmp_path):
    (path := tmp_path / "v.vec").write_text("0002 2\nParis 1 2\nin 3 4\n")
    vectors = lm.read_vectors(path)
    with pytest.warns(lm.LamellaWarning, match="such as 'Paris'.*split = \"known\""):
        assert found(vectors, "In Paris") == ["in"]
    assert (found(vectors, "In Paris", "words"), found(vectors, ["Paris"])) == (["in"], ["Paris"])
    vectors.split = "known"
    assert found(vectors, "In Paris") == ["in", "Paris"]


def test_words_that_are_taken_for_texts_get_a_warning():
    model = learned(LISTS, lm.Doc2Vec)
    with pytest.warns(lm.LamellaWarning, match=r"use infer\(\[words\]\)\[0\]"):
        assert model.infer(["The", "Cat", "ran"]).shape == (3, 4)
    assert model.infer(["The Cat", "Cat", "the e-mail"]).shape == (3, 4)
