import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.numpy
from pretrained_models import ENCODERS, TEXTS, encoder_folder, recorded, tokenizer_json

import lamella as lm
from lamella import workflows
from lamella.cli import main


def output(net, texts=TEXTS):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Read only the start")
        return net.output(texts)


def modules(*kinds):
    return [{"path": f"{at}_{kind}" if at else "", "type": f"models.{kind}"} for at, kind in enumerate(kinds)]


def pooling(settings, *more):
    return {"modules.json": modules("Transformer", "Pooling", *more), "1_Pooling/config.json": settings}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return encoder_folder(tmp_path_factory.mktemp("models") / "bert")


@pytest.fixture
def reviews():
    """The label follows from one word, and the price from that and the size."""
    random = np.random.default_rng(0)
    good, size = random.integers(2, size=160), random.uniform(0, 1, 160).round(3)
    filler = [" ".join(random.choice(["the", "a", "film", "plot", "was", "is"], 7)) for _ in good]
    review = [
        f"{start} {'great , ' * 4 if own else 'dull , ' * 4}."
        for start, own in zip(filler, good, strict=True)
    ]
    table = pd.DataFrame({"review": review, "size": size, "label": np.where(good, "yes", "no")})
    table.assign(price=10 * good + 20 * size).to_csv("reviews.csv", index=False)
    return table


ALONE = {"target": "label", "drop": ["size", "price"], "kinds": {"review": "text"}}


@pytest.mark.parametrize("kind", ENCODERS)
def test_each_family_answers_as_transformers_does(kind):
    found = output(lm.zoo.pretrained(encoder_folder(Path("model"), kind)))
    np.testing.assert_allclose(found, recorded(kind)["mean"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("mode", "settings"),
    [
        ("cls", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}),
        ("max", {"pooling_mode": "max"}),
        ("mean", {"word_embedding_dimension": 24, "pooling_mode_mean_tokens": True}),
    ],
)
def test_tokens_are_pooled_and_normalised_as_the_modules_say(mode, settings):
    found = output(lm.zoo.pretrained(encoder_folder(Path("model"), files=pooling(settings, "Normalize"))))
    expected = recorded("bert")[mode]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=1e-4)


def test_older_names_and_the_heads_of_pretraining_make_no_difference():
    path = encoder_folder(Path("model")) / "model.safetensors"
    weights = {
        "bert."
        + name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): x
        for name, x in safetensors.numpy.load(path.read_bytes()).items()
    }
    safetensors.numpy.save_file(weights | {"cls.predictions.bias": np.ones(3, "f4")}, path)
    np.testing.assert_allclose(output(lm.zoo.pretrained("model")), recorded("bert")["mean"], atol=1e-4)


def test_the_sentence_settings_lower_the_case_and_limit_the_length(bert):
    settings = {"do_lower_case": True, "max_seq_length": 5}
    files = {"sentence_bert_config.json": settings, "tokenizer.json": tokenizer_json() | {"normalizer": None}}
    found = output(lm.zoo.pretrained(encoder_folder(Path("model"), files=files)), ["A GOOD film was bad"])
    np.testing.assert_allclose(found, output(lm.zoo.pretrained(bert), ["a good film"]), atol=1e-5)


def config(**changes):
    return {"config.json": ENCODERS["bert"] | {"model_type": "bert"} | changes}


REFUSED = {
    "of the type 'mpnet'": config(model_type="mpnet"),
    "position_embedding_type": config(position_embedding_type="relative_key"),
    "activation, quick_gelu": config(hidden_act="quick_gelu"),
    "a decoder": config(is_decoder=True),
    "heads": config(num_attention_heads=5),
    "modules are Transformer, Pooling, Dense": pooling({"pooling_mode": "mean"}, "Dense"),
    "pools by cls and mean": pooling({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}),
    "modules.json cannot be used": {"modules.json": [{"path": "../elsewhere", "type": "Pooling"}]},
    "tokeniser is damaged": {"tokenizer.json": {"model": 3}},
}


@pytest.mark.parametrize("said", REFUSED)
def test_what_cannot_be_run_exactly_is_refused(said):
    with pytest.raises(lm.ModelFileError, match=f"Cannot open model.*{said}"):
        lm.zoo.pretrained(encoder_folder(Path("model"), files=REFUSED[said]))


def test_encode_finds_the_column_of_prose(bert, reviews):
    net = lm.zoo.pretrained(bert)
    found = workflows.encode(net, "reviews.csv", keep="label")
    np.testing.assert_allclose(found.values, net.output(reviews.review.tolist()), atol=1e-5)
    assert list(found["label"]) == reviews.label.tolist()
    assert "Took the text from 'review'." in found.notices


def test_a_head_on_text_is_saved_with_its_tokeniser(bert, reviews):
    result = workflows.train("reviews.csv", backbone=bert, folds=2, out="m.lamella", **ALONE)
    assert result.metrics["accuracy"] > 0.9 < result.cross_validation.metrics["accuracy"]
    assert not any("minilm" in note for note in result.evaluation.notes)
    net, texts = lm.load("m.lamella"), reviews.review.tolist()
    assert np.mean(net.predict(texts) == reviews.label) > 0.9
    np.testing.assert_allclose(
        workflows.encode(net, "reviews.csv").values, output(lm.zoo.pretrained(bert), texts), atol=1e-5
    )
    streamed = workflows.train("reviews.csv", backbone=bert, buffer=32, **ALONE).network
    np.testing.assert_allclose(streamed.output(texts), net.output(texts), atol=1e-4)


def test_a_head_on_text_exports_to_onnx(bert, reviews):
    result = workflows.train("reviews.csv", backbone=bert, epochs=3, out="m.onnx", **ALONE)
    session, test = onnxruntime.InferenceSession("m.onnx"), result.test
    kinds = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "optional(tensor(int64))": np.int64}
    given = zip(session.get_inputs(), (test.x, test.lengths), strict=True)
    outputs = session.run(None, {port.name: x.astype(kinds[port.type]) for port, x in given})
    found = next(own for own in outputs if own.dtype == np.float32)
    np.testing.assert_allclose(found, result.network.output(test), atol=1e-4)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_other_columns_go_beside_the_text(bert, reviews, fine_tune):
    settings = {"target": "price", "drop": "label", "kinds": {"review": "text"}, "fine_tune": fine_tune}
    result = workflows.train("reviews.csv", backbone=bert, out="m.lamella", **settings)
    assert result.metrics["r2"] > 0.8  # Either alone explains about half.
    rows = [
        {"review": f"the film was a plot is the {4 * word}.", "size": 0.5} for word in ("dull , ", "great , ")
    ]
    assert np.diff(lm.load("m.lamella").predict(rows)) == pytest.approx(10, abs=5)


def test_fine_tuning_changes_only_the_last_blocks(bert, reviews):
    after = workflows.train("reviews.csv", backbone=bert, fine_tune=True, epochs=1, **ALONE).network.params
    changed = {
        name for name, x in lm.zoo.pretrained(bert).params.items() if not np.array_equal(x, after[name])
    }
    assert {name.partition(".")[0] for name in changed} == {"encoder_layer_1", "encoder_layer_2"}


def test_python_takes_any_data_set_of_text_or_a_list(bert, reviews):
    data, texts = lm.read_table("reviews.csv", **ALONE), reviews.review.tolist()
    nets = [
        lm.zoo.pretrained(bert).with_head(lm.LayerNorm(), lm.Output(), updater=lm.Adam(0.02))
        for _ in range(2)
    ]
    nets[0].fit(data, epochs=40)
    nets[1].fit(texts, reviews.label, epochs=40)
    np.testing.assert_allclose(nets[0].output(texts), nets[1].output(texts), atol=1e-4)
    assert lm.defaults.train(data, backbone=bert).evaluate(data).accuracy > 0.9
    with pytest.raises(lm.DataError, match="other columns too"):
        lm.zoo.pretrained(bert).with_head(lm.Output()).fit(
            lm.read_table("reviews.csv", "label", kinds=ALONE["kinds"])
        )


def test_a_backbone_must_suit_the_data(bert, tiny, photos, reviews):
    for source, backbone, settings in [(photos, bert, {}), ("iris", bert, {}), ("reviews.csv", tiny, ALONE)]:
        with pytest.raises(lm.DataError, match=f"The backbone {backbone} takes"):
            workflows.prepare(source, backbone=backbone, **settings)


def test_a_small_set_is_told_of_minilm(reviews, capsys):
    assert (
        main(["train", "reviews.csv", "--target", "label", "--drop", "size,price", "--kind", "review=text"])
        == 0
    )
    assert "--backbone minilm" in " ".join(capsys.readouterr().out.split())
    assert "--backbone minilm" in Path("reviews.report.html").read_text()
