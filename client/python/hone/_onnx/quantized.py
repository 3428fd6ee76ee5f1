"""Finds the quantised product that a node computes, with the help of the nodes round it.

ONNX Runtime's own operators are specified in its docs/ContribOperators.md.
"""

import math
from dataclasses import dataclass, replace

from onnx import TensorProto

from hone._onnx.runtime import matmul_operand
from hone._onnx.values import Shape, Value, attributes, flag, full_name
from hone._onnx.visit import Skipped, Visit, shape_of

# Which input is: A's scale and zero point; B, its scale and zero point; the bias; the result's
# scale and zero point. A is always the first.
_INPUTS: dict[str, tuple[int | None, ...]] = {
    "MatMulInteger": (None, 2, 1, None, 3, None, None, None),
    "QLinearMatMul": (1, 2, 3, 4, 5, None, 6, 7),
    "com.microsoft.QGemm": (1, 2, 3, 4, 5, 6, 7, 8),
    "com.microsoft.MatMulIntegerToFloat": (2, 4, 1, 3, 5, 6, None, None),
    "com.microsoft.DynamicQuantizeMatMul": (None, None, 1, 2, 3, 4, None, None),
}
OPERATORS = (*_INPUTS, "com.microsoft.MatMulNBits")
_BITS: dict[int, int] = {
    TensorProto.UINT4: 4,
    TensorProto.INT4: 4,
    TensorProto.UINT8: 8,
    TensorProto.INT8: 8,
}
INTEGER_DTYPES: dict[int, str] = {TensorProto.UINT8: "qasymm8", TensorProto.INT8: "qasymm8_signed"}


@dataclass(frozen=True)
class Product:
    element: int  # A's type
    b_shape: Shape  # K x N, however B is stored
    bits: int
    group: int  # 0 for all of K
    has_zeros: bool
    bias: Value | None
    rounds_a: bool = False
    rounds_result: bool = False


@dataclass(frozen=True)
class _Coded:
    """A tensor that stands for scale * (codes - zero)."""

    codes: Value
    scale: Value | None = None
    zero: Value | None = None
    axis: int = -1  # along which the scales change, or along which the blocks lie
    block: int = 0
    transposed: bool = False

    @property
    def has_one_scale(self) -> bool:
        return all(math.prod(shape_of(x)) == 1 for x in (self.scale, self.zero) if x)


def _name(element: int) -> str:
    return str(TensorProto.DataType.Name(element))


def _dequantized(value: Value) -> _Coded | None:
    """The codes from which a DequantizeLinear made this value, if one did."""
    if (maker := value.maker) is None:
        return None
    node, options = maker.node, attributes(maker.node)
    if node.op_type == "DequantizeLinear":
        axis = options["axis"].i if "axis" in options else 1
        block = flag(node, "block_size")
        return _Coded(maker.inputs[0], maker.input(1), maker.input(2), axis, block)
    if node.op_type not in ("Identity", "Cast", "Transpose"):
        return None
    coded = _dequantized(maker.inputs[0])
    if coded and node.op_type == "Transpose":
        swaps = "perm" not in options or options["perm"].ints[0] != 0
        return replace(coded, transposed=coded.transposed != swaps)
    return coded


def _check_constant(b: _Coded) -> None:
    if not b.codes.constant:
        raise Skipped("its B is quantised but not constant, and hone's must be weights")
    if not all(x.constant for x in (b.scale, b.zero) if x):
        raise Skipped("B's scales or zero points are not constant")


def _group(block: int, k: int) -> int:
    if block < k and (block <= 0 or block % 16):
        raise Skipped(f"B has blocks of {block}, and hone's must be a multiple of 16")
    return block if block < k else 0


def _with_weights(visit: Visit, b: _Coded, bias: Value | None) -> Product:
    """The product, as if A and the result were as the node has them."""
    _check_constant(b)
    if b.codes.element not in _BITS:
        raise Skipped(f"B holds {_name(b.codes.element)}, and hone takes integers of 4 or 8 bits")
    stored = shape_of(b.codes)
    if len(stored) != 2:
        raise Skipped(f"B has rank {len(stored)}, and a quantised B must be a matrix")
    k_axis = int(b.transposed != matmul_operand(visit.node, "B", stored)[1])
    k, n, group = stored[k_axis], stored[1 - k_axis], 0
    if not b.has_one_scale:
        if b.block and b.axis % 2 != k_axis:
            raise Skipped("B's blocks lie along N, and hone's lie along K")
        if b.block:
            group = _group(b.block, k)
        elif b.axis % 2 == k_axis:
            raise Skipped("B has a scale or zero point for each of its K rows, not for each column")
    has_zeros = b.zero is not None and not b.zero.is_zero
    return Product(visit.inputs[0].element, (k, n), _BITS[b.codes.element], group, has_zeros, bias)


def _with_integer_a(product: Product, a: _Coded, y: _Coded | None, real: int) -> Product:
    """`y` has the result's type and scale if that is quantised. If not, its type is `real`."""
    element, maker = a.codes.element, a.codes.maker
    if maker and maker.node.op_type == "DynamicQuantizeLinear" and y is None:
        return replace(product, element=real, rounds_a=True)
    if element not in INTEGER_DTYPES:
        raise Skipped(f"A holds {_name(element)}, and hone's integer A is UINT8 or INT8")
    if not a.has_one_scale:
        raise Skipped("A has a scale or zero point for each row or column, and hone takes only one")
    if y is None and real != TensorProto.FLOAT:
        raise Skipped(f"its result is {_name(real)}, and with an integer A hone's is FLOAT")
    if y and y.codes.element != element:
        raise Skipped(f"its result is {_name(y.codes.element)}, and hone's has A's type")
    if y and not y.has_one_scale:
        raise Skipped("its result has several scales, and hone takes only one")
    return replace(product, element=element, rounds_result=y is not None)


def _n_bits(visit: Visit) -> Product:
    node, zero = visit.node, visit.input(3)
    _check_constant(_Coded(visit.inputs[1], visit.input(2), zero))
    if (bits := flag(node, "bits") or 4) not in (4, 8):
        raise Skipped(f"B has {bits} bits, and hone takes 4 or 8")
    if zero and zero.element != TensorProto.UINT8:
        raise Skipped(f"B's zero points are {_name(zero.element)}, and hone's are integers")
    if visit.input(4):
        raise Skipped("it has g_idx, and hone's groups are consecutive rows of B")
    shape = flag(node, "K"), flag(node, "N")
    group, rounds_a = _group(flag(node, "block_size"), shape[0]), flag(node, "accuracy_level") == 4
    element, bias = visit.inputs[0].element, visit.input(5)
    return Product(element, shape, bits, group, zero is not None, bias, rounds_a)


def _of_integer_operator(visit: Visit) -> Product:
    inputs = map(visit.input, _INPUTS[full_name(visit.node)])
    a_scale, a_zero, b, b_scale, b_zero, bias, y_scale, y_zero = inputs
    if b is None:
        raise Skipped("it has no B")
    # These operators' scales go with the result's columns, even if B is transposed.
    axis = 0 if flag(visit.node, "transB") else 1
    product = _with_weights(visit, _Coded(b, b_scale, b_zero, axis), bias)
    if visit.node.op_type == "DynamicQuantizeMatMul":
        return replace(product, rounds_a=True)
    a = _Coded(visit.inputs[0], a_scale, a_zero)
    y = _Coded(y_zero or a.codes, y_scale, y_zero) if y_scale else None
    return _with_integer_a(product, a, y, a_scale.element if a_scale else TensorProto.FLOAT)


def _of_float_operator(visit: Visit) -> Product | None:
    if (b := _dequantized(visit.inputs[1])) is None:
        return None
    product = _with_weights(visit, b, visit.input(2))
    # An integer A needs one group, so with more it is turned into floats first.
    if (a := _dequantized(visit.inputs[0])) is None or product.group:
        return product
    y = None
    if reader := visit.only_reader("QuantizeLinear"):
        y = _Coded(reader.outputs[0], reader.input(1), reader.input(2))
        # hone cannot round in every way, but the node can still follow a real result.
        if y.codes.element != a.codes.element or not y.has_one_scale:
            y = None
    return _with_integer_a(product, a, y, product.element)


def product_of(visit: Visit) -> Product | None:
    """None for a product of floats. Skipped for a quantised one that hone does not have."""
    if visit.node.op_type == "MatMulNBits":
        return _n_bits(visit)
    if full_name(visit.node) in _INPUTS:
        return _of_integer_operator(visit)
    return _of_float_operator(visit)
