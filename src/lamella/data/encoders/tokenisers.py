"""The ways from texts to numbers, as a model stores them. Each imports its work when it is called."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

import msgspec
import numpy as np

from lamella.data.store import Ragged, Scratch, Stored

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

    from lamella.data.text.grams import Index
    from lamella.data.text.texts import Texts

EDGE, GAP = "<s>", "…"
"""In a pair of words: a text's start or end, and any one word between the two. No word is spelled so."""

_Count = Annotated[int, msgspec.Meta(ge=1, le=1 << 40)]
_MOST_TERMS = 1 << 18
_FEWEST_TERMS = 2000
_MOST_WEIGHTS = 8_000_000


class Terms(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Terms, one on each line, the commonest first. `counts` has pairs: in so many texts, are the next so many."""

    lines: str = ""
    counts: tuple[tuple[_Count, _Count], ...] = ()

    def __post_init__(self) -> None:
        if self.size != (self.lines.count("\n") + 1 if self.lines else 0):
            raise ValueError("the counts of the terms do not fit their lines")

    @cached_property
    def size(self) -> int:
        """How many there are."""
        return sum(repeats for _, repeats in self.counts)

    def listed(self) -> list[str]:
        """In their order."""
        return self.lines.split("\n") if self.lines else []


class Vocabulary(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What so many `texts` of one column hold: `words`, `pairs` of those, and their `pieces` of 3 and 5 characters."""

    texts: _Count
    words: Terms
    pairs: Terms
    pieces: Terms

    @property
    def size(self) -> int:
        """How many terms there are."""
        return self.words.size + self.pairs.size + self.pieces.size


class Tokeniser(msgspec.Struct, frozen=True, dict=True):
    """One is made without a vocabulary, and `learned` gives it one."""

    sequence: ClassVar[bool] = True
    """Whether a text becomes a sequence of token numbers, and not a sparse row of weights."""

    @property
    def size(self) -> int:
        """How many numbers tokens may have. 0 until it has learned."""
        raise NotImplementedError

    def learned(self, texts: "Texts", outputs: int) -> Self:
        """With the vocabulary of these texts and no others, for a network with so many outputs."""
        return self

    def encode(self, texts: "Texts", scratch: Scratch) -> Stored:
        """What the network takes."""
        raise NotImplementedError

    def cut_short(self, texts: "Texts", x: Stored) -> int:
        """How many of the texts are longer than what the network reads of them, which is `x`."""
        return 0

    def summary(self) -> str:
        """What a text becomes, for people."""
        raise NotImplementedError


class Grams(Tokeniser, frozen=True, tag="grams", forbid_unknown_fields=True):
    """TF-IDF weights of the terms in each column's vocabulary."""

    sequence: ClassVar[bool] = False

    columns: tuple[Vocabulary, ...] = ()

    @property
    def size(self) -> int:
        return max(sum(column.size for column in self.columns), 1) if self.columns else 0

    @cached_property
    def indices(self) -> "list[Index]":
        """The vocabularies, ready for looking up."""
        from lamella.data.text.grams import Index

        return list(map(Index, self.columns))

    def learned(self, texts: "Texts", outputs: int) -> Self:
        from lamella.data.text.grams import learn

        most = min(max(_MOST_WEIGHTS // (outputs * len(texts.columns)), _FEWEST_TERMS), _MOST_TERMS)
        return type(self)(tuple(learn(prose, texts.rows, most) for prose in texts.columns))

    def encode(self, texts: "Texts", scratch: Scratch) -> Stored:
        from lamella.data.text.grams import encode

        return encode(self.indices, texts, scratch)

    def summary(self) -> str:
        words = sum(column.words.size for column in self.columns)
        return f"{words:,} words, and {self.size - words:,} pairs and pieces of words"


class Words(Tokeniser, frozen=True, tag="words", forbid_unknown_fields=True):
    """The numbers of a text's first `steps` words: from 1 for those on `lines`, and 0 for any other.

    most: how many numbers there may be. given: so many of the first words have vectors, and stay.
    """

    lines: str | None = None
    steps: _Count = 512
    most: _Count = 50_000
    given: Annotated[int, msgspec.Meta(ge=0)] = 0

    @property
    def size(self) -> int:
        return 0 if self.lines is None else len(self.numbers) + 1

    @cached_property
    def numbers(self) -> dict[str, int]:
        """By word."""
        return {word: at for at, word in enumerate((self.lines or "").split(), 1)}

    def learned(self, texts: "Texts", outputs: int) -> Self:
        from lamella.data.text.numbering import recurring_words

        words = dict.fromkeys([*list(self.numbers)[: self.given], *recurring_words(texts, self.most - 1)])
        return msgspec.structs.replace(self, lines="\n".join(list(words)[: self.most - 1]))

    def encode(self, texts: "Texts", scratch: Scratch) -> Stored:
        from lamella.data.text.numbering import word_numbers

        return word_numbers(texts, self.numbers, self.steps, scratch)

    def cut_short(self, texts: "Texts", x: Stored) -> int:
        counts = np.sum([prose.codes.counts(texts.rows) for prose in texts.columns], axis=0)
        return int(np.count_nonzero(counts > self.steps))

    def summary(self) -> str:
        return f"its first {self.steps:,} words in order, of {len(self.numbers):,} that are known"


class Subwords(Tokeniser, frozen=True, tag="subwords", forbid_unknown_fields=True):
    """A pretrained network's first `steps` token numbers. `json` is what the package tokenizers saves."""

    json: str
    steps: _Count

    @property
    def size(self) -> int:
        return int(self.tokenizer.get_vocab_size())

    @cached_property
    def tokenizer(self) -> "CompiledTokenizer":
        """The package's own object."""
        from lamella.data.text.numbering import subword_tokenizer

        return subword_tokenizer(self.json, self.steps)

    def encode(self, texts: "Texts", scratch: Scratch) -> Stored:
        from lamella.data.text.numbering import subword_numbers

        return subword_numbers(texts, self.tokenizer, self.steps, scratch)

    def cut_short(self, texts: "Texts", x: Stored) -> int:
        return int((x.lengths >= self.steps).sum()) if isinstance(x, Ragged) else 0

    def summary(self) -> str:
        return f"its first {self.steps:,} tokens, by the pretrained network's own tokeniser"


Tokens = Grams | Words | Subwords
