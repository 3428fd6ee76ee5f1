"""Attention from Python, on those of ONNX's own cases for its Attention node that hone covers."""

import importlib
import os

import numpy as np
import onnx
import pytest
from honed import BIN, Daemon
from onnx.backend.test.case import node as cases

import hone

importlib.import_module("onnx.backend.test.case.node.attention")  # which makes them
DEVICE = os.environ.get("HONE_TEST_DEVICE", "cpu")
COVERED = {"q_num_heads", "kv_num_heads", "scale", "is_causal", "softmax_precision"}
# These only choose what the node's fourth output is.
COVERED |= {"qk_matmul_output_mode"}


def options_of(case):
    return {x.name: onnx.helper.get_attribute_value(x) for x in case.model.graph.node[0].attribute}


CASES = [
    pytest.param(case, id=case.name)
    for case in cases._NodeTestCases
    if [node.op_type for node in case.model.graph.node] == ["Attention"]
    and options_of(case).keys() <= COVERED
]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daemon")
    daemon = Daemon(folder, "--read-only", listen="127.0.0.1:0", opencl=DEVICE != "cpu")
    yield daemon
    daemon.kill()


def split(x, heads):
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def test_there_are_cases():
    assert len(CASES) >= 50


@pytest.mark.parametrize("case", CASES)
def test_onnx_node(client, case):
    ((inputs, (expected, *_)),), options = case.data_sets, options_of(case)
    given, names = iter(inputs), [*case.model.graph.node[0].input, "", "", "", ""][:7]
    q, k, v, mask, past_k, past_v, lengths = (next(given) if name else None for name in names)
    k, v = (split(x, options.get("kv_num_heads")) for x in (k, v))
    offset = 0 if lengths is None else None
    if past_k is not None:
        k, v, offset = (
            np.concatenate([past_k, k], 2),
            np.concatenate([past_v, v], 2),
            past_k.shape[2],
        )
    if mask is not None:
        padding = [(0, 0)] * (mask.ndim - 1) + [(0, k.shape[2] - mask.shape[-1])]
        mask = np.pad(mask, padding, constant_values=False if mask.dtype == bool else -np.inf)
    causal = bool(options.get("is_causal"))
    y = client.attention(
        *(split(q, options.get("q_num_heads")), k, v),
        mask=mask,
        key_lengths=lengths,
        scale=options.get("scale"),
        causal=causal,
        causal_offset=offset if causal else None,
        heads_last=q.ndim == 3,
        device=DEVICE,
    )
    # ONNX rounds each step to the operands' type.
    tolerance = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}[q.dtype.name]
    got = np.asarray(y, "f4").reshape(expected.shape)
    np.testing.assert_allclose(got, expected.astype("f4"), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["i8", "u1"])
def test_a_mask_of_integers_is_refused(client, dtype):
    q = np.ones((1, 1, 2, 8), "f4")
    with pytest.raises(hone.InvalidArgumentError, match="mask holds u?int.*bool or to floats"):
        client.attention(q, q, q, mask=np.ones((2, 2), dtype))


def test_in_process_and_in_a_chain(client, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    q, k, v = np.random.default_rng(1).normal(size=(3, 1, 2, 5, 8)).astype("f4")
    weights = np.exp(q @ k.swapaxes(2, 3) / 8**0.5) * np.tri(5)
    expected = weights / weights.sum(3, keepdims=True) @ v
    chain = client.chain()
    chain.attention(q, k, v, causal=True)
    np.testing.assert_allclose(chain.run(), expected, atol=1e-5)
    with hone.local(tmp_path / "cache.db", cuda=False) as engine:
        np.testing.assert_allclose(engine.attention(q, k, v, causal=True), expected, atol=1e-5)
