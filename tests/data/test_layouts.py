"""Folders as data sets are published: every kind of example is split and labelled alike."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from clips import counting, write
from PIL import Image

import lamella as lm
from lamella.data.options import Reading
from lamella.data.reading import learn
from lamella.data.sources.origin import locate
from lamella.errors import DataError

RANDOM = np.random.default_rng(0)
WRITERS = {
    ".png": lambda path: Image.fromarray(RANDOM.integers(0, 255, (8, 8), np.uint8)).save(path),
    ".csv": lambda path: pd.DataFrame(RANDOM.random((4, 2)), columns=["x", "y"]).to_csv(path, index=False),
    ".txt": lambda path: path.write_text(" ".join(RANDOM.choice(["it", "was", "good", "or", "bad"], 9))),
}
WRITERS[""] = WRITERS[".txt"]


def laid_out(root, suffix, counts):
    """`*` stands for the classes a and b."""
    for folders, count in counts.items():
        for folder in {folders.replace("*", name) for name in "ab"}:
            (root / folder).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                WRITERS[suffix](root / folder / f"{number}{suffix}")
    return root


def read(root):
    train, test = learn(locate(root), Reading())
    return Counter(train.y.tolist()), test and Counter(test.y.tolist()), " ".join(train.notices)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("counts", "tested", "said"),
    [
        ({"train/*": 3, "val/*": 2}, 2, ""),
        ({"train/*": 3, "dev/*": 2}, 2, ""),
        ({"data/Training/*": 3, "data/Testing/*": 2}, 2, ""),
        ({"*": 3, "test/*": 2}, 2, ""),
        ({"data/*": 3}, 0, ""),
        ({"train/*": 3, "val/*": 2, "test/*": 1}, 1, "Left out val/"),
        ({"train/*": 3, "valid/*": 2, "test/unknown": 1}, 2, "Left out test/"),
        ({"train/*": 3, "test/*": 2, "extra_train/*": 1, "hard_test/*": 1}, 2, "Left out extra_train/"),
        ({"train/*": 3, "val/*": 2, "holdout": 1}, 2, "Left out holdout/"),
        ({"train/*": 3, "test": 2}, 0, "Left out test/"),
        ({"*": 3, "again/*": 3}, 0, "Left out again/"),
        ({"*/train": 2, "*/test": 1}, 0, "To keep that split"),
    ],
)
def test_the_sets_and_their_classes(tmp_path, suffix, counts, tested, said):
    train, test, notices = read(laid_out(tmp_path, suffix, counts))
    assert (train, test) == ({"a": 3, "b": 3}, {"a": tested, "b": tested} if tested else None)
    assert said in notices and bool(notices) == bool(said)


def test_sequences_of_trains_and_buses_are_classes(tmp_path):
    train, test, _ = read(laid_out(tmp_path, ".csv", {"train/ann": 2, "bus/ann": 3}))
    assert (train, test) == ({"train": 2, "bus": 3}, None)


def test_sequences_of_rest_and_training_are_classes(tmp_path):
    counts = {"rest/ann": 1, "training/ann": 2, "stress_test/ann": 3}
    assert read(laid_out(tmp_path, ".csv", counts))[:2] == (
        {"rest": 1, "training": 2, "stress_test": 3},
        None,
    )


def test_sequences_of_one_class_may_lie_in_folders_of_people(tmp_path):
    network = lm.workflows.train(laid_out(tmp_path / "old", ".csv", {"*": 6}), epochs=1).network
    new = laid_out(tmp_path / "new", ".csv", {"a/ann": 1, "a/bob": 2})
    assert lm.workflows.open_for(network, new, targets=True).y.tolist() == ["a"] * 3


@pytest.mark.parametrize("suffix", [".png", ".csv", ".txt"])
def test_further_training_leaves_the_test_set_alone(tmp_path, suffix):
    root = laid_out(tmp_path / "data", suffix, {"train/*": 6, "val/*": 2})
    first = lm.workflows.train(root, epochs=1).network
    assert " on 4 examples" in str(lm.workflows.train(root, epochs=1, start_from=first))


def test_a_model_of_files_names_them_and_takes_a_frame(tmp_path):
    root = laid_out(tmp_path, ".csv", {"*": 2})
    net = lm.Network([lm.LSTM(2), lm.Output()])
    net.fit(lm.read_sequences(root), epochs=1)
    files = [root / name / f"{number}.csv" for name in "ab" for number in range(2)]
    expected = np.concatenate([net.output(pd.read_csv(file)) for file in files])
    for sources in ([root], files, [root / "a", root / "b"], [[root / "a", root / "b"]]):
        answers = lm.workflows.predict(net, *sources)
        assert answers["file"].tolist() == list(map(str, files))
        assert answers["p(a)"] == pytest.approx(expected[:, 0], abs=1e-5)
    for source in (root / "a", pd.read_csv(files[0])):
        with pytest.raises(DataError, match="There are no labels in"):
            lm.workflows.evaluate(net, source)


def test_lines_of_text_may_end_in_a_return(tmp_path):
    rows = {"text": ["it was very good", "it was very bad"] * 5, "label": ["a", "b"] * 5}
    net = lm.workflows.train(rows, kinds={"text": "text"}, epochs=1).network
    (tmp_path / "new.txt").write_bytes(b"good\rbad\r")
    assert lm.workflows.predict(net, tmp_path / "new.txt", keep="text")["text"].tolist() == ["good", "bad"]


@pytest.mark.parametrize(
    ("lines", "labels"),
    [
        ('"1","a"\n"2","b"\n"3","c"', ["a", "b", "c"]),
        ("9,b\n10,c\n8,a", ["a", "b", "c"]),
        ("0.0 a\n0.04 b\n0.08 c", ["a", "b", "c"]),
        ("0.0,1.5\n0.04,0.25\n0.08,3.5", [1.5, 0.25, 3.5]),
        ("1,5\n12,25\n30,5", [1.5, 12.25, 30.5]),
        ("2 cars\n2 cars\n3 cars", ["2 cars", "2 cars", "3 cars"]),
    ],
)
def test_what_stands_before_a_frames_label(tmp_path, lines, labels):
    write(tmp_path / "0.mp4", counting(3))
    (tmp_path / "0.txt").write_text(lines)
    assert lm.read_videos(tmp_path).y.tolist() == [labels]
