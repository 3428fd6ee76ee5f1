"""Linear layers with quantised weights."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hone._errors import InvalidArgumentError
from hone.torch._choice import run
from hone.torch._lazy_weight import LazyWeight
from hone.torch._library import OPS
from hone.torch._operators import QUANTIZED
from hone.torch._panels import WIDTH, decode, encode

Model = TypeVar("Model", bound=nn.Module)


class QuantizedLinear(nn.Module):
    """What `quantize` makes of an nn.Linear. Its only copy of the weights is in its buffers."""

    in_features: int
    out_features: int
    bits: int
    group: int
    quantize_a: bool
    codes: Tensor
    scales: Tensor
    zeros: Tensor
    bias: Tensor | None

    @property
    def weight(self) -> Tensor:
        """For code that reads a layer's weight. It is decoded whenever its values are used."""
        if torch.compiler.is_compiling():
            return self._decoded()
        return LazyWeight((self.out_features, self.in_features), self.scales, self._decoded)

    def _decoded(self) -> Tensor:
        buffers = self.codes, self.scales, self.zeros
        return decode(*buffers, self.bits, self.group, self.in_features)[: self.out_features]

    def forward(self, input: Tensor) -> Tensor:
        if input.shape[-1] != self.in_features:
            raise RuntimeError(f"the input has {input.shape[-1]} features, not {self.in_features}")
        bias, spare = self.bias, -self.out_features % WIDTH
        if spare and bias is not None:
            bias = F.pad(bias, (0, spare))
        tensors = input.contiguous(), self.codes, bias, None, self.scales, self.zeros
        options = None, self.bits, self.group, self.quantize_a
        if torch.compiler.is_compiling():
            y: Tensor = OPS.quantized_linear(*tensors, *options)
        else:
            y = run(QUANTIZED, tensors, options)
        return y[..., : self.out_features].contiguous() if spare else y

    def extra_repr(self) -> str:
        names = "in_features", "out_features", "bits", "group"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    # The buffers' shapes do not settle these. A tensor, since safetensors holds nothing else.
    def get_extra_state(self) -> Tensor:
        facts = [self.in_features, self.out_features, self.bits, self.group]
        return torch.tensor(facts, device="cpu")

    def set_extra_state(self, state: Any) -> None:
        if state.tolist() != self.get_extra_state().tolist():
            raise InvalidArgumentError(
                f"the saved layer has {tuple(state.tolist())}, and this one {self.extra_repr()}"
            )


def _check(layers: Mapping[str, nn.Linear], bits: int, group: int | None) -> None:
    if not isinstance(bits, Integral) or bits not in (4, 8):
        raise InvalidArgumentError(f"bits is {bits!r}, but it must be 4 or 8")
    if group is not None and (not isinstance(group, Integral) or group <= 0 or group % 16):
        raise InvalidArgumentError(f"group is {group!r}; give a positive multiple of 16, or None")
    for name, layer in layers.items():
        weight = layer.weight
        if weight.dtype not in (torch.float32, torch.float16, torch.bfloat16):
            raise InvalidArgumentError(f"{name}weight is {weight.dtype}, not f32, f16 or bf16")
        if not weight.is_meta and not all(x.isfinite() for x in weight.aminmax()):
            raise InvalidArgumentError(f"{name}weight holds NaN or an infinity")


def quantize(
    model: Model, bits: int = 4, group: int | None = 32, *, quantize_a: bool = True
) -> Model:
    """Turns each nn.Linear into a QuantizedLinear, in place, and drops its float weight.

    `group` inputs share a scale and a zero; None is all of them. With `quantize_a`, the CPU also
    rounds a layer's input to 8 bits, which is several times faster. A refusal changes nothing.
    """
    # A subclass may do anything with its weight, and so may a hook that computes one.
    layers: dict[str, Any] = {
        f"{name}.".lstrip("."): layer
        for name, layer in model.named_modules()
        if type(layer) is nn.Linear and type(layer.weight) is nn.Parameter and layer.weight.numel()
    }
    _check(layers, bits, group)
    for layer in layers.values():
        whole = layer.in_features + -layer.in_features % 16
        layer.bits, layer.group = int(bits), int(min(group or whole, whole))
        layer.quantize_a = bool(quantize_a)
        encoded = encode(layer.weight, layer.bits, layer.group)
        del layer.weight
        # The object stays, and with it its hooks and every reference to it.
        layer.__class__ = QuantizedLinear
        for name, tensor in zip(("codes", "scales", "zeros"), encoded, strict=True):
            layer.register_buffer(name, tensor)
    return model
