"""Texts as sequences of token numbers, for networks that begin with an Embedding."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np

from lamella.data.store import Array, Ragged, Scratch, spans
from lamella.data.text.grams import common_words
from lamella.data.text.texts import Texts
from lamella.data.text.words import ranges
from lamella.errors import ModelFileError

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_TEXTS_AT_ONCE = 4096
_MOST_CHARACTERS_A_TOKEN = 50


def recurring_words(texts: Texts, most: int) -> list[str]:
    """The commonest words that are in two texts or more. The others teach the network what an unknown word is."""
    found = Counter[str]()
    for prose in texts.columns:
        chosen, counts = common_words(prose, texts.rows, most)
        found.update({prose.words[at]: int(counts[at]) for at in chosen.tolist()})
    return [word for word, count in found.most_common(most) if count > 1]


def word_numbers(texts: Texts, numbers: Mapping[str, int], steps: int, scratch: Scratch) -> Ragged:
    """The first words of a row's columns, one after another. An unknown word is 0, and so is an empty text."""
    known = [np.array([numbers.get(word, 0) for word in prose.words], np.float32) for prose in texts.columns]
    parts = []
    for some in spans(len(texts), _TEXTS_AT_ONCE):
        rows, left, counts = texts.rows[some], np.full(some.stop - some.start, steps), []
        for prose in texts.columns:
            counts.append(np.minimum(prose.codes.counts(rows), left))
            left = left - counts[-1]
        lengths = np.maximum(steps - left, 1)
        values, starts = np.zeros(lengths.sum(), np.float32), np.cumsum(lengths) - lengths
        for prose, own, count in zip(texts.columns, known, counts, strict=True):
            values[ranges(starts, count)] = own[prose.codes.values[ranges(prose.codes.offsets[rows], count)]]
            starts += count
        parts.append((scratch.keep(values), lengths))
    return _joined(parts, scratch)


def subword_tokenizer(json: str, steps: int) -> "CompiledTokenizer":
    """One that cuts a text at so many tokens, and pads none."""
    from tokenizers import Tokenizer

    cut = {"max_length": steps, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
    try:
        parts = msgspec.json.decode(json, type=dict[str, msgspec.Raw])
        tokenizer = Tokenizer.from_str(
            msgspec.json.encode({**parts, "truncation": cut, "padding": None}).decode()
        )
    except Exception as error:  # The package raises nothing narrower.
        raise ModelFileError(f"The model's tokeniser is damaged: {error}") from None
    # Before its version 1, which transformers does not yet allow, the package had one class for both.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else cast("CompiledTokenizer", tokenizer)


def subword_numbers(texts: Texts, tokenizer: "CompiledTokenizer", steps: int, scratch: Scratch) -> Ragged:
    """The tokens of a row's columns as one text."""
    parts = []
    for some in spans(len(texts), _TEXTS_AT_ONCE):
        rows = zip(*(prose.texts(texts.rows[some]) for prose in texts.columns), strict=True)
        whole = [" ".join(row)[: steps * _MOST_CHARACTERS_A_TOKEN] for row in rows]
        numbers = [each.ids or [0] for each in tokenizer.encode_batch(whole)]
        values = np.fromiter(chain.from_iterable(numbers), np.float32)
        parts.append((scratch.keep(values), np.array(list(map(len, numbers)))))
    return _joined(parts, scratch)


def _joined(parts: list[tuple[Array, Array]], scratch: Scratch) -> Ragged:
    values, lengths = zip(*parts, strict=True)
    return Ragged.of(scratch.joined(values), np.concatenate(lengths))
