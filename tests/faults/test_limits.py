"""What asks for far too much is refused at once, in a process that could not have given it."""

import gzip
import json
import math
import re
import struct
import time
import zipfile
import zlib

import numpy as np
import pytest
from children import cap_memory, in_child
from dl4j_recordings import RECORDED

import lamella as lm
from lamella import defaults

DL4J = RECORDED / "1.0.0-beta6" / "penalties.zip"


@pytest.fixture(params=[math.inf, pytest.param(1, marks=pytest.mark.slow)], ids=["untimed", "in a second"])
def refusal(request):
    """Gives the message with which a function is refused, in a child that may take only 300 MiB more."""

    def capped(attempt):
        cap_memory(300 << 20)
        began = time.thread_time()  # This depends less than the clock on what else the machine is doing.
        with pytest.raises(lm.LamellaError) as caught:
            attempt()
        assert time.thread_time() - began < request.param
        return str(caught.value)

    return lambda attempt: in_child(capped, attempt)


def layer(kind, **settings):
    return {"type": kind, **settings}


ROWS, IMAGES, STEPS = (np.ones(shape, np.uint8) for shape in [(250_000, 4), (1024, 8, 8, 1), (32, 8, 2)])
BLOWN_UP = layer("upsample2d", size=2000)
POOLED = layer("global_max_pool")

SPECS = {
    "one weight": (ROWS, [layer("dense", units=10**6)] * 2, "268,435,456 values"),
    "many weights": (ROWS, [layer("dense", units=10**4)] * 2500, "parameters, and the limit is 268,435,456"),
    "units": (ROWS, [layer("dense", units=10**12)], "268435456"),
    "embedding": (ROWS, [layer("embedding", vocabulary=10**8, units=10**4)], "268,435,456 values"),
    "lstm": (STEPS, [layer("lstm", units=10**6)], "268,435,456 values"),
    "layers": (ROWS, [layer("dense", units=1)] * 10**5, "5,000 layers"),
    "kernel": (IMAGES, [layer("conv2d", filters=1, kernel=10**6, padding="same")], "268,435,456 values"),
    "window": (IMAGES, [layer("max_pool2d", size=16000, stride=1, padding="same")], "A batch of"),
    "dilation": (
        IMAGES,
        [layer("conv2d", filters=1, kernel=2, dilation=16000, padding="same")],
        "A batch of",
    ),
    "one activation": (IMAGES, [layer("pad2d", amount=10**6)], "268,435,456 values"),
    "many activations": (
        IMAGES,
        [BLOWN_UP, *[layer("activation", activation="tanh")] * 1000, POOLED],
        "One example",
    ),
    "steps": (ROWS, [layer("repeat_steps", count=5 * 10**7), layer("lstm", units=1)], "A batch of"),
    "batch of images": (IMAGES, [BLOWN_UP, POOLED], "limit is 68,719,476,736"),
    "batch of rows": (ROWS, [layer("dense", units=10**6)], "limit is 68,719,476,736"),
}


@pytest.mark.parametrize("name", SPECS)
def test_a_spec_that_asks_for_a_terabyte(refusal, name):
    x, layers, message = SPECS[name]
    text = json.dumps({"layers": [*layers, layer("output")], "fit": {"batch_size": 250_000}})
    assert message in refusal(lambda: lm.Network.from_spec(text).fit(x, np.arange(len(x)) % 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers = ['output']\ninput_shape = [1000000, 1000000]", "268,435,456 values"),
        ("layers = ['output']\nfit = { batch_size = 1000000000000 }", "268435456"),
        ("layers = ['output']\nensemble = 1000000000000", "<= 100"),
        ("seed = " + "9" * 10**6, "neither TOML nor JSON"),
        ("a" + ".a" * 10**5 + " = 1", "nested too deeply"),
        ("a = " + "[" * 10**5, "nested too deeply"),
        ('{"a":' * 10**5, "nested too deeply"),
        ('{"layers": ' + "[" * 200 + "]" * 200 + "}", "nested too deeply"),
        ("# " + "x" * (5 << 20) + "\n", "over the limit"),
    ],
    ids=lambda text: text[:40],
)
def test_a_spec_file_that_is_made_to_exhaust_its_reader(refusal, text, message, tmp_path):
    (path := tmp_path / "spec.toml").write_text(text)
    data = lm.Dataset(np.eye(2), np.arange(2))
    assert message in refusal(lambda: defaults.train_spec(path, data))


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((2**27,), layer("select_columns", columns=[0])),
        ((6, 6, 4), layer("depthwise_conv2d", kernel=1, multiplier=10**7)),
        ((None, 2**17), layer("reverse_steps")),
        ((8000, 8000, 4), layer("avg_pool2d", stride=1, padding="same")),
        ((None, 3), layer("centred_steps", stride=10**7, reach=10**7)),
    ],
    ids=lambda given: given["type"] if isinstance(given, dict) else "",
)
def test_lowering_takes_no_memory_in_proportion_to_a_size(refusal, shape, settings):
    spec = {"layers": [settings, *[layer("dense", units=10**6)] * 2], "input_shape": shape}
    assert refusal(lambda: lm.Network.from_spec(spec).summary())


def test_an_endless_spec_file(refusal):
    assert "over the limit" in refusal(lambda: lm.Network.from_spec("/dev/zero"))


def deflated_zeros(mebibytes):
    """A deflate stream of that many zeros."""
    packer = zlib.compressobj(9, wbits=-15)
    block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return block * mebibytes + packer.flush()


def with_member(source, path, name, content, method=zipfile.ZIP_STORED, claimed=None):
    """A copy of a zip, in whose index one member may say that it is packed, and how large it is unpacked."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for other in old.namelist():
            new.writestr(other, content if other == name else old.read(other))
        info = new.getinfo(name)
        info.compress_type, info.file_size = method, claimed or info.file_size
    return path


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "model.lamella"
    lm.Network([lm.Dense(3), lm.Output(2)], input_shape=4).save(path)
    return path


MEMBERS = ["model.json", "weights.safetensors", "updater.safetensors", "notes.safetensors"]
DL4J_MEMBERS = ["configuration.json", "coefficients.bin", "updaterState.bin"]


@pytest.mark.parametrize("name", MEMBERS + DL4J_MEMBERS)
@pytest.mark.parametrize(("claimed", "message"), [(2 << 30, "claims"), (10**12, "claims"), (999, "CRC")])
def test_a_zip_bomb_whatever_size_it_admits_to(refusal, name, claimed, message, own, tmp_path):
    source, bomb = own if name in MEMBERS else DL4J, deflated_zeros(2048)
    path = with_member(source, tmp_path / "bomb", name, bomb, zipfile.ZIP_DEFLATED, claimed)
    assert message in refusal(lambda: lm.load(path))


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_packed_by_a_method_without_a_bound(refusal, method, own, tmp_path):
    path = with_member(own, tmp_path / "bomb", "weights.safetensors", b"BZh9", method)
    assert "another method" in refusal(lambda: lm.load(path))


@pytest.mark.parametrize("name", ["model.json", "configuration.json"])
def test_json_of_millions_of_empty_lists(refusal, name, own, tmp_path):
    text = b'{"format": "lamella", "version": 1, "notes": {"a": {"b": [' + b"[]," * 5_000_000 + b"[]]}}}"
    path = with_member(own if name in MEMBERS else DL4J, tmp_path / "bomb", name, text)
    assert "over the limit" in refusal(lambda: lm.load(path))


def test_a_zip_whose_index_lists_a_million_members(refusal, tmp_path):
    entry = struct.pack("<4s24xH16x", b"PK\1\2", 1) + b"a"
    index = entry * 1_000_000
    (path := tmp_path / "bomb").write_bytes(index + struct.pack("<4s8xII2x", b"PK\5\6", len(index), 0))
    assert "its index" in refusal(lambda: lm.load(path))


@pytest.mark.parametrize("length", [None, 10**12])
def test_a_safetensors_header_that_claims_10_to_the_12_values(refusal, length, own, tmp_path):
    header = json.dumps({"0.weight": {"dtype": "F32", "shape": [10**6] * 2, "data_offsets": [0, 4 * 10**12]}})
    content = struct.pack("<Q", length or len(header)) + header.encode() + bytes(48)
    path = with_member(own, tmp_path / "bomb", "weights.safetensors", content)
    assert "damaged" in refusal(lambda: lm.load(path))


def test_a_dl4j_header_that_claims_10_to_the_12_values(refusal, tmp_path):
    with zipfile.ZipFile(DL4J) as archive:
        content = archive.read("coefficients.bin").replace(struct.pack(">q", 27), struct.pack(">q", 10**12))
    path = with_member(DL4J, tmp_path / "bomb", "coefficients.bin", content)
    assert "cut short" in refusal(lambda: lm.load(path))


@pytest.mark.parametrize(("units", "message"), [(10**12, "268435456"), (10**7, r"has shape \(")])
def test_a_description_that_asks_for_more_than_the_weights_hold(refusal, units, message, own, tmp_path):
    with zipfile.ZipFile(own) as archive:
        text = archive.read("model.json").replace(b'"units": 3', b'"units": %d' % units)
    path = with_member(own, tmp_path / "bomb", "model.json", text)
    assert re.search(message, refusal(lambda: lm.load(path)))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_idx_header_that_claims_10_to_the_12_values(refusal, pack, tmp_path):
    (path := tmp_path / "images").write_bytes(pack(struct.pack(">4I", 0x803, *[10**4] * 3) + bytes(999)))
    assert "promises shape (10000, 10000, 10000)" in refusal(lambda: lm.read_idx(path))


@pytest.mark.parametrize(("rows", "message"), [(2048, "claims to unpack"), (1, "it holds more")])
def test_a_gzip_bomb_whatever_size_it_admits_to(refusal, rows, message, tmp_path):
    header = gzip.compress(struct.pack(">4I", 0x803, rows, 1024, 1024))
    (path := tmp_path / "images").write_bytes(header + gzip.compress(bytes(1 << 20)) * 2048)
    assert message in refusal(lambda: lm.read_idx(path))


def test_a_model_of_zeros_is_no_bomb(tmp_path):
    net = lm.Network([lm.Dense(2300), lm.Output(2)], init=lm.Constant(0), updater=lm.Nesterovs(0.1))
    net.fit(np.zeros((2, 2300)), [0, 1])
    net.save(tmp_path / "zeros.zip")
    assert lm.load(tmp_path / "zeros.zip").saved().moments["0.weight:velocity"].shape == (2300, 2300)
