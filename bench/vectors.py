"""Word vectors beside gensim: learning them, their scores, and reading a file of them."""

import argparse
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from gensim.models import Doc2Vec, KeyedVectors, Word2Vec

import lamella as lm
from bench import markdown

CORPORA = ("brown", "gutenberg", "reuters", "movie_reviews", "abc")
FILES = {"binary": "vectors.bin", "text": "vectors.vec"}
SCORES = Path(__file__).resolve().parents[2] / "shared" / "data" / "vectors"
# Analogies are asked, and answered, among so many of the most frequent words.
ANALOGY_WORDS = 10_000


def write_corpus(corpora, path, share):
    """Five of NLTK's corpora as gensim wants them: a sentence on each line, in lower case, without punctuation."""
    lines = []
    for name in CORPORA:
        for file in sorted((corpora / name).rglob("*")):
            if file.is_file() and file.name not in ("README", "CONTENTS", "cats.txt", "stopwords"):
                text = file.read_text("latin-1").lower()
                sentences = re.split(r"[.!?]\s", re.sub(r"/\S+", "", text) if name == "brown" else text)
                lines += filter(None, (" ".join(re.findall("[a-z]+", sentence)) for sentence in sentences))
    lines = lines[:: round(1 / share)]
    path.write_text("\n".join(lines) + "\n")
    return sum(line.count(" ") + 1 for line in lines)


def timed(job):
    began = time.perf_counter()
    return job(), time.perf_counter() - began


def scores(words, vectors, folder):
    """By gensim's own evaluation, whoever learned the vectors."""
    keyed = KeyedVectors(vectors.shape[1])
    keyed.add_vectors(words, vectors)
    pairs = [keyed.evaluate_word_pairs(folder / name)[1][0] for name in ("wordsim353.tsv", "simlex999.txt")]
    return [*pairs, keyed.evaluate_word_analogies(folder / "questions-words.txt", ANALOGY_WORDS)[0]]


def contenders(method, path, options):
    """Each with its defaults. `corpus_file` is gensim's quickest way, and it splits the lines in C++."""
    own, peer = {"threads": options.threads}, {"workers": options.threads, "corpus_file": str(path)}
    own["seed"] = peer["seed"] = options.seed
    if method in ("skip-gram", "cbow"):
        cbow = method == "cbow"
        return lambda: lm.Word2Vec(cbow=cbow, **own).fit(path), lambda: Word2Vec(sg=not cbow, **peer).wv
    dm = method == "dm"
    return (
        lambda: lm.Doc2Vec(cbow=dm, epochs=5, **own).fit(path),
        lambda: Doc2Vec(dm=dm, dbow_words=not dm, epochs=5, **peer).wv,
    )


def learning(folder, options, methods):
    words = write_corpus(options.corpora, path := folder / "corpus.txt", options.share)
    print(f"{words:,} words, 5 epochs, {options.threads} threads")
    for method in methods:
        (own, seconds), (peer, theirs) = map(timed, contenders(method, path, options))
        ours = scores(own.words, own.vectors, options.scores)
        others = scores(peer.index_to_key, peer.vectors, options.scores)
        rates = [f"{5 * words / taken / 1e6:.2f}" for taken in (seconds, theirs)]
        paired = [
            markdown.goal(f"{a:.3f}, {b:.3f}", a >= b - 0.02) for a, b in zip(ours, others, strict=True)
        ]
        yield [
            method,
            *rates,
            markdown.goal(markdown.ratio(theirs / seconds), theirs >= 2 * seconds),
            *paired,
        ]


def reading(folder, options):
    random = np.random.default_rng(options.seed)
    numbers = random.standard_normal((options.words, options.size), np.float32).round(5)
    made = lm.WordVectors([f"word{number}" for number in range(options.words)], numbers)
    for name in (name for form, name in FILES.items() if form in options.only):
        made.save(path := folder / name)
        own, seconds = timed(lambda: lm.read_vectors(path, threads=options.threads))
        peer, theirs = timed(lambda: KeyedVectors.load_word2vec_format(path, binary=".bin" in name))  # noqa: B023
        assert own.words == peer.index_to_key and np.array_equal(own.vectors, peer.vectors)
        ratio = markdown.goal(markdown.ratio(theirs / seconds), theirs >= 2 * seconds)
        size = f"{path.stat().st_size / 1e6:,.0f} MB"
        yield [path.suffix, size, markdown.duration(seconds), markdown.duration(theirs), ratio]


def main():
    methods = ["skip-gram", "cbow", "dbow", "dm"]
    parser = argparse.ArgumentParser("python -m bench.vectors", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*methods, *FILES], default=[*methods, *FILES])
    parser.add_argument("--corpora", type=Path, help="the corpora folder of conda-forge's nltk_data")
    parser.add_argument("--scores", type=Path, default=SCORES, help="the folder of the three test sets")
    parser.add_argument("--share", type=float, default=1, help="of the sentences to learn from (1)")
    parser.add_argument("--words", type=int, default=1_000_000, help="in the files to read (1,000,000)")
    parser.add_argument("--size", type=int, default=100, help="of their vectors (100)")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if (methods := [method for method in methods if method in options.only]) and not options.corpora:
        parser.error("learning needs --corpora")
    with tempfile.TemporaryDirectory() as folder:
        if methods:
            header = [
                "Method",
                "Million words/s",
                "gensim's",
                "Ratio",
                "WordSim-353",
                "SimLex-999",
                "Analogies",
            ]
            print(markdown.table(header, learning(Path(folder), options, methods)))
        if FILES.keys() & options.only:
            print(
                markdown.table(["File", "Size", "Lamella", "gensim", "Ratio"], reading(Path(folder), options))
            )


if __name__ == "__main__":
    main()
