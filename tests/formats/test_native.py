"""Lamella's own model file."""

import contextlib
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from same import assert_same_state

import lamella as lm
from lamella.data.encoders.table import Column, TableEncoder
from lamella.formats import native
from lamella.nn.record import Notes

X, Y = np.random.default_rng(0).normal(size=(20, 2)), np.array(["één", "<b>"] * 10)


@pytest.fixture(scope="module")
def net():
    net = lm.Network([lm.Dense(3), lm.BatchNorm(name="norm"), lm.Output()], preprocess=lm.Quantiles(2))
    net.fit(X, Y, epochs=2)
    net.set_threshold(0.3)
    return net


@pytest.fixture
def path(net, tmp_path):
    net.save(tmp_path / "model.lamella")
    return tmp_path / "model.lamella"


def test_arrays_are_written_as_the_safetensors_package_writes_them(net, tmp_path):
    odd = {"één": np.arange(6.0).reshape(2, 3).T, "none": np.zeros((0, 2)), "B": np.array(1.5)}
    native.write(replace(net.saved(), moments={}, notes={"a": Notes({}, odd)}), tmp_path / "model.lamella")
    written = members(tmp_path / "model.lamella")
    expected = {f"a|{name}": np.asarray(array, np.float32, order="C") for name, array in odd.items()}
    assert written["notes.safetensors"] == safetensors.numpy.save(expected)
    assert written["updater.safetensors"] == safetensors.numpy.save({})


@pytest.mark.slow
def test_a_model_of_a_hundred_thousand_columns_and_classes_fits_the_limits(tmp_path):
    names = [f"a long and descriptive name {number}" for number in range(100_000)]
    schema = TableEncoder(columns=tuple(Column(name, "category", categories=tuple("abcd")) for name in names))
    x = np.repeat(np.float32([[0], [1], [2], [3], [np.nan]]), len(names), axis=1)
    net = lm.Network([lm.Dense(1), lm.Output()], classes=names)
    net.fit(lm.Dataset(x, np.array(names[:5]), schema=schema))
    net.save(tmp_path / "wide.lamella")
    np.testing.assert_array_equal(lm.load(tmp_path / "wide.lamella").output(x), net.output(x))


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, changes, compression=zipfile.ZIP_STORED):
    content = members(path) | changes
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in content.items():
            if data is not None:
                archive.writestr(name, data)


def test_the_file_is_json_and_safetensors_in_the_public_layouts(net, path):
    content = members(path)
    manifest = json.loads(content.pop("model.json"))
    arrays = {
        name.removesuffix(".safetensors"): safetensors.numpy.load(data) for name, data in content.items()
    }
    assert (manifest["format"], manifest["version"], manifest["step"]) == ("lamella", 1, 2)
    assert manifest["network"]["layers"][0]["activation"] == "relu"
    assert manifest["outputs"][0]["classes"] == ["<b>", "één"]
    assert arrays["statistics"].keys() == {"norm.mean", "norm.variance"}
    assert arrays["updater"]["0.weight:square"].shape == (6, 3)
    np.testing.assert_equal(arrays["weights"] | arrays["statistics"], net.params)


def test_loading_gives_the_same_model_and_saving_it_the_same_bytes(net, path):
    loaded = lm.load(path.rename(path.with_suffix(".any")))
    assert_same_state(loaded, net)
    np.testing.assert_array_equal(loaded.predict(X), net.predict(X))
    loaded.save(path)
    assert path.read_bytes() == path.with_suffix(".any").read_bytes()


@pytest.mark.parametrize("classes", [(1, 2), (0.5, 1.0), (False, True), ("1", "2"), (1, "a")])
def test_classes_keep_their_types(classes, tmp_path):
    net = lm.Network([lm.Output()], classes=classes)
    net.fit(X, [*classes] * 10)
    net.save(tmp_path / "model.lamella")
    assert repr(lm.load(tmp_path / "model.lamella").classes) == repr(classes)


def test_a_file_zipped_anew_still_opens(net, path):
    rewrite(path, {"README.txt": "hello"}, zipfile.ZIP_DEFLATED)
    assert_same_state(lm.load(path), net)


def test_a_failed_save_leaves_the_old_file(net, path, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(lm.FileError, match="No space left"):
        lm.Network([lm.Output(2)], input_shape=1).save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_a_missing_file_or_a_folder(tmp_path):
    for place in (tmp_path / "absent.lamella", tmp_path):
        with pytest.raises(lm.LamellaError, match=place.name):
            lm.load(place)


def test_a_name_may_start_with_a_tilde(net, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net.save("~nobody-at-all.lamella")
    assert native.read("~nobody-at-all.lamella").blueprint == net.blueprint


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, {"model.json": '{"format": "lamella", "version": 2, "release": "9.1", "novelty": []}'})
    with pytest.raises(lm.ModelFileError, match="version 2, is newer.*Lamella 9.1 wrote it.*upgrade"):
        lm.load(path)


def test_no_unknown_field_is_passed_over(path):
    manifest = json.loads(members(path)["model.json"]) | {"release": "9.1"}
    found = places({"top": manifest})
    holders = [holder[key] for holder, key in found if key != "notes" and holder is not manifest["notes"]]
    for holder in (holder for holder in holders if isinstance(holder, dict)):
        holder["novelty"] = 1
        rewrite(path, {"model.json": json.dumps(manifest)})
        with pytest.raises(lm.ModelFileError, match="novelty.*Lamella 9.1 wrote it"):
            lm.load(path)
        del holder["novelty"]


def test_an_unknown_note_is_kept(net, path):
    manifest = json.loads(members(path)["model.json"])
    manifest["notes"]["novelty"] = {"a": [1]}
    rewrite(path, {"model.json": json.dumps(manifest)})
    (loaded := lm.load(path)).fit(X, Y)
    loaded.save(path)
    assert lm.load(path).saved().notes["novelty"].data == {"a": [1]}


@pytest.mark.parametrize("suffix", [".lamella", ".zip", ".onnx"])
def test_a_name_that_is_not_unicode_is_refused(suffix, tmp_path):
    with pytest.raises(lm.ModelFileError, match="Not writing.*udce9"):
        lm.Network([lm.Output(2)], input_shape=1, classes=["caf\udce9", "tea"]).save(tmp_path / f"m{suffix}")


def test_what_could_not_be_opened_again_does_not_replace_the_old_file(path):
    before, endless = path.read_bytes(), lm.Network([lm.Output(2)], input_shape=1, classes=[0.0, np.inf])
    with pytest.raises(lm.ModelFileError, match="could not be opened again.*classes"):
        endless.save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays.pop("0.bias"), "lacks the parameter '0.bias'"),
        (lambda arrays: arrays.update(extra=arrays["0.bias"]), "Unknown parameter 'extra'"),
        (lambda arrays: arrays.update({"0.bias": np.zeros(9, "f")}), r"shape \(3,\)"),
        (lambda arrays: arrays.update({"0.bias": np.zeros(3)}), "float32"),
        (lambda arrays: arrays.update({"0.bias": np.full(3, np.nan, "f")}), "not finite"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, message, path):
    change(arrays := safetensors.numpy.load(members(path)["weights.safetensors"]))
    rewrite(path, {"weights.safetensors": safetensors.numpy.save(arrays)})
    with pytest.raises(lm.ModelFileError, match=message):
        lm.load(path)


def test_a_member_that_unpacks_to_far_more_is_refused_unread(path):
    rewrite(path, {"notes.safetensors": bytes(20 << 20)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(lm.ModelFileError, match="claims"):
        lm.load(path)


def test_a_cut_or_a_changed_byte_is_refused_or_harmless(net, path):
    whole = path.read_bytes()
    for place in range(0, len(whole), 53):
        path.write_bytes(whole[:place])
        with pytest.raises(lm.ModelFileError, match="model.lamella"):
            lm.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with contextlib.suppress(lm.ModelFileError):
            assert_same_state(lm.load(path), net)


def places(plain):
    for key in plain if isinstance(plain, dict) else range(min(len(plain), 2)):
        yield plain, key
        if isinstance(plain[key], dict | list):
            yield from places(plain[key])


def test_no_edit_of_what_the_data_settled_gets_past_with_a_bare_error(path):
    manifest, escaped = json.loads(members(path)["model.json"]), []
    for holder, key in places({name: manifest[name] for name in ("inputs", "outputs")}):
        original = holder[key]
        for holder[key] in (None, 0, 99, []):
            rewrite(path, {"model.json": json.dumps(manifest)})
            try:
                with contextlib.suppress(lm.LamellaError, lm.LamellaWarning):
                    lm.load(path).predict(X)
            except Exception as error:
                escaped.append((key, holder[key], error))
        holder[key] = original
    assert not escaped
