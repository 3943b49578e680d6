"""Texts as TF-IDF weights of their words, their pairs of words, and the pieces of their words."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.encoders.tokenisers import EDGE, GAP, Terms, Vocabulary
from lamella.data.sparse import Sparse
from lamella.data.store import Array, Scratch
from lamella.data.text.texts import Prose, Runs, Texts
from lamella.data.text.words import code_points, ranges, substrings
from lamella.errors import ModelFileError
from lamella.resources import in_order

_PIECE_SIZES = np.array([3, 5])
_LONGEST_WORD = 100
_MOST_WORDS_READ = 20_000_000
_ROW_BITS = 13  # A portion has fewer rows than these can number.


def common_words(prose: Prose, rows: Array, most: int) -> tuple[Array, Array]:
    """The positions of the words that are in the most texts, and in how many each of the column's words is."""
    counts, width = np.zeros(len(prose.words), np.int64), max(len(prose.words), 1)
    for some in prose.portions(rows):
        codes, sizes = prose.codes.gathered(rows[some])
        np.add.at(counts, _tallied(np.repeat(np.arange(len(sizes)), sizes) * width + codes)[0] % width, 1)
    # Ties go by spelling, so that nothing depends on the rows that were held out.
    fit = [at for at in np.flatnonzero(counts).tolist() if len(prose.words[at]) <= _LONGEST_WORD]
    spelled = np.array(sorted(fit, key=prose.words.__getitem__), np.intp)
    return spelled[_commonest(counts[spelled], 1, most)], counts


def learn(prose: Prose, rows: Array, most: int) -> Vocabulary:
    """Up to `most` terms of each kind. A pair or a piece must occur twice."""
    rows = rows[:: int(prose.codes.counts(rows).sum()) // _MOST_WORDS_READ + 1]
    chosen, counts = common_words(prose, rows, most)
    words, counts = [prose.words[at] for at in chosen.tolist()], counts[chosen]
    known = np.full(len(prose.words), -1, np.int32)
    known[chosen] = np.arange(len(chosen))
    pairs, pieces = (
        _learn_pairs(prose, rows, known, words, most),
        _learn_pieces(words, counts, len(rows), most),
    )
    return Vocabulary(len(rows), _terms(words, counts), pairs, pieces)


def _learn_pairs(prose: Prose, rows: Array, known: Array, words: list[str], most: int) -> Terms:
    found = []
    for some in prose.portions(rows):
        codes, sizes = prose.codes.gathered(rows[some])
        keys, owners = _pairs(known[codes], sizes, len(words))
        found.append(_tallied(keys << _ROW_BITS | owners)[0] >> _ROW_BITS)
    keys, counts = _tallied(np.concatenate(found))
    chosen = _commonest(counts, 2, most)
    first, second = np.divmod(keys[chosen] >> 1, len(words) + 1)
    names, between = arrow.strings([*words, EDGE]), arrow.strings([" ", f" {GAP} "])
    left, right, middle = (
        strings.take(arrow.from_numpy(at))
        for strings, at in ((names, first), (names, second), (between, keys[chosen] & 1))
    )
    return _terms(pc.binary_join_element_wise(left, right, middle).to_pylist(), counts[chosen])


def _learn_pieces(words: list[str], word_counts: Array, texts: int, most: int) -> Terms:
    """A piece is taken to be in as many texts as the words that hold it are, which spares a pass over them."""
    points, starts, ends, sizes = _pieces(words)
    _, firsts, of_piece = np.unique(_hashes(points, starts, ends), return_index=True, return_inverse=True)
    counts = np.bincount(of_piece, np.repeat(word_counts, sizes)).astype(np.int64)
    chosen = _commonest(counts, 2, most)
    spelled = substrings(points, starts[firsts[chosen]], ends[firsts[chosen]])
    return _terms(spelled.to_pylist(), np.minimum(counts[chosen], texts))


def _commonest(counts: Array, least: int, most: int) -> Array:
    enough = np.flatnonzero(counts >= least)
    return enough[np.argsort(-counts[enough], kind="stable")[:most]]


def _terms(names: Sequence[str], counts: Array) -> Terms:
    values, repeats = _tallied(counts)
    return Terms("\n".join(names), tuple(zip(values[::-1].tolist(), repeats[::-1].tolist(), strict=True)))


def _tallied(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and how often each occurs."""
    keys = np.sort(keys)
    last = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=last[:-1])
    ends = np.flatnonzero(last)
    return keys[ends], np.diff(ends, prepend=-1)


def _pair_keys(first: Array, second: Array, gapped: Array | int, edge: int) -> Array:
    return np.asarray((first.astype(np.int64) * (edge + 1) + second) * 2 + gapped)


def _pairs(words: Array, sizes: Array, edge: int) -> tuple[Array, Array]:
    """A key and a row for each two known words that are neighbours, or have one between them.

    A text's start and end count as the word `edge`, since a question's first word, say, tells much.
    """
    line = np.insert(words, np.append(0, np.cumsum(sizes)), edge)
    owners, known = np.repeat(np.arange(len(sizes)), sizes + 1), line >= 0
    near = np.flatnonzero(known[:-1] & known[1:])
    far = np.flatnonzero(known[:-2] & known[2:] & (line[1:-1] != edge))
    keys = _pair_keys(line[near], line[near + 1], 0, edge), _pair_keys(line[far], line[far + 2], 1, edge)
    return np.concatenate(keys), np.concatenate([owners[near], owners[far]])


def _pieces(words: Sequence[str]) -> tuple[Array, Array, Array, Array]:
    """Code points, where each piece of a word with its two spaces starts and ends, and how many each word has."""
    points = code_points(" ".join(["", *words, ""]))
    spaces = np.flatnonzero(points == ord(" "))[: len(words) + 1]
    lengths = np.diff(spaces)[:, None] - 1
    counts = np.where(lengths > 1, np.maximum(lengths + 3 - _PIECE_SIZES, 0), 0)
    starts = ranges(np.repeat(spaces[:-1], len(_PIECE_SIZES)), counts.ravel())
    return (
        points,
        starts,
        starts + np.repeat(np.tile(_PIECE_SIZES, len(words)), counts.ravel()),
        counts.sum(1),
    )


def _hashes(points: Array, starts: Array, ends: Array) -> Array:
    hashes = (ends - starts).astype(np.uint64)
    for step in range(_PIECE_SIZES[-1]):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + points[np.minimum(starts + step, ends - 1)]
    return hashes


class _Keys(NamedTuple):
    """Sorted keys, and the term that each stands for."""

    keys: Array
    terms: Array

    @classmethod
    def of(cls, keys: Array, first: int) -> "_Keys":
        order = np.argsort(keys)
        # A last key that nothing has keeps every search within bounds.
        return cls(
            np.append(keys[order], keys.dtype.type(np.iinfo(keys.dtype).max)), np.append(order + first, -1)
        )

    def find(self, keys: Array) -> Array:
        """The terms, or -1."""
        order, terms = np.argsort(keys), np.empty(len(keys), np.int32)  # A search in order is the quicker.
        places = np.searchsorted(self.keys, wanted := keys[order])
        terms[order] = np.where(self.keys[places] == wanted, self.terms[places], -1)
        return terms


class Index:
    """A vocabulary in the form in which terms are looked up. They are numbered words first, then pairs, then pieces."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        words, pairs, pieces = kinds = vocabulary.words, vocabulary.pairs, vocabulary.pieces
        self.size = vocabulary.size
        self._starts = np.cumsum([0, words.size, pairs.size], dtype=np.uint32)
        self._words = {word: at for at, word in enumerate(words.listed())}
        self._pairs = _Keys.of(_keys_of_pairs(pairs.listed(), words.listed()), words.size)
        points = code_points(f"\n{pieces.lines}\n")
        breaks = np.flatnonzero(points == ord("\n"))[: pieces.size + 1]
        self._pieces = _Keys.of(_hashes(points, breaks[:-1] + 1, breaks[1:]), words.size + pairs.size)
        counts, repeats = np.array([run for kind in kinds for run in kind.counts], int).reshape(-1, 2).T
        rarity = np.log((vocabulary.texts + 1) / (counts.clip(max=vocabulary.texts) + 1)) + 1
        self.rarity = np.repeat(rarity.astype(np.float32), repeats)

    def of_words(self, prose: Prose, rows: Array) -> tuple[Array, Runs]:
        """For each of a column's words that these rows have: its own term or -1, and the terms of its pieces."""
        used = prose.used(rows)
        spelled = [prose.words[at] for at in used.tolist()]
        known = np.full(len(prose.words), -1, np.int32)
        known[used] = [self._words.get(word, -1) for word in spelled]
        *pieces, sizes = _pieces(spelled)
        terms = self._pieces.find(_hashes(*pieces))
        return known, Runs.of(
            terms[terms >= 0], np.bincount(np.repeat(used, sizes)[terms >= 0], None, len(known))
        )

    def weighed(self, codes: Array, sizes: Array, known: Array, pieces: Runs) -> tuple[Array, Array, Array]:
        """Each row's terms in order, their weights, and how many it has. Each kind's weights have one length."""
        bits = self.size.bit_length()
        narrow = np.uint32 if len(sizes) << bits < 1 << 32 else np.uint64  # Sorting takes most of the time.
        firsts: Array = (np.arange(len(sizes) + 1) << bits).astype(narrow)
        words, owners = known[codes], np.repeat(firsts[:-1], sizes)
        keys, of_pair = _pairs(words, sizes, len(self._words))
        pairs, (parts, counts) = self._pairs.find(keys), pieces.gathered(codes)
        found = (owners + words)[words >= 0], (firsts[of_pair] + pairs)[pairs >= 0]
        keys, counts = _tallied(
            np.concatenate(
                [*found, np.repeat(owners, counts) | parts.view(np.uint32)], dtype=narrow, casting="unsafe"
            )
        )
        terms = (keys & narrow((1 << bits) - 1)).astype(np.int32)
        weights = (1 + np.log(counts, dtype=np.float32)) * self.rarity.take(terms)
        edges = np.searchsorted(keys, np.append((firsts[:-1, None] + self._starts).ravel(), firsts[-1]))
        lengths = np.diff(edges)
        if len(weights):
            squares = np.add.reduceat(weights * weights, edges[:-1][lengths > 0])
            weights /= np.repeat(np.sqrt(squares * len(self._starts)), lengths[lengths > 0])
        return terms, weights, lengths.reshape(len(sizes), -1).sum(axis=1)


def _keys_of_pairs(pairs: list[str], words: list[str]) -> Array:
    parts = pc.split_pattern(arrow.strings(pairs, ""), " ")
    codes = pc.index_in(parts.flatten(), arrow.strings([*words, EDGE, GAP]))
    if codes.null_count:
        raise ModelFileError("The model's vocabulary is damaged: a pair has a word that it does not list.")
    codes, offsets = arrow.view(codes, np.int32), arrow.view(parts.offsets, np.int32)
    return _pair_keys(codes[offsets[:-1]], codes[offsets[1:] - 1], np.diff(offsets) > 2, len(words))


def encode(indices: Sequence[Index], texts: Texts, scratch: Scratch) -> Sparse:
    """(rows, terms) weights: one column's terms after another's."""
    columns = list(zip(indices, texts.columns, strict=True))
    looked_up = [index.of_words(prose, texts.rows) for index, prose in columns]
    firsts = np.cumsum([0, *(index.size for index in indices)]).tolist()

    def encoded(rows: Array) -> tuple[Array, Array, Array]:
        parts = [
            index.weighed(*prose.codes.gathered(rows), *found)
            for (index, prose), found in zip(columns, looked_up, strict=True)
        ]
        return parts[0] if len(parts) == 1 else _side_by_side(parts, firsts)

    tasks = [partial(encoded, texts.rows[some]) for some in texts.main.portions(texts.rows)]
    parts = [
        list(map(scratch.keep, part)) for part in in_order(tasks, texts.workers if len(tasks) > 1 else 0)
    ]
    terms, weights, counts = (scratch.joined(part) for part in zip(*parts, strict=True))
    return Sparse.of(terms, weights, counts, max(firsts[-1], 1))


def _side_by_side(parts: list[tuple[Array, Array, Array]], firsts: list[int]) -> tuple[Array, Array, Array]:
    sizes = np.stack([counts for _, _, counts in parts])
    starts = np.cumsum(sizes).reshape(sizes.shape) - sizes
    order = ranges(starts.T.ravel(), sizes.T.ravel())
    terms = np.concatenate([own + first for (own, _, _), first in zip(parts, firsts, strict=False)])
    weights = np.concatenate([own for _, own, _ in parts]) / np.float32(len(parts) ** 0.5)
    return terms[order], weights[order], sizes.sum(axis=0)
