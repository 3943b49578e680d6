"""The optional input that gives each sequence's steps."""

import numpy as np
import onnx
import onnxruntime
from agreement import normal

import lamella as lm

X, LENGTHS = normal(3, 6, 2), np.array([6, 2, 4])


def test_onnx_runtime_is_silent_with_lengths_and_without(tmp_path, capfd):
    net = lm.Network([lm.LSTM(3), lm.Output(2)], input_shape=(None, 2))
    net.save(path := tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(path)
    whole = session.run(["output"], {"input": X})[0]
    cut = session.run(["output"], {"input": X, "lengths": LENGTHS})[0]
    assert capfd.readouterr() == ("", "")
    np.testing.assert_allclose(whole, net.output(X), atol=1e-6)
    np.testing.assert_allclose(cut, net.output(lm.Dataset(X, lengths=LENGTHS)), atol=1e-6)
    assert not np.allclose(whole, cut, atol=1e-4)


def test_a_file_that_is_read_by_its_operators_leaves_the_lengths_out(tmp_path):
    net = lm.Network([lm.GRU(3), lm.Output(2)], input_shape=(None, 2))
    net.save(path := tmp_path / "m.onnx")
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    np.testing.assert_allclose(lm.load(path, input_shape=(6, 2)).output(X), net.output(X), atol=1e-6)
