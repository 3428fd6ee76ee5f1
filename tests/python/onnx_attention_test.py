"""hone-onnx on attention."""

import pytest
from onnx_models import convert, model_of  # noqa: F401

HEADS = "float[2,4,5,8] q, float[2,4,7,8] k, float[2,4,7,8] v"
FLAT = "float[2,5,32] q, float[2,7,32] k, float[2,7,32] v"


def attention_in(convert, inputs, body):  # noqa: F811
    problems, notes = convert(model_of(f"g ({inputs}) => (y) {{ {body} }}", opset=23))
    return [problem for problem in problems if problem.startswith("attention")], notes


@pytest.mark.parametrize(
    "inputs, node, words",
    [
        (HEADS, "Attention(q, k, v)", ["2x4x5x7x8"]),
        (FLAT, "Attention<q_num_heads=4, kv_num_heads=4, is_causal=1>(q, k, v)", ["--causal"]),
        (
            HEADS + ", bool[5,10] m, float[2,4,3,8] p",
            "Attention(q, k, v, m, p, p)",
            ["2x4x5x10x8", "--mask-shape 5x10", "--mask-dtype bool"],
        ),
        (
            FLAT + ", int32[2,7] m",
            'com.microsoft.MultiHeadAttention<num_heads=4>(q, k, v, "", m)',
            ["2x4x5x7x8", "--mask-shape 2x1x1x7"],
        ),
        ("float[2,5,4,3,8] q", "com.microsoft.MultiHeadAttention<num_heads=4>(q)", ["2x4x5x5x8"]),
        (
            "float[1,1,64] q, float[1,2,99,8] p, int32[1] n, int32 t",
            'com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(q,"","",p,p,n,t)',
            ["1x4x1x100x8", "--kv-heads 2", "--causal", "--key-lengths-shape 1"],
        ),
        (
            "float[2,5,16] x, float[16,96] w, float[96] b, int32[2] n",
            "com.microsoft.Attention<num_heads=4>(x, w, b, n)",
            ["2x4x5x5x8", "--key-lengths-shape 2"],
        ),
    ],
)
def test_a_fused_node_gives_its_row(convert, inputs, node, words):  # noqa: F811
    (problem,), _ = attention_in(convert, inputs, f"y = {node}")
    assert [word for word in words if word in problem] == words


@pytest.mark.parametrize(
    "inputs, node, reason",
    [
        (HEADS, "Attention<softcap=30.0>(q, k, v)", "caps its scores"),
        ("float[1,1,2,512] q", "Attention(q, q, q)", "deeper than 256"),
        (FLAT, "com.microsoft.MultiHeadAttention<num_heads=4>(q, k, q)", "do not fit"),
    ],
)
def test_what_hone_lacks_is_named(convert, inputs, node, reason):  # noqa: F811
    problems, notes = attention_in(convert, inputs, f"y = {node}")
    assert not problems and reason in notes


@pytest.mark.parametrize(
    "steps, words",
    [
        ("p = Softmax(s)", ["2x4x5x7x8"]),
        ("d = Div(s, c) a = Add(m, d) p = Softmax(a)", ["--mask-shape 2x1x1x7"]),
        ("a = Where(b, s, c) p = Softmax(a)", ["--mask-shape 5x7", "--mask-dtype bool"]),
        ("w = Softmax(s) n = IsNaN(w) p = Where(n, c, w)", ["2x4x5x7x8"]),
        ("p = Softmax<axis=2>(s)", None),
        ("a = Mul(s, m) p = Softmax(a)", None),
        ("w = Softmax(s) p = Mul(w, w)", None),
    ],
)
def test_attention_that_is_written_out(convert, steps, words):  # noqa: F811
    inputs = HEADS + ", float c, float[2,1,1,7] m, bool[5,7] b"
    body = f"t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) {steps} y = MatMul(p, v)"
    problems, _ = attention_in(convert, inputs, body)
    assert [[word for word in words if word in x] for x in problems] == ([words] if words else [])
