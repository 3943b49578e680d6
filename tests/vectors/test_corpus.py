"""A corpus is the same wherever it comes from."""

import gzip
import tempfile
import zipfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lamella as lm
from lamella.vectors import texts

TEXTS = ["The cat sat, on the mat.", "A café's cat", "the dog sat on a log", "Dog and cat: 2 friends"] * 3
WORDS = [text.lower().replace(",", "").replace(".", "").replace(":", "").split() for text in TEXTS]
LINES = "\n".join(TEXTS) + "\n"
FRAME = {"id": [f"r{row}" for row in range(12)], "review": TEXTS, "stars": [1, 5] * 6}


def written(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def halves():
    written("c/.hidden", "no words"), written("c/README.md", "no words")
    return [written("c/a/1.txt", "\n".join(TEXTS[:5])), written("c/b", "\n".join(TEXTS[5:]))]


def zipped():
    with zipfile.ZipFile("c.zip", "w") as archive:
        for name in halves():
            archive.write(name)
    return "c.zip"


SOURCES = {
    "list": lambda: TEXTS,
    "generator": lambda: iter(TEXTS),
    "both kinds": lambda: [*TEXTS[:3], *WORDS[3:7], *TEXTS[7:]],
    "array": lambda: np.array(TEXTS),
    "series": lambda: pd.Series(TEXTS),
    "Polars lists": lambda: pl.Series(WORDS),
    "tagged": lambda: [TaggedDocument(text, ["a", "b"]) for text in WORDS],
    "arrow": lambda: pa.array(TEXTS),
    "file": lambda: written("c.txt", LINES),
    "path": lambda: Path(written("c.txt", LINES.strip())),
    "Windows": lambda: written("c.txt", LINES.replace("\n", "\r\n").encode("utf-8-sig")),
    "UTF-16": lambda: written("c.txt", LINES.encode("utf-16")),
    "gzip": lambda: written("c.gz", gzip.compress(LINES.encode())),
    "files": halves,
    "paths, lazily": lambda: map(Path, halves()),
    "old Mac": lambda: written("c.txt", LINES.replace("\n", "\r")),
    "folder": lambda: halves() and "c",
    "zip": zipped,
    "csv": lambda: written("c.csv", pd.DataFrame(FRAME).to_csv(index=False)),
    "parquet": lambda: written("c.parquet", pd.DataFrame(FRAME).to_parquet()),
    "pandas": lambda: pd.DataFrame(FRAME),
    "polars": lambda: pl.DataFrame(FRAME),
    "columns": lambda: FRAME,
    "records": lambda: pd.DataFrame(FRAME).to_dict("records"),
}


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learned(corpus, kind=lm.Word2Vec, split="words", **options):
    return kind(size=4, min_count=1, sample=0, epochs=1, split=split).fit(corpus, **options)


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_vectors(source, monkeypatch):
    expected = learned(WORDS)
    counts = Counter(word for text in WORDS for word in text).most_common()
    assert list(zip(expected.words, expected.counts, strict=True)) == counts
    for batch in (1 << 18, 20):  # The second cuts within lines, words and letters.
        monkeypatch.setattr(texts, "_BATCH", batch)
        found = learned(SOURCES[source]())
        assert found.words == expected.words
        np.testing.assert_array_equal(found.vectors, expected.vectors)


def test_splitting():
    corpus = ["New_York,  NYC\t好吃", " x y "]
    assert learned(corpus).words == ["new_york", "nyc", "好", "吃", "x", "y"]
    assert learned(corpus, split="spaces").words == ["New_York,", "NYC", "好吃", "x", "y"]


def test_what_a_document_is(monkeypatch):
    monkeypatch.setattr(texts, "_BATCH", 20)
    names = halves()
    assert learned("c", lm.Doc2Vec).documents.words == ["a/1.txt", "b"]
    assert learned(names, lm.Doc2Vec).documents.words == names
    lines = learned(written("c.txt", f"{TEXTS[0]}\n\n{TEXTS[2]}\n"), lm.Doc2Vec).documents
    assert (lines.words, lines.vectors.any(axis=1).tolist()) == (
        ["DOC_0", "DOC_1", "DOC_2"],
        [True, False, True],
    )
    written("c/caf\udce9.txt", TEXTS[1])
    learned("c", lm.Doc2Vec).save("d.zip")
    assert lm.read_vectors("d.zip").documents.words[2] == r"caf\udce9.txt"
    assert learned(SOURCES["csv"](), lm.Doc2Vec, labels="id").documents.words == FRAME["id"]
    assert learned(FRAME, lm.Doc2Vec, labels="stars").documents.words == ["1", "5"]
    assert learned(TEXTS, lm.Doc2Vec, labels=np.array(FRAME["stars"])).documents.words == ["1", "5"]


def test_what_is_not_plain_text_is_skipped_with_a_warning():
    halves(), written("c/photo.jpg", b"\xff\xd8\0\0"), written("c/index.csv", "file,size\nb,3\n")
    with pytest.warns(lm.LamellaWarning, match="Skipped 2 files .*c/index.csv, c/photo.jpg"):
        assert learned("c").words == learned(WORDS).words


def test_encodings():
    with pytest.warns(lm.LamellaWarning, match="Windows-1252"):
        assert "café's" in learned(written("c.txt", LINES.encode("cp1252")))
    assert learned(written("c.txt", "кот спит".encode("cp1251")), encoding="cp1251").words == ["кот", "спит"]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: learned("absent.txt"), "no such file"),
        (lambda: learned([written("c.txt", LINES), "absent.txt"]), "no such file"),
        (lambda: learned(written("c.txt", "")), "has no words"),
        (lambda: learned([]), "has no words"),
        (lambda: lm.Word2Vec(min_count=20).fit(TEXTS), "lower --min-count"),
        (lambda: learned(WORDS[0]), "No text of the corpus has two words"),
        (lambda: learned([TEXTS[0], 7]), r"Text 1 \(from 0\) is 7"),
        (lambda: learned([[1, 2]]), "must be a string"),
        (lambda: learned(None), "Expected a list of texts"),
        (lambda: learned(written("c.bin", b"\0\1\2")), "is not plain text"),
        (lambda: learned(written("c.txt", "é ".encode() * 300_000 + b"\xff")), "is not plain text"),
        (lambda: learned(FRAME | {"reply": TEXTS}), "'review', 'reply'. Name it, as in --column review"),
        (lambda: learned(FRAME, column="reviw"), "Did you mean 'review'"),
        (lambda: learned(TEXTS, column="review"), "is not a table"),
        (lambda: learned([SOURCES["csv"](), written("c.txt", LINES)]), "c.csv is a table"),
        (lambda: learned(TEXTS, lm.Doc2Vec, labels="id"), "is not a table"),
        (lambda: learned(TEXTS, lm.Doc2Vec, labels=["a"]), "1 label for 12 documents"),
        (lambda: learned(TEXTS, lm.Doc2Vec, labels=["a", None] * 6), r"Document 1 \(from 0\) has no label"),
        (lambda: learned(TEXTS, lm.Doc2Vec, labels=[["a", "b"]] * 12), "has 2 labels"),
        (lambda: learned(TEXTS, lm.Doc2Vec, labels=dict(enumerate(TEXTS))), "a label for each document"),
        (lambda: learned(TEXTS, lm.Doc2Vec, labels=set(range(12))), "a label for each document"),
        (lambda: learned([TaggedDocument(WORDS[0], ["a"]), *WORDS], lm.Doc2Vec), "1 label for 13 documents"),
        (lambda: lm.Word2Vec(TEXTS), r"Word2Vec\(size=100\).fit\(corpus\)"),
        (lambda: lm.Word2Vec(vector_size=50), "Use size="),
        (lambda: lm.Word2Vec(windw=3), "Did you mean 'window'"),
        (lambda: lm.Doc2Vec(size=10**9), "Doc2Vec's size cannot be"),
        (lambda: lm.Word2Vec(window=1001), "window cannot be"),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(lm.LamellaError, match=message):
        attempt()


def test_a_temporary_folder_that_cannot_be_written_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    with pytest.raises(lm.FileError, match="Set TMPDIR"):
        learned(TEXTS)


class TaggedDocument(NamedTuple):
    words: list
    tags: list


@pytest.mark.parametrize(
    "labels",
    [
        [["a"], [7]] * 6,
        [("a",), (7,)] * 6,
        np.array([["a"], ["7"]] * 6),
        np.array([b"a", b"7"] * 6),
        pd.Series([["a"], ["7"]] * 6),
        pl.Series([["a"], ["7"]] * 6),
        pa.array([["a"], ["7"]] * 6),
    ],
)
def test_a_label_may_be_wrapped(labels):
    expected = learned(WORDS, lm.Doc2Vec, labels=["a", "7"] * 6).documents
    tagged = map(TaggedDocument, WORDS, labels)
    for found in (learned(WORDS, lm.Doc2Vec, labels=labels), learned(tagged, lm.Doc2Vec)):
        assert found.documents.words == ["a", "7"]
        np.testing.assert_array_equal(found.documents.vectors, expected.vectors)


def test_a_key_of_several_parts_is_one_label():
    assert learned(TEXTS, lm.Doc2Vec, labels=[("a", 1)] * 12).documents.words == ["('a', 1)"]


@pytest.mark.parametrize("gap", [pd.NA, pd.NaT, np.float32("nan"), pa.scalar(None), [], [None]])
def test_what_is_missing_is_no_label(gap):
    with pytest.raises(lm.DataError, match=r"Document 1 \(from 0\) has no label"):
        learned(TEXTS, lm.Doc2Vec, labels=["a", gap] * 6)


def test_sentences_that_are_taken_for_words_get_a_warning():
    with pytest.warns(lm.LamellaWarning, match="words are whole sentences"):
        learned([(text, "good") for text in TEXTS], lm.Doc2Vec)
    assert learned([["New York", "is", "big"]]).words[0] == "New York"


@pytest.mark.parametrize(("labels", "column"), [("id", "review"), ("id", None), (0, 1)])
def test_a_column_of_lists_matters_only_if_it_is_read(labels, column):
    frame, learner = pd.DataFrame({**FRAME, "tokens": WORDS}), lm.Doc2Vec(size=2, min_count=1, epochs=1)
    assert learner.fit(frame, labels, column=column).documents.words == FRAME["id"]
    with pytest.raises(lm.errors.DataError, match=r"'tokens' holds lists.*a column\.$"):
        learner.fit(frame, labels, column=3)


@pytest.mark.parametrize("header", [True, False])
def test_the_header_can_be_settled(tmp_path, header):
    (path := tmp_path / "t.csv").write_text("first;one\nred;cat\nblue;dog\n")
    with pytest.raises(lm.errors.DataError, match="--header"):
        lm.workflows.vectors(path, column=1, documents=True)
    found = lm.workflows.vectors(path, column=1, documents=True, header=header, delimiter=";", min_count=1)
    assert set(found.words) == {"cat", "dog", *([] if header else ["one"])}
