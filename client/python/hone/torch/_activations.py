"""hone's activations, as PyTorch computes them."""

import functools
import inspect
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from hone._errors import InvalidArgumentError

_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "identity": lambda x: x,
    "abs": lambda x: x.abs(),
    "square": lambda x: x.square(),
    "sqrt": lambda x: x.sqrt(),
    "linear": lambda x, a, b: a * x + b,
    "relu": lambda x: x.relu(),
    "relu6": lambda x: F.relu6(x),
    "bounded_relu": lambda x, a: x.clamp(0, a),
    "lu_bounded_relu": lambda x, a, b: x.clamp(b, a),
    "leaky_relu": lambda x, a: F.leaky_relu(x, a),
    "soft_relu": lambda x: F.softplus(x),
    "elu": lambda x, a: F.elu(x, a),
    "logistic": lambda x: x.sigmoid(),
    "tanh": lambda x, a=1, b=1: x.tanh() if a == b == 1 else a * (b * x).tanh(),
    "hard_swish": lambda x: F.hardswish(x),
    "gelu": lambda x: F.gelu(x),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "swish": lambda x, a=1: F.silu(x) if a == 1 else x * (a * x).sigmoid(),
}
_PYTORCHS = {
    "silu": "swish",
    "sigmoid": "logistic",
    "softplus": "soft_relu",
    "hardswish": "hard_swish",
}

# Those that are looked for in a model.
_USUAL = (
    *("relu", "gelu", "gelu_tanh", "swish", "swish:1.702", "logistic", "tanh", "hard_swish"),
    *("bounded_relu:6", "leaky_relu:0.01", "leaky_relu:0.1", "leaky_relu:0.2", "elu:1"),
    *("soft_relu", "square", "abs"),
)


@functools.lru_cache(maxsize=256)
def activation_named(text: str) -> Callable[[Tensor], Tensor]:
    """Takes NAME[:a[,b]]."""
    name, _, listed = str(text).lower().partition(":")
    if (formula := _FORMULAS.get(_PYTORCHS.get(name, name))) is None:
        raise InvalidArgumentError(f"activation is {text!r}; choose from {', '.join(_FORMULAS)}")
    signature = inspect.signature(formula)
    try:
        numbers = [float(number) for number in listed.split(",") if listed]
        signature.bind(None, *numbers)
    except (TypeError, ValueError):
        usage = f"{name}:{','.join(list(signature.parameters)[1:])}".rstrip(":")
        raise InvalidArgumentError(f"activation {text!r} must be written {usage}") from None
    return lambda x: formula(x, *numbers)


def probe() -> Tensor:
    """Inputs that tell activations apart, from float32's least to its greatest."""
    near = torch.linspace(0, 12, 1201, dtype=torch.float64, device="cpu")
    sizes = torch.cat([near, torch.logspace(-38, 38, 305, dtype=torch.float64, device="cpu")])
    return torch.cat([-sizes, sizes])


def recognise(outputs: Tensor) -> str | None:
    """The activation that gives these outputs for the probe, however a model has spelt it."""
    x = probe()
    for name in _USUAL:
        wanted = activation_named(name)(x)
        if ((outputs - wanted).abs() <= 1e-8 * (wanted.abs() + x.abs().clamp(max=10))).all():
            return name
    return None
