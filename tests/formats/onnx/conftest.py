import json

import numpy as np
import onnx
import onnxruntime
import pytest


class Exported:
    """A network written as ONNX, checked, and opened in ONNX Runtime."""

    def __init__(self, net, path):
        net.save(path)
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(path, options)
        self.metadata = {
            k: json.loads(v) for k, v in self.session.get_modelmeta().custom_metadata_map.items()
        }
        required = (port for port in self.session.get_inputs() if not port.type.startswith("optional"))
        self.inputs = {port.name: port.shape for port in required}
        self.operators = {node.op_type for node in onnx.load(path).graph.node}

    def __call__(self, **feeds):
        names = [port.name for port in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feeds), strict=True))

    def gives(self, expected, name="output", /, **feeds):
        actual = self(**feeds)[name]
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.fixture
def export(tmp_path):
    return lambda net: Exported(net, str(tmp_path / "model.onnx"))
