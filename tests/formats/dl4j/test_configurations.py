"""What the real DL4J's toJson() and toYaml() wrote, as specs and beside their weights."""

import zipfile

import pytest
from dl4j_recordings import RECORDED, Recording, load
from PIL import Image

import lamella as lm
from lamella.cli.convert import convert
from lamella.cli.flags.models import ModelFlags
from lamella.errors import LamellaWarning, ModelFileError, SpecError
from lamella.nn.schedules import MapSchedule

MEMBERS = {"conf.json": "configuration.json", "conf.yaml": "yaml", "weights.bin": "coefficients.bin"}

every_form = pytest.mark.parametrize("form", ["conf.json", "conf.yaml"])


@pytest.fixture(params=["1.0.0-beta6", "1.0.0-M2.1"])
def unpacked(request, tmp_path):
    """Puts a recording's configurations and weights in `tmp_path`."""

    def unpack(name):
        with zipfile.ZipFile(path := RECORDED / request.param / f"{name}.zip") as archive:
            for file, member in MEMBERS.items():
                if member in archive.namelist():
                    (tmp_path / file).write_bytes(archive.read(member))
        return Recording(path)

    return unpack


@every_form
def test_a_configuration_is_the_network_that_its_java_describes(unpacked, form, tmp_path):
    unpacked("written-lenet")
    with pytest.warns(LamellaWarning, match="taken to be 8 by 8"):
        net = lm.Network.from_spec(tmp_path / form)
    convolution, pooling, dense, output = net.blueprint.spec.layers
    assert convolution.replace(init=None) == lm.Conv2D(2, 3, bias=0.1)
    assert (pooling, dense.units, output.units) == (lm.MaxPool2D(2, 2), 4, 3)
    inits = [layer.init or net.blueprint.spec.init for layer in (convolution, dense, output)]
    assert inits == [lm.Normal(0.2), lm.Uniform(-0.3, 0.3), lm.Xavier()]
    spec = net.blueprint.spec
    assert (spec.input_shape, spec.l2, spec.seed) == ((8, 8, 1), 5e-4, 7)
    assert spec.updater == lm.Nesterovs(MapSchedule({0: 0.05, 5: 0.01}))


@every_form
def test_with_dl4js_weights_a_spec_gives_its_answers(unpacked, form, tmp_path):
    recording = unpacked("written-graph")
    net = lm.Network.from_spec(tmp_path / form)
    assert [layer.shape for layer in net.blueprint.wiring.inputs.values()] == [None, (None, 3)]
    net.output(recording.x)
    net.set_params(load(recording.path, input_shape=recording.shapes())[0].params)
    recording.check_answers(net, recording.before)


@every_form
def test_a_configuration_answers_only_with_its_weights(unpacked, form, tmp_path):
    recording = unpacked("written-lenet")
    with pytest.raises(ModelFileError, match=r"without weights.*--params"):
        lm.load(tmp_path / form)
    with pytest.raises(ModelFileError, match="--params"):
        convert(tmp_path / form, tmp_path / "model.lamella")
    recording.check_answers(load(tmp_path / form, params=tmp_path / "weights.bin")[0], recording.before)


@every_form
def test_a_configuration_trains_on_a_table(unpacked, form, tmp_path):
    unpacked("written-dense")
    trained = lm.workflows.train(lm.datasets.iris(), spec=tmp_path / form, epochs=30)
    assert trained.network.evaluate(lm.datasets.iris()).accuracy > 0.9


def test_a_folder_of_pictures_is_read_in_the_shape_of_the_configuration(unpacked, tmp_path):
    unpacked("written-lenet")
    for number in range(18):
        (folder := tmp_path / "pictures" / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 14), (number, 90, 200)).save(folder / f"{number}.png")
    with pytest.warns(LamellaWarning, match="8 by 8"):
        trained = lm.workflows.train(tmp_path / "pictures", spec=tmp_path / "conf.yaml")
    assert trained.network.blueprint.inputs[0].schema.shape == (8, 8, 1)


@pytest.mark.parametrize("out", ["net.toml", "net.json", "net.yaml"])
def test_convert_writes_the_spec_of_a_configuration_a_spec_or_a_model(unpacked, out, tmp_path):
    recording = unpacked("written-dense")
    convert(tmp_path / "conf.yaml", tmp_path / "first.toml")
    for source in (tmp_path / "conf.json", tmp_path / "first.toml", recording.path):
        convert(source, tmp_path / out)
        layers = lm.Network.from_spec(tmp_path / out).blueprint.spec.layers
        assert (layers[0], layers[1].units) == (lm.Dense(8, "tanh"), 3)


def test_convert_takes_the_size_of_the_images(unpacked, tmp_path):
    unpacked("written-lenet")
    convert(tmp_path / "conf.yaml", tmp_path / "net.toml", flags=ModelFlags(input_shape="9,9,1"))
    assert lm.Network.from_spec(tmp_path / "net.toml").blueprint.spec.input_shape == (9, 9, 1)


def test_a_custom_class_is_refused_by_name(unpacked, tmp_path):
    unpacked("written-dense")
    text = (
        (tmp_path / "conf.yaml")
        .read_text()
        .replace("org.deeplearning4j.nn.conf.layers.Dense", "com.example.My")
    )
    with pytest.raises(SpecError, match=r"Layer 0.*com\.example\.MyLayer"):
        lm.Network.from_spec(text)
