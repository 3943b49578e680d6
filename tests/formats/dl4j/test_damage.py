"""A damaged or hostile file gets a clear error, and never a crash, a hang or a large allocation."""

import re
import struct

import numpy as np
import pytest
from dl4j_recordings import load, rewritten
from peaks import peak_of_refusing

import lamella as lm
from lamella.errors import ModelFileError
from lamella.formats.dl4j.arrays import Stream, array_bytes, read_vector


def _changed(change):
    return lambda data: array_bytes(change(read_vector(data, "")))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"coefficients": _changed(lambda row: np.where(np.arange(27) == 20, np.nan, row))},
            "'1.weight' holds NaN",
        ),
        ({"coefficients": _changed(lambda row: row[:, :-1])}, "need 27 parameters, but it has 26"),
        ({"coefficients": _changed(lambda row: row.reshape(3, 9))}, "not one row"),
        ({"coefficients": lambda data: data[:-3]}, "coefficients.bin is damaged: it is cut short"),
        (
            {
                "coefficients": lambda data: data.replace(
                    struct.pack(">qH", 27, 5), struct.pack(">qH", 2**40, 5)
                )
            },
            "cut short",
        ),
        ({"coefficients": None}, "lacks coefficients.bin"),
        ({"updaterState": b"\xac\xed\0\5"}, "updaterState.bin is damaged"),
        ({"configuration": lambda text: text[:-9]}, "not valid JSON"),
        ({"configuration": b"[" * 100_000}, "nested too deeply"),
        ({"configuration": b'{"layers": []}'}, "neither a MultiLayerNetwork"),
        (
            {"configuration": lambda text: text.replace(b'"nin" : 3', b'"nin" : 5')},
            r"Layer 1 \(OutputLayer\): its nIn is 5",
        ),
        (
            {"configuration": lambda text: text.replace(b'"nout" : 3', b'"nout" : 99999999')},
            "27 parameters in all",
        ),
    ],
)
def test_damage_is_named(recorded, tmp_path, changes, message):
    with pytest.raises(ModelFileError, match=message):
        lm.load(rewritten(recorded("penalties"), tmp_path / "model.zip", **changes))


def test_a_truncated_zip(recorded, tmp_path):
    (tmp_path / "model.zip").write_bytes(recorded("penalties").read_bytes()[:900])
    with pytest.raises(ModelFileError, match="damaged or cut short"):
        lm.load(tmp_path / "model.zip")


def test_a_member_cannot_claim_more_than_the_file_holds(recorded, tmp_path):
    data = bytearray(recorded("penalties").read_bytes())
    entry = data.rindex(b"coefficients.bin") - 46
    data[entry + 20 : entry + 28] = struct.pack("<II", 2**31, 2**31)
    (tmp_path / "model.zip").write_bytes(data)
    with pytest.raises(ModelFileError, match="claims 2,147,483,648 bytes"):
        lm.load(tmp_path / "model.zip")


def test_updater_state_that_does_not_fit_starts_afresh_with_a_notice(recorded, tmp_path):
    short = _changed(lambda row: row[:, 1:])
    net, (notice,) = load(rewritten(recorded("penalties"), tmp_path / "model.zip", updaterState=short))
    assert "starts afresh" in notice
    assert not net.saved().moments


def test_a_graph_with_a_loop(recorded, edited):
    with pytest.raises(ModelFileError, match="loop"):
        lm.load(edited(recorded("vertices"), lambda top: top["vertexInputs"].update(a=["Add"])))


def test_arrays_in_old_layouts_and_other_precisions(resources):
    def read(name):
        return Stream((resources / name).read_bytes(), name).array()

    np.testing.assert_allclose(read("arrays/NDArray_javacpp.bin"), np.arange(1, 121).reshape(2, 3, 4, 5))
    np.testing.assert_array_equal(read("arrays/NDArray_longshape_float.bin"), [[1, 2, 3, 4, 5]])
    assert read("100b6/CustomLayerExample_Input_100b6_half.bin").dtype == ">f2"


@pytest.mark.parametrize(
    ("name", "key"),
    [("graves-lstm", "nout"), ("depthwise", "depthMultiplier"), ("convolution-of-rows", "inputHeight")],
)
def test_a_size_in_the_json_allocates_nothing(recorded, tmp_path, name, key):
    def enlarged(text):
        return re.sub(rf'"{key}" : \d+', f'"{key}" : 20000000', text.decode())

    path = rewritten(recorded(name), tmp_path / "model.zip", configuration=enlarged)
    lm.load(recorded("penalties"))  # so that no import is counted
    assert peak_of_refusing(path) < 1 << 20
