"""Lamella against the real DL4J. `make test-dl4j` runs this file; its name keeps it out of `make test`."""

import base64

import dl4j_java
import numpy as np
import pytest
from dl4j_exports import EXPORTS, save, trained
from dl4j_recordings import FAULTY_STEPS, TOLERANCE, Recording, add_arrays, check_recording

import lamella as lm

pytestmark = pytest.mark.parametrize("release", dl4j_java.RELEASES, scope="module")

CANNOT_RUN = {("1.0.0-beta6", "local-2d"), ("1.0.0-beta6", "zeros"), ("1.0.0-M2.1", "attention-learned")}


@pytest.fixture(scope="module")
def replayed(release, tmp_path_factory):
    """A folder of what Lamella wrote, which DL4J has opened, run and trained on, and DL4J's complaints."""
    folder = tmp_path_factory.mktemp("written")
    for name in EXPORTS:
        net, x, y = trained(name)
        save(net, folder / f"{name}.zip")
        if name.startswith("frames"):  # Each step holds a frame, channel by channel.
            x = [np.moveaxis(x[0], -1, 2).reshape(*x[0].shape[:2], -1)]
        add_arrays(folder / f"{name}.zip", x=x, y=y)
    return folder, dl4j_java.run(release, "replay", folder)


@pytest.mark.parametrize("name", EXPORTS)
def test_dl4j_runs_and_trains_on_what_lamella_writes(release, replayed, name):
    folder, complaints = replayed
    if (release, name) in CANNOT_RUN:
        pytest.skip("This release cannot run such a layer, even one of its own making.")
    assert not [line for line in complaints.splitlines() if line.startswith(f"{name}.zip")]
    recording, (net, _, _) = Recording(folder / f"{name}.zip"), trained(name)
    recording.check_answers(net, recording.before)
    if EXPORTS[name].trains and (release, name) not in FAULTY_STEPS:
        np.testing.assert_allclose(recording.train(net), recording.scores, **TOLERANCE)
        recording.check_answers(net, recording.after)


def test_lamella_follows_fresh_recordings(release, tmp_path):
    assert dl4j_java.run(release, "record", tmp_path) == ""
    fresh = sorted(tmp_path.iterdir())
    assert [path.name for path in fresh] == sorted(
        path.name for path in (dl4j_java.RECORDED / release).iterdir()
    )
    for path in fresh:
        check_recording(path, release)


def test_word_vectors_pass_both_ways(release, tmp_path):
    texts = ["Das Mädchen isst 3 Äpfel", "好吃 isn't bad", "the cat sat"] * 5
    words = lm.Word2Vec(size=12, min_count=1).fit(texts)
    documents = lm.Doc2Vec(size=12, min_count=1).fit(texts, ["two words", "b", "Ü"] * 5)
    for name in ("words.vec", "words.bin", "words.zip"):
        words.save(tmp_path / name)
    documents.save(tmp_path / "documents.zip")
    seen = {}
    for line in dl4j_java.run(release, "vectors", tmp_path).splitlines():
        source, word, is_label, *numbers = line.split()
        seen.setdefault(source, {})[base64.b64decode(word).decode(), is_label == "true"] = np.float32(numbers)
    expected = dict.fromkeys(["words.vec", "words.bin", "words.zip", "extended"], words)
    expected |= {"documents.zip": documents, "own.zip": lm.read_vectors(tmp_path / "own.zip")}
    for source, vectors in expected.items():
        parts = {False: vectors, True: getattr(vectors, "documents", ())}
        own = {(word, is_label): part[word] for is_label, part in parts.items() for word in part}
        assert seen[source].keys() == own.keys(), source
        for key, vector in own.items():
            np.testing.assert_allclose(seen[source][key], vector, rtol=1e-6, err_msg=source)
