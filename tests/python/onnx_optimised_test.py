"""hone-onnx on models that ONNX Runtime has optimised, and on its own operators."""

# ruff: noqa: F811

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import convert, model_of, optimised  # noqa: F401


def test_an_optimised_transformer_layer(convert, tmp_path):
    model = model_of(
        """g (float[n, 5, 8] x) => (float[n, 5, 5] y)
        <float half = {0.5}, float one = {1}, float two = {2}, float root = {1.4142135}> {
            mean = ReduceMean<axes=[-1]>(x) centred = Sub(x, mean) square = Pow(centred, two)
            variance = ReduceMean<axes=[-1]>(square) safe = Add(variance, half) spread = Sqrt(safe)
            unit = Div(centred, spread) scaled = Mul(unit, gain) normal = Add(scaled, gain)
            product = MatMul(normal, w) h = Add(product, bias)
            d = Div(h, root) e = Erf(d) f = Add(e, one) m = Mul(h, half) gelu = Mul(m, f)
            keys = Transpose<perm=[0, 2, 1]>(gelu) scores = MatMul(gelu, keys) s = Div(scores, two)
            y = Softmax<axis=2>(s)
        }""",
        11,
        gain=(8,),
        w=(8, 6),
        bias=(6,),
    )
    fused = optimised(model, tmp_path)
    assert {"LayerNormalization", "BiasGelu", "FusedMatMul"} < {n.op_type for n in fused.graph.node}
    first, _, last = convert(model, "--dim", "n=2")[0]
    scores = "matmul --shape 5x5x6 --batch 2 --alpha 0.5 --transpose-b"
    assert convert(fused, "--dim", "n=2")[0] == [first, scores, last]


@pytest.mark.parametrize("level", ["ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"])
def test_an_optimised_convolutional_network(convert, tmp_path, level):
    model = model_of(
        """g (float[n, 20, 12, 12] x) => (float[n, 10] y) <float[4] scales = {1, 1, 2, 2}> {
            a = Conv<strides=[2, 2]>(x, k) b = Relu(a) c = MaxPool<kernel_shape=[2, 2]>(b)
            d = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(
                c, "", scales)
            e = Conv(d, l) f = Flatten(e) y = MatMul(f, w)
        }""",
        k=(32, 20, 3, 3),
        l=(5, 32, 1, 1),
        w=(320, 10),
    )
    fused = optimised(model, tmp_path, level)
    assert any(node.domain for node in fused.graph.node)
    assert convert(fused, "--dim", "n=2")[0] == ["matmul --shape 2x10x320 --constant-b"]


@pytest.mark.parametrize(
    "node, activation",
    [
        ("Relu", "relu"),
        ("Sigmoid", "logistic"),
        ("Tanh", "tanh:1,1"),
        ("Softplus", "soft_relu"),
        ("LeakyRelu", "leaky_relu:0.01"),
        ("Elu<alpha=0.5>", "elu:0.5"),
        ("Softsign", ""),
    ],
)
def test_a_fused_gemm_keeps_an_activation_that_hone_has(convert, tmp_path, node, activation):
    text = f"""g (float[2, 3] x) => (float[2, 4] y) {{
        a = Gemm<transB=1, alpha=2.0>(x, w, c) b = {node}(a) y = Softmax(b)
    }}"""
    fused = optimised(model_of(text, w=(4, 3), c=(4,)), tmp_path)
    assert fused.graph.node[0].op_type == "FusedGemm"
    option = f" --activation {activation}" if activation else ""
    assert convert(fused)[0] == [
        f"matmul --shape 2x4x3 --bias-shape 4 --alpha 2 --transpose-b{option} --constant-b",
        "softmax --shape 2x4",
    ]


@pytest.mark.parametrize(
    "a, b, flags, problem",
    [
        ("4, 3", "4, 5", "transA=1", "--shape 3x5x4 --transpose-a"),
        ("4", "5, 4", "transA=1, transB=1", "--a-shape 4 --b-shape 5x4 --transpose-b"),
        (
            "3, 2, 4",
            "5, 2, 4",
            "transBatchA=1, transBatchB=1, transB=1",
            "--shape 3x5x4 --batch 2 --transpose-b",
        ),
    ],
)
def test_a_fused_matmul_keeps_its_transposes(convert, a, b, flags, problem):
    text = (
        f"g (float[{a}] a, float[{b}] b) => (y) {{ y = com.microsoft.FusedMatMul<{flags}>(a, b) }}"
    )
    assert convert(model_of(text))[0] == [f"matmul {problem}"]


@pytest.mark.parametrize(
    "inputs, node",
    [
        (
            "float[3,2,4] a, float[5,2,4] b",
            "FusedMatMul<transBatchA=1,transBatchB=1,transB=1>(a,b)",
        ),
        ("float[2,3,4] a", "QuickGelu(a)"),
        ("float[2,3,4] a, float[4] g", "SkipLayerNormalization(a, a, g)"),
        ("int32[2,3] i, float[9,4] e, float[4] g", 'EmbedLayerNormalization(i,"",e,e,"",g,g)'),
        ("float[2,3,4] a, float[4,18] w, float[18] b", "Attention<num_heads=2>(a, w, b)"),
        (
            "float[2,3,4] a, float[4,10] w, float[10] b",
            "Attention<num_heads=2, qkv_hidden_sizes=[2,2,6]>(a, w, b)",
        ),
        (
            "float[2,3,4] q, float[2,5,4] k, float[2,5,6] v",
            "MultiHeadAttention<num_heads=2>(q,k,v)",
        ),
        ("float[2,3,4] q, float[2,2,5,2] k", "MultiHeadAttention<num_heads=2>(q, k, k)"),
        (
            "float[1,2,32] q, int32[1] n",
            'GroupQueryAttention<num_heads=2, kv_num_heads=1>(q, "", "", "", "", n, two)',
        ),
        ("float[2,3,4] a, uint8[4,5] b", "DynamicQuantizeMatMul(a, b, s)"),
        ("uint8[2,3,4] a, uint8[4,5] b", "MatMulIntegerToFloat(a, b, s, s)"),
        (
            "float[2,16] a, uint8[5,1,8] b, float[5] c",
            "MatMulNBits<K=16, N=5, bits=4, block_size=16>(a, b, c)",
        ),
        ("uint8[2,4] a, uint8[5,4] b", "QGemm<transB=1>(a, s, z, b, s, z)"),
        ("uint8[2,1] a, uint8[3] b", "QLinearAdd(a, s, z, b, s, z, s, z)"),
        ("uint8[2,1] a, uint8[2,3] b", "QLinearConcat<axis=1>(s, z, a, s, z, b, s, z)"),
        ("uint8[1,5,6,3] a", "QLinearGlobalAveragePool<channels_last=1>(a, s, z, s, z)"),
        ("uint8[1,5,6,3] a", "NhwcMaxPool<kernel_shape=[2,3]>(a)"),
        (
            "uint8[1,5,6,3] a, uint8[4,3,2,2] w",
            "QLinearConv<channels_last=1>(a, s, z, w, s, z, s, z)",
        ),
    ],
)
def test_onnx_runtime_operators_give_the_shapes_of_a_real_run(convert, inputs, node):
    others = ", mask" if "Embed" in node else ", keys, values" if "Group" in node else ""
    model = model_of(
        f"""g ({inputs}) => (y) <float s = {{1}}, uint8 z = {{0}}, int32 two = {{2}}> {{
            made{others} = com.microsoft.{node}
            real = Cast<to=1>(made)
            y = Softmax(real)
        }}"""
    )
    feed = {
        given.name: np.ones(
            [dim.dim_value for dim in given.type.tensor_type.shape.dim],
            onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type),
        )
        for given in model.graph.input
    }
    [y] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    assert convert(model)[0][-1] == f"softmax --shape {'x'.join(map(str, y.shape))}"
