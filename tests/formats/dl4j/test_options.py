"""What a DL4J file leaves unsaid, stated to `load` and to the commands."""

import zipfile

import numpy as np
import pytest
from dl4j_recordings import TOLERANCE, Recording, load, rewritten
from PIL import Image

import lamella as lm
from lamella.cli import main
from lamella.cli.convert import convert
from lamella.cli.flags.models import ModelFlags
from lamella.errors import DataError, FileError, ModelFileError, SpecError
from lamella.formats.dl4j.arrays import array_bytes, text_bytes

NAMES = ["low", "middle", "high"]


@pytest.fixture
def colours(tmp_path):
    """A DL4J model of colour pictures that says nothing of their scale, and a picture with its pixels."""
    net = lm.Network([lm.Conv2D(2, 2, activation="tanh"), lm.Output(3)], input_shape=(4, 4, 3))
    net.save(tmp_path / "colours.zip")
    pixels = np.random.default_rng(0).integers(256, size=(1, 4, 4, 3), dtype=np.uint8)
    Image.fromarray(pixels[0]).save(tmp_path / "picture.png")
    return net, rewritten(tmp_path / "colours.zip", tmp_path / "bare.zip", lamella=None), pixels


def test_arrays_are_taken_as_they_are_even_after_training_on_a_table(recorded, tmp_path):
    recording = Recording(recorded("loss-mse"))
    net, table = lm.load(recording.path), tmp_path / "rows.csv"
    np.savetxt(table, np.random.default_rng(0).normal(5, 3, (20, 5)), delimiter=",")
    rows = lm.read_table(table)
    net.fit(rows, np.ones((20, 3)) * rows.y[:, None], epochs=0)
    np.testing.assert_allclose(net.predict(recording.x[0]), recording.before[0], **TOLERANCE)


def test_scale_and_classes_are_applied_and_saved(recorded, tmp_path):
    recording = Recording(recorded("penalties"))
    lm.load(recording.path, scale=0.25, classes=NAMES).save(tmp_path / "model.lamella")
    net = lm.load(tmp_path / "model.lamella")
    np.testing.assert_allclose(net.output(recording.x[0] * 4), recording.before[0], **TOLERANCE)
    assert net.predict(recording.x[0] * 4).tolist() == [NAMES[n] for n in recording.before[0].argmax(axis=1)]


def test_a_converted_model_can_be_told_later_but_only_once(recorded, tmp_path):
    recording, path = Recording(recorded("penalties")), tmp_path / "model.lamella"
    lm.load(recording.path).save(path)
    lm.load(path, scale=0.5).save(path)
    np.testing.assert_allclose(lm.load(path).output(recording.x[0] * 2), recording.before[0], **TOLERANCE)
    with pytest.raises(SpecError, match="says already"):
        lm.load(path, scale=0.5)


def test_columns_are_matched_by_name_and_gaps_refused(recorded, tmp_path):
    recording, table = Recording(recorded("penalties")), tmp_path / "rows.csv"
    net = lm.load(recording.path, scale=1, classes=NAMES, columns=["a", "b", "c", "d", "level"])
    answers = [NAMES[n] for n in recording.before[0].argmax(axis=1)]
    rows = [
        ",".join([answer, *map(str, row[::-1])]) for answer, row in zip(answers, recording.x[0], strict=True)
    ]
    table.write_text("\n".join(["level,d,c,b,a", *rows]))
    np.testing.assert_allclose(net.output(table), recording.before[0], **TOLERANCE)
    assert net.evaluate(table).accuracy == 1
    with pytest.raises(DataError, match="NaN"):
        net.output(np.full((1, 4), np.nan))


def test_columns_let_a_recurrent_model_read_a_file_for_each_sequence(recorded, tmp_path):
    recording = Recording(recorded("simple-rnn"))
    for row, (steps, length) in enumerate(zip(recording.x[0], recording.lengths, strict=True)):
        np.savetxt(tmp_path / f"{row}.csv", steps[:length], delimiter=",")
    net = lm.load(recording.path, scale=1, columns=["a", "b", "c"])
    np.testing.assert_allclose(net.output(tmp_path), recording.before[0], **TOLERANCE)


def test_a_normaliser_beside_the_model(recorded, tmp_path):
    recording, beside = Recording(recorded("normalizer-min-max")), tmp_path / "normalizer.bin"
    beside.write_bytes(zipfile.ZipFile(recording.path).read("normalizer.bin"))
    bare = rewritten(recording.path, tmp_path / "bare.zip", normalizer=None)
    net = lm.load(bare, normalizer=beside)
    np.testing.assert_allclose(net.predict(recording.x[0]), recording.before[0], **TOLERANCE)
    with pytest.raises(SpecError, match="Leave out scale"):
        lm.load(recording.path, scale=1 / 255)
    with pytest.raises(ModelFileError, match="is for 4 columns or channels, and the model has 3"):
        lm.load(recorded("graves-lstm"), normalizer=beside)


def _normalizer(kind, body):
    return text_bytes("NORMALIZER") + b"\0\0\0\1" + text_bytes(kind) + body


def test_a_normaliser_of_flattened_images_scales_each_pixel(recorded, tmp_path):
    recording, mean = Recording(recorded("convolution-of-rows")), np.arange(40.0)[None]
    data = _normalizer("STANDARDIZE", b"\0" + array_bytes(mean) + array_bytes(mean + 1))
    net = lm.load(rewritten(recording.path, tmp_path / "model.zip", normalizer=data))
    recording.x = [recording.x[0] * (mean + 1) + mean]
    recording.check_answers(net, recording.before)


def test_java_objects_are_skipped_and_custom_normalisers_refused(recorded, tmp_path):
    path = rewritten(recorded("penalties"), tmp_path / "model.zip", normalizer=b"\xac\xed\x00\x05sr")
    net, (notice,) = load(path)
    assert "serialised Java object" in notice
    assert net.blueprint.inputs[0].unstated
    rewritten(recorded("penalties"), path, normalizer=_normalizer("CUSTOM", text_bytes("com.example.Mine")))
    with pytest.raises(ModelFileError, match="com.example.Mine"):
        lm.load(path)
    assert not lm.load(path, scale=1).blueprint.inputs[0].unstated


def test_pictures_need_their_scale_and_channel_order(colours, tmp_path):
    net, path, pixels = colours
    picture = tmp_path / "picture.png"
    for options, message in (({}, "scale="), ({"scale": 1 / 255}, "channel_order=")):
        for source in (picture, lm.read_images(picture)):
            with pytest.raises(DataError, match=message):
                lm.load(path, **options).output(source)
    for order, given in (("rgb", pixels), ("bgr", pixels[..., ::-1])):
        output = lm.load(path, scale=1 / 255, channel_order=order).output(picture)
        np.testing.assert_allclose(output, net.output(given / 255), **TOLERANCE)


def test_commands_need_the_scale_and_give_colours_as_dl4j_does(colours, tmp_path, capsys):
    net, path, pixels = colours
    command = ["predict", str(path), str(tmp_path / "picture.png")]
    assert main(command) == 2
    assert "--scale" in capsys.readouterr().err
    assert main([*command, "--scale", "1/255"]) == 0
    printed = capsys.readouterr()
    assert "BGR" in printed.err
    header, row = (line.split(",") for line in printed.out.splitlines())
    probabilities = row[header.index("prediction") + 1 :][:3]
    np.testing.assert_allclose(
        np.array(probabilities, float), net.output(pixels[..., ::-1] / 255)[0], atol=1e-4
    )


def test_a_flat_model_takes_images_channel_by_channel_when_given_their_shape(recorded):
    recording = Recording(recorded("penalties"))
    images = np.moveaxis(recording.x[0].reshape(-1, 2, 1, 2), 1, -1)
    net = lm.load(recording.path, input_shape=(1, 2, 2))
    np.testing.assert_allclose(net.output(images), recording.before[0], **TOLERANCE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clases": NAMES}, "Did you mean 'classes'"),
        ({"classes": ["a", "b"]}, "3 different names"),
        ({"classes": "abc"}, "classes cannot be"),
        ({"columns": ["a", "a", "b", "c"]}, "4 different names"),
        ({"scale": 0}, "scale cannot be 0"),
        ({"channel_order": "bgr"}, "colour images"),
        ({"input_shape": {"x": 4}}, "Unknown input"),
        ({"release": "new"}, "such as 1.0.0-beta7"),
    ],
)
def test_options_that_do_not_fit_are_refused(recorded, options, message):
    with pytest.raises(SpecError, match=message):
        lm.load(recorded("penalties"), **options)


def test_convert_keeps_what_the_flags_say(recorded, tmp_path, capsys):
    recording, out = Recording(recorded("penalties")), tmp_path / "model.lamella"
    convert(recording.path, out, flags=ModelFlags(scale="1/2", classes=[",".join(NAMES)]))
    convert(out, tmp_path / "again.zip")
    net = lm.load(tmp_path / "again.zip")
    assert net.classes == tuple(NAMES)
    np.testing.assert_allclose(net.output(recording.x[0] * 2), recording.before[0], **TOLERANCE)
    assert "as they are" not in capsys.readouterr().err
    convert(recording.path, out)
    assert "takes arrays as they are" in capsys.readouterr().err
    with pytest.raises(FileError, match="replace the input"):
        convert(out, out)
    with pytest.raises(SpecError, match="names no format"):
        convert(out, tmp_path / "model.h5")
