"""Which columns and folders are text, and what is learned from which rows."""

import numpy as np
import pytest
from reviews import reviews, with_price, write, write_folder

import lamella as lm
from lamella.data.text.evidence import words_tell
from lamella.errors import DataError

RANDOM = np.random.default_rng(0)
NAMES = [f"{a}son, Mr. {b}o {c}a" for a in "ABCDEFGH" for b in "JKLMN" for c in "PQRST"]


def prose_of(**columns):
    return lm.read_table(
        {"size": RANDOM.random(200), **columns, "label": reviews()["label"]}
    ).schema.prose_names


@pytest.mark.parametrize(
    ("values", "is_text"),
    [
        (reviews()["text"], True),
        ([text.upper() for text in reviews()["text"]], True),
        (reviews(50)["text"] * 4, True),
        ([*reviews(30)["text"], *[None] * 170], True),
        (["".join(RANDOM.choice(list("很好吃味道足量大慢冷"), 12)) + "1" for _ in range(200)], True),
        (["".join(RANDOM.choice(list("อาหรยมกบ"), 20)) for _ in range(200)], True),
        (NAMES, False),
        ([f"{number} High Street, Leeds, LS{number % 9} 4AB" for number in range(200)], False),
        ([f"https://example.org/some/long/path/{number}" for number in range(200)], False),
        (["I agree with the statement", "I do not agree with it"] * 100, False),
    ],
    ids=["prose", "capitals", "copies", "rare", "Chinese", "Thai", "names", "addresses", "links", "answers"],
)
def test_prose_is_told_by_its_values(values, is_text):
    assert prose_of(c7=values) == (("c7",) if is_text else ())


def test_titles_are_text_beside_prose_and_names_are_not():
    titles = [" ".join(text.split()[:3]) for text in reviews(seed=1)["text"]]
    assert prose_of(title=titles, name=NAMES, body=reviews()["text"]) == ("title", "body")


def test_names_are_text_when_told_or_when_there_is_nothing_else():
    columns = {"name": NAMES, "size": RANDOM.random(200), "label": reviews()["label"]}
    assert "--kind name=text" in lm.read_table(columns).notices[0]
    assert lm.read_table(columns, kinds={"name": "text"}).input_names == ("columns", "text")
    assert lm.read_table(columns, drop="size").schema.lone_text == "name"


def test_an_autoencoder_leaves_text_out():
    data = lm.read_table(with_price(), task="autoencode", kinds={"text": "text"})
    assert (data.texts, data.shape[1]) == (None, 3)


def test_a_split_learns_from_its_training_part_alone():
    columns = reviews()
    columns["text"] = [f"{text} only{number} only{number}" for number, text in enumerate(columns["text"])]
    data = lm.read_table(columns)
    for train, test in (data.split(), next(data.folds())):
        alone = lm.read_table({"text": train.texts.load()[:, 0], "label": train.y})
        assert train.schema.tokens == test.schema.tokens == alone.schema.tokens != data.schema.tokens
        assert np.array_equal(train.x.toarray(), alone.x.toarray())


def test_copies_stay_on_one_side_whatever_their_case_and_label():
    texts = reviews(150)["text"]
    texts += [f" {text.upper()}" for text in texts[:40]] + [""] * 10
    setup = lm.workflows.prepare({"text": texts, "n": RANDOM.random(200), "label": reviews()["label"]})
    train, test = (
        {text.lower().strip() for text in part.texts.load()[:, 0]} for part in (setup.train, setup.test)
    )
    assert train & test <= {""}
    assert "40 copies" in setup.tested_on


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_folder_of_texts_reads_as_their_table(tmp_path, encoding):
    columns = reviews(40)
    columns["text"][:2] = ["A café,\non two lines", ""]
    (write_folder(tmp_path, columns, encoding) / ".DS_Store").write_bytes(b"\0")
    data, test = lm.workflows.open_data(tmp_path)
    assert test is None
    assert sorted(zip(data.texts.load()[:, 0], data.y, strict=True)) == sorted(
        zip(*columns.values(), strict=True)
    )
    assert data.schema.tokens == lm.read_table(columns).schema.tokens


def test_a_folder_of_numbers_in_txt_files_is_still_sequences(tmp_path):
    write_folder(tmp_path, {"text": [f"{n} 2.5\n3 4\n5 6\n" for n in range(6)], "label": ["a", "b"] * 3})
    assert lm.workflows.open_data(tmp_path)[0].shape == (6, 3, 2)


def test_texts_without_classes_are_refused(tmp_path):
    write_folder(tmp_path, {"text": reviews(5)["text"], "label": ["all"] * 5})
    with pytest.raises(DataError, match="subfolder for each class"):
        lm.workflows.train(tmp_path / "all")


def test_a_stream_has_the_same_inputs(tmp_path):
    path = write(tmp_path / "reviews.csv", with_price())
    (whole, _), (streamed, _) = (lm.workflows.open_data(path, stream=stream) for stream in (False, True))
    assert whole.schema == streamed.schema
    assert np.array_equal(whole.inputs["text"].x.toarray(), streamed.inputs["text"].x.toarray())


@pytest.mark.parametrize("numbers", [False, True])
def test_words_tell_only_of_a_target_that_goes_with_them(numbers):
    columns = reviews(500)
    target = np.array(columns["label"]) == "good"
    target = target + RANDOM.normal(0, 1, 500) if numbers else target
    assert words_tell(lm.read_table(columns | {"label": target}))
    assert not words_tell(lm.read_table(columns | {"label": RANDOM.permutation(target)}))


def test_a_dataset_holds_named_inputs():
    a, b = np.arange(20.0).reshape(10, 2), np.arange(10.0)[:, None]
    train, _ = lm.Dataset({"a": a, "b": b}, np.arange(10) % 2).replace(weights=np.ones(10)).split()
    assert np.array_equal(train.x[:, :1], 2 * train.inputs["b"].x)
    net = lm.Network([lm.Input(name="b"), lm.Input(name="a"), lm.Concat(inputs=["a", "b"]), lm.Output()])
    net.fit(train, validation=0.25)
    assert np.array_equal(net.output(lm.Dataset({"a": a, "b": b})), net.output({"a": a, "b": b}))
    assert net.evaluate(train).examples == 8
