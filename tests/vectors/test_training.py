"""What the vectors learn, against theory and against the formulas in NumPy."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import lamella as lm
from lamella.engines.native import _core
from lamella.vectors import training
from lamella.vectors.settings import Settings

TOPICS, EACH = 6, 20
each_method = pytest.mark.parametrize("cbow", [False, True], ids=["skip-gram", "cbow"])


def topical(count, length=12, seed=0):
    """Texts that each draw their words from one topic, in turn."""
    words = np.random.default_rng(seed).integers(EACH, size=(count, length)).tolist()
    return [" ".join(f"t{text % TOPICS}w{word}" for word in row) for text, row in enumerate(words)]


@pytest.fixture
def all_shards(monkeypatch):
    """A small corpus gets as many as a large one."""
    monkeypatch.setattr(training, "_FEWEST_ROUNDS", 1)
    monkeypatch.setattr(training, "_FEWEST_IN_AN_EPOCH", 1)


@each_method
@pytest.mark.parametrize("isa", list(_core.tables))
def test_the_words_of_a_topic_end_up_together(isa, cbow, all_shards, monkeypatch):
    monkeypatch.setenv("LAMELLA_ISA", isa)
    vectors = lm.Word2Vec(20, cbow=cbow, sample=0.003, window=9, negative=7, epochs=2).fit(topical(2600))
    for word in vectors:
        assert {other[:2] for other, _ in vectors.nearest(word, EACH - 1)} == {word[:2]}


@pytest.mark.parametrize("negative", [2, 5, 8])
@pytest.mark.parametrize("shards", [1, 16])
def test_skip_gram_reaches_the_optimum_that_theory_gives(negative, shards, all_shards, monkeypatch):
    """There, a product is the log of how often a pair is seen over how often it is drawn (Levy and Goldberg)."""
    monkeypatch.setattr(training, "_MOST_SHARDS", shards)
    random, kept = np.random.default_rng(0), []
    chances = random.uniform(1, 6, (6, 6)) * np.arange(1, 7)
    pairs = np.column_stack(np.divmod(random.choice(36, 40_000, p=chances.ravel() / chances.sum()), 6))
    train = training.train
    monkeypatch.setattr(training, "train", lambda *given: kept.append(train(*given)) or kept[0])
    learner = lm.Word2Vec(16, negative=negative, sample=0, lr=0.02, epochs=8)
    order = list(map(int, learner.fit(pairs.astype(str).tolist()).words))
    seen = np.zeros((6, 6))
    np.add.at(seen, tuple(pairs.T), 1)
    seen = (seen + seen.T)[np.ix_(order, order)]
    noise = seen.sum(0) ** 0.75 / (seen.sum(0) ** 0.75).sum()
    drawn = negative * (seen.sum(1, keepdims=True) - seen) * noise  # A draw of the right word is passed over.
    np.testing.assert_allclose(kept[0].vectors @ kept[0].outputs.T, np.log(seen / drawn), atol=0.1)


@each_method
@pytest.mark.parametrize("isa", list(_core.tables))
def test_inference_follows_the_formula(isa, cbow, monkeypatch):
    """With a window of 1 and noise of one word, nothing is left to chance."""
    monkeypatch.setenv("LAMELLA_ISA", isa)
    weights = training.Weights(
        Settings(19, window=1, negative=3, cbow=cbow, lr=0.3, sample=0), np.ones(4, int)
    )
    weights.vectors[:], weights.outputs[:] = np.random.default_rng(0).normal(0, 0.4, (2, 4, 19))
    text, vector = [0, 1, 3, 2, 1], np.zeros(19)
    for rate in (0.3, 0.15):
        for at, word in enumerate(text):
            around = [*text[max(at - 1, 0) : at], *text[at + 1 : at + 2]] if cbow else []
            mean = np.mean([vector, *weights.vectors[around]], axis=0)
            outputs = weights.outputs[[word] if word == 3 else [word, 3, 3, 3]]
            vector += rate * (np.eye(len(outputs))[0] - 1 / (1 + np.exp(-outputs @ mean))) @ outputs
    codes = np.int32([*np.add(text, 1), 0])
    found = training.infer(weights, codes, np.arange(-1, 4), np.int32([3]), 2, 1)
    np.testing.assert_allclose(found, [vector], atol=1e-5)


@each_method
@pytest.mark.parametrize("kind", [lm.Word2Vec, lm.Doc2Vec])
def test_a_seed_gives_the_same_file_on_any_threads(kind, cbow, all_shards, tmp_path):
    def stored(threads, seed=0):
        kind(10, cbow=cbow, epochs=2, threads=threads, seed=seed).fit(texts).save(tmp_path / "v.zip")
        return (tmp_path / "v.zip").read_bytes()

    texts = topical(350, 100)
    assert stored(1) == stored(2) == stored(5) == stored(16) != stored(1, seed=1)


def test_no_context_reaches_into_the_next_text():
    """A word that is always alone keeps the vector that it starts with, whatever the rate."""
    first, second = (lm.Word2Vec(4, sample=0, lr=lr).fit(["a b c", "alone"] * 900) for lr in (0.01, 0.05))
    assert [np.array_equal(first[word], second[word]) for word in ("a", "c", "alone")] == [False, False, True]


def test_frequent_words_are_kept_by_word2vec_s_rule():
    weights = training.Weights(Settings(sample=0.01), np.array([640, 350, 10]))
    rows, chances = weights.words(np.array([-1, 2, 0])).T
    assert rows[1:].tolist() == [2, 0]
    np.testing.assert_allclose(chances / 2**31, [0, 1, (8 + 1) / 64], atol=1e-6)


@each_method
def test_documents_old_and_new_lie_by_their_topics(cbow, all_shards, tmp_path):
    texts, new = topical(300, 60), topical(30, 60, seed=1)
    found = lm.Doc2Vec(16, cbow=cbow, sample=0, epochs=10).fit(texts)
    inferred = found.infer(new, threads=2)
    for vectors in (found.documents.vectors, inferred):
        topics = [{int(label[4:]) % TOPICS for label, _ in found.documents.nearest(v, 3)} for v in vectors]
        assert topics == [{number % TOPICS} for number in range(len(vectors))]
    np.testing.assert_array_equal(found.infer(new[7], threads=1), inferred[7])
    assert not found.infer(["", "nothing known"]).any() and found.infer([]).shape == (0, 16)
    found.save(tmp_path / "d.zip")
    opened = lm.read_vectors(tmp_path / "d.zip")
    assert (opened.words, opened.documents.words) == (found.words, found.documents.words)
    np.testing.assert_array_equal(opened.documents.vectors, found.documents.vectors)
    np.testing.assert_array_equal(opened.infer(new), inferred)


def test_labels_that_are_words_survive_the_zip(tmp_path):
    labels = ["t0w1", "DOC_t0w1", "two words", "t3w3", "é", "5"]
    found = lm.Doc2Vec(8, sample=0).fit(topical(120), labels * 20)
    found.save(path := tmp_path / "d.zip")
    opened = lm.read_vectors(path)
    assert opened.documents.words == labels
    assert opened.documents.nearest(opened.infer("t3w1 t3w2 t3w7 t3w9"), 1)[0][0] == "t3w3"
    np.testing.assert_array_equal(opened["t0w1"], found["t0w1"])
    with pytest.raises(lm.SpecError, match="end the name in .zip"):
        found.save(tmp_path / "d.vec")
    with zipfile.ZipFile(path) as ours, zipfile.ZipFile(tmp_path / "dl4j.zip", "w") as theirs:
        for name in set(ours.namelist()) - {"lamella.json"}:
            theirs.writestr(name, ours.read(name))
    with pytest.raises(lm.DataError, match="trained by DL4J"):
        lm.read_vectors(tmp_path / "dl4j.zip").infer("t0w1")


def test_progress_and_an_interruption():
    seen = []
    lm.Word2Vec(4, epochs=2).fit(topical(100), progress=seen.append)
    assert seen == [("reading", 1200, None), ("training", 1200, 2400), ("training", 2400, 2400)]

    def interrupt(progress):
        if progress.stage == "training":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lm.Word2Vec(4, epochs=100_000).fit(topical(100), progress=interrupt)


def test_a_rate_that_diverges_is_an_error():
    with pytest.raises(lm.DivergenceError, match="Lower --lr"):
        lm.Word2Vec(8, lr=1, window=20, sample=0).fit(topical(200, 50))


def test_the_largest_settings_fit_the_kernels():
    for cbow in (False, True):
        learner = lm.Doc2Vec(1, window=1000, negative=1, min_count=1, epochs=1, sample=0, lr=1e-4, cbow=cbow)
        found = learner.fit([[f"w{number}" for number in range(2500)], *[[f"x{n}"] for n in range(2500)]])
        assert found.documents["DOC_0"].any() and found.infer([found.words[:2500]]).any()
        learner = lm.Doc2Vec(4096, negative=100, min_count=1, epochs=2, sample=0, cbow=cbow)
        assert learner.fit(["a b c d"]).infer("a b").any()


def test_a_small_corpus_gets_the_epochs_that_its_documents_need(shared_data, tmp_path):
    """After 10 epochs, the rarest of the six labels is the nearest to every question."""
    frame = pd.read_csv(shared_data / "text" / "trec.csv.gz")
    lm.Doc2Vec().fit(frame.text[:500], frame.label[:500]).save(tmp_path / "d.zip")
    model = lm.read_vectors(tmp_path / "d.zip")
    inferred = model.infer(frame.text[-400:])
    found = [model.documents.nearest(vector, 1)[0][0] if vector.any() else "" for vector in inferred]
    assert (frame.label[-400:] == found).mean() > 0.35
