"""The custom operators, torch.ops.hone.

Those whose names start with `_` are opaque to a compiler, and have no gradient. The others become
those, or PyTorch's own operators where gradients or autocast need them.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hone.torch._choice import run
from hone.torch._operators import ATTENTION, MATMUL, QUANTIZED, SOFTMAX, Operator

OPS = torch.ops.hone
_LIBRARY = torch.library.Library("hone", "DEF")


def _define(name: str, schema: str, kernel: Callable[..., Tensor], key: str) -> None:
    _LIBRARY.define(f"{name}({schema}) -> Tensor", tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, kernel, key)


def opaque(op: Operator) -> Any:
    return getattr(OPS, f"_{op.name}").default


def _define_opaque(op: Operator) -> None:
    def kernel(*arguments: Any) -> Tensor:
        return run(op, arguments[: op.operands], arguments[op.operands :]).contiguous()

    _define(f"_{op.name}", op.schema, kernel, "CompositeExplicitAutograd")
    fake = torch.library.register_fake(f"hone::_{op.name}", lib=_LIBRARY)
    fake(lambda *arguments: op.in_pytorch(*arguments).contiguous())


def _either(op: Operator, *arguments: Any) -> Tensor:
    tensors = [x for x in arguments[: op.operands] if x is not None]
    needs_gradients = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    if needs_gradients or torch._C._is_any_autocast_enabled():
        return op.in_pytorch(*arguments)
    return opaque(op)(*arguments)


def _define_product(name: str, transpose_b: bool) -> None:
    def kernel(
        a: Tensor, b: Tensor, bias: Any = None, activation: Any = None, residual: Any = None
    ) -> Tensor:
        return _either(MATMUL, a, b, bias, residual, activation, transpose_b, 1.0, 1.0)

    schema = "Tensor a, Tensor b, Tensor? bias=None, str? activation=None, Tensor? residual=None"
    _define(name, schema, kernel, "CompositeImplicitAutograd")


def _define_softmax(name: str, log: bool) -> None:
    def kernel(x: Tensor, dim: int = -1) -> Tensor:
        return _either(SOFTMAX, x, dim, log)

    _define(name, "Tensor x, int dim=-1", kernel, "CompositeImplicitAutograd")


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Any = None, *, causal: bool = False, **given: Any
) -> Tensor:
    lengths, scale, offset = map(given.get, ("key_lengths", "scale", "causal_offset"))
    return _either(ATTENTION, q, k, v, mask, lengths, scale, causal, offset, False)


_define_opaque(MATMUL)
_define_opaque(SOFTMAX)
_define_opaque(QUANTIZED)
_define_opaque(ATTENTION)
_define(
    QUANTIZED.name,
    QUANTIZED.schema,
    functools.partial(_either, QUANTIZED),
    "CompositeImplicitAutograd",
)
_define(
    "attention",
    "Tensor q, Tensor k, Tensor v, Tensor? mask=None, *, float? scale=None, bool causal=False, "
    "int? causal_offset=None, Tensor? key_lengths=None",
    _attention,
    "CompositeImplicitAutograd",
)
_define_product("linear", transpose_b=True)
_define_product("matmul", transpose_b=False)
_define_softmax("softmax", log=False)
_define_softmax("log_softmax", log=True)
