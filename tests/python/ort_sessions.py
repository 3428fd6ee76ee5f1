"""Runs small ONNX models in ONNX Runtime, alone and with hone's provider."""

import numpy as np
import onnxruntime
import pytest
from honed import BIN
from onnx import numpy_helper
from onnx_models import model_of

import hone

VERSION = tuple(map(int, onnxruntime.__version__.split(".")))
LIBRARY = BIN / "libhone-onnxruntime.so"
needs_provider = pytest.mark.skipif(not LIBRARY.exists(), reason="the provider is not built")


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    monkeypatch.setenv("HONE_CACHE", str(tmp_path / "cache.db"))


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def codes(dtype, *shape):
    """Bytes whose products cannot saturate ONNX Runtime's sums on a processor without VNNI."""
    low, high = (0, 128) if dtype == "u1" else (-64, 64)
    return np.random.default_rng(shape).integers(low, high, shape, dtype)


def model_with(text, opset=18, **constants):
    model = model_of(text, opset)
    for name, value in constants.items():
        array = np.asarray(value, "f4" if isinstance(value, float) else None)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}{index}"
    return model


def quiet(level="ORT_ENABLE_ALL"):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    return options


class Pair:
    """ONNX Runtime alone, and with hone taking all that it can."""

    def __init__(self, model, folder, level):
        data, self._trace = model.SerializeToString(), folder / "trace"
        self._trace.write_text("")
        self.plain = onnxruntime.InferenceSession(data, quiet("ORT_DISABLE_ALL"))
        self.own = hone.ort.session(data, quiet(level), trial="all", trace=self._trace)

    def _lines(self, kind):
        lines = (line.split("\t") for line in self._trace.read_text().splitlines())
        return [line[1:] for line in lines if line[0] == kind]

    @property
    def pieces(self):
        """The number of nodes in each."""
        return sorted(int(line[2]) for line in self._lines("piece"))

    @property
    def problems(self):
        return [line[2] for line in self._lines("call")]

    def agree(self, tolerance=2e-5, **feed):
        """Within that share of each output's largest element."""
        for expected, found in zip(
            self.plain.run(None, feed), self.own.run(None, feed), strict=True
        ):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            most = tolerance * np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
            np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=most)


@pytest.fixture
def pair(tmp_path):
    """ONNX Runtime shows a provider the graph after its basic rewrites, unless those are off."""

    def pair(text, opset=18, level="ORT_DISABLE_ALL", **constants):
        return Pair(model_with(text, opset, **constants), tmp_path, level)

    return pair
