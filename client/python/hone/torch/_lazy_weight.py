"""A weight that is worked out only when its values are used."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_FACTS = {"dtype", "device", "shape", "size", "dim", "ndim", "numel", "requires_grad", "is_cuda"}


class LazyWeight(Tensor):
    """Many models ask a layer's weight for its dtype on every call, which must cost nothing.

    PyTorch's fused transformer layers also see that it is no plain tensor, and so call the layer.
    """

    decode: Callable[[], Tensor]

    @staticmethod
    def __new__(cls, shape: tuple[int, ...], like: Tensor, decode: Callable[[], Tensor]) -> Any:
        self = Tensor._make_wrapper_subclass(cls, shape, dtype=like.dtype, device=like.device)
        self.decode = decode
        return self

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name in _FACTS:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs or {})
        writes = name in ("__set__", "__setitem__") or (name.endswith("_") and name[0] != "_")
        if writes and args and isinstance(args[0], cls):
            raise RuntimeError("a quantised layer's weight cannot be changed")
        args, kwargs = tree_map_only(cls, lambda weight: weight.decode(), (args, kwargs or {}))
        return func(*args, **kwargs)

    __torch_dispatch__ = __torch_function__
