"""Makes small ONNX models for the tests, and runs hone-onnx on them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from hone._onnx.command import run


def model_of(text, opset=18, **weights):
    imports = f'"": {opset}, "local": 1, "other": 1, "com.microsoft": 1'
    model = parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> {text}")
    for name, shape in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, "f4"), name))
    return model


@pytest.fixture
def convert(tmp_path, capsys, client):
    """Gives the problems as the daemon reads them, and standard error."""

    def convert(model, *words):
        onnx.save(model, tmp_path / "model.onnx")
        status = run([str(tmp_path / "model.onnx"), *words])
        text, notes = capsys.readouterr()
        assert status == (0 if text else 2)
        return [task.problem for task in client.check_sweep(text)] if text else [], notes

    return convert


def optimised(model, folder, level="ORT_ENABLE_ALL"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(options.optimized_model_filepath)
