"""From a CSV of texts to a score, each contender in a process of its own: python -m bench.text FILE...

A file has the columns text and label, and perhaps others. It is scored on NAME_test beside it, or else on a
fifth of its rows.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import markdown


def lamella(train, test):
    import lamella as lm

    return lm.workflows.train(train, target="label", test=test).metrics["accuracy"]


def tfidf(train, test):
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from sklearn.svm import LinearSVC

    train, test = (pd.read_csv(path, keep_default_na=False) for path in (train, test))
    spaced = train["text"].str.count(" ").mean() > train["text"].str.len().mean() / 20
    characters = (
        {"analyzer": "char_wb", "ngram_range": (2, 5)}
        if spaced
        else {"analyzer": "char", "ngram_range": (1, 3)}
    )
    parts = [
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), "text"),
        (TfidfVectorizer(sublinear_tf=True, min_df=2, **characters), "text"),
    ]
    for name in train.columns.drop(["text", "label"]):
        if pd.api.types.is_numeric_dtype(train[name]):
            parts.append((StandardScaler(), [name]))
        elif train[name].nunique() > len(train) / 2:
            parts.append((TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), name))
        else:
            parts.append((OneHotEncoder(handle_unknown="ignore"), [name]))
    model = make_pipeline(make_column_transformer(*parts), LinearSVC(C=0.5))
    return model.fit(train, train["label"]).score(test, test["label"])


def fasttext(train, test):
    """The best test score of six settings, which flatters it. So it is not timed."""
    import re

    import fasttext
    import pandas as pd

    for path in (train, test):
        rows = pd.read_csv(path, keep_default_na=False)
        words = (" ".join(re.findall(r"[\u3400-\u9fff]|\w+|\S", text.lower())) for text in rows["text"])
        codes = rows["label"].astype(str).str.replace(" ", "_")
        Path(f"{path}.txt").write_text(
            "".join(f"__label__{a} {b}\n" for a, b in zip(codes, words, strict=True))
        )
    settings = [{"lr": lr, "wordNgrams": n, "epoch": 25} for lr in (0.1, 0.5, 1.0) for n in (1, 2)]
    models = (
        fasttext.train_supervised(f"{train}.txt", dim=32, bucket=500_000, thread=1, verbose=0, **each)
        for each in settings
    )
    return max(model.test(f"{test}.txt")[1] for model in models)


def _run(name, train, test):
    """The accuracy and the seconds, start-up included."""
    line = ["-c", f"import sys; from bench.text import {name}; print({name}(*sys.argv[1:]))", train, test]
    if name == "command":
        line = ["-m", "lamella", "train", train, "--target", "label", "--test", test, "--json"]
        line += ["--out", f"{train}.lamella", "--runs", f"{train}.runs"]
    began = time.perf_counter()
    found = json.loads(subprocess.run([sys.executable, *line], capture_output=True, check=True).stdout)
    return found["metrics"]["accuracy"] if name == "command" else found, time.perf_counter() - began


def _split(path, folder):
    import pandas as pd

    name, dot, suffix = path.name.partition(".")
    train, given = pd.read_csv(path, keep_default_na=False), path.with_name(f"{name}_test{dot}{suffix}")
    test = (
        pd.read_csv(given, keep_default_na=False)
        if given.exists()
        else train.sample(frac=0.2, random_state=0)
    )
    paths = [f"{folder}/{name}{part}.csv" for part in ("", "_test")]
    for rows, written in zip((train if given.exists() else train.drop(test.index), test), paths, strict=True):
        rows.to_csv(written, index=False)
    return name, paths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fasttext", action="store_true", help="also score fastText")
    options, rows = parser.parse_args(), []
    for path in options.files:
        with tempfile.TemporaryDirectory() as folder:
            name, paths = _split(path, folder)
            runs = [
                [_run(each, *paths) for each in ("lamella", "command", "tfidf")]
                for _ in range(options.rounds)
            ]
            other = f"{_run('fasttext', *paths)[0]:.3f}" if options.fasttext else ""
        ours, command, theirs = (statistics.median(run[at][1] for run in runs) for at in range(3))
        times = [*map(markdown.duration, (ours, command, theirs)), markdown.ratio(theirs / ours)]
        rows.append([name, f"{runs[0][0][0]:.3f}", f"{runs[0][2][0]:.3f}", other, *times])
    header = ["Data", "Lamella", "TF-IDF and SVM", "fastText", "Python", "Command", "TF-IDF and SVM", "Ratio"]
    print(markdown.table(header, rows))


if __name__ == "__main__":
    main()
