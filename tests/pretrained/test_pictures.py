import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from pretrained_models import ODD_SIZE, RECORDED, recorded, scenes, timm_folder

import lamella as lm

ARCHITECTURES = sorted(path.stem for path in RECORDED.glob("*net*") if not path.stem.startswith("real"))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_family_answers_as_timm_does(architecture, tmp_path):
    net = lm.zoo.pretrained(timm_folder(tmp_path / "model", architecture, ODD_SIZE))
    x, expected = scenes(2, ODD_SIZE), recorded(architecture)
    assert np.abs(np.diff(expected["features"], axis=0)).max() > 0.005, "the input hardly matters"
    np.testing.assert_allclose(net.activations(x, -2), expected["features"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(net.output(x), expected["probabilities"], atol=1e-4, rtol=0)


def test_files_are_resized_and_cropped_as_timm_does_it(tiny):
    net, expected = lm.zoo.pretrained(tiny), recorded("cropped")
    for size, pixels in zip(expected["sizes"], expected["pixels"], strict=True):
        Image.fromarray(scenes(1, size)[0]).save("photo.png")
        found = lm.read_images("photo.png", schema=net.blueprint.inputs[0].schema).x[0]
        assert np.abs(found.astype(int) - pixels).max() <= 1


def test_a_large_jpeg_that_is_decoded_at_reduced_scale_looks_the_same(tiny):
    picture, schema = (
        Image.fromarray(scenes(1, (600, 800))[0]),
        lm.zoo.pretrained(tiny).blueprint.inputs[0].schema,
    )
    picture.save("photo.png")
    picture.save("photo.jpg", quality=95)
    whole, reduced = lm.read_images(["photo.png", "photo.jpg"], schema=schema).x.astype(int)
    assert np.abs(whole - reduced).mean() < 1.5


def test_scaled_pixels_are_warned_of(tiny):
    with pytest.warns(lm.LamellaWarning, match="same scale"):
        lm.zoo.pretrained(tiny).output(scenes(1, (48, 48)) / 255)


@pytest.fixture
def copy(tiny):
    return Path(shutil.copytree(tiny, "copy"))


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, change):
    weights = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    safetensors.numpy.save_file(change(weights), folder / "model.safetensors")


def test_classes_have_the_names_that_the_model_gives_or_imagenets(copy):
    assert lm.zoo.pretrained(copy).classes == (0, 1, 2, 3, 4)
    edit_config(copy, label_names=list("abcde"))
    assert lm.zoo.pretrained(copy).classes == tuple("abcde")
    form = json.loads((copy / "config.json").read_text())["pretrained_cfg"]
    edit_config(copy, label_names=None, pretrained_cfg=form | {"tag": "lamb_in1k"})
    head = {"classifier.weight": np.zeros((1000, 1024), "f4"), "classifier.bias": np.zeros(1000, "f4")}
    edit_weights(copy, lambda weights: weights | head)
    classes = lm.zoo.pretrained(copy).classes
    assert [classes[at] for at in (0, 281, 309, 999)] == ["tench", "tabby", "bee", "toilet tissue"]


def test_a_model_without_a_classifier_gives_its_features_and_takes_a_head(copy, tiny):
    edit_weights(copy, lambda weights: {k: x for k, x in weights.items() if "classifier" not in k})
    x, net = scenes(2, (48, 48)), lm.zoo.pretrained(copy)
    features = lm.zoo.pretrained(tiny).activations(x, -2)
    np.testing.assert_array_equal(net.output(x), features)
    np.testing.assert_array_equal(net.with_head(lm.Output(2)).activations(x, -2), features)


def test_half_precision_weights_are_widened(copy):
    edit_weights(copy, lambda weights: {k: (x.view("u4") >> 16).astype("u2") for k, x in weights.items()})
    path = copy / "model.safetensors"
    contents = path.read_bytes()
    size = int.from_bytes(contents[:8], "little")
    header = contents[8 : 8 + size].replace(b'"U16"', b'"BF16"')
    path.write_bytes(len(header).to_bytes(8, "little") + header + contents[8 + size :])
    halves = safetensors.numpy.load(contents)["classifier.bias"]
    found = lm.zoo.pretrained(copy).params["classifier.bias"]
    np.testing.assert_array_equal(found.view("u4"), halves.astype("u4") << 16)
    assert 0 < np.abs(found).max() <= 0.1


class Runs:
    def __reduce__(self):
        return Path("ran").touch, ()


def only_a_pickle(folder):
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Runs()))


def write(name, change):
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


def weights(change):
    return lambda folder: edit_weights(folder, change)


DAMAGE = {
    "are never read": only_a_pickle,
    "cut short": write("model.safetensors", lambda contents: contents[:-9]),
    "Git LFS pointer": write("model.safetensors", lambda _: b"version https://git-lfs.github.com/spec/v1\n"),
    "config.json cannot be used": write("config.json", lambda contents: contents[:-9]),
    "architecture is tf_mobilenetv3": lambda folder: edit_config(
        folder, architecture="tf_mobilenetv3_small_100"
    ),
    "lack conv1.weight": lambda folder: edit_config(folder, architecture="resnet18"),
    "changes the architecture's pad_type": lambda folder: edit_config(
        folder, model_args={"pad_type": "same"}
    ),
    "global_pool": lambda folder: edit_config(folder, global_pool="max"),
    "of the type 'vit'": write("config.json", lambda _: b'{"model_type": "vit"}'),
    "extra.weight has no place": weights(lambda own: own | {"extra.weight": np.ones(3, "f4")}),
    "has shape": weights(lambda own: own | {"bn1.bias": np.ones(3, "f4")}),
    "not finite": weights(lambda own: own | {"bn1.bias": own["bn1.bias"] * np.nan}),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_what_cannot_be_run_exactly_is_refused(copy, said):
    DAMAGE[said](copy)
    with pytest.raises(lm.ModelFileError, match=f"Cannot open copy.*{said}"):
        lm.zoo.pretrained(copy)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "error", "said"),
    [
        ("mobilnet", lm.SpecError, "Did you mean 'mobilenet'"),
        ("MobileNetV3_small", lm.FileError, "Cannot download timm/mobilenetv3_small_100.*HF_HUB_OFFLINE"),
        ("timm/resnet34.a1_in1k", lm.FileError, "Cannot download timm/resnet34"),
        ("models/cats.lamella", lm.FileError, "Cannot read models/cats.lamella"),
        ("here/cats", lm.FileError, "Cannot read here/cats"),
        ("here", lm.ModelFileError, "here has no config.json"),
        (3, lm.SpecError, "not by int"),
    ],
)
def test_a_name_that_leads_nowhere_says_where_it_was_sought(name, error, said):
    Path("here").mkdir()
    with pytest.raises(error, match=said):
        lm.zoo.pretrained(name)
