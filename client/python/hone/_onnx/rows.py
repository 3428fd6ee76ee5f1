"""From the nodes of a model to the rows of a sweep file."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import onnx

from hone._onnx import attention, quantized
from hone._onnx.runtime import matmul_operand
from hone._onnx.values import Shape, attributes, full_name
from hone._onnx.visit import Skipped, Visit, shape_of

Row = dict[str, str]

_COLUMNS = (
    *("op", "dtype", "shape", "axis", "log", "a-shape", "b-shape", "transpose-a", "transpose-b"),
    *("bias-shape", "alpha", "beta", "activation", "constant-b"),
    *("b-bits", "b-group", "b-zeros-shape", "quantize-a", "out-scale"),
    *("q-shape", "k-shape", "v-shape", "causal", "mask-shape", "mask-dtype", "key-lengths-shape"),
    "name",
)
_DTYPES: dict[int, str] = {
    onnx.TensorProto.FLOAT: "f32",
    onnx.TensorProto.FLOAT16: "f16",
    onnx.TensorProto.BFLOAT16: "bf16",
}
_OPERATORS = (
    *("MatMul", "Gemm", "Softmax", "LogSoftmax"),
    *("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul", "com.microsoft.FusedGemm"),
    *quantized.OPERATORS,
    *attention.OPERATORS,
)
# Those of FusedGemm that hone has: its name for each, and the defaults of its parameters.
_ACTIVATIONS: dict[bytes, tuple[str, dict[str, float]]] = {
    b"Relu": ("relu", {}),
    b"Sigmoid": ("logistic", {}),
    b"Softplus": ("soft_relu", {}),
    b"Tanh": ("tanh", {}),
    b"LeakyRelu": ("leaky_relu", {"activation_alpha": 0.01}),
    b"Elu": ("elu", {"activation_alpha": 1}),
}
# Operators that are, or hide, a product or a softmax.
_RELATED = re.compile("MatMul|Gemm|Softmax|Attention|Einsum|^(RNN|GRU|LSTM)$")
_MAX_RANK = 6
# A cell may take 500 bytes.
_LABEL_BYTES = 400


def _shape_text(shape: Shape) -> str:
    if len(shape) > _MAX_RANK:
        raise Skipped(f"an input has rank {len(shape)}, and hone's limit is {_MAX_RANK}")
    if 0 in shape:
        raise Skipped("an input is empty, so there is nothing to tune")
    return "x".join(map(str, shape)) or "scalar"


def _softmax_row(visit: Visit, shape: Shape) -> Row:
    options = attributes(visit.node)
    axis = options["axis"].i if "axis" in options else 1 if visit.opset < 13 else -1
    if not -len(shape) <= axis < len(shape):
        raise Skipped(f"its axis is {axis}, and its input has rank {len(shape)}")
    axis %= len(shape)
    row = {"op": "softmax"}
    if axis < len(shape) - 1:
        if visit.opset < 13:
            # These versions sum over every axis from theirs on.
            shape = (math.prod(shape[:axis]), math.prod(shape[axis:]))
        else:
            row["axis"] = str(axis)
    if visit.node.op_type == "LogSoftmax":
        row["log"] = "true"
    return row | {"shape": _shape_text(shape)}


def _real(node: onnx.NodeProto, name: str, default: float) -> str:
    options = attributes(node)
    number = options[name].f if name in options else default
    if not math.isfinite(number):
        raise Skipped(f"its {name} is {number}")
    return str(np.float32(number))


def _check_product(a: Shape, b: Shape, bias: Shape) -> None:
    """ONNX's own inference lets these faults pass, and one bad row would spoil the whole file."""
    if not a or len(b) != 2 or a[-1] != b[0]:
        raise Skipped(f"its operands, {a} and {b}, cannot be multiplied")
    result = (*a[:-1], b[1])
    pairs = zip(bias[::-1], result[::-1], strict=False)
    if len(bias) > len(result) or any(size not in (1, wanted) for size, wanted in pairs):
        raise Skipped(f"its bias, {bias}, does not broadcast to {result}")


def _epilogue(node: onnx.NodeProto, bias: list[Shape]) -> Row:
    row = {}
    if bias:
        row["bias-shape"] = _shape_text(bias[0])
    for name in ("alpha", "beta") if bias else ("alpha",):
        if (number := _real(node, name, 1)) != "1.0":
            row[name] = number
    if (fused := attributes(node).get("activation")) and fused.s in _ACTIVATIONS:
        name, defaults = _ACTIVATIONS[fused.s]
        numbers = ",".join(_real(node, *parameter) for parameter in defaults.items())
        row["activation"] = f"{name}:{numbers}" if numbers else name
    return row


def _matmul_row(visit: Visit, shapes: list[Shape]) -> Row:
    node, row, operands, bias = visit.node, {"op": "matmul"}, [], shapes[2:]
    for i, side in enumerate("ab"):
        shape, swapped = matmul_operand(node, side.upper(), shapes[i])
        operands.append(shape[::-1] if swapped else shape)
        row[f"{side}-shape"] = _shape_text(shape)
        if swapped:
            row[f"transpose-{side}"] = "true"
    if node.op_type.endswith("Gemm"):
        _check_product(operands[0], operands[1], bias[0] if bias else ())
    if visit.inputs[1].constant:
        row["constant-b"] = "true"
    return row | _epilogue(node, bias)


def _quantized_row(visit: Visit, product: quantized.Product) -> Row:
    """Leaves out what the cache's key does: how B is stored, and the values of the scales."""
    a, swapped = matmul_operand(visit.node, "A", shape_of(visit.inputs[0]))
    if swapped:
        raise Skipped("its A is transposed, which hone does not take with a quantised B")
    bias = [shape_of(product.bias)] if product.bias else []
    _check_product(a, product.b_shape, bias[0] if bias else ())
    row = {"op": "matmul", "a-shape": _shape_text(a), "b-shape": _shape_text(product.b_shape)}
    options = (
        ("b-bits", str(product.bits), True),
        ("b-group", str(product.group), product.group),
        ("b-zeros-shape", "scalar", product.has_zeros),
        ("quantize-a", "true", product.rounds_a),
        ("out-scale", "1", product.rounds_result),
    )
    return (
        row | {name: cell for name, cell, given in options if given} | _epilogue(visit.node, bias)
    )


def _float_dtype(element: int, wanted: str | None) -> Row:
    if element not in _DTYPES:
        raise Skipped(f"hone has no kernels for {onnx.TensorProto.DataType.Name(element)}")
    return {"dtype": wanted or _DTYPES[element]}


def _attention_row(a: attention.Attention, dtype: str | None) -> Row:
    """Leaves out the scale and the causal offset, as the cache's key does."""
    shapes = {"q": a.q, "k": a.k, "v": a.v, "mask": a.mask}
    shapes["key-lengths"] = a.q[:1] if a.has_lengths else None
    row = {f"{name}-shape": _shape_text(x) for name, x in shapes.items() if x is not None}
    options = (("causal", "true", a.causal), ("mask-dtype", "bool", a.mask_is_bool))
    row |= {name: cell for name, cell, given in options if given}
    return {"op": "attention"} | _float_dtype(a.element, dtype) | row


def _rows(visit: Visit, dtype: str | None) -> Iterator[Row]:
    yield (row := _row(visit, dtype))
    is_plain_softmax = row["op"] == "softmax" and not {"axis", "log"} & row.keys()
    if is_plain_softmax and (whole := attention.written_out(visit)):
        yield _attention_row(whole, dtype)


def _row(visit: Visit, dtype: str | None) -> Row:
    node = visit.node
    if full_name(node) not in _OPERATORS:
        raise Skipped(f"{full_name(node)} is not an operator that hone-onnx reads")
    if visit.fault:
        raise Skipped(visit.fault)
    if full_name(node) in attention.OPERATORS:
        return _attention_row(attention.fused(visit), dtype)
    shapes = [shape_of(value) for name, value in zip(node.input, visit.inputs, strict=True) if name]
    if node.op_type.endswith("Softmax"):
        return _float_dtype(visit.inputs[0].element, dtype) | _softmax_row(visit, shapes[0])
    if (product := quantized.product_of(visit)) is None:
        return _float_dtype(visit.inputs[0].element, dtype) | _matmul_row(visit, shapes)
    integer = quantized.INTEGER_DTYPES.get(product.element)
    row = {"dtype": integer} if integer else _float_dtype(product.element, dtype)
    return row | _quantized_row(visit, product)


def one_line(text: str) -> str:
    return "".join(c if c.isprintable() and c != ";" else " " for c in text)


def summary(labels: Iterable[str]) -> str:
    """Names some nodes on one line. No spreadsheet takes any of it for a number or a formula."""
    first, *others = labels
    text = one_line(first).encode()[:_LABEL_BYTES].decode(errors="ignore")
    if not text[:1].isalpha():
        text = "node " + text
    return f"{text} and {len(others)} more" if others else text


class Sweep:
    """Gathers rows, and the reasons for nodes that make none. Each has the labels of its nodes."""

    def __init__(self, dtype: str | None) -> None:
        self.rows: dict[tuple[tuple[str, str], ...], dict[str, None]] = defaultdict(dict)
        self.skipped: dict[str, dict[str, None]] = defaultdict(dict)
        self._dtype = dtype

    def add(self, visit: Visit) -> None:
        if not _RELATED.search(visit.node.op_type):
            return
        try:
            for row in _rows(visit, self._dtype):
                self.rows[tuple(sorted(row.items()))][visit.label] = None
        except Skipped as reason:
            self.skipped[str(reason)][visit.label] = None

    def csv(self) -> str:
        rows = [dict(cells, name=summary(labels)) for cells, labels in self.rows.items()]
        columns = [column for column in _COLUMNS if any(column in row for row in rows)]
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()
