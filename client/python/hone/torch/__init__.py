"""hone inside PyTorch. `torch.compile(model, backend="hone")` needs nothing from here.

Each function gives what PyTorch's would. Where hone cannot run a call, or is not faster, PyTorch
runs it, and `report` says why.
"""

import torch
from torch import Tensor

from hone._errors import InvalidArgumentError
from hone.torch._choice import run, tuning
from hone.torch._library import OPS
from hone.torch._operators import ATTENTION, MATMUL, SOFTMAX
from hone.torch._quantize import QuantizedLinear, quantize
from hone.torch._report import Report, Row, report

__all__ = [
    "QuantizedLinear",
    "Report",
    "Row",
    "attention",
    "linear",
    "log_softmax",
    "matmul",
    "quantize",
    "report",
    "softmax",
    "tuning",
]

_is_compiling = torch.compiler.is_compiling


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    *,
    residual: Tensor | None = None,
) -> Tensor:
    """activation(F.linear(x, weight, bias)) + residual. An activation is a name, such as "gelu"."""
    if _is_compiling():
        return OPS.linear(x, weight, bias, activation, residual)
    return run(MATMUL, (x, weight, bias, residual), (activation, True, 1.0, 1.0))


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    *,
    residual: Tensor | None = None,
) -> Tensor:
    """activation(a @ b + bias) + residual."""
    if _is_compiling():
        return OPS.matmul(a, b, bias, activation, residual)
    return run(MATMUL, (a, b, bias, residual), (activation, False, 1.0, 1.0))


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """The same as torch.softmax."""
    return OPS.softmax(x, dim) if _is_compiling() else run(SOFTMAX, (x,), (dim, False))


def log_softmax(x: Tensor, dim: int = -1) -> Tensor:
    """The same as torch.log_softmax."""
    return OPS.log_softmax(x, dim) if _is_compiling() else run(SOFTMAX, (x,), (dim, True))


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    causal_offset: int | None = None,
    key_lengths: Tensor | None = None,
) -> Tensor:
    """softmax(scale * q @ k.mT + mask) @ v, on batch x heads x length x depth.

    With `causal`, query i sees keys up to i + `causal_offset`, which is keys - queries by default.
    PyTorch's `is_causal` has an offset of 0. `key_lengths` has an int32 for each of the batch.
    """
    if causal_offset is not None and not causal:
        raise InvalidArgumentError("causal_offset goes with causal=True")
    if _is_compiling():
        options = {"scale": scale, "causal": causal, "causal_offset": causal_offset}
        return OPS.attention(q, k, v, mask, key_lengths=key_lengths, **options)
    return run(ATTENTION, (q, k, v, mask, key_lengths), (scale, causal, causal_offset, False))
