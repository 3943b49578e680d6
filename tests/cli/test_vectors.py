"""`lamella vectors`."""

from pathlib import Path

import numpy as np
import pytest

import lamella as lm
from lamella.vectors import training

TEXTS = [f"the {animal} {verb} today" for animal in ("cat", "dog") for verb in ("sat", "ran")] * 6


@pytest.fixture(autouse=True)
def files(lamella):
    Path("a.txt").write_text("\n".join(TEXTS[:10]))
    Path("b.txt").write_text("\n".join(TEXTS[10:]))
    Path("v.vec").write_text("man 1 0 0\nwoman 0 2 0\nking 3 0 4\nqueen 0 3 4\n=cmd 0 0 1\n")


@pytest.mark.parametrize("suffix", [".vec", ".bin", ".zip"])
def test_it_gives_what_python_does(suffix, lamella):
    flags = "--size 6 --window 2 --negative 3 --min-count 2 --epochs 3 --cbow --seed 4 --threads 2 --sample 0"
    said = lamella(f"vectors a.txt b.txt --out out{suffix} {flags}").out
    assert said == f"Saved out{suffix}: 6 words, of size 6.\n"
    settings = {"window": 2, "negative": 3, "min_count": 2, "epochs": 3, "cbow": True, "seed": 4, "sample": 0}
    expected = lm.Word2Vec(6, **settings).fit(TEXTS).vectors
    np.testing.assert_array_equal(lm.read_vectors(f"out{suffix}").vectors, expected)
    np.testing.assert_array_equal(
        lm.workflows.vectors("a.txt", "b.txt", size=6, **settings).vectors, expected
    )


def test_questions_a_plot_and_another_format(lamella):
    found = lamella(
        "vectors --load v.vec --nearest king --analogy man,king,woman --top 1 --plot p.html --out v.bin"
    )
    assert found.out == "query,word,cosine\nking,'=cmd,0.8000\nking - man + woman,queen,0.9242\n"
    assert '"queen"' in Path("p.html").read_text() and len(lm.read_vectors("v.bin")) == 5


def test_documents_of_a_table(lamella, write):
    write("t.csv", {"name": [f"row {row}" for row in range(24)], "text": TEXTS})
    assert "6 words and 24 documents" in lamella("vectors t.csv --documents --labels name --out d.zip").out
    assert lamella("vectors --load d.zip --nearest", "row 3").column("word")[0].startswith("row ")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.txt", "--out FILE"),
        ("v.vec --nearest king", "use --load FILE"),
        ("--out x.vec", "Give either a corpus"),
        ("a.txt --out a.txt", "would replace the input"),
        ("a.txt --out b.txt", "holds no vectors"),
        ("a.txt --out x.csv", "End the name in .vec"),
        ("a.txt --out absent/x.vec", "Cannot write"),
        ("a.txt --out x.vec --documents", "end the name in .zip"),
        ("a.txt --out x.vec --labels id", "--labels does not apply without --documents"),
        ("a.txt --out x.vec --min-count 99", "lower --min-count"),
        ("--load v.vec --size 5", "--size does not apply"),
        ("--load v.vec --nearest prince", "no vector for 'prince'"),
        ("--load v.vec --analogy man,king", "three words"),
    ],
)
def test_mistakes_cost_nothing(line, message, lamella):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in lamella(f"vectors {line}", status=2).said
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("line", "offered", "remedy"),
    [
        ("t.csv --size 1", "Name it, as in --column a", "--column a"),
        ("a.txt --size 1 --min-count 99", "lower --min-count", "--min-count 2"),
        ("a.txt --size 4096", "or lower --size", "--size 8"),
        ("long.txt --size 8 --window 20 --sample 0 --lr 1", "Lower --lr", "--lr 0.02"),
        ("--load huge.vec", "with --limit N", "--limit 5"),
    ],
)
def test_the_flag_that_a_message_offers_works(line, offered, remedy, lamella, write, monkeypatch):
    monkeypatch.setattr(training, "memory_size", lambda: 100_000)
    write("t.csv", {"a": TEXTS, "b": TEXTS})
    Path("long.txt").write_text(" ".join(TEXTS * 100))
    Path("huge.vec").write_text("90000000 3\n" + Path("v.vec").read_text())
    assert offered in lamella(f"vectors {line} --out x.vec", status=2).said
    lamella(f"vectors {line.partition(remedy.split()[0])[0]} {remedy} --out x.vec")
    assert len(lm.read_vectors("x.vec")) >= 4
