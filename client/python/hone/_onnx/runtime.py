"""The shapes made by operators that ONNX Runtime's optimisers write, and ONNX does not know.

They are specified in ONNX Runtime's docs/ContribOperators.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import onnx
from onnx import TensorProto, helper

from hone._onnx import values
from hone._onnx.values import Shape, Value, attributes, flag, full_name

# Gives a node's first outputs.
_Rule = Callable[[onnx.NodeProto, list[Value]], list[Value]]


class _Unknown(Exception):
    """A rule needs a shape that is not known."""


def _shape(value: Value) -> Shape:
    if value.shape is None:
        raise _Unknown
    return value.shape


def _tensor(element: int, shape: Sequence[int]) -> Value:
    return Value(helper.make_tensor_type_proto(element, shape))


def _infer(op: str, node: onnx.NodeProto, shapes: Sequence[Shape]) -> Shape:
    """The shape that a standard operator makes with this node's attributes."""
    inputs = {str(i): _tensor(TensorProto.FLOAT, shape) for i, shape in enumerate(shapes)}
    standard = onnx.NodeProto(op_type=op, input=inputs, output=["y"], attribute=node.attribute)
    return _shape(values.apply(standard, inputs, {"": 21})["y"])


def _like(op: str, *operands: int, typed_as: int = 0) -> _Rule:
    return lambda node, inputs: [
        inputs[typed_as].shaped(_infer(op, node, [_shape(inputs[i]) for i in operands]))
    ]


def _on_images(op: str, weights: int | None = None) -> _Rule:
    def rule(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
        last = node.op_type.startswith("Nhwc") or flag(node, "channels_last")
        x = _shape(inputs[0])
        shapes = [(x[0], x[-1], *x[1:-1]) if last else x]
        if weights is not None:
            # Blocked layouts pad the channels, by an amount that only the weights show.
            w = _shape(inputs[weights])
            shapes = [(x[0], w[1] * (flag(node, "group") or 1), *shapes[0][2:]), w]
        y = _infer(op, node, shapes)
        return [inputs[0].shaped((y[0], *y[2:], y[1]) if last else y)]

    return rule


def _same(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    return [inputs[0].shaped(_shape(inputs[0]))]


def _skip_norm(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    y = _same(node, inputs)[0]
    statistic = _tensor(TensorProto.FLOAT, (*_shape(y)[:-1], 1))
    return [y, statistic, statistic, y]


def _embed(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    ids = _shape(inputs[0])
    y = inputs[2].shaped((*ids, _shape(inputs[2])[-1]))
    return [y, _tensor(TensorProto.INT32, ids[:1]), y]


def matmul_operand(node: onnx.NodeProto, side: str, shape: Shape) -> tuple[Shape, bool]:
    """Operand "A" or "B" with its batch axes first, and whether its last two are to be swapped."""
    if len(shape) < 2:
        return shape, False
    if flag(node, f"transBatch{side}"):
        shape = (*shape[1:-1], shape[0], shape[-1])
    return shape, bool(flag(node, f"trans{side}"))


def _fused_matmul(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    operands = (matmul_operand(node, side, _shape(inputs[i])) for i, side in enumerate("AB"))
    shapes = [(*x[:-2], x[-1], x[-2]) if swapped else x for x, swapped in operands]
    return [inputs[0].shaped(_infer("MatMul", node, shapes))]


def _matmul_n_bits(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    return [inputs[0].shaped((*_shape(inputs[0])[:-1], flag(node, "N")))]


def _quantized_gemm(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    # Without a zero point for the result, it is real, as the scales are.
    return _like("Gemm", 0, 3, typed_as=8 if any(node.input[8:]) else 1)(node, inputs)


def _quantized_concat(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    return _like("Concat", *range(2, len(inputs), 3), typed_as=1)(node, inputs)


def _attention(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    sizes = attributes(node).get("qkv_hidden_sizes")
    width = sizes.ints[2] if sizes else _shape(inputs[1])[-1] // 3
    real = inputs[2 if node.op_type == "QAttention" else 0]
    return [real.shaped((*_shape(inputs[0])[:2], width))]


def _attention_of_heads(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    query, heads = _shape(inputs[0]), flag(node, "num_heads")
    shared, has_value = flag(node, "kv_num_heads"), any(node.input[2:3])
    if shared:
        width = query[2] if has_value else query[2] // (heads + 2 * shared) * heads
    else:
        # Beyond three axes, the last is that of one head.
        value = _shape(inputs[2]) if has_value else query
        width = value[-1] * (heads if len(value) > 3 else 1)
    return [inputs[0].shaped((*query[:2], width))]


def _reorder(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    x, last = _shape(inputs[0]), flag(node, "channels_last")
    if node.op_type == "ReorderInput":
        return [inputs[0].shaped((x[0], x[-1], *x[1:-1]) if last else x)]
    channels = flag(node, "channels")
    return [inputs[0].shaped((x[0], *x[2:], channels) if last else (x[0], channels, *x[2:]))]


def _upsample(node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
    pairs = zip(_shape(inputs[0]), attributes(node)["scales"].ints, strict=True)
    return [inputs[0].shaped([size * scale for size, scale in pairs])]


# By domain, and then by the names of the operators that share a rule.
_TABLE: dict[str, dict[str, _Rule]] = {
    "": {
        "LayerNormalization SimplifiedLayerNormalization": _same,
        "MemcpyFromHost MemcpyToHost": lambda node, inputs: inputs,
    },
    "com.microsoft.": {
        "Gelu BiasGelu FastGelu QuickGelu BiasSoftmax BiasDropout BiasAdd": _same,
        "GroupNorm RotaryEmbedding QLinearSigmoid QLinearLeakyRelu QLinearSoftmax": _same,
        "SkipLayerNormalization SkipSimplifiedLayerNormalization": _skip_norm,
        "EmbedLayerNormalization": _embed,
        "FusedMatMul TransposeMatMul": _fused_matmul,
        "FusedGemm": _like("Gemm", 0, 1),
        "GemmFastGelu DynamicQuantizeMatMul": _like("MatMul", 0, 1),
        "MatMulIntegerToFloat": _like("MatMul", 0, 1, typed_as=2),
        "MatMulNBits": _matmul_n_bits,
        "QGemm": _quantized_gemm,
        "QuantizeLinear": _like("Identity", 0, typed_as=-1),
        "DequantizeLinear": _like("Identity", 0, typed_as=1),
        "QLinearAdd QLinearMul": _like("Add", 0, 3),
        "QLinearWhere": _like("Sum", 0, 1, 4, typed_as=1),
        "QLinearConcat": _quantized_concat,
        "Attention QAttention": _attention,
        "MultiHeadAttention GroupQueryAttention": _attention_of_heads,
        "FusedConv NhwcFusedConv": _on_images("Conv", weights=1),
        "QLinearConv": _on_images("Conv", weights=3),
        "NhwcMaxPool QLinearAveragePool": _on_images("MaxPool"),
        "QLinearGlobalAveragePool": _on_images("GlobalMaxPool"),
    },
    "com.microsoft.nchwc.": {
        "ReorderInput ReorderOutput": _reorder,
        "Conv": _on_images("Conv", weights=1),
        "MaxPool AveragePool": _on_images("MaxPool"),
        "GlobalMaxPool GlobalAveragePool": _on_images("GlobalMaxPool"),
        "Upsample": _upsample,
    },
}
_RULES = {
    domain + name: rule
    for domain, rules in _TABLE.items()
    for names, rule in rules.items()
    for name in names.split()
}


def complete(node: onnx.NodeProto, inputs: list[Value], outputs: list[Value]) -> list[Value]:
    """`outputs`, with the shapes that a rule adds. InferenceError if the inputs do not fit."""
    rule = _RULES.get(full_name(node))
    try:
        made = rule(node, inputs) if rule else []
    except _Unknown:
        return outputs
    pairs = zip(made, outputs, strict=False)
    return [replace(new, constant=old.constant) for new, old in pairs] + outputs[len(made) :]
