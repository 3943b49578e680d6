import dataclasses
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from pretrained_models import MEAN, STD, photo_folder, scenes

import lamella as lm
from lamella import pretrained, workflows
from lamella.cli import main
from lamella.data.images.photographs import sampled
from lamella.data.sources.origin import locate
from lamella.model import memo


@pytest.fixture
def by_default(monkeypatch, tiny):
    """Has the small model stand for those on the Hub."""
    monkeypatch.setattr(pretrained.HubRepository, "find", lambda _, file: tiny / file)


@pytest.fixture(scope="module")
def trained(photos, tiny):
    return workflows.train(photos, backbone=tiny, threads=1)


def same_params(a, b):
    return a.params.keys() == b.params.keys() and all(
        map(np.array_equal, a.params.values(), b.params.values())
    )


def test_photographs_get_a_backbone_by_default_and_the_command_says_which(by_default, photos, capsys):
    assert main(["train", str(photos), "--epochs", "20"]) == 0
    said = "".join(capsys.readouterr())
    assert "mobilenet (timm/mobilenetv3_large_100.ra_in1k), pretrained, frozen" in said
    assert "The report is in photos.report.html." in said


@pytest.mark.parametrize(
    "settings",
    [
        {"backbone": "none"},
        {"model": "lenet"},
        {"spec": {"layers": ["output"]}},
        {"task": "autoencode"},
        {"size": 32},
        {"channels": 1},
    ],
    ids=str,
)
def test_some_settings_imply_no_backbone(by_default, photos, settings):
    setup = workflows.prepare(photos, **settings)
    assert "backbone" not in setup.spec
    assert not any("pretrained" in notice for notice in setup.notices)


def drawings():
    digits = lm.datasets.digits()[1].x[:8, ..., 0]
    enlarged = [np.asarray(Image.fromarray(digit).resize((112, 112))) for digit in digits]
    squares = np.full((8, 96, 96, 3), 255, np.uint8)
    squares[:, 20:70, 20:70] = 200, 30, 30
    noise = np.random.default_rng(0).integers(256, size=(8, 96, 96, 3), dtype=np.uint8)
    return {"digits": enlarged, "ink": 255 - np.array(enlarged), "squares": squares, "noise": noise}


def test_only_pictures_of_many_smooth_tones_and_some_size_are_photographs():
    grey = scenes(8, (96, 96))[..., 0]
    product = np.pad(scenes(8, (48, 48)), [(0, 0), (24, 24), (24, 24), (0, 0)], constant_values=255)
    sets = drawings() | {"product": product, "dark": scenes(8, (96, 96)) // 5}
    sets |= {"tiny": scenes(8, (32, 32)), "grey": grey, "deep": grey.astype(np.uint16) * 16}
    for name, pictures in sets.items():
        Path(name).mkdir()
        for number, pixels in enumerate(pictures):
            Image.fromarray(pixels).save(f"{name}/{number}.png")
    assert [name for name in sets if sampled(locate(name)).photographs] == ["product", "dark", "grey", "deep"]


def test_real_photographs_are_recognised(shared_data):
    assert sampled(locate(shared_data / "photos" / "ants_bees.zip")).photographs


def test_without_the_weights_the_default_trains_from_scratch_and_says_why(photos):
    setup = workflows.prepare(photos)
    assert setup.spec == workflows.prepare(photos, backbone="none").spec
    assert all(words in setup.notices[0] for words in ("from scratch", "HF_HUB_OFFLINE", "mistakes"))


@pytest.mark.parametrize("settings", [{"backbone": "mobilenet"}, {"fine_tune": True}], ids=str)
def test_without_the_weights_one_that_was_asked_for_stops_before_reading(photos, settings):
    broken = Path(shutil.copytree(photos, "broken"))
    (broken / "sea" / "0.jpg").write_text("no picture")
    with pytest.raises(lm.FileError, match="Cannot download"):
        workflows.train(broken, **settings)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"model": "vgg"}, "name a whole network"),
        ({"spec": {"layers": ["output"]}}, "name a whole network"),
        ({"backbone": "none", "fine_tune": True}, "trains from scratch"),
        ({"task": "autoencode"}, "no use for a backbone"),
        ({"channels": 1}, "sets the channels"),
        ({"spec": {"backbone": "resnet18", "layers": ["output"]}}, "name a whole network"),
        ({"spec": {"backbone": "x", "layers": ["output"], "ensemble": 2}}, "one head"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_that_contradict_a_backbone_are_refused(photos, tiny, settings, said):
    with pytest.raises(lm.SpecError, match=said):
        workflows.prepare(photos, **{"backbone": tiny} | settings)


def test_a_table_cannot_use_a_network_for_pictures(tiny):
    with pytest.raises(lm.DataError, match="takes pictures"):
        workflows.prepare("iris", backbone=tiny)
    with pytest.raises(lm.SpecError, match="Name one with --backbone"):
        workflows.prepare("iris", fine_tune=True)


def test_wide_pictures_are_stretched_and_others_keep_their_proportions(trained, tiny):
    assert trained.network.blueprint.inputs[0].schema.crop == 1
    assert not workflows.prepare(photo_folder(Path("wide"), 3, (50, 120)), backbone=tiny).train.schema.crop


def test_the_backbone_stays_as_it_was_and_encode_gives_its_features(trained, tiny, photos):
    original = lm.zoo.pretrained(tiny)
    features = original.activations(trained.setup.examples.x, -2)
    np.testing.assert_array_equal(workflows.encode(trained.network, photos).values, features)


def test_features_that_are_computed_once_train_the_head_as_the_whole_network_would(tiny, photos):
    data = workflows.prepare(photos, backbone=tiny).train
    head = lm.LayerNorm(), lm.Dropout(0.3), lm.Output()
    quick, plain = (lm.zoo.pretrained(tiny).with_head(*head) for _ in range(2))
    plain.set_note("backbone", None)
    settings = {"epochs": 3, "batch_size": 16, "validation": 0.25, "class_weights": {"sea": 2}}
    a, b = quick.fit(data, **settings), plain.fit(data, **settings)
    np.testing.assert_allclose(a.scores, b.scores, rtol=1e-5)
    assert a.validation == [pytest.approx(row, rel=1e-5) for row in b.validation]
    np.testing.assert_allclose(quick.output(data), plain.output(data), atol=1e-5)


def test_each_picture_passes_the_backbone_once_for_all_folds_trials_and_reports(photos, tiny):
    seen = []
    with memo.remembering(seen.append):
        result = workflows.train(photos, backbone=tiny, folds=2, epochs=20, threshold="f1")
        assert lm.Report(result.network, result.test, train=result.train).charts
        tuned = lm.tune(photos, backbone=tiny, trials=2, epochs=10)
    assert sum(seen) == 48
    assert result.cross_validation.metrics["accuracy"] > 0.9
    assert tuned.spec["backbone"] == str(tiny)
    assert memo.current() is None


def test_remembered_features_are_not_taken_for_those_of_other_weights(trained):
    net, x = lm.Network.from_saved(trained.network.saved()), trained.test.x
    with memo.remembering():
        before = net.activations(x, "conv_head")
        net.set_params({"conv_head.bias": net.params["conv_head.bias"] + 1})
        after = net.activations(x, "conv_head")
    assert not np.allclose(before, after)
    np.testing.assert_array_equal(after, net.activations(x, "conv_head"))


def test_a_stream_and_the_printed_spec_give_the_same_model(trained, photos, tiny):
    assert same_params(trained.network, workflows.train(photos, backbone=tiny, buffer=10).network)
    assert same_params(trained.network, workflows.train(photos, spec=trained.setup.spec).network)
    assert same_params(trained.network, lm.defaults.train(trained.train, backbone=tiny))
    net = lm.Network.from_spec(trained.setup.spec)
    net.fit(trained.train.replace(schema=net.blueprint.inputs[0].schema))
    assert same_params(trained.network, net)


def test_a_spec_with_a_backbone_takes_a_precision(trained):
    spec = trained.setup.spec
    exact, rounded = (lm.Network.from_spec(spec, precision=own) for own in ("float32", "bfloat16"))
    assert rounded._model.placement != exact._model.placement
    with pytest.raises(lm.SpecError, match="tf32 is for GPUs"):
        lm.Network.from_spec(spec, precision="tf32")


def test_a_size_is_kept_in_the_spec(photos, tiny):
    spec = workflows.prepare(photos, backbone=tiny, size=64, epochs=1).spec
    assert workflows.train(photos, spec=spec).network.blueprint.inputs[0].shape == (64, 64, 3)


def test_arrays_of_pictures_are_brought_to_the_backbones_form(tiny):
    digits = lm.datasets.digits()[1][:40]
    net = workflows.train(digits, backbone=tiny, epochs=1).network
    assert net.blueprint.inputs[0].shape == (48, 48, 3)
    assert len(net.predict(digits)) == 40


def test_probabilities_are_calibrated_without_losing_rows(photos, tiny):
    """Labels that mean nothing are learned by heart, which only rows that a head has not seen can show."""
    setup = workflows.prepare(photos, backbone=tiny, holdout=0, lr=0.05)
    noise = setup.train.replace(y=np.random.default_rng(0).permutation(setup.train.y))
    plain = setup.spec | {"fit": setup.spec["fit"] | {"calibrate": False}}
    calibrated, sure = (lm.defaults.train_spec(spec, noise).network for spec in (setup.spec, plain))
    ratios = sure.params["head2.weight"] / calibrated.params["head2.weight"]
    assert ratios.min() == pytest.approx(ratios.max(), rel=1e-4)
    assert ratios.min() > 2


@dataclasses.dataclass
class Interrupting:
    every: int

    def on_step(self, run):
        raise KeyboardInterrupt


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_stopped_run_resumes_to_the_same_bits(photos, tiny, fine_tune):
    setup = workflows.prepare(photos, backbone=tiny, fine_tune=fine_tune, epochs=3)
    with pytest.raises(KeyboardInterrupt):
        workflows.train(setup, out="m.lamella", listeners=[Interrupting(3)])
    resumed = workflows.train(setup, out="m.lamella", resume=True)
    assert len(resumed.history.scores) == 3
    assert same_params(resumed.network, workflows.train(setup).network)


def test_fine_tuning_starts_from_a_trained_head_and_changes_only_the_last_blocks(photos, tiny):
    result = workflows.train(photos, backbone=tiny, fine_tune=True, epochs=2)
    before, after = lm.zoo.pretrained(tiny).params, result.network.params
    changed = {name for name in before.keys() & after.keys() if not np.array_equal(before[name], after[name])}
    assert {name[:8] for name in changed} == {"blocks_4", "blocks_5", "conv_hea"}
    assert not any("_bn" in name for name in changed)
    assert isinstance(result.network.blueprint.spec.layers[0], lm.Augment)
    assert result.history.scores[0] < 0.5  # An untrained head's is log 2.


def test_the_saved_model_needs_nothing_else_and_exports_to_onnx(photos, tiny):
    copy = shutil.copytree(tiny, "copy")
    result = workflows.train(photos, backbone=copy, epochs=5, out="m.lamella")
    shutil.rmtree(copy)
    net = lm.load("m.lamella")
    assert workflows.evaluate(net, photos).metrics["examples"] == 48
    net.save("m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    outputs = session.run(None, {session.get_inputs()[0].name: result.test.x.astype(np.float32)})
    probabilities = next(output for output in outputs if output.dtype == np.float32)
    np.testing.assert_allclose(probabilities, result.network.output(result.test), atol=1e-4)


def test_a_model_of_ones_own_is_a_backbone(photos):
    own = workflows.train(photos, backbone="none", size=16, epochs=2, out="own.lamella").network
    result = workflows.train(photos, backbone="own.lamella", epochs=5)
    x = result.test.x
    np.testing.assert_array_equal(
        workflows.encode(result.network, result.test).values, own.activations(x, -2)
    )
    with pytest.raises(lm.FileError):
        workflows.train(photos, backbone="own.lamella", out="own.lamella")


def onnx_of_pictures(side):
    """A convolution with ReLU, its mean, and a classifier, as PyTorch exports them. Gives the first weights."""
    random, make = np.random.default_rng(0), onnx.helper
    weights = {
        "w": random.normal(size=(8, 3, 1, 1)).astype("f4"),
        "v": random.normal(size=(8, 4)).astype("f4"),
    }
    steps = [("Conv", "x w", "a"), ("Relu", "a", "b"), ("GlobalAveragePool", "b", "c"), ("Flatten", "c", "d")]
    nodes = [
        make.make_node(op, reads.split(), [gives]) for op, reads, gives in [*steps, ("MatMul", "d v", "y")]
    ]
    x, y = (
        make.make_tensor_value_info(n, 1, shape) for n, shape in [("x", ["n", 3, *side]), ("y", ["n", 4])]
    )
    arrays = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()]
    onnx.save(make.make_model(make.make_graph(nodes, "net", [x], [y], arrays)), "net.onnx")
    return weights["w"].reshape(8, 3).T


@pytest.mark.parametrize(
    ("side", "size", "said"),
    [((20, 20), 20, "from 0 to 1"), ((96, 96), 96, "ImageNet"), ("hw", 224, "ImageNet")],
)
def test_an_onnx_model_is_a_backbone_at_the_scale_that_is_named(photos, side, size, said):
    weight = onnx_of_pictures(side)
    result = workflows.train(photos, backbone="net.onnx", epochs=100)
    assert said in result.notices[0]
    assert result.test.shape[1:] == (size, size, 3)
    x = (result.test.x / 255 - MEAN) / STD if said == "ImageNet" else result.test.x / 255
    expected = np.maximum(x @ weight, 0).mean(axis=(1, 2))
    np.testing.assert_allclose(workflows.encode(result.network, result.test).values, expected, atol=1e-3)
    assert result.metrics["accuracy"] == 1
