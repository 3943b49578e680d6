"""From texts to a model, and to its answers by every interface."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reviews import TELLING, reviews, with_price, write, write_folder

import lamella as lm
from lamella.cli import main
from lamella.errors import DataError, LamellaWarning
from lamella.sklearn import Classifier
from lamella.vectors import WordVectors

NEW = ["A LOVELY dress", "awful, I want a refund", "", "😀", "none"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "reviews.lamella"
    return lm.workflows.train(write(path.with_suffix(".csv"), reviews()), out=path)


@pytest.fixture(scope="module")
def mixed():
    return lm.workflows.train(with_price())


def test_a_saved_model_answers_for_texts_in_any_form(trained, tmp_path):
    assert trained.metrics["accuracy"] == 1
    net, expected = lm.load(trained.path), trained.network.output(NEW)
    assert net.predict(NEW[:2]).tolist() == ["good", "bad"]
    frame = pd.DataFrame({"id": range(5), "Text": NEW})
    gaps = [text or None for text in NEW]
    forms = [
        NEW,
        tuple(NEW),
        np.array(NEW),
        pd.Series(gaps),
        pl.Series(gaps),
        pa.array(gaps),
        frame,
        {"text": NEW},
    ]
    for form in (
        *forms,
        [{"text": text} for text in NEW],
        write(tmp_path / "new.csv", {"n": range(5), "text": NEW}),
    ):
        assert np.array_equal(net.output(form), expected)
    assert np.array_equal(net.output({"text": NEW[0]}), expected[:1])
    assert lm.workflows.predict(net, NEW)["p(good)"].tolist() == expected[:, 1].tolist()


def test_encode_gives_a_linear_model_s_answers_and_not_its_many_inputs(trained):
    assert len(lm.workflows.encode(trained.network, NEW).held) == 2


def test_a_text_of_a_megabyte(trained):
    assert trained.network.predict(["a superb dress " * 70_000, "x" * 1_000_000])[0] == "good"


def test_data_that_was_read_on_its_own_is_encoded_again(trained, mixed):
    for result, columns in ((trained, reviews(seed=5)), (mixed, with_price(seed=5))):
        net, schema = result.network, result.train.schema
        for data in (lm.read_table(columns), lm.read_table(columns, schema=schema)):
            assert np.array_equal(net.output(data), net.output(columns))


def test_a_file_of_numbers_is_refused(trained, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 5)))
    with pytest.raises(DataError, match="takes text"):
        trained.network.predict(tmp_path / "x.npy")


def test_evaluate_recognises_the_training_texts(trained):
    assert lm.workflows.evaluate(trained.network, reviews()).training_share > 0.6
    assert lm.workflows.evaluate(trained.network, reviews(seed=1)).training_share == 0


@pytest.mark.parametrize(
    ("good", "bad"), [("好吃", "难吃"), ("อร่อย", "แย่"), ("😀", "😡"), ("хорошо", "плохо")]
)
def test_any_script(good, bad):
    random = np.random.default_rng(0)
    labels = random.choice([good, bad], 150)
    around = ["".join(random.choice(list("的是了我不在有กขคงจ"), 8)) for _ in range(300)]
    texts = [around[2 * at] + label + around[2 * at + 1] for at, label in enumerate(labels)]
    assert lm.workflows.train({"text": texts, "label": labels}).metrics["accuracy"] > 0.95


def test_a_numeric_target():
    columns = reviews(300)
    stars = np.where(np.array(columns["label"]) == "good", 4.5, 1.5) + np.random.default_rng(0).normal(
        0, 0.1, 300
    )
    result = lm.workflows.train({"text": columns["text"], "stars": stars}, target="stars")
    assert result.metrics["r2"] > 0.9


def test_text_and_columns_both_count(mixed, tmp_path):
    assert mixed.metrics["accuracy"] > 0.95
    mixed.network.save(tmp_path / "mixed.lamella")
    text = "the dress was {} with my order"
    rows = [
        {"text": text.format(word), "price": price, "shop": "north"}
        for word in ("superb", "awful")
        for price in (15, 70)
    ]
    assert lm.load(tmp_path / "mixed.lamella").predict(rows).tolist() == ["yes", "no", "no", "no"]
    with pytest.raises(DataError, match="lacks the column 'text'"):
        mixed.network.predict({"price": 15, "shop": "north"})


def test_text_that_says_nothing_gets_no_weight():
    columns = with_price()
    columns["label"] = np.where(np.array(columns["price"]) < 50, "yes", "no")
    result = lm.workflows.train(columns, epochs=5)
    assert "gives them no weight" in result.notices[-1]
    rows = [{"text": text, "price": 20, "shop": "north"} for text in NEW[:2]]
    assert len(np.unique(result.network.output(rows), axis=0)) == 1


def test_streams_and_folds(tmp_path):
    path = write(tmp_path / "reviews.csv", with_price())
    result = lm.workflows.train(path, stream=True, buffer=100, folds=2)
    assert min(result.metrics["accuracy"], result.cross_validation.metrics["accuracy"]) > 0.85


def test_a_network_of_one_input_takes_text_alone_or_the_columns_alone():
    net = lm.Network([lm.Dense(8), lm.Output()], updater=lm.Adam(0.05))
    net.fit(lm.read_table(reviews()), epochs=5)
    assert net.predict(NEW[:2]).tolist() == ["good", "bad"]
    net, data = lm.Network([lm.Dense(8), lm.Output()]), lm.read_table(with_price())
    with pytest.warns(LamellaWarning, match="Left out 'text'"):
        net.fit(data)
    assert np.array_equal(
        net.output(data), net.output({name: with_price()[name] for name in ("price", "shop")})
    )
    result = lm.workflows.train(with_price(), spec=net.spec)
    assert result.description["left_out"][0]["name"] == "text"


@pytest.mark.parametrize("model", ["text_cnn", "transformer", "lstm", "mlp"])
@pytest.mark.parametrize("columns", [reviews(400), with_price()], ids=["alone", "beside columns"])
def test_ready_networks(model, columns, tmp_path):
    result = lm.workflows.train(columns, model=model, out=tmp_path / "model.lamella")
    assert result.metrics["accuracy"] > 0.9
    again = lm.workflows.prepare(columns, spec=result.setup.spec)
    assert again.train.schema.tokens.summary() == result.train.schema.tokens.summary()
    assert np.array_equal(lm.load(result.path).output(columns), result.network.output(columns))


def test_word_vectors_carry_over_to_words_that_training_never_saw(tmp_path):
    random = np.random.default_rng(0)
    words = [*TELLING["good"], "Wonderful", *TELLING["bad"], "dreadful"]
    vectors = np.repeat(random.normal(size=(2, 16)), 4, axis=0) + random.normal(0, 0.1, (8, 16))
    WordVectors(words, vectors).save(tmp_path / "words.vec")
    net = lm.workflows.train(reviews(400), vectors=tmp_path / "words.vec").network
    assert net.predict(["the dress was wonderful", "the dress was dreadful"]).tolist() == ["good", "bad"]


def test_folders_and_text_files_from_the_command(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "mail" / "train", reviews())
    write_folder(tmp_path / "mail" / "test", reviews(20, seed=1))
    assert main(["train", "mail", "--out", "mail.lamella", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"]["accuracy"] == 1
    assert main(["evaluate", "mail.lamella", "mail/test", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"]["examples"] == 20
    (tmp_path / "new.txt").write_text("Lovely, a perfect dress\nawful\n")
    for model, answers in (("mail.lamella", ["good"]), (str(trained.path), ["good", "bad"])):
        assert main(["predict", model, "new.txt"]) == 0
        assert [line.split(",")[0] for line in capsys.readouterr().out.splitlines()[1:]] == answers
    assert main(["predict", "mail.lamella", "mail/test/bad", "--keep", "text"]) == 0
    assert capsys.readouterr().out.splitlines()[0] == "prediction,p(bad),p(good),file,text"


def test_the_report_shows_the_words_and_the_mistakes(trained, mixed, tmp_path):
    def page_of(net, data):
        lm.Report(net, data).save(tmp_path / "report.html")
        return (tmp_path / "report.html").read_text()

    columns = reviews(seed=2)
    columns["text"][0], columns["label"][0] = "<b>superb</b> and lovely", "bad"
    page = page_of(trained.network, lm.read_table(columns))
    assert "&lt;b&gt;superb&lt;/b&gt; and lovely" in page
    for label, words in TELLING.items():
        shown = page.partition("The words that weigh most")[2].partition(f">{label}<")[2].partition("<td")[2]
        assert set(shown.partition(">")[2].split()[:3]) == set(words)
    assert "The words that weigh most" in page_of(mixed.network, mixed.test)


def exported(net, tmp_path):
    net.save(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    return session, {
        name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()
    }


def test_onnx_takes_token_numbers_that_its_metadata_explains(trained, tmp_path):
    session, metadata = exported(trained.network, tmp_path)
    terms = [
        ["my", "box"],
        ["<s> my", "my box", "box <s>", "<s> … box", "my … <s>"],
        [" my", "my ", " bo", "box", "ox ", " box "],
    ]
    numbers, weights = [], []
    for block, own in zip(metadata["blocks"], terms, strict=True):
        found = [
            at
            for at in range(block["start"], block["start"] + block["size"])
            if metadata["vocabulary"][at] in own
        ]
        idf = np.array(metadata["idf"])[found]
        numbers, weights = numbers + found, [*weights, *(idf / np.linalg.norm(idf) / 3**0.5)]
    feeds = {"input": np.array([[*numbers, -1]]), "input_weights": np.float32([[*weights, 0]])}
    np.testing.assert_allclose(
        session.run(["output"], feeds)[0], trained.network.output(["My box"]), atol=1e-5
    )


def test_onnx_of_words_in_order_beside_columns(tmp_path):
    net = lm.workflows.train(with_price(), model="text_cnn", epochs=1).network
    session, metadata = exported(net, tmp_path)
    numbers = [[metadata["vocabulary"].index(word) for word in ("", "superb", "dress")]]
    feeds = {
        "text": np.array(numbers),
        "columns.price": np.array([15.0]),
        "columns.shop": np.array(["north"], object),
    }
    expected = net.output({"text": "unheard superb dress", "price": 15, "shop": "north"})
    np.testing.assert_allclose(session.run(["output"], feeds)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{}, {"hidden_layer_sizes": 8, "epochs": 20}], ids=["default", "own layers"]
)
def test_the_estimators_read_a_frame_s_text(settings):
    frame = pd.DataFrame(reviews())
    fitted = Classifier(**settings).fit(frame[["text"]], frame["label"])
    assert fitted.predict(pd.DataFrame({"text": NEW[:2]})).tolist() == ["good", "bad"]
