"""The products and softmaxes that the provider takes, against ONNX Runtime's own."""

# ruff: noqa: F811

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from ort_sessions import codes, environment, floats, needs_provider, pair  # noqa: F401

pytestmark = needs_provider

K, N = 48, 37
LAYER = "g (float[b,s,48] x) => (float[b,s,37] y) {{ p = MatMul(x, w) h = Add(bias, p) {} }}"
SIZES = [(1, 1), (2, 33), (1, 0), (0, 3), (3, 70)]
WEIGHTS = {"w": floats(K, N) / 4, "bias": floats(N)}


@pytest.mark.parametrize(
    ("nodes", "activation", "constants"),
    [
        ("y = Relu(h)", "relu", {}),
        ("y = LeakyRelu<alpha=0.25>(h)", "leaky_relu", {}),
        ("y = Clip(h, low, high)", "lu_bounded_relu", {"low": -1.0, "high": 6.0}),
        ("y = com.microsoft.QuickGelu(h)", "swish", {}),
        ("y = com.microsoft.FastGelu(h)", "gelu_tanh", {}),
        ("t = Sigmoid(h) y = Mul(h, t)", "swish", {}),
        (
            "t = Div(h, root) e = Erf(t) u = Add(e, one) v = Mul(h, u) y = Mul(v, half)",
            "gelu",
            {"root": 2**0.5, "one": 1.0, "half": 0.5},
        ),
    ],
)
def test_a_layer_is_one_call_at_every_size(pair, nodes, activation, constants):
    both = pair(LAYER.format(nodes), **WEIGHTS, **constants)
    assert both.pieces == [2 + nodes.count(" = ")]
    for size in SIZES:
        both.agree(x=floats(*size, K))
    assert len(both.problems) == 3
    assert all(f"--activation {activation}" in problem for problem in both.problems)


def test_what_only_looks_like_an_activation_is_left(pair):
    nodes = "t = Div(h, root) e = Erf(t) u = Add(e, one) v = Mul(h, u) y = Mul(v, half)"
    both = pair(LAYER.format(nodes), **WEIGHTS, root=1.4, one=1.0, half=0.5)
    assert both.pieces == [2]
    both.agree(x=floats(2, 3, K))


@pytest.mark.parametrize(
    "nodes",
    ["t = Clip(p, tiny)", "r = Relu(p) t = Add(r, tiny)", "r = Softplus(p) t = Add(r, tiny)"],
)
def test_what_keeps_a_logarithm_finite_is_kept(pair, nodes):
    text = f"g (float[m,48] x) => (y) {{ p = MatMul(x, w) {nodes} y = Log(t) }}"
    pair(text, w=np.ones((K, N), "f4"), tiny=1e-10).agree(x=np.float32([[0] * K, [-9] * K]))


def test_a_result_that_is_read_twice_ends_the_piece(pair):
    text = """g (float[m,48] x) => (float[m,37] h, float[m,37] y)
        { p = MatMul(x, w) h = Add(p, bias) y = Relu(h) }"""
    both = pair(text, **WEIGHTS)
    assert both.pieces == [2]
    both.agree(x=floats(5, K))


def test_a_residual_may_broadcast_either_way_in_a_run(pair):
    text = """g (float[b,s,48] x, float[c,t,37] r) => (float[?,?,37] y)
        { p = MatMul(x, w) h = Add(p, bias) y = Add(r, h) }"""
    both = pair(text, **WEIGHTS)
    assert both.pieces == [3]
    for rows, others in [((2, 5), (2, 5)), ((2, 5), (1, 1)), ((1, 5), (3, 1))]:
        both.agree(x=floats(*rows, K), r=floats(*others, N))
    assert ["--residual" in problem for problem in both.problems] == [True, False, False]


@pytest.mark.parametrize("turn_a", [0, 1])
@pytest.mark.parametrize("turn_b", [0, 1])
@pytest.mark.parametrize("bias", [(), (N,), (1, N), (9, 1), (9, N)])
def test_gemm(pair, turn_a, turn_b, bias):
    text = f"""g (float[?,?] a) => (float[?,?] y)
        {{ y = Gemm<alpha=0.5, beta=-2.0, transA={turn_a}, transB={turn_b}>(a, w, c) }}"""
    both = pair(text, w=floats(N, K) if turn_b else floats(K, N), c=floats(*bias))
    assert both.pieces == [1]
    both.agree(a=floats(K, 9) if turn_a else floats(9, K))


@pytest.mark.parametrize(
    ("a", "b"), [((2, 1, 5, 7), (3, 7, 4)), ((5, 7), (2, 7, 1)), ((2, 5, 0), (2, 0, 3))]
)
def test_products_of_two_inputs_broadcast(pair, a, b):
    open_a, open_b = (",".join("?" * len(shape)) for shape in (a, b))
    both = pair(f"g (float[{open_a}] a, float[{open_b}] b) => (y) {{ y = MatMul(a, b) }}")
    assert both.pieces == [1]
    both.agree(a=floats(*a), b=floats(*b))


def test_a_vector_times_a_weight(pair):
    both = pair("g (float[48] x) => (y) { p = MatMul(x, w) y = Add(p, bias) }", **WEIGHTS)
    assert both.pieces == [2]
    both.agree(x=floats(K))


def test_sizes_that_differ_are_named(pair):
    both = pair("g (float[?,?] x) => (y) { y = MatMul(x, w) }", w=floats(K, N))
    with pytest.raises(InvalidArgument, match=r"hone: MatMul0: .*47 and 48"):
        both.own.run(None, {"x": floats(2, 47)})


def test_a_weight_that_others_read_or_replace_stays(pair):
    text = "g (float[m,48] x) => (y, z) { y = MatMul(x, w) z = Neg(w) }"
    both = pair(text, w=floats(K, N))
    assert both.pieces == [1]
    both.agree(x=floats(3, K))
    both = pair("g (float[m,48] x, float[48,37] w) => (y) { y = MatMul(x, w) }", w=floats(K, N))
    both.agree(x=floats(3, K))
    both.agree(x=floats(3, K), w=floats(K, N, seed=1))


def test_other_types_are_left(pair):
    both = pair("g (double[m,48] x) => (y) { y = MatMul(x, w) }", w=floats(K, N).astype(float))
    assert both.pieces == []


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("level", "tolerance"), [(0, 2e-5), (4, 0.02)])
def test_matmul_nbits(pair, bits, has_zeros, level, tolerance):
    random = np.random.default_rng(0)
    constants = {
        "w": random.integers(0, 256, (N, 3, 4 * bits), "u1"),
        "scales": floats(N, 3),
        "bias": floats(N),
    }
    if has_zeros:
        constants["zeros"] = random.integers(0, 256, (N, 2 if bits == 4 else 3), "u1")
    text = f"""g (float[b,s,96] x) => (y) {{
        p = com.microsoft.MatMulNBits<K=96, N=37, bits={bits}, block_size=32,
            accuracy_level={level}>(x, w, scales{", zeros" * has_zeros})
        y = Add(p, bias) }}"""
    both = pair(text, **constants)
    assert both.pieces == [2]
    for size in SIZES:
        both.agree(tolerance, x=floats(*size, 96))


def test_matmul_nbits_with_a_short_last_block(pair):
    text = """g (float[m,40] x) => (y)
        { y = com.microsoft.MatMulNBits<K=40, N=37, bits=4, block_size=32>(x, w, scales) }"""
    both = pair(text, w=codes("u1", N, 2, 16), scales=floats(N, 2))
    both.agree(x=floats(3, 40))


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("scales", [(), (N,)])
def test_products_that_share_a_dynamic_quantisation(pair, dtype, scales):
    product = """i{0} = MatMulInteger(q, w{0}, zero, w_zero) f{0} = Cast<to=1>(i{0})
        s{0} = Mul(scale, w_scale) p{0} = Mul(f{0}, s{0}) y{0} = Add(p{0}, bias)"""
    text = f"""g (float[b,s,48] x) => (y1, y2)
        {{ q, scale, zero = DynamicQuantizeLinear(x) {product.format(1)} {product.format(2)} }}"""
    both = pair(
        text,
        w1=codes(dtype, K, N),
        w2=codes(dtype, N, K).T,
        w_zero=codes(dtype, *scales),
        w_scale=np.abs(floats(*scales)),
        bias=floats(N),
    )
    assert both.pieces == [11]
    for size in [(1, 1), (2, 33)]:
        both.agree(0.02, x=floats(*size, K))


def test_a_quantisation_that_others_read_is_left(pair):
    text = """g (float[m,48] x) => (y, scale) {
        q, scale, zero = DynamicQuantizeLinear(x)
        y = com.microsoft.MatMulIntegerToFloat(q, w, scale, w_scale, zero) }"""
    assert pair(text, w=codes("i1", K, N), w_scale=0.5).pieces == []


@pytest.mark.parametrize(
    ("nodes", "tolerance"),
    [
        ("y = com.microsoft.DynamicQuantizeMatMul(x, w, w_scale, w_zero, bias)", 0.02),
        ("v = DequantizeLinear(w, w_scale, w_zero) y = MatMul(x, v)", 2e-5),
        ("y = com.microsoft.MatMulIntegerToFloat(q, w, scale, w_scale, zero, w_zero, bias)", 2e-5),
        ("y = QLinearMatMul(q, scale, zero, w, w_scale, w_zero, y_scale, zero)", 0.01),
        (
            """a = DequantizeLinear(q, scale, zero) v = DequantizeLinear(w, w_scale, w_zero)
            p = Gemm(a, v, bias) y = QuantizeLinear(p, y_scale, zero)""",
            0.01,
        ),
    ],
)
def test_other_forms_of_eight_bits(pair, nodes, tolerance):
    both = pair(
        f"g (float[m,48] x, uint8[m,48] q) => (y) {{ {nodes} }}",
        w=codes("i1", K, N),
        w_scale=np.abs(floats(N)) / 50,
        w_zero=np.zeros(N, "i1"),
        scale=0.02,
        zero=np.uint8(100),
        y_scale=0.1,
        bias=floats(N),
    )
    assert both.pieces == [nodes.count(" = ")]
    for rows in (1, 40):
        both.agree(tolerance, x=floats(rows, K), q=codes("u1", rows, K))


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", ["", "<axis=0>", "<axis=1>", "<axis=-1>"])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax(pair, op, axis, opset):
    both = pair(f"g (float[a,b,c] x) => (y) {{ y = {op}{axis}(x) }}", opset)
    assert both.pieces == [1]
    for shape in [(2, 5, 19), (1, 1, 1), (2, 0, 3)]:
        both.agree(x=floats(*shape))
