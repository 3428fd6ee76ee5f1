"""hone-onnx on quantised models."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import convert, model_of, optimised  # noqa: F401
from onnxruntime import quantization

# ruff: noqa: F811
T = onnx.TensorProto
INPUTS = """float[2, 64] x, float16[2, 64] h, uint8[2, 64] u, int8[2, 64] i, int16[2, 64] wide,
    float[64, 2] turned, int8[64, 8] varying, float given"""
# Each has a type, a shape, and the value of every element.
CONSTANTS = {
    "w": (T.INT8, (64, 8), 1),
    "wt": (T.INT8, (8, 64), 1),
    "w4": (T.INT4, (64, 8), 1),
    "wu4": (T.UINT4, (64, 8), 1),
    "w8f": (T.FLOAT8E4M3FN, (64, 8), 1),
    "stack": (T.INT8, (3, 64, 8), 1),
    "real": (T.FLOAT, (64, 8), 1),
    "packed": (T.UINT8, (8, 2, 16), 1),
    "s": (T.FLOAT, (), 0.5),
    "s2": (T.FLOAT, (), 0.25),
    "sh": (T.FLOAT16, (), 1),
    "sm": (T.FLOAT, (2,), 1),
    "sn": (T.FLOAT, (8,), 1),
    "sk": (T.FLOAT, (64,), 1),
    "sg": (T.FLOAT, (2, 8), 1),
    "sgt": (T.FLOAT, (8, 2), 1),
    "zero": (T.INT8, (), 0),
    "zeros": (T.INT8, (8,), 0),
    "zi": (T.INT8, (), 3),
    "zu": (T.UINT8, (), 3),
    "zm": (T.UINT8, (2,), 3),
    "zg": (T.UINT4, (2, 8), 3),
    "zp": (T.UINT8, (8, 1), 3),
    "c": (T.INT32, (8,), 1),
    "order": (T.INT32, (64,), 0),
}


def model_with(nodes, **constants):
    nodes = nodes.replace("DQ", "DequantizeLinear").replace("ms.", "com.microsoft.")
    nodes = nodes.replace("NBits<", "com.microsoft.MatMulNBits<K=64, N=8, ")
    model = model_of(f"g ({INPUTS}) => (y) {{ {nodes} }}", 21)
    for name, (element, shape, value) in (CONSTANTS | constants).items():
        array = np.full(shape, value, helper.tensor_dtype_to_np_dtype(element))
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


U8, I8 = "--dtype qasymm8", "--dtype qasymm8_signed"
B8, B4 = "--b-bits 8", "--b-bits 4 --b-group 32"
BIAS, ZEROS, OUT = "--bias-shape 8", "--b-zeros-shape scalar", "--out-scale 1"
QDQ = "a = DQ(u, s, zu) b = DQ(w, s)"


@pytest.mark.parametrize(
    "nodes, options",
    [
        ("y = NBits<block_size=32>(x, packed, sgt)", B4),
        ("y = NBits<block_size=32, accuracy_level=4>(x, packed, sgt)", f"{B4} --quantize-a"),
        ('y = NBits<block_size=32>(x, packed, sgt, zp, "", sn)', f"{BIAS} {ZEROS} {B4}"),
        ("y = NBits<block_size=128, bits=8>(h, packed, sh)", f"--dtype f16 {B8}"),
        ("y = MatMulInteger(u, w)", f"{U8} {B8}"),
        ("y = MatMulInteger(i, w, zi, zi)", f"{I8} {ZEROS} {B8}"),
        (
            """q, scale, point = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, point, zeros)
            f = Cast<to=1>(p) both = Mul(scale, sn) y = Mul(f, both)""",
            f"{B8} --quantize-a",
        ),
        ("y = ms.DynamicQuantizeMatMul(x, w, sn, zi, sn)", f"{BIAS} {ZEROS} {B8} --quantize-a"),
        ("y = ms.MatMulIntegerToFloat(u, w, given, sn, zu, zeros, sn)", f"{U8} {BIAS} {B8}"),
        ("y = QLinearMatMul(u, s, zu, w, sn, zeros, s, zu)", f"{U8} {B8} {OUT}"),
        ("y = ms.QGemm<transB=1>(i, s, zi, wt, sn, zeros, c)", f"{I8} {BIAS} {B8}"),
        (
            "y = ms.QGemm<alpha=2.0>(u, s, zu, w, s, zero, c, s, zu)",
            f"{U8} {BIAS} --alpha 2 {B8} {OUT}",
        ),
        ("b = DQ(w, s, zero) y = MatMul(x, b)", B8),
        ("b = DQ(w, sh, zi) y = MatMul(h, b)", f"--dtype f16 {ZEROS} {B8}"),
        ("b = DQ<axis=0>(wt, sn) y = Gemm<transB=1>(x, b, sn)", f"{BIAS} {B8}"),
        ("b = DQ<axis=0>(wt, sn) t = Transpose(b) y = MatMul(x, t)", B8),
        ("q = QuantizeLinear(real, s, zero) b = DQ(q, s, zero) y = MatMul(x, b)", B8),
        ("b = DQ<axis=0, block_size=32>(w4, sg) y = MatMul(x, b)", B4),
        ("b = DQ<axis=-2, block_size=32>(wu4, sg, zg) y = MatMul(x, b)", f"{ZEROS} {B4}"),
        ("a = DQ(u, s) b = DQ<axis=0, block_size=32>(w4, sg) y = MatMul(a, b)", B4),
        ("a = DQ(u, s) b = DQ(w4, sn) y = MatMul(a, b)", f"{U8} --b-bits 4"),
        (f"{QDQ} p = MatMul(a, b) y = QuantizeLinear(p, s)", f"{U8} {B8} {OUT}"),
        (f"{QDQ} p = MatMul(a, b) y = QuantizeLinear(p, s, zi)", f"{U8} {B8}"),
        (f"{QDQ} y = MatMul(a, b) q = QuantizeLinear(y, s)", f"{U8} {B8}"),
        ("b = DQ(w, s) p = MatMul(x, b) y = QuantizeLinear(p, s)", B8),
        ("a = DQ(u, s) y = MatMul(a, real)", "--constant-b"),
        (
            'b = DQ(w, s) y = ms.FusedGemm<activation="Relu">(x, b, sn)',
            f"{BIAS} --activation relu {B8}",
        ),
    ],
)
def test_each_form_gives_its_row(convert, nodes, options):
    assert convert(model_with(nodes))[0] == [f"matmul --shape 2x8x64 {options}"]


@pytest.mark.parametrize(
    "nodes, reason",
    [
        ("y = NBits<block_size=32>(x, packed, sgt, sgt)", "zero points are FLOAT"),
        ('y = NBits<block_size=32>(x, packed, sgt, "", order)', "g_idx"),
        ("y = NBits<block_size=32, bits=2>(x, packed, sgt)", "2 bits"),
        ("y = NBits<block_size=32>(turned, packed, sgt)", "cannot be multiplied"),
        ("y = ms.DynamicQuantizeMatMul(x, w, s, zero, sk)", "does not broadcast"),
        ("y = MatMulInteger(u, varying)", "B is quantised but not constant"),
        ("b = DQ(w, given) y = MatMul(x, b)", "scales or zero points are not constant"),
        ("y = MatMulInteger(u, stack)", "must be a matrix"),
        ("y = MatMulInteger(u, w, zm)", "A has a scale or zero point for each row"),
        ("a = DQ<axis=0>(u, sm) b = DQ(w, s) y = MatMul(a, b)", "A has a scale or zero point"),
        ("a = DQ(wide, s) b = DQ(w, s) y = MatMul(a, b)", "A holds INT16"),
        ("b = DQ(w, s) y = Gemm<transA=1>(turned, b)", "A is transposed"),
        ("b = DQ(w8f, s) y = MatMul(x, b)", "B holds FLOAT8E4M3FN"),
        ("b = DQ<axis=0>(w, sk) y = MatMul(x, b)", "each of its K rows"),
        ("b = DQ<block_size=4>(w, sg) y = MatMul(x, b)", "blocks lie along N"),
        ("b = DQ<axis=0, block_size=40>(w, sg) y = MatMul(x, b)", "blocks of 40"),
        ("y = QLinearMatMul(u, s, zu, w, s, zero, s, zi)", "result is INT8"),
        ("y = QLinearMatMul(u, s, zu, w, s, zero, sm, zm)", "result has several scales"),
        ("y = ms.MatMulIntegerToFloat(u, w, sh, sh)", "result is FLOAT16"),
    ],
)
def test_a_form_that_hone_lacks_has_its_reason(convert, nodes, reason):
    problems, notes = convert(model_with(nodes))
    assert problems == [] and notes.startswith("skipped ") and reason in notes


def test_scales_and_storage_do_not_part_rows(convert):
    model = model_with(
        """p = QLinearMatMul(u, s, zu, w, s, zero, s, zu)
        y = ms.QGemm<transB=1>(u, s2, zu, wt, sn, zeros, "", s2, zu)"""
    )
    problems, notes = convert(model, "--dtype", "bf16")
    assert problems == [f"matmul --shape 2x8x64 {U8} {B8} {OUT}"] and "from nodes: 2" in notes


def test_the_zero_points_of_a_large_vocabulary_are_seen_to_be_zero(convert):
    n = 20_000
    model = model_with(
        "y = MatMulInteger(u, w, zu, zeros)", w=(T.INT8, (64, n), 1), zeros=(T.INT8, (n,), 0)
    )
    assert convert(model)[0] == [f"matmul --shape 2x{n}x64 {U8} {B8}"]


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self._left = [{"x": np.linspace(-1, 1, 128, dtype="f4").reshape(2, 64)}]

    def get_next(self):
        return self._left.pop() if self._left else None


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_a_model_that_onnx_runtime_quantised_and_then_optimised(convert, tmp_path, form):
    text = "g (float[2, 64] x) => (float[2, 4] y) { a = MatMul(x, w) y = MatMul(a, v) }"
    model, path = model_of(text, w=(64, 8), v=(8, 4)), tmp_path / "quantised.onnx"
    del model.opset_import[1:]
    if form == "dynamic":
        quantization.quantize_dynamic(model, path)
        options = f"{B8} --quantize-a"
    else:
        quantization.quantize_static(
            model,
            path,
            Samples(),
            quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
        )
        options = f"{U8} {B8} {OUT}"
    model = onnx.load(path)
    problems = [f"matmul --shape {shape} {options}" for shape in ("2x8x64", "2x4x8")]
    assert convert(model)[0] == problems
    assert convert(optimised(model, tmp_path))[0] == problems
