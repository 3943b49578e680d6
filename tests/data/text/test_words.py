import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lamella.data.text.words import split


def words(texts, **options):
    found, counts = split(pa.array(texts, pa.string()), **options)
    rest = iter(found.to_pylist())
    return [[next(rest) for _ in range(count)] for count in counts]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FREE entry, reply now!!", ["free", "entry", ",", "reply", "now", "!", "!"]),
        ("It’s 'fine'", ["it's", "'", "fine", "'"]),
        ("“so” – so", ['"', "so", '"', "-", "so"]),
        ("Cafe\u0301 ＣＡＦÉ", ["café", "café"]),
        ("很好吃，wifi快", ["很", "好", "吃", ",", "wifi", "快"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
        ("good😀😀 ❤\ufe0f", ["good", "😀", "😀", "❤\ufe0f"]),
        ("a\tb\r\nc\x1ed\0e\xa0f", list("abcdef")),
        ("\u0301", []),
    ],
)
def test_words_of_any_script(text, expected):
    assert words(["before", text, None, "", "after"]) == [["before"], expected, [], [], ["after"]]


def test_options():
    assert words(["New_York, 很 好吃!"], lower=False, punctuation=False, characters=False) == [
        ["New_York", "很", "好吃"]
    ]
    assert words([]) == []


@given(st.lists(st.text("abÉ1_ '.-\n")))
def test_latin_text_is_split_as_a_regular_expression_does(texts):
    assert words(texts) == [re.findall(r"\w+(?:'\w+)*|\S", text.lower()) for text in texts]
