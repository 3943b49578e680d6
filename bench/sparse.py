"""Sparse input against scikit-learn's MLPClassifier, on TF-IDF features; then lazy tables against whole ones."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import lamella as lm
from bench import markdown
from bench.processes import ROOT
from lamella.sklearn import Classifier

TEXTS = ROOT.parent / "shared" / "data" / "text"
SETS = ("sms_spam", "trec", "sst2", "waimai_zh", "clothing")


def features(folder, name):
    """Training and test rows with their labels, as float32, on which the peer is faster."""
    train, own_test = pd.read_csv(folder / f"{name}.csv.gz").fillna(""), folder / f"{name}_test.csv.gz"
    if own_test.exists():
        test = pd.read_csv(own_test)
    else:
        train, test = train_test_split(train, test_size=0.2, random_state=0)
    spaced = train.text.str.contains(" ").mean() > 0.5
    terms = TfidfVectorizer(analyzer="word" if spaced else "char", dtype=np.float32).fit(train.text)
    return [(terms.transform(part.text), pd.Series(part.label).to_numpy(str)) for part in (train, test)]


def fitted(model, train, test):
    """The seconds that `fit` takes, and the accuracy."""
    began = time.perf_counter()
    model.fit(*train)
    return time.perf_counter() - began, model.score(*test)


def against_the_peer(options):
    """The peer stops early, which is its fastest setting that needs no tuning."""
    for name in options.sets:
        train, test = features(options.data, name)
        ours = [
            fitted(Classifier(random_state=seed, threads=options.threads), train, test) for seed in range(3)
        ]
        seconds, accuracy = np.median(ours, axis=0)
        with (
            threadpool_limits(options.threads),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            theirs, their_accuracy = fitted(MLPClassifier(early_stopping=True, random_state=0), train, test)
        shape = "{:,} × {:,}".format(*train[0].shape)
        ratio = f"{theirs / seconds:.0f}×"
        yield (
            name,
            shape,
            f"{seconds:.2f} s",
            f"{accuracy:.3f}",
            f"{theirs:.1f} s",
            f"{their_accuracy:.3f}",
            ratio,
        )


def by_vocabulary(options):
    """Batches of 64 texts of 50 words, drawn by Zipf's law, into vectors of 64 that are averaged."""
    random = np.random.default_rng(0)
    for words in (5_000, 50_000, 500_000):
        x = random.permutation(words)[(words ** random.random((6400, 50))).astype(int) - 1]
        y, times = random.integers(0, 2, len(x)), []
        for lazy, epochs in ((True, 20), (False, 1)):
            net = lm.Network(
                [lm.Embedding(words, 64, lazy=lazy), lm.GlobalAvgPool(), lm.Output()], threads=options.threads
            )
            net.fit(x, y, batch_size=64)
            began = time.perf_counter()
            net.fit(x, y, batch_size=64, epochs=epochs)
            times.append(f"{(time.perf_counter() - began) / epochs / 100 * 1e3:.2f} ms")
        yield f"{words:,}", *times


def by_rule(options):
    """Test accuracy after 10 epochs with vectors of 32, as the mean of three seeds."""
    readers = {
        "mean": [lm.GlobalAvgPool()],
        "convolution": [lm.Conv1D(32, 3, padding="same"), lm.GlobalMaxPool()],
    }
    for name in ("trec", "sst2"):
        parts = [pd.read_csv(options.data / f"{name}{part}.csv.gz") for part in ("", "_test")]
        words = [part.text.str.lower().str.findall(r"\w+|$") for part in parts]
        codes = {word: code for code, word in enumerate(words[0].explode().unique(), 1)}
        x, test = ([[codes.get(word, 0) for word in text] for text in own] for own in words)
        for reader, layers in readers.items():
            found = np.zeros((2, 3))
            for rule, seed in np.ndindex(found.shape):
                table = lm.Embedding(len(codes) + 1, 32, lazy=not rule)
                net = lm.Network([table, *layers, lm.Output()], seed=seed, threads=options.threads)
                net.fit(x, parts[0].label, epochs=10)
                found[rule, seed] = net.evaluate(test, parts[1].label).accuracy
            yield f"{name}, {reader}", *(f"{accuracy:.3f}" for accuracy in found.mean(axis=1))


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.sparse", description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=TEXTS, help="a folder of NAME.csv.gz with text and label"
    )
    parser.add_argument("--sets", nargs="*", default=SETS)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    heading = ["Set", "Training rows", "Lamella", "Accuracy", "MLPClassifier", "Its accuracy", "Ratio"]
    print(markdown.table(heading, list(against_the_peer(options))))
    print(markdown.table(["Words", "A step", "With `lazy=False`"], list(by_vocabulary(options))))
    print(markdown.table(["Texts", "Accuracy", "With `lazy=False`"], list(by_rule(options))))


if __name__ == "__main__":
    main()
