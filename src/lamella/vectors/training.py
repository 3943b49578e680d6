"""word2vec's training, on any number of threads with the same result.

The corpus is cut into short stretches, which each epoch takes in a new order. In a round, up to 16 shards each learn
from one stretch, on copies of the rows that it needs, and the copies are then merged. How many shards there are goes
by the corpus alone; threads only share them out. native/kernels/word_vectors.h has the loops.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lamella.data.store import Array, spans
from lamella.engines.native.assembly import Executable, assemble
from lamella.engines.native.division import Division
from lamella.engines.native.layout import LINE, address_of, allocate, round_up
from lamella.engines.native.machine import instruction_set
from lamella.engines.native.plan import START, STEP, Call, Job
from lamella.engines.native.schedule import Stage
from lamella.errors import DivergenceError, SpecError
from lamella.resources import memory_size, thread_count
from lamella.vectors.corpus import END, Corpus
from lamella.vectors.progress import Progress, Report
from lamella.vectors.settings import Settings

_STRETCH, _POOL, _MOST_SHARDS = 2048, 512, 16
# Shards see each other's work only between rounds, so a small corpus gets fewer of them.
_FEWEST_ROUNDS, _FEWEST_IN_AN_EPOCH = 400, 8
_NOISE_POWER = 0.75
_ALWAYS = 2**31 - 1
# The most frequent words meet all others, so they show a divergence.
_LARGEST_WEIGHT, _ROWS_WATCHED = 1e4, 1000


class Weights:
    """The table that the kernels work on: the words' vectors, their output weights, zeros, and documents' vectors.

    Args:
        counts: (words,) how often each word occurs in the corpus of training.
    """

    def __init__(self, settings: Settings, counts: Array, documents: int = 0) -> None:
        self.settings, self.counts, self.stride = settings, counts, round_up(settings.size, LINE)
        words, rows = len(counts), 2 * len(counts) + 1 + documents
        if (needed := 6 * rows * self.stride) > memory_size():
            raise SpecError(
                f"{words + documents:,} vectors of size {settings.size} need {needed / 1e9:,.1f} GB to train, and "
                f"this computer has {memory_size() / 1e9:,.1f} GB. Raise --min-count (min_count=), or lower "
                "--size (size=)."
            )
        self.table = allocate(rows * self.stride).reshape(rows, self.stride)
        self.vectors, self.outputs, _, self.documents = np.split(
            self.table[:, : settings.size], [words, 2 * words, 2 * words + 1]
        )

    def words(self, rows: Array) -> Array:
        """For each code, whose word has a row or else -1, that row and its chance of being kept, in 31 bits."""
        chance = np.ones(len(rows))
        if self.settings.sample:
            rarity = self.settings.sample * self.counts.sum(dtype=float) / np.maximum(self.counts[rows], 1)
            chance = np.minimum(np.sqrt(rarity) + rarity, 1)
        return np.column_stack([np.maximum(rows, 0), chance * _ALWAYS * (rows >= 0)]).astype(np.int32)

    def noise(self, offset: float) -> Array:
        """Each word about as often as it is to be drawn. `offset`, from 0 to 1, decides how that is rounded."""
        ends = np.cumsum(np.maximum(self.counts, 1) ** _NOISE_POWER)
        ends = (ends * (max(16 * len(ends), 1 << 16) / ends[-1]) + offset).astype(np.int64)
        return np.repeat(np.arange(len(ends), dtype=np.int32), np.diff(ends, prepend=0))

    def arguments(self, noise: Array, key: int) -> dict[str, Any]:
        """What training and inference both tell their kernels."""
        named = {name: getattr(self.settings, name) for name in ("window", "negative", "cbow")}
        table = {"table": address_of(self.table), "stride": self.stride, "vocabulary": len(self.counts)}
        return named | table | {"noise": address_of(noise), "noise_size": len(noise), "key": key}


def train(
    corpus: Corpus,
    codes: Array,
    labels: Array | None,
    settings: Settings,
    threads: int | None,
    report: Report,
) -> Weights:
    """Learn vectors for the words of these `codes`, and for documents if each text has one among `labels`."""
    weights = Weights(settings, corpus.counts[codes], 0 if labels is None else int(labels.max()) + 1)
    random = np.random.default_rng(settings.seed)
    for some in spans(len(codes), 4096):
        block = weights.vectors[some]
        block[:] = (2 * random.random(block.shape, np.float32) - 1) / settings.size
    rows = np.full(len(corpus.words), -1)
    rows[codes] = np.arange(len(codes))
    trainer = _Trainer(corpus, weights, weights.words(rows), labels, thread_count(threads))
    for epoch in range(settings.epochs):
        for share in trainer.epoch(epoch, random):
            report(Progress("training", round((epoch + share) * corpus.size), settings.epochs * corpus.size))
        if not np.abs(weights.table[:_ROWS_WATCHED]).max() < _LARGEST_WEIGHT:
            raise DivergenceError(
                f"The vectors grew without bound in epoch {epoch + 1}. Lower --lr (lr=) from {settings.lr:g}."
            )
    return weights


class _Trainer:
    """The shards' memory, and the rounds of an epoch."""

    def __init__(
        self, corpus: Corpus, weights: Weights, words: Array, labels: Array | None, threads: int
    ) -> None:
        self.codes, self.weights, self.words, self.labels = corpus.codes, weights, words, labels
        settings, self.stretches = weights.settings, -(-len(corpus.codes) // _STRETCH)
        fitting = min(
            self.stretches * settings.epochs // _FEWEST_ROUNDS, self.stretches // _FEWEST_IN_AN_EPOCH
        )
        self.shards = _power_of_two(min(fitting, _MOST_SHARDS))
        self.threads = min(threads, self.shards)
        self.parts = _power_of_two(2 * self.threads - 1)
        self.capacity = 1 + 3 * _STRETCH + _POOL
        self.rows = np.zeros((self.shards, self.capacity), np.int32)
        self.copies = allocate(self.rows.size * weights.stride).reshape(*self.rows.shape, -1)
        self.chains = np.zeros((self.parts, self.rows.size + 1, 2), np.int32)
        self.firsts = allocate(len(weights.table), np.int32)
        self.first_texts = None if labels is None else _first_texts(corpus.codes)

    def epoch(self, epoch: int, random: np.random.Generator) -> Iterator[float]:
        """Train, and give the share of the epoch that is done about ten times a second."""
        weights, settings, rounds = self.weights, self.weights.settings, -(-self.stretches // self.shards)
        order = np.full(rounds * self.shards, -1, np.int32)
        order[: self.stretches] = random.permutation(self.stretches)
        noise = weights.noise(random.random())
        learn = Call(
            "learn_stretch",
            **weights.arguments(noise, int(random.integers(1 << 32))),
            codes=address_of(self.codes),
            length=len(self.codes),
            order=address_of(order),
            turn=STEP * self.shards + START,
            stretch=_STRETCH,
            words=address_of(self.words),
            labels=None if self.labels is None else address_of(self.labels),
            first_texts=None if self.first_texts is None else address_of(self.first_texts),
            first_rate=settings.lr * (1 - epoch / settings.epochs),
            rate_per_turn=-settings.lr / settings.epochs / self.stretches,
            rows=_of_task(self.rows),
            copies=_of_task(self.copies),
        )
        merge = Call(
            "merge_copies",
            rows=address_of(self.rows),
            copies=address_of(self.copies),
            shards=self.shards,
            capacity=self.capacity,
            part=START,
            parts=self.parts,
            firsts=address_of(self.firsts),
            room=_of_task(self.chains),
            table=address_of(weights.table),
            stride=weights.stride,
        )
        jobs = [Job([learn], range(self.shards)), Job([merge], range(self.parts))]
        for done in _run(jobs, rounds, self.threads):
            yield done / rounds


def infer(
    weights: Weights, codes: Array, rows: Array, noise: Array, epochs: int, threads: int | None
) -> Array:
    """(texts, size) vectors for texts as a corpus holds them. `rows` has each code's row, or -1."""
    bounds = np.concatenate([[0], np.flatnonzero(codes == END) + 1]).astype(np.int32)
    texts, words, settings = len(bounds) - 1, weights.words(rows), weights.settings
    vectors = allocate(texts * weights.stride).reshape(texts, weights.stride)
    call = Call(
        "infer_document",
        **weights.arguments(noise, settings.seed),
        codes=address_of(codes),
        bounds=_of_task(bounds),
        words=address_of(words),
        epoch=STEP,
        first_rate=settings.lr,
        rate_per_epoch=-settings.lr / epochs,
        vector=_of_task(vectors),
    )
    for _ in _run([Job([call], range(texts), -(-texts // 64))], epochs, thread_count(threads)):
        pass
    return vectors[:, : settings.size]


def _run(jobs: list[Job], steps: int, threads: int) -> Iterator[int]:
    """Take steps, each of one job after another, and give their count whenever the engine is back."""
    stages = [Stage([job], cost=np.inf) for job in jobs]
    program = Executable(assemble(stages, [], Division(1, 1, 1, True), instruction_set(), threads), None)
    done = 0
    while done < steps:
        done += program.run([], 1, steps - done, 0, 0, done)
        yield done


def _of_task(array: Array) -> Any:
    """The address of the row that has the number of the job's item."""
    return START * array.strides[0] + address_of(array)


def _first_texts(codes: Array) -> Array:
    """For each stretch, how many texts end before it."""
    ends = [
        np.add.reduceat(codes[some] == END, np.arange(0, some.stop - some.start, _STRETCH), dtype=np.int32)
        for some in spans(len(codes), 512 * _STRETCH)
    ]
    return np.cumsum(np.concatenate([[0], *ends]), dtype=np.int32)


def _power_of_two(most: int) -> int:
    return 1 << max(most, 1).bit_length() - 1
