"""What the nodes of a graph from Dynamo are, however the model has spelt them."""

import operator
import re
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Node

from hone._borrowed import GPU_ALIGNMENT
from hone.torch._library import OPS
from hone.torch._operators import QUANTIZED, Spec, Unfit

PRODUCTS = {"linear", "addmm", "mm", "bmm", "matmul", QUANTIZED.name}
SOFTMAXES = {"softmax", "log_softmax"}
FUSED_ATTENTION = "scaled_dot_product_attention"
RESHAPES = {"view", "reshape", "contiguous", "flatten", "unsqueeze", "squeeze"}
# They have no jumps and no randomness, so samples of their results tell what they compute.
POINTWISE = {
    *("add", "sub", "mul", "truediv", "div", "neg", "pow", "abs", "square", "exp", "erf", "tanh"),
    *("sigmoid", "clamp", "hardtanh", "relu", "relu6", "leaky_relu", "elu", "gelu", "silu"),
    *("softplus", "hardswish"),
}

_OTHERS = {FUSED_ATTENTION, "dropout", "t", "transpose", "permute", "masked_fill"}

_PLAIN_MODULES = {"torch", "torch._C._nn", "torch.nn.functional", "_operator", "builtins"}

_NAMES: dict[Any, str] = {
    getattr(space, spelling): name
    for name in PRODUCTS | SOFTMAXES | RESHAPES | POINTWISE | _OTHERS
    for spelling in (name, f"{name}_")
    for space in (torch, F, operator, torch.ops.aten)
    if hasattr(space, spelling)
} | {
    OPS.quantized_linear: QUANTIZED.name,
    operator.iadd: "add",
    operator.imul: "mul",
    operator.itruediv: "truediv",
    torch.ops.aten.numpy_T: "t",
    torch.ops.aten.mT: "t",
}


def name_of(node: Any) -> str:
    """The function's usual name, the same for its in-place form; or "" if it is of no interest."""
    if not isinstance(node, Node):
        return ""
    if node.op == "call_method":
        return str(node.target).removesuffix("_")
    if node.target is getattr and node.args[1] in ("T", "mT"):
        return "t"
    target = getattr(node.target, "overloadpacket", node.target)
    return _NAMES.get(target, "") if node.op == "call_function" else ""


def _spelling(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def writes_in_place(node: Node) -> bool:
    pattern = ".*_|setitem|i(add|sub|mul|truediv|floordiv|mod|pow|and|or|xor)"
    return re.fullmatch(pattern, _spelling(node)) is not None


def may_write(node: Node) -> bool:
    """To any tensor. A custom operator may do anything."""
    if writes_in_place(node) or "out" in node.kwargs or node.kwargs.get("inplace"):
        return True
    module = getattr(node.target, "__module__", None)
    if module == "torch.nn.functional" and any(x is True for x in node.args):  # perhaps `inplace`
        return True
    return node.op == "call_function" and not name_of(node) and module not in _PLAIN_MODULES


def changes_a_layout(node: Node) -> bool:
    """Dynamo then describes the tensor as it ends, even for the steps before."""
    pattern = "(t|transpose|swap.*|(un)?squeeze|as_strided|set|resize.*)_"
    return re.fullmatch(pattern, _spelling(node)) is not None


def arguments(node: Node, *names: str) -> dict[str, Any]:
    """By name, where `names` are those of the positional ones."""
    return dict(zip(names, node.args, strict=False)) | dict(node.kwargs)


def value_of(node: Any) -> Any:
    """The fake tensor or symbolic size that stands for its result."""
    return node.meta.get("example_value") if isinstance(node, Node) else node


def is_tensor(node: Any) -> bool:
    return isinstance(value_of(node), torch.Tensor)


def is_about_sizes(node: Node) -> bool:
    return isinstance(value_of(node), int | torch.SymInt | torch.Size) or name_of(node) == "size"


def readers(node: Node) -> list[Node]:
    return [user for user in node.users if not is_about_sizes(user)]


def is_idle_dropout(node: Node) -> bool:
    given = arguments(node, "input", "p", "training")
    is_idle = given.get("p") == 0 or given.get("training", given.get("train")) is False
    return name_of(node) == "dropout" and is_idle


def sizes_of(node: Any) -> tuple[str, ...]:
    """As text, since comparing symbolic sizes would tie the graph to their present values."""
    return tuple(map(str, value_of(node).shape))


def _example(size: Any) -> int:
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    if hint is None:
        raise Unfit("a size depends on the data")
    return int(hint)


def spec_of(node: Node) -> Spec:
    """For the sizes that the graph was first called with."""
    x = value_of(node)
    if x.layout != torch.strided or x.is_nested:
        raise Unfit("an operand is sparse or nested")
    kind: type = type(x)
    if isinstance(x, torch._subclasses.FakeTensor):
        is_weight = isinstance(x, torch.nn.Parameter) and not node.meta.get("is_inference")
        kind = torch.nn.Parameter if is_weight else torch.Tensor
    shape, strides = (tuple(map(_example, sizes)) for sizes in (x.shape, x.stride()))
    misalignment = _example(x.storage_offset()) * x.dtype.itemsize % GPU_ALIGNMENT
    return Spec(kind, x.dtype, shape, strides, x.device, False, misalignment)
