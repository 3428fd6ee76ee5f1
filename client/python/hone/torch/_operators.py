"""For each of hone's operators: the problem that PyTorch's tensors pose, and PyTorch's own way."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hone._borrowed import is_dense
from hone.torch._activations import activation_named
from hone.torch._panels import decode

_DTYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


class Spec(NamedTuple):
    """All that matters of a tensor but its values."""

    kind: type
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: torch.device
    requires_grad: bool
    misalignment: int  # its address modulo GPU_ALIGNMENT
    is_negated: bool = False


Specs = tuple[Any, ...]  # a Spec for each operand, or None for one that is left out


class Unfit(Exception):
    """hone does not do this call. The message is the reason that a user will see."""


NEEDS_GRADIENTS = "it needs gradients; use torch.no_grad() or torch.inference_mode()"


def check_fit(specs: Specs, op: "Operator") -> str:
    """Gives hone's name for the dtype of the operands that hold floats."""
    first = specs[0]
    for index, x in enumerate(specs):
        if x is None:
            continue
        if x.kind not in (Tensor, torch.nn.Parameter) or x.is_negated:
            raise Unfit(f"an operand is a {'negated view' if x.is_negated else x.kind.__name__}")
        if x.requires_grad and torch.is_grad_enabled():
            raise Unfit(NEEDS_GRADIENTS)
        own = op.dtypes.get(index, (None,))
        if x.dtype not in _DTYPES and x.dtype not in own:
            raise Unfit(f"hone has no kernel for {x.dtype}")
        if (None if x.dtype == first.dtype else x.dtype) not in own or x.device != first.device:
            raise Unfit("the operands differ in dtype or device")
        if x.device.type not in ("cpu", "cuda") or (x.device.type == "cuda" and torch.version.hip):
            raise Unfit(f"hone does not run on {x.device}")
        if x.misalignment and x.device.type == "cuda":
            raise Unfit("an operand starts at an unaligned address")
        if math.prod(x.shape) == 0:
            raise Unfit("an operand is empty")
    return _DTYPES[first.dtype]


def _dense(x: Spec) -> tuple[int, ...]:
    if not is_dense(x.shape, x.strides):
        raise Unfit(f"an operand is not contiguous: its strides are {x.strides}")
    return tuple(x.shape)


def _stored(x: Spec) -> tuple[tuple[int, ...], bool]:
    """A matrix's shape in memory, and whether that is its transpose."""
    shape, strides = ((*each[:-2], *reversed(each[-2:])) for each in (x.shape, x.strides))
    if not is_dense(x.shape, x.strides) and is_dense(shape, strides):
        return shape, True
    return _dense(x), False


def allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _state_matmul(
    specs: Specs, activation: str | None, transpose_b: bool, alpha: float, beta: float
) -> dict[str, Any]:
    a, b, bias, residual = specs
    if transpose_b and len(b.shape) != 2:
        raise Unfit("the weight is not a matrix")
    if alpha == 0:
        raise Unfit("alpha is 0, so there is nothing to multiply")
    if activation is not None:
        activation_named(activation)
    (a_shape, turn_a), (b_shape, turn_b) = _stored(a), _stored(b)
    on_gpu = a.device.type == "cuda"
    return {
        "a_shape": a_shape,
        "b_shape": b_shape,
        "bias_shape": bias and _dense(bias),
        "residual_shape": residual and _dense(residual),
        "transpose_a": turn_a,
        "transpose_b": turn_b != transpose_b,
        "activation": activation,
        "alpha": alpha,
        "beta": beta,
        "tf32": on_gpu and a.dtype == torch.float32 and allows_tf32(),
        # A CUDA graph would go on reading a packed copy after the weight had changed.
        "constant_b": b.kind is torch.nn.Parameter and not on_gpu,
    }


def _matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    transpose_b: bool,
    alpha: float,
    beta: float,
) -> Tensor:
    if transpose_b and alpha == beta == 1 and (bias is None or bias.ndim == 1):
        y = F.linear(a, b, bias)
    elif bias is not None and a.ndim == b.ndim == 2:
        y = torch.addmm(bias, a, b.T if transpose_b else b, alpha=alpha, beta=beta)
    else:
        y = F.linear(a, b) if transpose_b else a @ b
        y = y if bias is None else y + bias
    if activation is not None:
        y = activation_named(activation)(y)
    return y if residual is None else y + residual


def _state_quantized(
    specs: Specs, activation: str | None, bits: int, group: int, quantize_a: bool
) -> dict[str, Any]:
    names = "a", "b", "bias", "residual", "b_scales", "b_zeros"
    return {f"{name}_shape": x and _dense(x) for name, x in zip(names, specs, strict=True)} | {
        "b_dtype": "u8",
        "b_packing": "panels",
        "b_bits": bits,
        "b_group": group,
        "quantize_a": quantize_a and specs[0].device.type == "cpu",
        "activation": activation,
    }


def _quantized(
    x: Tensor,
    codes: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    scales: Tensor,
    zeros: Tensor,
    activation: str | None,
    bits: int,
    group: int,
    quantize_a: bool,
) -> Tensor:
    weight = decode(codes, scales, zeros, bits, group, x.shape[-1])
    return _matmul(x, weight, bias, residual, activation, True, 1, 1)


def _state_softmax(specs: Specs, dim: int, log: bool) -> dict[str, Any]:
    return {"shape": _dense(specs[0]), "axis": dim, "log": log}


def _softmax(x: Tensor, dim: int, log: bool) -> Tensor:
    return x.log_softmax(dim) if log else x.softmax(dim)


def _state_attention(
    specs: Specs, scale: float | None, causal: bool, offset: int | None, heads_last: bool
) -> dict[str, Any]:
    *strided, lengths = specs
    stated = {"scale": scale, "causal": causal, "causal_offset": offset, "heads_last": heads_last}
    for name, x in zip(("q", "k", "v", "mask"), strided, strict=True):
        if x:
            stated[f"{name}_shape"] = x.shape
            stated[f"{name}_strides"] = None if is_dense(x.shape, x.strides) else x.strides
    is_bool = strided[3] and strided[3].dtype == torch.bool
    return stated | {
        "mask_dtype": "bool" if is_bool else None,
        "key_lengths_shape": lengths and _dense(lengths),
    }


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    lengths: Tensor | None,
    scale: float | None,
    causal: bool,
    offset: int | None,
    heads_last: bool,
) -> Tensor:
    queries, keys = q.shape[-2], k.shape[-2]
    is_usual = (
        mask is None and lengths is None and (offset == 0 or (not offset and queries == keys))
    )
    if lengths is not None or (causal and not is_usual):
        key, query = (torch.arange(count, device=q.device) for count in (keys, queries))
        ends = keys if lengths is None else lengths.view(-1, 1, 1, 1)
        seen = (key < ends).unsqueeze(0) if lengths is None else key < ends
        if lengths is not None:
            k, v = (x.where(seen.mT, 0) for x in (k, v))
        if causal:
            seen = seen & (key <= query[:, None] + (ends - queries if offset is None else offset))
        if mask is not None:
            seen = mask & seen if mask.dtype == torch.bool else mask.where(seen, -math.inf)
        mask = seen
    is_grouped = q.ndim > 2 and bool(q.shape[-3] != k.shape[-3])
    if is_grouped and mask is not None:  # PyTorch's fast kernels take one or the other
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    y = F.scaled_dot_product_attention(
        *(q, k, v, mask if mask is None else torch.atleast_2d(mask)),
        is_causal=causal and bool(is_usual),
        scale=scale,
        enable_gqa=is_grouped and mask is None,
    )
    return y.transpose(1, 2) if heads_last else y


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    schema: str  # of its operands, and then its options
    operands: int
    state: Callable[..., dict[str, Any]]  # hone's keywords, from the specs and the options
    in_pytorch: Callable[..., Tensor]  # from the operands and the options
    weight: int | None = None  # the operand that a model reads from memory, and hone may pack
    # An operand that PyTorch's time leaves out, since Inductor may fold it into the next kernel.
    untimed: int | None = None
    # What some operands may hold. None stands for the first one's floats, which the rest hold.
    dtypes: Mapping[int, tuple[torch.dtype | None, ...]] = field(default_factory=dict)
    has_rival: bool = True  # False if PyTorch has no kernel for it, and so gets no race
    form_of: str | None = None  # hone's operator, if that has another name


MATMUL = Operator(
    "matmul",
    "Tensor a, Tensor b, Tensor? bias, Tensor? residual, "
    "str? activation, bool transpose_b, float alpha, float beta",
    4,
    _state_matmul,
    _matmul,
    weight=1,
    untimed=3,
)
QUANTIZED = Operator(
    "quantized_linear",
    "Tensor x, Tensor codes, Tensor? bias, Tensor? residual, Tensor scales, Tensor zeros, "
    "str? activation, int bits, int group, bool quantize_a",
    6,
    _state_quantized,
    _quantized,
    dtypes={1: (torch.uint8,), 5: (torch.uint8,)},
    has_rival=False,
    form_of="matmul",
)
SOFTMAX = Operator("softmax", "Tensor x, int dim, bool log", 1, _state_softmax, _softmax)
ATTENTION = Operator(
    "attention",
    "Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? key_lengths, "
    "float? scale, bool causal, int? causal_offset, bool heads_last",
    5,
    _state_attention,
    _attention,
    dtypes={3: (None, torch.bool), 4: (torch.int32,)},
)
