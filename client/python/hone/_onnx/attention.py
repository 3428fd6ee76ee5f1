"""Attention in a model, whether it is one node or is written out round a softmax."""

from dataclasses import dataclass

import onnx

from hone._onnx.runtime import matmul_operand
from hone._onnx.values import Shape, Value, attributes, flag, full_name
from hone._onnx.visit import Skipped, Visit, shape_of

_MOST_DEPTH = 256
# Among the inputs of each step that may come between the first product and the softmax.
_PLACES_OF_SCORES = {"Add": (0, 1), "Mul": (0, 1), "Where": (1, 2), "Div": (0,), "Cast": (0,)}


@dataclass
class Attention:
    """Each shape is batch x heads x length x depth."""

    element: int
    q: Shape
    k: Shape
    v: Shape
    causal: bool = False
    mask: Shape | None = None
    mask_is_bool: bool = False
    has_lengths: bool = False

    def add_past(self, past: Value | None) -> None:
        if past:
            keys = self.k[2] + shape_of(past)[-2]
            self.k, self.v = ((*x[:2], keys, x[3]) for x in (self.k, self.v))

    def add_mask(self, mask: Value | None) -> None:
        if mask:
            self.mask, self.mask_is_bool = shape_of(mask), mask.element == onnx.TensorProto.BOOL

    def add_padding(self, padding: Value | None) -> None:
        """ONNX Runtime's: a length for each of the batch, or which keys each sees."""
        if padding and len(shape := shape_of(padding)) == 1:
            self.has_lengths = True
        elif padding:
            self.mask = self.q[0], 1, self.q[2] if len(shape) > 2 else 1, self.k[2]
            self.mask_is_bool = True

    def check(self) -> "Attention":
        """One bad row would spoil the whole file."""
        q, k, v = self.q, self.k, self.v
        if 0 in k or q[::3] != k[::3] or k[:3] != v[:3] or q[1] % k[1]:
            raise Skipped(f"its Q, K and V, {q}, {k} and {v}, do not fit each other")
        if max(q[3], v[3]) > _MOST_DEPTH:
            raise Skipped(f"its heads are deeper than {_MOST_DEPTH}, which is hone's limit")
        scores, mask = (*q[:3], k[2]), self.mask or ()
        pairs = zip(mask[::-1], scores[::-1], strict=False)
        if len(mask) > 4 or any(size not in (1, whole) for size, whole in pairs):
            raise Skipped(f"its mask, {mask}, does not broadcast to {scores}")
        return self


def _heads(shape: Shape, heads: int) -> Shape:
    """With three axes the heads are side by side, and with five they are packed with others'."""
    if len(shape) == 4:
        return shape
    if len(shape) not in (3, 5) or heads < 1:
        raise Skipped(f"an input, {shape}, cannot be cut into {heads} heads")
    return shape[0], heads, shape[1], shape[-1] // (heads if len(shape) == 3 else 1)


def _operands(visit: Visit, heads: int, key_heads: int) -> Attention:
    """A missing K or V is packed in the input before."""
    q = visit.inputs[0]
    k = visit.input(1) or q
    shapes = map(shape_of, (q, k, visit.input(2) or k))
    split = map(_heads, shapes, (heads, key_heads, key_heads))
    return Attention(q.element, next(split), next(split), next(split))


def _standard(visit: Visit) -> Attention:
    a = _operands(visit, flag(visit.node, "q_num_heads"), flag(visit.node, "kv_num_heads"))
    a.add_past(visit.input(4))
    a.add_mask(visit.input(3))
    # The operator pads a short mask.
    a.mask = a.mask and (*a.mask[:-1], a.k[2])
    a.causal, a.has_lengths = bool(flag(visit.node, "is_causal")), bool(visit.input(6))
    return a


def _multi_head(visit: Visit) -> Attention:
    a = _operands(visit, *[flag(visit.node, "num_heads")] * 2)
    a.add_past(visit.input(6))
    a.add_padding(visit.input(4))
    a.add_mask(visit.input(5))
    a.causal = bool(flag(visit.node, "unidirectional"))
    return a


def _grouped(visit: Visit) -> Attention:
    heads, key_heads = flag(visit.node, "num_heads"), flag(visit.node, "kv_num_heads")
    a = _operands(visit, heads, key_heads)
    if not visit.input(1):
        depth = shape_of(visit.inputs[0])[-1] // (heads + 2 * key_heads)
        a.q, a.k, a.v = ((*x[:3], depth) for x in (a.q, a.k, a.v))
    if flag(visit.node, "local_window_size") > 0:
        raise Skipped("it has a sliding window, which hone's attention lacks")
    if flag(visit.node, "smooth_softmax") > 0 or visit.input(11):
        raise Skipped("its softmax has a sink, which hone's attention lacks")
    a.add_past(visit.input(3))
    a.add_mask(visit.input(10))
    a.causal = a.has_lengths = True
    return a


def _with_weights(visit: Visit) -> Attention:
    """It makes Q, K and V from one input."""
    node, is_quantized = visit.node, visit.node.op_type == "QAttention"
    sizes = attributes(node).get("qkv_hidden_sizes")
    widths = sizes.ints if sizes else [shape_of(visit.inputs[1])[-1] // 3] * 3
    q, k, v = (_heads((*shape_of(visit.inputs[0])[:2], x), flag(node, "num_heads")) for x in widths)
    a = Attention(visit.outputs[0].element, q, k, v, bool(flag(node, "unidirectional")))
    a.add_past(visit.input(8 if is_quantized else 4))
    a.add_padding(visit.input(5 if is_quantized else 3))
    a.add_mask(None if is_quantized else visit.input(5))
    return a


OPERATORS = {
    "Attention": _standard,
    "com.microsoft.MultiHeadAttention": _multi_head,
    "com.microsoft.GroupQueryAttention": _grouped,
    "com.microsoft.Attention": _with_weights,
    "com.microsoft.QAttention": _with_weights,
}


def fused(visit: Visit) -> Attention:
    if (softcap := attributes(visit.node).get("softcap")) and softcap.f:
        raise Skipped("it caps its scores, which hone's attention does not")
    return OPERATORS[full_name(visit.node)](visit).check()


def _is_product(visit: Visit | None) -> bool:
    return visit is not None and visit.node.op_type in ("MatMul", "FusedMatMul") and not visit.fault


def _factor(visit: Visit, index: int) -> Shape:
    """As it is multiplied, with four axes."""
    shape, swapped = matmul_operand(visit.node, "AB"[index], shape_of(visit.inputs[index]))
    if len(shape) not in (3, 4):
        raise Skipped("it has no heads")
    return (1, *shape[:-2], *shape[-2:][:: -1 if swapped else 1])[-4:]


def _scores(value: Value, masks: list[Value], steps: int = 6) -> Visit | None:
    """The product that it comes from through scales, casts and masks. Adds those to `masks`."""
    step = value.maker
    if step is None or len(step.readers) != 1:
        return None
    if _is_product(step):
        return step
    kind = step.node.op_type
    for index in _PLACES_OF_SCORES.get(kind, ()):
        if kind in ("Mul", "Div") and set(shape_of(step.inputs[1 - index])) - {1}:
            continue
        if steps and (product := _scores(step.inputs[index], masks, steps - 1)):
            if kind in ("Add", "Where"):
                masks.append(step.inputs[1 - index if kind == "Add" else 0])
            return product
    return None


def _mix(visit: Visit) -> Visit | None:
    """The product that takes its weights. PyTorch's exporter first turns their NaNs to zeros."""
    readers = [x for x in visit.readers if not x or x.node.op_type != "IsNaN"]
    if len(readers) != 1 or (step := readers[0]) is None:
        return None
    if step.node.op_type in ("Cast", "Dropout", "Identity", "Where"):
        return _mix(step)
    return step if _is_product(step) and step.inputs[0].maker is visit else None


def written_out(softmax: Visit) -> Attention | None:
    """The attention that a softmax along the last axis is the middle of, if there is one."""
    masks: list[Value] = []
    try:
        scores, mix = _scores(softmax.inputs[0], masks), _mix(softmax)
        if not scores or not mix:
            return None
        batch, heads, depth, keys = _factor(scores, 1)
        k = batch, heads, keys, depth
        a = Attention(mix.inputs[1].element, _factor(scores, 0), k, _factor(mix, 1))
        a.add_mask(masks[-1] if masks else None)
        return a.check()
    except Skipped:
        return None
